import datetime
import gzip
import io
import math
import os
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sparsefeed as sf
from sparsefeed.tables import tfrecord_frames, tfrecord_writer

CELLS = {
    "i": [1, -(2**63), 300],
    "f": [0.5, None, -1.0],
    "s": ["", "\u00e9" * 99, None],
    "l": [[1, 2], [], None],
}
LISTS = {
    "f": [[0.5], None, [-1.0]],
    "i": [[1], [-(2**63)], [300]],
    "l": [[1, 2], [], None],
    "s": [None, ["\u00e9".encode() * 99], None],
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(table, **options):
    file = io.BytesIO()
    sf.write_tfrecord(file, table, **options)
    return file.getvalue()


def read_back(table):
    return sf.read_tfrecord(io.BytesIO(written(table))).to_pydict()


def test_every_container_gives_the_same_bytes():
    table = pa.table(CELLS)
    with_nan = table.set_column(1, "f", pa.array([0.5, math.nan, -1.0]))
    coded = table.set_column(2, "s", table["s"].dictionary_encode())
    sliced = pa.concat_tables([table, table]).combine_chunks()[3:]
    others = [table.to_pylist(), pd.DataFrame(CELLS), pl.DataFrame(CELLS), pl.LazyFrame(CELLS)]
    for other in table, with_nan, coded, sliced, [table[:1], table[1:]], *others:
        assert written(other) == written(CELLS)
    assert read_back(CELLS) == read_back(LISTS) == LISTS


COLUMNS = {
    "text": ["1", "", None, "2"],
    "bytes": [b"1", b"", None, b"2"],
    "lists": [["1", ""], [""], [], None],
    "lists and text": [["1", "2"], "", None, "2"],
    "integers": [1, -1, None, 0],
    "booleans": [True, False, None, True],
    "floats": [1.0, math.nan, None, 2.0],
    "lists of floats": [[1.0, None], [math.nan], [], None],
    "delimited": ["1|2", "", None, "|"],
    "pairs": ["1:2,3:4", "", None, "0:1"],
    "times": ["2024-03-01T07:00", "", None, "2024-03-01"],
}
ID_OPTIONS = {}, {"if_empty": "2"}, {"keep_padding": True}, {"if_empty": "", "keep_padding": True}
KINDS = [
    *(sf.Hashed(99, **options) for options in ID_OPTIONS),
    *(sf.Vocabulary(["1", "2"], **options) for options in ID_OPTIONS[:3]),
    *(sf.Identity(9, 0, **options) for options in ID_OPTIONS[:3]),
    *(sf.Crossed([sf.Column("x", **options), sf.Column("y")], 99) for options in ID_OPTIONS),
    sf.Crossed([sf.Column("x", keep_missing=True), sf.Column("y")], 99),
    sf.Hashed(99, "|", if_empty="2"),
    sf.KeyValue(9),
    sf.Numeric(fill_missing=7),
    sf.Numeric(fill_missing=7, length=2, delimiter="|"),
    sf.Bucketized([1.5]),
    sf.Time("hour"),
    sf.Sequence(sf.Hashed(99), 3),
    sf.Sequence(sf.Hashed(99, if_empty="2"), 3, delimiter="|"),
    sf.Sequence(sf.Numeric(fill_missing=7), 3),
]


@pytest.mark.parametrize("name", COLUMNS)
def test_a_table_and_its_records_give_one_result(name):
    table = {"x": COLUMNS[name], "y": ["a"] * 4}
    sf.write_tfrecord("a.tfrecord", table)
    compared = 0
    for kind in KINDS:
        spec = sf.Spec({"x": kind})
        try:
            expected = spec.transform(table).to_arrow().to_pylist()
        except sf.ParseError:
            continue
        assert spec.transform("a.tfrecord").to_arrow().to_pylist() == expected, kind
        compared += 1
    assert compared >= 4


def test_narrow_types_grids_and_structs():
    table = {
        "b": [True, False],
        "u": np.array([2**63 - 1, 0], np.uint64),
        "h": np.array([[0.5, np.nan], [1, 2]], np.float32),
        "user": [{"age": 3, "home": {"city": "oslo"}}, None],
        "nothing": [None, None],
        7: [1, [2, 3]],
    }
    assert repr(read_back(table)) == repr(
        {
            "7": [[1], [2, 3]],
            "b": [[1], [0]],
            "h": [[0.5, math.nan], [1.0, 2.0]],
            "u": [[2**63 - 1], [0]],
            "user.age": [[3], None],
            "user.home.city": [[b"oslo"], None],
        }
    )


def test_blocks_and_threads_change_no_byte(monkeypatch):
    table = pa.concat_tables([pa.table(CELLS)] * 50)
    whole = written(table)
    monkeypatch.setattr(tfrecord_frames, "_BLOCK_BYTES", 200)
    assert written(table, threads=1) == written(table, threads=3) == whole == written(CELLS) * 50


def test_compression_and_no_rows():
    for name, unpack in ("a.tfrecord.gz", gzip.decompress), ("a.tfrecord.zlib", zlib.decompress):
        sf.write_tfrecord(name, CELLS)
        with open(name, "rb") as file:
            assert unpack(file.read()) == written(CELLS)
    assert written(pa.table(CELLS)[:0]) == b""


@pytest.mark.parametrize(
    ("table", "reason", "row"),
    [
        ({"x": [[1], [2, None]]}, "missing item", 1),
        ({"x": [[[1]], [[2]]]}, "holds integers, floats and bytes", 0),
        ({"x": [datetime.date(2024, 1, 1)]}, "not date32", 0),
        ({"x": np.array([1, 2**63], np.uint64)}, "too large for int64", 1),
        ({"x": [[1.0, math.inf], [1e39]]}, "too large for float32", 1),
        ({"x": [2**70]}, "not all int64", 0),
        ({"x": ["a", 7]}, "not all int64", 1),
        ([pa.table({"x": [1, 2]}), pa.table({"x": ["a"]})], "another type", 2),
    ],
)
def test_what_an_example_cannot_hold_leaves_no_file(table, reason, row):
    with pytest.raises(sf.ParseError, match=reason) as caught:
        sf.write_tfrecord("a.tfrecord", table)
    assert (caught.value.column, caught.value.row) == ("x", row) and not os.listdir()


def test_a_record_that_could_not_be_read_is_not_written(monkeypatch):
    monkeypatch.setattr(tfrecord_writer, "MAX_RECORD_BYTES", 100)
    with pytest.raises(sf.ParseError, match=r"row 1.*over the limit"):
        written(CELLS)


def test_kept_bytes_are_text_in_a_comment():
    sf.write_tfrecord("a.tfrecord", {"n": [1], "id": ["a"]})
    sf.Spec({"n": sf.Numeric()}, label="n", keep=["id"]).write("a.tfrecord", "a.svm")
    with open("a.svm") as file:
        assert file.read() == '1 0:1 # {"id": ["a"]}\n'


def test_a_stream_is_written_as_it_comes():
    block, target, sizes = pa.record_batch({"n": np.arange(100_000)}), io.BytesIO(), []

    def blocks():
        for _ in range(20):
            sizes.append(target.tell())
            yield block

    stream = pa.RecordBatchReader.from_batches(block.schema, blocks())
    assert sf.Spec({"n": sf.Numeric()}).write(stream, target, to="tfrecord", threads=1).rows == 2_000_000
    assert sizes[-1] > 0


def test_the_output_of_a_spec():
    features = {
        "i": sf.Identity(9),
        "kv": sf.KeyValue(9),
        "f": sf.Numeric(),
        "q": sf.Sequence(sf.Identity(9), 3),
    }
    rows = [{"i": [1, 2], "kv": "3:0.5", "f": 2, "q": [4, None], "y": 1, "id": "a"}, {"y": 0}]
    sf.Spec(features, label="y", keep=["id"]).write(rows, "a.tfrecord")
    assert repr(sf.read_tfrecord("a.tfrecord").to_pydict()) == repr(
        {
            "f": [[2.0], [math.nan]],
            "i": [[1, 2], []],
            "id": [[b"a"], None],
            "kv": [[3], []],
            "kv_weights": [[0.5], []],
            "q": [[4, 0, 0], [0, 0, 0]],
            "q_weights": [[1.0, 0.0, 0.0], [0.0, 0.0, 0.0]],
            "y": [[1.0], [0.0]],
        }
    )
