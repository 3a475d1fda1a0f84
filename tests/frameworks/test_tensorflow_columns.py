"""`spec_from_columns` against live TensorFlow, which parses the same rows as `tf.train.Example`s."""

import random

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from support import recorded_array, recorded_bytes, recorded_tensor, rows_of, vectors

import sparsefeed as sf
from sparsefeed.tensorflow import categorical_column_with_array_input, dataset, spec_from_columns

fc, Fixed, VarLen = tf.feature_column, tf.io.FixedLenFeature, tf.io.VarLenFeature
Cache = tf.__internal__.feature_column.FeatureTransformationCache

POOLS = {
    tf.string: ["", "a", "b", "-1", "007", "são", " a", "x" * 70, "a|b·c"],
    tf.int64: [-1, 0, 1, 2, 7, -5, 2**24 + 1, 2**62, -(2**63)],
    tf.float32: [0.1, 0.09999999999, 0.3, -2.0, 0.0, 2.0**24 + 1, 1e30, -np.inf],
}
BOUNDARIES = [-2.0, 0, 0.1, 0.10000000001, 0.3, 2, 2**24 + 1]
LISTS = {tf.string: "bytes_list", tf.int64: "int64_list", tf.float32: "float_list"}


def lists(tensor):
    """The values of each row of a `SparseTensor`."""
    rows = [[] for _ in range(int(tensor.dense_shape[0]))]
    for place, value in zip(tensor.indices.numpy(), tensor.values.numpy().tolist(), strict=True):
        rows[place[0]].append(value)
    return rows


def their_ids(column, features):
    """Less -1, which indicators and embeddings pass over."""
    column = getattr(column, "categorical_column", column)
    ids = column.get_sparse_tensors(Cache(features), None).id_tensor
    return [[id for id in row if id != -1] for row in lists(ids)]


def serialised(table, parse_spec):
    examples = [tf.train.Example() for _ in next(iter(table.values()))]
    for key, cells in table.items():
        for example, cell in zip(examples, cells, strict=True):
            if cell not in (None, ""):
                items = cell if isinstance(cell, list) else [cell]
                stored = getattr(example.features.feature[key], LISTS[parse_spec[key].dtype])
                stored.value.extend(item.encode() if isinstance(item, str) else item for item in items)
    return [example.SerializeToString() for example in examples]


def parsed(table, parse_spec):
    return tf.io.parse_example(serialised(table, parse_spec), parse_spec)


