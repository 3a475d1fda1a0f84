"""Shuffling in flat memory: rows are drawn from several places at once, and then mixed a buffer at a time."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator

import numpy as np

from sparsefeed.runtime.threads import in_order
from sparsefeed.spec.batch import Batch

Blocks = Generator[Batch, None, None]

AT_ONCE = 8


def interleaved(streams: Iterable[Blocks], threads: int) -> Blocks:
    """A block of each of `AT_ONCE` streams in turn. When one ends, the next takes its place."""
    waiting = iter(streams)
    active = list(itertools.islice(waiting, AT_ONCE))
    try:
        while active:
            blocks = list(in_order(lambda stream: next(stream, None), active, threads))
            yield from (block for block in blocks if block is not None)
            active = [stream for stream, block in zip(active, blocks, strict=True) if block is not None]
            active += itertools.islice(waiting, AT_ONCE - len(active))
    finally:
        for stream in active:
            stream.close()


def whole_groups(own: Blocks, later: Blocks, is_first: bool) -> Blocks:
    """A split's rows, where both of its ends have moved on to the end of the group that they fall in.

    Neighbours so agree on each cut without a word. `later` has the rows of all the splits after it.
    """
    with contextlib.closing(own), contextlib.closing(later):
        started = is_first
        skipping = None  # the group that the split before this one reads to its end
        for block in own:
            assert block.qid is not None
            if not started:
                skipping = block.qid[0] if skipping is None else skipping
                block = block[_leading(block, skipping) :]
                started = len(block) > 0
            yield block
        last = None
        for block in later:
            assert block.qid is not None
            last = block.qid[0] if last is None else last
            if not started and skipping in (None, last):
                return  # the split lies within one group, or is empty
            count = _leading(block, last)
            yield block[:count]
            if count < len(block):
                return


def _leading(block: Batch, qid: int) -> int:
    others = np.flatnonzero(block.qid != qid)
    return int(others[0]) if len(others) else len(block)


def random_ones_last(batches: Iterator[Batch], count: int, random: np.random.Generator) -> Iterator[Batch]:
    """The last `count` are a fair sample of all (a reservoir), and not the end of the longest split."""
    held = list(itertools.islice(batches, count))
    for seen, batch in enumerate(batches, count + 1):
        place = random.integers(seen)
        if place < count:
            held[place], batch = batch, held[place]
        yield batch
    yield from (held[place] for place in random.permutation(len(held)))


def shuffled(
    batches: Iterable[Batch], buffer: int, size: int, random: np.random.Generator
) -> Iterator[Batch]:
    """Batches of `size` rows, mixed at least `buffer` rows at a time."""
    held: list[Batch] = []
    rows = 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows >= buffer:
            yield from _mixed(held, size, random)
            rows = 0
    if held:
        yield from _mixed(held, size, random)


def _mixed(batches: list[Batch], size: int, random: np.random.Generator) -> Iterator[Batch]:
    """Empties the list. If there are groups, each batch gets as many as it had."""
    whole = Batch.concatenate(batches) if len(batches) > 1 else batches[0]
    ends = np.cumsum([len(batch) for batch in batches])
    batches.clear()
    if whole.qid is None:
        order = random.permutation(len(whole))
        ends = np.append(np.arange(size, len(whole), size), len(whole))
    else:
        begins = np.append(False, whole.qid[1:] != whole.qid[:-1])
        begins[ends[:-1]] = True
        groups = np.cumsum(begins)
        places = random.permutation(groups[-1] + 1)[groups]
        order = np.argsort(places, kind="stable")
        ends = places[order].searchsorted(groups[ends - 1], "right")
    whole = whole[order]
    for start, stop in itertools.pairwise([0, *ends.tolist()]):
        yield whole[start:stop]
