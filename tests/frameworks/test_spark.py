"""On real executors, every result equals the local one."""

import gzip
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyspark import TaskContext, cloudpickle
from pyspark.errors import PythonException
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions

import sparsefeed as sf
from sparsefeed.spark import fit, read_libsvm, skipped, tasks, transform
from sparsefeed.spec.engine.passes import Pass

WORDS = ["a", "b", "z", "é", "ü", "東京", "new york", "00123", *(f"w{i}" for i in range(300))]
SPEC = sf.Spec(
    {
        "tags": sf.Hashed(50, delimiter="|"),
        "city": sf.Vocabulary(min_count=2, max_size=40),
        "visited": sf.Vocabulary(shared_with="city", max_length=3),
        "words": sf.Vocabulary(column="tags", delimiter="|", min_count=6, missing=["b"]),
        "prices": sf.KeyValue(9),
        "scores": sf.KeyValue(30, keys="hash", dtype="float64"),
        "user.age": sf.Numeric(fill_missing=0),
        "band": sf.Bucketized([18, 30], column="user.age"),
        "items": sf.Identity(20),
        "both": sf.Crossed(["city", "tags"], 100),
    },
    label="y",
    weight="w",
    group="query",
    keep=["id", "city"],
)


def clicks(rows=700):
    rng = np.random.default_rng(0)

    def words():
        return rng.choice(WORDS, rng.integers(0, 5)).tolist()

    def column(make, kind=None):
        return pa.array([None if rng.random() < 0.1 else make() for _ in range(rows)], kind)

    return pa.table(
        {
            "id": np.arange(rows),
            "y": rng.integers(0, 2, rows),
            "w": rng.random(rows),
            "query": np.arange(rows) // 9,
            "tags": column(lambda: "|".join(words())),
            "city": column(lambda: str(rng.choice(["", *WORDS]))),
            "visited": column(lambda: [*words(), None], pa.list_(pa.string())),
            "prices": column(lambda: ",".join(f"{rng.integers(9)}:{rng.random()}" for _ in words())),
            "scores": column(lambda: {w: rng.random() for w in words()}, pa.map_(pa.string(), pa.float64())),
            "user.age": column(lambda: int(rng.integers(90))),
            "items": column(lambda: rng.integers(-1, 20, 3).tolist()),
        }
    )


@pytest.fixture(scope="module")
def table():
    return clicks()


@pytest.fixture(scope="module")
def fitted(table):
    return SPEC.fit(table)


@pytest.fixture(scope="module")
def frame(spark, table):
    """Four partitions, not all of which have rows."""
    return spark.createDataFrame(table).repartition(4, functions.col("id") % 3)


def by_id(frame):
    """On the driver, since sorting on the cluster would run the frame twice."""
    return frame.toArrow().sort_by("id")


def assert_vectors(table, expected):
    vectors = table["features"].combine_chunks()
    kind, size, indices, values = vectors.flatten()
    assert set(kind.to_pylist()) == {0} and set(size.to_pylist()) == {expected.shape[1]}
    assert indices.value_lengths().to_pylist() == np.diff(expected.indptr).tolist()
    np.testing.assert_array_equal(indices.flatten(), expected.indices)
    np.testing.assert_array_equal(values.flatten(), expected.data)


def our_message(action):
    with pytest.raises(PythonException) as caught:
        action()
    return next(line for line in str(caught.value).splitlines() if line.startswith("sparsefeed.errors."))


def test_a_column_for_each_feature(frame, table, fitted):
    assert 0 in frame.rdd.glom().map(len).collect()
    assert by_id(transform(fitted, frame)).to_pylist() == fitted.transform(table).to_arrow().to_pylist()


def test_one_vector(frame, table, fitted):
    result = transform(fitted, frame, vector="features")
    assert result.columns == ["y", "w", "query", "id", "city", "features"]
    assert_vectors(by_id(result), fitted.transform(table).to_scipy())


def test_logistic_regression_trains_on_the_vector(spark):
    spec = sf.Spec({"city": sf.Hashed(64)}, label="label")
    frame = spark.createDataFrame(pa.table({"city": ["oslo", "lima"] * 9, "label": [0, 1] * 9})).coalesce(1)
    vectors = transform(spec, frame, vector="features")
    predicted = LogisticRegression(maxIter=2).fit(vectors).transform(vectors).collect()
    assert [row.prediction for row in predicted] == [0, 1] * 9


