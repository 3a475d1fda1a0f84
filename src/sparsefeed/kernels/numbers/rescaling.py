"""What `Numeric` does to numbers once they are read. It is all in float64, and narrowed only at the end."""

import numpy as np

from sparsefeed.runtime.compile import Array, inline, kernel
from sparsefeed.runtime.simd import Vector, convert, load, store, view, where

_LANES = 16  # more than a register holds, so that their steps overlap
ROOT_OF_HALF = int(np.sqrt(0.5).view(np.int64))
_EXPONENT = 0x7FF << 52
_FOUR = int(np.float64(4).view(np.int64))
_WHOLE, _WHOLE_BITS = 2.0**52, 0x433 << 52  # from here on, the low bits of a float are a whole number
_LOG_2_HIGH, _LOG_2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_SERIES = (
    6.666666666666735130e-01,
    3.999999999940941908e-01,
    2.857142874366239149e-01,
    2.222219843214978396e-01,
    1.818357216161805012e-01,
    1.531383769920937332e-01,
    1.479819860511658591e-01,
)


@kernel
def rescale(values: Array, steps: Array, out: Array) -> None:
    """`values` are columns of one length, end to end, and `out` may be the same array.

    Each column has a row of `steps`: what fills its NaNs, whether to take `log1p`, what fills the NaNs
    after that, what to subtract, and what to multiply by.
    """
    size = len(values) // len(steps)
    for column in range(len(steps)):
        fill, takes_log = steps[column, 0], steps[column, 1]
        late_fill, origin, factor = steps[column, 2], steps[column, 3], steps[column, 4]
        own, own_out = values[column * size :][:size], out[column * size :][:size]
        for first in range(0, size, _LANES):
            x = convert(load(own, first, _LANES), np.float64)
            x = where(x == x, x, fill)
            if takes_log:
                x = where(x < np.inf, _log1p(where(x > 0, x, 0)), x)
            store(own_out, first, (where(x == x, x, late_fill) - origin) * factor)


@inline
def _log1p(x: Vector) -> Vector:
    """Of finite numbers from 0 up, by the series of Sun's fdlibm.

    A library's last bit depends on the processor. This has only the four basic operations, which do not.
    With `1 + x = 2**k * (1 + f)` and `s = f / (2 + f)`, it is `k * log(2) + 2 * atanh(s)`.
    """
    exponent = view(x + 1, np.int64) - ROOT_OF_HALF & _EXPONENT
    k = view(view(exponent, np.uint64) >> 52 | _WHOLE_BITS, np.float64) - _WHOLE
    scale = view(_FOUR - exponent, np.float64)  # 4 / 2**k, since 1 / 2**k may be subnormal
    return log1p_series(x, k, scale)


@inline
def log1p_series(x: Vector, k: Vector, scale: Vector) -> Vector:
    """Only operators, so that TensorFlow's tensors can go through it too."""
    f = (x * scale + (scale - 4)) * 0.25  # from `x`, as `1 + x` has lost digits
    s = f / (f + 2)
    z = s * s
    w = z * z
    a, b, c, d, e, g, h = _SERIES
    # A difference, since TensorFlow's optimiser would reorder a sum within a sum.
    rest = z * (a + w * (c + w * (e + w * h))) - w * (w * (w * -g - d) - b)
    half_square = f * f * 0.5
    return k * _LOG_2_HIGH + (f - (half_square - (s * (half_square + rest) + k * _LOG_2_LOW)))
