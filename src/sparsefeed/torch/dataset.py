"""Streams a table into a training loop, across workers and ranks."""

import contextlib
import os
from collections.abc import Generator, Iterator, Mapping
from multiprocessing.context import get_spawning_popen

import torch

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.columns.cells.containers import is_from
from sparsefeed.errors import BadType
from sparsefeed.runtime.threads import thread_count
from sparsefeed.spec.outputs import Ids
from sparsefeed.spec.spec import Spec
from sparsefeed.spec.training.bookmark import Bookmark, saved_place
from sparsefeed.spec.training.dealing import Reader
from sparsefeed.spec.training.feed import Feed, own_batches
from sparsefeed.spec.training.rounds import Epoch
from sparsefeed.tables.detection import with_format
from sparsefeed.tables.in_memory import has_stream
from sparsefeed.torch.cutting import to_items
from sparsefeed.torch.items import Combiners, Item, combiners_by_name


class Dataset(torch.utils.data.IterableDataset):
    """The rows of `source` as `Item`s of `batch_size` rows. Each comes once across all workers and ranks.

    | Option | Meaning |
    |---|---|
    | `shuffle_buffer=0`, `seed=0` | Mix so many rows from all over the source, anew after `set_epoch` |
    | `even_batches=None` | State it for several ranks. `True` gives each as many batches |
    | `combiner="sum"` | As in `bag_inputs`: one name, or a dict of them by feature |
    | `format=None` | For files whose name and first bytes do not tell it |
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
        format: str | None = None,
        on_error: str = "raise",
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
    ) -> None:
        if hasattr(source, "read") or hasattr(source, "read_next_batch"):
            raise BadType("an open file or stream can be read only once; pass paths or a table as source")
        source = list(source) if isinstance(source, Iterator) else source
        self._feed = Feed(spec, with_format(source, format), batch_size, shuffle_buffer, seed, on_error)
        self.even_batches = check_choice("even_batches", even_batches, (None, True, False))
        bags = {name: f.output for name, f in spec.features.items() if isinstance(f.output, Ids)}
        self.combiners = combiners_by_name(combiner, bags)
        self.threads = None if threads is None else thread_count(threads)
        self._process = os.getpid()
        self._parents_ranks: tuple[int, int] | None = None
        self._stated_ranks = None
        if rank is not None or world_size is not None:
            world_size = check_integer("world_size", world_size)
            stated = check_integer("rank", rank, 0, world_size - 1), world_size
            # Those of the process itself need no stating, and must not go along if this is broadcast.
            self._stated_ranks = None if stated == _distributed_ranks() else stated
        _, world = self._rank_and_world()
        if self.even_batches and world > 1 and not spec.group and not has_stream(source):
            self._feed.census(Reader(ranks=world), thread_count(threads))  # here, or every worker would count
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # persistent workers must see it
        self._in_workers = torch.zeros((), dtype=torch.bool).share_memory_()  # whether they had the last pass
        self._loaded: dict[str, object] | None = None  # the state that the next pass goes on from
        self._bookmark: Bookmark | None = None  # of this process's last pass

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass. Call it before each, as for a `DistributedSampler`."""
        self._epoch.fill_(check_integer("epoch", epoch, 0))
        self._in_workers.fill_(False)
        self._bookmark = None
        if self._loaded and self._loaded["epoch"] != epoch:
            self._loaded = None

    def state_dict(self) -> dict[str, object]:
        """How far the last pass has come, as a few numbers and strings. With workers, each has its own.

        >>> dataset = Dataset(sf.Spec({"y": sf.Numeric()}, label="y"), {"y": [1, 2, 3]}, batch_size=2)
        >>> _ = next(iter(dataset))
        >>> dataset.load_state_dict(dataset.state_dict())
        >>> [item.labels.tolist() for item in dataset]
        [[3.0]]
        """
        if self._loaded:
            return dict(self._loaded)
        if self._in_workers and not torch.utils.data.get_worker_info():
            raise ValueError(
                "only the workers know how far they have come; use torchdata's StatefulDataLoader and its "
                "state_dict, or num_workers=0"
            )
        return (self._bookmark or self._begin(int(self._epoch))).state()

    def load_state_dict(self, state: Mapping[str, object]) -> None:
        """Make the next pass give the rest of that state's epoch, unless `set_epoch` then names another.

        >>> dataset = Dataset(sf.Spec({"y": sf.Numeric()}), {"y": [1, 2, 3]}, batch_size=2)
        >>> dataset.load_state_dict(dataset.state_dict())
        """
        self._resumed(state)
        self._loaded = dict(state)

    def __iter__(self) -> Generator[Item, None, None]:
        if self._process != os.getpid() and _is_query(self._feed.source):
            raise ValueError(
                "a DuckDB or Polars query would hang in a forked worker; pass num_workers=0, or give the "
                "Dataset the query's result as an Arrow table or a Parquet file"
            )
        bookmark = self._resumed(self._loaded) if self._loaded else self._begin(int(self._epoch))
        self._bookmark = bookmark
        self._loaded = None
        self._in_workers.fill_(bookmark.workers > 0)
        packs = own_batches(bookmark.epoch, bookmark.position)

        def items() -> Generator[Item, None, None]:
            with contextlib.closing(packs):
                for rows, bounds, positions in packs:
                    for item, position in zip(to_items(rows, bounds, self.combiners), positions, strict=True):
                        bookmark.position = position
                        self._bookmark = bookmark  # also if `set_epoch` came after this pass was made
                        yield item

        return items()

    def _begin(self, epoch: int) -> Bookmark:
        info = torch.utils.data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        rank, world = self._rank_and_world()
        threads = self.threads or max(1, thread_count(None) // workers)
        even = bool(self.even_batches) and world > 1
        reader = Reader(rank, world, worker, workers)
        return Bookmark(Epoch(self._feed, reader, epoch, threads, even=even), workers if info else 0)

    def _resumed(self, state: Mapping[str, object]) -> Bookmark:
        epoch, position = saved_place(state)
        bookmark = self._begin(epoch)
        bookmark.check(state)
        bookmark.position = position
        return bookmark

    def __getstate__(self) -> dict[str, object]:
        """A spawned worker has no process group to ask. Any other copy goes by that of its own process."""
        ranks = _distributed_ranks() if get_spawning_popen() else None
        return vars(self) | {"_parents_ranks": ranks, "_bookmark": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state, _process=os.getpid())
        self._epoch.share_memory_()
        self._in_workers.share_memory_()

    def _rank_and_world(self) -> tuple[int, int]:
        rank, world = self._stated_ranks or _distributed_ranks() or self._parents_ranks or (0, 1)
        if world > 1 and self.even_batches is None:
            raise ValueError(
                f"with {world} ranks, state even_batches: True to train, which gives all as many batches so "
                "that none waits forever, or False to get every row"
            )
        return rank, world


def _is_query(source: object) -> bool:
    """These run on their library's threads, which a fork leaves behind."""
    if isinstance(source, list | tuple) and has_stream(source):
        return any(map(_is_query, source))
    return is_from(source, "polars", "LazyFrame") or is_from(source, "duckdb", "DuckDBPyRelation")


def _distributed_ranks() -> tuple[int, int] | None:
    group = torch.distributed
    if group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    return None
