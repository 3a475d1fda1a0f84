import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from support import assert_same_bits

import sparsefeed as sf
from sparsefeed.libsvm.writer import format_libsvm

X = sf.Sparse([0, 2, 3], [0, 3, 1], np.float32([0.1, -2, 5]), (2, 4))
IDS = sf.Sparse([0, 2, 3], [0, 3, 1], None, (2, 4))
GAP = sf.Sparse([0, 1, 1], [2], None, (2, 4))
REPEATED = sf.Sparse([0, 4], [3, 1, 3, 3], [1, 2, 4, 8], (1, 4))


def text(*arguments, **options):
    file = io.BytesIO()
    sf.write_libsvm(file, *arguments, **options)
    return file.getvalue().decode(options.get("encoding", "utf-8"))


def random_matrix(rows, width=50, dtype=np.float32):
    rng = np.random.default_rng(0)
    return (rng.normal(size=(rows, width)) * (rng.random((rows, width)) < 0.3)).astype(dtype)


@pytest.mark.parametrize(
    ("features", "options", "expected"),
    [
        (X, {}, "0:0.1 3:-2\n1:5\n"),
        (X, {"labels": [1, -0.5], "index_base": 1}, "1 1:0.1 4:-2\n-0.5 2:5\n"),
        (X, {"labels": [True, False], "weights": [0.5, 2]}, "1:0.5 0:0.1 3:-2\n0:2 1:5\n"),
        (X, {"labels": ["é", "GO:1"], "comments": [None, "# 1:2"]}, "é 0:0.1 3:-2\nGO:1 1:5 # # 1:2\n"),
        (X, {"labels": [[5, 2], []], "header": True}, "2 4 6\n5,2 0:0.1 3:-2\n 1:5\n"),
        (X, {"labels": [1, 0], "fields": [7, 0, 1]}, "1 7:0:0.1 0:3:-2\n0 1:1:5\n"),
        (IDS, {"labels": [1, 0]}, "1 0:1 3:1\n0 1:1\n"),
        (IDS, {"labels": [1, 0], "entries": "index"}, "1 0 3\n0 1\n"),
        (IDS, {"fields": [1, 2, 3]}, "1:0:1 2:3:1\n3:1:1\n"),
        (GAP, {"labels": [2**62 + 1, 0]}, "4611686018427387905 2:1\n0\n"),
        (GAP, {"qid": [-1, 2**63 - 1]}, "qid:-1 2:1\nqid:9223372036854775807\n"),
        (GAP, {"labels": ["é", "b"], "encoding": "utf-16"}, "é 2:1\nb\n"),
        (REPEATED, {}, "1:2 3:13\n"),
        (REPEATED, {"duplicates": "last"}, "1:2 3:8\n"),
        (REPEATED, {"duplicates": "keep"}, "3:1 1:2 3:4 3:8\n"),
        (REPEATED, {"fields": [9, 5, 0, 9]}, "5:1:2 0:3:4 9:3:9\n"),
        (sf.Sparse([0, 2], [2**62, 5], [0, 1], (1, 2**63 - 1)), {"fields": [8, 9]}, f"9:5:1 8:{2**62}:0\n"),
        (np.zeros((0, 3)), {"labels": [], "qid": [], "comments": []}, ""),
        (np.zeros((1, 0)), {"labels": [3], "comments": [None]}, "3\n"),
    ],
)
def test_dialects(features, options, expected):
    assert text(features, **options) == expected


@pytest.mark.parametrize("dtype", ["int8", "int32", ">i8", "float16", "float32", "float64"])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame, "csr", "csc", "coo"])
def test_every_matrix_gives_the_same_text(form, dtype):
    dense = np.array([[0, -1, 2], [3, 0, 0]], dtype)
    if isinstance(form, str):
        matrix = scipy.sparse.coo_array(dense.astype(np.result_type(dense, "f4"))).asformat(form)
    else:
        matrix = form(dense)
    assert text(matrix, [0, 1]) == "0 1:-1 2:2\n1 0:3\n"


