"""In key-value cells, `missing=` lists cells, pairs and values."""

import pyarrow as pa
import pytest
from support import rows_of

import sparsefeed as sf

LISTED = [("?", "?"), ("?", " ? "), (" ?", "?"), (-5, -5), (-5, "-5.0"), (-5.0, -5), (-5, -5.0), (5, "+5")]
LISTED += [("nan", "nan"), ("false", False), ("1.50", 1.5)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize(("marker", "value"), LISTED)
def test_what_is_listed_gives_no_entry(marker, value, dtype):
    spec = sf.Spec({"x": sf.KeyValue(4, dtype=dtype, missing=[marker])})
    texts = [f"{value}", f"{value},1:2", f"0:{value},1:2"]
    maps = [value, {1: 2}, {0: value, 1: 2}]
    for column in texts, pa.array(texts), maps:
        assert rows_of(spec.transform({"x": column})["x"]) == [[], [(1, 2)], [(1, 2)]]
    column = pa.MapArray.from_arrays([0, 1], [0], [value])
    assert rows_of(spec.transform({"x": column})["x"]) == [[]]
