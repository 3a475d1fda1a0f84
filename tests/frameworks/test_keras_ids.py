"""`reserved` and `oov` against Keras' layers with a mask."""

import keras
import numpy as np
import pytest

import sparsefeed as sf

CELLS = ["", "oslo", "são", *(f"t{number}" for number in range(200)), ""]


def ids_of(feature):
    return sf.Spec({"x": feature}).transform({"x": CELLS}).to_ids()[:, 0]


@pytest.mark.parametrize("buckets", [1, 7])
def test_string_lookup(buckets):
    tokens = ["são", "t5", "oslo"]
    layer = keras.layers.StringLookup(vocabulary=tokens, mask_token="", num_oov_indices=buckets)
    feature = sf.Vocabulary(tokens, num_oov_buckets=buckets, reserved=1, oov="first")
    np.testing.assert_array_equal(ids_of(feature), layer(CELLS))
    assert feature.output.width == layer.vocabulary_size()


@pytest.mark.parametrize("salt", [None, (133, 137)])
def test_hashing(salt):
    layer = keras.layers.Hashing(50, mask_value="", salt=salt)
    np.testing.assert_array_equal(ids_of(sf.Hashed(50, salt=salt, reserved=1)), layer(CELLS))
