"""Parquet, in blocks that are sized by what they decode to."""

import contextlib
import functools
import io
import itertools
import math
import shutil
import tempfile
import threading
from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError
from sparsefeed.io.lines import Readable
from sparsefeed.io.sources import Source
from sparsefeed.io.splits import Portion, Split
from sparsefeed.tables.parquet_footer import HEADER_BYTES, ParquetFile, byte_range, dictionary_of
from sparsefeed.tables.parquet_ranges import RemoteChunks
from sparsefeed.tables.table_block import BLOCK_BYTES, DeferredBlock, TableBlock, no_rows
from sparsefeed.tables.table_reader import TableReader

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_MAX_ROWS = 1 << 16  # of a block, however few bytes they are stored in
_LEAF_BYTES = 2 << 20  # a block decodes to at most so much for each column, but within these bounds:
_LEAST_BYTES = 8 << 20
_MOST_BYTES = 24 << 20
# Very many columns get more, or the Python that runs for each would set the pace. But never many times what
# they are stored in, so that a small file takes little memory.
_WIDE_LEAF_BYTES = 160 << 10
_MOST_WIDE_BYTES = 160 << 20
_SWELLING = 8
_VALUE_BYTES = 8  # a number or an offset, also for a null
_ALIKE = 16  # joined row groups whose sizes differ by less than one in so many bytes are taken to swell alike
_FEW_CELLS = 1 << 18  # do not pay for a thread
_BLOCK_COLUMNS = 32  # with more, blocks grow, or the Python that runs for each column would set the pace
_BUNDLES = 16  # about so many calls decode a block: with one per column, threads would wait for the GIL
_WHOLE_GROUP_BLOCKS = 5  # a row group of less than so many blocks need not be cut
# A column keeps its dictionary if a row takes less than this with it. A text stored as it is takes over 4.
_CODE_BYTES = 3
_FEW_ENTRIES = 1 << 12  # or if it has so few entries, of which a long one may stand for most rows


class Reader(TableReader):
    def count_rows(self, file: Source) -> int:
        return sum(_group_rows(file))

    def cut(self, split: Split, count: int) -> list[Split]:
        """Between row groups, since each is decoded from its start."""
        sizes = _group_rows(split.file)
        rows = sum(sizes)
        ends = [end for end in itertools.accumulate(sizes) if 0 < end < rows]
        by_split = {math.ceil(end * count / rows): Fraction(end, rows) for end in ends}
        by_split.pop(count, None)  # the last goes on to the file's end
        cuts: list[Fraction | int] = [0, *by_split.values(), 1]
        return [split.narrowed(Portion(start, stop)) for start, stop in itertools.pairwise(cuts)]

    def split_blocks(self, split: Split, stream: io.BufferedReader) -> Iterator[TableBlock]:
        source = split.file
        with _reading(source), _opened(source, stream) as (file, remote):
            names = self.wanted.among(file.schema.names, source.name)
            own = split.portion.of(file.metadata.num_rows)
            for bundles, start, stop in _Columns(file, remote, names).blocks(own):
                decode = functools.partial(_decode, names, bundles, start, stop, source)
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


class _Groups(NamedTuple):
    """Row groups that are read as one."""

    numbers: list[int]
    step: int  # the rows of a block
    coded: set[int]  # the leaves that are better left with their dictionaries


