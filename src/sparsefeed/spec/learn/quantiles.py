"""Learns boundaries for bins of equal counts, from a sketch that depends on the numbers but not their order.

Numbers are counted in cells, by as many of their leading bits as there is room for: all of them at first,
and fewer only when the numbers force it. So the count below each cell is exact, and any order ends alike.
Where one cell holds many rows, such as a busy day among twenty years, a sample shows how they lie in it.
That is chosen by the hashes of the values, which no order changes either.
"""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sparsefeed.kernels.numbers.sketches import (
    CELL_BITS,
    MAX_COUNT,
    SAMPLE_BITS,
    count_cells,
    count_sample,
    sampled,
)
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT64, empty, readonly
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.learn.learner import GoThrough
from sparsefeed.spec.learn.summaries import Summary, no_numbers

MAX_BINS = 10_000

_CELLS = 1 << 12  # at most, in the end; twice as many may gather before that
_CROWDED = 0.004  # of the rows: a cut at the nearer end of a smaller cell is off by half of that at most
_ONES = np.empty(0, np.uint64)


class _Sample:
    """Distinct values with their counts: all at first, and half as many once those fill half the table."""

    def __init__(self) -> None:
        self.halvings = 0
        self.room = 1 << SAMPLE_BITS  # for values, until it is worth a look whether to halve

    @functools.cached_property
    def table(self) -> Array:
        return _zeros(1 << SAMPLE_BITS)

    def add(self, values: Array, counts: Array) -> None:
        while len(values):
            done, self.room = count_sample(readonly(values), counts, self._floor(), self.room, self.table)
            if self.room < 0:
                self._settle()
            values, counts = values[done:], counts[done:]

    def entries(self) -> tuple[Array, Array]:
        self._settle()
        return sampled(self.table, self._floor())

    def _floor(self, further: int = 0) -> np.uint64:
        """Its low bits are ones, so that a count in their place changes nothing."""
        return np.uint64(2**64 - 2 ** (64 - self.halvings - further)) | MAX_COUNT

    def _settle(self) -> None:
        while (lacking := len(self.table) // 2 - np.count_nonzero(self.table > self._floor(1))) < 0:
            self.halvings += 1
        self.room = max(4 * int(lacking), len(self.table) // 4)


class Quantiles(Summary):
    def __init__(self, column: str, read: Callable[[Rows], Array], num_bins: int) -> None:
        super().__init__(column, read)
        self.num_bins = num_bins
        self.shift = 0  # the low bits that a cell leaves out
        self.room = 2 * _CELLS
        self.cells = _zeros(2 << CELL_BITS)
        self.sample = _Sample()  # which stays empty while each value has a cell of its own
        self.sample_later: GoThrough[Array] | None = None

    def add(self, seen: Array) -> None:
        with self.lock:
            self._count(seen, _ONES, are_values=True)

    def learn_alone(self, go_through: GoThrough[Array]) -> Mapping[str, object]:
        """The sample is half the work and few columns need it, so those are read again."""
        self.sample_later = go_through
        return super().learn_alone(go_through)

    def arrays(self) -> list[Array]:
        return [np.array(self.shift), *self._cells(), *self.sample.entries()]

    def absorb(self, arrays: Sequence[Array]) -> None:
        shift, cells, counts, *sample = arrays
        self._coarsen(int(shift))
        self._count(cells, counts, are_values=not shift)
        self.sample.add(*sample)

    def finish(self, threads: int | None) -> dict[str, object]:
        self._coarsen(self._least_shift())
        cells, counts = self._cells()
        order = np.argsort(cells)[: np.count_nonzero(np.isfinite(cells))]
        if len(cells) and not len(order):
            raise no_numbers(self.column)
        values = self._least_in_cell(cells[order])
        if len(values) < 2:
            return {"boundaries": values.tolist() or [0.0]}
        counts = counts[order].astype(FLOAT64)
        targets = counts.sum() * np.arange(1, self.num_bins) / self.num_bins
        cut = np.unique(np.cumsum(counts).searchsorted(targets))
        crowded = cut[counts[cut] > counts.sum() * min(_CROWDED, 0.25 / self.num_bins)]
        if self.shift and len(crowded):
            if self.sample_later:
                self.sample_later(lambda seen: self.sample.add(seen, _ONES))
            values, counts = self._divided(values, counts, crowded)
        # Rows can be cut only between two values, so a tie is cut at its nearer end.
        below = np.cumsum(counts)[:-1]
        nearest = ((below[:-1] + below[1:]) / 2).searchsorted(targets)
        return {"boundaries": values[1:][np.unique(nearest)].tolist()}

    def _count(self, values: Array, counts: Array, are_values: bool) -> None:
        while len(values):
            done, self.room = count_cells(readonly(values), counts, self.shift, self.room, self.cells)
            if are_values and self.shift and not self.sample_later:
                self.sample.add(values[:done], counts[:done])
            if self.room < 0:
                self._coarsen(self._least_shift())
            values, counts = values[done:], counts[done:]

    def _coarsen(self, shift: int) -> None:
        if shift <= self.shift:
            return
        cells, counts = self._cells()
        if not self.shift and not self.sample_later:
            self.sample.add(cells, counts)
        self.shift, self.room, self.cells[:] = shift, 2 * _CELLS, 0
        self._count(cells, counts, are_values=False)

    def _least_shift(self) -> int:
        """At which the cells are few enough. Neighbours become one once all bits that differ are gone."""
        if self.room >= _CELLS:
            return self.shift
        keys = np.sort(self._cells()[0].view(np.uint64))
        return int(np.partition(keys[1:] ^ keys[:-1], -_CELLS)[-_CELLS]).bit_length()

    def _cells(self) -> tuple[Array, Array]:
        used = 2 * np.flatnonzero(self.cells[1::2] != 0)
        return (~self.cells[used]).view(FLOAT64), self.cells[used + 1]

    def _least_in_cell(self, values: Array) -> Array:
        keys, low_bits = values.view(np.uint64), np.uint64((1 << self.shift) - 1)
        return np.where(keys >> np.uint64(63), keys | low_bits, keys & ~low_bits).view(FLOAT64)

    def _divided(self, starts: Array, counts: Array, crowded: Array) -> tuple[Array, Array]:
        """The cells, with the rows of the `crowded` ones shared among the sampled values in them."""
        points, own_counts = self.sample.entries()
        order = np.argsort(points)
        points, own_counts = points[order], own_counts[order].astype(FLOAT64)
        bounds = points.searchsorted(np.append(starts, np.inf))
        rate = 0.5**self.sample.halvings
        values, shares = list(starts[:, None]), list(counts[:, None])
        for cell in crowded:
            inside = slice(bounds[cell], bounds[cell + 1])
            own = own_counts[inside]
            if own.sum() < min(
                counts[cell] * rate / 4, MAX_COUNT
            ):  # most rows are a tie that the sample lacks
                continue
            usual = np.minimum(own, 1 + counts.sum() * rate * _CROWDED)  # a tie says nothing of other rows
            ties = own - usual
            values[cell] = np.append(starts[cell], points[inside][1:])
            shares[cell] = ties + (counts[cell] - ties.sum()) * _shares(points[inside], usual)
        return np.concatenate(values), np.concatenate(shares)


def _zeros(size: int) -> Array:
    table = empty(size, np.uint64)
    table[:] = 0
    return table


def _shares(values: Array, counts: Array) -> Array:
    """Of a cell's rows, from each sampled value to the next.

    Values that repeat mostly fill a grid, such as whole seconds, so a gap tells how many were passed over.
    That is far more exact than the sample alone, and is believed if the two differ no more than by chance.
    """
    shares = counts / counts.sum()
    repeat = counts > 8  # where values have so many rows, hardly one of the grid has none
    if np.count_nonzero(repeat) < 30 or shares[repeat].sum() < 0.7:
        return shares
    gaps = np.diff(values, append=values[-1])
    gaps = np.minimum(gaps, 8 * np.median(gaps[repeat]))  # a longer one is a hole in the grid
    on_grid = counts * np.where(repeat, gaps, gaps[repeat].mean())
    on_grid /= on_grid.sum()
    return on_grid if abs(np.cumsum(on_grid - shares)).max() < 2 * np.linalg.norm(shares) else shares
