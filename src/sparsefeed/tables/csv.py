"""CSV, TSV and other delimited text. All cells stay text."""

import functools
import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.sources import Source
from sparsefeed.io.split_lines import SplitLines, cut_text
from sparsefeed.io.splits import Split
from sparsefeed.kernels.formats.csv_parser import TEXT_AFTER_QUOTE, UNCLOSED_QUOTE, CsvRows, split_rows
from sparsefeed.kernels.text.spans import MARGIN
from sparsefeed.kernels.text.utf8 import is_utf8
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.tables.csv_cuts import row_start
from sparsefeed.tables.csv_layout import Csv, CsvLayout, find_columns, find_layout, top_of, undecodable
from sparsefeed.tables.table_block import BLOCK_BYTES, DeferredBlock, TableBlock
from sparsefeed.tables.table_reader import TableReader
from sparsefeed.tables.text_rows import TextBlocks, shown, sound_rows

_IF_WIDE = "for UTF-16, state " + option("encoding", "utf-16", "Csv")
_WRONG_CUT = (
    "a long quoted cell holds lines that look like rows, so the file cannot be cut here for several "
    "readers; compress it, or save it as Parquet"
)
_QUOTE_FAULTS = {
    UNCLOSED_QUOTE: "a quote opens a cell and is never closed; close it, or check that the file is complete",
    TEXT_AFTER_QUOTE: 'a quoted cell does not end at its next quote; close it, and write a quote in it as ""',
}


class Reader(TableReader):
    def cut(self, split: Split, count: int) -> list[Split]:
        return cut_text(split, count, check_encoding(self.csv.encoding))

    def split_blocks(self, split: Split, stream: io.BufferedReader) -> Iterator[TableBlock]:
        lines = SplitLines(split, check_encoding(self.csv.encoding))
        texts = TextBlocks(lines, _IF_WIDE)
        layout = None
        if lines.by_bytes:
            layout, has_breaks = self._look_at_start(split.file)
            if layout is None:
                return
            texts.find_cut = functools.partial(row_start, layout, has_breaks)
        numbers = None
        for text in texts.read(stream):
            if layout is None:
                layout = find_layout(text, split.file, self.csv, self.wanted)
                if layout is None:
                    continue
                texts.advance(layout.top_bytes, layout.top_lines)
                text = text[layout.top_bytes :]
            if numbers is None:
                numbers = find_columns(layout, split.file, self.csv, self.wanted)
            yield self._next_block(texts, _rows(text, layout, texts.is_last), layout, numbers)

    def _look_at_start(self, file: Source) -> tuple[CsvLayout | None, bool]:
        """The layout, and whether there are line breaks in quotes."""
        texts = TextBlocks(SplitLines(Split(file), "utf-8", is_sample=True), _IF_WIDE)
        for text in texts.sample():
            is_enough = texts.is_last or len(text) > BLOCK_BYTES or len(top_of(text)) < len(text) - 2 * MARGIN
            if is_enough and (layout := find_layout(text, file, self.csv, self.wanted)):
                rows = _rows(text[layout.top_bytes :], layout, texts.is_last)
                return layout, rows.line_count > len(rows.lines) or rows.stop < len(rows.text) - MARGIN
        return None, False

    def _next_block(
        self, texts: TextBlocks, rows: CsvRows, layout: CsvLayout, numbers: dict[str, int]
    ) -> TableBlock:
        is_data = (rows.filled > 0) | (rows.widths < 0) | (len(layout.names) == 1)
        if layout.header and len(layout.names) > 1:  # as in files that were joined end to end
            is_data[rows.equal_to(layout.header)] = False
        lines = rows.lines + np.int64(texts.line)
        if texts.own_bytes is not None:
            cut = MARGIN + texts.own_bytes
            is_data &= rows.starts < cut
            across = np.flatnonzero((rows.starts < cut) & (rows.ends >= cut))
            if len(across):
                line = texts.lines.lines_before() + int(lines[across[0]])
                raise ParseError(_WRONG_CUT, source=texts.lines.file.name, line=line)
        texts.advance(rows.stop - MARGIN, rows.line_count)

        data = np.flatnonzero(is_data)
        chosen = data[texts.take_rows(len(data))]
        is_bad = _misshapen(rows, chosen, layout) | _not_utf8(rows, chosen, numbers)
        block_of = functools.partial(_block, rows, rows.firsts[chosen], numbers)

        def fault(row: int) -> ParseError:
            return _fault(rows, chosen[row], layout, numbers, self.csv)

        block = sound_rows(block_of, lines[chosen], np.flatnonzero(is_bad), fault, self.skip)
        block.layout = layout
        return texts.placed(block)


def _rows(text: Array, layout: CsvLayout, is_last: bool) -> CsvRows:
    separator = layout.separator.encode()
    return split_rows(text, separator, padded=layout.padded, width=len(layout.names), is_last=is_last)


def _block(rows: CsvRows, firsts: Array, numbers: dict[str, int], kept: Array) -> TableBlock:
    def gather() -> dict[str, Cells]:
        arrays = rows.columns(firsts[kept], list(numbers.values()))
        return {name: pa.chunked_array([array]) for name, array in zip(numbers, arrays, strict=True)}

    return DeferredBlock(gather, list(numbers), len(kept))


def _misshapen(rows: CsvRows, chosen: Array, layout: CsvLayout) -> Array:
    """A row has a cell for each name. Separators at the end of the header or of every row do not count."""
    widths = rows.widths[chosen]
    width = len(layout.names)
    is_odd: Array = widths != width
    if is_odd.any():
        is_odd = (widths < layout.named) | (widths > width + layout.spare) | (rows.filled[chosen] > width)
    return is_odd


def _not_utf8(rows: CsvRows, chosen: Array, numbers: dict[str, int]) -> Array:
    """Only the columns that are read need be text."""
    is_bad = np.zeros(len(chosen), bool)
    if not len(chosen) or is_utf8(rows.text, int(rows.starts[chosen[0]]), int(rows.ends[chosen[-1]])):
        return is_bad
    complete = np.flatnonzero(rows.widths[chosen] > max(numbers.values(), default=0))
    for column in rows.columns(rows.firsts[chosen[complete]], list(numbers.values())):
        if not _is_valid(column):
            is_bad[complete] |= list(map(_is_undecodable, column.view(pa.binary()).to_pylist()))
    return is_bad


def _is_undecodable(cell: bytes) -> bool:
    return cell.decode(errors="ignore").encode() != cell


def _fault(rows: CsvRows, row: int, layout: CsvLayout, numbers: dict[str, int], csv: Csv) -> ParseError:
    if not _misshapen(rows, np.array([row]), layout)[0]:
        cells = rows.texts(row)
        name = next(name for name, number in numbers.items() if _is_undecodable(cells[number]))
        return ParseError(undecodable(csv), column=name, token=shown(cells[numbers[name]]))
    count = int(rows.widths[row])
    noun = "cells" if count > 1 else "cell"
    is_long = count > len(layout.names)
    advice = f"quote cells that hold {layout.separator!r}" if is_long else "write empty cells too"
    reason = _QUOTE_FAULTS.get(count) or f"the row has {count} {noun} instead of {layout.named}; {advice}"
    raw = rows.raw(row)
    if b'\\"' in raw:
        reason += """ (a backslash escapes nothing here; in Spark, write with escape='"')"""
    return ParseError(reason, token=shown(raw))


def _is_valid(strings: pa.Array) -> bool:
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