class _Columns:
    """The wanted columns of one file."""

    def __init__(self, file: ParquetFile, remote: RemoteChunks | None, names: list[str]) -> None:
        self.file = file
        self.remote = remote
        self.names = names
        self.leaves = file.checked_leaves(names)
        self.widths = {leaf: _width(file.metadata.schema.column(leaf)) for leaf in self.leaves}
        self.peek = remote.peek_at if remote else file.data.read_at
        self.starts = [0, *itertools.accumulate(file.group_rows)]

    def blocks(self, own: range) -> Iterator[tuple[list["_Bundle"], int, int]]:
        """The bundles, the first row and the end of each block of these rows."""
        bounds = enumerate(itertools.pairwise(self.starts))
        numbers = [number for number, (start, stop) in bounds if max(start, own.start) < min(stop, own.stop)]
        if self.remote:
            self.remote.expect([list(map(byte_range, self.file.chunks(n, self.leaves))) for n in numbers])
        for groups in self._joined_groups(numbers):
            begin = self.starts[groups.numbers[0]]
            end = self.starts[groups.numbers[-1] + 1]
            rows = range(max(begin, own.start), min(end, own.stop))
            bundles = [_Bundle(one, begin, rows.start) for one in self._bundles(groups)]
            cuts = [cut for cut in range(begin, end, groups.step) if cut in rows[1:]]
            for start, stop in itertools.pairwise([rows.start, *cuts, rows.stop]):
                yield bundles, start, stop

    def _joined_groups(self, numbers: list[int]) -> Iterator[_Groups]:
        """Small groups are joined, and large ones cut."""
        scale = max(1, len(self.leaves) / _BLOCK_COLUMNS)
        remaining = iter(numbers)
        for first in remaining:
            joined: list[int] = []
            rows = 0
            blocks = 0.0  # that suit the threads
            fewest = 0.0  # that memory allows
            measured = 0  # the stored bytes of the last group that was looked into
            for number in itertools.chain([first], remaining):
                chunks = self.file.chunks(number, self.leaves)
                stored = sum(chunk.total_uncompressed_size for chunk in chunks)
                own_rows = self.file.group_rows[number]
                if not joined or abs(stored - measured) > measured / _ALIKE:
                    measured = stored
                    decoded, coded = self._measured(number, chunks)
                    row_blocks = decoded / self._most_bytes(chunks) / own_rows
                joined.append(number)
                rows += own_rows
                blocks += max(stored / scale / BLOCK_BYTES, own_rows / _MAX_ROWS, own_rows * row_blocks)
                fewest += own_rows * row_blocks
                if blocks >= 0.25:
                    break
            # Threads that have a group each never wait for one another.
            has_many = blocks * scale < _WHOLE_GROUP_BLOCKS and len(self.file.group_rows) > 3
            step = math.ceil(rows / max(1, round(fewest if has_many else blocks)))
            yield _Groups(joined, step, coded if len(joined) == 1 else set())

    def _most_bytes(self, chunks: list["pq.ColumnChunkMetaData"]) -> int:
        """That a block of these chunks may decode to."""
        usual = min(max(_LEAST_BYTES, len(chunks) * _LEAF_BYTES), _MOST_BYTES)
        packed = sum(chunk.total_compressed_size for chunk in chunks)
        return max(usual, min(len(chunks) * _WIDE_LEAF_BYTES, _MOST_WIDE_BYTES, _SWELLING * packed))

    def _measured(self, group: int, chunks: list["pq.ColumnChunkMetaData"]) -> tuple[float, set[int]]:
        """About how many bytes these chunks decode to, and which leaves should keep their dictionaries.

        Runs, dictionaries and shared prefixes store any number of values in next to nothing.
        """
        size = 0.0
        coded = set()
        for leaf, chunk in zip(self.leaves, chunks, strict=True):
            stored = chunk.total_uncompressed_size
            values = chunk.num_values
            width = self.widths[leaf]
            if not width:
                dictionary, entries = dictionary_of(self.peek(HEADER_BYTES, byte_range(chunk).start))
                width = dictionary / entries if entries else _VALUE_BYTES
                # Arrow would build a dictionary for values that are stored without, which is slow.
                is_all_codes = entries and stored - dictionary < _CODE_BYTES * values
                if is_all_codes:
                    if stored < _CODE_BYTES * values or entries <= min(_FEW_ENTRIES, values / 2):
                        coded.add(leaf)
                elif not self.remote and "DELTA_BYTE_ARRAY" in chunk.encodings:
                    stored = max(stored, self.file.sampled_bytes(group, leaf) * self.file.group_rows[group])
            size += max(stored, width * values)
        return size, coded

    def _bundles(self, groups: _Groups) -> Iterator[Iterator[pa.RecordBatch]]:
        """The columns of these row groups, a few in each series of batches."""
        file = self.file
        size = 1 + len(self.names) // _BUNDLES
        texts = [name for name in self.names if name in file.texts]
        coded = {name: file.texts[name] for name in texts if file.leaves[name][0] in groups.coded}
        plain = [name for name in self.names if name not in coded]
        for own, is_coded in (plain, False), (list(coded), True):
            for first in range(0, len(own), size):
                bundle = own[first : first + size]
                leaves = [leaf for name in bundle for leaf in file.leaves[name]]
                batches = file.batches(groups.step, groups.numbers, leaves, coded=is_coded)
                has_large_text = any(coded.get(name) == pa.large_string() for name in bundle)
                if has_large_text:  # all blocks decode to one type
                    schema = pa.schema([(name, pa.dictionary(pa.int32(), coded[name])) for name in bundle])
                    batches = map(functools.partial(_with_types, schema), batches)
                yield batches


def _width(column: "pq.ColumnSchema") -> float:
    """The bytes of each value, or 0 if they vary."""
    return 0 if column.physical_type == "BYTE_ARRAY" else max(column.length or 0, _VALUE_BYTES)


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
    names: list[str], bundles: list[_Bundle], start: int, stop: int, source: Source
) -> dict[str, Cells]:
    cells: dict[str, Cells] = {}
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


def _group_rows(source: Source) -> list[int]:
    with source.open() as stream, _reading(source), _opened(source, stream) as (file, _):
        return file.group_rows


@contextlib.contextmanager
def _opened(source: Source, stream: Readable) -> Iterator[tuple[ParquetFile, RemoteChunks | None]]:
    """The footer is at the end, so what can only be read from its start is copied first."""
    if source.is_local and stream.seekable():
        yield ParquetFile(pa.OSFile(source.path)), None
    elif source.can_reopen and source.has_ranges():
        remote = RemoteChunks(source)
        yield ParquetFile(pa.PythonFile(remote, "r")), remote
    elif not source.can_reopen and stream.seekable():
        yield ParquetFile(pa.PythonFile(stream, "r")), None
    else:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy, BLOCK_BYTES)
            yield ParquetFile(pa.PythonFile(copy, "r")), None


@contextlib.contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        error.source = error.source or source.name
        raise
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        reason = f"this is not Parquet, or it is cut off or damaged ({str(error).strip()}); fetch it again"
        raise ParseError(reason, source=source.name) from None
