"""Making sure of a tensor's arrays. Anyone can change them, so each call that relies on them checks anew."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from sparsefeed.arguments import check_integer
from sparsefeed.arrow.building import TEXT_TYPES
from sparsefeed.errors import INT64_MAX, BadType
from sparsefeed.kernels.tensors import row_layouts as kernels
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, INT64, index_dtype, readonly
from sparsefeed.runtime.row_blocks import copied, cuts, each
from sparsefeed.sparse.values import NUMBER_TYPES, Values, as_values, is_text

if TYPE_CHECKING:
    from sparsefeed.sparse.container import Sparse

Shape = tuple[int, ...]

MAX_BYTES = 2**34
BAD_OFFSETS = "offsets must rise from 0 to the number of entries, and never fall"


class Parts(NamedTuple):
    """Of the right types and lengths, whatever their contents."""

    offsets: Array
    indices: Array
    values: Values
    shape: Shape


class Checked(NamedTuple):
    """Parts that kernels can trust, and what checking them showed."""

    offsets: Array
    indices: Array
    values: Values
    shape: Shape
    is_canonical: bool
    longest: int


def as_shape(name: str, shape: Iterable[int]) -> Shape:
    if not np.iterable(shape):
        raise BadType(f"{name} must be a sequence of sizes, such as (rows, width), got {shape!r}")
    sizes = tuple(check_integer(f"each size in {name}", size, 0) for size in shape)
    if not sizes:
        raise ValueError(f"{name} must have at least one axis")
    return sizes


def as_integers(name: str, integers: ArrayLike) -> Array:
    """A contiguous int32 or int64 array. Unsigned numbers past that become negative, and so out of range."""
    array = np.asarray(integers)
    if array.dtype.kind not in "iu" and array.size:
        raise BadType(f"{name} must be integers of up to 64 bits, got {array.dtype}")
    return np.require(array, INT32 if array.dtype == INT32 else INT64, ["C", "A"])


def converted(offsets: ArrayLike, indices: ArrayLike, values: Values, shape: Iterable[int]) -> Parts:
    """A user's parts, checked in full and in the types that the container stores."""
    shape = as_shape("shape", shape)
    values = as_values(values)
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
    wide_offsets = offsets.astype(np.promote_types(offsets.dtype, indices.dtype), copy=False)
    surveyed(Parts(wide_offsets, indices, None, shape), None)
    return fitted(offsets, indices, values, shape)


def fitted(offsets: Array, indices: Array, values: Values, shape: Shape) -> Parts:
    """Parts with offsets and indices in the type that their sizes call for."""
    dtype = index_dtype(len(offsets) - 1, shape[-1], len(indices))
    offsets = offsets if offsets.dtype == dtype else copied(offsets, dtype)
    indices = indices if indices.dtype == dtype else copied(indices, dtype)
    return Parts(offsets, indices, values, shape)


def parts(x: "Sparse") -> Parts:
    """The parts of `x`. Unless someone has replaced one, this takes constant time: contents are not read."""
    offsets, indices, values, shape = found = Parts(x.offsets, x.indices, x.values, x.shape)
    is_intact = (
        _is_shape(shape)
        and _is_flat(offsets)
        and _is_flat(indices)
        and len(offsets) == math.prod(shape[:-1]) + 1
        and offsets.dtype == indices.dtype == index_dtype(len(offsets) - 1, shape[-1], len(indices))
        and offsets.item(0) == 0
        and offsets.item(-1) == len(indices)
        and (values is None or (_can_be_stored(values) and len(values) == len(indices)))
    )
    return found if is_intact else converted(*found)


def _is_shape(shape: Shape) -> bool:
    if type(shape) is not tuple or not shape:
        return False
    for size in shape:  # noqa: SIM110, as a generator takes thrice as long
        if type(size) is not int or not 0 <= size <= INT64_MAX:
            return False
    return True


def _is_flat(array: Array) -> bool:
    return type(array) is np.ndarray and array.ndim == 1 and array.flags.c_contiguous


def _can_be_stored(values: Values) -> bool:
    if _is_flat(values):
        return values.dtype in NUMBER_TYPES
    return is_text(values) and values.type in TEXT_TYPES and not values.null_count


def checked(x: "Sparse", threads: int | None = None) -> Checked:
    """The parts of `x`, with every offset and index in range."""
    return surveyed(parts(x), threads)


def surveyed(x: Parts, threads: int | None) -> Checked:
    rows = len(x.offsets) - 1
    bounds = cuts(rows, 2 * len(x.indices) + 4 * rows, threads, x.offsets)
    found = each(kernels.survey, bounds, threads, readonly(x.offsets), readonly(x.indices), x.shape[-1])
    state, longest = map(max, zip(*found, strict=True))
    if state > kernels.DISORDERED:
        refuse(x)
    return Checked(*x, state == kernels.CANONICAL, longest)


def refuse(x: Parts) -> NoReturn:
    """Say what is wrong with parts that a kernel found unsound."""
    offsets, indices, _, (*_, width) = x
    falls = np.flatnonzero(offsets[1:] < offsets[:-1])
    if falls.size:
        row = falls[0]
        raise ValueError(f"{BAD_OFFSETS}; row {row} runs from {offsets[row]} to {offsets[row + 1]}")
    entry = int(np.argmax((indices < 0) | (indices >= width)))
    raise ValueError(
        f"row {row_of(offsets, entry)} has index {indices[entry]}, "
        f"but indices must be at least 0 and below the width, {width}"
    )


def row_of(offsets: Array, entry: int) -> int:
    return int(offsets.searchsorted(entry, "right")) - 1


def check_size(what: str, shape: Shape, item_bytes: int, remedy: str, max_bytes: int = MAX_BYTES) -> int:
    """The bytes in an array of this shape, which must not pass `max_bytes`."""
    size = math.prod(shape) * item_bytes
    if size > check_integer("max_bytes", max_bytes, 0):
        raise ValueError(f"{what} of shape {shape} would take {size:,} bytes, over {max_bytes:,}; " + remedy)
    return size


def check_ids(caller: str, values: Values) -> None:
    """Refuse values that might themselves be the ids, before `caller` reads the indices as ids."""
    if values is not None and (is_text(values) or values.dtype.kind in "iuc"):
        raise BadType(
            f"{caller} reads indices as ids and values as weights, but these values are "
            f"{'text' if is_text(values) else values.dtype}. If they are ids, call as_ids(num_buckets) first "
            "(hash text with hash_tokens); if they are weights, call astype('float32')"
        )
