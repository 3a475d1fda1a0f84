import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import rows_of

import sparsefeed as sf
from sparsefeed import ops

MAPS = [{3: 0.5, 1: 2.0}, None, {}, {0: 1.0, 2: None}]
ARROW = pa.array([m if m is None else list(m.items()) for m in MAPS], pa.map_(pa.int64(), pa.float64()))


@pytest.mark.parametrize(
    "column",
    [
        MAPS,
        ARROW,
        pa.chunked_array([ARROW[:1], ARROW[1:]]),
        ARROW.to_pandas(),
        ARROW.to_pylist(),
        pl.Series(ARROW),
        pd.Series(MAPS),
        [{"3": "0.5", " 1": 2}, "", [], {"0": True}],
        [["3:0.5", "1:2"], None, [], ["0:1"]],
        pa.array([["3:0.5,1:2"], None, [], ["", "0:1"]]),
        pd.Series(["3:0.5,1:2", None, " , ", "0:1"], dtype="category"),
    ],
    ids=lambda column: type(column).__name__,
)
def test_maps_and_lists_read_as_their_text(column):
    assert rows_of(sf.parse_kv(column, 4)) == [[(3, 0.5), (1, 2)], [], [], [(0, 1)]]


def test_a_null_map_hides_its_entries():
    hidden = pa.MapArray.from_arrays([0, 1, 2], [9, 1], [1.0, 2.0], mask=pa.array([True, False]))
    assert rows_of(sf.parse_kv(hidden, 4)) == [[], [(1, 2)]]


def test_text_keys_hash_as_tokens_do():
    ids = sf.hash_tokens(["drama|http://a:80|7"], 1000).indices.tolist()
    for column in ["drama:0.5, http://a:80 : 2,7:1"], [{"drama": 0.5, "http://a:80": 2, 7: 1}]:
        assert rows_of(sf.parse_kv(column, 1000, keys="hash")) == [list(zip(ids, [0.5, 2, 1], strict=True))]


def test_a_list_is_one_cell_however_long_the_others_are():
    cells = [["0:1", "1:2"], ["", "2:3"]]
    assert sf.parse_kv(cells, 3).shape == sf.parse_kv([cells[0], []], 3).shape == (2, 3)
    assert sf.parse_kv(np.array(cells), 3).shape == ops.Kv2Tensor()(cells, 3).shape == (2, 2, 3)
    with pytest.raises(ValueError, match="equally long"):
        ops.Kv2Tensor()([cells[0], []], 3)


@pytest.mark.parametrize(
    ("cell", "options", "token", "remedy"),
    [
        ("1:2,3:7kg", {}, "3:7kg", "not a number"),
        ("1=2", {}, "1=2", "key_value_delimiter"),
        ("1:2;3:4", {}, "1:2;3:4", "pair_delimiter"),
        ("drama:1", {}, "drama:1", 'keys="hash"'),
        (" :1", {"keys": "hash"}, ":1", "key is missing"),
        ("4:1", {}, "4:1", "index_base=1"),
        ("0:1", {"index_base": 1}, "0:1", "index_base=0"),
        ("-2:1", {}, "-2:1", "negative"),
        ("1:1.5", {"dtype": "int32"}, "1:1.5", "dtype"),
        ({9: 1}, {}, "9:1", "num_features"),
        ({1: 1.5}, {"dtype": "int64"}, "1:1.5", "whole number"),
        ({1: 2.0**63}, {"dtype": "int64"}, f"1:{2.0**63}", "whole number"),
    ],
)
def test_errors_give_row_token_and_remedy(cell, options, token, remedy):
    with pytest.raises(sf.ParseError, match=remedy) as caught:
        sf.parse_kv([None, cell, cell], 4, **options)
    assert (caught.value.row, caught.value.token) == (1, token)


@pytest.mark.parametrize(
    "options",
    [
        {"pair_delimiter": ""},
        {"key_value_delimiter": ","},
        {"dtype": np.float16},
        {"keys": "x"},
        {"index_base": 2},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sf.parse_kv(["1:2"], 4, **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_odd_values_among_many_plain_pairs(dtype):
    texts = [{0: "nan", 1: "1.5e-7", 2: "0." + "3" * 40}.get(n % 997, f"{n}.25") for n in range(20_000)]
    cells = [
        ",".join(f"{i}:{text}" for i, text in enumerate(texts[at : at + 8])) for at in range(0, 20_000, 8)
    ]
    x = sf.parse_kv(pa.array(cells), 8, dtype=dtype)
    np.testing.assert_array_equal(x.values, np.array(list(map(float, texts)), dtype))
    assert x.indices.tolist() == list(range(8)) * 2500
    for bad in "3:7kg", "8:1", "3":
        with pytest.raises(sf.ParseError) as caught:
            sf.parse_kv(pa.array([*cells, bad]), 8, dtype=dtype)
        assert (caught.value.row, caught.value.token) == (2500, bad)


@pytest.mark.parametrize("key", [0, 5, -1, 2**32 + 1])
def test_integer_keys_of_maps_are_checked(key):
    maps = [{1: 0.5, 4: 2.0}, None, {key: 1.0}]
    for column in maps, pa.array(maps, pa.map_(pa.int64(), pa.float64())):
        assert sf.parse_kv(column[:2], 4, index_base=1).indices.tolist() == [0, 3]
        with pytest.raises(sf.ParseError) as caught:
            sf.parse_kv(column, 4, index_base=1)
        assert (caught.value.row, caught.value.token) == (2, f"{key}:1.0")
