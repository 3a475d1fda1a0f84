"""Which ids the tokens of a vocabulary have, and the way back.

reserved | buckets, if first | tokens from fit | buckets, if last | up to the default | tokens from extend
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from sparsefeed.arrow.buffers import is_list, validity
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.arrow.unwrapping import list_items
from sparsefeed.columns.cells.containers import from_objects, is_from
from sparsefeed.errors import BadType
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT64
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.tokens import Tokens


class TokenIds(NamedTuple):
    fitted: range
    added: range

    @property
    def width(self) -> int:
        return self.added.stop

    @property
    def shifts(self) -> tuple[int, int, int]:
        """From positions to ids, as `TokenTable.find` takes them."""
        return self.fitted.start, len(self.fitted), self.added.start - len(self.fitted)

    def positions(self, ids: Array) -> Array:
        """-1 for an id that no token has."""
        first, split, later = self.shifts
        positions = np.where(ids >= self.added.start, ids - later, -1)
        return np.where((ids >= first) & (ids < first + split), ids - first, positions)

    def decode(self, tokens: Tokens, ids: Sparse | ArrayLike) -> pa.Array:
        """With a list for each list, for each row of a `Sparse`, and for each axis after the first."""
        if isinstance(ids, Sparse):
            rows = ids.to_arrow()
            ids = rows if ids.values is None else rows.field("indices")
        elif isinstance(ids, list) and any(not np.isscalar(one) for one in ids):
            ids = from_objects(ids)
        elif is_from(ids, "polars", "Series") or is_from(ids, "pandas", "Series"):
            ids = pa.chunked_array(ids)
        if isinstance(ids, pa.ChunkedArray):
            ids = ids.combine_chunks()
        if isinstance(ids, pa.Array) and is_list(ids.type):
            offsets, items = list_items(ids)
            bounds, nulls = arrow_numbers(offsets.astype(INT64)), arrow_numbers(~validity(ids))
            return pa.LargeListArray.from_arrays(bounds, self.decode(tokens, items), mask=nulls)
        if isinstance(ids, pa.Array) and ids.null_count:
            ids = [-1 if one is None else one for one in ids.to_pylist()]
        numbers = np.atleast_1d(np.asarray(ids))
        if numbers.dtype.kind not in "iu" and numbers.size:
            raise BadType(f"ids must be a Sparse or an array of integers, got one of {numbers.dtype}")
        for end in (int(numbers.min()), int(numbers.max())) if numbers.size else ():
            if not -1 <= end < self.width:
                raise ValueError(f"the id {end} is not from -1 to {self.width - 1}; is it another feature's?")
        positions = self.positions(numbers.astype(INT64).ravel())
        found = tokens.texts.take(arrow_numbers(positions, positions >= 0))
        for axis in range(numbers.ndim - 1, 0, -1):
            offsets = np.arange(np.prod(numbers.shape[:axis]) + 1) * numbers.shape[axis]
            found = pa.ListArray.from_arrays(arrow_numbers(offsets), found)
        return found
