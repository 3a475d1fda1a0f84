"""From the spans that a kernel refused to the first fault of each row, with its remedy."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sparsefeed import remedies
from sparsefeed.errors import INT64_MAX, ParseError, quoted
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array

# For wording only: the kernels decide what a number is.
NUMBER = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)", re.I | re.A)
INTEGER = re.compile(r"[+-]?[0-9]+")


class _Refusal(NamedTuple):
    rows: Array
    numbers: Array
    tokens: Spans
    explain: Callable[[int], str]


class Faults:
    """What is wrong in a block. Messages are made only for the rows that someone asks about."""

    def __init__(self) -> None:
        self._refusals: list[_Refusal] = []

    def __bool__(self) -> bool:
        return bool(self._refusals)

    def add(self, bad: Array, tokens: Spans, offsets: Array | None, explain: Callable[[int], str]) -> None:
        """`bad` are rising numbers of `tokens`, which are one per row or divided among rows by `offsets`."""
        if len(bad):
            self._refusals.append(_Refusal(_rows(bad, offsets), bad, tokens, explain))

    def rows(self) -> Array:
        return np.unique(np.concatenate([np.empty(0, int), *(refusal.rows for refusal in self._refusals)]))

    def error(self, row: int) -> ParseError:
        """The leftmost fault of one of `rows()`."""
        found = []
        for refusal in self._refusals:
            at = refusal.rows.searchsorted(refusal.rows.dtype.type(row))
            if at < len(refusal.rows) and refusal.rows[at] == row:
                number = int(refusal.numbers[at])
                found.append((refusal.tokens.starts.item(number), refusal, number))
        _, refusal, number = min(found, key=lambda fault: fault[0])
        return ParseError(refusal.explain(number), row=int(row), token=refusal.tokens.text_at(number))

    def raise_first(self) -> None:
        if self._refusals:
            raise self.error(min(refusal.rows[0] for refusal in self._refusals))


def refusal(reason: str, token: str | None, bad: Array, offsets: Array | None = None) -> ParseError:
    """The error of the first `bad` item. Items are one per row, or divided among rows by `offsets`."""
    rows = _rows(bad, offsets)
    error = ParseError(reason, row=int(rows[0]), token=token)
    error.bad_rows = rows
    return error


@contextlib.contextmanager
def faults_by_row(offsets: Array | None) -> Iterator[None]:
    """Moves an error from the items at fault to the rows among which `offsets` divide them."""
    try:
        yield
    except ParseError as error:
        error.bad_rows = _rows(bad_rows(error), offsets)
        error.row = int(error.bad_rows[0])
        raise


def bad_rows(error: ParseError) -> Array:
    return np.array([error.row or 0]) if error.bad_rows is None else error.bad_rows


def _rows(items: Array, offsets: Array | None) -> Array:
    return items if offsets is None else offsets.searchsorted(items, side="right") - 1


def number_fault(
    text: str, dtype: np.dtype, what: str = "value", option: str | None = "dtype", decimal: str = "."
) -> str:
    """Why `text` is no number of this type. `option` is the argument that chose the type."""
    if not text:
        return f"the {what} is missing; complete the entry or remove it"
    if decimal != "." and "." in text:
        stated = remedies.option("decimal", decimal, "Csv")
        return f"the {what} has a point, but " + stated + "; remove separators of thousands, or that option"
    if NUMBER.fullmatch(text.replace(decimal, ".")):
        remedy = "pass " + remedies.option(option, "float64") if option else "correct it"
        return f"the {what} is not a whole number that fits {dtype}; " + remedy
    if NUMBER.fullmatch(text.replace(",", ".", 1)):
        return f"the {what} {quoted(text)} has a comma; write numbers with a decimal point"
    return f"the {what} {quoted(text)} is not a number; write it like 3, -0.5 or 1e-3"


def index_fault(
    text: str, width: int | None, base: int = 0, what: str = "index", option: str = "num_features"
) -> str:
    """Why `text` is no index from `base` on in this width. `option` is where the width came from."""
    if not INTEGER.fullmatch(text):
        found = f"{quoted(text)} is not a whole number" if text else "is missing"
        return f"the {what} {found}; write it in digits alone"
    if not text.strip("+-0") and base:
        remedy = "pass " + remedies.option("index_base", 0) + " if the data counts from 0"
        return f"the {what} is 0, but " + remedies.option("index_base", 1) + "; " + remedy
    if text.startswith("-") and text.strip("-0"):
        return f"the {what} is negative; they count from {base}"
    if width is None or width == INT64_MAX:
        return f"the {what} is over the limit of {INT64_MAX - 1 + base}; map such ids to a smaller range"
    remedy = "raise " + remedies.option(option)
    if what == "index" and not base and text.lstrip("+0") == str(width):
        remedy += ", or read with " + remedies.option("index_base", 1) + " if the data counts from 1"
    limit = f"{width - 1 + base}, the highest that " + remedies.option(option, width) + " allows"
    return f"the {what} is over " + limit + "; " + remedy
