"""Counts a source's rows once, so that all ranks can be given as many."""

import contextlib

from sparsefeed.errors import Skipped
from sparsefeed.io.splits import Split
from sparsefeed.runtime.threads import in_order
from sparsefeed.spec.engine.passes import good_rows
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.training.dealing import AnySplit, Reader, Rows, find_splits
from sparsefeed.tables.in_memory import has_stream

CHANGED = "the source has changed since its rows were counted; make a new Dataset"

_SPARE_SHARE = 0.01  # of a query's rows, which fall to the readers by chance
_COLLECT = "pass its result as an Arrow table, or its files"


class Census:
    """The good rows of each split or, of a query, of this worker's shard on each rank."""

    def __init__(self, plan: Plan, source: object, on_error: str, reader: Reader, threads: int) -> None:
        self.splits: list[AnySplit] = []
        if has_stream(source):
            if plan.wanted.group:
                raise ValueError(
                    f"even_batches needs groups in one order, which a query may not keep; {_COLLECT}"
                )
            counted = [Rows(source, shard=reader._replace(rank=rank).shard) for rank in range(reader.ranks)]
        else:
            self.splits = find_splits(source, plan.csv, reader.ranks)
            counted = list(map(Rows, self.splits))
        at_once = threads if len(self.splits) > 1 else 1
        self.counts: list[int] = []
        self.skipped = Skipped()
        for count, skipped in in_order(
            lambda rows: _count(plan, rows, on_error, threads // at_once), counted, at_once
        ):
            self.counts.append(count)
            self.skipped.add(skipped.count, skipped.errors)

    def quota(self, reader: Reader, batch_size: int) -> int:
        """The rows that every reader gives."""
        total = sum(self.counts)
        if self.splits:
            return total // (reader.ranks * reader.workers)
        spare = total - min(self.counts) * reader.ranks
        if spare > max(batch_size * reader.ranks, _SPARE_SHARE * total):
            reason = f"even_batches would leave out {spare:,} of {total:,} rows of this query"
            raise ValueError(f"{reason}; {_COLLECT}")
        return min(self.counts)

    def check_unchanged(self, splits: list[AnySplit]) -> None:
        if _sizes(splits) != _sizes(self.splits):
            raise RuntimeError(CHANGED)


def _sizes(splits: list[AnySplit]) -> dict[str, int | None]:
    return {split.file.name: split.file.size for split in splits if isinstance(split, Split)}


def _count(plan: Plan, rows: Rows, on_error: str, threads: int) -> tuple[int, Skipped]:
    skipped = Skipped()
    with contextlib.closing(plan.read(rows.source, on_error, shard=rows.shard)) as blocks:
        if on_error == "raise":
            return sum(map(len, blocks)), skipped  # no cell is decoded
        count = good_rows(plan.run(plan.batch, blocks, on_error, threads), skipped)
    return count, skipped
