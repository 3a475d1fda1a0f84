"""The canonical form: each row's indices sorted and unique."""

import numpy as np

from sparsefeed.arguments import check_choice
from sparsefeed.kernels.tensors import sorting
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty, readonly
from sparsefeed.runtime.row_blocks import close_gaps, cuts, each
from sparsefeed.sparse.checks import Checked, Parts, fitted
from sparsefeed.sparse.values import ONE, is_text, take

RULES = {"sum": sorting.SUM, "first": sorting.FIRST, "last": sorting.LAST, "error": sorting.ERROR}
_COST_PER_ENTRY = 128


def canonical_parts(x: Checked, duplicates: str, threads: int | None) -> Parts:
    """`x` sorted and unique. A tensor without values gains them only if there are duplicates to count."""
    check_choice("duplicates", duplicates, RULES)
    values = x.values
    if x.is_canonical:
        return Parts(x.offsets, x.indices, values, x.shape)
    if values is None:
        one = ONE if x.longest <= sorting.FLOAT32_COUNTS else np.ones(1)
        offsets, indices, counts = _sorted(x, one, duplicates, threads)
        counted = duplicates == "sum" and len(indices) < len(x.indices)
        values = counts.astype(np.float32, copy=False) if counted else None
    elif is_text(values):  # text has no sum, so its duplicates need another rule
        rule = "error" if duplicates == "sum" else duplicates
        offsets, indices, order = _sorted(x, np.arange(len(values)), rule, threads)
        values = take(values, order)
    elif values.dtype.kind == "c":
        offsets, indices, real = _sorted(x, values.real.copy(), duplicates, threads)
        _, _, imaginary = _sorted(x, values.imag.copy(), duplicates, threads)
        values = np.column_stack([real, imaginary]).view(values.dtype).ravel()
    elif values.dtype == np.float16:  # Numba has no float16
        offsets, indices, wide = _sorted(x, values.astype(np.float32), duplicates, threads)
        values = wide.astype(np.float16)
    else:
        offsets, indices, values = _sorted(x, values, duplicates, threads)
    return fitted(offsets, indices, values, x.shape)  # fewer entries may fit a narrower type


def _sorted(
    x: Checked, old_values: Array, duplicates: str, threads: int | None
) -> tuple[Array, Array, Array]:
    """Offsets, indices and values. A single value stands for all."""
    dtype = old_values.dtype
    limits = np.array([-np.inf, np.inf])
    if dtype.kind in "iu":
        limits = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    old = readonly(x.offsets), readonly(x.indices), readonly(old_values)
    offsets = empty(len(x.offsets), x.offsets.dtype)
    indices, values = empty(len(x.indices), x.indices.dtype), empty(len(x.indices), dtype)
    out = offsets, indices, values

    def sort(start: int, stop: int) -> None:
        spare = indices, values  # short rows never touch it
        if x.longest > sorting.SHORT_ROW:
            room = min(x.longest, x.offsets[stop] - x.offsets[start])
            spare = empty(room, indices.dtype), empty(room, dtype)
        row, index = sorting.sort_rows(start, stop, old, RULES[duplicates], limits, spare, out)
        if row >= 0 and duplicates == "sum":
            raise ValueError(f"row {row}: the sum at index {index} overflows {dtype}; widen it with astype")
        if row >= 0:
            remedy = "pass " + option("duplicates", "first") + ' or "last", or for numbers "sum"'
            raise ValueError(f"row {row} has index {index} more than once; " + remedy)

    bounds = cuts(len(offsets) - 1, len(indices) * _COST_PER_ENTRY, threads, x.offsets)
    each(sort, bounds, threads)
    offsets[0] = 0
    close_gaps(offsets, bounds, x.offsets, indices, values)  # that duplicates left
    kept = offsets.item(-1)
    return offsets, indices[:kept], values[:kept]
