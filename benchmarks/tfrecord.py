"""The Criteo shape and two lists as `tf.train.Example`s, against TensorFlow's own reading and writing."""

import gzip
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

import sparsefeed as sf
from benchmarks import criteo
from benchmarks.criteo import COUNTS, IDS
from benchmarks.harness import compare, generated
from benchmarks.spec import BUCKETS, id_texts

ROWS, WRITTEN_ROWS, BATCH, LONGEST = 250_000, 60_000, 4096, 20
LISTS = ["tags", "history"]


@cache
def table():
    """Each list has up to `LONGEST` items: ids as text, and as integers."""
    rng = np.random.default_rng(0)
    columns = criteo.as_arrow(criteo.make_frame(ROWS))
    for name in LISTS:
        offsets = np.append(0, rng.integers(0, LONGEST + 1, ROWS).cumsum())
        texts = name == "tags"
        items = id_texts(rng, 10**5, offsets[-1]).to_list() if texts else rng.integers(0, 10**6, offsets[-1])
        columns = columns.append_column(name, pa.ListArray.from_arrays(offsets, items))
    return columns


def plain_file():
    """Each record has its features in the order that TensorFlow's own writer gives them."""
    return generated("criteo.tfrecord", lambda path: write_examples(path, table()))


def gzip_file():
    return generated(
        "criteo.tfrecord.gz", lambda path: path.write_bytes(gzip.compress(plain_file().read_bytes(), 6))
    )


def spec():
    single = criteo.spec()
    return sf.Spec(dict(single.features) | dict.fromkeys(LISTS, sf.Hashed(BUCKETS)), label="y")


def write_examples(path, columns):
    """Filling each message in place is several times quicker than the constructors of the guides."""
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path)) as writer:
        for batch in columns.to_batches(BATCH):
            for row in batch.to_pylist():
                example = tf.train.Example()
                features = example.features.feature
                for name, cell in row.items():
                    if type(cell) is int:
                        features[name].int64_list.value.append(cell)
                    elif type(cell) is str:
                        features[name].bytes_list.value.append(cell.encode())
                    elif name == "tags":
                        features[name].bytes_list.value.extend(map(str.encode, cell))
                    elif name == "history":
                        features[name].int64_list.value.extend(cell)
                writer.write(example.SerializeToString())


def own_ops(path, compression):
    """Whole batches are parsed and hashed in parallel while the next are read. Single ids stay dense."""
    import tensorflow as tf

    features = dict.fromkeys(["y", *COUNTS], tf.io.FixedLenFeature([], tf.int64, 0))
    features |= dict.fromkeys(IDS, tf.io.FixedLenFeature([], tf.string, ""))
    features |= {"tags": tf.io.VarLenFeature(tf.string), "history": tf.io.VarLenFeature(tf.int64)}

    def parse(records):
        cells = tf.io.parse_example(records, features)
        cells |= {name: tf.math.log1p(tf.cast(cells[name], tf.float32)) for name in COUNTS}
        cells |= {name: tf.strings.to_hash_bucket_fast(cells[name], BUCKETS) for name in IDS}
        for name, texts in ("tags", cells["tags"].values), ("history", tf.as_string(cells["history"].values)):
            cells[name] = cells[name].with_values(tf.strings.to_hash_bucket_fast(texts, BUCKETS))
        return cells

    records = tf.data.TFRecordDataset(str(path), compression, buffer_size=2**22).batch(BATCH)
    batches = records.map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
    count = tf.function(lambda: batches.reduce(0, lambda rows, batch: rows + tf.size(batch["y"])))
    return lambda: (int(count()), batches)


def reading_row(work, path, compression, target):
    fitted = spec()

    def same(rows, theirs):
        assert rows == theirs[0] == ROWS
        for ours, batch in zip(fitted.scan(path, BATCH), theirs[1], strict=True):
            assert np.array_equal(ours.labels, batch["y"])
            assert all(np.allclose(ours[name], batch[name]) for name in COUNTS)
            assert all(np.array_equal(ours[name].indices, batch[name].values) for name in LISTS)
            for name in IDS:
                assert np.array_equal(
                    ours[name].indices, batch[name].numpy()[np.diff(ours[name].offsets) > 0]
                )

    peers = {"tf.data": own_ops(path, compression)}
    return compare(work, lambda: sum(map(len, fitted.scan(path, BATCH))), peers, check=same, target=target)


def writing_row():
    columns = table()[:WRITTEN_ROWS]
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.tfrecord"), Path(folder, "theirs.tfrecord")

        def write():
            ours.unlink(
                missing_ok=True
            )  # a file that replaces another waits for the disk, unlike TensorFlow's
            sf.write_tfrecord(ours, columns)

        def same(*_):
            assert sf.read_tfrecord(ours) == sf.read_tfrecord(theirs)

        peers = {"`TFRecordWriter`": lambda: write_examples(theirs, columns)}
        return compare("`write_tfrecord`, the Criteo shape with lists", write, peers, check=same, target=20)


def rows():
    yield reading_row("`scan`, the Criteo shape with lists in TFRecord", plain_file(), "", 4)
    yield reading_row("`scan`, the same from gzip", gzip_file(), "GZIP", 2)
    yield writing_row()
