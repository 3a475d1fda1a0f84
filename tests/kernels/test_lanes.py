"""What vector lanes read, against the scalar grammar and NumPy, on many inputs at once."""

from decimal import Decimal

import numpy as np
import pytest

from sparsefeed.kernels.numbers.float_lanes import floats_in_lanes
from sparsefeed.kernels.numbers.integer_lanes import short_indices
from sparsefeed.kernels.numbers.number_grammar import read_floats
from sparsefeed.kernels.text.spans import MARGIN, Spans
from sparsefeed.kernels.text.tokenizer import SLACK, list_bits
from sparsefeed.runtime.memory import readonly

COUNT = 30_001


def random_spans(rng, longest, others):
    """Digits and some other characters, with nothing between one span and the next."""
    bounds = MARGIN + np.cumsum(rng.integers(0, longest + 1, COUNT + 1), dtype=np.int32)
    text = rng.integers(ord("0"), ord("9") + 1, bounds[-1] + MARGIN, np.uint8)
    odd = rng.random(len(text)) < rng.choice([0.02, 0.1, 0.3])
    text[odd] = rng.choice(list(others), odd.sum())
    text[bounds[rng.random(len(bounds)) < 0.2]] = ord("-")
    return Spans(readonly(text), bounds[:-1], bounds[1:])


def spans_of(texts):
    bounds = MARGIN + np.cumsum([0, *map(len, texts)], dtype=np.int32)
    text = np.frombuffer(("1" * MARGIN + "".join(texts) + "1" * MARGIN).encode(), np.uint8)
    return Spans(text, bounds[:-1], bounds[1:])


def check_floats(spans, dtype):
    """Gives how many the lanes left over."""
    values, expected = np.empty((2, spans.size), dtype)
    odd = np.empty(spans.size, np.int32)
    odd = odd[: floats_in_lanes(*spans, values, odd)]
    taken = np.delete(np.arange(spans.size, dtype=np.int32), odd)
    assert not len(read_floats(spans, taken.copy(), expected))
    assert values[taken].tobytes() == expected[taken].tobytes()
    return len(odd)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("longest", [1, 3, 7, 8, 9, 16, 17, 24, 30])
def test_lanes_take_only_floats_and_round_them_right(longest, dtype):
    rng = np.random.default_rng(longest)
    for others in b".", b"...eE-+", b"..e-/:\0 \xff\xae":
        assert check_floats(random_spans(rng, longest, others), dtype) < COUNT


@pytest.mark.parametrize(
    "form",
    ["{:.3f}", "{:+.8f}", "{:.17g}", "{:e}", "{:.18e}", "{:.16f}e-27", "{:.2f}E-5", "{:.0f}12345678.5"],
)
def test_lanes_take_ordinary_floats(form):
    spans = spans_of(list(map(form.format, np.random.default_rng(0).normal(0, 30, 5000))))
    assert check_floats(spans, "float32") < 100
    assert check_floats(spans, "float64") < 100


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_lanes_round_right_beside_ties(dtype):
    rng = np.random.default_rng(0)
    floats = np.sort(10 ** rng.uniform(-44, 38, 2000)).astype(dtype)
    ties = [(Decimal(float(low)) + Decimal(float(np.nextafter(low, np.inf)))) / 2 for low in floats]
    for form in "{:.8e}", "{:.13e}", "{:.16e}", "{:.21e}", "{:.14g}", "{:.21g}", "{:.0f}", "{:.1f}":
        check_floats(spans_of(list(map(form.format, ties))), dtype)


@pytest.mark.parametrize("bad", [None, ":1", "7", "7:", "0:1", "5000001:1", "12345678:1", "+7:1", "7;1"])
def test_short_indices_are_all_good_or_refused(bad):
    keys = (5 * 10 ** np.random.default_rng(0).uniform(0, 6, 100)).astype(int)
    spans = spans_of([f"{key}:1" for key in keys] + [bad or "5000000:1"])
    indices, rests = np.empty((2, spans.size), np.int32)
    assert short_indices(*spans, ord(":"), 5_000_000, 1, indices, rests) == (bad is None)
    if bad is None:
        assert np.array_equal(indices + 1, [*keys, 5_000_000]) and np.array_equal(rests, spans.ends - 1)


@pytest.mark.parametrize("density", [0, 0.005, 0.05, 0.1, 0.16, 0.5, 1])
@pytest.mark.parametrize("words", [1, 7, 1001])
def test_set_bits_are_listed(words, density):
    chosen = np.random.default_rng(words).random(64 * words) < density
    marks = np.packbits(chosen, bitorder="little").view(np.uint64)
    expected = np.flatnonzero(chosen) + 128
    positions = np.empty(len(expected) + SLACK, np.int32)
    assert np.array_equal(positions[: list_bits(marks, len(expected), 128, positions)], expected)
