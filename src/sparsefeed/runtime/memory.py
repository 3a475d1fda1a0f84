"""Arrays for kernels to fill."""

import itertools

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from sparsefeed.runtime.compile import Array, kernel

INT32_MAX = 2**31 - 1
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_POOLED_ITEMS = 1 << 14
_staggers = itertools.cycle(range(0, 4096, 1024 + 64))


def empty(count: int, dtype: DTypeLike) -> Array:
    """An uninitialised array. Large ones come from Arrow's pool, which reuses pages: fresh ones are slow."""
    if count < _POOLED_ITEMS:
        return np.empty(count, dtype)
    # Arrays that are filled in step fight over the same cache sets if they start a power of two apart.
    stagger = next(_staggers)
    buffer = pa.allocate_buffer(int(count) * np.dtype(dtype).itemsize + stagger)
    return np.frombuffer(buffer, dtype, count, stagger)


def taken(items: Array, places: Array) -> Array:
    """`items[places]` for places that are known to be inside. NumPy would first copy them to int64."""
    out = empty(len(places), items.dtype)
    _take(readonly(items), readonly(places), out)
    return out


@kernel
def _take(items: Array, places: Array, out: Array) -> None:
    for i in range(len(places)):
        out[i] = items[np.uint64(places[i])]


def readonly(array: Array) -> Array:
    """A read-only view. Numba compiles anew for each kind of array, so inputs are all made this kind."""
    view = array.view()
    view.setflags(write=False)
    return view


def index_dtype(*sizes: int) -> np.dtype:
    """The type of offsets and indices for a tensor with these sizes: rows, width and entries."""
    return INT32 if max(sizes) <= INT32_MAX else INT64
