"""A spec's batches as a neural network needs them: finite, with their labels, shuffled and shared out."""

import contextlib
import itertools
import warnings
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.columns.cells.numbers import NO_ROWS
from sparsefeed.errors import INT64_MAX, BadType, Skipped
from sparsefeed.io.batching import GoodRows, in_batches
from sparsefeed.io.progress import Progress
from sparsefeed.io.splits import deal, shard_portion
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.passes import nothing_left
from sparsefeed.spec.spec import Spec
from sparsefeed.spec.training import dealing, mixing
from sparsefeed.spec.training.census import Census
from sparsefeed.spec.training.dealing import AnySplit, Reader, Rows
from sparsefeed.spec.training.finite import FinitePlan
from sparsefeed.spec.training.mixing import AT_ONCE, Blocks
from sparsefeed.tables.in_memory import has_stream


class Feed:
    def __init__(
        self, spec: Spec, source: object, size: int, shuffle_buffer: int, seed: int, on_error: str
    ) -> None:
        if not isinstance(spec, Spec):
            raise BadType(f"spec must be a Spec, got {type(spec).__name__}")
        self.spec = spec
        self.source = source
        self.size = check_integer("batch_size", size)
        self.shuffle_buffer = check_integer("shuffle_buffer", shuffle_buffer, 0)
        self.seed = check_integer("seed", seed, 0, 2**64 - 1)
        self.on_error = check_choice("on_error", on_error, ("raise", "skip"))
        self.plan = FinitePlan.of(spec)
        self._censuses: dict[Reader, Census] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"plan": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.plan = FinitePlan.of(self.spec)

    def census(self, reader: Reader, threads: int) -> Census:
        if not has_stream(self.source):  # then it is the same for all readers
            reader = Reader(ranks=reader.ranks)
        if reader not in self._censuses:
            self._censuses[reader] = Census(self.plan, self.source, self.on_error, reader, threads)
        return self._censuses[reader]

    def batches(
        self,
        reader: Reader,
        epoch: int,
        threads: int,
        *,
        even: bool = False,
        in_step: bool = True,
        progress: Progress = False,
    ) -> Generator[Batch, None, None]:
        """One reader's rows of an epoch. With `even`, its like on every rank gets as many batches.

        Unless all readers are `in_step`, each keeps its rows in every epoch, in another order.
        """
        common_random = np.random.default_rng([self.seed, epoch if in_step else 0])
        own_random = np.random.default_rng([self.seed, epoch, reader.rank, reader.worker, 1])
        work = _Epoch(self, reader, threads, progress, common_random, own_random)
        given = 0
        batches = work.in_turns(even) if self.plan.takes_turns(self.source) else work.own_rows(even)
        with contextlib.closing(batches):
            for batch in batches:
                given += 1
                yield batch
        skipped = work.skipped
        if not given and skipped and reader.shard == (0, 1):
            raise nothing_left(skipped)
        if not given and even and not reader.worker:  # later workers may well have only surplus
            raise ValueError(
                f"the source has too few batches to give each of {reader.ranks} ranks one, so even_batches "
                "would drop every row; lower batch_size, or use fewer ranks or workers"
            )
        if skipped:
            message = f"bad rows skipped: {skipped.count:,}. The first: {skipped.errors[0]}"
            warnings.warn(message, stacklevel=2)


