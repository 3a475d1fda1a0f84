"""Austin Appleby's MurmurHash3 of 32 bits, which scikit-learn and Spark use, for eight tokens at once."""

import numpy as np

from sparsefeed.kernels.hashing.buckets import UINT64, buckets
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array, inline, kernel
from sparsefeed.runtime.memory import FLOAT32, empty
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    gather_word_pairs,
    load,
    scratch,
    store,
    where,
)

_SPARK_SEED = 42


def sklearn_buckets(tokens: Spans, num_buckets: int) -> tuple[Array, Array]:
    """`abs(hash) % num_buckets`, and each hash's sign as a float."""
    return _buckets(tokens, num_buckets, 0, -1)


def spark_buckets(tokens: Spans, num_buckets: int) -> Array:
    """`hash % num_buckets` as in Python, where `-x` has the remainder of `x * (num_buckets - 1)`."""
    return _buckets(tokens, num_buckets, _SPARK_SEED, 1 - num_buckets)[0]


def _buckets(tokens: Spans, num_buckets: int, seed: int, factor: int) -> tuple[Array, Array]:
    hashes = empty(tokens.size, UINT64)
    signs = empty(tokens.size, FLOAT32)
    _fill_hashes(*tokens, seed, factor, hashes, signs)
    return buckets(hashes, num_buckets), signs


@kernel
def _fill_hashes(
    text: Array, starts: Array, ends: Array, seed: int, factor: int, hashes: Array, signs: Array
) -> None:
    """A negative hash is multiplied by `factor`, which makes it positive."""
    for at in range(0, len(starts), LANES):
        found = convert(_hashes(text, load(starts, at, LANES), load(ends, at, LANES), seed), np.int32)
        whole = convert(found, np.int64)
        store(hashes, at, where(whole < 0, whole * factor, whole))
        store(signs, at, found >> 31 | 1)


@inline
def _hashes(text: Array, starts: Vector, ends: Vector, seed: int) -> Vector:
    """Each step reads 16 bytes of every token. One that has ended stays where it is, inside the text."""
    lengths = convert(ends - starts, np.uint32)
    left = (ends - starts) >> 2  # whole words; the tail is the word at which none is left
    tail = lengths & 0
    state = tail + seed
    places = scratch(LANES, np.int32)
    while True:
        store(places, 0, starts)
        low, high = gather_word_pairs(text, places, 0, 0)
        for wide_word in low, low >> 32, high, high >> 32:
            word = convert(wide_word, np.uint32)
            state = where(left > 0, _rotated(state ^ _scrambled(word), 13) * 5 + 0xE6546B64, state)
            tail = where(left == 0, word, tail)
            left -= 1
        if not bits(left >= 0):
            break
        starts = where(left >= 0, starts + 16, starts)
    tail &= (1 << ((lengths & 3) << 3)) - 1
    state ^= _scrambled(tail) ^ lengths
    state = (state ^ state >> 16) * 0x85EBCA6B
    state = (state ^ state >> 13) * 0xC2B2AE35
    return state ^ state >> 16


@inline
def _scrambled(word: Vector) -> Vector:
    return _rotated(word * 0xCC9E2D51, 15) * 0x1B873593


@inline
def _rotated(word: Vector, by: int) -> Vector:
    return word << by | word >> 32 - by
