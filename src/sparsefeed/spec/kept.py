"""Columns that ride along with the features, as Arrow."""

import pyarrow as pa

from sparsefeed.columns.arrow import from_objects
from sparsefeed.columns.damage import intact
from sparsefeed.columns.text import Block, plain
from sparsefeed.spec.rows import without_views


def kept_column(block: Block) -> pa.ChunkedArray:
    array = from_objects(block) if isinstance(block, list) else without_views(intact(block))
    array = plain(array) if isinstance(array, pa.DictionaryArray) else array
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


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
