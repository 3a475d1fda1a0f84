"""What the start of delimited text settles for the whole file."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsefeed.arguments import check_choice, check_flag
from sparsefeed.errors import BadType, ParseError, quoted
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.sources import Source
from sparsefeed.kernels.formats.csv_parser import Dialect
from sparsefeed.kernels.text.spans import MARGIN
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.tables.csv_header import NUMBER, SAMPLE_ROWS, Head, Header, find_header, loose, read_heads
from sparsefeed.tables.table_block import Wanted, missing_columns

WHOLE_FLOAT = re.compile(r"-?[0-9]+[.,]0|-?[0-9]([.,][0-9]+)?e\+[0-9]+|-?[0-9]\.[0-9]+E[0-9]+")  # as printed

_NO_VALUE = {"", "nan", "na", "null", "\\n"}
_SPARK_FILE = re.compile(r"part-[0-9]+-.*c[0-9]{3}\.[^/\\]*$")
_NOT_BLANK = re.compile(rb"\S")
FLOAT_IDS = "these ids are written as floats; give the feature " + option("dtype", "int64")
FLOAT_IDS += " to read them as whole numbers, or " + option("dtype", "text") + " to take them as written"


@dataclass(frozen=True)
class Csv:
    """What cannot be seen in a CSV file.

    `separator` is a literal of any length, `names` are the columns of a file without a header, `decimal`
    is `"."` or `","`, and `encoding` is one that Python knows.

    The others are needed only where a file can be read in two ways, and an error then names them. `quote`
    is `'"'` and `escape` a backslash, or `""` for none. `strip` drops the spaces around cells, and
    `empty_rows` is `"keep"` or `"skip"`.

    >>> sf.Csv(separator="::", names=["user", "movie", "rating"], encoding="latin-1").names
    ('user', 'movie', 'rating')
    """

    __module__ = "sparsefeed"  # pickles name it, so it must not move

    separator: str | None = None
    names: Sequence[str] | None = None
    decimal: str = "."
    encoding: str = "utf-8"
    quote: str | None = None
    escape: str | None = None
    strip: bool | None = None
    empty_rows: str | None = None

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
        check_choice("quote", self.quote, ('"', "", None))
        check_choice("escape", self.escape, ("\\", "", None))
        check_choice("empty_rows", self.empty_rows, ("keep", "skip", None))
        if self.strip is not None:
            object.__setattr__(self, "strip", check_flag("strip", self.strip))
        if self.escape and self.escape in (self.separator or ""):
            raise ValueError(option("escape") + " must not be part of the " + option("separator"))


class CsvLayout(NamedTuple):
    """How a file is laid out. Without a header or stated names, they are `column_1`, `column_2`, ..."""

    separator: str
    names: Sequence[str]
    header_line: int | None  # from 1
    dialect: Dialect
    numbers: dict[str, int]  # of the wanted columns
    empty_rows: str | None  # `None` where they are in doubt
    unseen_ids: list[str]  # the id columns without a value in the first lines
    header: bytes = b""  # as it is written
    top_bytes: int = 0  # of the title and the header
    top_lines: int = 0


def find_layout(text: Array, is_last: bool, source: Source, csv: Csv, wanted: Wanted) -> CsvLayout | None:
    """The layout of a file that starts with these lines, or `None` if they are too few to tell."""
    stated = Dialect((csv.separator or "").encode(), csv.quote, csv.escape)
    heads = read_heads(text, stated, source.suffix, is_last)
    if heads is None or not (csv.names or _NOT_BLANK.search(text[MARGIN:-MARGIN].data)):
        return None
    header = find_header(heads, csv.names, wanted, source.name)
    head, names, row = header
    rows = head.rows
    line = None if row is None else head.line(row)
    numbers = _find_columns(names, line, source, csv, wanted)
    body = range(0 if row is None else row + 1, len(head.used))
    ids = {name: numbers[name] for name in numbers if name in wanted.ids}
    unseen = _check_ids(head, body, ids, source)

    sample = [i for i in body[:SAMPLE_ROWS] if head.widths[i] > 1]
    spare = min((head.widths[i] - max(len(names), head.filled[i]) for i in sample), default=0)
    padded = csv.strip
    if padded is None:
        padded = _is_padded(header, sample[:1], all(name in wanted.stripped for name in numbers), source)
    dialect = rows.dialect._replace(
        padded=padded,
        # Separators at the end of the header or of every row do not count.
        fewest=max((number + 1 for number, name in enumerate(names) if name), default=max(len(names), 1)),
        most=len(names) + max(spare, 0) if len(names) > 1 else 1,
        is_by_spark=bool(_SPARK_FILE.search(source.name)),
        drops_marks=row is None,
    )
    layout = CsvLayout(head.separator, names, line, dialect, numbers, _empty_rows(names, csv, wanted), unseen)
    if row is None:
        return layout
    below = head.used[row] + 1
    return layout._replace(
        header=rows.raw(below - 1).tobytes(),
        top_bytes=int(np.append(rows.starts, rows.stop)[below]) - MARGIN,
        top_lines=int(np.append(rows.lines, rows.line_count)[below]),
    )


def undecodable(csv: Csv) -> str:
    if check_encoding(csv.encoding) == "utf-8":
        return "this is not UTF-8; state the file's encoding, as in " + option("encoding", "cp1252", "Csv")
    return f"this is not {csv.encoding}; state the encoding that the file was saved in"


def _find_columns(
    found: Sequence[str], header_line: int | None, source: Source, csv: Csv, wanted: Wanted
) -> dict[str, int]:
    """The number of each wanted column. An exact name goes before one in another letter case."""
    names = list(found)
    if wanted.required is None:
        names = [name or f"column_{number + 1}" for number, name in enumerate(names)]
    asked = [*(names if wanted.required is None else wanted.required), *wanted.optional]
    exact = {*asked, *wanted.others}
    alike = {loose(name): name for name in set(asked).difference(names, wanted.given)}
    names = [name if name in exact else alike.get(loose(name), name) for name in names]
    numbers = {name: number for number, name in enumerate(names)}
    absent = [name for name in wanted.required or () if name not in numbers]
    if (absent or wanted.required is None) and re.search("[\udc80-\udcff]", "".join(names)):
        raise ParseError(undecodable(csv), source=source.name, line=header_line)
    if absent and (csv.names or header_line):
        remedy = "; if the file has another separator or no header, state " + option("separator", ..., "Csv")
        remedy += " or " + option("names", ..., "Csv")
        raise missing_columns(absent, found, source.name, "" if csv.names else remedy)
    if not csv.names and not header_line and wanted.required:
        reason = (
            f"no line names the column {quoted(wanted.required[0])}, and the file seems to have no header; "
            f"state the names of its {len(names)} columns with "
        )
        raise ParseError(reason + option("names", ..., "Csv"), source=source.name)
    return {name: numbers[name] for name in wanted.among(names, source.name)}


def _is_padded(header: Header, first: list[int], strips_anyway: bool, source: Source) -> bool:
    """By the header, or else by the `first` row if there is one."""
    head = header.head
    if header.row is not None and head.is_padded(header.row):
        return True
    if not first or not head.is_padded(first[0]):
        return False
    if strips_anyway or any(map(NUMBER.fullmatch, head.cells(first[0])[1:])):
        return True
    reason = "a blank follows each separator, and may belong to the cell; state "
    reason += option("strip", True, "Csv") + " to drop such blanks, or " + option("strip", False, "Csv")
    raise ParseError(reason + " to keep them", source=source.name, line=head.line(first[0]))


def _empty_rows(names: Sequence[str], csv: Csv, wanted: Wanted) -> str | None:
    if csv.empty_rows:
        return csv.empty_rows
    if len(names) == 1:
        return "keep"
    has_label = wanted.label is not None and loose(wanted.label) in map(loose, names)
    return "skip" if has_label else None


def _check_ids(head: Head, body: range, numbers: dict[str, int], source: Source) -> list[str]:
    """pandas saves whole numbers with gaps as floats, and `7.0` is another token than `7`.

    Returns the columns that have no value yet to go by.
    """
    unseen = []
    cells_of = functools.cache(head.cells)
    for name, number in numbers.items():
        column = ((row, cell) for row in body for cell in cells_of(row)[number : number + 1])
        filled = ((row, cell) for row, cell in column if cell.lower() not in _NO_VALUE)
        row, first = next(filled, (0, ""))
        if WHOLE_FLOAT.fullmatch(first) and all(WHOLE_FLOAT.fullmatch(cell) for _, cell in filled):
            raise ParseError(FLOAT_IDS, source=source.name, line=head.line(row), column=name, token=first)
        if not first:
            unseen.append(name)
    return unseen
