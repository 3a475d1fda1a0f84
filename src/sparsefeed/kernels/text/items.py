"""Splits text into items that keep their places: unlike tokens, they may be empty."""

import numpy as np

from sparsefeed.kernels.text.spans import MARGIN, Spans
from sparsefeed.kernels.text.tokenizer import Delimiters, split
from sparsefeed.runtime.compile import Array, kernel, wide
from sparsefeed.runtime.memory import INT32, empty
from sparsefeed.runtime.simd import load_unchecked, store


def split_in_place(cells: Spans, at: Delimiters, size: int) -> tuple[Array, Array, Array]:
    """The offsets of each cell's items, those of each item's bytes, and the bytes. Delimiters have `size`."""
    offsets, tokens = split(cells, at)
    used = int((tokens.ends - tokens.starts).sum(dtype=INT32))
    delimiters = (int((cells.ends - cells.starts).sum()) - used) // size
    item_ends = empty(delimiters + cells.size + 1, INT32)
    packed = empty(used + 2 * MARGIN, np.uint8)  # with margins, whoever reads it needs no copy
    _pack_items(*cells, tokens.starts, tokens.ends, size, offsets, item_ends, packed)
    packed[:MARGIN] = packed[-MARGIN:] = 1
    return offsets, item_ends, packed


@kernel
def _pack_items(
    text: Array,
    cell_starts: Array,
    cell_ends: Array,
    starts: Array,
    ends: Array,
    size: int,
    offsets: Array,
    item_ends: Array,
    packed: Array,
) -> None:
    """The gaps between tokens tell the empty items. `offsets` count tokens before, and items afterwards."""
    count = first = 0
    used = item_ends[0] = MARGIN
    for cell in range(len(cell_starts)):
        at = wide(cell_starts[cell])
        last = wide(offsets[cell + 1])
        for token in range(first, last):
            start, end = wide(starts[np.uint64(token)]), wide(ends[np.uint64(token)])
            while at < start:
                count += 1
                item_ends[np.uint64(count)] = used
                at += size
            store(packed, used, load_unchecked(text, start, 16))  # the next item overwrites the excess
            if end - start > 16:
                for done in range(16, end - start, 32):
                    store(packed, used + done, load_unchecked(text, start + done, 32))
            used += end - start
            count += 1
            item_ends[np.uint64(count)] = used
            at = end + size
        while at <= cell_ends[cell]:
            count += 1
            item_ends[np.uint64(count)] = used
            at += size
        first = last
        offsets[cell + 1] = count
