"""Floats as C's `%.16g` spells them, for files that must equal scikit-learn's."""

import numpy as np

from sparsefeed.kernels.numbers.number_grammar import DOT, LETTER_E, MINUS, PLUS, ZERO
from sparsefeed.kernels.numbers.shortest_decimal import sixteen_digits
from sparsefeed.kernels.numbers.spelling import WIDE, Spelled, spell
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import empty, readonly
from sparsefeed.runtime.simd import convert, load, load_unchecked, store

_LANES = 16


def spell_printf(numbers: Array) -> Spelled:
    """Integers or finite floats. Those below 1e-308 get only the digits that they have."""
    if numbers.dtype.kind != "f":
        return spell(numbers)
    floats = readonly(np.require(numbers, np.float64, ["C", "A"]).view(np.int64))
    digits, powers = empty(len(floats), np.int64), empty(len(floats), np.int64)
    _round_to_sixteen(floats, digits, powers)
    figures, spans = spell(digits)
    text = empty(WIDE * (len(floats) + 1), np.uint8)
    _lay_out(floats, powers, figures, spans, text)
    return text, spans


@kernel
def _round_to_sixteen(floats: Array, digits: Array, powers: Array) -> None:
    for at in range(0, len(floats), _LANES):
        number, power = sixteen_digits(convert(load(floats, at, _LANES) & (2**63 - 1), np.uint64))
        store(digits, at, number)
        store(powers, at, power)


@kernel
def _lay_out(floats: Array, powers: Array, figures: Array, spans: Array, text: Array) -> None:
    """The `spans` of the digits in `figures` become those of the floats in `text`."""
    at = 0
    for number in range(len(floats)):
        first, count = spans[number] >> 8, spans[number] & 255
        exponent = 0 if figures[first] == ZERO else powers[number] + count - 1
        while count > 1 and figures[first + count - 1] == ZERO:
            count -= 1
        start = at
        plain = -4 <= exponent < 16
        text[at] = MINUS
        at += floats[number] < 0
        if plain and exponent < 0:
            for place in range(5):
                text[at + place] = DOT if place == 1 else ZERO
            store(text, at + 1 - exponent, load_unchecked(figures, first, 16))
            at += 1 - exponent + count
        else:
            whole = exponent + 1 if plain else wide(1)
            store(text, at, load_unchecked(figures, first, 16))
            text[at + whole] = DOT
            store(text, at + whole + 1, load_unchecked(figures, first + whole, 16))
            at += count + 1 if count > whole else whole
        if not plain:
            at = _put_exponent(text, at, exponent)
        spans[number] = start << 8 | at - start


@inline
def _put_exponent(text: Array, at: int, exponent: int) -> int:
    text[at], text[at + 1] = LETTER_E, MINUS if exponent < 0 else PLUS
    size = abs(exponent)
    text[at + 2] = ZERO + size // 100
    at += 2 + (size >= 100)
    text[at], text[at + 1] = ZERO + size // 10 % 10, ZERO + size % 10
    return at + 2
