"""The one rule for what a Python cell is, and the text that it then stands for.

A cell is judged alone, never by its neighbours. Arrow's and NumPy's own conversions infer one type from
all cells, and would take the 2.5 of `[7, np.float16(2.5)]` for 2, so they are not left to do that.
"""

import contextlib
import enum
import functools
import marshal
import reprlib
import sys
from collections.abc import Callable, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from decimal import Decimal
from types import NoneType
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers, arrow_texts
from sparsefeed.errors import ParseError
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array

Cell: TypeAlias = Any  # whatever a user has put in a list


class Form(enum.IntEnum):
    MISSING = enum.auto()  # None, NaN, and the NA, NaT and masked of pandas and NumPy
    TEXT = enum.auto()
    BYTES = enum.auto()
    INTEGER = enum.auto()
    DIGITS = enum.auto()  # a `Decimal` with no places, as databases give integers that may not fit 64 bits
    FLOAT = enum.auto()  # and any other `Decimal`
    BOOLEAN = enum.auto()
    LIST = enum.auto()
    MAP = enum.auto()
    UNREADABLE = enum.auto()


@dataclass(frozen=True)
class Fieldless:
    """Stands for the field of a cell that can have none. No kind reads it, so its row is a bad one."""

    cell: Cell
    path: str

    def __str__(self) -> str:
        return f"{reprlib.repr(self.cell)} has no field {self.path}"


UNORDERED = (set, frozenset)
LISTS = (list, tuple, range, np.ndarray, ValuesView, pa.Array, pa.ListScalar, *UNORDERED)

_FORMS: dict[tuple[type, ...], Form] = {  # the first match counts
    (NoneType, type(np.ma.masked)): Form.MISSING,
    (str,): Form.TEXT,
    (bytes, bytearray, memoryview): Form.BYTES,
    (bool, np.bool_): Form.BOOLEAN,
    (np.timedelta64,): Form.UNREADABLE,
    (int, np.integer): Form.INTEGER,
    (float, np.floating, Decimal): Form.FLOAT,
    LISTS: Form.LIST,
    (Mapping,): Form.MAP,
}
_BY_VALUE = (float, np.floating, Decimal, np.ndarray, np.datetime64, np.timedelta64, pa.Scalar)
_WHOLE_EXPONENTS = range(76)  # as far as Arrow's decimals go

_FEW_NUMBERS = 128
_FORMAT, _HEADER_BYTES = 2, 5  # in this version of marshal's format, a number is a letter and its bytes
_RECORDS = {
    int: (b"i", np.dtype([("letter", "u1"), ("number", "<i4")])),
    float: (b"g", np.dtype([("letter", "u1"), ("number", "<f8")])),
}


@functools.lru_cache(maxsize=256)
def type_form(kind: type) -> Form:
    """The usual form of a type's cells. `form_of` knows the exceptions, such as NaN."""
    pandas = sys.modules.get("pandas")
    if kind in (type(getattr(pandas, "NA", None)), type(getattr(pandas, "NaT", None))):
        return Form.MISSING
    return next((form for types, form in _FORMS.items() if issubclass(kind, types)), Form.UNREADABLE)


def form_of(cell: Cell) -> Form:
    kind: type = type(cell)
    form = type_form(kind)
    if not isinstance(cell, _BY_VALUE) or form is Form.MISSING:
        return form
    if isinstance(cell, np.ndarray):
        return form if cell.ndim else Form.UNREADABLE
    if isinstance(cell, pa.Scalar):
        return form_of(cell.as_py())
    if not isinstance(cell, Decimal):
        return Form.MISSING if cell != cell else form
    if cell.is_nan():
        return Form.MISSING
    return Form.DIGITS if cell.as_tuple().exponent in _WHOLE_EXPONENTS else form


def type_forms(cells: Sequence[Cell]) -> set[Form]:
    return set(map(type_form, set(map(type, cells))))


def forms_of(cells: Sequence[Cell]) -> set[Form]:
    """The forms that occur. Only cells whose type does not tell are looked at."""
    types = set(map(type, cells))
    unsure = {kind for kind in types if issubclass(kind, _BY_VALUE)}
    forms = set(map(type_form, types - unsure))
    if unsure:
        forms.update(form_of(cell) for cell in cells if type(cell) in unsure)
    return forms


def is_missing(cell: Cell) -> bool:
    return form_of(cell) is Form.MISSING


def map_pairs(cell: Cell) -> list[tuple[Cell, Cell]] | None:
    """The entries of a map, or of a list of pairs, which is how pandas gives one. Else `None`."""
    if isinstance(cell, list) or (isinstance(cell, np.ndarray) and cell.ndim):
        may_be_pairs = len(cell) and isinstance(cell[0], tuple)
        if may_be_pairs and all(isinstance(pair, tuple) and len(pair) == 2 for pair in cell):
            return list(cell)
        return None
    return list(cell.items()) if isinstance(cell, Mapping) else None


