"""A `Spec` as a step of a pipeline."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import spmatrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sparsefeed.columns.cells.containers import is_from
from sparsefeed.errors import BadType
from sparsefeed.runtime.compile import Array
from sparsefeed.sklearn.svmlight_loader import as_configured
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.learn.fitting import with_stand_ins
from sparsefeed.spec.spec import Spec


class SpecTransformer(TransformerMixin, BaseEstimator):
    """Turns a table into a CSR matrix of the spec's features. It reads no label: that is `y`.

    Where the spec reads one column, `X` may be just that: a series or an array.

    `fit` learns the vocabularies anew, and leaves the fitted spec in `spec_`. A feature's argument is the
    parameter `spec__FEATURE__ARGUMENT`, for `set_params` and grid search.

    >>> step = SpecTransformer(sf.Spec({"city": sf.Vocabulary()})).set_params(spec__city__min_count=2)
    >>> step.fit_transform({"city": ["oslo", "lima", "oslo"]}).toarray().tolist()
    [[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]]
    """

    __module__ = "sparsefeed.sklearn"

    format: str | None = None  # which the first release's pickles lack

    def __init__(self, spec: Spec, *, format: str | None = None, threads: int | None = None) -> None:
        self.spec = spec
        self.format = format
        self.threads = threads

    def fit(self, X: object, y: object = None) -> "SpecTransformer":
        """Learn from any source that a `Spec` takes."""
        reading = Spec(self._unfitted(), csv=self.spec.csv)
        self._reading = reading.fit(_as_table(X, reading), format=self.format, threads=self.threads)
        names = getattr(X, "column_names", None) or getattr(X, "columns", None)
        names = _columns_of(reading) if names is None else names
        self.feature_names_in_ = np.array(list(map(str, names)), object)
        self.n_features_in_ = len(self.feature_names_in_)
        learned = {name: self._reading.features[name].learned() for name in self._reading.learnable}
        self.spec_ = self.spec.with_learned(learned)
        return self

    def transform(self, X: object) -> spmatrix:
        """The features side by side, as from `Batch.to_scipy`."""
        check_is_fitted(self)
        batch = self._reading.transform(_as_table(X, self._reading), format=self.format, threads=self.threads)
        return as_configured(batch.to_scipy(threads=self.threads))

    def fit_transform(self, X: Any, y: object = None) -> spmatrix:
        """Both steps. They read `X` twice, so an Arrow stream is held in memory and an open file rewound."""
        if hasattr(X, "read"):
            if not (hasattr(X, "seekable") and X.seekable()):
                raise BadType(
                    "fit_transform reads X twice, but this gives its rows once; pass paths or a table"
                )
            start = X.tell()
            self.fit(X)
            X.seek(start)
            return self.transform(X)
        if hasattr(X, "__arrow_c_stream__") and not hasattr(type(X), "shape") and not _is_column(X):
            X = pa.RecordBatchReader.from_stream(X).read_all()
        elif isinstance(X, Iterator):
            X = list(X)
        return self.fit(X).transform(X)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """A name for each column."""
        check_is_fitted(self)
        return np.array(self.spec_.feature_names(), object)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """With `deep`, also each argument of each feature."""
        params = super().get_params(deep)
        for key, (name, argument) in self._feature_params().items() if deep else ():
            params[key] = getattr(self.spec.features[name], argument)
        return params

    def set_params(self, **params: Any) -> "SpecTransformer":
        """Arguments of features make a new spec: the one that was passed never changes."""
        self.spec = params.pop("spec", self.spec)
        changes: dict[str, dict[str, object]] = {}
        for key, (name, argument) in self._feature_params().items():
            present = getattr(self.spec.features[name], argument)
            value = params.pop(key, present)
            if value is not present:  # or learned tokens from `get_params` would pass for given ones
                changes.setdefault(name, {})[argument] = value
        for key in params:
            if key.startswith("spec__"):
                raise ValueError(f"there is no parameter {key!r}; get_params() lists those there are")
        if changes:
            features = self._unfitted()
            for name, options in changes.items():
                features[name] = features[name].replace(options)
            self.spec = self.spec.with_features(features)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        tags.input_tags.two_d_array = False
        tags.input_tags.string = tags.input_tags.dict = tags.input_tags.allow_nan = True
        return tags

    def _feature_params(self) -> dict[str, tuple[str, str]]:
        return {
            f"spec__{name}__{field.name}": (name, field.name)
            for name, feature in getattr(self.spec, "features", {}).items()
            for field in dataclasses.fields(feature)
        }

    def _unfitted(self) -> dict[str, Feature]:
        """The spec's features, less what they have learned: that would leak across the folds of a search."""
        if not isinstance(self.spec, Spec):
            raise BadType(f"spec must be a Spec, got {type(self.spec).__name__}")
        learnable = set(self.spec.learnable)
        return {
            name: f.unfitted() if name in learnable or f.owner else f
            for name, f in self.spec.features.items()
        }


def _columns_of(spec: Spec) -> list[str]:
    return Plan.of(with_stand_ins(spec, spec.learnable)).required


def _is_column(X: object) -> bool:
    is_plain_array = isinstance(X, np.ndarray) and not X.dtype.names
    is_series = is_from(X, "pandas", "Series", "Index") or is_from(X, "polars", "Series")
    return is_plain_array or is_series or isinstance(X, pa.Array | pa.ChunkedArray)


def _as_table(X: object, spec: Spec) -> object:
    """scikit-learn hands over single columns, whose cells must never be opened as paths."""
    are_texts = isinstance(X, list | tuple) and any(isinstance(item, str) for item in X[:1])
    if not (are_texts or _is_column(X)):
        return X
    columns = _columns_of(spec)
    if are_texts and len(columns) > 1:
        return X
    if are_texts:
        remedy = f"pass cells as {{{columns[0]!r}: X}}, and files as a glob or as pathlib.Path objects"
        raise BadType(f"X is a list of texts, which may be cells or paths; {remedy}")
    if len(columns) > 1 or getattr(X, "shape", ())[1:] not in [(), (1,)]:
        raise BadType(f"X has no names for its columns, but the spec reads {columns}; pass a data frame")
    name = getattr(X, "name", None)
    cells = X.ravel() if isinstance(X, np.ndarray) else X
    return {name if name and isinstance(name, str) else columns[0]: cells}
