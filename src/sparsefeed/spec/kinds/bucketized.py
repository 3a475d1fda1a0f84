"""Numbers to the ranges that they fall in."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from sparsefeed.arguments import check_choice, check_integer, check_list, check_number
from sparsefeed.columns.cells.faults import faults_by_row, refusal
from sparsefeed.columns.cells.nesting import cell_items
from sparsefeed.columns.cells.text import Block
from sparsefeed.kernels.tensors.feature_ids import bucketize
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, FLOAT64, INT32, INT32_MAX, empty
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.cell_reader import Reader, is_float32
from sparsefeed.spec.engine.encoder import Encoder, Encoders, without_negative
from sparsefeed.spec.engine.markers import cells_of_type
from sparsefeed.spec.engine.rows import take
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.outputs import Ids


@dataclass(frozen=True, repr=False)
class Bucketized(Feature):
    """The number of `boundaries` that a value reaches. A missing value is `fill_missing`, or gives no id.

    Values are compared in float64, but in float32 for a float32 column or with `dtype="float32"`, as in
    TensorFlow. A cell may be a list of up to `length` numbers, each with buckets of its own.

    >>> sf.Spec({"age": sf.Bucketized([18, 30])}).transform({"age": [17, 18, 64]})["age"].indices.tolist()
    [0, 1, 2]
    """

    kind = "bucketized"

    boundaries: Sequence[float]
    dtype: DTypeLike | None = None
    length: int = 1
    fill_missing: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("boundaries", _check_boundaries)
        self._check_if_given("dtype", _check_float_type)
        self._check("length", check_integer, 1, INT32_MAX // (len(self.boundaries) + 1))
        self._check_if_given("fill_missing", check_number)

    @property
    def output(self) -> Ids:
        return Ids(self.length * (len(self.boundaries) + 1), self.length)

    def encoder(self, others: Encoders) -> Encoder[Sparse]:
        return _Encoder(self)


def _check_boundaries(name: str, boundaries: object) -> tuple[float, ...]:
    given = tuple(check_number("each boundary", one) for one in check_list(name, boundaries))
    if not given or np.isnan(given[0]) or not all(low < high for low, high in pairwise(given)):
        raise ValueError(f"{name} must be one or more numbers that rise, got {boundaries!r}")
    return given


def _check_float_type(name: str, dtype: DTypeLike) -> str | None:
    spelled = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    return check_choice(name, spelled, (None, "float32", "float64"))


class _Encoder(Encoder[Sparse]):
    def __init__(self, feature: Bucketized) -> None:
        column = feature.source_column
        super().__init__([column], lambda rows: rows.read(column, self._ids, rows.decimal))
        self.feature = feature
        self.reader = Reader(feature.missing)
        self.buckets = len(feature.boundaries) + 1
        # The search takes a power of two, and no number reaches NaN.
        self.exact = np.full(1 << len(feature.boundaries).bit_length(), np.nan)
        self.exact[: len(feature.boundaries)] = feature.boundaries
        with np.errstate(over="ignore"):
            self.rounded = self.exact.astype(FLOAT32).astype(FLOAT64)

    def _ids(self, block: Block, decimal: str) -> Sparse:
        offsets, items = cell_items(block)
        if offsets is None:
            return self._rows(None, self._buckets(items, decimal))
        lengths = np.diff(offsets)
        long = (lengths > self.feature.length).nonzero()[0]
        if len(long):
            reason = f"the cell has {lengths[long[0]]} numbers; raise length from {self.feature.length}"
            raise refusal(reason, None, long)
        with faults_by_row(offsets):
            ids = self._buckets(items, decimal)
        return self._rows(offsets, ids)

    def _rows(self, offsets: Array | None, ids: Array) -> Sparse:
        """The buckets, each moved to the range of its place in the cell. Missing numbers have -1."""
        length = self.feature.length
        if self.feature.fill_missing is not None:
            dtype = FLOAT32 if self.feature.dtype == "float32" else FLOAT64
            filler = self._search(np.array([self.feature.fill_missing], dtype))
            lengths = np.ones(len(ids), INT32) if offsets is None else np.diff(offsets)
            grid = np.full((len(lengths), length), -1, INT32)
            grid[np.arange(length) < lengths[:, None]] = ids
            ids = np.where(grid < 0, filler, grid).ravel()
            offsets = None if length == 1 else np.arange(len(grid) + 1) * length
        if offsets is not None:
            places = np.arange(len(ids)) - np.repeat(offsets[:-1], np.diff(offsets))
            ids += np.where(ids < 0, 0, places * self.buckets)
        return without_negative(offsets, ids, length * self.buckets)

    def _buckets(self, block: Block, decimal: str) -> Array:
        def compared(cells: Block, in_float32: bool) -> Array:
            return self._search(self.reader.numbers(cells, FLOAT32 if in_float32 else FLOAT64, decimal))

        if self.feature.dtype is not None:
            return compared(block, self.feature.dtype == "float32")
        if not isinstance(block, list):
            return compared(block, is_float32(block))
        ids = compared(block, False)
        narrow = np.flatnonzero(cells_of_type(block, np.float32))  # each as in a column of its type
        if len(narrow):
            ids[narrow] = compared(take(block, narrow), True)
        return ids

    def _search(self, values: Array) -> Array:
        ids = empty(len(values), INT32)
        boundaries = self.rounded if values.dtype == FLOAT32 else self.exact
        bucketize(values.astype(FLOAT64, copy=False), boundaries, ids)
        return ids
