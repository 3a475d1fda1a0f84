import itertools
import random
import sqlite3

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sparsefeed as sf
from sparsefeed.tables import stream_shards

SPEC = sf.Spec({"city": sf.Vocabulary(), "n": sf.Numeric(fill_missing=-1)}, label="y")


def test_a_function_gives_tables_of_any_kind_for_each_pass():
    def tables():
        yield {"city": ["a", 7], "n": [0, "1"], "y": [0, 1]}
        yield []
        yield [{"city": "b", "n": 2, "y": 0}]
        yield pd.DataFrame({"city": ["a"], "n": [3], "y": [1]})
        yield pl.LazyFrame({"city": ["a"], "n": [4], "y": [1]})
        yield pa.table({"city": [7], "n": [5], "y": [1]}).to_reader()

    spec = SPEC.fit(tables)
    assert spec.features["city"].tokens == ["a", "7", "b"]
    batch = spec.transform(tables)
    assert batch["city"].indices.tolist() == [0, 1, 2, 0, 0, 1]
    assert batch["n"].tolist() == [0, 1, 2, 3, 4, 5]
    assert len(spec.transform(lambda: pd.DataFrame({"city": ["a"], "n": [3]}))) == 1
    assert len(spec.transform(lambda: [])) == 0


def test_errors_count_rows_through_the_tables():
    def tables():
        return [{"n": [1, 2]}, {"n": [3, "x"]}]

    with pytest.raises(sf.ParseError) as caught:
        sf.Spec({"n": sf.Numeric()}).transform(tables)
    assert caught.value.row == 3


def test_what_is_no_table_is_refused():
    spec = sf.Spec({"n": sf.Numeric()})
    with pytest.raises(TypeError, match="must give tables, got str"):
        spec.transform(lambda: ["a.csv"])
    with pytest.raises(TypeError, match="give rows as lists of dicts"):
        spec.transform(lambda: [{"n": 1}])
    with pytest.raises(TypeError, match="or from a function"):
        spec.transform({"n": [n]} for n in range(2))
    once = ({"n": [n]} for n in range(2))
    assert len(spec.transform(lambda: once)) == 2
    with pytest.raises(ValueError, match="has been read already"):
        spec.transform(lambda: once)


@pytest.mark.parametrize("varied", [50, 1 << 14])
@pytest.mark.parametrize("as_dicts", [False, True])
def test_shards_share_rows_that_come_in_any_order_and_type(as_dicts, varied, monkeypatch):
    monkeypatch.setattr(stream_shards, "_VARIED", varied)
    generator = random.Random(0)
    rows = [(f"c{n % 90}", None if n % 17 == 0 else n % 100, n % 2) for n in range(600)]
    database = sqlite3.connect(":memory:")
    database.execute("create table t (city, n, y)")

    def tables():
        database.execute("delete from t")
        database.executemany("insert into t values (?, ?, ?)", generator.sample(rows, len(rows)))
        frames = pd.read_sql("select * from t", database, chunksize=15)  # floats only where one has a gap
        return (frame.to_dict("records") for frame in frames) if as_dicts else frames

    spec = SPEC.fit(tables, threads=4)  # of which only this one may use the database
    shards = [
        [r for b in spec.scan(tables, shard=(n, 3)) for r in b.to_arrow().to_pylist()] for n in range(3)
    ]
    expected = spec.transform(tables).to_arrow().to_pylist()
    assert sorted(map(str, itertools.chain(*shards))) == sorted(map(str, expected))
    assert min(map(len, shards)) > 130
