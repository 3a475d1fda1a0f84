"""How often each id occurs, in bounded memory."""

import numpy as np

from sparsefeed.runtime.compile import Array

TABLE_IDS = 1 << 24  # ids below this have a counter each; pages that no id touches cost nothing
MAX_OTHER_IDS = 1 << 19


class Frequencies:
    """Exact, unless too many distinct ids lie outside the table.

    Then one in `2**level` of those is counted, chosen by its hash, and stands for the others (Gibbons's
    distinct sampling, 2001). The result depends on the ids alone, not on their order.
    """

    def __init__(self) -> None:
        self.table = np.zeros(TABLE_IDS, np.int64)
        self.used = 0
        self.ids, self.counts = np.empty(0, np.int64), np.empty(0, np.int64)
        self.waiting: list[Array] = []
        self.waiting_size = self.level = 0

    def add(self, ids: Array) -> None:
        if len(ids) and (ids.min() < 0 or ids.max() >= len(self.table)):
            inside = (ids >= 0) & (ids < len(self.table))
            others = ids[~inside].astype(np.int64, copy=False)
            ids = ids[inside]
            self.waiting.append(others[self._sampled(others)] if self.level else others)
            self.waiting_size += len(self.waiting[-1])
            if self.waiting_size >= MAX_OTHER_IDS:
                self._merge()
        if len(ids):
            self.used = max(self.used, int(ids.max()) + 1)
            np.add.at(self.table, ids, 1)

    def by_power(self) -> Array:
        """How many ids occur 0 times (none), once, 2 to 3 times, 4 to 7 times, and so on."""
        self._merge()
        bins = count_by_power(self.counts) << self.level
        for start in range(0, self.used, 1 << 18):
            bins += count_by_power(self.table[start : min(start + (1 << 18), self.used)])
        bins[0] = 0
        return bins

    def _sampled(self, ids: Array) -> Array:
        mixed = ids.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
        mixed *= np.uint64(0xD6E8FEB86659FD93)
        return mixed < np.uint64(1 << 64 - self.level)

    def _merge(self) -> None:
        if not self.waiting:
            return
        ids, counts = np.unique(np.concatenate(self.waiting), return_counts=True)
        self.waiting.clear()
        self.waiting_size = 0
        places = self.ids.searchsorted(ids)
        known = self.ids.take(places, mode="clip") == ids if len(self.ids) else np.zeros(len(ids), bool)
        self.counts[places[known]] += counts[known]
        self.ids = np.insert(self.ids, places[~known], ids[~known])
        self.counts = np.insert(self.counts, places[~known], counts[~known])
        while len(self.ids) > MAX_OTHER_IDS:
            self.level += 1
            kept = self._sampled(self.ids)
            self.ids, self.counts = self.ids[kept], self.counts[kept]


def count_by_power(numbers: Array) -> Array:
    """How many of the numbers have each bit length."""
    return np.bincount(np.frexp(numbers.astype(np.float64))[1], minlength=65)
