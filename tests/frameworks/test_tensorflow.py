"""Tensors, the dataset and the feature column, in real TensorFlow and Keras."""

import json
import pickle
import random
import subprocess
import sys

import keras
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from support import assert_recorded_triple, recorded_array, recorded_tensor, vectors

import sparsefeed as sf
from sparsefeed import ops
from sparsefeed.tensorflow import categorical_column_with_array_input, dataset, to_id_tensor, to_sparse_tensor

fc, internals = tf.feature_column, tf.__internal__.feature_column


def triple(tensor):
    return tensor.indices.numpy(), tensor.values.numpy(), tensor.dense_shape.numpy()


def assert_same(tensor, expected):
    for part, other in zip(triple(tensor), expected, strict=True):
        np.testing.assert_array_equal(part, other, strict=True)


def ids_of(column, cells):
    return column.get_sparse_tensors(internals.FeatureTransformationCache({"x": cells}), None).id_tensor


class Table:
    """The state of an embedding column."""

    def __init__(self, weights):
        self.weights = weights

    def get_variable(self, column, name):
        return self.weights


def dense_of(column, features, table=None):
    return column.get_dense_tensor(internals.FeatureTransformationCache(features), Table(table))


def recorded(tensor):
    if "shape" in tensor:
        return tf.constant(recorded_tensor(tensor), tensor["dtype"])
    indices, values = (
        np.reshape(tensor["indices"], (-1, 2)),
        recorded_array(tensor["values"], tensor["dtype"]),
    )
    return tf.SparseTensor(indices, values, tensor["dense_shape"])


def test_a_sparse_tensor_is_sorted_and_unique():
    x = sf.parse_kv(np.array([["2:1,0:3,2:4", ""], ["1:0", "0:1"]]), 3, dtype="float64")
    assert tf.sparse.to_dense(to_sparse_tensor(x)).numpy().tolist() == x.to_dense().tolist()
    assert to_sparse_tensor(x, "first").values.numpy().tolist() == [3, 1, 0, 1]
    assert to_sparse_tensor(x).dtype == tf.float64
    assert to_sparse_tensor(sf.hash_tokens(["a|a"], 5)).values.numpy().tolist() == [2]
    for cells in [["é", ""], ["", "b"]], [["", ""]]:
        dense = tf.sparse.to_dense(to_sparse_tensor(sf.from_dense(np.array(cells))))
        assert dense.numpy().tolist() == tf.constant(cells).numpy().tolist()


@pytest.mark.parametrize("convert", [to_sparse_tensor, to_id_tensor])
def test_only_a_sparse_converts(convert):
    with pytest.raises(TypeError, match="takes a Sparse"):
        convert(np.eye(2))


@pytest.mark.parametrize("case", vectors("array_column", "array_column"))
def test_recorded_ids(case):
    args = case["args"]
    options = "x", int(args["num_buckets"]), args["delimiter"]

    def run():
        return ids_of(categorical_column_with_array_input(*options), recorded(args["input"]))

    if "error" in case:
        with pytest.raises(ValueError):
            run()
        return
    ours = ops.categorical_column_with_array_input(*options)({"x": recorded_tensor(args["input"])})
    assert_same(run(), triple(to_id_tensor(ours)))
    if case.get("bug") != "A1":  # there, a delimiter's bytes cut other characters
        assert_recorded_triple(triple(run()), case["expect"])


