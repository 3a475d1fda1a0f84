"""An array that grows block by block, in little more memory than it finally needs."""

import functools

import numpy as np
import pyarrow as pa

from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty
from sparsefeed.runtime.threads import Chore

_ALLOWANCE = 1.25  # room that is never written costs no memory
_SEGMENT_ITEMS = 1 << 21
_CHORE_BYTES = 1 << 15  # copying less takes no longer than handing it to a thread


class Pile:
    """Blocks are copied into a segment that should hold them all. If it does not, others follow.

    The threads that made the blocks also do the copying, so a block must not change once it is added.
    """

    def __init__(self) -> None:
        self.size = 0
        self._segments: list[Array] = []
        self._used = 0  # of the last segment
        self._copies: list[Chore[None]] = []

    def add(self, block: Array, share: float = 0, shift: int = 0, dtype: np.dtype | None = None) -> None:
        """Append `block + shift`. `share` is how much of the input has come so far, or 0 if unknown."""
        dtype = block.dtype if dtype is None else dtype
        last = self._segments[-1] if self._segments else None
        if last is None or self._used + len(block) > len(last) or dtype.itemsize > last.itemsize:
            if last is not None:
                self._segments[-1] = last[: self._used]
            expected = (self.size + len(block)) / share - self.size if share else _SEGMENT_ITEMS
            room = len(block) if share == 1 else max(len(block), int(expected * _ALLOWANCE))
            self._segments.append(empty(room, dtype))
            self._used = 0
        place = self._segments[-1][self._used : self._used + len(block)]
        if place.nbytes < _CHORE_BYTES:
            _copy(block, shift, place)
        else:
            self._copies.append(Chore(functools.partial(_copy, block, shift, place)))
        self._used += len(block)
        self.size += len(block)

    def finish(self, dtype: np.dtype | None = None) -> Array:
        """The whole array, by default in the widest type of its blocks."""
        while self._copies:
            self._copies.pop().result()
        segments, self._segments = self._segments, []
        segments[-1] = segments[-1][: self._used]
        dtype = dtype or np.result_type(*{segment.dtype for segment in segments})
        if len(segments) == 1 and segments[0].dtype == dtype:
            return segments[0]
        whole = empty(self.size, dtype)
        end = self.size
        while segments:
            start = end - len(segments[-1])
            whole[start:end] = segments.pop()
            end = start
            if self.size > 4 * _SEGMENT_ITEMS:  # or the pool would hold everything twice
                pa.default_memory_pool().release_unused()
        return whole


def _copy(block: Array, shift: int, place: Array) -> None:
    if shift:
        np.add(block, shift, out=place, dtype=place.dtype)
    else:
        place[:] = block
