"""Checking, copying and laying out the rows of a sparse tensor.

`offsets` is the stretch for one thread's rows. Only `survey`, `locate_rows` and `split_coordinates` take
unchecked arrays. Kernels that only move items take them as bytes, so they compile once for all types.
"""

import numpy as np

from sparsefeed.kernels.compile import Array, inline, kernel
from sparsefeed.kernels.vectors import load, prefetch, store

CANONICAL, DISORDERED, BAD_INDEX, BAD_OFFSETS = range(4)  # what `survey` finds, from best to worst
STRIDE = 64  # the bytes moved at a time

_SURVEYED_ROWS = 128
_FILLED_CELLS = 4096
_ROWS_AHEAD, _LINES_AHEAD = 16, 6


@kernel
def survey(offsets: Array, indices: Array, width: int) -> tuple[int, int]:
    """The state of these rows, and the length of the longest."""
    narrow = indices.dtype.type  # arithmetic in the arrays' own type fills the most vector lanes
    state, longest = CANONICAL, 0
    for first in range(0, len(offsets) - 1, _SURVEYED_ROWS):
        bounds = offsets[first : first + _SURVEYED_ROWS + 1]
        signs = 0
        for row in range(len(bounds) - 1):
            length = bounds[row + 1] - bounds[row]
            signs |= length | bounds[row] | bounds[row + 1]
            longest = max(longest, length)
        if signs < 0 or bounds[-1] > len(indices):
            return BAD_OFFSETS, 0
        block = indices[bounds[0] : bounds[-1]]
        if len(block) == 0:
            continue
        # Rows are canonical if indices fail to rise only where a row begins.
        falls, low, high = narrow(0), block[0], block[0]
        for at in range(len(block) - 1):
            falls = narrow(falls + (block[at + 1] <= block[at]))
            low, high = min(low, block[at + 1]), max(high, block[at + 1])
        if low < 0 or high >= width:
            return BAD_INDEX, 0
        if state == CANONICAL:
            for row in range(1, len(bounds) - 1):
                begin = bounds[row]
                if bounds[0] < begin < bounds[-1]:
                    fell = indices[np.uint64(begin)] <= indices[np.uint64(begin - 1)]
                    falls = narrow(falls - (fell & (begin < bounds[row + 1])))
            state = DISORDERED if falls else CANONICAL
    return state, longest


@inline
def _copy(source: Array, begin: int, step: int, count: int, out: Array, at: int) -> None:
    """Copy `count` bytes and some more, which later writes replace. A `step` of 0 repeats one stride."""
    done = 0
    while done < count:
        store(out, at + done, load(source, (begin + done) * step, STRIDE))
        done += STRIDE


@kernel
def locate_rows(offsets: Array, entries: int, rows: Array, begins: Array, ends: Array) -> int:
    """Fill in where each of `rows` begins, and where it will end in a copy. Gives how many were sound."""
    total = ends[0] = 0
    for at in range(len(rows)):
        row = rows[at] + (len(offsets) - 1 if rows[at] < 0 else 0)
        if not 0 <= row < len(offsets) - 1:
            return at
        begin, end = offsets[row], offsets[row + 1]
        if not 0 <= begin <= end <= entries:
            return at
        total += end - begin
        begins[at], ends[at + 1] = begin, total
    return len(rows)


@kernel
def copy_rows(offsets: Array, begins: Array, source: Array, size: int, out: Array) -> None:
    """Copy rows of `size`-byte items from `begins` in `source` to `offsets` in `out`."""
    out = out[: offsets[-1] * size]
    for row in range(len(begins)):
        ahead = min(row + _ROWS_AHEAD, len(begins) - 1)
        first, count = begins[ahead] * size, (offsets[ahead + 1] - offsets[ahead]) * size
        for line in range(_LINES_AHEAD):
            prefetch(source, first + min(line * STRIDE, count))
        count = (offsets[row + 1] - offsets[row]) * size
        _copy(source, begins[row] * size, 1, count, out, offsets[row] * size)


