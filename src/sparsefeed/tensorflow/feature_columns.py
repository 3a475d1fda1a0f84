"""A `Spec` that gives the ids of TensorFlow's feature columns."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
from tensorflow.python.eager.context import eager_mode

from sparsefeed.errors import BadType, suggestion
from sparsefeed.spec.kinds import Bucketized, Column, Crossed, Hashed, Identity, Numeric, Vocabulary
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.spec import Spec

# TensorFlow has no public types for these.
TfColumn: TypeAlias = Any
ParseSpec = Mapping[str, object]

_WRAPPERS = "IndicatorColumn", "EmbeddingColumn", "SharedEmbeddingColumn"
_REMEDIES = {
    "WeightedCategoricalColumn": "its weights are in another column; pass its categorical_column, and keep=",
    "SequenceCategoricalColumn": "a sequence needs a length; pass its categorical_column, for a Sequence",
}


def spec_from_columns(columns: Iterable[TfColumn], parse_spec: ParseSpec, **options: Any) -> Spec:
    """A `Spec` that gives the ids of these `tf.feature_column`s, each under its column's name.

    TensorFlow's ids depend on how a feature was fed, so `parse_spec` says that for each key: it is what
    `tf.io.parse_example` got, or the `element_spec` of the features in a dataset. `options`, such as
    `label`, go to `Spec`. A column that cannot be reproduced is a `ValueError` that names it.

    >>> columns = [tf.feature_column.crossed_column(["city", "genre"], 1000)]
    >>> spec = spec_from_columns(columns, tf.feature_column.make_parse_example_spec(columns))
    >>> spec.transform([{"city": "oslo", "genre": ["drama", "noir"]}])["city_X_genre"].nnz
    2
    """
    if not isinstance(parse_spec, Mapping):
        raise BadType(
            "parse_spec must be a dict, such as make_parse_example_spec(columns) or a labelled dataset's "
            f"element_spec[0], got {parse_spec!r}"
        )
    if hasattr(columns, "name"):  # one column, which is itself a tuple
        columns = [columns]
    features: dict[str, Feature] = {}
    for column in columns:
        if not hasattr(column, "name"):
            raise BadType(f"columns must be a list of tf.feature_column's columns, but has {column!r}")
        try:
            feature = _feature(column, parse_spec)
            if features.setdefault(column.name, feature) != feature:
                raise ValueError("another column has the same name; make a spec for each")
        except (BadType, ValueError, tf.errors.OpError) as error:
            raise ValueError(f"cannot reproduce the column {column.name!r}: {error}") from None
    if not features:
        raise ValueError("columns is empty")
    return Spec(features, **options)


class _Input(NamedTuple):
    """How TensorFlow was fed one key. `default` holds the items of a row that lacks it."""

    key: str
    dtype: tf.DType
    is_dense: bool
    size: int | None = None
    default: tuple[Any, ...] = ()

    @property
    def token_type(self) -> str:
        if self.dtype != tf.string and (not self.dtype.is_integer or self.dtype.is_unsigned):
            raise ValueError(f"{self.key!r} is {self.dtype.name}, but must be text or signed integers")
        return "text" if self.dtype == tf.string else "int64"

    @property
    def padding(self) -> str | int:
        return "" if self.token_type == "text" else -1

    def id_options(self) -> dict[str, Any]:
        """Categorical columns drop `""` and -1 from dense input, and take them as values in sparse input."""
        is_padding = set(self.default) <= {self.padding}
        return {
            "column": self.key,
            "if_empty": None if is_padding else self.default,
            "keep_padding": not self.is_dense,
        }

    def token_options(self) -> dict[str, Any]:
        if self.token_type == "text":
            return self.id_options() | {"dtype": "text"}
        missing = ["-1"] if self.is_dense else []
        return self.id_options() | {"dtype": "int64", "missing": missing, "keep_padding": False}


def _input(key: str, parse_spec: ParseSpec) -> _Input:
    if key not in parse_spec:
        raise ValueError(f"parse_spec has no {key!r}; {suggestion(key, parse_spec)}")
    given: tf.TensorSpec = parse_spec[key]
    if isinstance(given, tf.io.VarLenFeature):
        return _Input(key, tf.as_dtype(given.dtype), is_dense=False)
    if not isinstance(given, tf.io.FixedLenFeature | tf.TensorSpec | tf.SparseTensorSpec):
        raise ValueError(f"{key!r} is a {type(given).__name__}; only FixedLenFeature and VarLenFeature work")
    shape = tf.TensorShape(given.shape)  # of a row
    if not isinstance(given, tf.io.FixedLenFeature):
        shape = shape[1:]
    if (shape.rank or 0) > 1:
        raise ValueError(f"a row of {key!r} has the shape {shape}, but may be at most a list")
    dtype = tf.as_dtype(given.dtype)
    is_dense = not isinstance(given, tf.SparseTensorSpec)
    return _Input(
        key, dtype, is_dense, shape.num_elements(), _items(getattr(given, "default_value", None), dtype)
    )


def _items(default: object, dtype: tf.DType) -> tuple[Any, ...]:
    """A default value as TensorFlow reads it, in Python's types."""
    if default is None:
        return ()
    try:
        with eager_mode():
            items = tf.reshape(tf.convert_to_tensor(default, dtype), [-1]).numpy().tolist()
    except TypeError as error:
        raise BadType(str(error)) from None
    return tuple(item.decode() if isinstance(item, bytes) else item for item in items)


