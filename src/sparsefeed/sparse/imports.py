"""A tensor's parts from other layouts: coordinates and SciPy."""

import math
import sys
from typing import Any

import numpy as np

from sparsefeed.errors import BadType
from sparsefeed.kernels.tensors import row_layouts as kernels
from sparsefeed.runtime.memory import INT64, empty, index_dtype
from sparsefeed.runtime.row_blocks import MAX_BYTES, check_size, cuts, each
from sparsefeed.sparse.checks import Parts, as_integers, as_shape, converted
from sparsefeed.sparse.values import as_values, take


def from_coo(coordinates: Any, values: Any, dense_shape: Any) -> Parts:
    shape, values = as_shape("dense_shape", dense_shape), as_values(values)
    coordinates = as_integers("indices", coordinates).astype(INT64, copy=False)
    if coordinates.shape == (0,):
        coordinates = coordinates.reshape(0, len(shape))
    if coordinates.shape[1:] != (len(shape),):
        raise ValueError(f"indices must have shape [entries, {len(shape)}], got {coordinates.shape}")
    entries, row_count = len(coordinates), math.prod(shape[:-1])
    if values is not None and len(values) != entries:
        raise ValueError(f"there are {entries} indices but {len(values)} values")
    dtype = index_dtype(row_count, shape[-1], entries)
    check_size("the row offsets", shape[:-1], dtype.itemsize, MAX_BYTES, "put the widest axis last")
    rows, indices, offsets = empty(entries, dtype), empty(entries, dtype), empty(row_count + 1, dtype)
    sizes = np.array(shape, INT64)

    def split(start: int, stop: int) -> bool:
        sound, grouped = kernels.split_coordinates(
            coordinates[start:stop], sizes, rows[start:], indices[start:]
        )
        if (entry := start + sound) < stop:
            raise ValueError(
                f"entry {entry} is at {coordinates[entry].tolist()}, outside dense_shape {shape}"
            )
        return grouped

    bounds = cuts(entries, 2 * coordinates.nbytes, None)
    grouped = all(each(split, bounds, None)) and all(rows[cut - 1] <= rows[cut] for cut in bounds[1:-1])
    order = empty(0 if grouped else entries, INT64)
    kernels.group_rows(rows, offsets, order)
    return (
        (offsets, indices, values, shape)
        if grouped
        else (offsets, indices[order], take(values, order), shape)
    )


def is_scipy(matrix: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(matrix)


def from_scipy(matrix: Any) -> Parts:
    if not is_scipy(matrix):
        raise BadType(f"from_scipy takes a SciPy sparse matrix or array, got {type(matrix).__name__}")
    if matrix.format == "csr":
        entries = slice(matrix.indptr[-1])
        return converted(matrix.indptr, matrix.indices[entries], matrix.data[entries], matrix.shape)
    if matrix.format == "csc":
        from_scipy(matrix.T)  # SciPy's conversion trusts the arrays
        return from_scipy(matrix.tocsr())
    matrix = matrix.tocoo()  # `tocsr` would merge duplicates
    return from_coo(np.stack(matrix.coords, axis=1, dtype=INT64), matrix.data, matrix.shape)
