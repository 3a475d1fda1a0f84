"""What entries can hold: nothing (all ones), NumPy numbers, or Arrow text."""

import math
from numbers import Complex, Integral
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import TEXT_TYPES, arrow_numbers, joined_text
from sparsefeed.errors import BadType
from sparsefeed.runtime.compile import Array

Values = Any  # None, a NumPy array or an Arrow array

ONE = np.ones(1, np.float32)  # to kernels, the values of a tensor that has none
NUMBER_TYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefdFD"))


def is_text(values: Values) -> bool:
    return isinstance(values, pa.Array)


def number_type(name: str, dtype: Any) -> np.dtype:
    """`dtype` in native byte order, which must be one that entries can have."""
    native = np.dtype(dtype)
    native = native if native.isnative else native.newbyteorder()
    if native not in NUMBER_TYPES:
        raise BadType(f"{name} must be booleans, integers or floats of up to 64 bits, got {native}")
    return native


def as_values(values: Any) -> Values:
    """A user's values in the form that the container stores."""
    if values is None:
        return None
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if np.ma.is_masked(values):
            raise ValueError("values must not be masked; leave those entries out")
        listed = isinstance(values, list | tuple) and values and isinstance(values[0], str | bytes)
        array = np.asarray(values, object if listed else None)
        if array.ndim != 1:
            raise ValueError(f"values must have one axis, got shape {array.shape}")
        if array.dtype.kind not in "OSTU":
            return np.require(array, number_type("values", array.dtype), ["C", "A"])
        values = pa.array(array.tolist(), None if len(array) else pa.string())
    values.validate(full=True)
    if values.null_count:
        raise ValueError("values must not be null; leave those entries out")
    if pa.types.is_dictionary(values.type):
        return as_values(values.cast(values.type.value_type))
    if values.type in TEXT_TYPES:
        return joined_text(values.chunks if isinstance(values, pa.ChunkedArray) else [values], values.type)
    if not pa.types.is_primitive(values.type):
        raise BadType(f"values must be numbers or text, got {values.type}")
    return as_values(values.to_numpy(zero_copy_only=False))


def take(values: Values, positions: Array) -> Values:
    if values is None or not is_text(values):
        return None if values is None else values.take(positions)
    # Arrow trusts an array's offsets. For a few texts, checking all would take far longer than the copy.
    is_few = 8 * len(positions) < len(values) and _lie_inside(values, positions)
    values.validate(full=not is_few)
    taken = values.take(arrow_numbers(positions))
    taken.validate(full=is_few)
    return taken


def _lie_inside(texts: Any, positions: Array) -> bool:
    if texts.type in (pa.string_view(), pa.binary_view()):
        return False
    _, stored, data = texts.buffers()
    dtype = np.dtype(np.int64 if TEXT_TYPES[texts.type] == texts.type else np.int32)
    offsets = np.frombuffer(stored, dtype, len(texts) + 1, texts.offset * dtype.itemsize)
    starts, ends = offsets[:-1].take(positions), offsets[1:].take(positions)
    return bool(((starts >= 0) & (starts <= ends) & (ends <= len(data or b""))).all())


def exactly(name: str, value: Any, dtype: np.dtype) -> Any:
    """The argument `name` as a number of this type. Only floats are rounded."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Complex) or (isinstance(value, complex) and dtype.kind != "c"):
        raise BadType(f"{name} must be a number, since the values are {dtype}, got {value!r}")
    number: Any = value
    try:
        if dtype.kind in "biu":
            if int(result := dtype.type(int(number))) == number:
                return result
        elif number == 0:  # the usual case, and `errstate` is slow
            return dtype.type(number)
        else:
            with np.errstate(over="ignore"):
                return dtype.type(_for_rounding(number, dtype))
    except (OverflowError, ValueError):
        pass
    raise ValueError(
        f"{name}={value!r} does not fit in {dtype}; change it, or convert the values with astype"
    )


def _for_rounding(number: Any, dtype: np.dtype) -> Any:
    """NumPy would round an integer to float64 and then to float32. A sticky last bit makes that harmless."""
    if not isinstance(number, Integral) or dtype != np.float32:
        return number
    size = abs(int(number))
    excess = max(size.bit_length() - 53, 0)
    return math.copysign((size >> excess | bool(size % (1 << excess))) << excess, int(number))
