"""A sequence is its kind for each item, in every container and on every way out."""

import datetime
import io
import json
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import rows_of

import sparsefeed as sf

KINDS = [
    sf.Hashed(50),
    sf.Hashed(50, dtype="int64", missing=["3"]),
    sf.Hashed(50, if_empty="none"),
    sf.Vocabulary([1, 2, 3], num_oov_buckets=0),
    sf.Identity(5, default_value=4),
    sf.Identity(2**40),
    sf.Bucketized([2, 5]),
    sf.Numeric(transform="log1p"),
    sf.Numeric(fill_missing=7, missing=["3"]),
]


def steps(feature, column, **options):
    return sf.Spec({"x": feature}).transform({"x": column}, **options)


def lists(batch, name="x"):
    return batch.to_arrow()[name].to_pylist()


def one_by_one(kind, items):
    x = steps(kind, items)["x"]
    if isinstance(x, sf.Sparse):
        return [row[0] if row else None for row in rows_of(x)]
    return [None if number != number else number for number in x.tolist()]


def sources(rows, folder):
    """The same lists of integers in each container."""
    texts = ["^".join("" if item is None else str(item) for item in row or ()) for row in rows]
    table = pa.table({"x": pa.array(rows, pa.list_(pa.int64()))})
    pq.write_table(table, folder / "x.parquet", row_group_size=7)
    (folder / "x.csv").write_text("x,y\n" + "".join(f"{text},1\n" for text in texts))
    (folder / "x.jsonl").write_text("".join(json.dumps({"x": row}) + "\n" for row in rows))
    yield from (folder / name for name in ("x.parquet", "x.csv", "x.jsonl"))
    yield from (table, pl.from_arrow(table), pd.DataFrame({"x": rows}), [{"x": row} for row in rows])
    yield from ({"x": texts}, pl.DataFrame({"x": texts}), {"x": pa.array(texts).dictionary_encode()})
    yield {"x": [pair[number % 2] for number, pair in enumerate(zip(rows, texts, strict=True))]}
    yield {"x": [row and [str(item) if item == 1 else item for item in row] for row in rows]}


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_item_gets_what_its_kind_gives_it(kind, keep, tmp_path):
    choice = random.Random(repr(kind)).choices
    rows = [choice([None, 0, 1, 2, 3, 8], k=length) for length in choice([0, 2, 3, 4, 21], k=30)]
    rows += [None, [8], [None, None]]
    expected = [
        one_by_one(kind, row)[slice(4) if keep == "first" else slice(-4, None)] if row else [] for row in rows
    ]
    grid = [row + [None] * (4 - len(row)) for row in expected]
    spec = sf.Spec({"x": sf.Sequence(kind, 4, keep=keep, delimiter="^")})
    for source in sources(rows, tmp_path):
        batch = spec.transform(source)
        values, weights = batch["x"]
        assert lists(batch) == expected
        assert values.tolist() == [[item or 0 for item in row] for row in grid]
        assert weights.tolist() == [[item is not None for item in row] for row in grid]
    assert spec.width("x") == kind.output.width


@pytest.mark.parametrize("delimiter", ["^", "::", "é", [",", ";"]])
def test_text_is_split_as_python_splits_it(delimiter):
    first, *others = [delimiter] if isinstance(delimiter, str) else delimiter
    choice = random.Random(1).choices
    cells = ["".join(choice(["a", "b" * 40, ":", first, first, *others], k=n % 9)) for n in range(300)]
    plain = [cell.replace(others[0], first) if others else cell for cell in cells]
    split = steps(sf.Sequence(sf.Hashed(1000), 20), [cell.split(first) if cell else [] for cell in plain])
    for column in cells, pa.array(cells), pl.Series(cells):
        assert lists(steps(sf.Sequence(sf.Hashed(1000), 20, delimiter=delimiter), column)) == lists(split)


def test_single_cells_and_markers():
    feature = sf.Sequence(sf.Numeric(), 3, delimiter="^", missing=["?", "-1"])
    for column in [2.5, None, -1.0], ["2.5", "", "?"], pa.array([2.5, np.nan, -1]), [[2.5], np.nan, "-1"]:
        assert lists(steps(feature, column)) == [[2.5], [], []]
    assert lists(steps(feature, ["?^1", ["?", -1, "2^3"]])) == [[None, 1], [None, 2, 3]]
    assert lists(steps(feature, np.array([[1, 2], [3, -1]]))) == [[1, 2], [3, None]]
    assert lists(steps(feature, [])) == []


def test_a_record_keeps_its_only_item_whatever_its_neighbours(tmp_path):
    stars = sf.Sequence(sf.Numeric(fill_missing=3), 2, aligned_with="seen")
    spec = sf.Spec({"seen": sf.Sequence(sf.Identity(9), 2), "stars": stars})
    rows = [{"seen": [7], "stars": [np.nan]}, {"seen": [1, 2], "stars": [4.0, 5.0]}]
    for some in rows[:1], rows:
        sf.write_tfrecord(tmp_path / "a.tfrecord", some)
        assert spec.transform(tmp_path / "a.tfrecord").to_arrow() == spec.transform(some).to_arrow()


