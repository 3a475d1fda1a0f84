"""Lays out a tensor's rows a batch at a time.

Batch `i` has the rows from `bounds[i]` to `bounds[i + 1]`, and goes to `out` from `places[i]` on. Most rows
of a table have one entry or none, and those take no branch.
"""

import numpy as np

from sparsefeed.runtime.compile import Array, kernel, wide


@kernel
def find_longest(offsets: Array, bounds: Array, longest: Array) -> None:
    for batch in range(len(longest)):
        own, most = offsets[bounds[batch] : bounds[batch + 1] + 1], offsets.dtype.type(0)
        for row in range(len(own) - 1):
            most = max(most, offsets.dtype.type(own[row + 1] - own[row]))
        longest[batch] = most


@kernel
def place_items(items: Array, bounds: Array, places: Array, out: Array) -> None:
    for batch in range(len(places)):
        own, target = items[bounds[batch] : bounds[batch + 1]], out[places[batch] :]
        for item in range(len(own)):
            target[item] = own[item]


@kernel
def place_coordinates(offsets: Array, indices: Array, bounds: Array, places: Array, out: Array) -> None:
    """Each entry's row in its batch, and its index or, without `indices`, its position in the row.

    An empty row writes too, so the pair after a batch's last must be there, and be filled later if at all.
    """
    for batch in range(len(places)):
        own = offsets[bounds[batch] : bounds[batch + 1] + 1]
        target, first = out[2 * places[batch] :], wide(own[0])
        for row in range(len(own) - 1):
            at, position = np.uint64(2 * (own[row] - first)), 1
            target[at], target[at + np.uint64(1)] = row, 0
            while position < own[row + 1] - own[row]:
                at += np.uint64(2)
                target[at], target[at + np.uint64(1)] = row, position
                position += 1
        own = indices[first : own[-1]]
        for entry in range(len(own)):
            target[2 * entry + 1] = own[entry]


@kernel
def place_padded(
    offsets: Array, items: Array, widths: Array, bounds: Array, places: Array, out: Array
) -> None:
    """Rows of `items`, or without any of ones, with zeros up to the batch's width."""
    for batch in range(len(places)):
        own, width = offsets[bounds[batch] : bounds[batch + 1] + 1], widths[batch]
        target = out[places[batch] :][: (len(own) - 1) * width]
        if width == 1 and not len(items):
            for row in range(len(target)):
                target[row] = own[row] < own[row + 1]
        elif width == 1:
            for row in range(len(target)):
                target[row] = items[np.uint64(min(own[row], len(items) - 1))]
            for row in range(len(target)):
                target[row] = target[row] if own[row] < own[row + 1] else 0
        else:
            for cell in range(len(target)):
                target[cell] = 0
            for row in range(len(own) - 1):
                cells, entries = target[row * width :], items[own[row] :]
                for position in range(min(own[row + 1] - own[row], width)):
                    cells[position] = entries[position] if len(items) else 1
