"""Cells that all rows share, such as a user's beside many candidates. What reads only those runs once."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.columns.cells.text import TooMuchText
from sparsefeed.errors import BadType, ParseError
from sparsefeed.io.progress import Progress
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, empty
from sparsefeed.runtime.threads import thread_count
from sparsefeed.sparse.container import Sparse, assemble
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.passes import Range, is_whole
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.engine.rows import Result, Rows, WrongType
from sparsefeed.spec.engine.running import one_batch
from sparsefeed.spec.engine.targets import column_list
from sparsefeed.spec.outputs import AnyOutput
from sparsefeed.spec.steps import Padded
from sparsefeed.tables.any_table import read_table
from sparsefeed.tables.letter_case import check_letter_case
from sparsefeed.tables.nested import field_of, first_step, has_field
from sparsefeed.tables.table_block import TableBlock, Wanted

_REQUEST_ROWS = 2048  # up to which a table in memory is one block, without being measured
_BLOCK_ITEMS = 1 << 24  # of one feature; blocks are sized by the candidates, and not by what is repeated
_KEPT_DIVISIONS = 64


class Contexts:
    """Runs a plan with any context. A server sees the same keys again and again, so it divides it once."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.names = (*plan.required, *plan.optional)
        self.dotted = [name for name in self.names if "." in name]
        self.divided = functools.lru_cache(_KEPT_DIVISIONS)(functools.partial(_Division.of, plan))

    def transform(
        self, source: object, context: object, on_error: str, threads: int | None, progress: Progress
    ) -> Batch:
        if not isinstance(context, dict | Mapping):
            reason = f" must be a dict of one row's cells, got {type(context).__name__}"
            raise BadType(option("context") + reason)
        try:
            row = _of_context(self._row, context)
            division = self.divided(tuple(row.columns))
            request = _Request(self.plan, division, row, _of_context(division.once.batch, row))
            blocks = read_table(
                source, division.wanted, csv=self.plan.csv, progress=progress, on_error=on_error, hasty=True
            )
            return one_batch(self.plan, blocks, request.batch, request.whole_batch, on_error, threads)
        except _BadContext as bad:
            (error,) = bad.args
            reason = "in " + option("context") + ", " + error.reason
            raise ParseError(reason, column=error.column, token=error.token) from None

    def _row(self, context: Mapping[str, Any]) -> Rows:
        """The cells that the plan reads. A field that a dict lacks is missing, but a label is then absent."""
        columns = {name: [context[name]] for name in self.names if name in context}
        if len(columns) < len(context):
            check_letter_case([context], self.names, context)
            for name in self.dotted:
                if has_field(context, name) if name in self.plan.optional else first_step(name, context):
                    columns[name] = [field_of(context, name)]
        return Rows(columns, 1)


class _BadContext(Exception):
    """Holds a `ParseError`, for which a pass would blame a candidate, and skip that."""


def _of_context(work: Callable[[Any], Result], context: object) -> Result:
    try:
        return work(context)
    except ParseError as error:
        raise _BadContext(error) from None
    except TooMuchText:
        raise _BadContext(ParseError("a cell is too long; shorten it")) from None


class _Division(NamedTuple):
    """A plan as the part that reads only the context, and the rest."""

    once: Plan
    rest: Plan
    wanted: Wanted  # of the candidates
    mixed: list[str]  # the context's columns that the rest reads too

    @classmethod
    def of(cls, plan: Plan, given: Collection[str]) -> Self:
        def part(is_own: Callable[[Iterable[str]], bool]) -> Plan:
            targets = {name: own for name, own in plan.layout.targets.items() if is_own(column_list(own))}
            return dataclasses.replace(
                plan,
                encoders={name: one for name, one in plan.encoders.items() if is_own(one.columns)},
                layout=plan.layout._replace(targets=targets),
                keep=[name for name in plan.keep if is_own([name])],
            )

        are_given = set(given).issuperset
        rest = part(lambda columns: not are_given(columns))
        # The context's columns are asked for too, so that any in both show.
        wanted = rest.wanted._replace(
            required=[name for name in rest.required if name not in given],
            optional=list(dict.fromkeys([*rest.optional, *given])),
            given=given,
        )
        mixed = [name for name in (*rest.required, *rest.optional) if name in given]
        return cls(part(are_given), rest, wanted, mixed)


