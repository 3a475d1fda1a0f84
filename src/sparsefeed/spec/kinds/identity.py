"""Integers that are ids already."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsefeed.arguments import check_delimiter, check_integer
from sparsefeed.columns.cells.faults import refusal
from sparsefeed.columns.cells.text import Block
from sparsefeed.kernels.tensors.feature_ids import limit_ids
from sparsefeed.runtime.memory import empty, index_dtype, readonly
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.base import IdFeature, without_negative


@dataclass(frozen=True, repr=False)
class Identity(IdFeature):
    """Integer ids below `num_buckets`: single, in lists, or in text that `delimiter` splits. -1 is padding.

    An id out of range becomes `default_value`, or is an error.

    >>> sf.Spec({"seen": sf.Identity(10)}).transform({"seen": [[4, -1], [0, 9]]})["seen"].indices.tolist()
    [4, 0, 9]
    """

    kind = "identity"

    num_buckets: int
    default_value: int | None = None
    delimiter: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(num_buckets=check_integer("num_buckets", self.num_buckets))
        self._set(delimiter=check_delimiter(self.delimiter))
        if self.default_value is not None:
            self._set(default_value=check_integer("default_value", self.default_value, 0, self.width - 1))
        self._set(_reader=self._new_reader(self.delimiter, True), _read=self._by_dictionary(self._ids))

    @property
    def width(self) -> int:
        return self.num_buckets

    def compute(self, rows: Rows) -> Sparse:
        return self.cut(rows.read(self.column, self._read))

    def cross_inputs(self) -> list[Callable[[Rows], Sparse]]:
        return [self._crossed_ids]

    def _ids(self, block: Block) -> Sparse:
        (offsets, numbers), width = self._reader.integers(block), self.num_buckets
        ids = empty(len(numbers), index_dtype(width))
        given = np.where(numbers == -1, width, numbers) if self.keep_padding else numbers
        if limit_ids(readonly(given), width, self.default_value or 0, ids) and self.default_value is None:
            bad = (ids != numbers).nonzero()[0]
            reason = f"the id is not from 0 to {width - 1}; raise num_buckets, or give a default_value"
            raise refusal(reason, str(numbers[bad[0]]), bad, offsets)
        return without_negative(offsets, ids, width)
