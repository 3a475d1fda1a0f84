"""Lays out a tensor's rows a batch at a time.

Batch `i` has the rows from `bounds[i]` to `bounds[i + 1]`, and goes to `out` from `places[i]` on.
"""

from sparsefeed.kernels.tensors.row_layouts import pad_rows, write_coordinates
from sparsefeed.runtime.compile import Array, kernel, wide


@kernel
def find_longest(offsets: Array, bounds: Array, longest: Array) -> None:
    for batch in range(len(longest)):
        own = offsets[bounds[batch] : bounds[batch + 1] + 1]
        most = offsets.dtype.type(0)
        for row in range(len(own) - 1):
            most = max(most, offsets.dtype.type(own[row + 1] - own[row]))
        longest[batch] = most


@kernel
def place_items(items: Array, bounds: Array, places: Array, out: Array) -> None:
    for batch in range(len(places)):
        own = items[bounds[batch] : bounds[batch + 1]]
        target = out[places[batch] :]
        for item in range(len(own)):
            target[item] = own[item]


@kernel
def place_coordinates(
    offsets: Array, indices: Array, shape: Array, positions: bool, bounds: Array, places: Array, out: Array
) -> None:
    """Rows count from the start of their batch."""
    for batch in range(len(places)):
        own = offsets[bounds[batch] : bounds[batch + 1] + 1]
        target = out[2 * (places[batch] - own[0]) :]  # so that the batch's first entry lands at its place
        write_coordinates(wide(0), len(own) - 1, own, indices, shape, positions, target)


@kernel
def place_padded(
    offsets: Array, items: Array, widths: Array, bounds: Array, places: Array, out: Array
) -> None:
    for batch in range(len(places)):
        own = offsets[bounds[batch] : bounds[batch + 1] + 1]
        pad_rows(own, items, widths[batch], wide(0), False, False, out[places[batch] :])
