"""All checks of arguments. Each returns its argument as plain data, which TOML can hold."""

import contextlib
import operator
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from sparsefeed.errors import INT64_MAX, BadType
from sparsefeed.remedies import option

_NUMBER_TYPES = {name: np.dtype(name) for name in ("int32", "int64", "float32", "float64")}

T = TypeVar("T")


def check_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise BadType(option(name) + f" must be a string, got {value!r}")
    return str(value)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise BadType(option(name) + f" must be true or false, got {value!r}")
    return bool(value)


def check_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise BadType(option(name) + f" must be a number, got {value!r}")
    return float(value)


def check_list(name: str, value: object) -> tuple[Any, ...]:
    if isinstance(value, str | bytes | dict) or not np.iterable(value):
        raise BadType(option(name) + f" must be a list, such as [{value!r}], got {value!r}")
    return tuple(sorted_set(value) if isinstance(value, set | frozenset) else value)


def sorted_set(items: Iterable[T]) -> list[T]:
    """In an order that is the same in every process, as a set's own is not."""
    return sorted(items, key=_set_order)


def _set_order(item: object) -> tuple[int, float, str]:
    if isinstance(item, frozenset | tuple):
        return 2, 0, repr(list(map(_set_order, check_list("a set", item))))
    if isinstance(item, Real) and item == item:
        return 0, int(item) if isinstance(item, Integral) else float(item), ""
    return 1, 0, str(item) if isinstance(item, str) else repr(item)


def as_texts(name: str, values: object) -> tuple[str, ...]:
    """A list of strings, in which a number stands for its spelling."""
    texts = []
    for value in check_list(name, values):
        if isinstance(value, Real) and not isinstance(value, bool):
            value = str(value if isinstance(value, Integral) else float(value))
        texts.append(check_text(f"each of {name}", value))
    return tuple(texts)


def check_delimiter(delimiter: object) -> str | tuple[str, ...] | None:
    if isinstance(delimiter, list | tuple | set | frozenset):
        return tuple(sorted(check_text("each delimiter", one) for one in delimiter))
    return None if delimiter is None else check_text("delimiter", delimiter)


def check_integer(name: str, value: object, low: int = 1, high: int = INT64_MAX) -> int:
    """The argument `name` as an int from `low` to `high`."""
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, SupportsIndex):
            raise BadType(option(name) + f" must be an integer, got {value!r}")
        value = operator.index(value)
    if not low <= value <= high:
        raise ValueError(option(name) + f" must be from {low} to {high}, got {value}")
    return value


def check_choice(name: str, value: T, choices: Collection[T]) -> T:
    """The argument `name`, which must be one of `choices`."""
    if value not in tuple(choices):
        raise ValueError(option(name) + f" must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def parsed_type(name: str, dtype: DTypeLike) -> np.dtype:
    """One of the four types that the number parser gives."""
    if isinstance(dtype, str) and dtype in _NUMBER_TYPES:
        return _NUMBER_TYPES[dtype]
    with contextlib.suppress(TypeError):  # NumPy's word for a type that it does not know
        if dtype is not None and np.dtype(dtype) in _NUMBER_TYPES.values():
            return np.dtype(dtype)
    raise ValueError(option(name) + f" must be one of {', '.join(_NUMBER_TYPES)}, got {dtype!r}")


def literal(name: str, delimiter: object) -> bytes:
    if not isinstance(delimiter, str | bytes):
        raise BadType(option(name) + f" must be a string, got {delimiter!r}")
    return delimiter.encode() if isinstance(delimiter, str) else delimiter
