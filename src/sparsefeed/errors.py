"""What goes wrong: bad data, bad arguments, and absent extras."""

import difflib
import importlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sparsefeed.remedies import Remedy, remedies

KEPT_ERRORS = 100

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

    bad_rows: Any = None  # all rows that the same check refused, which lets a reader skip them at once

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
    def remedies(self) -> list[Remedy]:
        """The options that the message names, each with any value that it advises."""
        return remedies(self.reason)

    @property
    def detail(self) -> str:
        """The message without the place."""
        return self.reason if self.token is None else f"{quoted(self.token)}: " + self.reason


class BadType(TypeError):
    """An argument or a column of a type that will not do. Any other `TypeError` is a fault in the code."""


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal shows them as text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    """Users' text as a message shows it: short, printable and in quotes."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


def nearest(name: Any, choices: Iterable[str]) -> str | None:
    """The choice that a mistyped name most likely stands for, if any is close."""
    known = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(str(name).casefold(), known, 1)
    return known[near[0]] if near else None


def require(module: str, extra: str) -> Any:
    """An optional `module`, imported. If it is absent, the error names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):  # it is there, but lacks something of its own
            raise
        message = f"this needs {error.name}; install it with: pip install 'sparsefeed[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from None


def suggestion(name: Any, choices: Iterable[str]) -> str:
    """The end of a message about a name that is not one of these."""
    known = list(choices)
    if (near := nearest(name, known)) is not None:
        return f"did you mean {near!r}?"
    shown = list(map(repr, known))
    return f"choose from {', '.join(shown[:30])}{', ...' * (len(shown) > 30)}"


@dataclass
class Skipped:
    """What `on_error="skip"` left out: how many, and the errors of the first hundred.

    >>> import io
    >>> skipped = sf.read_libsvm(io.BytesIO(b"1 0:1\\n0 3:7kg\\n"), on_error="skip").skipped
    >>> skipped.count, skipped.errors[0].line
    (1, 2)
    """

    count: int = 0
    errors: list[ParseError] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.count > 0

    def add(self, count: int, errors: Iterable[ParseError]) -> None:
        """Takes only the errors that there is room for, so they may be made lazily."""
        self.count += count
        self.errors += (
            error for _, error in zip(range(KEPT_ERRORS - len(self.errors)), errors, strict=False)
        )
