"""Which rows each reader gets in an epoch. All readers work that out alike, so none has to ask another."""

from collections.abc import Sequence
from typing import NamedTuple

from sparsefeed.errors import INT64_MAX
from sparsefeed.io.sources import Source
from sparsefeed.io.splits import Portion, Split, even_portions, overlaps
from sparsefeed.tables.any_table import named_files, shard_splits, table_splits
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.in_memory import MemorySplit

AnySplit = Split | MemorySplit

AT_ONCE = 8  # splits that a shuffle draws from
# Resuming reads each open split from its start, but opening one costs a millisecond, or more if remote.
SPLIT_BYTES = 8 << 20
_REMOTE_GROWTH = 4
_FEWEST_SPLITS, _MOST_SPLITS = 2 * AT_ONCE, 32 * AT_ONCE  # for each worker
_MOST_IN_ORDER = 64
_ASSUMED_WORKERS = 4  # of several ranks, which must find the same splits whatever workers they have


class Reader(NamedTuple):
    """One worker of one rank."""

    rank: int = 0
    ranks: int = 1
    worker: int = 0
    workers: int = 1

    @property
    def shard(self) -> tuple[int, int]:
        """A rank's rows do not depend on its number of workers."""
        return self.rank * self.workers + self.worker, self.ranks * self.workers


class Rows(NamedTuple):
    """Some of a source's good rows."""

    source: object
    start: int = 0
    stop: int = INT64_MAX
    shard: tuple[int, int] = (0, 1)


def find_splits(source: object, csv: Csv | None, ranks: int = 1, workers: int = 1) -> list[AnySplit]:
    """Where row groups are too few to draw from, they are cut too, and their first rows decoded again."""
    readers = workers if ranks == 1 else ranks * _ASSUMED_WORKERS
    count = min(max(_worthwhile(named_files(source)), _FEWEST_SPLITS * readers), _MOST_SPLITS * readers)
    splits = list(table_splits(source, count, csv))
    if len(splits) < AT_ONCE and all(
        isinstance(one, Split) and one.rows_before is not None for one in splits
    ):
        portions = even_portions(-(-AT_ONCE // len(splits)))
        return [split.narrowed(portion) for split in splits for portion in portions]
    return splits


def own_splits(source: object, csv: Csv | None, shard: tuple[int, int]) -> list[Split]:
    """A shard's files in order, with places to resume at."""
    return shard_splits(source, shard, lambda files: min(_worthwhile(files), _MOST_IN_ORDER * shard[1]), csv)


def _worthwhile(files: list[Source]) -> int:
    """How many splits the stored bytes are worth."""
    return sum((file.size or 0) // (1 if file.is_local else _REMOTE_GROWTH) for file in files) // SPLIT_BYTES


def by_rows(splits: Sequence[AnySplit], counts: Sequence[int], portion: Portion) -> list[Rows]:
    """That portion of the splits' rows, which have been counted."""
    own = portion.of(sum(counts))
    return [
        Rows(splits[i], int(start), int(stop)) for i, start, stop in overlaps(counts, own.start, own.stop)
    ]
