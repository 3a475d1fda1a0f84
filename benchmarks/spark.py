"""sparsefeed.spark beside Spark's own stages, on two executors of one core. It needs Java.

`python -m benchmarks.spark EXECUTORS` times our side alone, at two sizes; with 0, the same without Spark.
"""

import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.feature import CountVectorizer, HashingTF
from pyspark.ml.stat import Summarizer
from pyspark.sql import functions

import sparsefeed as sf
import sparsefeed.spark
from benchmarks import inputs
from benchmarks.harness import Row, best_time, generated
from tests.spark_cluster import NO_JAVA, cluster, has_java

COPIES = 2  # one for each executor
TARGET = 2
HASHED = sf.Spec({"tags": sf.Hashed(inputs.WIDTH, delimiter="|")})
LEARNED = sf.Spec({"tags": sf.Vocabulary(delimiter="|", num_oov_buckets=0)})


def run(frame):
    """Compute every value of every row, and keep none."""
    frame.write.format("noop").mode("overwrite").save()


def tag_file():
    def write(path):
        pq.write_table(pa.table({"tags": inputs.tags()}), path, row_group_size=100_000)

    return str(generated("tags.parquet", write))


def tokens(frame):
    return frame.select(functions.split("tags", r"\|").alias("tokens"))


def hashing(spark, copies):
    frame = spark.read.parquet(*[tag_file()] * copies)
    stage = HashingTF(numFeatures=inputs.WIDTH, inputCol="tokens", outputCol="features")
    return (
        lambda: sparsefeed.spark.transform(HASHED, frame, vector="features"),
        lambda: stage.transform(tokens(frame)).select("features"),
    )


def vocabulary(spark, copies):
    frame = spark.read.parquet(*[tag_file()] * copies)
    stage = CountVectorizer(inputCol="tokens", outputCol="features")
    return (
        lambda: sparsefeed.spark.transform(sparsefeed.spark.fit(LEARNED, frame), frame, vector="features"),
        lambda: stage.fit(tokens(frame)).transform(tokens(frame)).select("features"),
    )


def libsvm(spark, copies):
    paths = [str(inputs.libsvm_file("short floats"))] * copies
    return (
        lambda: sparsefeed.spark.read_libsvm(spark, paths, inputs.WIDTH, index_base=1),
        lambda: spark.read.load(paths, format="libsvm", numFeatures=inputs.WIDTH),
    )


WORK = {
    hashing: ("Spark: tags to a vector", "split and HashingTF"),
    vocabulary: ("Spark: fit and apply a vocabulary", "CountVectorizer"),
    libsvm: ("Spark: LIBSVM files to vectors", "Spark's libsvm source"),
}


def sums(frame):
    return frame.select(Summarizer.sum(frame["features"])).first()[0].toArray()


def check(work, ours, theirs):
    """The hash functions differ, and so does the order of tokens that are equally frequent."""
    comparable = {hashing: np.sum, vocabulary: np.sort, libsvm: np.asarray}[work]
    np.testing.assert_allclose(comparable(sums(ours)), comparable(sums(theirs)), atol=1e-9)


def seconds(make):
    return best_time(lambda: run(make()), budget=4)


def rows(chosen=WORK):
    if not has_java():
        print(f"Left out: {NO_JAVA}", file=sys.stderr)
        return
    with cluster() as spark:
        for work in chosen:
            ours, theirs = work(spark, COPIES)
            check(work, ours(), theirs())
            for make in (ours, theirs) * 2:  # the JVM compiles as it runs
                run(make())
            name, peer = WORK[work]
            yield Row(name, seconds(ours), peer, seconds(theirs), TARGET)


def scaling(executors, chosen=WORK):
    """The whole cluster gets a core for each executor, or a lone one would borrow the idle core."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:executors])
    with cluster(executors) as spark:
        for work in chosen:
            small, large = work(spark, 1)[0], work(spark, 10)[0]
            for _ in range(3):  # the JVM compiles as it runs
                run(small())
            print(
                f"{WORK[work][0]}: {seconds(small):.2f} s, and {seconds(large):.2f} s for ten times the rows"
            )


def without_spark():
    tags, svm = [tag_file()] * 10, [inputs.libsvm_file("short floats")] * 10

    def scan(spec):
        return sum(batch.to_sparse().nnz for batch in spec.scan(tags))

    for work, local in {
        hashing: lambda: scan(HASHED),
        vocabulary: lambda: scan(LEARNED.fit(tags)),
        libsvm: lambda: sum(map(len, sf.scan_libsvm(svm, inputs.WIDTH, index_base=1, dtype="float64"))),
    }.items():
        local()
        print(f"{WORK[work][0]}: {best_time(local):.2f} s for ten times the rows, without Spark")


if __name__ == "__main__":
    scaling(executors) if (executors := int(sys.argv[1])) else without_spark()
