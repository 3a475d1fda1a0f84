"""Parquet: a row for each row, with the entries as lists. What belongs to no row is in the metadata."""

import json
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparsefeed.arrow.buffers import stored_numbers
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.errors import ParseError, quoted
from sparsefeed.io.output import Output
from sparsefeed.io.parquet_output import parquet_output
from sparsefeed.io.progress import Report
from sparsefeed.io.sources import Source
from sparsefeed.io.spool import Spool
from sparsefeed.libsvm.convert.file_rows import FileRows, Totals, check_comment_lines, id_lists, lines_among
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.runtime.compile import Array
from sparsefeed.sparse.checks import row_of
from sparsefeed.sparse.container import Sparse
from sparsefeed.tables.table_block import missing_columns

_COLUMNS = {"labels": "label", "weights": "weight", "qid": "qid", "fields": "fields", "comments": "comment"}
_ORDER = ("label", "weight", "qid", "fields", "indices", "values", "comment")
_METADATA = "sparsefeed"
_BATCH_ENTRIES = 1 << 18


def write(batches: Iterator[FileRows], output: Output, totals: Totals, spool: Spool) -> None:
    comment_lines: list[tuple[int, str]] = []
    with parquet_output(output) as file:
        for rows in batches:
            comment_lines += [(rows.first_row + row, line) for row, line in rows.comment_lines]
            file.add(_as_table(rows))
        facts = {"num_features": totals.num_features, "num_labels": totals.num_labels}
        file.metadata[_METADATA] = json.dumps({**facts, "comment_lines": comment_lines})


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


def read(source: Source, report: Report) -> Generator[FileRows, None, None]:
    with Spool() as spool:
        stream = spool.seekable(source)
        try:
            file = pq.ParquetFile(
                stream, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
            )
            yield from _batches(file, report)
        except ParseError as error:
            error.source = source.name
            raise
        except (ValueError, TypeError, AttributeError, OSError, pa.ArrowException) as error:
            if getattr(error, "errno", None):
                raise
            reason = f"this is no whole Parquet file of LIBSVM data ({str(error).strip()})"
            raise ParseError(reason, source=source.name) from None


def _batches(file: pq.ParquetFile, report: Report) -> Iterator[FileRows]:
    found, total = file.schema_arrow.names, file.metadata.num_rows
    if "indices" not in found:
        raise missing_columns(["indices"], found, None, "; read tables with a Spec")
    facts = json.loads((file.metadata.metadata or {}).get(_METADATA.encode(), "{}"))
    comment_lines = check_comment_lines(facts.get("comment_lines", []))
    known, unknown = [n for n in found if n in _ORDER], tuple(n for n in found if n not in _ORDER)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    entries = sum(max(group.column(i).num_values for i in range(group.num_columns)) for group in groups)
    size, done = max(1, min(1 << 16, _BATCH_ENTRIES * total // max(entries, 1))), 0
    nothing = pa.RecordBatch.from_pylist([], file.schema_arrow)
    for batch in file.iter_batches(size, columns=known, use_threads=False) if total else [nothing]:
        try:
            data = _as_data({name: batch[name] for name in known}, facts)
        except ParseError as error:
            error.row = None if error.row is None else error.row + done
            raise
        lines = lines_among(comment_lines, done, None if done + len(data) == total else done + len(data))
        yield FileRows(data, comment_lines=lines, unknown=unknown)
        done += len(data)
        report(done, total)


def _as_data(columns: dict[str, pa.Array], facts: dict[str, Any]) -> LibsvmData:
    offsets, indices = _flat("indices", columns.pop("indices"))
    parts: dict[str, Any] = {}
    for name, column in columns.items():
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        if name in ("values", "fields"):
            others, parts[name] = _flat(name, column)
            if (others != offsets).any():
                row = int(np.argmax(others != offsets)) - 1
                raise ParseError("this list and the indices differ in length", row=row, column=name)
        elif name == "label" and hasattr(column.type, "value_field"):
            parts[name] = id_lists(*_flat(name, column), None, facts.get("num_labels"))
        elif name == "comment" or (name == "label" and "string" in str(column.type)):
            parts[name] = column.cast(pa.large_string())
        else:
            parts[name] = _numbers(name, column)
    features = id_lists(offsets, indices, parts.get("values"), facts.get("num_features"))
    return LibsvmData(features, **{part: parts[name] for part, name in _COLUMNS.items() if name in parts})


def _flat(name: str, lists: pa.Array) -> tuple[Array, Array]:
    """A null list is an empty one."""
    if not hasattr(lists.type, "value_field"):
        raise ParseError(f"the column must hold lists, not {lists.type}", column=name)
    lengths = lists.value_lengths()
    lengths = stored_numbers(lengths.fill_null(0) if lengths.null_count else lengths)
    offsets = np.append(0, lengths.cumsum(dtype=np.int64))
    return offsets, _numbers(name, lists.flatten(), offsets)


def _numbers(name: str, column: pa.Array, offsets: Array | None = None) -> Array:
    column = column.cast(pa.int8()) if pa.types.is_boolean(column.type) else column
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        raise ParseError(f"the column must hold numbers, not {quoted(str(column.type))}", column=name)
    if column.null_count:
        at = column.is_null().index(True).as_py()
        row = at if offsets is None else row_of(offsets, at)
        raise ParseError("a number is missing; fill it in, or leave the row out", row=row, column=name)
    return stored_numbers(column)
