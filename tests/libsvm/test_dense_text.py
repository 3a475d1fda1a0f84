"""Tiny lines and tokens: the same rows and line numbers, in little memory."""

import gzip
import io
import subprocess
import sys

import pytest

import sparsefeed as sf

MEASURE = """
import contextlib, io, sys, sparsefeed as sf
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
sf.read_libsvm(io.BytesIO(b"1 1:1\\nx\\n1 x\\n"), 5, on_error="skip")
before = peak()
for on_error in "raise", "skip":
    for path in sys.argv[1:]:
        with contextlib.suppress(sf.ParseError):
            sum(map(len, sf.scan_libsvm(path, 5, on_error=on_error, threads=4)))
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak through /proc")
def test_a_small_compressed_file_takes_little_memory(tmp_path):
    texts = [b"x\n" * 2**22, b"1\n" * 2**23, (b"1" + b" x" * 999 + b"\n") * 2**13, b"1" + b" x" * 2**23]
    paths = [tmp_path / f"{number}.gz" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(gzip.compress(b"1 1:1\n" + text, 1))
    assert int(subprocess.check_output([sys.executable, "-c", MEASURE, *paths])) < 256


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_lines_keep_their_files_and_numbers(tmp_path, end):
    for name in "abc":
        (tmp_path / name).write_bytes((b"1" + end) * 200_000 + b"x")
    data = sf.read_libsvm(tmp_path, on_error="skip")
    assert len(data) == 600_000
    assert [(error.source[-1], error.line) for error in data.skipped.errors] == [(n, 200_001) for n in "abc"]


def test_shards_of_a_compressed_file_under_a_header(tmp_path):
    text = b"\n" * 300_000 + b"200000 1 200000\n" + b"".join(b"%d\n" % n for n in range(200_000))
    (tmp_path / "a.gz").write_bytes(gzip.compress(text, 1))
    assert len(sf.read_libsvm(tmp_path, labels="multi")) == 200_000
    shards = [sf.scan_libsvm(tmp_path, 1, labels="multi", shard=(number, 3)) for number in range(3)]
    found = [label for shard in shards for batch in shard for label in batch.labels.indices.tolist()]
    assert sorted(found) == list(range(200_000))


def test_a_very_long_line_is_read_whole_and_names_its_first_fault():
    line = b"1" + b" 3:1" * 1_200_000
    data = sf.read_libsvm(io.BytesIO(line + b"\n" + line + b" x" + line[1:] * 3 + b" y\n2"), on_error="skip")
    assert (data.labels.tolist(), data.features.nnz) == ([1, 2], 1_200_000)
    assert [(error.line, error.token) for error in data.skipped.errors] == [(2, "x")]
