"""A tensor in other layouts: coordinates, SciPy, dense, padded and Arrow."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.errors import check_choice, check_integer
from sparsefeed.kernels import rows as kernels
from sparsefeed.kernels.compile import Array
from sparsefeed.kernels.memory import INT32, INT32_MAX, INT64, empty, readonly
from sparsefeed.sparse.checks import Checked, check_ids
from sparsefeed.sparse.order import FLOAT32_COUNTS, RULES, canonical_parts
from sparsefeed.sparse.values import arrow_numbers, as_bytes, exactly, is_text
from sparsefeed.sparse.work import check_size, copied, cuts, each, ones

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_ONES = readonly(np.ones(kernels.STRIDE // 4, np.float32))
_ZEROS = readonly(np.zeros(kernels.STRIDE, np.uint8))


def coordinates(x: Checked, positions: bool, threads: int | None) -> Array:
    """Each entry's coordinates. The last is its index, or with `positions` its place in the row."""
    offsets, indices, shape = readonly(x.offsets), readonly(x.indices), np.array(x.shape, INT64)
    out = empty(len(indices) * len(shape), INT64)

    def write(start: int, stop: int) -> None:
        kernels.write_coordinates(offsets[start : stop + 1], start, indices, shape, positions, out)

    each(write, cuts(len(offsets) - 1, out.nbytes, threads, offsets), threads)
    return out.reshape(len(indices), len(shape))


def to_scipy(x: Checked, duplicates: str, threads: int | None) -> Any:
    if is_text(x.values):
        raise TypeError("SciPy cannot hold text; use to_coo or to_dense, or hash the text with hash_tokens")
    if x.values is not None and x.values.dtype == np.float16:  # nor this
        x = x._replace(values=copied(x.values, np.float32, threads))
    offsets, indices, values, shape = canonical_parts(x, duplicates, threads)
    # SciPy's constructor would check again, and copy arrays that are slices of larger ones.
    blank = _blank_matrix()
    matrix = object.__new__(type(blank))
    vars(matrix).update(vars(blank), _shape=(len(offsets) - 1, shape[-1]), indptr=offsets, indices=indices)
    matrix.data = ones(len(indices), threads=threads) if values is None else values
    return matrix


@functools.cache
def _blank_matrix() -> Any:
    from scipy.sparse import csr_matrix

    matrix = csr_matrix((1, 1))
    matrix.has_canonical_format = True
    return matrix


def to_dense(x: Checked, duplicates: str, fill: Any, max_bytes: int, threads: int | None) -> Array:
    check_choice("duplicates", duplicates, RULES)
    if is_text(x.values):
        return _text_to_dense(x, duplicates, fill, max_bytes, threads)
    dtype = _ONES.dtype if x.values is None else x.values.dtype
    remedy = "keep it sparse, convert fewer rows at a time, or raise max_bytes"
    size = check_size("a dense array", x.shape, dtype.itemsize, max_bytes, remedy)
    fills, blank = _zero_fills(dtype) if type(fill) is int and fill == 0 else _fills(dtype, fill)
    if size == 0:
        return np.empty(x.shape, dtype)
    # Where no duplicate can be an error, entries go straight to their cells, unsorted.
    add = not x.is_canonical and duplicates == "sum" and dtype in _FLOATS and x.longest <= FLOAT32_COUNTS
    direct = add or duplicates == "last"
    offsets, indices, values, _ = x[:4] if direct else canonical_parts(x, duplicates, threads)
    out = empty(size // dtype.itemsize, dtype).reshape(-1, x.shape[-1])
    source, step = (_ONES, 0) if values is None else (readonly(values), 1)
    offsets, indices, cells = readonly(offsets), readonly(indices), out
    if dtype.char == "e":  # Numba has no float16
        source, fills, cells = source.view(np.uint16), fills.view(np.uint16), out.view(np.uint16)

    def scatter(start: int, stop: int) -> None:
        kernels.scatter_rows(
            offsets[start : stop + 1], indices, source, step, fills, blank, add, cells[start:stop]
        )

    each(scatter, cuts(len(out), size + 16 * len(indices), threads), threads)
    return out.reshape(x.shape)


def _fills(dtype: np.dtype, fill: Any) -> tuple[Array, bool]:
    fills = np.array([exactly("fill", fill, dtype), dtype.type(-0.0)])
    return fills, not any(fills[:1].tobytes())


_zero_fills = functools.cache(functools.partial(_fills, fill=0))


def _text_to_dense(x: Checked, duplicates: str, fill: Any, max_bytes: int, threads: int | None) -> Array:
    if type(fill) is int and fill == 0:
        fill = "" if str(x.values.type).endswith("string") else b""
    rule = "error" if duplicates == "sum" else duplicates
    positions = to_dense(x._replace(values=np.arange(len(x.values))), rule, -1, max_bytes, threads)
    x.values.validate(full=True)
    texts = np.empty(len(x.values) + 1, object)
    texts[:-1], texts[-1] = x.values.to_numpy(zero_copy_only=False), fill
    return texts[positions]


def to_padded(
    x: Checked, length: int | None, pad: int, keep: str, side: str, max_bytes: int, threads: int | None
) -> tuple[Array, Array]:
    check_ids("to_padded", x.values)
    last = check_choice("keep", keep, ("first", "last")) == "last"
    left = check_choice("side", side, ("right", "left")) == "left"
    pad = check_integer("pad", pad, -(2**63))
    shape = len(x.offsets) - 1, x.longest if length is None else check_integer("length", length, 0)
    ids = x.indices if abs(pad) <= INT32_MAX else x.indices.astype(INT64)
    weights, step = (_ONES, 0) if x.values is None else (x.values, 1)
    if weights.dtype.kind == "b":
        weights = weights.astype(np.float32)
    remedy = "pass a shorter length, convert fewer rows at a time, or raise max_bytes"
    size = check_size("padded ids and weights", shape, ids.itemsize + weights.itemsize, max_bytes, remedy)
    out = empty(shape[0] * shape[1], ids.dtype), empty(shape[0] * shape[1], weights.dtype)
    pads = as_bytes(np.full(kernels.STRIDE // ids.itemsize, pad, ids.dtype)) if pad else _ZEROS
    offsets = readonly(x.offsets)

    def write(start: int, stop: int) -> None:
        bounds = offsets[start : stop + 1]
        for source, pace, padding, target in (
            (ids, 1, pads, out[0]),
            (weights, step, _ZEROS, out[1]),
        ):
            share = target[start * shape[1] : stop * shape[1]].view(np.uint8)
            kernels.pad_rows(bounds, as_bytes(source), pace, source.itemsize, padding, last, left, share)

    if size:
        each(write, cuts(shape[0], size, threads), threads)
    return out[0].reshape(shape), out[1].reshape(shape)


def to_arrow(x: Checked) -> Any:
    large = len(x.indices) > INT32_MAX
    offsets = arrow_numbers(x.offsets if large else x.offsets.astype(INT32, copy=False))
    lists = pa.LargeListArray if large else pa.ListArray
    indices = lists.from_arrays(offsets, arrow_numbers(x.indices))
    if x.values is None:
        return indices
    values = lists.from_arrays(offsets, x.values if is_text(x.values) else arrow_numbers(x.values))
    return pa.StructArray.from_arrays([indices, values], ["indices", "values"])
