"""Queries and Arrow streams: tables whose rows arrive a few at a time, in an order that may not repeat."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.arrow.unwrapping import plain, without_views
from sparsefeed.columns.cells.containers import is_from
from sparsefeed.io.splits import WHOLE, Portion
from sparsefeed.runtime.compile import Array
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
    return hasattr(source, "__arrow_c_stream__")


def stream_blocks(source: Table, wanted: Wanted, portion: Portion) -> Iterator[TableBlock]:
    """At least one."""
    tables = _tables(source, wanted)
    first_row = 0
    if portion == WHOLE:
        for table in tables:
            yield _StreamBlock(table, first_row)
            first_row += len(table)
        return
    from sparsefeed.tables.stream_shards import own_rows

    for table, own in own_rows(tables, portion, wanted.group):
        yield _StreamBlock(table, first_row, own)
        first_row += len(table)


class _StreamBlock(TableBlock):
    """A table's rows, or only those with the numbers `own`."""

    share = 0.0

    def __init__(self, table: pa.Table, first_row: int, own: Array | None = None) -> None:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        if own is not None:
            columns = {name: _taken(column, own) for name, column in columns.items()}
        super().__init__(columns, len(table if own is None else own))
        self.first_row = first_row
        self.kept = own

    def locate(self, row: int) -> tuple[str | None, int | None, int]:
        return super().locate(row if self.kept is None else int(self.kept[row]))


def _taken(column: pa.ChunkedArray, rows: Array) -> pa.ChunkedArray:
    chunks = []
    start = 0
    for chunk in column.chunks:
        low, high = rows.searchsorted([start, start + len(chunk)])
        cells = plain(chunk) if isinstance(chunk, pa.RunEndEncodedArray) else chunk
        chunks.append(without_views(cells).take(arrow_numbers(rows[low:high] - start)))
        start += len(chunk)
    return pa.chunked_array(chunks) if chunks else column


def _tables(source: Table, wanted: Wanted) -> Iterator[pa.Table]:
    """The wanted columns, with small batches joined. The last table may be empty."""
    gave_rows = id(source) in _GAVE_ROWS
    if gave_rows and hasattr(source, "read_next_batch"):  # it would go on where the last pass stopped
        raise ValueError(_USED_UP)
    stream = _reader(source, wanted)
    names = wanted.among(stream.schema.names)
    schema = pa.schema([stream.schema.field(name) for name in names])
    waiting = []
    rows = 0
    size = 0
    is_empty = True
    for batch in _batches(stream, names):
        if is_empty:
            is_empty = False
            with contextlib.suppress(TypeError):  # some libraries' objects take no weak reference
                _GAVE_ROWS[id(source)] = source
        waiting.append(batch)
        rows += len(batch)
        size += _size(batch)
        if rows >= STREAM_ROWS or size >= _STREAM_BYTES:
            yield pa.Table.from_batches(waiting, schema)
            waiting = []
            rows = 0
            size = 0
    if is_empty and gave_rows:  # a query or a wrapper around a stream
        raise ValueError(_USED_UP)
    yield pa.Table.from_batches(waiting, schema)


def _batches(stream: pa.RecordBatchReader, names: list[str]) -> Iterator[pa.RecordBatch]:
    for whole in stream:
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
        source = source.select(wanted.among(source.collect_schema().names()))
        source = source.collect_batches() if hasattr(source, "collect_batches") else source.collect()
    elif is_from(source, "duckdb", "DuckDBPyRelation"):
        escaped = (name.replace('"', '""') for name in wanted.among(source.columns))
        source = source.select(", ".join(f'"{name}"' for name in escaped))
    elif is_from(source, "pyarrow.dataset", "Dataset"):
        source = source.scanner(columns=wanted.among(source.schema.names)).to_reader()
    elif is_from(source, "pyarrow.dataset", "Scanner"):
        source = source.to_reader()
    return source if isinstance(source, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(source)
