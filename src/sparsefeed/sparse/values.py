"""What entries can hold: nothing (all ones), NumPy numbers, or Arrow text."""

import math
from numbers import Complex, Integral
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from sparsefeed.arrow.building import TEXT_TYPES, arrow_numbers, joined_text
from sparsefeed.arrow.unwrapping import plain
from sparsefeed.arrow.validation import intact
from sparsefeed.errors import BadType
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array

Values: TypeAlias = Any  # None, a NumPy array or an Arrow array
Scalar: TypeAlias = Any  # a number of Python's or NumPy's, of any type

ONE = np.ones(1, np.float32)  # to kernels, the values of a tensor that has none
NUMBER_TYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefdFD"))


def is_text(values: Values) -> bool:
    return isinstance(values, pa.Array)


def number_type(name: str, dtype: DTypeLike) -> np.dtype:
    """`dtype` in native byte order, which must be one that entries can have."""
    native = np.dtype(dtype)
    native = native if native.isnative else native.newbyteorder()
    if native not in NUMBER_TYPES:
        raise BadType(f"{name} must be booleans, integers or floats of up to 64 bits, got {native}")
    return native


def as_values(values: Values) -> Values:
    """A user's values in the form that the container stores."""
    if values is None:
        return None
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if np.ma.is_masked(values):
            raise ValueError("values must not be masked; leave those entries out")
        are_texts = isinstance(values, list | tuple) and values and isinstance(values[0], str | bytes)
        array = np.asarray(values, object if are_texts else None)
        if array.ndim != 1:
            raise ValueError(f"values must have one axis, got shape {array.shape}")
        if array.dtype.kind not in "OSTU":
            return np.require(array, number_type("values", array.dtype), ["C", "A"])
        values = pa.array(array.tolist(), None if len(array) else pa.string())
    values.validate(full=True)
    if values.null_count:
        raise ValueError("values must not be null; leave those entries out")
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    if pa.types.is_dictionary(values.type):
        return as_values(pa.chunked_array(map(plain, chunks or [pa.nulls(0, values.type)])))
    if values.type in TEXT_TYPES:
        return joined_text(chunks, values.type)
    if not pa.types.is_primitive(values.type):
        raise BadType(f"values must be numbers or text, got {values.type}")
    return as_values(values.to_numpy(zero_copy_only=False))


def take(values: Values, positions: Array) -> Values:
    if not is_text(values):
        return None if values is None else values.take(positions)
    # Arrow trusts an array's offsets. For a few texts, checking all would take far longer than the copy.
    used = positions if 8 * len(positions) < len(values) else None
    values.validate()
    taken = intact(values, used).take(arrow_numbers(positions))
    taken.validate(full=True)
    return taken


def exactly(name: str, value: object, dtype: np.dtype) -> Scalar:
    """The argument `name` as a number of this type. Only floats are rounded."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Complex) or (isinstance(value, complex) and dtype.kind != "c"):
        raise BadType(option(name) + f" must be a number, since the values are {dtype}, got {value!r}")
    number: Scalar = value
    try:
        if dtype.kind in "biu":
            result = dtype.type(int(number))
            if int(result) == number:
                return result
        else:
            with np.errstate(over="ignore"):
                return dtype.type(_for_rounding(number, dtype))
    except (OverflowError, ValueError):
        pass
    remedy = "change it, or convert the values with astype"
    raise ValueError(option(name, value) + f" does not fit in {dtype}; {remedy}")


def _for_rounding(number: Scalar, dtype: np.dtype) -> Scalar:
    """NumPy would round an integer to float64 and then to float32. A sticky last bit makes that harmless."""
    if not isinstance(number, Integral) or dtype != np.float32:
        return number
    size = abs(int(number))
    excess = max(size.bit_length() - 53, 0)
    sticky = size % (1 << excess) != 0
    return math.copysign((size >> excess | sticky) << excess, int(number))
