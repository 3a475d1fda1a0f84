"""sparsefeed.spark beside Spark's own stages, on two executors of one core. It needs Java.

`python -m benchmarks.spark EXECUTORS COPIES...` times our side alone, on that many copies of the input.
"""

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


def run(frame):
    """Compute every value of every row, and keep none."""
    frame.write.format("noop").mode("overwrite").save()


def tag_frame(spark, copies):
    def write(path):
        pq.write_table(pa.table({"tags": inputs.tags()}), path, row_group_size=100_000)

    return spark.read.parquet(*[str(generated("tags.parquet", write))] * copies)


def tokens(frame):
    return frame.select(functions.split("tags", r"\|").alias("tokens"))


def hashing(spark, copies):
    frame, spec = tag_frame(spark, copies), sf.Spec({"tags": sf.Hashed(inputs.WIDTH, delimiter="|")})
    stage = HashingTF(numFeatures=inputs.WIDTH, inputCol="tokens", outputCol="features")
    return (
        lambda: sparsefeed.spark.transform(spec, frame, vector="features"),
        lambda: stage.transform(tokens(frame)).select("features"),
    )


def vocabulary(spark, copies):
    frame, spec = tag_frame(spark, copies), sf.Spec({"tags": sf.Vocabulary(delimiter="|", num_oov_buckets=0)})
    stage = CountVectorizer(inputCol="tokens", outputCol="features")
    return (
        lambda: sparsefeed.spark.transform(sparsefeed.spark.fit(spec, frame), frame, vector="features"),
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
    return best_time(lambda: run(make()), budget=6)


def rows(chosen=WORK):
    if not has_java():
        print(f"Left out: {NO_JAVA}", file=sys.stderr)
        return
    with cluster() as spark:
        for work in chosen:
            ours, theirs = work(spark, COPIES)
            check(work, ours(), theirs())
            name, peer = WORK[work]
            yield Row(name, seconds(ours), peer, seconds(theirs), TARGET)


def scaling(executors, *sizes, chosen=WORK):
    with cluster(executors) as spark:
        for work in chosen:
            for copies in sizes:
                taken = seconds(work(spark, copies)[0])
                print(f"{WORK[work][0]}, {executors} executors, {copies} copies: {taken:.2f} s", flush=True)


if __name__ == "__main__":
    scaling(*map(int, sys.argv[1:]))
