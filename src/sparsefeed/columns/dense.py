"""Dense arrays to sparse tensors."""

import functools
import math
from itertools import accumulate

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import arrow_offsets, stored_booleans, validity
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.columns.cells.grids import Grid, all_strings, as_grid
from sparsefeed.errors import BadType
from sparsefeed.kernels.tensors import from_dense as kernels
from sparsefeed.kernels.text.fixed_width import arrow_text
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty, index_dtype, readonly
from sparsefeed.runtime.row_blocks import cuts, each
from sparsefeed.sparse.checks import check_size
from sparsefeed.sparse.container import Sparse, assemble
from sparsefeed.sparse.imports import is_scipy
from sparsefeed.sparse.values import exactly, is_text

_BITS = {dtype.itemsize: dtype for dtype in map(np.dtype, ("u1", "u2", "u4", "u8", "c16"))}
_NO_CELLS = np.empty(0, np.uint32)
_FALSE = np.array([255, 0, 0], np.uint8)  # as a pattern

Test = tuple[Array, Array]  # cells as unsigned integers, and the `_pattern` of those to drop


def from_dense(array: object, ignore_value: object = None, *, threads: int | None = None) -> Sparse:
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
    if type(array) is np.ndarray and array.dtype.kind == "O" and array.ndim and ignore_value is None:
        strings = _from_strings(array, threads)
        if strings is not None:
            return strings
    cells, present, shape = grid = as_grid(array, threads)
    if is_text(cells) or cells.dtype.kind in "SU":
        return _from_text(grid, ignore_value, threads)
    bits = cells.view(_BITS[cells.itemsize])
    is_unstated = ignore_value is None or (isinstance(ignore_value, str | bytes) and _is_untyped(grid))
    ignored = None if is_unstated else exactly("ignore_value", ignore_value, cells.dtype)
    if cells.dtype.kind != "c":
        test = readonly(bits), _pattern(cells.dtype, None if ignored is None else ignored.tobytes())
    elif ignored != ignored:  # NaN
        test = _where(cells == cells)
    else:
        test = _where(cells != (ignored or 0))
    offsets, indices, values = _compress(bits, test, present, shape, threads)
    return assemble(offsets, indices, values.view(cells.dtype), shape)


def _from_strings(array: Array, threads: int | None) -> Sparse | None:
    """For many Python strings and nothing else, of which only those that stay are encoded."""
    cells = array.ravel()
    if not len(cells) or type(cells[0]) is not str:
        return None
    try:
        kept = cells != ""
    except (TypeError, ValueError):  # pandas' NA, or an array
        return None
    values = all_strings(cells.compress(kept).tolist())
    if values is None:
        return None
    offsets, indices, _ = _compress(_NO_CELLS, _where(kept), None, array.shape, threads)
    return assemble(offsets, indices, values, array.shape)


def _is_untyped(grid: Grid) -> bool:
    """Whether there are no cells but nulls, which might as well be text."""
    return grid.present is not None and not grid.present.any()


def _where(kept: Array) -> Test:
    return readonly(kept.view(np.uint8)), _FALSE


@functools.lru_cache(maxsize=64)
def _pattern(dtype: np.dtype, ignored: bytes | None) -> Array:
    """The bits that equal the ignore value, as `mark` takes them: a mask, the lowest match and the spread."""
    bits = _BITS[dtype.itemsize]
    if ignored is None and dtype.kind == "u":
        return np.array([0, 1, 0], bits)  # which nothing matches
    ignored = ignored or dtype.type(-1 if dtype.kind == "i" else 0).tobytes()
    value = np.frombuffer(ignored, dtype)[0]
    low = int(np.frombuffer(ignored, bits)[0])
    mask = 256**dtype.itemsize - 1
    if dtype.kind == "b" and value:  # any byte but 0 is true
        return np.array([mask, 1, mask - 1], bits)
    if value != value:  # whatever the sign, all above infinity is NaN
        low = int(np.array(np.inf, dtype).view(bits)) + 1
        return np.array([mask >> 1, low, (mask >> 1) - low], bits)
    if dtype.kind == "f" and value == 0:  # of either sign
        return np.array([mask >> 1, 0, 0], bits)
    return np.array([mask, low, 0], bits)


def _both(present: Array | None, kept: Array) -> Array:
    return kept if present is None else present & kept


def _from_text(grid: Grid, ignored: object, threads: int | None) -> Sparse:
    cells, present, shape = grid
    ignored = "" if ignored is None else ignored
    if not isinstance(ignored, str | bytes):
        raise BadType(f"ignore_value must be text, since the cells are, got {ignored!r}")
    raw = ignored.encode() if isinstance(ignored, str) else ignored
    if is_text(cells):
        kept = _both(present, _differing(cells, raw))
        values = cells.filter(arrow_numbers(kept))
    else:  # only what stays is converted
        unicode = cells.dtype.kind == "U"
        kept = _both(present, cells != (raw.decode(errors="surrogateescape") if unicode else raw))
        values = arrow_text(cells.compress(kept))
        if values is None:
            raise ValueError("a cell holds a lone surrogate; decode its source with the right encoding")
    offsets, indices, _ = _compress(_NO_CELLS, _where(kept), None, shape, threads)
    return assemble(offsets, indices, values, shape)


def _differing(texts: pa.Array, ignored: bytes) -> Array:
    """Which cells are neither null nor the ignore value."""
    if ignored:
        import pyarrow.compute as pc

        return stored_booleans(pc.not_equal(texts, ignored).fill_null(False))
    offsets = arrow_offsets(texts)
    return _both(validity(texts) if texts.null_count else None, offsets[1:] != offsets[:-1])


def _compress(
    cells: Array, test: Test, present: Array | None, shape: tuple[int, ...], threads: int | None
) -> tuple[Array, Array, Array]:
    """Offsets, indices and values of the flat `cells` that are `present` and pass the `test`."""
    rows = math.prod(shape[:-1])
    width = shape[-1]
    size = rows * width
    if size == 0:
        dtype = index_dtype(rows, width)
        check_size("the row offsets", shape[:-1], dtype.itemsize, "put the widest axis last")
        return np.zeros(rows + 1, dtype), np.empty(0, dtype), np.empty(0, cells.dtype)
    marks = empty(-(-size // 64), _BITS[8])
    bounds = cuts(len(marks), size * min(cells.itemsize, 4) // 2, threads)

    def mark(start: int, stop: int) -> int:
        if present is not None:
            kernels.mark(start, stop, *_where(present), False, marks)
        return kernels.mark(start, stop, *test, present is not None, marks)

    begins = dict(zip(bounds, accumulate(each(mark, bounds, threads), initial=0), strict=True))
    entries = begins[len(marks)]
    dtype = index_dtype(rows, width, entries)
    offsets, indices = empty(rows + 1, dtype), empty(entries, dtype)
    values = empty(entries if len(cells) else 0, cells.dtype)

    def collect(start: int, stop: int) -> None:
        out = offsets, indices[: begins[stop]], values
        kernels.collect(start, stop, readonly(cells), marks, width, begins[start], out)

    each(collect, bounds, threads)
    offsets[rows] = entries
    return offsets, indices, values
