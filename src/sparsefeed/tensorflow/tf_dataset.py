"""A table as a `tf.data.Dataset`."""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from sparsefeed.arguments import check_integer
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.outputs import Ids
from sparsefeed.spec.spec import Spec
from sparsefeed.spec.training import Feed
from sparsefeed.tensorflow.iterators import Arrays, from_passes
from sparsefeed.tensorflow.packing import longest_rows, pack, unpack

_PACK_ROWS = 1 << 15
_PACK_CELLS = 1 << 21


def dataset(
    spec: Spec, source: object, batch_size: int, *, padded: bool = False, **options: object
) -> tf.data.Dataset:
    """Batches of `(features, labels, weights)`, less the parts that the spec has no column for.

    Numbers are `[rows, 1]`. Ids come as from `to_id_tensor`, and key-value cells as from `to_sparse_tensor`.
    With `padded`, the features are those of `Batch.to_padded`, which Keras 3 takes. `options`, such as
    `shard`, go to `Spec.scan`. Each pass reads the source anew. NaN and a missing label are errors.

    >>> spec = sf.Spec({"tags": sf.Hashed(100, "|"), "age": sf.Numeric()}, label="y")
    >>> table = {"tags": ["a|b", "c", ""], "age": [31, 45, 28], "y": [0, 1, 0]}
    >>> [features["tags"].dense_shape.numpy().tolist() for features, _ in dataset(spec, table, 2)]
    [[2, 2], [1, 0]]
    """
    feed = Feed(spec, source)
    size = check_integer("batch_size", batch_size)
    pack_rows = size if spec.group else size * max(1, _PACK_ROWS // size)  # `scan` knows where groups end

    def read() -> Iterator[Arrays]:
        with contextlib.closing(feed.batches(pack_rows, **options)) as batches:
            for rows in batches:
                step = len(rows) if spec.group else size
                for some in _small_when_padded(rows, step) if padded else [rows]:
                    yield pack(some, step, padded)

    # The first pack is read here, where a fault keeps its type. A pipe gives it only once, so it is kept.
    rest = read()
    first = list(itertools.islice(rest, 1))
    has_rows = bool(first)
    begun = [itertools.chain(first, rest)]

    def again() -> Iterator[Arrays]:
        is_spent = has_rows
        for arrays in read():
            is_spent = False
            yield arrays
        if is_spent:
            raise ValueError("the source has no rows left; pass files or a table, or add .cache()")

    blank = feed.no_rows()
    packs = from_passes(lambda: begun.pop() if begun else again(), pack(blank, size, padded))
    return unpack(packs, blank, padded)


def _small_when_padded(rows: Batch, size: int) -> Iterator[Batch]:
    """Halves the rows of a pack until one long row no longer widens too many others."""
    bounds = np.array([0, len(rows)])
    longest = max((longest_rows(x, bounds)[0] for x in rows.of_output(Ids).values()), default=0)
    if len(rows) <= size or len(rows) * longest <= _PACK_CELLS:
        yield rows
        return
    middle = max(1, len(rows) // size // 2) * size
    for half in rows[:middle], rows[middle:]:
        yield from _small_when_padded(half, size)
