"""What a stream of LIBSVM data holds, gathered in one pass and in bounded memory."""

import contextlib
import math
from collections import Counter

import numpy as np

from sparsefeed.io.batching import group_starts
from sparsefeed.io.progress import Progress
from sparsefeed.io.sources import Source
from sparsefeed.libsvm.convert.any_form import Reading, read_rows
from sparsefeed.libsvm.convert.file_rows import Part, Totals
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.libsvm.frequencies import Frequencies, count_by_power
from sparsefeed.libsvm.writable import as_entries, label_kind, without_values
from sparsefeed.runtime.compile import Array
from sparsefeed.sparse.container import Sparse

MAX_LABELS = 10_000  # past so many distinct ones they are not counted
TOP_LABELS = 20
_LENGTH_BINS = 12

Summary = dict[str, object]  # plain data that JSON can hold


def describe(sources: list[Source], form: str | None, reading: Reading, progress: Progress) -> Summary:
    """What the data does not have is `None`."""
    totals = Totals()
    entries = _Entries()
    parts: dict[str, _Labels | _Range | _Queries]
    parts = {"labels": _Labels(), "weights": _Range(), "qid": _Queries(), "fields": _Range()}
    with contextlib.closing(read_rows(sources, form, reading, progress)) as batches:
        for rows in batches:
            totals.add(rows)
            if len(rows.data):
                entries.add(rows.data)
                for name in parts.keys() & rows.parts():
                    parts[name].add(getattr(rows.data, name))
    return {
        "rows": totals.rows,
        "entries": totals.entries,
        "num_features": totals.num_features,
        "skipped_lines": totals.skipped,
        "labels": parts["labels"].summary(),
        "weights": parts["weights"].summary(),
        "queries": parts["qid"].summary(),
        "fields": parts["fields"].summary(),
        **entries.summary(),
    }


class _Range:
    """Of the finite numbers."""

    def __init__(self) -> None:
        self.ends: list[float] = []  # the lowest and the highest so far
        self.not_finite = 0

    def add(self, numbers: Array) -> None:
        if not len(numbers):
            return
        ends = [numbers.min().item(), numbers.max().item()]
        if all(map(math.isfinite, ends)):
            self.ends = [min(ends + self.ends), max(ends + self.ends)]
        else:
            finite = numbers[np.isfinite(numbers)]
            self.not_finite += len(numbers) - len(finite)
            self.add(finite)

    def summary(self) -> Summary | None:
        if not (self.ends or self.not_finite):
            return None
        low, high = self.ends or (None, None)
        return {"min": low, "max": high, "not_finite": self.not_finite}


class _Entries:
    def __init__(self) -> None:
        self.indices, self.values = _Range(), _Range()
        self.frequencies = Frequencies()
        self.lengths: Counter[int] = Counter()
        self.zeros = self.unsorted_rows = self.rows_with_duplicates = 0

    def add(self, data: LibsvmData) -> None:
        x = data.features
        self.indices.add(x.indices)
        self.frequencies.add(x.indices)
        self.lengths.update(_counts(np.diff(x.offsets)))
        if isinstance(x.values, np.ndarray):
            self.values.add(x.values)
            self.zeros += int(np.count_nonzero(x.values == 0))
        if _rows_with(x.indices[1:] <= x.indices[:-1], x.offsets):
            self.unsorted_rows += _rows_with(x.indices[1:] < x.indices[:-1], x.offsets)
            unique, _ = as_entries(without_values(x), data.fields, "first", 1)
            self.rows_with_duplicates += int(np.count_nonzero(np.diff(unique.offsets - x.offsets)))

    def summary(self) -> Summary:
        by_power = self.frequencies.by_power()
        values = self.values.summary()
        return {
            "min_index": min(self.indices.ends, default=None),
            "max_index": max(self.indices.ends, default=None),
            "distinct_features": int(by_power.sum()),
            "frequencies_estimated": self.frequencies.level > 0,
            "values": values and {**values, "zeros": self.zeros},
            "empty_rows": self.lengths[0],
            "unsorted_rows": self.unsorted_rows,
            "rows_with_duplicates": self.rows_with_duplicates,
            "row_length": _spread(self.lengths) if self.lengths else None,
            "row_length_histogram": _length_bins(self.lengths),
            "feature_frequency_histogram": _power_bins(by_power),
        }


