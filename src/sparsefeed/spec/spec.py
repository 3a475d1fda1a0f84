"""The one thing that training and serving share."""

import functools
from collections.abc import Generator, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from numpy.typing import ArrayLike

from sparsefeed.arguments import as_texts, check_flag, check_integer, check_list, check_text
from sparsefeed.errors import BadType, Skipped, suggestion
from sparsefeed.io.progress import Progress
from sparsefeed.io.splits import shard_portion
from sparsefeed.runtime.compile_ahead import make_calls
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec import saved, toml
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.by_column import whole_batch
from sparsefeed.spec.engine.context import Contexts
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.engine.running import one_batch, sized_batches
from sparsefeed.spec.engine.targets import check_label
from sparsefeed.spec.kinds.feature import Feature, bind_all
from sparsefeed.spec.learn.fitting import Fitting, with_stand_ins
from sparsefeed.spec.rehearsal import rehearsal
from sparsefeed.spec.report import FeatureReport, report
from sparsefeed.spec.side_by_side import matrix_names
from sparsefeed.spec.tokens import Tokens
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.detection import with_format

if TYPE_CHECKING:
    from sparsefeed.spec.export import Counts


class Spec:
    """How a table's columns become features. A spec never changes: `fit` returns a new one.

    `features` maps names to kinds. `label`, `weight` and `group` name the columns for a batch's `labels`,
    `weights` and `qid`, and those in `keep` ride along. `label` may be a list. `label_values` lists the
    texts of a single label that is no number. `csv` states what cannot be seen in a CSV file.

    A source is CSV, TSV, Parquet, JSON Lines, TFRecord, Arrow or ORC files, a pandas, Polars or Arrow table,
    an Arrow stream, a dict of columns, a list of dicts or a function that gives tables. `format` is for files
    whose name and first bytes do not tell it. `on_error="skip"` leaves out the rows that have a bad cell.

    >>> spec = sf.Spec({"city": sf.Vocabulary(), "age": sf.Numeric()}, label="clicked")
    >>> spec = spec.fit({"city": ["oslo", "lima"], "age": [31, 45], "clicked": [0, 1]})
    >>> spec.transform([{"city": "oslo", "age": 28}]).to_scipy().toarray().tolist()
    [[0.0, 1.0, 0.0, 28.0]]
    """

    __module__ = "sparsefeed"

    features: Mapping[str, Any]  # of any kind, each with its own options
    label: str | tuple[str, ...] | None
    weight: str | None
    group: str | None
    keep: tuple[str, ...]
    label_values: tuple[str, ...] | None
    csv: Csv | None
    skipped: Skipped  # what the `fit` that made this spec left out
    _learned: frozenset[str]  # the features whose options come from `fit`, and were not given

    def __init__(
        self,
        features: Mapping[str, Feature],
        label: str | Sequence[str] | None = None,
        weight: str | None = None,
        group: str | None = None,
        keep: Sequence[str] = (),
        label_values: Sequence[str] | None = None,
        csv: Csv | None = None,
    ) -> None:
        if csv is not None and not isinstance(csv, Csv):
            raise BadType(f"csv must be a Csv, got {csv!r}")
        label = check_label(label)
        if label_values is not None:
            if isinstance(label, tuple):
                raise ValueError("label_values is for a single label; give several labels as numbers")
            label_values = as_texts("label_values", label_values)
            if label is None or not label_values or len(set(label_values)) < len(label_values):
                raise ValueError(f"label_values must list each text of the label once, got {label_values!r}")
        columns = {"weight": weight, "group": group}
        vars(self).update(
            {name: None if column is None else check_text(name, column) for name, column in columns.items()},
            features=MappingProxyType(bind_all(features)),
            keep=tuple(dict.fromkeys(check_text("each of keep", name) for name in check_list("keep", keep))),
            label=label,
            label_values=label_values,
            csv=csv,
            skipped=Skipped(),
            _learned=frozenset(),
        )

    def fit(
        self,
        source: object,
        *,
        format: str | None = None,
        on_error: str = "raise",
        threads: int | None = None,
        progress: Progress = False,
    ) -> "Spec":
        """A new spec with the vocabularies learned in one pass: by falling count, then by bytes.

        Its `skipped` tells what `on_error="skip"` left out.

        >>> spec = sf.Spec({"city": sf.Vocabulary(min_count=2)})
        >>> spec.fit({"city": ["a", "b", "b"]}).features["city"].tokens
        ['b']
        """
        fitting = Fitting(self, on_error)
        fitting.read(with_format(source, format), threads, progress)
        return fitting.finish(threads)

    def extend(
        self,
        source: object,
        *,
        format: str | None = None,
        on_error: str = "raise",
        threads: int | None = None,
        progress: Progress = False,
    ) -> "Spec":
        """A new spec whose learned vocabularies have gained the source's new tokens. No id or column moves.

        >>> spec = sf.Spec({"city": sf.Vocabulary()}).fit({"city": ["oslo"]})
        >>> spec.extend({"city": ["lima", "oslo"]}).feature_names()
        ['city=oslo', 'city#1', 'city=lima']
        """
        fitting = Fitting(self, on_error, extend=True)
        fitting.read(with_format(source, format), threads, progress)
        return fitting.finish(threads)

    def transform(
        self,
        source: object,
        *,
        context: Mapping[str, object] | None = None,
        format: str | None = None,
        on_error: str = "raise",
        threads: int | None = None,
        progress: Progress = False,
    ) -> Batch:
        """All rows as one batch. `context` has cells that all rows share, whose features are computed once.

        >>> spec = sf.Spec({"age": sf.Numeric(), "price": sf.Numeric()})
        >>> spec.transform([{"price": 5}, {}], context={"age": 31}).dense().tolist()
        [[31.0, 5.0], [31.0, nan]]
        """
        plan = self._plan
        source = with_format(source, format)
        if context is not None:
            return self._contexts.transform(source, context, on_error, threads, progress)
        blocks = plan.read(source, on_error, progress)
        return one_batch(plan, blocks, plan.batch, functools.partial(whole_batch, plan), on_error, threads)

    def scan(
        self,
        source: object,
        batch_size: int = 65536,
        *,
        shard: tuple[int, int] = (0, 1),
        format: str | None = None,
        on_error: str = "raise",
        threads: int | None = None,
        progress: Progress = False,
    ) -> Generator[Batch, None, None]:
        """Batches of `batch_size` rows, in flat memory. With groups, a batch runs on to the end of one.

        `shard=(i, n)` gives reader `i` of `n` its own part of the rows.

        >>> [len(batch) for batch in sf.Spec({"age": sf.Numeric()}).scan({"age": range(5)}, batch_size=2)]
        [2, 2, 1]
        """
        plan = self._plan
        size = check_integer("batch_size", batch_size)
        source = with_format(source, format)
        shard_portion(shard)
        number, count = map(int, shard)
        return sized_batches(plan, source, size, (number, count), on_error, threads, progress)

    def write(
        self,
        source: object,
        target: object,
        *,
        to: str | None = None,
        index_base: int = 0,
        format: str | None = None,
        on_error: str = "raise",
        threads: int | None = None,
        progress: Progress = False,
    ) -> "Counts":
        """Transform the source into a file, in flat memory, whole or not at all.

        The target's extension, or else `to`, chooses among "parquet", "tfrecord", "libsvm", "ffm" and "npz".
        `index_base` is the first index in text.

        >>> sf.Spec({"age": sf.Numeric()}, label="y").write({"age": [31, 45], "y": [0, 1]}, "train.svm")
        Counts(rows=2, skipped=0, num_features=1)
        """
        from sparsefeed.spec.export import export

        return export(self, with_format(source, format), target, to, index_base, on_error, threads, progress)

    def report(
        self,
        source: object,
        *,
        format: str | None = None,
        on_error: str = "raise",
        threads: int | None = None,
        progress: Progress = False,
    ) -> dict[str, FeatureReport]:
        """For each feature: what is missing, how many tokens there are, and how many collide or are unknown.

        Rows count as the table has them, before they are filled or cut. To a vocabulary that is not learned
        yet, every token is unknown.

        >>> sf.Spec({"city": sf.Hashed(1)}).report({"city": ["oslo", "lima", ""]})["city"].colliding
        1.0
        """
        spec = with_stand_ins(self, set(self.learnable) - self._learned)
        return report(spec, with_format(source, format), on_error, threads, progress)

    def warm_up(self, *, files: bool = True, threads: int | None = None) -> None:
        """Compile, or load from disk, what this spec's `transform` needs, and `fit` if it is not fitted yet.

        A server passes `files=False`, which leaves out the readers of CSV, Parquet and JSON Lines.

        >>> sf.Spec({"city": sf.Hashed(1000)}).warm_up(files=False)
        """
        make_calls(rehearsal(self, check_flag("files", files)), threads)

    def width(self, name: str) -> int:
        """How many ids a feature has, which sizes its embedding table. It is 1 for `Numeric`.

        >>> sf.Spec({"city": sf.Vocabulary(["oslo", "lima"])}).width("city")
        3
        """
        if name not in self.features:
            raise ValueError(f"there is no feature {name!r}; {suggestion(name, self.features)}")
        return self.features[name].check_fitted().output.width

    def feature_names(self) -> list[str]:
        """A name for each column of `Batch.to_scipy`, in characters that XGBoost and LightGBM accept.

        >>> sf.Spec({"city": sf.Vocabulary(["new york"]), "age": sf.Numeric()}).feature_names()
        ['city=new%20york', 'city#1', 'age']
        """
        outputs = {name: feature.check_fitted().output for name, feature in self.features.items()}
        return matrix_names(outputs, {name: feature.names for name, feature in self.features.items()})

    def decode(self, name: str, ids: Sparse | ArrayLike) -> pa.Array:
        """A vocabulary's tokens for these ids. It is null for -1, a reserved id or an unknown token's bucket.

        >>> sf.Spec({"city": sf.Vocabulary(["oslo", "lima"])}).decode("city", [1, 2]).to_pylist()
        ['lima', None]
        """
        self.width(name)  # which refuses a feature that is unknown or not fitted
        feature = self.features[name].core
        if "tokens" not in feature.learns:
            raise ValueError(f"{name!r} is a {type(feature).__name__}; only a Vocabulary keeps its tokens")
        return feature.token_ids.decode(feature.tokens, ids)

    @property
    def learnable(self) -> list[str]:
        """The features for which `fit` learns something, or learns it anew.

        >>> sf.Spec({"a": sf.Vocabulary(), "b": sf.Vocabulary(shared_with="a")}).learnable
        ['a']
        """
        own = self._own_features()
        return [name for name, f in own.items() if name in self._learned or not (f.owner or f.is_fitted)]

    def with_vocabularies(self, vocabularies: Mapping[str, object]) -> "Spec":
        """A new spec that has these tokens, each any column, as if `fit` had learned them.

        >>> sf.Spec({"city": sf.Vocabulary()}).with_vocabularies({"city": ["oslo"]}).width("city")
        2
        """
        own = [name for name, f in self.features.items() if "tokens" in f.learns and not f.owner]
        learned = {}
        for name, tokens in vocabularies.items():
            if name not in own:
                raise ValueError(f"{name!r} has no vocabulary of its own; {suggestion(name, own)}")
            learned[name] = {"tokens": Tokens.of(f"the vocabulary of {name!r}", tokens)}
        return self.with_learned(learned)

    def with_learned(
        self, learned: Mapping[str, Mapping[str, object]], skipped: Skipped | None = None
    ) -> "Spec":
        """A new spec whose features have these options, as if `fit` had learned them and `skipped` rows."""
        features = self._own_features()
        for name, options in learned.items():
            features[name] = features[name].replace(options)
        spec = self.with_features(features)
        vars(spec).update(_learned=self._learned.union(learned), skipped=skipped or Skipped())
        return spec

    def with_features(self, features: Mapping[str, Feature]) -> "Spec":
        """A new spec that has these features, and is otherwise like this one."""
        return Spec(features, self.label, self.weight, self.group, self.keep, self.label_values, self.csv)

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
        features = self._own_features()
        for name, feature in features.items():
            if feature.column == name:
                features[name] = feature.replace({"column": None})
        document = self._arguments() | {"features": features, "keep": self.keep or None}
        return toml.render(document, defaults=False)

    def save(self, target: object) -> None:
        """Write one file with the vocabularies, whole or not at all. A name that ends in `.toml` gets TOML.

        >>> sf.Spec({"age": sf.Numeric()}).save("clicks.spec")
        """
        is_toml = str(target).lower().endswith(".toml")
        sections = [self.to_toml().encode()] if is_toml else saved.pack(self._arguments(), self._learned)
        saved.write(target, sections)

    @staticmethod
    def load(source: object) -> "Spec":
        """Read a saved spec or a TOML file, from a path, a URL or a binary file object.

        >>> spec = sf.Spec({"age": sf.Numeric()})
        >>> spec.save("clicks.spec")
        >>> sf.Spec.load("clicks.spec") == spec
        True
        """
        return saved.load(source, _restored)

    @functools.cached_property
    def _plan(self) -> Plan:
        return Plan.of(self)

    @functools.cached_property
    def _contexts(self) -> Contexts:
        return Contexts(self._plan)

    def _own_features(self) -> dict[str, Feature]:
        """With what was learned only where it belongs, and not in the features that share it."""
        return {name: f.unfitted() if f.owner else f for name, f in self.features.items()}

    def _arguments(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in toml.SPEC_KEYS} | {"features": self._own_features()}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Spec):
            return NotImplemented
        return list(self.features) == list(other.features) and self.__getstate__() == other.__getstate__()

    def __repr__(self) -> str:
        given = {key: value for key, value in self._arguments().items() if value and key != "features"}
        return f"Spec({dict(self.features)!r}{''.join(f', {key}={value!r}' for key, value in given.items())})"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Spec does not change; make a new one with the {name} you want")

    def __getstate__(self) -> tuple[dict[str, Any], list[str]]:
        return self._arguments(), sorted(self._learned)

    def __setstate__(self, state: tuple[dict[str, Any], list[str]]) -> None:
        vars(self).update(vars(_restored(*state)))


def _restored(arguments: dict[str, Any], learned: Iterable[str]) -> Spec:
    """Pickles of the first release call this by its name."""
    spec = Spec(**arguments)
    vars(spec)["_learned"] = frozenset(learned)
    return spec
