"""Integers that are ids already."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsefeed.arguments import check_integer
from sparsefeed.columns.cells.faults import refusal
from sparsefeed.columns.cells.text import Block
from sparsefeed.kernels.tensors.feature_ids import limit_ids
from sparsefeed.runtime.memory import empty, index_dtype, readonly
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.cell_reader import Reader
from sparsefeed.spec.engine.encoder import Encoder, Encoders, column_reader, cut, without_negative
from sparsefeed.spec.kinds.feature import IdFeature
from sparsefeed.spec.outputs import Ids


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
    delimiter: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("num_buckets", check_integer)
        self._check_if_given("default_value", check_integer, 0, self.num_buckets - 1)
        self._check_delimiter(self.delimiter)

    @property
    def output(self) -> Ids:
        return Ids(self.num_buckets, self.max_length)

    def encoder(self, others: Encoders) -> Encoder[Sparse]:
        reader = self._reader(self.delimiter, strip=True)
        read = column_reader(self.source_column, reader, functools.partial(self._ids, reader))
        return Encoder([self.source_column], lambda rows: cut(self, read(rows)))

    def _ids(self, reader: Reader, block: Block) -> Sparse:
        offsets, numbers = reader.integers(block)
        width = self.num_buckets
        ids = empty(len(numbers), index_dtype(width))
        given = np.where(numbers == -1, width, numbers) if self.keep_padding else numbers
        any_outside = limit_ids(readonly(given), width, self.default_value or 0, ids)
        if any_outside and self.default_value is None:
            bad = (ids != numbers).nonzero()[0]
            reason = f"the id is not from 0 to {width - 1}; raise num_buckets, or give a default_value"
            raise refusal(reason, str(numbers[bad[0]]), bad, offsets)
        return without_negative(offsets, ids, width)
