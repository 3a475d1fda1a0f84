"""Table sources: every container gives the same cells, and every row reaches one shard."""

import gzip
import io
import json
import multiprocessing
import os
import subprocess
import sys

import duckdb
import fsspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from table_support import cells, places, use_block_bytes, written

import sparsefeed as sf
from sparsefeed.tables import arrow_streams
from sparsefeed.tables.any_table import read_table

TABLE = {
    "id": ["00123", "NA", None, "x"],
    "big": [2**53 + 1, None, -(2**63), 7],
    "text": ['a,"b"\tc', "two\nlines", "é東京", None],
    "unused": [0.5, 1.5, 2.5, 3.5],
}
RECORDS = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]
FORMATS = [".csv", ".tsv", ".csv.gz", ".parquet", ".jsonl", ".jsonl.gz"]


def saved(table, path, **options):
    data, frame = io.BytesIO(), pl.DataFrame(table)
    if ".parquet" in path.name:
        pq.write_table(pa.table(table), data, **options)
    elif ".jsonl" in path.name:
        frame.write_ndjson(data)
    else:
        frame.write_csv(data, separator="\t" if ".tsv" in path.name else ",")
    return written(path, gzip.compress(data.getvalue()) if path.suffix == ".gz" else data.getvalue())


def as_text(columns):
    return {name: ["" if cell is None else str(cell) for cell in column] for name, column in columns.items()}


