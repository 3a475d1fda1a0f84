"""A reader's epoch as rounds: rows that are read together, and then cut into batches."""

import contextlib
import itertools
import zlib
from collections.abc import Generator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparsefeed.errors import INT64_MAX, Skipped
from sparsefeed.io.batching import batch_bounds
from sparsefeed.io.progress import Progress
from sparsefeed.io.splits import deal, shard_portion
from sparsefeed.runtime.compile import Array
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.training import dealing, mixing
from sparsefeed.spec.training.census import CHANGED, Census
from sparsefeed.spec.training.dealing import AT_ONCE, Reader, Rows
from sparsefeed.spec.training.pieces import Piece, count_rows, joined, target
from sparsefeed.spec.training.streams import Cursor, Reading, Stream, renumbered, whole_groups
from sparsefeed.tables.in_memory import has_stream

if TYPE_CHECKING:
    from sparsefeed.spec.training.feed import Feed

LEAST_ROWS = 1 << 14  # that are mixed at once, or the Python that runs for each column would set the pace
_LEAST_TURNS = 4  # of a round whose last turn may be left out
_SAMPLED = 64  # values of each array


class Position(NamedTuple):
    """Where a round begins, and how far its batches have been given."""

    round: int = 0
    cursors: tuple[Cursor, ...] = ()  # of the open streams
    waiting: int = 0  # the first split that has not been opened
    rows: int = 0  # before the round
    batches: int = 0  # before the round, and where readers take turns, of all
    given: int = 0  # the number of the next batch
    checksum: int = 0  # of a query's rows, up to the round's end


class Round(NamedTuple):
    start: Position
    pieces: list[Piece]
    order: Array | None  # of the rows, if they are mixed
    bounds: Array  # of the batches, in that order


