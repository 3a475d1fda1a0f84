"""Over Spark Connect, to a server in the tests' own cluster, every result equals the local one."""

import importlib
import pickle
import sys

import numpy as np
import pytest
from frameworks.test_spark import (
    SPEC,
    assert_same_as_local,
    assert_vectors,
    by_id,
    clicks,
    libsvm_lines,
    our_message,
)
from pyspark import cloudpickle
from pyspark.sql import functions
from spark_cluster import connected

import sparsefeed as sf
from sparsefeed.spark import extend, fit, read_libsvm, sessions, skipped, transform


@pytest.fixture(scope="module")
def remote(spark):
    cores = spark.sparkContext.defaultParallelism
    with connected(spark) as session:
        assert not hasattr(session, "sparkContext")
        assert sessions.total_cores(session) == cores
        yield session


def test_fit_extend_and_transform(remote):
    table = clicks(300)
    frame = remote.createDataFrame(table).repartition(3)
    fitted = fit(SPEC, frame.where("id < 100"))
    assert fitted == SPEC.fit(table[:100])
    assert extend(fitted, frame) == fitted.extend(table)
    local = fitted.transform(table)
    assert by_id(transform(fitted, frame)).to_pylist() == local.to_arrow().to_pylist()
    assert_vectors(by_id(transform(fitted, frame, vector="features")), local.to_scipy())


def test_fields_of_structs_and_maps(remote):
    frame = remote.sql("select named_struct('city', 'lima') as user, map('age', 31) as facts")
    spec = sf.Spec({"user.city": sf.Vocabulary(["oslo", "lima"]), "facts.age": sf.Numeric()})
    assert list(transform(spec, frame).collect()[0]) == [[1], 31]


def test_a_large_vocabulary_is_not_part_of_the_plan(remote, monkeypatch):
    spec, sizes = sf.Spec({"id": sf.Vocabulary(np.arange(200_000)[::-1])}), []
    frame, original = remote.range(2, numPartitions=2), type(remote.range(1)).mapInArrow

    def measured(self, task, schema):
        sizes.append(len(cloudpickle.dumps(task)))
        return original(self, task, schema)

    monkeypatch.setattr(type(frame), "mapInArrow", measured)
    for _ in range(2):  # the second time, the server has it already
        assert [row.id for row in transform(spec, frame).collect()] == [[199_999], [199_998]]
    assert max(sizes) < 10_000 < len(pickle.dumps(spec)) / 100


def test_bad_rows(remote):
    age = functions.when(functions.col("id") % 7 == 3, "old").otherwise("31").alias("age")
    frame = remote.range(100, numPartitions=1).select("id", age)
    spec = fit(sf.Spec({"id": sf.Vocabulary(), "age": sf.Numeric()}), frame, on_error="skip")
    assert spec.skipped.count == skipped(transform(spec, frame, on_error="skip")).count == 14
    assert "partition 0, row 3, column 'age'" in our_message(transform(spec, frame).collect)
    with pytest.raises(sf.ParseError, match="no rows to learn"):
        fit(spec, frame.where("id < 0"))
    with pytest.raises(TypeError, match="must be a Spark DataFrame"):
        transform(spec, remote)


def test_libsvm(remote, tmp_path):
    (tmp_path / "a.svm").write_text("".join([*libsvm_lines(50), "1 qid:3 3:7kg\n"]))
    frame = read_libsvm(remote, tmp_path, 30, index_base=1, on_error="skip")
    assert len(assert_same_as_local(frame, tmp_path, on_error="skip")) == 50
    assert skipped(frame).count == 1


def test_connect_is_refused_where_spark_has_no_arrow_tables(remote, monkeypatch):
    monkeypatch.setattr(sessions, "_HAS_ARROW", False)  # as in 3.5
    spec = sf.Spec({"id": sf.Numeric()})
    for call in fit, transform:
        with pytest.raises(TypeError, match=r"Connect needs PySpark 4 .* with 3\.5, use a classic session"):
            call(spec, remote.range(3))


@pytest.mark.parametrize("version", ["2.4.8", "3.4.4"])
def test_an_older_spark_is_refused_at_import(version, monkeypatch):
    monkeypatch.setattr("pyspark.__version__", version)
    monkeypatch.delitem(sys.modules, "sparsefeed.spark")
    with pytest.raises(ImportError, match=f"needs Spark 3.5 or later, and this is PySpark {version}"):
        importlib.import_module("sparsefeed.spark")
