"""Dense to sparse in two passes: mark the cells to keep, one bit each, then collect them.

Cells are flat, so that the speed does not depend on the width.
"""

import numpy as np

from sparsefeed.kernels.compile import Array, inline, kernel
from sparsefeed.kernels.vectors import (
    bits,
    convert,
    count_ones,
    load,
    load_unchecked,
    prefetch,
    store,
    trailing_zeros,
    where,
)

BLOCK = 4096  # cells collected at a time
SCRATCH = BLOCK + 64 + BLOCK // 64  # their positions, room to overshoot, and a count per word of marks

_ONE = np.uint64(1)
_SET_BITS = np.array(
    [([bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)], np.uint8
).ravel()


@kernel
def mark(cells: Array, pattern: Array, marks: Array) -> None:
    """Unmark the cells that match `pattern`: under its mask, their bits are from `low` to `low + span`."""
    mask, low, span = pattern[0], pattern[1], pattern[2]
    for word in range(len(marks)):
        for line in range(cells.itemsize):
            prefetch(cells, word * 64 + (line * 64 + 4096) // cells.itemsize)
        marks[word] &= bits((load(cells, word * 64, 64) & mask) - low > span)


@kernel
def count_marks(marks: Array) -> int:
    total = 0
    for word in marks:
        total += count_ones(word)
    return total


@kernel
def collect(
    cells: Array,
    marks: Array,
    start: int,
    width: int,
    at: int,
    scratch: Array,
    out: tuple[Array, Array, Array],
) -> None:
    """Write the marked cells from cell `start` on into `out` (offsets, indices, values), from entry `at` on.

    `marks` begins at that cell, and the indices end where this thread's share does. Without cells, no
    values are written.
    """
    offsets, indices, values = out
    positions, before = scratch[: BLOCK + 64], scratch[BLOCK + 64 :]
    row = (start + width - 1) // width
    for word in range(0, len(marks), BLOCK // 64):
        words, first = marks[word : word + BLOCK // 64], start + word * 64
        count = _list_marks(words, positions, before)
        if len(cells):
            block, kept = cells[first:], values[at : at + count]
            for entry in range(count):
                kept[entry] = block[np.uint32(positions[entry])]
        _write_columns(positions, count, first % width, width, indices, at)
        while row < len(offsets) - 1 and row * width - first < len(words) * 64:
            cell = row * width - first
            earlier = words[cell >> 6] & ((_ONE << np.uint64(cell & 63)) - _ONE)
            offsets[row] = at + before[cell >> 6] + count_ones(earlier)
            row += 1
        at += count


@inline
def _list_marks(words: Array, positions: Array, before: Array) -> int:
    """List the set bits, and count those before each word. Writing too many is cheaper than a branch."""
    count = 0
    for number in range(len(words)):
        word, at = words[number], count
        before[number] = count
        count += count_ones(word)
        if count - at <= 4:
            for extra in range(4):
                positions[np.uint64(at + extra)] = number * 64 + trailing_zeros(word)
                word &= word - _ONE
        else:
            for shift in range(0, 64, 8):
                byte = np.int64(word >> np.uint64(shift)) & 255
                places = convert(load_unchecked(_SET_BITS, byte * 8, 8), np.int32)
                store(positions, at, places + (number * 64 + shift))
                at += count_ones(byte)
    return count


@inline
def _write_columns(positions: Array, count: int, first: int, width: int, indices: Array, at: int) -> None:
    """Write `(first + position) % width`. Positions are small, so floats divide them exactly."""
    narrow, inverse = indices.dtype.type, 1 / width
    for entry in range(0, count, 16):
        places = load_unchecked(positions, entry, 16)
        rows = convert((convert(places, np.float32) + 0.5) * inverse, np.int32)
        columns = convert(places, narrow) - convert(rows, narrow) * width - (width - first)
        store(indices, at + entry, where(columns < 0, columns + width, columns))
