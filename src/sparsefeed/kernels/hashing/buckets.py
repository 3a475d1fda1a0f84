"""Spans to hashes, and hashes to buckets.

FarmHash treats each class of lengths differently, so each class has its own loop here, and no branch depends
on the next token.
"""

import numpy as np

from sparsefeed.kernels.hashing import farmhash
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array, inline, kernel, pays_off, wide
from sparsefeed.runtime.memory import empty, index_dtype
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    count_ones,
    gather_word_pairs,
    load,
    multiply_high,
    scratch,
    store,
    trailing_zeros,
    view,
    where,
)

UINT64 = np.dtype(np.uint64)
_ONE = np.uint64(1)
_UP_TO_32, _UP_TO_64, _LONGER = range(3)  # the classes of tokens of over 16 bytes
_WORDS = 4  # of marks for a group of tokens, in each class
_GROUP = 64 * _WORDS
_MARKS = 3 * _WORDS
_MANY_MEDIUM = 12  # of 64 tokens: with more, giving all lanes their longer hash beats lining them up
_WHOLE, _WHOLE_BITS = 2.0**52, 0x433 << 52  # from here on, the low bits of a float are a whole number


def fingerprints(tokens: Spans) -> Array:
    hashes = empty(tokens.size, UINT64)
    if pays_off(fill_fingerprints, tokens.size) or (tokens.ends - tokens.starts > 16).any():
        fill_fingerprints(*tokens, hashes)
    else:
        _fill_all_short(*tokens, hashes)
    return hashes


def buckets(hashes: Array, num_buckets: int) -> Array:
    """`hashes % num_buckets`, in the type of indices."""
    ids = empty(len(hashes), index_dtype(num_buckets))
    fill_buckets(hashes, num_buckets, ids)
    return ids


@inline
def _small_remainders(hashes: Array, divisor: int, ids: Array) -> None:
    """For a divisor below 2**31: `high * carry + low` has the same remainder, and a float its quotient."""
    carry = 2**32 % divisor
    high_factor, low_factor = carry / divisor, 1 / divisor
    for first in range(0, len(hashes), LANES):
        lanes = load(hashes, first, LANES)
        high, low = lanes >> 32, lanes & 0xFFFFFFFF
        quotient = _as_float(high) * high_factor + _as_float(low) * low_factor
        nearest = view(quotient + _WHOLE, np.uint64) & 0xFFFFFFFF
        rest = convert(high * (carry & 0xFFFFFFFF) + low - nearest * (divisor & 0xFFFFFFFF), np.int32)
        store(ids, first, where(rest < 0, rest + divisor, rest))


@inline
def _as_float(small: Vector) -> Vector:
    return view(small | _WHOLE_BITS, np.float64) - _WHOLE


@kernel
def fill_buckets(hashes: Array, num_buckets: int, ids: Array) -> None:
    if ids.itemsize == 4:
        _small_remainders(hashes, wide(num_buckets), ids[: len(hashes)])
        return
    divisor = np.uint64(num_buckets)
    inverse = ~np.uint64(0) // divisor  # multiplying by it gives the quotient or one less (Barrett, 1986)
    for i in range(len(hashes)):
        rest = hashes[i] - multiply_high(hashes[i], inverse) * divisor
        ids[i] = min(rest, rest - divisor)


@kernel
def fill_fingerprints(text: Array, starts: Array, ends: Array, hashes: Array) -> None:
    """Short tokens are hashed where they stand. Longer ones are marked, and then lined up by class."""
    marks = scratch(_MARKS, np.uint64)
    for group in range(0, len(starts), _GROUP):
        any_left = np.uint64(0)
        for word in range(_WORDS):
            first = group + 64 * word
            size = min(max(len(starts) - first, 0), 64)
            over_16, over_32, over_64 = _longer(starts, ends, first, size)
            if _MANY_MEDIUM < count_ones(over_16 ^ over_32) < size:
                _fill_mixed(text, starts, ends, first, size, hashes)
                over_16 = over_32
            elif count_ones(over_16) < size:
                _fill_short(text, starts, ends, first, size, hashes)
            marks[_UP_TO_32 * _WORDS + word] = over_16 ^ over_32
            marks[_UP_TO_64 * _WORDS + word] = over_32 ^ over_64
            marks[_LONGER * _WORDS + word] = over_64
            any_left |= over_16
        for kind in range(3 if any_left else 0):
            _fill_class(text, starts[group:], ends[group:], marks[kind * _WORDS :], kind, hashes[group:])


