"""A spec as a `tf.Module`, which a SavedModel can hold."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import tensorflow as tf

from sparsefeed.arguments import check_flag
from sparsefeed.errors import BadType, suggestion
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.kinds import (
    Bucketized,
    Column,
    Crossed,
    Identity,
    KeyValue,
    Numeric,
    Sequence,
    Time,
    Vocabulary,
)
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.outputs import AnyOutput, Numbers
from sparsefeed.spec.spec import Spec
from sparsefeed.spec.steps import Steps
from sparsefeed.spec.tokens import Tokens
from sparsefeed.tensorflow.graph.cells import Cells
from sparsefeed.tensorflow.graph.kinds import Graph, Weighted
from sparsefeed.tensorflow.graph.support import check_support

Tensors = dict[str, tf.Tensor]
_EXAMPLES = tf.TensorSpec([None], tf.string, "examples")


def to_module(spec: Spec, *, padded: bool = False, inputs: Mapping[str, object] | None = None) -> tf.Module:
    """The spec in TensorFlow's own ops, so that its SavedModel runs without sparsefeed.

    `module(columns)` takes a dict of tensors, ragged for lists, and `module.from_examples` serialised
    `tf.train.Example`s. Both give the features that `dataset` gives, and fail on a cell that it refuses.
    `inputs` gives a column's `tf.DType` or `tf.TypeSpec`, where `module.input_spec` has guessed wrong.
    What the ops cannot reproduce is a `ValueError` that names the feature.

    >>> module = to_module(sf.Spec({"seen": sf.Identity(9, delimiter="|")}), padded=True)
    >>> module({"seen": tf.constant(["4|7", "2"])})["seen"].numpy().tolist()
    [[4, 7], [2, 0]]
    """
    if not isinstance(spec, Spec):
        raise BadType(f"spec must be a Spec, got {spec!r}")
    for name, feature in spec.features.items():
        try:
            check_support(feature)
        except ValueError as error:
            raise ValueError(f"feature {name!r}: " + error.args[0]) from None
    return _module(spec, check_flag("padded", padded), _input_spec(spec, {} if inputs is None else inputs))


def _module(spec: Spec, padded: bool, input_spec: dict[str, tf.TypeSpec]) -> tf.Module:
    """The functions are closures, since a module would save what its attributes hold."""
    blank = Plan.of(spec).no_rows()
    types = {name: grid.dtype for name, grid in blank.to_padded().items()}
    tables = _tables(spec)
    tells_nulls = {one.name for one in _readers(spec) if isinstance(one, Column) and one.keep_missing}

    def features(columns: dict[str, Cells], padded: bool) -> Tensors:
        first, *others = columns.values()
        for cells in others:
            message = f"columns {first.column!r} and {cells.column!r} have different numbers of rows"
            tf.raw_ops.Assert(condition=cells.count == first.count, data=[message])
        graph = Graph(spec.features, columns, tables)
        tensors: Tensors = {}
        for name, feature in spec.features.items():
            found = _tensors(graph.result(feature), feature.output, padded, types[name])
            tensors |= dict(zip([name, f"{name}_weights"], found, strict=False))
        return tensors

    def from_columns(columns: Mapping[str, object]) -> Tensors:
        if not isinstance(columns, Mapping):
            raise BadType(f"columns must be a dict of tensors, got a {type(columns).__name__}")
        for name in input_spec.keys() - columns.keys():
            raise ValueError(f"there is no column {name!r}; {suggestion(name, columns)}")
        return features({name: Cells.of(name, columns[name]) for name in input_spec}, padded)

    def from_examples(examples: tf.Tensor) -> Tensors:
        return features(_parsed(examples, input_spec, tells_nulls), padded)

    def serve(examples: tf.Tensor) -> Tensors:
        return features(_parsed(examples, input_spec, tells_nulls), padded=True)

    module: tf.Module = _Module()
    module.tables = list(tables.values())
    vars(module)["input_spec"] = input_spec  # as a plain dict, which is not saved
    module.from_columns = tf.function(from_columns, autograph=False, reduce_retracing=True)
    module.from_examples = tf.function(from_examples, [_EXAMPLES], autograph=False)
    module.serve = tf.function(serve, [_EXAMPLES], autograph=False)
    module._default_save_signature = module.serve  # where `tf.saved_model.save` looks for one
    module.__call__ = module.from_columns  # which makes the loaded object callable
    module.from_columns.get_concrete_function(input_spec)
    return module


class _Module(tf.Module):
    def __call__(self, columns: Mapping[str, object]) -> Tensors:
        return self.from_columns(columns)


def _readers(spec: Spec) -> Iterator[Feature | Column]:
    """All that read a column."""
    for feature in spec.features.values():
        for one in [feature, *feature.inner(spec.features.__getitem__)]:
            yield from [c for c in one.inputs if isinstance(c, Column)] if isinstance(one, Crossed) else [one]


def _tables(spec: Spec) -> dict[int, tf.lookup.StaticHashTable]:
    """One for all features that share tokens. TensorFlow has no empty table."""
    cores = [one.core for one in _readers(spec) if isinstance(one, Feature)]
    distinct = {id(one.tokens): one.tokens for one in cores if isinstance(one, Vocabulary) and one.tokens}
    tables = {}
    for key, tokens in distinct.items():
        texts = Tokens.of("tokens", tokens).array.to_numpy(zero_copy_only=False)
        contents = tf.lookup.KeyValueTensorInitializer(texts, np.arange(len(texts)), tf.string, tf.int64)
        tables[key] = tf.lookup.StaticHashTable(contents, -1)
    return tables


def _input_spec(spec: Spec, stated: Mapping[str, object]) -> dict[str, tf.TypeSpec]:
    """Where features differ on a column's type, the one that serves them all."""
    guesses: dict[str, list[tuple[tf.DType, bool]]] = {}
    for one in _readers(spec):
        guesses.setdefault(one.name if isinstance(one, Column) else one.source_column, []).append(_guess(one))
    found = {}
    for name, own in guesses.items():
        dtype = min((dtype for dtype, _ in own), key=[tf.string, tf.int64, tf.float32].index)
        found[name] = dtype, any(are_lists for _, are_lists in own)
    if not isinstance(stated, Mapping):
        raise BadType(f"inputs must be a dict such as {{'age': tf.int64}}, got {stated!r}")
    for name in stated.keys() - found.keys():
        raise ValueError(f"inputs names {name!r}, which no feature reads; {suggestion(name, found)}")
    return {name: _type_spec(name, stated.get(name, dtype), lists) for name, (dtype, lists) in found.items()}