class Generator:
    """Makes up columns, and for each the way that it is parsed and its cells."""

    def __init__(self, seed, has_lists):
        self.rng, self.has_lists, self.table, self.parse_spec = random.Random(seed), has_lists, {}, {}

    def key(self, dtype, pool=None, is_dense=None, one_default=False, longest=3):
        rng, pool, key = self.rng, pool or POOLS[dtype], f"k{len(self.table)}"
        is_list = self.has_lists and rng.random() < 0.6
        size, default = rng.randint(1, longest) if is_list else 1, None
        if is_dense := is_dense or rng.random() < 0.5:
            if rng.random() < 0.7:
                default = [rng.choice(pool)] * size if one_default else rng.choices(pool, k=size)
            self.parse_spec[key] = Fixed([size], dtype, default)
        else:
            self.parse_spec[key] = VarLen(dtype)

        def cell():
            if (default or not is_dense) and rng.random() < 0.2:
                return None
            if is_list:
                return rng.choices(pool, k=size if is_dense else rng.randint(0, 3))
            return rng.choice([item for item in pool if item != "" or default or not is_dense])

        self.table[key] = [cell() for _ in range(40)]
        return key

    def token_type(self):
        return self.rng.choice([tf.string, tf.int64])

    def raw(self):
        return self.key(self.token_type())

    def hashed(self):
        dtype = self.token_type()
        return fc.categorical_column_with_hash_bucket(self.key(dtype), self.rng.choice([7, 2**40]), dtype)

    def array_input(self):
        delimiter = self.rng.choice(["|", "|·", "", b"|"])
        return categorical_column_with_array_input(self.key(tf.string, longest=1), 2**20, delimiter)

    def vocabulary(self):
        dtype, options = (
            self.token_type(),
            self.rng.choice([{}, {"default_value": 2}, {"num_oov_buckets": 5}]),
        )
        tokens = self.rng.sample(POOLS[dtype], 4)
        return fc.categorical_column_with_vocabulary_list(self.key(dtype), tokens, dtype, **options)

    def identity(self):
        default = self.rng.choice([None, 0, 3])
        key = self.key(tf.int64, [-1, 0, 1, 7] if default is None else None)
        return fc.categorical_column_with_identity(key, 8, default)

    def bucketized(self):
        dtype = self.rng.choice([tf.float32, tf.int64])
        key = self.key(dtype, is_dense=True, one_default=True)
        source = fc.numeric_column(key, self.parse_spec[key].shape, dtype=dtype)
        return fc.bucketized_column(source, sorted(self.rng.sample(BOUNDARIES, 4)))

    def crossed(self, may_nest=True):
        kinds = [self.raw, self.raw, self.raw, self.vocabulary, self.identity, self.bucketized]
        kinds += [lambda: self.crossed(may_nest=False)] * may_nest
        keys = [self.rng.choice(kinds)() for _ in range(self.rng.randint(2, 3))]
        return fc.crossed_column(keys, self.rng.choice([10, 2**40]), self.rng.choice([None, 0, 5, 2**63 - 1]))

    def columns(self):
        kinds = self.hashed, self.array_input, self.vocabulary, self.identity, self.bucketized
        wrappers = [lambda column: column, fc.indicator_column, lambda column: fc.embedding_column(column, 4)]
        return [self.rng.choice(wrappers)(kind()) for kind in (*kinds, *[self.crossed] * 3)]


def csv_text(table):
    """Integers get leading zeros, which TensorFlow's `decode_csv` reads as the same number."""
    spell = {type(None): lambda cell: "", int: "{:04d}".format, float: repr, str: '"{}"'.format}
    rows = [[spell[type(cell)](cell) for cell in row] for row in zip(*table.values(), strict=True)]
    return "".join(f"{number},{','.join(row)}\n" for number, row in enumerate([list(table), *rows]))


@pytest.mark.parametrize("seed", range(40))
def test_generated_columns_give_the_ids_of_tensorflow(seed, tmp_path):
    made = Generator(seed, has_lists=seed % 2)
    columns, table = made.columns(), made.table
    features = parsed(table, made.parse_spec)
    spec_from_columns(columns, made.parse_spec).save(tmp_path / "model.spec")
    spec = sf.Spec.load(tmp_path / "model.spec")
    with tf.io.TFRecordWriter(str(tmp_path / "rows.tfrecord")) as writer:
        for record in serialised(table, made.parse_spec):
            writer.write(record)
    sources = [table, pa.table(table), tmp_path / "rows.tfrecord"]
    if not made.has_lists:
        (tmp_path / "rows.csv").write_text(csv_text(table), encoding="utf-8")
        encoded = {
            key: column.dictionary_encode() for key, column in zip(table, sources[1].columns, strict=True)
        }
        sources += [tmp_path / "rows.csv", encoded]
    batches = list(map(spec.transform, sources))
    for column in columns:
        expected = their_ids(column, features)
        assert spec.width(column.name) == getattr(column, "categorical_column", column).num_buckets
        for batch in batches:
            assert rows_of(batch[column.name]) == expected, column


def recorded_column(key):
    if key["kind"] == "crossed":
        keys = [recorded_column(inner) for inner in key["keys"]]
        return fc.crossed_column(keys, key["num_buckets"], key["hash_key"])
    name = key["key"]
    if key["kind"] == "bucketized":
        return fc.bucketized_column(fc.numeric_column(name, key["width"]), key["boundaries"])
    if key["kind"] == "identity":
        return fc.categorical_column_with_identity(name, key["num_buckets"], key["default_value"])
    if key["kind"] == "vocabulary":
        tokens = list(map(recorded_bytes, key["vocabulary"]))
        options = {option: key[option] for option in ("default_value", "num_oov_buckets")}
        return fc.categorical_column_with_vocabulary_list(name, tokens, **options)
    return name


