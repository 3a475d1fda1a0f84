"""Every kind of column that users bring, as Arrow."""

import contextlib
import sys
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.errors import BadType, ParseError
from sparsefeed.kernels.text.fixed_width import arrow_text
from sparsefeed.sparse.checks import Shape

LISTS = (list, tuple, np.ndarray)  # the cells that hold several items
_NUMBERS = frozenset(map(np.dtype, "bBhHiIqQfd"))
_FEW_TEXTS = 512  # so many are quicker as a list


def as_arrow(column: Any) -> tuple[pa.ChunkedArray, Shape]:
    """The column's cells in row-major order, and its shape. Arrow-backed input is not copied."""
    cells, shape = flat_cells(column)
    return flat_cells(from_objects(cells))[0] if isinstance(cells, list) else cells, shape


def flat_cells(column: Any) -> tuple[list[Any] | pa.ChunkedArray, Shape]:
    """As `as_arrow`, but Python objects stay in a list, since there are quicker ways to read their text."""
    if isinstance(column, list | tuple | range):
        return column if type(column) is list else list(column), (len(column),)
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    elif is_from(column, "polars", "Series"):  # asked early, since it is slow to say what it lacks
        if str(column.dtype) in ("Object", "Int128", "UInt128"):  # Polars' own, not Arrow's
            return flat_cells(column.to_list())
        column = pa.chunked_array(column)
    elif is_from(column, "pandas", "Series", "Index", "Categorical") or hasattr(column, "__arrow_array__"):
        if column.dtype == object:
            return column.tolist(), (len(column),)
        try:
            return flat_cells(pa.array(column, from_pandas=True))
        except pa.ArrowException:  # sparse columns, and categories of mixed types
            return flat_cells(np.asarray(column))
    elif hasattr(column, "columns") and hasattr(column, "shape"):  # a table, as a matrix of its cells
        return flat_cells(np.asarray(column))
    elif hasattr(column, "__arrow_c_stream__") and not isinstance(column, pa.ChunkedArray):
        column = pa.chunked_array(column)
    elif hasattr(column, "__arrow_c_array__"):
        column = pa.chunked_array([pa.array(column)])
    if isinstance(column, pa.ChunkedArray):
        return column, (len(column),)
    if not hasattr(column, "__array__"):
        raise BadType(
            f"a column is a list, a NumPy or Arrow array, or a pandas or Polars series, not a "
            f"{type(column).__name__}; pass list(column), or [cell] for a single cell"
        )
    array = column if np.ma.isMaskedArray(column) else np.asarray(column)
    flat = array.reshape(-1)
    is_fixed = array.dtype.kind in "SU" and not np.ma.isMaskedArray(flat)
    if is_fixed and len(flat) > _FEW_TEXTS and (texts := arrow_text(flat)) is not None:
        return pa.chunked_array([texts]), array.shape
    if (texts := variable_text(flat)) is not None:
        return pa.chunked_array([texts]), array.shape
    if array.dtype.kind in "OUST":
        return flat.tolist(), array.shape
    native = flat.astype(flat.dtype.newbyteorder("="), copy=False)
    is_number = type(native) is np.ndarray and native.dtype in _NUMBERS
    if is_number and (native.dtype.kind != "f" or not np.isnan(native).any()):  # Arrow is slow to see that
        return pa.chunked_array([arrow_numbers(np.ascontiguousarray(native))]), array.shape
    return pa.chunked_array([pa.array(native, from_pandas=True)]), array.shape


def variable_text(array: np.ndarray) -> pa.Array | None:
    """The cells of a `StringDType` array, if they are many, none can be missing and Arrow can read them."""
    is_plain = array.dtype.kind == "T" and type(array) is np.ndarray and not hasattr(array.dtype, "na_object")
    if is_plain and array.size > _FEW_TEXTS:
        with contextlib.suppress(pa.ArrowException):  # older versions cannot
            texts = pa.array(array.ravel())
            return texts if isinstance(texts, pa.Array) else None  # Arrow cuts text at 2 GiB
    return None


def from_objects(cells: list[Any]) -> pa.Array | pa.ChunkedArray:
    """Python objects as Arrow, with NaN as null. Where text, integers and lists mix, all become text."""
    with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError, TypeError):
        array = pa.array(cells, from_pandas=True)
        kinds = set(map(type, cells)) if pa.types.is_integer(array.type) else ()  # Arrow takes any __int__
        if all(issubclass(kind, int | np.integer | float | NoneType) for kind in kinds):
            return array
    return objects_as_text(cells)


def objects_as_text(cells: list[Any]) -> pa.Array:
    """Text, integers and lists of them as bytes, or as lists of bytes if any cell is a list."""
    if any(isinstance(cell, LISTS) for cell in cells):
        texts = [list(_texts(cell, row)) for row, cell in enumerate(cells)]
        return pa.array(texts, pa.large_list(pa.large_binary()))
    return pa.array([next(_texts(cell, row)) for row, cell in enumerate(cells)], pa.large_binary())


def is_from(value: Any, module: str, *kinds: str) -> bool:
    """Whether it is of one of these classes of a library, which is not imported just to ask."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, kind, ()) for kind in kinds))


def is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    return cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None)


def is_whole_decimal(cell: Any) -> bool:
    """As databases give integers that may not fit 64 bits."""
    return isinstance(cell, Decimal) and cell.as_tuple().exponent == 0


def not_text(kind: Any) -> str:
    """Why floats, booleans and dates are refused, and the remedy."""
    reason = (
        f"a value of type {kind} has no one spelling as text; convert the column to text or integers first"
    )
    if "float" in str(kind) or str(kind) == "double":
        reason += (
            " (7.0 would not hash as 7; ids that became floats have lost digits if they are long, so read "
            "them again as integers: in pandas as 'Int64', or with dtype_backend='numpy_nullable')"
        )
    return reason


def _texts(cell: Any, row: int) -> Any:
    """The bytes of a cell, or of each item in it."""
    if isinstance(cell, LISTS):
        for item in cell:
            yield from _texts(item, row)
    elif isinstance(cell, str):
        try:
            yield cell.encode()
        except UnicodeEncodeError:
            reason = "this text holds a lone surrogate; decode its source with the right encoding"
            raise ParseError(reason, row=row, token=cell) from None
    elif isinstance(cell, bytes | bytearray):
        yield bytes(cell)
    elif isinstance(cell, int | np.integer) and not isinstance(cell, bool | np.timedelta64):
        yield b"%d" % cell
    elif is_whole_decimal(cell):
        yield b"%d" % int(cell)
    elif is_missing(cell):
        yield None
    else:
        raise ParseError(not_text(type(cell).__name__), row=row, token=str(cell))


def nested_lists_as_axes(column: Any) -> Any:
    """For operations that take a tensor of texts: nested Python lists are its axes."""
    if not isinstance(column, list | tuple) or not column or not isinstance(column[0], list | tuple):
        return column
    array = np.array(column, dtype=object)
    if any(isinstance(cell, LISTS) for cell in array.flat):
        raise ValueError("nested lists stand for axes here, so they must be equally long; flatten them")
    return array
