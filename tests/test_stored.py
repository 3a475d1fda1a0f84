"""What earlier releases saved still opens, with the same ids. Never write the files in `stored/` anew."""

import json
import pickle
from pathlib import Path

import pytest

import sparsefeed as sf

STORED = Path(__file__).with_name("stored")
TABLE = {
    "item": ["b", "zz", "a"],
    "seen": ["a|zz|c", "", "b"],
    "code": ["007", "7", None],
    "kv": ["1:0.5", "", "0:2,3:1"],
    "age": [31, None, 64.5],
    "slot": [2, 0, 9],
    "y": ["no", "yes", "no"],
}
MATRIX_OF = {
    "format-1.spec": lambda spec: spec.transform(TABLE).to_scipy(),
    "spec.pickle": lambda spec: spec.transform(TABLE).to_scipy(),
    "transformer.pickle": lambda transformer: transformer.transform(TABLE),
    "sparse.pickle": lambda x: x.to_scipy(),
}


def opened(name):
    return (
        sf.Spec.load(STORED / name) if name.endswith(".spec") else pickle.loads((STORED / name).read_bytes())
    )


def entries(matrix):
    return [list(matrix.shape), matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()]


@pytest.mark.parametrize("name", MATRIX_OF)
def test_the_first_release(name):
    assert entries(MATRIX_OF[name](opened(name))) == json.loads((STORED / "expected.json").read_text())
