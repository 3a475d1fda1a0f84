"""Dense to sparse in two passes: mark the cells to keep, one bit each, then collect them.

Cells are flat, so that the speed does not depend on the width.
"""

import numpy as np

from sparsefeed.kernels.tensors.sorting import Rows
from sparsefeed.kernels.text.tokenizer import SLACK, list_bits
from sparsefeed.runtime import simd
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import bits, convert, count_ones, load, load_unchecked, scratch, store, where

_WORDS = 64  # of marks, collected at a time
_POSITIONS = 64 * _WORDS + SLACK
_CROWDED = 12  # from so many marks in a word, a table of bytes lists them faster than a step for each
_SET_BITS = np.array(
    [([bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)], np.uint8
).ravel()
_ONE, _ALL = np.uint64(1), ~np.uint64(0)


@kernel
def mark(start: int, stop: int, cells: Array, pattern: Array, again: bool, marks: Array) -> int:
    """Fill these words of `marks`, or `again` only clear bits in them, and give how many cells are marked.

    Those that match `pattern` are not: under its mask, their bits are from `low` to `low + spread`.
    """
    mask, low, spread = pattern[0], pattern[1], pattern[2]
    count = 0
    cells = cells[64 * start :]
    marks = marks[start:stop]
    for word in range(len(marks)):
        for line in range(cells.itemsize):
            simd.prefetch(cells, word * 64 + (line * 64 + 4096) // cells.itemsize)
        allowed = marks[word] if again else _ALL >> np.uint64(max(64 * word + 64 - len(cells), 0))
        marks[word] = allowed & bits((load(cells, word * 64, 64) & mask) - low > spread)
        count += count_ones(marks[word])
    return count


@kernel
def collect(start: int, stop: int, cells: Array, marks: Array, width: int, at: int, out: Rows) -> None:
    """Write the cells that these words mark, from entry `at` on.

    The indices end where this block's do. Without cells, no values are written.
    """
    offsets, indices, values = out
    positions = scratch(_POSITIONS, np.int32)
    before = scratch(_WORDS, np.int32)
    row = (64 * start + width - 1) // width
    for word in range(start, stop, _WORDS):
        words = marks[word : min(word + _WORDS, stop)]
        first = 64 * word
        count = 0
        for number in range(len(words)):
            before[number] = count
            count += count_ones(words[number])
        if simd.CAN_COMPRESS_BYTES or count < _CROWDED * len(words):
            list_bits(words, count, wide(0), positions)
        else:
            _list_by_table(words, positions)
        if len(cells):
            block = cells[first:]
            kept = values[at : at + count]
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
def _list_by_table(words: Array, positions: Array) -> None:
    at = 0
    for number in range(len(words)):
        word = words[number]
        for shift in range(0, 64, 8):
            byte = np.int64(word >> np.uint64(shift)) & 255
            places = convert(load_unchecked(_SET_BITS, byte * 8, 8), np.int32)
            store(positions, at, places + (number * 64 + shift))
            at += count_ones(byte)


@inline
def _write_columns(positions: Array, count: int, first: int, width: int, indices: Array, at: int) -> None:
    """Write `(first + position) % width`. Positions are small, so floats divide them exactly."""
    narrow = indices.dtype.type
    inverse = 1 / width
    for entry in range(0, count, 16):
        places = load_unchecked(positions, entry, 16)
        rows = convert((convert(places, np.float32) + 0.5) * inverse, np.int32)
        columns = convert(places, narrow) - convert(rows, narrow) * width - (width - first)
        store(indices, at + entry, where(columns < 0, columns + width, columns))