@pytest.mark.parametrize("case", vectors("array_column", "array_column_indicator", "array_column_embedding"))
def test_recorded_indicators_and_embeddings(case):
    args = case["args"]
    options = "x", args["num_buckets"], args["delimiter"]
    column = categorical_column_with_array_input(*options)
    features = {key: recorded(args[name]) for key, name in (("x", "input"), ("w", "weights")) if name in args}
    column = fc.weighted_categorical_column(column, "w") if "w" in features else column
    table = recorded(args["table"]) if "table" in args else None
    lookup = {option: args[option] for option in ("combiner", "max_norm") if option in args}
    column = (
        fc.indicator_column(column)
        if table is None
        else fc.embedding_column(column, table.shape[1], **lookup)
    )
    if "error" in case:
        with pytest.raises((tf.errors.InvalidArgumentError, ValueError)):
            dense_of(column, features, table)
        return
    results = [dense_of(column, features, table)]
    if "w" not in features:  # the same without a feature column
        x = ops.categorical_column_with_array_input(*options)({"x": recorded_tensor(args["input"])})
        if table is None:
            results.append(tf.sparse.to_dense(to_sparse_tensor(x)))
        else:
            results.append(tf.nn.safe_embedding_lookup_sparse(table, to_id_tensor(x), **lookup))
    for result in results:
        np.testing.assert_allclose(result, recorded_tensor(case["expect"]), rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("delimiter", ["|", ", ", "·", "、|🔹", "é·", "\\.", "\0", "", b"\xc2|"])
def test_the_column_gives_the_ids_of_ops_inside_a_function(delimiter):
    rng, pieces = random.Random(0), [*(c.encode() for c in "ab|, ·°、。🔹😀é\\.\0"), b"\xc2", b"\xff"]
    cells = [b"".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(300)]
    column = categorical_column_with_array_input("x", 2**40, delimiter)
    traced = tf.function(lambda x: ids_of(column, x), input_signature=[tf.TensorSpec(None, tf.string)])
    for some in cells, [b""], []:
        expected = ops.categorical_column_with_array_input("x", 2**40, delimiter)({"x": some})
        assert_same(traced(tf.constant(some, tf.string)), expected.to_id_coo())


def test_the_column_has_what_layers_ask_for():
    column = categorical_column_with_array_input("x", 10, "·")
    assert column.variable_shape == column._variable_shape == [10]
    assert column.parse_example_spec == column._parse_example_spec == {"x": tf.io.VarLenFeature(tf.string)}
    config = json.loads(json.dumps(internals.serialize_feature_column(fc.indicator_column(column))))
    assert internals.deserialize_feature_column(config).categorical_column == column
    assert pickle.loads(pickle.dumps(column)) == column
    with pytest.raises(ValueError, match="'x' must be text, got int32"):
        ids_of(column, [1])


def test_the_column_in_layers_of_tensorflow_1():
    cells = ["a|b|a", "", "c"]
    column, counts = categorical_column_with_array_input("x", 5), sf.hash_tokens(cells, 5).to_dense()
    embedding = fc.embedding_column(column, 5, "sum", tf.constant_initializer(np.eye(5)))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        layer = tf.compat.v1.feature_column.input_layer(
            {"x": cells}, [fc.indicator_column(column), embedding]
        )
        session.run(tf.compat.v1.global_variables_initializer())
        assert session.run(layer).tolist() == np.hstack([counts, counts]).tolist()


def test_the_column_in_dense_features():
    layers = pytest.importorskip("tf_keras").layers
    layer = layers.DenseFeatures([fc.indicator_column(categorical_column_with_array_input("x", 5))])
    again = layers.DenseFeatures.from_config(layer.get_config())
    assert (
        again({"x": ["a|b|a", ""]}).numpy().tolist() == sf.hash_tokens(["a|b|a", ""], 5).to_dense().tolist()
    )


def test_a_saved_model_parses_examples_and_needs_no_sparsefeed(tmp_path):
    column = fc.embedding_column(categorical_column_with_array_input("x", 50, "|·"), 3, "sum")
    model = tf.Module()
    model.table = tf.Variable(np.arange(150, dtype=np.float32).reshape(50, 3))
    model.serve = tf.function(
        lambda data: dense_of(
            column, tf.io.parse_example(data, fc.make_parse_example_spec([column])), model.table
        ),
        input_signature=[tf.TensorSpec([None], tf.string)],
    )
    tf.saved_model.save(model, tmp_path)
    cells, examples = [["a|b°·c", "d"], [], ["e"]], [tf.train.Example() for _ in range(3)]
    for example, texts in zip(examples, cells, strict=True):
        example.features.feature["x"].bytes_list.value.extend(text.encode() for text in texts)
    program = (
        "import sys; sys.modules['sparsefeed'] = None; import tensorflow as tf;"
        f"model = tf.saved_model.load({str(tmp_path)!r});"
        f"print(model.serve({[example.SerializeToString() for example in examples]}).numpy().tolist())"
    )
    served = json.loads(subprocess.check_output([sys.executable, "-c", program]))
    assert served == (sf.hash_tokens(cells, 50, ["|", "·"]).to_dense() @ model.table.numpy()).tolist()


SPEC = sf.Spec(
    {
        "tags": sf.Hashed(100, "|"),
        "user": sf.Hashed(2**40),
        "seen": sf.Identity(9, delimiter=" ", max_length=2),
        "prices": sf.KeyValue(4, ";"),
        "age": sf.Numeric(fill_missing=-1),
    },
    label="y",
    weight="w",
)
CSV = (
    "tags,user,seen,prices,age,y,w\n" + "a|b|a,u,1 2 3,3:1;0:2;3:1,31,1,2\n,,,,,0,1\nc,v,4,1:5,8,1,0.5\n" * 3
)


@pytest.mark.parametrize(
    ("size", "run_rows", "run_cells"), [(1, 4, 99), (2, 99, 12), (4, 8, 99), (100, 8, 1)]
)
@pytest.mark.parametrize("padded", [False, True])
def test_each_pass_of_a_dataset_gives_the_batches_of_scan(
    padded, size, run_rows, run_cells, tmp_path, monkeypatch
):
    monkeypatch.setattr("sparsefeed.tensorflow.tf_dataset._PACK_ROWS", run_rows)
    monkeypatch.setattr("sparsefeed.tensorflow.tf_dataset._PACK_CELLS", run_cells)
    (path := tmp_path / "rows.csv").write_text(CSV)
    batches = dataset(SPEC, path, size, padded=padded)
    next(iter(batches))  # a pass that is given up takes no rows from the next
    for _ in range(2):
        for (features, labels, weights), batch in zip(batches, SPEC.scan(path, size), strict=True):
            assert labels.numpy().tolist() == batch.labels.tolist()
            assert weights.numpy().tolist() == batch.weights.tolist()
            if padded:
                np.testing.assert_equal({name: x.numpy() for name, x in features.items()}, batch.to_padded())
                continue
            assert features["age"].numpy().tolist() == batch.dense().tolist()
            assert_same(features["prices"], triple(to_sparse_tensor(batch["prices"])))
            for name in "tags", "user", "seen":
                assert_same(features[name], batch[name].to_id_coo())
    shapes = {
        name: batches.element_spec[0][name].shape.as_list() for name in ("tags", "seen", "prices", "age")
    }
    known = {"seen": [None, 2]} if padded else {"prices": [None, 4]}
    assert shapes == dict.fromkeys(shapes, [None, None]) | known | {"age": [None, 1]}  # noqa: RUF024


def test_each_pass_is_shuffled_anew():
    spec, table = sf.Spec({"x": sf.Numeric()}, label="x"), {"x": range(1000)}
    shards = [dataset(spec, table, 64, shuffle_buffer=100, shard=(shard, 2)) for shard in range(2)]
    next(iter(shards[0]))  # which puts it a pass ahead of the other
    first, second = (np.concatenate([y for batches in shards for _, y in batches]).tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(1000)) and first != second


@pytest.mark.parametrize("group", [None, "q"])
def test_shuffling_gives_the_batches_of_pytorch(group):
    from sparsefeed.torch import Dataset

    spec = sf.Spec({"x": sf.Numeric()}, label="x", group=group)
    table = {"x": np.arange(50_000), "q": np.arange(50_000) // 7}
    ours, theirs = (make(spec, table, 2000, shuffle_buffer=100, seed=5) for make in (dataset, Dataset))
    for epoch in range(2):
        theirs.set_epoch(epoch)
        assert [y.numpy().tolist() for _, y in ours] == [item.labels.tolist() for item in theirs]


def test_shards_with_groups_keep_their_rows_in_another_order():
    spec = sf.Spec({"x": sf.Numeric()}, label="x", group="q")
    table = {"x": np.arange(1000), "q": np.arange(1000) // 7}
    shards = [dataset(spec, table, 64, shuffle_buffer=100, shard=(shard, 2)) for shard in range(2)]
    first, second, other = (np.concatenate([y for _, y in shards[n]]).tolist() for n in (0, 0, 1))
    assert sorted(first + other) == sorted(second + other) == list(range(1000)) and first != second


def test_shards_share_the_rows():
    spec, table = sf.Spec({"x": sf.Numeric()}, label="x"), {"x": range(1000)}
    labels = [y for shard in range(3) for _, y in dataset(spec, table, 64, shard=(shard, 3))]
    assert sorted(np.concatenate(labels)) == list(range(1000))


@pytest.mark.parametrize(
    ("spec", "table", "message"),
    [
        (sf.Spec({"x": sf.Numeric()}, "y"), {"x": [1, None], "y": [0, 1]}, "'x' has NaN.*fill_missing"),
        (sf.Spec({"x": sf.Numeric()}, "y"), {"x": ["inf"], "y": [0]}, "'x' has infinity"),
        (sf.Spec({"x": sf.KeyValue(2)}, "y"), {"x": ["1:nan"], "y": [0]}, "'x' has NaN"),
        (sf.Spec({"x": sf.Numeric()}, "y"), {"x": [1, 2], "y": [0, None]}, "row 1.*label is missing"),
        (sf.Spec({"x": sf.Numeric()}, "y"), {"x": [1]}, "'y'"),
    ],
)
def test_a_dataset_refuses_nan_and_missing_labels(spec, table, message):
    with pytest.raises(ValueError, match=message):
        dataset(spec, table, 8)


def test_a_later_fault_ends_the_pass_with_its_message():
    batches = dataset(
        sf.Spec({"x": sf.Numeric()}, "y"), {"x": [1] * 400_000 + [None], "y": [0] * 400_001}, 4096
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="fill_missing"):
        list(batches)


def test_a_stream_gives_all_its_rows_once_and_then_an_error():
    stream = pa.table({"x": [1, 2, 3]}).to_reader(max_chunksize=1)
    batches = dataset(sf.Spec({"x": sf.Numeric()}, "x"), stream, 2)
    assert [y.numpy().tolist() for _, y in batches] == [[1, 2], [3]]
    with pytest.raises(tf.errors.InvalidArgumentError):
        list(batches)


def test_batches_end_between_groups():
    spec = sf.Spec({"x": sf.Identity(9)}, label="x", group="query")
    batches = dataset(spec, {"x": range(6), "query": list("aaabcc")}, 2)
    assert [y.numpy().tolist() for _, y in batches] == [[0, 1, 2], [3, 4, 5]]


def test_no_label_no_rows_and_skipped_rows():
    spec = sf.Spec({"x": sf.Identity(9)})
    assert [x["x"].values.numpy().tolist() for x in dataset(spec, {"x": [1, 2, 3]}, 2)] == [[1, 2], [3]]
    assert list(dataset(spec, {"x": []}, 2)) == []
    with pytest.warns(UserWarning, match="skipped: 1.*row 1"):
        assert len(list(dataset(spec, {"x": [1, 99, 3]}, 1, on_error="skip"))) == 2


def test_passes_are_independent_and_those_given_up_are_closed(monkeypatch):
    monkeypatch.setattr("sparsefeed.tensorflow.tf_dataset._PACK_ROWS", 1)
    batches = dataset(sf.Spec({"x": sf.Numeric()}, "x"), {"x": range(2000)}, 10)
    pairs = tf.data.Dataset.zip(batches, batches.skip(1)).take(3)
    assert [(int(one[1][0]), int(other[1][0])) for one, other in pairs] == [(0, 10), (10, 20), (20, 30)]
    oldest = iter(batches)
    next(oldest)
    assert [int(next(iter(batches))[1][0]) for _ in range(16)] == [0] * 16
    with pytest.raises(tf.errors.InvalidArgumentError, match="over 8 were open"):
        list(oldest)


def test_keras_trains_on_sparse_batches():
    spec = sf.Spec({"prices": sf.KeyValue(2)}, label="y")
    batches = dataset(spec, {"prices": ["0:1", "1:1"] * 100, "y": [2, -1] * 100}, 10)
    prices = keras.Input([2], sparse=True, name="prices")
    model = keras.Model({"prices": prices}, keras.layers.Dense(1, use_bias=False)(prices))
    model.compile(keras.optimizers.SGD(0.5), "mse")
    model.fit(batches, epochs=2, verbose=0, shuffle=False)
    np.testing.assert_allclose(model.get_weights()[0], [[2], [-1]], atol=1e-3)


@pytest.mark.parametrize("padded", [False, True])
def test_features_of_every_type_and_density_share_their_arrays(padded):
    rng, most = np.random.default_rng(0), {"none": 0, "one": 1, "wide": 1, "many": 5, "last": 1}
    table = {
        name: [rng.integers(0, 99, count * rng.integers(0, 2)).tolist() for _ in range(203)]
        for name, count in most.items()
    }
    features = {name: sf.Identity(2**40 if name == "wide" else 99) for name in most}
    for dtype in "int32", "float64":
        table[dtype] = [",".join(f"{key}:{key}" for key in keys) for keys in table["many"]]
        features[dtype] = sf.KeyValue(99, dtype=dtype)
    spec = sf.Spec(features)
    for found, batch in zip(dataset(spec, table, 3, padded=padded), spec.scan(table, 3), strict=True):
        for name, x in (batch.to_padded() if padded else batch.features).items():
            if padded:
                np.testing.assert_array_equal(found[name].numpy(), x, strict=True)
            else:
                assert_same(found[name], x.to_id_coo() if x.values is None else triple(to_sparse_tensor(x)))


@pytest.mark.parametrize("padded", [False, True])
def test_a_dataset_has_times_vectors_and_learned_numbers(padded):
    table = {
        "at": ["2024-07-01T10:30:00Z", None, "2024-12-31 23:59"] * 3,
        "vector": [[1.0, 10.0], None, [3.0, 30.0]] * 3,
        "age": [20, None, 60] * 3,
    }
    features = {
        "at": sf.Time("hour", time_zone="Europe/Oslo"),
        "vector": sf.Numeric(length=2, fill_missing="mean", normalize="standard"),
        "age": sf.Numeric(fill_missing="mean", normalize="minmax"),
        "band": sf.Bucketized(num_bins=2, column="age"),
    }
    spec = sf.Spec(features).fit(table)
    batches = dataset(spec, table, 4, padded=padded)
    assert [batches.element_spec[name].shape.as_list() for name in ("vector", "age")] == [
        [None, 2],
        [None, 1],
    ]
    first = next(iter(batches))
    assert first["age"].numpy().tolist() == [[0], [0.5], [1], [0]]
    assert first["vector"].numpy().tolist() == [[-1, -1], [0, 0], [1, 1], [-1, -1]]
    for found, batch in zip(batches, spec.scan(table, 4), strict=True):
        for name, x in batch.to_padded().items():
            if padded or name in ("vector", "age"):
                np.testing.assert_array_equal(found[name].numpy(), x, strict=True)
        for name in () if padded else ("at", "band"):
            assert_same(found[name], batch[name].to_id_coo())
