"""Shuffling in flat memory: each round draws rows from several places at once, and mixes them.

Nothing is carried from one round to the next but the cursors, so a pass can begin at any round.
"""

from collections.abc import Callable, Iterable

import numpy as np

from sparsefeed.io.batching import batch_bounds, group_starts
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.threads import in_order
from sparsefeed.spec.training.dealing import AT_ONCE
from sparsefeed.spec.training.pieces import Piece, count_rows
from sparsefeed.spec.training.streams import Cursor, Stream


class Draw:
    """Several of `count` streams, each a split. When one ends, the next that waits takes its place."""

    def __init__(
        self, open_at: Callable[[Cursor], Stream], count: int, cursors: Iterable[Cursor], waiting: int
    ) -> None:
        self.open_at = open_at
        self.count = count
        self.streams = list(map(open_at, cursors))
        self.waiting = waiting

    def take(self, rows: int, threads: int) -> list[Piece]:
        """So many rows, a like share from each stream, and the rest of their groups."""
        drawn: list[Piece] = []
        while rows > 0 and (streams := self._filled()):
            shares = [len(range(number, rows, len(streams))) for number in range(len(streams))]
            jobs = list(zip(streams, shares, strict=True))
            short = [(stream, share) for stream, share in jobs if not stream.has(share)]
            read = dict(zip(short, in_order(lambda job: job[0].take(job[1]), short, threads), strict=True))
            for stream, share in jobs:
                pieces = read[stream, share] if (stream, share) in read else stream.take(share)
                taken = count_rows(pieces)
                if taken < share:
                    self.streams.remove(stream)
                drawn += pieces
                rows -= taken
        return drawn

    def _filled(self) -> list[Stream]:
        while len(self.streams) < AT_ONCE and self.waiting < self.count:
            self.streams.append(self.open_at(Cursor(self.waiting)))
            self.waiting += 1
        return self.streams

    def close(self) -> None:
        for stream in self.streams:
            stream.blocks.close()


def shuffled(rows: int, qid: Array | None, size: int, random: np.random.Generator) -> tuple[Array, Array]:
    """An order of the rows that keeps groups whole, and the bounds of batches in it."""
    if qid is None:
        return random.permutation(rows), batch_bounds(rows, size)
    starts = group_starts(qid)
    chosen = random.permutation(len(starts))
    sizes = np.diff(starts, append=rows)[chosen]
    places = np.cumsum(sizes) - sizes
    order = np.arange(rows) + np.repeat(starts[chosen] - places, sizes)
    return order, batch_bounds(rows, size, places)
