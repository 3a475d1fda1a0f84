"""`spec_from_keras` against the real layers."""

import keras
import numpy as np
import pytest
from keras.layers import Discretization, Hashing, IntegerLookup, Normalization, Rescaling, StringLookup
from keras.utils import FeatureSpace

import sparsefeed as sf
from sparsefeed.tensorflow import spec_from_keras

RNG = np.random.default_rng(0)
WORDS = np.array(
    ["", "oslo", "são", " oslo", "[UNK]", "[MASK]", "007", *(f"t{n}" for n in range(50))], object
)
INTEGERS = np.arange(-5, 52)
FLOATS = np.concatenate([np.zeros(30), np.full(15, 0.7), RNG.lognormal(size=12)]).astype(np.float32)
TOKENS = ["são", "t5", "oslo"]


def adapted(layer, cells):
    layer.adapt(cells)
    return layer


def batch_of(layer, cells):
    spec = spec_from_keras({"x": layer})
    spec.save("layers.spec")
    return sf.Spec.load("layers.spec").transform({"x": cells})


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("mask", [None, "", "[MASK]"])
@pytest.mark.parametrize("buckets", [0, 1, 7])
def test_string_lookup(mask, buckets):
    layer = StringLookup(vocabulary=TOKENS, mask_token=mask, num_oov_indices=buckets)
    if mask and buckets > 1:
        with pytest.raises(ValueError, match=r"StringLookup of 'x'.*mask_token"):
            spec_from_keras({"x": layer})
        return
    cells = WORDS if buckets else np.array(TOKENS + [mask] * (mask is not None), object)
    batch = batch_of(layer, cells)
    np.testing.assert_array_equal(batch.to_ids()[:, 0], layer(cells))
    assert batch["x"].shape[1] == layer.vocabulary_size()
    if not buckets:
        with pytest.raises(sf.ParseError, match="not in the vocabulary"):
            batch_of(layer, ["rome"])


@pytest.mark.parametrize(
    ("layer", "cells"),
    [
        (lambda: adapted(StringLookup(), WORDS[:4]), WORDS),
        (lambda: adapted(IntegerLookup(), INTEGERS[5:20]), INTEGERS),
        (lambda: IntegerLookup(vocabulary=[7, -3], mask_token=0), INTEGERS),
        (
            lambda: IntegerLookup(vocabulary=[7], mask_token=2, num_oov_indices=5, oov_method="farmhash"),
            INTEGERS,
        ),
        (lambda: Hashing(50), WORDS),
        (lambda: Hashing(50), INTEGERS),
        (lambda: Hashing(50, mask_value="", salt=7), WORDS),
        (lambda: Hashing(50, mask_value=0, salt=[3, 4]), INTEGERS),
        (lambda: Hashing(1, mask_value=""), WORDS),
        (lambda: Discretization([0, 0.7, 2**24 + 1]), np.array([-1, 0, 0.7, 2**24, np.nan, np.inf])),
        (lambda: adapted(Discretization(num_bins=12), FLOATS), np.append(FLOATS, np.float32(-1))),
    ],
)
def test_single_ids(layer, cells):
    layer = layer()
    np.testing.assert_array_equal(batch_of(layer, cells).to_ids()[:, 0], layer(cells))


@pytest.mark.parametrize("mask", [None, ""])
def test_the_ids_of_lists_are_the_columns_that_keras_counts(mask):
    layer = StringLookup(vocabulary=TOKENS, mask_token=mask, num_oov_indices=3, output_mode="count")
    cells = RNG.choice(WORDS[:6], (20, 4))
    np.testing.assert_array_equal(batch_of(layer, cells.tolist())["x"].to_dense(), layer(cells))


@pytest.mark.parametrize(
    ("layer", "length"),
    [
        (lambda cells: adapted(Normalization(), cells), 1),
        (lambda cells: adapted(Normalization(), cells), 3),
        (lambda cells: adapted(Normalization(axis=None), cells), 3),
        (lambda cells: adapted(Normalization(), 0 * cells), 1),
        (lambda cells: Normalization(mean=2, variance=9), 1),
        (lambda cells: Rescaling(0.25, -1), 1),
    ],
)
def test_numbers(layer, length):
    cells = FLOATS.reshape(-1, length)
    layer = layer(cells)
    np.testing.assert_allclose(batch_of(layer, cells.tolist()).dense(), layer(cells), rtol=1e-6, atol=1e-6)


def test_a_feature_space_with_crosses_gives_its_matrix():
    features = {
        "city": "string_categorical",
        "tag": FeatureSpace.string_hashed(11),
        "masked": FeatureSpace.feature("string", StringLookup(mask_token=""), "one_hot"),
        "shop": FeatureSpace.integer_categorical(max_tokens=6),
        "user": "integer_hashed",
        "band": FeatureSpace.float_discretized(8),
        "price": "float_normalized",
        "share": FeatureSpace.float_rescaled(0.5, 1),
        "age": "float",
    }
    crosses = [("city", "band"), ("shop", "masked"), FeatureSpace.cross(("user", "tag"), 97)]
    space = FeatureSpace(features, crosses=crosses)
    table = {name: RNG.permutation(WORDS) for name in ("city", "tag", "masked")}
    table |= {name: RNG.permutation(INTEGERS) for name in ("shop", "user")}
    table |= {name: RNG.permutation(FLOATS) for name in ("band", "price", "share", "age")}
    with pytest.raises(ValueError, match="adapt it first"):
        spec_from_keras(space)
    table["city"][table["city"] == "[UNK]"] = table["masked"][table["masked"] == "[UNK]"] = "rome"
    space.adapt({name: cells[:30] for name, cells in table.items()}, verbose=0)
    expected = space({name: cells.tolist() for name, cells in table.items()})

    spec = spec_from_keras(space, label="y")
    np.testing.assert_allclose(spec.transform(table).to_scipy().toarray(), expected, atol=1e-6)
    assert spec.label == "y"


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda: IntegerLookup(vocabulary=[1], num_oov_indices=2), "num_oov_indices"),
        (lambda: StringLookup(vocabulary=["a"], num_oov_indices=2, salt=3), "salt"),
        (lambda: StringLookup(vocabulary=["a"], invert=True), "invert"),
        (lambda: StringLookup(vocabulary=["a"], output_mode="tf_idf", idf_weights=[1.0]), "tf_idf"),
        (
            lambda: StringLookup(9, vocabulary=["a"], output_mode="count", pad_to_max_tokens=True),
            "pad_to_max",
        ),
        (lambda: Hashing(9, mask_value="-"), "mask_value"),
        (lambda: Hashing(9, mask_value="", output_mode="one_hot"), "mask_value"),
        (lambda: Discretization([1.0], dtype="float64"), "float64"),
        (lambda: adapted(Normalization(), np.ones((2, 2, 2))), "several axes"),
        (lambda: Rescaling(-1), "scale"),
        (StringLookup, "adapt it first"),
        (Normalization, "adapt it first"),
        (keras.layers.TextVectorization, "nothing like it"),
        (lambda: type("Hashing", (Hashing,), {})(9), "nothing like it"),
    ],
)
def test_what_cannot_be_reproduced_is_named(layer, message):
    with pytest.raises(ValueError, match=f"cannot reproduce the .* of 'x': .*{message}"):
        spec_from_keras({"x": layer()})


def test_a_layer_needs_its_column():
    with pytest.raises(TypeError, match="a dict from columns to layers"):
        spec_from_keras(Hashing(9))
