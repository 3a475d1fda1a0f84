"""A spec's features for each row of a frame."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from sparsefeed.arguments import check_text
from sparsefeed.errors import Skipped
from sparsefeed.spark.mllib_vectors import as_vectors, vector_field
from sparsefeed.spark.sessions import collected
from sparsefeed.spark.skip_counts import REPORTS, partition_report, total, unpacked, with_counter
from sparsefeed.spark.tasks import Batches, Columns, as_blocks, check_arguments, cores
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.passes import good_rows
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.spec import Spec


def transform(
    spec: Spec, frame: DataFrame, *, vector: str | None = None, on_error: str = "raise"
) -> DataFrame:
    """The label, weight and group, the kept columns and the features, as `Batch.to_arrow` has them.

    `vector` names one column of MLlib vectors to take the features' place, laid out as by
    `Batch.to_scipy`. The result is lazy, and takes one pass and no shuffle.

    >>> spec = sf.Spec({"city": sf.Vocabulary(["oslo", "lima"]), "age": sf.Numeric()}, label="y")
    >>> frame = spark.createDataFrame([("lima", 31, 1)], ["city", "age", "y"])
    >>> sparsefeed.spark.transform(spec, frame).collect()
    [Row(y=1.0, city=[1], age=31.0)]
    >>> sparsefeed.spark.transform(spec, frame, vector="features").collect()
    [Row(y=1.0, features=SparseVector(4, {1: 1.0, 3: 31.0}))]
    """
    check_arguments(spec, frame, on_error)
    vector = None if vector is None else check_text("vector", vector)
    plan = Plan.of(spec)
    columns = Columns(frame, plan.required, plan.optional)

    def work(spec: Spec, batches: Batches) -> Batches:
        plan = Plan.of(spec)
        tables = plan.run(
            lambda rows: _as_table(plan.batch(rows), vector), as_blocks(batches), on_error, cores()
        )
        for outcome in tables:
            yield from outcome.result.to_batches()

    def count_skipped() -> Skipped:
        return total(unpacked(collected(columns.map(_report, spec, REPORTS))["report"]))

    return with_counter(columns.map(work, spec, _schema(spec, columns, vector)), on_error, count_skipped)


def _report(spec: Spec, batches: Batches) -> Batches:
    plan = Plan.of(spec)
    skipped = Skipped()
    good = good_rows(plan.run(plan.batch, as_blocks(batches), "skip", cores()), skipped)
    yield partition_report(good, skipped).as_row()


def _as_table(batch: Batch, vector: str | None) -> pa.Table:
    if vector is None:
        return batch.to_arrow()
    return batch.beside({vector: as_vectors(batch.to_sparse(threads=1))})


def _schema(spec: Spec, columns: Columns, vector: str | None) -> StructType:
    """That of the result for no rows. Kept columns keep Spark's own types, which say more than Arrow's."""
    vectors = [] if vector is None else [vector_field(vector, sum(map(spec.width, spec.features)))]
    table = _as_table(spec.transform(columns.no_rows()), vector)
    features = vectors or [StructField(name, from_arrow_type(table[name].type)) for name in spec.features]
    names = table.column_names[: -len(features)]
    targets = len(names) - len(spec.keep)
    fields = [StructField(name, from_arrow_type(table[name].type)) for name in names[:targets]]
    for name, column in zip(names[targets:], spec.keep, strict=True):
        kept = columns.schema[column]
        fields.append(StructField(name, kept.dataType, metadata=kept.metadata))
    return StructType([*fields, *features])
