"""Moves a model from TFRecord and TensorFlow's feature columns to PyTorch, with the same predictions."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
import torch

import sparsefeed as sf
from sparsefeed.tensorflow import spec_from_columns
from sparsefeed.torch import Dataset

fc = tf.feature_column
GENRES = ["drama", "comedy", "noir", "western"]
AGE_BAND = fc.bucketized_column(fc.numeric_column("age", default_value=0), [18, 30, 50])
COLUMNS = [
    fc.embedding_column(fc.categorical_column_with_hash_bucket("city", 100), 4),
    fc.embedding_column(fc.categorical_column_with_vocabulary_list("genres", GENRES[:3]), 4, "sqrtn"),
    fc.embedding_column(fc.crossed_column(["city", AGE_BAND], 10_000), 4),
]
PARSE_SPEC = fc.make_parse_example_spec(COLUMNS) | {"clicked": tf.io.FixedLenFeature([], tf.int64)}


def make_up_clicks(path, rows, seed):
    """Clicks depend on the city and the age together, and on noir. Some records lack either of the two."""
    rng, examples = np.random.default_rng(seed), []
    for _ in range(rows):
        city, age, genres = rng.integers(20), rng.uniform(15, 70), rng.choice(GENRES, rng.integers(4))
        logit = 6 * ((city + (age >= 30)) % 2) + 2 * ("noir" in genres) - 4
        known = {key: cell for key, cell in [("city", f"city{city}"), ("age", age)] if rng.random() > 0.03}
        examples.append({"genres": genres.tolist(), "clicked": logit > rng.logistic(), **known})
    sf.write_tfrecord(path, examples)


def train_in_tensorflow(train_path, test_path):
    """The model as it is today. Gives its embedding tables, its output weights and its test predictions."""
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        path = tf.placeholder(tf.string, [])
        records = tf.data.TFRecordDataset(path).batch(10_000).get_single_element()
        features = tf.io.parse_example(records, PARSE_SPEC)
        variables, vectors = {}, {}
        fc.input_layer(features, COLUMNS, cols_to_vars=variables, cols_to_output_tensors=vectors)
        joined = tf.concat([vectors[column] for column in COLUMNS], axis=1)
        output = tf.get_variable("output", joined.shape[1:])
        logits = tf.linalg.matvec(joined, output)
        loss = tf.losses.sigmoid_cross_entropy(features["clicked"], logits)
        step = tf.train.AdamOptimizer(0.05).minimize(loss)

        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        for _ in range(30):
            session.run(step, {path: str(train_path)})
        tables = {column.name: variables[column][0] for column in COLUMNS}
        return session.run([tables, output, tf.sigmoid(logits)], {path: str(test_path)})


class Model(torch.nn.Module):
    """The same model, with the trained weights."""

    def __init__(self, tables, output):
        super().__init__()
        self.bags = torch.nn.ModuleDict()
        for column in COLUMNS:
            table = torch.tensor(tables[column.name])
            self.bags[column.name] = torch.nn.EmbeddingBag.from_pretrained(table, freeze=False, mode="sum")
        self.output = torch.nn.Parameter(torch.tensor(output))

    def forward(self, item):
        vectors = [bag(**item.sparse[name]) for name, bag in self.bags.items()]
        return torch.sigmoid(torch.cat(vectors, dim=1) @ self.output)


def main(folder):
    make_up_clicks(folder / "train.tfrecord", 4000, seed=0)
    make_up_clicks(folder / "test.tfrecord", 1000, seed=1)
    tables, output, before = train_in_tensorflow(folder / "train.tfrecord", folder / "test.tfrecord")
    spec_from_columns(COLUMNS, PARSE_SPEC, label="clicked").save(folder / "clicks.spec")

    # Neither the saved spec nor reading the same files needs TensorFlow.
    spec, model = sf.Spec.load(folder / "clicks.spec"), Model(tables, output)
    combiners = {column.name: column.combiner for column in COLUMNS}
    items = list(Dataset(spec, folder / "test.tfrecord", batch_size=256, combiner=combiners))
    with torch.no_grad():
        after = torch.cat([model(item) for item in items]).numpy()
    clicked = torch.cat([item.labels for item in items]).numpy()

    print(f"The predictions differ by at most {np.abs(after - before).max():.1e}")
    print(f"Accuracy: {np.mean((after > 0.5) == clicked):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
