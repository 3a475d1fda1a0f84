"""How a frame's columns reach a function on the executors, and what that function may use there."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructField, StructType

from sparsefeed.arguments import check_choice
from sparsefeed.errors import BadType, ParseError
from sparsefeed.spark.sessions import collected, is_spark, shipped
from sparsefeed.spec.spec import Spec
from sparsefeed.tables.any_table import read_table
from sparsefeed.tables.nested import first_step, holders, steps
from sparsefeed.tables.table_block import TableBlock, Wanted

Batches = Iterator[pa.RecordBatch]


def check_on_error(on_error: str) -> str:
    return check_choice("on_error", on_error, ("raise", "skip"))


def check_arguments(spec: object, frame: object, on_error: str) -> None:
    if not isinstance(spec, Spec):
        raise BadType(f"spec must be a Spec, got {type(spec).__name__}; Spec.load reads a saved one")
    if not is_spark(frame, DataFrame):
        raise BadType(
            f"frame must be a Spark DataFrame, got {type(frame).__module__.partition('.')[0]}."
            f"{type(frame).__name__}; other tables go to the spec's own fit and transform"
        )
    check_on_error(on_error)


class Columns:
    """Those of a frame that a spec reads. No others are sent to Python, or read from Parquet."""

    def __init__(self, frame: DataFrame, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        wanted = Wanted(required, optional)
        holders(wanted, frame.columns)  # which refuses a name that two columns have
        # By position, since Spark takes a dot in a name for a struct's field.
        numbered = frame.toDF(*(f"_{number}" for number in range(len(frame.columns))))
        own = {
            field.name: (numbered[f"_{number}"], field.dataType) for number, field in enumerate(frame.schema)
        }
        found = {name: column for name, (column, _) in own.items()}
        for name in *required, *optional:
            step = first_step(name, own)
            if step and (field := _field(*own[step[0]], step[1])) is not None:
                found[name] = field
        self.names = wanted.among(list(found))
        self._frame = numbered.select([found[name].alias(f"_{n}") for n, name in enumerate(self.names)])
        fields = zip(self.names, self._frame.schema, strict=True)
        self.schema = StructType(
            [StructField(name, f.dataType, f.nullable, f.metadata) for name, f in fields]
        )

    def no_rows(self) -> pa.Table:
        """An empty table of their types, on which the driver tries a spec before any job starts."""
        nulls = [functions.lit(None).cast(field.dataType) for field in self.schema]
        return collected(self._frame.sparkSession.range(0).select(nulls)).rename_columns(self.names)

    def map(
        self, work: Callable[[Spec, Batches], Batches], spec: Spec, schema: StructType | str
    ) -> DataFrame:
        """`work` on each partition that has rows."""
        own_spec = shipped(self._frame.sparkSession, spec)
        names = self.names  # the task must not take the frame along

        def task(batches: Batches) -> Batches:
            named = (batch.rename_columns(names) for batch in batches)
            first = next(named, None)
            try:
                if first is not None:
                    yield from work(own_spec(), itertools.chain([first], named))
            except ParseError as error:
                raise in_partition(error) from None

        return self._frame.mapInArrow(task, schema)


def _field(column: Column, kind: DataType, path: str | None) -> Column | None:
    """As in `tables.nested`, but by Spark, which then reads only that leaf."""
    if path is None:
        return column
    if isinstance(kind, MapType) and isinstance(kind.keyType, StringType):
        inner = (_field(column[key], kind.valueType, rest) for key, rest in steps(path))
        return next((field for field in inner if field is not None), column[path])
    items = kind.elementType if isinstance(kind, ArrayType) else kind
    if not isinstance(items, StructType) or not (step := first_step(path, items.names)):
        return None
    inner_kind = items[step[0]].dataType
    return _field(column[step[0]], inner_kind if items is kind else ArrayType(inner_kind), step[1])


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
