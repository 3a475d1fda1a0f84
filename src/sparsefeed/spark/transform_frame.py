"""A spec's features for each row of a frame."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from sparsefeed.arguments import check_text
from sparsefeed.spark.mllib_vectors import as_vectors, vector_field
from sparsefeed.spark.skip_counts import REPORTS, Report, surveyed, total, unpacked, with_counter
from sparsefeed.spark.tasks import Batches, Columns, check_arguments, partition, pieces
from sparsefeed.spec.batch import Batch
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
    columns = Columns(frame, spec._plan.required, spec._plan.optional)

    def work(spec: Spec, batches: Batches) -> Batches:
        for piece in pieces(lambda rows: _as_table(spec._plan.batch(rows), vector), batches, on_error):
            yield from piece.result.to_batches()

    def survey(spec: Spec, batches: Batches) -> Batches:
        report = Report(partition())
        for _ in surveyed(spec, batches, report):
            pass
        yield report.as_row()

    result = columns.map(work, spec, _schema(spec, columns, vector))
    return with_counter(
        result, on_error, lambda: total(unpacked(columns.map(survey, spec, REPORTS).toArrow()["report"]))
    )


def _as_table(batch: Batch, vector: str | None) -> pa.Table:
    if vector is not None:
        batch.features = {vector: as_vectors(batch.to_sparse(threads=1))}
    return batch.to_arrow()


def _schema(spec: Spec, columns: Columns, vector: str | None) -> StructType:
    """That of the result for no rows. Kept columns keep Spark's own types, which say more than Arrow's."""
    width = sum(map(spec.width, spec.features))
    features = [] if vector is None else [vector_field(vector, width)]
    table = _as_table(spec.transform(columns.no_rows()), vector)
    features = features or [StructField(name, from_arrow_type(table[name].type)) for name in spec.features]
    names = table.column_names[: -len(features)]
    targets = [
        StructField(name, from_arrow_type(table[name].type)) for name in names[: len(names) - len(spec.keep)]
    ]
    kept = [
        StructField(name, columns.schema[column].dataType, metadata=columns.schema[column].metadata)
        for name, column in zip(names[len(targets) :], spec.keep, strict=True)
    ]
    return StructType([*targets, *kept, *features])
