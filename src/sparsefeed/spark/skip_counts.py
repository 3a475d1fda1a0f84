"""The count of what `on_error="skip"` leaves out.

It travels as a job's result, of which Spark keeps one for each task however often it ran. An accumulator
would count retries, and every further action on the frame.
"""

import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pyarrow as pa
from pyspark.sql import DataFrame

from sparsefeed.errors import Skipped
from sparsefeed.spark.tasks import in_partition, partition
from sparsefeed.spec.engine.passes import nothing_left

REPORTS = "report binary"
_COUNTER = "_sparsefeed_skipped"


@dataclass
class Report:
    """What became of one part of the input. `place` puts the parts in order."""

    place: int
    good: int = 0
    skipped: Skipped = field(default_factory=Skipped)

    def as_row(self) -> pa.RecordBatch:
        return pa.record_batch({"report": [pickle.dumps(self)]})


def partition_report(good: int, skipped: Skipped) -> Report:
    return Report(partition(), good, Skipped(skipped.count, list(map(in_partition, skipped.errors))))


def unpacked(reports: pa.ChunkedArray) -> list[Report]:
    return sorted(map(pickle.loads, reports.to_pylist()), key=lambda report: report.place)


def total(reports: Iterable[Report]) -> Skipped:
    """As on one machine, it is an error if no row is good."""
    whole = Skipped()
    good = 0
    for report in reports:
        whole.add(report.skipped.count, report.skipped.errors)
        good += report.good
    if whole and not good:
        raise nothing_left(whole)
    return whole


def with_counter(frame: DataFrame, on_error: str, count: Callable[[], Skipped]) -> DataFrame:
    vars(frame)[_COUNTER] = count if on_error == "skip" else Skipped
    return frame


def skipped(frame: DataFrame) -> Skipped:
    """What a frame from `transform` or `read_libsvm` leaves out: the count, and the first errors.

    This runs a job over the input, so the count is of all of it, whatever else was run or retried.

    >>> spec = sf.Spec({"age": sf.Numeric()})
    >>> frame = spark.createDataFrame([("31",), ("old",)], ["age"])
    >>> left_out = sparsefeed.spark.skipped(sparsefeed.spark.transform(spec, frame, on_error="skip"))
    >>> left_out.count, left_out.errors[0].token
    (1, 'old')
    """
    if not isinstance(frame, DataFrame) or _COUNTER not in vars(frame):
        raise ValueError("frame must be the one that transform or read_libsvm returned, not one made from it")
    return vars(frame)[_COUNTER]()
