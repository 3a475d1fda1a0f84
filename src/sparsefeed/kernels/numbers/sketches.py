"""Two ways to count floats by their bits. A slot of a table is a key and its count, both 0 at first."""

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
    store,
    view,
    where,
)

CELL_BITS = 15  # of a slot's number, in the table of cells
SAMPLE_BITS = 17

_GOLDEN, _MIXER = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93  # the first spreads neighbours evenly
_NOT_FINITE = np.uint64(0x7FF << 52)  # the one key of NaN and infinity
_ONE, _TWO, _HALF, _TOP = np.uint64(1), np.uint64(2), np.uint64(32), np.uint64(1 << 63)
_RUN = 512
_WORDS, _ROOM = _RUN // 64, _RUN + 64  # of a run's bitmap, and for the list of its bits
_PLACES = np.arange(LANES)


@inline
def _keys(values: Array, first: int) -> Vector:
    keys = view(load(values, first, LANES) + 0.0, np.uint64)  # which makes -0.0 a 0
    return where(keys & _NOT_FINITE == _NOT_FINITE, _NOT_FINITE, keys)


@kernel
def count_cells(values: Array, counts: Array, shift: int, room: int, table: Array) -> tuple[int, int]:
    """Count the values by all but their low bits, until soon after `room` cells are new.

    Keys are stored inverted, so that none is 0. No `counts` mean ones.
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
            store(keys, first, ~(cells << shift))
            store(slots, first, cells * np.uint64(_GOLDEN) >> 64 - CELL_BITS << 1)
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
def count_sample(values: Array, counts: Array, state: Array, table: Array) -> None:
    """Each slot keeps the highest hash that falls on it, and has so seen all of that value.

    `state` is the floor that a hash must pass, and how many slots pass the next floor, which lets half as
    many through. That takes over once it would fill half of the table.
    """
    hashes, marks, chosen = scratch(_RUN, np.uint64), scratch(_WORDS, np.uint64), scratch(_ROOM, np.int32)
    passed = scratch(_RUN, np.uint8)
    places = load_unchecked(_PLACES, 0, LANES)
    found = wide(0)
    floor, above = state[0], state[1]
    is_key = load_unchecked(_PLACES, 0, 2) == 0
    last = np.uint64(len(table) - 2)
    for start in range(0, len(values), _RUN):
        size = min(_RUN, len(values) - start)
        for first in range(0, _RUN, LANES):
            mixed = _keys(values, min(start + first, len(values) - 1))
            mixed = (mixed ^ mixed >> _HALF) * np.uint64(_GOLDEN)
            mixed = (mixed ^ mixed >> _HALF) * np.uint64(_MIXER)
            store(hashes, first, mixed)
            store(passed, first, convert((mixed > floor) & (places < size - first), np.uint8))
        for word in range(_WORDS):
            marks[word] = bits(load_unchecked(passed, 64 * word, 64) != 0)
        found = list_bits(marks, found, wide(0), chosen)
        higher = floor >> _ONE | _TOP
        for i in chosen[:found]:
            new = hashes[np.uint64(i)]
            at = new >> np.uint64(16) & last
            old = table[at]
            count = counts[start + i] if len(counts) else _ONE
            # In lanes, since the compiler would make branches of these choices, which cannot be foreseen.
            slot = load_unchecked(table, at, 2)
            held, entry = slot * 0 + old, where(is_key, new, count)
            store(table, at, where(held > new, slot, entry + where((held == new) & ~is_key, slot, 0)))
            above += np.uint64((new > higher) & (old <= higher))
        while above > np.uint64(len(table) // 4):
            floor = floor >> _ONE | _TOP
            above = np.uint64(0)
            for slot in range(len(table) // 2):
                above += np.uint64(table[2 * slot] > floor >> _ONE | _TOP)
    state[0], state[1] = floor, above


def unhashed(hashes: Array) -> Array:
    """The values that have these hashes."""
    for factor in _MIXER, _GOLDEN:
        hashes = hashes * np.uint64(pow(factor, -1, 2**64))
        hashes ^= hashes >> _HALF
    return hashes.view(np.float64)
