"""Splits: portions of files that readers open alone, without a word to each other.

A portion is a fraction, and each format says of what: of the bytes of plain text, of the rows of Parquet,
and of each block of a file that can only be read from its start. Neighbours round the same fraction alike,
so portions that cover a file give each of its rows once.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple, Protocol, Self, TypeVar

from sparsefeed.arguments import check_integer, check_list
from sparsefeed.io.sources import Source, find_sources


class Portion(NamedTuple):
    start: Fraction | int
    stop: Fraction | int

    def of(self, count: int) -> range:
        if self is WHOLE:
            return range(count)
        return range(math.floor(count * self.start), math.floor(count * self.stop))

    def within(self, outer: "Portion") -> "Portion":
        length = outer.stop - outer.start
        return Portion(outer.start + length * self.start, outer.start + length * self.stop)


WHOLE = Portion(0, 1)


def shard_portion(shard: tuple[int, int]) -> Portion:
    """What the argument `shard=(i, n)` asks for."""
    if len(check_list("shard", shard)) != 2:
        raise ValueError(f"shard must be (number, count), got {shard!r}")
    count = check_integer("shard[1]", shard[1])
    number = check_integer("shard[0]", shard[0], 0, count - 1)
    return Portion(Fraction(number, count), Fraction(number + 1, count))


def even_portions(count: int) -> list[Portion]:
    return [shard_portion((number, count)) for number in range(count)]


@dataclass(slots=True)
class Split:
    """A split, or a list of them in any order, is itself a source, also in another process."""

    file: Source
    portion: Portion = WHOLE
    all_files: Sequence[Source] = ()  # of a shared input, whose first rows set rules for all its readers
    rows_before: int | None = None  # in the input before this file, if its format tells

    @property
    def size(self) -> int | None:
        """Its stored bytes, roughly."""
        if self.file.size is None or self.portion == WHOLE:
            return self.file.size
        return len(self.portion.of(self.file.size))

    def narrowed(self, portion: Portion) -> "Split":
        return replace(self, portion=portion.within(self.portion))


def find_splits(source: object) -> list[Split]:
    """Files come whole, and splits as they are."""
    if isinstance(source, Split):
        return [source]
    if isinstance(source, list | tuple) and any(isinstance(item, Split) for item in source):
        return [split for item in source for split in find_splits(item)]
    return [Split(file) for file in find_sources(source)]


def shared(splits: list[Split]) -> list[Split]:
    """The same splits, fit to be dealt to several readers."""
    files = [split.file.shared() for split in splits]
    return [
        replace(split, file=file, all_files=split.all_files or files)
        for split, file in zip(splits, files, strict=True)
    ]


class Dealable(Protocol):
    """A split of a file, or of a table in memory."""

    @property
    def size(self) -> int | None: ...

    def narrowed(self, portion: Portion) -> Self: ...


Dealt = TypeVar("Dealt", bound=Dealable)


def deal(splits: Sequence[Dealt], portion: Portion, sizes: Sequence[int] = ()) -> list[Dealt]:
    """That portion of all the splits, laid end to end. They count by their `sizes`, or else by bytes."""
    sizes = [max(1, size) for size in sizes or [split.size or 0 for split in splits]]
    own = []
    for number, start, stop in overlaps(sizes, portion.start * sum(sizes), portion.stop * sum(sizes)):
        inside = Portion(Fraction(start, sizes[number]), Fraction(stop, sizes[number]))
        own.append(splits[number].narrowed(inside))
    return own


def overlaps(
    sizes: Sequence[int], start: Fraction | int, stop: Fraction | int
) -> Iterator[tuple[int, Fraction | int, Fraction | int]]:
    """Which of the sizes, laid end to end, lie in this range, and from where to where within themselves."""
    for number, end in enumerate(itertools.accumulate(sizes)):
        before = end - sizes[number]
        if max(start, before) < min(stop, end):
            yield number, max(start, before) - before, min(stop, end) - before
