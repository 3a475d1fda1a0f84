"""XGBoost and LightGBM get all of the data, as it was meant."""

import io
import os
import subprocess
import sys

import lightgbm
import numpy as np
import pytest
import xgboost

import sparsefeed as sf
from sparsefeed.lightgbm import dataset
from sparsefeed.xgboost import DataIter, dmatrix

QUIET = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 1}
SPEC = sf.Spec({"a<b": sf.Vocabulary(["x[0]", "y: z"]), "n": sf.Numeric()}, label="y", weight="w", group="q")
TABLE = {
    "a<b": ["x[0]", "y: z", "?", ""],
    "n": [0, None, 2, 3],
    "y": [1, 0, 2, 1],
    "w": [0.5, 0.5, 2, 3],
    "q": [2**32 + 1, 2**32 + 1, 1, -4],  # unsorted, and alike in 32 bits
}


def read(text, **options):
    return sf.read_libsvm(io.BytesIO(text), **options)


def model(matrix, objective="reg:squarederror"):
    return xgboost.train({"objective": objective, "nthread": 1}, matrix, 5).get_dump(with_stats=True)


@pytest.fixture
def ranking(tmp_path):
    """Its values are quarters, which even XGBoost's parser reads exactly. Some are stored zeros."""
    rng = np.random.default_rng(0)
    values = np.where(rng.random((600, 8)) < 0.4, np.nan, rng.integers(-4, 9, (600, 8)) / 4)
    labels = (values[:, 0] == 0) + 2 * np.isnan(values[:, 1]) + rng.integers(0, 2, 600)
    sf.write_libsvm(
        path := tmp_path / "a.svm", sf.from_dense(values, np.nan), labels, qid=np.arange(600) // 7
    )
    return path


@pytest.mark.parametrize("way", ["dmatrix", "iterator", "external"])
def test_everything_arrives_in_xgboost(way, tmp_path):
    names = SPEC.feature_names()
    if way == "dmatrix":
        matrix = dmatrix(SPEC.transform(TABLE), feature_names=names)
    elif way == "iterator":
        matrix = xgboost.QuantileDMatrix(DataIter(lambda: SPEC.scan(TABLE, 1), feature_names=names))
    else:
        matrix = xgboost.ExtMemQuantileDMatrix(
            DataIter(lambda: SPEC.scan(TABLE, 1), tmp_path / "cache", feature_names=names)
        )
    assert matrix.feature_names == names and matrix.num_nonmissing() == 6
    parts = matrix.get_label(), matrix.get_weight(), matrix.get_group()
    assert [part.tolist() for part in parts] == [TABLE["y"], [0.5, 2, 3], [2, 1, 1]]


def test_everything_arrives_in_lightgbm():
    data = dataset(SPEC.transform(TABLE), feature_name=SPEC.feature_names(), params=QUIET).construct()
    assert data.get_feature_name() == SPEC.feature_names()
    parts = (data.get_field(name) for name in ("label", "weight", "group"))
    assert [part.tolist() for part in parts] == [TABLE["y"], TABLE["w"], [0, 2, 3, 4]]


def test_models_tell_missing_from_zero():
    spec = sf.Spec({"n": sf.Numeric()}, label="y")
    batch = spec.transform({"n": [-1, 0, None, 1] * 20, "y": [0, 0, 1, 0] * 20})
    booster = xgboost.train({"nthread": 1}, dmatrix(batch), 20)
    np.testing.assert_allclose(booster.predict(dmatrix(batch.to_sparse())), batch.labels, atol=0.01)
    booster = lightgbm.train(QUIET | {"learning_rate": 1}, dataset(batch), 5)
    np.testing.assert_allclose(booster.predict(batch.to_scipy()), batch.labels, atol=0.01)


@pytest.mark.filterwarnings("ignore:.*[Tt]ext file input")
@pytest.mark.parametrize("objective", ["reg:squarederror", "rank:ndcg"])
def test_the_model_equals_one_from_xgboosts_own_loader(ranking, objective):
    expected = model(xgboost.DMatrix(f"{ranking}?format=libsvm"), objective)
    assert model(dmatrix(sf.read_libsvm(ranking)), objective) == expected
    batches = DataIter(lambda: sf.scan_libsvm(ranking, 8, 100))
    assert model(xgboost.QuantileDMatrix(batches), objective) == expected


