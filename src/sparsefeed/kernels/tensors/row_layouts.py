"""Checking, copying and laying out the rows of a sparse tensor.

`start` and `stop` are one thread's rows. `copy_rows`, `pad_rows` and `group_rows` trust their arrays, and the
others check as they go. Rows are mostly short and of any length, so few loops end where a row does.
"""

import numpy as np

from sparsefeed.kernels.tensors.sorting import ERROR, FIRST, FLOAT32_COUNTS, LAST, SUM, Rows
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import load, load_unchecked, prefetch, scratch, store, where

CANONICAL, DISORDERED, BAD_INDEX, BAD_OFFSETS = range(4)  # what `survey` finds, from best to worst

_STRIDE = 64  # the bytes that are moved at a time
_LANES = 16  # or the items
_LANE_NUMBERS = np.arange(_LANES, dtype=np.int32)
_ZEROS = np.zeros(32, np.int16)
_BLOCK_ROWS, _BLOCK_CELLS, _BLOCK_ENTRIES = 128, 4096, 2048
_OWNERS = _BLOCK_ENTRIES + len(_ZEROS)
_SURVEYED_ROWS = 512
_ROWS_AHEAD, _LINES_AHEAD = 16, 6


@kernel
def survey(start: int, stop: int, offsets: Array, indices: Array, width: int) -> tuple[int, int]:
    """The state of these rows, and the length of the longest."""
    offset, narrow = offsets.dtype.type, indices.dtype.type  # their own types fill the most vector lanes
    state = CANONICAL
    longest = 0
    for first in range(start, stop, _SURVEYED_ROWS):
        bounds = offsets[first : min(first + _SURVEYED_ROWS, stop) + 1]
        signs = most = offset(0)
        for row in range(len(bounds) - 1):
            length = offset(bounds[row + 1] - bounds[row])
            signs = offset(signs | length | bounds[row] | bounds[row + 1])
            most = max(most, length)
        longest = max(longest, most)
        if signs < 0 or bounds[-1] > len(indices):
            return BAD_OFFSETS, 0
        block = indices[bounds[0] : bounds[-1]]
        if len(block) == 0:
            continue
        # Rows are canonical if indices fail to rise only where a row begins.
        falls = narrow(0)
        low = high = block[0]
        for at in range(len(block) - 1):
            falls = narrow(falls + (block[at + 1] <= block[at]))
            low, high = min(low, block[at + 1]), max(high, block[at + 1])
        if low < 0 or high >= width:
            return BAD_INDEX, 0
        if state == CANONICAL and most > 1:
            for row in range(1, len(bounds) - 1):
                begin = bounds[row]
                if bounds[0] < begin < bounds[-1]:
                    fell = indices[np.uint64(begin)] <= indices[np.uint64(begin - 1)]
                    falls = narrow(falls - (fell & (begin < bounds[row + 1])))
            state = DISORDERED if falls else CANONICAL
    return state, longest


@kernel
def locate_rows(offsets: Array, entries: int, rows: Array, begins: Array, ends: Array) -> tuple[int, int]:
    """Fill in where each of `rows` begins, and where it will end in a copy.

    Gives how many were sound, and the length of the longest.
    """
    total = longest = ends[0] = 0
    for at in range(len(rows)):
        row = np.uint64(rows[at] + (len(offsets) - 1 if rows[at] < 0 else 0))
        if row >= np.uint64(len(offsets) - 1):
            return at, 0
        begin, end = offsets[row], offsets[row + np.uint64(1)]
        if not 0 <= begin <= end <= entries:
            return at, 0
        total += end - begin
        longest = max(longest, end - begin)
        begins[at] = begin
        ends[at + 1] = total
    return len(rows), longest


