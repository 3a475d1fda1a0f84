"""Integers that are ids already."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsefeed.arguments import check_integer
from sparsefeed.columns.cells.faults import refusal
from sparsefeed.columns.cells.text import Block
from sparsefeed.columns.crossing import as_keys
from sparsefeed.kernels.tensors.feature_ids import limit_ids
from sparsefeed.remedies import option
from sparsefeed.runtime.memory import empty, index_dtype, readonly
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.cell_reader import PADDING, Reader
from sparsefeed.spec.engine.encoder import Encoder, Encoders, Survey, column_reader, cut, without_negative
from sparsefeed.spec.engine.rows import Rows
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
        return Ids(self.num_buckets, self.max_length, self.keep)

    def encoder(self, others: Encoders) -> Encoder[Sparse]:
        return _Encoder(self, self._reader(self.delimiter, strip=True))


class _Encoder(Encoder[Sparse]):
    def __init__(self, feature: Identity, reader: Reader) -> None:
        read = column_reader(feature.source_column, reader, self._ids)
        columns = [feature.source_column]
        super().__init__(columns, lambda rows: cut(feature, read(rows), rows, columns), strips=True)
        self.feature = feature
        self.lists = self.columns if reader.minds_lists else ()
        self.reader = reader

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        found = rows.read(self.columns[0], self.reader.integers, rows.decimal)
        if not self.feature.keep_padding:
            found = found.where(found.values != PADDING)
        return Survey(as_keys(*found.with_offsets()))

    def _ids(self, block: Block, decimal: str) -> Sparse:
        offsets, numbers = self.reader.integers(block, decimal)
        width = self.feature.num_buckets
        default = self.feature.default_value
        ids = empty(len(numbers), index_dtype(width))
        given = np.where(numbers == PADDING, width, numbers) if self.feature.keep_padding else numbers
        any_outside = limit_ids(readonly(given), width, default or 0, ids)
        if any_outside and default is None:
            bad = (ids != numbers).nonzero()[0]
            remedy = "raise " + option("num_buckets") + ", or give a " + option("default_value")
            reason = f"the id is not from 0 to {width - 1}; " + remedy
            raise refusal(reason, str(numbers[bad[0]]), bad, offsets)
        return without_negative(offsets, ids, width)
