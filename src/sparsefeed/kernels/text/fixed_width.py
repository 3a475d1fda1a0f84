"""NumPy's text of fixed width, as Arrow. PyArrow's own conversion is slow, and ends a cell at any NUL."""

import numpy as np
import pyarrow as pa

from sparsefeed.kernels.text.utf8 import is_surrogate, write_utf8
from sparsefeed.runtime.compile import Array, kernel, wide
from sparsefeed.runtime.memory import INT64, empty, readonly
from sparsefeed.runtime.simd import bits, leading_zeros, load, store

_STEP = 16  # characters


def arrow_text(cells: Array) -> pa.Array | None:
    """A flat `S` or `U` array as large binary or large strings, or `None` if UTF-8 cannot hold it."""
    cells = np.require(cells, cells.dtype.newbyteorder("="), ["C", "A"])
    unit, kind = (np.uint32, pa.large_string()) if cells.dtype.kind == "U" else (np.uint8, pa.large_binary())
    offsets = empty(len(cells) + 1, INT64)
    packed = empty(cells.nbytes, np.uint8)
    if not _pack(readonly(np.frombuffer(cells, unit)), offsets, packed):
        return None
    data = pa.py_buffer(packed[: offsets[-1]])
    return pa.Array.from_buffers(kind, len(cells), [None, pa.py_buffer(offsets), data])


@kernel
def _pack(units: Array, offsets: Array, packed: Array) -> bool:
    width = len(units) // max(len(offsets) - 1, 1)
    at = offsets[0] = 0
    for cell in range(len(offsets) - 1):
        length = 0
        beyond_ascii = np.uint64(0)
        for done in range(0, width, _STEP):
            lanes = load(units, cell * width + done, _STEP)
            own = np.uint64((1 << min(width - done, _STEP)) - 1)
            used = bits(lanes != 0) & own
            length = done + 64 - leading_zeros(used) if used else length
            beyond_ascii |= bits(lanes > 127) & own
            store(packed, at + done, lanes)  # the next cell overwrites the excess
        if beyond_ascii and units.itemsize > 1:
            for i in range(length):
                point = wide(units[np.uint64(cell * width + i)])
                if is_surrogate(point) or point > 0x10FFFF:
                    return False
                at = write_utf8(packed, at, point)
        else:
            at += length
        offsets[cell + 1] = at
    return True
