"""The number parser: spans to integers and correctly rounded floats.

Ordinary numbers are read in vector lanes. The odd ones are left to `number_grammar`.
"""

import numpy as np

from sparsefeed.kernels.numbers.float_lanes import floats_in_lanes
from sparsefeed.kernels.numbers.integer_lanes import integers_in_lanes
from sparsefeed.kernels.numbers.number_grammar import read_floats, read_integers
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array, pays_off
from sparsefeed.runtime.memory import INT32, empty

_LIMITS = {np.dtype(f"int{size}"): (-(2 ** (size - 1)), 2 ** (size - 1) - 1) for size in (32, 64)}


def read_numbers(spans: Spans, dtype: np.dtype) -> tuple[Array, Array]:
    """The values as int32, int64, float32 or float64, and which spans are not such values."""
    if dtype.kind == "i":
        return _read_integers(spans, dtype, *_LIMITS[dtype], base=0, only_digits=False)
    values, odd = ordinary_floats(spans, dtype)
    return values, read_floats(spans, odd, values) if len(odd) else odd


def ordinary_floats(spans: Spans, dtype: np.dtype) -> tuple[Array, Array]:
    """The values that lanes read, and which spans they leave."""
    values = empty(spans.size, dtype)
    if not pays_off(floats_in_lanes, spans.size):
        return values, np.arange(spans.size, dtype=INT32)
    odd = empty(spans.size, INT32)
    return values, odd[: floats_in_lanes(*spans, values, odd)]


def read_indices(
    spans: Spans, dtype: np.dtype, width: int, base: int = 0, *, only_digits: bool = True
) -> tuple[Array, Array]:
    """As `read_numbers`, for indices: they count from `base` and stay below `width`."""
    return _read_integers(spans, dtype, base, width - 1 + base, base, only_digits)


def _read_integers(
    spans: Spans, dtype: np.dtype, low: int, high: int, base: int, only_digits: bool
) -> tuple[Array, Array]:
    values, odd = empty(spans.size, dtype), empty(spans.size, INT32)
    count = integers_in_lanes(*spans, low, high, base, values, odd)
    if count:
        count = read_integers(spans, odd[:count], low, high, base, only_digits, values)
    return values, odd[:count]