class Epoch:
    """With `even`, the like of this reader on every rank gets as many rows.

    Unless all readers are `in_step`, each keeps its rows in every epoch, in another order. A round
    of rows in order has `least_batches` or more.
    """

    def __init__(
        self,
        feed: "Feed",
        reader: Reader,
        number: int,
        threads: int,
        *,
        even: bool = False,
        in_step: bool = True,
        least_batches: int = 1,
        progress: Progress = False,
    ) -> None:
        self.feed = feed
        self.reader = reader
        self.number = number
        self.threads = threads
        self.even = even
        self.is_query = has_stream(feed.source)
        self.takes_turns = feed.plan.takes_turns(feed.source)  # then each reader makes all rounds
        self.in_step = in_step
        self.least_batches = least_batches
        self._common_seed = [feed.seed, number if in_step else 0]
        self._own_seed = [feed.seed, number, reader.rank, reader.worker]
        self._rounds_seed = self._common_seed if self.takes_turns else self._own_seed
        self._reading = Reading(feed.plan, feed.on_error, threads, progress)
        self._skipped: list[Skipped] = []  # of each stream, since they run on several threads

    @property
    def skipped(self) -> Skipped:
        whole = Skipped()
        for own in self._skipped:
            whole.add(own.count, own.errors)
        return whole

    def rounds(self, start: Position) -> Generator[Round, None, None]:
        """From that position's on. A query is read from its start, to see that it gives the same rows."""
        if not self.is_query:
            yield from self._rounds(start)
            return
        checksum = 0
        is_same = not start.given
        with contextlib.closing(self._rounds(Position())) as rounds:
            for one in rounds:
                rows = joined(one.pieces)
                checksum = sampled(rows, checksum)
                if not is_same and one.start.round == start.round:
                    if checksum != start.checksum:
                        break
                    is_same = True
                if is_same:
                    yield one._replace(start=one.start._replace(checksum=checksum), pieces=[Piece.of(rows)])
        if not is_same:
            raise ValueError(
                "the source gives other rows than when the state was saved, or in another order; to resume "
                "a query, give it an order, or pass its result"
            )

    def remixed(self, rows: Batch, bounds: Array, number: int) -> tuple[Batch, Array]:
        """Turns that are not in step fall alike in every epoch, so a reader mixes its own once more."""
        if self.in_step or not self.takes_turns or not self.feed.shuffle_buffer:
            return rows, bounds
        random = np.random.default_rng([*self._own_seed, 3, number])
        order, bounds = mixing.shuffled(len(rows), rows.qid, self.feed.size, random)
        return rows[order], bounds

    def _rounds(self, at: Position) -> Generator[Round, None, None]:
        feed = self.feed
        census = feed.census(self.reader, self.threads) if self.even and not self.takes_turns else None
        quota = census.quota(self.reader, feed.size) if census else INT64_MAX
        if census and not self.reader.worker:  # it has seen all bad rows, also in splits that nobody gets
            self._skipped.append(census.skipped)
        own = self._dealt(census)
        with contextlib.closing((self._mixed if feed.shuffle_buffer else self._in_order)(own, at)) as rounds:
            rows, batches = at.rows, at.batches
            for one in rounds:
                bounds = one.bounds
                if bounds[-1] > quota - rows:
                    bounds = np.append(bounds[bounds < quota - rows], quota - rows)
                yield one._replace(start=one.start._replace(rows=rows, batches=batches), bounds=bounds)
                rows += int(bounds[-1])
                batches += len(bounds) - 1
                if rows == quota:
                    return
        if census and rows < quota:
            raise RuntimeError(CHANGED)

    def _dealt(self, census: Census | None) -> list[Rows]:
        feed = self.feed
        reader = Reader() if self.takes_turns else self.reader
        if self.is_query:
            return [Rows(feed.source, shard=reader.shard)]
        if not census and not feed.shuffle_buffer:
            splits = dealing.own_splits(feed.source, feed.spec.csv, reader.shard)
            return list(map(Rows, splits)) or [Rows(feed.source, shard=reader.shard)]
        found = dealing.find_splits(feed.source, feed.spec.csv, reader.ranks, reader.workers)
        if self.takes_turns:
            return list(map(Rows, found))
        order = self._order(self._common_seed, len(found))
        portion = shard_portion(reader.shard)
        if census is None:
            return list(map(Rows, deal([found[i] for i in order], portion)))
        census.check_unchanged(found)
        return dealing.by_rows([found[i] for i in order], [census.counts[i] for i in order], portion)

    def _order(self, seed: list[int], count: int) -> list[int]:
        is_mixed = self.feed.shuffle_buffer
        return np.random.default_rng(seed).permutation(count).tolist() if is_mixed else [*range(count)]

    def _in_order(self, own: list[Rows], at: Position) -> Generator[Round, None, None]:
        """All splits are read as one source, so that no thread waits at their ends."""
        if not own:
            return
        cursor = at.cursors[0] if at.cursors else Cursor(0, own[0].start)
        rest = [rows.source for rows in own[cursor.split :]]
        source = Rows(rest if len(rest) > 1 else rest[0], cursor.rows, shard=own[0].shard)
        stream = Stream(self._reading.blocks(source, self._tally(), cursor.split), cursor)
        size = self.feed.size
        has_groups = self.feed.spec.group is not None
        least = size if has_groups else size * self.least_batches
        with contextlib.closing(stream.blocks):
            for number in itertools.count(at.round):
                left = stream.at_hand()
                start = Position(number, (stream.cursor,))
                # A query's rounds have checksums, so they must not depend on its blocks.
                wanted = least if has_groups or self.is_query else max(least, left - left % size)
                if not (pieces := stream.take(wanted)):
                    return
                rows = count_rows(pieces)
                yield Round(start, pieces, None, batch_bounds(rows, rows if has_groups else size))

    def _mixed(self, own: list[Rows], at: Position) -> Generator[Round, None, None]:
        order = self._order([*self._rounds_seed, 1], len(own))
        at_once = 1 if self.is_query else min(len(own) or 1, AT_ONCE)
        reading = self._reading._replace(threads=max(1, self.threads // at_once))
        if not self.is_query:
            reading = reading._replace(progress=False)

        def open_at(cursor: Cursor) -> Stream:
            number = order[cursor.split]
            rows = own[number]
            if not self.takes_turns:
                rest = rows._replace(start=rows.start + cursor.rows)
                return Stream(renumbered(reading.blocks(rest, self._tally()), cursor), cursor)
            alone = reading._replace(threads=1)
            later = (block for split in own[number + 1 :] for block in alone.blocks(split, Skipped()))
            groups = whole_groups(reading.blocks(rows, self._tally()), later, is_first=not number)
            return Stream(renumbered(groups, cursor, cursor.rows), cursor)

        draw = mixing.Draw(open_at, len(own), at.cursors, at.waiting)
        with contextlib.closing(draw):
            for number in itertools.count(at.round):
                start = Position(number, tuple(stream.cursor for stream in draw.streams), draw.waiting)
                random = np.random.default_rng([*self._rounds_seed, 2, number])
                if not (pieces := draw.take(self._round_rows(number, random), self.threads)):
                    return
                qid = None if pieces[0].block.qid is None else target(pieces, "qid")
                yield Round(start, pieces, *mixing.shuffled(count_rows(pieces), qid, self.feed.size, random))

    def _round_rows(self, number: int, random: np.random.Generator) -> int:
        size = self.feed.size
        batches = -(-max(self.feed.shuffle_buffer, LEAST_ROWS) // size)
        if self.even and self.takes_turns:
            batches = max(batches, _LEAST_TURNS * self.reader.ranks)
            if not number:  # so that the last round, of which some is left out, has other rows each epoch
                batches += int(random.integers(batches))
        return min(batches * size, INT64_MAX)

    def _tally(self) -> Skipped:
        skipped = Skipped()
        if not self.even or self.takes_turns:  # or the census has counted them
            self._skipped.append(skipped)
        return skipped


def sampled(batch: Batch, checksum: int) -> int:
    """A checksum that goes on over some values from all over the batch."""
    for x in *batch.features.values(), *batch.targets.values():
        array = x.indices if isinstance(x, Sparse) else x[0] if isinstance(x, tuple) else x
        checksum = zlib.crc32(array[:: len(array) // _SAMPLED + 1].tobytes(), checksum)
    return checksum
