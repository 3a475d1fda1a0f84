"""A first spec for a table: guessed from its first rows, and then tried on the others."""

import contextlib
import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sparsefeed.arguments import check_integer, check_text
from sparsefeed.errors import BadType, ParseError, quoted
from sparsefeed.io.progress import Progress
from sparsefeed.remedies import call, option
from sparsefeed.runtime.threads import in_order
from sparsefeed.spec.draft.choices import Choices, as_names, column_named
from sparsefeed.spec.draft.commented import Comment, Draft
from sparsefeed.spec.draft.guess import Guess
from sparsefeed.spec.draft.names import bare, stated_type
from sparsefeed.spec.draft.numbers import has_decimal_commas
from sparsefeed.spec.draft.pieces import Piece, Table
from sparsefeed.spec.draft.sample import Sample
from sparsefeed.spec.draft.trial import FeatureTrial, TargetTrial, Trial
from sparsefeed.spec.engine.targets import Columns, check_label, column_list
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.detection import with_format
from sparsefeed.tables.table_block import TableBlock, Wanted

_TOO_MANY_BAD = 0.05  # of the rows: a column that would cost more is left out
_PARTS = {"label": "labels", "weight": "weights", "group": "qid"}
_PARTIAL = "The guess changed along the input, which cannot be read again, so only later rows were counted."
_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.[0-9]+)?|__index_level_0__")


def draft(
    source: object,
    label: str | Sequence[str] | None = None,
    *,
    weight: str | None = None,
    group: str | None = None,
    keep: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    numeric: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    csv: Csv | None = None,
    format: str | None = None,
    rows: int = 5_000_000,
    threads: int | None = None,
    progress: Progress = False,
) -> Draft:
    """A `Spec` for any table, guessed from its first rows and tried on so many `rows`. It is not fitted.

    `label`, `weight`, `group`, `keep` and `csv` are those of `Spec`. `categorical`, `numeric` and `drop`
    overrule the guess, for names or for patterns such as `"C*"`. The result's `comments` tell what is in
    doubt and what was left out, and its `to_toml()` has them too.

    >>> spec = sf.draft({"item": [7, 8], "price": [2.5, None], "note": [None, None], "y": [0, 1]}, label="y")
    >>> spec.features["item"], spec.features["price"]
    (Vocabulary(column='item'), Numeric(fill_missing='mean', normalize='standard', column='price'))
    >>> spec.comments[0].text
    "Left out 'note': it is empty."
    """
    if csv is not None and not isinstance(csv, Csv):
        raise BadType(f"csv must be a Csv, got {csv!r}")
    roles = {"label": check_label(label)}
    roles |= {role: check_text(role, name) for role, name in [("weight", weight), ("group", group)] if name}
    choices = Choices({"categorical": categorical, "numeric": numeric, "drop": drop})
    table = Table(with_format(source, format), csv or Csv(), check_integer("rows", rows), progress)
    drafting = _Drafting(table, roles, as_names("keep", keep), choices)
    drafting.run(threads)
    return drafting.finish()


