"""The rows that one thread works on at a time."""

from collections.abc import Callable
from typing import Any, TypeVar

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.arrow.unwrapping import without_views
from sparsefeed.arrow.validation import intact
from sparsefeed.columns.cells.text import Block
from sparsefeed.errors import ParseError
from sparsefeed.runtime.compile import Array

Result = TypeVar("Result")


class WrongType(ParseError):
    """The fault of a whole column, which no skipping of rows can mend."""


class Rows:
    """A block of each column. `decimal` is the decimal mark of numbers in text."""

    __slots__ = ("columns", "decimal", "shared", "size")

    def __init__(self, columns: dict[str, Block], size: int, decimal: str = ".") -> None:
        self.columns, self.size, self.decimal = columns, size, decimal
        self.shared: dict[Any, Any] = {}  # results that several features need

    def read(self, column: str | None, work: Callable[..., Result], *more: Any) -> Result:
        """`work(block, *more)`, with the column's name in any error."""
        assert column is not None
        try:
            return work(self.columns[column], *more)
        except ParseError as error:
            error.column = column
            raise
        except TypeError as error:
            raise WrongType(str(error), column=column) from None

    def take(self, numbers: Array) -> "Rows":
        columns = {name: take(block, numbers) for name, block in self.columns.items()}
        return Rows(columns, len(numbers), self.decimal)

    def __getitem__(self, rows: slice) -> "Rows":
        columns = {name: block[rows] for name, block in self.columns.items()}
        return Rows(columns, len(range(self.size)[rows]), self.decimal)


def take(block: Block, numbers: Array) -> Block:
    if isinstance(block, list):
        return [block[number] for number in numbers.tolist()]
    return without_views(intact(block)).take(arrow_numbers(numbers))
