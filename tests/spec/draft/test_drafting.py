"""A draft of a whole table."""

import json
import pickle
import random
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparsefeed as sf


@pytest.fixture(autouse=True)
def _with_a_small_sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sparsefeed.spec.draft.pieces.SAMPLE_ROWS", 200)
    monkeypatch.setattr("sparsefeed.spec.draft.pieces._STEP", 1000)


def csv(text):
    Path("a.csv").write_text(text)
    return "a.csv"


def comments(spec):
    return " ".join(comment.text for comment in spec.comments)


def clicks(rows):
    draw = random.Random(5)
    return [
        {
            "row": row,
            "user_id": draw.randrange(2000),
            "price": None if row % 9 == 0 else draw.randrange(10**4) / 100,
            "tags": "|".join(draw.sample("abcdef", 2)),
            "at": f"2024-03-{1 + row % 28:02}T{row % 24:02}:00:00",
            "y": row % 2,
        }
        for row in range(rows)
    ]


def test_every_source_gives_one_draft():
    rows = clicks(3000)
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, "a.parquet")
    table.to_pandas().to_csv("a.csv", index=False)
    Path("a.data").write_text("\n".join(map(json.dumps, rows)))
    sf.write_tfrecord("a.tfrecord", table)
    text = sf.draft(rows, "y", threads=1).to_toml()
    for source in "a.csv", "a.parquet", "a.tfrecord", table.to_pandas(), table.to_reader(70), lambda: [table]:
        assert tomllib.loads(sf.draft(source, "y").to_toml()) == tomllib.loads(text)
    assert sf.draft("a.data", "y", format="jsonl").to_toml() == text


def test_buckets_come_from_all_rows_and_numbers_are_finite():
    rows = clicks(3000)
    spec = sf.draft(rows, "y")
    assert list(spec.features) == ["user_id", "price", "tags", "at_hour", "at_weekday"]
    assert spec.features["user_id"].num_buckets == spec.report(rows)["user_id"].suggested_buckets == 16384
    assert np.isfinite(spec.fit(rows).transform(rows).dense()).all()


def test_comments_go_into_the_toml_and_nowhere_else():
    spec = sf.draft({"x\n": [3, 4, 3], "none": [None] * 3})
    assert [comment.feature for comment in spec.comments] == ["x\n", None, None, None]
    spec.save("a.toml")
    assert (
        '# Taken for quantities; for codes, pass categorical="x\\n".\n[features' in Path("a.toml").read_text()
    )
    assert sf.Spec.load("a.toml") == spec == pickle.loads(pickle.dumps(spec))
    assert b"draft" not in pickle.dumps(spec) and "#" not in spec.fit({"x\n": [1]}).to_toml()


def test_a_guess_that_changes_late_still_counts_all_rows():
    table = pa.table({"x": [f"{i % 1500}.5" for i in range(3000)] + ["a", "b", "c", "d"] * 250})
    assert sf.draft(table).features["x"].num_buckets == 16384
    assert "only later rows were counted" in comments(sf.draft(table.to_reader()))


def test_a_sorted_table():
    table = {
        "tags": ["a"] * 2500 + ["a|b", "b|c"] * 50,
        "late": [None] * 2599 + [2.5],
        "y": ["n"] * 2599 + ["y"],
    }
    for source in table, pa.table(table):
        spec = sf.draft(source, "y")
        assert spec.features["tags"].delimiter == "|" and spec.features["late"].fill_missing == "mean"
        assert spec.label_values == ("n", "y")


def test_bad_rows_are_counted_as_fit_counts_them():
    lines = [f"{i}.5,a{i % 3},{i % 2}" for i in range(3000)]
    lines[50] = "5,0"
    lines[60] = "1.5,a1,"
    lines[700:705] = [f"oops{i},a1,{i or ''}" for i in range(5)]
    spec = sf.draft(csv("\n".join(["n,c,y", *lines])), "y")
    assert [feature.kind for feature in spec.features.values()] == ["numeric", "vocabulary"]
    assert spec.fit("a.csv", on_error="skip").skipped.count == 7
    assert "7 rows are bad" in comments(spec) and "line 52" in comments(spec) and "line 702" in comments(spec)


def test_only_so_many_rows_are_read():
    spec = sf.draft({"x": [0.5, 0.25] * 300 + ["no number"] * 300}, rows=600)
    assert spec.features["x"] == sf.Numeric("mean", column="x") and "first 600 rows" in comments(spec)
    assert "first" not in comments(sf.draft({"x": [0.5] * 600}, rows=600))


@pytest.mark.parametrize("container", [list, pa.Table.from_pylist, pd.DataFrame])
def test_nested_fields(container):
    rows = [
        {
            "user": {"id": i % 5, "home": {"city": "ab"[i % 2]}},
            "cart": [{"sku": i % 3}, {"sku": 7}],
            "outcome": {"clicked": i % 2},
        }
        for i in range(30)
    ]
    spec = sf.draft(container(rows), "outcome.clicked")
    assert list(spec.features) == ["user.id", "user.home.city", "cart.sku"]
    assert spec.fit(rows).transform(rows)["cart.sku"].nnz == 60
    assert list(sf.draft(container(rows), drop="user", keep="cart").features) == ["outcome.clicked"]


def test_keys_that_come_and_go():
    rows = [{"scores": {f"k{i % 9}": 0.5}} for i in range(300)] + [{"late": {"city": "a"}}]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    spec = sf.draft("a.jsonl")
    assert spec.features["scores"] == sf.KeyValue(128, keys="hash", column="scores")
    assert list(spec.features) == ["scores", "late.city"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("click,price,101\n0,1.5,2\n1,2.5,0\n", ["click", "price", "101"]),
        ("0,1,2\n0.5,0.1,3.5\n0.2,0.7,1.5\n", ["0", "1", "2"]),
        ("land,2019,2020,2021\na,1.5,2.5,3.5\nb,2.5,1.5,0.5\n", ["land", "2019", "2020", "2021"]),
        ("NA,1.5\n2,2.5\n3,0.5\n", ["column_1", "column_2"]),
    ],
)
def test_a_header_with_numbers(text, names):
    spec = sf.draft(csv(text))
    assert list(spec.features) == names
    assert len(spec.fit("a.csv").transform("a.csv")) == 2 + (names[0] == "column_1")


def test_a_padded_file_gives_features_that_strip():
    assert sf.draft(csv("age, colour\n31, red\n45, blue\n")).features["colour"].strip is True


def test_several_labels():
    table = {"n": [0.5, 1], "click": [0, 1], "buy": ["true", "false"], "word": ["a", "b"]}
    assert list(sf.draft(table, ["click", "buy"]).features) == ["n", "word"]
    with pytest.raises(sf.ParseError, match="several labels must be numbers"):
        sf.draft(table, ["click", "word"])


def test_a_label_of_signs():
    assert sf.draft({"x": [0.5, 1], "y": ["+", "-"]}, "y").label_values == ("+", "-")


def test_bad_arguments():
    with pytest.raises(ValueError, match="categorical and numeric both take the column 'ab'"):
        sf.draft({"ab": [1]}, categorical="a*", numeric="*b")
    with pytest.raises(sf.ParseError, match="did you mean 'price'"):
        sf.draft({"price": [1]}, drop=["prize"])
    with pytest.raises(sf.ParseError, match="no rows"):
        sf.draft(csv("a,b\n"))
    with pytest.raises(TypeError, match="each of keep"):
        sf.draft({"a": [1]}, keep=[1])
