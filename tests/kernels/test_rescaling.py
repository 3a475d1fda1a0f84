"""`Numeric`'s steps give the bits that NumPy gives in float64."""

import numpy as np
import pyarrow as pa
import pytest

import sparsefeed as sf
from sparsefeed.kernels.numbers.rescaling import rescale

EDGES = [0.0, -0.0, -1.0, -np.inf, np.inf, np.nan, 1e-45, 1e-30, 2**0.5 - 1, 1.0, 3.4e38]


@pytest.mark.parametrize("fill", [None, 0, -2, 0.1])
def test_log1p_is_that_of_numpy(fill):
    any_bits = np.random.default_rng(0).integers(0, 0x7F800000, 200_001, np.int32).view(np.float32)
    cells = np.concatenate([np.float32(EDGES), np.arange(5000, dtype=np.float32), any_bits])
    filled = cells if fill is None else np.where(np.isnan(cells), np.float32(fill), cells)
    expected = np.log1p(np.maximum(filled, 0), dtype=np.float64).astype(np.float32)
    spec = sf.Spec({"x": sf.Numeric(fill_missing=fill, transform="log1p")})
    assert spec.transform({"x": pa.array(cells)})["x"].tobytes() == expected.tobytes()


def test_log1p_keeps_the_digits_of_float64():
    values = np.exp(np.random.default_rng(1).uniform(-50, 709.78, 100_000))
    out = np.empty_like(values)
    rescale(values, np.array([[np.nan, 1, np.nan, 0, 1]]), out)
    assert np.abs(out.view(np.int64) - np.log1p(values).view(np.int64)).max() <= 2


@pytest.mark.parametrize("kind", [pa.int8(), pa.int64(), pa.float32(), pa.bool_(), pa.string()])
def test_gaps_in_any_slice(kind):
    cells = [None if gap else row % 2 for row, gap in enumerate(np.random.default_rng(2).random(300) < 0.3)]
    array, spec = pa.array(cells).cast(kind), sf.Spec({"x": sf.Numeric(fill_missing=7)})
    for start in range(10):
        expected = [7 if cell is None else cell for cell in cells[start : -start - 1]]
        assert spec.transform({"x": array[start : -start - 1]})["x"].tolist() == expected
