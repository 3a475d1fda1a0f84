"""All that `fit`, scikit-learn and Spark know of learning."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import pyarrow as pa

from sparsefeed.spec.engine.rows import Rows

Seen = TypeVar("Seen")
GoThrough = Callable[[Callable[[Seen], None]], None]  # hands all that is read of a column to a function


class Learner(Generic[Seen]):
    """Learns some of a feature's options in one pass.

    What it has seen is a table of tallies: a binary `key` and an int64 `count`. Tallies merge by adding the
    counts of equal keys, which is exact, so no order of threads or machines can change the result.
    """

    # Of the merged tallies, `finish` needs only these. A cluster leaves the others where they are.
    min_count: int | None = None
    max_size: int | None = None  # by falling count, then by key
    is_bounded = False  # whether merging tallies makes them no larger, so that a cluster should do that

    def read(self, rows: Rows) -> Seen:
        """It may refuse rows, and must leave no trace: if any feature refuses, fewer rows are tried."""
        raise NotImplementedError

    def add(self, seen: Seen) -> None:
        """Take in what was read, perhaps by a feature that shares this one. Any thread may call it."""
        raise NotImplementedError

    def tallies(self) -> pa.Table:
        raise NotImplementedError

    def merge(self, tallies: pa.Table) -> None:
        """Take in the tallies of other learners, among which a key may repeat."""
        raise NotImplementedError

    def finish(self, threads: int | None) -> Mapping[str, object]:
        """The options that were learned. Without any rows, they are a stand-in that lets the spec run."""
        raise NotImplementedError

    def learn_alone(self, go_through: GoThrough[Seen]) -> Mapping[str, object]:
        """As `add` and `finish`, on one thread, for a column in memory, which can be read more than once."""
        go_through(self.add)
        return self.finish(1)
