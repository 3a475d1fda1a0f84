"""Cuts delimited text into rows and cells, and gathers columns of them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.kernels.text.spans import CR, LF, MARGIN, SPACE, skip_blanks, stands_at
from sparsefeed.kernels.text.tokenizer import ONE
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT32, empty, readonly
from sparsefeed.runtime.simd import bits, count_ones, load_unchecked, store, trailing_zeros

MAX_QUOTED_BYTES = 64 << 20  # a quote that is still open after this much counts as unclosed
UNCLOSED_QUOTE, TEXT_AFTER_QUOTE = -1, -2  # in place of a row's width
QUOTE = ord('"')

_TURN = 6  # cells that are noted without a branch
_TILE_ROWS = 64  # whose text stays in the first-level cache while each column takes its cells


class CsvRows(NamedTuple):
    """Rows of `text`, blank ones too. The last six fields have an item per row."""

    text: Array
    cells: Array  # each one's start and end, within its quotes; `~start` if it holds doubled quotes
    stop: int  # where the rows end: before one whose quote may yet be closed
    line_count: int
    firsts: Array  # the number of the row's first cell
    widths: Array
    filled: Array  # the width without the blank cells at the end
    lines: Array  # from 0
    starts: Array
    ends: Array

    def raw(self, row: int) -> bytes:
        return self.text[self.starts[row] : self.ends[row]].tobytes()

    def equal_to(self, raw: bytes) -> Array:
        """The numbers of the rows that are written just so."""
        rows = np.flatnonzero(self.ends - self.starts == len(raw))
        for at, byte in enumerate(raw):
            if not len(rows):
                break
            rows = rows[self.text[self.starts[rows] + at] == byte]
        return rows

    def bounds(self, row: int) -> list[list[int]]:
        return self.cells[self.firsts[row] :][: max(self.widths[row], 0)].tolist()

    def texts(self, row: int) -> list[bytes]:
        text = self.text.data
        return [
            bytes(text[start:end]) if start >= 0 else bytes(text[~start:end]).replace(b'""', b'"')
            for start, end in self.bounds(row)
        ]

    def columns(self, firsts: Array, numbers: list[int]) -> list[pa.Array]:
        """These columns of the rows that begin with the cells `firsts`, as strings that share a buffer."""
        chosen = np.array(numbers, INT32)
        count = len(firsts)
        offsets = empty(len(chosen) * (count + 1), INT32).reshape(len(chosen), count + 1)
        sizes = np.zeros(max(numbers, default=-1) + 1, INT32)
        packed = empty(_place_columns(self.cells.ravel(), firsts, chosen, sizes, offsets), np.uint8)
        _pack_columns(self.text, self.cells, firsts, chosen, offsets, packed)
        data = pa.py_buffer(packed)
        return [pa.Array.from_buffers(pa.string(), count, [None, pa.py_buffer(own), data]) for own in offsets]


class _Dialect(NamedTuple):
    separator: Array
    padded: bool
    strict: bool  # a quote at a cell's start always opens it
    width: int


def split_rows(text: Array, separator: bytes, *, padded: bool, width: int, is_last: bool) -> CsvRows:
    """The rows of whole lines between margins. `padded` drops the spaces around cells.

    Only files with commas or semicolons are sure to quote their cells. With other separators a quote is
    text unless it is properly closed, and also if the lines that it would join each have `width` cells.
    """
    text = readonly(text)
    separators, line_ends = _count(text, separator[0])
    bounds = empty(2 * (separators + line_ends + _TURN), INT32)
    table = empty(6 * line_ends, INT32).reshape(6, line_ends)
    strict = separator.strip() in (b",", b";")
    dialect = _Dialect(readonly(np.frombuffer(separator, np.uint8)), padded, strict, width)
    count, stop, line_count = _split(text, dialect, is_last, bounds, table)
    return CsvRows(text, bounds.reshape(-1, 2), stop, line_count, *table[:, :count])


@kernel
def _count(text: Array, separator: int) -> tuple[int, int]:
    """At least as many separators and line ends as there are."""
    separators = line_ends = 0
    for at in range(MARGIN, len(text) - MARGIN, 64):
        window = load_unchecked(text, at, 64)
        separators += count_ones(bits(window == separator))
        line_ends += count_ones(bits((window == LF) | (window == CR)))
    return separators, line_ends


@inline
def _marks(text: Array, at: int, byte: int) -> np.uint64:
    """A bit for each line end or `byte` among the next 64."""
    window = load_unchecked(text, at, 64)
    return bits((window == byte) | (window == LF) | (window == CR))


@inline
def _take_mark(text: Array, base: int, marks: np.uint64, byte: int) -> tuple[int, int, np.uint64]:
    """The next mark, given the `marks` from `base` on that are still ahead. Gives those two anew."""
    while marks == 0:
        base += 64
        marks = _marks(text, base, byte)
    return base + trailing_zeros(marks), base, marks & marks - ONE


@inline
def _next_mark(text: Array, at: int, byte: int) -> int:
    mark, _, _ = _take_mark(text, at, _marks(text, at, byte), byte)
    return mark


@inline
def _after_line_end(text: Array, at: int) -> int:
    return at + 1 + ((text[at] == CR) & (text[at + 1] == LF))


@inline
def _skip_spaces(text: Array, at: int) -> int:
    while text[at] == SPACE:
        at += 1
    return at


@inline
def _closing_quote(text: Array, at: int, stop: int) -> tuple[int, int, bool]:
    """Where it is (`stop` if nowhere), the line ends before it, and whether doubled quotes are."""
    breaks = 0
    doubled = False
    while at < stop:
        at = _next_mark(text, at, wide(QUOTE))
        if text[at] != QUOTE:
            at = _after_line_end(text, at)
            breaks += 1
        elif text[at + 1] == QUOTE:
            at += 2
            doubled = True
        else:
            break
    return at, breaks, doubled


@inline
def _are_whole_rows(text: Array, at: int, last: int, separator: Array, width: int) -> bool:
    """Whether each line from `at` to the one that holds `last` is empty or has `width` cells."""
    start = at
    cells = 1
    while start <= last:
        at = _next_mark(text, at, wide(separator[0]))
        if text[at] != separator[0]:
            if cells != width and at > start:
                return False
            start = at = at + 1
            cells = 1
        elif stands_at(text, at, separator):
            at += len(separator)
            cells += 1
        else:
            at += 1
    return width > 1


@inline
def _is_blank(text: Array, bounds: Array, cell: int) -> bool:
    start, end = wide(bounds[np.uint64(2 * cell)]), wide(bounds[np.uint64(2 * cell + 1)])
    return start >= 0 and skip_blanks(text, start, end) >= end


@inline
def _plain_cells(text: Array, at: int, byte: int, bounds: Array, cell: int) -> tuple[int, int]:
    """Note the cells up to the line's end or a quote. Gives where the last of them starts, and its number."""
    bounds[np.uint64(2 * cell)] = at
    while True:
        window = load_unchecked(text, at, 64)
        stops = bits((window == LF) | (window == CR) | (window == QUOTE))
        marks = bits(window == byte) & (stops - ONE) & ~stops  # those before the first stop
        place = 2 * cell + 1
        cell += count_ones(marks)
        while marks:
            for i in range(_TURN):  # what follows overwrites the excess
                end = at + trailing_zeros(marks)
                bounds[np.uint64(place + 2 * i)], bounds[np.uint64(place + 2 * i + 1)] = end, end + 1
                marks &= marks - ONE
            place += 2 * _TURN
        if stops:
            return wide(bounds[np.uint64(2 * cell)]), cell
        at += 64


