"""Learned numbers, vectors and times on Spark's executors."""

import numpy as np
import pyarrow as pa

import sparsefeed as sf
from sparsefeed.spark import extend, fit, transform


def test_spark_learns_and_gives_the_same(spark):
    rng = np.random.default_rng(0)
    seconds = 1_711_800_000 + rng.integers(0, 200_000, 12_000)
    table = pa.table(
        {
            "x": pa.array(rng.lognormal(size=len(seconds)), mask=seconds % 7 == 0),
            "v": rng.random((len(seconds), 2)).tolist(),
            "at": pa.array(seconds * 10**6, pa.timestamp("us", "UTC")),
            "city": (seconds % 5).astype(str),
        }
    )
    features = {
        "x": sf.Numeric("mean", "log1p", "standard"),
        "band": sf.Bucketized(num_bins=2000, column="x"),
        "v": sf.Numeric(normalize="minmax", length=2),
        "at": sf.Time("hour", time_zone="Europe/Oslo"),
        "city": sf.Vocabulary(max_size=3),
    }
    spec = sf.Spec(features | {"steps": sf.Sequence(sf.Bucketized(num_bins=4), 2, column="v")})
    frame = spark.createDataFrame(table)
    fitted = fit(spec, frame.repartition(2), on_error="skip")
    assert fitted == spec.fit(table) == extend(fitted, frame.limit(50))
    found = transform(fitted, spark.createDataFrame(table[:300])).toArrow()
    expected = fitted.transform(table[:300]).to_arrow()
    assert all(found[name].to_pylist() == expected[name].to_pylist() for name in fitted.features)
