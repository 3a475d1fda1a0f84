"""Hand-made Arrow arrays that point outside their buffers are refused, and odd but sound ones are read."""

import numpy as np
import pyarrow as pa
import pytest

import sparsefeed as sf

FAR = 1 << 30
LONG = "longer than twelve bytes"


def int32(*numbers):
    return pa.py_buffer(np.array(numbers, np.int32))


def text():
    return pa.Array.from_buffers(pa.string(), 3, [None, int32(0, 2, FAR, 6), pa.py_buffer(b"123456")])


def view(length=20, buffer=0, start=0, valid=None):
    buffers = [valid, int32(1, ord("7"), 0, 0, length, 0x31313131, buffer, start), pa.py_buffer(b"1" * 20)]
    return pa.Array.from_buffers(pa.string_view(), 2, buffers)


def coded(codes, values):
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32()), values, safe=False)


def nested(kind, rows, buffers, *children):
    return pa.Array.from_buffers(kind, rows, buffers, children=list(children))


SECOND_IS_NULL = pa.py_buffer(b"\5")
DAMAGED = {
    "text": text,
    "negative code": lambda: coded([0, -1, 1], pa.array(["1", "2"])),
    "large code": lambda: coded([0, FAR, 1], pa.array(["1", "2"])),
    "long dictionary": lambda: coded([1, 2], text()),
    "short dictionary": lambda: coded([1, 2, 1, 1], text()),
    "dictionary of views": lambda: coded([1], view(start=FAR)),
    "view's buffer": lambda: view(buffer=77),
    "view's start": lambda: view(start=FAR),
    "view's length": lambda: view(length=21),
    "list": lambda: nested(pa.list_(pa.string()), 3, [SECOND_IS_NULL, int32(0, 1, 2, 3)], text()),
    "fixed list": lambda: nested(pa.list_(pa.string(), 1), 3, [SECOND_IS_NULL], text()),
    "list view": lambda: nested(
        pa.list_view(pa.int8()), 1, [None, int32(FAR), int32(5)], pa.array([1], "int8")
    ),
    "struct": lambda: pa.StructArray.from_arrays([text()], ["a"]),
    "runs": lambda: nested(
        pa.run_end_encoded("int32", "int64"), 3, [None], pa.array([FAR, -5, 3], "int32"), pa.array([1, 2, 3])
    ),
}
USES = {
    "hash": lambda cells: sf.hash_tokens(cells, 9),
    "cross": lambda cells: sf.cross([cells], 9),
    "fit": lambda cells: sf.Spec({"a": sf.Vocabulary()}).fit({"a": cells}),
    "keep": lambda cells: sf.Spec({"n": sf.Numeric()}, keep=["a"]).transform(
        {"a": cells, "n": [1] * len(cells)}
    ),
}


@pytest.mark.parametrize("chunks", [1, 2])
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_array_is_refused(name, use, chunks):
    cells = pa.chunked_array([DAMAGED[name]()] * chunks)
    with pytest.raises(ValueError, match="damaged"):
        USES[use](cells)


def test_the_view_of_a_null_may_hold_anything():
    found = sf.hash_tokens(view(buffer=77, valid=SECOND_IS_NULL), 99)
    assert found.to_arrow() == sf.hash_tokens(["7", None], 99).to_arrow()


def test_chunks_with_dictionaries_of_views_as_from_polars():
    cells = pa.chunked_array([coded([1, None, 0], pa.array(["a", LONG], pa.string_view()))] * 2)
    expected = [LONG, None, "a"] * 2
    assert sf.hash_tokens(cells, 99).to_arrow() == sf.hash_tokens(expected, 99).to_arrow()
    assert USES["keep"](cells).kept["a"].to_pylist() == expected