def _kind(column: TfColumn) -> str:
    """The class's name, less the `_` of TensorFlow 1. A subclass may give other ids, so it is no match."""
    is_known = type(column).__module__.startswith(("tensorflow.", "sparsefeed."))
    return type(column).__name__.lstrip("_") if is_known else ""


def _feature(column: TfColumn, parse_spec: ParseSpec) -> Feature:
    kind = _kind(column)
    if kind in _WRAPPERS:
        return _feature(column.categorical_column, parse_spec)
    if kind == "CrossedColumn":
        return _crossed(column, parse_spec)
    if kind == "BucketizedColumn":
        return _bucketized(column, _input(column.source_column.key, parse_spec))
    if kind not in _SIMPLE_KINDS:
        raise ValueError(_REMEDIES.get(kind, f"a spec has nothing like a {type(column).__name__}"))
    return _SIMPLE_KINDS[kind](column, _input(column.key, parse_spec))


def _default_number(column: TfColumn, source: _Input) -> float | None:
    """That of a numeric column, or `None`."""
    if column.normalizer_fn is not None:
        raise ValueError("its normalizer_fn is TensorFlow code; leave it out, and apply it to the data")
    if not source.is_dense or source.dtype == tf.string:
        raise ValueError(f"{source.key!r} must be a FixedLenFeature of numbers")
    if len(np.unique(source.default)) > 1:
        raise ValueError(f"the default of {source.key!r} must be the same for each of its numbers")
    return source.default[0] if source.default else None


def _numeric(column: TfColumn, source: _Input) -> Feature:
    length = math.prod(column.shape)
    return Numeric(_default_number(column, source), length=length if length > 1 else None, column=source.key)


def _bucketized(column: TfColumn, source: _Input) -> Feature:
    default = _default_number(column.source_column, source)
    length = math.prod(column.source_column.shape)
    fill = math.inf if default is None or math.isnan(default) else default  # NaN goes to the last bucket
    return Bucketized(column.boundaries, "float32", length, fill_missing=fill, column=source.key)


def _hashed(column: TfColumn, source: _Input) -> Feature:
    return Hashed(column.hash_bucket_size, **source.token_options())


