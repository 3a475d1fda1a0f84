import gzip
import io
import json
import math
import os
import threading

import numpy as np
import pytest
from support import block_bytes, public_file, rows_of, vectors

import sparsefeed as sf


def read(text, **options):
    return sf.read_libsvm(io.BytesIO(text if isinstance(text, bytes) else text.encode()), **options)


@pytest.mark.parametrize("case", vectors("libsvm_files"))
@pytest.mark.parametrize("size", [4, 1 << 20])
def test_cases_that_trip_other_readers(case, size, tmp_path):
    path = tmp_path / "case.svm"
    path.write_bytes(bytes.fromhex(case["hex"]) if "hex" in case else case["text"].encode())
    with block_bytes(size):
        if "error" in case:
            with pytest.raises(sf.ParseError) as caught:
                sf.read_libsvm(path, **case["options"])
            assert (caught.value.source, caught.value.line) == (str(path), case["error"]["line"])
            assert all(
                word in str(caught.value).removeprefix(str(path)) for word in case["error"]["mentions"]
            )
            return
        data = sf.read_libsvm(path, **case["options"])
    expect, x = case["expect"], data.features
    rows = [[entry if x.values is not None else (entry, 1) for entry in row] for row in rows_of(x)]
    np.testing.assert_equal(rows, [[(index, float(value)) for index, value in row] for row in expect["rows"]])
    assert (rows_of(data.labels) if type(data.labels) is sf.Sparse else data.labels.tolist()) == expect[
        "labels"
    ]
    assert x.shape[1] == expect.get("width", x.shape[1])
    for name in "qid", "weights", "fields", "comments":
        part = getattr(data, name)
        assert (None if part is None else part.tolist()) == expect.get(name)


# What each public file needs: options, and the words with which the defaults refuse it.
PUBLIC = {
    "libsvm/heart_scale": ({}, None),
    "xgboost/agaricus.txt.test": ({}, None),
    "spark/sample_lda_libsvm_data.txt": ({}, None),
    "spark-crlf/sample_linear_regression_data.txt": ({}, None),
    "spark-crlf/sample_multiclass_classification_data.txt": ({}, None),
    "sklearn/svmlight_classification.txt": ({}, None),
    "sklearn/svmlight_invalid_order.txt": ({}, None),
    "tensorflow-io/sample": ({}, None),
    "tf-ranking/train.txt": ({}, None),
    "sklearn/svmlight_multilabel.txt": ({"labels": "multi"}, 'labels="multi"'),
    "datavec/multilabel.txt": ({"labels": "multi", "qid": False}, 'labels="multi"'),
    "datavec/noLabels.txt": ({"labels": "none", "qid": False}, 'labels="none"'),
    "angel/ffmTest.txt": ({"entries": "ffm"}, 'entries="ffm"'),
    "angel/a9a_123d_test.dummy": ({"entries": "index"}, 'entries="index"'),
    "ultra/test.feature": ({"labels": "text"}, 'labels="text"'),
    "sklearn/svmlight_invalid.txt": ({"labels": "text"}, 'labels="text"'),
    "lightgbm/binary.test": (None, "CSV"),
    "uci-adult/adult.test": (None, "CSV"),
    "recbole/remap_id.inter": (None, "CSV"),
    "recbole/ui_feat_preparation_and_fill_nan.inter": (None, "CSV"),
    "ytk-learn/machine.train.ytklearn": (None, "#"),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_files(name):
    path, (options, refusal) = public_file(name), PUBLIC[name]
    if refusal:
        with pytest.raises(sf.ParseError, match=refusal):
            sf.read_libsvm(path)
    if options is None:
        return
    data = sf.read_libsvm(path, dtype="float64", **options)
    x, expected = data.features, json.loads(public_file("expected.json").read_text())[name]
    expected = expected.get("plain_split", expected)
    if "error" in expected:
        lines = [line.split() for line in path.read_text().splitlines()]
        assert [[int(word.split(":")[0]) for word in words[1:]] for words in lines] == [
            x.indices[start:end].tolist() for start, end in zip(x.offsets, x.offsets[1:], strict=False)
        ]
        return
    total = math.fsum(x.values[np.isfinite(x.values)])
    assert (len(x), x.nnz) == (expected["rows"], expected["nnz_stored"])
    assert (x.indices.min(), x.shape[1] - 1) == (expected["min_raw_index"], expected["max_raw_index"])
    assert total == expected.get("sum_values", expected.get("sum_finite_values"))
    labels = [] if data.labels is None else getattr(data.labels, "indices", data.labels)
    assert math.fsum(labels) == expected["sum_labels"]


@pytest.fixture
def parts(tmp_path):
    def write(*texts):
        for number, text in enumerate(texts):
            (tmp_path / f"part-{number}").write_bytes(text)
        return tmp_path

    return write


@pytest.mark.parametrize("size", [1, 3, 7, 16, 1 << 20])
@pytest.mark.parametrize("options", [{}, {"labels": "multi"}], ids=str)
def test_line_numbers_start_again_in_each_file(parts, size, options):
    folder = parts(
        b"1 1:1\r\n\r\n1 x\r", b"", b"\xef\xbb\xbf2 2:2\r3 y", b"z\n\n\n4 4:4", b"\xef\xbb\xbf", b"\n5 w"
    )
    with block_bytes(size):
        data = sf.read_libsvm(folder, on_error="skip", **options)
    assert data.features.indices.tolist() == [1, 2, 4]
    places = [(os.path.basename(e.source), e.line, e.row, e.token) for e in data.skipped.errors]
    assert places == [
        ("part-0", 3, 1, "x"),
        ("part-2", 2, 3, "y"),
        ("part-3", 1, 4, "z"),
        ("part-5", 2, 6, "w"),
    ]


def test_a_skipped_line_leaves_no_trace():
    data = read("1 qid:4 99999999999:1 x\n0 2:1\n" + "?\n" * 200, on_error="skip")
    assert (data.features.shape, data.features.indices.dtype, data.qid) == ((1, 3), np.int32, None)
    assert (data.skipped.count, len(data.skipped.errors)) == (201, 100)


def test_indices_widen_when_a_late_line_needs_it():
    with block_bytes(16):
        x = read("1 3:1\n" * 50 + "1 9223372036854775806:2\n1 5:1").features
    assert x.shape == (52, 2**63 - 1) and x.offsets.dtype == np.int64
    assert x.indices.tolist() == [3] * 50 + [2**63 - 2, 5]
    with pytest.raises(sf.ParseError, match="limit"):
        read("1 9223372036854775807:2")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("# note\n3 30 6\n0 4:1\n2 7:1\n", 2, "promises 3 rows"),
        ("1 30 6\n0 30:1\n", 2, "header's features=30"),
        ("1 30 6\n6 3:1\n", 2, "header's labels=6"),
    ],
)
def test_a_header_is_checked_against_the_body(text, line, words):
    with pytest.raises(sf.ParseError, match=words) as caught:
        read(text, labels="multi")
    assert caught.value.line == line


