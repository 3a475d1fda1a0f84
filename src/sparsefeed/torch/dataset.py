"""Streams a table into a training loop, across workers and ranks."""

import contextlib
import os
from collections.abc import Generator, Iterator

import numpy as np
import pyarrow as pa
import torch

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.columns.cells.containers import is_from
from sparsefeed.errors import BadType
from sparsefeed.runtime.threads import thread_count
from sparsefeed.spec.outputs import Ids
from sparsefeed.spec.spec import Spec
from sparsefeed.spec.training import Feed
from sparsefeed.torch.items import Combiners, Item, combiners_by_name, to_item

_MAX_WORKERS = 4096


class Dataset(torch.utils.data.IterableDataset):
    """The rows of `source` as `Item`s of `batch_size` rows. Each comes once across all workers and ranks.

    | Option | Meaning |
    |---|---|
    | `shuffle_buffer=0`, `seed=0` | Shuffle this many rows at a time, anew after each `set_epoch` |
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
        source: object,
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
        if hasattr(source, "read") or isinstance(source, pa.RecordBatchReader):
            raise BadType("an open file or stream can be read only once; pass paths or a table as source")
        self._feed = Feed(spec, list(source) if isinstance(source, Iterator) else source)
        self.spec = spec
        self.batch_size = check_integer("batch_size", batch_size)
        self.shuffle_buffer = check_integer("shuffle_buffer", shuffle_buffer, 0)
        self.seed = check_integer("seed", seed, 0, 2**64 - 1)
        self.even_batches = check_choice("even_batches", even_batches, (None, True, False))
        bags = [name for name, feature in spec.features.items() if isinstance(feature.output, Ids)]
        self.combiners = combiners_by_name(combiner, bags)
        self.on_error = check_choice("on_error", on_error, ("raise", "skip"))
        self.threads = None if threads is None else thread_count(threads)
        self._process = os.getpid()
        self._ranks = None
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
        if self._process != os.getpid() and _is_query(self._feed.source):
            raise ValueError(
                "a DuckDB or Polars query would hang in a forked worker; pass num_workers=0, or give the "
                "Dataset the query's result as an Arrow table or a Parquet file"
            )
        info = torch.utils.data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        rank, world = self._rank_and_world()
        threads = self.threads or max(1, thread_count(None) // workers)
        random = np.random.default_rng([self.seed, int(self._epoch), rank, worker])
        # This worker's shard on each rank. Groups are dealt in turns and other rows in splits; either way a
        # rank's rows do not depend on its number of workers.
        numbers = [worker * world + r if self.spec.group else r * workers + worker for r in range(world)]
        shards = [(number, world * workers) for number in numbers]

        def items() -> Generator[Item, None, None]:
            quota = self._quota(worker, shards, threads) if self.even_batches and world > 1 else None
            scanning = {"shard": shards[rank], "on_error": self.on_error, "threads": threads}
            batches = self._feed.batches(self.batch_size, self.shuffle_buffer, random, quota, **scanning)
            with contextlib.closing(batches):
                for batch in batches:
                    yield to_item(batch, self.combiners)

        return items()

    def __getstate__(self) -> dict[str, object]:
        """A spawned worker has no process group to ask."""
        return vars(self) | {"_ranks": self._ranks or _distributed_ranks()}

    def __setstate__(self, state: dict[str, object]) -> None:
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

    def _quota(self, worker: int, shards: list[tuple[int, int]], threads: int) -> int:
        """The fewest batches that this worker has on any rank. Workers cannot ask, so each counts, once."""
        _, readers = shards[0]
        counted_for, quota = self._quotas[worker].tolist()
        if counted_for != readers:
            quota = min(
                self._feed.count_batches(self.batch_size, one, self.on_error, threads) for one in shards
            )
            if not quota and not worker:  # later workers may well have only surplus
                raise ValueError(
                    f"the source has too few batches to give each of {len(shards)} ranks one, so "
                    "even_batches would drop every row; lower batch_size, or use fewer ranks or workers"
                )
            self._quotas[worker] = torch.tensor([readers, quota])
        return quota


def _is_query(source: object) -> bool:
    """These run on their library's threads, which a fork leaves behind."""
    return is_from(source, "polars", "LazyFrame") or is_from(source, "duckdb", "DuckDBPyRelation")


def _distributed_ranks() -> tuple[int, int] | None:
    group = torch.distributed
    if group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    return None
