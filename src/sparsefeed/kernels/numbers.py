"""The number parser: spans to integers and correctly rounded floats.

Ordinary numbers are read here, several at a time in vector lanes and eight digits to a word. The odd ones
are left to `decimals`, which knows the whole grammar. Both give the same bits.
"""

import numpy as np

from sparsefeed.kernels import decimals
from sparsefeed.kernels.compile import Array, inline, kernel, wide
from sparsefeed.kernels.decimals import MINUS, PLUS
from sparsefeed.kernels.memory import INT32, empty
from sparsefeed.kernels.spans import Spans
from sparsefeed.kernels.vectors import (
    LANES,
    Vector,
    bits,
    convert,
    count_ones,
    gather,
    load,
    multiply_add,
    store,
    trailing_zeros,
    view,
    where,
)

_WORDS = 3  # the longest number that lanes read, less its sign and exponent
_EACH_BYTE = 0x0101010101010101
_ZEROS = ord("0") * _EACH_BYTE
_DOT = ord(".") ^ ord("0")
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_LIMITS = {np.dtype(f"int{size}"): (-(2 ** (size - 1)), 2 ** (size - 1) - 1) for size in (32, 64)}


def read_numbers(spans: Spans, dtype: np.dtype) -> tuple[Array, Array]:
    """The values as int32, int64, float32 or float64, and which spans are not such values."""
    if dtype.kind == "i":
        return _read_integers(spans, dtype, *_LIMITS[dtype], 0, False)
    values, odd = empty(spans.size, dtype), empty(spans.size, INT32)
    odd = odd[: _floats_in_lanes(*spans, values, odd)]
    return values, decimals.read_floats(spans, odd, values) if len(odd) else odd


def read_indices(spans: Spans, dtype: np.dtype, width: int, base: int = 0) -> tuple[Array, Array]:
    """As `read_numbers`, for indices: they count from `base`, stay below `width`, and have only digits."""
    return _read_integers(spans, dtype, base, width - 1 + base, base, True)


def _read_integers(
    spans: Spans, dtype: np.dtype, low: int, high: int, base: int, only_digits: bool
) -> tuple[Array, Array]:
    values, odd = empty(spans.size, dtype), empty(spans.size, INT32)
    count = _integers_in_lanes(*spans, low, high, base, values, odd)
    if count:
        count = decimals.read_integers(*spans, odd[:count], low, high, base, only_digits, values)
    return values, odd[:count]


@inline
def _last_digits(words: Vector, count: Vector) -> Vector:
    """The last `count` characters of each word as digits, one to a byte, behind zeros."""
    spare_bits = where(count < 8, 64 - (count << 3), 0)
    return where(count > 0, (words ^ _ZEROS) & (-1 << spare_bits), 0)


@inline
def _not_digits(digits: Vector) -> Vector:
    """Non-zero where a byte is above 9."""
    return ((digits + 0x76 * _EACH_BYTE) | digits) & np.uint64(0x80 * _EACH_BYTE)


@inline
def _value_of(digits: Vector) -> Vector:
    """Eight digits as a number: neighbours join into pairs, fours and the whole."""
    pairs = view(digits, np.uint16) * (10 << 8 | 1) >> 8
    fours = view(view(pairs, np.uint32) * (100 << 16 | 1) >> 16, np.uint64)
    return (fours & 0xFFFFFFFF) * 10_000 + (fours >> 32)


@inline
def _note_odd(lanes: np.uint64, first: int, size: int, odd: Array, count: int) -> int:
    while lanes and first + trailing_zeros(lanes) < size:
        odd[count] = first + trailing_zeros(lanes)
        lanes &= lanes - np.uint64(1)
        count += 1
    return count


@kernel
def _integers_in_lanes(
    text: Array, starts: Array, ends: Array, low: int, high: int, base: int, values: Array, odd: Array
) -> int:
    count = wide(0)
    for first in range(0, len(starts), LANES):
        start, end = load(starts, first, LANES), load(ends, first, LANES)
        length = convert(end - start, np.int64)
        sign = length & 0
        if low < 0:
            sign = gather(text, start, np.int64) & 0xFF
            length = where((sign == MINUS) | (sign == PLUS), length - 1, length)
        digits = _last_digits(gather(text, end - 8, np.uint64), length)
        wrong, number = _not_digits(digits), _value_of(digits)
        for word in range(1, _WORDS):
            if not bits(length > 8 * word):
                break
            digits = _last_digits(gather(text, end - 8 * word - 8, np.uint64), length - 8 * word)
            wrong |= _not_digits(digits)
            number += _value_of(digits) * (10**8 if word == 1 else 10**16)
        size = view(number, np.int64)
        value = where(sign == MINUS, 0 - size, size)
        store(values, first, value - base)
        unfit = (length < 1) | (length > 19) | (size < 0) | (value < low) | (value > high)
        count = _note_odd(bits((wrong != 0) | unfit), first, len(starts), odd, count)
    return count


