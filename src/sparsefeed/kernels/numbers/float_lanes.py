"""Floats of up to 24 characters and an exponent, several at a time in vector lanes.

A number is read from its start, eight characters to a word. The sign, and all behind the end, become zeros.
What stands before the point moves up over it, and a 1 in the point's place is the power of ten to divide by:

    text     -12.345       7
    digits   00123450      07000000
    unit     00010000      01000000     the end of a whole number is its point
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sparsefeed.kernels.numbers.integer_lanes import GROUP, above_nine, byte_mask, note_odd, value_of
from sparsefeed.kernels.numbers.number_grammar import DOT, LETTER_E, MINUS, PLUS, ZERO, ZEROS
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import FLOAT32
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    gather,
    gather_words,
    interleave,
    load,
    load_unchecked,
    multiply_add,
    scratch,
    store,
    store_unchecked,
    view,
    where,
)

_WORDS = 3
_BYTES = 8 * LANES  # of a word in each lane
_ALL_WORDS = _WORDS * GROUP
_LEAST_POWER = -99 - 8 * _WORDS
_EXACT_POWERS = [Fraction(10) ** power for power in range(_LEAST_POWER, 100)]
_POWERS = np.array(list(map(float, _EXACT_POWERS)))
_POWER_ERRORS = np.array([float(exact - Fraction(float(exact))) for exact in _EXACT_POWERS])
_LEAST_NORMAL = float(np.finfo(np.float32).smallest_normal)
_PLACES = np.tile(np.arange(8 * _WORDS, dtype=np.int8).reshape(_WORDS, 8), LANES).ravel()  # by word and lane


class _Group(NamedTuple):
    """What the stages of reading floats hand on."""

    lengths: Array  # without the exponent
    exponents: Array
    limits: Array  # the length in each byte, to compare with `_PLACES`
    characters: Array  # of the word at hand
    signs: Array  # the sign bit
    digits: Array  # the value of each word
    units: Array  # of each word; 0 unless it has the point


@kernel
def floats_in_lanes(text: Array, starts: Array, ends: Array, values: Array, odd: Array) -> int:
    """In stages of short loops, since the processor could not overlap the turns of a single long one."""
    group = _Group(
        scratch(GROUP, np.int32),
        scratch(GROUP, np.int32),
        scratch(GROUP, np.uint64),
        scratch(GROUP, np.uint64),
        scratch(GROUP, np.uint32),
        scratch(_ALL_WORDS, np.int32),
        scratch(_ALL_WORDS, np.int32),
    )
    count = first = wide(0)
    may_have_exponents = False
    while first < len(starts):
        size = min(GROUP, len(starts) - first)
        if not _single_digits(text, starts, ends, first, size, values):
            has_exponents = may_have_exponents and _find_exponents(text, starts, ends, first, size, group)
            longest = _measure(starts, ends, first, size, has_exponents, group)
            words, with_points, wrong = _read_words(text, starts, first, size, longest, group)
            if wrong and not may_have_exponents:
                may_have_exponents = True
                continue
            may_have_exponents = has_exponents or wrong != 0
            if values.dtype == FLOAT32 and with_points == 1:
                wrong |= _finish_float32(words, has_exponents, first, size, group, values)
            else:
                wrong |= _finish(words, with_points, has_exponents, first, size, group, values)
            count = note_odd(wrong, first, len(starts), odd, count)
        first += GROUP
    return count


@inline
def _single_digits(text: Array, starts: Array, ends: Array, first: int, size: int, values: Array) -> bool:
    """Read a group of clicks or small counts, or tell that it is something else."""
    for at in range(first, first + size, LANES):
        digits = convert(gather_words(text, starts, at, 0), np.int32) & 0xFF ^ ZERO
        if bits((load(ends, at, LANES) - load(starts, at, LANES) != 1) | (digits > 9)):
            return False
        store(values, at, digits)
    return True


@inline
def _find_exponents(text: Array, starts: Array, ends: Array, first: int, size: int, group: _Group) -> bool:
    """Note those of one or two digits, and the lengths without them. Tells whether there are any."""
    found = np.uint64(0)
    for at in range(0, size, LANES):
        length = load(ends, first + at, LANES) - load(starts, first + at, LANES)
        tail = convert(gather_words(text, ends, first + at, -4), np.int32)
        tens, ones = tail >> 16 & 0xFF ^ ZERO, tail >> 24 & 0xFF ^ ZERO
        has_tens = tens <= 9
        before = where(has_tens, tail, tail >> 8)  # its low bytes are the two before the digits
        sign = before >> 8 & 0xFF
        has_sign = (sign == MINUS) | (sign == PLUS)
        rest = length - 2 + convert(has_tens, np.int32) + convert(has_sign, np.int32)
        is_one = (where(has_sign, before, sign) & 0xFF | 0x20 == LETTER_E) & (ones <= 9) & (rest > 0)
        exponent = where(is_one, where(has_tens, tens * 10, 0) + ones, 0)
        store_unchecked(group.exponents, at, where(sign == MINUS, 0 - exponent, exponent))
        store_unchecked(group.lengths, at, where(is_one, rest, length))
        found |= bits(is_one)
    return found != 0


@inline
def _measure(starts: Array, ends: Array, first: int, size: int, has_lengths: bool, group: _Group) -> Vector:
    """Note lengths and limits, and give the longest in each lane."""
    longest = load(starts, first, LANES) & 0
    for at in range(0, size, LANES):
        if not has_lengths:
            store_unchecked(
                group.lengths, at, load(ends, first + at, LANES) - load(starts, first + at, LANES)
            )
        length = load_unchecked(group.lengths, at, LANES)
        longest = where(length > longest, length, longest)
        half = where(length > 8 * _WORDS, 8 * _WORDS, length) * 0x01010101
        store_unchecked(group.limits, at, view(interleave(half, half), np.uint64))
    return longest


@inline
def _read_words(
    text: Array, starts: Array, first: int, size: int, longest: Vector, group: _Group
) -> tuple[int, int, np.uint64]:
    """Gives the number of words, how many of them may have a point, and the lanes with other characters."""
    wrong = np.uint64(0)
    word = with_points = wide(0)
    is_seeking = True
    while word < _WORDS and (is_seeking or bits(longest > 8 * word)):
        places = load_unchecked(_PLACES, _BYTES * word, _BYTES)
        for at in range(0, size, LANES):
            characters = gather_words(text, starts, first + at, 8 * word) ^ ZEROS
            store_unchecked(group.characters, at, characters & _inside(group, at, places))
        with_points += is_seeking
        if not word:  # as a constant, which gives the usual case a loop of its own
            is_seeking = _drop_points(wide(0), places, size, group)
        elif is_seeking:
            is_seeking = _drop_points(word, places, size, group)
        others = view(places, np.uint64) & 0
        for at in range(0, size, LANES):
            digits = load_unchecked(group.characters, at, LANES)
            store_unchecked(group.digits, word * GROUP + at, value_of(digits))
            others |= above_nine(digits)
        for at in range(0, size if bits(others != 0) else 0, LANES):
            wrong |= bits(above_nine(load_unchecked(group.characters, at, LANES)) != 0) << at
        word += 1
    if bits(longest > 8 * _WORDS):
        for at in range(0, size, LANES):
            wrong |= bits(load_unchecked(group.lengths, at, LANES) > 8 * _WORDS) << at
    return word, with_points, wrong


@inline
def _inside(group: _Group, at: int, places: Vector) -> Vector:
    """A mask of the word's bytes that belong to the number."""
    return byte_mask(view(load_unchecked(group.limits, at, LANES), np.int8) > places)


