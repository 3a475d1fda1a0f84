"""A pack of many batches as a few arrays, and back.

Handing an array to TensorFlow costs much the same at any size, and so does each op of a graph. So Python lays
a pack's tensors of one type in one array, batch after batch, and the graph cuts out a batch's with one op.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from sparsefeed.kernels.tensors import batch_layouts as kernels
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, INT64, empty, readonly
from sparsefeed.sparse.checks import check_size
from sparsefeed.sparse.container import Sparse, canonical
from sparsefeed.sparse.exports import padded_weights
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.outputs import AnyOutput, Ids, Numbers, WeightedIds
from sparsefeed.spec.steps import Steps

_ALIGNED = 16  # TensorFlow copies a slice unless it starts and ends at a multiple of 64 bytes


class _Type(NamedTuple):
    dtype: np.dtype
    item: tuple[int, ...] = ()  # the shape without its first axis


class _Part(NamedTuple):
    """A tensor of each batch. `write(places, out)` puts each one's items at its place."""

    type: _Type
    counts: Array
    write: Callable[[Array, Array], None]


def pack(batches: Batch, size: int, padded: bool) -> list[Array]:
    """A table with a row for each batch of `size` rows, and then a flat array for each type.

    For each array, a row has the batch's start and size, and the counts of its tensors and of spare items.
    """
    bounds = np.append(np.arange(0, len(batches), size), len(batches))
    columns, arrays = [], []
    for kind, numbered in _by_type(_parts(batches, bounds, padded)).items():
        used = np.array([part.counts for part in numbered.values()], INT64)
        counts = np.vstack([used, _ALIGNED - used.sum(axis=0) % _ALIGNED])
        places = counts.T.cumsum().reshape(counts.T.shape).T - counts
        numbers = math.prod(kind.item)
        out = empty(int(counts.sum()) * numbers, kind.dtype)
        for part, own in zip(numbered.values(), np.ascontiguousarray(places), strict=False):
            part.write(own, out)
        columns += [places[:1] * numbers, counts.sum(axis=0, keepdims=True) * numbers, counts]
        arrays.append(out)
    return [np.concatenate(columns).T, *arrays]


def unpack(packs: tf.data.Dataset, blank: Batch, padded: bool) -> tf.data.Dataset:
    """The batches of a dataset of packs. `blank` is a batch of the same spec without rows."""
    types = _by_type(_parts(blank, np.zeros(1, INT64), padded))
    for name, output in blank.outputs.items():
        if isinstance(output, Steps) or (padded and isinstance(output, Ids)):
            blank.weights_name(name)  # which refuses one that is taken

    def each_row(table: tf.Tensor, *arrays: tf.Tensor) -> tf.data.Dataset:
        rows = tf.data.Dataset.from_tensor_slices(table)
        return tf.data.Dataset.zip(rows, tf.data.Dataset.from_tensors(arrays).repeat())

    @tf.autograph.experimental.do_not_convert
    def batch(row: tf.Tensor, arrays: tuple[tf.Tensor, ...]) -> dict | tuple:
        cuts = iter(tf.split(row, [count for own in types.values() for count in (1, 1, len(own) + 1)]))
        tensors: dict[int, tf.Tensor] = {}
        for array, (kind, numbers) in zip(arrays, types.items(), strict=True):
            items = tf.reshape(tf.slice(array, next(cuts), next(cuts)), [-1, *kind.item])
            for number, tensor in zip(numbers, tf.split(items, next(cuts)), strict=False):
                tensor.set_shape([None, *kind.item])
                tensors[number] = tensor
        parts = map(tensors.get, sorted(tensors))
        features: dict[str, tf.Tensor] = {}
        for name, output in blank.outputs.items():
            features |= _feature(name, output, padded, parts)
        return features if blank.labels is None else (features, *parts)

    return packs.flat_map(each_row).map(batch)


