"""Two ways to count floats by their bits, in tables that start as zeros."""

import numpy as np

from sparsefeed.kernels.text.tokenizer import list_bits
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    load,
    load_unchecked,
    prefetch,
    scratch,
    store_unchecked,
    view,
    where,
)

CELL_BITS = 15  # of a slot's number, in the table of cells
SAMPLE_BITS = 17
MAX_COUNT = np.uint64(2**SAMPLE_BITS - 1)

_GOLDEN, _MIXER = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93  # the first spreads neighbours evenly
_NOT_FINITE = np.uint64(0x7FF << 52)  # the one key of NaN and infinity
_ONE, _TWO, _HALF = np.uint64(1), np.uint64(2), np.uint64(32)
_RUN = 512
_WORDS, _LISTED = _RUN // 64, _RUN + 64  # of a run's bitmap, and for the list of its bits


@inline
def _keys(values: Array, first: int) -> Vector:
    keys = view(load(values, first, LANES) + 0.0, np.uint64)  # which makes -0.0 a 0
    return where(keys & _NOT_FINITE == _NOT_FINITE, _NOT_FINITE, keys)


@kernel
def count_cells(values: Array, counts: Array, shift: int, room: int, table: Array) -> tuple[int, int]:
    """Count the values by all but their low bits, until soon after `room` cells are new.

    A slot is a key, inverted so that none is 0, and its count. No `counts` mean ones.
    It tells how many values are done, and the room that is left.
    """
    keys, slots = scratch(_RUN, np.uint64), scratch(_RUN, np.uint64)
    for start in range(0, len(values), _RUN):
        if room < 0:
            return start, room
        size = min(_RUN, len(values) - start)
        for first in range(0, size, LANES):
            prefetch(values, start + first + _RUN)
            cells = _keys(values, start + first) >> shift
            store_unchecked(keys, first, ~(cells << shift))
            store_unchecked(slots, first, cells * np.uint64(_GOLDEN) >> 64 - CELL_BITS << 1)
        for i in range(size):
            at, key = slots[i], keys[i]
            while table[at] != key:
                if table[at]:
                    at = at + _TWO & np.uint64(len(table) - 1)
                else:
                    table[at] = key
                    room -= 1
            table[at + _ONE] += counts[start + i] if len(counts) else _ONE
    return len(values), room


@kernel
def count_sample(values: Array, counts: Array, floor: np.uint64, room: int, table: Array) -> tuple[int, int]:
    """As `count_cells`, for the values whose hash is over `floor`, until `room` of those have come.

    The low bits of a hash are its slot, which keeps the highest, and has so seen all of that value.
    In their place it has the count, which stops at `MAX_COUNT`.
    """
    hashes, passed = scratch(_RUN, np.uint64), scratch(_RUN, np.uint8)
    marks, chosen = scratch(_WORDS, np.uint64), scratch(_LISTED, np.int32)
    found = wide(0)
    for start in range(0, len(values), _RUN):
        if room < 0:
            return start, room
        for first in range(0, _RUN, LANES):
            mixed = _keys(values, min(start + first, len(values) - 1))
            mixed = (mixed ^ mixed >> _HALF) * np.uint64(_GOLDEN)
            mixed = (mixed ^ mixed >> _HALF) * np.uint64(_MIXER)
            mixed ^= mixed >> _HALF
            store_unchecked(hashes, first, mixed)
            store_unchecked(passed, first, convert(mixed > floor, np.uint8))
        passed[len(values) - start :] = 0
        for word in range(_WORDS):
            marks[word] = bits(load_unchecked(passed, 64 * word, 64) != 0)
        found = list_bits(marks, found, wide(0), chosen)
        room -= found
        for number in range(found):
            i = np.uint32(chosen[number])
            at, full = hashes[i] & MAX_COUNT, hashes[i] | MAX_COUNT
            count = min(counts[np.uint64(start + i)], MAX_COUNT) if len(counts) else _ONE
            held = table[at]
            table[at] = max(held, min(max(held, full ^ MAX_COUNT), full - count) + count)
    return len(values), room


def sampled(table: Array, floor: np.uint64) -> tuple[Array, Array]:
    """The values whose hash is over `floor`, and their counts."""
    slots = np.flatnonzero(table > floor)
    hashes = table[slots] & ~MAX_COUNT | slots.astype(np.uint64)
    hashes ^= hashes >> _HALF
    for factor in _MIXER, _GOLDEN:
        hashes *= np.uint64(pow(factor, -1, 2**64))
        hashes ^= hashes >> _HALF
    return hashes.view(np.float64), table[slots] & MAX_COUNT
