"""Python lists of numbers as arrays."""

import marshal
from typing import Any

import numpy as np

from sparsefeed.runtime.compile import Array

_FEW_CELLS = 128
_FORMAT, _HEADER_BYTES = 2, 5  # in this version of marshal's format, a number is a letter and its bytes
_RECORDS = {
    int: (b"i", np.dtype([("letter", "u1"), ("number", "<i4")])),
    float: (b"g", np.dtype([("letter", "u1"), ("number", "<f8")])),
}


def uniform_numbers(cells: list[Any]) -> Array | None:
    """Many cells that are all `float`, or all `int` of up to 32 bits. Else `None`.

    `marshal` tells each cell's exact type and copies its value in a fraction of the time that NumPy or
    Arrow take, and both of those would also take a boolean for a number.
    """
    if len(cells) <= _FEW_CELLS or type(first := cells[0]) not in _RECORDS:
        return None
    if type(first) is int and abs(first) >> 31:
        return None
    letter, record = _RECORDS[type(first)]
    try:
        data = marshal.dumps(cells, _FORMAT)
    except ValueError:  # some cell is of a type that it does not know
        return None
    if data[_HEADER_BYTES :: record.itemsize] != letter * len(cells):
        return None
    return np.frombuffer(data, record, len(cells), _HEADER_BYTES)["number"].copy()
