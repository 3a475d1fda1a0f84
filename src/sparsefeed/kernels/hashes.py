"""Spans to hashes, and hashes to buckets.

The hash is Fingerprint64 of Google's FarmHash (Geoff Pike), which TensorFlow uses. It treats each class of
lengths differently, so each class has its own loop here, and no branch depends on the next token.
"""

import numpy as np

from sparsefeed.kernels.compile import Array, inline, kernel, wide
from sparsefeed.kernels.memory import empty, index_dtype
from sparsefeed.kernels.spans import Spans
from sparsefeed.kernels.vectors import (
    LANES,
    Vector,
    bits,
    convert,
    gather_words,
    load,
    load_word,
    multiply_high,
    store,
    trailing_zeros,
    view,
    where,
)

Word = Vector  # a uint64, or a vector of them
Edges = tuple[Word, Word, Word, Word]  # the first two words of some text, and the last two

UINT64 = np.dtype(np.uint64)
_K0, _K1, _K2 = np.array([0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F], np.uint64)
_ONE, _ALL_LANES = np.uint64(1), np.uint64(2**LANES - 1)
_WHOLE, _WHOLE_BITS = 2.0**52, 0x433 << 52  # from here on, the low bits of a float are a whole number


def fingerprints(tokens: Spans) -> Array:
    hashes = empty(tokens.size, UINT64)
    fill_fingerprints(*tokens, hashes)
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
    high_share, low_share = carry / divisor, 1 / divisor
    for first in range(0, len(hashes), LANES):
        lanes = load(hashes, first, LANES)
        high, low = lanes >> 32, lanes & 0xFFFFFFFF
        quotient = _as_float(high) * high_share + _as_float(low) * low_share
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
    for group in range(0, len(starts), 64):
        size = min(64, len(starts) - group)
        over_16 = over_32 = np.uint64(0)
        for lane in range(0, size, LANES):
            start, end = load(starts, group + lane, LANES), load(ends, group + lane, LANES)
            medium, long = bits(end - start > 16), bits(end - start > 32)
            if medium == _ALL_LANES and (long == 0 or long == medium) and not bits(end - start > 64):
                _fill_alike(text, starts, ends, group + lane, long != 0, hashes)
                continue
            over_16, over_32 = over_16 | medium << lane, over_32 | long << lane
            if bits(end - start <= 16):
                head, tail = (
                    gather_words(text, starts, group + lane, 0),
                    gather_words(text, ends, group + lane, -8),
                )
                store(hashes, group + lane, up_to_16(head, tail, convert(end - start, np.int64)))

        present = ~np.uint64(0) >> 64 - size
        left = over_16 & ~over_32 & present
        while left:
            i = np.uint64(group + trailing_zeros(left))
            first, last = wide(starts[i]), wide(ends[i])
            hashes[i] = _up_to_32(_edges(text, first, last), np.uint64(last - first), _K1)[0]
            left &= left - _ONE
        left = over_32 & present
        while left:
            i = np.uint64(group + trailing_zeros(left))
            first, last = wide(starts[i]), wide(ends[i])
            if last - first > 64:
                hashes[i] = _over_64(text, first, last)
            else:
                inner = _edges(text, first + 16, last - 16)
                hashes[i] = _up_to_64(_edges(text, first, last), inner, np.uint64(last - first))
            left &= left - _ONE


@inline
def _fill_alike(text: Array, starts: Array, ends: Array, at: int, are_long: bool, hashes: Array) -> None:
    """Tokens of one class, such as UUIDs or checksums, share the lanes too."""
    length = convert(load(ends, at, LANES) - load(starts, at, LANES), np.uint64)
    outer = _edge_lanes(text, starts, ends, at, wide(0))
    if are_long:
        store(hashes, at, _up_to_64(outer, _edge_lanes(text, starts, ends, at, wide(16)), length))
    else:
        store(hashes, at, _up_to_32(outer, length, _K1)[0])


@inline
def _edge_lanes(text: Array, starts: Array, ends: Array, at: int, inset: int) -> Edges:
    return (
        gather_words(text, starts, at, inset),
        gather_words(text, starts, at, inset + 8),
        gather_words(text, ends, at, -inset - 16),
        gather_words(text, ends, at, -inset - 8),
    )


