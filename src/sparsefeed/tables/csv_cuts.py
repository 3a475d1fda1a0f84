"""Finds the start of a row in the middle of delimited text, where a line may lie inside a quoted cell.

Only an odd number of quotes in a row can open or close a cell, and the next such quotes mostly prove which:

    7,"two lines    no separator follows them, so they close nothing: the lines before are outside quotes
    of text",9      none stands before them, so they open nothing: the next line is outside quotes

Without a proof nearby, a page of well-formed rows is taken for one, and the reader that comes from before
the cut checks it. Pages are fixed in the file, so a later position never gives an earlier cut.
"""

import re

from sparsefeed.io.sources import Source
from sparsefeed.io.split_lines import line_start
from sparsefeed.kernels.formats.csv_marks import MAX_QUOTED_BYTES
from sparsefeed.tables.csv_layout import CsvLayout

_PAGE_BYTES = 1 << 15
_WELL_FORMED = 0.8  # of a page's lines; a file may have bad rows
_ODD_QUOTES = re.compile(rb'(?<!")"(?:"")*+(?!")')
_ESCAPED = re.compile(rb'\\[\\"]')
_MAY_GO_ON = (b"\\\n", b"\\\r", b"\\\r\n")  # the ends of a line whose break may be escaped


def row_start(layout: CsvLayout, needs_proof: bool, file: Source, position: int) -> int:
    """A row's start at or soon after `position`, and below the header."""
    first_row = min(line_start(file, 0) + layout.top_bytes, file.size or 0)
    if position <= first_row:
        return first_row
    separator, quote, escape = layout.dialect[:3]
    cell_end = re.compile(rb" *(?:%s|[\r\n]|\Z)" % re.escape(separator))
    cell_start = re.compile(rb"(?:\A|%s) *\Z" % re.escape(separator))
    cut = at = line_start(file, position)
    may_go_on = bool(escape) and file.read_range(max(cut - 3, 0), cut).endswith(_MAY_GO_ON)
    is_whole_page = False
    while at < (file.size or 0) and at - cut <= MAX_QUOTED_BYTES:
        page_start = at
        page_end = line_start(file, (at // _PAGE_BYTES + 1) * _PAGE_BYTES)
        lines = file.read_range(page_start, page_end).splitlines(keepends=True)
        for line in lines:
            at += len(line)
            if may_go_on:
                cut = at
            bare = _ESCAPED.sub(b"__", line) if escape else line
            quotes = list(_ODD_QUOTES.finditer(bare)) if quote != "" and b'"' in bare else []
            if quotes and not may_go_on and not cell_end.match(bare, quotes[0].end()):
                return cut
            if quotes:
                cut = at
            may_go_on = bool(escape) and cut == at and line.endswith(_MAY_GO_ON)
            is_outside = quote == "" or (quotes and not cell_start.search(bare[: quotes[-1].start()]))
            if is_outside and not may_go_on:
                return cut
        at = page_end
        if is_whole_page and cut <= page_start and not needs_proof and _are_rows(lines, layout):
            break
        is_whole_page = True
    return cut


def _are_rows(lines: list[bytes], layout: CsvLayout) -> bool:
    separator = layout.separator.encode()
    allowed = range(layout.dialect.fewest, layout.dialect.most + 1)
    fits = [line.count(separator) + 1 in allowed for line in lines if not line.isspace()]
    return sum(fits) > _WELL_FORMED * len(fits)