@inline
def _after_quote(text: Array, opening: int, closing: int, stop: int, separator: Array) -> tuple[int, int]:
    """Where the separator or line end behind a quoted cell is due, and the cell's fault or 0."""
    if closing == stop or closing - opening > MAX_QUOTED_BYTES:
        return closing, UNCLOSED_QUOTE
    at = closing + 1 if separator[0] == SPACE else _skip_spaces(text, closing + 1)
    ends_cell = text[at] in (LF, CR) or stands_at(text, at, separator)
    return at, 0 if ends_cell else TEXT_AFTER_QUOTE


@kernel
def _split(
    text: Array, dialect: _Dialect, is_last: bool, bounds: Array, table: Array
) -> tuple[int, int, int]:
    """Fill the `bounds` of cells and the `table` of rows. Gives the rows' count, end and count of lines.

    Each turn of the inner loop starts with `at` behind a separator, and finds the next or the line's end:

        7,  "a, and b"  ,9
             ^start  ^end
                        ^at
    """
    separator, padded, strict, width = dialect
    byte = wide(separator[0])
    is_simple = len(separator) == 1 and not padded
    at, stop = wide(MARGIN), len(text) - MARGIN
    count = cell = line = 0
    while at < stop:
        row_start = at
        first = cell
        fault = row_breaks = 0
        if is_simple:
            at, cell = _plain_cells(text, at, byte, bounds, cell)
        base, marks = at, _marks(text, at, byte)
        while True:
            start = _skip_spaces(text, at) if padded else at
            is_quoted = False
            if text[np.uint64(start)] == QUOTE:
                end, breaks, doubled = _closing_quote(text, start + 1, stop)
                may_close_later = end == stop and not is_last and stop - start <= MAX_QUOTED_BYTES
                if may_close_later:
                    return count, row_start, line
                at, flaw = _after_quote(text, start, end, stop, separator)
                if flaw and strict:  # give up only this line: the next may well be a row
                    fault = flaw
                    at = _next_mark(text, start, wide(LF))
                    break
                in_doubt = breaks > 0 and not strict
                if not flaw and not (in_doubt and _are_whole_rows(text, row_start, end, separator, width)):
                    is_quoted = True
                    row_breaks += breaks
                    start = ~(start + 1) if doubled else start + 1
                base = at + 1 if is_quoted else start
                marks = _marks(text, base, byte)

            if not is_quoted:
                while True:
                    at, base, marks = _take_mark(text, base, marks, byte)
                    if is_simple or (at >= start and (text[at] != byte or stands_at(text, at, separator))):
                        break
                end = at
                while padded and end > start and text[end - 1] == SPACE:
                    end -= 1

            bounds[np.uint64(2 * cell)], bounds[np.uint64(2 * cell + 1)] = start, end
            cell += 1
            if text[np.uint64(at)] != byte:
                break
            at += len(separator)

        filled = cell
        while filled > first and _is_blank(text, bounds, filled - 1):
            filled -= 1
        row = first, fault if fault else cell - first, filled - first, line, row_start, at  # as in `CsvRows`
        for part in range(len(row)):
            table[part, count] = row[part]
        at = _after_line_end(text, at)
        count += 1
        line += 1 + row_breaks
    return count, stop, line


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
    text: Array, cells: Array, firsts: Array, columns: Array, offsets: Array, packed: Array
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
                    start = ~start
                    while start < end:
                        packed[at] = text[start]
                        at += 1
                        start += 1 + (text[start] == QUOTE)
                offsets[column, np.uint64(row + 1)] = at
