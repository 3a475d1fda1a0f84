"""Vocabularies from a whole frame: each task counts, Spark sums and selects, and the driver orders."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window, functions

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.errors import INT64_MAX
from sparsefeed.spark.skip_counts import Report, surveyed, total, unpacked
from sparsefeed.spark.tasks import Batches, Columns, check_arguments, cores, partition
from sparsefeed.spec.kinds.vocabulary import Vocabulary
from sparsefeed.spec.learn.counting import choose_tokens
from sparsefeed.spec.learn.fitting import count_tokens, needed_columns, unlearned
from sparsefeed.spec.spec import Spec

_COUNTS = "feature int, token binary, count long"
_REPORT = -1  # as a feature's number: the token is a partition's report of skipped rows
_BATCH_TOKENS = 1 << 16


def fit(spec: Spec, frame: DataFrame, *, on_error: str = "raise") -> Spec:
    """The spec that `spec.fit` gives for the same rows, however they are partitioned.

    It takes one pass and a shuffle of the counts, and only the kept tokens come to the driver.

    >>> frame = spark.createDataFrame([("oslo",), ("lima",), ("oslo",)], ["city"])
    >>> sparsefeed.spark.fit(sf.Spec({"city": sf.Vocabulary()}), frame).features["city"].tokens
    ['oslo', 'lima']
    """
    check_arguments(spec, frame, on_error)
    columns = Columns(frame, needed_columns(spec, on_error))
    fitted = spec.fit(columns.no_rows(), on_error=on_error)
    if not spec.learnable:
        return fitted

    def count(spec: Spec, batches: Batches) -> Batches:
        report = Report(partition())
        batches = surveyed(unlearned(spec), batches, report) if on_error == "skip" else batches
        first = next(batches)
        stream = pa.RecordBatchReader.from_batches(first.schema, itertools.chain([first], batches))
        for number, counts in enumerate(
            count_tokens(spec, stream, on_error=on_error, threads=cores()).values()
        ):
            for part in counts.to_batches(_BATCH_TOKENS):
                yield _as_rows(number, part["token"], part["count"])
        if on_error == "skip":
            yield _as_rows(_REPORT, report.as_row()["report"], pa.array([1]))

    features = [spec.features[name] for name in spec.learnable]
    kept = _selected(columns.map(count, spec, _COUNTS), features).toArrow()

    def of(number: int) -> pa.Table:
        return kept.filter(kept["feature"].to_numpy() == number)

    skipped = total(unpacked(of(_REPORT)["token"]))
    fitted = spec.with_vocabularies(
        {name: choose_tokens(spec.features[name], of(number)) for number, name in enumerate(spec.learnable)}
    )
    vars(fitted)["skipped"] = skipped
    return fitted


def _as_rows(feature: int, tokens: pa.Array, counts: pa.Array) -> pa.RecordBatch:
    numbers = arrow_numbers(np.full(len(tokens), feature, np.int32))
    return pa.record_batch([numbers, tokens.cast(pa.large_binary()), counts], ["feature", "token", "count"])


def _selected(counts: DataFrame, features: Sequence[Vocabulary]) -> DataFrame:
    """The sums of the tokens that stay. Spark compares binary values by unsigned bytes, as we do."""

    def by_feature(for_reports: int, values: list[int]) -> Column:
        limits = functions.array(*(functions.lit(value).cast("long") for value in (for_reports, *values)))
        return limits[functions.col("feature") - _REPORT]

    sums = counts.groupBy("feature", "token").agg(functions.sum("count").alias("count"))
    sums = sums.where(sums["count"] >= by_feature(1, [feature.min_count for feature in features]))
    if all(feature.max_size is None for feature in features):
        return sums
    order = Window.partitionBy("feature").orderBy(functions.desc("count"), "token")
    sizes = by_feature(INT64_MAX, [feature.max_size or INT64_MAX for feature in features])
    ranked = sums.withColumn("rank", functions.row_number().over(order))
    return ranked.where(ranked["rank"] <= sizes).drop("rank")
