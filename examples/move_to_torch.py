"""The move: train on TensorFlow's feature columns, copy the weights to PyTorch, get the same predictions."""

import numpy as np
import tensorflow.compat.v1 as tf
import torch

from sparsefeed.tensorflow import spec_from_columns
from sparsefeed.torch import bag_inputs

rng = np.random.default_rng(0)
city, device, age = rng.integers(0, 20, 4000), rng.integers(-1, 4, 4000), rng.integers(15, 70, 4000)
table = {
    "city": [f"city{number}" if number else "" for number in city],  # "" and -1 stand for unknown
    "device": device,
    "age": age.astype(np.float32),
}
clicked = rng.random(4000) < np.where((city + device + (age >= 30)) % 2, 0.9, 0.1)

# The model as it is today.
fc = tf.feature_column
age_band = fc.bucketized_column(fc.numeric_column("age"), [18, 30, 50])
columns = [
    fc.embedding_column(fc.categorical_column_with_hash_bucket("city", 100), 4, combiner="sqrtn"),
    fc.embedding_column(fc.categorical_column_with_hash_bucket("device", 50, tf.int64), 4),
    fc.embedding_column(fc.crossed_column(["city", "device", age_band], 10_000), 4),
]
parse_spec = {
    "city": tf.io.FixedLenFeature([1], tf.string, default_value=""),
    "device": tf.io.FixedLenFeature([1], tf.int64, default_value=-1),
    "age": tf.io.FixedLenFeature([1], tf.float32),
}
with tf.Graph().as_default(), tf.Session() as session:
    tf.set_random_seed(0)
    variables, vectors = {}, {}
    fc.input_layer(table, columns, cols_to_vars=variables, cols_to_output_tensors=vectors)
    output = tf.get_variable("output", [12])
    logits = tf.linalg.matvec(tf.concat([vectors[column] for column in columns], axis=1), output)
    step = tf.train.AdamOptimizer(0.05).minimize(tf.losses.sigmoid_cross_entropy(clicked, logits))
    session.run(tf.global_variables_initializer())
    for _ in range(50):
        session.run(step)
    tables = {column: session.run(variables[column][0]) for column in columns}
    output_weights, before = session.run([output, tf.sigmoid(logits)])

# The same model in PyTorch. Once saved, the spec needs no TensorFlow.
batch = spec_from_columns(columns, parse_spec).transform(table)
embedded = []
for column in columns:
    bag = torch.nn.EmbeddingBag.from_pretrained(torch.tensor(tables[column]), mode="sum")
    embedded.append(bag(**bag_inputs(batch[column.name], column.combiner)))
after = torch.sigmoid(torch.cat(embedded, dim=1) @ torch.tensor(output_weights)).numpy()

np.testing.assert_allclose(after, before, atol=1e-5)
print(f"The predictions differ by at most {np.abs(after - before).max():.1e}")
print(f"Accuracy: {np.mean((after > 0.5) == clicked):.3f}")
