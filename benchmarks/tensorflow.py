"""A click log in CSV to model-ready batches of 4,096, against `tf.data` with TensorFlow's own ops."""

import numpy as np
import polars as pl
import tensorflow as tf

import sparsefeed as sf
from benchmarks.harness import compare, generated
from benchmarks.inputs import joined
from sparsefeed.tensorflow import dataset

ROWS, BATCH, BUCKETS, HISTORY = 1_000_000, 4096, 2**20, 20
NUMBERS = [f"number{i}" for i in range(13)]
WORDS = [f"word{i}" for i in range(26)]
LOGS = {  # numbers, single words, lists
    "13 numbers and 26 ids": (NUMBERS, WORDS, []),
    "2 numbers, 4 ids and 2 lists": (NUMBERS[:2], WORDS[:4], ["tags", "history"]),
}


def write_log(path, numbers, words, lists):
    """A tenth of the single cells is empty."""
    rng = np.random.default_rng(0)
    tokens = pl.Series([f"{number:08x}" for number in rng.integers(0, 2**32, 10**5)])

    def with_gaps(cells):
        return cells.scatter(np.flatnonzero(rng.random(ROWS) < 0.1), None)

    def drawn(count):
        return tokens.gather(rng.zipf(1.2, count) % len(tokens))

    columns = {"label": rng.integers(0, 2, ROWS)}
    columns |= {name: with_gaps(pl.Series(rng.geometric(0.01, ROWS))) for name in numbers}
    columns |= {name: with_gaps(drawn(ROWS)) for name in words}
    for name in lists:
        lengths = rng.integers(1, HISTORY + 1, ROWS)
        columns[name] = joined(drawn(lengths.sum()), lengths, "|")
    pl.DataFrame(columns).write_csv(path)


def own_ops(path, numbers, words, lists, padded):
    """Whole batches of lines are decoded and hashed at once, in parallel, while the next are read."""
    defaults = [[0.0]] * (1 + len(numbers)) + [[""]] * len(words + lists)

    def parse(lines):
        label, *columns = tf.io.decode_csv(lines, defaults, use_quote_delim=False)
        cells = dict(zip(numbers + words + lists, columns, strict=True))
        features = {name: cells[name][:, None] for name in numbers}
        for name in words:
            column = cells[name][:, None]
            ids, present = tf.strings.to_hash_bucket_fast(column, BUCKETS), column != ""
            if padded:
                features[name] = tf.where(present, ids, 0)
                features[f"{name}_weights"] = tf.cast(present, tf.float32)
            else:
                places = tf.where(present)
                features[name] = tf.SparseTensor(places, tf.gather_nd(ids, places), tf.shape(ids, tf.int64))
        for name in lists:
            places, tokens, shape = tf.raw_ops.StringSplit(input=cells[name], delimiter="|")
            ids = tf.strings.to_hash_bucket_fast(tokens, BUCKETS)
            if padded:
                features[name] = tf.scatter_nd(places, ids, shape)
                features[f"{name}_weights"] = tf.scatter_nd(places, tf.ones_like(ids, tf.float32), shape)
            else:
                features[name] = tf.SparseTensor(places, ids, shape)
        return features, label

    lines = tf.data.TextLineDataset(str(path), buffer_size=2**22).skip(1).batch(BATCH)
    return lines.map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def drained(batches):
    """A function that takes every batch inside a graph, as a training loop does."""
    count = tf.function(lambda: batches.reduce(0, lambda rows, batch: rows + tf.size(batch[1])))
    return lambda: (int(count()), batches)


def same(ours, theirs):
    assert ours[0] == theirs[0] == ROWS
    for pair in zip(ours[1], theirs[1], strict=True):
        for one, other in zip(
            *(tf.nest.flatten(batch, expand_composites=True) for batch in pair), strict=True
        ):
            assert np.array_equal(one, other)


def rows():
    for title, (numbers, words, lists) in LOGS.items():
        path = generated(
            f"clicks-{len(words)}-ids.csv", lambda path, title=title: write_log(path, *LOGS[title])
        )
        features = {name: sf.Numeric(fill_missing=0) for name in numbers}
        features |= {name: sf.Hashed(BUCKETS, "|" if name in lists else None) for name in words + lists}
        spec = sf.Spec(features, label="label")
        for padded in False, True:
            yield compare(
                f"CSV to TensorFlow batches, {'padded' if padded else 'sparse'}: {title}",
                drained(dataset(spec, path, BATCH, padded=padded)),
                {"tf.data": drained(own_ops(path, numbers, words, lists, padded))},
                check=same,
                target=4,
            )
