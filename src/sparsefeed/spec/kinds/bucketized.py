"""Numbers to the ranges that they fall in."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from sparsefeed.arguments import check_choice, check_integer, check_list, check_number
from sparsefeed.arrow.buffers import is_list
from sparsefeed.arrow.unwrapping import list_items
from sparsefeed.columns.cells.containers import LISTS, is_missing
from sparsefeed.columns.cells.faults import refusal
from sparsefeed.columns.cells.text import Block
from sparsefeed.errors import ParseError
from sparsefeed.kernels.tensors.feature_ids import bucketize
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, FLOAT64, INT32, INT32_MAX, empty
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.cell_reader import Reader, is_float32
from sparsefeed.spec.engine.rows import Rows, take
from sparsefeed.spec.kinds.base import Feature, without_negative


@dataclass(frozen=True, repr=False)
class Bucketized(Feature):
    """The number of `boundaries` that a value reaches. A missing value is `fill_missing`, or gives no id.

    Values are compared in float64, but in float32 for a float32 column or with `dtype="float32"`, as in
    TensorFlow. A cell may be a list of up to `length` numbers, each with buckets of its own.

    >>> sf.Spec({"age": sf.Bucketized([18, 30])}).transform({"age": [17, 18, 64]})["age"].indices.tolist()
    [0, 1, 2]
    """

    kind = "bucketized"

    boundaries: Any
    dtype: Any = None
    length: int = 1
    fill_missing: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [check_number("each boundary", one) for one in check_list("boundaries", self.boundaries)]
        if not given or given[0] != given[0] or not all(low < high for low, high in pairwise(given)):
            raise ValueError(f"boundaries must be one or more numbers that rise, got {self.boundaries!r}")
        dtype = self.dtype if self.dtype is None or isinstance(self.dtype, str) else np.dtype(self.dtype).name
        exact = np.full(1 << len(given).bit_length(), np.nan)
        exact[: len(given)] = given
        with np.errstate(over="ignore"):
            self._set(_exact=exact, _rounded=exact.astype(FLOAT32).astype(FLOAT64))
        self._set(
            boundaries=tuple(given),
            dtype=check_choice("dtype", dtype, (None, "float32", "float64")),
            length=check_integer("length", self.length, 1, INT32_MAX // (len(given) + 1)),
            _reader=Reader(self.missing),
        )
        if self.fill_missing is not None:
            self._set(fill_missing=check_number("fill_missing", self.fill_missing))

    @property
    def width(self) -> int:
        return self.length * (len(self.boundaries) + 1)

    def compute(self, rows: Rows) -> Sparse:
        return rows.read(self.column, self._ids, rows.decimal)

    def cross_inputs(self) -> list[Callable[[Rows], Sparse]]:
        return [self._crossed_ids]

    def _ids(self, block: Block, decimal: str) -> Sparse:
        offsets, items = _items(block)
        if offsets is None:
            return self._rows(None, self._buckets(items, decimal))
        lengths = np.diff(offsets)
        if len(long := (lengths > self.length).nonzero()[0]):
            raise refusal(
                f"the cell has {lengths[long[0]]} numbers; raise length from {self.length}", None, long
            )
        try:
            ids = self._buckets(items, decimal)
        except ParseError as error:
            if error.bad_rows is None:
                raise
            raise refusal(error.reason, error.token, error.bad_rows, offsets) from None
        return self._rows(offsets, ids)

    def _rows(self, offsets: Array | None, ids: Array) -> Sparse:
        """The buckets, each moved to the range of its place in the cell. Missing numbers have -1."""
        if self.fill_missing is not None:
            narrow = self.dtype == "float32"
            filler = self._search(np.array([self.fill_missing], FLOAT32 if narrow else FLOAT64), narrow)
            lengths = np.ones(len(ids), INT32) if offsets is None else np.diff(offsets)
            grid = np.full((len(lengths), self.length), -1, INT32)
            grid[np.arange(self.length) < lengths[:, None]] = ids
            ids = np.where(grid < 0, filler, grid).ravel()
            offsets = None if self.length == 1 else np.arange(len(grid) + 1) * self.length
        if offsets is not None:
            places = np.arange(len(ids)) - np.repeat(offsets[:-1], np.diff(offsets))
            ids += np.where(ids < 0, 0, places * (len(self.boundaries) + 1))
        return without_negative(offsets, ids, self.width)

    def _buckets(self, block: Block, decimal: str) -> Array:
        if self.dtype is not None:
            return self._compared(block, decimal, self.dtype == "float32")
        if not isinstance(block, list):
            return self._compared(block, decimal, is_float32(block))
        ids = self._compared(block, decimal, False)
        if np.float32 in map(type, block):  # each as in a column of its type, whatever the other cells are
            narrow = np.flatnonzero([type(cell) is np.float32 for cell in block])
            ids[narrow] = self._compared(take(block, narrow), decimal, True)
        return ids

    def _compared(self, block: Block, decimal: str, narrow: bool) -> Array:
        return self._search(self._reader.numbers(block, FLOAT32 if narrow else FLOAT64, decimal), narrow)

    def _search(self, values: Array, narrow: bool) -> Array:
        ids = empty(len(values), INT32)
        bucketize(values.astype(FLOAT64, copy=False), self._rounded if narrow else self._exact, ids)
        return ids


def _items(block: Block) -> tuple[Array | None, Block]:
    if not isinstance(block, list):
        return list_items(block) if is_list(block.type) else (None, block)
    if set(map(type, block)).isdisjoint(LISTS):
        return None, block
    lists = [cell if isinstance(cell, LISTS) else () if is_missing(cell) else (cell,) for cell in block]
    return np.cumsum([0, *map(len, lists)]), [item for items in lists for item in items]
