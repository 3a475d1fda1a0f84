"""A table shaped like Criteo's click log: counts under `log1p` and skewed ids, both with gaps."""

from functools import cache, partial

import numpy as np
import polars as pl
import pyarrow.parquet as pq

import sparsefeed as sf
from benchmarks.harness import compare, generated
from benchmarks.spec import BUCKETS, id_texts

ROWS = 10**6
COUNTS = [f"count{i}" for i in range(13)]
IDS = {f"id{i}": round(distinct) for i, distinct in enumerate(np.geomspace(4, 10**6, 26))}
SCHEMA = {"y": pl.Int64} | dict.fromkeys(COUNTS, pl.Int64) | dict.fromkeys(IDS, pl.String)


def with_gaps(rng, cells, share):
    return pl.select(pl.when(pl.Series(rng.random(len(cells)) >= share)).then(pl.Series(cells))).to_series()


def make_frame(rows):
    """A fifth of the counts are missing, and a twentieth of the ids. Some counts have long tails."""
    rng = np.random.default_rng(4)
    columns = {"y": (rng.random(rows) < 0.25).astype(int)}
    for i, name in enumerate(COUNTS):
        columns[name] = with_gaps(rng, rng.lognormal(i / 2, 2, rows).astype(int), 0.2)
    for name, distinct in IDS.items():
        columns[name] = with_gaps(rng, id_texts(rng, distinct, rows), 0.05)
    return pl.DataFrame(columns)


def as_arrow(frame):
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())


def parquet_file():
    """As PyArrow writes it, with Snappy and dictionaries, in eight row groups."""
    return generated(
        "criteo.parquet", lambda path: pq.write_table(as_arrow(make_frame(ROWS)), path, ROWS // 8)
    )


@cache
def frame():
    return pl.read_parquet(parquet_file()).rechunk()


def tsv_file():
    return generated("criteo.tsv", lambda path: frame().write_csv(path, separator="\t"))


def spec():
    counts = dict.fromkeys(COUNTS, sf.Numeric(fill_missing=0, transform="log1p"))
    return sf.Spec(counts | dict.fromkeys(IDS, sf.Hashed(BUCKETS)), label="y")


def expressions():
    """Polars at its best: it takes logarithms in float32, and hashes missing ids like any others."""
    counts = pl.col(COUNTS).cast(pl.Float32).fill_null(0).clip(0).log1p()
    return [counts, pl.col(list(IDS)).hash() % BUCKETS, pl.col("y").cast(pl.Float32)]


def polars_jobs(table):
    plan = table.select(expressions())
    return {f"Polars, {e}": partial(plan.collect, engine=e) for e in ("streaming", "in-memory")}


def same_work(batch, result):
    """Polars has another hash, so only the number of ids can agree."""
    assert np.array_equal(batch.labels, result["y"])
    for name in COUNTS:
        assert np.allclose(batch[name], result[name], rtol=1e-6)
    for name in IDS:
        assert batch[name].nnz == frame()[name][: len(result)].count()


def transform_row(held_as, source, peers, target):
    work = f"`transform`, the Criteo shape {held_as}"
    return compare(work, partial(spec().transform, source), peers, check=same_work, target=target)


def parquet_row():
    return transform_row("in Parquet", parquet_file(), polars_jobs(pl.scan_parquet(parquet_file())), 2)


def tsv_row():
    table = pl.scan_csv(tsv_file(), separator="\t", schema=SCHEMA)
    return transform_row("in TSV", tsv_file(), polars_jobs(table), 2)


def arrow_row():
    """Polars gets its own frame, so it pays nothing for the conversion."""
    return transform_row("in Arrow", as_arrow(frame()), polars_jobs(frame().lazy()), 1.5)


def small_rows():
    small, work = frame()[:500], expressions()
    frames = {"Polars": (small, 1.5), "Arrow": (as_arrow(small), 1.5), "pandas": (small.to_pandas(), 1)}
    for name, (source, target) in frames.items():
        peers = {"Polars": lambda source=source: pl.DataFrame(source).select(work)}
        yield transform_row(f"as 500 rows in {name}", source, peers, target)


def fit_row():
    counted = [frame().lazy().select(pl.col(name).drop_nulls().value_counts(sort=True)) for name in IDS]

    def same_tokens(fitted, counts):
        for name, tokens in zip(IDS, counts, strict=True):
            ours = pl.Series(fitted.features[name].tokens.array).cast(pl.String)
            assert ours.sort().equals(tokens[name].struct[name].sort())

    ours = partial(sf.Spec(dict.fromkeys(IDS, sf.Vocabulary())).fit, as_arrow(frame()))
    peers = {"Polars' `value_counts`": partial(pl.collect_all, counted)}
    return compare("`fit`, the Criteo shape's 26 vocabularies", ours, peers, check=same_tokens, target=3)


CASES = {
    "parquet": lambda: [parquet_row()],
    "tsv": lambda: [tsv_row()],
    "arrow": lambda: [arrow_row()],
    "small": small_rows,
    "fit": lambda: [fit_row()],
}


def rows():
    for case in CASES.values():
        yield from case()
