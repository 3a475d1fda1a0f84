"""A file gives the rows that it holds, whatever its name, or is refused."""

import bz2
import gzip
import io
import lzma
import os
import stat
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import sparsefeed as sf
from sparsefeed.io.output import open_output
from sparsefeed.io.sources import find_sources

SPEC = sf.Spec({"x": sf.Numeric()})
TEXT = b"1 0:1\n2 0:1\n3 0:1\n"
FRAME = pd.DataFrame({"x": range(50_000)})


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return name


def piped(content):
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    return open(reading, "rb")


OPENERS = {
    "memory": io.BytesIO,
    "file": lambda content: open(put("a", content), "rb"),  # noqa: SIM115
    "gzip": lambda content: gzip.open(put("a.gz", gzip.compress(content))),  # noqa: SIM115
    "pipe": piped,
}


@pytest.mark.parametrize("kind", OPENERS)
def test_a_file_object_that_is_used_up(kind):
    with OPENERS[kind](b"x,n\na,1\n") as file:
        spec = sf.Spec({"x": sf.Vocabulary()}).fit(file)
        with pytest.raises(ValueError, match="used up"):
            spec.transform(file)
        if file.seekable():
            file.seek(0)
            assert len(spec.transform(file)) == 1
            file.seek(0)
            file.read()
            with pytest.raises(ValueError, match="used up"):
                sf.read_libsvm(file, on_error="skip")
    with OPENERS[kind](b"") as file:
        assert len(sf.read_libsvm(file)) == len(sf.read_libsvm(file)) == 0


def test_a_pipe_that_is_named_by_its_path_and_used_up():
    with piped(b"x,n\na,1\n") as pipe:
        path = f"/dev/fd/{pipe.fileno()}"
        spec = sf.Spec({"x": sf.Vocabulary()}).fit(path)
        for read in spec.transform, sf.read_libsvm:
            with pytest.raises(ValueError, match="used up"):
                read(path)
    with piped(b"") as pipe:
        path = f"/dev/fd/{pipe.fileno()}"
        assert len(sf.read_libsvm(path)) == len(sf.read_libsvm(path)) == 0


def test_a_file_object_that_was_left_midway():
    file = io.BytesIO(TEXT * 300_000)
    next(sf.scan_libsvm(file, 1, threads=1))
    with pytest.raises(ValueError, match="used up"):
        sf.read_libsvm(file)
    file = io.BytesIO(FRAME.to_parquet())
    SPEC.transform(file)
    with pytest.raises(ValueError, match="used up"):
        SPEC.transform(file)


def test_a_file_that_has_grown_is_read_on():
    with open(put("a", TEXT), "rb") as file:
        sf.read_libsvm(file)
        put("a", TEXT + b"4 0:1\n")
        assert sf.read_libsvm(file).labels.tolist() == [4]


def test_shards_of_an_open_file():
    def labels(file):
        return [y for n in range(3) for batch in sf.scan_libsvm(file, 1, shard=(n, 3)) for y in batch.labels]

    file = io.BytesIO(TEXT)
    assert labels(file) == labels(file) == [1, 2, 3]
    file.read()
    with pytest.raises(ValueError, match="used up"):
        labels(file)
    with open(put("a", TEXT), "rb") as file, pytest.raises(ValueError, match="cannot share"):
        labels(file)


@pytest.mark.parametrize("scheme", ["", "file://", "file:"])
def test_a_pattern_with_an_extension_takes_names_with_an_underscore(tmp_path, scheme):
    for name in "_2024.csv", "new.csv", ".a.csv", "_tmp/a.csv", "_b.csv/a", "c.csv/_d.csv", "e/_f.csv":
        put(name, b"x\n1\n")

    def names(pattern):
        return [Path(file.name).name for file in find_sources(f"{scheme}{tmp_path}/{pattern}")]

    assert names("*.csv") == ["_2024.csv", "new.csv"]
    assert names("**/*.csv") == ["_2024.csv", "_d.csv", "_f.csv", "new.csv"]
    assert names("*") == ["new.csv"]