def test_the_model_equals_one_from_lightgbms_own_loader(ranking):
    data = sf.read_libsvm(ranking, qid=False)
    sf.write_libsvm(ranking, data.features, data.labels)
    ours, theirs = (lightgbm.train(QUIET, x, 5) for x in (dataset(data), lightgbm.Dataset(ranking)))
    assert ours.dump_model()["tree_info"] == theirs.dump_model()["tree_info"]


def test_dialects():
    assert dmatrix(read(b"1:0.5 0:1\n0:2 1:1", labels="weighted")).get_weight().tolist() == [0.5, 2]
    marks = dmatrix(read(b"0,2 0:1\n1,1 1:1", labels="multi")).get_label()
    assert marks.reshape(2, -1).tolist() == [[1, 0, 1], [0, 1, 0]]
    assert dmatrix(read(b"1 1 0 1", entries="index")).get_data().toarray().tolist() == [[1, 2]]
    assert dmatrix(read(b"1 0:7", dtype="int64"), label=[5]).get_label().tolist() == [5]


def test_row_weights_in_groups_can_be_overridden():
    batch = SPEC.transform(TABLE | {"w": [1, 2, 3, 4]})
    with pytest.raises(ValueError, match="one weight per group, but row 1"):
        dmatrix(batch)
    assert dmatrix(batch, weight=[7, 8, 9]).get_weight().tolist() == [7, 8, 9]
    assert dmatrix(batch, group=None).get_weight().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dmatrix("train.svm"), "read_libsvm"),
        (lambda: dmatrix(read(b"1 4294967297:1")), "wide"),
        (lambda: dmatrix(read(b"1 qid:1 0:1\n1 qid:2 0:1\n1 qid:1 0:1")), "comes back at row 2"),
        (lambda: dmatrix(read(b"spam 0:1", labels="text")), "labels are text"),
        (lambda: dataset(read(b"0,1 0:1", labels="multi")), "one label a row"),
        (lambda: DataIter(SPEC.scan(TABLE)), "function"),
        (lambda: xgboost.QuantileDMatrix(DataIter(list)), "no rows"),
        (lambda once=SPEC.scan(TABLE): xgboost.QuantileDMatrix(DataIter(lambda: once)), "start anew"),  # noqa: B008
        (lambda: xgboost.QuantileDMatrix(DataIter(lambda: [read(b"1 0:1\n1 0:x")])), "line 2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_options_stand_in_for_parts_that_would_be_refused():
    data = read(b"a qid:1 0:1\nb qid:2 0:1\na qid:1 0:1", labels="text")
    labels = data.labels.dictionary_encode().indices.to_numpy()
    assert dmatrix(data, label=labels, group=None).get_label().tolist() == [0, 1, 0]


CAPPED = """
import re, resource, sys, xgboost, sparsefeed as sf
from sparsefeed.xgboost import DataIter

def train(copies):
    batches = DataIter(lambda: sf.scan_libsvm([sys.argv[1]] * copies, 100, 5000, threads=1), sys.argv[2])
    matrix = xgboost.ExtMemQuantileDMatrix(batches, nthread=1, max_bin=16)
    xgboost.train({"nthread": 1, "max_bin": 16, "max_depth": 1, "eta": 1}, matrix, 1, evals=[(matrix, "all")])
    print(matrix.num_nonmissing())

train(8)
cap = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) + 64 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
train(40)
try:
    sf.read_libsvm([sys.argv[1]] * 40, threads=1)
except MemoryError:
    print("too large")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_the_iterator_trains_on_more_than_fits(tmp_path):
    values = np.random.default_rng(0).integers(1, 9, (5000, 100))
    sf.write_libsvm(tmp_path / "a.svm", values, values[:, 3] > 4)
    command = [sys.executable, "-c", CAPPED, tmp_path / "a.svm", tmp_path / "cache"]
    # Arrow's own pool reserves a gigabyte at its start, which a cap would not see being filled.
    output = subprocess.check_output(
        command, env=os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}, text=True
    )
    score, entries, whole = output.splitlines()[-3:]
    assert float(score.split(":")[1]) < 0.01 and int(entries) == 20_000_000 and whole == "too large"


def test_lightgbm_dumps_a_model_whose_names_had_backslashes():
    spec = sf.Spec({"a\\b": sf.Vocabulary(["C:\\d", "\\"])}, label="y")
    batch = spec.transform({"a\\b": ["C:\\d", "\\"] * 50, "y": [0, 1] * 50})
    model = lightgbm.train({"verbose": -1}, dataset(batch, feature_name=spec.feature_names()), 1)
    assert model.dump_model()["feature_names"] == spec.feature_names()