@kernel
def _floats_in_lanes(text: Array, starts: Array, ends: Array, values: Array, odd: Array) -> int:
    count = wide(0)
    for first in range(0, len(starts), LANES):
        start, end = load(starts, first, LANES), load(ends, first, LANES)
        length = convert(end - start, np.int64)
        sign = gather(text, start, np.int64) & 0xFF
        if not bits((length != 1) | (sign < ord("0")) | (sign > ord("9"))):  # clicks and counts
            store(values, first, convert(sign & 0xF, np.int32))
            continue
        length = where((sign == MINUS) | (sign == PLUS), length - 1, length)
        mantissa, exponent, wrong = _decimal(text, end, length)
        value, unsure = _rounded(mantissa, exponent, values.itemsize)
        store(values, first, where(sign == MINUS, value * -1.0, value))
        count = _note_odd(bits(wrong | unsure), first, len(starts), odd, count)
    return count


@inline
def _decimal(text: Array, end: Vector, length: Vector) -> tuple[Vector, Vector, Vector]:
    """Unsigned numbers as `mantissa * 10**exponent`, and which lanes hold something else."""
    tail = gather(text, end - 8, np.uint64)
    wrong = mantissa = dot_bits = tail & 0  # dot_bits counts the bits from the dot to the end
    exponent = length & 0

    scientific = ((tail >> 32 & 0xDF) == ord("E")) & (length > 4)  # as printf writes it: e-05
    if bits(scientific):
        sign, digits = tail >> 40 & 0xFF, where(scientific, (tail ^ _ZEROS) >> 48, 0)
        wrong = _not_digits(digits) | convert(scientific & (sign != MINUS) & (sign != PLUS), np.uint64)
        exponent += (digits & 0xFF) * 10 + (digits >> 8)
        exponent = where(sign == MINUS, 0 - exponent, exponent)
        end, length = end - where(scientific, 4, 0), length - where(scientific, 4, 0)
        tail = gather(text, end - 8, np.uint64)

    for word in range(2 if bits(length > 16) else 1 if bits(length > 8) else 0, -1, -1):
        words = gather(text, end - 8 * word - 8, np.uint64) if word else tail
        digits = _last_digits(words, length - 8 * word)
        dots = where(dot_bits == 0, view(convert(view(digits, np.uint8) == _DOT, np.uint8), np.uint64), 0)
        from_dot = dots | (0 - dots)
        digits = where(dots == 0, digits, (digits & ~from_dot) << 8 | digits & from_dot << 8)
        dot_bits = where(dot_bits == 0, count_ones(from_dot), dot_bits + 64)
        wrong |= _not_digits(digits) | mantissa >> 37  # any more would overflow
        mantissa = mantissa * where(dots == 0, 10**8, 10**7) + _value_of(digits)

    exponent -= where(dot_bits == 0, 0, (dot_bits >> 3) - 1)
    no_digits = length <= where(dot_bits == 0, 0, 1)
    return mantissa, exponent, (wrong != 0) | no_digits | (length > 8 * _WORDS)


@inline
def _rounded(mantissa: Vector, exponent: Vector, itemsize: int) -> tuple[Vector, Vector]:
    """The nearest float64, or one that narrows to the nearest float32; and where that is not sure."""
    places = where(exponent < 0, 0 - exponent, exponent)
    unsure = places >= len(_EXACT_POWERS)
    power = gather(_EXACT_POWERS, where(unsure, 0, places), np.float64)
    whole = convert(mantissa, np.float64)
    value = whole / power  # exact operands give a correctly rounded result (Clinger, 1990)
    if bits(exponent > 0):
        value = where(exponent > 0, whole * power, value)
    if itemsize == 4:  # an error of a few last bits matters only beside a tie between two float32s
        return value, unsure | ((view(value, np.int64) + (4 - (1 << 28))) & ((1 << 29) - 8) == 0)

    long = mantissa >> 53 != 0
    if bits(long):  # divide the upper 53 bits, and correct with their exact remainder and the lower bits
        upper, lower = convert(mantissa & ~0x7FF, np.float64), convert(mantissa & 0x7FF, np.float64)
        quotient = upper / power
        correction = (multiply_add(quotient * -1.0, power, upper) + lower) / power
        above, below = quotient + correction * (1 + 2.0**-40), quotient + correction * (1 - 2.0**-40)
        value = where(long, above, value)
        unsure |= long & ((above != below) | (exponent > 0))
    return value, unsure
