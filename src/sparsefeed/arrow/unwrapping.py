"""Arrow's values without what is wrapped around them: dictionaries, views and lists."""

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import has_offsets, is_list, is_plain_text, stored_numbers, validity, viewless
from sparsefeed.arrow.building import TEXT_TYPES
from sparsefeed.arrow.coded import NUMBER_TYPES, numbers_at
from sparsefeed.arrow.validation import intact, offsets_within
from sparsefeed.runtime.compile import Array

_MANY_CELLS = 4096


def plain(array: pa.Array, large: bool = False) -> pa.Array:
    """The array without a dictionary or run-length encoding, or an extension type around text or lists.

    With `large`, a dictionary's text may outgrow its type. Other views stay, for kernels to read.
    """
    if isinstance(array, pa.ExtensionArray):  # the storage of a UUID or a period is not its text
        stored = array.storage
        return stored if is_plain_text(stored.type) or is_list(stored.type) else array
    if isinstance(array, pa.DictionaryArray):
        if (numbers := _looked_up(array)) is not None:
            return numbers
        values = without_views(intact(array).dictionary)
        if large and values.type in TEXT_TYPES:
            values = values.cast(TEXT_TYPES[values.type])
        return plain(values.take(array.indices))
    if isinstance(array, pa.RunEndEncodedArray):
        from pyarrow.compute import run_end_decode

        return plain(run_end_decode(intact(array)))
    return array


def _looked_up(array: pa.DictionaryArray) -> pa.Array | None:
    """A quicker way than Arrow's, for many cells and few numbers."""
    entries = array.dictionary
    if entries.type not in NUMBER_TYPES or entries.null_count or array.offset:
        return None
    if not 0 < len(entries) <= len(array) >= _MANY_CELLS:
        return None
    table = stored_numbers(entries)
    numbers = pa.py_buffer(numbers_at(np.append(table, table[-1:]), array))
    return pa.Array.from_buffers(entries.type, len(array), [array.buffers()[0], numbers], array.null_count)


def list_items(array: pa.Array) -> tuple[Array, pa.Array]:
    """The offsets of each list's items, and the items. A null list has none, whatever its slot holds."""
    if has_offsets(array.type):
        values = array.values
        bounds = offsets_within(array, len(values))
        if not array.null_count or not np.diff(bounds)[~validity(array)].any():
            return bounds - bounds[0], values.slice(bounds[0], bounds[-1] - bounds[0])
    elif isinstance(array, pa.FixedSizeListArray) and not array.null_count:
        width = array.type.list_size
        return np.arange(len(array) + 1) * width, array.values.slice(array.offset * width, len(array) * width)
    intact(array)
    if isinstance(array.type, pa.MapType):
        array = array.view(pa.list_(array.values.type))
    lengths = array.value_lengths().fill_null(0).to_numpy()
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), array.flatten()


def without_views(array: pa.Array) -> pa.Array:
    """Arrow cannot take rows of string views, which Polars gives."""
    kind = viewless(array.type)
    return array if kind == array.type else array.cast(kind)
