"""The two ways to the columns of a row group: our kernels for an ordinary one, and PyArrow for all others."""

import functools
import threading
from collections.abc import Callable, Iterator

import pyarrow as pa

from sparsefeed.arrow.validation import dictionary_codes
from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.tables.nested import field_cells
from sparsefeed.tables.parquet_chunks import Chunk, Unusual
from sparsefeed.tables.parquet_footer import Column, ParquetFile

_BUNDLES = 16  # about so many calls decode a block: with one per column, threads would wait for the GIL


class Bundle:
    """Columns of consecutive row groups, decoded front to back by whichever thread needs the next rows.

    Threads with neighbouring blocks so follow each other through the bundles. Arrow's own threads would
    wait for the slowest column of each batch, and cannot be limited for one call.
    """

    def __init__(self, batches: Iterator[pa.RecordBatch], first_wanted: int) -> None:
        self.batches = batches
        self.position = 0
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


class OwnColumn:
    """A column that looks ordinary. PyArrow has the last word on whatever our kernels do not take."""

    def __init__(self, name: str, read: Callable[[], Chunk], other_way: Callable[[], Bundle]) -> None:
        self.name = name
        self.read = read
        self.other_way = other_way
        self.chunk: Chunk | None = None
        self.bundle: Bundle | None = None
        self.lock = threading.Lock()

    def take(self, start: int, stop: int) -> dict[str, Cells]:
        try:
            with self.lock:
                if not (self.chunk or self.bundle):
                    self.chunk = self.read()
            if self.chunk:
                return {self.name: pa.chunked_array([self.chunk.rows(start, stop)])} if start < stop else {}
        except (Unusual, pa.ArrowException, OSError):
            with self.lock:
                self.bundle = self.bundle or self.other_way()
        assert self.bundle
        return self.bundle.take(start, stop)


def bundles(
    file: ParquetFile, columns: list[Column], groups: list[int], step: int, coded: set[int], first_wanted: int
) -> Iterator[Bundle]:
    """The columns of these row groups, a few in each series of batches. `coded` leaves keep dictionaries."""
    batches = functools.partial(file.batches, step, groups)
    whole = [one for one in columns if one.path is None]
    texts = {one.name: one.kind for one in whole if one.name in file.texts and one.leaves[0] in coded}
    size = 1 + len(whole) // _BUNDLES
    for names, is_coded in ([one.name for one in whole if one.name not in texts], False), (list(texts), True):
        for first in range(0, len(names), size):
            own = names[first : first + size]
            series = batches([leaf for name in own for leaf in file.leaves[name]], coded=is_coded)
            series = map(_with_checked_codes, series) if is_coded else series
            if any(texts.get(name) == pa.large_string() for name in own):  # all blocks decode to one type
                schema = pa.schema([(name, pa.dictionary(pa.int32(), texts[name])) for name in own])
                series = map(functools.partial(_with_types, schema), series)
            yield Bundle(series, first_wanted)
    for column in columns:
        if column.path is not None:
            yield Bundle(map(functools.partial(_field, column), batches(column.leaves)), first_wanted)


def _field(column: Column, batch: pa.RecordBatch) -> pa.RecordBatch:
    cells = field_cells(pa.chunked_array(batch.columns), column.path)
    assert isinstance(cells, pa.ChunkedArray)
    return pa.RecordBatch.from_arrays(cells.chunks, [column.name])


def _with_checked_codes(batch: pa.RecordBatch) -> pa.RecordBatch:
    """PyArrow checks only those that it looks up."""
    try:
        for cells in batch.columns:
            dictionary_codes(cells)
    except ValueError:
        raise pa.ArrowInvalid("a code lies outside its dictionary") from None
    return batch


def _with_types(schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    from pyarrow.compute import cast

    structs = cast(batch.to_struct_array(), pa.struct(list(schema)))  # one call for all columns
    return pa.RecordBatch.from_struct_array(structs)