@kernel
def copy_rows(
    start: int, stop: int, offsets: Array, begins: Array, source: Array, size: int, out: Array
) -> None:
    """Copy rows of `size`-byte items from `begins` in `source` to `offsets` in `out`, both as bytes."""
    offsets = offsets[start : stop + 1]
    begins = begins[start:stop]
    out = out[: offsets[-1] * size]  # the next block is another thread's
    lines = min(2 * (offsets[-1] - offsets[0]) * size // (len(begins) * _STRIDE + 1) + 1, _LINES_AHEAD)
    for row in range(len(begins)):
        ahead = np.uint64(min(row + _ROWS_AHEAD, len(begins) - 1))
        first = begins[ahead] * size
        count = (offsets[ahead + np.uint64(1)] - offsets[ahead]) * size
        for line in range(lines):
            prefetch(source, first + min(line * _STRIDE, count))
        begin = begins[row] * size
        at, end = offsets[row] * size, offsets[row + 1] * size
        while at < end:  # the next row overwrites the excess
            store(out, at, load(source, begin, _STRIDE))
            begin += _STRIDE
            at += _STRIDE


@kernel
def pad_rows(bounds: Array, items: Array, room: int, pad: int, last: bool, left: bool, out: Array) -> None:
    """Cut or pad the rows between the offsets `bounds` to `room` cells each. A single item stands for all."""
    out = out[: (len(bounds) - 1) * room]
    if room == 1 and not last:  # as most rows of a table are, and these take no branch
        for row in range(len(out)):
            out[row] = items[np.uint64(min(bounds[row], len(items) - 1))] if len(items) > 1 else items[0]
        for row in range(len(out)):
            out[row] = out[row] if bounds[row] < bounds[row + 1] else out.dtype.type(pad)
        return
    lanes = load_unchecked(_LANE_NUMBERS, 0, _LANES)
    firsts = load(items, 0, _LANES)
    pads = where(lanes < 0, firsts, pad)
    for row in range(len(bounds) - 1):  # each overwrites the excess of the one before it
        count = min(bounds[row + 1] - bounds[row], room)
        begin = bounds[row + 1] - count if last else bounds[row]
        at = row * room
        if left:
            for done in range(0, room, _LANES):
                store(out, at + done, pads)
            at += room - count
        done = 0
        while done < (count if left else room):
            place = min(begin + min(done, count), len(items) - 1)
            found = load(items, place, _LANES) if len(items) > 1 else firsts
            store(out, at + done, where(lanes < max(min(count - done, _LANES), 0), found, pads))
            done += _LANES


@inline
def _find_owners(bounds: Array, begin: int, count: int, scale: int, owners: Array) -> None:
    """For `count` entries from `begin`, write `scale` times the number of their row among `bounds`."""
    for row in range(len(bounds) - 1):
        at, end = min(max(bounds[row] - begin, 0), count), min(bounds[row + 1] - begin, count)
        while True:
            store(owners, at, load_unchecked(_ZEROS, 0, 32) + row * scale)
            at += 32
            if at >= end:
                break


@kernel
def scatter_rows(start: int, stop: int, rows: Rows, fill: Array, blank: bool, rule: int, out: Array) -> int:
    """Write rows to the flat `out`. A single value stands for all.

    `fill` holds the value of empty cells, and -0.0. `blank` says that the former's bits are all zero.
    Gives 0, or the state of the rows at which it gave up. Under the `rule` `ERROR` any disorder makes it.
    """
    offsets, indices, values = rows
    width = len(out) // (len(offsets) - 1)
    owners = scratch(_OWNERS, np.int16)
    together = min(max(1, _BLOCK_CELLS // width), _BLOCK_ROWS)
    for first in range(start, stop, together):
        last = min(first + together, stop)
        state, longest = survey(first, last, offsets, indices, width)
        needs_sorting = state == DISORDERED and (rule == ERROR or longest > FLOAT32_COUNTS)
        if state > DISORDERED or needs_sorting:
            return state
        bounds = offsets[first : last + 1]
        merge = rule if state else LAST
        cells = out[first * width : last * width]
        filler = fill[0]
        if blank:  # a constant makes this a `memset`, which is twice as fast
            for at in range(len(cells)):
                cells[at] = 0
        else:
            for at in range(len(cells)):
                cells[at] = filler
        # Adding to -0.0 changes no number, and adding to 0.0 only a zero's sign.
        if merge == SUM and (not blank or _has_zero(values[bounds[0] : bounds[-1]])):
            _scatter(bounds, indices, fill[1:], wide(LAST), width, owners, cells)
        _scatter(bounds, indices, values, merge, width, owners, cells)
    return 0


@inline
def _has_zero(values: Array) -> bool:
    found = False
    for at in range(len(values)):
        found |= values[at] == 0
    return found


@inline
def _scatter(
    bounds: Array, indices: Array, values: Array, rule: int, width: int, owners: Array, cells: Array
) -> None:
    step = wide(len(values) > 1)
    entries = bounds[-1] - bounds[0]
    for done in range(0, entries, _BLOCK_ENTRIES):
        count = min(entries - done, _BLOCK_ENTRIES)
        begin = bounds[-1] - done - count if rule == FIRST else bounds[0] + done
        _find_owners(bounds, begin, count, width, owners)
        columns, items = indices[begin:], values[begin * step :]
        if rule == SUM:
            for at in range(count):
                cells[np.uint64(owners[at] + columns[at])] += items[np.uint64(at * step)]
        else:
            for turn in range(count):
                at = count - 1 - turn if rule == FIRST else turn
                cells[np.uint64(owners[np.uint64(at)] + columns[np.uint64(at)])] = items[np.uint64(at * step)]


@kernel
def write_coordinates(
    start: int, stop: int, offsets: Array, indices: Array, shape: Array, positions: bool, out: Array
) -> int:
    """Fill the flat `out` with each entry's coordinates. The last is its index, or its place in the row.

    Gives the length of the longest row, or -1 if the rows are not sound.
    """
    rank = len(shape)
    owners = scratch(_OWNERS, np.int16)
    longest = 0
    for first in range(start, stop, _BLOCK_ROWS):
        end = min(first + _BLOCK_ROWS, stop)
        state, most = survey(first, end, offsets, indices, shape[-1])
        if state > DISORDERED:
            return -1
        bounds = offsets[first : end + 1]
        longest = max(longest, most)
        if rank == 2 and most == 1:  # an empty row writes too, which saves a branch, and is overwritten
            row = 0
            while bounds[np.uint64(row)] < bounds[-1]:
                entry = bounds[np.uint64(row)]
                out[np.uint64(2 * entry)] = first + row
                out[np.uint64(2 * entry + 1)] = 0 if positions else indices[np.uint64(entry)]
                row += 1
            continue
        for begin in range(bounds[0], bounds[-1], _BLOCK_ENTRIES):
            count = min(bounds[-1] - begin, _BLOCK_ENTRIES)
            _find_owners(bounds, begin, count, wide(1), owners)
            columns = indices[begin:]
            cells = out[begin * rank :]
            if rank == 2:
                for at in range(count):
                    last = begin + at - bounds[np.uint64(owners[at])] if positions else columns[at]
                    cells[2 * at], cells[2 * at + 1] = first + owners[at], last
                continue
            for at in range(count):
                last = begin + at - bounds[np.uint64(owners[at])] if positions else columns[at]
                cells[np.uint64(at * rank + rank - 1)] = last
                rest = first + owners[at]
                for axis in range(rank - 2, 0, -1):
                    rest, cells[np.uint64(at * rank + axis)] = divmod(rest, shape[axis])
                if rank > 1:
                    cells[np.uint64(at * rank)] = rest
    return longest


@kernel
def split_coordinates(coordinates: Array, shape: Array, rows: Array, indices: Array) -> tuple[int, bool]:
    """Split coordinates into rows and indices. Gives how many were sound, and whether rows never fell."""
    previous = 0
    grouped = True
    for at in range(len(coordinates)):
        row = 0
        for axis in range(len(shape)):
            if np.uint64(coordinates[at, axis]) >= np.uint64(shape[axis]):
                return at, False
            if axis < len(shape) - 1:
                row = row * shape[axis] + coordinates[at, axis]
        rows[at] = row
        indices[at] = coordinates[at, len(shape) - 1]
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