def _guess(reader: Feature | Column) -> tuple[tf.DType, bool]:
    """A column's type, and whether it holds lists."""
    core = reader if isinstance(reader, Column) else reader.core
    if getattr(reader, "delimiter", None) is not None:
        return tf.string, False
    are_lists = isinstance(reader, Sequence) or (getattr(reader, "length", None) or 1) > 1
    are_lists |= not isinstance(reader, KeyValue) and (getattr(reader, "max_length", None) or 1) > 1
    if isinstance(core, Numeric | Bucketized):
        return tf.float32, are_lists
    token_type = core.lookup.dtype if isinstance(core, Vocabulary) else getattr(core, "dtype", None)
    are_integers = (
        isinstance(core, Identity) or (isinstance(core, Time) and core.unit) or token_type == "int64"
    )
    return tf.int64 if are_integers else tf.string, are_lists


def _type_spec(name: str, given: object, are_lists: bool) -> tf.TypeSpec:
    if isinstance(given, tf.TensorSpec | tf.RaggedTensorSpec | tf.SparseTensorSpec):
        return given
    if not isinstance(given, tf.DType):
        raise BadType(
            f"inputs[{name!r}] must be a tf.DType such as tf.int64, or a tf.TypeSpec, got {given!r}"
        )
    return tf.RaggedTensorSpec([None, None], given) if are_lists else tf.TensorSpec([None], given, name)


def _parsed(
    examples: tf.Tensor, input_spec: dict[str, tf.TypeSpec], tells_nulls: set[str]
) -> dict[str, Cells]:
    """An example holds lists of three types."""
    lists = {}
    for name, given in input_spec.items():
        dtype = given.dtype
        stored = dtype if dtype == tf.string else tf.float32 if dtype.is_floating else tf.int64
        lists[name] = tf.io.RaggedFeature(stored, row_splits_dtype=tf.int64)
    columns = {name: Cells.of(name, x) for name, x in tf.io.parse_example(examples, lists).items()}
    for name in sorted(tells_nulls):
        columns[name] = replace(columns[name], nulls=_lack(examples, columns[name], lists[name]))
    return columns


def _lack(examples: tf.Tensor, cells: Cells, parser: tf.io.RaggedFeature) -> tf.Tensor:
    """Which examples lack the feature, as opposed to listing nothing. In joined examples the later counts."""
    default = tf.train.Example()
    kind = {tf.string: "bytes_list", tf.int64: "int64_list", tf.float32: "float_list"}[parser.dtype]
    getattr(default.features.feature[cells.column], kind).value.append(b"" if kind == "bytes_list" else 0)
    joined = tf.io.parse_example(default.SerializeToString() + examples, {cells.column: parser})
    return joined[cells.column].row_lengths() > cells.lengths()


def _tensors(x: Cells | Weighted | tf.Tensor, output: AnyOutput, padded: bool, dtype: np.dtype) -> list:
    """A feature as `dataset` gives it, and then any weights. `dtype` is that of the padded form."""
    if isinstance(output, Numbers):
        return [x]
    items = x.items if isinstance(x, Weighted) else x
    longest = tf.maximum(tf.reduce_max(items.lengths()), 0)
    if padded or isinstance(output, Steps):
        weights = x.weights if isinstance(x, Weighted) else tf.ones_like(items.values, tf.float32)
        length = output.length or longest
        return [tf.cast(items.grid(length), dtype), items.having(weights).grid(length)]
    if isinstance(x, Weighted):
        return [_summed(x, output.width)]
    return [tf.SparseTensor(tf.stack([items.rows, items.places()], 1), items.values, [items.count, longest])]


def _summed(x: Weighted, width: int) -> tf.SparseTensor:
    """Sorted and unique. The values of one key are added in their order."""
    at, groups = tf.raw_ops.UniqueV2(x=tf.stack([x.items.rows, x.items.values], 1), axis=[0])
    sums = tf.math.unsorted_segment_sum(x.weights, groups, tf.shape(at)[0])
    by_key = tf.argsort(at[:, 1], stable=True)
    order = tf.gather(by_key, tf.argsort(tf.gather(at[:, 0], by_key), stable=True))
    return tf.SparseTensor(tf.gather(at, order), tf.gather(sums, order), [x.items.count, width])