def test_transform_is_lazy_has_no_shuffle_and_sends_only_its_columns(spark):
    frame = spark.range(3).select(functions.raise_error("ran").cast("string").alias("a"), functions.col("id"))
    transform(sf.Spec({"a": sf.Hashed(9)}), frame)
    result = transform(sf.Spec({"id": sf.Identity(9)}), frame)
    assert [row.id for row in result.collect()] == [[0], [1], [2]]
    plan = result._jdf.queryExecution().executedPlan().toString()
    assert plan.count("MapInArrow") == 1 and "Exchange" not in plan


def test_kept_columns_keep_their_types_and_labels_may_be_absent(spark):
    frame = spark.createDataFrame([("a", Vectors.dense(1, 2))], ["city", "v"]).withColumns(
        {
            "at": functions.lit("2020-02-03 04:05:06").cast("timestamp"),
            "sum": functions.lit(1.5).cast("decimal(5,2)"),
        }
    )
    spec = sf.Spec({"city": sf.Hashed(2**40)}, label="y", keep=["v", "at", "sum"])
    ids = sf.hash_tokens(["a"], 2**40).indices.tolist()
    assert list(transform(spec, frame).collect()[0]) == [*frame.collect()[0][1:], ids]


def test_a_large_vocabulary_is_not_shipped_with_the_tasks(spark, monkeypatch):
    spec, sizes = sf.Spec({"id": sf.Vocabulary(np.arange(50_000)[::-1])}), []
    frame, original = spark.range(4, numPartitions=4), type(spark.range(1)).mapInArrow

    def measured(self, task, schema):
        sizes.append(len(cloudpickle.dumps(task)))
        return original(self, task, schema)

    monkeypatch.setattr(type(frame), "mapInArrow", measured)
    assert [row.id for row in transform(spec, frame).collect()] == [[49_999 - i] for i in range(4)]
    assert sizes[0] < 10_000 < len(pickle.dumps(spec)) / 10


def test_a_task_starts_no_threads_beyond_its_cores(spark):
    def threads_used(batches):
        os.environ["OMP_NUM_THREADS"], before = "8", os.environ.get("OMP_NUM_THREADS", "1")
        counting = Pass(lambda _: threading.active_count(), ".", skip=False)
        seen = {outcome.result for outcome in counting.over(tasks.as_blocks(batches), tasks.cores())}
        os.environ["OMP_NUM_THREADS"] = before
        yield pa.record_batch({"more": [max(seen) - threading.active_count()]})

    assert spark.range(2000, numPartitions=1).mapInArrow(threads_used, "more long").collect()[0].more == 0


@pytest.mark.parametrize("partitions", [None, 1])
def test_fit_equals_the_local_fit(frame, fitted, partitions):
    assert fit(SPEC, frame.coalesce(partitions) if partitions else frame) == fitted


def test_only_kept_tokens_reach_the_driver_and_ties_go_by_bytes(spark, monkeypatch, tmp_path):
    table = pa.table({"a": ["é", "z", "a", "ü", "b", "b"], "b": [1, 1, 2, 3, 3, 4]})
    spec, arrived = sf.Spec({"a": sf.Vocabulary(max_size=3), "b": sf.Vocabulary(min_count=2)}), []
    frame = spark.createDataFrame(table)
    original = type(frame).toArrow
    monkeypatch.setattr(type(frame), "toArrow", lambda self: arrived.append(original(self)) or arrived[-1])
    fit(spec, frame).save(tmp_path / "fitted.spec")
    assert sum(map(len, arrived)) == 5
    program = "import sys, sparsefeed as sf; sys.modules['pyspark'] = None; print(sf.Spec.load(sys.argv[1]))"
    shown = subprocess.check_output([sys.executable, "-c", program, tmp_path / "fitted.spec"], text=True)
    assert "['b', 'a', 'z']" in shown and "['1', '3']" in shown


def test_no_rows(frame, fitted):
    none = frame.where(functions.col("id") < 0)
    for on_error in "raise", "skip":
        with pytest.raises(sf.ParseError, match="no rows to learn"):
            fit(SPEC, none, on_error=on_error)
    assert transform(fitted, none).collect() == []
    assert fit(sf.Spec({"city": sf.Vocabulary(min_count=10**9)}), frame).width("city") == 1


