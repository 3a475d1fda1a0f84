"""SipHash-2-4 (Aumasson and Bernstein, 2012), the keyed hash of TensorFlow's `to_hash_bucket_strong`."""

import numpy as np

from sparsefeed.kernels.hashing.buckets import UINT64
from sparsefeed.kernels.hashing.farmhash import rotated
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array, inline, kernel
from sparsefeed.runtime.memory import empty
from sparsefeed.runtime.simd import Vector, bits, convert, gather, load, store, where

_LANES = 16  # each step waits for the one before, so there is time for a second vector
_STARTS = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").astype(np.uint64)


def salted_hashes(tokens: Spans, key: tuple[int, int]) -> Array:
    hashes = empty(tokens.size, UINT64)
    _fill(*tokens, *key, hashes)
    return hashes


@inline
def _two_rounds(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    for _ in range(2):
        a, c = a + b, c + d
        b, d = rotated(b, 64 - 13) ^ a, rotated(d, 64 - 16) ^ c
        a, c = rotated(a, 32) + d, c + b
        b, d = rotated(b, 64 - 17) ^ c, rotated(d, 64 - 21) ^ a
        c = rotated(c, 32)
    return a, b, c, d


@kernel
def _fill(text: Array, starts: Array, ends: Array, k0: int, k1: int, hashes: Array) -> None:
    """A token in each lane. Lanes whose token has ended keep their state while the others go on."""
    for first in range(0, len(starts), _LANES):
        at, end = load(starts, first, _LANES), load(ends, first, _LANES)
        length = convert(end - at, np.uint64)
        zero = length & 0
        a, b = zero ^ k0 ^ _STARTS[0], zero ^ k1 ^ _STARTS[1]
        c, d = zero ^ k0 ^ _STARTS[2], zero ^ k1 ^ _STARTS[3]
        while bits(at <= end):
            going = at <= end
            word = gather(text, where(going, at, end), np.uint64)
            last_word = word & ~(-1 << ((length & 7) << 3)) | length << 56
            word = where(at + 8 <= end, word, last_word)
            e, f, g, h = _two_rounds(a, b, c, d ^ word)
            a, b, c, d = where(going, e ^ word, a), where(going, f, b), where(going, g, c), where(going, h, d)
            at = where(going, at + 8, at)
        a, b, c, d = _two_rounds(a, b, c ^ 0xFF, d)
        a, b, c, d = _two_rounds(a, b, c, d)
        store(hashes, first, a ^ b ^ c ^ d)
