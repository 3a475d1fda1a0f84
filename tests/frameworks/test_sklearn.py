"""The drop-ins against scikit-learn's own functions and tests, and the transformer in its machinery."""

import gzip
import inspect
import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn
import sklearn.datasets as theirs
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from support import assert_same_bits, block_bytes

import sparsefeed as sf
import sparsefeed.sklearn as ours

NAMES = "load_svmlight_file", "load_svmlight_files", "dump_svmlight_file"


def dumped(module, X, y, **options):
    module.dump_svmlight_file(X, y, file := io.BytesIO(), **options)
    return file.getvalue()


def assert_same_loads(text, **options):
    (X, *rest), (expected, *expected_rest) = (
        module.load_svmlight_file(io.BytesIO(text), **options) for module in (ours, theirs)
    )
    assert type(X) is type(expected) and X.shape == expected.shape
    assert (X.indptr.tolist(), X.indices.tolist()) == (expected.indptr.tolist(), expected.indices.tolist())
    assert_same_bits(X.data, expected.data)
    for part, expected_part in zip(rest, expected_rest, strict=True):
        assert type(part) is type(expected_part) and list(part) == list(expected_part)
        assert getattr(part, "dtype", None) == getattr(expected_part, "dtype", None)


def test_scikit_learns_own_tests_pass(tmp_path):
    program = f"""
import sys, pytest, sklearn.datasets, sparsefeed.sklearn
for name in {NAMES}:
    setattr(sklearn.datasets, name, getattr(sparsefeed.sklearn, name))
from sklearn.datasets.tests import test_svmlight_format as tests
assert all(getattr(tests, name).__module__.startswith("sparsefeed") for name in {NAMES})
sys.exit(pytest.main([tests.__file__, "-q", "--noconftest", "-p", "no:cacheprovider", "-c", {os.devnull!r},
                      "--basetemp", {str(tmp_path / "run")!r}]))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(result.stdout.split(" passed")[0].split()[-1]) > 50


@pytest.mark.parametrize("name", NAMES)
def test_signatures_are_the_same(name):
    mine, original = (inspect.signature(getattr(m, name)).parameters.values() for m in (ours, theirs))
    assert [(p.name, p.kind, p.default) for p in mine] == [(p.name, p.kind, p.default) for p in original]


def test_every_kind_of_float_is_dumped_with_the_same_bytes():
    rng = np.random.default_rng(0)
    tens, twos = 10.0 ** np.arange(-307, 309), 2.0 ** np.arange(-1022, 1024)
    values = np.concatenate(
        [
            rng.integers(1 << 52, 0x7FF << 52, 30_000).view(np.float64),
            rng.normal(size=10_000) * 10.0 ** rng.integers(-6, 18, 10_000),
            rng.integers(1, 10**5, 10_000) / 10.0 ** rng.integers(0, 9, 10_000),
            rng.integers(1, 1 << 53, 10_000) / 2.0 ** rng.integers(0, 5, 10_000),  # ties
            *(np.nextafter(x, towards) for x in (tens, twos[1:]) for towards in (0, x, np.inf)),
            [0.0, -0.0],
        ]
    )
    values *= rng.choice([-1, 1], len(values))
    X = scipy.sparse.csr_matrix((values, np.arange(len(values)), [0, len(values)]))
    with np.errstate(all="ignore"):
        assert dumped(ours, X, [0.1]).split() == dumped(theirs, X, [0.1]).split()


def test_the_tiniest_floats_read_back():
    X = np.array([[5e-324, -1.5e-320, 1.234e-310]])
    assert_same_bits(theirs.load_svmlight_file(io.BytesIO(dumped(ours, X, [1])))[0].toarray(), X)


@given(
    st.integers(0, 999),
    st.sampled_from([np.float64, np.float32, np.int32, np.int64]),
    st.sampled_from([np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_array]),
    st.sampled_from([None, "", "two\nlines ½"]),
    *[st.booleans()] * 3,
)
def test_dumps_and_loads_are_the_same(seed, dtype, container, comment, zero_based, multilabel, has_qid):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(9, 5)) * 99 * (rng.random((9, 5)) < 0.3)).astype(dtype)
    y = rng.integers(0, 2, (9, 3)) if multilabel else rng.normal(size=9).astype(dtype)
    if multilabel:
        y[~X.any(axis=1), 1] = 1
    qid = rng.integers(-(2**62), 2**62, 9) if has_qid else None
    options = {"zero_based": zero_based, "multilabel": multilabel}
    text = dumped(ours, container(X), y, comment=comment, query_id=qid, **options)
    assert text == dumped(theirs, container(X), y, comment=comment, query_id=qid, **options)
    with block_bytes(64):
        assert_same_loads(text, dtype=dtype, query_id=True, **options)
        assert_same_loads(text, multilabel=multilabel)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (b"", {}),
        (b"# nothing\n", {"multilabel": True, "query_id": True}),
        (b"1\n2\n", {"zero_based": False}),
        (b"2.5,-1,2.5 1:1\n3:1\n+1e3\n", {"multilabel": True}),
        (b"1 1:nan 2:-inf 3:1e60\r\n", {"dtype": np.float32}),
        (b"1 1:1.0000000596046448\n", {"dtype": np.float32}),  # rounds otherwise if it is done once
        (b"1 1:2.7 2:0\n", {"dtype": bool}),
        (b"1 qid:x 1:1\n1 1:1\n", {}),
        (b"1 2147483647:1\n", {}),
    ],
)
def test_odd_files_load_the_same(text, options):
    assert_same_loads(text, **options)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="older scikit-learn lacks it")
def test_the_sparse_interface_is_respected():
    with sklearn.config_context(sparse_interface="sparray"):
        assert_same_loads(b"1 1:1\n")
        assert isinstance(ours.SpecTransformer(SPEC).fit_transform(FRAME), scipy.sparse.csr_array)


@pytest.mark.parametrize("name", ["a.svm", "a.svm.gz"])
@pytest.mark.parametrize("length", [1, 7, 40, 10**15])
def test_windows_give_every_row_once(tmp_path, name, length):
    text = b"".join(b"%d 1:1 7:0.25\n%s" % (row, b"# note\n\n" * (row % 2)) for row in range(8))
    (path := tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    offsets = range(0, len(text), length)
    parts = [ours.load_svmlight_file(path, n_features=8, offset=at, length=length)[1] for at in offsets]
    assert np.concatenate(parts).tolist() == list(range(8))


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        (b"1 5:1 2:1", {}, "line 3: '2:1': indices must be sorted and unique"),
        (b"1 5:1 5:1", {}, "line 3: '5:1': indices must be sorted and unique"),
        (b"1 0:1", {"zero_based": False}, "line 3: .* pass zero_based=True"),
        (b"1,2 1:1", {}, "line 3: .* multilabel=True"),
        (b"1,x 1:1", {"multilabel": True}, "line 3: 'x'"),
        (b"1 1:2:3", {}, "line 3: .*sparsefeed.read_libsvm"),
        (b"1 1:x", {"offset": 2, "n_features": 9}, "from byte 6, line 2"),
    ],
)
def test_errors_name_the_line(line, options, message):
    with pytest.raises(sf.ParseError, match=message):
        ours.load_svmlight_file(io.BytesIO(b"1 7:1\n\n" + line), **options)


def test_a_row_that_would_vanish_is_refused_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "old.svm").write_text("1 0:1\n")
    with pytest.raises(sf.ParseError, match=r"row 1: .*blank line"):
        ours.dump_svmlight_file([[1], [0]], [[1, 0], [0, 0]], path, multilabel=True)
    assert path.read_text() == "1 0:1\n"


def test_sparse_labels_keep_their_zeros():
    assert dumped(ours, [[1], [2]], scipy.sparse.csr_matrix([[0], [3]])) == b"0 0:1\n3 0:2\n"


SPEC = sf.Spec(
    {
        "city": sf.Vocabulary(),
        "home": sf.Vocabulary(shared_with="city"),
        "tags": sf.Hashed(64, delimiter="|"),
        "both": sf.Crossed(["city", "tags"], 32),
        "age": sf.Numeric(),
    },
    label="y",
    weight="w",
)
FRAME = pd.DataFrame(
    {"city": ["oslo", "lima", "lima"] * 10, "home": "pune", "tags": ["a|b", "a|c"] * 15, "age": 0.5}
)
Y = np.array([0, 1] * 15)


def test_the_transformer_in_a_pipeline_needs_no_label_column():
    pipeline = make_pipeline(ours.SpecTransformer(SPEC), LogisticRegression()).fit(FRAME, Y)
    fitted = SPEC.fit(FRAME.assign(y=Y, w=1))
    assert pipeline[0].spec is SPEC and pipeline[0].spec_ == fitted
    assert pipeline[:1].get_feature_names_out().tolist() == fitted.feature_names()
    assert (pipeline[0].transform(FRAME.assign(y=None)) != fitted.transform(FRAME).to_scipy()).nnz == 0
    assert pickle.loads(pickle.dumps(pipeline)).predict(FRAME.to_dict("records")).tolist() == Y.tolist()
    assert "SpecTransformer" in repr(pipeline) and "SpecTransformer" in sklearn.utils.estimator_html_repr(
        pipeline
    )


def test_a_clone_is_unfitted_and_learns_anew():
    step = ours.SpecTransformer(SPEC.fit(FRAME.assign(y=Y, w=1))).fit(FRAME)
    copy = clone(step)
    with pytest.raises(NotFittedError):
        copy.transform(FRAME)
    assert copy.spec == step.spec
    assert copy.fit(FRAME.assign(city="rome")).spec_.features["home"].tokens == ["pune", "rome"]


def test_grid_search_reaches_a_features_arguments():
    pipeline = make_pipeline(ours.SpecTransformer(SPEC), LogisticRegression())
    grid = {
        "spectransformer__spec__tags__num_buckets": [1, 128],
        "spectransformer__spec__both__num_buckets": [1],
    }
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(FRAME, Y)
    assert search.best_estimator_[0].spec_.width("tags") == 128 and SPEC.width("tags") == 64
    assert search.cv_results_["mean_test_score"][0] < search.best_score_ == 1
    specs = [sf.Spec({"age": sf.Numeric()}), SPEC]
    assert GridSearchCV(pipeline, {"spectransformer__spec": specs}, cv=3).fit(FRAME, Y).best_index_ == 1
    with pytest.raises(ValueError, match="no parameter 'spec__tags__buckets'"):
        pipeline[0].set_params(spec__tags__buckets=3)


def test_setting_the_parameters_it_has_changes_nothing():
    step = ours.SpecTransformer(SPEC)
    assert step.set_params(**step.get_params()).spec == SPEC
    step = ours.SpecTransformer(sf.Spec({"c": sf.Vocabulary()}).fit({"c": ["a"]}))
    assert step.set_params(**step.get_params()).fit({"c": ["z"]}).spec_.features["c"].tokens == ["z"]


def test_in_a_column_transformer():
    step = ours.SpecTransformer(sf.Spec({"city": sf.Vocabulary()}))
    columns = ColumnTransformer([("text", step, ["city"]), ("rest", "passthrough", ["age"])])
    assert columns.fit_transform(FRAME).shape == (30, 4)
    assert columns.get_feature_names_out()[0] == "text__city=lima"


def test_fit_transform_of_a_source_that_is_read_once(tmp_path):
    (tmp_path / "a.csv").write_bytes(text := b"c\na\nb\na\n")
    for source in pa.table({"c": list("aba")}).to_reader(), io.BytesIO(text), tmp_path.glob("*.csv"):
        matrix = ours.SpecTransformer(sf.Spec({"c": sf.Vocabulary()})).fit_transform(source)
        assert matrix.toarray().tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]


def test_the_transformer_tells_what_it_was_fitted_on():
    step = ours.SpecTransformer(sf.Spec({"city": sf.Vocabulary()}))
    for table in FRAME, pa.Table.from_pandas(FRAME):
        assert step.fit(table).feature_names_in_.tolist() == list(FRAME) and step.n_features_in_ == 4
    assert make_pipeline(step).fit([{"city": "oslo"}]).feature_names_in_.tolist() == ["city"]


def test_the_cells_of_a_single_column_are_never_paths(tmp_path):
    (path := tmp_path / "a.csv").write_text("city,n\nwrong,1\n")
    step, cells = ours.SpecTransformer(sf.Spec({"city": sf.Vocabulary()})), [str(path)] * 2
    for column in pd.Series(cells), np.array(cells), np.array([cells]).T, pa.chunked_array([cells]):
        assert step.fit_transform(column).shape == (2, 2) and step.spec_.features["city"].tokens == cells[:1]
    assert ColumnTransformer([("text", step, "city")]).fit_transform(FRAME).shape == (30, 3)
    with pytest.raises(TypeError, match="cells or paths"):
        step.transform(cells)
    with pytest.raises(TypeError, match="pass a data frame"):
        ours.SpecTransformer(SPEC).fit(FRAME["city"])
    assert step.fit([path]).spec_.features["city"].tokens == ["wrong"]
