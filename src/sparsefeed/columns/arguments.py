"""Checks of the arguments that several operations take."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_NUMBER_TYPES = {name: np.dtype(name) for name in ("int32", "int64", "float32", "float64")}


def parsed_type(name: str, dtype: DTypeLike) -> np.dtype:
    """One of the four types that the number parser gives."""
    if isinstance(dtype, str) and dtype in _NUMBER_TYPES:
        return _NUMBER_TYPES[dtype]
    try:
        if dtype is not None and np.dtype(dtype) in _NUMBER_TYPES.values():
            return np.dtype(dtype)
    except TypeError:
        pass
    raise ValueError(f"{name} must be one of {', '.join(_NUMBER_TYPES)}, got {dtype!r}")


def literal(name: str, delimiter: Any) -> bytes:
    if not isinstance(delimiter, str | bytes):
        raise TypeError(f"{name} must be a string, got {delimiter!r}")
    return delimiter.encode() if isinstance(delimiter, str) else delimiter
