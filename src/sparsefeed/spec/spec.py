"""The one thing that training and serving share."""

import contextlib
import dataclasses
import functools
import io
import itertools
from collections.abc import Generator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from sparsefeed.arguments import as_texts, check_integer, check_list, check_text
from sparsefeed.errors import BadType, ParseError, Skipped, suggestion
from sparsefeed.io.batching import GoodRows, in_batches
from sparsefeed.io.output import open_output
from sparsefeed.io.progress import Progress
from sparsefeed.io.sources import find_sources
from sparsefeed.spec import saved, toml
from sparsefeed.spec.batch import Batch, build
from sparsefeed.spec.engine import passes
from sparsefeed.spec.engine.by_column import whole_batch
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.base import Feature, bind_all
from sparsefeed.spec.kinds.vocabulary import Vocabulary
from sparsefeed.spec.learn import fitting
from sparsefeed.spec.learn.counting import choose_tokens
from sparsefeed.spec.report import FeatureReport, Tally
from sparsefeed.spec.side_by_side import column_names
from sparsefeed.spec.tokens import Tokens
from sparsefeed.tables.csv_layout import Csv


class Spec:
    """How a table's columns become features. A spec never changes: `fit` returns a new one.

    `features` maps names to kinds. `label`, `weight` and `group` name the columns for a batch's `labels`,
    `weights` and `qid`, and those in `keep` ride along. `label_values` lists the texts of a label that is
    no number. `csv` states what cannot be seen in a CSV file.

    A source is CSV, TSV, Parquet or JSON Lines files, a pandas, Polars or Arrow table, an Arrow stream, a
    dict of columns or a list of dicts. `on_error="skip"` leaves out the rows that have a bad cell.

    >>> spec = sf.Spec({"city": sf.Vocabulary(), "age": sf.Numeric()}, label="clicked")
    >>> spec = spec.fit({"city": ["oslo", "lima"], "age": [31, 45], "clicked": [0, 1]})
    >>> spec.transform([{"city": "oslo", "age": 28}]).to_scipy().toarray().tolist()
    [[0.0, 1.0, 0.0, 28.0]]
    """

    features: Mapping[str, Any]
    label: str | None
    weight: str | None
    group: str | None
    keep: tuple[str, ...]
    label_values: tuple[str, ...] | None
    csv: Csv | None
    skipped: Skipped  # what the `fit` that made this spec left out
    _learned: frozenset[str]

    def __init__(
        self,
        features: Mapping[str, Feature],
        label: str | None = None,
        weight: str | None = None,
        group: str | None = None,
        keep: Sequence[str] = (),
        label_values: Sequence[str] | None = None,
        csv: Csv | None = None,
    ) -> None:
        if csv is not None and not isinstance(csv, Csv):
            raise BadType(f"csv must be a Csv, got {csv!r}")
        if label_values is not None:
            label_values = as_texts("label_values", label_values)
            if label is None or not label_values or len(set(label_values)) < len(label_values):
                raise ValueError(f"label_values must list each text of the label once, got {label_values!r}")
        columns = {"label": label, "weight": weight, "group": group}
        vars(self).update(
            {name: None if column is None else check_text(name, column) for name, column in columns.items()},
            features=MappingProxyType(bind_all(features)),
            keep=tuple(dict.fromkeys(check_text("each of keep", name) for name in check_list("keep", keep))),
            label_values=label_values,
            csv=csv,
            skipped=Skipped(),
            _learned=frozenset(),
        )

    def fit(
        self, source: Any, *, on_error: str = "raise", threads: int | None = None, progress: Progress = False
    ) -> "Spec":
        """A new spec with the vocabularies learned in one pass: by falling count, then by bytes.

        Its `skipped` tells what `on_error="skip"` left out.

        >>> spec = sf.Spec({"city": sf.Vocabulary(min_count=2)})
        >>> spec.fit({"city": ["a", "b", "b"]}).features["city"].tokens
        ['b']
        """
        tables = fitting.count_in_tables(self, source, on_error, threads, progress, skipped := Skipped())
        chosen = {
            name: choose_tokens(self.features[name], tables.pop(name), threads) for name in list(tables)
        }
        fitted = self.with_vocabularies(chosen)
        vars(fitted)["skipped"] = skipped
        return fitted

    def transform(
        self, source: Any, *, on_error: str = "raise", threads: int | None = None, progress: Progress = False
    ) -> Batch:
        """All rows as one batch.

        >>> sf.Spec({"age": sf.Numeric()}).transform([{"age": 31}, {}])["age"].tolist()
        [31.0, nan]
        """
        plan = self._plan
        blocks = plan.read(source, on_error, progress)
        first = next(blocks)
        if (batch := whole_batch(plan, first, threads)) is not None:
            next(blocks, None)  # which ends any progress bar
            return batch
        with contextlib.closing(plan.run(plan.batch, blocks, on_error, threads, first)) as pieces:
            good = passes.tally(pieces, skipped := Skipped())
            batch = build((piece.result, piece.share) for piece in good)
        batch.skipped = skipped
        return batch

    def scan(
        self,
        source: Any,
        batch_size: int = 65536,
        *,
        shard: tuple[int, int] = (0, 1),
        on_error: str = "raise",
        threads: int | None = None,
        progress: Progress = False,
    ) -> Generator[Batch, None, None]:
        """Batches of `batch_size` rows, in flat memory. With groups, a batch runs on to the end of one.

        `shard=(i, n)` gives reader `i` of `n` its own part of the rows.

        >>> [len(batch) for batch in sf.Spec({"age": sf.Numeric()}).scan({"age": range(5)}, batch_size=2)]
        [2, 2, 1]
        """
        plan, size = self._plan, check_integer("batch_size", batch_size)
        if len(check_list("shard", shard)) != 2:
            raise ValueError(f"shard must be (number, count), got {shard!r}")
        count = check_integer("shard[1]", shard[1])
        shard, turns = (check_integer("shard[0]", shard[0], 0, count - 1), count), (0, 1)
        if self.group is not None:  # parts of the input would cut groups, so readers take turns at batches
            shard, turns = turns, shard

        def batches() -> Generator[Batch, None, None]:
            blocks = plan.read(source, on_error, progress, shard)
            with contextlib.closing(plan.run(plan.batch, blocks, on_error, threads)) as pieces:
                rows = map(_good_rows, pieces)
                for batch in itertools.islice(
                    in_batches(rows, size, Batch.concatenate), turns[0], None, turns[1]
                ):
                    if not len(batch) and shard[1] == 1:
                        raise passes.nothing_left(batch.skipped)
                    yield batch

        return batches()

    def report(
        self, source: Any, *, on_error: str = "raise", threads: int | None = None, progress: Progress = False
    ) -> dict[str, FeatureReport]:
        """For each feature: what is missing, how many tokens there are, and how many collide or are unknown.

        To a vocabulary that is not learned yet, every token is unknown.

        >>> sf.Spec({"city": sf.Hashed(1)}).report({"city": ["oslo", "lima", ""]})["city"].colliding
        1.0
        """
        spec = self.with_vocabularies({name: () for name in self.learnable if name not in self._learned})
        plan, tallies = spec._plan, {name: Tally(feature) for name, feature in spec.features.items()}

        def add(rows: Rows) -> None:
            batch = plan.batch(rows)
            for name, tally in tallies.items():
                tally.add(tally.feature.survey(rows, batch[name]))

        blocks = plan.read(source, on_error, progress)
        with contextlib.closing(plan.run(add, blocks, on_error, threads)) as pieces:
            for _ in passes.tally(pieces, Skipped()):
                pass
        return {name: tally.finish() for name, tally in tallies.items()}

    def width(self, name: str) -> int:
        """How many ids a feature has, which sizes its embedding table. It is 1 for `Numeric`.

        >>> sf.Spec({"city": sf.Vocabulary(["oslo", "lima"])}).width("city")
        3
        """
        if name not in self.features:
            raise ValueError(f"there is no feature {name!r}; {suggestion(name, self.features)}")
        return self.features[name].width

    def feature_names(self) -> list[str]:
        """A name for each column of `Batch.to_scipy`, in characters that XGBoost and LightGBM accept.

        >>> sf.Spec({"city": sf.Vocabulary(["new york"]), "age": sf.Numeric()}).feature_names()
        ['city=new%20york', 'city#1', 'age']
        """
        return column_names(self.features)

    @property
    def learnable(self) -> list[str]:
        """The features whose vocabularies `fit` learns, or learns anew.

        >>> sf.Spec({"a": sf.Vocabulary(), "b": sf.Vocabulary(shared_with="a")}).learnable
        ['a']
        """
        return [
            name for name, tokens in self._vocabularies().items() if tokens is None or name in self._learned
        ]

    def with_vocabularies(self, vocabularies: Mapping[str, Any]) -> "Spec":
        """A new spec that has these tokens, each any column, as if `fit` had learned them.

        >>> sf.Spec({"city": sf.Vocabulary()}).with_vocabularies({"city": ["oslo"]}).width("city")
        2
        """
        arguments, own = self._arguments(), self._vocabularies()
        for name, tokens in vocabularies.items():
            if name not in own:
                raise ValueError(f"{name!r} has no vocabulary of its own; {suggestion(name, own)}")
            tokens = Tokens.of(f"the vocabulary of {name!r}", tokens)
            arguments["features"][name] = dataclasses.replace(self.features[name], tokens=tokens)
        spec = Spec(**arguments)
        vars(spec)["_learned"] = self._learned.union(vocabularies)
        return spec

    def to_toml(self) -> str:
        """The spec as people write it, with any learned tokens as if they were given.

        >>> print(sf.Spec({"age": sf.Numeric(fill_missing=0)}, label="y").to_toml())
        label = "y"
        <BLANKLINE>
        [features.age]
        kind = "numeric"
        fill_missing = 0.0
        <BLANKLINE>
        """
        arguments = self._arguments()
        for name, feature in self.features.items():
            if feature.column == name:
                arguments["features"][name] = dataclasses.replace(arguments["features"][name], column=None)
        return toml.render(arguments | {"keep": self.keep or None}, defaults=False)

    def save(self, target: Any) -> None:
        """Write one file with the vocabularies, whole or not at all. A name that ends in `.toml` gets TOML.

        >>> sf.Spec({"age": sf.Numeric()}).save("clicks.spec")
        """
        pieces = [self.to_toml().encode()] if str(target).lower().endswith(".toml") else self._packed()
        with open_output(target) as output:
            for piece in pieces:
                output.write(piece)

    @staticmethod
    def load(source: Any) -> "Spec":
        """Read a saved spec or a TOML file, from a path, a URL or a binary file object.

        >>> spec = sf.Spec({"age": sf.Numeric()})
        >>> spec.save("clicks.spec")
        >>> sf.Spec.load("clicks.spec") == spec
        True
        """
        files = find_sources(source)
        if len(files) != 1:
            raise ValueError(f"a spec is one file, but {source!r} names {len(files)}")
        with files[0].open() as stream:
            data = stream.read()
        try:
            return _from_bytes(data)
        except ParseError as error:
            error.source = files[0].name
            raise

    @functools.cached_property
    def _plan(self) -> Plan:
        return Plan(
            self.features, self.label, self.weight, self.group, self.keep, self.label_values, self.csv
        )

    def _vocabularies(self) -> dict[str, Tokens | None]:
        features = self.features.items()
        return {name: f.tokens for name, f in features if isinstance(f, Vocabulary) and f.shared_with is None}

    def _arguments(self) -> dict[str, Any]:
        """Those that make this spec, with each vocabulary only where it belongs."""
        features = {
            name: dataclasses.replace(feature, tokens=None)
            if getattr(feature, "shared_with", None)
            else feature
            for name, feature in self.features.items()
        }
        return {key: getattr(self, key) for key in toml.SPEC_KEYS} | {"features": features}

    def _packed(self) -> list[Any]:
        arguments = self._arguments()
        vocabularies = {name: tokens for name, tokens in self._vocabularies().items() if tokens is not None}
        for name in vocabularies:
            arguments["features"][name] = dataclasses.replace(self.features[name], tokens=None)
        return saved.pack(arguments, vocabularies, self._learned)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Spec):
            return NotImplemented
        mine, theirs = ((list(spec.features), spec._arguments(), spec._learned) for spec in (self, other))
        return mine == theirs

    def __repr__(self) -> str:
        given = {key: value for key, value in self._arguments().items() if value and key != "features"}
        return f"Spec({dict(self.features)!r}{''.join(f', {key}={value!r}' for key, value in given.items())})"

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a Spec does not change; make a new one with the {name} you want")

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._arguments(), self._learned)


def _good_rows(piece: passes.Piece) -> GoodRows[Batch]:
    return GoodRows(piece.result, np.zeros(piece.skipped, int), lambda *_: piece.errors)


def _restored(arguments: dict[str, Any], learned: Any) -> Spec:
    spec = Spec(**arguments)
    vars(spec)["_learned"] = frozenset(learned)
    return spec


def _from_bytes(data: bytes) -> Spec:
    if saved.is_saved(data):
        document, learned = saved.unpack(data)
    else:
        try:
            document, learned = toml.parse(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()), set()
        except UnicodeDecodeError:
            raise ParseError("this is neither a saved spec nor TOML in UTF-8; save TOML as UTF-8") from None
    arguments = toml.to_arguments(document)
    try:
        return _restored(arguments, learned)
    except (TypeError, ValueError) as error:
        raise ParseError(str(error)) from None
