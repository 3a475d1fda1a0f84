"""The recorded results of the original operators. See `vectors/README.md` for the rule."""

import farmhash
import numpy as np
import pytest
import reference
from support import (
    assert_recorded_triple,
    assert_same_bits,
    recorded_bytes,
    recorded_tensor,
    rows_of,
    vectors,
)

import sparsefeed as sf
from sparsefeed import ops

# The originals refuse these, and sparsefeed accepts them on purpose.
ACCEPTED = {
    "comments and qid": [f"libsvm-{n:04}" for n in (72, 73, 75, 76)],
    "one grammar of numbers": [f"libsvm-{n:04}" for n in (90, 127, 129, 153, 154, 155, 171, 172)]
    + ["kv-0150", "kv-0154"],
    "blanks and empty pairs": [f"kv-{n:04}" for n in (77, 78, 79, 80, 109, 110, 111, 116, 117)],
}


def differs_on_purpose(case):
    return "bug" in case or any(case["id"] in cases for cases in ACCEPTED.values())


def assert_as_reference(run, expect, case):
    """`run()` gives rows as `expect()` does, or both refuse."""
    try:
        expected = expect()
    except reference.Refused:
        assert "bug" in case
        with pytest.raises(ValueError):
            run()
    else:
        np.testing.assert_equal(run(), expected)


@pytest.mark.parametrize("case", vectors("hash", "fingerprint64"))
def test_fingerprint64(case):
    data = recorded_bytes(case["args"]["input"])
    assert sf.fingerprint64([data]).tolist() == [int(case["expect"])] == [farmhash.fingerprint64(data)]


@pytest.mark.parametrize("case", vectors("hash", "hash_bucket_fast", "hash_bucket_strong"))
def test_hash_bucket(case):
    salt = [int(key) for key in case["args"]["key"]] if "key" in case["args"] else None
    cells, buckets = recorded_tensor(case["args"]["input"]).ravel(), int(case["args"]["num_buckets"])
    if "error" in case:
        with pytest.raises((ValueError, TypeError), match=r"num_buckets|salt"):
            sf.hash_tokens(cells, buckets, None, salt=salt)
    else:
        expected = [
            [int(id_)] if cell != b"" else [] for cell, id_ in zip(cells, case["expect"], strict=True)
        ]
        assert rows_of(sf.hash_tokens(cells, buckets, None, salt=salt)) == expected


@pytest.mark.parametrize("case", vectors("hash", "hash_bucket_column"))
def test_hash_bucket_column(case):
    cells, buckets = recorded_tensor(case["args"]["input"]), int(case["args"]["num_buckets"])
    if "error" in case:
        with pytest.raises(ValueError):
            sf.hash_tokens(cells, buckets, None)
        return
    ids = sf.hash_tokens(cells, buckets, None).indices.tolist()
    texts = [
        cell if isinstance(cell, bytes) else b"%d" % cell for cell in cells.ravel().tolist() if cell != b""
    ]
    assert ids == [farmhash.fingerprint64(text) % buckets for text in texts]
    if "bug" not in case:  # the column drops an integer -1, and sparsefeed hashes it
        kept = [id_ for id_, text in zip(ids, texts, strict=True) if cells.dtype == object or text != b"-1"]
        assert kept == [int(id_) for id_ in case["expect"]["values"]]


@pytest.mark.parametrize("case", vectors("array_column", "array_column"))
def test_array_column(case):
    args = case["args"]
    cells, buckets = recorded_tensor(args["input"]), int(args["num_buckets"])

    def run():
        return ops.categorical_column_with_array_input("tags", buckets, args["delimiter"])({"tags": cells})

    if "error" in case:
        with pytest.raises(ValueError):
            run()
    elif case.get("bug") == "A1":
        characters = [character.encode() for character in args["delimiter"]]
        assert rows_of(run()) == [reference.ids(cell, buckets, characters) for cell in cells]
    else:
        assert_recorded_triple(run().to_id_coo(), case["expect"])


@pytest.mark.parametrize("case", vectors("libsvm"))
def test_decode_libsvm(case):
    options = {**case["args"], "num_features": int(case["args"]["num_features"])}
    lines = recorded_tensor(options.pop("input"))

    def run():
        features, labels = ops.decode_libsvm(lines, **options)
        assert features.shape == (*lines.shape, options["num_features"]) and labels.shape == lines.shape
        return list(zip(labels.ravel(), rows_of(features), strict=True))

    def expect():
        rows = [reference.libsvm_line(line, qid=False, **options) for line in lines.ravel()]
        return [(row["label"], row["entries"]) for row in rows]

    if differs_on_purpose(case):
        assert_as_reference(run, expect, case)
    elif "error" in case:
        with pytest.raises(ValueError):
            run()
    else:
        features, labels = ops.decode_libsvm(lines, **options)
        assert_recorded_triple(features.to_coo(), case["expect"]["features"])
        assert_same_bits(labels, recorded_tensor(case["expect"]["labels"]))


@pytest.mark.parametrize("case", vectors("kv"))
def test_kv2tensor(case):
    options = dict(case["args"])
    cells, width = recorded_tensor(options.pop("input")), int(options.pop("fea_len"))

    def expect():
        between, within = options["kv_delimiter"].encode(), options["item_delimiter"].encode()
        if width < 1 or not within:
            raise reference.Refused
        return [
            reference.key_values(cell, width, between, within, options["dtype"]) for cell in cells.ravel()
        ]

    if differs_on_purpose(case):
        assert_as_reference(
            lambda: rows_of(ops.Kv2Tensor(**options | {"trans_type": 1})(cells, width)), expect, case
        )
    elif "error" in case:
        with pytest.raises(ValueError):
            ops.Kv2Tensor(**options)(cells, width)
    elif options["trans_type"]:
        assert_recorded_triple(ops.Kv2Tensor(**options)(cells, width).to_coo(), case["expect"])
    else:
        assert_same_bits(ops.Kv2Tensor(**options)(cells, width), recorded_tensor(case["expect"]))
