"""A kind that is not in the package, to show what a new one takes."""

import collections
import threading
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparsefeed.runtime.memory import FLOAT64
from sparsefeed.spec.engine.cell_reader import Reader
from sparsefeed.spec.engine.encoder import Encoder
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.learn.learner import Learner
from sparsefeed.spec.outputs import Numbers


def numbers(feature, rows):
    return rows.read(feature.column, Reader(feature.missing).numbers, FLOAT64, rows.decimal)


@dataclass(frozen=True, repr=False)
class Centered(Feature):
    """Two numbers: a whole number less its column's `mean`, and the square of that."""

    kind = "centered"
    output = Numbers(2)
    learns = ("mean",)

    mean: float | None = None

    def encoder(self, others):
        def compute(rows):
            offsets = numbers(self, rows) - self.mean
            return np.column_stack([offsets, offsets**2]).astype(np.float32)

        return Encoder([self.column], compute)

    def learner(self):
        return _Mean(self)


class _Mean(Learner):
    def __init__(self, feature):
        self.feature = feature
        self.sums = collections.Counter()
        self.lock = threading.Lock()

    def read(self, rows):
        values = numbers(self.feature, rows)
        return {b"total": int(np.nansum(values)), b"rows": int(np.count_nonzero(~np.isnan(values)))}

    def add(self, seen):
        with self.lock:
            self.sums.update(seen)

    def tallies(self):
        return pa.table({"key": list(self.sums), "count": list(self.sums.values())})

    def merge(self, tallies):
        for row in tallies.to_pylist():
            self.add({row["key"]: row["count"]})

    def finish(self, threads):
        return {"mean": self.sums[b"total"] / (self.sums[b"rows"] or 1)}
