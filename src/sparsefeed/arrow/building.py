"""Arrow arrays from NumPy's, and from one another."""

from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.runtime.compile import Array

TEXT_TYPES = {  # each with its large form
    pa.string(): pa.large_string(),
    pa.binary(): pa.large_binary(),
    pa.large_string(): pa.large_string(),
    pa.large_binary(): pa.large_binary(),
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
}


def joined_text(chunks: list[Any], kind: Any) -> Any:
    """Text arrays as one, of the type `kind` or, if that is a view or too small, of its large form."""
    view = kind in (pa.string_view(), pa.binary_view())
    if view or (len(chunks) > 1 and sum(chunk.nbytes for chunk in chunks) >= 2**31 - 1):
        kind = TEXT_TYPES[kind]
    chunks = [chunk if chunk.type == kind else chunk.cast(kind) for chunk in chunks]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks or [pa.nulls(0, kind)])


def arrow_numbers(array: Array) -> Any:
    """A contiguous array as Arrow's. Unlike `pa.array`, this does not import pandas."""
    data = np.packbits(array, bitorder="little") if array.dtype.kind == "b" else array
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, pa.py_buffer(data)])
