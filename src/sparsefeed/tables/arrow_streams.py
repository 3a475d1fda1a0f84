"""Queries, Arrow streams and functions: rows that come a few at a time, in an order that may not repeat."""

import contextlib
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.containers import is_from
from sparsefeed.tables.nested import holders, wanted_columns
from sparsefeed.tables.table_block import TableBlock, Wanted

STREAM_ROWS = 1 << 16
_STREAM_BYTES = 32 << 20

Table: TypeAlias = Any  # a table or a stream of any library, none of which is imported just to ask

# By `id`, since Arrow's streams do not tell whether they have been read, and queries have no hash.
_GAVE_ROWS: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
_USED_UP = (
    "source is a stream that has been read already, and gives its rows only once; make a new one for each "
    "pass, or pass a table, a query or files"
)


def is_frame(source: object) -> bool:
    """A table that has all its rows at hand."""
    if isinstance(source, pa.Table | pa.RecordBatch):
        return True
    if isinstance(source, np.ndarray):
        return bool(source.dtype.names)
    return is_from(source, "polars", "DataFrame") or is_from(source, "pandas", "DataFrame")


def is_stream(source: object) -> bool:
    if is_from(source, "polars", "LazyFrame") or is_from(source, "pyarrow.dataset", "Dataset", "Scanner"):
        return True
    if is_frame(source) or is_from(source, "pandas", "Series"):
        return False
    return hasattr(source, "__arrow_c_stream__") or callable(source)


def stream_blocks(source: Table, wanted: Wanted) -> Iterator[TableBlock]:
    """At least one."""
    for table in _tables(source, wanted):
        yield TableBlock(wanted_columns(wanted, table.column_names, table.column), len(table))


def note_rows(source: object) -> None:
    """Remember that this stream has given rows."""
    with contextlib.suppress(TypeError):  # some libraries' objects take no weak reference
        _GAVE_ROWS[id(source)] = source


def refuse_used_up(source: object) -> None:
    if id(source) in _GAVE_ROWS:
        raise ValueError(_USED_UP)


def _tables(source: Table, wanted: Wanted) -> Iterator[pa.Table]:
    if hasattr(source, "read_next_batch"):  # it would go on where the last pass stopped
        refuse_used_up(source)
    stream = _reader(source, wanted)

    def batches() -> Iterator[pa.RecordBatch]:
        is_empty = True
        for batch in filter(len, stream):
            is_empty = False
            note_rows(source)
            yield batch
        if is_empty:
            refuse_used_up(source)  # a query or a wrapper around a stream

    return joined_batches(batches(), stream.schema, holders(wanted, stream.schema.names))


def joined_batches(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, names: list[str]
) -> Iterator[pa.Table]:
    """These columns, with large batches cut and small ones joined. The last table may be empty."""
    schema = pa.schema([schema.field(name) for name in names])
    waiting = []
    rows = 0
    size = 0
    for batch in _short_batches(batches, names):
        waiting.append(batch)
        rows += len(batch)
        size += _size(batch)
        if rows >= STREAM_ROWS or size >= _STREAM_BYTES:
            yield pa.Table.from_batches(waiting, schema)
            waiting = []
            rows = 0
            size = 0
    yield pa.Table.from_batches(waiting, schema)


def _short_batches(batches: Iterable[pa.RecordBatch], names: list[str]) -> Iterator[pa.RecordBatch]:
    for whole in batches:
        batch = whole.select(names)
        for start in range(0, len(batch), STREAM_ROWS):
            yield batch.slice(start, STREAM_ROWS)


def _size(batch: pa.RecordBatch) -> int:
    """Of the slice, if Arrow can tell. Else of all that it keeps alive."""
    try:
        return int(batch.nbytes)
    except pa.ArrowTypeError:
        return int(batch.get_total_buffer_size())


def _reader(source: Table, wanted: Wanted) -> pa.RecordBatchReader:
    """A query computes only the wanted columns."""
    if is_from(source, "polars", "LazyFrame"):
        source = source.select(holders(wanted, source.collect_schema().names()))
        source = source.collect_batches() if hasattr(source, "collect_batches") else source.collect()
    elif is_from(source, "duckdb", "DuckDBPyRelation"):
        escaped = (name.replace('"', '""') for name in holders(wanted, source.columns))
        source = source.select(", ".join(f'"{name}"' for name in escaped))
    elif is_from(source, "pyarrow.dataset", "Dataset"):
        source = source.scanner(columns=holders(wanted, source.schema.names)).to_reader()
    elif is_from(source, "pyarrow.dataset", "Scanner"):
        source = source.to_reader()
    return source if isinstance(source, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(source)
