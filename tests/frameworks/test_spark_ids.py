"""Ids that a model was trained with stay as they are: those of `HashingTF`, and those of a fitted spec."""

import random

import numpy as np
import pyarrow as pa
from pyspark.ml.feature import HashingTF

import sparsefeed as sf
from sparsefeed.spark import extend, transform


def test_the_vectors_of_hashing_tf(spark):
    chance = random.Random(0)
    words = ["".join(chance.choices("abé漢", k=size)) for size in [*range(1, 40), 300]]
    lists = [chance.choices(words, k=chance.randrange(9)) for _ in range(60)]
    frame = spark.createDataFrame(pa.table({"words": lists})).coalesce(1)
    for width in 11, 2**18:
        theirs = HashingTF(numFeatures=width, inputCol="words", outputCol="tf").transform(frame)
        spec = sf.Spec({"words": sf.Hashed(width, hash="spark")})
        assert transform(spec, frame, vector="tf").collect() == theirs.select("tf").collect()


def test_extending_equals_the_local_result(spark):
    def day(tokens):
        rng = np.random.default_rng(tokens)
        columns = {name: rng.integers(0, tokens, 300).astype(str) for name in ("item", "city", "shop")}
        return pa.table(columns | {"seen": rng.integers(0, tokens, (300, 2)).astype(str).tolist()})

    features = {
        "item": sf.Vocabulary(min_count=8, max_size=30, reserved=1),
        "seen": sf.Vocabulary(shared_with="item", num_oov_buckets=2),
        "city": sf.Vocabulary(oov="first", min_count=3),
        "shop": sf.Vocabulary(max_size=5),
    }
    old = sf.Spec(features).fit(day(10))
    frame = spark.createDataFrame(day(100))
    spec = extend(old, frame.repartition(3))
    assert spec == old.extend(day(100)) and len(spec.features["item"].tokens) == 30
    vectors = [row.x.toArray() for row in transform(spec, frame, vector="x").collect()]
    np.testing.assert_array_equal(vectors, spec.transform(day(100)).to_scipy().toarray())
