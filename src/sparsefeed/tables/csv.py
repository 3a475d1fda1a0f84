"""CSV, TSV and other delimited text. All cells stay text."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.sources import Source
from sparsefeed.kernels.formats.csv_parser import TEXT_AFTER_QUOTE, UNCLOSED_QUOTE, CsvRows, split_rows
from sparsefeed.kernels.text.utf8 import is_utf8
from sparsefeed.runtime.compile import Array
from sparsefeed.tables.csv_layout import Csv, CsvLayout, find_columns, find_layout, undecodable
from sparsefeed.tables.table_block import DeferredBlock, TableBlock, Wanted
from sparsefeed.tables.text_rows import Chunks, shown, sound_rows

_QUOTE_FAULTS = {
    UNCLOSED_QUOTE: "a quote opens a cell and is never closed; close it, or check that the file is complete",
    TEXT_AFTER_QUOTE: 'a quoted cell does not end at its next quote; close it, and write a quote in it as ""',
}


def delimited_blocks(
    file: Any, source: Source, wanted: Wanted, csv: Csv, skip: bool
) -> Iterator[tuple[TableBlock, int]]:
    """Each block, and how many rows of the file have been passed."""
    chunks, layout = Chunks(file, source.name, check_encoding(csv.encoding)), None
    passed, header = 0, b""
    for text in chunks:
        title_bytes = title_lines = 0
        if layout is None:
            if (layout := find_layout(text, source, csv, wanted)) is None:
                continue
            numbers = find_columns(layout, source, csv, wanted)
            title_bytes, title_lines = layout.title_bytes, (layout.header_line or 1) - 1
        separator, width = layout.separator.encode(), len(layout.names)
        rows = split_rows(
            text[title_bytes:], separator, padded=layout.padded, width=width, is_last=chunks.is_last
        )
        lines = rows.lines + np.int64(chunks.line + title_lines)
        chunks.advance(title_bytes + rows.stop, title_lines + rows.line_count)

        is_data = (rows.filled > 0) | (rows.widths < 0) | (width == 1)
        if layout.header_line and not header and len(lines):
            header, is_data[0] = rows.raw(0), False
        if header and width > 1:  # as in files that were joined end to end
            is_data[rows.equal_to(header)] = False
        data = np.flatnonzero(is_data)
        own = wanted.part(len(data))
        chosen = data[own.start : own.stop]
        faults = _not_utf8(rows, chosen, numbers, csv) | _misshapen(rows, chosen, layout)

        block_of = functools.partial(_block, rows, rows.firsts[chosen], numbers)
        block = sound_rows(block_of, lines[chosen], faults, skip)
        block.layout, block.first_row = layout, passed + own.start
        passed += len(data)
        yield block, passed


def _block(rows: CsvRows, firsts: Array, numbers: dict[str, int], kept: Array) -> TableBlock:
    def gather() -> dict[str, Cells]:
        arrays = rows.columns(firsts[kept], list(numbers.values()))
        return {name: pa.chunked_array([array]) for name, array in zip(numbers, arrays, strict=True)}

    return DeferredBlock(gather, list(numbers), len(kept))


def _misshapen(rows: CsvRows, chosen: Array, layout: CsvLayout) -> dict[int, ParseError]:
    """A row has a cell for each name. Separators at the end of the header or of every row do not count."""
    widths, width = rows.widths[chosen], len(layout.names)
    odd = np.flatnonzero(widths != width)
    if not len(odd):
        return {}
    named = max((number + 1 for number, name in enumerate(layout.names) if name), default=width)
    fits = (
        (named <= widths[odd]) & (widths[odd] <= width + layout.spare) & (rows.filled[chosen[odd]] <= width)
    )
    faults = {}
    for row in odd[~fits].tolist():
        count = int(widths[row])
        reason = _QUOTE_FAULTS.get(count) or (
            f"the row has {count} cell{'s' * (count > 1)} instead of {named}; "
            + (f"quote cells that hold {layout.separator!r}" if count > width else "write empty cells too")
        )
        raw = rows.raw(chosen[row])
        if b'\\"' in raw:
            reason += """ (a backslash escapes nothing here; in Spark, write with escape='"')"""
        faults[row] = ParseError(reason, token=shown(raw))
    return faults


def _not_utf8(rows: CsvRows, chosen: Array, numbers: dict[str, int], csv: Csv) -> dict[int, ParseError]:
    """Only the columns that are read need be text."""
    if not len(chosen) or is_utf8(rows.text, int(rows.starts[chosen[0]]), int(rows.ends[chosen[-1]])):
        return {}
    faults: dict[int, ParseError] = {}
    complete = np.flatnonzero(rows.widths[chosen] > max(numbers.values(), default=0))
    columns = rows.columns(rows.firsts[chosen[complete]], list(numbers.values()))
    for name, column in zip(numbers, columns, strict=True):
        if _is_valid(column):
            continue
        for row, cell in zip(complete.tolist(), column.view(pa.binary()).to_pylist(), strict=True):
            if row not in faults and cell.decode(errors="ignore").encode() != cell:
                faults[row] = ParseError(undecodable(csv), column=name, token=shown(cell))
    return faults


def _is_valid(strings: pa.Array) -> bool:
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
