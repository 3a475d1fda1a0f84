"""Learning vocabularies, in three steps that a cluster can run apart.

`count_tokens` counts some of the rows, `counting.choose_tokens` picks a vocabulary from all the counts, and
`Spec.with_vocabularies` makes the fitted spec.
"""

import contextlib
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparsefeed.errors import ParseError, Skipped
from sparsefeed.io.progress import Progress
from sparsefeed.kernels.hashing.token_table import TokenTable
from sparsefeed.spec.engine import passes
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.vocabulary import Vocabulary
from sparsefeed.spec.learn.counting import Counter, as_counts, weighted_tokens
from sparsefeed.tables.in_memory import check_keys

if TYPE_CHECKING:
    from sparsefeed.spec.spec import Spec


def count_tokens(
    spec: "Spec", source: Any, *, on_error: str = "raise", threads: int | None = None
) -> dict[str, pa.Table]:
    """For each of `spec.learnable`, a table of each `token` (bytes) and its `count`, in no order.

    `source` may be only a part of the data, so it is no error if all its rows are skipped.
    """
    tables = count_in_tables(spec, source, on_error, threads, False, None)
    return {name: as_counts(table) for name, table in tables.items()}


def count_in_tables(
    spec: "Spec", source: Any, on_error: str, threads: int | None, progress: Progress, skipped: Skipped | None
) -> dict[str, TokenTable]:
    counters = {name: Counter() for name in spec.learnable}
    counted = [(feature, counters[owner]) for feature, owner in _counted(spec)]
    plan = _checking_plan(spec, on_error)
    check_keys(source, columns := needed_columns(spec, on_error))

    def count(rows: Rows) -> None:
        errors, found = [], []
        try:
            plan.batch(rows)
        except ParseError as error:
            errors.append(error)
        for feature, counter in counted:
            try:
                found.append((counter, rows.read(feature.column, weighted_tokens, feature.reader)))
            except ParseError as error:
                errors.append(error)
        if errors:
            raise passes.together(errors)
        for counter, tokens in found:
            counter.add(*tokens)

    blocks = plan.read(source, on_error, progress, columns=columns)
    pieces = plan.run(count, blocks, on_error, threads)
    with contextlib.closing(pieces):
        if not counters:  # the first rows show whether the columns are there
            next(pieces)
        else:
            for _ in pieces if skipped is None else passes.tally(pieces, skipped):
                pass
    return {name: counter.finish() for name, counter in counters.items()}


def needed_columns(spec: "Spec", on_error: str) -> list[str]:
    """Those that counting reads."""
    plan = _checking_plan(spec, on_error)
    counted = (name for feature, _ in _counted(spec) for name in feature.columns())
    return list(dict.fromkeys([*plan.required, *plan.optional, *counted]))


def unlearned(spec: "Spec") -> "Spec":
    """With empty vocabularies for those to be learned. It refuses the same rows as the fitted spec."""
    return spec.with_vocabularies(dict.fromkeys(spec.learnable, ()))


def _counted(spec: "Spec") -> list[tuple[Vocabulary, str]]:
    """The features whose tokens count, each with the name of the vocabulary that they count for."""
    learnable = set(spec.learnable)
    return [
        (feature, owner)
        for name, feature in spec.features.items()
        if isinstance(feature, Vocabulary) and (owner := feature.shared_with or name) in learnable
    ]


def _checking_plan(spec: "Spec", on_error: str) -> Plan:
    """To skip the rows that `transform` will skip, all of it has to run. Otherwise labels are enough."""
    if on_error == "skip" or not spec.learnable:
        return unlearned(spec)._plan
    return Plan({}, spec.label, None, None, (), spec.label_values, spec.csv)
