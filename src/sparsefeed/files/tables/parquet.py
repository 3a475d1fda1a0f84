"""Parquet, with the columns that a partitioned folder keeps in its paths."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from sparsefeed.columns.blocks import Cells
from sparsefeed.errors import ParseError
from sparsefeed.files.sources import Source
from sparsefeed.files.tables.block import BLOCK_BYTES, TableBlock, Wanted

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MAX_ROWS = 1 << 16


def count_rows(source: Source) -> int:
    with source.open() as stream, _reading(source), _random_access(stream, source) as file:
        return int(_open(file).metadata.num_rows)


def parquet_blocks(
    stream: Any, source: Source, wanted: Wanted, use_threads: bool
) -> Iterator[tuple[TableBlock, int]]:
    """Each block, and how many rows of the file have been passed. Its `share` is that of the wanted rows."""
    with _reading(source), _random_access(stream, source) as file:
        reader = _open(file)
        metadata, stored = reader.metadata, reader.schema_arrow.names
        partition = {name: value for name, value in _partition(source.name).items() if name not in stored}
        names = wanted.among([*stored, *partition], source.name)
        own = wanted.part(metadata.num_rows)
        leaves = [number for number, path in enumerate(reader.column_paths) if path[0] in names]
        position = 0
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            at, position = position, position + group.num_rows
            if max(at, own.start) >= min(position, own.stop):
                continue
            chunks = {leaf: group.column(leaf) for leaf in leaves}
            size = sum(chunk.total_uncompressed_size for chunk in chunks.values())
            rows = min(_MAX_ROWS, max(1, BLOCK_BYTES * group.num_rows // max(size, 1)))
            for batch in reader.iter_batches(rows, [number], leaves, use_threads):
                start, stop = max(at, own.start), min(at + len(batch), own.stop)
                if start < stop:
                    block = _block(batch.slice(start - at, stop - start), names, partition)
                    block.first_row, block.share = start, (stop - own.start) / len(own)
                    yield block, metadata.num_rows
                if (at := at + len(batch)) >= own.stop:
                    break
        if not own:
            yield TableBlock({name: [] for name in names}, 0), metadata.num_rows


def _block(batch: pa.RecordBatch, names: list[str], partition: dict[str, str]) -> TableBlock:
    columns: dict[str, Cells] = {
        name: pa.chunked_array([_repeated(partition[name], len(batch)) if name in partition else batch[name]])
        for name in names
    }
    return TableBlock(columns, len(batch))


def _partition(path: str) -> dict[str, str]:
    """Hive's `day=3/` folders. Their values stay text, as in a CSV: the path does not tell the type."""
    folders = (folder.partition("=") for folder in path.replace(os.sep, "/").split("/")[:-1])
    return {unquote(name): unquote(value) for name, equals, value in folders if equals}


def _repeated(value: str, rows: int) -> pa.Array:
    if value == _NULL_PARTITION:
        return pa.nulls(rows, pa.string())
    text = value.encode()
    offsets = np.arange(rows + 1, dtype=np.int32) * len(text)
    return pa.Array.from_buffers(pa.string(), rows, [None, pa.py_buffer(offsets), pa.py_buffer(text * rows)])


def _open(file: Any, **options: Any) -> Any:
    from pyarrow.parquet import ParquetFile

    return ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, **options).reader


def _random_access(stream: Any, source: Source) -> Any:
    if not stream.seekable():  # the index is at the end
        return pa.BufferReader(stream.read())
    return contextlib.nullcontext(stream)


@contextlib.contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        reason = f"this is not Parquet, or it is cut off or damaged ({str(error).strip()}); fetch it again"
        raise ParseError(reason, source=source.name) from None
