"""Sequences and several labels in TensorFlow, scikit-learn and Spark."""

import numpy as np
import pyarrow as pa
import pytest

import sparsefeed as sf

SPEC = sf.Spec(
    {
        "item": sf.Vocabulary(reserved=1),
        "seen": sf.Sequence(sf.Vocabulary(shared_with="item"), 3),
        "stars": sf.Sequence(sf.Numeric(), 3, delimiter="^", aligned_with="seen"),
    },
    label=["clicked", "bought"],
)
TABLE = {
    "item": ["a", "b", "c"] * 7,
    "seen": [["c", None], [], ["d", "c", "b", "a"]] * 7,
    "stars": ["^4", "", "1^2^3^"] * 7,
    "clicked": list(range(21)),
    "bought": [0, 0, 1] * 7,
}


@pytest.mark.parametrize("padded", [False, True])
def test_tensorflow(padded):
    from sparsefeed.tensorflow import dataset

    spec = SPEC.fit(TABLE)
    expected = spec.transform(TABLE)
    batches = dataset(spec, TABLE, 4, padded=padded)
    features, labels = batches.element_spec
    assert (features["seen"].shape.as_list(), labels.shape.as_list()) == ([None, 3], [None, 2])
    features, labels = zip(*batches, strict=True)
    assert np.array_equal(np.concatenate(labels), expected.labels)
    for name in "seen", "seen_weights", "stars", "stars_weights":
        assert np.array_equal(np.concatenate([one[name] for one in features]), expected.to_padded()[name])


def test_tensorflow_refuses_names_that_clash():
    from sparsefeed.tensorflow import dataset

    spec = sf.Spec({"item": sf.Sequence(sf.Hashed(9), 3), "item_weights": sf.Numeric(column="bought")})
    with pytest.raises(ValueError, match="rename that feature"):
        dataset(spec, TABLE, 4)


def test_scikit_learn():
    from sparsefeed.sklearn import SpecTransformer

    with pytest.raises(ValueError, match="'seen' is a sequence"):
        SpecTransformer(SPEC).fit_transform(TABLE)
    step = SpecTransformer(sf.Spec({"item": sf.Vocabulary()}, SPEC.label))
    assert step.fit_transform({"item": ["a"]}).shape == (1, 2) and step.spec_.label == SPEC.label


def test_spark(spark):
    from sparsefeed.spark import fit, transform

    frame = spark.createDataFrame(pa.table(TABLE)).repartition(2)
    spec = fit(SPEC, frame)
    assert spec == SPEC.fit(TABLE)
    found = transform(spec, frame).toArrow().sort_by("clicked")
    assert found.to_pylist() == spec.transform(TABLE).to_arrow().to_pylist()
    with pytest.raises(ValueError, match="'seen' is a sequence"):
        transform(spec, frame, vector="x")
