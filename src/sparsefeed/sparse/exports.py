"""A tensor in other layouts: coordinates, SciPy, dense, padded and Arrow."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.errors import BadType
from sparsefeed.kernels.tensors import row_layouts as kernels
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, FLOAT64, INT32, INT32_MAX, INT64, empty
from sparsefeed.runtime.row_blocks import check_size, copied, in_blocks, ones
from sparsefeed.sparse.canonical_form import RULE_NAMES, RULES, canonical_parts
from sparsefeed.sparse.checks import Checked, Parts, check_ids, refuse, surveyed
from sparsefeed.sparse.values import ONE, exactly, is_text

_SUMMED = FLOAT32, FLOAT64


def coordinates(x: Parts, positions: bool, threads: int | None) -> tuple[Array, Array]:
    """Each entry's coordinates, and the dense shape. With `positions` the last is its place in the row."""
    offsets, indices, _, sizes = x
    out, shape = empty(len(indices) * len(sizes), INT64), np.array(sizes, INT64)
    arguments = offsets, indices, shape, positions, out
    longest = in_blocks(kernels.write_coordinates, arguments, len(offsets) - 1, out.nbytes, threads, offsets)
    if -1 in longest:
        refuse(x)
    if positions:
        shape[-1] = max(longest)
    return out.reshape(len(indices), len(sizes)), shape


def to_scipy(x: Checked, duplicates: str, threads: int | None) -> Any:
    if is_text(x.values):
        raise BadType("SciPy cannot hold text; use to_coo or to_dense, or hash the text with hash_tokens")
    if x.values is not None and x.values.dtype.char == "e":  # nor this
        x = x._replace(values=copied(x.values, np.float32, threads))
    offsets, indices, values, shape = canonical_parts(x, duplicates, threads)
    # SciPy's constructor would check again, and copy arrays that are slices of larger ones.
    kind, blank = _blank_matrix()
    matrix: Any = object.__new__(kind)
    matrix.__dict__ = blank.copy()
    matrix._shape, matrix.indptr, matrix.indices = (len(offsets) - 1, shape[-1]), offsets, indices
    matrix.data = ones(len(indices), threads=threads) if values is None else values
    return matrix


@functools.cache
def _blank_matrix() -> tuple[type, dict[str, Any]]:
    from scipy.sparse import csr_matrix

    matrix = csr_matrix((1, 1))
    matrix.has_canonical_format = True
    return csr_matrix, dict(vars(matrix))


def to_dense(x: Parts, duplicates: str, fill: Any, max_bytes: int, threads: int | None) -> Array:
    check_choice("duplicates", duplicates, RULE_NAMES)
    offsets, indices, values, shape = x
    if is_text(values):
        return _text_to_dense(x, duplicates, fill, max_bytes, threads)
    dtype = FLOAT32 if values is None else values.dtype
    remedy = "keep it sparse, convert fewer rows at a time, or raise max_bytes"
    size = check_size("a dense array", shape, dtype.itemsize, max_bytes, remedy)
    fills, blank = _zero_fills(dtype) if type(fill) is int and fill == 0 else _fills(dtype, fill)
    if size == 0:
        surveyed(x, threads)
        return np.empty(shape, dtype)
    out = cells = empty(size // dtype.itemsize, dtype)
    # Where no duplicate can be an error, entries go straight to their cells, unsorted.
    rule = RULES["error" if duplicates == "sum" and dtype not in _SUMMED else duplicates]
    if dtype.char == "e":  # Numba has no float16
        values, fills, cells = values.view(np.uint16), fills.view(np.uint16), out.view(np.uint16)
    arguments = offsets, indices, ONE if values is None else values, fills, blank, rule, cells
    if any(in_blocks(kernels.scatter_rows, arguments, len(offsets) - 1, size + 16 * len(indices), threads)):
        del out, cells, arguments
        return to_dense(
            canonical_parts(surveyed(x, threads), duplicates, threads), "last", fill, max_bytes, threads
        )
    return out.reshape(shape)


def _fills(dtype: np.dtype, fill: Any) -> tuple[Array, bool]:
    fills = np.array([exactly("fill", fill, dtype), dtype.type(-0.0)])
    return fills, not any(fills[:1].tobytes())


_zero_fills = functools.cache(functools.partial(_fills, fill=0))


def _text_to_dense(x: Parts, duplicates: str, fill: Any, max_bytes: int, threads: int | None) -> Array:
    offsets, indices, values, shape = x
    if type(fill) is int and fill == 0:
        fill = "" if str(values.type).endswith("string") else b""
    rule = "error" if duplicates == "sum" else duplicates
    positions = to_dense((offsets, indices, np.arange(len(values)), shape), rule, -1, max_bytes, threads)
    values.validate(full=True)
    texts = np.empty(len(values) + 1, object)
    texts[:-1], texts[-1] = values.to_numpy(zero_copy_only=False), fill
    return texts[positions]


def to_padded(
    x: Checked, length: int | None, pad: int, keep: str, side: str, max_bytes: int, threads: int | None
) -> tuple[Array, Array]:
    offsets, ids, weights, _, _, longest = x
    check_ids("to_padded", weights)
    last = check_choice("keep", keep, ("first", "last")) == "last"
    left = check_choice("side", side, ("right", "left")) == "left"
    pad = check_integer("pad", pad, -(2**63))
    rows, length = shape = len(offsets) - 1, longest if length is None else check_integer("length", length, 0)
    ids = ids if abs(pad) <= INT32_MAX else ids.astype(INT64)
    weights = ONE if weights is None else weights.astype(FLOAT32) if weights.dtype.kind == "b" else weights
    remedy = "pass a shorter length, convert fewer rows at a time, or raise max_bytes"
    size = check_size("padded ids and weights", shape, ids.itemsize + weights.itemsize, max_bytes, remedy)
    if not size or not longest:
        return np.full(shape, pad, ids.dtype), np.zeros(shape, weights.dtype)
    if longest == length and len(ids) == rows * length:  # all rows are full, as with single ids
        weights = (
            ones(len(ids), threads=threads) if weights is ONE else copied(weights, weights.dtype, threads)
        )
        return copied(ids, ids.dtype, threads).reshape(shape), weights.reshape(shape)
    out_ids, out_weights = empty(rows * length, ids.dtype), empty(rows * length, weights.dtype)
    cells = out_weights
    if weights.itemsize == 2:  # Numba has no float16
        weights, cells = weights.view(np.uint16), cells.view(np.uint16)
    in_blocks(kernels.pad_rows, (offsets, ids, weights, pad, last, left, out_ids, cells), rows, size, threads)
    return out_ids.reshape(shape), out_weights.reshape(shape)


def to_arrow(x: Checked) -> Any:
    large = len(x.indices) > INT32_MAX
    offsets = arrow_numbers(x.offsets if large else x.offsets.astype(INT32, copy=False))
    lists = pa.LargeListArray if large else pa.ListArray
    indices = lists.from_arrays(offsets, arrow_numbers(x.indices))
    if x.values is None:
        return indices
    values = lists.from_arrays(offsets, x.values if is_text(x.values) else arrow_numbers(x.values))
    return pa.StructArray.from_arrays([indices, values], ["indices", "values"])