def test_each_part_may_have_a_header(parts):
    folder = parts(b"1 30 6\n0,5 4:1\n", b"\xef\xbb\xbf2 30 6\r\n1 7:1\r\n 8:1")
    data = sf.read_libsvm(folder, labels="multi")
    assert (data.features.shape, data.labels.shape) == ((3, 30), (3, 6))
    batches = list(sf.scan_libsvm(folder, 50, 2, labels="multi"))
    assert [(b.features.shape, b.labels.shape) for b in batches] == [((2, 50), (2, 6)), ((1, 50), (1, 6))]


def test_a_scan_needs_its_widths():
    with pytest.raises(TypeError, match="num_features"):
        sf.scan_libsvm(io.BytesIO(b"1 2:1"), None)
    with pytest.raises(ValueError, match="num_labels"):
        list(sf.scan_libsvm(io.BytesIO(b"1 2:1"), 5, labels="multi"))


@pytest.mark.parametrize("size", [5, 1 << 20])
def test_a_scan_gives_the_batches_before_a_bad_line(size):
    sizes = []
    with block_bytes(size), pytest.raises(sf.ParseError, match="line 6"):
        sizes.extend(map(len, sf.scan_libsvm(io.BytesIO(b"1 2:1\n" * 5 + b"x\n1 2:1"), 5, 2)))
    assert sizes == [2, 2]


def test_an_abandoned_scan_leaves_no_thread_or_open_file(parts):
    folder, before = parts(b"1 2:1\n" * 1000), (threading.active_count(), len(os.listdir("/dev/fd")))
    with block_bytes(60):
        batches = sf.scan_libsvm(folder, 5, 10, threads=4)
        next(batches)
        assert threading.active_count() > before[0]
        del batches
    assert (threading.active_count(), len(os.listdir("/dev/fd"))) == before


def test_label_ids_may_be_written_as_floats():
    assert rows_of(read("1.0,2.0 3:1", labels="multi").labels) == [[1, 2]]


def test_a_tar_archive_is_refused(tmp_path):
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(b"a.svm" + bytes(507) + b"1 0:1\n1 0:1"))
    with pytest.raises(sf.ParseError, match="tar archive"):
        sf.read_libsvm(tmp_path / "a.tar.gz", on_error="skip")


@pytest.mark.parametrize("cell", ["1 0:1 # note\n0 1:1", "1 0:1 #\r0 1:1", "1 0:1\n0 1:1"])
def test_a_cell_of_several_lines_is_refused(cell):
    with pytest.raises(sf.ParseError, match=r"row 1.*several lines"):
        sf.decode_libsvm(["1 0:1 # note\r\n", cell], 4)


