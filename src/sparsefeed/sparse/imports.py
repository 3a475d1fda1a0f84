"""A tensor's parts from other layouts: coordinates and SciPy."""

import math
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from sparsefeed.errors import BadType
from sparsefeed.kernels.tensors import row_layouts as kernels
from sparsefeed.runtime.memory import INT64, empty, index_dtype, readonly
from sparsefeed.runtime.row_blocks import cuts, each
from sparsefeed.sparse.checks import Parts, as_integers, as_shape, check_size, converted
from sparsefeed.sparse.values import Values, as_values, take

if TYPE_CHECKING:
    from scipy.sparse import spmatrix


def from_coo(places: ArrayLike, values: Values, dense_shape: Iterable[int]) -> Parts:
    shape = as_shape("dense_shape", dense_shape)
    values = as_values(values)
    coordinates = as_integers("indices", places).astype(INT64, copy=False)
    if coordinates.shape == (0,):
        coordinates = coordinates.reshape(0, len(shape))
    if coordinates.shape[1:] != (len(shape),):
        raise ValueError(f"indices must have shape [entries, {len(shape)}], got {coordinates.shape}")
    entries = len(coordinates)
    row_count = math.prod(shape[:-1])
    if values is not None and len(values) != entries:
        raise ValueError(f"there are {entries} indices but {len(values)} values")
    dtype = index_dtype(row_count, shape[-1], entries)
    check_size("the row offsets", shape[:-1], dtype.itemsize, "put the widest axis last")
    rows, indices = empty(entries, dtype), empty(entries, dtype)
    sizes = np.array(shape, INT64)

    def split(start: int, stop: int) -> bool:
        block = readonly(coordinates[start:stop])
        sound, grouped = kernels.split_coordinates(block, sizes, rows[start:], indices[start:])
        if sound < len(block):
            place = block[sound].tolist()
            raise ValueError(f"entry {start + sound} is at {place}, outside dense_shape {shape}")
        return grouped

    bounds = cuts(entries, 2 * coordinates.nbytes, None)
    grouped = all(each(split, bounds, None)) and all(rows[cut - 1] <= rows[cut] for cut in bounds[1:-1])
    offsets = empty(row_count + 1, dtype)
    order = empty(0 if grouped else entries, INT64)
    kernels.group_rows(rows, offsets, order)
    if grouped:
        return Parts(offsets, indices, values, shape)
    return Parts(offsets, indices[order], take(values, order), shape)


def is_scipy(matrix: object) -> TypeGuard["spmatrix"]:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(matrix)


def from_scipy(matrix: object) -> Parts:
    if not is_scipy(matrix):
        raise BadType(f"from_scipy takes a SciPy sparse matrix or array, got {type(matrix).__name__}")
    if matrix.format == "csr":
        entries = slice(matrix.indptr[-1])
        return converted(matrix.indptr, matrix.indices[entries], matrix.data[entries], matrix.shape)
    if matrix.format == "csc":
        from_scipy(matrix.T)  # SciPy's conversion trusts the arrays
        return from_scipy(matrix.tocsr())
    coo = matrix.tocoo()  # `tocsr` would merge duplicates
    return from_coo(np.stack(coo.coords, axis=1, dtype=INT64), coo.data, coo.shape)
