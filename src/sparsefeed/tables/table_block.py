"""What every format is asked for, and what it gives."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError, nearest, quoted
from sparsefeed.io.splits import WHOLE, Portion
from sparsefeed.runtime.compile import Array

if TYPE_CHECKING:
    from sparsefeed.tables.csv_layout import CsvLayout

BLOCK_BYTES = 4 << 20  # of a file: enough to dwarf the Python that runs for each of its columns

_SHOWN_NAMES = 50


class TableBlock:
    """Consecutive rows of a table.

    `columns` maps each asked name to its cells, and `share` is how much of the input has been seen, or 0
    if that is unknown. `errors` stand for the malformed lines that were left out. `layout` is the
    `CsvLayout` of delimited text, else `None`.
    """

    errors: Sequence[ParseError] = ()
    layout: "CsvLayout | None" = None
    head_starts: Sequence[Callable[[], None]] = ()  # steps of making `columns` that idle threads may do first
    share = 1.0
    source: str | None = None
    first_row = 0
    lines: Array | None = None  # in text, the line of each row from `first_row` on, malformed ones too
    kept: Array | None = None  # which of those rows the block holds
    lines_before: Callable[[], int] = staticmethod(lambda: 0)  # before the split, within which `lines` count

    def __init__(self, columns: dict[str, Cells], rows: int) -> None:
        self.columns = columns
        self.rows = rows

    def __len__(self) -> int:
        return self.rows

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def narrowed(self, portion: Portion) -> "TableBlock":
        """That portion of the rows of a block that is not text."""
        if portion == WHOLE:
            return self
        own = portion.of(self.rows)
        columns = {name: cells[own.start : own.stop] for name, cells in self.columns.items()}
        block = TableBlock(columns, len(own))
        block.first_row = self.first_row + own.start
        return block

    def locate(self, row: int) -> tuple[str | None, int | None, int]:
        """The file, the line on which this row of the block starts, and its number in the whole input."""
        if self.lines is None or self.kept is None:
            return self.source, None, self.first_row + row
        row = int(self.kept[row])
        return self.source, self.lines_before() + int(self.lines[row]), self.first_row + row

    def checked(self, skip: bool) -> Iterator["TableBlock"]:
        """The block with its errors placed or, unless they are skipped, followed by the first."""
        errors = self.errors
        if not skip:
            self.errors = ()
        for error in errors:
            error.source = self.source
            error.row = self.first_row + (error.row or 0)
            if error.line:
                error.line += self.lines_before()
        if self.rows or skip or not errors:
            yield self
        if errors and not skip:
            raise errors[0]


class DeferredBlock(TableBlock):
    """Its columns are made by the thread that first uses them, while others read on."""

    def __init__(self, make: Callable[[], dict[str, Cells]], names: list[str], rows: int) -> None:
        self._make = make
        self._names = names
        self.rows = rows

    @property
    def names(self) -> list[str]:
        return self._names

    def __getattr__(self, attribute: str) -> dict[str, Cells]:
        if attribute != "columns":  # in Python 3.11, a `cached_property` has one lock for all blocks
            raise AttributeError(attribute)
        self.columns = self._make()
        del self._make  # and with these the raw data
        self.head_starts = ()
        return self.columns


class HastyBlock(DeferredBlock):
    """Lines that nobody has looked at yet, read on the bet that all is well.

    If making or using its columns raises a `ParseError`, that says nothing about any row: `checked` has to
    read the lines again.
    """

    def __init__(
        self,
        make: Callable[[], dict[str, Cells]],
        again: Callable[[], TableBlock],
        names: list[str],
        rows: int,
    ) -> None:
        super().__init__(make, names, rows)
        self._again = again

    def checked(self, skip: bool) -> Iterator[TableBlock]:
        block = self._again()
        block.source = self.source
        block.first_row = self.first_row
        block.share = self.share
        block.lines_before = self.lines_before
        yield from block.checked(skip)


class Wanted(NamedTuple):
    """The columns to read."""

    required: Sequence[str] | None  # `None` for all
    optional: Sequence[str]

    def among(self, found: Sequence[str], source: str | None = None) -> list[str]:
        """The names to read of a table that has these."""
        present = set(found)
        if self.required is None:
            names = list(found)
        else:
            if absent := [name for name in self.required if name not in present]:
                raise missing_columns(absent, found, source)
            names = list(dict.fromkeys([*self.required, *filter(present.__contains__, self.optional)]))
            for name in self.optional:
                if name not in present:
                    refuse_other_case(name, present.difference(names), source)
        if len(present) < len(found):
            for name in names:
                if found.count(name) > 1:
                    reason = f"{found.count(name)} columns are called {quoted(name)}; rename all but one"
                    raise ParseError(reason, source=source)
        return names


def no_rows(names: Iterable[str]) -> TableBlock:
    return TableBlock({name: [] for name in names}, 0)


def refuse_other_case(
    name: str, others: Iterable[object], source: str | None = None, row: int | None = None
) -> None:
    """`name` may be absent, but not because one of the columns that nothing reads was meant to be it."""
    for other in others:
        if isinstance(other, str) and other.casefold() == name.casefold():
            reason = (
                f"there is no column {quoted(name)}, but {quoted(other)}; rename it, as letter case counts"
            )
            raise ParseError(reason, source=source, row=row)


def missing_columns(
    absent: Sequence[str], found: Collection[object], source: str | None, remedy: str = ""
) -> ParseError:
    names = list(map(str, found))

    def described(name: str) -> str:
        longer = (other for other in names if other.casefold().startswith(name.casefold()))
        near = nearest(name, names) or next(longer, None)
        return quoted(name) + (f" (did you mean {quoted(near)}?)" if near else "")

    shown = list(map(quoted, names[:_SHOWN_NAMES]))
    if len(names) > _SHOWN_NAMES:
        shown.append("...")
    lacking = " or ".join(map(described, absent[:5]))
    reason = f"there is no column {lacking}; found {', '.join(shown) or 'none'}"
    return ParseError(reason + remedy, source=source)
