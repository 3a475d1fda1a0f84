"""Which rows each reader gets in an epoch. All readers work that out alike, so none has to ask another."""

from collections.abc import Sequence
from typing import NamedTuple

from sparsefeed.errors import INT64_MAX
from sparsefeed.io.splits import Portion, Split, even_portions, overlaps
from sparsefeed.spec.training.mixing import AT_ONCE
from sparsefeed.tables.any_table import table_splits
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.in_memory import MemorySplit

AnySplit = Split | MemorySplit

_SPLITS_PER_WORKER = 2 * AT_ONCE  # each costs a millisecond or so to open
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
    splits = list(table_splits(source, _SPLITS_PER_WORKER * readers, csv))
    if len(splits) < AT_ONCE and all(
        isinstance(one, Split) and one.rows_before is not None for one in splits
    ):
        portions = even_portions(-(-AT_ONCE // len(splits)))
        return [split.narrowed(portion) for split in splits for portion in portions]
    return splits


def by_rows(splits: Sequence[AnySplit], counts: Sequence[int], portion: Portion) -> list[Rows]:
    """That portion of the splits' rows, which have been counted."""
    own = portion.of(sum(counts))
    return [
        Rows(splits[i], int(start), int(stop)) for i, start, stop in overlaps(counts, own.start, own.stop)
    ]
