"""Parquet, with the columns that a partitioned folder keeps in its paths."""

import contextlib
import functools
import io
import itertools
import math
import os
import threading
from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError
from sparsefeed.io.lines import Readable
from sparsefeed.io.sources import Source
from sparsefeed.io.splits import Portion, Split
from sparsefeed.tables.table_block import BLOCK_BYTES, DeferredBlock, TableBlock, no_rows
from sparsefeed.tables.table_reader import TableReader

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MAX_ROWS = 1 << 16  # of a block, however few bytes they are stored in
_MAX_CELLS = 1 << 25
_FEW_CELLS = 1 << 18  # do not pay for a thread
_BLOCK_COLUMNS = 32  # with more, blocks grow, or the Python that runs for each column would set the pace
_BUNDLES = 16  # about so many calls decode a block: with one per column, threads would wait for the GIL
_WHOLE_GROUP_BLOCKS = 5  # a row group of less than so many blocks need not be cut
_TEXTS = (pa.string(), pa.large_string())
# A column keeps its dictionary if a row takes less than this with it. A text stored as it is takes over 4.
_CODE_BYTES = 3


class Reader(TableReader):
    def count_rows(self, file: Source) -> int:
        return int(_footer(file).num_rows)

    def cut(self, split: Split, count: int) -> list[Split]:
        """Between row groups, since each is decoded from its start."""
        footer = _footer(split.file)
        sizes = (footer.row_group(number).num_rows for number in range(footer.num_row_groups))
        ends = [end for end in itertools.accumulate(sizes) if 0 < end < footer.num_rows]
        by_split = {math.ceil(end * count / footer.num_rows): Fraction(end, footer.num_rows) for end in ends}
        by_split.pop(count, None)  # the last goes on to the file's end
        cuts: list[Fraction | int] = [0, *by_split.values(), 1]
        return [split.narrowed(Portion(start, stop)) for start, stop in itertools.pairwise(cuts)]

    def split_blocks(self, split: Split, stream: io.BufferedReader) -> Iterator[TableBlock]:
        source = split.file
        with _reading(source):
            file = _File(_random_access(stream, source))
            partition = {
                name: text for name, text in _partition(source.name).items() if name not in file.leaves
            }
            names = self.wanted.among([*file.schema.names, *partition], source.name)
            stored = [name for name in names if name not in partition]
            constants = {name: partition[name] for name in names if name in partition}
            own = split.portion.of(file.metadata.num_rows)
            for bundles, start, stop in file.blocks(stored, own):
                decode = functools.partial(_decode, names, bundles, constants, start, stop, source)
                block: TableBlock = DeferredBlock(decode, names, stop - start)
                if isinstance(file.data, pa.PythonFile):  # it is closed when the next file is opened
                    block = TableBlock(block.columns, len(block))
                elif len(block) * len(names) > _FEW_CELLS:
                    block.head_starts = [functools.partial(_ahead, one, stop, source) for one in bundles]
                block.first_row = start
                block.share = (stop - own.start) / len(own)
                yield block
        if not own:
            yield no_rows(names)


class _File:
    """The one user of `ParquetFile.reader`, which PyArrow does not document.

    It takes columns by their numbers. The public methods take names, and mistake `a.b` for a field of `a`.
    """

    def __init__(self, data: pa.NativeFile) -> None:
        self.data = data
        self.reader = open_parquet(data).reader
        self.metadata = self.reader.metadata
        self.schema = self.reader.schema_arrow
        self.leaves: dict[str, list[int]] = {}
        for leaf, (name, *_) in enumerate(self.reader.column_paths):
            self.leaves.setdefault(name, []).append(leaf)
        self.texts = {field.name: field.type for field in self.schema if field.type in _TEXTS}
        coded = [self.leaves[name][0] for name in self.texts]
        self.coded_reader = open_parquet(data, metadata=self.metadata, read_dictionary=coded).reader

    def blocks(self, names: list[str], own: range) -> Iterator[tuple[list["_Bundle"], int, int]]:
        """The bundles, the first row and the end of each block of these rows."""
        end = 0
        for groups, count, step in self._joined_groups(names):
            begin = end
            end += count
            rows = range(max(begin, own.start), min(end, own.stop))
            if rows:
                bundles = [_Bundle(one, begin, rows.start) for one in self._bundles(groups, names, step)]
                cuts = [rows.start, *(cut for cut in range(begin, end, step) if cut in rows[1:]), rows.stop]
                for start, stop in itertools.pairwise(cuts):
                    yield bundles, start, stop

    def _joined_groups(self, names: list[str]) -> Iterator[tuple[list[int], int, int]]:
        """Row groups that are read as one, their rows, and the rows of a block. Small groups are joined."""
        leaves = [leaf for name in names for leaf in self.leaves[name]]
        count = self.metadata.num_row_groups
        scale = max(1, len(leaves) / _BLOCK_COLUMNS)
        most_rows = min(_MAX_ROWS, _MAX_CELLS / (len(leaves) or 1))
        first = 0
        rows = 0
        blocks = 0.0
        for number in range(count):
            group = self.metadata.row_group(number)
            size = sum(group.column(leaf).total_uncompressed_size for leaf in leaves) / scale
            rows += group.num_rows
            blocks += max(size / BLOCK_BYTES, group.num_rows / most_rows)
            if blocks >= 0.25 or number == count - 1:
                # Threads that have a group each never wait for one another.
                is_whole = blocks < 1 or (blocks * scale < _WHOLE_GROUP_BLOCKS and count > 3)
                step = rows if is_whole else math.ceil(rows / round(blocks))
                yield list(range(first, number + 1)), rows, step
                first = number + 1
                rows = 0
                blocks = 0.0

    def _bundles(self, groups: list[int], names: list[str], step: int) -> Iterator[Iterator[pa.RecordBatch]]:
        """These columns of these row groups, a few in each series of batches."""
        group = self.metadata.row_group(groups[0])
        size = 1 + len(names) // _BUNDLES
        texts = [name for name in names if name in self.texts and len(groups) == 1]
        coded = {
            name: self.texts[name] for name in texts if _has_few_values(group.column(self.leaves[name][0]))
        }
        plain = [name for name in names if name not in coded]
        for reader, own in (self.reader, plain), (self.coded_reader, list(coded)):
            for first in range(0, len(own), size):
                bundle = own[first : first + size]
                leaves = [leaf for name in bundle for leaf in self.leaves[name]]
                batches = reader.iter_batches(step, groups, leaves, use_threads=False)
                has_large_text = any(coded.get(name) == pa.large_string() for name in bundle)
                if has_large_text:  # all blocks decode to one type
                    schema = pa.schema([(name, pa.dictionary(pa.int32(), coded[name])) for name in bundle])
                    batches = map(functools.partial(_with_types, schema), batches)
                yield batches


