"""Where batches end in rows that come piece by piece."""

from collections.abc import Iterator

import numpy as np

from sparsefeed.files.libsvm_data import group_starts
from sparsefeed.kernels.compile import Array


class BatchEnds:
    """A batch has `size` rows, or runs on to the end of its last group. It ends when the next row is seen."""

    def __init__(self, size: int) -> None:
        self._size, self._held = size, 0
        self._last_qid: Array | None = None

    def cut(self, rows: int, qid: Array | None) -> Iterator[tuple[int, int]]:
        """The next piece as stretches of rows, perhaps empty. Each but the last ends a batch."""
        allowed = None
        if qid is not None and rows:
            allowed, self._last_qid = np.append(group_starts(qid, self._last_qid), rows), qid[-1:]
        start = 0
        while True:
            stop = min(start + max(0, self._size - self._held), rows)
            if allowed is not None:
                stop = int(allowed[allowed.searchsorted(stop)])
            yield start, stop
            if stop == rows:
                self._held += stop - start
                return
            start, self._held = stop, 0
