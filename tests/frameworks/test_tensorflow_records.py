"""TFRecord against live TensorFlow, in both directions."""

import random

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from tf_example_fuzzing import Speller

import sparsefeed as sf
from sparsefeed import torch as sf_torch
from sparsefeed.tensorflow import dataset

TYPES = {"s": tf.string, "f": tf.float32, "i": tf.int64}
RAGGED = {name: tf.io.RaggedFeature(dtype) for name, dtype in TYPES.items()}


def random_table(rows):
    rng = random.Random(0)
    speller = Speller(rng, 0)
    items = {"s": speller.text, "f": rng.random, "i": lambda: (speller.integer() + 2**63) % 2**64 - 2**63}

    def cell(name):
        return None if rng.random() < 0.2 else [items[name]() for _ in range(rng.choice([0, 1, 1, 3, 200]))]

    schema = pa.schema({"f": pa.list_(pa.float32()), "i": pa.list_(pa.int64()), "s": pa.list_(pa.binary())})
    return pa.table({name: [cell(name) for _ in range(rows)] for name in schema.names}, schema)


def as_example(row):
    example = tf.train.Example(features={})
    for name, items in row.items():
        if items is not None:
            kind = {"s": "bytes_list", "f": "float_list", "i": "int64_list"}[name]
            example.features.feature[name].CopyFrom(tf.train.Feature(**{kind: {"value": items}}))
    return example


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_we_read_what_tensorflow_writes(tmp_path, compression):
    table = random_table(200)
    with tf.io.TFRecordWriter(str(tmp_path / "part-0"), compression) as writer:
        for row in table.to_pylist():
            writer.write(as_example(row).SerializeToString())
    assert sf.read_tfrecord(tmp_path) == table
    spec = sf.Spec({"s": sf.Hashed(1000, keep_padding=True)})
    texts = tf.constant(table["s"].combine_chunks().flatten().to_pylist())
    assert np.array_equal(spec.transform(tmp_path)["s"].indices, tf.strings.to_hash_bucket_fast(texts, 1000))


@pytest.mark.parametrize(("suffix", "compression"), [("", ""), (".gz", "GZIP"), (".zlib", "ZLIB")])
def test_tensorflow_reads_what_we_write(tmp_path, suffix, compression):
    table = random_table(200)
    path = str(tmp_path / f"a.tfrecord{suffix}")
    sf.write_tfrecord(path, table)
    records = list(tf.data.TFRecordDataset(path, compression).as_numpy_iterator())
    assert records == [as_example(row).SerializeToString(deterministic=True) for row in table.to_pylist()]
    for name, lists in tf.io.parse_example(records, RAGGED).items():
        assert lists.to_list() == [cell or [] for cell in table[name].to_pylist()]


def test_a_sequence_example():
    example = tf.train.SequenceExample()
    example.context.feature["user"].int64_list.value.append(7)
    example.feature_lists.feature_list["steps"].feature.add().float_list.value.append(1)
    assert sf.decode_tf_examples([example.SerializeToString()], ["user"]).to_pydict() == {"user": [[7]]}
    with pytest.raises(sf.ParseError, match=r"'steps'.*SequenceExample"):
        sf.decode_tf_examples([example.SerializeToString()])


def test_both_datasets(tmp_path):
    path = tmp_path / "a.tfrecord"
    sf.write_tfrecord(path, {"y": np.arange(500), "city": ["oslo"] * 500})
    spec = sf.Spec({"city": sf.Hashed(9)}, label="y")
    ranks = [dataset(spec, path, 64, shard=(rank, 2), shuffle_buffer=100, seed=1) for rank in range(2)]
    assert sorted(y for batches in ranks for _, labels in batches for y in labels.numpy()) == list(range(500))
    items = sf_torch.Dataset(spec, path, 64, shuffle_buffer=100)
    assert sorted(y for item in items for y in item.labels.tolist()) == list(range(500))
