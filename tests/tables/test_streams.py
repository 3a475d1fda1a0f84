"""Streams and queries: read once, and shared out whatever order each reader sees. And lists of tables."""

import datetime
import decimal
import random
from collections import Counter

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from table_support import cells, places, written

import sparsefeed as sf
from sparsefeed.tables import arrow_streams, stream_shards
from sparsefeed.tables.any_table import read_table, table_splits
from sparsefeed.tables.table_block import Wanted


class Wrapper:
    def __init__(self, reader):
        self.__arrow_c_stream__ = reader.__arrow_c_stream__


@pytest.mark.parametrize("wrap", [lambda reader: reader, lambda reader: [reader], Wrapper])
def test_a_stream_that_is_used_up(wrap):
    source = wrap(pa.table({"x": ["a"]}).to_reader())
    spec = sf.Spec({"x": sf.Vocabulary()}).fit(source)
    with pytest.raises(ValueError, match="read already"):
        spec.transform(source)


def test_a_stream_that_is_partly_read():
    source = pa.table({"x": range(200_000)}).to_reader(1000)
    next(read_table(source, ["x"]))
    with pytest.raises(ValueError, match="read already"):
        cells(source, ["x"])


def test_queries_run_again_and_may_be_empty():
    for source in duckdb.sql("select 1 x"), pl.LazyFrame({"x": [1]}):
        assert cells(source, ["x"]) == cells(source, ["x"]) == {"x": [1]}
    for shard in (0, 1), (1, 2):
        assert cells(duckdb.sql("select 1 x where false"), ["x"], shard=shard) == {"x": []}


def test_long_cells_make_short_blocks():
    batch = pa.record_batch({"x": ["a" * 100_000] * 10})
    stream = pa.RecordBatchReader.from_batches(batch.schema, [batch] * 200)
    assert max(map(len, read_table(stream, ["x"]))) < 400


def rows_of(columns):
    return list(map(repr, zip(*columns.values(), strict=True)))


COLUMNS = {
    "id": lambda rng: rng.randrange(10**9),
    "few": lambda rng: rng.choice(["a", "b" * 40, "", None]),
    "same": lambda rng: 1,
    "truth": lambda rng: rng.choice([True, False, None]),
    "float": lambda rng: rng.random(),
    "close": lambda rng: 1.7e9 + rng.randrange(20),
    "odd": lambda rng: rng.choice([0.0, -0.0, float("nan"), float("inf"), None]),
    "list": lambda rng: rng.choice([None, rng.choices([1, 2, None], k=rng.randrange(4))]),
    "struct": lambda rng: rng.choice([None, {"a": rng.choice("pq"), "b": [0.5]}]),
    "date": lambda rng: datetime.date(2024, 1, rng.randint(1, 9)),
    "decimal": lambda rng: decimal.Decimal(rng.randrange(9)),
    "null": lambda rng: None,
}


