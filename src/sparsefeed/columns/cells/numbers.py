"""A block of cells as numbers, whether it holds numbers or their text."""

import math
from array import array as packed
from decimal import Decimal
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import stored_numbers, validity
from sparsefeed.arrow.unwrapping import plain
from sparsefeed.columns.cells.containers import is_missing
from sparsefeed.columns.cells.number_lists import uniform_numbers
from sparsefeed.columns.cells.text import Block, cell_spans
from sparsefeed.kernels.numbers.number_parser import read_numbers
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.kernels.text.tokenizer import may_hold_blanks
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty

_PLAIN_TYPES = {float, int, bool, NoneType}
_EXACT = 2**53
_NO_ROWS = np.empty(0, int)
_FEW_CELLS = 64  # a loop over so many is quicker than a call of NumPy


class Numbers(NamedTuple):
    values: Array
    present: Array | None  # false for null, NaN and blank cells; `None` if there are none
    bad: Array  # the rows that hold no number of the type


def cell_floats(block: Block, dtype: np.dtype, decimal: str = ".") -> tuple[Array, Array]:
    """A new array with NaN for missing cells, and the rows that hold no number."""
    if not isinstance(block, list) and pa.types.is_floating(block.type) and not block.null_count:
        values = _cast(stored_numbers(block), dtype)
        if math.isnan(values.max(initial=0)):  # a NaN's sign and payload must not come through
            np.putmask(values, values != values, np.nan)
        return values, _NO_ROWS
    values, present, bad = cell_numbers(block, dtype, decimal)
    return values if present is None else np.where(present, values, np.nan), bad


def cell_numbers(block: Block, dtype: np.dtype, decimal: str = ".") -> Numbers:
    if isinstance(block, list):
        if dtype.kind == "f" and (floats := python_floats(block, dtype)) is not None:
            return _converted(floats, None, dtype)
        if set(map(type, block)) <= {float}:
            return _converted(np.array(block, np.float64), None, dtype)
        if decimal != ".":  # only files have one, and their cells are text
            return _parsed(block, dtype, decimal)
        return _parsed([_as_text(cell) for cell in block], dtype)
    array = plain(block)
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int8())
    if pa.types.is_decimal(array.type):
        if dtype.kind == "f" and (floats := _decimal_floats(array, dtype)) is not None:
            return _converted(floats, validity(array) if array.null_count else None, dtype)
        array = array.cast(pa.string())
    if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        return _parsed(array, dtype, decimal)
    return _converted(stored_numbers(array), validity(array) if array.null_count else None, dtype)


def python_floats(cells: list[Any], dtype: np.dtype) -> Array | None:
    """Python's numbers as floats, with NaN for `None`. If some cell needs more care, `None`."""
    if (numbers := uniform_numbers(cells)) is not None:
        return _cast(numbers, dtype)
    types = set(map(type, cells))
    if not types <= _PLAIN_TYPES:
        return None
    if NoneType in types:
        cells = [math.nan if cell is None else cell for cell in cells]
    try:
        floats = np.frombuffer(
            packed(dtype.char, cells), dtype
        )  # unlike NumPy, it overflows without a warning
    except OverflowError:
        return None
    if int in types and (len(cells) < _FEW_CELLS or (np.abs(floats) >= _EXACT).any()):
        for cell in cells:
            if type(cell) is int and not -_EXACT <= cell <= _EXACT:  # it would be rounded twice
                return None
    return floats


def _decimal_floats(array: pa.Array, dtype: np.dtype) -> Array | None:
    """One division of exact operands is correctly rounded. `None` leaves the decimals to their text."""
    if array.type.byte_width != 16 or not 0 <= array.type.scale <= 22 or not len(array):
        return None
    low, high = (
        np.frombuffer(array.buffers()[1], np.int64, 2 * len(array), 16 * array.offset).reshape(-1, 2).T
    )
    if (high != low >> 63).any() or low.min() < -_EXACT or low.max() > _EXACT:
        return None
    floats = low / float(10**array.type.scale)
    is_tie = dtype.itemsize == 4 and (floats.view(np.int64) & (1 << 29) - 1 == 1 << 28).any()
    return None if is_tie else floats  # narrowing a tie between two float32 would round twice


def _as_text(cell: Any) -> str:
    """Text that reads as the very same number."""
    if is_missing(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return str(Decimal(float(cell)))
    if isinstance(cell, bool | np.bool_):
        return str(int(cell))
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def with_points(texts: Spans, decimal: str) -> Spans:
    """Numbers with this decimal mark, as the parser reads them. A point in them becomes a fault."""
    if decimal == ".":
        return texts
    swapped = texts.text.tobytes().translate(bytes.maketrans(f"{decimal}.".encode(), f".{decimal}".encode()))
    return texts._replace(text=np.frombuffer(swapped, np.uint8))


def _parsed(block: Block, dtype: np.dtype, decimal: str = ".") -> Numbers:
    cells = cell_spans(block, "a number")
    ranks, texts = (cells.trimmed() if may_hold_blanks(cells.text) else cells).without_empty()
    values, bad = read_numbers(with_points(texts, decimal), dtype)
    if texts.size == len(block):
        return Numbers(values, None, bad)
    present = ranks[:-1] != ranks[1:]
    rows, spread = present.nonzero()[0], np.zeros(len(block), dtype)
    spread[rows] = values
    return Numbers(spread, present, rows[bad])


def _converted(stored: Array, present: Array | None, dtype: np.dtype) -> Numbers:
    if stored.dtype.kind == "f" and (nan := np.isnan(stored)).any():
        present = ~nan if present is None else present & ~nan
    values = _cast(stored, dtype)
    if dtype.kind == "f":
        return Numbers(values, present, _NO_ROWS)
    with np.errstate(all="ignore"):
        wrong = values != stored
        if stored.dtype.kind == "f":  # some processors make 2**63 the int64 below it, which compares equal
            wrong |= stored >= np.float64(2**63)
    return Numbers(values, present, (wrong if present is None else wrong & present).nonzero()[0])


def _cast(stored: Array, dtype: np.dtype) -> Array:
    values = empty(len(stored), dtype)
    with np.errstate(all="ignore"):
        values[:] = stored
    return values