class _Request(NamedTuple):
    plan: Plan
    division: _Division
    row: Rows  # the context
    once: Batch  # what that gives alone

    def whole_batch(self, table: TableBlock, threads: int | None) -> Batch | None:
        if threads is not None:
            thread_count(threads)
        if is_whole(table) and table.rows <= _REQUEST_ROWS:
            with contextlib.suppress(ParseError, TooMuchText):
                return self.batch(Range(table, 0, table.rows).rows())
        return None

    def batch(self, rows: Rows) -> Batch:
        """What the whole plan gives if each of the rows has the context's cells too."""
        plan, division, row, once = self
        count = rows.size
        if count and (both := rows.columns.keys() & row.columns.keys()):
            reason = "the column is in both the source and " + option("context") + "; leave it out of one"
            raise WrongType(reason, column=min(both))
        rest = division.rest.batch(_Beside(rows, row, division.mixed))
        features = {name: _repeated(x, count, once.outputs[name]) for name, x in once.features.items()}
        features |= rest.features
        kept = {name: cells.take(arrow_numbers(np.zeros(count, INT32))) for name, cells in once.kept.items()}
        kept |= rest.kept
        return Batch(
            plan.layout,
            {name: features[name] for name in plan.encoders},
            {name: kept[name] for name in plan.keep},
            **{name: _tiled(x, count) for name, x in once.targets.items()},
            **rest.targets,
        )


class _Beside(Rows):
    """Candidates with some of the context's cells in each row."""

    __slots__ = ("context",)

    def __init__(self, rows: Rows, context: Rows, names: list[str]) -> None:
        repeated = {name: context.columns[name] * rows.size for name in names}
        super().__init__(rows.columns | repeated, rows.size, rows.decimal)
        self.context = context

    def keys(self, columns: Collection[str], work: Callable[[Rows], Sparse]) -> Sparse:
        if not all(map(self.context.columns.__contains__, columns)):
            return work(self)
        if work not in self.results:
            self.results[work] = _repeated_entries(_of_context(work, self.context), self.size)
        return self.results[work]


def _repeated(x: Any, count: int, output: AnyOutput) -> Any:
    """One row `count` times. `take` gives that too, but takes longer than the row's own work."""
    if isinstance(x, Sparse):
        return _repeated_entries(x, count)
    if isinstance(x, Padded):
        return Padded(*[_tiled(part, count) for part in x.parts])
    return _tiled(x, count) if isinstance(x, np.ndarray) else output.take(x, np.zeros(count, int))


def _repeated_entries(x: Sparse, count: int) -> Sparse:
    offsets = np.arange(count + 1, dtype=x.offsets.dtype)
    if len(x.indices) == 1 and x.values is None:
        return assemble(offsets, x.indices.repeat(count), None, (count, x.shape[1]))
    indices = _tiled(x.indices[None], count).ravel()
    values = None if x.values is None else _tiled(x.values[None], count).ravel()
    offsets *= len(x.indices)
    return assemble(offsets, indices, values, (count, x.shape[1]))


def _tiled(row: Array, count: int) -> Array:
    """`[1, ...]` as `[count, ...]`, in memory of its own: frameworks warn of views, or write to them."""
    if row.size == 1:
        return row.repeat(count, 0)
    if count > 1 and count * row.size > _BLOCK_ITEMS:
        raise TooMuchText
    out = empty(count * row.size, row.dtype).reshape(count, *row.shape[1:])
    out[...] = row
    return out
