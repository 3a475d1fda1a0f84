"""A new kind that learns, and a new table format, each take one module and one line elsewhere."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toy_format
import toy_kind
from toy_kind import Centered

import sparsefeed as sf
from sparsefeed.formats import FORMATS
from sparsefeed.runtime.compile import _cache_folders

TABLE = {"n": [1, 2, 30, 7], "y": [0, 1, 1, 0]}
CENTERED = [[-9, 81], [-8, 64], [20, 400], [-3, 9]]
SPEC = sf.Spec({"n": Centered()}, label="y")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setitem(FORMATS, "toy", toy_format.TOY)
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "rows.toy").write_bytes(toy_format.toy_bytes(TABLE))
    return path


def test_fitting_and_saving(path):
    with pytest.raises(ValueError, match="not learned yet"):
        SPEC.transform(path)
    fitted = SPEC.fit(path)
    fitted.save("toy.spec")
    for spec in fitted, sf.Spec.load("toy.spec"), pickle.loads(pickle.dumps(fitted)):
        assert spec == fitted and spec.transform(path)["n"].tolist() == CENTERED
        assert spec.fit({"n": [5], "y": [0]}).features["n"].mean == 5  # what was learned is learned anew
    assert sf.Spec({"n": Centered(mean=3)}).fit(path).features["n"].mean == 3  # what was given stays


def test_scikit_learn(path):
    from sparsefeed.sklearn import SpecTransformer

    step = SpecTransformer(SPEC.fit({"n": [5], "y": [0]}))
    assert step.fit_transform(path).toarray().tolist() == CENTERED
    assert step.spec_ == SPEC.fit(path)


def test_both_datasets(path):
    from sparsefeed.tensorflow import dataset
    from sparsefeed.torch import Dataset

    spec = sf.Spec({"n": Centered(), "steps": sf.Sequence(sf.Identity(31), 2, column="n")}, label="y").fit(
        path
    )
    ranks = [
        Dataset(spec, path, 9, shuffle_buffer=9, even_batches=True, rank=r, world_size=2) for r in (0, 1)
    ]
    items = [pickle.loads(pickle.dumps(item)) for rank in ranks for item in rank]
    assert sorted(row for item in items for row in item.dense.tolist()) == sorted(CENTERED)
    assert max(row for item in items for row in item.padded["steps"][0].tolist()) == [30, 0]
    for padded in False, True:
        batches = [features for features, _ in dataset(spec, path, 3, padded=padded)]
        joined = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        np.testing.assert_equal(joined, spec.transform(path).to_padded())


def test_the_command_line_of_a_package_that_has_gained_both(path, tmp_path):
    unwanted = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(sf.__file__).parent, tmp_path / "sparsefeed", ignore=unwanted)
    shutil.copy(toy_kind.__file__, package / "spec/kinds/centered.py")
    with open(package / "spec/kinds/__init__.py", "a") as kinds:
        kinds.write("from sparsefeed.spec.kinds.centered import Centered as Centered\n")
    shutil.copy(toy_format.__file__, package / "tables/toy.py")
    line = '_FORMATS = [\n    Format("toy", "a toy table", (".toy",), reader="sparsefeed.tables.toy"),'
    (package / "formats.py").write_text((package / "formats.py").read_text().replace("_FORMATS = [", line))
    settings = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(_cache_folders()[0].parent)}

    def python(*words):
        return subprocess.check_output([sys.executable, *words], env=settings, text=True)

    python("-c", "import sparsefeed as sf; sf.Spec({'n': sf.Centered()}, label='y').save('toy.toml')")
    assert "mean = 10.0" in python("-m", "sparsefeed", "fit", "toy.toml", path, "-o", "toy.spec")
    lines = python("-m", "sparsefeed", "transform", "toy.spec", path, "-o", "-").splitlines()
    assert lines[:2] == ["0 0:-9 1:81", "1 0:-8 1:64"]
    report = json.loads(python("-m", "sparsefeed", "inspect", path, "--spec", "toy.spec", "--json"))
    assert (report["rows"], report["features"]["n"]["kind"]) == (4, "centered")
