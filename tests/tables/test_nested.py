import json
import random

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sparsefeed as sf

ROWS = [
    {"user": {"age": 31, "address": {"city": "oslo"}}, "seen": [{"id": 7}, {"id": 8}], "meta": {"y": 1}},
    {"user": {"age": None, "address": None}, "seen": [], "meta": {"y": 0}},
    {"user": None, "seen": None, "meta": {"y": 0}},
    {"user": {"age": 45, "address": {"city": "lima"}}, "seen": [{"id": None}, {"id": 9}], "meta": {"y": 1}},
]
FLAT = {
    "user.age": [31, None, None, 45],
    "user.address.city": ["oslo", None, None, "lima"],
    "seen.id": [[7, 8], [], None, [None, 9]],
    "meta.y": [1, 0, 0, 1],
}
SPEC = sf.Spec(
    {
        "age": sf.Numeric(column="user.age", fill_missing=-1),
        "city": sf.Vocabulary(column="user.address.city"),
        "seen": sf.Identity(10, column="seen.id"),
    },
    label="meta.y",
)


def json_lines(folder, rows):
    path = folder / "t.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def written(write, name):
    def source(folder):
        write(pl.DataFrame(ROWS), folder / name)
        return folder / name

    return source


SOURCES = {
    "dicts": lambda _: ROWS,
    "columns": lambda _: {name: [row[name] for row in ROWS] for name in ROWS[0]},
    "series": lambda _: dict(pd.DataFrame(ROWS)),
    "arrow columns": lambda _: {name: pa.array([row[name] for row in ROWS]) for name in ROWS[0]},
    "arrow": lambda _: pa.Table.from_pylist(ROWS),
    "pandas": lambda _: pd.DataFrame(ROWS),
    "pandas from arrow": lambda _: pa.Table.from_pylist(ROWS).to_pandas(),
    "polars": lambda _: pl.DataFrame(ROWS),
    "lazy": lambda _: pl.LazyFrame(ROWS),
    "duckdb": lambda _: duckdb.from_arrow(pa.Table.from_pylist(ROWS)),
    "function": lambda _: lambda: ([row] for row in ROWS),
    "parquet": written(pl.DataFrame.write_parquet, "t.parquet"),
    "feather": written(pl.DataFrame.write_ipc, "t.feather"),
    "json": lambda folder: json_lines(folder, ROWS),
}


@pytest.mark.parametrize("name", SOURCES)
def test_fields_give_what_flat_columns_do(name, tmp_path):
    source = SOURCES[name](tmp_path)
    spec = SPEC.fit(source)
    assert spec == SPEC.fit(FLAT)
    expected = spec.transform(FLAT).to_arrow()
    assert expected["age"].to_pylist() == [31, -1, -1, 45]
    assert spec.transform(source).to_arrow() == expected
    shards = [b.to_arrow() for n in range(3) for b in spec.scan(source, shard=(n, 3))]
    assert sorted(map(str, pa.concat_tables(shards).to_pylist())) == sorted(map(str, expected.to_pylist()))


@pytest.mark.parametrize("name", sorted(SOURCES.keys() - {"function"}))
def test_a_field_that_is_nowhere_is_an_error(name, tmp_path):
    with pytest.raises(sf.ParseError, match=r"there is no column 'user\.adress\.city'"):
        sf.Spec({"user.adress.city": sf.Vocabulary()}).fit(SOURCES[name](tmp_path))


def test_a_request_needs_no_label():
    batch = SPEC.fit(ROWS).transform([{"user": {"age": 3}}])
    assert batch["age"].tolist() == [3]
    assert batch.labels is None


@pytest.mark.parametrize("user", [{"age": None, "address": None}, None, float("nan")])
@pytest.mark.parametrize("seen", [[], [None]])
def test_a_request_may_have_nothing_but_gaps(user, seen):
    spec, row = SPEC.fit(ROWS), {"user": user, "seen": seen}
    for request in {"user": [user], "seen": [seen]}, pd.DataFrame([row]):
        assert spec.transform(request).to_arrow() == spec.transform([row]).to_arrow()


