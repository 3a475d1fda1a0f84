"""CSV, TSV and other delimited text. All cells stay text."""

import functools
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.columns.cells.nesting import ranks
from sparsefeed.errors import ParseError
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.sources import Source
from sparsefeed.io.split_lines import SplitLines, can_skip_to_lines, cut_text
from sparsefeed.io.splits import Split
from sparsefeed.kernels.formats.csv_parser import BLOCK_CELLS, QUOTE_IN_DOUBT, CsvRows, split_rows
from sparsefeed.kernels.text.spans import MARGIN
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.tables.csv_cuts import row_start
from sparsefeed.tables.csv_faults import (
    DOUBTS,
    EMPTY_IN_DOUBT,
    OTHER_ORDER,
    bad_rows,
    fault,
    float_ids,
    header_copies,
    misshapen,
)
from sparsefeed.tables.csv_layout import FLOAT_IDS, Csv, CsvLayout, find_layout
from sparsefeed.tables.table_block import BLOCK_BYTES, DeferredBlock, TableBlock
from sparsefeed.tables.table_reader import TableReader
from sparsefeed.tables.text_rows import TextBlocks, shown, sound_rows

_COLUMNS_PER_BLOCK, _MOST_WIDENING = 32, 4
_LARGE_FILE = 16 * BLOCK_BYTES  # a smaller one needs all its blocks to keep threads busy
_IF_WIDE = "for UTF-16, state " + option("encoding", "utf-16", "Csv")
_WRONG_CUT = (
    "a long quoted cell holds lines that look like rows, so the file cannot be cut here for several "
    "readers; compress it, or save it as Parquet"
)


class Reader(TableReader):
    def cut(self, split: Split, count: int) -> list[Split]:
        return cut_text(split, count, check_encoding(self.csv.encoding))

    def split_blocks(self, split: Split, stream: io.BufferedReader) -> Iterator[TableBlock]:
        lines = SplitLines(split, check_encoding(self.csv.encoding))
        texts: TextBlocks[_Examined] = TextBlocks(lines, _IF_WIDE)
        body = None
        is_large = (split.file.size or 0) > _LARGE_FILE and can_skip_to_lines(split.file, lines.encoding)
        if lines.by_bytes or is_large:
            layout, has_breaks, cell_bytes = self._look_at_start(split.file)
            if layout and is_large:
                texts.buffer.block_bytes *= _widening(len(layout.numbers), cell_bytes, split.file.size or 0)
        if lines.by_bytes:
            if layout is None:
                return
            texts.find_cut = functools.partial(row_start, layout, has_breaks)
            body = _Body(texts, layout, self.csv, self.skip)
        for text in texts.read(stream):
            if body is None:
                layout = find_layout(text, texts.is_last, split.file, self.csv, self.wanted)
                if layout is None:
                    continue
                texts.advance(layout.top_bytes, layout.top_lines)
                text = text[layout.top_bytes :]
                body = _Body(texts, layout, self.csv, self.skip)
            yield from body.blocks(text)
        if body:
            body.finish()

    def _look_at_start(self, file: Source) -> tuple[CsvLayout | None, bool, float]:
        """The layout, whether there are line breaks in quotes, and the mean bytes of a cell."""
        texts: TextBlocks[None] = TextBlocks(SplitLines(Split(file), "utf-8", is_sample=True), _IF_WIDE)
        for text in texts.sample():
            if layout := find_layout(text, texts.is_last, file, self.csv, self.wanted):
                rows = split_rows(text[layout.top_bytes :], layout.dialect, is_last=texts.is_last)
                is_open = rows.stop < len(rows.text) - MARGIN and not rows.is_full
                cell_bytes = (rows.stop - MARGIN) / max(len(rows.lines) * len(layout.names), 1)
                return layout, rows.line_count > len(rows.lines) or is_open, cell_bytes
        return None, False, 0