def longest_rows(x: Sparse, bounds: Array) -> Array:
    longest = np.empty(len(bounds) - 1, INT64)
    kernels.find_longest(readonly(x.offsets), bounds, longest)
    return longest


def _by_type(parts: Iterator[_Part]) -> dict[_Type, dict[int, _Part]]:
    found: dict[_Type, dict[int, _Part]] = {}
    for number, part in enumerate(parts):
        found.setdefault(part.type, {})[number] = part
    return found


def _parts(batches: Batch, bounds: Array, padded: bool) -> Iterator[_Part]:
    """Ids give three: their shape, and their coordinates and values or their padded ids and weights."""
    for name, x in batches.features.items():
        output = batches.outputs[name]
        if not isinstance(output, Ids):
            for grid in output.to_padded(x, None, 0, "right"):
                if grid is not None:
                    yield _items(grid, bounds, _Type(grid.dtype, grid.shape[1:]))
            continue
        sparse_width = output.width if isinstance(output, WeightedIds) else None
        fixed_width = output.length if padded else sparse_width
        shapes = np.empty((len(bounds) - 1, 2), INT64)
        shapes[:, 0] = np.diff(bounds)
        shapes[:, 1] = fixed_width or longest_rows(x, bounds)
        yield _items(shapes.ravel(), 2 * np.arange(len(bounds)), _Type(INT64))
        yield from _padded(x, bounds, shapes) if padded else _sparse(x, bounds)
    for numbers in batches.labels, batches.weights:
        if numbers is not None:
            yield _items(numbers.astype(FLOAT32), bounds, _Type(FLOAT32, numbers.shape[1:]))


def _items(items: Array, bounds: Array, kind: _Type) -> _Part:
    numbers = math.prod(kind.item)

    def write(places: Array, out: Array) -> None:
        kernels.place_items(readonly(items.ravel()), bounds * numbers, places * numbers, out)

    return _Part(kind, bounds[1:] - bounds[:-1], write)


def _sparse(x: Sparse, bounds: Array) -> list[_Part]:
    are_ids = x.values is None
    x = x if are_ids else canonical(x, threads=1)
    entries = x.offsets[bounds].astype(INT64)
    if are_ids:
        values = _items(x.indices, entries, _Type(INT64))
    else:
        values = _items(x.values, entries, _Type(x.values.dtype))
    given = readonly(x.offsets), readonly(x.indices), np.array(x.shape, INT64), are_ids, bounds
    write = functools.partial(kernels.place_coordinates, *given)
    return [_Part(_Type(INT64, (2,)), values.counts, write), values]


def _padded(x: Sparse, bounds: Array, shapes: Array) -> Iterator[_Part]:
    weights = padded_weights(x.values)
    widths = shapes[:, 1].copy()
    counts = shapes[:, 0] * widths
    remedy = "give the feature a max_length, or lower batch_size"
    check_size("padded ids and weights", (int(counts.sum()),), x.indices.itemsize + weights.itemsize, remedy)
    for items in x.indices, weights:
        items = items if len(items) else np.zeros(1, items.dtype)  # the kernel reads one
        write = functools.partial(kernels.place_padded, readonly(x.offsets), readonly(items), widths, bounds)
        yield _Part(_Type(items.dtype), counts, write)


def _feature(name: str, output: AnyOutput, padded: bool, parts: Iterator[tf.Tensor]) -> dict[str, tf.Tensor]:
    if isinstance(output, Numbers):
        return {name: next(parts)}
    if not isinstance(output, Ids):
        return {name: next(parts), f"{name}_weights": next(parts)}
    shape, first, second = next(parts), next(parts), next(parts)
    shape.set_shape([2])
    if padded:
        shape = [-1, output.length] if output.length else shape
        return {name: tf.reshape(first, shape), f"{name}_weights": tf.reshape(second, shape)}
    size = [shape[0], output.width] if isinstance(output, WeightedIds) else shape  # a known width stays known
    return {name: tf.SparseTensor(first, second, size)}
