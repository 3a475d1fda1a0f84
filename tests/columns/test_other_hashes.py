"""`hash=` against scikit-learn. The tests of Spark hold it against `HashingTF`."""

import random

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction import FeatureHasher
from sklearn.utils import murmurhash3_32

import sparsefeed as sf

SIGNS = {"sklearn": True, "sklearn_unsigned": False}


def token_lists(rows=300):
    chance = random.Random(1)
    sizes = [*range(1, 40), 127, 128, 129, 5000]
    words = ["".join(chance.choices("abcé漢", k=size)) for size in sizes]
    words += ["x" * size for size in sizes]
    return [chance.choices(words, k=chance.randrange(12)) for _ in range(rows)]


def assert_same(ours, theirs):
    assert ours.shape == theirs.shape
    for part in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))


@pytest.mark.parametrize("hash", SIGNS)
@pytest.mark.parametrize("width", [1, 7, 2**20, 2**31 - 1])
def test_tokens_give_the_matrix_of_feature_hasher(hash, width):
    lists = token_lists()
    cells = ["|".join(tokens) for tokens in lists]
    theirs = FeatureHasher(width, input_type="string", alternate_sign=SIGNS[hash]).transform(lists)
    spec = sf.Spec({"a": sf.Hashed(width, "|", hash=hash)})
    for column in lists, cells, pl.Series(cells), pa.array(cells * 2).dictionary_encode()[: len(cells)]:
        assert_same(sf.hash_tokens(column, width, hash=hash).to_scipy(), theirs)
        assert_same(spec.transform({"a": column}).to_scipy(), theirs)


@pytest.mark.parametrize("hash", SIGNS)
@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_pairs_give_the_matrix_of_feature_hasher(hash, dtype):
    dicts = [{token: len(token) for token in tokens} for tokens in token_lists()]
    cells = [",".join(f"{key}:{value}" for key, value in row.items()) for row in dicts]
    theirs = FeatureHasher(50, alternate_sign=SIGNS[hash]).transform(dicts)
    spec = sf.Spec({"a": sf.KeyValue(50, dtype=dtype, keys="hash", hash=hash)})
    for column in dicts, cells, pa.array(dicts, pa.map_(pa.string(), pa.int64())):
        x = sf.parse_kv(column, 50, dtype=dtype, keys="hash", hash=hash)
        assert x.values.dtype == dtype
        assert_same(x.to_scipy(), theirs)
        assert_same(spec.transform({"a": column}).to_scipy(), theirs)
    assert spec.report({"a": cells})["a"].distinct == len(set().union(*dicts))


def test_the_lowest_hash():
    """It has no absolute value in 32 bits."""
    token = bytes.fromhex("55076f83")
    assert murmurhash3_32(token) == -(2**31)
    theirs = FeatureHasher(1000, input_type="string").transform([[token]])
    assert_same(sf.hash_tokens([[token]], 1000, None, hash="sklearn").to_scipy(), theirs)


def test_spark_takes_the_remainder_of_a_signed_hash():
    tokens = [token for tokens in token_lists(50) for token in tokens]
    for width in 1, 1000, 2**31 - 1:
        x = sf.hash_tokens(tokens, width, None, hash="spark")
        assert x.values is None
        assert x.indices.tolist() == [murmurhash3_32(token, seed=42) % width for token in tokens]


def test_a_cross_takes_tokens_whatever_their_hash():
    table = {"a": ["x|y", "z"], "b": ["p", "q"]}
    crosses = []
    for options in {}, {"reserved": 3}, {"hash": "sklearn"}, {"hash": "spark"}:
        a = sf.Hashed(100, "|", **options)
        batch = sf.Spec({"a": a, "both": sf.Crossed(["a", sf.Column("b")], 1000)}).transform(table)
        assert_same(batch["a"].to_scipy(), sf.Spec({"a": a}).transform(table).to_scipy())
        crosses.append(batch["both"].indices.tolist())
    assert crosses == crosses[:1] * 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.hash_tokens(["a"], 9, hash="murmur"), "sklearn_unsigned"),
        (lambda: sf.hash_tokens(["a"], 9, hash="spark", salt=(1, 2)), "takes no salt"),
        (lambda: sf.hash_tokens(["a"], 2**31, hash="sklearn"), "at most 2,147,483,647"),
        (lambda: sf.parse_kv(["1:1"], 9, hash="spark"), "add keys=.hash."),
        (lambda: sf.Hashed(9, hash="sklearn", reserved=1), "takes no reserved"),
        (lambda: sf.Hashed(9, reserved=9), "reserved"),
    ],
)
def test_options_that_clash(call, message):
    with pytest.raises(ValueError, match=message):
        call()
