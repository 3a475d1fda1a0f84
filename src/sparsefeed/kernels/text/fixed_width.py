"""NumPy's text of fixed width, as Arrow. PyArrow's own conversion is slow, and ends a cell at any NUL."""

import numpy as np
import pyarrow as pa

from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT64, empty, readonly
from sparsefeed.runtime.simd import bits, leading_zeros, load, store

_STEP = 16  # characters


def arrow_text(cells: Array) -> pa.Array | None:
    """A flat `S` or `U` array as large binary or large strings, or `None` if UTF-8 cannot hold it."""
    cells = np.require(cells, cells.dtype.newbyteorder("="), ["C", "A"])
    unit, kind = (np.uint32, pa.large_string()) if cells.dtype.kind == "U" else (np.uint8, pa.large_binary())
    offsets, packed = empty(len(cells) + 1, INT64), empty(cells.nbytes, np.uint8)
    if not _pack(readonly(np.frombuffer(cells, unit)), offsets, packed):
        return None
    data = pa.py_buffer(packed[: offsets[-1]])
    return pa.Array.from_buffers(kind, len(cells), [None, pa.py_buffer(offsets), data])


@kernel
def _pack(units: Array, offsets: Array, packed: Array) -> bool:
    width = len(units) // max(len(offsets) - 1, 1)
    at = offsets[0] = 0
    for cell in range(len(offsets) - 1):
        length, high = 0, np.uint64(0)
        for done in range(0, width, _STEP):
            lanes = load(units, cell * width + done, _STEP)
            own = np.uint64((1 << min(width - done, _STEP)) - 1)
            used = bits(lanes != 0) & own
            length = done + 64 - leading_zeros(used) if used else length
            high |= bits(lanes > 127) & own
            store(packed, at + done, lanes)  # the next cell overwrites the excess
        if high and units.itemsize > 1:
            at = _encode(units[cell * width :][:length], packed, at)
            if at < 0:
                return False
        else:
            at += length
        offsets[cell + 1] = at
    return True


@inline
def _encode(points: Array, packed: Array, at: int) -> int:
    """Write UTF-8, and give where it ends, or -1."""
    for i in range(len(points)):
        point = wide(points[i])
        if point >> 11 == 0x1B or point > 0x10FFFF:  # a surrogate, or no character at all
            return -1
        more = wide(point > 0x7F) + (point > 0x7FF) + (point > 0xFFFF)
        packed[at] = (0xF0E0C000 >> 8 * more & 0xFF) | point >> 6 * more
        for byte in range(1, more + 1):
            packed[at + byte] = 0x80 | point >> 6 * (more - byte) & 0x3F
        at += more + 1
    return at
