"""LIBSVM files as a frame. Executors read the bytes themselves, so only results pass through the JVM."""

import math
from collections.abc import Callable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DoubleType, StructField, StructType

from sparsefeed.arguments import check_integer
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.errors import KEPT_ERRORS, BadType, ParseError, Skipped, printable
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.split_lines import cut_text
from sparsefeed.io.splits import Split, find_splits
from sparsefeed.libsvm.parse import Dialect
from sparsefeed.libsvm.parsed_blocks import ParsedBlock, read_blocks
from sparsefeed.runtime.memory import FLOAT64
from sparsefeed.spark.mllib_vectors import as_vectors, vector_field
from sparsefeed.spark.sessions import collected, is_spark, shipped, total_cores
from sparsefeed.spark.skip_counts import REPORTS, Report, total, unpacked, with_counter
from sparsefeed.spark.tasks import Batches, check_on_error, cores
from sparsefeed.sparse.container import canonical

# Both as Spark's own readers have them.
_LEAST_BYTES = 4 << 20
_MOST_BYTES = 128 << 20
_MOST_FILES = 256  # in a partition, since opening one in an object store takes a while

Task = list[tuple[int, Split]]  # each with its number in the input


def read_libsvm(
    spark: SparkSession,
    path: object,
    num_features: int,
    *,
    index_base: int,
    on_error: str = "raise",
    encoding: str = "utf-8",
    partition_bytes: int | None = None,
) -> DataFrame:
    """A lazy frame of `label` and `features`, in file order, from a path, glob, folder, URL or list.

    `index_base` must be stated, since Spark's own reader assumes 1 and `sparsefeed.read_libsvm` 0.
    Plain files are split into partitions of about `partition_bytes`: by default 128 MiB, or less to
    occupy all cores. Comments and qids are passed over.

    >>> _ = open("train.svm", "w").write("1 3:0.5\\n")
    >>> sparsefeed.spark.read_libsvm(spark, "train.svm", 4, index_base=1).collect()
    [Row(label=1.0, features=SparseVector(4, {2: 0.5}))]
    """
    if not is_spark(spark, SparkSession):
        raise BadType(f"spark must be a SparkSession, got {type(spark).__name__}")
    width = check_integer("num_features", num_features)
    dialect = Dialect(width, FLOAT64, FLOAT64, check_integer("index_base", index_base, 0, 1))
    schema = StructType([StructField("label", DoubleType()), vector_field("features", width)])
    encoding = check_encoding(encoding)
    on_error = check_on_error(on_error)
    files = _find(path)
    if partition_bytes is None:
        per_core = math.ceil(sum(file.size or 0 for file in files) / total_cores(spark))
        partition_bytes = min(max(per_core, _LEAST_BYTES), _MOST_BYTES)
    most = check_integer("partition_bytes", partition_bytes)
    splits = []
    for file in files:
        splits += cut_text(file, math.ceil((file.size or 0) / most), encoding)
    tasks = _tasks(splits, most)

    def blocks(split: Split) -> Iterator[ParsedBlock]:
        return read_blocks([split], dialect, encoding, cores(), False)

    def read(_: int, split: Split) -> Batches:
        for block in blocks(split):
            if on_error == "raise" and len(block.skipped_at):
                raise _on_spark(next(block.errors()))
            if len(block.data):
                vectors = as_vectors(canonical(block.data.features, threads=1))
                yield pa.record_batch([arrow_numbers(block.data.labels), vectors], ["label", "features"])

    def survey(tasks: list[Task], with_errors: bool) -> list[Report]:
        def work(place: int, split: Split) -> Batches:
            report = Report(place)
            for block in blocks(split):
                report.good += len(block.data)
                errors = block.errors() if with_errors else ()
                report.skipped.add(len(block.skipped_at), map(_on_spark, errors))
            yield report.as_row()

        return unpacked(collected(_map(spark, work, tasks, REPORTS))["report"])

    def count_skipped() -> Skipped:
        """One task makes the errors that are kept, so that the lines before them are counted once."""
        reports = survey(tasks, with_errors=False)
        faulty: Task = []
        count = 0
        for report in reports:
            if report.skipped and count < KEPT_ERRORS:
                faulty.append((report.place, splits[report.place]))
                count += report.skipped.count
        for report in survey([faulty], with_errors=True) if faulty else ():
            reports[report.place] = report
        return total(reports)

    return with_counter(_map(spark, read, tasks, schema), on_error, count_skipped)


def _find(path: object) -> list[Split]:
    splits = find_splits(path)
    for split in splits:
        if not split.file.can_reopen:
            name = printable(split.file.name)
            raise ValueError(f"{name} is a pipe or open file, which executors cannot read; pass a path")
    return splits


def _tasks(splits: list[Split], most_bytes: int) -> list[Task]:
    """Small splits that follow each other share a task."""
    tasks: list[Task] = []
    room = 0
    for number, split in enumerate(splits):
        size = most_bytes if split.size is None else max(split.size, most_bytes // _MOST_FILES)
        if not tasks or size > room:
            tasks.append([])
            room = most_bytes
        tasks[-1].append((number, split))
        room -= size
    return tasks


def _map(
    spark: SparkSession, work: Callable[[int, Split], Batches], tasks: list[Task], schema: StructType | str
) -> DataFrame:
    """`work(number, split)` for each split, with a partition for each task."""
    own_tasks = shipped(spark, tasks)

    def run(batches: Batches) -> Batches:
        for batch in batches:
            for task in batch["id"].to_pylist():
                for number, split in own_tasks()[task]:
                    yield from work(number, split)

    return spark.range(len(tasks), numPartitions=len(tasks)).mapInArrow(run, schema)


def _on_spark(error: ParseError) -> ParseError:
    """No task knows how many rows came before its own, and the dialects have no options here."""
    error.row = None
    if any(remedy.option in ("entries", "labels") for remedy in error.remedies):
        error.reason += " (not on Spark: rewrite the file with `sparsefeed convert`, which has that option)"
    return error
