import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from support import (
    assert_recorded_triple,
    assert_same_bits,
    fenced,
    recorded_array,
    recorded_bytes,
    recorded_tensor,
    rows_of,
    vectors,
)

import sparsefeed as sf
from sparsefeed.runtime import row_blocks as work

DTYPES = [np.dtype(code).name for code in "?bBhiIqQefdFD"]


def assert_keeps(x, array, kept):
    coordinates, values, shape = x.to_coo()
    assert tuple(shape) == array.shape and x.offsets.dtype == x.indices.dtype == np.int32
    np.testing.assert_array_equal(coordinates, np.argwhere(kept))
    assert_same_bits(values, array[kept].astype(array.dtype.newbyteorder("=")))


@pytest.mark.parametrize("case", vectors("to_sparse"))
def test_recorded(case):
    given, ignored = case["args"]["input"], case["args"]["ignore_value"]
    ignored = ignored and {"int": int, "float": float, "bool": bool, "str": recorded_bytes}[ignored["type"]](
        ignored["value"]
    )
    if "indices" in given:  # the same entries, grouped by row
        x = sf.Sparse.from_coo(
            given["indices"], recorded_array(given["values"], given["dtype"]), given["dense_shape"]
        )
        assert sf.from_dense(x, ignored) is x
        entries = sorted(zip(given["indices"], given["values"], strict=True), key=lambda entry: entry[0][:-1])
        return assert_recorded_triple(
            x.to_coo(), given | {"indices": [e[0] for e in entries], "values": [e[1] for e in entries]}
        )
    array = recorded_tensor(given)
    unfit = case.get("bug") == "S4" or (array.dtype == bool and ignored not in (None, 0, 1))
    if unfit or ("error" in case and "wide unsigned" not in case["note"]):
        with pytest.raises((TypeError, ValueError), match=r"ignore_value|one axis"):
            sf.from_dense(array, ignored)
    elif "error" in case or "bug" in case:
        ignore = {"f": 0}.get(array.dtype.kind) if ignored is None else ignored
        assert_keeps(
            sf.from_dense(array, ignored), array, array != ignore if ignore == ignore else array == array
        )
    else:
        assert_recorded_triple(sf.from_dense(array, ignored).to_coo(), case["expect"])


@pytest.mark.parametrize("dtype", DTYPES)
def test_matches_numpy(dtype, monkeypatch):
    monkeypatch.setattr(work, "THREAD_BYTES", 64)
    rng = np.random.default_rng(DTYPES.index(dtype))
    for shape in (1,), (64,), (9001,), (5000, 1), (700, 7), (3, 4096), (3, 5003), (9, 11, 65), (0, 3), (3, 0):
        for share in 0, 0.02, 0.3, 1:
            array = (rng.integers(1, 100, shape) * (rng.random(shape) < share)).astype(dtype)
            array = fenced(array.tobytes(), rng.choice(["start", "end"])).view(dtype).reshape(shape)
            assert_keeps(sf.from_dense(array, 0, threads=int(rng.integers(1, 6))), array, array != 0)


def test_every_width_gets_the_right_columns():
    for width in [*range(1, 300), *range(300, 4200, 37), 4095, 4096, 4097]:
        array = np.ones((8192 // width + 1, width), bool)
        np.testing.assert_array_equal(sf.from_dense(array).indices, np.arange(array.size) % width)


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda a: a[::-2, 1::3],
        lambda a: a.astype(">i4"),
        lambda a: np.broadcast_to(a[0], (2, *a.shape)),
    ],
)
def test_memory_layouts(layout):
    array = layout(np.random.default_rng(0).integers(-1, 2, (3000, 200), np.int32))
    assert_keeps(sf.from_dense(array), array, array != -1)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_special_floats(dtype):
    array = np.array(
        [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 0.1, np.finfo(dtype).smallest_subnormal], dtype
    )
    for ignored, dropped in (None, [0, 1]), (-0.0, [0, 1]), (np.nan, [2, 3]), (-np.inf, [5]), (0.1, [6]):
        assert sf.from_dense(array, ignored).indices.tolist() == [i for i in range(8) if i not in dropped]


def test_an_ignore_value_is_rounded_once():
    assert sf.from_dense(np.float32([2**60, 2**60 + 2**37]), 2**60 + 2**36 + 1).indices.tolist() == [0]


def test_any_byte_but_zero_is_true():
    array = np.uint8([0, 1, 2, 255]).view(bool)
    assert sf.from_dense(array, True).indices.tolist() == [0] and sf.from_dense(array).indices.tolist() == [
        1,
        2,
        3,
    ]