@kernel
def pad_rows(
    offsets: Array, source: Array, step: int, size: int, pad: Array, last: bool, left: bool, out: Array
) -> None:
    """Cut or pad rows of `size`-byte items to equal shares of `out`. `pad` is a stride of padding."""
    room = len(out) // (len(offsets) - 1)
    for row in range(len(offsets) - 1):
        begin, end = offsets[row] * size, offsets[row + 1] * size
        count, at = min(end - begin, room), row * room
        if left:
            _copy(pad, 0, 0, room - count, out, at)
        _copy(source, end - count if last else begin, step, count, out, at + room - count if left else at)
        if not left:
            _copy(pad, 0, 0, room - count, out, at + count)


@kernel
def scatter_rows(
    offsets: Array, indices: Array, values: Array, step: int, fill: Array, blank: bool, add: bool, out: Array
) -> None:
    """Write rows into the matrix `out`. Duplicates are added, or else the last counts.

    `fill` holds the value of empty cells, and -0.0. `blank` says that the former's bits are all zero.
    """
    rows, width = out.shape
    together = max(1, _FILLED_CELLS // width)
    for first in range(0, rows, together):
        block, filler = out[first : first + together], fill[0]
        if blank:  # a constant makes this a `memset`, which is twice as fast
            for at in range(block.size):
                block.flat[at] = 0
        else:
            for at in range(block.size):
                block.flat[at] = filler
        for row in range(first, first + len(block)):
            cells, begin = out[row], offsets[row]
            columns = indices[begin : offsets[row + 1]]
            for at in range(len(columns)):
                # Adding to -0.0 changes no number, not even a zero's sign.
                cells[np.uint64(columns[at])] = fill[1] if add else values[np.uint64((begin + at) * step)]
            for at in range(len(columns) if add else 0):
                cells[np.uint64(columns[at])] += values[np.uint64((begin + at) * step)]


@kernel
def write_coordinates(
    offsets: Array, first_row: int, indices: Array, shape: Array, positions: bool, out: Array
) -> None:
    """Fill the flat `out` with each entry's coordinates. The last is its index, or its place in the row."""
    rank = len(shape)
    for row in range(len(offsets) - 1):
        columns = indices[offsets[row] : offsets[row + 1]]
        cells, rest = out[offsets[row] * rank :], first_row + row
        if rank == 2:
            for at in range(len(columns)):
                cells[2 * at], cells[2 * at + 1] = rest, at if positions else columns[at]
            continue
        for at in range(len(columns)):
            cells[np.uint64(at * rank + rank - 1)] = at if positions else columns[at]
        for axis in range(rank - 2, -1, -1):
            rest, coordinate = divmod(rest, shape[axis])
            for at in range(len(columns)):
                cells[np.uint64(at * rank + axis)] = coordinate


@kernel
def split_coordinates(coordinates: Array, shape: Array, rows: Array, indices: Array) -> tuple[int, bool]:
    """Split coordinates into rows and indices. Gives how many were sound, and whether rows never fell."""
    previous, grouped = 0, True
    for at in range(len(coordinates)):
        row = 0
        for axis in range(len(shape)):
            if np.uint64(coordinates[at, axis]) >= np.uint64(shape[axis]):
                return at, False
            if axis < len(shape) - 1:
                row = row * shape[axis] + coordinates[at, axis]
        rows[at], indices[at] = row, coordinates[at, len(shape) - 1]
        grouped &= previous <= row
        previous = row
    return len(coordinates), grouped


@kernel
def group_rows(rows: Array, offsets: Array, order: Array) -> None:
    """Fill `offsets` for entries of these `rows`, and unless it is empty, the stable `order` by row."""
    offsets[:] = 0
    if len(order) == 0:
        for at in range(len(rows)):
            offsets[np.uint64(rows[at] + 1)] = at + 1
        for row in range(len(offsets) - 1):
            offsets[row + 1] = max(offsets[row], offsets[row + 1])
        return
    for row in rows:
        offsets[np.uint64(row)] += 1
    for row in range(len(offsets) - 1):
        offsets[row + 1] += offsets[row]
    for at in range(len(rows) - 1, -1, -1):
        offsets[np.uint64(rows[at])] -= 1
        order[offsets[np.uint64(rows[at])]] = at
