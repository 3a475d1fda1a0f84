"""The rows that one thread works on at a time."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.arrow.unwrapping import without_views
from sparsefeed.arrow.validation import intact
from sparsefeed.columns.cells.text import Block
from sparsefeed.errors import BadType, ParseError
from sparsefeed.runtime.compile import Array
from sparsefeed.sparse.container import Sparse

Result = TypeVar("Result")
Owner = TypeVar("Owner")


class WrongType(ParseError):
    """The fault of a whole column, which no skipping of rows can mend."""


class Rows:
    """A block of each column. `decimal` is the decimal mark of numbers in text."""

    __slots__ = ("columns", "decimal", "results", "size")

    def __init__(self, columns: dict[str, Block], size: int, decimal: str = ".") -> None:
        self.columns = columns
        self.size = size
        self.decimal = decimal
        self.results: dict[object, Any] = {}  # of the encoders' `shared` methods

    def read(self, column: str, work: Callable[..., Result], *more: object) -> Result:
        """`work(block, *more)`, with the column's name in any error."""
        try:
            return work(self.columns[column], *more)
        except ParseError as error:
            error.column = column
            raise
        except BadType as error:
            raise WrongType(error.args[0], column=column) from None

    def keys(self, columns: Collection[str], work: Callable[["Rows"], Sparse]) -> Sparse:
        """`work(self)`, which reads only these columns. Where all rows share those, one row will do."""
        return work(self)

    def take(self, numbers: Array) -> "Rows":
        columns = {name: take(block, numbers) for name, block in self.columns.items()}
        return Rows(columns, len(numbers), self.decimal)

    def __getitem__(self, rows: slice) -> "Rows":
        columns = {name: block[rows] for name, block in self.columns.items()}
        return Rows(columns, len(range(self.size)[rows]), self.decimal)


def shared(method: Callable[[Owner, Rows], Result]) -> Callable[[Owner, Rows], Result]:
    """An encoder's method that runs once for some rows, however many features need its result."""

    def once(owner: Owner, rows: Rows) -> Result:
        key = method, owner
        if key not in rows.results:
            rows.results[key] = method(owner, rows)
        return rows.results[key]

    return once


def take(block: Block, numbers: Array) -> Block:
    if isinstance(block, list):
        return [block[number] for number in numbers.tolist()]
    return without_views(intact(block)).take(arrow_numbers(numbers))
