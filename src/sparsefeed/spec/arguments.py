"""Checks of a spec's arguments. What they return can be written as TOML."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from sparsefeed.errors import nearest


def check_text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, got {value!r}")
    return str(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be true or false, got {value!r}")
    return bool(value)


def check_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return float(value)


def check_list(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str | bytes | dict) or not np.iterable(value):
        raise TypeError(f"{name} must be a list, such as [{value!r}], got {value!r}")
    return tuple(value)


def as_texts(name: str, values: Any) -> tuple[str, ...]:
    """A list of strings, in which a number stands for its spelling."""
    return tuple(
        str(value if isinstance(value, Integral) else float(value))
        if isinstance(value, Real) and not isinstance(value, bool)
        else check_text(f"each of {name}", value)
        for value in check_list(name, values)
    )


def check_delimiter(delimiter: Any) -> str | tuple[str, ...] | None:
    if isinstance(delimiter, list | tuple | set | frozenset):
        return tuple(sorted(check_text("each delimiter", one) for one in delimiter))
    return None if delimiter is None else check_text("delimiter", delimiter)


def suggestion(name: Any, choices: Iterable[str]) -> str:
    """The end of a message about a name that is not one of these."""
    known = list(choices)
    if (near := nearest(name, known)) is not None:
        return f"did you mean {near!r}?"
    shown = list(map(repr, known))
    return f"choose from {', '.join(shown[:30])}{', ...' * (len(shown) > 30)}"
