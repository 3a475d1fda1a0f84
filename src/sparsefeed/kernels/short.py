"""All stages in one call, for the few cells of a request: there, each call costs more than its work.

The stages are the usual kernels. Whatever is not ordinary gives `None`, and is left to the usual way.
`data` is `rows` cells between margins, each ended by a NUL.
"""

import numpy as np

from sparsefeed.kernels.compile import Array, inline, kernel, wide
from sparsefeed.kernels.float_lanes import floats_in_lanes
from sparsefeed.kernels.hashes import UINT64, fill_buckets, fill_fingerprints
from sparsefeed.kernels.integer_lanes import integers_in_lanes
from sparsefeed.kernels.memory import INT32
from sparsefeed.kernels.pairs import cut_nearby
from sparsefeed.kernels.spans import MARGIN, Spans
from sparsefeed.kernels.tokens import SLACK, bitmaps_in, list_bits, mark_line_ends, mark_tokens

_PARTS = 4  # the words of `work` for each position; see `_parts`


def short_tokens(data: bytes, rows: int, ranges: Array) -> tuple[Array, Spans, Array] | None:
    """The offsets of each cell's tokens, the tokens, and their fingerprints."""
    text, room = np.frombuffer(data, np.uint8), _room(data)
    work, out = np.empty(_PARTS * room, UINT64), np.empty(rows + 1, INT32)
    count = _hash(text, rows, ranges, 0, work, out)
    if count < 0:
        return None
    spans = work.view(INT32)
    return out, Spans(text, spans[:count], spans[room : room + count]), work[2 * room : 2 * room + count]


def short_ids(data: bytes, rows: int, ranges: Array, num_buckets: int) -> tuple[Array, Array] | None:
    """Offsets and hashed ids, as int32."""
    room = _room(data)
    out = np.empty(rows + 1 + room - SLACK, INT32)
    count = _hash(
        np.frombuffer(data, np.uint8), rows, ranges, num_buckets, np.empty(_PARTS * room, UINT64), out
    )
    return None if count < 0 else (out[: rows + 1], out[rows + 1 : rows + 1 + count])


def short_pairs(
    data: bytes, rows: int, between: Array, within: int, width: int, base: int, dtype: np.dtype
) -> tuple[Array, Array, Array] | None:
    """Offsets and indices as int32, and float values."""
    text, room = np.frombuffer(data, np.uint8), _room(data)
    out, values = np.empty(rows + 1 + room - SLACK, INT32), np.empty(room - SLACK, dtype)
    count = _pairs(text, rows, between, within, width, base, np.empty(_PARTS * room, UINT64), out, values)
    return None if count < 0 else (out[: rows + 1], out[rows + 1 : rows + 1 + count], values[:count])


def _room(data: bytes) -> int:
    """Enough for the positions of all cells or all tokens, and for the bitmaps."""
    return len(data) - 2 * MARGIN + SLACK


@inline
def _parts(work: Array) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Room for the tokens' starts and ends, for two more such arrays, for the hashes and for the bitmaps."""
    size, spans = len(work) // _PARTS, work.view(np.int32)
    return (
        spans[:size],
        spans[size : 2 * size],
        spans[2 * size : 3 * size],
        spans[3 * size : 4 * size],
        work[2 * size : 3 * size],
        work[3 * size :],
    )


@kernel
def _tokenize(text: Array, rows: int, ranges: Array, work: Array, offsets: Array) -> int:
    starts, ends, cell_starts, cell_ends, _, marks = _parts(work)
    words = (len(text) - MARGIN) // 64 + 1
    for word in range(5 * words):
        marks[word] = 0
    line_ends, marks = marks[:words], marks[words : 5 * words]
    if mark_line_ends(text, wide(0), wide(0), line_ends) != rows:  # a cell holds a NUL
        return -1
    list_bits(line_ends, rows, cell_ends)
    for row in range(rows):
        cell_starts[row] = cell_ends[row - 1] + 1 if row else MARGIN
    count = mark_tokens(text, cell_starts[:rows], cell_ends[:rows], ranges, marks, offsets)
    _, firsts, lasts, _ = bitmaps_in(marks)
    list_bits(firsts, count, starts)
    list_bits(lasts, count, ends)
    return count


@kernel
def _hash(text: Array, rows: int, ranges: Array, num_buckets: int, work: Array, out: Array) -> int:
    count = _tokenize(text, rows, ranges, work, out[: rows + 1])
    if count > 0:
        starts, ends, _, _, hashes, _ = _parts(work)
        fill_fingerprints(text, starts[:count], ends[:count], hashes[:count])
        if num_buckets:
            fill_buckets(hashes[:count], num_buckets, out[rows + 1 :])
    return count


@kernel
def _pairs(
    text: Array,
    rows: int,
    between: Array,
    within: int,
    width: int,
    base: int,
    work: Array,
    out: Array,
    values: Array,
) -> int:
    count = _tokenize(text, rows, between, work, out[: rows + 1])
    if count <= 0:
        return count
    starts, ends, key_ends, value_starts, spare, _ = _parts(work)
    starts, ends, key_ends, value_starts = (
        starts[:count],
        ends[:count],
        key_ends[:count],
        value_starts[:count],
    )
    odd = spare.view(np.int32)
    if (
        not cut_nearby(text, starts, ends, within, bool(wide(0)), key_ends, value_starts)
        or integers_in_lanes(text, starts, key_ends, base, width - 1 + base, base, out[rows + 1 :], odd)
        or floats_in_lanes(text, value_starts, ends, values, odd)
    ):
        return -1
    return count
