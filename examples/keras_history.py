"""Genres and a history, capped at its last 50 items, into Keras 3. Then one request from the saved spec."""

import tempfile
from pathlib import Path

import keras
import numpy as np

import sparsefeed as sf
from sparsefeed.tensorflow import dataset

GENRES = ["drama", "comedy", "noir", "western"]  # film number n is of genre n % 4


def write_clicks(path, rows, seed):
    """People mostly click on films of the genre that they watched lately."""
    rng, lines = np.random.default_rng(seed), ["genres,history,clicked"]
    for _ in range(rows):
        old_taste, taste, genre, second_genre = rng.integers(0, 4, 4)
        long_ago = old_taste + 4 * rng.integers(0, 50, rng.integers(0, 100))
        lately = taste + 4 * rng.integers(0, 50, 50)
        history = "|".join(f"film{number}" for number in [*long_ago, *lately])
        clicked = rng.random() < (0.95 if taste in (genre, second_genre) else 0.05)
        lines.append(f"{GENRES[genre]}|{GENRES[second_genre]},{history},{int(clicked)}")
    path.write_text("\n".join(lines))


def build_model(spec):
    inputs, means = {}, []
    for name in spec.features:
        ids = inputs[name] = keras.Input([None], dtype="int32", name=name)
        weights = inputs[f"{name}_weights"] = keras.Input([None], name=f"{name}_weights")  # 0 for padding
        total = keras.layers.Dot(axes=1)([weights, keras.layers.Embedding(spec.width(name), 8)(ids)])
        means.append(total / keras.ops.maximum(keras.ops.sum(weights, axis=1, keepdims=True), 1))
    match = keras.layers.Dot(axes=1)(means)
    return keras.Model(inputs, keras.layers.Dense(1, activation="sigmoid")(match))


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    write_clicks(folder / "train.csv", 4000, seed=0)
    write_clicks(folder / "test.csv", 1000, seed=1)

    features = {
        "genres": sf.Vocabulary(delimiter="|"),
        "history": sf.Vocabulary(delimiter="|", max_length=50, keep="last"),
    }
    spec = sf.Spec(features, label="clicked").fit(folder / "train.csv")

    keras.utils.set_random_seed(0)
    model = build_model(spec)
    model.compile(keras.optimizers.Adam(0.03), "binary_crossentropy", metrics=[keras.metrics.AUC(name="auc")])
    model.fit(dataset(spec, folder / "train.csv", 128, padded=True), epochs=3, shuffle=False, verbose=0)
    scores = model.evaluate(dataset(spec, folder / "test.csv", 512, padded=True), return_dict=True, verbose=0)
    spec.save(folder / "clicks.spec")
    model.save(folder / "clicks.keras")

    # A server needs only these two files.
    spec, model = sf.Spec.load(folder / "clicks.spec"), keras.saving.load_model(folder / "clicks.keras")
    request = {"genres": "noir|drama", "history": "film2|film6|film10"}
    chance = model.predict_on_batch(spec.transform([request]).to_padded())[0, 0]

print(f"A lover of noir clicks on a noir with a chance of {chance:.2f}")
print(f"AUC: {scores['auc']:.3f}")