def test_fit_skips_the_rows_that_transform_does(spark):
    frame = spark.createDataFrame(pa.table({"a": [["p"], ["q", "q"], ["r"]], "n": ["1", "2", "x"]}))
    features = {"n": sf.Numeric(), "both": sf.Crossed(["a", "a"], 9, max_row_entries=3)}
    for kind in sf.Vocabulary(num_oov_buckets=0), sf.Hashed(9):
        spec = fit(sf.Spec(features | {"a": kind}), frame, on_error="skip")
        assert spec.skipped.count == skipped(transform(spec, frame, on_error="skip")).count == 2


def test_a_bad_cell_fails_the_job_with_our_message(spark):
    cells = functions.when(functions.col("id") == 950, "3:7kg").otherwise("1:2").alias("p")
    result = transform(sf.Spec({"p": sf.KeyValue(4)}), spark.range(1000, numPartitions=2).select(cells))
    assert "partition 1, row 450, column 'p': '3:7kg': the value" in our_message(result.collect)


def test_a_missing_label_fails_the_fit(spark):
    frame = spark.createDataFrame(pa.table({"a": ["x", "y"], "y": [1, None]})).coalesce(1)
    message = our_message(lambda: fit(sf.Spec({"a": sf.Vocabulary()}, label="y"), frame))
    assert "row 1, column 'y': the label is missing" in message


def dying(frame, marker):
    """The same rows, but the executor that first gets halfway through partition 2 is killed."""

    def task(batches):
        for number, batch in enumerate(batches):
            if number == 1 and TaskContext.get().partitionId() == 2 and not marker.exists():
                # This worker's parent is Spark's Python daemon, whose parent is the executor.
                executor = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]
                assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
                marker.touch()
                os.kill(int(executor), signal.SIGKILL)
                os._exit(1)
            yield batch

    return frame.mapInArrow(task, frame.schema)


@pytest.fixture
def faulty(spark):
    """Every seventh row is bad, and so are all of the last partition."""
    number = functions.col("id")
    age = functions.when((number % 7 == 0) | (number >= 900), "old").otherwise(number.cast("string"))
    return spark.range(1200, numPartitions=4).select("id", age.alias("age"), (number % 49).alias("word"))


def test_skipping(faulty):
    spec, table = sf.Spec({"word": sf.Vocabulary(), "age": sf.Numeric()}, keep=["id"]), faulty.toArrow()
    fitted, local = fit(spec, faulty, on_error="skip"), spec.fit(table, on_error="skip")
    assert fitted == local and fitted.skipped.count == local.skipped.count == 429
    result = transform(fitted, faulty, on_error="skip")
    assert by_id(result).to_pylist() == local.transform(table, on_error="skip").to_arrow().to_pylist()
    for left_out in skipped(result), fitted.skipped:
        rows = [300 * int(error.source.split()[1]) + error.row for error in left_out.errors]
        assert left_out.count == 429 and rows == [error.row for error in local.skipped.errors]
    with pytest.raises(sf.ParseError, match="no row is good; all 300"):
        fit(spec, faulty.where("id >= 900"), on_error="skip")


def test_what_is_wrong_with_a_call_shows_before_any_job(spark, frame, table, fitted, tmp_path):
    (tmp_path / "a.svm").touch()
    for call, kind, message in [
        (lambda: transform(fitted, frame.drop("tags")), sf.ParseError, "there is no column 'tags'"),
        (lambda: fit(SPEC, frame.drop("y")), sf.ParseError, "there is no column 'y'"),
        (lambda: transform(SPEC, frame), ValueError, "not learned yet"),
        (lambda: transform(frame, fitted), TypeError, "spec must be a Spec"),
        (lambda: transform(fitted, table), TypeError, "must be a Spark DataFrame"),
        (lambda: transform(fitted, frame, on_error="drop"), ValueError, "on_error"),
        (
            lambda: transform(sf.Spec({"id": sf.Hashed(2**31)}), frame, vector="v"),
            ValueError,
            "MLlib's limit",
        ),
        (lambda: skipped(transform(fitted, frame).limit(1)), ValueError, "not one made from it"),
        (lambda: read_libsvm(spark, tmp_path, 9), TypeError, "index_base"),
        (lambda: read_libsvm(spark, tmp_path / "b.svm", 9, index_base=0), FileNotFoundError, "b.svm"),
        (lambda: read_libsvm(spark, io.BytesIO(), 9, index_base=0), ValueError, "executors cannot read"),
    ]:
        with pytest.raises(kind, match=message):
            call()


