"""A table means the same in every container, and one that cannot is told why."""

import io
from collections import defaultdict
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sparsefeed as sf


def test_fit_refuses_a_column_that_no_dict_has():
    spec = sf.Spec({"c": sf.Vocabulary()})
    for source in [{"C": "a"}], [{"other": "a"}, {}], {"other": "a"}:
        with pytest.raises(sf.ParseError, match="no column 'c'"):
            spec.fit(source)
    assert spec.fit([{}, {"c": "a"}]).features["c"].tokens == ["a"]


def test_a_name_in_another_letter_case_is_no_missing_value(tmp_path):
    spec = sf.Spec({"c": sf.Identity(9)}, "y")
    with pytest.raises(sf.ParseError, match="row 1: there is no column 'c', but 'C'"):
        spec.transform([{"c": 1}, {"C": 2}])
    (path := tmp_path / "a.jsonl").write_text('{"c": 1, "Y": 1}')
    table = {"c": [1], "Y": [1]}
    for source in table, pd.DataFrame(table), pa.table(table), [{"c": 1, "Y": 1}], path:
        with pytest.raises(sf.ParseError, match="no column 'y', but 'Y'"):
            spec.transform(source)
    assert spec.transform([{"c": 1, "C": 2, 3: 4}, {"other": 5}])["c"].indices.tolist() == [1]
    assert sf.Spec({"Y": sf.Numeric()}, "y").transform(table).labels is None


@pytest.mark.parametrize("label_values", [None, ["False", "True"], ["false", "TRUE"], ["0", "1"]])
def test_booleans_in_any_spelling(label_values, tmp_path):
    features = {"x": sf.Numeric(), "band": sf.Bucketized([0.5], column="x")}
    spec = sf.Spec(
        features | {"set": sf.Numeric(-1, column="x", missing=["1"])}, "x", label_values=label_values
    )
    (path := tmp_path / "a.csv").write_text("x\nTrue\nFALSE\ntrue\n")
    flags = np.array([True, False, True])
    for source in path, {"x": flags}, {"x": list(flags)}, {"x": flags.tolist()}:
        batch = spec.transform(source)
        assert batch["x"].tolist() == batch["band"].indices.tolist() == batch.labels.tolist() == [1, 0, 1]
        assert batch["set"].tolist() == [-1, 0, -1]
    with pytest.raises(sf.ParseError, match="not a number"):
        sf.parse_kv(["0:true"], 1)


def test_float32_scalars_fall_in_the_buckets_of_their_column():
    spec, x = sf.Spec({"x": sf.Bucketized([0.7])}), np.float32(0.7)
    for source in {"x": np.array([x])}, [{"x": x}], [{"x": np.array([x])}]:
        assert spec.transform(source)["x"].indices.tolist() == [1]
    assert spec.transform({"x": [x, None, float(x), 0.7]})["x"].indices.tolist() == [1, 1, 1]


def test_decimals_of_scale_0_are_integers():
    spec, ids = sf.Spec({"x": sf.Hashed(2**40)}), [-7, None, 10**19]
    expected = spec.transform({"x": ["-7", "", str(10**19)]})["x"].indices.tolist()
    huge = duckdb.sql(f"select unnest([-7, null, {10**19}]::hugeint[]) as x")
    for source in {"x": pa.array(ids, pa.decimal128(20, 0))}, huge, {"x": ["-7", Decimal(10**19)]}:
        assert spec.transform(source)["x"].indices.tolist() == expected
    with pytest.raises(sf.ParseError, match="no one spelling"):
        spec.transform({"x": pa.array([7], pa.decimal128(20, 1))})


def test_rows_without_names_are_not_opened_as_paths():
    spec, frame = sf.Spec({"c": sf.Hashed(9)}), pd.DataFrame({"c": ["a"], "n": [1]})
    for source in frame.iloc[0], [frame.iloc[0]], [("a", 1)], [["a", 1]], ("a", 1):
        with pytest.raises(TypeError, match="each row as a dict"):
            spec.transform(source)
    with pytest.raises(TypeError, match="each chunk"):
        spec.transform(pd.read_csv(io.StringIO("c\na\n"), chunksize=1))


@pytest.mark.parametrize(
    ("feature", "source", "remedy"),
    [
        (sf.Numeric(), io.BytesIO(b"x;y\n1,5;1\n"), r"Csv\(decimal=','\)"),
        (sf.Numeric(), io.BytesIO(b"x,y\n1,\n"), "leave out the whole column"),
        (sf.Numeric(), [{"x": 1, "y": None}], "leave out the whole column or key"),
        (sf.Identity(9), [{"x": "a"}], "in digits alone"),
        (sf.KeyValue(9, keys="hash"), pa.table({"x": [{"a": 1.0}]}), "column 'x'.*a map"),
    ],
)
def test_the_remedy_fits_the_fault(feature, source, remedy):
    with pytest.raises(sf.ParseError, match=remedy):
        sf.Spec({"x": feature}, "y").transform(source)


@pytest.mark.parametrize(
    ("cells", "kept"),
    [([1, "x", None], ["1", "x", None]), ([[1], ["x"]], [["1"], ["x"]]), ([1, b"x"], [b"1", b"x"])],
)
def test_a_kept_column_of_mixed_cells(cells, kept):
    batch = sf.Spec({"x": sf.Numeric()}, keep=["k"]).transform([{"k": cell} for cell in cells])
    assert batch.kept["k"].to_pylist() == kept


@pytest.mark.parametrize("odd", [{}, {"age": 3, "y": 1}, defaultdict(int, y=0)])
def test_many_dicts_read_as_their_columns(odd):
    rows = [{"y": n % 2, "other": 0, "age": n, "city": f"c{n}"} for n in range(20)] + [odd] * bool(odd)
    spec = sf.Spec({"city": sf.Hashed(100), "age": sf.Numeric(fill_missing=-1)}, label="y")
    columns = {name: [row.get(name) for row in rows] for name in ("city", "age", "y")}
    assert spec.transform(rows).to_arrow() == spec.transform(columns).to_arrow()
    assert "city" not in odd


@pytest.mark.parametrize("usual", [7, 0.1])
@pytest.mark.parametrize(
    "odd",
    [7, -(2**31), 2**31, 2**24 + 1, 1e300, True, None, "7", b"iiii", np.int32(7), np.float64(3), Decimal(7)],
)
@pytest.mark.parametrize("feature", [sf.Hashed(1000), sf.Identity(9, default_value=0), sf.Numeric()])
def test_long_lists_of_numbers_read_as_short_ones(usual, odd, feature):
    def last_rows(count):
        try:
            return sf.Spec({"x": feature}).transform({"x": [usual] * count + [odd, usual]})[-3:].to_arrow()
        except sf.ParseError:
            return None

    assert str(last_rows(1000)) == str(last_rows(1))
