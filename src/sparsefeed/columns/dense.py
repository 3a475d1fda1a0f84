"""Dense arrays to sparse tensors."""

import functools
import math
from itertools import accumulate
from typing import Any

import numpy as np

from sparsefeed.columns.buffers import stored_booleans
from sparsefeed.columns.grids import Grid, as_grid
from sparsefeed.kernels import dense as kernels
from sparsefeed.kernels.compile import Array
from sparsefeed.kernels.fixed_text import arrow_text
from sparsefeed.kernels.memory import empty, index_dtype, readonly
from sparsefeed.sparse.container import Sparse, assemble
from sparsefeed.sparse.imports import is_scipy
from sparsefeed.sparse.values import arrow_numbers, exactly, is_text
from sparsefeed.sparse.work import MAX_BYTES, check_size, cuts, each

_DEFAULTS = {"b": False, "i": -1, "u": None, "f": 0.0, "c": 0.0}
_BITS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64, 16: np.complex128}
_NO_CELLS = readonly(np.empty(0, np.uint32))


def from_dense(array: Any, ignore_value: Any = None, *, threads: int | None = None) -> Sparse:
    """The cells of an array that differ from `ignore_value`, in row-major order. Nulls always go.

    The default is `""` for text, -1 for signed integers, 0 for floats and `False` for booleans; unsigned
    integers have none. `ignore_value=nan` drops NaN. `array` is a nested list, an array of any rank from 1
    up, a column or a table. A `Sparse` comes back as it is, and a SciPy matrix with nothing dropped.

    >>> x = sf.from_dense([[4, -1], [0, 9]])
    >>> x.offsets.tolist(), x.indices.tolist(), x.values.tolist()
    ([0, 1, 3], [0, 0, 1], [4, 0, 9])
    """
    if isinstance(array, Sparse):
        return array
    if is_scipy(array):
        return Sparse.from_scipy(array)
    grid = as_grid(array, threads)
    cells, present, shape = grid
    if is_text(cells) or cells.dtype.kind in "SU":
        return _from_text(grid, ignore_value, threads)
    if ignore_value is None or (isinstance(ignore_value, str | bytes) and _is_untyped(grid)):
        ignore_value = _DEFAULTS[cells.dtype.kind]
    pattern = None
    if ignore_value is not None:
        ignored = exactly("ignore_value", ignore_value, cells.dtype)
        if cells.dtype.kind == "c":
            present = _both(present, cells != ignored if ignored == ignored else cells == cells)
        else:
            pattern = _pattern(cells.dtype, ignored.tobytes())
    offsets, indices, values = _compress(
        readonly(cells).view(_BITS[cells.itemsize]), pattern, present, shape, threads
    )
    return assemble(offsets, indices, values.view(cells.dtype), shape)


def _is_untyped(grid: Grid) -> bool:
    """Whether there are no cells but nulls, which might as well be text."""
    return grid.present is not None and not grid.present.any()


def _both(present: Array | None, kept: Array) -> Array:
    return kept if present is None else present & kept


@functools.lru_cache(maxsize=64)
def _pattern(dtype: np.dtype, ignored: bytes) -> Array:
    """The bits that equal the ignore value, as `mark` takes them: a mask, the lowest match and the span."""
    bits = _BITS[dtype.itemsize]
    value, low = np.frombuffer(ignored, dtype)[0], int(np.frombuffer(ignored, bits)[0])
    mask = 256**dtype.itemsize - 1
    if dtype.kind == "b" and value:  # any byte but 0 is true
        return np.array([mask, 1, mask - 1], bits)
    if value != value:  # whatever the sign, all above infinity is NaN
        low = int(np.array(np.inf, dtype).view(bits)) + 1
        return np.array([mask >> 1, low, (mask >> 1) - low], bits)
    return np.array([mask >> 1, 0, 0] if dtype.kind == "f" and value == 0 else [mask, low, 0], bits)


def _from_text(grid: Grid, ignored: Any, threads: int | None) -> Sparse:
    cells, present, shape = grid
    ignored = "" if ignored is None else ignored
    if not isinstance(ignored, str | bytes):
        raise TypeError(f"ignore_value must be text, since the cells are, got {ignored!r}")
    raw = ignored.encode() if isinstance(ignored, str) else ignored
    if is_text(cells):
        import pyarrow.compute as pc

        kept = _both(present, stored_booleans(pc.not_equal(cells, raw).fill_null(False)))
        values = cells.filter(arrow_numbers(kept))
    else:  # only what stays is converted
        unicode = cells.dtype.kind == "U"
        kept = _both(present, cells != (raw.decode(errors="surrogateescape") if unicode else raw))
        values = arrow_text(cells.compress(kept))
        if values is None:
            raise ValueError("a cell holds a lone surrogate; decode its source with the right encoding")
    offsets, indices, _ = _compress(_NO_CELLS, None, kept, shape, threads)
    return assemble(offsets, indices, values, shape)


def _compress(
    cells: Array, pattern: Array | None, present: Array | None, shape: tuple[int, ...], threads: int | None
) -> tuple[Array, Array, Array]:
    """Offsets, indices and values of the flat `cells` that are `present` and do not match the `pattern`."""
    rows, width = math.prod(shape[:-1]), shape[-1]
    size = rows * width
    if size == 0:
        dtype = index_dtype(rows, width)
        check_size("the row offsets", shape[:-1], dtype.itemsize, MAX_BYTES, "put the widest axis last")
        return np.zeros(rows + 1, dtype), np.empty(0, dtype), np.empty(0, cells.dtype)
    marks = empty(-(-size // 64), np.uint64)
    marks.fill(2**64 - 1)
    marks[-1] = 2 ** ((size - 1) % 64 + 1) - 1

    def mark(start: int, stop: int) -> int:
        if present is not None:
            packed = np.packbits(present[64 * start : 64 * stop], bitorder="little")
            marks[start:stop].view(np.uint8)[: len(packed)] = packed
        if pattern is not None:
            kernels.mark(cells[64 * start :], pattern, marks[start:stop])
        return kernels.count_marks(marks[start:stop])

    bounds = cuts(len(marks), size * min(cells.itemsize, 4) // 2, threads)
    begins = dict(zip(bounds, [0, *accumulate(each(mark, bounds, threads))], strict=True))
    entries = begins[len(marks)]
    dtype = index_dtype(rows, width, entries)
    offsets, indices = empty(rows + 1, dtype), empty(entries, dtype)
    values = empty(entries if len(cells) else 0, cells.dtype)

    def collect(start: int, stop: int) -> None:
        scratch, out = np.empty(kernels.SCRATCH, np.int32), (offsets, indices[: begins[stop]], values)
        kernels.collect(cells, marks[start:stop], 64 * start, width, begins[start], scratch, out)

    each(collect, bounds, threads)
    offsets[-1] = entries
    return offsets, indices, values
