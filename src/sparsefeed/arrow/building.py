"""Arrow arrays from NumPy's, and from one another."""

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import viewless
from sparsefeed.runtime.compile import Array

TEXT_TYPES = {  # each with its large form
    pa.string(): pa.large_string(),
    pa.binary(): pa.large_binary(),
    pa.large_string(): pa.large_string(),
    pa.large_binary(): pa.large_binary(),
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
}


def joined_text(chunks: list[pa.Array], kind: pa.DataType) -> pa.Array:
    """Text arrays as one, of the type `kind` or, if that is a view or too small, of its large form."""
    is_large = len(chunks) > 1 and sum(chunk.nbytes for chunk in chunks) >= 2**31 - 1
    kind = TEXT_TYPES[kind] if is_large else viewless(kind)
    return one_array([chunk if chunk.type == kind else chunk.cast(kind) for chunk in chunks], kind)


def one_array(chunks: list[pa.Array], kind: pa.DataType) -> pa.Array:
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks or [pa.nulls(0, kind)])


def list_type(lists: pa.DataType, items: pa.DataType) -> pa.DataType:
    """The type of a list or large list, with another type of items."""
    make = pa.large_list if pa.types.is_large_list(lists) else pa.list_
    return make(lists.value_field.with_type(items))


def arrow_numbers(array: Array, valid: Array | None = None) -> pa.Array:
    """A contiguous array as Arrow's, null where not `valid`. Unlike `pa.array`, it imports no pandas."""
    data = _bitmap(array) if array.dtype.kind == "b" else pa.py_buffer(array)
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [_bitmap(valid), data])


def arrow_texts(
    offsets: Array, data: Array | bytes, valid: Array | None = None, *, binary: bool = False
) -> pa.Array:
    """The strings between `offsets`, null where not `valid`, and large for int64. Nothing is checked."""
    kind = pa.binary() if binary else pa.string()
    if offsets.itemsize == 8:
        kind = TEXT_TYPES[kind]
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def _bitmap(flags: Array | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))
