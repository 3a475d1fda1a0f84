"""From the cells' codes to what each entry of their dictionary stands for.

A `table` has an item for each entry, and a last one for null. `valid` is Arrow's bitmap, or empty if no cell
is null. The kernels tell whether the code of every other cell had an entry.
"""

import numpy as np

from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import (
    LANES,
    Vector,
    bits,
    convert,
    count_ones,
    gather,
    load,
    load_unchecked,
    shuffle,
    store,
    where,
)

# For each byte, eight lanes: how many bits are set below each bit, and the places of its set bits.
_FLAGS = np.arange(256)[:, None] >> np.arange(LANES) & 1
_RANKS = (_FLAGS.cumsum(axis=1) - _FLAGS).astype(np.uint8).ravel()
_PLACES = np.argsort(1 - _FLAGS, axis=1, kind="stable").astype(np.uint8).ravel()
_BITS = 1 << np.arange(LANES, dtype=np.int32)


@inline
def bit_ranks(flags: int) -> Vector:
    return convert(load_unchecked(_RANKS, LANES * flags, LANES), np.int32)


@inline
def bit_places(flags: int) -> Vector:
    return convert(load_unchecked(_PLACES, LANES * flags, LANES), np.int32)


@inline
def _look_up(table: Array, codes: Array, valid: Array, row: int) -> tuple[Vector, int]:
    """The items for eight rows, with null's past the end, and a bit for each code that has no entry."""
    entries = len(table) - 1
    flags = (1 << min(len(codes) - row, LANES)) - 1
    if len(valid):
        flags &= wide(valid[np.uint64(row >> 3)])
    own = load(codes, row, LANES)
    are_valid = load_unchecked(_BITS, 0, LANES) & flags != 0
    places = where(are_valid & (own < entries), own, entries)
    return gather(table, places, table.dtype.type), flags & wide(bits(own >= entries))


@kernel
def fill_coded_numbers(table: Array, codes: Array, valid: Array, out: Array) -> bool:
    any_outside = 0
    for row in range(0, len(codes), LANES):
        found, outside = _look_up(table, codes, valid, row)
        any_outside |= outside
        store(out, row, found)
    return not any_outside


@kernel
def fill_id_table(offsets: Array, ids: Array, none: int, table: Array) -> bool:
    """The id of each row, or `none`. Tells whether no row has several, and no id is `none`."""
    for row in range(len(offsets) - 1):
        count = offsets[row + 1] - offsets[row]
        table[row] = ids[np.uint64(offsets[row])] if count else none
        if count > 1 or (count and table[row] == none):
            return False
    table[-1] = none
    return True


@kernel
def fill_coded_rows(table: Array, codes: Array, valid: Array, offsets: Array, ids: Array) -> bool:
    """A row of one id for each cell, or an empty one if its item equals that of null."""
    none = table[-1]
    count = any_outside = 0
    for row in range(0, len(codes), LANES):
        found, outside = _look_up(table, codes, valid, row)
        any_outside |= outside
        flags = wide(bits(found != none))
        store(offsets, row, bit_ranks(flags) + count)
        store(ids, count, shuffle(found, bit_places(flags)))
        count += count_ones(flags)
    offsets[len(codes)] = count
    return not any_outside