@inline
def _drop_points(word: int, places: Vector, size: int, group: _Group) -> bool:
    """Leave only digits of the characters, and note the units. Tells whether a point is yet to come."""
    longest = load_unchecked(group.lengths, 0, LANES) & 0  # of those without a point
    for at in range(0, size, LANES):
        length = load_unchecked(group.lengths, at, LANES)
        digits = load_unchecked(group.characters, at, LANES)
        each = view(digits, np.uint8)
        points = byte_mask(each == DOT ^ ZERO) | ~_inside(group, at, places)
        if word:
            earlier = load_unchecked(group.units, at, LANES)
            earlier |= load_unchecked(group.units, (word - 1) * GROUP + at, LANES)
            length = where(earlier == 0, length, 0)
            points = where(length >= 8 * word, points, 0)
        else:
            minus = byte_mask(each == MINUS ^ ZERO)
            store_unchecked(group.signs, at, convert(minus, np.uint32) << 31)
            sign = (minus | byte_mask(each == PLUS ^ ZERO)) & 0xFF
            digits &= ~sign
            points = where(points | sign == -1, 0, points)  # without a digit, it gets no unit
        unit = points & 0 - points
        kept = ~((unit << 8) - 1) | convert(points == 0, np.uint64)
        store_unchecked(group.characters, at, digits & kept | digits << 8 & ~kept)
        power = value_of(unit)
        store_unchecked(group.units, word * GROUP + at, power)
        longest = where((power == 0) & (length > longest), length, longest)
    return bits(longest >= 8 * word + 8) != 0


