"""The canonical form: each row's indices sorted and unique."""

import functools
from itertools import pairwise

import numpy as np

from sparsefeed.errors import check_choice
from sparsefeed.kernels import sorting
from sparsefeed.kernels.compile import Array
from sparsefeed.kernels.memory import empty, readonly
from sparsefeed.sparse.checks import Checked, Parts, fitted
from sparsefeed.sparse.values import is_text, take
from sparsefeed.sparse.work import cuts, each

RULES = {"sum": sorting.SUM, "first": sorting.FIRST, "last": sorting.LAST, "error": sorting.ERROR}
FLOAT32_COUNTS = 2**24  # float32 stops counting here

_ONE = np.ones(1, np.float32)
_COST_PER_ENTRY = 128


def canonical_parts(x: Checked, duplicates: str, threads: int | None) -> Parts:
    """`x` sorted and unique. A tensor without values gains them only if there are duplicates to count."""
    check_choice("duplicates", duplicates, RULES)
    values = x.values
    if x.is_canonical:
        return x.offsets, x.indices, values, x.shape
    if values is None:
        one = _ONE if x.longest <= FLOAT32_COUNTS else np.ones(1)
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
    else:
        wide = values.astype(np.float32) if values.dtype == np.float16 else values
        offsets, indices, wide = _sorted(x, wide, duplicates, threads)
        values = wide.astype(values.dtype, copy=False)
    return fitted(offsets, indices, values, x.shape)


@functools.cache
def _limits(dtype: np.dtype) -> Array:
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    return np.array([-np.inf, np.inf])


def _sorted(x: Checked, values: Array, duplicates: str, threads: int | None) -> tuple[Array, Array, Array]:
    """Offsets, indices and values. A single value stands for all."""
    entries, index_type = len(x.indices), x.indices.dtype
    old_offsets, old_indices, old_values = readonly(x.offsets), readonly(x.indices), readonly(values)
    offsets, indices = empty(len(x.offsets), index_type), empty(entries, index_type)
    values = empty(entries, values.dtype)
    rules = int(len(old_values) > 1), RULES[duplicates], _limits(values.dtype)

    def sort(start: int, stop: int) -> None:
        spare = min(x.longest, old_offsets[stop] - old_offsets[start]) if x.longest > sorting.SHORT_ROW else 0
        scratch = np.empty(sorting.COUNTS, index_type), empty(spare, index_type), empty(spare, values.dtype)
        out = offsets[start + 1 :], indices, values
        row, index = sorting.sort_rows(
            old_offsets[start : stop + 1], old_indices, old_values, *rules, scratch, out
        )
        if row >= 0 and duplicates == "sum":
            raise ValueError(
                f"row {start + row}: the sum at index {index} overflows {values.dtype}; widen it with astype"
            )
        if row >= 0:
            raise ValueError(
                f"row {start + row} has index {index} more than once; "
                "pass duplicates='first' or 'last', or for numbers 'sum'"
            )

    bounds = cuts(len(offsets) - 1, entries * _COST_PER_ENTRY, threads, old_offsets)
    each(sort, bounds, threads)
    offsets[0] = 0
    for start, stop in pairwise(bounds[1:]):  # close the gaps that duplicates left
        begin, end = old_offsets[start], offsets[stop]
        if gap := begin - offsets[start]:
            indices[begin - gap : end - gap] = indices[begin:end]
            values[begin - gap : end - gap] = values[begin:end]
            offsets[start + 1 : stop + 1] -= gap
    return offsets, indices[: offsets[-1]], values[: offsets[-1]]
