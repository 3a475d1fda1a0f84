"""Hashed ids of Arrow's text cells, each one token, in a single pass.

With so little work for each byte, memory sets the pace. So all stages run on a few cells at a time, while
the next ones are on their way, and write straight to the result.
"""

import numpy as np

from sparsefeed.kernels.hashing.buckets import UINT64, fill_buckets, fill_fingerprints
from sparsefeed.kernels.hashing.farmhash import last_word, up_to_16
from sparsefeed.kernels.text.spans import MARGIN, MAX_SPAN_BYTES
from sparsefeed.kernels.text.string_views import INLINE
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT32, readonly
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    gather_word_pairs,
    load,
    load_unchecked,
    prefetch,
    shuffle,
    store,
    view,
)

_Cells = tuple[Array, Array, Array, int]
_Room = tuple[Array, Array, Array, Array, Array]

_CELLS = 128  # in a group
_STEPS = np.arange(LANES, dtype=np.int32)
_VIEW_LANES = 4 * LANES
_WORD_BYTES, _VIEW_BYTES = 8 * LANES, 16 * LANES
_AHEAD = 4096  # bytes
_EDGE_BYTES = 1 << 16  # the most text of cells at a buffer's edge, which is copied to get margins


def fill_cell_ids(
    data: Array,
    bounds: Array,
    valid: Array,
    skipped: int,
    num_buckets: int,
    first: int,
    row_ends: Array,
    ids: Array,
) -> bool:
    """Fill `ids` from `first` on, or tell that the cells need the usual way. No buckets means hashes.

    `bounds` are the cells' offsets in `data`. If `data` is string views, they are those as int32, four to a
    cell. `valid` is a bitmap, if any, whose first `skipped` bits belong to other cells.
    """
    edge = np.empty(_EDGE_BYTES + 2 * MARGIN, np.uint8)
    room = edge, readonly(edge), np.empty(_CELLS, INT32), np.empty(_CELLS, INT32), np.empty(_CELLS, UINT64)
    cells = readonly(data), readonly(bounds), readonly(valid), skipped
    return _fill(cells, num_buckets, room, first, row_ends, ids.view(INT32))


@inline
def _locate(bounds: Array, are_views: bool, size: int, starts: Array, ends: Array) -> tuple[bool, bool]:
    """Whether the cells can be read, and whether any is empty. Spare lanes may only make that seem so."""
    wrong = empty = np.uint64(0)
    steps = load(_STEPS, 0, LANES)
    for first in range(0, size, LANES):
        if are_views:
            length = convert(shuffle(load(bounds, 4 * first, _VIEW_LANES), steps * 4), np.int32)
            start = (steps + first) * 16 + (MARGIN + 4)
            wrong |= bits(((length < 0) | (length > INLINE)) & (steps < size - first))
        else:
            low, high = load(bounds, first, LANES), load(bounds, first + 1, LANES)
            start = convert(low - bounds[0], np.int32) + MARGIN
            length = convert(high - low, np.int32)
            wrong |= bits(high < low)
        empty |= bits(length == 0)
        store(starts, first, start)
        store(ends, first, start + length)
    return not wrong, empty != 0


@inline
def _from_views(views: Array, hashes: Array) -> bool:
    """Hash a full group straight from its views, and tell whether each cell was there and not empty."""
    wrong = np.uint64(0)
    evens = load(_STEPS, 0, LANES) * 2
    for cell in range(0, _CELLS, LANES):
        words = view(load_unchecked(views, 16 * cell, _VIEW_BYTES), np.uint64)
        low, high = shuffle(words, evens), shuffle(words, evens + 1)
        size = view(low & 0xFFFFFFFF, np.int64)
        head = low >> 32 | high << 32
        if not bits(size != 8):
            store(hashes, cell, _of_whole_words(head))
            continue
        store(hashes, cell, up_to_16(head, last_word(head, high >> 32, size), size))
        wrong |= bits((size < 1) | (size > INLINE))
    return not wrong


