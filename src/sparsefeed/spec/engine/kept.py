"""Columns that ride along with the features, as Arrow."""

import contextlib

import pyarrow as pa

from sparsefeed.arrow.building import list_type
from sparsefeed.arrow.unwrapping import plain, without_views
from sparsefeed.arrow.validation import intact
from sparsefeed.columns.cells.containers import from_objects, is_lossy_time
from sparsefeed.columns.cells.forms import Cell, Form, form_of, text_of
from sparsefeed.columns.cells.nesting import Block


def kept_column(block: Block) -> pa.ChunkedArray:
    if isinstance(block, list):
        return from_objects(block, _spelled)
    array = without_views(intact(block))
    if isinstance(array, pa.ListArray | pa.LargeListArray) and isinstance(array.values, pa.DictionaryArray):
        array = array.cast(list_type(array.type, array.values.dictionary.type))
    return pa.chunked_array([plain(array) if isinstance(array, pa.DictionaryArray) else array])


def _spelled(cell: Cell) -> bytes | None:
    """Among cells of other forms, whatever can be kept alone is kept as text."""
    if is_lossy_time(cell):
        return text_of(str(cell))
    if form_of(cell) in (Form.FLOAT, Form.BOOLEAN, Form.MAP, Form.UNREADABLE):
        try:
            cell = pa.array([cell]).cast(pa.large_string())[0].as_py()  # as `joined` spells it
        except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
            cell = str(cell) if form_of(cell) is Form.MAP else cell
    return text_of(cell)


def joined(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Blocks of Python objects each find their own type. Where no number type holds all, they become text."""
    if len({column.type for column in columns}) == 1:
        return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)
    zoned = [column.type for column in columns if getattr(column.type, "tz", None)]
    if zoned:  # within a block too, times are moved to the first one's zone
        columns = [one.cast(zoned[0]) if one.type in zoned else one for one in columns]
    with contextlib.suppress(pa.ArrowException):
        tables = [pa.table([column], ["x"]) for column in columns]
        return pa.concat_tables(tables, promote_options="permissive")["x"]
    with contextlib.suppress(pa.ArrowException):
        return joined([column.cast(pa.large_string()) for column in columns])
    return kept_column([cell for column in columns for cell in column.to_pylist()])
