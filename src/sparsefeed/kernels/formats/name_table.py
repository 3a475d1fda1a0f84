"""A hash table of the wanted names, for formats in which each row spells out its own.

The number of a name is its *field*. Text must have eight bytes to spare after each name.
"""

import functools
from typing import NamedTuple

import numpy as np

from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT32
from sparsefeed.runtime.simd import load_word

_ODD_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Names(NamedTuple):
    text: Array  # end to end
    offsets: Array
    slots: Array  # a field, or -1


@functools.lru_cache(maxsize=16)
def name_table(names: tuple[str, ...]) -> Names:
    encoded = [name.encode(errors="surrogatepass") for name in names]
    text = np.frombuffer(b"".join(encoded) + bytes(8), np.uint8)
    slots = np.full(64 << len(names).bit_length(), -1, INT32)  # so sparse that a second try is rare
    table = Names(text, np.cumsum([0, *map(len, encoded)]), slots)
    _enter_names(table)
    return table


@inline
def name_hash(text: Array, start: int, size: int) -> np.uint64:
    mixed = np.uint64(size + 1) * _ODD_FACTOR
    done = 0
    while done < size:
        mixed = (mixed ^ mixed >> np.uint64(32) ^ _word(text, start + done, size - done)) * _ODD_FACTOR
        done += 8
    return mixed


@inline
def field_of(text: Array, start: int, size: int, mixed: np.uint64, names: Names) -> int:
    """Of the name with this hash, or -1 if it is not wanted."""
    return wide(names.slots[_slot(text, start, size, mixed, names)])


@kernel
def _enter_names(names: Names) -> None:
    text, offsets, slots = names
    for field in range(len(offsets) - 1):
        start = offsets[field]
        size = offsets[field + 1] - start
        slots[_slot(text, start, size, name_hash(text, start, size), names)] = field


@inline
def _word(text: Array, at: int, left: int) -> np.uint64:
    """The next eight bytes, or the fewer that are left."""
    return load_word(text, at, np.uint64) << np.uint64(max(0, 64 - 8 * left))


@inline
def _slot(text: Array, start: int, size: int, mixed: np.uint64, names: Names) -> np.uint64:
    """The slot that holds this name's field, or else a free one."""
    known, offsets, slots = names
    slot = (mixed >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32)
    while slots[slot] >= 0:
        field = np.uint64(slots[slot])
        other_end = offsets[field + np.uint64(1)]
        if other_end - offsets[field] == size:
            left = size
            while left > 0 and _word(text, start + size - left, left) == _word(known, other_end - left, left):
                left -= 8
            if left <= 0:
                break
        slot = slot + np.uint64(1) & np.uint64(len(slots) - 1)
    return slot
