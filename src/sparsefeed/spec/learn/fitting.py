"""The pass that learns. A cluster runs its steps apart: `read` on each machine, then `merge` and `finish`."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sparsefeed.errors import ParseError, Skipped
from sparsefeed.io.progress import Progress
from sparsefeed.runtime.threads import in_order, thread_count
from sparsefeed.spec.engine import passes
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.learn.extending import extenders
from sparsefeed.spec.learn.learner import Learner
from sparsefeed.spec.tokens import NOT_LEARNED
from sparsefeed.tables.any_table import read_table
from sparsefeed.tables.frames import check_keys
from sparsefeed.tables.table_block import TableBlock

if TYPE_CHECKING:
    from sparsefeed.spec.spec import Spec

_LONG_COLUMN = 1 << 17


class Fitting:
    """A learner for each of `spec.learnable`, or only to `extend` its vocabularies, and their `columns`."""

    def __init__(self, spec: "Spec", on_error: str, extend: bool = False) -> None:
        self.spec = spec
        self.on_error = on_error
        self.learners = (
            extenders(spec) if extend else {name: spec.features[name].learner() for name in spec.learnable}
        )
        self.skipped = Skipped()
        self._learned: dict[str, Mapping[str, object]] = {}  # by those that have finished early
        self._busy: set[int] = set()  # the learners that a thread is adding to
        whole = Plan.of(with_stand_ins(spec, self.learners))
        # To skip the rows that `transform` will skip, all of it has to run. Otherwise labels are enough.
        self.reads_all_rows = on_error == "skip" or bool(self.learners)
        self._plan = whole.only_labels() if self.learners and on_error != "skip" else whole
        self._readers: list[tuple[Learner[Any], Learner[Any]]] = []  # each with the one that it reads for
        columns = [*self._plan.required, *self._plan.optional]
        for name, named in spec.features.items():
            if name in self.learners:
                self._readers.append((self.learners[name], self.learners[name]))
                columns.append(named.source_column)
            for feature in named, *named.inner(spec.features.__getitem__):
                if feature.owner in self.learners:
                    self._readers.append((feature.learner(), self.learners[feature.owner]))
                    columns.append(feature.source_column)
        self.columns = list(dict.fromkeys(columns))
        others = [name for name in (*whole.required, *whole.optional) if name not in columns]
        self._wanted = whole.wanted._replace(required=self.columns, optional=(), others=others)

    def read(self, source: object, threads: int | None, progress: Progress) -> None:
        """Learn from a whole table."""
        check_keys(source, self.columns)
        blocks = read_table(
            source, self._wanted, csv=self.spec.csv, progress=progress, on_error=self.on_error, hasty=True
        )
        with contextlib.closing(blocks):
            first = next(blocks)
            if passes.is_whole(first) and self.on_error == "raise":
                self._read_by_column(first, threads)
            if not self.read_blocks(itertools.chain([first], blocks), threads):
                self.refuse_no_rows()

    def _read_by_column(self, table: TableBlock, threads: int | None) -> None:
        """Each thread takes whole columns, so that a learner's memory stays in one cache.

        The pass then leaves those out, unless there is a fault: it finds the first one of all.
        """
        workers = thread_count(threads)
        are_many = len(self.learners) >= 4 * workers  # then no large vocabulary keeps the others waiting
        shared = {id(learner) for reader, learner in self._readers if reader is not learner}
        names = [name for name, one in self.learners.items() if one.is_bounded or are_many]
        names = [name for name in names if id(self.learners[name]) not in shared]
        if table.rows < _LONG_COLUMN or len(names) < workers:
            return

        def learn(name: str) -> None:
            learner, column = self.learners[name], self.spec.features[name].source_column
            own = TableBlock({column: table.columns[column]}, table.rows)

            def go_through(add: Callable[[object], None]) -> None:
                list(self._plan.run(lambda rows: add(learner.read(rows)), [own], "raise", 1))

            # It finishes while it is warm, and so that the next column gets a vocabulary's memory.
            self._learned[name] = learner.learn_alone(go_through)

        with contextlib.suppress(ParseError):
            list(in_order(learn, names, threads))
            done = {id(self.learners[name]) for name in names}
            self._readers = [pair for pair in self._readers if id(pair[1]) not in done]
        if not self._readers:
            labels = {*self._plan.required, *self._plan.optional}
            table.columns = {name: cells for name, cells in table.columns.items() if name in labels}

    def read_blocks(self, blocks: Iterable[TableBlock], threads: int | None) -> int:
        """Learn from some of the rows, and count the good ones. There need be none."""
        with contextlib.closing(self._plan.run(self._learn, blocks, self.on_error, threads)) as outcomes:
            if self.reads_all_rows:
                return passes.good_rows(outcomes, self.skipped)
            next(outcomes, None)  # the first rows show whether the columns are there
        return 0

    def refuse_no_rows(self) -> None:
        """For a table without a good row. An empty one will do only if there is nothing to learn."""
        if self.skipped:
            raise passes.nothing_left(self.skipped)
        if self.learners:
            names = ", ".join(map(repr, self.learners))
            raise ParseError(f"the table has no rows to learn {names} from; check the source and any filter")

    def finish(self, threads: int | None = None) -> "Spec":
        def learned(name: str) -> Mapping[str, object]:
            return self._learned[name] if name in self._learned else self.learners[name].finish(threads)

        names = list(self.learners)
        return self.spec.with_learned(
            dict(zip(names, in_order(learned, names, threads), strict=True)), self.skipped
        )

    def _learn(self, rows: Rows) -> None:
        errors = []
        found = []
        try:
            self._plan.batch(rows)
        except ParseError as error:
            errors.append(error)
        for reader, learner in self._readers:
            try:
                found.append((learner, reader.read(rows)))
            except ParseError as error:
                errors.append(error)
        if errors:
            raise passes.together(errors)
        self._add(found)

    def _add(self, found: list[tuple[Learner[Any], object]]) -> None:
        """Threads keep out of each other's way, since what two count at once has to be merged later."""
        while found:
            free = (number for number, (learner, _) in enumerate(found) if id(learner) not in self._busy)
            learner, seen = found.pop(next(free, 0))
            self._busy.add(id(learner))
            learner.add(seen)
            self._busy.discard(id(learner))


def with_stand_ins(spec: "Spec", names: Iterable[str]) -> "Spec":
    """As if these features had learned from no rows. It refuses the same rows as the fitted spec."""
    return spec.with_learned({name: _stand_in(spec.features[name]) for name in names})


def _stand_in(feature: Feature) -> Mapping[str, object]:
    return {"tokens": NOT_LEARNED} if "tokens" in feature.learns else feature.learner().finish(1)
