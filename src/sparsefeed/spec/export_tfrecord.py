"""Writes a spec's batches as TFRecord, with a feature of the `tf.train.Example` for each of the spec's."""

from collections.abc import Iterator

import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.io.output import Output
from sparsefeed.runtime.compile import Array
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.export import Job
from sparsefeed.spec.outputs import Ids, WeightedIds, as_weights
from sparsefeed.tables.table_block import TableBlock
from sparsefeed.tables.tfrecord_writer import write_blocks


def write(batches: Iterator[Batch], output: Output, job: Job) -> None:
    write_blocks(map(_block, batches), output, job.threads)


def _block(batch: Batch) -> TableBlock:
    features = {}
    for name in batch.features:
        features[name], weights = _lists(batch, name)
        if weights is not None:
            if f"{name}_weights" in batch.features:
                raise ValueError(f"the weights of {name!r} need the name of another feature; rename that")
            features[f"{name}_weights"] = weights
    table = batch.beside(features)
    return TableBlock(dict(zip(table.column_names, table.columns, strict=True)), len(batch))


def _lists(batch: Batch, name: str) -> tuple[pa.Array, pa.Array | None]:
    """A feature's items, and their weights if it has any. Only ids vary in number."""
    output = batch.outputs[name]
    if isinstance(output, WeightedIds):
        return as_weights(batch[name]).to_arrow().flatten()
    if isinstance(output, Ids):
        return output.to_arrow(batch[name]), None
    items, weights = output.to_padded(batch[name], None, 0, "right")
    return _rows(items), None if weights is None else _rows(weights)


def _rows(grid: Array) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(arrow_numbers(grid.ravel()), grid.shape[1])