@pytest.mark.parametrize("seed", range(60))
def test_shards_of_rows_in_any_order(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(arrow_streams, "STREAM_ROWS", 250)
    monkeypatch.setattr(stream_shards, "_VARIED", 300)
    names = rng.sample(list(COLUMNS), rng.randint(1, 3))
    table = pa.table({name: [COLUMNS[name](rng) for _ in range(900)] for name in names})
    shards = []
    for shard in range(3):
        seen = table.take(rng.sample(range(900), 900))
        if "few" in names:
            stored = rng.choice([seen["few"].dictionary_encode(), seen["few"].cast(pa.string_view())])
            seen = seen.set_column(names.index("few"), "few", stored)
        shards.append(rows_of(cells(seen.to_reader(rng.choice([70, 900])), names, shard=(shard, 3))))
    assert Counter(row for shard in shards for row in shard) == Counter(rows_of(table.to_pydict()))
    assert min(map(len, shards)) > 220


@pytest.mark.parametrize("rows", [1000, 50_000])
@pytest.mark.parametrize(
    ("dtype", "names"), [("f4", ["key", "sum"]), ("f8", ["key", "sum"]), ("f8", ["sum"])]
)
def test_sums_that_differ_in_their_last_digits(rows, dtype, names):
    rng = np.random.default_rng(0)
    found = []
    for shard in range(3):
        keys = rng.permutation(rows)
        sums = (keys * (1 + np.finfo(dtype).eps * rng.integers(-4, 5, rows))).astype(dtype)
        found += cells(pa.table({"key": keys, "sum": sums}).to_reader(), names, shard=(shard, 3))["sum"]
    assert sorted(map(round, found)) == list(range(rows))


def test_shards_of_a_query_without_an_order():
    spec = sf.Spec({"x": sf.Identity(100_000)})
    lazy = pl.LazyFrame({"x": range(100_000)}).group_by("x").len()
    for query in lazy, duckdb.sql("select range x from range(100000) order by random()"):
        shards = [batch["x"].indices for shard in range(3) for batch in spec.scan(query, shard=(shard, 3))]
        assert np.sort(np.concatenate(shards)).tolist() == list(range(100_000))


def test_a_group_goes_to_one_reader():
    table = pa.table({"query": np.arange(900) // 9, "x": range(900)})
    wanted = Wanted(["x"], ["query"], group="query")
    shards = [cells(table.to_reader(), None, wanted=wanted, shard=(n, 3)) for n in range(3)]
    assert sorted(x for shard in shards for x in shard["x"]) == list(range(900))
    assert all(set(Counter(shard["query"]).values()) == {9} for shard in shards)


def test_a_group_stays_whole_in_a_frame_beside_a_query():
    spec = sf.Spec({"x": sf.Identity(40)}, group="query")
    frame = pl.DataFrame({"query": np.arange(40) // 4, "x": range(40)})
    source = [frame[:20], frame[20:].lazy()]
    shards = [[int(x) for b in spec.scan(source, shard=(n, 3)) for x in b["x"].indices] for n in range(3)]
    assert sorted(x for shard in shards for x in shard) == list(range(40))
    assert all(set(Counter(x // 4 for x in shard).values()) <= {4} for shard in shards)


def test_a_list_of_tables_is_joined(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "x", "x,y\nwrong,1\n")
    spec = sf.Spec({"x": sf.Hashed(1000)}, label="y")
    tables = [
        pd.DataFrame({"x": ["a"], "y": [0]}),
        pl.DataFrame({"y": [1.0], "x": [7]}),
        pa.table({"x": [None], "z": [1], "y": [True]}),
        pl.LazyFrame({"x": ["b"], "y": [0]}),
    ]
    expected = spec.transform({"x": ["a", 7, None, "b"], "y": [0, 1, 1, 0]})
    assert spec.transform(tables).to_arrow() == expected.to_arrow()
    for wrong in iter(tables), ["x", tables[0]], [tables[0], {"x": "a"}], [tables]:
        with pytest.raises(TypeError, match="list or tuple that holds nothing else"):
            spec.transform(wrong)
    with pytest.raises(sf.ParseError, match="row 1: only some tables have a column 'y'"):
        spec.transform([tables[0], pd.DataFrame({"x": ["a"]})])


def test_a_list_of_tables_is_shared_by_rows():
    tables = [pa.table({"x": rows}) for rows in np.split(np.arange(12), [1, 2, 2, 3, 4, 5])]
    shards = [cells(tables, ["x"], shard=(shard, 3))["x"] for shard in range(3)]
    assert shards == np.arange(12).reshape(3, 4).tolist()
    splits = table_splits(tables, 4)[::-1]
    assert [row for _, _, row in places(splits, ["x"])] == cells(splits, ["x"])["x"]


def test_a_split_of_dicts_converts_only_its_own():
    class Unread(dict):
        get = None

    records = [{"x": 0}, {"x": 1}, Unread(x=2, y=1), {"X": 3}]
    splits = table_splits(records, 4)
    assert cells(splits[1], ["x"], ["y", "w"]) == {"x": [1], "y": [None]}
    with pytest.raises(sf.ParseError, match=r"row 3: .*'X'"):
        cells(splits[3], ["x"])
