"""The canonical form: each row's indices sorted and unique."""

import functools

import numpy as np

from sparsefeed.arguments import check_choice
from sparsefeed.kernels.tensors import sorting
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty
from sparsefeed.runtime.row_blocks import close_gaps, cuts, each
from sparsefeed.sparse.checks import Checked, Parts, fitted
from sparsefeed.sparse.values import ONE, is_text, take

RULES = {"sum": sorting.SUM, "first": sorting.FIRST, "last": sorting.LAST, "error": sorting.ERROR}
RULE_NAMES = tuple(RULES)

_COST_PER_ENTRY = 128


def canonical_parts(x: Checked, duplicates: str, threads: int | None) -> Parts:
    """`x` sorted and unique. A tensor without values gains them only if there are duplicates to count."""
    check_choice("duplicates", duplicates, RULE_NAMES)
    values = x.values
    if x.is_canonical:
        return x.offsets, x.indices, values, x.shape
    if values is None:
        one = ONE if x.longest <= sorting.FLOAT32_COUNTS else np.ones(1)
        offsets, indices, counts = _sorted(x, one, duplicates, threads)
        counted = duplicates == "sum" and len(indices) < len(x.indices)
        values = counts.astype(np.float32, copy=False) if counted else None
    elif is_text(values):  # text has no sum, so its duplicates need another rule
        positions = np.arange(len(values))
        offsets, indices, order = _sorted(
            x, positions, "error" if duplicates == "sum" else duplicates, threads
        )
        values = take(values, order)
    elif values.dtype.kind == "c":
        offsets, indices, real = _sorted(x, values.real.copy(), duplicates, threads)
        imaginary = _sorted(x, values.imag.copy(), duplicates, threads)[2]
        values = np.column_stack([real, imaginary]).view(values.dtype).ravel()
    elif values.dtype.char == "e":  # Numba has no float16
        offsets, indices, wide = _sorted(x, values.astype(np.float32), duplicates, threads)
        values = wide.astype(np.float16)
    else:
        offsets, indices, values = _sorted(x, values, duplicates, threads)
    found = offsets, indices, values, x.shape
    return found if indices.itemsize == 4 else fitted(*found)  # fewer entries may fit a narrower type


@functools.cache
def _limits(dtype: np.dtype) -> Array:
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    return np.array([-np.inf, np.inf])


def _sorted(x: Checked, values: Array, duplicates: str, threads: int | None) -> tuple[Array, Array, Array]:
    """Offsets, indices and values. A single value stands for all."""
    old_offsets, old_indices, old_values, longest = x.offsets, x.indices, values, x.longest
    entries, index_type, limits = len(old_indices), old_indices.dtype, _limits(values.dtype)
    offsets, indices = empty(len(old_offsets), index_type), empty(entries, index_type)
    values = empty(entries, values.dtype)

    def sort(start: int, stop: int) -> None:
        keys, items = indices, values  # short rows need no spare room
        if longest > sorting.SHORT_ROW:
            spare = min(longest, old_offsets[stop] - old_offsets[start])
            keys, items = empty(spare, index_type), empty(spare, values.dtype)
        old = old_offsets, old_indices, old_values
        row, index = sorting.sort_rows(
            start, stop, *old, RULES[duplicates], limits, keys, items, offsets, indices, values
        )
        if row >= 0 and duplicates == "sum":
            raise ValueError(
                f"row {row}: the sum at index {index} overflows {values.dtype}; widen it with astype"
            )
        if row >= 0:
            raise ValueError(
                f"row {row} has index {index} more than once; "
                "pass duplicates='first' or 'last', or for numbers 'sum'"
            )

    bounds = cuts(len(offsets) - 1, entries * _COST_PER_ENTRY, threads, old_offsets)
    each(sort, bounds, threads)
    offsets[0] = 0
    close_gaps(offsets, bounds, old_offsets, indices, values)  # that duplicates left
    kept = offsets.item(-1)
    return offsets, indices[:kept], values[:kept]