@inline
def _from_bounds(data: Array, bounds: Array, hashes: Array) -> bool:
    """Hash a full group that has margins in `data`, if all its cells have 1 to 16 bytes."""
    spread = load_unchecked(bounds, 0, LANES) & 0
    for cell in range(0, _CELLS, LANES):
        spread |= load_unchecked(bounds, cell + 1, LANES) - load_unchecked(bounds, cell, LANES) - 1
    if bits(spread >> 4 != 0):
        return False
    if not bits(spread > 7) and bounds[_CELLS] - bounds[0] == 8 * _CELLS:
        for cell in range(0, _CELLS, LANES):
            words = load_unchecked(data, bounds[0] + 8 * cell, _WORD_BYTES)
            store(hashes, cell, _of_whole_words(view(words, np.uint64)))
        return True
    for cell in range(0, _CELLS, LANES):
        size = load_unchecked(bounds, cell + 1, LANES) - load_unchecked(bounds, cell, LANES)
        size = convert(size, np.int64)
        head, rest = gather_word_pairs(data, bounds, cell, 0)
        store(hashes, cell, up_to_16(head, last_word(head, rest, size), size))
    return True


@inline
def _of_whole_words(words: Vector) -> Vector:
    """Public click logs have ids of eight hex digits. With the length fixed, half of the work folds away."""
    return up_to_16(words, words, view(words & 0, np.int64) + 8)


@inline
def _append(hashes: Array, num_buckets: int, ids: Array, count: int) -> None:
    if num_buckets:
        fill_buckets(hashes, num_buckets, ids[count:])
        return
    halves = hashes.view(np.int32)
    place = ids[2 * count :]
    for i in range(len(halves)):
        place[i] = halves[i]


@kernel
def _fill(cells: _Cells, num_buckets: int, room: _Room, count: int, all_row_ends: Array, ids: Array) -> bool:
    """A full group of short cells is hashed straight from the buffers. Any other becomes spans first."""
    data, bounds, valid, skipped = cells
    edge, edge_text, starts, ends, hashes = room
    rows = len(all_row_ends)
    are_views = len(bounds) == 4 * rows
    for row in range(0, rows, _CELLS):
        size = kept = min(_CELLS, rows - row)
        own = bounds[4 * row if are_views else row :]
        first, last = (16 * row, 16 * (row + size)) if are_views else (wide(own[0]), wide(own[size]))
        for at in range(first, min(last, first + _AHEAD), 64):
            prefetch(data, at + _AHEAD)
        for at in range(0, 0 if are_views else size, 8):
            prefetch(own, at + 4 * _CELLS)
        row_ends = all_row_ends[row : row + size]
        has_margins = first >= MARGIN and first <= last <= len(data) - MARGIN
        is_hashed = False
        if size == _CELLS and has_margins and not len(valid):
            if are_views:
                is_hashed = _from_views(data[first:], hashes)
            else:
                is_hashed = _from_bounds(data, own[: _CELLS + 1], hashes)
        if is_hashed:
            for cell in range(0, _CELLS, LANES):
                store(row_ends, cell, load(_STEPS, 0, LANES) + (count + cell + 1))
            _append(hashes, num_buckets, ids, count)
            count += _CELLS
            continue

        sound, any_empty = _locate(own, are_views, size, starts, ends)
        if not sound or first < 0 or last > min(len(data), first + MAX_SPAN_BYTES):
            return False

        if has_margins:
            text = data[first - MARGIN : last + MARGIN]
        elif last - first > _EDGE_BYTES:
            return False
        else:
            for at in range(last - first):
                edge[MARGIN + at] = data[np.uint64(first + at)]
            text = edge_text

        if not any_empty and not len(valid):
            for i in range(size):
                row_ends[i] = count + i + 1
        else:
            kept = 0
            for i in range(size):
                start, end = starts[i], ends[i]
                bit = np.uint64(skipped + row + i)
                starts[np.uint64(kept)], ends[np.uint64(kept)] = start, end
                kept += (start < end) & (wide(valid[bit >> 3]) >> wide(bit & 7) if len(valid) else 1)
                row_ends[i] = count + kept
        fill_fingerprints(text, starts[:kept], ends[:kept], hashes[:kept])
        _append(hashes[:kept], num_buckets, ids, count)
        count += kept
    return True
