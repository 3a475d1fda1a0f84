"""Learned numbers and times, against Polars."""

from functools import partial

import numpy as np
import polars as pl

import sparsefeed as sf
from benchmarks.harness import compare

ROWS = 2_000_000
BINS = 32


def number_table(rows=ROWS):
    """Ten columns such as a click log has: scores, prices, durations, places and epoch seconds."""
    rng = np.random.default_rng(0)
    columns = {
        "score": rng.random(rows),
        "residual": rng.normal(size=rows),
        "height": rng.normal(170, 10, rows),
        "price": rng.lognormal(3, 1, rows).round(2),
        "income": rng.lognormal(10, 1.5, rows),
        "dwell": rng.exponential(30, rows),
        "spend": rng.pareto(1.2, rows),
        "rate": rng.beta(2, 50, rows),
        "latitude": rng.normal(59.9, 0.3, rows).round(5),
        "shown_at": rng.integers(1_700_000_000, 1_730_000_000, rows),
    }
    return pl.DataFrame(columns)


def bins(table):
    spec = sf.Spec({name: sf.Bucketized(num_bins=BINS) for name in table.columns})
    shares = [k / BINS for k in range(1, BINS)]

    def check(fitted, quantiles):
        for name, feature in fitted.features.items():
            ordered = table[name].sort().to_numpy()
            ours, theirs = map(ordered.searchsorted, (feature.boundaries, quantiles[name][0].to_numpy()))
            assert abs(ours - theirs).max() < 0.005 * len(table)

    peers = {"Polars' `quantile`": lambda: table.select(pl.all().quantile(shares))}
    work = f"Learn {BINS} bins for ten columns of two million numbers"
    return compare(work, partial(spec.fit, table), peers, check=check, target=2)


def normalize(table):
    spec = sf.Spec({name: sf.Numeric(normalize="standard") for name in table.columns})
    standard = ((pl.all() - pl.all().mean()) / pl.all().std(ddof=0)).cast(pl.Float32)

    def check(batch, frame):
        assert all(np.allclose(batch[name], frame[name], atol=1e-6) for name in table.columns)

    def learn_first():
        means = table.select(pl.all().mean()).row(0, named=True)
        deviations = table.select(pl.all().std(ddof=0)).row(0, named=True)
        steps = [((pl.col(name) - means[name]) / deviations[name]).cast(pl.Float32) for name in means]
        return table.lazy().select(steps).collect(engine="streaming")

    peers = {"Polars": lambda: table.select(standard), "Polars, streaming": learn_first}
    return compare(
        "Learn and apply `normalize`",
        lambda: spec.fit(table).transform(table),
        peers,
        check=check,
        target=1.5,
    )


def hours(table):
    form = "%Y-%m-%dT%H:%M:%S"
    texts = table.select(pl.from_epoch("shown_at").dt.strftime(form))
    spec = sf.Spec({"shown_at": sf.Time("hour")})
    hour = texts.lazy().select(pl.all().str.to_datetime(form, cache=False).dt.hour())

    def check(batch, frame):
        assert np.array_equal(batch["shown_at"].indices, frame["shown_at"])

    peers = {
        "Polars": partial(hour.collect, engine="in-memory"),
        "Polars, streaming": partial(hour.collect, engine="streaming"),
    }
    return compare("The hour from ISO text", partial(spec.transform, texts), peers, check=check, target=2)


def rows():
    table = number_table()
    for case in bins, normalize, hours:
        yield case(table)
