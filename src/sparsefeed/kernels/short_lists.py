"""Splitting and hashing in a single call. On a few dozen cells, a call for each stage is most of the time."""

import numpy as np

from sparsefeed.kernels.compile import Array, kernel, wide
from sparsefeed.kernels.hashes import UINT64, fill_buckets, fill_fingerprints
from sparsefeed.kernels.memory import INT32
from sparsefeed.kernels.spans import MARGIN
from sparsefeed.kernels.tokens import SLACK, bitmaps_in, list_bits, mark_line_ends, mark_tokens

MAX_BYTES = 1 << 15


def hash_joined(text: bytes, cells: int, ranges: Array, num_buckets: int) -> tuple[Array, Array] | None:
    """Offsets and int32 ids of cells that each end in a NUL, or `None` if there are more NULs than cells."""
    most = len(text) // 2  # tokens, as each has a byte behind it
    result, places, words = (
        np.empty(cells + most, INT32),
        np.empty(2 * (cells + most) + SLACK, INT32),
        np.empty(len(text), UINT64),
    )
    end = _hash_joined(np.frombuffer(text, np.uint8), cells, ranges, num_buckets, places, words, result)
    return (result[: cells + 1], result[cells + 1 : end]) if end else None


@kernel
def _hash_joined(
    text: Array, cells: int, ranges: Array, num_buckets: int, places: Array, words: Array, result: Array
) -> int:
    size = (len(text) - MARGIN) // 64 + 1
    for word in range(5 * size):
        words[word] = 0
    marks, line_marks, hashes = words[: 4 * size], words[4 * size : 5 * size], words[5 * size :]
    if mark_line_ends(text, wide(0), wide(0), line_marks) != cells:
        return 0
    starts, ends, rest = places[:cells], places[cells : 2 * cells], places[2 * cells :]
    list_bits(line_marks, cells, places[cells:])
    for cell in range(cells):
        starts[cell] = ends[cell - 1] + 1 if cell else MARGIN

    count = mark_tokens(text, starts, ends, ranges, marks, result)
    _, firsts, lasts, _ = bitmaps_in(marks)
    list_bits(firsts, count, rest)
    list_bits(lasts, count, rest[count:])
    fill_fingerprints(text, rest[:count], rest[count : 2 * count], hashes)
    fill_buckets(hashes[:count], num_buckets, result[cells + 1 :])
    return cells + 1 + count