@kernel
def _fill_all_short(text: Array, starts: Array, ends: Array, hashes: Array) -> None:
    _fill_short(text, starts, ends, 0, len(starts), hashes)


@inline
def _longer(starts: Array, ends: Array, first: int, size: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """A bit for each of these tokens that has over 16 bytes, over 32, and over 64."""
    over_16 = over_32 = over_64 = np.uint64(0)
    for lane in range(0, size, 16):
        length = load(ends, first + lane, 16) - load(starts, first + lane, 16)
        over_16 |= bits(length > 16) << lane
        over_32 |= bits(length > 32) << lane
        over_64 |= bits(length > 64) << lane
    present = ~np.uint64(0) >> (64 - size & 63)
    return over_16 & present, over_32 & present, over_64 & present


@inline
def _fill_short(text: Array, starts: Array, ends: Array, first: int, size: int, hashes: Array) -> None:
    for at in range(first, first + size, LANES):
        length = _lengths(starts, ends, at)
        head, rest = gather_word_pairs(text, starts, at, 0)
        store(hashes, at, farmhash.up_to_16(head, farmhash.last_word(head, rest, length), length))


@inline
def _fill_mixed(text: Array, starts: Array, ends: Array, first: int, size: int, hashes: Array) -> None:
    for at in range(first, first + size, LANES):
        edges = _edges(text, starts, ends, at, wide(0))
        store(hashes, at, farmhash.up_to_32(edges, _lengths(starts, ends, at)))


@inline
def _fill_class(text: Array, starts: Array, ends: Array, marks: Array, kind: int, hashes: Array) -> None:
    """Line up the marked tokens, hash them, and put each hash in its place. Often they are all there are."""
    places, found = scratch(_GROUP, np.uint32), scratch(_GROUP, np.uint64)
    own_starts, own_ends = scratch(_GROUP, np.int32), scratch(_GROUP, np.int32)
    marked = 0
    for word in range(_WORDS):
        marked += count_ones(marks[word])
    count = np.uint64(0)
    if marked == min(len(starts), _GROUP):
        line_starts, line_ends, line_hashes = starts[:marked], ends[:marked], hashes[:marked]
    else:
        for word in range(_WORDS):
            left = marks[word]
            while left:
                place = np.uint64(64 * word + trailing_zeros(left))
                places[count] = place
                own_starts[count], own_ends[count] = starts[place], ends[place]
                count += _ONE
                left &= left - _ONE
        line_starts, line_ends, line_hashes = own_starts[:marked], own_ends[:marked], found
    _fill_line(text, line_starts, line_ends, kind, line_hashes)
    for i in range(wide(count)):
        hashes[places[i]] = found[i]


@inline
def _fill_line(text: Array, starts: Array, ends: Array, kind: int, hashes: Array) -> None:
    for at in range(0, len(starts), LANES):
        if kind == _LONGER:
            store(hashes, at, farmhash.from_65(text, load(starts, at, LANES), load(ends, at, LANES)))
            continue
        outer, length = _edges(text, starts, ends, at, wide(0)), _lengths(starts, ends, at)
        if kind == _UP_TO_64:
            inner = _edges(text, starts, ends, at, wide(16))
            store(hashes, at, farmhash.from_33_to_64(outer, inner, length))
        else:
            store(hashes, at, farmhash.from_17_to_32(outer, length))


@inline
def _lengths(starts: Array, ends: Array, at: int) -> Vector:
    return convert(load(ends, at, LANES) - load(starts, at, LANES), np.int64)


@inline
def _edges(text: Array, starts: Array, ends: Array, at: int, inset: int) -> farmhash.Edges:
    return gather_word_pairs(text, starts, at, inset) + gather_word_pairs(text, ends, at, -inset - 16)