def recorded_rows(tensor):
    if "shape" in tensor:
        return recorded_tensor(tensor)
    values = tf.constant(recorded_array(tensor["values"], tensor["dtype"]), tensor["dtype"])
    return lists(tf.SparseTensor(np.reshape(tensor["indices"], (-1, 2)), values, tensor["dense_shape"]))


@pytest.mark.parametrize("case", [c for c in vectors("columns", "crossed_column") if "expect" in c.values[0]])
def test_recorded_crosses(case):
    features = case["args"]["features"]
    column = recorded_column(case["args"]["column"])
    parse_spec = {
        key: Fixed(tensor["shape"][1:], tensor["dtype"]) if "shape" in tensor else VarLen(tensor["dtype"])
        for key, tensor in features.items()
    }
    table = {key: recorded_rows(tensor) for key, tensor in features.items()}
    batch = spec_from_columns([column], parse_spec).transform(table)
    assert rows_of(batch[column.name]) == recorded_rows(case["expect"])


def test_numbers_take_the_default_of_the_parse_spec_and_nan_the_last_bucket():
    age, size = fc.numeric_column("age", default_value=1), fc.numeric_column("size")
    columns = [age, fc.bucketized_column(size, [1, np.inf])]
    spec = spec_from_columns(columns, {"age": Fixed([], tf.float32, 0.1), "size": Fixed([1], tf.float32)})
    batch = spec.transform({"age": [None, 3], "size": [np.nan, 1]})
    assert batch["age"].tolist() == [np.float32(0.1), 3]
    assert rows_of(batch["size_bucketized"]) == their_ids(columns[1], {"size": [np.nan, 1]}) == [[2], [1]]


def test_a_numeric_column_of_several_numbers_is_a_vector():
    table, parse_spec = {"pair": [[0.1, 2.0], None]}, {"pair": Fixed([2], tf.float32, [7, 7])}
    spec = spec_from_columns([fc.numeric_column("pair", 2)], parse_spec)
    assert spec.transform(table)["pair"].tolist() == parsed(table, parse_spec)["pair"].numpy().tolist()


def test_the_element_spec_of_a_dataset_says_what_is_dense():
    table = {"city": ["oslo", ""], "user": [7, -1], "tags": [["a", "b"], ["c"]]}
    features = {key: tf.constant(table[key]) for key in ("city", "user")}
    features["tags"] = tf.ragged.constant(table["tags"]).to_sparse()
    column = fc.crossed_column(["city", "user", "tags"], 2**30)
    spec = spec_from_columns(column, tf.data.Dataset.from_tensors(features).element_spec, keep=["city"])
    assert rows_of(spec.transform(table)[column.name]) == their_ids(column, features)
    assert spec.keep == ("city",)


@pytest.mark.parametrize(
    ("content", "size", "cells"),
    [
        (b"a\r\nb c\n d\t1\n\xff\nlast", None, [b"a", b"b c", b" d\t1", b"\xff", b"last", b"d"]),
        (b"a\nb\nc\n", 2, [b"a", b"b", b"c"]),
        (b"007\n-3\n 12\n", None, [7, -3, 12, 5]),
        ([b"4", b"9", b"2"], None, [9, 2, 5]),
    ],
)
def test_vocabulary_files(content, size, cells, tmp_path):
    path = tmp_path / ("words.txt" if isinstance(content, bytes) else "words.tfrecord.gz")
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
            list(map(writer.write, content))
    dtype = tf.string if isinstance(cells[0], bytes) else tf.int64
    column = fc.categorical_column_with_vocabulary_file("x", str(path), size, dtype, num_oov_buckets=3)
    with tf.Graph().as_default():  # as in a program for TensorFlow 1
        spec = spec_from_columns([column], {"x": Fixed([], dtype, cells[0])})
    assert rows_of(spec.transform({"x": cells})["x"]) == their_ids(column, {"x": tf.constant(cells, dtype)})


