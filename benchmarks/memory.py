"""`python -m benchmarks.memory`: peak memory and time of fresh processes, on an input and ten times it."""

import subprocess
import sys

import sparsefeed as sf
from benchmarks import inputs, tfrecord
from benchmarks.harness import generated
from benchmarks.numbers import number_table
from benchmarks.spec import click_file, click_spec

MEASURE = """
import os, re, sys, time, sparsefeed as sf
from sparsefeed.cli import app
paths, start = sys.argv[1:], time.perf_counter()
{}
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(f"{{peak / 1e6:.0f}} MB, {{time.perf_counter() - start:.1f}} s")
"""
ON_TEXT = {
    "`read_libsvm`": "sf.read_libsvm(paths)",
    "`read_libsvm`, from a pipe": "pipe = os.popen(f'cat {paths[0]}'); sf.read_libsvm(pipe.buffer)",
    "`scan_libsvm`": "sum(map(len, sf.scan_libsvm(paths, 2**20, 8192)))",
    "`sparsefeed check`": "app(['check', *paths], standalone_mode=False)",
    "`sparsefeed convert`": "app(['convert', *paths, os.devnull], standalone_mode=False)",
}


def show(name, program, *path_lists):
    """The first run of each fills the compile cache and the page cache."""
    commands = [[sys.executable, "-c", MEASURE.format(program), *paths] for paths in path_lists]
    outputs = [[subprocess.check_output(command, text=True) for _ in range(2)][1] for command in commands]
    print("|", " | ".join([name, *(output.splitlines()[-1] for output in outputs)]), "|", flush=True)


def main():
    text = inputs.libsvm_file("short floats")
    tiny = generated("tiny.svm", lambda path: path.write_text("1 2:0.5\n"))
    tenfold = inputs.tenfold_libsvm_file()
    print("| Work | The input | Ten times it |\n|---|--:|--:|")
    show("Reading one line", ON_TEXT["`read_libsvm`"], [tiny], [tiny] * 10)
    for name, program in ON_TEXT.items():
        show(name, program, [text], [tenfold])

    calls = {"scan": "sum(map(len, spec.scan(paths, 4096)))", "fit": "spec.fit(paths)"}
    for name, spec in ("scan", click_spec()), ("fit", click_spec(kind=sf.Vocabulary)):
        program = f"spec = sf.Spec.load({str(generated(f'{name}.spec', spec.save))!r}); {calls[name]}"
        for suffix in "csv", "parquet":
            show(f"`Spec.{name}`, {suffix}", program, [click_file(suffix)], [click_file(suffix)] * 10)

    load = f"spec = sf.Spec.load({str(generated('tfrecord.spec', tfrecord.spec().save))!r}); "
    for name, path in ("TFRecord", tfrecord.plain_file()), ("gzipped TFRecord", tfrecord.gzip_file()):
        show(f"`Spec.scan`, {name}", load + calls["scan"], [path], [path] * 10)
    write = load + "spec.write(paths, os.devnull, to='tfrecord')"
    show("`Spec.write`, TFRecord", write, [tfrecord.plain_file()], [tfrecord.plain_file()] * 10)

    numbers = generated("numbers.parquet", lambda path: number_table().write_parquet(path))
    features = {f"{name}_band": sf.Bucketized(num_bins=32, column=name) for name in number_table(1).columns}
    features |= dict.fromkeys(number_table(1).columns, sf.Numeric(normalize="standard"))
    program = f"sf.Spec.load({str(generated('numbers.spec', sf.Spec(features).save))!r}).fit(paths)"
    show("`Spec.fit`, bins and statistics", program, [numbers], [numbers] * 10)


if __name__ == "__main__":
    main()
