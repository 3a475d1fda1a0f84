"""Gathers cells of delimited text into columns, without their quotes and escapes."""

import numpy as np
import pyarrow as pa

from sparsefeed.kernels.formats.csv_marks import BACKSLASH, QUOTE, is_escapable
from sparsefeed.kernels.text.spans import MARGIN
from sparsefeed.runtime.compile import Array, kernel, wide
from sparsefeed.runtime.memory import INT32, empty
from sparsefeed.runtime.simd import load_unchecked, store

_TILE_ROWS = 64  # whose text stays in the first-level cache while each column takes its cells


def gather_columns(
    text: Array, cells: Array, firsts: Array, numbers: list[int], separator: int, escapes: bool
) -> list[pa.Array]:
    """These columns of the rows that begin with the cells `firsts`, as strings that share a buffer."""
    chosen = np.array(numbers, INT32)
    count = len(firsts)
    offsets = empty(len(chosen) * (count + 1), INT32).reshape(len(chosen), count + 1)
    sizes = np.zeros(max(numbers, default=-1) + 1, INT32)
    packed = empty(_place_columns(cells.ravel(), firsts, chosen, sizes, offsets), np.uint8)
    _pack_columns(text, cells, firsts, chosen, separator, escapes, offsets, packed)
    data = pa.py_buffer(packed)
    return [pa.Array.from_buffers(pa.string(), count, [None, pa.py_buffer(own), data]) for own in offsets]


def unescaped_cell(text: Array, start: int, end: int, separator: int, escapes: bool) -> bytes:
    packed = np.empty(end - start, np.uint8)
    return packed[: _unescape(text, start, end, separator, escapes, packed, 0)].tobytes()


@kernel
def _unescape(
    text: Array, start: int, end: int, separator: int, escapes: bool, packed: Array, at: int
) -> int:
    """Copy a cell to `packed[at:]`, and give its end there."""
    is_quoted = start > MARGIN and text[start - 1] == QUOTE
    while start < end:
        if escapes and text[start] == BACKSLASH:
            start += is_escapable(wide(text[start + 1]), separator)
        elif is_quoted and text[start] == QUOTE:
            start += 1
        packed[at] = text[start]
        at += 1
        start += 1
    return at


@kernel
def _place_columns(cells: Array, firsts: Array, columns: Array, sizes: Array, offsets: Array) -> int:
    """Set each column's first offset so that it has room and margins, and return the size of all."""
    for first in firsts:
        row = cells[2 * first :]
        for column in range(len(sizes)):  # in vector lanes
            sizes[column] += row[2 * column + 1] - max(row[2 * column], ~row[2 * column])
    total = MARGIN
    for column in range(len(columns)):
        offsets[column, 0] = total
        total += sizes[columns[column]] + MARGIN
    return total


@kernel
def _pack_columns(
    text: Array,
    cells: Array,
    firsts: Array,
    columns: Array,
    separator: int,
    escapes: bool,
    offsets: Array,
    packed: Array,
) -> None:
    for tile in range(0, len(firsts), _TILE_ROWS):
        for column in range(len(columns)):
            number = columns[column]
            at = wide(offsets[column, tile])
            for row in range(tile, min(tile + _TILE_ROWS, len(firsts))):
                cell = np.uint64(firsts[np.uint64(row)] + number)
                start, end = wide(cells[cell, 0]), wide(cells[cell, 1])
                if start >= 0:
                    store(packed, at, load_unchecked(text, start, 16))  # the next cell overwrites the excess
                    done = 16
                    while done < end - start:
                        store(packed, at + done, load_unchecked(text, start + done, 64))
                        done += 64
                    at += end - start
                else:
                    at = _unescape(text, ~start, end, separator, escapes, packed, at)
                offsets[column, np.uint64(row + 1)] = at
