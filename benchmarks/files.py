"""Streams, archives, dialects and part files, each against the plain read."""

import gzip
from dataclasses import replace

import numpy as np
import pyarrow as pa

import sparsefeed as sf
from benchmarks import inputs
from benchmarks.harness import compare, generated

DIALECTS = {  # how each is made, and how it is read
    "qids and comments": ({"label": "{} qid:{}", "tail": " # docid = 12"}, {}),
    "kept comments": ({"tail": " # docid = 12"}, {"comments": True}),
    "several labels": ({"label": "{},{}"}, {"labels": "multi"}),
    "weighted labels": ({"label": "{}:0.25"}, {"labels": "weighted"}),
    "text labels": ({"label": "doc_{}_{}"}, {"labels": "text"}),
    "no labels": ({"label": ""}, {"labels": "none"}),
    "bare indices": ({"entry": "{}"}, {"entries": "index"}),
    "libffm": ({"entry": "17:{}:{}"}, {"entries": "ffm"}),
    "64-bit indices": ({"width": 2**62}, {}),
    "CRLF": ({"tail": "\r"}, {}),
}


def part_files(path, size):
    def write(folder):
        folder.mkdir()
        with open(path, "rb") as file:
            for number, lines in enumerate(iter(lambda: file.readlines(size), [])):
                (folder / f"part-{number:05}").write_bytes(b"".join(lines))

    return generated(f"parts-{size}", write)


def rows():
    path = inputs.libsvm_file("short floats")
    plain, whole = {"plain `read_libsvm`": lambda: sf.read_libsvm(path)}, sf.read_libsvm(path)

    def same(ours, theirs):
        assert np.array_equal(ours.features.values, theirs.features.values)

    def scan():
        return sum(batch.features.nnz for batch in sf.scan_libsvm(path, inputs.WIDTH, 8192))

    def same_count(ours, theirs):
        assert ours == theirs.features.nnz

    yield compare("`scan_libsvm`, 8,192 rows a batch", scan, plain, check=same_count, target=0.8)

    def same_text(ours, theirs):
        same(ours, whole)
        assert len(theirs) == path.stat().st_size

    packed = generated("short-floats.svm.gz", lambda to: to.write_bytes(gzip.compress(path.read_bytes(), 6)))
    unpack = {"PyArrow, decompressing alone": lambda: pa.input_stream(packed).read_buffer()}
    yield compare("`read_libsvm`, gzip", lambda: sf.read_libsvm(packed), unpack, check=same_text, target=1.7)

    for size in 100_000, 10_000:
        folder = part_files(path, size)
        name = f"`read_libsvm`, files of {size // 1000} KB"
        yield compare(name, lambda folder=folder: sf.read_libsvm(folder), plain, check=same, target=0.6)

    for name, (form, options) in DIALECTS.items():
        other = inputs.libsvm_file(name, **form)

        def all_there(ours, _, text=other.read_bytes()):  # noqa: B008
            assert len(ours) == text.count(b"\n")

        def read(other=other, options=options):
            return sf.read_libsvm(other, **options)

        row = compare(f"`read_libsvm`, {name}, per byte", read, plain, check=all_there, target=0.6)
        yield replace(row, seconds=row.seconds * path.stat().st_size / other.stat().st_size)
