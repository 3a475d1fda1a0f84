"""What earlier releases saved still opens, with the same ids. Never write the files in `stored/` anew."""

import importlib
import io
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


@pytest.mark.parametrize("name", [name for name in MATRIX_OF if name.endswith(".pickle")])
def test_new_pickles_name_only_what_is_public(name):
    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("sparsefeed"):
                assert name in importlib.import_module(module).__all__
            return super().find_class(module, name)

    copy = Unpickler(io.BytesIO(pickle.dumps(opened(name)))).load()
    assert entries(MATRIX_OF[name](copy)) == entries(MATRIX_OF[name](opened(name)))


def test_a_pickled_batch_of_the_first_release():
    batch = opened("batch.pickle")
    fresh = opened("spec.pickle").transform(TABLE)
    assert batch.to_arrow().schema == fresh.to_arrow().schema
    assert entries(batch[1:].to_scipy()) == entries(fresh[1:].to_scipy())
    assert batch.labels.tolist() == fresh.labels.tolist()
    assert entries(batch.to_scipy()) == json.loads((STORED / "expected.json").read_text())


def test_a_spec_is_saved_as_the_first_release_did():
    opened("spec.pickle").save(file := io.BytesIO())
    assert file.getvalue() == (STORED / "format-1.spec").read_bytes()


def results(spec, rows):
    """Each column, and those that can stand side by side as a matrix. Floats are rounded."""
    flat = spec.with_features({name: f for name, f in spec.features.items() if f.kind != "sequence"})
    found = spec.transform(rows).to_arrow().to_pydict()
    found |= {"matrix": entries(flat.transform(rows).to_scipy()), "names": flat.feature_names()}
    return json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 4))


@pytest.mark.parametrize("name", ["format-1-later-kinds.spec", "later-kinds.pickle"])
def test_the_kinds_and_options_that_came_later(name):
    stored = json.loads((STORED / "later-kinds.json").read_text())
    spec = opened(name)
    assert results(spec, stored["rows"]) == stored["results"]
    spec.save(file := io.BytesIO())
    assert file.getvalue() == (STORED / "format-1-later-kinds.spec").read_bytes()
