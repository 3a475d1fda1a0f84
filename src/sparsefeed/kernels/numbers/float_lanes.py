"""Floats of up to 24 characters, sign and exponent aside, several at a time in vector lanes."""

from typing import NamedTuple

import numpy as np

from sparsefeed.kernels.numbers.integer_lanes import last_digits, not_digits, note_odd, signed, value_of
from sparsefeed.kernels.numbers.number_grammar import EACH_BYTE, MINUS, PLUS, ZERO
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    gather,
    gather_words,
    load,
    multiply_add,
    scratch,
    store,
    view,
    where,
)

_GROUP = 64  # as many numbers as a word has bits
_DOT = ord(".") ^ ZERO
_NO_EXPONENT = int.from_bytes(b"+00", "little")
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])


class _Group(NamedTuple):
    """What the stages of reading floats hand on. A number is `(upper * 10**8 + tail's digits) / scale`."""

    signs: Array
    ends: Array  # of the digits, before any exponent
    lengths: Array
    exponents: Array
    tails: Array  # the last eight digits
    uppers: Array
    scales: Array  # 0 until the dot has come


@kernel
def floats_in_lanes(text: Array, starts: Array, ends: Array, values: Array, odd: Array) -> int:
    """In stages of short loops, since the processor could not overlap the turns of a single long one."""
    group = _Group(
        scratch(_GROUP, np.int32),
        scratch(_GROUP, np.int32),
        scratch(_GROUP, np.int32),
        scratch(_GROUP, np.int32),
        scratch(_GROUP, np.uint64),
        scratch(_GROUP, np.float64),
        scratch(_GROUP, np.float64),
    )
    count = wide(0)
    for first in range(0, len(starts), _GROUP):
        size = min(_GROUP, len(starts) - first)
        if not _single_digits(text, starts, ends, first, size, values):
            words, has_exponents, wrong = _take_apart(text, starts, ends, first, size, group)
            for word in range(words - 1, 0, -1):
                wrong |= _add_word(text, word, word == words - 1, size, group)
            if words == 1 and not has_exponents:
                wrong |= _finish_short(first, size, group, values)
            else:
                wrong |= _finish(words > 1, first, size, group, values)
            count = note_odd(wrong, first, len(starts), odd, count)
    return count


@inline
def _take_apart(
    text: Array, starts: Array, ends: Array, first: int, size: int, group: _Group
) -> tuple[int, bool, np.uint64]:
    """Find signs and exponents. Gives the most words of digits, whether any has an exponent, and faults."""
    wrong = over_8 = over_16 = np.uint64(0)
    has_exponents = False
    for at in range(0, size, LANES):
        end = load(ends, first + at, LANES)
        tail = gather_words(text, ends, first + at, -8)
        sign, length = signed(text, starts, first + at, tail, end - load(starts, first + at, LANES))
        exponent = length & 0
        suffix = convert(tail >> 32, np.uint32)
        scientific = ((suffix & 0xDF) == ord("E")) & (length > 4)  # as printf writes it: e-05
        if bits(scientific):
            has_exponents = True
            exponent, odd = _exponent(view(where(scientific, suffix >> 8, _NO_EXPONENT), np.int32))
            end, length = end - where(scientific, 4, 0), length - where(scientific, 4, 0)
            tail = gather(text, end - 8, np.uint64)
            wrong |= odd << at
        over_8, over_16 = over_8 | bits(length > 8), over_16 | bits(length > 16)
        store(group.signs, at, sign)
        store(group.ends, at, end)
        store(group.lengths, at, length)
        store(group.exponents, at, exponent)
        store(group.tails, at, last_digits(tail, length))
    return 1 + (over_8 != 0) + (over_16 != 0), has_exponents, wrong


@inline
def _add_word(text: Array, word: int, is_first: bool, size: int, group: _Group) -> np.uint64:
    """Append to `uppers` the digits that stand this many words before the tail."""
    wrong = np.uint64(0)
    for at in range(0, size, LANES):
        characters = gather_words(text, group.ends, at, -8 * word - 8)
        digits = last_digits(characters, load(group.lengths, at, LANES) - 8 * word)
        upper, scale = _so_far(group, at, not is_first)
        lower, step, scale, odd = _without_dot(digits, scale)
        store(group.uppers, at, upper * step + lower)
        store(group.scales, at, scale)
        wrong |= odd << at
    return wrong


@inline
def _finish_short(first: int, size: int, group: _Group, values: Array) -> np.uint64:
    """Up to eight characters: the operands are exact even as float32, so narrowing the quotient is safe."""
    wrong = np.uint64(0)
    for at in range(0, size, LANES):
        length = load(group.lengths, at, LANES)
        whole, _, scale, odd = _without_dot(load(group.tails, at, LANES), convert(length & 0, np.float64))
        value = whole / where(scale == 0, 1, scale)
        store(values, first + at, value * where(load(group.signs, at, LANES) == MINUS, -1.0, 1.0))
        wrong |= (odd | bits(length < 1) | (bits(length == 1) & bits(scale != 0))) << at
    return wrong