def _has_few_values(chunk: "pq.ColumnChunkMetaData") -> bool:
    """Asked for a dictionary, Arrow builds one for values that are stored without, which is slow."""
    return bool(chunk.has_dictionary_page and chunk.total_uncompressed_size < _CODE_BYTES * chunk.num_values)


def _with_types(schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    from pyarrow.compute import cast

    structs = cast(batch.to_struct_array(), pa.struct(list(schema)))  # one call for all columns
    return pa.RecordBatch.from_struct_array(structs)


class _Bundle:
    """Columns of consecutive row groups, decoded front to back by whichever thread needs the next rows.

    Threads with neighbouring blocks so follow each other through the bundles. Arrow's own threads would
    wait for the slowest column of each batch, and cannot be limited for one call.
    """

    def __init__(self, batches: Iterator[pa.RecordBatch], position: int, first_wanted: int) -> None:
        self.batches = batches
        self.position = position
        self.first_wanted = first_wanted
        self.ready: list[tuple[int, pa.RecordBatch]] = []  # not yet taken, with the first row's number
        self.lock = threading.Lock()

    def take(self, start: int, stop: int) -> dict[str, Cells]:
        """Blocks may come in any order, and Arrow may cut its batches anywhere."""
        with self.lock:
            while self.position < stop:
                batch = next(self.batches, None)
                if batch is None:
                    raise pa.ArrowInvalid("a column ends early")
                unwanted = max(0, self.first_wanted - self.position)
                if unwanted < len(batch):
                    self.ready.append((self.position + unwanted, batch[unwanted:]))
                self.position += len(batch)
            taken = []
            left = []
            for at, batch in self.ready:
                low, high = (min(max(row - at, 0), len(batch)) for row in (start, stop))
                if low < high:
                    taken.append(batch[low:high])
                if low:
                    left.append((at, batch[:low]))
                if high < len(batch):
                    left.append((at + high, batch[high:]))
            self.ready = left
        if not taken:
            return {}
        table = pa.Table.from_batches(taken)
        return dict(zip(table.schema.names, table.columns, strict=True))


def _ahead(bundle: _Bundle, stop: int, source: Source) -> None:
    with _reading(source):
        bundle.take(stop, stop)  # which decodes up to there, and takes nothing


def _decode(
    names: list[str], bundles: list[_Bundle], constants: dict[str, str], start: int, stop: int, source: Source
) -> dict[str, Cells]:
    cells: dict[str, Cells] = {name: _repeated(value, stop - start) for name, value in constants.items()}
    busy = []
    with _reading(source):
        for bundle in bundles:
            if bundle.lock.locked():
                busy.append(bundle)
            else:
                cells |= bundle.take(start, stop)
        for bundle in busy:
            cells |= bundle.take(start, stop)
    return {name: cells[name] for name in names}


def _partition(path: str) -> dict[str, str]:
    """Hive's `day=3/` folders. Their values stay text, as in a CSV: the path does not tell the type."""
    folders = (folder.partition("=") for folder in path.replace(os.sep, "/").split("/")[:-1])
    return {unquote(name): unquote(value) for name, equals, value in folders if equals}


def _repeated(value: str, rows: int) -> pa.ChunkedArray:
    text = value.encode()
    if value == _NULL_PARTITION:
        return pa.chunked_array([pa.nulls(rows, pa.string())])
    offsets = pa.py_buffer(np.arange(rows + 1, dtype=np.int32) * len(text))
    buffers = [None, offsets, pa.py_buffer(text * rows)]
    return pa.chunked_array([pa.Array.from_buffers(pa.string(), rows, buffers)])


def open_parquet(file: object, buffer_size: int = 1 << 14, **options: object) -> "pq.ParquetFile":
    """Checksums are verified. With a small buffer, most of a page is read straight to its place."""
    from pyarrow.parquet import ParquetFile

    return ParquetFile(
        file, buffer_size=buffer_size, pre_buffer=False, page_checksum_verification=True, **options
    )


def _footer(file: Source) -> "pq.FileMetaData":
    with file.open() as stream, _reading(file):
        return open_parquet(_random_access(stream, file)).metadata


def _random_access(stream: Readable, source: Source) -> pa.NativeFile:
    if not stream.seekable():  # the index is at the end
        return pa.BufferReader(stream.read())
    return pa.OSFile(source.path) if source.is_local else pa.PythonFile(stream, "r")


@contextlib.contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        reason = f"this is not Parquet, or it is cut off or damaged ({str(error).strip()}); fetch it again"
        raise ParseError(reason, source=source.name) from None