@dataclass
class _Epoch:
    feed: Feed
    reader: Reader
    threads: int
    progress: Progress
    common_random: np.random.Generator  # the same for all readers
    own_random: np.random.Generator
    _skipped: list[Skipped] = field(default_factory=list)  # of each stream, since they run on several threads

    @property
    def skipped(self) -> Skipped:
        whole = Skipped()
        for own in self._skipped:
            whole.add(own.count, own.errors)
        return whole

    def own_rows(self, even: bool) -> Blocks:
        feed = self.feed
        census = feed.census(self.reader, self.threads) if even else None
        quota = census.quota(self.reader, feed.size) if census else None
        own = self._dealt(census)
        if feed.shuffle_buffer:
            own = [own[number] for number in self.own_random.permutation(len(own))]
        if census and not self.reader.worker:  # it has seen all bad rows, also in splits that nobody gets
            self._skipped.append(census.skipped)
        threads = self._threads_of(len(own))
        streams = (
            self._read(rows, threads, Skipped()) if census else self._blocks(rows, threads) for rows in own
        )
        with contextlib.closing(self._drawn(streams)) as blocks:
            # Rows that are about to be mixed need no cutting into batches first.
            batches = max(1, min(-(-feed.shuffle_buffer // feed.size), INT64_MAX // feed.size))
            if feed.spec.group:
                batches = 1
            mixed = self._mixed(_in_batches(blocks, batches * feed.size))
            yield from mixed if quota is None else _exactly(mixed, quota)

    def in_turns(self, even: bool) -> Blocks:
        """Batches differ in size here, so each reader makes them all, and they take turns."""
        feed = self.feed
        if feed.shuffle_buffer:
            splits = dealing.find_splits(feed.source, feed.spec.csv)
            streams = (self._groups(splits, number) for number in self._order(len(splits)))
        else:
            streams = (self._blocks(rows, self.threads) for rows in [Rows(feed.source)])
        with contextlib.closing(self._drawn(streams)) as blocks:
            batches: Iterator[Batch] = _in_batches(blocks, feed.size)
            if even and feed.shuffle_buffer:  # the last may be left out
                batches = mixing.random_ones_last(batches, self.reader.ranks - 1, self.common_random)
            yield from self._mixed(_own_turns(batches, self.reader, even))

    def _dealt(self, census: Census | None) -> list[Rows]:
        feed = self.feed
        if has_stream(feed.source) or not (census or feed.shuffle_buffer):
            return [Rows(feed.source, shard=self.reader.shard)]
        splits = dealing.find_splits(feed.source, feed.spec.csv, self.reader.ranks, self.reader.workers)
        order = self._order(len(splits))
        portion = shard_portion(self.reader.shard)
        if census is None:
            return list(map(Rows, deal([splits[i] for i in order], portion)))
        census.check_unchanged(splits)
        return dealing.by_rows([splits[i] for i in order], [census.counts[i] for i in order], portion)

    def _order(self, count: int) -> list[int]:
        return self.common_random.permutation(count).tolist() if self.feed.shuffle_buffer else [*range(count)]

    def _threads_of(self, streams: int) -> int:
        return (
            max(1, self.threads // min(streams or 1, AT_ONCE)) if self.feed.shuffle_buffer else self.threads
        )

    def _drawn(self, streams: Iterable[Blocks]) -> Blocks:
        if not self.feed.shuffle_buffer:
            for stream in streams:
                yield from stream
            return
        size = -(-max(self.feed.shuffle_buffer, self.feed.size) // AT_ONCE)
        yield from mixing.interleaved((_in_batches(stream, size) for stream in streams), self.threads)

    def _mixed(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        buffer = self.feed.shuffle_buffer
        return mixing.shuffled(batches, buffer, self.feed.size, self.own_random) if buffer else batches

    def _groups(self, splits: list[AnySplit], number: int) -> Blocks:
        own = self._blocks(Rows(splits[number]), self._threads_of(len(splits)))
        later = (block for split in splits[number + 1 :] for block in self._read(Rows(split), 1, Skipped()))
        return mixing.whole_groups(own, later, is_first=not number)

    def _blocks(self, rows: Rows, threads: int) -> Blocks:
        self._skipped.append(Skipped())
        return self._read(rows, threads, self._skipped[-1])

    def _read(self, rows: Rows, threads: int, skipped: Skipped) -> Blocks:
        """No block is empty."""
        plan = self.feed.plan
        on_error = self.feed.on_error
        progress = self.progress if rows.source is self.feed.source else False
        at = 0
        with contextlib.closing(plan.read(rows.source, on_error, progress, rows.shard)) as blocks:
            first = next(blocks)
            while on_error == "raise" and rows.start and at + len(first) <= rows.start:  # never decoded
                at += len(first)
                following = next(blocks, None)
                if following is None:
                    return
                first = following
            outcomes = plan.run(plan.batch, itertools.chain([first], blocks), on_error, threads)
            with contextlib.closing(outcomes):
                for outcome in outcomes:
                    block = self._labelled(outcome.result)
                    skipped.add(outcome.skipped, outcome.errors)
                    if at < rows.start or rows.stop < at + len(block):
                        block = block[max(rows.start - at, 0) : max(rows.stop - at, 0)]
                    at += outcome.rows
                    if len(block):
                        yield block
                    if at >= rows.stop:
                        return

    def _labelled(self, block: Batch) -> Batch:
        label = self.feed.spec.label
        if block.labels is None and label is not None and len(block):
            raise ValueError(f"the source has no column {label!r} for the labels; to predict, use spec.scan")
        return block


def _in_batches(blocks: Blocks, size: int) -> Blocks:
    with contextlib.closing(blocks):
        good = (GoodRows(block, NO_ROWS, lambda *_: ()) for block in blocks)
        yield from in_batches(good, size, Batch.concatenate)


def _exactly(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    for batch in batches:
        if rows:
            yield batch if len(batch) <= rows else batch[:rows]
        rows = max(0, rows - len(batch))
    if rows:
        raise RuntimeError("the source has changed since its rows were counted; make a new Dataset")


def _own_turns(batches: Iterator[Batch], reader: Reader, even: bool) -> Iterator[Batch]:
    """Each turn has a batch for every rank, and is taken by one of the rank's workers."""
    turns = iter(lambda: list(itertools.islice(batches, reader.ranks)), [])
    for turn in itertools.islice(turns, reader.worker, None, reader.workers):
        if len(turn) == reader.ranks or not even:
            yield from turn[reader.rank : reader.rank + 1]
