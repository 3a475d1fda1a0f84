"""A run of many batches as a few arrays, and back.

Handing an array to TensorFlow costs much the same at any size, and so does each op of a graph. So Python lays
a run's tensors of one type in one array, batch after batch, and the graph cuts a batch into them with one op.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sparsefeed.kernels.tensors.batch_layouts import (
    find_longest,
    place_coordinates,
    place_items,
    place_padded,
)
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, INT64, empty, readonly
from sparsefeed.runtime.row_blocks import MAX_BYTES, check_size
from sparsefeed.sparse.container import Sparse, canonical
from sparsefeed.spec.batch import Batch

_ALIGNED = 16  # TensorFlow copies a slice unless it starts and ends at a multiple of 64 bytes
_NO_WEIGHTS = readonly(np.empty(0, FLOAT32))


class _Type(NamedTuple):
    dtype: np.dtype
    item: tuple[int, ...] = ()  # the shape without its first axis


class _Part(NamedTuple):
    """A tensor of each batch. `write(places, out)` puts each one's items at its place."""

    type: _Type
    counts: Array
    write: Callable[[Array, Array], None]


def pack(run: Batch, size: int, padded: bool) -> list[Array]:
    """A table with a row for each batch of `size` rows, and then a flat array for each type.

    For each array, a row has the batch's start and size, and the counts of its tensors and of spare items.
    """
    bounds = np.append(np.arange(0, len(run), size), len(run))
    columns, arrays = [], []
    for kind, numbered in _by_type(list(_parts(run, bounds, padded))).items():
        counts = np.array([*(part.counts for part in numbered.values()), 0 * bounds[1:]], INT64)
        counts[-1] = _ALIGNED - counts.sum(axis=0) % _ALIGNED
        places = counts.T.cumsum().reshape(counts.T.shape).T - counts
        numbers = int(np.prod(kind.item))
        out = empty(int(counts.sum()) * numbers, kind.dtype)
        for part, own in zip(numbered.values(), np.ascontiguousarray(places), strict=False):
            part.write(own, out)
        columns += [places[:1] * numbers, counts.sum(axis=0, keepdims=True) * numbers, counts]
        arrays.append(out)
    return [np.concatenate(columns).T, *arrays]


def unpack(runs: Any, blank: Batch, padded: bool) -> Any:
    """The batches of a dataset of packed runs. `blank` is a batch of the same spec without rows."""
    types = _by_type(list(_parts(blank, np.zeros(1, INT64), padded)))
    if padded:
        blank.to_padded()  # which refuses names that clash

    def each_row(table: tf.Tensor, *arrays: tf.Tensor) -> Any:
        rows, again = tf.data.Dataset.from_tensor_slices(table), tf.data.Dataset.from_tensors(arrays).repeat()
        return tf.data.Dataset.zip(rows, again)

    @tf.autograph.experimental.do_not_convert
    def batch(row: tf.Tensor, arrays: tuple[tf.Tensor, ...]) -> Any:
        cuts = iter(tf.split(row, [count for own in types.values() for count in (1, 1, len(own) + 1)]))
        tensors: dict[int, tf.Tensor] = {}
        for array, (kind, numbers) in zip(arrays, types.items(), strict=True):
            items = tf.reshape(tf.slice(array, next(cuts), next(cuts)), [-1, *kind.item])
            for number, tensor in zip(numbers, tf.split(items, next(cuts)), strict=False):
                tensor.set_shape([None, *kind.item])
                tensors[number] = tensor
        parts = map(tensors.get, sorted(tensors))
        features: dict[str, Any] = {}
        for name, x in blank.features.items():
            features |= _feature(name, x, blank.outputs[name].length, padded, parts)
        return features if blank.labels is None else (features, *parts)

    return runs.flat_map(each_row).map(batch)


def longest_rows(x: Sparse, bounds: Array) -> Array:
    longest = np.empty(len(bounds) - 1, INT64)
    find_longest(readonly(x.offsets), bounds, longest)
    return longest


def _by_type(parts: list[_Part]) -> dict[_Type, dict[int, _Part]]:
    found: dict[_Type, dict[int, _Part]] = {}
    for number, part in enumerate(parts):
        found.setdefault(part.type, {})[number] = part
    return found


def _parts(run: Batch, bounds: Array, padded: bool) -> Iterator[_Part]:
    """A `Sparse` gives three: its shape, and its coordinates and values or its padded ids and weights."""
    rows, pairs = np.diff(bounds), 2 * np.arange(len(bounds))
    for name, x in run.features.items():
        if not isinstance(x, Sparse):
            yield _items(x, bounds, _Type(FLOAT32, (1,)))
            continue
        shapes = np.empty((len(rows), 2), INT64)
        fixed = run.outputs[name].length if padded else None if x.values is None else x.shape[1]
        shapes[:, 0], shapes[:, 1] = rows, fixed or longest_rows(x, bounds)
        yield _items(shapes.ravel(), pairs, _Type(INT64))
        yield from _padded(x, bounds, shapes) if padded else _sparse(x, bounds)
    for numbers in run.labels, run.weights:
        if numbers is not None:
            yield _items(numbers.astype(FLOAT32), bounds, _Type(FLOAT32))


def _items(items: Array, bounds: Array, kind: _Type) -> _Part:
    return _Part(kind, bounds[1:] - bounds[:-1], functools.partial(place_items, readonly(items), bounds))


def _sparse(x: Sparse, bounds: Array) -> list[_Part]:
    x = x if x.values is None else canonical(x, threads=1)
    entries = x.offsets[bounds].astype(INT64)
    if x.values is None:
        indices, values = x.indices[:0], _items(x.indices, entries, _Type(INT64))
    else:
        indices, values = x.indices, _items(x.values, entries, _Type(x.values.dtype))
    write = functools.partial(place_coordinates, readonly(x.offsets), readonly(indices), bounds)
    return [_Part(_Type(INT64, (2,)), values.counts, write), values]


def _padded(x: Sparse, bounds: Array, shapes: Array) -> Iterator[_Part]:
    weights = _NO_WEIGHTS if x.values is None else x.values
    weights = weights if weights.dtype.kind == "f" else weights.astype(FLOAT32)
    widths, counts = shapes[:, 1].copy(), shapes[:, 0] * shapes[:, 1]
    remedy = "give the feature a max_length, or lower batch_size"
    check_size(
        "padded ids and weights",
        (int(counts.sum()),),
        x.indices.itemsize + weights.itemsize,
        MAX_BYTES,
        remedy,
    )
    for items in x.indices, weights:
        write = functools.partial(place_padded, readonly(x.offsets), readonly(items), widths, bounds)
        yield _Part(_Type(items.dtype), counts, write)


def _feature(name: str, blank: Any, length: int | None, padded: bool, parts: Iterator[Any]) -> dict[str, Any]:
    if not isinstance(blank, Sparse):
        return {name: next(parts)}
    shape, first, second = next(parts), next(parts), next(parts)
    shape.set_shape([2])
    if padded:
        shape = [-1, length] if length else shape
        return {name: tf.reshape(first, shape), f"{name}_weights": tf.reshape(second, shape)}
    size = shape if blank.values is None else [shape[0], blank.shape[1]]  # a known width stays known
    return {name: tf.SparseTensor(first, second, size)}
