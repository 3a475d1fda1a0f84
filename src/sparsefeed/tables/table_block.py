"""What every format is asked for, and what it gives."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError, nearest, quoted

BLOCK_BYTES = 4 << 20  # of a file: enough to dwarf the Python that runs for each of its columns

_SHOWN_NAMES = 50


class TableBlock:
    """Consecutive rows of a table.

    `columns` maps each asked name to its cells, and `share` is how much of the input has been seen, or 0
    if that is unknown. `errors` stand for the malformed lines that were left out. `layout` is the
    `CsvLayout` of delimited text, else `None`.
    """

    errors: Sequence[ParseError] = ()
    layout: Any = None
    head_starts: Sequence[Callable[[], None]] = ()  # parts of making `columns` that idle threads may do first
    share = 1.0
    source: str | None = None
    first_row = 0
    lines: Any = None  # in text, the line of each row from `first_row` on, malformed ones too
    kept: Any = None  # which of those rows the block holds

    def __init__(self, columns: dict[str, Cells], rows: int) -> None:
        self.columns, self.rows = columns, rows

    def __len__(self) -> int:
        return self.rows

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def locate(self, row: int) -> tuple[str | None, int | None, int]:
        """The file, the line on which this row of the block starts, and its number in the whole input."""
        if self.lines is None:
            return self.source, None, self.first_row + row
        row = int(self.kept[row])
        return self.source, int(self.lines[row]), self.first_row + row

    def checked(self, skip: bool) -> Iterator["TableBlock"]:
        """The block with its errors placed or, unless they are skipped, followed by the first."""
        errors, self.errors = self.errors, self.errors if skip else ()
        for error in errors:
            error.source, error.row = self.source, self.first_row + (error.row or 0)
        if self.rows or skip or not errors:
            yield self
        if errors and not skip:
            raise errors[0]


class DeferredBlock(TableBlock):
    """Its columns are made by the thread that first uses them, while others read on."""

    def __init__(self, make: Callable[[], dict[str, Cells]], names: list[str], rows: int) -> None:
        self._make, self._names, self.rows = make, names, rows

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
        block.source, block.first_row, block.share = self.source, self.first_row, self.share
        yield from block.checked(skip)


class Wanted(NamedTuple):
    """The columns to read, and which of the rows: from `start / whole` of them to `stop / whole`."""

    required: Sequence[str] | None  # `None` for all
    optional: Sequence[str]
    start: int = 0
    stop: int = 1
    whole: int = 1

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

    def part(self, rows: int) -> range:
        return range(rows * self.start // self.whole, rows * self.stop // self.whole)


def refuse_other_case(
    name: str, others: Iterable[Any], source: str | None = None, row: int | None = None
) -> None:
    """`name` may be absent, but not because one of the columns that nothing reads was meant to be it."""
    for other in others:
        if isinstance(other, str) and other.casefold() == name.casefold():
            reason = (
                f"there is no column {quoted(name)}, but {quoted(other)}; rename it, as letter case counts"
            )
            raise ParseError(reason, source=source, row=row)


def missing_columns(
    absent: Sequence[str], found: Collection[Any], source: str | None, remedy: str = ""
) -> ParseError:
    names = list(map(str, found))

    def described(name: str) -> str:
        longer = (other for other in names if other.casefold().startswith(name.casefold()))
        near = nearest(name, names) or next(longer, None)
        return quoted(name) + (f" (did you mean {quoted(near)}?)" if near else "")

    shown = list(map(quoted, names[:_SHOWN_NAMES])) + ["..."] * (len(found) > _SHOWN_NAMES)
    reason = (
        f"there is no column {' or '.join(map(described, absent[:5]))}; found {', '.join(shown) or 'none'}"
    )
    return ParseError(reason + remedy, source=source)