@inline
def _finish(has_uppers: bool, first: int, size: int, group: _Group, values: Array) -> np.uint64:
    wrong = np.uint64(0)
    for at in range(0, size, LANES):
        length, exponent = load(group.lengths, at, LANES), load(group.exponents, at, LANES)
        upper, scale = _so_far(group, at, has_uppers)
        lower, step, scale, odd = _without_dot(load(group.tails, at, LANES), scale)
        odd |= bits((length < 1) | (length > 24)) | (bits(length == 1) & bits(scale != 0))
        value, unsure = _rounded(upper, step, lower, where(scale == 0, 1, scale), exponent, values.itemsize)
        store(values, first + at, value * where(load(group.signs, at, LANES) == MINUS, -1.0, 1.0))
        wrong |= (odd | unsure) << at
    return wrong


@inline
def _so_far(group: _Group, at: int, begun: bool) -> tuple[Vector, Vector]:
    if begun:
        return load(group.uppers, at, LANES), load(group.scales, at, LANES)
    zero = convert(load(group.signs, at, LANES) & 0, np.float64)
    return zero, zero


@inline
def _single_digits(text: Array, starts: Array, ends: Array, first: int, size: int, values: Array) -> bool:
    """Read a group of clicks or small counts, or tell that it is something else."""
    for at in range(first, first + size, LANES):
        digits = convert(gather_words(text, starts, at, 0) & 0xFF, np.int32) ^ ZERO
        if bits((load(ends, at, LANES) - load(starts, at, LANES) != 1) | (digits > 9)):
            return False
        store(values, at, digits)
    return True


@inline
def _exponent(characters: Vector) -> tuple[Vector, np.uint64]:
    """From a sign and two digits; and the lanes where they are something else."""
    sign = characters & 0xFF
    tens, ones = (characters >> 8 & 0xFF) ^ ZERO, characters >> 16 ^ ZERO
    size = tens * 10 + ones
    wrong = ((sign != MINUS) & (sign != PLUS)) | (tens > 9) | (ones > 9)
    return where(sign == MINUS, 0 - size, size), bits(wrong)


@inline
def _without_dot(digits: Vector, scale: Vector) -> tuple[Vector, Vector, Vector, np.uint64]:
    """A word's value, ten to the number of its digits, the scale with this word, and the wrong lanes."""
    step = convert(digits & 0, np.float64) + 1e8
    later_scale = scale * 1e8
    wrong = not_digits(digits)
    if wrong:
        dots = view(convert(view(digits, np.uint8) == _DOT, np.uint8), np.uint64)
        from_dot = dots | (0 - dots)
        digits = where(dots == 0, digits, (digits & ~from_dot) << 8 | digits & from_dot << 8)
        wrong = not_digits(digits | where(scale == 0, 0, dots))
        step = where(dots == 0, step, 1e7)
        later_scale += value_of(dots & EACH_BYTE)  # a 1 in the dot's place
    return convert(value_of(digits), np.float64), step, later_scale, wrong


@inline
def _rounded(
    upper: Vector, step: Vector, lower: Vector, scale: Vector, exponent: Vector, itemsize: int
) -> tuple[Vector, np.uint64]:
    """The float64 nearest to `(upper * step + lower) / scale * 10**exponent`, or one that narrows to the
    nearest float32; and the lanes where that is not sure."""
    shifted = upper * step
    whole = dividend = shifted + lower
    unsure = bits(scale > 1e22)
    if bits(exponent != 0):
        places = where(exponent < 0, 0 - exponent, exponent)
        power = gather(_EXACT_POWERS, where(places > 22, 0, places), np.float64)
        grows = (exponent > 0) & (power > scale)
        dividend = where(grows, whole * (power / scale), whole)
        scale = where(grows, 1, where(exponent > 0, scale / power, scale * power))
        unsure |= bits(places > 22) | bits((scale > 1e22) | (grows & (whole >= 2.0**53)))
    value = dividend / scale  # one operation on exact operands is correctly rounded (Clinger, 1990)
    if itemsize == 4:  # an error of a few last bits matters only beside a tie between two float32s
        return value, unsure | bits((view(value, np.int64) + (16 - (1 << 28))) & ((1 << 29) - 32) == 0)

    if bits(whole >= 2.0**53):  # correct by the exact errors of the product, the sum and the quotient
        lost = multiply_add(upper, step, shifted * -1.0) + (lower - (whole - shifted))
        correction = (multiply_add(value * -1.0, scale, dividend) + lost) / scale
        above, below = value + correction * (1 + 2.0**-40), value + correction * (1 - 2.0**-40)
        value = where(lost == 0, value, above)
        unsure |= bits(((lost != 0) & (above != below)) | (upper >= 2.0**53))
    return value, unsure
