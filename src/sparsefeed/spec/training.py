"""The loop behind the PyTorch and TensorFlow datasets."""

import contextlib
import itertools
import warnings
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from sparsefeed.errors import INT64_MAX, BadType, Skipped
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.engine.rows import Rows, WrongType
from sparsefeed.spec.outputs import Ids
from sparsefeed.spec.spec import Spec


class Feed:
    """A spec's batches as a neural network needs them: with their labels, and without NaN."""

    def __init__(self, spec: Spec, source: object) -> None:
        if not isinstance(spec, Spec):
            raise BadType(f"spec must be a Spec, got {type(spec).__name__}")
        self.spec = spec
        self.source = source
        self._plan = _RefusingPlan.of(spec)

    def __reduce__(self) -> tuple[object, ...]:
        return Feed, (self.spec, self.source)

    def no_rows(self) -> Batch:
        return self._plan.no_rows()

    def batches(
        self,
        size: int,
        shuffle_buffer: int = 0,
        random: np.random.Generator | None = None,
        limit: int | None = None,
        /,
        **scanning: Any,
    ) -> Generator[Batch, None, None]:
        """One pass, of `limit` batches if that is given. `scanning` has options of `Spec.scan`."""
        scanned = size
        if shuffle_buffer and not self.spec.group:  # rows that are about to be mixed need no cutting first
            scanned *= min(-(-shuffle_buffer // size), INT64_MAX // size)
        skipped = Skipped()
        given = 0
        with contextlib.closing(self._scan(scanned, skipped, **scanning)) as scan:
            batches = _shuffled(scan, shuffle_buffer, size, random) if random and shuffle_buffer else scan
            for batch in itertools.islice(batches, limit):
                given += 1
                yield batch
        if given < (limit or 0):
            raise RuntimeError("the source has shrunk since its rows were counted; make a new Dataset")
        if skipped:
            warnings.warn(
                f"bad rows skipped: {skipped.count:,}. The first: {skipped.errors[0]}", stacklevel=2
            )

    def count_batches(self, size: int, shard: tuple[int, int], on_error: str, threads: int) -> int:
        if self.spec.group or on_error == "skip":
            return sum(
                1 for _ in self._scan(size, Skipped(), shard=shard, on_error=on_error, threads=threads)
            )
        rows = sum(map(len, self._plan.read(self.source, on_error, shard=shard)))  # no cell is decoded
        return -(-rows // size)

    def _scan(self, size: int, skipped: Skipped, **scanning: Any) -> Generator[Batch, None, None]:
        with contextlib.closing(self._plan.scan(self.source, size, **scanning)) as scan:
            for batch in scan:
                if batch.labels is None and self.spec.label is not None:
                    remedy = "add it or, to predict, use spec.scan"
                    raise ValueError(f"the source has no column {self.spec.label!r} for the labels; {remedy}")
                skipped.add(batch.skipped.count, batch.skipped.errors)
                if len(batch):
                    yield batch


def refuse_nan(batch: Batch) -> Batch:
    """The batch, if no feature has NaN. The spec is at fault as much as the row, so no row is skipped."""
    for name, x in batch.features.items():
        output = batch.outputs[name]
        floats = output.floats(x)
        if floats is not None and np.isnan(floats).any():
            remedy = "say what stands in for it, as in Numeric(fill_missing=0)"
            if isinstance(output, Ids):
                remedy = "remove that entry from the data"
            reason = f"feature {name!r} has NaN, which would spread through the model; {remedy}"
            raise WrongType(reason, row=output.row_of(x, int(np.isnan(floats).argmax())))
    return batch


class _RefusingPlan(Plan):
    """Refuses NaN within the pass, where a row's file and line are still known."""

    def batch(self, rows: Rows) -> Batch:
        return refuse_nan(super().batch(rows))


def _shuffled(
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
