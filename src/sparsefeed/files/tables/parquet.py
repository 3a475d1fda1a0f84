"""Parquet, with the columns that a partitioned folder keeps in its paths."""

import contextlib
import functools
import itertools
import math
import os
import threading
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
_BLOCK_COLUMNS = 100  # with more, blocks grow, or the Python that runs for each column would set the pace
_WHOLE_GROUP_BLOCKS = 5  # a row group of less than so many blocks need not be cut
_TEXTS = (pa.string(), pa.large_string())
# A column keeps its dictionary if a row takes less than this with it. A text stored as it is takes over 4.
_CODE_BYTES = 3


def count_rows(source: Source) -> int:
    with source.open() as stream, _reading(source):
        return int(_open(_random_access(stream, source)).metadata.num_rows)


def parquet_blocks(stream: Any, source: Source, wanted: Wanted) -> Iterator[tuple[TableBlock, int]]:
    """Each block, and the file's number of rows. A block's `share` is that of the wanted rows."""
    with _reading(source):
        file = _File(_random_access(stream, source))
        partition = {name: text for name, text in _partition(source.name).items() if name not in file.leaves}
        names = wanted.among([*file.schema.names, *partition], source.name)
        total, end = file.metadata.num_rows, 0
        own = wanted.part(total)
        for groups, count, step in file.runs([name for name in names if name not in partition]):
            begin, end = end, end + count
            if not (rows := range(max(begin, own.start), min(end, own.stop))):
                continue
            columns: dict[str, Callable[[int, int], Cells]] = {
                name: functools.partial(_repeated, partition[name])
                if name in partition
                else _Column(file.arrays(groups, name, step, rows.start - begin), rows.start)
                for name in names
            }
            cuts = [rows.start, *(cut for cut in range(begin, end, step) if cut in rows[1:]), rows.stop]
            for start, stop in itertools.pairwise(cuts):
                decode = functools.partial(_decode, columns, start, stop, source)
                block: TableBlock = DeferredBlock(decode, names, stop - start)
                if isinstance(file.data, pa.PythonFile):  # it is closed when the next file is opened
                    block = TableBlock(block.columns, len(block))
                block.first_row, block.share = start, (stop - own.start) / len(own)
                yield block, total
    if not own:
        yield TableBlock({name: [] for name in names}, 0), total


class _File:
    def __init__(self, data: pa.NativeFile) -> None:
        self.data, self.reader = data, _open(data)
        self.metadata, self.schema = self.reader.metadata, self.reader.schema_arrow
        self.leaves: dict[str, list[int]] = {}
        for leaf, path in enumerate(self.reader.column_paths):
            self.leaves.setdefault(path[0], []).append(leaf)
        self.texts = {field.name: field.type for field in self.schema if field.type in _TEXTS}
        coded = [self.leaves[name][0] for name in self.texts]
        self.coded_reader = _open(data, metadata=self.metadata, read_dictionary=coded)

    def runs(self, names: list[str]) -> Iterator[tuple[list[int], int, int]]:
        """Row groups that are read as one, their rows, and the rows of a block. Small groups are joined."""
        leaves, count = [leaf for name in names for leaf in self.leaves[name]], self.metadata.num_row_groups
        groups, rows, blocks, scale = [], 0, 0.0, max(1, len(leaves) / _BLOCK_COLUMNS)
        for number in range(count):
            group = self.metadata.row_group(number)
            size = sum(group.column(leaf).total_uncompressed_size for leaf in leaves)
            groups.append(number)
            rows, blocks = rows + group.num_rows, blocks + max(size / BLOCK_BYTES, group.num_rows / _MAX_ROWS)
            if blocks >= 0.25 * scale or number == count - 1:
                # Threads that have a group each never wait for one another.
                is_whole = blocks < scale or (blocks < _WHOLE_GROUP_BLOCKS and count > 3)
                yield groups, rows, rows if is_whole else math.ceil(rows / round(blocks / scale))
                groups, rows, blocks = [], 0, 0.0

    def arrays(self, groups: list[int], name: str, step: int, unwanted: int) -> Iterator[pa.Array]:
        """A column of these row groups, less its first rows."""
        is_coded = len(groups) == 1 and name in self.texts and self._has_few_values(groups[0], name)
        reader = self.coded_reader if is_coded else self.reader
        for batch in reader.iter_batches(step, groups, self.leaves[name], use_threads=False):
            array = batch.column(0)
            if is_coded and array.type.value_type != self.texts[name]:  # all blocks decode to one type
                values = array.dictionary.cast(self.texts[name])
                array = pa.DictionaryArray.from_arrays(array.indices, values, safe=False)
            if len(array) > unwanted:
                yield array[unwanted:]
            unwanted = max(0, unwanted - len(array))

    def _has_few_values(self, group: int, name: str) -> bool:
        """Asked for a dictionary, Arrow builds one for values that are stored without, which is slow."""
        chunk = self.metadata.row_group(group).column(self.leaves[name][0])
        return bool(
            chunk.has_dictionary_page and chunk.total_uncompressed_size < _CODE_BYTES * chunk.num_values
        )


class _Column:
    """A column of a run of row groups. It is decoded front to back, by whichever thread needs the next rows.

    Threads with neighbouring blocks so follow each other through the columns. Arrow's own threads would
    wait for the slowest column of each batch, and cannot be limited for one call.
    """

    def __init__(self, arrays: Iterator[pa.Array], position: int) -> None:
        self.arrays, self.position = arrays, position
        self.ready: list[tuple[int, pa.Array]] = []  # decoded and not yet taken, with the first row's number
        self.lock = threading.Lock()

    def __call__(self, start: int, stop: int) -> pa.ChunkedArray:
        """Take these rows. Blocks may come in any order, and Arrow may cut its batches anywhere."""
        with self.lock:
            while self.position < stop:
                if (cells := next(self.arrays, None)) is None:
                    raise pa.ArrowInvalid("a column ends early")
                self.ready.append((self.position, cells))
                self.position += len(cells)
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
    cells, busy = {}, []
    with _reading(source):
        for name, take in columns.items():
            if isinstance(take, _Column) and take.lock.locked():
                busy.append(name)
            else:
                cells[name] = take(start, stop)
        cells |= {name: columns[name](start, stop) for name in busy}
    return {name: cells[name] for name in columns}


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

    # With a small buffer, most of a page is read straight to its place.
    return ParquetFile(
        file, buffer_size=1 << 14, pre_buffer=False, page_checksum_verification=True, **options
    ).reader


def _random_access(stream: Any, source: Source) -> Any:
    if not stream.seekable():  # the index is at the end
        return pa.BufferReader(stream.read())
    is_local = hasattr(source, "path") and not is_url(source.name)
    return pa.OSFile(source.path) if is_local else pa.PythonFile(stream, "r")  # type: ignore[attr-defined]


@contextlib.contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        reason = f"this is not Parquet, or it is cut off or damaged ({str(error).strip()}); fetch it again"
        raise ParseError(reason, source=source.name) from None
