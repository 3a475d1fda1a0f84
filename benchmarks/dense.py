"""`from_dense` against NumPy on a thread pool."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa

import sparsefeed as sf
from benchmarks.harness import MEGABYTES, compare
from sparsefeed.runtime.threads import thread_count

BLOCK_CELLS = 1 << 20


def numpy_block(block, ignored):
    flat, width = block.ravel(), block.shape[1]
    places = np.flatnonzero(flat != ignored)
    ends = places.searchsorted(np.arange(width, flat.size + 1, width))
    narrow = places.astype(np.int32)
    return ends, narrow - narrow // width * width, flat.take(places)  # NumPy vectorises `//` but not `%`


def numpy_blocks(array, ignored, pool):
    rows = max(1, BLOCK_CELLS // array.shape[1])
    if len(array) <= rows:
        return numpy_block(array, ignored)
    blocks = (array[start : start + rows] for start in range(0, len(array), rows))
    ends, indices, values = zip(*pool.map(partial(numpy_block, ignored=ignored), blocks), strict=True)
    begins = np.cumsum([0, *map(len, indices[:-1])])
    return np.concatenate(list(map(np.add, ends, begins))), np.concatenate(indices), np.concatenate(values)


def check(x, arrays):
    assert all(map(np.array_equal, (x.offsets[1:], x.indices, x.values), arrays))


def other_inputs(rng):
    kept = rng.random((100_000, 20)) < 0.3
    few = np.where(kept[:32], np.float32(0.5), 0)
    peers = {"NumPy": partial(numpy_block, few, 0)}
    yield compare("from_dense, 32 rows", partial(sf.from_dense, few), peers, check=check, target=2)

    def to_arrow(array):
        ends, indices, values = numpy_block(array, "")
        return ends, indices, pa.array(values)

    words = np.where(kept, rng.integers(0, 1000, kept.shape).astype("U3"), "")
    for name, array in ("Python strings", words.astype(object)), ("NumPy text", words):
        peers = {"NumPy and PyArrow": partial(to_arrow, array)}
        yield compare(f"from_dense, {name}", partial(sf.from_dense, array), peers, check=check, target=2)


def rows():
    rng = np.random.default_rng(0)
    yield from other_inputs(np.random.default_rng(1))
    with ThreadPoolExecutor(thread_count(None)) as pool:
        for dtype, ignored, width, percent, target in [
            (np.float32, 0, 1000, 2, 2),
            (np.float32, 0, 1000, 30, 3),
            (np.int64, -1, 20, 2, 2),
            (np.int64, -1, 20, 30, 3),
        ]:
            array = rng.integers(1, 1000, (MEGABYTES * 10**6 // dtype().nbytes // width, width), np.int16)
            array = np.where(rng.integers(0, 100, array.shape, np.int8) < percent, array, dtype(ignored))
            yield compare(
                f"from_dense, {array.dtype}, {width} wide, {percent}% kept",
                partial(sf.from_dense, array),
                {"NumPy on a thread pool": partial(numpy_blocks, array, ignored, pool)},
                check=check,
                target=target,
            )
