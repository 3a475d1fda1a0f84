"""Shares out rows that each reader may see in another order: what a row holds decides whose it is.

Each row gets a *place* among the 64-bit numbers, and a reader takes a portion of the places.
"""

import itertools
import math
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from sparsefeed.io.splits import Portion
from sparsefeed.runtime.compile import Array
from sparsefeed.tables.row_hashes import GOLDEN, Detail, row_hashes

_VARIED = 1 << 14  # so many different hashes spread the rows evenly
_HELD_BYTES = 32 << 20

Placed = Iterator[tuple[pa.Table, Array]]


def own_rows(tables: Iterator[pa.Table], portion: Portion, group: str | None) -> Placed:
    """Each table, with the numbers of its rows that belong to the portion."""
    first = next(tables)
    tables = itertools.chain([first], tables)
    if group in first.column_names:
        placed: Placed = ((table, row_hashes(table.select([group]), Detail.EXACT)) for table in tables)
    else:
        placed = _placed(tables)
    own = portion.of(1 << 32)
    for table, places in placed:
        high = (places >> 32).astype(np.int64)
        yield table, np.flatnonzero((own.start <= high) & (high < own.stop))


def _placed(tables: Iterator[pa.Table]) -> Placed:
    """A row's place is the hash of its cells other than floats, if those vary enough, as they mostly do.

    Else rounded floats count too, unless even whole rows vary little. Readers agree on this in any order,
    but may have to see all the rows for it, which wait in a scratch file.
    """
    keys = np.empty(0, np.uint64)
    kinds = np.empty(0, np.uint64)  # the hashes of the different rows
    with tempfile.SpooledTemporaryFile(_HELD_BYTES) as file:
        waiting = _Waiting(file)
        for table in tables:
            keys = np.union1d(keys, row_hashes(table, Detail.NO_FLOATS))
            if len(keys) > _VARIED:
                for one in itertools.chain(waiting, [table], tables):
                    yield one, row_hashes(one, Detail.NO_FLOATS)
                return
            waiting.add(table)
            if len(kinds) <= _VARIED:
                kinds = np.union1d(kinds, row_hashes(table, Detail.EXACT))
        if len(kinds) > _VARIED:
            yield from ((table, row_hashes(table, Detail.ROUNDED)) for table in waiting)
        else:
            yield from _ranked(waiting, kinds)


class _Waiting:
    """Tables in a file, which can be gone through again and again."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.sizes: list[int] = []

    def add(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        self.sizes.append(self.file.write(sink.getvalue()))

    def __iter__(self) -> Iterator[pa.Table]:
        self.file.seek(0)
        return (pa.ipc.open_stream(self.file.read(size)).read_all() for size in self.sizes)


def _ranked(tables: _Waiting, kinds: Array) -> Placed:
    """Rows go to the readers in turn, by their rank in an order that the last digits of floats do not upset.

    Copies of a row are ranked as they come, since it makes no difference which a reader gets.
    """
    counts = np.zeros(len(kinds), np.int64)
    keys = np.zeros(len(kinds), np.uint64)
    sums = np.zeros(len(kinds))
    for table in tables:
        own = kinds.searchsorted(row_hashes(table, Detail.EXACT))
        counts += np.bincount(own, minlength=len(kinds))
        keys[own] = row_hashes(table, Detail.NO_FLOATS)
        sums[own] = _float_sums(table)
    order = np.lexsort((sums, keys))
    next_ranks = np.empty(len(kinds), np.int64)
    next_ranks[order] = counts[order].cumsum() - counts[order]
    for table in tables:
        own = kinds.searchsorted(row_hashes(table, Detail.EXACT))
        counts = np.bincount(own, minlength=len(kinds))
        ranks = np.empty(len(own), np.uint64)
        firsts = counts.cumsum() - counts
        ranks[own.argsort()] = np.arange(len(own)) + np.repeat(next_ranks - firsts, counts)
        next_ranks += counts
        yield table, ranks * GOLDEN


def _float_sums(table: pa.Table) -> Array:
    """Each column has a weight of its own, so that different rows have different sums."""
    sums = np.zeros(len(table))
    for number, column in enumerate(table.columns):
        if pa.types.is_floating(column.type):
            numbers = np.nan_to_num(column.to_numpy().astype(np.float64))
            sums += np.arcsinh(numbers) * math.exp(1 / (number + 1))
    return sums
