"""Predicts clicks and purchases by attending over aligned histories, as DIN does. Serves a SavedModel."""

import tempfile
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from keras import layers, ops

import sparsefeed as sf
from sparsefeed.tensorflow import dataset, to_module

STEPS = 8
SPEC = sf.Spec(
    {
        "item": sf.Vocabulary(reserved=1),
        "price": sf.Numeric(transform="log1p", normalize="standard", fill_missing="mean"),
        "seen": sf.Sequence(sf.Vocabulary(shared_with="item"), STEPS, column="history.item"),
        "stars": sf.Sequence(
            sf.Numeric(normalize="standard"), STEPS, column="history.stars", aligned_with="seen"
        ),
        "age": sf.Sequence(sf.Bucketized(num_bins=4), STEPS, column="history.days_ago", aligned_with="seen"),
    },
    label=["clicked", "bought"],
)


def make_up_visits(path, rows, seed):
    """People click on items of a kind that they rated well, above all lately, and buy the cheap ones."""
    rng, visits = np.random.default_rng(seed), []
    for _ in range(rows):
        item, price, length = rng.integers(30), rng.lognormal(3, 1), rng.integers(12)
        seen, stars = rng.integers(30, size=length), rng.integers(6, size=length)  # 0 for no rating
        days_ago = np.sort(rng.exponential(20, length))[::-1]
        liking = np.sum((seen % 3 == item % 3) * (stars > 0) * (stars - 3) * np.where(days_ago < 14, 2, 1))
        clicked = liking > rng.logistic()
        bought = clicked and 3 * np.log(20 / price) > rng.logistic()
        history = [
            {"item": f"item{one}", "stars": float(rating) or None, "days_ago": days}
            for one, rating, days in zip(seen, stars, days_ago, strict=True)
        ]
        cells = {"item": f"item{item}", "price": price, "history": history}
        visits.append(cells | {"clicked": clicked, "bought": bought})
    pq.write_table(pa.Table.from_pylist(visits), path)


class Model(keras.Model):
    def __init__(self, spec):
        super().__init__()
        self.items = layers.Embedding(spec.width("item"), 8)  # for `seen` too, which shares the vocabulary
        self.ages = layers.Embedding(spec.width("age"), 2)
        self.attention = keras.Sequential([layers.Dense(16, "relu"), layers.Dense(1)])
        self.tasks = keras.Sequential([layers.Dense(16, "relu"), layers.Dense(len(spec.label), "sigmoid")])

    def call(self, features):
        likeness = self.items(features["seen"]) * self.items(features["item"])
        steps = ops.concatenate([likeness, self.ages(features["age"])], axis=2)
        attention = self.attention(steps)[..., 0] * features["seen_weights"]  # which are 0 for padding
        liking = ops.sum(attention * features["stars"], axis=1, keepdims=True)
        return self.tasks(ops.concatenate([liking, features["price"]], axis=1))


def export(spec, model, path):
    """The SavedModel takes serialised examples with raw cells, and runs without sparsefeed."""
    features = to_module(spec, padded=True)

    def predict(examples):
        chances = model(features.from_examples(examples))
        return dict(zip(spec.label, tf.unstack(chances, axis=1), strict=True))

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.track(features)
    archive.add_endpoint("predict", predict, [tf.TensorSpec([None], tf.string)])
    archive.write_out(path, verbose=False)


def main(folder):
    make_up_visits(folder / "train.parquet", 8000, seed=0)
    make_up_visits(folder / "test.parquet", 1000, seed=1)
    spec = SPEC.fit(folder / "train.parquet")

    keras.utils.set_random_seed(0)
    model = Model(spec)
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy")
    train = dataset(spec, folder / "train.parquet", 128, padded=True, shuffle_buffer=10_000)
    model.fit(train, epochs=5, shuffle=False, verbose=0)

    test = spec.transform(folder / "test.parquet")
    chances = model.predict_on_batch(test.to_padded())
    for task, name in enumerate(spec.label):
        print(f"AUC for {name}: {keras.metrics.AUC()(test.labels[:, task], chances[:, task]):.3f}")

    export(spec, model, folder / "model")
    sf.write_tfrecord(folder / "requests.tfrecord", pq.read_table(folder / "test.parquet"))
    requests = tf.data.TFRecordDataset(folder / "requests.tfrecord").batch(len(test)).get_single_element()
    server = tf.saved_model.load(folder / "model")
    served = server.predict(requests)
    difference = np.abs(np.column_stack([served[name] for name in spec.label]) - chances).max()
    print(f"The SavedModel's predictions differ by at most {difference:.1e}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
