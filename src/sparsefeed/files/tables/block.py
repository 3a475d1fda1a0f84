"""What every format is asked for, and what it gives."""

import difflib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sparsefeed.columns.blocks import Cells
from sparsefeed.errors import ParseError, quoted

_SHOWN_NAMES = 50


class TableBlock:
    """Consecutive rows of a table.

    `columns` maps each asked name to its cells, and `share` is how much of the input has been seen, or 0
    if that is unknown. `errors` stand for the malformed lines that were left out. `layout` is the
    `csv_layout.Layout` of delimited text, else `None`.
    """

    errors: Sequence[ParseError] = ()
    layout: Any = None
    source: str | None = None
    lines: Any = None  # of each row, in text files
    first_row = 0
    share = 1.0

    def __init__(self, columns: dict[str, Cells], rows: int) -> None:
        self.columns, self.rows = columns, rows

    def __len__(self) -> int:
        return self.rows

    def locate(self, row: int) -> tuple[str | None, int | None, int]:
        """The file, the line on which this row of the block starts, and its number in the whole input."""
        return self.source, None if self.lines is None else int(self.lines[row]), self.first_row + row


class Wanted(NamedTuple):
    """The columns to read, and of which rows."""

    required: Sequence[str] | None  # `None` for all
    optional: Sequence[str]
    shard: tuple[int, int]

    def among(self, found: Sequence[str], source: str | None = None) -> list[str]:
        """The names to read of a table that has these."""
        present = set(found)
        if self.required is None:
            names = list(found)
        else:
            if absent := [name for name in self.required if name not in present]:
                raise missing_columns(absent, found, source)
            names = [*self.required, *(name for name in self.optional if name in present)]
        if len(present) < len(found):
            for name in names:
                if found.count(name) > 1:
                    reason = f"{found.count(name)} columns are called {quoted(name)}; rename all but one"
                    raise ParseError(reason, source=source, column=name)
        return names

    def part(self, rows: int, turn: int = 0) -> tuple[int, int]:
        """This reader's range of so many rows. The readers take turns, so that remainders even out."""
        number, count = self.shard
        number = (number + turn) % count
        return rows * number // count, rows * (number + 1) // count


def missing_columns(
    absent: Sequence[str], found: Collection[Any], source: str | None, remedy: str = ""
) -> ParseError:
    names = {str(name).casefold(): str(name) for name in found}

    def described(name: str) -> str:
        near = difflib.get_close_matches(name.casefold(), names, 1)
        near = near or [other for other in names if other.startswith(f"{name.casefold()}:")]
        return quoted(name) + (f" (did you mean {quoted(names[near[0]])}?)" if near else "")

    shown = [quoted(str(name)) for name in found][:_SHOWN_NAMES] + ["..."] * (len(found) > _SHOWN_NAMES)
    reason = (
        f"there is no column {' or '.join(map(described, absent[:5]))}; found {', '.join(shown) or 'none'}"
    )
    return ParseError(reason + remedy, source=source)
