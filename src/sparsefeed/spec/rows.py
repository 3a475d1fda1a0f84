"""The rows that one thread works on at a time."""

from collections.abc import Callable
from typing import Any, TypeVar

import pyarrow as pa

from sparsefeed.columns.damage import intact
from sparsefeed.columns.text import Block
from sparsefeed.errors import ParseError
from sparsefeed.kernels.compile import Array
from sparsefeed.sparse.values import arrow_numbers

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


def without_views(array: pa.Array) -> pa.Array:
    """Arrow cannot take rows of string views, which Polars gives."""
    return array.cast(_without_views(array.type)) if "_view" in str(array.type) else array


def _without_views(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type))
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)