EXPECTED = as_text({name: TABLE[name] for name in ("id", "big", "text")})
CONTAINERS = {
    "dict": lambda: TABLE,
    "records": lambda: [{name: cell for name, cell in row.items() if cell is not None} for row in RECORDS],
    "arrow": lambda: pa.table(TABLE),
    "batch": lambda: pa.record_batch(TABLE),
    "reader": lambda: pa.table(TABLE).to_reader(1),
    "dataset": lambda: ds.dataset(pa.table(TABLE)),
    "scanner": lambda: ds.dataset(pa.table(TABLE)).scanner(),
    "pandas": lambda: pa.table(TABLE).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    "pandas index": lambda: CONTAINERS["pandas"]().set_index("id"),
    "polars": lambda: pl.DataFrame(TABLE),
    "lazy": lambda: pl.LazyFrame(TABLE),
    "duckdb": lambda: duckdb.from_arrow(pa.table(TABLE)),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_containers_agree(kind, monkeypatch):
    monkeypatch.setattr(arrow_streams, "STREAM_ROWS", 3)
    make = CONTAINERS[kind]
    assert as_text(cells(make(), ["id", "big"], ["text", "label"])) == EXPECTED
    assert set(cells(make(), None)) == set(TABLE)
    rows = [place for shard in range(3) for place in places(make(), ["id"], shard=(shard, 3))]
    assert sorted(rows) == [(None, None, row) for row in range(4)]


@pytest.mark.parametrize("suffix", FORMATS)
def test_formats_agree(tmp_path, suffix):
    path = saved(TABLE, tmp_path / f"a{suffix}")
    with fsspec.open(f"memory://tables/a{suffix}", "wb") as file:
        file.write(path.read_bytes())
    unnamed = [] if suffix.endswith(".gz") else [io.BytesIO(path.read_bytes())]
    for source in path, tmp_path, f"memory://tables/a{suffix}", *unnamed:
        assert as_text(cells(source, ["id", "big"], ["text", "label"])) == EXPECTED
    assert list(cells(path, None)) == list(TABLE)
    with pytest.raises(sf.ParseError, match=r"no column 'txet' \(did you mean 'text'\?\); found 'id', 'big'"):
        cells(path, ["id", "txet"])


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_a_pipe(tmp_path, suffix):
    def pipe():
        out, into = os.pipe()
        os.write(into, saved(TABLE, tmp_path / f"a{suffix}").read_bytes())
        os.close(into)
        return open(out, "rb")

    with pipe() as file:
        assert as_text(cells(file, list(EXPECTED))) == EXPECTED
    with pipe() as file, pytest.raises(ValueError, match="cannot share"):
        cells(file, ["id"], shard=(0, 2))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("sizes", [[0], [1], [3000], [1500, 0, 1, 700, 2000]])
def test_shards_get_every_row_once(tmp_path, monkeypatch, suffix, sizes):
    use_block_bytes(monkeypatch, 2000)
    ids = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    for number, part in enumerate(ids):
        table = {"id": part, "other": 10**12 + part * 7919}  # text is shared by bytes, so rows are alike
        saved(table, tmp_path / f"{number}{suffix}", row_group_size=400)
    blocks = list(read_table(tmp_path, ["id"]))
    shares = [block.share for block in blocks]
    assert shares == sorted(shares) and shares[-1] == 1
    assert [row for _, _, row in places(tmp_path, ["id"])] == list(range(sum(sizes)))
    for count in 2, 7:
        parts = [cells(tmp_path, ["id"], shard=(shard, count))["id"] for shard in range(count)]
        assert sorted(int(cell) for part in parts for cell in part) == list(range(sum(sizes)))
        assert max(map(len, parts)) - min(map(len, parts)) <= 2 + sum(sizes) // 20


@pytest.mark.filterwarnings("ignore:.*fork")
def test_reading_after_a_fork(tmp_path):
    paths = [saved(TABLE, tmp_path / f"a{suffix}") for suffix in FORMATS]
    expected = as_text(cells(paths, ["id", "big"]))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert as_text(pool.apply_async(cells, (paths, ["id", "big"])).get(30)) == expected


def test_an_optional_column_is_in_all_files_or_none(tmp_path):
    saved({"a": [1], "y": [0]}, tmp_path / "1.csv")
    saved({"a": [1], "z": [0]}, tmp_path / "2.csv")
    with pytest.raises(sf.ParseError, match=r"2.csv: there is no column 'y', but .*1.csv has one"):
        cells(tmp_path, ["a"], ["y"])


def test_progress(tmp_path):
    path, calls = saved(TABLE, tmp_path / "a.csv"), []
    cells(path, ["id"], progress=lambda *call: calls.append(call))
    assert calls[-1] == (path.stat().st_size,) * 2


def test_dicts():
    assert cells({"a": "x", "b": 1}, ["a", "c"], ["b", "d"]) == {"a": ["x"], "c": [None], "b": [1]}
    assert cells([], ["a"]) == {"a": []}
    assert cells({"a": np.array([[1, 2], [3, -1]])}, ["a"]) == {"a": [[1, 2], [3, -1]]}
    assert cells({"a": np.array([["x", "y"]])}, ["a"]) == {"a": [["x", "y"]]}
    with pytest.raises(TypeError, match=r"write one row as \[{"):
        cells({"a": "x", "b": ["p", "q"]}, ["a", "b"])
    with pytest.raises(ValueError, match="'b' has 1 rows, but 'a' has 2"):
        cells({"a": [1, 2], "b": [1]}, ["a", "b"])
    with pytest.raises(sf.ParseError, match="row 1: each row must be a dict"):
        cells([{"a": 1}, "a"], ["a"])
    with pytest.raises(TypeError, match="a data frame"):
        cells(7, ["a"])


def test_duplicate_names_in_memory():
    frame = pd.DataFrame([[1, 2, 3]], columns=["a", "a", "b"])
    assert cells(frame, ["b"]) == {"b": [3]}
    with pytest.raises(sf.ParseError, match="2 columns are called 'a'"):
        cells(frame, ["a"])


def test_a_table_is_not_copied():
    table = pa.table(TABLE)
    (block,) = read_table(table, ["id"])
    assert block.columns["id"].chunk(0).buffers()[2].address == table["id"].chunk(0).buffers()[2].address


def test_pandas_stays_unloaded(tmp_path):
    paths = [str(saved(TABLE, tmp_path / f"a{suffix}")) for suffix in FORMATS]
    program = (
        "import sys; from sparsefeed.tables.any_table import read_table\n"
        f"[block.columns for source in ({paths}, [{{'id': 1}}]) for block in read_table(source, ['id'])]\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_hive_partitions(tmp_path):
    table = pa.table({"day": [1, 2, 3], "city": ["a/b c", "007", None], "x": [7, 8, 9]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["day", "city"])
    expected = {"day": ["1", "2", "3"], "city": ["a/b c", "007", None], "x": [7, 8, 9]}
    assert cells(tmp_path, list(expected)) == expected
    assert cells(tmp_path, ["day"]) == {"day": expected["day"]}


def test_nested_parquet_columns(tmp_path):
    table = {
        "a": [{"b": 1, "c": 2}] * 300,
        "a.b": ["x", "y", None] * 100,
        "tags": [["p", "q"], [], None] * 100,
    }
    path = saved(table, tmp_path / "a.parquet")
    assert cells(path, ["a.b", "tags"]) == {"a.b": table["a.b"], "tags": table["tags"]}
    assert cells(path, None) == table


def test_cut_off_parquet(tmp_path):
    path = saved(TABLE, tmp_path / "a.parquet")
    with pytest.raises(sf.ParseError, match=r"a.parquet: this is not Parquet, or it is cut off"):
        cells(written(path, path.read_bytes()[:-9]), ["id"])


@pytest.mark.parametrize("block_bytes", [50, 30_000, 1 << 20])
def test_json_types_may_change_and_fields_come_late(tmp_path, monkeypatch, block_bytes):
    use_block_bytes(monkeypatch, block_bytes)
    values = ["007", 2**64 + 1, ["a", 1], 1.5, None, "2024-01-01", {"k": 1}] * 300
    records = [*({"a": value, "other": value} for value in values), {"låte": 1}]
    path = written(tmp_path / "a.jsonl", "\r\n".join(map(json.dumps, records)))
    assert repr(cells(path, ["a", "låte"])) == repr(
        {"a": [*values, None], "låte": [None] * len(values) + [1]}
    )
    with pytest.raises(sf.ParseError, match="line 2101: 'låte' is here, but not in the first rows"):
        cells(path, ["a"], ["låte"])


def test_a_json_field_may_be_only_in_another_shard(tmp_path):
    written(tmp_path / "1.jsonl", '{"a": 1}\n')
    written(tmp_path / "2.jsonl", '{"b": 1}\n')
    assert cells(tmp_path, ["a", "b"], shard=(0, 2)) == {"a": [1], "b": [None]}
    with pytest.raises(sf.ParseError, match="no column 'c'"):
        cells(tmp_path, ["c"], shard=(0, 2))


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"a": ', "not JSON"),
        (b'{"a": 1} {"a": 2}', "one whole object per line"),
        (b'[{"a": 1}]', "not a JSON object"),
        (b'{"a": "caf\xe9"}', "not UTF-8"),
        (b'{"a": ' + b"[" * 100_000, "too deep"),
    ],
    ids=range(5),
)
def test_bad_json_lines(tmp_path, line, reason):
    path = written(tmp_path / "a.jsonl", b'\xef\xbb\xbf{"a": 1, "b": NaN}\n \n' + line + b'\n{"a": 3}')
    blocks = read_table(path, ["a"])
    assert next(blocks).columns == {"a": [1]}
    with pytest.raises(sf.ParseError, match=f"line 3: .*{reason}"):
        next(blocks)
    (block,) = read_table(path, ["a"], on_error="skip")
    assert block.columns == {"a": [1, 3]} and block.locate(1) == (str(path), 4, 2)
    assert [(error.line, error.row) for error in block.errors] == [(3, 1)]


def test_odd_json_names(tmp_path):
    record = {'a"b': 1, "c\\d": 2, "": 3}
    assert cells(written(tmp_path / "a.jsonl", json.dumps(record)), list(record)) == cells([record], None)
