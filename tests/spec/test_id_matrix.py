"""`Batch.to_ids`."""

import pickle

import numpy as np
import pytest

import sparsefeed as sf

SPEC = sf.Spec(
    {
        "last": sf.Vocabulary(shared_with="item"),
        "age": sf.Numeric(),
        "city": sf.Identity(10),
        "item": sf.Vocabulary(["a", "b"]),
        "band": sf.Bucketized([30], column="age"),
        "seen": sf.Sequence(sf.Vocabulary(shared_with="item"), 2, column="item"),
        "prices": sf.KeyValue(5),
    }
)
ROWS = [{"last": "b", "age": 40, "city": 7, "item": "z", "prices": "1:2"}, {"last": "a", "item": "b"}]


def test_columns_and_ranges():
    batch = SPEC.transform(ROWS)
    assert batch[:1].to_ids().tolist() == [[1, 7, 2, 1]] and batch[:0].to_ids().shape == (0, 4)
    assert batch.to_ids(pad=-1, shift=True).tolist() == [[11, 7, 12, 14], [10, -1, 11, -1]]
    assert batch.to_ids(["band", "last"], pad=2**40, shift=True).tolist() == [[1, 3], [2**40, 2]]


def test_many_rows():
    grid = np.random.default_rng(0).integers(-1, 50, (20_000, 5))
    table = dict(zip("abcde", grid.T, strict=True))
    ids = sf.Spec(dict.fromkeys(table, sf.Identity(50))).transform(table).to_ids(pad=-1, shift=True)
    assert ids.dtype == np.int64 and np.array_equal(ids, np.where(grid < 0, -1, grid + 50 * np.arange(5)))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (None, "'city' has several ids in row 2"),
        (["band"], "'band' has no id in row 1"),
        (["seen"], "no plain ids"),
        (["prices"], "no plain ids"),
        (["cty"], "is no feature"),
    ],
)
def test_what_is_refused(names, message):
    with pytest.raises(ValueError, match=message):
        SPEC.transform([*ROWS, {"last": "a", "city": [1, 2]}]).to_ids(names)


def test_a_reserved_id_comes_before_pad():
    spec = sf.Spec({"a": sf.Identity(10), "b": sf.Hashed(2, reserved=1)})
    assert spec.transform([{"b": "x"}, {}]).to_ids(pad=-1, shift=True).tolist() == [[-1, 11], [-1, 10]]


def test_signs_have_no_place_among_ids():
    batch = sf.Spec({"a": sf.Hashed(9, hash="sklearn")}).transform({"a": ["x", "y"]})
    tags = sf.hash_tokens(["x", "y"], 9, hash="sklearn")
    pairs = sf.parse_kv(["x:1"], 9, keys="hash", hash="sklearn")
    tensors = batch[:1]["a"], tags[[1]], sf.concatenate([tags, tags]), pickle.loads(pickle.dumps(pairs))
    for call in batch.to_ids, *(x.to_id_coo for x in tensors):
        with pytest.raises(ValueError, match="sklearn_unsigned"):
            call()
