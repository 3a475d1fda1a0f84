from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_bits, fenced

from sparsefeed.kernels.numbers.spelling import LONGEST, spell


def spelled(numbers, plus=0):
    text, spans = spell(numbers, plus)
    return [text[span >> 8 :][: span & 255].tobytes().decode() for span in spans.tolist()]


def assert_shortest(numbers):
    numbers = numbers[~np.isnan(numbers)]
    texts = spelled(numbers)
    assert list(map(Decimal, texts)) == [Decimal(str(number)) for number in numbers]
    assert max(map(len, texts), default=0) <= LONGEST
    assert_same_bits(np.array([float(text) for text in texts]).astype(numbers.dtype), numbers)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_have_the_digits_of_numpy(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    unsigned = np.dtype(f"u{info.bits // 8}")
    twos = np.arange(2**info.nexp, dtype=unsigned) << info.nmant
    tens = np.array([float(f"1e{power}") for power in range(-323, 309)])
    tens = tens[tens < float(info.max)].astype(dtype).view(unsigned)
    edges = np.concatenate([twos, tens, np.arange(2000, dtype=unsigned)])
    for bits in edges, edges + 1, edges - 1, rng.integers(0, 2**info.bits, 20_000, unsigned):
        assert_shortest(bits.view(dtype))
        assert_shortest(-bits.view(dtype))
    short = rng.integers(10 ** rng.integers(1, 10, 20_000)) / 10.0 ** rng.integers(-10, 14, 20_000)
    assert_shortest(short.astype(dtype))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats()))
def test_any_float64(numbers):
    assert_shortest(np.array(numbers, np.float64))


def test_the_forms():
    forms = "0 -0 1 -25 1200 0.5 -12.25 0.0001 1e-5 -1.5e-10 1e16 1.25e30 inf -inf nan".split()  # noqa: SIM905
    for dtype in np.float32, np.float64:
        assert spelled(np.array(forms, dtype)) == forms
    assert spelled(np.array([-np.nan, 1e15, 5e-324])) == ["nan", "1000000000000000", "5e-324"]


@pytest.mark.parametrize("last", ["7", "-0", "-1", "0.5", "99999990", "1e20", "inf", "nan"])
def test_one_float_after_many_counts(last):
    forms = [*map(str, range(20)), last]
    assert spelled(np.array(forms, np.float32)) == forms


def test_the_float32_that_rounding_twice_would_change():
    number = np.array([0x15AE43FD], np.uint32).view(np.float32)
    assert np.float32(float(str(number[0]))) != number[0]
    assert np.float32(float(spelled(number)[0])) == number[0]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", ">i4", "int64"])
def test_integers(dtype):
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    edges = [sign * 10**power + step for sign in (1, -1) for power in range(19) for step in (-1, 0, 1)]
    random = rng.integers(info.min, info.max, 5000) >> rng.integers(info.bits, size=5000)
    every = [info.min, info.max, *random.tolist(), *(n for n in edges if info.min <= n <= info.max)]
    for numbers in every, [n for n in every if 0 <= n < 10**8], [n - n % 10**8 for n in every if n > 0]:
        assert spelled(np.array(numbers, dtype)) == list(map(str, numbers))


def test_adding_one_may_add_a_digit_or_pass_32_bits():
    assert spelled(np.array([9, 10**8 - 1], np.int32), 1) == ["10", "100000000"]
    assert spelled(np.array([2**31 - 1], np.int32), 1) == [str(2**31)]


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_input_may_end_at_an_unreadable_page(dtype):
    for count in range(40):
        numbers = np.arange(-1, count, dtype=dtype)
        assert spelled(fenced(numbers.tobytes()).view(dtype)) == list(map(str, range(-1, count)))