class _Labels:
    def __init__(self) -> None:
        self.kind: str | None = None
        self.range = _Range()
        self.ids = Frequencies()
        self.counts: Counter[float | str] = Counter()

    def add(self, labels: Part) -> None:
        self.kind = label_kind(labels)
        if isinstance(labels, Sparse):
            labels = labels.indices
            self.ids.add(labels)
        if isinstance(labels, np.ndarray):
            self.range.add(labels)
        if len(self.counts) <= MAX_LABELS:
            self.counts.update(_counts(labels))

    def summary(self) -> Summary | None:
        if self.kind is None:
            return None
        distinct = len(self.counts) if len(self.counts) <= MAX_LABELS else None
        commonest = sorted(self.counts, key=lambda label: (-self.counts[label], label)) if distinct else []
        return {
            "kind": self.kind,
            "distinct": int(self.ids.by_power().sum()) if self.kind == "multi" else distinct,
            **(self.range.summary() or {"min": None, "max": None, "not_finite": 0}),
            "commonest": [{"label": label, "rows": self.counts[label]} for label in commonest[:TOP_LABELS]],
        }


class _Queries:
    """A query is consecutive rows with one qid."""

    def __init__(self) -> None:
        self.sizes: Counter[int] = Counter()
        self.qids = Frequencies()
        self.last: Array | None = None
        self.last_size = 0

    def add(self, qid: Array) -> None:
        starts = group_starts(qid, self.last)
        sizes = np.diff(starts, prepend=-self.last_size, append=len(qid))
        self.qids.add(qid[starts].astype(np.int64))
        self.sizes.update(_counts(sizes[:-1][sizes[:-1] > 0]))
        self.last = qid[-1:]
        self.last_size = int(sizes[-1])

    def summary(self) -> Summary | None:
        if not self.last_size:
            return None
        sizes = self.sizes + Counter([self.last_size])
        scattered = int(self.qids.by_power()[2:].sum())
        return {"count": sizes.total(), "rows": _spread(sizes), "scattered_qids": scattered}


def _counts(items: Part) -> Counter:
    if not isinstance(items, np.ndarray):
        return Counter(items.drop_null().to_pylist())
    distinct, counts = np.unique(items[np.isfinite(items)], return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def _rows_with(after: Array, offsets: Array) -> int:
    """How many rows have a marked step from one entry to the next. `after[i]` follows entry `i`."""
    inner = offsets[(offsets > 0) & (offsets <= len(after))]
    after[inner - 1] = False
    if not after.any():
        return 0
    return int(np.count_nonzero(np.diff(np.flatnonzero(after).searchsorted(offsets))))


def _spread(counts: Counter[int]) -> Summary:
    mean = sum(size * count for size, count in counts.items()) / counts.total()
    return {"min": min(counts), "mean": mean, "max": max(counts)}


def _length_bins(lengths: Counter[int]) -> list[dict[str, int]]:
    """Equally wide, or doubling where a few long rows would squeeze the others into one bin."""
    if not lengths:
        return []
    low, high = min(lengths), max(lengths)
    step = (high - low) // _LENGTH_BINS + 1
    bins = [_bin(start, min(start + step - 1, high), 0) for start in range(low, high + 1, step)]
    by_power = count_by_power(np.empty(0))
    for length, rows in lengths.items():
        bins[(length - low) // step]["count"] += rows
        by_power[length.bit_length()] += rows
    is_squeezed = step > 4 and bins[0]["count"] > 0.8 * lengths.total()
    return _power_bins(by_power) if is_squeezed else bins


def _power_bins(counts: Array) -> list[dict[str, int]]:
    used = np.flatnonzero(counts).tolist()
    powers = range(used[0], used[-1] + 1) if used else ()
    return [_bin(1 << bits >> 1, (1 << bits) - 1, int(counts[bits])) for bits in powers]


def _bin(low: int, high: int, count: int) -> dict[str, int]:
    return {"from": low, "to": high, "count": count}
