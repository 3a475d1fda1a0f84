"""Arrow's values without what is wrapped around them: dictionaries, views and lists."""

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import (
    has_offsets,
    is_list,
    is_plain_text,
    is_view,
    validity,
)
from sparsefeed.arrow.building import TEXT_TYPES
from sparsefeed.arrow.validation import intact, offsets_within
from sparsefeed.runtime.compile import Array


def plain(array: pa.Array) -> pa.Array:
    """The array without a dictionary or run-length encoding, or an extension type around text or lists."""
    if isinstance(array, pa.ExtensionArray):  # the storage of a UUID or a period is not its text
        stored = array.storage
        return stored if is_plain_text(stored.type) or is_list(stored.type) else array
    if isinstance(array, pa.DictionaryArray):
        values = intact(array).dictionary
        values = values.cast(TEXT_TYPES[values.type]) if is_view(values.type) else values
        return plain(values.take(array.indices))
    if isinstance(array, pa.RunEndEncodedArray):
        from pyarrow.compute import run_end_decode

        return plain(run_end_decode(intact(array)))
    return array


def list_items(array: pa.Array) -> tuple[Array, pa.Array]:
    """The offsets of each list's items, and the items. A null list has none, whatever its slot holds."""
    if has_offsets(array.type):
        values = array.values
        bounds = offsets_within(array, len(values))
        if not array.null_count or not np.diff(bounds)[~validity(array)].any():
            return bounds - bounds[0], values.slice(bounds[0], bounds[-1] - bounds[0])
    intact(array)
    if isinstance(array.type, pa.MapType):
        array = array.view(pa.list_(array.values.type))
    lengths = array.value_lengths().fill_null(0).to_numpy()
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), array.flatten()


def without_views(array: pa.Array) -> pa.Array:
    """Arrow cannot take rows of string views, which Polars gives."""
    return array.cast(_without_views(array.type)) if "_view" in str(array.type) else array


def _without_views(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type))
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)
