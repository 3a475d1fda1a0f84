"""Finds the separator and the header of delimited text, by its first lines alone."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.formats import FORMATS
from sparsefeed.kernels.formats.csv_parser import MAX_COLUMNS, CsvRows, Dialect, split_rows
from sparsefeed.kernels.text.spans import MARGIN
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.tables.table_block import Wanted

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
SAMPLE_ROWS = 20
_TOP_LINES = 100

_SEPARATORS = ("\t", "\x01", "###", "::", ";", ",", "|", " ")  # the earlier, the less likely within a cell
_TOP_BYTES = 4 << 20  # within which the lines after the first few must end
_FEW_LINES = re.compile(rb"(?:[^\r\n]*+(?:\r\n?|\n)){0,4}")
_TOP = re.compile(rb"(?:\s*+[^\r\n]++(?:\r\n?|\n)){0,%d}" % _TOP_LINES)  # blank lines do not count
_WORD = re.compile(r"[^\W\d].*")
_NO_NAMES = {"na", "n/a", "nan", "null", "none", "nil", "inf", "infinity", "unknown", "missing"}
_BLANKS = re.compile(rb"\s*+")


class Head:
    """The rows that hold something and start before `top_end`, as one separator would cut them."""

    def __init__(self, rows: CsvRows, top_end: int) -> None:
        self.separator = rows.dialect.separator.decode()
        self.rows = rows
        is_used = (rows.filled > 0) & (rows.widths <= MAX_COLUMNS) & (rows.starts < top_end)
        self.used = np.flatnonzero(is_used).tolist()
        self.widths = rows.widths[self.used].tolist()
        self.filled = rows.filled[self.used].tolist()

    def cells(self, row: int) -> list[str]:
        return [cell.decode(errors="surrogateescape").strip() for cell in self.rows.texts(self.used[row])]

    def line(self, row: int) -> int:
        return int(self.rows.lines[self.used[row]]) + 1

    def loose_cells(self, row: int) -> set[str]:
        return set(map(loose, self.cells(row))) if row < len(self.used) else set()

    def agreement(self, row: int, width: int) -> float:
        """The fraction of the rows from this one on that have so many cells, or only empty ones beyond."""
        sample = range(row, min(row + SAMPLE_ROWS, len(self.used)))
        return sum(self.filled[i] <= width <= self.widths[i] for i in sample) / len(sample) if sample else 1

    def is_padded(self, row: int) -> bool:
        """Whether a blank follows every separator, save those at the line's end."""
        bounds = self.rows.bounds(self.used[row])[: max(2, self.filled[row])]
        gaps = (
            self.rows.text[end : max(start, ~start)] for (_, end), (start, _) in itertools.pairwise(bounds)
        )
        return len(bounds) > 1 and all(f"{self.separator} ".encode() in gap.tobytes() for gap in gaps)

    def has_table_above(self, row: int, width: int) -> bool:
        """Whether there are too many full rows for a title: two on end, or three in all."""
        full = [self.used[i] for i in range(row) if self.filled[i] == width]
        if width == 1:  # every line of a title is full, so only a blank line sets it apart
            return full[-2:] == [self.used[row] - 2, self.used[row] - 1]
        return len(full) > 2 or (len(full) == 2 and full[0] + 1 == full[1])


class Header(NamedTuple):
    head: Head
    names: Sequence[str]
    row: int | None  # among those of the head, if the file has a header


def loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).lstrip("#").strip().casefold()


def read_heads(text: Array, dialect: Dialect, suffix: str, is_last: bool) -> list[Head] | None:
    """The ways to cut the top, by the stated separator or each likely one. `None` if more text is needed."""
    body = text[MARGIN:-MARGIN].data
    few = next(_FEW_LINES.finditer(body)).end()
    size = max(few, next(_TOP.finditer(body[:_TOP_BYTES])).end())
    is_enough = len(body) > max(few, _TOP_BYTES) or not _BLANKS.fullmatch(body, size)
    if not is_enough and not is_last:
        return None
    top_end = MARGIN + size
    top = text[: top_end + MARGIN]
    heads = []
    for separator in [dialect.separator] if dialect.separator else _likely_separators(body[:size], suffix):
        own = dialect._replace(separator=separator, padded=True)
        rows = split_rows(top, own, is_last=False)
        if rows.stop < top_end and not rows.is_full:  # an open quote starts a long cell, or is a title's slip
            rows = split_rows(text, own, is_last=is_last)
            if rows.stop < top_end and not rows.is_full:
                return None
            heads.append(Head(rows, top_end))
            rows = split_rows(top, own, is_last=True)
        heads.append(Head(rows, top_end))
    return heads


def find_header(heads: list[Head], names: Sequence[str] | None, wanted: Wanted, source: str) -> Header:
    if names:
        return _with_stated_names(heads, names, source)
    if not any(head.used for head in heads):
        reason = (
            f"the first {_TOP_LINES} lines hold no header with closed quotes and up to {MAX_COLUMNS:,} names"
        )
        raise ParseError(reason, source=source)
    if wanted.required is None:
        return _guess(heads, wanted.others)
    return _with_names(heads, wanted) or _guess(heads, wanted.required)


