"""Fingerprint64 of Google's FarmHash (Geoff Pike), which TensorFlow uses, with a token in each lane.

A word is eight bytes of text as a uint64, and a `size` holds the tokens' lengths as int64.
"""

import numpy as np

from sparsefeed.runtime.compile import Array, inline
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    gather_word_pairs,
    scratch,
    store,
    view,
    where,
)

Edges = tuple[Vector, Vector, Vector, Vector]  # the first two words of some text, and the last two
_State = tuple[Vector, ...]  # x, y, z, and the pairs v and w

_K0, _K1, _K2 = np.array([0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F], np.uint64)


@inline
def rotated(word: Vector, places: int) -> Vector:
    return word >> places | word << 64 - places


@inline
def shift_mix(word: Vector) -> Vector:
    return word ^ word >> 47


@inline
def last_word(head: Vector, rest: Vector, size: Vector) -> Vector:
    """The word that ends where a token of up to 16 bytes does, from the two at its start."""
    spare = 0 - (size << 3) & 63
    return where(size > 8, rest << spare | head >> 1 >> 63 - spare, head << spare)


@inline
def up_to_16(head: Vector, tail: Vector, size: Vector) -> Vector:
    """From the word at each token's start, and the one before its end."""
    u, v = _short_terms(head, tail, size)
    return _finished(u, v, size)


@inline
def up_to_32(edges: Edges, size: Vector) -> Vector:
    head, _, _, tail = edges
    short_u, short_v = _short_terms(head, tail, size)
    u, v = _medium_terms(edges, size, _K1)
    return _finished(where(size > 16, u, short_u), where(size > 16, v, short_v), size)


@inline
def from_17_to_32(edges: Edges, size: Vector) -> Vector:
    u, v = _medium_terms(edges, size, _K1)
    return _joined(u, v, _factor(size))


@inline
def from_33_to_64(outer: Edges, inner: Edges, size: Vector) -> Vector:
    factor = _factor(size)
    y, v = _medium_terms(outer, size, _K2)
    e, f = inner[0] * factor, inner[1]
    g, h = (y + inner[2]) * factor, (_joined(y, v, factor) + inner[3]) * factor
    return _joined(rotated(e + f, 43) + rotated(g, 30) + h, e + rotated(f + outer[0] * _K2, 18) + g, factor)


@inline
def from_65(text: Array, start: Vector, end: Vector) -> Vector:
    """A round for each 64 bytes. Lanes that have only their last one left wait for the others."""
    places = scratch(LANES, np.int32)
    store(places, 0, start)
    head, _ = gather_word_pairs(text, places, 0, 0)
    zero = head & 0
    y = (zero + 81) * _K1 + 113
    x = (zero + 81) * _K2 + head
    z = shift_mix(y * _K2 + 113) * _K2
    v0 = v1 = w0 = w1 = zero
    at = start
    while bits(end - at > 64):
        going = end - at > 64
        state = x, y, z, v0, v1, w0, w1
        new_x, new_y, new_z, new_v0, new_v1, new_w0, new_w1 = _round(text, places, state, zero + _K1, zero)
        x, y, z = where(going, new_x, x), where(going, new_y, y), where(going, new_z, z)
        v0, v1 = where(going, new_v0, v0), where(going, new_v1, v1)
        w0, w1 = where(going, new_w0, w0), where(going, new_w1, w1)
        at = where(going, at + 64, at)
        store(places, 0, at)

    store(places, 0, end - 64)
    factor = ((z & 0xFF) << 1) + _K1
    w0 += convert(end - at - 1, np.uint64)
    x, y, z, v0, v1, w0, w1 = _round(text, places, (x, y, z, v0 + w0, v1, v0 + w0 + w0, w1), factor, ~zero)
    return _joined(_joined(v0, w0, factor) + shift_mix(y) * _K0 + z, _joined(v1, w1, factor) + x, factor)


@inline
def _factor(size: Vector) -> Vector:
    return view(size + size, np.uint64) + _K2


@inline
def _joined(u: Vector, v: Vector, factor: Vector) -> Vector:
    return shift_mix((v ^ shift_mix((u ^ v) * factor)) * factor) * factor


@inline
def _short_terms(head: Vector, tail: Vector, size: Vector) -> tuple[Vector, Vector]:
    """Lanes of under 4 and of 8 or more bytes both multiply twice here, so they share the work."""
    length = view(size, np.uint64)
    factor = _factor(size)
    tiny, halves = size < 4, size >> 2 == 1  # 4 to 7 bytes are read as two half words
    a = head + _K2
    front_of_tiny = head & 0xFF | where(size > 1, head & 0xFF00, (head & 0xFF) << 8)
    c = where(tiny, front_of_tiny, rotated(tail, 37)) * where(tiny, _K2, factor)
    d = where(tiny, length + (tail >> 56 << 2), rotated(a, 25) + tail) * where(tiny, _K0, factor)
    u = where(halves, length + ((head & 0xFFFFFFFF) << 3), where(tiny, c, c + a))
    return u, where(halves, tail >> 32, d)


@inline
def _medium_terms(edges: Edges, size: Vector, k: np.uint64) -> tuple[Vector, Vector]:
    head, b, before_tail, tail = edges
    a, c, d = head * k, tail * _factor(size), before_tail * _K2
    return rotated(a + b, 43) + rotated(c, 30) + d, a + rotated(b + _K2, 18) + c


@inline
def _finished(u: Vector, v: Vector, size: Vector) -> Vector:
    """As `_joined`, of which tokens of under 4 bytes take only the last step."""
    factor = _factor(size)
    tiny = size < 4
    mixed = where(tiny, u ^ v, (v ^ shift_mix((u ^ v) * factor)) * factor)
    return where(size == 0, _K2, shift_mix(mixed) * where(tiny, _K2, factor))


@inline
def _round(text: Array, places: Array, state: _State, factor: Vector, is_last: Vector) -> _State:
    """Take in the 64 bytes at `places`. In the last round, whose mask is all ones, two terms count 9-fold."""
    x, y, z, v0, v1, w0, w1 = state
    front = gather_word_pairs(text, places, 0, 0) + gather_word_pairs(text, places, 0, 16)
    back = gather_word_pairs(text, places, 0, 32) + gather_word_pairs(text, places, 0, 48)
    x = rotated(x + y + v0 + front[1], 37) * factor ^ w1 + (w1 << 3 & is_last)
    y = rotated(y + v1 + back[2], 42) * factor + v0 + (v0 << 3 & is_last) + back[1]
    z = rotated(z + w0, 33) * factor
    v0, v1 = _weak_hash(front, v1 * factor, x + w0)
    w0, w1 = _weak_hash(back, z + w1, y + front[2])
    return z, y, x, v0, v1, w0, w1


@inline
def _weak_hash(words: Edges, a: Vector, b: Vector) -> tuple[Vector, Vector]:
    a += words[0]
    total = a + words[1] + words[2]
    return total + words[3], rotated(b + a + words[3], 21) + rotated(total, 44) + a
