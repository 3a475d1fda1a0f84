"""Every kind of dense array that users bring, as flat cells and a shape."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import arrow_offsets, stored_booleans, stored_numbers, validity
from sparsefeed.arrow.building import TEXT_TYPES, arrow_numbers, joined_text
from sparsefeed.columns.cells.containers import flat_cells, is_missing, variable_text
from sparsefeed.columns.cells.text import TooMuchText, joined_spans
from sparsefeed.errors import BadType
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.row_blocks import copied
from sparsefeed.sparse.values import NUMBER_TYPES, is_text, number_type

_LISTS = (list, tuple, range, np.ndarray)
_FEW_TEXTS = 512
_RAGGED = "the rows of a dense array must be of one length; pad them with the ignore value"


class Grid(NamedTuple):
    """Cells in row-major order, as a contiguous NumPy array or Arrow text, and which are not null."""

    cells: Any
    present: Array | None
    shape: tuple[int, ...]


def as_grid(array: Any, threads: int | None) -> Grid:
    if isinstance(array, np.ndarray):
        return _from_numpy(array, threads)
    if isinstance(array, _LISTS):
        return _from_lists(array, threads)
    if hasattr(array, "columns") and hasattr(array, "shape"):
        return _from_table(array, threads)
    if _is_pandas(array) or hasattr(array, "__arrow_c_stream__") or hasattr(array, "__arrow_c_array__"):
        cells, _ = flat_cells(array)
        if not isinstance(cells, list):
            return _from_arrow(cells)
        if not any(isinstance(cell, _LISTS) for cell in cells):  # pandas writes null as NaN
            cells = [None if is_missing(cell) else cell for cell in cells]
        return _from_lists(cells, threads)
    return _from_numpy(np.asarray(array), threads)


def _is_pandas(array: Any) -> bool:
    return hasattr(array, "isna")


def _from_numpy(array: Array, threads: int | None) -> Grid:
    if array.ndim == 0:
        raise ValueError("array must have at least one axis; put a single cell in a list")
    if array.dtype.kind in "OT":
        if array.size and isinstance(array.flat[0], _LISTS):
            return _from_lists(array.tolist(), threads)
        if (texts := variable_text(array)) is not None:
            return Grid(texts, None, array.shape)
        return _from_objects(array.ravel().tolist(), array.shape)
    present = None
    if type(array) is not np.ndarray:
        present = ~np.ma.getmaskarray(array).ravel() if np.ma.is_masked(array) else None
        array = np.asarray(array)
    is_ready = array.dtype in NUMBER_TYPES and array.flags.c_contiguous and array.flags.aligned
    if not is_ready and array.dtype.kind not in "SU":
        array = copied(array, number_type("cells that are not text", array.dtype), threads)
    return Grid(array.ravel(), present, array.shape)


def _from_lists(lists: Any, threads: int | None) -> Grid:
    first = lists
    while isinstance(first, _LISTS) and getattr(first, "shape", None) != () and len(first):
        first = first[0]
    try:
        array = np.array(lists, object if isinstance(first, str | bytes) else None)
    except ValueError:
        raise ValueError(_RAGGED) from None
    # NumPy turns a mixture into text, and integers that no one type holds into floats.
    if array.dtype.kind in "SU" or (array.dtype == np.float64 and (np.abs(array) >= 2**63).any()):
        array = np.array(lists, object)
    if array.dtype == object:
        return _from_objects(array.ravel().tolist(), array.shape)
    return _from_numpy(array, threads)


def _from_objects(cells: list[Any], shape: tuple[int, ...]) -> Grid:
    if (texts := all_strings(cells)) is not None:
        return Grid(texts, None, shape)
    types = list(map(type, cells))
    kinds = set(types)
    if any(issubclass(kind, _LISTS) for kind in kinds):
        raise ValueError(_RAGGED)
    if any(issubclass(kind, str | bytes) for kind in kinds):
        try:
            texts = pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            texts = pa.nulls(0)
        if texts.type not in TEXT_TYPES:
            raise BadType("the cells mix text with other things; make them all text or all numbers")
        return _from_arrow(texts)._replace(shape=shape)
    # NaN is a number here, so whether a cell is missing depends on its type alone.
    is_given = {
        kind: issubclass(kind, float | np.floating) or not is_missing(cells[types.index(kind)])
        for kind in kinds
    }
    flags = bytes(map(is_given.__getitem__, types))
    present, given = np.frombuffer(flags, bool), list(itertools.compress(cells, flags))
    numbers = np.array(given)
    if given and numbers.dtype.kind in "fO" and all(isinstance(cell, int | np.integer) for cell in given):
        if min(given) < 0 or max(given) >= 2**64:
            raise ValueError(f"no integer type holds both {min(given)} and {max(given)}")
        numbers = np.array(given, np.uint64)
    filled = np.zeros(len(cells), number_type("cells that are not text", numbers.dtype))
    filled[present] = numbers
    return Grid(filled, present, shape)


def all_strings(cells: list[Any]) -> Any:
    """Many cells as Arrow's strings, if that is all they are. Joining them is thrice as fast as Arrow."""
    if len(cells) <= _FEW_TEXTS:
        return None
    try:
        spans = joined_spans(cells, only_strings=True)
    except TooMuchText:
        return None
    if spans is None:
        return None
    packed = spans.to_arrow()
    offsets = pa.py_buffer(arrow_offsets(packed).astype(np.int32))
    return pa.Array.from_buffers(pa.string(), len(cells), [None, offsets, packed.buffers()[2]])


