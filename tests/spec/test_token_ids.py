"""`reserved`, `oov` and `decode`. The tests of TensorFlow hold the ids against Keras."""

import io

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import sparsefeed as sf

TOKENS = ["a", "b"]
TABLE = {"x": ["b", "?", "a"]}


@pytest.mark.parametrize(
    ("options", "ids", "names"),
    [
        ({"reserved": 2}, [3, 4, 2], [None, None, "a", "b", None]),
        ({"oov": "first"}, [2, 0, 1], [None, "a", "b"]),
        ({"oov": "first", "reserved": 1}, [3, 1, 2], [None, None, "a", "b"]),
        ({"reserved": 1, "num_oov_buckets": 0}, [2, 1], [None, "a", "b"]),
        ({"reserved": 1, "num_oov_buckets": 0, "default_value": 0}, [2, 0, 1], [None, "a", "b"]),
        ({"reserved": 1, "num_oov_buckets": 0, "default_value": 3}, [2, 3, 1], [None, "a", "b", None]),
    ],
)
def test_where_the_ids_stand(options, ids, names):
    spec = sf.Spec({"x": sf.Vocabulary(TOKENS, **options)})
    assert spec.transform(TABLE)["x"].indices.tolist() == ids
    assert spec.decode("x", range(spec.width("x"))).to_pylist() == names
    assert spec.feature_names() == [f"x={name}" if name else f"x#{i}" for i, name in enumerate(names)]


@pytest.mark.parametrize("width", [10, 2**31 + 1])
@pytest.mark.parametrize("options", [{}, {"salt": (1, 2)}, {"delimiter": "|"}, {"strip": True}])
def test_hashed_ids_follow_the_reserved(width, options):
    cells = [f"t{number % 50}" if number % 7 else None for number in range(5000)]
    expected = sf.hash_tokens(cells, width - 3, salt=options.get("salt")).indices.astype(np.int64) + 3
    spec = sf.Spec({"x": sf.Hashed(width, reserved=3, **options)})
    for column in cells, pa.array(cells), pa.array(cells).dictionary_encode(), cells[:9]:
        for _ in range(2):  # what is remembered of a dictionary must not move again
            x = spec.transform({"x": column})["x"]
            assert x.shape[1] == width and x.indices.tolist() == expected[: x.nnz].tolist()


@pytest.mark.parametrize(
    ("owner", "sharer", "ids", "is_alike"),
    [
        ({"reserved": 1, "oov": "first"}, {}, [3, 1, 2], True),
        ({"reserved": 1}, {"num_oov_buckets": 1, "strip": False, "dtype": "text"}, [2, 3, 1], True),
        ({"reserved": 1}, {"reserved": 0}, [1, 2, 0], False),
        ({"oov": "first"}, {"oov": "last"}, [1, 2, 0], False),
        ({"oov": "first"}, {"num_oov_buckets": 0}, [2, 1], True),
        ({"oov": "error"}, {"num_oov_buckets": 1}, [1, 2, 0], True),
        ({"oov": "error"}, {"oov": "last"}, [1, 2, 0], True),
    ],
)
def test_a_sharer_takes_what_it_does_not_state(owner, sharer, ids, is_alike):
    spec = sf.Spec({"own": sf.Vocabulary(TOKENS, **owner), "x": sf.Vocabulary(shared_with="own", **sharer)})
    spec.save(file := io.BytesIO())
    for same in spec, sf.Spec.load(io.BytesIO(file.getvalue())):
        batch = same.transform(TABLE | {"own": ["a"] * 3})
        assert batch["x"].indices.tolist() == ids
        assert (batch.outputs["x"].owner == "own") == is_alike


@pytest.mark.parametrize("table", [dict, pl.DataFrame])
def test_an_unknown_token_can_be_an_error(table):
    features = {
        "x": sf.Vocabulary(oov="error", reserved=1),
        "y": sf.Vocabulary(shared_with="x", delimiter="|"),
    }
    spec = sf.Spec(features).fit(table({"x": ["a", "a"], "y": ["a|b", None]}), on_error="skip")
    assert (spec.skipped.count, spec.width("y")) == (0, 3)
    later = table({"x": ["a", "b", None], "y": ["b", "a|c", "a"]})
    with pytest.raises(sf.ParseError, match="not in the vocabulary") as caught:
        spec.transform(later)
    assert (caught.value.row, caught.value.column, caught.value.token) == (1, "y", "c")
    assert spec.transform(later, on_error="skip")["y"].indices.tolist() == [2, 1]
    assert spec.extend(later, on_error="skip").transform(later)["y"].indices.tolist() == [2, 1, 3, 1]
    assert sf.Spec(features).report(later)["x"].unknown == 1


def test_decoding_keeps_the_shape():
    features = {
        "x": sf.Vocabulary(TOKENS, delimiter="|", reserved=1),
        "steps": sf.Sequence(sf.Vocabulary(shared_with="x"), 3, column="x", delimiter="|"),
    }
    spec = sf.Spec(features)
    batch = spec.transform({"x": ["b|?", "", "a"]})
    assert spec.decode("x", batch["x"]).to_pylist() == [["b", None], [], ["a"]]
    assert spec.decode("x", batch["x"][2:]).to_pylist() == [["a"]]
    assert spec.decode("steps", batch["steps"][0][::2]).to_pylist() == [["b", None, None], ["a", None, None]]
    assert spec.decode("x", np.ones((2, 1, 1), np.uint8)).to_pylist() == [[["a"]], [["a"]]]
    assert spec.decode("x", pl.Series([2, -1])).to_pylist() == ["b", None]
    lists = pa.chunked_array([[[2, None]], [None, [], [1]]], pa.list_(pa.int32()))
    for ids in lists, lists.to_pylist(), pl.Series(lists):
        assert spec.decode("x", ids).to_pylist() == [["b", None], None, [], ["a"]]
    assert spec.decode("x", []).type == pa.large_string()
    assert sf.Spec({"x": sf.Vocabulary([b"\xff", "a"])}).decode("x", [1, 0]).to_pylist() == [b"a", b"\xff"]


@pytest.mark.parametrize(
    ("name", "ids", "message"),
    [
        ("x", [3], "the id 3 is not from -1 to 2"),
        ("x", [-2], "the id -2"),
        ("x", [0.5], "array of integers"),
        ("hashed", [0], "only a Vocabulary"),
        ("open", [0], "not learned yet"),
        ("hashd", [0], "did you mean 'hashed'"),
    ],
)
def test_what_cannot_be_decoded(name, ids, message):
    spec = sf.Spec({"x": sf.Vocabulary(TOKENS), "hashed": sf.Hashed(9), "open": sf.Vocabulary()})
    with pytest.raises((ValueError, TypeError), match=message):
        spec.decode(name, ids)


@pytest.mark.parametrize(
    "options",
    [
        {"oov": "error", "num_oov_buckets": 1},
        {"oov": "error", "default_value": 0, "shared_with": "a"},
        {"oov": "middle"},
        {"reserved": -1},
        {"extended": [3, 2]},
    ],
)
def test_options_that_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sf.Vocabulary(**options)
