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
    gather,
    gather_words,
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
_NO_EXPONENT = int.from_bytes(b"+00", "little")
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


@inline
def _signed(text: Array, starts: Array, first: int, tail: Vector, length: Vector) -> tuple[Vector, Vector]:
    """Each number's first byte, and its length without a sign. `tail` holds its last eight bytes."""
    short = not bits(length > 8)
    head = tail >> (64 - (length << 3) & 63) if short else gather_words(text, starts, first, 0)
    head &= 0xFF
    return head, length + convert((head == MINUS) | (head == PLUS), np.int64)


@kernel
def _integers_in_lanes(
    text: Array, starts: Array, ends: Array, low: int, high: int, base: int, values: Array, odd: Array
) -> int:
    count = wide(0)
    for first in range(0, len(starts), LANES):
        length = convert(load(ends, first, LANES) - load(starts, first, LANES), np.int64)
        tail = gather_words(text, ends, first, -8)
        sign, length = _signed(text, starts, first, tail, length) if low < 0 else (tail & 0, length)
        digits = _last_digits(tail, length)
        wrong, number = _not_digits(digits), _value_of(digits)
        for word in range(1, _WORDS):
            if not bits(length > 8 * word):
                break
            digits = _last_digits(gather_words(text, ends, first, -8 * word - 8), length - 8 * word)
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
        end = load(ends, first, LANES)
        length = convert(end - load(starts, first, LANES), np.int64)
        tail = gather_words(text, ends, first, -8)
        if not bits(length != 1) and not bits(view(tail >> 56 ^ ord("0"), np.int64) > 9):  # clicks and counts
            store(values, first, convert(tail >> 56 & 0xF, np.int32))
            continue
        sign, length = _signed(text, starts, first, tail, length)

        scientific = ((tail >> 32 & 0xDF) == ord("E")) & (length > 4)  # as printf writes it: e-05
        if bits(scientific):
            suffix = where(scientific, 4, 0)
            exponent, wrong = _exponent(where(scientific, tail >> 40, _NO_EXPONENT))
            tail, end, length = gather(text, end - suffix - 8, np.uint64), end - suffix, length - suffix
        else:
            exponent, wrong = length & 0, tail & 0

        mantissa, scale = tail & 0, convert(tail & 0, np.float64)
        for word in range(2 if bits(length > 16) else 1 if bits(length > 8) else 0, 0, -1):
            words = gather(text, end - 8 * word - 8, np.uint64)
            mantissa, scale, wrong = _with_digits(
                _last_digits(words, length - 8 * word), mantissa, scale, wrong
            )
        mantissa, scale, wrong = _with_digits(_last_digits(tail, length), mantissa, scale, wrong)
        wrong |= convert((length <= where(scale == 0, 0, 1)) | (length > 8 * _WORDS), np.uint64)

        value, unsure = _rounded(mantissa, where(scale == 0, 1, scale), exponent, values.itemsize)
        store(values, first, where(sign == MINUS, value * -1.0, value))
        count = _note_odd(bits(wrong | unsure != 0), first, len(starts), odd, count)
    return count


@inline
def _exponent(characters: Vector) -> tuple[Vector, Vector]:
    """From a sign and two digits; and non-zero where they are something else."""
    sign, digits = characters & 0xFF, characters >> 8 ^ _ZEROS >> 48
    size = view((digits & 0xFF) * 10 + (digits >> 8), np.int64)
    wrong = _not_digits(digits) | convert((sign != MINUS) & (sign != PLUS), np.uint64)
    return where(sign == MINUS, 0 - size, size), wrong


@inline
def _with_digits(digits: Vector, mantissa: Vector, scale: Vector, wrong: Vector) -> tuple[Vector, ...]:
    """Append a word's digits to `mantissa / scale`. The scale is 0 until the dot has come."""
    wrong |= mantissa >> 37  # any more would overflow
    if not bits(_not_digits(digits) != 0):
        return mantissa * 10**8 + _value_of(digits), scale * 1e8, wrong
    dots = view(convert(view(digits, np.uint8) == _DOT, np.uint8), np.uint64)
    from_dot = dots | (0 - dots)
    digits = where(dots == 0, digits, (digits & ~from_dot) << 8 | digits & from_dot << 8)
    wrong |= _not_digits(digits) | where(scale == 0, 0, dots)
    dot_as_one = convert(convert(_value_of(dots & _EACH_BYTE), np.int32), np.float64)
    return mantissa * where(dots == 0, 10**8, 10**7) + _value_of(digits), scale * 1e8 + dot_as_one, wrong


@inline
def _rounded(mantissa: Vector, scale: Vector, exponent: Vector, itemsize: int) -> tuple[Vector, Vector]:
    """The float64 nearest to `mantissa / scale * 10**exponent`, or one that narrows to the nearest float32.

    The second result is non-zero where that is not sure.
    """
    whole, unsure = convert(mantissa, np.float64), convert(scale > 1e22, np.uint64)
    if bits(exponent != 0):
        places = where(exponent < 0, 0 - exponent, exponent)
        power = gather(_EXACT_POWERS, where(places > 22, 0, places), np.float64)
        grows = (exponent > 0) & (power > scale)
        whole = where(grows, whole * (power / scale), whole)
        scale = where(grows, 1, where(exponent > 0, scale / power, scale * power))
        unsure |= convert((places > 22) | (scale > 1e22), np.uint64) | where(grows, mantissa >> 53, 0)
    value = whole / scale  # one operation on exact operands is correctly rounded (Clinger, 1990)
    if itemsize == 4:  # an error of a few last bits matters only beside a tie between two float32s
        beside_tie = (view(value, np.int64) + (4 - (1 << 28))) & ((1 << 29) - 8) == 0
        return value, unsure | convert(beside_tie, np.uint64)

    long = mantissa >> 53 != 0
    if bits(long):  # divide the upper 53 bits, and correct with their exact remainder and the lower bits
        upper, lower = convert(mantissa & ~0x7FF, np.float64), convert(mantissa & 0x7FF, np.float64)
        quotient = upper / scale
        correction = (multiply_add(quotient * -1.0, scale, upper) + lower) / scale
        above, below = quotient + correction * (1 + 2.0**-40), quotient + correction * (1 - 2.0**-40)
        value = where(long, above, value)
        unsure |= convert(long & (above != below), np.uint64)
    return value, unsure
