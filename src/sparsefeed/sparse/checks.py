"""Making sure of a tensor's arrays. Anyone can change them, so each call that relies on them checks anew."""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sparsefeed.arguments import check_integer
from sparsefeed.arrow.building import TEXT_TYPES
from sparsefeed.errors import BadType
from sparsefeed.kernels.tensors import row_layouts as kernels
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, INT32_MAX, INT64, index_dtype
from sparsefeed.runtime.row_blocks import copied, in_blocks
from sparsefeed.sparse.values import NUMBER_TYPES, Values, as_values, is_text

Shape = tuple[int, ...]
Parts = tuple[Array, Array, Values, Shape]  # offsets, indices, values, shape

BAD_OFFSETS = "offsets must rise from 0 to the number of entries, and never fall"


class Checked(NamedTuple):
    """Parts that kernels can trust, and what checking them showed."""

    offsets: Array
    indices: Array
    values: Values
    shape: Shape
    is_canonical: bool
    longest: int


def as_shape(name: str, shape: Any) -> Shape:
    if not np.iterable(shape):
        raise BadType(f"{name} must be a sequence of sizes, such as (rows, width), got {shape!r}")
    sizes = tuple(check_integer(f"each size in {name}", size, 0) for size in shape)
    if not sizes:
        raise ValueError(f"{name} must have at least one axis")
    return sizes


def as_integers(name: str, integers: Any) -> Array:
    """A contiguous int32 or int64 array. Unsigned numbers past that become negative, and so out of range."""
    array = np.asarray(integers)
    if array.dtype.kind not in "iu" and array.size:
        raise BadType(f"{name} must be integers of up to 64 bits, got {array.dtype}")
    return np.require(array, INT32 if array.dtype == INT32 else INT64, ["C", "A"])


def converted(offsets: Any, indices: Any, values: Any, shape: Any) -> Parts:
    """A user's parts, checked in full and in the types that the container stores."""
    shape, values = as_shape("shape", shape), as_values(values)
    offsets, indices = as_integers("offsets", offsets), as_integers("indices", indices)
    rows = math.prod(shape[:-1])
    if offsets.shape != (rows + 1,):
        raise ValueError(
            f"shape {shape} needs {rows + 1} offsets, one per row and one more, got {offsets.shape}"
        )
    if indices.ndim != 1:
        raise ValueError(
            f"indices must have one axis, got shape {indices.shape}; for coordinates use from_coo"
        )
    if values is not None and len(values) != len(indices):
        raise ValueError(f"there are {len(indices)} indices but {len(values)} values")
    if offsets[0] != 0 or offsets[-1] != len(indices):
        raise ValueError(f"{BAD_OFFSETS}; got {offsets[0]} to {offsets[-1]} for {len(indices)} entries")
    surveyed(
        (offsets.astype(np.promote_types(offsets.dtype, indices.dtype), copy=False), indices, None, shape),
        None,
    )
    return fitted(offsets, indices, values, shape)


def fitted(offsets: Array, indices: Array, values: Values, shape: Shape) -> Parts:
    """Parts with offsets and indices in the type that their sizes call for."""
    dtype = index_dtype(len(offsets) - 1, shape[-1], len(indices))
    offsets = offsets if offsets.dtype == dtype else copied(offsets, dtype)
    return offsets, indices if indices.dtype == dtype else copied(indices, dtype), values, shape


def parts(x: Any) -> Parts:
    """The parts of `x`, with the right types and lengths. This takes constant time: contents are not read."""
    offsets, indices, values, shape = found = x.offsets, x.indices, x.values, x.shape
    rows = _row_count(shape)
    if (
        rows >= 0
        and type(offsets) is type(indices) is np.ndarray
        and offsets.ndim == indices.ndim == 1
        and len(offsets) == rows + 1
        and offsets.dtype
        == indices.dtype
        == (INT64 if rows | shape[-1] | len(indices) > INT32_MAX else INT32)
        and offsets.item(0) == 0
        and offsets.item(rows) == len(indices)
        and offsets.flags.c_contiguous
        and indices.flags.c_contiguous
        and (values is None or _suits(values, indices))
    ):
        return found
    return converted(*found)


def _row_count(shape: Any) -> int:
    """-1 unless the shape is a tuple of sizes."""
    if type(shape) is not tuple or not shape:
        return -1
    rows = width = 1
    for size in shape:
        if type(size) is not int or size >> 63:
            return -1
        rows, width = rows * width, size
    return rows


def _suits(values: Any, indices: Array) -> bool:
    if type(values) is np.ndarray:
        return (
            values.ndim == 1
            and len(values) == len(indices)
            and values.dtype in NUMBER_TYPES
            and values.flags.c_contiguous
        )
    return (
        is_text(values)
        and len(values) == len(indices)
        and values.type in TEXT_TYPES
        and not values.null_count
    )


def checked(x: Any, threads: int | None = None) -> Checked:
    """The parts of `x`, with every offset and index in range."""
    return surveyed(parts(x), threads)


def surveyed(x: Parts, threads: int | None) -> Checked:
    offsets, indices, _, shape = x
    rows = len(offsets) - 1
    found = in_blocks(
        kernels.survey, (offsets, indices, shape[-1]), rows, 2 * len(indices) + 4 * rows, threads, offsets
    )
    state, longest = found[0] if len(found) == 1 else map(max, zip(*found, strict=True))
    if state > kernels.DISORDERED:
        refuse(x)
    return tuple.__new__(Checked, (*x, state == kernels.CANONICAL, longest))  # quicker than `Checked(...)`


def refuse(x: Parts) -> NoReturn:
    """Say what is wrong with parts that a kernel found unsound."""
    offsets, indices, width = x[0], x[1], x[3][-1]
    if (falls := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
        row = falls[0]
        raise ValueError(f"{BAD_OFFSETS}; row {row} runs from {offsets[row]} to {offsets[row + 1]}")
    entry = int(np.argmax((indices < 0) | (indices >= width)))
    raise ValueError(
        f"row {row_of(offsets, entry)} has index {indices[entry]}, "
        f"but indices must be at least 0 and below the width, {width}"
    )


def row_of(offsets: Array, entry: int) -> int:
    return int(offsets.searchsorted(entry, "right")) - 1


def check_ids(caller: str, values: Values) -> None:
    """Refuse values that might themselves be the ids, before `caller` reads the indices as ids."""
    if values is not None and (is_text(values) or values.dtype.kind in "iuc"):
        raise BadType(
            f"{caller} reads indices as ids and values as weights, but these values are "
            f"{'text' if is_text(values) else values.dtype}. If they are ids, call as_ids(num_buckets) first "
            "(hash text with hash_tokens); if they are weights, call astype('float32')"
        )
