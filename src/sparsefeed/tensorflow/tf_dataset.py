"""A table as a `tf.data.Dataset`."""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from sparsefeed.arguments import check_integer
from sparsefeed.io.progress import Progress
from sparsefeed.io.splits import shard_portion
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.threads import thread_count
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.outputs import Ids
from sparsefeed.spec.spec import Spec
from sparsefeed.spec.training.dealing import Reader
from sparsefeed.spec.training.feed import Feed, own_batches
from sparsefeed.spec.training.rounds import Epoch, Position
from sparsefeed.tables.detection import with_format
from sparsefeed.tensorflow.iterators import Arrays, from_passes
from sparsefeed.tensorflow.packing import longest_rows, pack, unpack

_PACK_ROWS = 1 << 15
_PACK_CELLS = 1 << 21


def dataset(
    spec: Spec,
    source: object,
    batch_size: int,
    *,
    padded: bool = False,
    shuffle_buffer: int = 0,
    seed: int = 0,
    shard: tuple[int, int] = (0, 1),
    format: str | None = None,
    on_error: str = "raise",
    threads: int | None = None,
    progress: Progress = False,
) -> tf.data.Dataset:
    """Batches of `(features, labels, weights)`, less the parts that the spec has no column for.

    Numbers are `[rows, 1]`. Ids come as from `to_id_tensor`, and key-value cells as from `to_sparse_tensor`.
    With `padded`, the features are those of `Batch.to_padded`, which Keras 3 takes. Each pass reads the
    source anew, with a `shuffle_buffer` in another order. The other options are those of `Spec.scan`.

    >>> spec = sf.Spec({"tags": sf.Hashed(100, "|"), "age": sf.Numeric()}, label="y")
    >>> table = {"tags": ["a|b", "c", ""], "age": [31, 45, 28], "y": [0, 1, 0]}
    >>> [features["tags"].dense_shape.numpy().tolist() for features, _ in dataset(spec, table, 2)]
    [[2, 2], [1, 0]]
    """
    size = check_integer("batch_size", batch_size)
    feed = Feed(spec, with_format(source, format), size, shuffle_buffer, seed, on_error)
    shard_portion(shard)
    epochs = itertools.count()

    def packed(rows: Batch, bounds: Array) -> list[Arrays]:
        if spec.group:  # then batches differ in size
            return [
                pack(rows[start:stop], stop - start, padded) for start, stop in itertools.pairwise(bounds)
            ]
        return [pack(some, size, padded) for some in (_small_when_padded(rows, size) if padded else [rows])]

    def read() -> Iterator[Arrays]:
        reader = Reader(*shard)
        is_alone = reader.ranks == 1  # others may have begun more passes, or fewer
        epoch = Epoch(
            feed,
            reader,
            next(epochs),
            thread_count(threads),
            in_step=is_alone,
            least_batches=max(1, _PACK_ROWS // size),
            progress=progress,
        )
        with contextlib.closing(own_batches(epoch, Position())) as packs:
            for rows, bounds, _ in packs:
                yield from packed(rows, bounds)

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

    blank = feed.plan.no_rows()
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
