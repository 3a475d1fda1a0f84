"""Learns boundaries for bins of equal counts, from a sketch that depends on the numbers but not their order.

Numbers are counted in cells, by as many of their leading bits as there is room for: all of them at first,
and fewer only when the numbers force it. So the count below each cell is exact, and any order ends alike.
Where one cell holds many rows, such as a busy day among twenty years, a sample shows how they lie in it.
That is chosen by the hashes of the values, which no order changes either.
"""

from collections.abc import Callable, Sequence

import numpy as np

from sparsefeed.kernels.numbers.sketches import CELL_BITS, SAMPLE_BITS, count_cells, count_sample, unhashed
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT64, empty, readonly
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.learn.summaries import Summary, no_numbers

MAX_BINS = 10_000

_CELLS = 1 << 12  # at most, in the end; twice as many may gather before that
_CROWDED = 0.004  # of the rows: a cut at the nearer end of a smaller cell is off by half of that at most
_ONES = np.empty(0, np.uint64)


class Quantiles(Summary[Array]):
    def __init__(self, column: str, read: Callable[[Rows], Array], num_bins: int) -> None:
        super().__init__()
        self.column = column
        self.numbers = read
        self.num_bins = num_bins
        self.shift = 0  # the low bits that a cell leaves out
        self.room = 2 * _CELLS
        self.cells = np.zeros(2 << CELL_BITS, np.uint64)
        self.sample = np.zeros(0, np.uint64)  # which is needless while each value has a cell of its own
        self.sample_state = np.zeros(2, np.uint64)

    def read(self, rows: Rows) -> Array:
        return self.numbers(rows)

    def add(self, seen: Array) -> None:
        with self.lock:
            self._count(seen, _ONES, are_values=True)

    def arrays(self) -> list[Array]:
        return [np.array(self.shift), *self._cells(), *self._sampled()]

    def absorb(self, arrays: Sequence[Array]) -> None:
        shift, cells, counts, *sampled = arrays
        self._coarsen(int(shift))
        self._count(cells, counts, are_values=not shift)
        self._add_to_sample(*sampled)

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
            values, counts = self._divided(values, counts, crowded)
        # Rows can be cut only between two values, so a tie is cut at its nearer end.
        below = np.cumsum(counts)[:-1]
        nearest = ((below[:-1] + below[1:]) / 2).searchsorted(targets)
        return {"boundaries": values[1:][np.unique(nearest)].tolist()}

    def _count(self, values: Array, counts: Array, are_values: bool) -> None:
        while len(values):
            done, self.room = count_cells(readonly(values), counts, self.shift, self.room, self.cells)
            if are_values and self.shift:
                self._add_to_sample(values[:done], counts[:done])
            if self.room < 0:
                self._coarsen(self._least_shift())
            values, counts = values[done:], counts[done:]

    def _add_to_sample(self, values: Array, counts: Array) -> None:
        count_sample(readonly(values), counts, self.sample_state, self.sample)

    def _coarsen(self, shift: int) -> None:
        if shift <= self.shift:
            return
        cells, counts = self._cells()
        if not self.shift:
            self.sample = empty(2 << SAMPLE_BITS, np.uint64)
            self.sample[:] = 0
            self._add_to_sample(cells, counts)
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

    def _sampled(self) -> tuple[Array, Array]:
        used = 2 * np.flatnonzero(self.sample[::2] > self.sample_state[0])
        return unhashed(self.sample[used]), self.sample[used + 1]

    def _least_in_cell(self, values: Array) -> Array:
        keys, low_bits = values.view(np.uint64), np.uint64((1 << self.shift) - 1)
        return np.where(keys >> np.uint64(63), keys | low_bits, keys & ~low_bits).view(FLOAT64)

    def _divided(self, starts: Array, counts: Array, crowded: Array) -> tuple[Array, Array]:
        """The cells, with the rows of the `crowded` ones shared among the sampled values in them."""
        sampled, own_counts = self._sampled()
        order = np.argsort(sampled)
        sampled, own_counts = sampled[order], own_counts[order].astype(FLOAT64)
        bounds = sampled.searchsorted(np.append(starts, np.inf))
        rate = 1 - int(self.sample_state[0]) / 2**64
        values, shares = list(starts[:, None]), list(counts[:, None])
        for cell in crowded:
            inside = slice(bounds[cell], bounds[cell + 1])
            own = own_counts[inside]
            if own.sum() < counts[cell] * rate / 4:  # most of its rows are a tie that the sample lacks
                continue
            usual = np.minimum(own, 1 + counts.sum() * rate * _CROWDED)  # a tie says nothing of other rows
            ties = own - usual
            values[cell] = np.append(starts[cell], sampled[inside][1:])
            shares[cell] = ties + (counts[cell] - ties.sum()) * _shares(sampled[inside], usual)
        return np.concatenate(values), np.concatenate(shares)


def _shares(values: Array, counts: Array) -> Array:
    """Of a cell's rows, from each sampled value to the next.

    Values that repeat mostly fill a grid, such as whole seconds, so a gap tells how many were passed over.
    That is far more exact than the sample alone, and is believed if the two differ no more than by chance.
    """
    shares = counts / counts.sum()
    repeat = counts > 3
    if np.count_nonzero(repeat) < 30:
        return shares
    gaps = np.diff(values, append=values[-1])
    gaps = np.minimum(gaps, 8 * np.median(gaps[repeat]))  # a longer one is a hole in the grid
    on_grid = counts * np.where(repeat, gaps, gaps[repeat].mean())
    on_grid /= on_grid.sum()
    return on_grid if abs(np.cumsum(on_grid - shares)).max() < 2 * np.linalg.norm(shares) else shares
