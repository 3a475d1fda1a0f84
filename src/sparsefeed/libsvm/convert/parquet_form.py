"""Parquet: a row for each row, with the entries as lists. What belongs to no row is in the metadata."""

import json
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import is_list, stored_numbers
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.arrow.unwrapping import list_items, plain
from sparsefeed.errors import ParseError, quoted
from sparsefeed.io.output import Output
from sparsefeed.io.parquet_output import write_parquet
from sparsefeed.io.spool import Spool
from sparsefeed.libsvm.convert.file_rows import CommentLines, FileRows, Part, Stored, Totals, id_lists
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.remedies import call
from sparsefeed.runtime.compile import Array
from sparsefeed.sparse.checks import row_of
from sparsefeed.sparse.container import Sparse
from sparsefeed.tables.parquet_footer import ParquetFile
from sparsefeed.tables.table_block import Wanted, missing_columns

CONTENTS = "Parquet file of LIBSVM data"

_COLUMNS = {"labels": "label", "weights": "weight", "qid": "qid", "fields": "fields", "comments": "comment"}
_ORDER = ("label", "weight", "qid", "fields", "indices", "values", "comment")
_METADATA = "sparsefeed"
_BATCH_ENTRIES = 1 << 18


def write(batches: Iterator[FileRows], output: Output, totals: Totals, spool: Spool) -> None:
    comment_lines: CommentLines = []

    def tables() -> Iterator[pa.Table]:
        for rows in batches:
            comment_lines.extend((rows.first_row + row, line) for row, line in rows.comment_lines)
            yield _as_table(rows)

    def metadata() -> dict[str, str]:
        widths = {"num_features": totals.num_features, "num_labels": totals.num_labels}
        return {_METADATA: json.dumps({**widths, "comment_lines": comment_lines})}

    write_parquet(tables(), output, metadata)


def _as_table(rows: FileRows) -> pa.Table:
    x = rows.data.features
    columns = {"indices": _lists(x.offsets, x.indices.astype(np.int64, copy=False))}
    if x.values is not None:
        columns["values"] = _lists(x.offsets, x.values)
    for name, part in rows.parts().items():
        if name == "fields":
            part = _lists(x.offsets, part)
        elif isinstance(part, Sparse):
            part = _lists(part.offsets, part.indices.astype(np.int64, copy=False))
        columns[_COLUMNS[name]] = arrow_numbers(part) if isinstance(part, np.ndarray) else part
    names = [name for name in _ORDER if name in columns]
    return pa.Table.from_arrays([columns[name] for name in names], names)


def _lists(offsets: Array, items: Array) -> pa.Array:
    return pa.ListArray.from_arrays(arrow_numbers(offsets.astype(np.int32)), arrow_numbers(items))


def read(stream: IO[bytes]) -> Stored:
    file = ParquetFile(pa.PythonFile(stream, "r"), 1 << 20)
    found = file.schema.names
    if "indices" not in found:
        raise missing_columns(["indices"], found, None, "; read tables " + call("Spec", "with a Spec"))
    facts = json.loads((file.metadata.metadata or {}).get(_METADATA.encode(), "{}"))
    if not isinstance(facts, dict):
        raise ValueError("its metadata is no JSON object")
    known = [name for name in found if name in _ORDER]
    if len(set(known)) < len(known):
        raise ValueError("two of its columns have one name")
    unknown = tuple(name for name in found if name not in _ORDER)
    rows = file.metadata.num_rows
    leaves = file.checked_leaves(file.columns(Wanted(known, ())))
    groups = list(range(len(file.group_rows)))
    entries = sum(max(chunk.num_values for chunk in file.chunks(group, leaves)) for group in groups)
    size = max(1, min(1 << 16, _BATCH_ENTRIES * rows // max(entries, 1)))
    nothing = pa.RecordBatch.from_pylist([], file.schema).select(known)
    batches = file.batches(size, groups, leaves) if rows else [nothing]
    data = (_as_data(batch, facts.get("num_features"), facts.get("num_labels")) for batch in batches)
    return Stored(rows, facts.get("comment_lines", []), unknown, data)


def _as_data(batch: pa.RecordBatch, num_features: int | None, num_labels: int | None) -> LibsvmData:
    columns = dict(zip(batch.schema.names, map(plain, batch.columns), strict=True))
    offsets, indices = _flat("indices", columns.pop("indices"))
    parts: dict[str, Part] = {}
    for name, column in columns.items():
        if name in ("values", "fields"):
            others, parts[name] = _flat(name, column)
            if (others != offsets).any():
                row = int(np.argmax(others != offsets)) - 1
                raise ParseError("this list and the indices differ in length", row=row, column=name)
        elif name == "label" and is_list(column.type):
            parts[name] = id_lists(*_flat(name, column), None, num_labels)
        elif name == "comment" or (name == "label" and "string" in str(column.type)):
            parts[name] = column.cast(pa.large_string())
        else:
            parts[name] = _numbers(name, column)
    features = id_lists(offsets, indices, parts.get("values"), num_features)
    return LibsvmData(features, **{part: parts[name] for part, name in _COLUMNS.items() if name in parts})


def _flat(name: str, lists: pa.Array) -> tuple[Array, Array]:
    if not is_list(lists.type):
        raise ParseError(f"the column must hold lists, not {lists.type}", column=name)
    offsets, items = list_items(lists)
    return offsets, _numbers(name, items, offsets)


def _numbers(name: str, column: pa.Array, offsets: Array | None = None) -> Array:
    column = column.cast(pa.int8()) if pa.types.is_boolean(column.type) else column
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        raise ParseError(f"the column must hold numbers, not {quoted(str(column.type))}", column=name)
    if column.null_count:
        at = column.is_null().index(True).as_py()
        row = at if offsets is None else row_of(offsets, at)
        raise ParseError("a number is missing; fill it in, or leave the row out", row=row, column=name)
    return stored_numbers(column)
