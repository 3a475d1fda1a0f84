"""The pair scanner: cuts each token into a key and a value."""

import numpy as np

from sparsefeed.kernels.text.spans import Spans, new_spans, stands_at
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    count_ones,
    gather_words,
    load,
    store,
    view,
    where,
)

Flag = bool | np.bool_  # kernels pass NumPy's, since Numba compiles a callee anew for a literal
AT_FIRST_DELIMITER = np.False_

_REACH = 32  # how far into a pair the quick look goes


def cut_pairs(pairs: Spans, delimiter: bytes = b":", *, last: bool = False) -> tuple[Spans, Spans]:
    """Keys and values, cut at each pair's first or last delimiter. Without one, the value is empty."""
    text, key_ends, value_starts = new_spans(pairs.text, pairs.size)
    found = cut_nearby(*pairs, delimiter[0], last, key_ends, value_starts)
    if not found or len(delimiter) > 1:
        _cut_anywhere(pairs, np.frombuffer(delimiter, np.uint8), last, key_ends, value_starts)
    return Spans(text, pairs.starts, key_ends), Spans(text, value_starts, pairs.ends)


@kernel
def cut_nearby(
    text: Array, starts: Array, ends: Array, byte: int, last: Flag, key_ends: Array, value_starts: Array
) -> bool:
    """Cut at this byte where it is within reach, and tell whether that settled every pair."""
    settled = True
    for first in range(0, len(starts), LANES):
        start, end = load(starts, first, LANES), load(ends, first, LANES)
        distance = start & 0  # from the pair's edge to the byte
        for seen in range(0, _REACH, 8):
            if last:
                words = gather_words(text, ends, first, -8 - seen)
            else:
                words = gather_words(text, starts, first, seen)
            found = view(convert(view(words, np.uint8) == byte, np.uint8), np.uint64)
            beyond = _spread_down(found) if last else found | (0 - found)
            distance += where(distance == seen, convert(count_ones(~beyond) >> 3, np.int32), 0)
            if not bits((distance == seen + 8) & (distance < end - start)):
                break
        else:
            settled = False
        at = end - 1 - distance if last else start + distance
        cuts = (distance < end - start) & (distance < _REACH)
        store(key_ends, first, where(cuts, at, end))
        store(value_starts, first, where(cuts, at + 1, end))
    return settled


@inline
def _spread_down(found: Vector) -> Vector:
    found |= found >> 8
    found |= found >> 16
    return found | found >> 32


@kernel
def _cut_anywhere(pairs: Spans, delimiter: Array, last: bool, key_ends: Array, value_starts: Array) -> None:
    """Search on from where the delimiter's first byte was found, or through the whole pair."""
    text, starts, ends = pairs
    size = len(delimiter)
    step = -1 if last else 1
    for i in range(len(starts)):
        start, at, end = wide(starts[i]), wide(key_ends[i]), wide(ends[i])
        if last:
            at = min(at, end - size)
        elif at >= end:
            at = start
        while start <= at <= end - size and not stands_at(text, at, delimiter):
            at += step
        key_ends[i], value_starts[i] = (at, at + size) if start <= at <= end - size else (end, end)