@inline
def _edges(text: Array, start: int, end: int) -> Edges:
    return _word(text, start), _word(text, start + 8), _word(text, end - 16), _word(text, end - 8)


@inline
def _word(text: Array, at: int) -> Word:
    return load_word(text, at, np.uint64)


@inline
def rotated(word: Word, places: int) -> Word:
    return word >> places | word << 64 - places


@inline
def shift_mix(word: Word) -> Word:
    return word ^ word >> 47


@inline
def _joined(u: Word, v: Word, factor: Word) -> Word:
    return shift_mix((v ^ shift_mix((u ^ v) * factor)) * factor) * factor


@inline
def up_to_16(head: Vector, tail: Vector, size: Vector) -> Vector:
    """From the eight bytes at each token's start, and the eight before its end."""
    length = view(size, np.uint64)
    factor, long, tiny = length + length + _K2, size > 7, size < 4

    # Lanes of under 4 and of 8 or more bytes both multiply twice at this point, so they share the work.
    a = head + _K2
    ends_of_tiny = length + (tail >> 56 << 2)
    front_of_tiny = head & 0xFF | where(size > 1, head & 0xFF00, (head & 0xFF) << 8)
    c = where(tiny, front_of_tiny, tail >> 37 | tail << 27) * where(tiny, _K2, factor)
    d = where(tiny, ends_of_tiny, (a >> 25 | a << 39) + tail) * where(tiny, _K0, factor)

    u, v = where(long, c + a, length + ((head & 0xFFFFFFFF) << 3)), where(long, d, tail >> 32)
    mixed = where(tiny, c ^ d, (v ^ shift_mix((u ^ v) * factor)) * factor)
    return where(length == 0, _K2, shift_mix(mixed) * where(tiny, _K2, factor))


@inline
def _up_to_32(edges: Edges, length: Word, k: Word) -> tuple[Word, Word, Word, Word]:
    """The hash, and three of its terms that `_up_to_64` goes on with."""
    factor = length + length + _K2
    a, b, c, d = edges[0] * k, edges[1], edges[3] * factor, edges[2] * _K2
    y = rotated(a + b, 43) + rotated(c, 30) + d
    return _joined(y, a + rotated(b + _K2, 18) + c, factor), y, a, factor


@inline
def _up_to_64(outer: Edges, inner: Edges, length: Word) -> Word:
    z, y, a, factor = _up_to_32(outer, length, _K2)
    e, f = inner[0] * factor, inner[1]
    g, h = (y + inner[2]) * factor, (z + inner[3]) * factor
    return _joined(rotated(e + f, 43) + rotated(g, 30) + h, e + rotated(f + a, 18) + g, factor)


@inline
def _weak_hash(text: Array, at: int, a: Word, b: Word) -> tuple[Word, Word]:
    last = _word(text, at + 24)
    a += _word(text, at)
    total = a + _word(text, at + 8) + _word(text, at + 16)
    return total + last, rotated(b + a + last, 21) + rotated(total, 44) + a


@inline
def _over_64(text: Array, start: int, end: int) -> Word:
    seed, offset = np.uint64(81), np.uint64(113)
    x, y = seed * _K2 + _word(text, start), seed * _K1 + offset
    z = shift_mix(y * _K2 + offset) * _K2
    v0 = v1 = w0 = w1 = np.uint64(0)
    factor, weight = _K1, _ONE
    for at in range(start, end, 64):
        if at + 64 >= end:  # the last round takes the last 64 bytes, with other constants
            factor, weight = _K1 + ((z & np.uint64(0xFF)) << 1), np.uint64(9)
            w0 += np.uint64(end - at - 1)
            v0 += w0
            w0 += v0
            at = end - 64
        x = rotated(x + y + v0 + _word(text, at + 8), 37) * factor ^ w1 * weight
        y = rotated(y + v1 + _word(text, at + 48), 42) * factor + v0 * weight + _word(text, at + 40)
        z = rotated(z + w0, 33) * factor
        v0, v1 = _weak_hash(text, at, v1 * factor, x + w0)
        w0, w1 = _weak_hash(text, at + 32, z + w1, y + _word(text, at + 16))
        x, z = z, x
    return _joined(_joined(v0, w0, factor) + shift_mix(y) * _K0 + z, _joined(v1, w1, factor) + x, factor)
