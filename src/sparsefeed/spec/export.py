"""Writes a spec's batches as Parquet, LIBSVM, libffm or `.npz`."""

import contextlib
import json
from collections.abc import Iterator
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.errors import ParseError
from sparsefeed.io.output import open_output
from sparsefeed.io.parquet_output import parquet_output
from sparsefeed.io.spool import Spool
from sparsefeed.libsvm.convert.any_form import form_module
from sparsefeed.libsvm.convert.file_rows import FileRows, Totals
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.spec import Spec

_BATCH_ROWS = 16384


def export(spec: Spec, source: Any, target: Any, to: str, index_base: int, **scanning: Any) -> dict[str, int]:
    """Parquet has a column for each feature. The other forms have the features side by side."""
    widths = [spec.width(name) for name in spec.features]
    totals, counts = Totals(), {"rows": 0, "skipped": 0, "num_features": sum(widths)}

    def batches(scan: Iterator[Batch]) -> Iterator[Batch]:
        for batch in scan:
            counts["rows"] += len(batch)
            counts["skipped"] += batch.skipped.count
            yield batch
        if not counts["rows"]:
            yield _no_rows(spec)

    def side_by_side(batch: Batch) -> FileRows:
        x = batch.to_sparse(threads=scanning.get("threads"))
        fields = np.cumsum(widths).searchsorted(x.indices, "right") if to == "ffm" else None
        rows = FileRows(
            LibsvmData(x, batch.labels, batch.qid, batch.weights, fields, _kept(batch)), totals.rows
        )
        totals.add(rows)
        return rows

    with (
        contextlib.closing(spec.scan(source, _BATCH_ROWS, **scanning)) as scan,
        open_output(target) as output,
        Spool(target) as spool,
    ):
        if to == "parquet":
            with parquet_output(output) as file:
                for table in _alike(batch.to_arrow() for batch in batches(scan)):
                    file.add(table)
        else:
            options = {} if to == "npz" else {"index_base": index_base, "threads": scanning.get("threads")}
            form = form_module("npz" if to == "npz" else "libsvm")
            form.write(map(side_by_side, batches(scan)), output, totals, spool, **options)
    return counts


def _no_rows(spec: Spec) -> Batch:
    return Plan.of(spec).no_rows()


def _kept(batch: Batch) -> pa.Array | None:
    """The kept columns as each row's comment, in JSON."""
    if not batch.kept:
        return None
    template = "{" + ", ".join(json.dumps(name).replace("%", "%%") + ": %s" for name in batch.kept) + "}"
    rows = zip(*map(_json_cells, batch.kept.values()), strict=True)
    return pa.array(list(map(template.__mod__, rows)), pa.large_string())


def _json_cells(column: pa.Array) -> list[str]:
    cells = column.to_pylist()
    if set(map(type, cells)) <= {str, int, float, bool, NoneType}:  # all at once is far quicker
        return json.dumps(cells, separators=("\n", ""))[1:-1].splitlines()
    return list(map(json.JSONEncoder(default=str).encode, cells))


def _alike(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """A kept column's type may change along the input, as in JSON Lines, but not along a Parquet file."""
    schema = None
    for table in tables:
        if schema is None:
            schema = pa.schema(
                f.with_type(pa.large_string()) if f.type == pa.null() else f for f in table.schema
            )
        try:
            yield table if table.schema == schema else table.cast(schema)
        except pa.ArrowException as error:
            raise ParseError(
                f"a kept column changes its type ({error}); give it one type throughout"
            ) from None
