"""Native categorical columns, held against what each library makes of a data frame."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import sparsefeed as sf
from sparsefeed.lightgbm import dataset, matrix
from sparsefeed.xgboost import DataIter, dmatrix

SPEC = sf.Spec({"age": sf.Numeric(), "city": sf.Identity(12)}, label="y")
_random = np.random.default_rng(0)
_CITIES = _random.integers(-1, 12, 2000)
TABLE = {"age": _random.integers(0, 9, 2000), "city": _CITIES, "y": np.isin(_CITIES, [0, 3, 4, 9])}
FRAME = pd.DataFrame({"age": TABLE["age"], "city": pd.Categorical.from_codes(_CITIES, range(12))})


def test_xgboost():
    options = {"max_depth": 1, "nthread": 1}
    theirs = xgboost.DMatrix(FRAME, TABLE["y"], enable_categorical=True)
    expected = xgboost.train(options, theirs, 3).predict(theirs)
    ours = dmatrix(SPEC.transform(TABLE), categorical=True)
    assert (ours.feature_names, ours.feature_types) == (["age", "city"], ["q", "c"])
    batches = DataIter(lambda: SPEC.scan(TABLE, 700), categorical=True)
    for data in ours, xgboost.QuantileDMatrix(batches, enable_categorical=True):
        predicted = xgboost.train(options, data, 3).predict(ours)
        np.testing.assert_allclose(predicted, expected, rtol=1e-6)
        assert np.array_equal(predicted > predicted.mean(), TABLE["y"])  # no threshold on ids could


def test_lightgbm():
    options = {"num_leaves": 2, "verbose": -1, "num_threads": 1}
    expected = lightgbm.train(options, lightgbm.Dataset(FRAME, TABLE["y"]), 3).predict(FRAME)
    batch = SPEC.transform(TABLE)
    model = lightgbm.train(options, dataset(batch, categorical=True), 3)
    predicted = model.predict(matrix(batch, categorical=True))
    np.testing.assert_allclose(predicted, expected)
    assert np.array_equal(predicted > predicted.mean(), TABLE["y"])


def test_the_options_decide_the_columns():
    features = {
        "tags": sf.Hashed(2, "|"),
        "first": sf.Hashed(2, "|", column="tags", max_length=1),
        "band": sf.Bucketized([1], column="id"),
        "id": sf.Identity(2, max_length=3),
        "prices": sf.KeyValue(1),
        "single": sf.Crossed(["first", "band"], 9),
        "many": sf.Crossed(["tags", "band"], 1),
    }
    found = dmatrix(sf.Spec(features).transform([{"tags": "a", "id": 1, "prices": "0:2"}]), categorical=True)
    assert found.feature_names == [
        "tags#0",
        "tags#1",
        "first",
        "band",
        "id#0",
        "id#1",
        "prices#0",
        "single",
        "many#0",
    ]
    assert "".join(found.feature_types) == "qqccqqqcq"


@pytest.mark.parametrize("make", [dmatrix, dataset, matrix])
@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (sf.Identity(9), "several ids in row 1"),
        (sf.Identity(2**24 + 1), "fewer buckets"),
        (sf.Sequence(sf.Identity(9), 1), "is a sequence"),
    ],
)
def test_what_is_no_category(make, feature, message):
    with pytest.raises(ValueError, match=message):
        make(sf.Spec({"x": feature}).transform({"x": [[1], [2, 3]]}), categorical=True)
    with pytest.raises(TypeError, match="needs what a Spec gives"):
        make(sf.hash_tokens(["a"], 9), categorical=True)


def test_several_labels():
    batch = sf.Spec(SPEC.features, ["y", "age"]).transform(TABLE)
    assert np.array_equal(dmatrix(batch).get_label().reshape(-1, 2), batch.labels)
    with pytest.raises(ValueError, match="one label a row"):
        dataset(batch)
    assert np.array_equal(dataset(sf.Spec(SPEC.features, ["y"]).transform(TABLE)).get_label(), TABLE["y"])
