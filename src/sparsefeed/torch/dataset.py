"""Streams a table into a training loop, across workers and ranks."""

import contextlib
import itertools
import os
import warnings
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.columns.cells.containers import is_from
from sparsefeed.errors import INT64_MAX, BadType, Skipped
from sparsefeed.runtime.threads import thread_count
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.spec import Spec
from sparsefeed.spec.training import refusing_nan
from sparsefeed.tables.any_table import read_table
from sparsefeed.torch.items import Combiners, Item, combiners_by_name, to_item

_MAX_WORKERS = 4096


class Dataset(torch.utils.data.IterableDataset):
    """The rows of `source` as `Item`s of `batch_size` rows. Each comes once across all workers and ranks.

    | Option | Meaning |
    |---|---|
    | `shuffle_buffer=0`, `seed=0` | Shuffle runs of this many rows, anew after each `set_epoch` |
    | `even_batches=None` | State it for several ranks. `True` drops the batches that other ranks lack |
    | `combiner="sum"` | As in `bag_inputs`: one name, or a dict of them by feature |
    | `on_error="raise"` | `"skip"` leaves bad rows out, with a warning that counts them |
    | `rank=None`, `world_size=None` | By default those of `torch.distributed` |
    | `threads=None` | For each worker; by default they divide the cores |

    >>> spec = sf.Spec({"city": sf.Hashed(100)}, label="y")
    >>> dataset = Dataset(spec, {"city": ["oslo", "lima", "pune"], "y": [0, 1, 1]}, batch_size=2)
    >>> [item.labels.tolist() for item in torch.utils.data.DataLoader(dataset, batch_size=None)]
    [[0.0, 1.0], [1.0]]
    """

    def __init__(
        self,
        spec: Spec,
        source: Any,
        batch_size: int,
        *,
        shuffle_buffer: int = 0,
        seed: int = 0,
        even_batches: bool | None = None,
        combiner: Combiners = "sum",
        on_error: str = "raise",
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
    ) -> None:
        if not isinstance(spec, Spec):
            raise BadType(f"spec must be a Spec, got {type(spec).__name__}")
        if hasattr(source, "read") or isinstance(source, pa.RecordBatchReader):
            raise BadType("an open file or stream can be read only once; pass paths or a table as source")
        spec.scan([])  # a spec that is not fitted fails here, not in a worker
        self.spec, self.source = spec, list(source) if isinstance(source, Iterator) else source
        self.batch_size = check_integer("batch_size", batch_size)
        self.shuffle_buffer = check_integer("shuffle_buffer", shuffle_buffer, 0)
        self.seed = check_integer("seed", seed, 0, 2**64 - 1)
        self.even_batches = check_choice("even_batches", even_batches, (None, True, False))
        self.combiners = combiners_by_name(combiner, [k for k, f in spec.features.items() if not f.is_dense])
        self.on_error = check_choice("on_error", on_error, ("raise", "skip"))
        self.threads = None if threads is None else thread_count(threads)
        self._ranks, self._process = None, os.getpid()
        if rank is not None or world_size is not None:
            world_size = check_integer("world_size", world_size)
            self._ranks = check_integer("rank", rank, 0, world_size - 1), world_size
        self._rank_and_world()
        # Shared, since workers have copies of this object: persistent ones must see a new epoch, and the
        # next epoch's must find what these have counted.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()
        self._quotas = torch.zeros((_MAX_WORKERS, 2), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass. Call it before each, as for a `DistributedSampler`."""
        self._epoch.fill_(check_integer("epoch", epoch, 0))

    def __iter__(self) -> Generator[Item, None, None]:
        if self._process != os.getpid() and _is_query(self.source):
            raise ValueError(
                "a DuckDB or Polars query would hang in a forked worker; pass num_workers=0, or give the "
                "Dataset the query's result as an Arrow table or a Parquet file"
            )
        info = torch.utils.data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        rank, world = self._rank_and_world()
        threads = self.threads or max(1, thread_count(None) // workers)
        random = np.random.default_rng([self.seed, int(self._epoch), rank, worker])
        # This worker's shard on each rank. Groups are dealt in turns and other rows in runs; either way a
        # rank's rows do not depend on its number of workers.
        numbers = [worker * world + r if self.spec.group else r * workers + worker for r in range(world)]
        shards = [(number, world * workers) for number in numbers]

        def items() -> Generator[Item, None, None]:
            quota = self._quota(worker, shards, threads) if self.even_batches and world > 1 else None
            given, skipped = 0, Skipped()
            size, run = self.batch_size, self.shuffle_buffer
            # Rows that are about to be mixed are not cut into batches first, unless groups decide the cuts.
            scanned = min(-(-run // size), INT64_MAX // size) * size if run and not self.spec.group else size
            with contextlib.closing(self._scan(shards[rank], scanned, threads, skipped)) as scan:
                batches = _shuffled(scan, run, size, random) if run else scan
                for batch in itertools.islice(batches, quota):
                    given += 1
                    yield to_item(batch, self.combiners)
            if given < (quota or 0):
                raise RuntimeError("the source has shrunk since its rows were counted; make a new Dataset")
            if skipped:
                warnings.warn(
                    f"bad rows skipped: {skipped.count:,}. The first: {skipped.errors[0]}", stacklevel=2
                )

        return items()

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker has no process group to ask."""
        return vars(self) | {"_ranks": self._ranks or _distributed_ranks()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _process=os.getpid())
        self._epoch.share_memory_()
        self._quotas.share_memory_()

    def _rank_and_world(self) -> tuple[int, int]:
        rank, world = self._ranks or _distributed_ranks() or (0, 1)
        if world > 1 and self.even_batches is None:
            raise ValueError(
                f"with {world} ranks, state even_batches: True to train, which drops the surplus so that no "
                "rank waits forever, or False to get every row"
            )
        return rank, world

    def _scan(
        self, shard: tuple[int, int], size: int, threads: int, skipped: Skipped
    ) -> Generator[Batch, None, None]:
        scan = refusing_nan(self.spec).scan(
            self.source, size, shard=shard, on_error=self.on_error, threads=threads
        )
        with contextlib.closing(scan):
            for batch in scan:
                if batch.labels is None and self.spec.label is not None:
                    raise ValueError(f"the source has no column {self.spec.label!r} for the labels; add it")
                skipped.add(batch.skipped.count, batch.skipped.errors)
                if len(batch):
                    yield batch

    def _quota(self, worker: int, shards: list[tuple[int, int]], threads: int) -> int:
        """The fewest batches that this worker has on any rank. Workers cannot ask, so each counts, once."""
        readers, quota = self._quotas[worker].tolist()
        if readers != shards[0][1]:
            quota = min(self._count_batches(shard, threads) for shard in shards)
            if not quota and not worker:  # later workers may well have only surplus
                raise ValueError(
                    f"the source has too few batches to give each of {len(shards)} ranks one, so "
                    "even_batches would drop every row; lower batch_size, or use fewer ranks or workers"
                )
            self._quotas[worker] = torch.tensor([shards[0][1], quota])
        return quota

    def _count_batches(self, shard: tuple[int, int], threads: int) -> int:
        if self.spec.group or self.on_error == "skip":
            return sum(1 for _ in self._scan(shard, self.batch_size, threads, Skipped()))
        plan = self.spec._plan
        blocks = read_table(self.source, plan.required, plan.optional, csv=plan.csv, shard=shard)
        return -(-sum(map(len, blocks)) // self.batch_size)  # no cell is decoded


def _is_query(source: Any) -> bool:
    """These run on their library's threads, which a fork leaves behind."""
    return is_from(source, "polars", "LazyFrame") or is_from(source, "duckdb", "DuckDBPyRelation")


def _distributed_ranks() -> tuple[int, int] | None:
    group = torch.distributed
    return (
        (group.get_rank(), group.get_world_size())
        if group.is_available() and group.is_initialized()
        else None
    )


def _shuffled(batches: Iterable[Batch], run: int, size: int, random: np.random.Generator) -> Iterator[Batch]:
    """Batches of `size` rows, mixed in runs of at least `run`."""
    held: list[Batch] = []
    rows = 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows >= run:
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
        order, ends = random.permutation(len(whole)), np.append(np.arange(size, len(whole), size), len(whole))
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
