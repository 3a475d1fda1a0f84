"""The container that every operation returns."""

import math
from typing import Any

import numpy as np

from sparsefeed.errors import check_choice, check_integer
from sparsefeed.kernels.compile import Array
from sparsefeed.kernels.memory import index_dtype


class Sparse:
    """A sparse tensor: row `r` owns entries `offsets[r]:offsets[r + 1]`.

    >>> sf.Sparse([0, 2], [3, 1], None, (1, 4)).to_dense().tolist()
    [[0.0, 1.0, 0.0, 1.0]]
    """

    __slots__ = ("indices", "offsets", "shape", "values")
    offsets: Array
    indices: Array
    values: Any
    shape: tuple[int, ...]

    def __init__(self, offsets: Any, indices: Any, values: Any, shape: Any) -> None:
        self.shape = tuple(check_integer("shape", size, 0) for size in shape)
        offsets, indices = np.asarray(offsets, np.int64), np.asarray(indices, np.int64)
        rows = math.prod(self.shape[:-1])
        if len(offsets) != rows + 1 or offsets[0] or offsets[-1] != len(indices):
            raise ValueError("offsets must run from 0 to the number of entries, one per row and one more")
        if (np.diff(offsets) < 0).any() or ((indices < 0) | (indices >= self.shape[-1])).any():
            raise ValueError("offsets must not fall, and indices must be below the width")
        dtype = index_dtype(rows, self.shape[-1], len(indices))
        self.offsets, self.indices = offsets.astype(dtype), indices.astype(dtype)
        self.values = None if values is None else np.asarray(values)

    @property
    def nnz(self) -> int:
        return len(self.indices)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: slice) -> "Sparse":
        kept, inner = range(len(self))[key], math.prod(self.shape[1:-1])
        offsets = self.offsets[kept.start * inner : (kept.start + len(kept)) * inner + 1]
        entries = slice(offsets[0], offsets[-1])
        values = None if self.values is None else self.values[entries]
        return assemble(offsets - offsets[0], self.indices[entries], values, (len(kept), *self.shape[1:]))

    def _rows(self) -> Array:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def _weights(self) -> Array:
        return np.ones(self.nnz, np.float32) if self.values is None else self.values

    def to_coo(self) -> tuple[Array, Any, Array]:
        leading = np.unravel_index(self._rows(), self.shape[:-1]) if len(self.shape) > 1 else ()
        coordinates = np.stack([*leading, self.indices.astype(np.int64)], axis=1)
        return coordinates, self._weights(), np.array(self.shape, np.int64)

    def to_id_coo(self) -> tuple[Array, Array, Array]:
        coordinates, _, shape = self.to_coo()
        coordinates[:, -1] = np.arange(self.nnz) - self.offsets[self._rows()]
        shape[-1] = np.diff(self.offsets).max(initial=0)
        return coordinates, self.indices.astype(np.int64), shape

    def to_scipy(self, duplicates: str = "sum") -> Any:
        from scipy.sparse import csr_matrix

        x = canonical(self, duplicates)
        return csr_matrix((x._weights(), x.indices, x.offsets), (len(x.offsets) - 1, x.shape[-1]))

    def to_dense(self, duplicates: str = "sum", fill: Any = 0) -> Array:
        x = canonical(self, duplicates)
        dense = np.full((len(x.offsets) - 1, x.shape[-1]), fill, x._weights().dtype)
        dense[x._rows(), x.indices] = x._weights()
        return dense.reshape(x.shape)


def assemble(offsets: Array, indices: Array, values: Any, shape: tuple[int, ...]) -> Sparse:
    """A `Sparse` of arrays that are right by construction: nothing is checked or converted."""
    x = object.__new__(Sparse)
    x.offsets, x.indices, x.values, x.shape = offsets, indices, values, shape
    return x


def canonical(x: Sparse, duplicates: str = "sum") -> Sparse:
    """`x` with each row's indices sorted and unique. Zeros stay."""
    check_choice("duplicates", duplicates, ("sum", "first", "last", "error"))
    rows = x._rows()
    order = np.lexsort((x.indices, rows))
    indices, values = x.indices[order], x._weights()[order]
    starts = np.flatnonzero((np.diff(rows, prepend=-1) != 0) | (np.diff(indices, prepend=-1) != 0))
    if len(starts) < x.nnz:
        if duplicates == "error":
            raise ValueError("an index is repeated within a row")
        picked = starts if duplicates == "first" else np.append(starts[1:], x.nnz) - 1
        values = (
            np.add.reduceat(values, starts, dtype=values.dtype) if duplicates == "sum" else values[picked]
        )
    offsets = np.searchsorted(starts, x.offsets).astype(x.offsets.dtype)
    return assemble(offsets, indices[starts], values, x.shape)
