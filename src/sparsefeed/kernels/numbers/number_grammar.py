"""The whole grammar of numbers, one at a time: for those that vector lanes leave over."""

import functools
import math
from decimal import Decimal

import numpy as np

from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import leading_zeros, load_word, multiply_high

PLUS, MINUS, DOT, ZERO, LETTER_E = b"+-.0e"
EACH_BYTE = 0x0101010101010101
ZEROS = ZERO * EACH_BYTE

_WRONG, _DIGITS, _DECIMAL, _INFINITY, _NAN = range(5)  # forms; a decimal has a fraction or an exponent
_INF_WORD, _INFINITY_WORD, _NAN_WORD = (int.from_bytes(w, "little") for w in (b"inf", b"infinity", b"nan"))
_LOWEST_POWER, _HIGHEST_POWER = -343, 308  # beyond them, any 19 digits give zero or infinity
_ONE, _TEN = np.uint64(1), np.uint64(10)
_UNDECIDED = -1.0


def read_floats(spans: Spans, chosen: Array, values: Array) -> Array:
    """Fill `values[chosen]`, and return those of `chosen` that are not numbers."""
    left = chosen[: _read_floats(*spans, chosen, *_powers_of_ten(), values)]
    for number in ~left[left < 0]:
        values[number] = _rounded_exactly(spans.bytes_at(number).decode(), values.dtype)
    return left[left >= 0]


def _rounded_exactly(text: str, dtype: np.dtype) -> np.floating:
    """For a number so close to a tie that all its digits count."""
    nearest = float(text)
    is_even = not np.float64(nearest).view(np.uint64) & _ONE
    if dtype == np.float32 and is_even and Decimal(text) != Decimal(nearest):
        # Rounding to the odd neighbour first makes the second rounding right (Boldo and Melquiond, 2008).
        nearest = math.nextafter(nearest, math.inf if Decimal(text) > Decimal(nearest) else -math.inf)
    with np.errstate(over="ignore", under="ignore"):
        return dtype.type(nearest)


@functools.cache
def _powers_of_ten() -> tuple[Array, Array]:
    """Each power's first 128 bits as two words, and the place of its first bit."""
    words, places = [], []
    for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1):
        scaled = (10**power << 1300) if power >= 0 else (1 << 1300) // 10**-power
        words.append(divmod(scaled >> scaled.bit_length() - 128, 1 << 64))
        places.append(scaled.bit_length() - 1301)
    return np.array(words, np.uint64), np.array(places, np.int64)


@inline
def _scan(text: Array, at: int, end: int) -> tuple[int, bool, np.uint64, int, bool]:
    """A number's form, sign, first 19 digits and their power of ten, and whether other digits were lost."""
    negative = at < end and text[at] == MINUS
    at += at < end and (negative or text[at] == PLUS)
    start = at
    form = _DIGITS
    mantissa, power = np.uint64(0), 0
    lost = False
    while at < end:
        digit = np.uint64(text[at] - ZERO)
        if digit < _TEN:
            if mantissa < np.uint64(10**18):
                mantissa = mantissa * _TEN + digit
            else:
                power += 1
                lost |= digit != 0
            power -= form == _DECIMAL
        elif text[at] == DOT and form == _DIGITS:
            form = _DECIMAL
        else:
            break
        at += 1

    if at - start == (form == _DECIMAL):  # no digits
        word = load_word(text, start, np.int64) | 0x2020202020202020  # in lower case
        if end - start == len("nan") and word & 0xFFFFFF == _NAN_WORD:
            form = _NAN
        elif end - start == len("inf"):
            form = _INFINITY if word & 0xFFFFFF == _INF_WORD else _WRONG
        else:
            form = _INFINITY if end - start == len("infinity") and word == _INFINITY_WORD else _WRONG
    elif at < end:  # only an exponent may follow
        direction = -1 if text[at + 1] == MINUS else 1
        first = at + 1 + (direction < 0 or text[at + 1] == PLUS)
        form = _DECIMAL if text[at] | 0x20 == LETTER_E and first < end else _WRONG
        exponent = 0
        for position in range(first, end):
            if not 0 <= text[position] - ZERO <= 9:
                form = _WRONG
            exponent = min(exponent * 10 + text[position] - ZERO, 1 << 40)
        power += direction * exponent
    return form, negative, mantissa, power, lost


@kernel
def read_integers(
    spans: Spans, chosen: Array, low: int, high: int, base: int, only_digits: bool, values: Array
) -> int:
    """Fill `values[chosen]`. Move the faults to the front of `chosen`, and return how many there are."""
    text, starts, ends = spans
    faults = 0
    for number in chosen:
        form, negative, size, power, lost = _scan(text, wide(starts[number]), wide(ends[number]))
        while size and power < 0 and size % _TEN == 0:
            size, power = size // _TEN, power + 1
        while size and power > 0 and size < np.uint64(10**18):
            size, power = size * _TEN, power - 1
        value = -wide(size) if negative else wide(size)
        whole = form == _DIGITS or (form == _DECIMAL and not only_digits)
        fits = size == 0 or (power == 0 and not lost and (value < 0) == negative)
        values[number] = value - base
        if not (whole and fits and low <= value <= high):
            chosen[faults] = number
            faults += 1
    return faults


@inline
def _rounded(mantissa: np.uint64, power: int, words: Array, places: Array, itemsize: int) -> float:
    """The nearest float to `mantissa * 10**power`, from a 128-bit product (Lemire, 2021), or `_UNDECIDED`."""
    if mantissa == 0 or power < _LOWEST_POWER:
        return 0.0
    if power > _HIGHEST_POWER:
        return math.inf
    entry = power - _LOWEST_POWER
    zeros = leading_zeros(mantissa)
    mantissa <<= zeros
    carried = multiply_high(mantissa, words[entry, 1])
    lower = mantissa * words[entry, 0] + carried
    upper = multiply_high(mantissa, words[entry, 0]) + np.uint64(lower < carried)

    precision, least = (24, -149) if itemsize == 4 else (53, -1074)
    scale = places[entry] - zeros + 1  # the number is about upper * 2**scale
    dropped = max(64 - leading_zeros(upper) - precision, least - scale)
    if dropped >= 64:  # around half of the least subnormal
        return 0.0 if dropped > 65 else _UNDECIDED
    half = _ONE << dropped - 1
    kept, rest = upper >> dropped, upper & (half + half - _ONE)
    if (rest == half and lower == 0) or (rest == half - _ONE and lower >= ~_ONE):
        if abs(power) > 22:  # with a smaller power, only an exact tie comes this close
            return _UNDECIDED
        kept += kept & _ONE
    else:
        kept += np.uint64(rest >= half)
    return math.ldexp(np.float64(kept), scale + dropped)


@kernel
def _read_floats(
    text: Array, starts: Array, ends: Array, chosen: Array, words: Array, places: Array, values: Array
) -> int:
    """As `read_integers`. A number that stays undecided is listed as `~number`."""
    left = 0
    for number in chosen:
        form, negative, mantissa, power, lost = _scan(text, wide(starts[number]), wide(ends[number]))
        size = math.nan if form == _NAN else math.inf
        if form in (_DIGITS, _DECIMAL):
            size = _rounded(mantissa, power, words, places, values.itemsize)
            if lost and size != _rounded(mantissa + _ONE, power, words, places, values.itemsize):
                size = _UNDECIDED
        values[number] = -size if negative else size
        if form == _WRONG or size == _UNDECIDED:
            chosen[left] = number if form == _WRONG else ~number
            left += 1
    return left