def test_a_list_of_one_text_is_split_as_that_text(tmp_path):
    spec = sf.Spec({"x": sf.Sequence(sf.Numeric(fill_missing=3), 2, delimiter="^", missing=["?"])})
    table, lists = {"x": ["", "1^", "?", "2"]}, {"x": [[""], ["1", ""], ["?"], ["2"]]}
    sf.write_tfrecord(tmp_path / "a.tfrecord", table)
    for source in table, lists, pa.table(lists), tmp_path / "a.tfrecord":
        assert spec.transform(source).to_arrow()["x"].to_pylist() == [[], [1, 3], [], [2]]
    for source in {"x": [[None]]}, pa.table({"x": [[None], ["1"]]}):
        assert spec.transform(source).to_arrow()["x"][0].as_py() == [3]


def test_a_decimal_comma():
    spec = sf.Spec({"x": sf.Sequence(sf.Numeric(), 3, delimiter="|")}, csv=sf.Csv(";", decimal=","))
    assert lists(spec.transform(io.BytesIO(b"x;y\n1,5|2;1\n"))) == [[1.5, 2]]


def test_learning_and_sharing(tmp_path):
    features = {
        "item": sf.Vocabulary(min_count=2),
        "seen": sf.Sequence(sf.Vocabulary(shared_with="item"), 2, delimiter="^"),
        "own": sf.Sequence(sf.Vocabulary(max_size=1), 3, delimiter="^", column="seen"),
    }
    table = {"item": ["a", "c"], "seen": ["b^b^a", "^d"]}
    draft = sf.Spec(features)
    assert draft.learnable == ["item", "own"]
    with pytest.raises(ValueError, match="not learned yet"):
        draft.transform(table)
    fitted = draft.fit(table)
    assert fitted.features["item"].tokens == ["a", "b"] and fitted.features["own"].of.tokens == ["b"]
    copies = [fitted, pickle.loads(pickle.dumps(fitted)), fitted.fit(table)]
    for name in "x.spec", "x.toml":
        fitted.save(tmp_path / name)
        copies.append(sf.Spec.load(tmp_path / name))
    assert copies[1:4] == [fitted] * 3
    for spec in copies:
        batch = spec.transform(table)
        assert lists(batch, "seen") == [[1, 0], [None, 2]] and lists(batch, "own") == [[0, 0, 1], [None, 1]]
    assert draft.with_vocabularies({"item": ["a"], "own": ["x", "y"]}).width("own") == 3


@pytest.mark.parametrize(
    "kind",
    [
        sf.Numeric(normalize="standard", fill_missing="mean"),
        sf.Numeric(normalize="minmax", transform="log1p"),
        sf.Bucketized(num_bins=3),
        sf.Time("hour", unit="s", time_zone="Europe/Oslo"),
        sf.Vocabulary(reserved=2, oov="first", max_size=3),
    ],
)
def test_a_kind_learns_from_items_as_from_rows(kind, tmp_path):
    rows = [[4000, None, 9000], [], [70_000, 4000, 1, 25_000, 12]] * 3
    items = [item for row in rows for item in row]
    expected = one_by_one(sf.Spec({"x": kind}).fit({"x": items}).features["x"], items)
    for source in sources(rows, tmp_path):
        sf.Spec({"x": sf.Sequence(kind, 5, delimiter="^")}).fit(source).save(tmp_path / "x.spec")
        found = lists(sf.Spec.load(tmp_path / "x.spec").transform(source))
        assert [item for row in found for item in row] == expected


def test_times():
    noon = datetime.datetime(2024, 3, 1, 12, 30)
    rows = [[noon, None], None, [noon]]
    feature = sf.Sequence(sf.Time("hour"), 2, delimiter="^")
    for column in rows, pa.array(rows), [f"{noon}^", "", noon], pa.array([f"{noon}^", None, str(noon)]):
        assert lists(steps(feature, column)) == [[12, None], [], [12]]
    for column in [noon, None], pa.array([noon, None]), pd.Series([noon, pd.NaT]):
        assert lists(steps(feature, column)) == [[12], []]


ALIGNED = sf.Spec(
    {
        "seen": sf.Sequence(sf.Vocabulary(dtype="int64"), 2, delimiter="^"),
        "stars": sf.Sequence(sf.Numeric(), 2, delimiter="^", aligned_with="seen"),
    }
)


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("9^9^9,1^2", "stars", "length is 2, but 3 in 'seen'"),
        ("9^x,1^2", "seen", "not a whole number"),
        ("9^9^9,x^1^2", "stars", "not a number"),
    ],
)
def test_a_bad_row_is_placed_and_can_be_skipped(line, column, message):
    text = f"seen,stars\n1^2^3,4^5^\n{line}\n2,3\n".encode()
    spec = ALIGNED.fit(io.BytesIO(text), on_error="skip")
    assert spec.features["seen"].of.tokens == ["2", "1", "3"]
    with pytest.raises(sf.ParseError, match=message) as caught:
        spec.transform(io.BytesIO(text))
    assert (caught.value.line, caught.value.column) == (3, column)
    assert lists(spec.transform(io.BytesIO(text), on_error="skip"), "stars") == [[5, None], [3]]


