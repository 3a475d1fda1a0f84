"""Numbers as a file spells them, so that a conversion can copy them or see that float64 would round them."""

import math
import sys
from decimal import Decimal, InvalidOperation

import numpy as np

from sparsefeed.arrow.buffers import stored_numbers, stored_text
from sparsefeed.kernels.formats.libsvm_parser import LineParts
from sparsefeed.kernels.text.pairs import cut_pairs
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.kernels.text.tokenizer import BLANKS, split
from sparsefeed.libsvm.parse import Dialect
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import readonly

_TINY = sys.float_info.min
_NOT_ZERO = r"^[^eE]*[1-9]"
_OVER_17_DIGITS = r"^[+-]?[0.]*[1-9](\.?[0-9]){16,}\.?[1-9]"


def find_numerals(parts: LineParts, dialect: Dialect) -> dict[str, Spans]:
    """Where the labels, weights and values of good lines stand, for those that are numbers."""
    found = {}
    if dialect.labels == "number":
        found["labels"] = parts.labels
    elif dialect.labels == "weighted":
        found["labels"], found["weights"] = cut_pairs(parts.labels)
    if dialect.entries != "index":
        found["values"] = cut_pairs(split(parts.entries, BLANKS)[1], last=True)[1]
    return found


def replace_spans(old: Spans, new: Spans, start: int, end: int) -> Array:
    """`old.text[start:end]`, with each of the rising spans `old` replaced by the one of `new`."""
    starts, ends = np.empty((2, 2 * old.size + 1), np.int32)
    starts[0], ends[-1] = start, end
    starts[2::2], ends[:-1:2] = old.ends, old.starts
    starts[1::2], ends[1::2] = new.starts + len(old.text), new.ends + len(old.text)
    spans = Spans(readonly(np.concatenate([old.text, new.text])), starts, ends)
    return stored_text(spans.to_arrow())[1]


def first_rounded(numerals: Spans, numbers: Array) -> int | None:
    """The first numeral that says more than its float64.

    Seventeen digits are how programs print a float64, so in its range they count as that number.
    """
    lengths = numerals.ends - numerals.starts
    sizes = np.abs(numbers)
    signed = np.signbit(numbers)
    long = lengths > 18
    if long.any():
        long &= lengths - signed - (numerals.text[numerals.starts + signed] == ord("0")) > 18
    suspect = (sizes >= 2.0**53) & (lengths > 15)
    suspect[_matching(numerals, long, _OVER_17_DIGITS)] = True
    suspect[_matching(numerals, ((sizes < _TINY) | (sizes == np.inf)) & (lengths > 4), _NOT_ZERO)] = True
    for at in np.flatnonzero(suspect).tolist():
        if not _spells(numerals.text_at(at), float(numbers[at])):
            return at
    return None


def _matching(numerals: Spans, among: Array, pattern: str) -> Array:
    chosen = np.flatnonzero(among)
    if not len(chosen):
        return chosen
    import pyarrow.compute as pc

    matches = pc.match_substring_regex(numerals.take(chosen).to_arrow(), pattern)
    return chosen[stored_numbers(pc.indices_nonzero(matches))]


def _spells(numeral: str, number: float) -> bool:
    """Whether `numeral` is `number` exactly, or else a fraction that prints it to so many digits."""
    try:
        written = Decimal(numeral)
    except InvalidOperation:  # an exponent past all reason
        return False
    if written == number or numeral.lstrip("+-").isdigit():
        return written == number
    digits = len(written.as_tuple().digits)
    is_normal = _TINY <= abs(number) < math.inf
    return (digits <= 17 and is_normal) or written == Decimal(f"{number:.{digits - 1}e}")