def containers(rows, kind):
    """The same matrix, with its nulls, in each form."""
    objects, columns = np.array(rows, object), dict(zip("abc", zip(*rows, strict=True), strict=True))
    table = pa.table({name: pa.array(column, kind) for name, column in columns.items()})
    fixed = pa.array([rows[0], *rows], pa.list_(kind, 3))[1:]
    yield from (rows, objects, table, table.to_batches()[0], pl.from_arrow(table), pd.DataFrame(objects))
    yield from (fixed, pa.chunked_array([fixed[:1], fixed[1:]]), pl.Series(fixed), pd.Series(rows))
    yield from (pa.array(rows, pa.large_list(kind)), table.to_pandas(types_mapper=pd.ArrowDtype))
    filled = [[rows[0][0] if cell is None else cell for cell in row] for row in rows]
    yield np.ma.array(filled, mask=np.equal(objects, None))


@pytest.mark.parametrize(
    ("kind", "a", "b", "ignored"),
    [
        (pa.int64(), 2**60 + 1, 0, -1),
        (pa.float64(), 0.5, -1.0, 0.0),
        (pa.bool_(), True, True, False),
        (pa.string(), "é", " ", ""),
    ],
)
def test_containers(kind, a, b, ignored):
    for container in containers([[a, None, None], [ignored, b, None]], kind):
        x = sf.from_dense(container)
        assert x.shape == (2, 3) and rows_of(x) == [[(0, a)], [(1, b)]], container


@pytest.mark.parametrize(
    "column",
    [
        ["a", np.nan, "?", "", None],
        np.array(["a", "?", "?", "", "?"]),
        np.array(["a", None, "?", "", None], np.dtypes.StringDType(na_object=None)),
        pd.Series(["a", None, "?", "", None], dtype="category"),
        pl.Series(["a", None, "?", "", None]),
        pl.Series(["a", None, "?", "", None], dtype=pl.Categorical),
        pa.chunked_array([["x", "a", None], [], ["?", "", None]])[1:],
    ],
)
def test_text_columns(column):
    assert rows_of(sf.from_dense(column, "?")) == [[(0, "a"), (3, "")]]


@pytest.mark.parametrize("dtype", [object, "T"])
@pytest.mark.parametrize("odd", ["é", "a\0", "\0"])
def test_many_strings(dtype, odd):
    array = np.array([["", "a", odd], ["bc", "", ""]] * 300, dtype).T
    x = sf.from_dense(array)
    assert x.values.type == pa.string() and x.to_dense().tolist() == array.tolist() and x.nnz == 900
    assert rows_of(sf.hash_tokens(array, 99)) == rows_of(sf.hash_tokens(array.astype(object), 99))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [1, 32, 2000])
def test_defaults(dtype, rows):
    array = np.random.default_rng(rows).integers(-1, 2, (20, rows)).astype(dtype).T
    ignored = {"i": -1, "u": None}.get(array.dtype.kind, 0)
    assert_keeps(sf.from_dense(array), array, array != ignored)


def test_nulls():
    assert rows_of(sf.from_dense(pd.Series([1, None, -1], dtype="Int64"))) == [[(0, 1)]]
    assert rows_of(sf.from_dense(pd.DataFrame([[np.nan, 2.0]]))) == [[(1, 2.0)]]
    assert sf.from_dense([np.nan, None]).indices.tolist() == [0]
    assert sf.from_dense([[None]], "?").nnz == 0
    for kind in pa.list_(pa.int8(), 2), pa.list_(pa.int8()):
        assert rows_of(sf.from_dense(pa.array([None, [0, 3]], kind))) == [[], [(0, 0), (1, 3)]]


def test_large_integers_stay_exact():
    assert sf.from_dense([2**64 - 1, 1]).values.tolist() == [2**64 - 1, 1]


def test_scipy_loses_nothing():
    assert rows_of(sf.from_dense(scipy.sparse.csr_matrix(([0, -1], [1, 0], [0, 2])))) == [[(1, 0), (0, -1)]]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ([[1, 2], [3]], "one length"),
        ([["a", "b"], ["c"]], "one length"),
        (pa.array([[1, 2], [3]]), "one length"),
        ([1, "a"], "mix"),
        (["a", 1], "mix"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), "mixes"),
        ([2**63, -1], "no integer type"),
        (np.zeros(2, "M8[s]"), "datetime"),
        (3, "one axis"),
    ],
)
def test_refusals(array, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sf.from_dense(array)
