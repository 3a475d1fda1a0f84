"""A table as a `tf.data.Dataset`."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefeed.arguments import check_integer
from sparsefeed.errors import BadType, Skipped
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.spec import Spec
from sparsefeed.spec.training import refusing_nan
from sparsefeed.tensorflow.iterators import Arrays, from_passes
from sparsefeed.tensorflow.packing import longest_rows, pack, unpack

_RUN_ROWS, _RUN_CELLS = 1 << 15, 1 << 21


def dataset(spec: Spec, source: Any, batch_size: int, *, padded: bool = False, **options: Any) -> Any:
    """Batches of `(features, labels, weights)`, less the parts that the spec has no column for.

    Numbers are `[rows, 1]`. Ids come as from `to_id_tensor`, and key-value cells as from `to_sparse_tensor`.
    With `padded`, the features are those of `Batch.to_padded`, which Keras 3 takes. `options`, such as
    `shard`, go to `Spec.scan`. Each pass reads the source anew. NaN and a missing label are errors.

    >>> spec = sf.Spec({"tags": sf.Hashed(100, "|"), "age": sf.Numeric()}, label="y")
    >>> table = {"tags": ["a|b", "c", ""], "age": [31, 45, 28], "y": [0, 1, 0]}
    >>> [features["tags"].dense_shape.numpy().tolist() for features, _ in dataset(spec, table, 2)]
    [[2, 2], [1, 0]]
    """
    if not isinstance(spec, Spec):
        raise BadType(f"spec must be a Spec, got {type(spec).__name__}")

    size = check_integer("batch_size", batch_size)
    run_size = size if spec.group else size * max(1, _RUN_ROWS // size)  # `scan` knows where groups end

    def read() -> Iterator[Arrays]:
        skipped = Skipped()
        with contextlib.closing(refusing_nan(spec).scan(source, run_size, **options)) as runs:
            for run in runs:
                _check(spec, run)
                skipped.add(run.skipped.count, run.skipped.errors)
                step = len(run) if spec.group else size
                for part in _small_when_padded(run, step) if padded else [run]:
                    yield pack(part, max(step, 1), padded)
        if skipped:
            warnings.warn(
                f"bad rows skipped: {skipped.count:,}. The first: {skipped.errors[0]}", stacklevel=2
            )

    # The first run is read here, where a fault keeps its type. A pipe gives it only once, so it is kept.
    rest = read()
    first = list(itertools.islice(rest, 1))
    begun, has_rows = [itertools.chain(first, rest)], bool(first)

    def again() -> Iterator[Arrays]:
        is_spent = has_rows
        for arrays in read():
            is_spent = False
            yield arrays
        if is_spent:
            raise ValueError("the source has no rows left; pass files or a table, or add .cache()")

    blank = spec.transform({column: [] for column in (*spec._plan.required, *spec._plan.optional)})
    runs = from_passes(lambda: begun.pop() if begun else again(), pack(blank, size, padded))
    return unpack(runs, blank, padded)


def _check(spec: Spec, batch: Batch) -> None:
    if batch.labels is None and spec.label is not None:
        raise ValueError(
            f"the source has no column {spec.label!r}; to predict, use spec.scan and each batch's to_padded"
        )


def _small_when_padded(run: Batch, size: int) -> Iterator[Batch]:
    """Halves a run until one long row no longer widens too many others."""
    lengths = (
        longest_rows(x, np.array([0, len(run)]))[0] for x in run.features.values() if isinstance(x, Sparse)
    )
    if len(run) <= size or len(run) * max(lengths, default=0) <= _RUN_CELLS:
        yield run
        return
    middle = max(1, len(run) // size // 2) * size
    for half in run[:middle], run[middle:]:
        yield from _small_when_padded(half, size)
