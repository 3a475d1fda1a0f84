"""Good rows that are taken a few at a time, and can be opened again where they were left."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sparsefeed.errors import Skipped
from sparsefeed.io.progress import Progress
from sparsefeed.io.splits import Portion
from sparsefeed.runtime.compile import Array
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.training.dealing import Rows
from sparsefeed.spec.training.pieces import Piece
from sparsefeed.tables.table_block import TableBlock, no_rows


class Cursor(NamedTuple):
    """So many good rows after the start of a split. Blocks play no part, so their sizes may change."""

    split: int
    rows: int = 0


Blocks = Generator[tuple[Cursor, Batch], None, None]  # each with where it starts


class Stream:
    def __init__(self, blocks: Blocks, cursor: Cursor) -> None:
        self.blocks = blocks
        self.cursor = cursor
        self._rest: Piece | None = None  # of the last block

    def at_hand(self) -> int:
        """The rows that are left of a block. Only at the end are there none."""
        if self._rest is None and (following := next(self.blocks, None)):
            self.cursor, block = following
            self._rest = Piece.of(block)
        return self._rest.size if self._rest else 0

    def has(self, count: int) -> bool:
        """Whether so many rows are there without reading."""
        return self._rest is not None and count <= self._rest.size

    def take(self, count: int) -> list[Piece]:
        """So many rows, and the rest of the last one's group. Only at the end are there fewer."""
        pieces: list[Piece] = []
        qid = None
        while (count or qid is not None) and self.at_hand():
            rest = self._rest
            assert rest is not None
            rows = min(count, rest.size)
            count -= rows
            if rest.block.qid is not None:
                qid = rest.block.qid[rest.start + rows - 1] if rows else qid
                rows += _leading(rest.block.qid[rest.start + rows :], qid)
            if rows:
                pieces.append(rest.cut(0, rows))
            self.cursor = Cursor(self.cursor.split, self.cursor.rows + rows)
            if rows < rest.size:
                self._rest = rest.cut(rows, rest.size)
                break
            self._rest = None
        return pieces


class Reading(NamedTuple):
    """How the blocks of a stream are made."""

    plan: Plan
    on_error: str
    threads: int
    progress: Progress = False

    def blocks(self, rows: Rows, skipped: Skipped, first_split: int = 0) -> Blocks:
        """`rows.source` begins with the split of that number."""
        plan = self.plan
        with contextlib.closing(plan.read(rows.source, self.on_error, self.progress, rows.shard)) as read:
            # Where rows may be left out, only decoding tells how many are good.
            blocks, passed = _past(read, rows.start if self.on_error == "raise" else 0)
            at = passed.rows_in_all
            split, split_start = passed.split, passed.split_start
            with contextlib.closing(plan.run(plan.batch, blocks, self.on_error, self.threads)) as outcomes:
                for outcome in outcomes:
                    skipped.add(outcome.skipped, outcome.errors)
                    if outcome.split != split:
                        split, split_start = outcome.split, at
                    start, stop = max(at, rows.start), min(at + outcome.rows, rows.stop)
                    if start < stop:
                        block = self._labelled(outcome.result)
                        own = block if stop - start == outcome.rows else block[start - at : stop - at]
                        yield Cursor(first_split + split, start - split_start), own
                    at += outcome.rows
                    if at >= rows.stop:
                        return

    def _labelled(self, block: Batch) -> Batch:
        label = self.plan.layout.targets.get("labels")
        if block.labels is None and label is not None:
            raise ValueError(f"the source has no column {label!r} for the labels; to predict, use spec.scan")
        return block


class _Passed(NamedTuple):
    rows_in_all: int
    split: int  # that they end in
    split_start: int


def _past(blocks: Iterator[TableBlock], count: int) -> tuple[Iterator[TableBlock], _Passed]:
    """The blocks, of which there is still one at least, without up to `count` rows that are never decoded."""
    at = split = split_start = 0
    for block in blocks:
        if block.split != split:
            split, split_start = block.split, at
        if not count or at + len(block) > count:
            if block.source is None and at < count:  # a table in memory is one block
                block = block.narrowed(Portion(Fraction(count - at, len(block)), 1))
                at = count
            return itertools.chain([block], blocks), _Passed(at, split, split_start)
        at += len(block)
    return iter([no_rows(block.names)]), _Passed(at, split, split_start)


def whole_groups(own: Blocks, later: Blocks, is_first: bool) -> Blocks:
    """A split's rows, where both of its ends have moved on to the end of the group that they fall in.

    Neighbours so agree on each cut without a word. `later` has the rows of all the splits after it.
    """
    with contextlib.closing(own), contextlib.closing(later):
        started = is_first
        skipping = None  # the group that the split before this one reads to its end
        for cursor, block in own:
            assert block.qid is not None
            if not started:
                skipping = block.qid[0] if skipping is None else skipping
                block = block[_leading(block.qid, skipping) :]
                started = len(block) > 0
            yield cursor, block
        last = None
        for cursor, block in later:
            assert block.qid is not None
            last = block.qid[0] if last is None else last
            if not started and skipping in (None, last):
                return  # the split lies within one group, or is empty
            count = _leading(block.qid, last)
            yield cursor, block[:count]
            if count < len(block):
                return


def renumbered(blocks: Blocks, cursor: Cursor, unwanted: int = 0) -> Blocks:
    """All but the first `unwanted` rows, counted on from the cursor."""
    at = cursor.rows - unwanted
    with contextlib.closing(blocks):
        for _, block in blocks:
            start = max(at, cursor.rows)
            if start < at + len(block):
                yield Cursor(cursor.split, start), block if start == at else block[start - at :]
            at += len(block)


def _leading(qid: Array, first: int | None) -> int:
    """How many of these are `first`, before any other."""
    for count in 256, len(qid):  # most groups are small
        if len(others := np.flatnonzero(qid[:count] != first)):
            return int(others[0])
    return len(qid)
