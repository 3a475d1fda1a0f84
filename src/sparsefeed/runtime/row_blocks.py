"""Sharing out rows and copies among threads, and the limit on what is allocated."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from sparsefeed.arguments import check_integer
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty
from sparsefeed.runtime.threads import in_order, thread_count

Result = TypeVar("Result")

MAX_BYTES = 2**34
SHARE_BYTES = 1 << 22  # moving less than this does not pay for a thread
_TRANSPOSED_BYTES = 1 << 18


def check_size(what: str, shape: tuple[int, ...], item_bytes: int, max_bytes: int, remedy: str) -> int:
    """The bytes in an array of this shape, which must not pass `max_bytes`."""
    size = math.prod(shape) * item_bytes
    if size > check_integer("max_bytes", max_bytes, 0):
        raise ValueError(f"{what} of shape {shape} would take {size:,} bytes, over {max_bytes:,}; {remedy}")
    return size


def cuts(count: int, cost: int, threads: int | None, offsets: Array | None = None) -> list[int]:
    """Where to cut `count` items that take as long as moving `cost` bytes. Rows go by their `offsets`."""
    if cost < 2 * SHARE_BYTES and threads is None:
        return [0, count]
    workers = thread_count(threads)
    shares = min(cost // SHARE_BYTES, 2 * workers if workers > 1 else 1)
    if shares < 2:
        return [0, count]
    if offsets is None:
        inner = [count * share // shares for share in range(1, shares)]
    else:
        entries = np.array([int(offsets[-1]) * share // shares for share in range(1, shares)], offsets.dtype)
        inner = offsets.searchsorted(entries).tolist()
    return [0, *sorted({cut for cut in inner if 0 < cut < count}), count]


def block_end(offsets: Array, start: int, entries: int) -> int:
    """Where a block of rows from `start` ends that has at most so many entries, or else one row."""
    limit = min(offsets.item(start) + entries, offsets.item(-1))
    # With a Python integer, NumPy would first widen all the offsets.
    return max(int(offsets.searchsorted(offsets.dtype.type(limit), "right")) - 1, start + 1)


def each(work: Callable[[int, int], Result], bounds: list[int], threads: int | None) -> list[Result]:
    """`work(start, stop)` for the stretches between `bounds`."""
    if len(bounds) == 2:
        return [work(*bounds)]
    return list(in_order(lambda stretch: work(*stretch), pairwise(bounds), threads))


def in_blocks(
    kernel: Callable[..., Result],
    arguments: tuple[Any, ...],
    count: int,
    cost: int,
    threads: int | None,
    offsets: Array | None = None,
) -> list[Result]:
    """`kernel(start, stop, *arguments)` for each stretch between the `cuts`."""
    if cost < 2 * SHARE_BYTES and threads is None:
        return [kernel(0, count, *arguments)]
    return each(lambda *stretch: kernel(*stretch, *arguments), cuts(count, cost, threads, offsets), threads)


def close_gaps(offsets: Array, bounds: list[int], places: Sequence[int] | Array, *arrays: Array) -> None:
    """Join stretches of rows whose entries were each written from the `places` of its first row on."""
    for start, stop in pairwise(bounds[1:]):
        begin, end = places[start], offsets[stop]
        if gap := begin - offsets[start]:
            for array in arrays:
                array[begin - gap : end - gap] = array[begin:end]
            offsets[start + 1 : stop + 1] -= gap


def copied(array: Array, dtype: Any, threads: int | None = None) -> Array:
    """A C-ordered copy in another type."""
    if array.nbytes < SHARE_BYTES // 16:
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


def ones(count: int, dtype: Any = np.float32, threads: int | None = None) -> Array:
    out = empty(count, dtype)
    in_blocks(lambda start, stop: out[start:stop].fill(1), (), count, out.nbytes, threads)
    return out
