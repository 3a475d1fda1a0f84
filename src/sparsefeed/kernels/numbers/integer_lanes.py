"""Ordinary integers, several at a time in vector lanes and eight digits to a word."""

import numpy as np

from sparsefeed.kernels.numbers.number_grammar import MINUS, PLUS, ZERO, ZEROS
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    count_ones,
    gather_words,
    join_pairs,
    load,
    load_unchecked,
    scratch,
    store,
    store_unchecked,
    trailing_zeros,
    view,
    where,
)

GROUP = 64  # numbers that go through each stage together: as many as a word has bits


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


@kernel
def short_indices(
    text: Array, starts: Array, ends: Array, byte: int, width: int, base: int, indices: Array, rests: Array
) -> bool:
    """Read the index that stands before this byte, and note where the rest starts, both from one word.

    False unless each span starts with up to seven digits that are in range, and has more behind the byte.
    """
    words, shifts = scratch(GROUP, np.uint64), scratch(GROUP, np.uint64)
    for first in range(0, len(starts), GROUP):
        size = min(GROUP, len(starts) - first)
        for at in range(0, size, LANES):
            digits = gather_words(text, starts, first + at, 0) ^ ZEROS
            others = byte_mask(view(digits, np.uint8) > 9)
            store_unchecked(words, at, digits)
            store_unchecked(shifts, at, count_ones(others - 1 & ~others) & 63)  # eight digits pass for none
        wrong = load(starts, first, LANES) & 0  # negative for a fault
        for at in range(0, size, LANES):
            digits, shift = load_unchecked(words, at, LANES), load_unchecked(shifts, at, LANES)
            index = value_of(digits << (0 - shift & 63)) - base
            both = convert(digits >> shift << 8 | shift, np.int32)
            count, following = both >> 3 & 7, both >> 8 & 0xFF
            rest = load(starts, first + at, LANES) + count + 1
            wrong |= count - 1 | 0 - (following ^ (byte ^ ZERO)) | load(ends, first + at, LANES) - 1 - rest
            wrong |= index | min(width, 10**7) - 1 - index
            store(indices, first + at, index)
            store(rests, first + at, rest)
        if bits(wrong < 0):
            return False
    return True


@inline
def byte_mask(chosen: Vector) -> Vector:
    """Words with all ones in the chosen bytes."""
    return view(convert(chosen, np.uint8), np.uint64)


@inline
def last_digits(words: Vector, count: Vector) -> Vector:
    """The last `count` characters of each word as digits, one to a byte, behind zeros."""
    count = where(count < 0, 0, where(count > 8, 8, count))
    half = convert(32 - (count << 2), np.uint64)  # of the spare bits, since a shift by 64 is undefined
    return (words ^ ZEROS) & (-1 << half << half)


@inline
def not_digits(digits: Vector) -> np.uint64:
    """The lanes that have a byte above 9."""
    return bits(above_nine(digits) != 0)


@inline
def above_nine(digits: Vector) -> Vector:
    """Words whose bytes are 0 just where those of `digits` are digits."""
    each = view(digits, np.uint8)
    return view(where(each > 9, each - 9, 0), np.uint64)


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
