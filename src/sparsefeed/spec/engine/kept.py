"""Columns that ride along with the features, as Arrow."""

from typing import Any

import pyarrow as pa

from sparsefeed.arrow.buffers import is_list, value_type
from sparsefeed.arrow.unwrapping import plain, without_views
from sparsefeed.arrow.validation import intact
from sparsefeed.columns.cells.containers import LISTS, from_objects
from sparsefeed.columns.cells.text import Block


def kept_column(block: Block) -> pa.ChunkedArray:
    array = _from_cells(block) if isinstance(block, list) else without_views(intact(block))
    array = plain(array) if isinstance(array, pa.DictionaryArray) else array
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _from_cells(cells: list[Any]) -> pa.Array | pa.ChunkedArray:
    """Mixed cells come as bytes, which stay so only if some cell was."""
    array = from_objects(cells)
    if value_type(array.type) != pa.large_binary():
        return array
    items = (item for cell in cells for item in (cell if isinstance(cell, LISTS) else [cell]))
    if any(isinstance(item, bytes | bytearray) for item in items):
        return array
    return array.cast(pa.large_list(pa.large_string()) if is_list(array.type) else pa.large_string())


def joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Blocks of Python objects each find their own type. Where no number type holds all, they become text."""
    if len({part.type for part in parts}) == 1:
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
    try:
        return pa.concat_tables([pa.table([part], ["x"]) for part in parts], promote_options="permissive")[
            "x"
        ]
    except pa.ArrowException:
        return joined([part.cast(pa.large_string()) for part in parts])
