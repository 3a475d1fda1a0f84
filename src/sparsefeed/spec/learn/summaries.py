"""What the learners of numbers share."""

import io
import threading
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers, arrow_texts
from sparsefeed.errors import ParseError
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.learn.learner import Learner


class Summary(Learner[Array]):
    """All that it has seen is in a few arrays of a bounded size, which travel as the key of one tally."""

    is_bounded = True

    def __init__(self, column: str, numbers: Callable[[Rows], Array]) -> None:
        self.column = column
        self.numbers = numbers
        self.lock = threading.Lock()

    def read(self, rows: Rows) -> Array:
        return self.numbers(rows)

    def arrays(self) -> Sequence[Array]:
        raise NotImplementedError

    def absorb(self, arrays: Sequence[Array]) -> None:
        """Take in those of another. The result must depend only on the numbers that all have seen."""
        raise NotImplementedError

    def tallies(self) -> pa.Table:
        file = io.BytesIO()
        np.savez(file, *self.arrays())
        key = arrow_texts(np.array([0, file.tell()], np.int64), file.getvalue(), binary=True)
        return pa.table([key, arrow_numbers(np.ones(1, np.int64))], ["key", "count"])

    def merge(self, tallies: pa.Table) -> None:
        for key, count in zip(tallies["key"], tallies["count"].to_pylist(), strict=True):
            arrays = list(np.load(io.BytesIO(key.as_py())).values())
            for _ in range(count):
                self.absorb(arrays)


def no_numbers(column: str, place: str = "") -> ParseError:
    reason = f"there is no finite number{place} to learn from; check the source and " + option("missing")
    return ParseError(reason + ", or leave the feature out", column=column)
