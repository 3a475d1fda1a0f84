"""An array that grows piece by piece, in little more memory than it finally needs."""

import numpy as np
import pyarrow as pa

from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty

_ALLOWANCE = 1.25  # room that is never written costs no memory
_SEGMENT_ITEMS = 1 << 21


class Pile:
    """Pieces are copied into a segment that should hold them all. If it does not, others follow."""

    def __init__(self) -> None:
        self.size = 0
        self._segments: list[Array] = []
        self._used = 0  # of the last segment

    def add(self, piece: Array, share: float = 0, shift: int = 0, dtype: np.dtype | None = None) -> None:
        """Append `piece + shift`. `share` is how much of the input has come so far, or 0 if unknown."""
        dtype = piece.dtype if dtype is None else dtype
        last = self._segments[-1] if self._segments else None
        if last is None or self._used + len(piece) > len(last) or dtype.itemsize > last.itemsize:
            if last is not None:
                self._segments[-1] = last[: self._used]
            expected = (self.size + len(piece)) / share - self.size if share else _SEGMENT_ITEMS
            room = len(piece) if share == 1 else max(len(piece), int(expected * _ALLOWANCE))
            last, self._used = empty(room, dtype), 0
            self._segments.append(last)
        place = last[self._used : self._used + len(piece)]
        if shift:
            np.add(piece, shift, out=place, dtype=place.dtype)
        else:
            place[:] = piece
        self._used += len(piece)
        self.size += len(piece)

    def finish(self, dtype: np.dtype | None = None) -> Array:
        """The whole array, by default in the widest type of its pieces."""
        segments, self._segments = self._segments, []
        segments[-1] = segments[-1][: self._used]
        dtype = dtype or np.result_type(*{segment.dtype for segment in segments})
        if len(segments) == 1 and segments[0].dtype == dtype:
            return segments[0]
        whole, end = empty(self.size, dtype), self.size
        while segments:
            start = end - len(segments[-1])
            whole[start:end], end = segments.pop(), start
            if self.size > 4 * _SEGMENT_ITEMS:  # or the pool would hold everything twice
                pa.default_memory_pool().release_unused()
        return whole