def _from_arrow(array: Any) -> Grid:
    array.validate(full=True)
    kind = array.type
    if pa.types.is_dictionary(kind):
        text = kind.value_type in TEXT_TYPES
        if text:  # the cells may outgrow the type of their dictionary
            array = array.cast(pa.dictionary(kind.index_type, TEXT_TYPES[kind.value_type]))
        return _from_arrow(array.cast(array.type.value_type))
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    if kind in TEXT_TYPES:
        return Grid(joined_text(chunks, kind), None, (len(array),))
    if pa.types.is_null(kind):
        return Grid(np.zeros(len(array)), np.zeros(len(array), bool), (len(array),))
    array = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks or [pa.nulls(0, kind)])
    present = validity(array) if array.null_count else None
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return _from_arrow_lists(array, present)
    if pa.types.is_boolean(kind):
        return Grid(stored_booleans(array), present, (len(array),))
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise BadType(f"the cells must be booleans, integers, floats or text, got {kind}")
    return Grid(stored_numbers(array), present, (len(array),))


def _from_arrow_lists(lists: Any, present: Array | None) -> Grid:
    if not pa.types.is_fixed_size_list(lists.type):
        lengths = np.diff(lists.offsets.to_numpy())[slice(None) if present is None else present]
        if (lengths != lengths[:1]).any():
            raise ValueError(_RAGGED)
        lists = lists.cast(pa.list_(lists.type.value_type, int(lengths.max(initial=0))))
    width = lists.type.list_size
    items = _from_arrow(lists.values.slice(lists.offset * width, len(lists) * width))
    if present is not None and len(items.cells):
        present = np.repeat(present, len(items.cells) // len(lists))
        items = items._replace(present=present if items.present is None else present & items.present)
    return items._replace(shape=(len(lists), width, *items.shape[1:]))


def _from_table(table: Any, threads: int | None) -> Grid:
    if _is_pandas(table):
        kinds = set(table.dtypes)
        if len(kinds) == 1 and isinstance(kind := kinds.pop(), np.dtype) and kind.kind in "biuf":
            grid = _from_numpy(table.to_numpy(), threads)
            return grid._replace(present=grid.cells == grid.cells) if kind.kind == "f" else grid
        columns = [column for _, column in table.items()]
    else:
        columns = table.columns if isinstance(table, pa.Table | pa.RecordBatch) else list(table)
    grids, shape = [as_grid(column, threads) for column in columns], tuple(table.shape)
    if any(len(grid.shape) > 1 for grid in grids):
        raise BadType("a table's cells must be single numbers or texts; pass a column of lists on its own")
    present = None
    if any(grid.present is not None for grid in grids):
        known = [np.ones(shape[0], bool) if grid.present is None else grid.present for grid in grids]
        present = copied(np.stack(known).T, bool, threads).ravel()
    # A column of nothing but nulls says nothing about the type.
    typed = [grid.cells for grid in grids if grid.present is None or grid.present.any()]
    if any(map(is_text, typed)):
        if not all(map(is_text, typed)):
            raise BadType("the table mixes text with numbers; select columns of one kind")
        kind = pa.large_string() if all(str(t.type).endswith("string") for t in typed) else pa.large_binary()
        texts = joined_text([g.cells if is_text(g.cells) else pa.nulls(shape[0]) for g in grids], kind)
        order = np.arange(len(texts)).reshape(shape[::-1]).T.ravel()
        return Grid(texts.take(arrow_numbers(order)), present, shape)
    dtype = np.result_type(*{cells.dtype for cells in typed} or [float])
    if typed and dtype.kind == "f" and all(cells.dtype.kind != "f" for cells in typed):
        raise BadType("no integer type holds both uint64 and signed columns; convert them to one type")
    stacked = np.empty(shape[::-1], dtype)
    with np.errstate(invalid="ignore"):  # a null's cell holds anything
        for row, grid in zip(stacked, grids, strict=True):
            row[:] = grid.cells
    return Grid(copied(stacked.T, dtype, threads).ravel(), present, shape)