def libsvm_lines(count):
    rng = np.random.default_rng(1)
    for number in range(count):
        entries = " ".join(f"{i}:{rng.normal()}" for i in rng.integers(1, 31, rng.integers(0, 9)))
        yield f"{number} qid:3 {entries}" + rng.choice(["\n", "\r\n", "\r", " # note\n", "\n\n"])


def assert_same_as_local(frame, path, **options):
    local, table = sf.read_libsvm(path, 30, index_base=1, dtype="float64", **options), frame.toArrow()
    assert table["label"].to_pylist() == local.labels.tolist()
    assert_vectors(table, local.features.to_scipy())
    return local


def test_libsvm_files_are_split_and_compressed_parts_read(spark, tmp_path):
    text = "".join(libsvm_lines(300)).encode()
    (tmp_path / "part-1.gz").write_bytes(gzip.compress(text))
    (tmp_path / "part-2").touch()
    (tmp_path / "part-3").write_text("8 qid:1 2:2")
    (tmp_path / "part-0").write_bytes(b"\xef\xbb\xbf" + text + b"7 qid:1 1:1")
    (tmp_path / "_SUCCESS").write_text("no data")
    frame = read_libsvm(spark, tmp_path, 30, index_base=1, partition_bytes=len(text) // 5)
    assert frame.rdd.getNumPartitions() >= 7
    assert len(assert_same_as_local(frame, tmp_path)) == 602


def test_libsvm_in_another_encoding(spark, tmp_path):
    (tmp_path / "a.svm").write_text("".join(libsvm_lines(30)), "utf-16")
    frame = read_libsvm(spark, tmp_path, 30, index_base=1, encoding="utf-16", partition_bytes=500)
    assert len(assert_same_as_local(frame, tmp_path, encoding="utf-16")) == 30


def test_bad_libsvm_lines_have_their_numbers_in_the_file(spark, tmp_path):
    lines = list(libsvm_lines(200))
    lines[150] = "1 qid:3 3:7kg\n"
    (tmp_path / "a.svm").write_bytes("".join(lines).encode())
    lines[20:120] = ["x qid:3 1:1 # a comment that makes whole partitions bad" + " " * 40 + "\n"] * 70
    (tmp_path / "b.svm").write_bytes("".join(lines).encode())
    options = {"index_base": 1, "partition_bytes": 4000}
    frame = read_libsvm(spark, tmp_path, 30, on_error="skip", **options)
    local, left_out = assert_same_as_local(frame, tmp_path, on_error="skip").skipped, skipped(frame)
    messages = [str(error).partition(" (not on Spark") for error in left_out.errors]
    assert left_out.count == 72 and [message[0] for message in messages] == list(map(str, local.errors))
    assert "sparsefeed convert" in messages[1][2]
    assert our_message(read_libsvm(spark, tmp_path / "a.svm", 30, **options).collect).endswith(
        str(local.errors[0])
    )


@pytest.mark.skipif(sys.platform != "linux", reason="the executor is found through /proc")
def test_an_executor_killed_in_the_middle_of_a_job_changes_nothing(faulty, tmp_path):
    """Its finished counts are lost with it, so tasks that had succeeded run again."""
    spec, table = sf.Spec({"word": sf.Vocabulary(), "age": sf.Numeric()}, keep=["id"]), faulty.toArrow()
    local = spec.fit(table, on_error="skip")
    fitted = fit(spec, dying(faulty, tmp_path / "in fit"), on_error="skip")
    assert fitted == local and fitted.skipped.count == 429
    result = transform(fitted, dying(faulty, tmp_path / "in transform"), on_error="skip")
    assert by_id(result).to_pylist() == local.transform(table, on_error="skip").to_arrow().to_pylist()
    assert skipped(result).count == 429
    assert {path.name for path in tmp_path.iterdir()} == {"in fit", "in transform"}
