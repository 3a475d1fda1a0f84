"""Arrow's types and buffers, as NumPy sees them. Unlike Arrow's own conversions, none imports pandas."""

import numpy as np
import pyarrow as pa

from sparsefeed.runtime.compile import Array

_SMALL = (pa.string(), pa.binary(), pa.list_(pa.null()), pa.map_(pa.string(), pa.null()))
_LARGE = (pa.large_string(), pa.large_binary(), pa.large_list(pa.null()))
_OFFSET_TYPES = {kind.id: np.int32 for kind in _SMALL} | {kind.id: np.int64 for kind in _LARGE}
_TEXTS = {kind.id for kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())}
_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
_SIGNED = ("int8", "int16", "int32", "int64", "float16", "float32", "float64")
_SIGNED_TYPES = {pa.from_numpy_dtype(name).id: np.dtype(name) for name in _SIGNED}
_NO_BYTES = np.frombuffer(b"", np.uint8)
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def is_plain_text(kind: pa.DataType) -> bool:
    """Strings or bytes between offsets, and not in views."""
    return kind.id in _TEXTS


def is_view(kind: pa.DataType) -> bool:
    return kind.id in _VIEWS


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, (*_LISTS, pa.MapType, pa.ListViewType, pa.LargeListViewType))


def has_offsets(kind: pa.DataType) -> bool:
    return kind.id in _OFFSET_TYPES


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type of the single values inside lists, dictionaries and the like."""
    inner = getattr(kind, "storage_type", None) or getattr(kind, "value_type", None)
    return kind if inner is None else value_type(inner)


def viewless(kind: pa.DataType) -> pa.DataType:
    """The type with large text in place of string views, at any depth."""
    if "_view" not in str(kind):
        return kind
    if pa.types.is_map(kind):
        return pa.map_(viewless(kind.key_type), viewless(kind.item_type))
    if isinstance(kind, _LISTS):
        return pa.large_list(viewless(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(viewless(field.type)) for field in kind])
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, viewless(kind.value_type))
    return _VIEWS.get(kind.id, kind)


def arrow_offsets(array: pa.Array) -> Array:
    dtype = np.dtype(_OFFSET_TYPES[array.type.id])
    if not len(array):
        return np.zeros(1, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array) + 1, array.offset * dtype.itemsize)


def stored_numbers(array: pa.Array) -> Array:
    """The integers or floats of an array, without a copy. A null's slot may hold anything."""
    kind = array.type
    dtype = _SIGNED_TYPES[kind.id] if kind.id in _SIGNED_TYPES else np.dtype(f"u{kind.byte_width}")
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize)


def stored_bytes(array: pa.Array) -> Array:
    """The whole buffer that the offsets of plain text point into."""
    return np.frombuffer(array.buffers()[2] or b"", np.uint8)


def stored_text(array: pa.Array) -> tuple[Array, Array]:
    """The offsets of plain text, from 0, and the bytes between them."""
    offsets = arrow_offsets(array)
    data = stored_bytes(array)[offsets[0] : offsets[-1]]
    return (offsets - offsets[0] if offsets[0] else offsets), data


def stored_booleans(array: pa.Array) -> Array:
    return _unpacked(array, 1)


def validity(array: pa.Array) -> Array:
    """Which cells are not null."""
    return _unpacked(array, 0) if array.null_count else np.ones(len(array), bool)


def null_bitmap(array: pa.Array) -> Array:
    """The validity bitmap up to the array's end, read-only. It is empty if no cell is null."""
    if not array.null_count:
        return _NO_BYTES
    bitmap = np.frombuffer(array.buffers()[0], np.uint8, (array.offset + len(array) + 7) // 8)
    bitmap.setflags(write=False)
    return bitmap


def _unpacked(array: pa.Array, buffer: int) -> Array:
    first, skipped = divmod(array.offset, 8)
    bitmap = np.frombuffer(array.buffers()[buffer] or b"", np.uint8, (skipped + len(array) + 7) // 8, first)
    return np.unpackbits(bitmap, count=skipped + len(array), bitorder="little")[skipped:].view(bool)
