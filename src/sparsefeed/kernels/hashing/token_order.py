"""Sorts a token table's records by falling count, then by bytes.

It is a radix sort from the top. Each record has a 64-bit key: first its count, and wherever keys tie, its
next seven bytes and how many are left. A *group* is `low, high, depth`: the records from `low` to `high`,
which are still to be sorted among themselves, and whose keys hold all before the byte at `depth`.
"""

import numpy as np

from sparsefeed.kernels.hashing.token_table import HEAD, TokenTable, length_at
from sparsefeed.runtime.compile import Array, inline, kernel, pays_off, wide
from sparsefeed.runtime.memory import INT64, empty
from sparsefeed.runtime.simd import leading_zeros, load_word, prefetch
from sparsefeed.runtime.threads import in_order

_Items = tuple[Array, Array]  # keys, and the places of their records

_BYTE = np.uint64(0xFF)
_FEW = 24  # so many are sorted by insertion
_SHORT = 1 << 20  # and so many by one thread


def sort_by_count(table: TokenTable, places: Array, counts: Array, threads: int | None) -> None:
    """Sort these places of distinct records, in place. `counts` is used up."""
    if not pays_off(_sort, len(places)):
        rows = zip((-counts).tolist(), table.tokens_at(places).to_pylist(), places.tolist(), strict=True)
        places[:] = [place for _, _, place in sorted(rows)]
        return
    keys = np.invert(counts, out=counts).view(np.uint64)
    stored = table.records.view(np.uint8)

    def sort(group: list[int]) -> list[list[int]]:
        """A short group is sorted. A long one gets one step, and gives the groups that are left."""
        low, high, _ = group
        spare = empty(high - low, np.uint64), empty(high - low, INT64)
        # Groups that wait do not overlap, and each has two items or more.
        waiting = empty(3 * (min(high - low, _SHORT) // 2), INT64).reshape(-1, 3)
        waiting[0] = group
        left = _sort(table.records, stored, (keys, places), spare, waiting, np.empty(256, INT64))
        return waiting[:left].tolist()

    groups = [[0, len(places), 0]] if len(places) > 1 else []
    while groups:
        groups = [group for left in in_order(sort, groups, threads) for group in left]


@inline
def _key(records: Array, stored: Array, place: int, depth: int) -> np.uint64:
    left = min(length_at(records, place) - depth, 8)
    key = np.uint64(left)
    word = load_word(stored, 8 * (place + HEAD) + depth, np.uint64)
    word &= (np.uint64(1) << np.uint64(8 * min(left, 7))) - np.uint64(1)
    for byte in range(7):
        key |= (word >> np.uint64(8 * byte) & _BYTE) << np.uint64(56 - 8 * byte)
    return key


@inline
def _wait(waiting: Array, count: int, low: int, high: int, depth: int) -> int:
    if high - low < 2:
        return count
    waiting[count, 0], waiting[count, 1], waiting[count, 2] = low, high, depth
    return count + 1


@kernel
def _sort(records: Array, stored: Array, items: _Items, spare: _Items, waiting: Array, ends: Array) -> int:
    """Work off the stack of `waiting` groups, and return how many are left on it."""
    keys, places = items
    spare_keys, spare_places = spare
    count = wide(1)
    while count:
        count -= 1
        low, high, depth = waiting[count, 0], waiting[count, 1], waiting[count, 2]
        differences = np.uint64(0)
        for i in range(low, high):
            differences |= keys[np.uint64(i)] ^ keys[low]

        if not differences:  # all tie, so take the next bytes
            for i in range(low, high):
                prefetch(records, places[min(i + 64, len(places) - 1)] + 1)
                keys[i] = _key(records, stored, places[i], depth)
            count = _wait(waiting, count, low, high, depth + 7)
        elif high - low <= _FEW:  # sort by insertion, and let the ties wait
            for i in range(low + 1, high):
                key, place = keys[i], places[i]
                at = i
                while at > low and keys[np.uint64(at - 1)] > key:
                    keys[at], places[at] = keys[at - 1], places[at - 1]
                    at -= 1
                keys[at], places[at] = key, place
            for i in range(low + 1, high + 1):
                if i == high or keys[i] != keys[low]:
                    count = _wait(waiting, count, low, i, depth)
                    low = i
        else:  # deal them out by the first eight bits that differ
            shift = np.uint64(max(56 - leading_zeros(differences), 0))
            for digit in range(256):
                ends[digit] = 0
            for i in range(low, high):
                key = keys[np.uint64(i)]
                spare_keys[np.uint64(i - low)], spare_places[np.uint64(i - low)] = key, places[np.uint64(i)]
                ends[key >> shift & _BYTE] += 1
            start = low
            for digit in range(256):
                ends[digit], start = start, start + ends[digit]
                count = _wait(waiting, count, ends[digit], start, depth)
            for i in range(high - low):
                key = spare_keys[i]
                to = np.uint64(ends[key >> shift & _BYTE])
                keys[to], places[to] = key, spare_places[i]
                ends[key >> shift & _BYTE] = wide(to) + 1
        if len(spare_keys) > _SHORT:
            break
    return count