class _Drafting:
    def __init__(
        self, table: Table, roles: Mapping[str, Columns | None], keep: Sequence[str], choices: Choices
    ) -> None:
        self.table = table
        self.roles: dict[str, Any] = {role: names for role, names in roles.items() if names}
        self.keep = keep
        self.choices = choices
        self.csv = table.csv
        self.is_padded = False
        self.trials: dict[str, Trial] = {}
        self.settled: set[str] = set()  # the columns that have a trial, or need none
        self.comments: list[Comment] = []

    def run(self, threads: int | None) -> None:
        named = [name for names in self.roles.values() for name in column_list(names)]
        label = named[0] if "label" in self.roles else None
        wanted = Wanted(None, (), label, others=[*named, *self.keep])
        with contextlib.closing(self.table.pieces(wanted)) as pieces:
            first = []
            for piece in pieces:
                first.append(piece)
                if not piece.is_sampled:
                    break
            self._begin(first)
            self._try(itertools.chain(first, pieces), None, threads)
        partial = [name for name, trial in self.trials.items() if trial.is_partial]
        if partial and self.table.can_read_again:
            for name in partial:
                self.trials[name].start_over()
            self._try(self.table.pieces(wanted), partial, threads)

    def _begin(self, first: list[Piece]) -> None:
        if not first:
            raise self.table.no_rows()
        samples: dict[str, Sample] = {}
        for piece in first:
            for name, cells in piece.columns.items() if piece.is_sampled else ():
                samples.setdefault(name, Sample(name)).add(cells)
        block = first[0].own.block
        columns = [*dict.fromkeys([*block.names, *samples])]
        for role, names in self.roles.items():
            found = tuple(column_named(name, columns, block.source) for name in column_list(names))
            self.roles[role] = found[0] if isinstance(names, str) else found
        self.keep = [column_named(name, columns, block.source) for name in self.keep]
        self.choices.settle(columns, block.source)
        if layout := block.layout:
            self.is_padded = bool(layout.dialect.padded)
            if layout.header_line is None and not self.csv.names:
                self._comment("No header was found; " + option("names", ..., "Csv") + " names the columns.")
            if layout.header_line is None:
                self.csv = dataclasses.replace(self.csv, separator=layout.separator, names=list(samples))
            if layout.separator == ";" and has_decimal_commas(samples.values()):
                self.csv = dataclasses.replace(self.csv, decimal=",")
        for sample in samples.values():
            self._admit(sample, block)

    def _admit(self, sample: Sample, block: TableBlock) -> None:
        name = sample.name
        self.settled.add(name)
        sample.decimal = self.csv.decimal if block.layout else "."
        if role := next((role for role, names in self.roles.items() if name in column_list(names)), None):
            self.trials[name] = TargetTrial(sample, _PARTS[role], isinstance(self.roles[role], str))
            return
        is_kept = any(path in self.keep for path in [name, *self.table.fields.holders(name)])
        choice = "drop" if is_kept else self.choices.of(name)
        is_unnamed = name == "column_1" and block.layout and not block.layout.names[0]
        if choice == "drop":
            return
        if not choice and (is_unnamed or _PANDAS_INDEX.fullmatch(name)):
            self._leave_out(name, "it has no name of its own, like pandas' index.")
        else:
            self.trials[name] = FeatureTrial(sample, choice)

    def _try(self, pieces: Iterable[Piece], only: list[str] | None, threads: int | None) -> None:
        """The columns of a piece are tried on threads, each by one."""
        for piece in pieces:
            for name in [name for name in piece.columns if name not in self.settled]:  # as in JSON
                self._admit(Sample(name), piece.own.block)

            run = functools.partial(self._try_column, piece)
            list(in_order(run, only or list(self.trials), threads))

    def _try_column(self, piece: Piece, name: str) -> None:
        trial = self.trials[name]
        if name in piece.columns:
            trial.run(piece.columns[name], piece)
        elif isinstance(trial, TargetTrial):
            trial.run([None] * (piece.own.stop - piece.own.start), piece)

    def _comment(self, text: str, feature: str | None = None) -> None:
        self.comments.append(Comment(feature, text))

    def _leave_out(self, name: str, reason: str) -> None:
        self._comment(f"Left out {quoted(name)}: " + reason)

    def finish(self) -> Draft:
        features: dict[str, Feature] = {}
        targets = [trial for trial in self.trials.values() if isinstance(trial, TargetTrial)]
        label_values = next((list(trial.values) for trial in targets if trial.values), None)
        in_use: list[Trial] = [*targets]
        for name, trial in self.trials.items():
            if not isinstance(trial, FeatureTrial) or self.table.fields.has_fields.get(name):
                continue
            guess = self._verdict(name, trial)
            if guess.feature is None:
                self._leave_out(name, guess.comment)
                continue
            in_use.append(trial)
            own = self._features(name, guess, features)
            features |= own
            if guess.comment:
                self._comment(guess.comment, next(iter(own)))
            if trial.is_partial:
                self._comment(_PARTIAL, next(iter(own)))
        if not features:
            reason = "no column is left to make a feature of."
            for comment in self.comments:
                reason += " " + comment.text
            raise ParseError(reason, source=self.table.name)
        self._comment_on_table(in_use, features.values())
        csv = None if self.csv == Csv() else self.csv
        return Draft(
            self.comments, features, **self.roles, keep=self.keep, label_values=label_values, csv=csv
        )

    def _verdict(self, name: str, trial: FeatureTrial) -> Guess:
        refused = sum(map(len, trial.bad))
        if trial.error and refused > _TOO_MANY_BAD * self.table.rows:
            return Guess(None, f"{refused:,} of its cells are refused, the first " + _described(trial.error))
        rows = self.table.rows - refused if self.table.is_whole else math.inf
        return trial.tally.finish(trial.guess, rows, bool(trial.stated or stated_type(name)))

    def _features(self, name: str, guess: Guess, others: Mapping[str, Feature]) -> dict[str, Feature]:
        """A time gives one for each part, under a name that nothing else has."""
        feature = guess.feature
        assert feature is not None
        if self.is_padded and "strip" in feature.options():  # for requests, which no CSV reader trims
            feature = feature.replace({"strip": True})
        features = {}
        for part in guess.parts:
            own = f"{bare(name)}_{part}"
            while own in self.settled or own in others:
                own += "_"
            features[own] = feature.replace({"part": part, "column": name})
        return features or {name: feature}

    def _comment_on_table(self, trials: list[Trial], features: Iterable[Feature]) -> None:
        table = self.table
        refused = [rows for trial in trials for rows in trial.bad]
        if count := table.malformed + (len(np.unique(np.concatenate(refused))) if refused else 0):
            bad = "1 row is bad" if count == 1 else f"{count:,} rows are bad"
            self._comment(f"{bad}; pass " + option("on_error", "skip") + " to leave such rows out.")
        for error in filter(None, [table.error, *(trial.error for trial in trials)]):
            start = "One is " if error.column is None else f"Column {quoted(error.column)} has one "
            self._comment(start + _described(error))
        if not table.is_whole:
            self._comment(f"Only the first {table.rows:,} rows were read; " + option("rows") + " reads more.")
        if not all(feature.is_fitted for feature in features):
            self._comment(call("Spec.fit", "Spec.fit") + " learns the vocabularies and the statistics.")
        if "label" not in self.roles:
            self._comment("There is no label; name its column with " + option("label", ...) + ".")


def _described(error: ParseError) -> str:
    place = f"row {error.row}" if error.line is None else f"line {error.line}"
    return f"in {place}: " + error.detail + "."
