"""Every kind of dense array that users bring, as flat cells and a shape."""

import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import is_list, stored_booleans, stored_numbers, stored_text, validity
from sparsefeed.arrow.building import TEXT_TYPES, arrow_numbers, arrow_texts, joined_text, one_array
from sparsefeed.arrow.unwrapping import list_items, plain, without_views
from sparsefeed.columns.cells.containers import FEW_TEXTS, ColumnLike, flat_cells, from_objects, variable_text
from sparsefeed.columns.cells.forms import Cell, Form, forms_of, is_missing, type_form, type_forms
from sparsefeed.columns.cells.text import TooMuchText, joined_spans
from sparsefeed.errors import BadType
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.row_blocks import copied
from sparsefeed.sparse.values import NUMBER_TYPES, Values, is_text, number_type

_AXES = (list, tuple, range, np.ndarray)
_TEXTS = {Form.TEXT, Form.BYTES}
_RAGGED = "the rows of a dense array must be of one length; pad them with the ignore value"


class Grid(NamedTuple):
    """Cells in row-major order, as a contiguous NumPy array or Arrow text, and which are not null."""

    cells: Values
    present: Array | None
    shape: tuple[int, ...]


def as_grid(array: ColumnLike, threads: int | None) -> Grid:
    if isinstance(array, np.ndarray):
        return _from_numpy(array, threads)
    if isinstance(array, _AXES):
        return _from_lists(array, threads)
    if hasattr(array, "columns") and hasattr(array, "shape"):
        return _from_table(array, threads)
    if _is_pandas(array) or hasattr(array, "__arrow_c_stream__") or hasattr(array, "__arrow_c_array__"):
        cells, _ = flat_cells(array)
        if not isinstance(cells, list):
            return _from_arrow(cells)
        if Form.LIST not in type_forms(cells):  # pandas writes null as NaN
            cells = [None if is_missing(cell) else cell for cell in cells]
        return _from_lists(cells, threads)
    return _from_numpy(np.asarray(array), threads)


def _is_pandas(array: ColumnLike) -> bool:
    return hasattr(array, "isna")


def _from_numpy(array: Array, threads: int | None) -> Grid:
    if array.ndim == 0:
        raise ValueError("array must have at least one axis; put a single cell in a list")
    if array.dtype.kind in "OT":
        if array.size and isinstance(array.flat[0], _AXES):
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


def _from_lists(lists: ColumnLike, threads: int | None) -> Grid:
    first = lists
    while isinstance(first, _AXES) and getattr(first, "shape", None) != () and len(first):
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


def _from_objects(cells: list[Cell], shape: tuple[int, ...]) -> Grid:
    if (texts := all_strings(cells)) is not None:
        return Grid(texts, None, shape)
    types = list(map(type, cells))
    forms = {kind: type_form(kind) for kind in set(types)}
    if Form.LIST in forms.values():
        raise ValueError(_RAGGED)
    if _TEXTS & set(forms.values()):
        if not forms_of(cells) <= {*_TEXTS, Form.MISSING}:
            raise BadType("the cells mix text with other things; make them all text or all numbers")
        return _from_arrow(from_objects(cells))._replace(shape=shape)
    # NaN is a number here, so whether a cell is missing depends on its type alone.
    is_given = {kind: form is not Form.MISSING for kind, form in forms.items()}
    flags = bytes(map(is_given.__getitem__, types))
    given = list(itertools.compress(cells, flags))
    numbers = np.array(given)
    are_integers = set(forms.values()) <= {Form.INTEGER, Form.BOOLEAN, Form.MISSING}
    if given and are_integers and numbers.dtype.kind in "fO":
        if min(given) < 0 or max(given) >= 2**64:
            raise ValueError(f"no integer type holds both {min(given)} and {max(given)}")
        numbers = np.array(given, np.uint64)
    present = np.frombuffer(flags, bool)
    filled = np.zeros(len(cells), number_type("cells that are not text", numbers.dtype))
    filled[present] = numbers
    return Grid(filled, present, shape)


def all_strings(cells: list[Cell]) -> pa.Array | None:
    """Many cells as Arrow's strings, if that is all they are. Joining them is thrice as fast as Arrow."""
    try:
        spans = joined_spans(cells, only_strings=True) if len(cells) > FEW_TEXTS else None
    except TooMuchText:
        return None
    if spans is None:
        return None
    offsets, data = stored_text(spans.to_arrow())
    return arrow_texts(offsets.astype(np.int32), data)


def _from_arrow(column: pa.Array | pa.ChunkedArray) -> Grid:
    column.validate(full=True)
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    kind = column.type
    if pa.types.is_dictionary(kind):
        chunks = [plain(chunk, large=True) for chunk in chunks or [pa.nulls(0, kind)]]
        kind = chunks[0].type
    shape = (len(column),)
    if kind in TEXT_TYPES:
        return Grid(joined_text(chunks, kind), None, shape)
    if pa.types.is_null(kind):
        return Grid(np.zeros(shape), np.zeros(shape, bool), shape)
    array = one_array(chunks, kind)
    present = validity(array) if array.null_count else None
    if is_list(kind):
        return _from_arrow_lists(array, present)
    if pa.types.is_boolean(kind):
        return Grid(stored_booleans(array), present, shape)
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise BadType(f"the cells must be booleans, integers, floats or text, got {kind}")
    return Grid(stored_numbers(array), present, shape)


def _from_arrow_lists(lists: pa.Array, present: Array | None) -> Grid:
    offsets, items = list_items(lists)
    lengths = np.diff(offsets) if present is None else np.diff(offsets)[present]
    width = getattr(lists.type, "list_size", int(lengths.max(initial=0)))
    if (lengths != width).any():
        raise ValueError(_RAGGED)
    if present is not None:  # a null list is a row of nulls
        places = (offsets[:-1, None] + np.arange(width)).ravel()
        items.validate(full=True)
        items = without_views(items).take(arrow_numbers(places, present.repeat(width)))
    grid = _from_arrow(items)
    return grid._replace(shape=(len(lists), width, *grid.shape[1:]))


def _from_table(table: ColumnLike, threads: int | None) -> Grid:
    if _is_pandas(table):
        kind, *others = set(table.dtypes) or [None]
        if not others and isinstance(kind, np.dtype) and kind.kind in "biuf":
            grid = _from_numpy(table.to_numpy(), threads)
            return grid._replace(present=grid.cells == grid.cells) if kind.kind == "f" else grid
        columns = [column for _, column in table.items()]
    else:
        columns = table.columns if isinstance(table, pa.Table | pa.RecordBatch) else list(table)
    grids = [as_grid(column, threads) for column in columns]
    shape = tuple(table.shape)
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
        are_strings = all(str(cells.type).endswith("string") for cells in typed)
        chunks = [grid.cells if is_text(grid.cells) else pa.nulls(shape[0]) for grid in grids]
        texts = joined_text(chunks, pa.large_string() if are_strings else pa.large_binary())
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
