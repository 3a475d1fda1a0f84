"""A run of many batches as a few arrays, and back.

Converting an array and handing it to TensorFlow costs much the same at any size. So Python does both once for
a whole run, and the graph cuts out each batch.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sparsefeed.kernels.compile import Array
from sparsefeed.sparse.container import Sparse, canonical
from sparsefeed.spec.batch import Batch


class _Part(NamedTuple):
    """Batch `i` is `array[bounds[i]:bounds[i + 1], :widths[i]]`."""

    array: Array
    bounds: Array
    widths: Array | None = None


def pack(run: Batch, size: int, padded: bool) -> list[Array]:
    """A table with a row of `tf.slice`'s arguments for each batch of `size` rows, and then the arrays."""
    bounds = np.append(np.arange(0, len(run), size), len(run))
    parts = list(_parts(run, bounds, padded))
    zeros = np.zeros(len(bounds) - 1, np.int64)
    columns: list[Array] = []
    for array, edges, widths in parts:
        starts, counts = edges[:-1], edges[1:] - edges[:-1]
        widths = zeros - 1 if widths is None else widths  # -1 takes all
        columns += [starts, counts] if array.ndim == 1 else [starts, zeros, counts, widths]
    return [np.array(columns, np.int64).T, *(part.array for part in parts)]


def unpack(runs: Any, blank: Batch, padded: bool) -> Any:
    """The batches of a dataset of packed runs. `blank` is a batch of the same spec without rows."""
    blanks = [part.array for part in _parts(blank, np.zeros(1, np.int64), padded)]

    def each_row(table: tf.Tensor, *arrays: tf.Tensor) -> Any:
        rows, again = tf.data.Dataset.from_tensor_slices(table), tf.data.Dataset.from_tensors(arrays).repeat()
        return tf.data.Dataset.zip(rows, again)

    def batch(row: tf.Tensor, arrays: tuple[tf.Tensor, ...]) -> Any:
        arguments, cut = tf.split(row, [x.ndim for x in blanks for _ in range(2)]), []
        for array, start, size, like in zip(arrays, arguments[::2], arguments[1::2], blanks, strict=True):
            cut.append(tf.slice(array, start, size))
            cut[-1].set_shape([length or None for length in like.shape])
        parts = iter(cut)
        if padded:
            features = {name: next(parts) for name in blank.to_padded()}
        else:
            features = {name: _tensor(x, parts) for name, x in blank.features.items()}
        return features if blank.labels is None else (features, *parts)

    return runs.flat_map(each_row).map(batch)


def _parts(run: Batch, bounds: Array, padded: bool) -> Iterator[_Part]:
    inputs = run.to_padded() if padded else {}
    for name, x in run.features.items():
        if not isinstance(x, Sparse):
            yield _Part(x[:, None], bounds)
        elif padded:
            widths = None if run._layout.lengths[name] else _longest(x, bounds)
            yield from (_Part(inputs[key], bounds, widths) for key in (name, f"{name}_weights"))
        else:
            yield from _triple(x, bounds)
    yield from (_Part(x.astype(np.float32), bounds) for x in (run.labels, run.weights) if x is not None)


def _longest(x: Sparse, bounds: Array) -> Array:
    return np.maximum.reduceat(x.offsets[1:] - x.offsets[:-1], bounds[:-1])


def _triple(x: Sparse, bounds: Array) -> list[_Part]:
    if x.values is None:
        (indices, values, _), widths = x.to_id_coo(threads=1), _longest(x, bounds)
    else:
        x = canonical(x, threads=1)
        (indices, values, _), widths = x.to_coo(threads=1), np.full(len(bounds) - 1, x.shape[1])
    entries, shapes = x.offsets[bounds], np.column_stack([bounds[1:] - bounds[:-1], widths]).ravel()
    indices[:, 0] -= bounds[:-1].repeat(entries[1:] - entries[:-1])  # each batch counts its own rows
    return [_Part(indices, entries), _Part(values, entries), _Part(shapes, 2 * np.arange(len(bounds)))]


def _tensor(blank: Any, parts: Iterator[tf.Tensor]) -> Any:
    if not isinstance(blank, Sparse):
        return next(parts)
    indices, values, shape = next(parts), next(parts), next(parts)
    shape.set_shape([2])
    size = shape if blank.values is None else [shape[0], blank.shape[1]]  # a known width stays known
    return tf.SparseTensor(indices, values, size)
