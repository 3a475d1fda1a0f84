"""Sorting each row by index, stably, and merging its duplicates."""

import numpy as np

from sparsefeed.runtime.compile import Array, inline, kernel
from sparsefeed.runtime.simd import convert, leading_zeros, load, load_unchecked, scratch, store

Rows = tuple[Array, Array, Array]  # offsets, indices and values

SUM, FIRST, LAST, ERROR = range(4)
FLOAT32_COUNTS = 2**24  # float32 stops counting here
SHORT_ROW = 192  # up to here, comparing all pairs in vector lanes beats a radix sort

_COUNTS = 1 << 11  # the scratch space for ranks, or for the counts of one digit
_LANES = 16
_LANE_NUMBERS = np.arange(_LANES, dtype=np.int32)


@kernel
def sort_rows(
    start: int, stop: int, rows: Rows, rule: int, limits: Array, spare: tuple[Array, Array], out: Rows
) -> tuple[int, int]:
    """Write rows sorted and unique, from `offsets[start]` on. The `spare` room can hold any long row.

    A single value stands for all. Sums must stay within `limits`. Gives the first row that breaks the
    `rule` and its index at fault, or -1 twice.
    """
    offsets, indices, values = rows
    out_offsets, out_indices, out_values = out
    offsets = offsets[start : stop + 1]
    ends = out_offsets[start + 1 :]
    step = np.int64(len(values) > 1)
    at = np.int64(offsets[0])
    counts = scratch(_COUNTS, indices.dtype.type)
    for row in range(len(offsets) - 1):
        keys = indices[offsets[row] : offsets[row + 1]]
        items = values[offsets[row] * step :]
        if len(keys) < 2:
            if offsets[row] < offsets[-1]:  # cheaper than asking if there is an entry
                out_indices[at], out_values[at] = indices[offsets[row]], items[0]
            at += len(keys)
            ends[row] = at
            continue
        new_keys, new_items = out_indices[at : at + len(keys)], out_values[at : at + len(keys)]
        if len(keys) <= SHORT_ROW:
            _rank(keys, indices[offsets[row] :], counts)
            for old in range(len(keys)):
                new = np.uint64(counts[old])
                new_keys[new], new_items[new] = keys[old], items[np.uint64(old * step)]
        else:
            for old in range(len(keys)):
                new_keys[old], new_items[old] = keys[old], items[np.uint64(old * step)]
            _radix_sort(new_keys, new_items, counts, *spare)
        kept, fault = _merge(new_keys, new_items, rule, limits)
        if fault >= 0:
            return start + row, fault
        at += kept
        ends[row] = at
    return -1, -1


@inline
def _rank(keys: Array, onward: Array, ranks: Array) -> None:
    """Count for each key those that go before it. `onward` is `keys` and whatever follows them."""
    lanes = load_unchecked(_LANE_NUMBERS, 0, _LANES)
    for first in range(0, len(keys), _LANES):
        these = load(onward, first, _LANES)
        rank = these ^ these
        for key in keys[:first]:
            rank -= convert(these >= key, keys.dtype.type)
        for lane, key in enumerate(keys[first : first + _LANES]):
            rank -= convert((these > key) | ((these == key) & (lanes > lane)), keys.dtype.type)
        for key in keys[first + _LANES :]:
            rank -= convert(these > key, keys.dtype.type)
        store(ranks, first, rank)


@inline
def _radix_sort(keys: Array, items: Array, counts: Array, spare_keys: Array, spare_items: Array) -> None:
    used = falls = 0
    for at in range(len(keys) - 1):
        used |= keys[at] ^ keys[at + 1]
        falls += keys[at + 1] < keys[at]
    if falls == 0:
        return
    key_bits = 64 - leading_zeros(used)
    most_bits = min(64 - leading_zeros(len(keys)), 11)  # no more counts than the row can pay for
    passes = (key_bits + most_bits - 1) // most_bits
    digit_bits = (key_bits + passes - 1) // passes
    counts = counts[: 1 << digit_bits]
    mask = (1 << digit_bits) - 1
    spare_keys, spare_items = spare_keys[: len(keys)], spare_items[: len(keys)]
    for shift in range(0, passes * digit_bits, digit_bits):
        counts[:] = 0
        for key in keys:
            counts[key >> shift & mask] += 1
        total = 0
        for digit in range(len(counts)):
            counts[digit], total = total, total + counts[digit]
        for old in range(len(keys)):
            digit = keys[old] >> shift & mask
            new = np.uint64(counts[digit])
            counts[digit] += 1
            spare_keys[new], spare_items[new] = keys[old], items[old]
        keys, items, spare_keys, spare_items = spare_keys, spare_items, keys, items
    if passes & 1:  # the row ended in the spare room
        for at in range(len(keys)):
            spare_keys[at], spare_items[at] = keys[at], items[at]


@inline
def _merge(keys: Array, items: Array, rule: int, limits: Array) -> tuple[int, int]:
    """Merge equal neighbours in place. Gives how many are left, and the key at fault or -1."""
    kept = 0
    previous = -1
    for at in range(len(keys)):
        key, item = keys[at], items[at]
        if key != previous:
            keys[np.uint64(kept)], items[np.uint64(kept)] = key, item
            kept += 1
            previous = key
        elif rule == SUM:
            total = items[kept - 1]
            overflows = total > limits[1] - item if item > 0 else total < limits[0] - item
            if overflows:
                return kept, key
            items[kept - 1] = total + item
        elif rule == LAST:
            items[kept - 1] = item
        elif rule == ERROR:
            return kept, key
    return kept, -1