def test_shared_embeddings():
    keys = [fc.categorical_column_with_hash_bucket(key, 100) for key in "ab"]
    with tf.Graph().as_default():
        columns = [
            *fc.shared_embeddings(keys, 4),
            *tf.compat.v1.feature_column.shared_embedding_columns(keys, 4),
        ]
    spec = spec_from_columns(columns, fc.make_parse_example_spec(keys))
    batch = spec.transform({"a": ["x"], "b": ["x"]})
    assert [rows_of(x) for x in batch.features.values()] == [their_ids(keys[0], {"a": ["x"]})] * 2


def unmatched():
    city, text = fc.categorical_column_with_hash_bucket("city", 9), {"city": VarLen(tf.string)}
    tags, pair = categorical_column_with_array_input("city", 9), fc.numeric_column("pair", 2)
    doubled = fc.numeric_column("age", normalizer_fn=lambda x: 2 * x)

    class HashedCategoricalColumn(type(city)):
        pass

    return [
        (fc.embedding_column(fc.weighted_categorical_column(city, "w"), 4), text, "weights"),
        (fc.sequence_categorical_column_with_hash_bucket("city", 9), text, "sequence"),
        (HashedCategoricalColumn(*city), text, "nothing like"),
        (fc.bucketized_column(doubled, [1]), {"age": Fixed([1], tf.float32)}, "normalizer_fn"),
        (pair, {"pair": Fixed([2], tf.float32, [0, 5])}, "the same for each"),
        (fc.bucketized_column(pair, [1]), {"pair": Fixed([2], tf.float32, [0, 5])}, "the same for each"),
        (fc.crossed_column(["city", "age"], 9), text | {"age": Fixed([1], tf.float32)}, "float32"),
        (fc.crossed_column(["city", tags], 9), text, "the ids of 'city'"),
        (tags, {"city": Fixed([2], tf.string)}, "one cell a row"),
        (city, {"City": VarLen(tf.string)}, "did you mean 'City'"),
        (city, {"city": Fixed([2, 2], tf.string)}, "shape"),
        (
            city,
            {"city": tf.io.FixedLenSequenceFeature([], tf.string, True, "pad")},
            "FixedLenSequenceFeature",
        ),
        (fc.categorical_column_with_identity("id", 300), {"id": tf.TensorSpec([None], tf.uint8)}, "uint8"),
        (fc.categorical_column_with_vocabulary_file("city", "absent.txt", 3), text, "absent.txt"),
    ]


def test_a_column_that_cannot_be_reproduced_is_named():
    for column, parse_spec, reason in unmatched():
        with pytest.raises(ValueError, match=f"cannot reproduce the column '{column.name}': (?s:.*){reason}"):
            spec_from_columns([column], parse_spec)
    twins = [fc.categorical_column_with_hash_bucket("city", size) for size in (8, 9)]
    with pytest.raises(ValueError, match="'city': another column has the same name"):
        spec_from_columns(twins, {"city": VarLen(tf.string)})


def test_a_padded_dataset_keeps_the_end_that_the_feature_keeps():
    spec = sf.Spec({"seen": sf.Identity(9, max_length=2, keep="last")})
    (features,) = dataset(spec, {"seen": [[1, 2, 3], [4]]}, 2, padded=True)
    assert features["seen"].numpy().tolist() == [[2, 3], [4, 0]]


def test_text_is_stated_to_be_text():
    columns = [tf.feature_column.categorical_column_with_hash_bucket("x", 9)]
    spec = spec_from_columns(columns, tf.feature_column.make_parse_example_spec(columns))
    assert spec.features["x"].dtype == "text"
