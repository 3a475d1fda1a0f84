"""Cutting rows into blocks for threads to work on."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty
from sparsefeed.runtime.threads import in_order, thread_count

Result = TypeVar("Result")

THREAD_BYTES = 1 << 22  # moving less than this does not pay for a thread
_TRANSPOSED_BYTES = 1 << 18


def cuts(count: int, cost: int, threads: int | None, offsets: Array | None = None) -> list[int]:
    """Where to cut `count` items that take as long as moving `cost` bytes. Rows go by their `offsets`."""
    if cost < 2 * THREAD_BYTES and threads is None:
        return [0, count]
    workers = thread_count(threads)
    blocks = min(cost // THREAD_BYTES, 2 * workers if workers > 1 else 1)
    if blocks < 2:
        return [0, count]
    if offsets is None:
        inner = [count * block // blocks for block in range(1, blocks)]
    else:
        entries = np.array([int(offsets[-1]) * block // blocks for block in range(1, blocks)], offsets.dtype)
        inner = offsets.searchsorted(entries).tolist()
    return [0, *sorted({cut for cut in inner if 0 < cut < count}), count]


def block_end(offsets: Array, start: int, entries: int) -> int:
    """Where a block of rows from `start` ends that has at most so many entries, or else one row."""
    limit = min(offsets.item(start) + entries, offsets.item(-1))
    # With a Python integer, NumPy would first widen all the offsets.
    return max(int(offsets.searchsorted(offsets.dtype.type(limit), "right")) - 1, start + 1)


def each(work: Callable[..., Result], bounds: list[int], threads: int | None, *given: object) -> list[Result]:
    """`work(start, stop, *given)` for the blocks between `bounds`."""
    if len(bounds) == 2:
        return [work(*bounds, *given)]
    return list(in_order(lambda block: work(*block, *given), pairwise(bounds), threads))


def close_gaps(offsets: Array, bounds: list[int], places: Sequence[int] | Array, *arrays: Array) -> None:
    """Join blocks of rows whose entries were each written from the `places` of its first row on."""
    for start, stop in pairwise(bounds[1:]):
        begin, end = places[start], offsets[stop]
        if gap := begin - offsets[start]:
            for array in arrays:
                array[begin - gap : end - gap] = array[begin:end]
            offsets[start + 1 : stop + 1] -= gap


def copied(array: Array, dtype: DTypeLike, threads: int | None = None) -> Array:
    """A C-ordered copy in another type."""
    if array.nbytes < THREAD_BYTES // 16:
        return array.astype(dtype, order="C")
    out = empty(array.size, dtype).reshape(array.shape)
    # Column-major input is turned in blocks that stay in the cache.
    turned = abs(array.strides[0]) < abs(array.strides[-1])
    rows = max(16, _TRANSPOSED_BYTES * len(array) // array.nbytes) if turned else len(array)

    def copy(start: int, stop: int) -> None:
        for first in range(start, stop, rows):
            block = slice(first, min(first + rows, stop))
            out[block] = array[block]

    each(copy, cuts(len(out), array.nbytes + out.nbytes, threads), threads)
    return out


def ones(count: int, dtype: DTypeLike = np.float32, threads: int | None = None) -> Array:
    out = empty(count, dtype)
    each(lambda start, stop: out[start:stop].fill(1), cuts(count, out.nbytes, threads), threads)
    return out
