"""LIBSVM files as a frame. Executors read the bytes themselves, so only results pass through the JVM."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DoubleType, StructField, StructType

from sparsefeed.arguments import check_integer
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.errors import BadType, ParseError, Skipped, printable
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.locations import is_url
from sparsefeed.io.sources import Source, find_sources
from sparsefeed.io.splits import Stretch, stretches
from sparsefeed.libsvm.parse import Dialect
from sparsefeed.libsvm.parsed_blocks import ParsedBlock, read_blocks
from sparsefeed.runtime.memory import FLOAT64
from sparsefeed.spark.mllib_vectors import as_vectors, vector_field
from sparsefeed.spark.skip_counts import REPORTS, Report, total, unpacked, with_counter
from sparsefeed.spark.tasks import Batches, check_on_error, cores
from sparsefeed.sparse.container import canonical

# Both as Spark's own readers have them.
_LEAST_BYTES, _MOST_BYTES = 4 << 20, 128 << 20
_MOST_FILES = 256  # in a partition, since opening one in an object store takes a while


def read_libsvm(
    spark: SparkSession,
    path: Any,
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
    if not isinstance(spark, SparkSession):
        raise BadType(f"spark must be a SparkSession, got {type(spark).__name__}")
    width, base = check_integer("num_features", num_features), check_integer("index_base", index_base, 0, 1)
    schema = StructType([StructField("label", DoubleType()), vector_field("features", width)])
    dialect, encoding = Dialect(width, FLOAT64, FLOAT64, base), check_encoding(encoding)
    on_error, files = check_on_error(on_error), _find(path)
    if partition_bytes is None:
        share = -(-sum(file.size or 0 for file in files) // spark.sparkContext.defaultParallelism)
        partition_bytes = min(max(share, _LEAST_BYTES), _MOST_BYTES)
    most = check_integer("partition_bytes", partition_bytes)
    parts = [part for file in files for part in stretches(file, most)] if encoding == "utf-8" else files

    def pieces(part: Source) -> Iterator[ParsedBlock]:
        return read_blocks([part], dialect, encoding, cores(), False)

    def read(_: int, part: Source) -> Batches:
        try:
            for piece in pieces(part):
                if on_error == "raise" and len(piece.skipped_at):
                    raise next(piece.errors())
                if len(piece.data):
                    vectors = as_vectors(canonical(piece.data.features, threads=1))
                    yield pa.record_batch([arrow_numbers(piece.data.labels), vectors], ["label", "features"])
        except ParseError as error:
            raise _in_file(
                error, part.lines_before() if error.line and isinstance(part, Stretch) else 0
            ) from None

    def survey(place: int, part: Source) -> Batches:
        report = Report(place, line_ends=part.line_ends() if isinstance(part, Stretch) else 0)
        for piece in pieces(part):
            report.good += len(piece.data)
            report.skipped.add(len(piece.skipped_at), piece.errors())
        yield report.as_row()

    def count_skipped() -> Skipped:
        reports, lines = unpacked(_map(spark, survey, parts, most, REPORTS).toArrow()["report"]), 0
        for part, report in zip(parts, reports, strict=True):
            lines = lines if isinstance(part, Stretch) and part.start else 0
            report.skipped.errors = [_in_file(error, lines) for error in report.skipped.errors]
            lines += report.line_ends
        return total(reports)

    return with_counter(_map(spark, read, parts, most, schema), on_error, count_skipped)


def _find(path: Any) -> list[Source]:
    files = find_sources(path)
    for file in files:
        if hasattr(file, "file") or (file.size is None and not is_url(file.name)):
            raise ValueError(
                f"{printable(file.name)} is a pipe or open file, which executors cannot read; pass a path"
            )
    return files


def _map(
    spark: SparkSession,
    work: Callable[[int, Source], Batches],
    parts: list[Source],
    most_bytes: int,
    schema: StructType | str,
) -> DataFrame:
    """`work(number, part)` for each part. Small ones that follow each other share a partition."""
    runs: list[list[tuple[int, Source]]] = []
    room = 0
    for number, part in enumerate(parts):
        size = most_bytes if part.size is None else max(part.size, most_bytes // _MOST_FILES)
        if not runs or size > room:
            runs.append([])
            room = most_bytes
        runs[-1].append((number, part))
        room -= size
    shared = spark.sparkContext.broadcast(runs)

    def task(batches: Batches) -> Batches:
        for batch in batches:
            for run in batch["id"].to_pylist():
                for number, part in shared.value[run]:
                    yield from work(number, part)

    return spark.range(len(runs), numPartitions=len(runs)).mapInArrow(task, schema)


def _in_file(error: ParseError, lines_before: int) -> ParseError:
    """The error as it holds on Spark, where no task knows how many rows came before its own."""
    error.line, error.row = error.line and error.line + lines_before, None
    if "entries=" in error.reason or "labels=" in error.reason:
        error.reason += " (not on Spark: rewrite the file with `sparsefeed convert`, which has that option)"
    return error
