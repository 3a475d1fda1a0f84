"""Finds the separator and the header of delimited text."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsefeed.arguments import check_choice
from sparsefeed.errors import BadType, ParseError, quoted
from sparsefeed.formats import FORMATS
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.sources import Source
from sparsefeed.kernels.formats.csv_parser import split_rows
from sparsefeed.kernels.text.spans import MARGIN
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.tables.table_block import Wanted, missing_columns

_SEPARATORS = ("\t", "###", "::", ";", ",", "|", " ")  # the earlier, the less likely within a cell
_HEAD = re.compile(rb"(?:\s*+[^\r\n]++(?:\r\n?|\n)|\s++){0,100}")  # where the header is looked for
_SAMPLE_ROWS = 20
_MAX_COLUMNS = 1 << 20
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Csv:
    """What cannot be seen in a CSV file.

    `separator` is a literal of any length, `names` are the columns of a file without a header, `decimal`
    is `"."` or `","`, and `encoding` is one that Python knows.

    >>> sf.Csv(separator="::", names=["user", "movie", "rating"], encoding="latin-1").names
    ('user', 'movie', 'rating')
    """

    __module__ = "sparsefeed"  # pickles name it, so it must not move

    separator: str | None = None
    names: Sequence[str] | None = None
    decimal: str = "."
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        is_literal = isinstance(self.separator, str) and re.fullmatch('[^"\r\n]+', self.separator)
        if self.separator is not None and not is_literal:
            rule = f" must be text without quotes or line ends, got {self.separator!r}"
            raise ValueError(option("separator") + rule)
        if self.names is not None:
            is_list = hasattr(self.names, "__iter__") and not isinstance(self.names, str | set)
            names = tuple(self.names) if is_list else ()
            if not names or not all(isinstance(name, str) for name in names):
                raise BadType(option("names") + f" must be a list of the columns' names, got {self.names!r}")
            object.__setattr__(self, "names", names)
        check_choice("decimal", self.decimal, (".", ","))
        check_encoding(self.encoding)


class CsvLayout(NamedTuple):
    """How a file is laid out. Without a header or stated names, they are `column_1`, `column_2`, ..."""

    separator: str
    names: Sequence[str]
    header_line: int | None  # from 1
    padded: bool  # a blank follows each separator
    spare: int  # empty cells that the rows have beyond the names
    header: bytes = b""  # as it is written
    top_bytes: int = 0  # of the title and the header
    top_lines: int = 0

    @property
    def named(self) -> int:
        """The width without separators at the end of the header."""
        return max((number + 1 for number, name in enumerate(self.names) if name), default=len(self.names))


class _Head:
    """The first rows that hold something, as one separator would cut them."""

    def __init__(self, text: Array, separator: str) -> None:
        self.separator = separator
        self.rows = split_rows(text, separator.encode(), padded=True, width=0, is_last=True)
        self.used = np.flatnonzero((self.rows.filled > 0) & (self.rows.widths <= _MAX_COLUMNS)).tolist()
        self.widths = self.rows.widths[self.used].tolist()
        self.filled = self.rows.filled[self.used].tolist()

    def cells(self, row: int) -> list[str]:
        return [cell.decode(errors="surrogateescape").strip() for cell in self.rows.texts(self.used[row])]

    def has(self, row: int, names: set[str]) -> bool:
        return row < len(self.used) and names.issubset(map(_loose, self.cells(row)))

    def agreement(self, row: int, width: int) -> float:
        """The fraction of the rows from this one on that have so many cells, or only empty ones beyond."""
        sample = range(row, min(row + _SAMPLE_ROWS, len(self.used)))
        return sum(self.filled[i] <= width <= self.widths[i] for i in sample) / len(sample) if sample else 1

    def is_padded(self, row: int) -> bool:
        bounds = self.rows.bounds(self.used[row])[: max(2, self.filled[row])]
        gaps = (
            self.rows.text[end : max(start, ~start)] for (_, end), (start, _) in itertools.pairwise(bounds)
        )
        return len(bounds) > 1 and all(f"{self.separator} ".encode() in gap.tobytes() for gap in gaps)

    def layout(self, names: Sequence[str], header: int | None) -> CsvLayout:
        first = 0 if header is None else header + 1
        sample = [i for i in range(first, len(self.used))[:_SAMPLE_ROWS] if self.widths[i] > 1]
        padded = bool(sample) and all(map(self.is_padded, sample))
        if header is not None and self.is_padded(header):
            padded = True
        spare = min((self.widths[i] - max(len(names), self.filled[i]) for i in sample), default=0)
        if header is None:
            return CsvLayout(self.separator, names, None, padded, max(spare, 0))
        rows = self.rows
        row = self.used[header]
        top_end = int(np.append(rows.starts, rows.stop)[row + 1])
        top_lines = int(np.append(rows.lines, rows.line_count)[row + 1])
        line = int(rows.lines[row]) + 1
        return CsvLayout(
            self.separator, names, line, padded, max(spare, 0), rows.raw(row), top_end - MARGIN, top_lines
        )


def top_of(text: Array) -> bytes:
    """The lines that decide the layout."""
    return next(_HEAD.finditer(text[MARGIN:-MARGIN].data))[0]


def find_layout(text: Array, source: Source, csv: Csv, wanted: Wanted) -> CsvLayout | None:
    """The layout of a file that starts with these lines, or `None` if they are all blank."""
    start = top_of(text)
    separators = [csv.separator] if csv.separator else _likely_separators(start, source.suffix)
    heads = [_Head(text[: len(start) + 2 * MARGIN], separator) for separator in separators]
    if csv.names:
        return _with_stated_names(heads, csv.names, source)
    if not start.strip():
        return None
    if not heads[0].used:
        reason = f"the first 100 lines hold no header with closed quotes and up to {_MAX_COLUMNS:,} names"
        raise ParseError(reason, source=source.name)
    return (wanted.required and _with_names(heads, wanted)) or _guess(heads, wanted.required or ())


def find_columns(layout: CsvLayout, source: Source, csv: Csv, wanted: Wanted) -> dict[str, int]:
    """The number of each wanted column. An exact name goes before one in another letter case."""
    names = list(layout.names)
    if wanted.required is None:
        names = [name or f"column_{number + 1}" for number, name in enumerate(names)]
    asked = [*(names if wanted.required is None else wanted.required), *wanted.optional]
    exact = set(asked)
    loose = {_loose(name): name for name in exact.difference(names)}
    names = [name if name in exact else loose.get(_loose(name), name) for name in names]
    numbers = {name: number for number, name in enumerate(names)}
    absent = [name for name in wanted.required or () if name not in numbers]
    if (absent or wanted.required is None) and re.search("[\udc80-\udcff]", "".join(names)):
        raise ParseError(undecodable(csv), source=source.name, line=layout.header_line)
    if absent and (csv.names or layout.header_line):
        remedy = "; if the file has another separator or no header, state " + option("separator", ..., "Csv")
        remedy += " or " + option("names", ..., "Csv")
        raise missing_columns(absent, layout.names, source.name, "" if csv.names else remedy)
    if not csv.names and not layout.header_line and wanted.required:
        reason = (
            f"no line names the column {quoted(wanted.required[0])}, and the file seems to have no header; "
            f"state the names of its {len(names)} columns with "
        )
        raise ParseError(reason + option("names", ..., "Csv"), source=source.name)
    return {name: numbers[name] for name in wanted.among(names, source.name)}


def undecodable(csv: Csv) -> str:
    if check_encoding(csv.encoding) == "utf-8":
        return "this is not UTF-8; state the file's encoding, as in " + option("encoding", "cp1252", "Csv")
    return f"this is not {csv.encoding}; state the encoding that the file was saved in"


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).lstrip("#").strip().casefold()


def _likely_separators(start: bytes, suffix: str) -> list[str]:
    """The first is also that of a file with one column."""
    usual = "," if suffix == ".csv" else "\t"
    others = _SEPARATORS[:-1] if suffix in FORMATS["csv"].suffixes else _SEPARATORS
    return [usual, *(other for other in others if other != usual and other.encode() in start)]


def _with_stated_names(heads: list[_Head], names: Sequence[str], source: Source) -> CsvLayout:
    """They may stand in the file as well."""
    head = max(heads, key=lambda head: head.agreement(0, len(names)))
    if not head.agreement(0, len(names)):
        found = _guess(heads, ())
        reason = option("names", ..., "Csv") + (
            f" lists {len(names)} columns, but the first rows have {len(found.names)} with the "
            f"separator {found.separator!r}; name every column, or state the separator"
        )
        raise ParseError(reason, source=source.name)
    is_header = bool(head.used) and list(map(_loose, head.cells(0))) == list(map(_loose, names))
    return head.layout(names, 0 if is_header else None)


def _with_names(heads: list[_Head], wanted: Wanted) -> CsvLayout | None:
    """The first row with all these names, but rather one that the rows below agree with: a title may not."""
    asked = set(map(_loose, wanted.required or ()))
    fallback = None
    known = asked.union(map(_loose, wanted.optional))
    for row in range(max(len(head.used) for head in heads)):
        for head in heads:
            if not head.has(row, asked):
                continue
            cells = head.cells(row)
            is_in_body = len(cells) > 1 and len(cells) in head.filled[:row]
            if is_in_body and len(known.intersection(map(_loose, cells))) == 1:
                continue  # a value in the table's body that happens to be the name
            if head.separator == " " and any(other in "".join(cells) for other in _SEPARATORS[:-1]):
                continue  # a word of a longer name
            is_named_below = (other.has(row + 1, asked) and other.filled[row + 1] > 1 for other in heads)
            if len(cells) == 1 and any(is_named_below):
                continue  # a title that is the name of a column below it
            if fallback and len(cells) <= len(fallback.names):
                continue  # a header above ragged rows is still the header
            if head.agreement(row + 1, head.filled[row]) > 0.5 or head.agreement(row + 1, len(cells)) > 0.5:
                return head.layout(cells, row)
            fallback = fallback or head.layout(cells, row)
    return fallback


def _guess(heads: list[_Head], asked: Sequence[str]) -> CsvLayout:
    """By the rows alone: the separator that cuts most of them alike, and the first such row."""

    def usual_width(head: _Head) -> tuple[float, int]:
        width, count = Counter(reversed(head.widths)).most_common(1)[0] if head.used else (0, 0)
        splits_cells = head.separator in "| " and head.widths[:1] != [width]  # as in a column of tags
        return count / len(head.used) if width > 1 and not splits_cells else 0, width

    ranked = sorted(heads, key=lambda head: "".join(_SEPARATORS).find(head.separator))
    head = max(ranked, key=lambda head: usual_width(head)[0])
    head = head if usual_width(head)[0] else heads[0]
    agreement, width = usual_width(head)
    full = (i for i, filled in enumerate(head.filled) if head.widths[i] >= width - 1 and 2 * filled > width)
    row = next(full, 0) if agreement else 0
    cells = head.cells(row)
    below = [head.cells(i) for i in range(row + 1, len(head.used))[:_SAMPLE_ROWS]]
    comes_again = any(a and a == b for other in below for a, b in zip(cells, other, strict=False))
    is_named = not set(map(_loose, asked)).isdisjoint(map(_loose, cells))
    if is_named or not (comes_again or any(map(_NUMBER.fullmatch, cells))):
        return head.layout(cells, row)
    return head.layout([f"column_{number + 1}" for number in range(max(width, 1))], None)