def _array_input(column: TfColumn, source: _Input) -> Feature:
    if source.is_dense and source.size != 1:
        raise ValueError(f"it makes a row of each cell, so {source.key!r} must have one cell a row")
    characters = [c.decode() if isinstance(c, bytes) else c for c in column.characters]
    delimiter = characters if len(characters) > 1 else "".join(characters)
    if_empty = source.id_options()["if_empty"]
    return Hashed(column.num_buckets, delimiter, dtype="text", column=source.key, if_empty=if_empty)


def _identity(column: TfColumn, source: _Input) -> Feature:
    options = source.id_options()
    options["keep_padding"] &= column.default_value is not None  # else -1 stays, and embeddings pass it over
    return Identity(column.num_buckets, column.default_value, **options)


def _vocabulary(column: TfColumn, source: _Input) -> Feature:
    tokens = list(column.vocabulary_list) if hasattr(column, "vocabulary_list") else _read_vocabulary(column)
    buckets = column.num_oov_buckets or 0
    default = None if buckets else column.default_value
    return Vocabulary(tokens, num_oov_buckets=buckets, default_value=default, **source.token_options())


def _read_vocabulary(column: TfColumn) -> list[str | bytes | int]:
    """TensorFlow reads the file, so that line ends, blanks and numbers mean what they meant in training."""
    dtype = tf.int64 if column.dtype.is_integer else tf.string
    size = int(column.vocabulary_size)
    with eager_mode():
        if getattr(column, "file_format", None) == "tfrecord_gzip":
            records = tf.data.TFRecordDataset(column.vocabulary_file, "GZIP")
            texts = records.batch(size, drop_remainder=True).take(1).get_single_element()
            return (texts if dtype == tf.string else tf.strings.to_number(texts, dtype)).numpy().tolist()
        line, number = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
        lines = tf.lookup.TextFileInitializer(column.vocabulary_file, dtype, line, tf.int64, number, size)
        tokens, ids = tf.lookup.StaticHashTable(lines, -1, experimental_is_anonymous=True).export()
        return tokens.numpy()[ids.numpy().argsort()].tolist()


def _crossed(column: TfColumn, parse_spec: ParseSpec) -> Feature:
    """A nested cross counts only with its keys, and keys that are dense tensors come after all others."""
    keys = sorted(_leaves(column), key=lambda key: isinstance(key, str) and _input(key, parse_spec).is_dense)
    return Crossed([_cross_input(key, parse_spec) for key in keys], column.hash_bucket_size, column.hash_key)


def _leaves(column: TfColumn) -> Iterator[str | TfColumn]:
    for key in column.keys:
        yield from _leaves(key) if _kind(key) == "CrossedColumn" else [key]


def _cross_input(key: str | TfColumn, parse_spec: ParseSpec) -> Column | Feature:
    if isinstance(key, str):
        return _raw(_input(key, parse_spec))
    if _kind(key) == "ArrayInputCategoricalColumn":
        raise ValueError(f"it crosses the ids of {key.name!r}, where a spec would cross the tokens")
    if _kind(key) == "IdentityCategoricalColumn" and key.default_value is None:  # its ids go unchecked
        source = _input(key.key, parse_spec)
        if not source.is_dense:
            return _raw(source)
    return _feature(key, parse_spec)


def _raw(source: _Input) -> Column:
    """A cross takes `""` and -1 as values, however they are fed."""
    key, dtype = source.key, source.token_type
    if not source.is_dense:
        return Column(key, dtype, keep_padding=dtype == "text")
    if source.default in ((), (source.padding,)):
        return Column(key, dtype, keep_missing=True)
    return Column(key, dtype, if_empty=source.default, keep_padding=dtype == "text")


_SIMPLE_KINDS = {
    "NumericColumn": _numeric,
    "HashedCategoricalColumn": _hashed,
    "ArrayInputCategoricalColumn": _array_input,
    "IdentityCategoricalColumn": _identity,
    "VocabularyListCategoricalColumn": _vocabulary,
    "VocabularyFileCategoricalColumn": _vocabulary,
}
