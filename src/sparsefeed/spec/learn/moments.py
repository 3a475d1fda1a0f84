"""Learns means, deviations and extremes. The sums are exact, so only the results are rounded."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sparsefeed.kernels.numbers.sums import LIMB_BITS, LIMBS, UNIT_BITS, add_sums
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT64, readonly
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.learn.summaries import Summary, no_numbers


class Statistics(NamedTuple):
    mean: float = 0.0
    deviation: float = 1.0
    minimum: float = 0.0
    maximum: float = 1.0


class Sums(NamedTuple):
    """Of the finite numbers at each place of a vector, as `add_sums` has them. One thread may change it."""

    rows: Array
    counts: Array
    bounds: Array
    limbs: Array

    @staticmethod
    def of_nothing(places: int) -> "Sums":
        bounds = np.full((places, 2), [np.inf, -np.inf])
        return Sums(np.zeros(1, INT64), np.zeros(places, INT64), bounds, np.zeros((places, 2, LIMBS), INT64))

    def add(self, values: Array) -> None:
        """Float64 vectors, end to end."""
        by_place = np.ascontiguousarray(values.reshape(-1, len(self.counts)).T)
        if by_place.size:
            self.rows[0] += by_place.shape[1]
            add_sums(readonly(by_place), self.counts, self.bounds, self.limbs)

    def absorb(self, other: "Sums") -> None:
        self.rows[:] += other.rows
        self.counts[:] += other.counts
        self.bounds[:, 0] = np.minimum(self.bounds[:, 0], other.bounds[:, 0])
        self.bounds[:, 1] = np.maximum(self.bounds[:, 1], other.bounds[:, 1])
        self.limbs[:] += other.limbs

    def statistics(self, place: int) -> Statistics | None:
        count = int(self.counts[place])
        if not count:
            return None
        total, squares = (
            sum(limb << LIMB_BITS * number for number, limb in enumerate(limbs) if limb)
            for limbs in self.limbs[place].tolist()
        )
        deviation = math.isqrt(count * squares - total**2) / (count << UNIT_BITS)
        return Statistics(total / (count << UNIT_BITS), deviation, *(self.bounds[place] + 0.0).tolist())


class Moments(Summary):
    """Learns these `options` of `Statistics`: each a number, or with a `length` one for each place."""

    def __init__(
        self, column: str, read: Callable[[Rows], Array], options: Sequence[str], length: int | None
    ) -> None:
        super().__init__(column, read)
        self.options = options
        self.length = length
        self.sums = Sums.of_nothing(length or 1)

    def add(self, seen: Array) -> None:
        with self.lock:
            self.sums.add(seen)

    def arrays(self) -> Sums:
        return self.sums

    def absorb(self, arrays: Sequence[Array]) -> None:
        self.sums.absorb(Sums(*arrays))

    def finish(self, threads: int | None) -> dict[str, object]:
        found = list(map(self.sums.statistics, range(self.length or 1)))
        if self.sums.rows[0] and None in found:
            raise no_numbers(self.column, f" at place {found.index(None)}" if self.length else "")
        columns = {name: [getattr(one or Statistics(), name) for one in found] for name in self.options}
        return {name: values if self.length else values[0] for name, values in columns.items()}