def text_of(cell: Cell) -> bytes | None:
    """What a single cell is hashed as, or `None` if it is missing. One with no one spelling is refused."""
    if isinstance(cell, pa.Scalar):
        cell = cell.as_py()
    form = form_of(cell)
    if form is Form.TEXT:
        try:
            return str.encode(cell)
        except UnicodeEncodeError:
            reason = "this text holds a lone surrogate; decode its source with the right encoding"
            raise ParseError(reason, token=cell) from None
    if form is Form.INTEGER or form is Form.DIGITS:
        return b"%d" % int(cell)
    if form is Form.BYTES:
        return bytes(cell)
    if form is Form.MISSING:
        return None
    if isinstance(cell, Fieldless):
        raise ParseError("this is no struct, dict or JSON object; correct it", token=str(cell))
    raise ParseError(not_text(type(cell).__name__), token=str(cell))


def number_text(cell: Cell) -> bytes | None:
    """Text that reads as the very same number. A cell that is no number is left to the parser to refuse."""
    if isinstance(cell, pa.Scalar):
        cell = cell.as_py()
    form = form_of(cell)
    if form in (Form.MISSING, Form.BYTES, Form.INTEGER):
        return text_of(cell)
    if form is Form.BOOLEAN or (form is Form.FLOAT and not isinstance(cell, Decimal)):
        cell = Decimal(float(cell))
    return str.encode(cell if form is Form.TEXT else str(cell), errors="backslashreplace")


def not_text(kind: str) -> str:
    """Why floats, booleans and dates are refused, and the remedy."""
    reason = f"a value of type {kind} has no one spelling as text; "
    reason += "convert the column to text or integers first"
    if "float" in kind or kind == "double":
        reason += (
            " (7.0 would not hash as 7; ids that became floats have lost digits if they are long, so read "
            "them again as integers: in pandas as 'Int64', or with dtype_backend='numpy_nullable')"
        )
    if "float" in kind or kind in ("double", "bool"):
        reason += "; a feature with " + option("dtype", "int64") + " reads whole numbers"
    return reason


def arrow_bytes(cells: list[Cell], spell: Callable[[Cell], bytes | None] = text_of) -> pa.Array:
    """Single cells as large binary, one at a time."""
    texts: list[bytes | None] = []
    try:
        for cell in cells:
            texts.append(spell(cell))
    except ParseError as error:
        error.row = len(texts)
        raise
    offsets = np.cumsum([0, *(len(text or b"") for text in texts)], dtype=np.int64)
    valid = np.array([text is not None for text in texts], bool)
    return arrow_texts(offsets, b"".join(filter(None, texts)), valid, binary=True)


def arrow_integers(cells: list[Cell]) -> pa.Array | None:
    """Cells that are all integers within int64, or missing. Else `None`."""
    if not cells or form_of(cells[0]) not in (Form.INTEGER, Form.MISSING):
        return None
    if (integers := python_integers(cells)) is not None:
        return arrow_numbers(integers)
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if set(map(type, cells)) <= {int, float, NoneType}:  # integers only if each float is NaN
            array = pa.array(cells, from_pandas=True)
            return array if array.type == pa.int64() else None
        if forms_of(cells) <= {Form.INTEGER, Form.MISSING}:
            return pa.array(cells, pa.int64(), from_pandas=True)
    return None


def python_integers(cells: list[Cell]) -> Array | None:
    """Cells that are all `int` within int64. Else `None`."""
    if not cells or type(cells[0]) is not int:
        return None
    if len(cells) > _FEW_NUMBERS and set(map(type, cells[:_FEW_NUMBERS])) != {int}:  # spares two passes
        return None
    if (integers := uniform_numbers(cells)) is not None:
        return integers
    try:
        return np.array(cells, np.int64) if set(map(type, cells)) == {int} else None
    except OverflowError:
        return None


def uniform_numbers(cells: list[Cell]) -> Array | None:
    """Many cells that are all `float`, or all `int` of up to 32 bits. Else `None`.

    `marshal` tells each cell's exact type and copies its value in a fraction of the time that NumPy or
    Arrow take, and both of those would also take a boolean for a number.
    """
    kind = type(cells[0]) if len(cells) > _FEW_NUMBERS else NoneType
    if kind not in _RECORDS or (kind is int and abs(cells[0]) >> 31):
        return None
    letter, record = _RECORDS[kind]
    try:
        data = marshal.dumps(cells, _FORMAT)
    except ValueError:  # some cell is of a type that it does not know
        return None
    if data[_HEADER_BYTES :: record.itemsize] != letter * len(cells):
        return None
    return np.frombuffer(data, record, len(cells), _HEADER_BYTES)["number"].copy()
