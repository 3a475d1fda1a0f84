"""Sorts a token table's records by falling count, then by bytes.

It is a radix sort from the top. Each record has a 64-bit key: first its count, and wherever keys tie, its
next seven bytes and how many are left.
"""

import numpy as np

from sparsefeed.kernels.hashing.token_table import HEAD, TokenTable, length_at
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT64, empty
from sparsefeed.runtime.simd import leading_zeros, load_word, prefetch
from sparsefeed.runtime.threads import in_order

_FEW = 24  # so many are sorted by insertion
_SHORT = 1 << 20  # and so many by one thread


def sort_by_count(table: TokenTable, places: Array, counts: Array, threads: int | None) -> None:
    """Sort these places of distinct records, in place. `counts` is used up."""
    keys, stored = np.invert(counts, out=counts).view(np.uint64), table.records.view(np.uint8)

    def sort(stretch: list[int]) -> list[list[int]]:
        """A short stretch is sorted. A long one gets one step, and gives the stretches that are left."""
        size = stretch[1] - stretch[0]
        spare = empty(size, np.uint64), empty(size, INT64)
        # Stretches that wait do not overlap, and each has two items or more.
        waiting = empty(3 * (min(size, _SHORT) // 2), INT64).reshape(-1, 3)
        waiting[0] = stretch
        left = _sort(table.records, stored, keys, places, *spare, waiting, np.empty(256, INT64))
        return waiting[:left].tolist()

    stretches = [[0, len(places), 0]] if len(places) > 1 else []
    while stretches:
        stretches = [stretch for left in in_order(sort, stretches, threads) for stretch in left]


@inline
def _key(records: Array, stored: Array, place: int, depth: int) -> np.uint64:
    left = min(length_at(records, place) - depth, 8)
    word, key = load_word(stored, 8 * (place + HEAD) + depth, np.uint64), np.uint64(left)
    word &= (np.uint64(1) << np.uint64(8 * min(left, 7))) - np.uint64(1)
    for byte in range(7):
        key |= (word >> np.uint64(8 * byte) & np.uint64(0xFF)) << np.uint64(56 - 8 * byte)
    return key


@inline
def _wait(waiting: Array, count: int, low: int, high: int, depth: int) -> int:
    if high - low < 2:
        return count
    waiting[count, 0], waiting[count, 1], waiting[count, 2] = low, high, depth
    return count + 1


@kernel
def _sort(
    records: Array,
    stored: Array,
    keys: Array,
    places: Array,
    spare_keys: Array,
    spare_places: Array,
    waiting: Array,
    ends: Array,
) -> int:
    count = wide(1)
    while count:
        count -= 1
        low, high, depth = waiting[count, 0], waiting[count, 1], waiting[count, 2]
        differences = np.uint64(0)
        for i in range(low, high):
            differences |= keys[np.uint64(i)] ^ keys[low]

        if not differences:
            for i in range(low, high):
                prefetch(records, places[min(i + 64, len(places) - 1)] + 1)
                keys[i] = _key(records, stored, places[i], depth)
            count = _wait(waiting, count, low, high, depth + 7)
        elif high - low <= _FEW:
            for i in range(low + 1, high):
                key, place, at = keys[i], places[i], i
                while at > low and keys[np.uint64(at - 1)] > key:
                    keys[at], places[at], at = keys[at - 1], places[at - 1], at - 1
                keys[at], places[at] = key, place
            for i in range(low + 1, high + 1):
                if i == high or keys[i] != keys[low]:
                    count, low = _wait(waiting, count, low, i, depth), i
        else:
            shift, mask = np.uint64(max(56 - leading_zeros(differences), 0)), np.uint64(0xFF)
            for digit in range(256):
                ends[digit] = 0
            for i in range(low, high):
                key = keys[np.uint64(i)]
                spare_keys[np.uint64(i - low)], spare_places[np.uint64(i - low)] = key, places[np.uint64(i)]
                ends[key >> shift & mask] += 1
            start = low
            for digit in range(256):
                ends[digit], start = start, start + ends[digit]
                count = _wait(waiting, count, ends[digit], start, depth)
            for i in range(high - low):
                key = spare_keys[i]
                to = np.uint64(ends[key >> shift & mask])
                keys[to], places[to], ends[key >> shift & mask] = key, spare_places[i], wide(to) + 1
        if len(spare_keys) > _SHORT:
            break
    return count
