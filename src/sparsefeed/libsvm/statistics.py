"""What a stream of LIBSVM data holds, gathered in one pass and in bounded memory."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from sparsefeed.io.batching import group_starts
from sparsefeed.libsvm.convert.file_rows import FileRows, Totals
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.libsvm.frequencies import Frequencies, count_by_power
from sparsefeed.libsvm.writable import as_entries
from sparsefeed.runtime.compile import Array
from sparsefeed.sparse.container import Sparse, assemble

MAX_LABELS = 10_000  # past so many distinct ones they are not counted
TOP_LABELS = 20
_LENGTH_BINS = 12


def describe(batches: Iterable[FileRows]) -> dict[str, Any]:
    """The statistics as plain data that JSON can hold. What the data does not have is `None`."""
    totals, entries, labels, queries = Totals(), _Entries(), _Labels(), _Queries()
    weights, fields = _Range(), _Range()
    for rows in batches:
        totals.add(rows)
        if len(data := rows.data):
            entries.add(data)
            labels.add(data.labels)
            queries.add(data.qid)
            weights.add(data.weights)
            fields.add(data.fields)
    return {
        "rows": totals.rows,
        "entries": totals.entries,
        "num_features": totals.num_features,
        "skipped_lines": totals.skipped,
        "labels": labels.summary(),
        "weights": weights.summary(),
        "queries": queries.summary(),
        "fields": fields.summary(),
        **entries.summary(),
    }


class _Range:
    """Of the finite numbers."""

    def __init__(self) -> None:
        self.low: Any = None
        self.high: Any = None
        self.count = self.not_finite = 0

    def add(self, numbers: Any) -> None:
        if numbers is None or not len(numbers):
            return
        low, high = numbers.min().item(), numbers.max().item()
        if not (math.isfinite(low) and math.isfinite(high)):
            finite = numbers[np.isfinite(numbers)]
            self.not_finite += len(numbers) - len(finite)
            return self.add(finite)
        self.low, self.high = (min(low, self.low), max(high, self.high)) if self.count else (low, high)
        self.count += len(numbers)

    def summary(self) -> dict[str, Any] | None:
        if not self.count + self.not_finite:
            return None
        return {"min": self.low, "max": self.high, "not_finite": self.not_finite}


class _Entries:
    def __init__(self) -> None:
        self.indices, self.values, self.frequencies = _Range(), _Range(), Frequencies()
        self.lengths: Counter[int] = Counter()
        self.zeros = self.unsorted_rows = self.rows_with_duplicates = 0

    def add(self, data: LibsvmData) -> None:
        x = data.features
        self.indices.add(x.indices)
        self.values.add(x.values)
        self.frequencies.add(x.indices)
        self.lengths.update(_counts(np.diff(x.offsets)))
        if isinstance(x.values, np.ndarray):
            self.zeros += int(np.count_nonzero(x.values == 0))
        if _rows_with(x.indices[1:] <= x.indices[:-1], x.offsets):
            self.unsorted_rows += _rows_with(x.indices[1:] < x.indices[:-1], x.offsets)
            unique = as_entries(assemble(x.offsets, x.indices, None, x.shape), data.fields, "first", 1)[0]
            self.rows_with_duplicates += int(np.count_nonzero(np.diff(unique.offsets - x.offsets)))

    def summary(self) -> dict[str, Any]:
        by_power, rows, values = self.frequencies.by_power(), self.lengths.total(), self.values.summary()
        return {
            "min_index": self.indices.low,
            "max_index": self.indices.high,
            "distinct_features": int(by_power.sum()),
            "frequencies_estimated": self.frequencies.level > 0,
            "values": values and {**values, "zeros": self.zeros},
            "empty_rows": self.lengths[0],
            "unsorted_rows": self.unsorted_rows,
            "rows_with_duplicates": self.rows_with_duplicates,
            "row_length": _spread(self.lengths) if rows else None,
            "row_length_histogram": _length_bins(self.lengths),
            "feature_frequency_histogram": _power_bins(by_power),
        }


class _Labels:
    def __init__(self) -> None:
        self.kind: str | None = None
        self.range, self.ids = _Range(), Frequencies()
        self.counts: Counter[Any] | None = Counter()

    def add(self, labels: Any) -> None:
        if isinstance(labels, Sparse):
            self.kind, labels = "multi", labels.indices
            self.ids.add(labels)
        elif labels is not None:
            self.kind = "number" if isinstance(labels, np.ndarray) else "text"
        if isinstance(labels, np.ndarray):
            self.range.add(labels)
        if labels is not None and self.counts is not None:
            self.counts.update(_counts(labels))
            self.counts = self.counts if len(self.counts) <= MAX_LABELS else None

    def summary(self) -> dict[str, Any] | None:
        if self.kind is None:
            return None
        distinct = None if self.counts is None else len(self.counts)
        commonest = sorted((self.counts or {}).items(), key=lambda item: (-item[1], item[0]))[:TOP_LABELS]
        return {
            "kind": self.kind,
            "distinct": int(self.ids.by_power().sum()) if self.kind == "multi" else distinct,
            **(self.range.summary() or {"min": None, "max": None, "not_finite": 0}),
            "commonest": [{"label": label, "rows": rows} for label, rows in commonest],
        }


class _Queries:
    """A query is a run of rows with one qid."""

    def __init__(self) -> None:
        self.sizes: Counter[int] = Counter()
        self.runs = Frequencies()
        self.last: Array | None = None
        self.last_size = 0

    def add(self, qid: Array | None) -> None:
        if qid is None:
            return
        starts = group_starts(qid, self.last)
        sizes = np.diff(starts, prepend=-self.last_size, append=len(qid))
        self.runs.add(qid[starts].astype(np.int64))
        self.sizes.update(_counts(sizes[:-1][sizes[:-1] > 0]))
        self.last, self.last_size = qid[-1:], int(sizes[-1])

    def summary(self) -> dict[str, Any] | None:
        if not self.last_size:
            return None
        sizes = self.sizes + Counter([self.last_size])
        scattered = int(self.runs.by_power()[2:].sum())
        return {"count": sizes.total(), "rows": _spread(sizes), "scattered_qids": scattered}


def _counts(items: Any) -> dict[Any, int]:
    if not isinstance(items, np.ndarray):
        return dict(Counter(items.drop_null().to_pylist()))
    distinct, counts = np.unique(items[np.isfinite(items)], return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def _rows_with(after: Array, offsets: Array) -> int:
    """How many rows have a marked step from one entry to the next. `after[i]` follows entry `i`."""
    inner = offsets[(offsets > 0) & (offsets <= len(after))]
    after[inner - 1] = False
    if not after.any():
        return 0
    return int(np.count_nonzero(np.diff(np.flatnonzero(after).searchsorted(offsets))))


def _spread(counts: Counter[int]) -> dict[str, Any]:
    mean = sum(size * count for size, count in counts.items()) / counts.total()
    return {"min": min(counts), "mean": mean, "max": max(counts)}


def _length_bins(lengths: Counter[int]) -> list[dict[str, int]]:
    """Equally wide, or doubling where a few long rows would squeeze the others into one bin."""
    if not lengths:
        return []
    low, high = min(lengths), max(lengths)
    step = -(-(high - low + 1) // _LENGTH_BINS)
    counts, by_power = [0] * ((high - low) // step + 1), count_by_power(np.empty(0))
    for length, rows in lengths.items():
        counts[(length - low) // step] += rows
        by_power[length.bit_length()] += rows
    if step > 4 and counts[0] > 0.8 * lengths.total():
        return _power_bins(by_power)
    starts = range(low, high + 1, step)
    return [
        _bin(start, min(start + step - 1, high), rows) for start, rows in zip(starts, counts, strict=True)
    ]


def _power_bins(counts: Array) -> list[dict[str, int]]:
    used = np.flatnonzero(counts).tolist()
    powers = range(used[0], used[-1] + 1) if used else ()
    return [_bin(1 << bits >> 1, (1 << bits) - 1, int(counts[bits])) for bits in powers]


def _bin(low: int, high: int, count: int) -> dict[str, int]:
    return {"from": low, "to": high, "count": count}
