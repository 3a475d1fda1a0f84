import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import sparsefeed as sf

TABLE = {
    "city": ["a b", "[c:d]", None, "a_b"],
    "tags": ["x|y|x", "", "z", "y"],
    "kv": ["2:1,0:5,2:2", "", "1:0", ""],
    "age": [0, None, 3, 4],
    "y": [0, 1, 0, 1],
}
SPEC = sf.Spec(
    {
        "city": sf.Vocabulary(),
        "age": sf.Numeric(),
        "tags": sf.Hashed(7, "|", max_length=4),
        "kv": sf.KeyValue(3, dtype="int32"),
        "twice": sf.Numeric(0, column="age"),
    },
    label="y",
    keep=["city"],
)


@pytest.fixture(params=[dict, pl.DataFrame])
def batch(request):
    return SPEC.fit(TABLE).transform(request.param(TABLE))


@pytest.mark.parametrize("copies", [1, 40_000])
def test_side_by_side(batch, copies):
    batch = batch[np.tile(np.arange(4), copies)]
    matrix = batch.to_scipy()
    parts = [
        x.to_scipy() if isinstance(x, sf.Sparse) else sparse.csr_matrix(x[:, None])
        for x in batch.features.values()
    ]
    np.testing.assert_array_equal(matrix.toarray(), sparse.hstack(parts).toarray())
    assert (matrix[:, 4].nnz, matrix.indices.dtype) == (len(batch), np.int32)  # zeros and NaN are stored
    np.testing.assert_array_equal(batch.dense(), matrix[:, [4, 15]].toarray())


def test_tree_libraries_take_the_names(batch):
    import lightgbm
    import xgboost

    names = SPEC.fit(TABLE).feature_names()
    assert names[:6] == ["city=%5Bc%3Ad%5D", "city=a%20b", "city=a_b", "city#3", "age", "tags#0"]
    assert xgboost.DMatrix(batch.to_scipy(), batch.labels, feature_names=names).feature_names == names
    data = lightgbm.Dataset(batch.to_scipy(), batch.labels, feature_name=names, params={"verbose": -1})
    assert data.construct().get_feature_name() == names


def test_padded(batch):
    inputs = batch.to_padded({"kv": 2})
    assert [inputs[name].shape for name in SPEC.features] == [(4, 1), (4, 1), (4, 4), (4, 2), (4, 1)]
    assert inputs["kv"][0].tolist() == [2, 0] and inputs["kv_weights"][0].tolist() == [1, 5]
    with pytest.raises(KeyError, match="did you mean 'tags'"):
        batch.to_padded({"tag": 2})


@pytest.mark.parametrize(
    "key", [slice(1, 3), slice(None, None, -2), slice(3, 1), [3, -4, 3], [], [True, False] * 2]
)
def test_rows_are_taken_from_every_part(batch, key):
    numbers, whole = np.arange(4)[key], batch.to_arrow().to_pylist()
    taken = pickle.loads(pickle.dumps(batch[key])).to_arrow()
    assert repr(taken.to_pylist()) == repr([whole[number] for number in numbers])
    assert taken.column_names == ["y", "city_kept", *SPEC.features]
    assert taken["city_kept"].to_pylist() == [TABLE["city"][number] for number in numbers]


def test_wrong_uses(batch):
    with pytest.raises(IndexError):
        batch[[4]]
    with pytest.raises(TypeError, match="slice"):
        batch[0]
    with pytest.raises(ValueError, match="only some of the rows have labels"):
        sf.Batch.concatenate([batch, SPEC.fit(TABLE).transform([{}])])
    batch.features["age"] = batch["age"][:2]
    with pytest.raises(ValueError, match="must have 4 rows"):
        batch.to_scipy()


def test_kept_objects_find_one_type():
    spec = sf.Spec({"a": sf.Numeric()}, keep=["k"])
    for cells, expected in ([None, 1], [None, 1]), ([1, "x"], ["1", "x"]):
        batch = sf.Batch.concatenate(spec.transform([{"k": cell}]) for cell in cells)
        assert batch.kept["k"].to_pylist() == expected


def test_report():
    spec = sf.Spec({**SPEC.features, "city": sf.Vocabulary(["a b"]), "pair": sf.Crossed(["city", "tags"], 1)})
    report = spec.report({name: cells * 50_000 for name, cells in TABLE.items()})
    city, tags = report["city"], report["tags"]
    assert (city.rows, city.missing, city.distinct, city.unknown, city.colliding) == (
        200_000,
        0.25,
        3,
        2 / 3,
        None,
    )
    ids = sf.hash_tokens(["x|y|z"], 7).indices.tolist()
    assert tags.colliding == sum(ids.count(id) > 1 for id in ids) / 3
    assert (tags.tokens_per_row, tags.longest_row, tags.distinct, tags.suggested_buckets) == (1.25, 3, 3, 32)
    assert (report["twice"].missing, report["kv"].distinct) == (0.25, 3)
    assert (report["pair"].distinct, report["pair"].colliding) == (3, 1)
