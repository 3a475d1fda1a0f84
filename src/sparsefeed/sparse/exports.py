"""A tensor in other layouts: coordinates, SciPy, dense, padded and Arrow."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.errors import BadType
from sparsefeed.kernels.tensors import row_layouts as kernels
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, FLOAT64, INT32, INT32_MAX, INT64, empty, readonly
from sparsefeed.runtime.row_blocks import copied, cuts, each, ones
from sparsefeed.sparse.canonical_form import RULES, canonical_parts
from sparsefeed.sparse.checks import Checked, Parts, check_ids, check_size, refuse, surveyed
from sparsefeed.sparse.values import ONE, exactly, is_text

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_SMALLER = "convert fewer rows at a time, or raise " + option("max_bytes")
_NOT_DENSE = "keep it sparse, " + _SMALLER
_SHORTER = "pass a shorter length, " + _SMALLER


def coordinates(x: Parts, threads: int | None, *, positions: bool) -> tuple[Array, Array]:
    """Each entry's coordinates, and the dense shape. With `positions` the last is its place in the row."""
    shape = np.array(x.shape, INT64)
    out = empty(len(x.indices) * len(shape), INT64)
    bounds = cuts(len(x.offsets) - 1, out.nbytes, threads, x.offsets)
    given = readonly(x.offsets), readonly(x.indices), shape, positions, out
    longest = each(kernels.write_coordinates, bounds, threads, *given)
    if -1 in longest:
        refuse(x)
    if positions:
        shape[-1] = max(longest)
    return out.reshape(-1, len(shape)), shape


def to_scipy(x: Checked, duplicates: str, threads: int | None) -> "csr_matrix":
    from scipy.sparse import csr_matrix

    if is_text(x.values):
        raise BadType("SciPy cannot hold text; use to_coo or to_dense, or hash the text with hash_tokens")
    if x.values is not None and x.values.dtype == np.float16:  # nor this
        x = x._replace(values=copied(x.values, np.float32, threads))
    offsets, indices, values, shape = canonical_parts(x, duplicates, threads)
    # Given the arrays, SciPy's constructor would check them again, and copy slices of larger ones.
    matrix = csr_matrix((len(offsets) - 1, shape[-1]))
    matrix.indptr, matrix.indices = offsets, indices
    matrix.data = ones(len(indices), threads=threads) if values is None else values
    matrix.has_canonical_format = True
    return matrix


def to_dense(x: Parts, duplicates: str, fill: object, max_bytes: int, threads: int | None) -> Array:
    check_choice("duplicates", duplicates, RULES)
    if is_text(x.values):
        return _text_to_dense(x, duplicates, fill, max_bytes, threads)
    values = ONE if x.values is None else x.values
    dtype = values.dtype
    size = check_size("a dense array", x.shape, dtype.itemsize, _NOT_DENSE, max_bytes)
    fills = np.array([0 if _is_default(fill) else exactly("fill", fill, dtype), -0.0], dtype)
    is_blank = not any(fills[:1].tobytes())
    if size == 0:
        surveyed(x, threads)
        return np.empty(x.shape, dtype)
    out = empty(size // dtype.itemsize, dtype)
    # Where no duplicate can be an error, entries go straight to their cells, unsorted.
    rule = RULES["error" if duplicates == "sum" and dtype not in (FLOAT32, FLOAT64) else duplicates]
    bounds = cuts(len(x.offsets) - 1, size + 16 * len(x.indices), threads)
    rows = readonly(x.offsets), readonly(x.indices), readonly(_movable(values))
    gave_up = any(
        each(kernels.scatter_rows, bounds, threads, rows, _movable(fills), is_blank, rule, _movable(out))
    )
    if gave_up:
        del out
        unique = canonical_parts(surveyed(x, threads), duplicates, threads)
        return to_dense(unique, "last", fill, max_bytes, threads)
    return out.reshape(x.shape)


def _is_default(fill: object) -> bool:
    return type(fill) is int and fill == 0


def _movable(array: Array) -> Array:
    """Numba has no float16, but can move its bits."""
    return array.view(np.uint16) if array.dtype.char == "e" else array


def _text_to_dense(x: Parts, duplicates: str, fill: object, max_bytes: int, threads: int | None) -> Array:
    if _is_default(fill):
        fill = "" if str(x.values.type).endswith("string") else b""
    rule = "error" if duplicates == "sum" else duplicates
    positions = to_dense(x._replace(values=np.arange(len(x.values))), rule, -1, max_bytes, threads)
    x.values.validate(full=True)
    texts = np.empty(len(x.values) + 1, object)
    texts[:-1] = x.values.to_numpy(zero_copy_only=False)
    texts[-1] = fill
    return texts[positions]


def to_padded(
    x: Checked, length: int | None, pad: int, keep: str, side: str, max_bytes: int, threads: int | None
) -> tuple[Array, Array]:
    check_ids("to_padded", x.values)
    last = check_choice("keep", keep, ("first", "last")) == "last"
    left = check_choice("side", side, ("right", "left")) == "left"
    pad = check_integer("pad", pad, -(2**63))
    rows = len(x.offsets) - 1
    room = x.longest if length is None else check_integer("length", length, 0)
    ids = x.indices if abs(pad) <= INT32_MAX else x.indices.astype(INT64)
    weights = padded_weights(x.values)
    cell_bytes = ids.itemsize + weights.itemsize
    size = check_size("padded ids and weights", (rows, room), cell_bytes, _SHORTER, max_bytes)
    if not size or not x.longest:
        return np.full((rows, room), pad, ids.dtype), np.zeros((rows, room), weights.dtype)
    out_ids, out_weights = empty(rows * room, ids.dtype), empty(rows * room, weights.dtype)
    all_full = x.longest == room and len(ids) == rows * room  # as with single ids

    def fill(start: int, stop: int) -> None:
        cells = slice(start * room, stop * room)
        offsets = readonly(x.offsets[start : stop + 1])
        for items, blank, out in (ids, pad, out_ids[cells]), (weights, 0, out_weights[cells]):
            if all_full:
                out[:] = 1 if items is ONE else items[cells]
            else:
                kernels.pad_rows(offsets, readonly(_movable(items)), room, blank, last, left, _movable(out))

    each(fill, cuts(rows, size, threads), threads)
    return out_ids.reshape(rows, room), out_weights.reshape(rows, room)


def padded_weights(values: Array | None) -> Array:
    """Floats, of which a single one stands for all."""
    if values is None:
        return ONE
    return values if values.dtype.kind == "f" else values.astype(FLOAT32)


def to_arrow(x: Checked) -> pa.Array:
    large = len(x.indices) > INT32_MAX
    offsets = arrow_numbers(x.offsets if large else x.offsets.astype(INT32, copy=False))
    lists = pa.LargeListArray if large else pa.ListArray
    indices = lists.from_arrays(offsets, arrow_numbers(x.indices))
    if x.values is None:
        return indices
    values = lists.from_arrays(offsets, x.values if is_text(x.values) else arrow_numbers(x.values))
    return pa.StructArray.from_arrays([indices, values], ["indices", "values"])
