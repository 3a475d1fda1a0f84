"""What goes wrong: bad data, bad arguments, and absent extras."""

import difflib
import importlib
import operator
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

INT64_MAX = 2**63 - 1
_SHOWN_CHARACTERS = 80


class ParseError(ValueError):
    """Bad data: where it is, and what to do about it.

    `source` is the file, `line` counts from 1 and `row` from 0, `column` names a table's column and
    `token` is the whole entry at fault. Those that do not apply are `None`.

    >>> try:
    ...     sf.parse_kv(["0:1", "3:7kg"], num_features=4)
    ... except sf.ParseError as error:
    ...     error.row, error.token
    (1, '3:7kg')
    """

    _block_rows: Any = None  # all rows that the same check refused, which lets a reader skip them at once

    def __init__(
        self,
        reason: str,
        *,
        source: str | None = None,
        line: int | None = None,
        row: int | None = None,
        column: str | None = None,
        token: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.source = source
        self.line = line
        self.row = row
        self.column = column
        self.token = token

    def __str__(self) -> str:
        place = [] if self.source is None else [printable(self.source)]
        if self.line is not None:
            place.append(f"line {self.line}")
        elif self.row is not None:
            place.append(f"row {self.row}")
        if self.column is not None:
            place.append(f"column {self.column!r}")
        return f"{', '.join(place)}: {self.detail}" if place else self.detail

    @property
    def detail(self) -> str:
        """The message without the place."""
        return self.reason if self.token is None else f"{quoted(self.token)}: {self.reason}"


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal shows them as text."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    """Users' text as a message shows it: short, printable and in quotes."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


def nearest(name: Any, choices: Iterable[str]) -> str | None:
    """The choice that a mistyped name most likely stands for, if any is close."""
    known = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(str(name).casefold(), known, 1)
    return known[near[0]] if near else None


def check_integer(name: str, value: Any, low: int = 1, high: int = INT64_MAX) -> int:
    """The argument `name` as an int from `low` to `high`."""
    if type(value) is not int:
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise TypeError(f"{name} must be an integer, got {value!r}")
        value = operator.index(value)
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}, got {value}")
    return value


def check_choice(name: str, value: T, choices: Collection[T]) -> T:
    """The argument `name`, which must be one of `choices`."""
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def require(module: str, extra: str) -> Any:
    """An optional `module`, imported. If it is absent, the error names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):  # it is there, but lacks something of its own
            raise
        message = f"this needs {error.name}; install it with: pip install 'sparsefeed[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from None
