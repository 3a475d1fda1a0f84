"""Ordinary integers, several at a time in vector lanes and eight digits to a word."""

import numpy as np

from sparsefeed.kernels.numbers.number_grammar import EACH_BYTE, MINUS, PLUS, ZEROS
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    gather_words,
    join_pairs,
    load,
    store,
    trailing_zeros,
    view,
    where,
)


@kernel
def integers_in_lanes(
    text: Array, starts: Array, ends: Array, low: int, high: int, base: int, values: Array, odd: Array
) -> int:
    """Fill `values`, less `base`. List in `odd` those that are unusual or out of range, and count them."""
    count = wide(0)
    for first in range(0, len(starts), LANES):
        length = load(ends, first, LANES) - load(starts, first, LANES)
        tail = gather_words(text, ends, first, -8)
        sign, length = signed(text, starts, first, tail, length) if low < 0 else (length & 0, length)
        digits = last_digits(tail, length)
        wrong = not_digits(digits)
        short = value_of(digits)
        if not bits(length > 8):
            short = where(sign == MINUS, 0 - short, short)
            store(values, first, short - base)
            wrong |= bits((length < 1) | (short < max(low, -(10**8))) | (short > min(high, 10**8)))
        else:
            size = convert(short, np.int64)
            for word in range(1, 3 if bits(length > 16) else 2):
                characters = gather_words(text, ends, first, -8 * word - 8)
                digits = last_digits(characters, length - 8 * word)
                wrong |= not_digits(digits)
                size += convert(value_of(digits), np.int64) * (10**8 if word == 1 else 10**16)
            value = where(sign == MINUS, 0 - size, size)
            store(values, first, value - base)
            wrong |= bits((length < 1) | (length > 19))
            wrong |= bits((size < 0) | (value < low) | (value > high))
        count = note_odd(wrong, first, len(starts), odd, count)
    return count


@inline
def last_digits(words: Vector, count: Vector) -> Vector:
    """The last `count` characters of each word as digits, one to a byte, behind zeros."""
    count = where(count < 0, 0, where(count > 8, 8, count))
    half = convert(32 - (count << 2), np.uint64)  # of the spare bits, since a shift by 64 is undefined
    return (words ^ ZEROS) & (-1 << half << half)


@inline
def not_digits(digits: Vector) -> np.uint64:
    """The lanes that have a byte above 9."""
    return bits(((digits + 0x76 * EACH_BYTE) | digits) & np.uint64(0x80 * EACH_BYTE) != 0)


@inline
def value_of(digits: Vector) -> Vector:
    """Eight digits as an int32: neighbours join into pairs, fours and the whole."""
    pairs = view(digits, np.uint16) * (10 << 8 | 1) >> 8
    fours = join_pairs(view(pairs, np.int16), 100)
    return join_pairs(convert(fours, np.int16), 10_000)


@inline
def note_odd(lanes: np.uint64, first: int, size: int, odd: Array, count: int) -> int:
    while lanes and first + trailing_zeros(lanes) < size:
        odd[count] = first + trailing_zeros(lanes)
        lanes &= lanes - np.uint64(1)
        count += 1
    return count


@inline
def signed(text: Array, starts: Array, first: int, tail: Vector, length: Vector) -> tuple[Vector, Vector]:
    """Each number's first byte, and its length without a sign. `tail` holds its last eight bytes."""
    short = not bits(length > 8)
    head = tail >> (64 - (length << 3) & 63) if short else gather_words(text, starts, first, 0)
    sign = convert(head & 0xFF, np.int32)
    return sign, length + convert((sign == MINUS) | (sign == PLUS), np.int32)
