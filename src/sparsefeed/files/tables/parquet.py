"""Parquet, with the columns that a partitioned folder keeps in its paths."""

import contextlib
import functools
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from sparsefeed.columns.blocks import Cells
from sparsefeed.errors import ParseError
from sparsefeed.files.locations import is_url
from sparsefeed.files.sources import Source
from sparsefeed.files.tables.block import BLOCK_BYTES, DeferredBlock, TableBlock, Wanted

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MAX_ROWS = 1 << 16
_CODE_BYTES = 3  # for each row, with its share of the dictionary; a text stored as it is takes at least 4


def count_rows(source: Source) -> int:
    with source.open() as stream, _reading(source):
        return int(_open(_random_access(stream, source)).metadata.num_rows)


def parquet_blocks(stream: Any, source: Source, wanted: Wanted) -> Iterator[tuple[TableBlock, int]]:
    """Each block, and the file's number of rows. A block's `share` is that of the wanted rows."""
    with _reading(source):
        file = _random_access(stream, source)
        reader = _open(file)
        metadata, stored, paths = reader.metadata, reader.schema_arrow.names, reader.column_paths
    partition = {name: value for name, value in _partition(source.name).items() if name not in stored}
    names = wanted.among([*stored, *partition], source.name)
    own, leaves = wanted.part(metadata.num_rows), defaultdict(list)
    for leaf, path in enumerate(paths):
        leaves[path[0]].append(leaf)

    end = 0
    coded: list[int] = []
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        begin, end = end, end + group.num_rows
        if not (rows := range(max(begin, own.start), min(end, own.stop))):
            continue
        chunks = {leaf: group.column(leaf) for name in names for leaf in leaves[name]}
        size = sum(chunk.total_uncompressed_size for chunk in chunks.values())
        step = min(_MAX_ROWS, max(1, BLOCK_BYTES * group.num_rows // max(size, 1)))
        if coded != (
            coded := [leaf for leaf in chunks if len(paths[leaf]) == 1 and _has_few_texts(chunks[leaf])]
        ):
            reader = _open(file, metadata=metadata, read_dictionary=coded)
        columns: dict[str, Callable[[int, int], Cells]] = {
            name: functools.partial(_repeated, partition[name])
            if name in partition
            else _Column(reader.iter_batches(step, [number], leaves[name], False), begin, rows.start)
            for name in names
        }
        for start in range(begin + (rows.start - begin) // step * step, rows.stop, step):
            start, stop = max(start, rows.start), min(start + step, rows.stop)
            decode = functools.partial(_decode, columns, start, stop, source)
            # A stream is closed when the next file is opened, so its blocks cannot wait.
            block = (
                TableBlock(decode(), stop - start)
                if file is stream
                else DeferredBlock(decode, names, stop - start)
            )
            block.first_row, block.share = start, (stop - own.start) / len(own)
            yield block, metadata.num_rows
    if not own:
        yield TableBlock({name: [] for name in names}, 0), metadata.num_rows


class _Column:
    """A column of one row group. It is decoded front to back, by whichever thread needs the next rows.

    Threads with neighbouring blocks so follow each other through the columns. That beats Arrow's own
    threads, which wait for the slowest column of each batch, and it keeps to the caller's thread count.
    """

    def __init__(self, batches: Iterator[pa.RecordBatch], position: int, first: int) -> None:
        self.batches, self.position, self.first = batches, position, first
        self.ready: list[tuple[int, pa.Array]] = []  # decoded and not yet taken, with the first row's number
        self.lock = threading.Lock()

    def __call__(self, start: int, stop: int) -> pa.ChunkedArray:
        """Take these rows. Blocks may come in any order, and Arrow may cut its batches anywhere."""
        with self.lock:
            while self.position < stop:
                if (batch := next(self.batches, None)) is None:
                    raise pa.ArrowInvalid("a column ends early")
                cells, at = batch.column(0), self.position
                self.position += len(cells)
                if self.position > self.first:
                    self.ready.append((max(at, self.first), cells[max(0, self.first - at) :]))
            taken, left = [], []
            for at, cells in self.ready:
                low, high = (min(max(row - at, 0), len(cells)) for row in (start, stop))
                taken += [cells[low:high]] if low < high else []
                left += [(at, cells[:low])] if low else []
                left += [(at + high, cells[high:])] if high < len(cells) else []
            self.ready = left
        return pa.chunked_array(taken)


def _decode(
    columns: dict[str, Callable[[int, int], Cells]], start: int, stop: int, source: Source
) -> dict[str, Cells]:
    with _reading(source):
        return {name: take(start, stop) for name, take in columns.items()}


def _has_few_texts(chunk: Any) -> bool:
    """Whether to keep a column's dictionary. Arrow builds one for values stored without, which is slow."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return False
    return bool(chunk.total_uncompressed_size < _CODE_BYTES * chunk.num_values)


def _partition(path: str) -> dict[str, str]:
    """Hive's `day=3/` folders. Their values stay text, as in a CSV: the path does not tell the type."""
    folders = (folder.partition("=") for folder in path.replace(os.sep, "/").split("/")[:-1])
    return {unquote(name): unquote(value) for name, equals, value in folders if equals}


def _repeated(value: str, start: int, stop: int) -> pa.ChunkedArray:
    rows, text = stop - start, value.encode()
    if value == _NULL_PARTITION:
        return pa.chunked_array([pa.nulls(rows, pa.string())])
    offsets = pa.py_buffer(np.arange(rows + 1, dtype=np.int32) * len(text))
    return pa.chunked_array(
        [pa.Array.from_buffers(pa.string(), rows, [None, offsets, pa.py_buffer(text * rows)])]
    )


def _open(file: Any, **options: Any) -> Any:
    from pyarrow.parquet import ParquetFile

    return ParquetFile(file, buffer_size=1 << 18, pre_buffer=False, **options).reader


def _random_access(stream: Any, source: Source) -> Any:
    if not stream.seekable():  # the index is at the end
        return pa.BufferReader(stream.read())
    is_local = hasattr(source, "path") and not is_url(source.name)
    return pa.OSFile(source.path) if is_local else stream  # type: ignore[attr-defined]


@contextlib.contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        reason = f"this is not Parquet, or it is cut off or damaged ({str(error).strip()}); fetch it again"
        raise ParseError(reason, source=source.name) from None
