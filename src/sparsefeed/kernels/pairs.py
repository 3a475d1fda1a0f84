"""The pair scanner: cuts each token into a key and a value."""

import numpy as np

from sparsefeed.kernels.compile import Array, kernel, wide
from sparsefeed.kernels.spans import Spans, new_spans
from sparsefeed.kernels.tokens import ONE, matches_at
from sparsefeed.kernels.vectors import bits, leading_zeros, load_unchecked, trailing_zeros


def cut_pairs(pairs: Spans, delimiter: bytes = b":", *, last: bool = False) -> tuple[Spans, Spans]:
    """Keys and values, cut at each pair's first or last delimiter. Without one, the value is empty."""
    text, key_ends, value_starts = new_spans(pairs.text, pairs.size)
    cut = _cut_at_last if last else _cut_at_first
    cut(*pairs, np.frombuffer(delimiter, np.uint8), key_ends, value_starts)
    return Spans(text, pairs.starts, key_ends), Spans(text, value_starts, pairs.ends)


@kernel
def _cut_at_first(
    text: Array, starts: Array, ends: Array, delimiter: Array, key_ends: Array, value_starts: Array
) -> None:
    head, size = delimiter[0], len(delimiter)
    for i in range(len(starts)):
        at, end = wide(starts[i]), wide(ends[i])
        while True:
            distance = trailing_zeros(bits(load_unchecked(text, at, 32) == head) | ONE << 32)
            at += distance
            if at + size > end:
                key_ends[i] = value_starts[i] = end
                break
            if distance < 32:
                if size == 1 or matches_at(text, at, delimiter, wide(0), size):
                    key_ends[i], value_starts[i] = at, at + size
                    break
                at += 1


@kernel
def _cut_at_last(
    text: Array, starts: Array, ends: Array, delimiter: Array, key_ends: Array, value_starts: Array
) -> None:
    size = len(delimiter)
    tail = delimiter[size - 1]
    for i in range(len(starts)):
        start, at = wide(starts[i]), wide(ends[i])
        while True:
            distance = leading_zeros(bits(load_unchecked(text, at - 32, 32) == tail)) - 32
            at -= distance
            if at - size < start:
                key_ends[i] = value_starts[i] = ends[i]
                break
            if distance < 32:
                if size == 1 or matches_at(text, at - size, delimiter, wide(0), size):
                    key_ends[i], value_starts[i] = at - size, at
                    break
                at -= 1
