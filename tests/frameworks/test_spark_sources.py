"""Nested fields of Spark's frames, and the ORC files that it writes."""

import pytest

import sparsefeed as sf
from sparsefeed.spark import fit, transform

SCHEMA = "user struct<city:string,unused:string>, seen array<struct<id:long>>, `a.b` long, m map<string,long>"
ROWS = [
    {"user": {"city": "oslo", "unused": "x"}, "seen": [{"id": 7}, {"id": 8}], "a.b": 1, "m": {"k": 4}},
    {"user": None, "seen": None, "a.b": 0, "m": {"other": 5}},
]
SPEC = sf.Spec(
    {"user.city": sf.Vocabulary(), "seen.id": sf.Identity(9), "m.k": sf.Numeric(fill_missing=0)}, label="a.b"
)


def test_fields_are_read_alone(spark, tmp_path):
    spark.createDataFrame(ROWS, SCHEMA).coalesce(1).write.orc(str(tmp_path / "t"))
    frame = spark.read.orc(str(tmp_path / "t"))
    spec = fit(SPEC, frame)
    assert spec == SPEC.fit(ROWS)
    expected = spec.transform(ROWS).to_arrow().to_pylist()
    assert [row.asDict() for row in transform(spec, frame).collect()] == expected
    assert spec.transform(tmp_path / "t").to_arrow().to_pylist() == expected
    with pytest.raises(sf.ParseError, match=r"there is no column 'user\.town'"):
        transform(sf.Spec({"user.town": sf.Hashed(9)}), frame)


def test_other_leaves_are_not_scanned(spark, tmp_path, capsys):
    spark.createDataFrame(ROWS, SCHEMA).write.parquet(str(tmp_path / "t"))
    transform(sf.Spec({"user.city": sf.Hashed(9)}), spark.read.parquet(str(tmp_path / "t"))).explain()
    assert "ReadSchema: struct<user:struct<city:string>>" in capsys.readouterr().out
