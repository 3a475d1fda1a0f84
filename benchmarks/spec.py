"""Whole tables through a `Spec`, and crosses."""

import io

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import sparsefeed as sf
from benchmarks import inputs
from benchmarks.harness import compare, generated

BUCKETS = 1_000_003
IDS = {"user": 10**6, "item": 10**5, "site": 5000, "city": 1000, "campaign": 300, "device": 10}
FORMATS = {"parquet": "Parquet with zstd", "snappy.parquet": "Parquet with Snappy", "csv": "CSV"}
NUMBERS = ["age", "price", "score"]


def id_texts(rng, distinct, rows, skewed=True):
    """Ids of 8 bytes. Like real ones, a few of them make up most rows."""
    texts = pl.Series(np.frombuffer(rng.bytes(4 * distinct).hex().encode(), "S8")).cast(pl.String)
    return texts.gather((distinct * rng.random(rows) ** (3 if skewed else 1)).astype(int))


def click_frame(rows):
    rng = np.random.default_rng(1)
    columns = {name: id_texts(rng, distinct, rows) for name, distinct in IDS.items()}
    columns["tags"] = pl.Series(inputs.tags(3, 12, most=8)[:rows])
    columns["prices"] = inputs.pairs(rows, "short floats", 8, ",", width=1000)
    numbers = rng.integers(18, 90, rows), rng.lognormal(3, 1, rows).round(2), rng.random(rows).round(5)
    return pl.DataFrame(columns | dict(zip(NUMBERS, numbers, strict=True)) | {"y": rng.integers(0, 2, rows)})


def click_file(suffix):
    """Polars packs Parquet with zstd, and PyArrow with Snappy."""

    def write(path):
        if suffix == "snappy.parquet":
            pq.write_table(click_frame(10**6).to_arrow(compat_level=pl.CompatLevel.oldest()), path)
        else:
            getattr(click_frame(10**6), f"write_{suffix}")(path)

    return generated(f"clicks.{suffix}", write)


def click_spec(names=IDS, kind=lambda **options: sf.Hashed(BUCKETS, **options), label="y"):
    features = {"tags": kind(delimiter="|"), "prices": sf.KeyValue(1000)}
    features |= {name: kind() for name in names} | {name: sf.Numeric() for name in NUMBERS}
    return sf.Spec(features, label)


def pairs_through_csv(cells):
    text = io.BytesIO()
    cells.to_frame().write_csv(text, include_header=False, quote_style="never", line_terminator=",")
    schema = {"key": pl.Int32, "value": pl.Float32}
    pairs = pl.read_csv(text.getvalue(), has_header=False, separator=":", eol_char=",", schema=schema)
    offsets = np.append(0, np.cumsum(cells.str.count_matches(",", literal=True).to_numpy() + 1, dtype=int))
    return pl.Series(pa.LargeListArray.from_arrays(offsets, pairs.to_struct().rechunk().to_arrow()))


def click_expressions(names=IDS, through_csv=False):
    pair = pl.Struct({"key": pl.Int32, "value": pl.Float32})
    if through_csv:
        prices = pl.col("prices").map_batches(pairs_through_csv, pl.List(pair))
    else:
        cut = pl.element().str.split_exact(":", 1).struct.rename_fields(["key", "value"]).cast(pair)
        prices = pl.col("prices").str.split(",").list.eval(cut)
    tags = pl.col("tags").str.split("|").list.eval(pl.element().hash()) % BUCKETS
    return [tags, prices, pl.col(list(names)).hash() % BUCKETS, pl.col(NUMBERS).cast(pl.Float32)]


def same_work(batch, frame):
    """Polars has another hash, so only the number of ids can agree."""
    for name, x in batch.features.items():
        column = frame[name]
        if isinstance(x, np.ndarray):
            assert np.array_equal(x, column)
        elif x.values is not None:
            pairs = column.explode().struct.unnest()
            assert np.array_equal(x.indices, pairs["key"]) and np.array_equal(x.values, pairs["value"])
        else:
            assert x.nnz == (column.list.len().sum() if column.dtype == pl.List else column.count())


def click_row(suffix, target):
    path, spec = click_file(suffix), click_spec()
    types = dict.fromkeys(IDS, pl.String) | dict.fromkeys(NUMBERS, pl.Float32)
    table = pl.scan_csv(path, schema_overrides=types) if suffix == "csv" else pl.scan_parquet(path)
    peers = {
        f"Polars, {engine}{', pairs through CSV' * through}": (
            lambda plan=table.select(*click_expressions(IDS, through), "y"), e=engine: plan.collect(engine=e)  # noqa: B008
        )
        for engine, through in [("streaming", False), ("streaming", True), ("in-memory", True)]
    }
    work = f"`transform`, a click log in {FORMATS[suffix]}"
    return compare(work, lambda: spec.transform(path), peers, check=same_work, target=target)