def test_group_sizes_refuse_a_query_that_comes_back():
    with pytest.raises(ValueError, match="qid 5 comes back at row 3"):
        read("1 qid:5\n1 qid:5\n1 qid:9223372036854775807\n1 qid:5").group_sizes()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252", "UTF8", "utf-8-sig"])
def test_encodings(encoding):
    with block_bytes(5):
        data = read("é 1:2 # café\r\nb 3:4".encode(encoding), labels="text", comments=True, encoding=encoding)
    assert (data.labels.tolist(), data.comments.tolist()) == (["é", "b"], ["café", None])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_only_kept_comments_are_decoded(encoding):
    assert len(read(b"1 1:2\n1 1:2 # \x81", encoding=encoding)) == 2
    with pytest.raises(sf.ParseError, match=r"line 2.*encoding"):
        read(b"1 1:2\n1 1:2 # \x81", comments=True, encoding=encoding)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (gzip.compress(b"1 1:1", mtime=0), {}, "gzip"),
        ("1 1:1".encode("utf-16-le"), {}, "UTF-16"),
        ("1 1:1".encode("utf-16"), {"labels": "text"}, "UTF-16"),
        ("label features\n1 1:1", {}, "put # before a title"),
        ("1 1:0,5", {}, "decimal point"),
        ("1 1:2,3:4", {}, "parse_kv"),
        ("1 1: 2", {}, "value is missing"),
        ("1\xa01:2", {}, "no-break space"),
        ("1 1:2 qid:3", {}, "right after the label"),
        ("2 30 6\n0 4:1", {}, 'labels="multi"'),
        ("1 2:1", {"entries": "ffm"}, 'entries="pair"'),
        ("1 2:1", {"labels": "weighted"}, "no weight"),
        ("3:1 4:1", {"labels": "text"}, 'labels="none"'),
        ("1;2.5;3", {}, "CSV"),
        ("1 0:-1.#IND 2:3", {}, "not a number"),
        ("#DIV/0! 0:1\n1 0:1", {}, "#DIV/0!"),
        ("C# 1:2", {"labels": "text"}, "# touches"),
        ("1 1:2", {"labels": "none"}, "starts with a label"),
        ("\x1e", {"labels": "none"}, "no colon"),
        ("1.0,2.0 1:2", {}, 'labels="multi"'),
        ("1 qid:a 1:2", {}, "integer"),
        ('"1 0:1"', {}, "not a LIBSVM line"),
        (b"\x78\x9c\xcb\x48", {}, "zlib"),
        (b"\x79\x9c\xcb\x48", {}, "binary"),
        ("a,b,c\n1,2,3", {"labels": "text"}, "CSV"),
        ("x\ny", {"on_error": "skip"}, "no other line is good"),
    ],
)
def test_errors_name_the_cause(text, options, words):
    with pytest.raises(sf.ParseError, match=words) as caught:
        read(text, **options)
    assert caught.value.line == 1


def test_a_bad_line_goes_before_the_cut_in_its_archive(tmp_path):
    path = tmp_path / "cut.svm.gz"
    path.write_bytes(gzip.compress(b"1 1:1\n" * 1000)[:-4])
    with pytest.raises(sf.ParseError, match=r"cut\.svm\.gz.*cut off"):
        sf.read_libsvm(path, on_error="skip")
    with pytest.raises(sf.ParseError, match="line 1"):
        sf.read_libsvm([io.BytesIO(b"x"), path])


def test_a_file_that_shrinks_is_an_error(parts):
    path = parts(b"1 2:1\n" * 1000) / "part-0"
    with block_bytes(60), pytest.raises(sf.ParseError, match="shrank"):
        sf.read_libsvm(path, progress=lambda done, total: os.truncate(path, 3000))


def test_lines_up_to_the_limit(monkeypatch):
    monkeypatch.setattr("sparsefeed.io.lines.MAX_LINE_BYTES", 1000)
    with block_bytes(16):
        assert read("1 1:1\n1" + " 2:1" * 249 + "\r\n1 1:1").features.nnz == 251
        with pytest.raises(sf.ParseError, match=r"line 3.*limit"):
            read("1 1:1\n\n1" + " 2:1" * 300)


def test_progress_reaches_the_total(parts):
    told = []
    with block_bytes(100):
        sf.read_libsvm(parts(b"1 2:1\n" * 100, b"1 2:1"), progress=lambda *both: told.append(both))
    assert len(told) > 5 and told == sorted(told) and told[-1] == (605, 605)


@pytest.mark.parametrize(
    "options",
    [
        {"labels": "x"},
        {"entries": 1},
        {"index_base": "auto"},
        {"encoding": "hex"},
        {"on_error": None},
        {"zero_based": 1},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        read("1 1:1", **options)
