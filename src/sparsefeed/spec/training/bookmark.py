"""A reader's position in an epoch as plain data, with all that must be the same to go on from there."""

import functools
import hashlib
import zlib
from collections.abc import Mapping
from fractions import Fraction

import msgspec

from sparsefeed.errors import BadType
from sparsefeed.io.listing import names_in
from sparsefeed.io.splits import WHOLE, Portion
from sparsefeed.spec import saved
from sparsefeed.spec.training.feed import Feed
from sparsefeed.spec.training.rounds import Epoch, Position, sampled
from sparsefeed.tables.any_table import named_files
from sparsefeed.tables.in_memory import has_stream

VERSION = 1  # to be raised whenever the same options come to give other batches

_HEAD_BYTES = 1 << 14
_SAMPLES, _SAMPLE_ROWS = 8, 256  # of a table in memory


class Bookmark:
    """`workers` is 0 in the training process itself."""

    def __init__(self, epoch: Epoch, workers: int) -> None:
        self.epoch = epoch
        self.workers = workers
        self.position = Position()

    @functools.cached_property
    def _setting(self) -> dict[str, object]:
        feed, reader = self.epoch.feed, self.epoch.reader
        return {
            "version": VERSION,
            "num_workers": self.workers,
            "worker": reader.worker,
            "world_size": reader.ranks,
            "rank": reader.rank,
            "batch_size": feed.size,
            "shuffle_buffer": feed.shuffle_buffer,
            "seed": feed.seed,
            "even_batches": self.epoch.even,
            "on_error": feed.on_error,
            "spec": saved.pack(feed.spec.__getstate__()[0], ())[-1].hex()[:16],
            "source": _source_digest(feed),
        }

    def state(self) -> dict[str, object]:
        position = self.position._asdict() | {"cursors": list(map(list, self.position.cursors))}
        return self._setting | {"epoch": self.epoch.number, "position": position}

    def check(self, state: Mapping[str, object]) -> None:
        """Refuses a state that was saved in another setting."""
        for name, own in self._setting.items():
            if state.get(name) == own:
                continue
            if name == "version":
                reason = "another version of sparsefeed, which orders rows in another way"
            elif name in ("spec", "source"):
                reason = f"another {name}"
            else:
                reason = f"{name}={state.get(name)!r}, but this is {own!r}"
            raise ValueError(f"the state was saved with {reason}; use the same, or begin the epoch anew")


def saved_place(state: object) -> tuple[int, Position]:
    """A state's epoch and position."""
    if not isinstance(state, Mapping):
        raise BadType(f"state must be a dict, as from state_dict, got {type(state).__name__}")
    try:
        values = [state["epoch"], [state["position"][name] for name in Position._fields]]
        return msgspec.convert(values, tuple[int, Position])
    except (KeyError, TypeError, msgspec.ValidationError):
        raise ValueError("this is no state of a Dataset; pass what its state_dict gave") from None


def _source_digest(feed: Feed) -> str:
    """Files may have moved to another folder. A query is checked as it is read again."""
    marks: list[object] = []
    if files := named_files(feed.source):
        marks += [(names_in(file.path)[-1:], file.partition, file.size) for file in files]
        with files[0].open() as stream:
            marks.append(zlib.crc32(stream.read(_HEAD_BYTES)))
    elif not has_stream(feed.source):
        for table in feed.plan.read(feed.source, "skip"):
            samples = map(table.narrowed, _sample_portions(len(table)))
            outcomes = feed.plan.run(feed.plan.batch, samples, "skip", 1)
            marks += [len(table), *(sampled(outcome.result, 0) for outcome in outcomes)]
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:16]


def _sample_portions(rows: int) -> list[Portion]:
    if rows <= _SAMPLES * _SAMPLE_ROWS:
        return [WHOLE]
    starts = (Fraction(number, _SAMPLES) for number in range(_SAMPLES))
    return [Portion(start, start + Fraction(_SAMPLE_ROWS, rows)) for start in starts]
