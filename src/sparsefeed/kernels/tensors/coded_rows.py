"""Rows of at most one id each, from the cells' codes and the id of each entry of their dictionary."""

import numpy as np

from sparsefeed.runtime.compile import Array, kernel, wide
from sparsefeed.runtime.simd import (
    LANES,
    bits,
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
RANKS = (_FLAGS.cumsum(axis=1) - _FLAGS).astype(np.uint8).ravel()
_PLACES = np.argsort(1 - _FLAGS, axis=1, kind="stable").astype(np.uint8).ravel()


@kernel
def fill_coded_rows(table: Array, codes: Array, valid: Array, offsets: Array, ids: Array) -> bool:
    """Tells whether all codes were inside the `table`, whose last item stands for no id and has no code.

    `valid` is Arrow's bitmap, or empty if no cell is null.
    """
    entries = len(table) - 1
    none = table[entries]
    count = outside = 0
    for row in range(0, len(codes), LANES):
        flags = (1 << min(len(codes) - row, LANES)) - 1
        if len(valid):
            flags &= wide(valid[np.uint64(row >> 3)])
        own = load(codes, row, LANES)
        outside |= flags & wide(bits(own >= entries))
        found = gather(table, where(own < entries, own, entries), table.dtype.type)
        flags &= wide(bits(found != none))
        store(offsets, row, (own & 0) + load_unchecked(RANKS, LANES * flags, LANES) + count)
        store(ids, count, shuffle(found, (own & 0) + load_unchecked(_PLACES, LANES * flags, LANES)))
        count += count_ones(flags)
    offsets[len(codes)] = count
    return not outside
