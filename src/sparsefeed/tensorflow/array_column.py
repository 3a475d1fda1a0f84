"""A feature column for `a|b|c` cells. It is made of TensorFlow's own ops, so a SavedModel needs no more."""

import dataclasses
from typing import Self, TypeAlias

import tensorflow as tf
from tensorflow.python.feature_column import feature_column as v1
from tensorflow.python.feature_column import feature_column_v2 as v2
from tensorflow.python.feature_column import serialization

from sparsefeed.arguments import check_integer, check_text, literal

_Cache: TypeAlias = v2.FeatureTransformationCache


def categorical_column_with_array_input(
    key: str, num_buckets: int, category_delimiter: str | bytes = "|"
) -> "ArrayInputCategoricalColumn":
    """A categorical column that splits cells at each character of the delimiter, and hashes the tokens.

    It gives the ids of its namesake in `sparsefeed.ops`, and like that one flattens dense input. Of a
    `SparseTensor`, each row takes the tokens of all its cells.

    >>> tags = categorical_column_with_array_input("tags", num_buckets=100)
    >>> tf.feature_column.make_parse_example_spec([tf.feature_column.embedding_column(tags, 8)])
    {'tags': VarLenFeature(dtype=tf.string)}
    """
    literal("category_delimiter", category_delimiter)
    return ArrayInputCategoricalColumn(
        check_text("key", key), check_integer("num_buckets", num_buckets), category_delimiter
    )


@serialization.register_feature_column
@dataclasses.dataclass(frozen=True)
class ArrayInputCategoricalColumn(v2.CategoricalColumn, v1._CategoricalColumn):
    """Keras's layers call the public methods, and those of `tf.compat.v1` the private ones."""

    key: str
    hash_bucket_size: int
    category_delimiter: str | bytes

    _is_v2_column = True

    @property
    def name(self) -> str:
        return self.key

    @property
    def parents(self) -> list[str]:
        return [self.key]

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    @property
    def parse_example_spec(self) -> dict[str, tf.io.VarLenFeature]:
        return {self.key: tf.io.VarLenFeature(tf.string)}

    @property
    def variable_shape(self) -> tf.TensorShape:
        return tf.TensorShape([self.num_buckets])

    _num_buckets, _parse_example_spec, _variable_shape = num_buckets, parse_example_spec, variable_shape

    @property
    def characters(self) -> list[str | bytes]:
        """Each of them ends a token."""
        text = self.category_delimiter
        return [text[i : i + 1] for i in range(len(text))]

    def transform_feature(self, transformation_cache: _Cache, state_manager: object) -> tf.SparseTensor:
        return self._ids(transformation_cache.get(self.key, state_manager))

    def get_sparse_tensors(self, transformation_cache: _Cache, state_manager: object) -> tuple:
        return self.IdWeightPair(transformation_cache.get(self, state_manager), None)

    def _transform_feature(self, inputs: _Cache) -> tf.SparseTensor:
        return self._ids(inputs.get(self.key))

    def _get_sparse_tensors(
        self, inputs: _Cache, weight_collections: object = None, trainable: object = None
    ) -> tuple:
        return self.IdWeightPair(inputs.get(self), None)

    def get_config(self) -> dict[str, object]:
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: dict, custom_objects: object = None, columns_by_name: object = None) -> Self:
        return cls(**config)

    def _ids(self, cells: tf.Tensor | tf.SparseTensor) -> tf.SparseTensor:
        if cells.dtype != tf.string:
            raise ValueError(f"column {self.key!r} must be text, got {cells.dtype.name}; use tf.as_string")
        if isinstance(cells, tf.SparseTensor):
            cells = tf.sparse.reorder(cells)
            rows = cells.indices[:, 0]
            texts = cells.values
            count = cells.dense_shape[0]
        else:
            texts = tf.reshape(cells, [-1])
            count = tf.shape(texts, tf.int64)[0]
            rows = tf.range(count)
        rows, tokens = _split(rows, texts, [literal("category_delimiter", c) for c in self.characters])
        ids = tf.strings.to_hash_bucket_fast(tokens, self.num_buckets)
        return tf.RaggedTensor.from_value_rowids(ids, rows, count, validate=False).to_sparse()


def _split(rows: tf.Tensor, texts: tf.Tensor, characters: list[bytes]) -> tuple[tf.Tensor, tf.Tensor]:
    """The tokens and their rows. `StringSplit` cuts at bytes, so longer characters take a pass each."""
    single = b"".join(character for character in characters if len(character) == 1)
    for character in characters:
        if len(character) > 1:
            places, texts, _ = tf.raw_ops.StringSplitV2(input=texts, sep=character)
            rows = tf.gather(rows, places[:, 0])
    if single or not characters:
        places, texts, _ = tf.raw_ops.StringSplit(input=texts, delimiter=single, skip_empty=True)
        return tf.gather(rows, places[:, 0]), texts
    kept = tf.not_equal(texts, "")
    return tf.boolean_mask(rows, kept), tf.boolean_mask(texts, kept)
