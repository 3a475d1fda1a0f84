"""Shares out rows that each reader may see in another order: what a row holds decides whose it is.

Each row gets a *place* among the 64-bit numbers, and a reader takes a portion of the places.
"""

import itertools
import math
import pickle
import tempfile
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.arrow.unwrapping import plain, without_views
from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.io.splits import Portion
from sparsefeed.runtime.compile import Array
from sparsefeed.tables.row_hashes import GOLDEN, Detail, row_hashes
from sparsefeed.tables.table_block import TableBlock

_VARIED = 1 << 14  # so many different hashes spread the rows evenly
_HELD_BYTES = 32 << 20

Placed = Iterator[tuple[TableBlock, Array]]
Compared = Callable[[dict[str, Cells]], pa.Table]  # gives what of these columns tells rows apart


def own_blocks(
    blocks: Iterator[TableBlock], portion: Portion, group: str | None, compared: Compared
) -> Iterator[TableBlock]:
    """Of each block, the rows that belong to the portion."""
    first = next(blocks)
    blocks = itertools.chain([first], blocks)
    if group is not None and group in first.names:
        groups = ((block, compared({group: block.columns[group]})) for block in blocks)
        placed: Placed = ((block, row_hashes(table, Detail.EXACT)) for block, table in groups)
    else:
        placed = _placed(blocks, compared)
    own = portion.of(1 << 32)
    first_row = 0
    for block, places in placed:
        high = (places >> 32).astype(np.int64)
        yield _SomeRows(block, np.flatnonzero((own.start <= high) & (high < own.stop)), first_row)
        first_row += len(block)


class _SomeRows(TableBlock):
    def __init__(self, block: TableBlock, rows: Array, first_row: int) -> None:
        super().__init__({name: _taken(cells, rows) for name, cells in block.columns.items()}, len(rows))
        self.first_row = first_row
        self.numbers = rows

    def locate(self, row: int) -> tuple[str | None, int | None, int]:
        return super().locate(int(self.numbers[row]))


def _taken(column: Cells, rows: Array) -> Cells:
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    chunks = []
    start = 0
    for chunk in column.chunks:
        low, high = rows.searchsorted([start, start + len(chunk)])
        cells = plain(chunk) if isinstance(chunk, pa.RunEndEncodedArray) else chunk
        chunks.append(without_views(cells).take(arrow_numbers(rows[low:high] - start)))
        start += len(chunk)
    return pa.chunked_array(chunks) if chunks else column


def _placed(blocks: Iterator[TableBlock], compared: Compared) -> Placed:
    """A row's place is the hash of its cells other than floats, if those vary enough, as they mostly do.

    Else rounded floats count too, unless even whole rows vary little. Readers agree on this in any order,
    but may have to see all the rows for it, which wait in a scratch file.
    """
    keys = np.empty(0, np.uint64)
    kinds = np.empty(0, np.uint64)  # the hashes of the different rows
    with tempfile.SpooledTemporaryFile(_HELD_BYTES) as file:
        waiting = _Waiting(file, compared)
        tables = ((block, compared(block.columns)) for block in blocks)
        for block, table in tables:
            keys = np.union1d(keys, row_hashes(table, Detail.NO_FLOATS))
            if len(keys) > _VARIED:
                for one, cells in itertools.chain(waiting, [(block, table)], tables):
                    yield one, row_hashes(cells, Detail.NO_FLOATS)
                return
            waiting.add(block)
            if len(kinds) <= _VARIED:
                kinds = np.union1d(kinds, row_hashes(table, Detail.EXACT))
        if len(kinds) > _VARIED:
            yield from ((block, row_hashes(table, Detail.ROUNDED)) for block, table in waiting)
        else:
            yield from _ranked(waiting, kinds)


class _Waiting:
    """Blocks in a file, which can be gone through again and again, each with what is compared of it."""

    def __init__(self, file: IO[bytes], compared: Compared) -> None:
        self.file = file
        self.compared = compared
        self.count = 0

    def add(self, block: TableBlock) -> None:
        stored = {name: _stored(cells) for name, cells in block.columns.items()}
        pickle.dump((stored, len(block)), self.file)
        self.count += 1

    def __iter__(self) -> Iterator[tuple[TableBlock, pa.Table]]:
        self.file.seek(0)
        for _ in range(self.count):
            stored, rows = pickle.load(self.file)
            columns = {name: _restored(cells) for name, cells in stored.items()}
            yield TableBlock(columns, rows), self.compared(columns)


def _stored(cells: Cells) -> list[object] | pa.Buffer:
    """The pickle of an Arrow slice would hold all that it is a slice of."""
    if isinstance(cells, list):
        return cells
    table = pa.table([cells], ["cells"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _restored(cells: list[object] | pa.Buffer) -> Cells:
    return cells if isinstance(cells, list) else pa.ipc.open_stream(cells).read_all().column(0)


def _ranked(tables: _Waiting, kinds: Array) -> Placed:
    """Rows go to the readers in turn, by their rank in an order that the last digits of floats do not upset.

    Copies of a row are ranked as they come, since it makes no difference which a reader gets.
    """
    counts = np.zeros(len(kinds), np.int64)
    keys = np.zeros(len(kinds), np.uint64)
    sums = np.zeros(len(kinds))
    for _, table in tables:
        own = kinds.searchsorted(row_hashes(table, Detail.EXACT))
        counts += np.bincount(own, minlength=len(kinds))
        keys[own] = row_hashes(table, Detail.NO_FLOATS)
        sums[own] = _float_sums(table)
    order = np.lexsort((sums, keys))
    next_ranks = np.empty(len(kinds), np.int64)
    next_ranks[order] = counts[order].cumsum() - counts[order]
    for block, table in tables:
        own = kinds.searchsorted(row_hashes(table, Detail.EXACT))
        counts = np.bincount(own, minlength=len(kinds))
        ranks = np.empty(len(own), np.uint64)
        firsts = counts.cumsum() - counts
        ranks[own.argsort()] = np.arange(len(own)) + np.repeat(next_ranks - firsts, counts)
        next_ranks += counts
        yield block, ranks * GOLDEN


def _float_sums(table: pa.Table) -> Array:
    """Each column has a weight of its own, so that different rows have different sums."""
    sums = np.zeros(len(table))
    for number, column in enumerate(table.columns):
        if pa.types.is_floating(column.type):
            numbers = np.nan_to_num(column.to_numpy().astype(np.float64))
            sums += np.arcsinh(numbers) * math.exp(1 / (number + 1))
    return sums
