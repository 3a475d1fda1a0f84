"""Taking tensors apart and joining them along the first axis."""

import math
from itertools import accumulate
from types import EllipsisType

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from sparsefeed.arrow.building import joined_text
from sparsefeed.errors import BadType
from sparsefeed.kernels.tensors import row_layouts as kernels
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT64, empty, index_dtype, readonly
from sparsefeed.runtime.row_blocks import cuts, each
from sparsefeed.sparse.checks import BAD_OFFSETS, Parts, converted, fitted
from sparsefeed.sparse.values import Values, as_values, is_text, take

Key = ArrayLike | slice | tuple[ArrayLike | slice | EllipsisType, ...]

_COST_PER_ROW = 256  # a row from anywhere misses the cache


def select(x: Parts, key: Key | EllipsisType) -> Parts:
    """`x[key]`. Only the chosen rows are read."""
    shape = x.shape
    if type(key) is tuple:
        if not key or not all(map(_is_whole_axis, key[1:])):
            raise IndexError("a Sparse is indexed along its first axis only; for columns, use to_scipy")
        key = key[0]
    if type(key) is slice:
        chosen = range(shape[0])[key]
        if len(shape) == 1:
            return _slice_of_vector(x, chosen)
        if chosen.step == 1:
            return _slice(x, chosen.start, len(chosen))
        key = np.arange(chosen.start, chosen.stop, chosen.step)
    numbers = np.asarray(key)
    if numbers.dtype.kind == "b":
        if numbers.shape != shape[:1]:
            raise IndexError(f"a mask needs shape ({shape[0]},), got {numbers.shape}")
        numbers = np.flatnonzero(numbers)
    if numbers.ndim > 1 or (numbers.dtype.kind not in "iu" and numbers.size):
        raise IndexError(f"rows are chosen by an integer, a slice, a mask or a list of integers, got {key!r}")
    if numbers.ndim == 0:
        if len(shape) == 1:
            raise BadType("a Sparse with one axis has no rows; use its indices and values, or to_dense")
        number = int(numbers)
        if not -shape[0] <= number < shape[0]:
            raise _out_of_range(number, shape[0])
        return _slice(x, number % shape[0], 1)._replace(shape=shape[1:])
    if len(shape) != 2 or numbers.dtype.kind == "u":  # otherwise the kernel checks them
        outside = numbers[(numbers < -shape[0]) | (numbers >= shape[0])]
        if outside.size:
            raise _out_of_range(outside[0], shape[0])
        numbers = numbers.astype(INT64) % max(shape[0], 1)
    if len(shape) == 1:
        return _items_of_vector(x, numbers)
    inner = math.prod(shape[1:-1])
    rows = numbers if len(shape) == 2 else (numbers[:, None] * inner + np.arange(inner)).ravel()
    return _gather(x, np.ascontiguousarray(rows, INT64), (len(numbers), *shape[1:]))


def _is_whole_axis(key: object) -> bool:
    return key is ... or (type(key) is slice and key == slice(None))


def _out_of_range(number: int, length: int) -> IndexError:
    return IndexError(f"row {number} is out of range for length {length}")


def _slice(x: Parts, start: int, count: int) -> Parts:
    offsets, indices, values, shape = x
    inner = math.prod(shape[1:-1])
    offsets = offsets[start * inner : (start + count) * inner + 1]
    begin, end = offsets.item(0), offsets.item(-1)
    if not 0 <= begin <= end <= len(indices):
        raise ValueError(BAD_OFFSETS)
    values = None if values is None else values[begin:end]
    return fitted(offsets - begin if begin else offsets, indices[begin:end], values, (count, *shape[1:]))