def _widening(columns: int, cell_bytes: float, file_bytes: int) -> int:
    """Python runs for each block and column, so long or wide tables get larger blocks, if their cells fit."""
    wanted = max(1 + columns // _COLUMNS_PER_BLOCK, 2 if file_bytes > 2 * _LARGE_FILE else 1)
    fitting = int(0.8 * BLOCK_CELLS * cell_bytes / BLOCK_BYTES)
    return max(1, min(wanted, fitting, _MOST_WIDENING))


class _Examined(NamedTuple):
    """What a block's text alone tells, so that any thread can find it out."""

    rows: CsvRows
    is_data: Array
    is_empty: Array  # and in doubt
    is_bad: Array
    odd_headers: list[int]  # rows that may be another file's header
    float_ids: list[tuple[int, str, str]]


def _examine(layout: CsvLayout, text: Array, is_last: bool = False) -> _Examined:
    rows = split_rows(text, layout.dialect, is_last=is_last)
    is_data = (rows.filled > 0) | (rows.widths < 0)
    is_empty = ~is_data
    if is_empty.any() and len(layout.names) > 1:  # blank lines are no rows
        is_empty &= ~misshapen(rows, slice(None), layout) & (rows.widths > 1)
    if layout.empty_rows == "keep":
        is_data |= is_empty
    is_empty &= layout.empty_rows is None
    copies, odd_headers = header_copies(rows, is_data, layout)
    is_data[copies] = False
    data = np.flatnonzero(is_data)
    is_bad = np.zeros(len(is_data), bool)
    is_bad[data[bad_rows(rows, data, layout)]] = True
    return _Examined(rows, is_data, is_empty, is_bad, odd_headers, list(float_ids(rows, is_data, layout)))


@dataclass
class _Body:
    """A split's rows below the header. What can be read in two ways is no bad row, and is never skipped."""

    texts: TextBlocks[_Examined]
    layout: CsvLayout
    csv: Csv
    skip: bool
    empty_line: int | None = None  # of the first empty row in doubt, while nothing has followed it

    def __post_init__(self) -> None:
        self.texts.buffer.prepare = functools.partial(_examine, self.layout)

    def blocks(self, text: Array) -> Iterator[TableBlock]:
        for found, lines, own in self._rows(text):
            doubt = self._first_doubt(found, lines, own)
            if doubt:
                own = int(np.searchsorted(lines, doubt.line or 0))
            data = np.flatnonzero(found.is_data[:own])
            if len(data) or not doubt:
                yield self._block(found, lines, data[self.texts.take_rows(len(data))])
            if doubt:
                raise self._placed(doubt)

    def finish(self) -> None:
        """Whether empty rows end the file may show only in the next split."""
        if self.empty_line is None:
            return
        self.texts.own_bytes = None
        for text in self.texts.beyond():
            for found, lines, _ in self._rows(text):
                if doubt := self._first_doubt(found, lines, 0):
                    raise self._placed(doubt)

    def _rows(self, text: Array) -> Iterator[tuple[_Examined, Array, int]]:
        """Each block's rows, their lines, and how many of them are the split's."""
        texts = self.texts
        found = texts.buffer.prepared or _examine(self.layout, text, texts.is_last)
        while True:
            rows = found.rows
            lines = rows.lines + np.int64(texts.line)
            own = len(lines)
            if texts.own_bytes is not None:
                cut = MARGIN + texts.own_bytes
                own = int(np.searchsorted(rows.starts, cut))
                if own and rows.ends[own - 1] >= cut and rows.widths[own - 1] not in DOUBTS:
                    raise self._placed(ParseError(_WRONG_CUT, line=int(lines[own - 1])))
            texts.advance(rows.stop - MARGIN, rows.line_count)
            yield found, lines, own
            if not rows.is_full:
                return
            found = _examine(self.layout, rows.text[rows.stop - MARGIN :], texts.is_last)

    def _first_doubt(self, found: _Examined, lines: Array, own: int) -> ParseError | None:
        rows, is_data, is_empty, _, odd_headers, _ = found
        doubts = []
        for row in np.flatnonzero(rows.widths[:own] <= QUOTE_IN_DOUBT)[:1]:
            reason = DOUBTS[rows.widths[row]]
            doubts.append(ParseError(reason, line=int(lines[row]), token=shown(rows.raw(row).data)))
        for row in odd_headers[:1]:
            if row < own:
                doubts.append(ParseError(OTHER_ORDER, line=int(lines[row]), token=shown(rows.raw(row).data)))
        for row, name, cell in found.float_ids:
            if row < own:
                doubts.append(ParseError(FLOAT_IDS, line=int(lines[row]), column=name, token=cell))
        if self.empty_line is None and is_empty[:own].any():
            self.empty_line = int(lines[is_empty.argmax()])
        if self.empty_line is not None:
            has_more = (is_data | _hold_blanks(rows, is_empty)) & (lines >= self.empty_line)
            if has_more.any():
                doubts.append(ParseError(EMPTY_IN_DOUBT, line=self.empty_line))
        return min(doubts, key=lambda doubt: doubt.line or 0, default=None)

    def _placed(self, error: ParseError) -> ParseError:
        error.source = self.texts.lines.file.name
        error.line = self.texts.lines.lines_before() + (error.line or 0)
        return error

    def _block(self, found: _Examined, lines: Array, chosen: Array) -> TableBlock:
        rows, layout = found.rows, self.layout
        block_of = functools.partial(_deferred, rows, rows.firsts[chosen], layout.numbers)
        error_of = functools.partial(fault, rows, chosen, layout, self.csv)
        block = sound_rows(block_of, lines[chosen], np.flatnonzero(found.is_bad[chosen]), error_of, self.skip)
        block.layout = layout
        return self.texts.placed(block)


def _hold_blanks(rows: CsvRows, is_empty: Array) -> Array:
    """Which empty rows have a cell of blanks. No spreadsheet leaves those at a file's end."""
    sizes = ranks(rows.cells[:, 1] - rows.cells[:, 0])
    firsts = rows.firsts[is_empty]
    has_blanks = is_empty.copy()
    has_blanks[is_empty] = sizes[firsts + rows.widths[is_empty]] > sizes[firsts]
    return has_blanks


def _deferred(rows: CsvRows, firsts: Array, numbers: dict[str, int], kept: Array) -> TableBlock:
    def gather() -> dict[str, Cells]:
        arrays = rows.columns(firsts[kept], list(numbers.values()))
        return {name: pa.chunked_array([array]) for name, array in zip(numbers, arrays, strict=True)}

    return DeferredBlock(gather, list(numbers), len(kept))