@inline
def _finish_float32(
    words: int, has_exponents: bool, first: int, size: int, group: _Group, values: Array
) -> np.uint64:
    """Where each point is in the first word. Up to seven digits are exact even as float32."""
    wrong = np.uint64(0)
    for at in range(0, size, LANES):
        digits, unit = load_unchecked(group.digits, at, LANES), load_unchecked(group.units, at, LANES)
        unsure = unit == 0
        if words == 1 and not has_exponents:
            value = convert(digits, np.float32) / convert(unit, np.float32)
        else:
            near = convert(digits, np.float64)
            if words > 1:
                near += convert(load_unchecked(group.digits, GROUP + at, LANES), np.float64) * 1e-8
            if words > 2:
                near += convert(load_unchecked(group.digits, 2 * GROUP + at, LANES), np.float64) * 1e-16
            near /= convert(unit, np.float64)
            if has_exponents:
                near *= gather(_POWERS, load_unchecked(group.exponents, at, LANES) - _LEAST_POWER, np.float64)
                unsure |= (near < _LEAST_NORMAL) & (near != 0)
            unsure |= _is_near_tie(near)
            value = convert(near, np.float32)
        store(
            values,
            first + at,
            view(view(value, np.uint32) | load_unchecked(group.signs, at, LANES), np.float32),
        )
        wrong |= bits(unsure) << at
    return wrong


@inline
def _is_near_tie(value: Vector) -> Vector:
    """An error in the last few bits of a float64 matters only beside a tie between two float32s."""
    return (convert(view(value, np.uint64), np.int32) + (16 - (1 << 28))) & ((1 << 29) - 32) == 0


@inline
def _finish(
    words: int, with_points: int, has_exponents: bool, first: int, size: int, group: _Group, values: Array
) -> np.uint64:
    """A number is `(upper * step + lower) / scale`, where `lower` is its last word."""
    wrong = np.uint64(0)
    for at in range(0, size, LANES):
        lower = convert(load_unchecked(group.digits, at, LANES), np.float64)
        scale = convert(load_unchecked(group.units, at, LANES), np.float64)
        upper = step = lower * 0.0
        for word in range(1, words):
            upper = upper * step + lower
            lower = convert(load_unchecked(group.digits, word * GROUP + at, LANES), np.float64)
            step = view(view(lower, np.uint64) & 0, np.float64) + 1e8
            scale *= 1e8
            if word < with_points:
                unit = convert(load_unchecked(group.units, word * GROUP + at, LANES), np.float64)
                step = where(unit == 0, step, 1e7)
                scale += unit
        unsure = bits(scale == 0)
        if words < 3 and not has_exponents:
            # One operation on exact operands is correctly rounded (Clinger, 1990).
            value = (upper * step + lower) / scale
            if values.dtype == FLOAT32:  # large ones have too few decimals to come near a tie and miss it
                unsure |= bits(_is_near_tie(value) & (value < 2.0**23))
        else:
            exponent = load_unchecked(group.exponents, at, LANES) & (-1 if has_exponents else 0)
            value, in_doubt = _rounded(upper, step, lower, exponent - _logarithm(scale))
            unsure |= in_doubt
            if values.dtype == FLOAT32:
                unsure |= bits(_is_near_tie(value) | (value < _LEAST_NORMAL) & (value != 0))
        store(values, first + at, value * where(load_unchecked(group.signs, at, LANES) == 0, 1.0, -1.0))
        wrong |= unsure << at
    return wrong


@inline
def _logarithm(power: Vector) -> Vector:
    """Of a power of ten, from its binary exponent: 1233 / 4096 is about `log10(2)`. 0 for 0."""
    binary = convert(view(power, np.uint64) >> 52, np.int32) - 1023
    return where(binary > 0, binary * 1233 + 4095 >> 12, 0)


@inline
def _rounded(upper: Vector, step: Vector, lower: Vector, exponent: Vector) -> tuple[Vector, np.uint64]:
    """The float64 nearest to `(upper * step + lower) * 10**exponent`, and the lanes where that is not sure.

    Each factor is a float and its error (Dekker, 1971), so the product is right to about 100 bits.
    """
    shifted = upper * step
    whole = shifted + lower
    whole_error = multiply_add(upper, step, shifted * -1.0) + (lower - (whole - shifted))
    power = gather(_POWERS, exponent - _LEAST_POWER, np.float64)
    power_error = gather(_POWER_ERRORS, exponent - _LEAST_POWER, np.float64)
    value = whole * power
    error = multiply_add(whole, power, value * -1.0) + (whole * power_error + whole_error * power)
    above, below = value + (error + value * 2.0**-90), value + (error - value * 2.0**-90)
    return above, bits((above != below) | (upper >= 2.0**53))