def _likely_separators(top: memoryview, suffix: str) -> list[bytes]:
    """The first is also that of a file with one column."""
    start = bytes(top)
    usual = b"," if suffix == ".csv" else b"\t"
    others = map(str.encode, _SEPARATORS[:-1] if suffix in FORMATS["csv"].suffixes else _SEPARATORS)
    return [usual, *(other for other in others if other != usual and other in start)]


def _with_stated_names(heads: list[Head], names: Sequence[str], source: str) -> Header:
    """They may stand in a header as well, in any order."""
    stated = {loose(name): name for name in names}
    for head in heads:
        below_title = next((row for row, filled in enumerate(head.filled) if filled > 1), 0)
        row = below_title if len(names) > 1 else 0
        if head.loose_cells(row).issuperset(stated):
            ordered = [cell if cell in names else stated.get(loose(cell), cell) for cell in head.cells(row)]
            return Header(head, ordered, row)
    used = [head for head in heads if head.used] or heads
    head = max(used, key=lambda head: head.agreement(0, len(names)))
    if not head.agreement(0, len(names)):
        found = _guess(heads, ())
        reason = option("names", ..., "Csv") + (
            f" lists {len(names)} columns, but the first rows have {len(found.names)} with the "
            f"separator {found.head.separator!r}; name every column, or state the separator"
        )
        raise ParseError(reason, source=source)
    return Header(head, names, None)


def _with_names(heads: list[Head], wanted: Wanted) -> Header | None:
    """Of the rows with all the required names, the first with most of the spec's.

    But rather one that the rows below agree with: a title may not.
    """
    asked = set(map(loose, wanted.required or ()))
    known = asked.union(map(loose, [*wanted.optional, *wanted.others]))
    best: Header | None = None
    fallback: Header | None = None
    most_names = 0
    for row in range(max(len(head.used) for head in heads)):
        if best and best.head.filled[:row].count(len(best.names)) > 2:
            break  # this is the table's body
        for head in heads:
            found = known & head.loose_cells(row)
            if len(found) <= most_names or not found >= asked or _is_no_header(heads, head, row, found):
                continue
            cells = head.cells(row)
            if fallback and len(cells) <= len(fallback.names) and found.issubset(map(loose, fallback.names)):
                continue  # a header above ragged rows is still the header
            if head.agreement(row + 1, head.filled[row]) > 0.5 or head.agreement(row + 1, len(cells)) > 0.5:
                best = Header(head, cells, row)
                most_names = len(found)
                if found == known:
                    return best
            else:
                fallback = fallback or Header(head, cells, row)
    return best or fallback


def _is_no_header(heads: list[Head], head: Head, row: int, found: set[str]) -> bool:
    """Whether a row holds the names `found` only by chance."""
    cells = head.cells(row)
    if head.has_table_above(row, head.filled[row]):
        return True
    if len(cells) == 1:  # a title may be the name of a column below it
        return any(other.loose_cells(row + 1) >= found and other.filled[row + 1] > 1 for other in heads)
    if len(found) == 1 and len(cells) in head.filled[:row]:
        return True  # a value in the table's body
    return head.separator == " " and any(other in "".join(cells) for other in _SEPARATORS[:-1])


def _guess(heads: list[Head], asked: Sequence[str]) -> Header:
    """By the rows alone: the separator that cuts most of them alike, and the first such row."""

    def usual_width(head: Head) -> tuple[float, int]:
        width, count = Counter(reversed(head.widths)).most_common(1)[0]
        splits_cells = head.separator in "| " and head.widths[:1] != [width]  # as in a column of tags
        return count / len(head.used) if width > 1 and not splits_cells else 0, width

    heads = [head for head in heads if head.used]
    ranked = sorted(heads, key=lambda head: "".join(_SEPARATORS).find(head.separator))
    head = max(ranked, key=lambda head: usual_width(head)[0])
    head = head if usual_width(head)[0] else heads[0]
    agreement, width = usual_width(head)
    full = (i for i, filled in enumerate(head.filled) if head.widths[i] >= width - 1 and 2 * filled > width)
    row = next(full, 0) if agreement else 0
    cells = head.cells(row)
    below = [head.cells(i) for i in range(row + 1, len(head.used))[:SAMPLE_ROWS]]
    comes_again = any(a and a == b for other in below for a, b in zip(cells, other, strict=False))
    is_named = not set(map(loose, asked)).isdisjoint(map(loose, cells))
    if is_named or not (comes_again or any(map(NUMBER.fullmatch, cells))) or _stands_out(cells, below):
        return Header(head, cells, row)
    return Header(head, [f"column_{number + 1}" for number in range(max(width, 1))], None)


def _stands_out(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row with numbers is a header all the same: it has a word above numbers, or it counts up."""
    for cell, *column in zip(cells, *(row for row in below if len(row) >= len(cells)), strict=False):
        filled = list(filter(None, column))
        is_word = _WORD.fullmatch(cell) and cell.lower() not in _NO_NAMES
        if is_word and len(filled) > 1 and all(map(NUMBER.fullmatch, filled)):
            return True
    return len(below) > 1 and _counts_up(cells) and not any(map(_counts_up, below))


def _counts_up(cells: list[str]) -> bool:
    """As years do, and the names that pandas gives to the columns of an array."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    if len(numbers) < 3 or not re.fullmatch("0|[0-9]{4}", numbers[0]):
        return False
    return numbers == [str(int(numbers[0]) + step) for step in range(len(numbers))]