def id_columns_row(count, rows, target, held_as="Arrow"):
    rng = np.random.default_rng(2)
    frame = pl.DataFrame({f"c{i}": id_texts(rng, 10 ** (1 + i % 5), rows) for i in range(count)})
    table = frame if held_as == "Polars" else frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    spec, plan = sf.Spec(dict.fromkeys(frame.columns, sf.Hashed(BUCKETS))), frame.lazy()
    plan = plan.select(pl.all().hash() % BUCKETS)
    peers = {f"Polars, {e}": lambda e=e: plan.collect(engine=e) for e in ("streaming", "in-memory")}
    work = f"`transform`, {count} id columns in {held_as}"
    return compare(work, lambda: spec.transform(table), peers, check=same_work, target=target)


def vocabulary_rows(name, cells, delimiter, target):
    frame, table, database = pl.DataFrame({"cells": cells}), {"cells": cells}, duckdb.connect()
    database.execute("create table tags as select * from frame")
    token, split = "cells", pl.col("cells")
    if delimiter:
        token, split = f"unnest(string_split(cells, '{delimiter}'))", split.str.split(delimiter)
    query = f"select t from (select {token} t from tags) group by t order by count(*) desc, t"
    counted = frame.lazy().select(split)
    counted = (counted.explode("cells") if delimiter else counted).group_by("cells").len()
    counted = counted.sort("len", "cells", descending=[True, False])
    spec = sf.Spec({"cells": sf.Vocabulary(delimiter=delimiter)})

    def same_tokens(fitted, tokens):
        assert pl.Series(fitted.features["cells"].tokens.array).cast(pl.String).equals(pl.Series(tokens))

    peers = {
        "DuckDB": lambda: database.sql(query).to_arrow_table()["t"],
        "Polars": lambda: counted.collect(engine="streaming")["cells"],
    }
    yield compare(f"`fit`, {name}", lambda: spec.fit(table), peers, check=same_tokens, target=target)

    fitted = spec.fit(table)
    words = pl.DataFrame({"t": pl.Series(fitted.features["cells"].tokens.array).cast(pl.String)})
    known, words = pl.Enum(words["t"]), words.with_row_index("id")
    database.execute("create table words as select * from words")
    join = f"select id from (select {token} t from tags) left join words using (t)"
    cast = frame.lazy().select(split.cast(pl.List(known) if delimiter else known, strict=False).to_physical())

    def same_ids(batch, ids):  # DuckDB's join gives them in any order, and without their rows
        ids = pl.Series(ids)
        ids = ids.explode() if ids.dtype == pl.List else ids
        assert np.array_equal(np.bincount(batch["cells"].indices), np.bincount(ids))

    peers = {
        "DuckDB": lambda: database.sql(join).to_arrow_table()["id"],
        "Polars": lambda: cast.collect(engine="streaming")["cells"],
    }
    work = f"Vocabulary lookup, {name}"
    yield compare(work, lambda: fitted.transform(table), peers, check=same_ids, target=target)


def cross_row():
    import tensorflow as tf

    lists = [pl.Series(inputs.tags(3, 12, most=8)[start : start + 500_000]) for start in (0, 500_000)]
    lists = [cells.str.split("|").to_arrow(compat_level=pl.CompatLevel.oldest()) for cells in lists]
    ragged = [tf.RaggedTensor.from_row_splits(x.values.to_pylist(), x.offsets.to_numpy()) for x in lists]

    def check(ours, theirs):
        assert np.array_equal(ours.offsets, theirs.row_splits) and np.array_equal(ours.indices, theirs.values)

    peers = {"tf.ragged.cross_hashed": lambda: tf.ragged.cross_hashed(ragged, BUCKETS)}
    return compare("`cross`, two lists", lambda: sf.cross(lists, BUCKETS), peers, check=check, target=6)


def request_row(count, target):
    names = list(IDS)[:5]
    request = click_frame(100).select("tags", "prices", *names, *NUMBERS).to_dicts()[:count]
    spec, expressions = click_spec(names, label=None), click_expressions(names)
    schema = pl.DataFrame(request).schema
    peers = {"Polars": lambda: pl.DataFrame(request, schema).select(expressions)}
    work = f"`transform`, a request of {count} row{'s' * (count > 1)} and ten features"
    return compare(work, lambda: spec.transform(request), peers, check=same_work, target=target)


CASES = {
    "parquet": lambda: [click_row("parquet", 3), click_row("snappy.parquet", 3)],
    "csv": lambda: [click_row("csv", 3)],
    "ids": lambda: [id_columns_row(26, 10**6, 1, held_as) for held_as in ("Arrow", "Polars")],
    "wide": lambda: [id_columns_row(500, 50_000, 1)],
    "tags": lambda: vocabulary_rows("tags", inputs.tags(), "|", 3),
    "distinct": lambda: vocabulary_rows(
        "ten million distinct ids",
        id_texts(np.random.default_rng(3), 3 * 10**7, 12 * 10**6, False).to_arrow(
            compat_level=pl.CompatLevel.oldest()
        ),
        None,
        2,
    ),
    "cross": lambda: [cross_row()],
    "request": lambda: [request_row(1, 3), request_row(32, 3)],
}


def rows():
    for case in CASES.values():
        yield from case()
