"""Cells that are lists, in Python or in Arrow, as offsets and items."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence, Sized
from types import NoneType
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import sorted_set
from sparsefeed.arrow.buffers import is_list
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.arrow.unwrapping import list_items, plain, without_views
from sparsefeed.arrow.validation import intact
from sparsefeed.columns.cells.faults import faults_by_row, refusal
from sparsefeed.columns.cells.forms import UNORDERED, Cell, Form, form_of, type_form
from sparsefeed.runtime.compile import Array

Block: TypeAlias = list[Cell] | pa.Array


def flattened(block: Block, arrays: bool = True) -> tuple[Array | None, Block]:
    """As `cell_items`, through lists of any depth."""
    offsets, items = cell_items(block, arrays)
    if offsets is None:
        return None, items
    inner, items = flattened(items, arrays=False)
    return (offsets if inner is None else inner[offsets]), items


def cell_items(block: Block, arrays: bool = True) -> tuple[Array | None, Block]:
    """The offsets of each cell's items, or `None` if no cell is a list, and the items.

    Among Python lists, any other cell is one item. With `arrays`, NumPy's integers may come as Arrow's,
    and `None` among them as no item.
    """
    if not isinstance(block, list):
        array = plain(block)
        return list_items(array) if is_list(array.type) else (None, array)
    types = set(map(type, block))
    list_types = {kind for kind in types if type_form(kind) is Form.LIST}
    if not list_types:
        return None, block
    if arrays and types <= {np.ndarray, NoneType}:  # a quicker way for the ids that pandas reads from Parquet
        dtype, *others = {array.dtype for array in block if array is not None}
        if dtype.kind == "i" and not others:
            with contextlib.suppress(pa.ArrowException):  # unless each has one axis
                return list_items(pa.array(block, pa.large_list(pa.from_numpy_dtype(dtype))))
    if not list_types <= {list, tuple}:
        if Form.LIST not in map(form_of, block):
            return None, block
        block = list(map(_items_of, block))
    elif types != list_types:
        block = [cell if type(cell) in list_types else (cell,) for cell in block]
    return offsets_of(block), list(itertools.chain.from_iterable(block))


def _items_of(cell: Cell) -> Sequence[Cell]:
    if type(cell) is np.ndarray and cell.ndim and cell.dtype.kind in "iuOSU":  # floats keep their width
        return cell.tolist()
    if isinstance(cell, np.matrix):  # whose rows are matrices again
        return cell.tolist()
    if isinstance(cell, UNORDERED):
        return sorted_set(cell)
    return cell if form_of(cell) is Form.LIST else (cell,)


def single_items(block: Block, what: str) -> Block:
    """A list of one item as that item, and an empty list as a missing one. Longer lists are refused."""
    offsets, items = flattened(block, arrays=False)
    if offsets is None:
        return items
    lengths = np.diff(offsets)
    several = np.flatnonzero(lengths > 1)
    if len(several):
        reason = f"the cell lists {lengths[several[0]]} items, but must be one {what}; give each a column"
        raise refusal(reason, None, several)
    if len(items) == len(block):
        return items
    if isinstance(items, list):
        return [items[start] if length else None for start, length in zip(offsets, lengths, strict=False)]
    return without_views(intact(items)).take(arrow_numbers(offsets[:-1], lengths > 0))


def without_items(block: Block, find: Callable[[Block], Array]) -> Block:
    """The cells, with null for each single value at the places that `find` gives among them all."""
    offsets, items = flattened(block, arrays=False)
    with faults_by_row(offsets):
        kept = all_but(find(items), len(items))
    if isinstance(items, list):
        flags = iter(kept)
        return [with_items(cell, lambda item: item if next(flags) else None) for cell in block]
    items = intact(items).take(arrow_numbers(np.arange(len(items)), kept))
    return items if offsets is None else pa.LargeListArray.from_arrays(arrow_numbers(offsets), items)


def holds_sets(cells: Sequence[Cell], least: int = 0) -> bool:
    """Whether there is a set of at `least` so many items, at any depth of lists and maps."""
    types = set(map(type, cells))
    sets = {kind for kind in types if issubclass(kind, UNORDERED)}
    if sets and any(len(cell) >= least for cell in cells if type(cell) in sets):
        return True
    lists = {kind for kind in types if issubclass(kind, list | tuple)} | sets
    maps = {kind for kind in types if issubclass(kind, Mapping)}
    if not lists and not maps:
        return False
    nested = [cell for cell in cells if type(cell) in lists]
    nested += [cell.values() for cell in cells if type(cell) in maps]
    return holds_sets(list(itertools.chain.from_iterable(nested)), least)


def with_items(cell: Cell, change: Callable[[Cell], Cell]) -> Cell:
    """The cell with each single value in it changed."""
    if form_of(cell) is not Form.LIST:
        return change(cell)
    items = [with_items(item, change) for item in _items_of(cell)]
    return tuple(items) if isinstance(cell, tuple) else items


def offsets_of(lists: Sequence[Sized]) -> Array:
    return ranks(np.fromiter(map(len, lists), np.int64, len(lists)))


def ranks(counts: Array) -> Array:
    """The sum of the counts, or the number of true flags, before each and at the end."""
    sums = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=sums[1:])
    return sums


def within(rows: Array | None, offsets: Array) -> Array:
    """The `offsets` of items as those of the `rows` that hold the items, if a row is not just one."""
    return offsets if rows is None else offsets.take(rows)


def kept_offsets(offsets: Array | None, kept: Array) -> Array:
    return within(offsets, ranks(kept))


def all_but(places: Array, count: int) -> Array:
    flags = np.ones(count, bool)
    flags[places] = False
    return flags
