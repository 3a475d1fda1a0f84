"""The toy kind and the toy format on Spark's executors."""

import pickle

import pyarrow as pa
import toy_format
import toy_kind
from toy_kind import Centered

import sparsefeed as sf
from sparsefeed.formats import FORMATS
from sparsefeed.spark import fit, transform
from sparsefeed.tables.any_table import table_splits

SPEC = sf.Spec({"n": Centered(), "city": sf.Vocabulary(min_count=2)})
TABLE = {"n": list(range(900)), "city": ["oslo", "lima", "oslo"] * 300}


def test_a_new_kind_learns_and_runs(spark):
    spark.sparkContext.addPyFile(toy_kind.__file__)
    frame = spark.createDataFrame(pa.table(TABLE)).repartition(5)
    fitted = fit(SPEC, frame)
    assert fitted == SPEC.fit(TABLE) and fitted.features["n"].mean == 449.5
    assert min(row.n for row in transform(fitted, frame).collect()) == [-449.5, 449.5**2]
    vectors = transform(fitted, frame, vector="x").collect()
    assert min(row.x.toArray().tolist() for row in vectors) == [-449.5, 449.5**2, 1, 0, 0]


def test_the_splits_of_a_new_format_are_read_by_executors(spark, tmp_path, monkeypatch):
    spark.sparkContext.addPyFile(toy_format.__file__)
    monkeypatch.setitem(FORMATS, "toy", toy_format.TOY)
    for name in "ab":
        (tmp_path / f"{name}.toy").write_bytes(toy_format.toy_bytes(TABLE))
    stored = pickle.dumps(sf.Spec({"n": sf.Numeric()}))

    def numbers(split):
        import toy_format

        import sparsefeed.formats

        sparsefeed.formats.FORMATS["toy"] = toy_format.TOY
        return pickle.loads(stored).transform(split)["n"].tolist()

    splits = spark.sparkContext.parallelize(table_splits(tmp_path, 2), 2)
    assert splits.flatMap(numbers).collect() == TABLE["n"] * 2