def containers(rows, folder):
    columns = {name: [row.get(name) for row in rows] for name in rows[0]}
    return rows, columns, pd.DataFrame(rows), json_lines(folder, rows)


@pytest.mark.parametrize("gap", [[], None, [None]])
def test_gaps_alone_do_not_show_that_a_field_is_missing(gap, tmp_path):
    rows = [{"n": 1, "history": gap}, {"n": 2, "history": []}, {"n": 3}]
    spec = sf.Spec({"history.item": sf.Vocabulary(), "n": sf.Numeric()}).fit({"history.item": ["a"]})
    expected = spec.transform(pa.Table.from_pylist(rows)).to_arrow()
    for source in containers(rows, tmp_path):
        assert spec.extend(source).features["history.item"].tokens == spec.features["history.item"].tokens
        assert spec.transform(source).to_arrow() == expected
        assert sum(len(batch) for n in range(3) for batch in spec.scan(source, shard=(n, 3))) == 3
    for source in containers([*rows, {"n": 4, "history": [{"items": 1}]}], tmp_path):
        with pytest.raises(sf.ParseError, match=r"there is no column 'history\.item'"):
            spec.extend(source)
    with pytest.raises(sf.ParseError, match=r"there is no column 'history\.item'"):
        [batch for n in range(3) for batch in spec.scan(tmp_path / "t.jsonl", shard=(n, 3))]


def test_maps_are_read_by_key():
    cells = [[("age", 3), ("a.b", 4)], None, [("size", 5)]]
    table = pa.table({"user": pa.array(cells, pa.map_(pa.string(), pa.int64()))})
    spec = sf.Spec({name: sf.Numeric(fill_missing=0) for name in ("user.age", "user.a.b")})
    large = table.cast(pa.schema({"user": pa.map_(pa.large_string(), pa.int64())}))
    for source in table, large, pl.from_arrow(table), table.to_pandas(), table.to_pylist():
        assert spec.transform(source).dense().tolist() == [[3, 4], [0, 0], [0, 0]]
    for source in table, {"user": table["user"]}, {"user": table["user"].chunk(0)}:
        assert list(sf.Spec({"user.age": sf.Vocabulary()}).fit(source).features["user.age"].tokens) == ["3"]


@pytest.mark.parametrize("kind", [sf.Numeric(), sf.Hashed(9), sf.Identity(9), sf.KeyValue(9)])
def test_a_cell_without_fields_is_a_bad_row(kind, tmp_path):
    rows = [{"a": {"b": None}}, {"a": "oslo"}, {"a": {}}]
    spec = sf.Spec({"a.b": kind})
    for source in rows, json_lines(tmp_path, rows):
        with pytest.raises(sf.ParseError, match="'oslo' has no field b") as caught:
            spec.transform(source)
        assert (caught.value.row, caught.value.column) == (1, "a.b")
        assert len(spec.transform(source, on_error="skip")) == 2


@pytest.mark.parametrize("seed", range(20))
def test_the_exact_name_comes_first_in_each_row(seed, tmp_path):
    generator = random.Random(seed)
    ways = [
        (lambda n: {"a.b.c": n, "a": {"b": {"c": 0}}}, True),
        (lambda n: {"a.b": {"c": n}, "a": {"b.c": 0}}, True),
        (lambda n: {"a": {"b.c": n, "b": {"c": 0}}}, True),
        (lambda n: {"a": {"x": [{"c": 1}], "b": {"c": n}}}, True),
        (lambda n: {"a": {"b": None}}, False),
        (lambda n: {"a": {}}, False),
        (lambda n: {"other": {"b": {"c": n}}}, False),
    ]
    chosen = [generator.choice(ways[:4]), *generator.sample(ways, 2)]
    picks = [chosen[0], *generator.choices(chosen, k=30)]
    rows = [make(number) for number, (make, _) in enumerate(picks, 1)]
    expected = [number if is_there else -1 for number, (_, is_there) in enumerate(picks, 1)]
    spec = sf.Spec({"a.b.c": sf.Numeric(fill_missing=-1)})
    for source in rows, json_lines(tmp_path, rows):
        assert spec.transform(source)["a.b.c"].tolist() == expected
