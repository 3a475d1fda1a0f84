"""Whole processes: reading a small file, the first runs ever, and the command's help."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sparsefeed as sf
from benchmarks.harness import Row, compare, generated

OURS = "import sys, sparsefeed as sf; print(sf.read_libsvm(sys.argv[1]).features.to_scipy().nnz)"
THEIRS = "import sys; from sklearn.datasets import load_svmlight_file as f; print(f(sys.argv[1])[0].nnz)"
FIT = """
import sys, sparsefeed as sf
ids = {"user": sf.Hashed(1000), "city": sf.Vocabulary(), "tags": sf.Hashed(100, delimiter="|")}
spec = sf.Spec(ids | {"price": sf.Numeric(), "age": sf.Bucketized([18, 30])}, label="clicked")
print(len(spec.fit(sys.argv[1]).transform(sys.argv[1])))
"""
WARM_UP = "import sparsefeed as sf; sf.warm_up()"


def python(*arguments, **settings):
    return subprocess.check_output([sys.executable, *arguments], env=os.environ | settings)


def first_and_later(work, *arguments):
    """No peer compiles, so a run with an empty cache stands beside the next. Each is timed once."""
    seconds, outputs = [], []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(2):
            start = time.perf_counter()
            outputs.append(python("-c", *arguments, NUMBA_CACHE_DIR=cache))
            seconds.append(time.perf_counter() - start)
    assert outputs[0] == outputs[1]
    return Row(work, seconds[0], "its second run", seconds[1], None)


def write_table(path):
    lines = (f"u{i},city{i % 7},a|b{i % 5},{i / 4},{i % 60},{i % 2}\n" for i in range(1000))
    path.write_text("user,city,tags,price,age,clicked\n" + "".join(lines))


def rows():
    compileall.compile_dir(Path(sf.__file__).parent, quiet=1)  # as an install does
    path = generated("small.svm", lambda path: path.write_text("1 1:0.5 7:-1.25\n-1 3:2\n" * 500))
    peers = {"scikit-learn": lambda: python("-c", THEIRS, path)}

    def same(ours, theirs):
        assert ours == theirs

    def first_run():
        with tempfile.TemporaryDirectory() as cache:
            return python("-c", OURS, path, NUMBA_CACHE_DIR=cache)

    def helps(ours, _):
        assert b"inspect" in ours

    yield compare(
        "A process that reads a small file", lambda: python("-c", OURS, path), peers, check=same, target=1.5
    )
    yield compare("The same, the first time ever", first_run, peers, check=same, target=0.2)
    table = generated("small.csv", write_table)
    yield first_and_later("A small CSV through `fit` and `transform`, the first time ever", FIT, table)
    yield first_and_later("`warm_up()`, the first time ever", WARM_UP)
    peers = {"importing Typer": lambda: python("-c", "import typer")}
    yield compare("`sparsefeed --help`", lambda: python("-m", "sparsefeed", "--help"), peers, check=helps)