@pytest.mark.parametrize("column", [list, tuple, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_every_column_gives_the_same_text(column):
    rest = {"qid": column([3, 4]), "comments": column(["c", "d"])}
    assert text(GAP, column(["a", "b"]), **rest) == "a qid:3 2:1 # c\nb qid:4 # d\n"
    assert text(GAP, column([0.5, 2.0])) == "0.5 2:1\n2\n"


def test_sliced_and_chunked_comments():
    comments = pa.chunked_array([pa.array(["x", "y", None], pa.large_string())[2:], ["z" * 100]])
    assert text(GAP, [1, 2], comments=comments) == f"1 2:1\n2 # {'z' * 100}\n"


@pytest.mark.parametrize(
    "labels",
    [
        [[0, 2], [1]],
        [(0.0, 2.0), (1.0,)],
        pl.Series([[0, 2], [1]]),
        pa.array([[9], [0, 2], [1]])[1:],
        np.array([[1, 0, 1], [0, 1, 0]]),
        scipy.sparse.csr_matrix(([1, 0, 1, 1], [0, 1, 2, 1], [0, 3, 4])),
        sf.Sparse([0, 2, 3], [0, 2, 1], None, (2, 3)),
    ],
)
def test_several_labels(labels):
    assert text(GAP, labels) == "0,2 2:1\n1\n"


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (GAP, {}, "blank line"),
        (GAP, {"labels": [[1], []], "comments": ["a", "b"]}, "blank line"),
        (IDS, {"labels": [[1, 2], []], "entries": "index"}, "without a label"),
        ([[1], [2]], {"entries": "index"}, "only say 1"),
        (sf.Sparse([0, 1, 3], [0, 1, 1], None, (2, 2)), {"entries": "index"}, "only say 1"),
        (X, {"labels": [1, None]}, "missing"),
        (X, {"labels": [[1], [-1]]}, "ids"),
        (X, {"labels": [[1], [0.5]]}, "whole"),
        (X, {"labels": np.array([[0, 1], [2, 0]])}, "0 and 1"),
        (X, {"qid": [1, 1.5]}, "whole"),
        (X, {"qid": [1, 1e17]}, "exact"),
        (X, {"fields": [0, 0, -1]}, "field"),
        (sf.Sparse([0, 0, 2], [1, 1], None, (2, 2)), {"fields": [0, 0], "duplicates": "error"}, "twice"),
        *[(X, {"labels": ["a", bad]}, "one word") for bad in ["", "a b", "a\n1", "\v", "a#", "3:1", "qid:1"]],
        *[(X, {"comments": ["a", bad]}, "read back") for bad in ["a\n1 2:3", "a\rb", " a", "a\t"]],
    ],
)
def test_what_would_not_read_back_is_refused_before_anything_is_written(features, options, message):
    file = io.BytesIO()
    with pytest.raises(sf.ParseError, match=message) as caught:
        sf.write_libsvm(file, features, **options)
    assert (caught.value.row, file.getvalue()) == (1, b"")


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        ([1, 2], {}, "two axes"),
        ([["a"]], {}, "features must hold"),
        (np.ones((1, 1), complex), {}, "features must hold"),
        (sf.Sparse([0, 1], [0], ["a"], (1, 1)), {}, "features must hold"),
        (np.uint64([[2**63]]), {}, "cannot be read back"),
        (np.ma.masked_equal([[1, 2]], 2), {}, "masked"),
        (X, {"labels": [1]}, "labels must be 2 numbers"),
        (X, {"labels": "multi"}, "one item for each row"),
        (X, {"labels": [2**53 + 1, 0.5]}, "labels"),
        (X, {"labels": IDS[:1]}, "1 rows"),
        (X, {"labels": ["a", "b"], "weights": [1, 2]}, "weights"),
        (X, {"comments": [1, 2]}, "comments must be text"),
        (X, {"comments": [b"a", b"\xff"]}, "comments must be text"),
        (X, {"comments": ["a", "é"], "encoding": "ascii"}, "cannot write 'é'"),
        (X, {"encoding": "hex"}, "encoding must"),
        (X, {"fields": [1, 2]}, "each entry"),
        (X, {"fields": [1, 2, 3], "entries": "pair"}, "fields"),
        (X, {"entries": "ffm"}, "fields"),
        (X, {"labels": [1, 2], "header": True}, "multi-label"),
        (X, {"index_base": 2}, "index_base"),
        (X, {"progress": 3}, "progress"),
        (IDS, {"labels": [[1], [2]], "entries": "index", "header": True}, "header"),
        (REPEATED, {"duplicates": "error"}, "row 0"),
    ],
)
def test_bad_arguments_leave_no_file(tmp_path, features, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sf.write_libsvm(tmp_path / "out.svm", features, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("duplicates", ["sum", "keep"])
def test_a_tensor_that_was_changed_later_is_checked(duplicates):
    x = sf.Sparse([0, 1, 2], [0, 1], None, (2, 2))
    x.offsets[1] = 10**6
    with pytest.raises(ValueError, match="offsets"):
        text(x, duplicates=duplicates)


def test_chunks_threads_and_batches_do_not_change_the_text():
    lengths = np.array([0] * 70_000 + [140_000] + [5] * 30_000)
    offsets, rows = np.r_[0, lengths.cumsum()], np.arange(len(lengths))
    indices = np.concatenate([np.arange(length) for length in lengths])
    x = sf.Sparse(offsets, indices, indices + 0.5, (len(rows), 140_000))
    comments = [f"c{row}" if row % 3 else None for row in rows]
    expected = "".join(
        f"{row}{''.join(f' {i}:{i}.5' for i in range(length))}{f' # {comment}' if comment else ''}\n"
        for row, length, comment in zip(rows, lengths, comments, strict=True)
    ).splitlines()
    for threads in 1, 3:
        seen = []
        written = text(x, rows, comments=comments, threads=threads, progress=lambda *p: seen.append(p))  # noqa: B023
        assert written.splitlines() == expected
        assert len(seen) > 3 and seen == sorted(set(seen)) and seen[-1] == (len(rows), len(rows))
    batches = [format_libsvm(x[at], rows[at], comments=comments[at]) for at in np.s_[:777, 777:]]
    assert b"".join(chunk for batch in batches for chunk in batch).decode().splitlines() == expected


def test_an_interrupt_leaves_the_old_file(tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    sf.write_libsvm(tmp_path / "a.gz", IDS)
    with pytest.raises(KeyboardInterrupt):
        sf.write_libsvm(tmp_path / "a.gz", random_matrix(20_000), progress=interrupt)
    assert [gzip.decompress(path.read_bytes()) for path in tmp_path.iterdir()] == [b"0:1 3:1\n1:1\n"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scikit_learn_reads_it(tmp_path, dtype):
    from sklearn.datasets import load_svmlight_file

    dense, rows, path = random_matrix(200, dtype=dtype) ** 7, np.arange(200), tmp_path / "a.svm.bz2"
    sf.write_libsvm(path, dense, rows / 7, qid=rows // 10, comments=["é 1:2"] * 200, index_base=1)
    x, labels, qid = load_svmlight_file(path, dtype=dtype, zero_based=False, query_id=True)
    assert_same_bits(x.toarray(), dense + 0)
    assert (labels.tolist(), qid.tolist()) == ((rows / 7).tolist(), (rows // 10).tolist())
    sf.write_libsvm(path, X, [[1, 4], []])
    assert load_svmlight_file(path, multilabel=True)[1] == [(1, 4), ()]


@pytest.mark.filterwarnings("ignore:.*Text file input")
def test_xgboost_reads_it(tmp_path):
    import xgboost

    dense, rows = random_matrix(200) ** 3, np.arange(200)
    sf.write_libsvm(tmp_path / "a.svm", dense, rows % 3, weights=rows + 0.5, qid=rows // 50)
    read = xgboost.DMatrix(f"{tmp_path}/a.svm?format=libsvm")
    np.testing.assert_allclose(read.get_data().toarray(), dense, rtol=1e-6)  # its parser is not exact
    assert read.get_label().tolist() == (rows % 3).tolist()
    assert read.get_weight().tolist() == (rows + 0.5).tolist()
    assert read.get_group().tolist() == [50] * 4


def test_lightgbm_reads_it(tmp_path):
    import lightgbm

    dense = random_matrix(300, 10, np.float64) ** 3
    labels, options = dense.sum(axis=1), {"verbose": -1, "num_threads": 1, "precise_float_parser": True}
    sf.write_libsvm(tmp_path / "a.svm", dense, labels)
    dataset = lightgbm.Dataset(tmp_path / "a.svm", params=options).construct()
    assert_same_bits(dataset.get_label(), labels.astype(np.float32))
    model = lightgbm.train(options, lightgbm.Dataset(dense, labels), 5)
    assert_same_bits(model.predict(tmp_path / "a.svm", precise_float_parser=True), model.predict(dense))


def test_data_frames_and_nested_lists_of_marks(tmp_path):
    frame = pd.get_dummies(pd.DataFrame({"a": pd.array([3, None]), "b": ["x", "y"]}))
    sf.write_libsvm(tmp_path / "a.svm", frame, [[1, 0, 0], [0, 1, 1]])
    assert (tmp_path / "a.svm").read_text() == "0 0:3 1:1\n1,2 0:nan 2:1\n"
    with pytest.raises(sf.ParseError, match=r"row 1.*label is missing"):
        sf.write_libsvm(tmp_path / "a.svm", frame, pd.Series([1, None]))
    with pytest.raises(ValueError, match="other than text"):
        sf.write_libsvm(tmp_path / "a.npz", frame, [1, 0])


@pytest.mark.parametrize("suffix", [".parquet", ".parq", ".pq"])
def test_text_is_not_written_under_a_name_of_parquet(tmp_path, suffix):
    with pytest.raises(ValueError, match="other than text"):
        sf.write_libsvm(tmp_path / f"a{suffix}", [[1]], [1])
