"""How a spec turns one block of rows into a batch."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from sparsefeed.errors import ParseError
from sparsefeed.io.progress import Progress
from sparsefeed.spec.batch import Batch, Layout
from sparsefeed.spec.engine import passes, targets
from sparsefeed.spec.engine.kept import kept_column
from sparsefeed.spec.engine.rows import Rows, WrongType
from sparsefeed.spec.kinds.base import Feature
from sparsefeed.spec.tokens import Tokens
from sparsefeed.tables.any_table import read_table
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.table_block import TableBlock


class Plan:
    """Where a table has no labels, as in serving, it needs no weights or groups either."""

    def __init__(
        self,
        features: Mapping[str, Feature],
        label: str | None,
        weight: str | None,
        group: str | None,
        keep: Sequence[str],
        label_values: Sequence[str] | None,
        csv: Csv | None,
    ) -> None:
        for feature in features.values():
            feature.prepare()
        self.features, self._rest = dict(features), (label, weight, group, keep, label_values, csv)
        self.keep, self.csv, self.label = keep, csv, label
        self.classes = None if label_values is None else Tokens.of("label_values", label_values)
        names = {"labels": label, "weights": weight, "qid": group}
        self.targets = {part: column for part, column in names.items() if column is not None}
        lengths = {k: getattr(f, "max_length", getattr(f, "length", None)) for k, f in features.items()}
        self.layout = Layout(lengths, names, frozenset(k for k, f in features.items() if f.kind == "crossed"))
        used = [*(column for feature in features.values() for column in feature.columns()), *keep]
        self.required = list(dict.fromkeys(used if label is not None else [*used, *self.targets.values()]))
        self.optional = [name for name in dict.fromkeys(self.targets.values()) if name not in self.required]

    @functools.cached_property
    def parts(self) -> list[tuple[list[str], "Plan"]]:
        """Plans that share no work, with their columns. The last has all that is not a feature."""
        owners: dict[str, dict[str, Feature]] = {}  # by column
        for name, feature in self.features.items():
            group = {name: feature}
            for column in feature.columns():
                group |= owners.get(column, {})
            owners |= {column: group for member in group.values() for column in member.columns()}
        groups = {id(group): group for group in owners.values()}.values()
        plans = [*(Plan(group, None, None, None, (), None, None) for group in groups), Plan({}, *self._rest)]
        return [([*plan.required, *plan.optional], plan) for plan in plans]

    def read(
        self,
        source: Any,
        on_error: str,
        progress: Progress,
        shard: tuple[int, int] = (0, 1),
        columns: Sequence[str] | None = None,
    ) -> Generator[TableBlock, None, None]:
        """The spec's columns, or just these."""
        required, optional = (self.required, self.optional) if columns is None else (columns, ())
        return read_table(
            source,
            required,
            optional,
            csv=self.csv,
            progress=progress,
            shard=shard,
            on_error=on_error,
            hasty=True,
        )

    def run(
        self,
        work: passes.Work,
        blocks: Generator[TableBlock, None, None],
        on_error: str,
        threads: int | None,
        first: TableBlock | None = None,
    ) -> Generator[passes.Piece, None, None]:
        """A pass over the blocks, after any that was taken from them already."""
        with contextlib.closing(blocks):
            every = blocks if first is None else itertools.chain([first], blocks)
            yield from passes.run(work, every, self.csv.decimal if self.csv else ".", on_error, threads)

    def batch(self, rows: Rows) -> Batch:
        """All parts are tried even if one fails, so that the error stands for the bad rows of all."""
        errors: list[ParseError] = []
        features, others = {}, {}
        for name, feature in self.features.items():
            try:
                features[name] = feature.compute(rows)
            except ParseError as error:
                errors.append(error)
        for part, column in self.targets.items():
            try:
                if column in rows.columns:
                    others[part] = self._target(part, column, rows)
                elif self.label in rows.columns:
                    raise WrongType(
                        f"there is no column {column!r}, which rows with a label need for their {part}"
                    )
            except ParseError as error:
                errors.append(error)
        if errors:
            raise passes.together(errors)
        kept = {name: rows.read(name, kept_column) for name in self.keep} if self.keep else {}
        return Batch(self.layout, features, kept, **others)

    def _target(self, part: str, column: str, rows: Rows) -> Any:
        if part == "qid":
            return rows.read(column, targets.group_ids)
        if part == "labels" and self.classes is not None:
            return rows.read(column, targets.label_positions, self.classes)
        return rows.read(column, targets.required_numbers, part.removesuffix("s"), rows.decimal)
