"""All that differs between a classic session, one over Spark Connect, and one of Spark 3.5."""

import functools
import hashlib
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

from sparsefeed.errors import BadType

Value = TypeVar("Value")

_HAS_ARROW = hasattr(DataFrame, "toArrow")  # since Spark 4
_MOST_BYTES_IN_PLAN = 1 << 20  # a plan is sent with every request, and to every task
_MOST_CORES = 1 << 16


def _is_remote(value: object) -> bool:
    return any(kind.__module__.startswith("pyspark.sql.connect.") for kind in type(value).__mro__)


def is_spark(value: object, kind: type) -> bool:
    """As `isinstance`, which does not know all of Connect's classes."""
    if not _is_remote(value):
        return isinstance(value, kind)
    if not _HAS_ARROW:
        raise BadType("Spark Connect needs PySpark 4 or later here; with 3.5, use a classic session")
    return any(base.__name__ == kind.__name__ for base in type(value).__mro__)


def collected(frame: DataFrame) -> pa.Table:
    if _HAS_ARROW:
        return frame.toArrow()
    batches = frame._collect_as_arrow()  # type: ignore[operator]
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()


def total_cores(spark: SparkSession) -> int:
    """Connect does not tell them, but cuts a range into as many partitions."""
    if not _is_remote(spark):
        return spark.sparkContext.defaultParallelism
    partitions = spark.range(_MOST_CORES).selectExpr("spark_partition_id() AS number")
    return partitions.selectExpr("max(number) + 1").collect()[0][0]


def shipped(spark: SparkSession, value: Value) -> Callable[[], Value]:
    """A function that gives `value` in a task. A worker unpacks it once, for all its tasks."""
    if not _is_remote(spark):
        broadcast = spark.sparkContext.broadcast(value)
        return lambda: broadcast.value
    packed = pickle.dumps(value)
    if len(packed) <= _MOST_BYTES_IN_PLAN:
        return functools.partial(_unpacked, packed)
    name = f"sparsefeed-{hashlib.sha256(packed).hexdigest()}"  # Spark refuses other bytes under one name
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(packed)
        spark.addArtifacts(str(Path(folder, name)), file=True)
    return functools.partial(_unpacked, name)


@functools.lru_cache(maxsize=2)
def _unpacked(packed: bytes | str) -> Any:
    """From its bytes, or from the name of their file."""
    from pyspark import SparkFiles  # which a client for Connect alone does not have

    return pickle.loads(Path(SparkFiles.get(packed)).read_bytes() if isinstance(packed, str) else packed)
