"""Hashes of each row's Cartesian product, by TensorFlow's FingerprintCat64.

Keys are int64 that stand for their 64 bits. The inputs are folded in one by one, so that combinations with
a common beginning share its work.
"""

import numpy as np

from sparsefeed.kernels.hashing.farmhash import shift_mix
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import LANES, load, store

_K = np.uint64(0xC6A4A7935BD1E995)


@inline
def _prepared(key: int) -> np.uint64:
    return shift_mix(np.uint64(key) * _K) * _K ^ _K


@inline
def _finished(pair: np.uint64) -> np.uint64:
    return shift_mix(shift_mix(pair * _K) * _K)


@kernel
def multiply_lengths(offsets: Array, sizes: Array, first: bool) -> tuple[float, float]:
    """Multiply `sizes`, floats that cannot wrap, by the rows' lengths. Returns their sum and the largest."""
    single = True
    for row in range(len(sizes)):
        length = offsets[row + 1] - offsets[row]
        sizes[row] = min((1.0 if first else sizes[row]) * length, 1e200)
        single &= sizes[row] == 1
    if single:  # the loop above runs in vector lanes, unlike the next
        return float(len(sizes)), float(min(len(sizes), 1))
    total = largest = 0.0
    for size in sizes:
        total += size
        largest = max(largest, size)
    return total, largest


@kernel
def fold_each(keys: Array, hashes: Array) -> None:
    """Pair each hash with the key in its place."""
    for i in range(len(keys)):
        hashes[i] = _finished(hashes[i] ^ _prepared(keys[i]))


@kernel
def fold(
    hash_offsets: Array,
    hashes: Array,
    key_offsets: Array,
    keys: Array,
    sizes: Array,
    prepared: Array,
    offsets: Array,
    crossed: Array,
) -> None:
    """Pair each row's hashes with its keys. Rows whose final size is 0 stay empty, or they might explode."""
    for i in range(len(keys)):
        prepared[i] = _prepared(keys[i])
    count = offsets[0] = 0
    for row in range(len(sizes)):
        if sizes[row]:
            first, length = wide(key_offsets[row]), wide(key_offsets[row + 1] - key_offsets[row])
            lanes = load(prepared, first, LANES)
            for i in range(hash_offsets[row], hash_offsets[row + 1]):
                left = hashes[np.uint64(i)]
                store(crossed, count, lanes ^ left)  # what follows overwrites the excess
                for done in range(LANES, length, LANES):
                    store(crossed, count + done, load(prepared, first + done, LANES) ^ left)
                count += length
        offsets[row + 1] = count
    for i in range(count):
        crossed[i] = _finished(crossed[i])
