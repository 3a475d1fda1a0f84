"""Numbers to the ranges that they fall in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from sparsefeed.arguments import check_choice, check_integer, check_list, check_number
from sparsefeed.columns.cells.faults import faults_by_row, refusal
from sparsefeed.columns.cells.nesting import cell_items
from sparsefeed.columns.cells.text import Block
from sparsefeed.kernels.tensors.feature_ids import bucketize
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, FLOAT64, INT32, INT32_MAX, empty, readonly
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.encoder import Encoder, Encoders, Survey, without_negative
from sparsefeed.spec.engine.number_reader import NumberReader
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.learn.quantiles import MAX_BINS, Quantiles
from sparsefeed.spec.outputs import Ids

_COARSE = 2**24  # from here on, several integers are one float32
_PAST_FLOAT32 = 2.0**128  # where infinity stands when a number is rounded


@dataclass(frozen=True, repr=False)
class Bucketized(Feature):
    """The number of `boundaries` that a value reaches. A missing value is `fill_missing`, or gives no id.

    With `num_bins`, `Spec.fit` learns boundaries for so many bins of equal counts, or fewer where values tie.
    As in TensorFlow, values are compared in float32, except with a boundary for which that is too coarse.
    `dtype` states one type for all. A cell may be a list of up to `length` numbers, each with its own ids.

    >>> sf.Spec({"age": sf.Bucketized([18, 30])}).transform({"age": [17, 18, 64]})["age"].indices.tolist()
    [0, 1, 2]
    """

    kind = "bucketized"

    boundaries: Sequence[float] | None = None
    dtype: DTypeLike | None = None
    length: int = 1
    fill_missing: float | None = None
    num_bins: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_if_given("boundaries", _check_boundaries)
        self._check_if_given("num_bins", check_integer, 2, MAX_BINS)
        if self.boundaries is None and self.num_bins is None:
            raise ValueError("give " + option("boundaries") + ", or " + option("num_bins") + " to learn them")
        if self.num_bins is not None and self._buckets > self.num_bins:
            raise ValueError(
                option("num_bins", self.num_bins) + " is too few for the boundaries; leave one out"
            )
        self._check_if_given("dtype", _check_float_type)
        self._check("length", check_integer, 1, INT32_MAX // (self.num_bins or self._buckets))
        self._check_if_given("fill_missing", check_number)

    @property
    def _buckets(self) -> int:
        return len(self.boundaries or ()) + 1

    @property
    def output(self) -> Ids:
        return Ids(self.length * self._buckets, self.length)

    @property
    def learns(self) -> tuple[str, ...]:
        return () if self.num_bins is None else ("boundaries",)

    def encoder(self, others: Encoders) -> Encoder[Sparse]:
        assert self.boundaries is not None
        return _Encoder(self, self.boundaries)

    def learner(self) -> Quantiles:
        assert self.num_bins is not None
        read = _number_lists(self)
        return Quantiles(self.source_column, lambda rows: read(rows)[1], self.num_bins)

    def summary(self) -> str:
        return f"{self._buckets:,} bins"


def _check_boundaries(name: str, boundaries: object) -> tuple[float, ...]:
    given = tuple(check_number("each boundary", one) for one in check_list(name, boundaries))
    if not given or np.isnan(given[0]) or not all(low < high for low, high in pairwise(given)):
        raise ValueError(f"{name} must be one or more numbers that rise, got {boundaries!r}")
    return given


def _check_float_type(name: str, dtype: DTypeLike) -> str | None:
    spelled = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    return check_choice(name, spelled, (None, "float32", "float64"))


def thresholds(boundaries: Sequence[float], dtype: DTypeLike | None) -> Array:
    """The least float64 that reaches each boundary, so that one search serves both types of comparison."""
    exact = np.array(boundaries)
    with np.errstate(over="ignore"):
        rounded = exact.astype(FLOAT32)
        neighbours = np.array([np.nextafter(rounded, np.float32(-np.inf)), rounded], FLOAT64)
        ties = neighbours.clip(-_PAST_FLOAT32, _PAST_FLOAT32).mean(axis=0)
        least = np.where(ties.astype(FLOAT32) == rounded, ties, np.nextafter(ties, np.inf))
    least[rounded == -np.inf] = -np.inf
    if dtype is not None:
        return least if dtype == "float32" else exact
    merges = rounded[1:] == rounded[:-1]
    is_large = np.isfinite(exact) & (abs(exact) >= _COARSE)
    return np.where(is_large | np.append(merges, False) | np.append(False, merges), exact, least)


def _number_lists(feature: Bucketized) -> Callable[[Rows], tuple[Array | None, Array]]:
    """Reads the offsets of each cell's numbers, if any cell is a list, and the numbers."""
    reader = NumberReader(feature.source_column, feature.missing)

    def read(block: Block, decimal: str) -> tuple[Array | None, Array]:
        offsets, items = cell_items(block)
        if offsets is None:
            return None, reader.singles(items, FLOAT64, decimal)
        lengths = np.diff(offsets)
        long = (lengths > feature.length).nonzero()[0]
        if len(long):
            remedy = "raise " + option("length") + f" from {feature.length}"
            raise refusal(f"the cell has {lengths[long[0]]} numbers; " + remedy, None, long)
        with faults_by_row(offsets):
            return offsets, reader.singles(items, FLOAT64, decimal)

    return lambda rows: rows.read(reader.column, read, rows.decimal)


class _Encoder(Encoder[Sparse]):
    def __init__(self, feature: Bucketized, boundaries: Sequence[float]) -> None:
        super().__init__([feature.source_column], lambda rows: self._rows(*self.read(rows)), strips=True)
        self.feature = feature
        self.read = _number_lists(feature)
        self.buckets = len(boundaries) + 1
        # The search takes a power of two, and no number reaches NaN.
        self.thresholds = np.full(1 << len(boundaries).bit_length(), np.nan)
        self.thresholds[: len(boundaries)] = thresholds(boundaries, feature.dtype)

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        offsets, values = self.read(rows)
        return Survey(self._rows(offsets, values, fills=False), numbers=values)

    def _rows(self, offsets: Array | None, values: Array, fills: bool = True) -> Sparse:
        """The buckets, each moved to the range of its place in the cell. Missing numbers have -1."""
        ids = self._search(values)
        length = self.feature.length
        if fills and self.feature.fill_missing is not None:
            filler = self._search(np.array([self.feature.fill_missing]))
            lengths = np.ones(len(ids), INT32) if offsets is None else np.diff(offsets)
            grid = np.full((len(lengths), length), -1, INT32)
            grid[np.arange(length) < lengths[:, None]] = ids
            ids = np.where(grid < 0, filler, grid).ravel()
            offsets = None if length == 1 else np.arange(len(grid) + 1) * length
        if offsets is not None:
            places = np.arange(len(ids)) - np.repeat(offsets[:-1], np.diff(offsets))
            ids += np.where(ids < 0, 0, places * self.buckets)
        return without_negative(offsets, ids, length * self.buckets)

    def _search(self, values: Array) -> Array:
        ids = empty(len(values), INT32)
        bucketize(readonly(values), self.thresholds, ids)
        return ids
