"""The containers that data comes in, and what follows a `transform`. Each peer converts the container too."""

from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse

import sparsefeed as sf
from benchmarks import inputs
from benchmarks.conversions import as_csr, check
from benchmarks.harness import compare
from benchmarks.spec import BUCKETS, id_texts, same_work

ROWS = 500_000


def hashed(cells):
    series = pl.from_pandas(cells) if isinstance(cells, pd.Series) else pl.Series(cells)
    series = series.explode() if series.dtype == pl.List else series
    return (series.drop_nulls().cast(pl.String).hash() % BUCKETS).to_frame("x")


def column_rows(rng):
    ids, spec = id_texts(rng, 10**4, ROWS), sf.Spec({"x": sf.Hashed(BUCKETS)})
    texts = ids.to_arrow(compat_level=pl.CompatLevel.oldest())
    integers, missing = rng.integers(0, BUCKETS, ROWS), rng.random(ROWS) < 0.1
    columns = {
        "pandas objects with NaN": pd.Series(ids.to_list(), dtype=object).mask(missing),
        "pandas categories": pd.Series(ids.to_list(), dtype="category"),
        "pandas nullable integers": pd.Series(integers, dtype="Int64").mask(missing),
        "a Python list of integers": integers.tolist(),
        "NumPy's `StringDType`": np.array(ids.to_list(), "T"),
        "a Polars column of lists": pl.Series(inputs.tags()[:ROWS]).str.split("|"),
        "chunks of 100 ids": pa.chunked_array(texts[start : start + 100] for start in range(0, ROWS, 100)),
    }
    for name, cells in columns.items():
        peer = (lambda cells=cells: hashed(pa.array(cells))) if "NumPy" in name else partial(hashed, cells)
        ours = partial(spec.transform, {"x": cells})
        yield compare(f"`transform`, {name}", ours, {"Polars": peer}, check=same_work, target=2)


def dicts_row():
    x = sf.parse_kv(inputs.key_values()[:10_000], BUCKETS)
    dicts = list(map(dict, pa.MapArray.from_arrays(x.offsets, x.indices, x.values).to_pylist()))

    def numpy_arrays():
        keys, values = chain.from_iterable(dicts), chain.from_iterable(map(dict.values, dicts))
        return np.cumsum([0, *map(len, dicts)]), np.fromiter(keys, np.int32), np.fromiter(values, np.float32)

    ours = partial(sf.parse_kv, dicts, BUCKETS)
    return compare("`parse_kv`, 10,000 dicts", ours, {"NumPy": numpy_arrays}, check=check, target=2)


def table_rows(rng):
    numbers = {f"number{i}": rng.normal(size=ROWS) for i in range(13)}
    frame = pl.DataFrame(numbers | {f"id{i}": id_texts(rng, 10**4, ROWS) for i in range(26)})
    spec = sf.Spec({name: sf.Numeric() if name in numbers else sf.Hashed(BUCKETS) for name in frame.columns})
    work = pl.col(pl.String).hash() % BUCKETS, pl.col(pl.Float64).cast(pl.Float32)
    sources = {
        "a Polars frame of 32 rows": frame[:32],
        "a pandas frame of 10,000 rows": frame[:10_000].to_pandas(),
        "a list of 10,000 dicts": frame[:10_000].to_dicts(),
    }
    for name, source in sources.items():
        peers = {"Polars": lambda source=source: pl.DataFrame(source).select(*work)}
        yield compare(
            f"`transform`, {name}", partial(spec.transform, source), peers, check=same_work, target=2
        )

    batch = spec.transform(frame)
    matrices = [
        as_csr(x.astype(np.float32)) if isinstance(x, sf.Sparse) else scipy.sparse.csr_matrix(x[:, None])
        for x in batch.features.values()
    ]
    peers = {"SciPy": partial(scipy.sparse.hstack, matrices, "csr")}
    yield compare("`Batch.to_scipy`, 39 features", batch.to_scipy, peers, check=check, target=2)


def rows():
    rng = np.random.default_rng(0)
    yield from column_rows(rng)
    yield dicts_row()
    yield from table_rows(rng)
