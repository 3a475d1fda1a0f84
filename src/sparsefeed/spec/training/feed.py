"""A spec's batches as a neural network needs them: finite, with their labels, shuffled and shared out."""

import contextlib
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.errors import BadType
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.threads import in_order
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.passes import nothing_left
from sparsefeed.spec.spec import Spec
from sparsefeed.spec.training.census import Census
from sparsefeed.spec.training.dealing import Reader
from sparsefeed.spec.training.finite import FinitePlan
from sparsefeed.spec.training.pieces import between, gathered, joined
from sparsefeed.spec.training.rounds import Epoch, Position, Round
from sparsefeed.tables.in_memory import has_stream

_PACK_ROWS = 1 << 16
_PACKS = 4  # of a large round, and so the threads that mix: with more, whole rounds would wait in memory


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


class Pack(NamedTuple):
    """Some batches of a round, which are mixed and converted together to spare Python."""

    round: Round
    numbers: Sequence[int]  # in the epoch

    def rows(self) -> tuple[Batch, Array]:
        """The batches as one, and their bounds."""
        start, pieces, order, bounds = self.round
        own = np.array(self.numbers) - start.batches
        begins, ends = bounds[own], bounds[own + 1]
        if order is None:  # then they are neighbours
            rows = joined(between(pieces, int(begins[0]), int(ends[-1])))
        else:
            rows = gathered(pieces, np.concatenate([order[a:b] for a, b in zip(begins, ends, strict=True)]))
        return rows, np.append(0, np.cumsum(ends - begins))


def own_batches(epoch: Epoch, start: Position) -> Generator[tuple[Batch, Array, list[Position]], None, None]:
    """The reader's batches from `start` on, several as one, with their bounds and the position after each."""

    def work(pack: Pack) -> tuple[Batch, Array, list[Position]]:
        positions = [pack.round.start._replace(given=number + 1) for number in pack.numbers]
        return *epoch.remixed(*pack.rows(), pack.numbers[0]), positions

    is_mixed = epoch.feed.shuffle_buffer and not epoch.is_query  # a query may need to keep its thread
    has_given = bool(start.given)
    with contextlib.closing(epoch.rounds(start)) as rounds:
        packs = _own_packs(epoch, rounds, start.given)
        with contextlib.closing(in_order(work, packs, min(epoch.threads, _PACKS) if is_mixed else 1)) as done:
            for result in done:
                has_given = True
                yield result
    skipped = epoch.skipped
    reader = epoch.reader
    if not has_given and skipped and reader.shard == (0, 1):
        raise nothing_left(skipped)
    if not has_given and epoch.even and not reader.worker:  # later workers may well have only surplus
        raise ValueError(
            f"the source has too few batches to give each of {reader.ranks} ranks one, so even_batches "
            "would drop every row; lower batch_size, or use fewer ranks or workers"
        )
    if skipped:
        warnings.warn(f"bad rows skipped: {skipped.count:,}. The first: {skipped.errors[0]}", stacklevel=2)


def _own_packs(epoch: Epoch, rounds: Iterable[Round], given: int) -> Iterator[Pack]:
    """Where readers take turns, each has a batch for every rank, and falls to one of the rank's workers."""
    rank, ranks, worker, workers = epoch.reader if epoch.takes_turns else Reader()
    held = None  # until its turn is known to be full
    for one in rounds:
        end = one.start.batches + len(one.bounds) - 1
        own = range(worker * ranks + rank, end, workers * ranks)
        own = own[len(range(own.start, max(given, one.start.batches), own.step)) :]
        full = end - end % ranks if epoch.even else end
        if held and held.numbers[0] < full:
            yield held
            held = None
        if own and own[-1] >= full:
            held = Pack(one, own[-1:])
            own = own[:-1]
        rows = int(one.bounds[-1])
        step = max(1, (rows if one.order is None else max(_PACK_ROWS, rows // _PACKS)) // epoch.feed.size)
        yield from (Pack(one, own[first : first + step]) for first in range(0, len(own), step))
