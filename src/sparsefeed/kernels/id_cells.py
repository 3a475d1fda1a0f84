"""Hashed ids of Arrow's text cells, each one token, in a single pass.

With so little work for each byte, memory sets the pace. So all stages run on a few cells at a time, while
the next ones are on their way, and write straight to the result.
"""

import numpy as np

from sparsefeed.kernels.compile import Array, inline, kernel, wide
from sparsefeed.kernels.hashes import UINT64, fill_buckets, fill_fingerprints
from sparsefeed.kernels.memory import INT32, readonly
from sparsefeed.kernels.spans import MARGIN, MAX_SPAN_BYTES
from sparsefeed.kernels.vectors import LANES, bits, convert, load, prefetch, shuffle, store

_CELLS = 128
_STEPS, _VIEW_LANES = np.arange(LANES, dtype=np.int32), 4 * LANES
_AHEAD = 4096  # bytes
_EDGE_BYTES = 1 << 16  # the most text of cells at a buffer's edge, which is copied to get margins
_INLINE = 12  # the longest text that a string view holds itself


def fill_cell_ids(
    data: Array, bounds: Array, valid: Array, skipped: int, num_buckets: int, offsets: Array, ids: Array
) -> bool:
    """Go on from `offsets[0]`, or tell that the cells need the usual way.

    `bounds` are the cells' offsets in `data`, or if `data` is string views, is those as int32, four to a
    cell. `valid` is a bitmap, if any, whose first `skipped` bits belong to other cells.
    """
    edge = np.empty(_EDGE_BYTES + 2 * MARGIN, np.uint8)
    work = edge, readonly(edge), np.empty(_CELLS, INT32), np.empty(_CELLS, INT32), np.empty(_CELLS, UINT64)
    return _fill(readonly(data), readonly(bounds), readonly(valid), skipped, num_buckets, *work, offsets, ids)


@inline
def _locate(bounds: Array, are_views: bool, size: int, starts: Array, ends: Array) -> tuple[bool, bool]:
    """Whether the cells can be read, and whether any is empty. Spare lanes may only make that seem so."""
    wrong = empty = np.uint64(0)
    steps = load(_STEPS, 0, LANES)
    for first in range(0, size, LANES):
        if are_views:
            length = convert(shuffle(load(bounds, 4 * first, _VIEW_LANES), steps * 4), np.int32)
            start = (steps + first) * 16 + (MARGIN + 4)
            wrong |= bits(((length < 0) | (length > _INLINE)) & (steps < size - first))
        else:
            low, high = load(bounds, first, LANES), load(bounds, first + 1, LANES)
            start, length = convert(low - bounds[0], np.int32) + MARGIN, convert(high - low, np.int32)
            wrong |= bits(high < low)
        empty |= bits(length == 0)
        store(starts, first, start)
        store(ends, first, start + length)
    return not wrong, empty != 0


@kernel
def _fill(
    data: Array,
    bounds: Array,
    valid: Array,
    skipped: int,
    num_buckets: int,
    edge: Array,
    edge_text: Array,
    starts: Array,
    ends: Array,
    hashes: Array,
    offsets: Array,
    ids: Array,
) -> bool:
    rows, count = len(offsets) - 1, wide(offsets[0])
    are_views = len(bounds) == 4 * rows
    for row in range(0, rows, _CELLS):
        size = kept = min(_CELLS, rows - row)
        own = bounds[4 * row if are_views else row :]
        first, last = (16 * row, 16 * (row + size)) if are_views else (wide(own[0]), wide(own[size]))
        for at in range(first, min(last, first + _AHEAD), 64):
            prefetch(data, at + _AHEAD)
        for at in range(0, 0 if are_views else size, 8):
            prefetch(own, at + 4 * _CELLS)
        sound, any_empty = _locate(own, are_views, size, starts, ends)
        if not sound or first < 0 or last > min(len(data), first + MAX_SPAN_BYTES):
            return False

        if first >= MARGIN and last + MARGIN <= len(data):
            text = data[first - MARGIN : last + MARGIN]
        elif last - first > _EDGE_BYTES:
            return False
        else:
            for at in range(last - first):
                edge[MARGIN + at] = data[np.uint64(first + at)]
            text = edge_text

        row_ends = offsets[row + 1 : row + 1 + size]
        if not any_empty and not len(valid):
            for i in range(size):
                row_ends[i] = count + i + 1
        else:
            kept = 0
            for i in range(size):
                start, end, bit = starts[i], ends[i], np.uint64(skipped + row + i)
                starts[np.uint64(kept)], ends[np.uint64(kept)] = start, end
                kept += (start < end) & (wide(valid[bit >> 3]) >> wide(bit & 7) if len(valid) else 1)
                row_ends[i] = count + kept
        fill_fingerprints(text, starts[:kept], ends[:kept], hashes[:kept])
        fill_buckets(hashes[:kept], num_buckets, ids[count:])
        count += kept
    return True
