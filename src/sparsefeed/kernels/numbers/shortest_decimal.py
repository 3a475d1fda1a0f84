"""The shortest decimal that reads back as a given float, in each lane of a vector of uint64.

This is Raffaello Giulietti's Schubfach. The numbers that round to a float form an interval. Scaled by a
power of ten so that it is 1 to 10 wide, it holds at most one multiple of ten, which is then the answer;
otherwise the answer is the integer in it that is nearest to the float.
"""

import numpy as np

from sparsefeed.runtime.compile import inline
from sparsefeed.runtime.simd import Vector, convert, gather, where

HALF = 0xFFFFFFFF  # masking both factors with it gives the 32-bit multiplication that SIMD is quick at

# The shortest digits of this float32, 7.038531e-26, give its neighbour to a reader that rounds to float64
# first, as most do. No other float32 does that.
_ROUNDED_TWICE, _ROUNDED_TWICE_DIGITS = 0x15AE43FD, 70385307


def _first_128_bits(power: int) -> int:
    """Of `10**power`, rounded up."""
    ten = 10 ** abs(power)
    return -(-ten << 128 >> ten.bit_length()) if power >= 0 else -((-1 << 127 + ten.bit_length()) // ten)


_GREATEST_POWER = 292
_TENS = [_first_128_bits(-power) for power in range(_GREATEST_POWER, -325, -1)]
_TENS_HIGH = np.array([ten >> 64 for ten in _TENS], np.uint64)
_TENS_LOW = np.array([ten % 2**64 for ten in _TENS], np.uint64)


@inline
def shortest_float64(bits: Vector) -> tuple[Vector, Vector]:
    """A positive, finite float as `digits * 10**power`. There are 17 digits at most, final zeros included."""
    low, middle, high, power = _interval(bits, 52, 1075)
    ten = _inverse_ten(power)
    low, middle, high = _scale_128(low, ten), _scale_128(middle, ten), _scale_128(high, ten)
    return _choose(low, middle, high, _tens(high), bits), power


@inline
def shortest_float32(bits: Vector) -> tuple[Vector, Vector]:
    """As `shortest_float64`, with 9 digits at most."""
    low, middle, high, power = _interval(bits, 23, 150)
    ten = gather(_TENS_HIGH, _GREATEST_POWER - power, np.uint64) + 1
    low, middle, high = _scale_64(low, ten), _scale_64(middle, ten), _scale_64(high, ten)
    digits = _choose(low, middle, high, (high & HALF) * 0xCCCCCCCD >> 37, bits)  # `high // 40`
    return where(bits == _ROUNDED_TWICE, _ROUNDED_TWICE_DIGITS, digits), power


@inline
def sixteen_digits(bits: Vector) -> tuple[Vector, Vector]:
    """As `shortest_float64`, but rounded to 16 digits. Scaled in the same way, a float has 16 or 17."""
    _, quarters, _, power = _interval(bits, 52, 1075)
    quarters = _scale_128(quarters, _inverse_ten(power))
    tens = _tens(quarters)
    tens += where(quarters - 40 * tens + (tens & 1) > 20, 1, 0)  # ties go to even
    return where(quarters < 4 * 10**16, _nearest(quarters), tens * 10), power


@inline
def _inverse_ten(power: Vector) -> tuple[Vector, Vector]:
    at = _GREATEST_POWER - power
    return gather(_TENS_HIGH, at, np.uint64), gather(_TENS_LOW, at, np.uint64)


@inline
def _tens(quarters: Vector) -> Vector:
    """`quarters // 40`."""
    high, _ = _multiply(quarters, (quarters & 0) | 0x6666666666666667)
    return high >> 4


@inline
def _nearest(quarters: Vector) -> Vector:
    """`quarters / 4`, with ties to even."""
    return (quarters + 1 + (quarters >> 2 & 1)) >> 2


@inline
def _interval(bits: Vector, fraction_bits: int, bias: int) -> tuple[Vector, Vector, Vector, Vector]:
    """The interval's ends and the float itself, in quarters and ready to be divided by `10**power`."""
    fraction, biased = bits & ((1 << fraction_bits) - 1), bits >> fraction_bits
    quarters = where(biased == 0, fraction, fraction | 1 << fraction_bits) << 2
    exponent = convert(where(biased == 0, 1, biased), np.int32) - bias
    lopsided = (fraction == 0) & (biased > 1)  # below a power of two, floats are twice as dense
    power = (exponent * 1262611 - where(lopsided, 524031, 0)) >> 22  # log10 of the width, rounded down
    shift = exponent + (power * -1741647 >> 19) + 1  # makes up for the table's shift, log2(10**-power)
    low = quarters - where(lopsided, 1, 2)
    return low << shift, quarters << shift, quarters + 2 << shift, power


@inline
def _scale_128(number: Vector, ten: tuple[Vector, Vector]) -> Vector:
    """The product's whole part, made odd if it has a fraction, so that comparisons stay exact."""
    ten_high, ten_low = ten
    whole, fraction = _multiply(ten_high, number)
    carried, _ = _multiply(ten_low, number)
    fraction += carried
    return (whole + where(fraction < carried, 1, 0)) | where(fraction > 1, 1, 0)


@inline
def _scale_64(number: Vector, ten: Vector) -> Vector:
    product = (ten >> 32) * (number & HALF) + ((ten & HALF) * (number & HALF) >> 32)
    return product >> 32 | where(product & HALF > 1, 1, 0)


@inline
def _multiply(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """The high and low word of the product."""
    low = (a & HALF) * (b & HALF)
    across = (a >> 32) * (b & HALF) + (low >> 32)
    middle = (a & HALF) * (b >> 32) + (across & HALF)
    return (a >> 32) * (b >> 32) + (across >> 32) + (middle >> 32), middle << 32 | low & HALF


@inline
def _choose(low: Vector, middle: Vector, high: Vector, tens: Vector, bits: Vector) -> Vector:
    """The best integer from `low / 4` to `high / 4`. The ends round to an even float, so only it has them."""
    low, high = low + (bits & 1), high - (bits & 1)
    tens *= 10
    nearest = _nearest(middle)
    nearest += where(nearest << 2 < low, 1, 0)
    return where((low <= tens << 2) & (tens << 2 <= high), tens, nearest)
