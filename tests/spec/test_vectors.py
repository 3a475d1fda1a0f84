"""TensorFlow's recorded results. Where we differ on purpose, only that rule changes what is expected."""

import numpy as np
import pytest
from support import recorded_array, recorded_bytes, recorded_tensor, rows_of, vectors

import sparsefeed as sf


def lists(tensor):
    """A recorded dense or sparse tensor as one list per row."""
    if "shape" in tensor:
        return recorded_tensor(tensor).reshape(tensor["shape"][0], -1).tolist()
    rows = [[] for _ in range(tensor["dense_shape"][0])]
    for (row, *_), value in zip(
        tensor["indices"], recorded_array(tensor["values"], tensor["dtype"]), strict=True
    ):
        rows[row].append(value)
    return rows


def column(tensor):
    return recorded_tensor(tensor) if "shape" in tensor else lists(tensor)


def ids(feature, tensor):
    return rows_of(sf.Spec({"x": feature}).transform({"x": column(tensor)})["x"])


def integer(value):
    return None if value is None else int(value)


@pytest.mark.parametrize("case", vectors("columns", "cross_hashed"))
def test_cross_hashed(case):
    args = case["args"]
    inputs = sorted(args["inputs"], key=lambda tensor: "shape" in tensor)  # TensorFlow puts dense ones last
    options = {"num_buckets": int(args["num_buckets"]), "hash_key": integer(args["hash_key"])}
    if "error" in case or "bug" in case:
        with pytest.raises(ValueError):
            sf.cross(list(map(column, inputs)), **options)
        return
    expected = lists(case["expect"])
    for row, cells in enumerate(zip(*map(lists, inputs), strict=True)):  # "" is missing
        kept = np.ones([len(cell) for cell in cells], bool)
        for axis, cell in enumerate(cells):
            np.moveaxis(kept, axis, 0)[[i for i, item in enumerate(cell) if item == b""]] = False
        expected[row] = np.array(expected[row], np.int64)[kept.ravel()].tolist()
    assert rows_of(sf.cross(list(map(column, inputs)), **options)) == expected


def leaves(key):
    return [leaf for inner in key["keys"] for leaf in leaves(inner)] if key["kind"] == "crossed" else [key]


def cross_input(key, features):
    name, tensor = key["key"], features[key["key"]]
    if key["kind"] == "raw":
        return sf.Column(name, "text" if tensor["dtype"] == "string" else "int64", "shape" in tensor)
    if key["kind"] == "bucketized":
        return sf.Bucketized(key["boundaries"], "float32", key["width"], column=name)
    if key["kind"] == "identity":
        return sf.Identity(key["num_buckets"], key["default_value"], column=name)
    return vocabulary(list(map(recorded_bytes, key["vocabulary"])), key, column=name)


def vocabulary(tokens, args, **options):
    buckets, default = args["num_oov_buckets"], args["default_value"]
    default = None if buckets and default == -1 else default
    return sf.Vocabulary(tokens, num_oov_buckets=buckets, default_value=default, **options)


@pytest.mark.parametrize("case", [c for c in vectors("columns", "crossed_column") if "expect" in c.values[0]])
def test_crossed_column(case):
    top, features = case["args"]["column"], case["args"]["features"]
    keys = sorted(leaves(top), key=lambda key: key["kind"] == "raw" and "shape" in features[key["key"]])
    crossed = sf.Crossed([cross_input(key, features) for key in keys], top["num_buckets"], top["hash_key"])
    table = {name: column(tensor) for name, tensor in features.items()}
    assert rows_of(sf.Spec({"x": crossed}).transform(table)["x"]) == lists(case["expect"])


@pytest.mark.parametrize("case", vectors("columns", "bucketized_column"))
def test_bucketized_column(case):
    tensor, boundaries = case["args"]["input"], list(map(float, case["args"]["boundaries"]))
    if "error" in case:
        with pytest.raises(ValueError, match="boundaries"):
            sf.Bucketized(boundaries)
        return
    values, length = recorded_tensor(tensor), tensor["shape"][1]
    expected = [
        [bucket for bucket, value in zip(*row, strict=True) if value == value]  # NaN is missing
        for row in zip(lists(case["expect"]["ids"]), values, strict=True)
    ]
    assert ids(sf.Bucketized(boundaries, "float32", length), tensor) == expected
    exact = np.searchsorted(boundaries, values, "right").tolist()
    if "bug" in case:
        assert ids(sf.Bucketized(boundaries, "float64", length), tensor) == exact
    if "bug" in case and max(map(abs, boundaries)) >= 2**24:
        expected = exact
    assert ids(sf.Bucketized(boundaries, length=length), tensor) == expected


@pytest.mark.parametrize("case", vectors("columns", "vocabulary_column"))
def test_vocabulary_column(case):
    args = case["args"]
    tokens, cells = recorded_tensor(args["vocabulary"]), lists(args["input"])
    if case["note"] == "dtype mismatch":  # integers count as their text, so it is no mismatch
        assert ids(vocabulary(tokens, args), args["input"]) == [[], []]
    elif "error" in case:
        with pytest.raises(ValueError):
            vocabulary(tokens, args)
    else:
        dense, expected = "shape" in args["input"], lists(case["expect"])
        if not dense:  # "" is missing
            pairs = (zip(*row, strict=True) for row in zip(expected, cells, strict=True))
            expected = [[found for found, cell in row if cell != b""] for row in pairs]
        feature = vocabulary(tokens, args, missing=["-1"] * (dense and tokens.dtype != object))
        assert ids(feature, args["input"]) == [[found for found in row if found != -1] for row in expected]


@pytest.mark.parametrize("case", vectors("columns", "identity_column"))
def test_identity_column(case):
    args = case["args"]
    cells = lists(args["input"])

    def found():
        return ids(sf.Identity(args["num_buckets"], args["default_value"]), args["input"])

    if case["note"] == "sparse -1":  # it is padding, however it is stored
        pairs = (zip(*row, strict=True) for row in zip(lists(case["expect"]), cells, strict=True))
        assert found() == [[id for id, cell in row if cell != -1] for row in pairs]
    elif case["note"] == "floats" or (case["note"] == "strings" and cells[0][0].isdigit()):  # as in CSV
        assert found() == [[int(cells[0][0])]]
    elif "error" in case or "bug" in case:
        with pytest.raises(ValueError):
            found()
    else:
        assert found() == lists(case["expect"])


@pytest.mark.parametrize("case", vectors("hash", "hash_bucket_column"))
def test_hash_bucket_column(case):
    tensor = case["args"]["input"]
    missing = ["-1"] * (tensor["dtype"] != "string" and "shape" in tensor)
    if "error" in case:
        with pytest.raises(ValueError):
            ids(sf.Hashed(int(case["args"]["num_buckets"])), tensor)
        return
    feature = sf.Hashed(int(case["args"]["num_buckets"]), missing=missing)
    if "bug" in case:
        assert list(map(len, ids(feature, tensor))) == list(map(len, lists(tensor)))
    else:
        assert ids(feature, tensor) == lists(case["expect"])


@pytest.mark.parametrize(
    "case", [c for c in vectors("hash", "hash_bucket_strong") if "expect" in c.values[0]]
)
def test_salt(case):
    args = case["args"]
    feature = sf.Hashed(int(args["num_buckets"]), salt=list(map(int, args["key"])))
    pairs = zip(case["expect"], recorded_tensor(args["input"]).ravel(), strict=True)
    found = [id for row in ids(feature, args["input"]) for id in row]
    assert found == [int(id) for id, cell in pairs if cell != b""]
