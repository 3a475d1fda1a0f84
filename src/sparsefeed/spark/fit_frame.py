"""Learning from a whole frame: each task tallies, Spark sums and selects, and the driver finishes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window, functions

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.errors import INT64_MAX
from sparsefeed.spark.sessions import collected, shipped
from sparsefeed.spark.skip_counts import partition_report, total, unpacked
from sparsefeed.spark.tasks import Batches, Columns, as_blocks, check_arguments, cores
from sparsefeed.spec.learn.fitting import Fitting
from sparsefeed.spec.learn.learner import Learner
from sparsefeed.spec.spec import Spec
from sparsefeed.tables.any_table import read_table

_TALLIES = "learner int, key binary, count long"
_REPORT = -1  # as a learner's number: the key is a partition's report of skipped rows
_BATCH_TALLIES = 1 << 16


def fit(spec: Spec, frame: DataFrame, *, on_error: str = "raise") -> Spec:
    """The spec that `spec.fit` gives for the same rows, however they are partitioned.

    It takes one pass and a shuffle of the counts, and only the kept tokens come to the driver.

    >>> frame = spark.createDataFrame([("oslo",), ("lima",), ("oslo",)], ["city"])
    >>> sparsefeed.spark.fit(sf.Spec({"city": sf.Vocabulary()}), frame).features["city"].tokens
    ['oslo', 'lima']
    """
    return _learned(spec, frame, on_error, extend=False)


def extend(spec: Spec, frame: DataFrame, *, on_error: str = "raise") -> Spec:
    """The spec that `spec.extend` gives for the same rows. Only the counts of new tokens are shuffled.

    >>> spec = sf.Spec({"city": sf.Vocabulary()}).fit({"city": ["oslo"]})
    >>> sparsefeed.spark.extend(spec, spark.createDataFrame([("lima",)], ["city"])).features["city"].tokens
    ['oslo', 'lima']
    """
    return _learned(spec, frame, on_error, extend=True)


def _learned(spec: Spec, frame: DataFrame, on_error: str, extend: bool) -> Spec:
    check_arguments(spec, frame, on_error)
    fitting = Fitting(spec, on_error, extend)
    columns = Columns(frame, fitting.columns)
    fitting.read_blocks(read_table(columns.no_rows(), None), threads=1)
    learners = list(fitting.learners.values())
    if not fitting.reads_all_rows:
        return fitting.finish()

    def tally(spec: Spec, batches: Batches) -> Batches:
        own = Fitting(spec, on_error, extend)
        good = own.read_blocks(as_blocks(batches), cores())
        for number, learner in enumerate(own.learners.values()):
            for tallies in learner.tallies().to_batches(_BATCH_TALLIES):
                yield _as_rows(number, tallies["key"], tallies["count"])
        if on_error == "skip":
            yield _as_rows(_REPORT, partition_report(good, own.skipped).as_row()["report"], pa.array([1]))

    sums = _selected(columns.map(tally, spec, _TALLIES), learners)
    kept = collected(_merged(sums, spec, extend) if any(one.is_bounded for one in learners) else sums)
    numbers = kept["learner"].to_numpy()
    for number, learner in enumerate(learners):
        learner.merge(kept.filter(numbers == number))
    fitting.skipped = total(unpacked(kept["key"].filter(numbers == _REPORT)))
    if not len(kept) and frame.isEmpty():
        fitting.refuse_no_rows()
    return fitting.finish()


def _merged(tallies: DataFrame, spec: Spec, extend: bool) -> DataFrame:
    """One executor merges the tallies of a bounded learner, so the driver gets one for all partitions."""
    own_spec = shipped(tallies.sparkSession, spec)

    def merge(batches: Batches) -> Batches:
        learners = list(Fitting(own_spec(), "raise", extend).learners.values())
        merged = set()
        for batch in batches:
            numbers = batch["learner"].to_numpy()
            for number in np.unique(numbers).tolist():
                own = batch.filter(numbers == number)
                if number != _REPORT and learners[number].is_bounded:
                    learners[number].merge(pa.table(own))
                    merged.add(number)
                else:
                    yield _as_rows(number, own["key"], own["count"])
        for number in merged:
            for own in learners[number].tallies().to_batches():
                yield _as_rows(number, own["key"], own["count"])

    return tallies.repartition("learner").mapInArrow(merge, _TALLIES)


def _as_rows(learner: int, keys: pa.Array, counts: pa.Array) -> pa.RecordBatch:
    numbers = arrow_numbers(np.full(len(keys), learner, np.int32))
    return pa.record_batch([numbers, keys.cast(pa.large_binary()), counts], ["learner", "key", "count"])


def _selected(tallies: DataFrame, learners: Sequence[Learner[Any]]) -> DataFrame:
    """The sums that the learners need. Spark compares binary values by unsigned bytes, as we do."""

    def by_learner(limits: list[int | None], no_limit: int) -> Column:
        values = [functions.lit(limit or no_limit).cast("long") for limit in (None, *limits)]
        return functions.array(*values)[functions.col("learner") - _REPORT]

    sums = tallies.groupBy("learner", "key").agg(functions.sum("count").alias("count"))
    sums = sums.where(sums["count"] >= by_learner([one.min_count for one in learners], -INT64_MAX))
    sizes = [one.max_size for one in learners]
    if not any(sizes):
        return sums
    order = Window.partitionBy("learner").orderBy(functions.desc("count"), "key")
    ranked = sums.withColumn("rank", functions.row_number().over(order))
    return ranked.where(ranked["rank"] <= by_learner(sizes, INT64_MAX)).drop("rank")