def _gather(x: Parts, rows: Array, shape: tuple[int, ...]) -> Parts:
    begins, offsets = empty(len(rows), INT64), empty(len(rows) + 1, INT64)
    sound, longest = kernels.locate_rows(readonly(x.offsets), len(x.indices), readonly(rows), begins, offsets)
    if sound < len(rows):
        length = len(x.offsets) - 1
        if -length <= rows[sound] < length:
            raise ValueError(BAD_OFFSETS)
        raise _out_of_range(rows[sound], length)
    entries = offsets.item(-1)
    if longest == 1 and entries == len(rows):  # as for a column of single ids
        return fitted(offsets, x.indices.take(begins), take(x.values, begins), shape)

    def copy(old: Array) -> Array:
        new = empty(entries, old.dtype)
        bounds = cuts(len(rows), 2 * new.nbytes + _COST_PER_ROW * len(rows), None, offsets)
        source = readonly(old.view(np.uint8))
        each(kernels.copy_rows, bounds, None, offsets, begins, source, old.itemsize, new.view(np.uint8))
        return new

    if is_text(x.values):
        values = take(x.values, np.repeat(begins - offsets[:-1], np.diff(offsets)) + np.arange(entries))
    else:
        values = None if x.values is None else copy(x.values)
    return fitted(offsets, copy(x.indices), values, shape)


def _slice_of_vector(x: Parts, chosen: range) -> Parts:
    places, rest = np.divmod(x.indices.astype(INT64) - chosen.start, chosen.step)
    kept = np.flatnonzero((rest == 0) & (places >= 0) & (places < len(chosen)))
    return converted([0, len(kept)], places[kept], take(x.values, kept), (len(chosen),))


def _items_of_vector(x: Parts, numbers: Array) -> Parts:
    order = np.argsort(x.indices, kind="stable")
    begins, ends = (x.indices[order].searchsorted(numbers, side) for side in ("left", "right"))
    places = np.repeat(np.arange(len(numbers)), ends - begins)
    kept = order[(ends - np.cumsum(ends - begins))[places] + np.arange(len(places))]
    return converted([0, len(kept)], places, take(x.values, kept), (len(numbers),))


def join(tensors: list[Parts], threads: int | None) -> Parts:
    """The tensors one after another."""
    inner = tensors[0].shape[1:]
    for number, x in enumerate(tensors):
        if x.shape[1:] != inner:
            raise ValueError(
                f"shapes may differ only in their first axis, but tensor 0 has {tensors[0].shape} and tensor "
                f"{number} has {x.shape}; give all the same num_features or num_buckets"
            )
    firsts = [0, *accumulate(x.shape[0] for x in tensors)]
    begins = [0, *accumulate(len(x.indices) for x in tensors)]
    shape = firsts[-1], *inner
    rows_each = math.prod(inner[:-1])
    dtype = index_dtype(math.prod(shape[:-1]), shape[-1], begins[-1])
    offsets, indices = empty(math.prod(shape[:-1]) + 1, dtype), empty(begins[-1], dtype)
    typed = [x for x in tensors if len(x.indices)] or tensors[:1]  # no entries, no say in the type
    values = _room_for([x.values for x in typed], begins[-1])
    numeric = isinstance(values, np.ndarray)

    def copy(start: int, stop: int) -> None:
        for number in range(start, stop):
            old_offsets, old_indices, old_values, _ = tensors[number]
            entries = slice(begins[number], begins[number + 1])
            indices[entries] = old_indices
            if inner:
                rows = slice(firsts[number] * rows_each, firsts[number + 1] * rows_each)
                np.add(old_offsets[:-1], entries.start, offsets[rows], dtype=dtype)
            else:
                indices[entries] += firsts[number]
            if numeric and len(old_indices):
                values[entries] = 1 if old_values is None else old_values

    # Copies of small tensors hold the GIL, so threads would only get in each other's way.
    cost = 4 * indices.nbytes if begins[-1] > 16384 * len(tensors) else 0
    each(copy, cuts(len(tensors), cost, threads), threads)
    offsets[0], offsets[-1] = 0, begins[-1]
    return Parts(offsets, indices, values, shape)


def _room_for(all_values: list[Values], entries: int) -> Values:
    """An array to fill with these values, or if they are text, the text already joined."""
    given = [values for values in all_values if values is not None]
    if not given:
        return None
    if not any(map(is_text, given)):
        return empty(entries, np.result_type(*{values.dtype for values in given}))
    if not all(map(is_text, all_values)):
        raise BadType("tensors of text cannot be joined with tensors of numbers or ids")
    kinds = {values.type for values in given}
    wide = pa.large_string() if all(str(kind).endswith("string") for kind in kinds) else pa.large_binary()
    return joined_text([as_values(values) for values in given], wide if len(kinds) > 1 else kinds.pop())