@pytest.mark.parametrize(("cell", "message"), [([[1, 2]], "several values"), ({1, 2}, "no order")])
def test_cells_that_are_no_sequence(cell, message):
    with pytest.raises(sf.ParseError, match=message) as caught:
        steps(sf.Sequence(sf.Identity(9), 3), [[1, 2, 3], cell])
    assert (caught.value.row, caught.value.column) == (1, "x")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.Sequence("x", 3), "must be a kind"),
        (lambda: sf.Sequence(sf.KeyValue(9), 3), "one id or one number"),
        (lambda: sf.Sequence(sf.Bucketized([1], length=2), 3), "one id or one number"),
        (lambda: sf.Sequence(sf.Numeric(length=2), 3), "one id or one number"),
        (lambda: sf.Sequence(sf.Hashed(9, hash="sklearn"), 3), "one id or one number"),
        (lambda: sf.Sequence(sf.Crossed(["a", "b"], 9), 3), "one id or one number"),
        (lambda: sf.Sequence(sf.Sequence(sf.Numeric(), 1), 3), "one id or one number"),
        (lambda: sf.Sequence(sf.Hashed(9, "|"), 3), "delimiter belongs on the Sequence"),
        (lambda: sf.Sequence(sf.Hashed(9), 3, delimiter=""), "not empty"),
        (lambda: sf.Sequence(sf.Hashed(9), 3, aligned_with="plain"), "must name a Sequence"),
        (lambda: sf.Sequence(sf.Hashed(9), 3, aligned_with="seen"), "cut at another item"),
        (lambda: sf.Crossed(["plain", "seen"], 9), "no ids to cross"),
    ],
)
def test_options_that_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sf.Spec({"plain": sf.Hashed(9), "seen": sf.Sequence(sf.Hashed(9), 2), "x": make()})


def test_a_batch_of_sequences():
    rows = [[1, 2, 3, 4], [5, None], []]
    batch = steps(sf.Sequence(sf.Identity(9), 3), rows)
    again = pickle.loads(pickle.dumps(sf.Batch.concatenate([batch[[2, 1]], batch[:1]])))
    assert lists(again) == [[], [5, None], [2, 3, 4]]
    assert batch.to_padded()["x_weights"].tolist() == [[1, 1, 1], [1, 0, 0], [0, 0, 0]]
    assert batch.to_padded(2, pad=8)["x"].tolist() == [[3, 4], [5, 0], [8, 8]]
    assert batch.to_padded(side="left")["x_weights"].tolist() == [[1, 1, 1], [0, 1, 0], [0, 0, 0]]
    assert batch.dense().shape == (3, 0)
    with pytest.raises(ValueError, match="is a sequence"):
        batch.to_scipy()


@pytest.mark.parametrize("threads", [1, 2])
def test_many_blocks(threads):
    lengths = np.arange(60_000) % 13
    offsets = np.append(0, lengths.cumsum())
    column = pa.LargeListArray.from_arrays(offsets, np.arange(offsets[-1]))
    values, weights = steps(sf.Sequence(sf.Identity(10**6), 12), column, threads=threads)["x"]
    assert np.array_equal(weights.sum(axis=1), lengths)
    assert np.array_equal(values[weights == 1], np.arange(offsets[-1]))


@pytest.mark.parametrize("form", ["table", "csv", "jsonl", "parquet"])
def test_blocks_of_much_padding_are_halved(form, monkeypatch, tmp_path):
    monkeypatch.setattr("sparsefeed.spec.kinds.sequence._BLOCK_CELLS", 1000)
    frame = pl.DataFrame({"x": [*map(str, range(300)), "bad", "300"]})
    source = tmp_path / f"x.{form}"
    writers = {"csv": frame.write_csv, "jsonl": frame.write_ndjson, "parquet": frame.write_parquet}
    writers.get(form, str)(source)
    source = frame if form == "table" else source
    spec = sf.Spec({"x": sf.Sequence(sf.Identity(301), 20)})
    batch = spec.transform(source, on_error="skip")
    assert lists(batch) == [[number] for number in range(301)] and batch.skipped.errors[0].row == 300
    scan = spec.scan(source, 10)
    assert len(next(scan)) == 10  # the block's end is not made yet
    with pytest.raises(sf.ParseError, match="bad"):
        list(scan)


def test_a_report_counts_items_before_they_are_filled_or_cut():
    features = {
        "x": sf.Sequence(sf.Vocabulary(["a"], if_empty="a"), 1),
        "n": sf.Sequence(sf.Numeric(fill_missing=0), 1),
    }
    report = sf.Spec(features).report({"x": [["a", "b", None, "c", "a"], []], "n": [[None], [1, 2]]})
    x = report["x"]
    assert (x.kind, x.missing, x.longest_row, x.distinct, x.unknown) == ("sequence", 0.5, 4, 3, 0.5)
    assert report["n"].missing == 0.5