def test_hadoops_file_urls(tmp_path):
    sf.write_libsvm(f"file:{tmp_path}/a.svm", [[1]], [7])
    assert (
        sf.read_libsvm(f"file:{tmp_path}").labels.tolist() == sf.read_libsvm("a.svm").labels.tolist() == [7]
    )


@pytest.mark.parametrize("codec", ["gzip", "snappy", "zstd", "brotli", "lz4"])
def test_parquet_named_after_its_codec(codec):
    name = put(f"t.parquet.{codec}", FRAME.to_parquet(compression=codec))
    with open(name, "rb") as file:
        assert len(SPEC.transform(name)) == len(SPEC.transform(file)) == len(FRAME)
    assert sum(len(batch) for n in range(2) for batch in SPEC.scan(name, shard=(n, 2))) == len(FRAME)


def test_parquet_that_is_truly_gzipped():
    with open(put("t.parquet.gz", gzip.compress(FRAME.to_parquet())), "rb") as file:
        assert len(SPEC.transform(file.name)) == len(SPEC.transform(file)) == len(FRAME)


@pytest.mark.parametrize("suffix", ["snappy", "lz4", "lzo", "br", "Z", "lzma", "lz"])
def test_other_codecs_are_refused_by_name(suffix):
    with pytest.raises(ValueError, match="not written"):
        sf.write_libsvm(f"a.svm.{suffix}", [[1]], [1])
    with pytest.raises(ValueError, match="not written"):
        SPEC.save(f"a.spec.{suffix}")
    assert not os.listdir()
    with pytest.raises(sf.ParseError, match="decompress it"):
        sf.read_libsvm(put(f"a.svm.{suffix}", TEXT), on_error="skip")
    with pytest.raises(sf.ParseError, match="decompress it"):
        SPEC.transform(put(f"a.csv.{suffix}", b"x\n1\n"), on_error="skip")


@pytest.mark.parametrize(
    ("title", "stored"),
    [
        ("LZ4", pa.compress(TEXT, "lz4", asbytes=True)),
        ("zlib", zlib.compress(TEXT)),
        ("LZMA", lzma.compress(TEXT, lzma.FORMAT_ALONE)),
        ("gzip", gzip.compress(TEXT, 0)),
        ("bzip2", bz2.compress(TEXT, 1)),
    ],
    ids=range(5),
)
def test_other_codecs_are_refused_by_first_bytes(title, stored):
    name = put("part-0", stored + b"\n" + TEXT * 9)
    with pytest.raises(sf.ParseError, match=f"part-0.*{title}"):
        sf.read_libsvm([put("good", TEXT), name], on_error="skip")
    with pytest.raises(sf.ParseError, match=title):
        list(sf.scan_libsvm(name, 1, on_error="skip", shard=(1, 2)))
    with pytest.raises(sf.ParseError, match=title):
        SPEC.transform(name, on_error="skip")


def test_a_label_may_look_like_a_formats_mark():
    assert len(sf.read_libsvm(io.BytesIO(b"ORC\nELF 1:1\n"), labels="text")) == 2


def test_a_replacement_reaches_the_disk_before_its_name_does(monkeypatch):
    synced = []

    def fsync(descriptor):
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        synced.append((is_folder, sorted(path.read_bytes() for path in Path().glob("[ab]"))))

    def write(name, content, **options):
        synced.clear()
        with open_output(name, **options) as output:
            output.write(content)
        return synced

    monkeypatch.setattr(os, "fsync", fsync)
    assert write("a", b"old") == []
    assert write("a", b"new") == [(False, [b"old"]), (True, [b"new"])]
    assert write("b", b"spec", sync=True) == [(False, [b"new"]), (True, [b"new", b"spec"])]
