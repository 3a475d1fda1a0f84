"""Cells read as a record's fields: `dtype="int64"`, `if_empty`, `keep_padding` and `fill_missing`."""

import pickle

import pyarrow as pa
import pytest
from support import rows_of

import sparsefeed as sf

WORDS = ["a", "b", "", "7"]


def vocabulary(**options):
    return sf.Vocabulary(WORDS, **options)


CASES = [
    (vocabulary(if_empty="b"), ["a", None, "", "a"], [[0], [1], [1], [0]]),
    (vocabulary(if_empty="b", missing=["a"]), ["a", None], [[1], [1]]),
    (vocabulary(if_empty="b|a", delimiter="|"), ["a|a", None, "|"], [[0, 0], [1, 0], []]),
    (vocabulary(if_empty=["b", "a"]), [["a"], None, [], [""]], [[0], [1, 0], [1, 0], []]),
    (vocabulary(keep_padding=True), [["a", ""], None, [], [""]], [[0, 2], [], [], [2]]),
    (vocabulary(keep_padding=True, missing=["a"]), [["a", ""], ["b"]], [[2, 2], [1]]),
    (vocabulary(keep_padding=True), ["a", "", None], [[0], [], []]),
    (vocabulary(keep_padding=True), [["a", ""], "", "b", None], [[0, 2], [], [1], []]),
    (vocabulary(dtype="int64", missing=["-1"]), ["007", " +7", "-01", None], [[3], [3], [], []]),
    (vocabulary(dtype="int64", if_empty=7), [None, 8], [[3], [4]]),
    (vocabulary(dtype="int64", if_empty=7, missing=[-1, 5]), [None, -1, 5], [[3], [], [3]]),
    (sf.Identity(9, if_empty=4), ["1", " ", None, "-1"], [[1], [4], [4], []]),
    (sf.Identity(9, 8, keep_padding=True), [[1, -1], None], [[1, 8], []]),
    (sf.Bucketized([1, 2], fill_missing=1), [0.5, None, float("nan")], [[0], [1], [1]]),
    (sf.Bucketized([0.1], "float32", fill_missing=0.1), [None, 0.0], [[1], [0]]),
    (
        sf.Bucketized([1], length=2, fill_missing=5),
        [[0, 0], [0], None, [None, 0]],
        [[0, 2], [0, 3], [1, 3], [1, 2]],
    ),
]


def containers(cells):
    yield cells
    kinds = {type(cell) for cell in cells if cell is not None}
    if len(kinds) == 1:
        yield pa.array(cells)
        if list not in kinds:
            yield pa.array(cells).dictionary_encode()


@pytest.mark.parametrize(("feature", "cells", "expected"), CASES)
def test_every_container_and_a_saved_spec_give_these_ids(feature, cells, expected, tmp_path):
    spec = sf.Spec({"x": feature})
    for name in "a.spec", "a.toml":
        spec.save(tmp_path / name)
        assert sf.Spec.load(tmp_path / name) == spec == pickle.loads(pickle.dumps(spec))
    for column in containers(cells):
        assert rows_of(spec.transform({"x": column})["x"]) == expected
    for cell, ids in zip(cells, expected, strict=True):
        assert rows_of(spec.transform([{"x": cell}])["x"]) == [ids]


def test_hashed_and_crossed_columns_take_the_options():
    pair = sf.Crossed([sf.Column("a", if_empty="x"), sf.Column("b", "int64", if_empty=3)], 2**40)
    spec = sf.Spec({"a": sf.Hashed(2**20, if_empty="x"), "b": sf.Hashed(2**20, dtype="int64"), "pair": pair})
    batch = spec.transform({"a": [None, "y"], "b": ["007", None]})
    assert rows_of(batch["a"]) == rows_of(sf.hash_tokens(["x", "y"], 2**20))
    assert rows_of(batch["b"]) == rows_of(sf.hash_tokens([7, None], 2**20))
    assert rows_of(batch["pair"]) == rows_of(sf.cross([["x", "y"], [7, 3]], 2**40))


def test_fit_counts_the_filled_cells():
    for column in containers(["a", None, None]):
        assert sf.Spec({"x": sf.Vocabulary(if_empty="b")}).fit({"x": column}).features["x"].tokens == [
            "b",
            "a",
        ]


@pytest.mark.parametrize(
    ("feature", "bad"),
    [(sf.Hashed(9, dtype="int64", if_empty=[1, 2]), "x"), (sf.Identity(9, keep_padding=True), "-1")],
)
def test_a_bad_cell_is_named(feature, bad):
    with pytest.raises(sf.ParseError) as caught:
        sf.Spec({"x": feature}).transform({"x": [None, "1", bad]})
    assert (caught.value.row, caught.value.token) == (2, bad)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.Hashed(9, dtype="float32"), "dtype"),
        (lambda: sf.Hashed(9, "|", keep_padding=True), "delimiter"),
        (lambda: sf.Column("a", keep_missing=True, if_empty="x"), "keep_missing"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises(ValueError, match=message):
        make()
