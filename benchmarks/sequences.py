"""Histories of items, each with its category and rating, to padded arrays."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import sparsefeed as sf
from benchmarks.harness import compare, generated

ROWS = 200_000
LENGTH = 50
SPEC = sf.Spec(
    {
        "items": sf.Sequence(sf.Identity(10**6), LENGTH),
        "categories": sf.Sequence(sf.Identity(1000), LENGTH, aligned_with="items"),
        "stars": sf.Sequence(sf.Numeric(), LENGTH, aligned_with="items"),
    }
)


def write_histories(path):
    """A history has up to 80 items, so some are cut and most are padded. A few items make up most of them."""
    rng = np.random.default_rng(1)
    offsets = np.append(0, rng.integers(0, 81, ROWS).cumsum()).astype(np.int32)
    items = (10**6 * rng.random(offsets[-1]) ** 3).astype(int)
    stars = rng.integers(1, 11, len(items)).astype(np.float32) / 2
    lists = [pa.ListArray.from_arrays(offsets, values) for values in (items, items * 7919 % 1000, stars)]
    pq.write_table(pa.table(lists, list(SPEC.features)), path, row_group_size=25_000)


def padded_by_polars(path, pad):
    """The file has no missing item, so one array of weights serves all three."""
    frame = pl.read_parquet(path)
    lengths = [frame[name].list.len() for name in SPEC.features]
    assert all(lengths[0].equals(other) for other in lengths)
    present = np.arange(LENGTH) < lengths[0].to_numpy()[:, None]
    types = dict(zip(SPEC.features, (pl.Int32, pl.Int32, pl.Float32), strict=True))
    weights = present.astype(np.float32)
    return pad(frame, types, present) | {f"{name}_weights": weights for name in types}


def by_gathering(frame, types, _):
    places = list(range(LENGTH))
    lists = [pl.col(name).list.tail(LENGTH).list.gather(places, null_on_oob=True) for name in types]
    flat = frame.select(
        one.explode().fill_null(0).cast(kind) for one, kind in zip(lists, types.values(), strict=True)
    )
    return {name: flat[name].to_numpy().reshape(-1, LENGTH) for name in types}


def by_scattering(frame, types, present):
    flat = frame.select(
        pl.col(name).list.tail(LENGTH).explode(empty_as_null=False).cast(kind) for name, kind in types.items()
    )
    arrays = {}
    for name in types:
        items = flat[name].to_numpy()
        arrays[name] = np.zeros(present.shape, items.dtype)
        arrays[name][present] = items
    return arrays


def rows():
    path = generated("histories.parquet", write_histories)
    yield compare(
        f"Three aligned sequences of {LENGTH}, from Parquet to padded arrays",
        lambda: SPEC.transform(path).to_padded(),
        {
            "Polars": lambda: padded_by_polars(path, by_gathering),
            "Polars and NumPy": lambda: padded_by_polars(path, by_scattering),
        },
        check=np.testing.assert_equal,
        target=2,
    )
