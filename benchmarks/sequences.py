"""Histories of items, each with its category and rating, to padded arrays."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import sparsefeed as sf
from benchmarks.harness import compare, generated

ROWS = 200_000
GROUP_ROWS = 25_000
LENGTH = 50
TYPES = {"items": pl.Int32, "categories": pl.Int32, "stars": pl.Float32}


def history_spec(delimiter):
    kinds = {"categories": sf.Identity(1000), "stars": sf.Numeric()}
    features = {"items": sf.Sequence(sf.Identity(10**6), LENGTH, delimiter=delimiter)}
    for name, kind in kinds.items():
        features[name] = sf.Sequence(kind, LENGTH, delimiter=delimiter, aligned_with="items")
    return sf.Spec(features)


def write_histories(path):
    """A history has up to 80 items, so some are cut and most are padded. A few items make up most of them."""
    rng = np.random.default_rng(1)
    offsets = np.append(0, rng.integers(0, 81, ROWS).cumsum()).astype(np.int32)
    items = (10**6 * rng.random(offsets[-1]) ** 3).astype(int)
    stars = rng.integers(1, 11, len(items)).astype(np.float32) / 2
    lists = [pa.ListArray.from_arrays(offsets, values) for values in (items, items * 7919 % 1000, stars)]
    pq.write_table(pa.table(lists, list(TYPES)), path, row_group_size=GROUP_ROWS)


def write_as_text(path):
    lists = pl.read_parquet(generated("histories.parquet", write_histories))
    texts = lists.select(pl.all().cast(pl.List(pl.String)).list.join("^").replace("", None))
    pq.write_table(texts.to_arrow(compat_level=pl.CompatLevel.oldest()), path, row_group_size=GROUP_ROWS)


def padded_by_polars(path, pad, delimiter):
    """The file has no missing item, so one array of weights serves all three."""
    frame = pl.read_parquet(path)
    if delimiter:
        frame = frame.select(pl.all().str.split(delimiter).fill_null([]))
    lengths = [frame[name].list.len() for name in TYPES]
    assert all(lengths[0].equals(other) for other in lengths)
    present = np.arange(LENGTH) < lengths[0].to_numpy()[:, None]
    weights = present.astype(np.float32)
    return pad(frame, present) | {f"{name}_weights": weights for name in TYPES}


def by_gathering(frame, _):
    places = list(range(LENGTH))
    lists = [pl.col(name).list.tail(LENGTH).list.gather(places, null_on_oob=True) for name in TYPES]
    flat = frame.select(
        one.explode().fill_null(0).cast(kind) for one, kind in zip(lists, TYPES.values(), strict=True)
    )
    return {name: flat[name].to_numpy().reshape(-1, LENGTH) for name in TYPES}


def by_scattering(frame, present):
    flat = frame.select(
        pl.col(name).list.tail(LENGTH).explode(empty_as_null=False).cast(kind) for name, kind in TYPES.items()
    )
    arrays = {}
    for name in TYPES:
        items = flat[name].to_numpy()
        arrays[name] = np.zeros(present.shape, items.dtype)
        arrays[name][present] = items
    return arrays


def row(form, path, delimiter):
    spec = history_spec(delimiter)
    return compare(
        f"Three aligned sequences of {LENGTH}, from Parquet {form} to padded arrays",
        lambda: spec.transform(path).to_padded(),
        {
            "Polars": lambda: padded_by_polars(path, by_gathering, delimiter),
            "Polars and NumPy": lambda: padded_by_polars(path, by_scattering, delimiter),
        },
        check=np.testing.assert_equal,
        target=2,
    )


def rows():
    yield row("lists", generated("histories.parquet", write_histories), None)
    yield row("text", generated("histories-text.parquet", write_as_text), "^")
