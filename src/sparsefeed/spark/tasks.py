"""How a frame's columns reach a function on the executors, and what that function may use there."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import StructType

from sparsefeed.arguments import check_choice
from sparsefeed.errors import BadType, ParseError
from sparsefeed.spec.spec import Spec
from sparsefeed.tables.any_table import read_table
from sparsefeed.tables.table_block import TableBlock, Wanted

Batches = Iterator[pa.RecordBatch]


def check_on_error(on_error: str) -> str:
    return check_choice("on_error", on_error, ("raise", "skip"))


def check_arguments(spec: object, frame: object, on_error: str) -> None:
    if not isinstance(spec, Spec):
        raise BadType(f"spec must be a Spec, got {type(spec).__name__}; Spec.load reads a saved one")
    if not isinstance(frame, DataFrame):
        raise BadType(
            f"frame must be a Spark DataFrame, got {type(frame).__module__.partition('.')[0]}."
            f"{type(frame).__name__}; other tables go to the spec's own fit and transform"
        )
    check_on_error(on_error)


class Columns:
    """Those of a frame that a spec reads. No others are sent to Python, or read from Parquet."""

    def __init__(self, frame: DataFrame, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        self.names = Wanted(required, optional).among(frame.columns)
        self.schema = StructType([frame.schema[name] for name in self.names])
        # By position, since `mapInArrow` takes a dot in a name for a struct's field.
        numbered = frame.toDF(*(f"_{number}" for number in range(len(frame.columns))))
        self._frame = numbered.select([f"_{frame.columns.index(name)}" for name in self.names])

    def no_rows(self) -> pa.Table:
        """An empty table of their types, on which the driver tries a spec before any job starts."""
        nulls = [functions.lit(None).cast(field.dataType) for field in self.schema]
        return self._frame.sparkSession.range(0).select(nulls).toArrow().rename_columns(self.names)

    def map(
        self, work: Callable[[Spec, Batches], Batches], spec: Spec, schema: StructType | str
    ) -> DataFrame:
        """`work` on each partition that has rows. A worker unpacks the spec once, for all its tasks."""
        shared = self._frame.sparkSession.sparkContext.broadcast(spec)
        names = self.names  # the task must not take the frame along

        def task(batches: Batches) -> Batches:
            named = (batch.rename_columns(names) for batch in batches)
            first = next(named, None)
            try:
                if first is not None:
                    yield from work(shared.value, itertools.chain([first], named))
            except ParseError as error:
                raise in_partition(error) from None

        return self._frame.mapInArrow(task, schema)


def as_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[TableBlock]:
    """A task's batches as they arrive, so that Spark can take results while it sends more."""
    rows = 0
    for batch in batches:
        for block in read_table(batch, None):
            block.first_row = rows
            block.share = 0
            rows += len(block)
            yield block


def in_partition(error: ParseError) -> ParseError:
    """A frame's rows have no numbers, so an error counts them within the task's partition."""
    error.source = f"partition {partition()}"
    return error


def partition() -> int:
    return _context().partitionId()


def cores() -> int:
    """Those that Spark gave this task: `spark.task.cpus`."""
    return _context().cpus()


def _context() -> TaskContext:
    context = TaskContext.get()
    assert context is not None
    return context
