"""A table as a `tf.data.Dataset`."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from sparsefeed.kernels.compile import Array
from sparsefeed.sparse.container import Sparse, canonical
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.spec import Spec


def dataset(spec: Spec, source: Any, batch_size: int, *, padded: bool = False, **options: Any) -> Any:
    """Batches of `(features, labels)`, or of `(features, labels, weights)` if the spec has a weight.

    Numbers are `[rows, 1]`. Ids come as from `to_id_tensor`, and key-value cells as from `to_sparse_tensor`.
    With `padded`, the features are those of `Batch.to_padded`, which Keras 3 takes. `options`, such as
    `shard`, go to `Spec.scan`. Each pass reads the source anew. NaN and a missing label are errors.

    >>> spec = sf.Spec({"tags": sf.Hashed(100, "|"), "age": sf.Numeric()}, label="y")
    >>> table = {"tags": ["a|b", "c", ""], "age": [31, 45, 28], "y": [0, 1, 0]}
    >>> [features["tags"].dense_shape.numpy().tolist() for features, _ in dataset(spec, table, 2)]
    [[2, 2], [1, 0]]
    """
    if not isinstance(spec, Spec):
        raise TypeError(f"spec must be a Spec, got {type(spec).__name__}")
    if spec.label is None:
        raise ValueError("a dataset needs labels; name their column with Spec(label=...), or use spec.scan")

    def read() -> Iterator[Any]:
        with contextlib.closing(spec.scan(source, batch_size, **options)) as batches:
            for batch in batches:
                _check(spec, batch)
                targets = (x.astype(np.float32) for x in (batch.labels, batch.weights) if x is not None)
                yield _arrays(batch, padded), *targets

    # The first batch is read here, where a fault keeps its type. A pipe gives it only once, so it is kept.
    rest = read()
    first = list(itertools.islice(rest, 1))
    begun, has_rows = [itertools.chain(first, rest)], bool(first)

    def generate() -> Iterator[Any]:
        is_spent = has_rows
        for element in begun.pop() if begun else read():
            is_spent = False
            yield element
        if is_spent:
            raise ValueError("the source has no rows left; pass files or a table, or add .cache()")

    # Plain arrays leave a generator much faster than sparse tensors, which the graph then puts together.
    blank = spec.transform([])
    targets = [tf.TensorSpec([None], tf.float32)] * (1 + (spec.weight is not None))
    signature = tf.nest.map_structure(_signature, _arrays(blank, padded)), *targets
    arrays = tf.data.Dataset.from_generator(generate, output_signature=signature)
    if padded:
        return arrays
    return arrays.map(lambda parts, *targets: (_tensors(parts, blank), *targets))


def _check(spec: Spec, batch: Batch) -> None:
    if batch.labels is None:
        raise ValueError(f"the source has no column {spec.label!r}; for rows without labels, use spec.scan")
    for name, x in batch.features.items():
        values = x.values if isinstance(x, Sparse) else x
        if values is not None and np.isnan(values).any():
            remedy = (
                "take it out, as fill_missing is only for Numeric"
                if isinstance(x, Sparse)
                else "give it fill_missing"
            )
            raise ValueError(f"feature {name!r} has NaN, which would spread through the model; {remedy}")


def _arrays(batch: Batch, padded: bool) -> dict[str, Any]:
    if padded:
        return batch.to_padded()
    return {name: _triple(x) if isinstance(x, Sparse) else x[:, None] for name, x in batch.features.items()}


def _triple(x: Sparse) -> tuple[Array, Array, Array]:
    return x.to_id_coo(threads=1) if x.values is None else canonical(x, threads=1).to_coo(threads=1)


def _signature(blank: Array) -> tf.TensorSpec:
    """An axis that is empty when there are no rows may have any size."""
    return tf.TensorSpec([size or None for size in blank.shape], blank.dtype)


def _tensors(parts: dict[str, Any], blank: Batch) -> dict[str, Any]:
    tensors = dict(parts)
    for name, x in blank.features.items():
        if isinstance(x, Sparse):
            indices, values, shape = parts[name]
            size = shape if x.values is None else [shape[0], x.shape[1]]  # a known width stays known
            tensors[name] = tf.SparseTensor(indices, values, size)
    return tensors
