"""Arrays built from NumPy's buffers, and the way back out of lists, dictionaries and views."""

import numpy as np
import pyarrow as pa
import pytest
from support import rows_of

import sparsefeed as sf
from sparsefeed.arrow.building import arrow_texts
from sparsefeed.arrow.unwrapping import list_items


@pytest.mark.parametrize(("dtype", "kind"), [(np.int32, pa.string()), (np.int64, pa.large_string())])
def test_texts_take_their_type_from_their_offsets(dtype, kind):
    texts = arrow_texts(np.array([0, 1, 1, 3], dtype), b"abc", np.array([True, False, True]))
    assert texts == pa.array(["a", None, "bc"], kind)


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, pa.list_view, lambda item: pa.list_(item, 2)])
@pytest.mark.parametrize("item", [pa.string(), pa.string_view()])
@pytest.mark.parametrize("middle", [None, ["c", "d"]])
def test_all_lists_give_the_same_items(kind, item, middle):
    lists = pa.array([["x", "y"], ["a", "b"], middle, ["e", "f"]], kind(item))[1:]
    offsets, items = list_items(lists)
    expected = ["a", "b", *(middle or []), "e", "f"]
    assert items.to_pylist() == expected and np.diff(offsets).tolist() == [2, len(middle or []), 2]
    assert sf.from_dense(lists).values.to_pylist() == expected


@pytest.mark.parametrize("values", [pa.array(["a", "b"], pa.string_view()), pa.array([0.5, 2.0])])
def test_values_come_out_of_their_dictionary(values):
    coded = pa.DictionaryArray.from_arrays(pa.array([1, 0]), values)
    expected = [list(enumerate(values.to_pylist()[::-1]))]
    assert rows_of(sf.Sparse([0, 2], [0, 1], coded, (1, 2))) == rows_of(sf.from_dense(coded)) == expected
    assert sf.from_dense(pa.chunked_array([], coded.type)).nnz == 0
