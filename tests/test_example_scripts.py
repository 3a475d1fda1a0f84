"""Every script in examples/ runs, and prints what it promises, with scores that chance would not reach."""

import os
import re
import subprocess
import sys

from support import ROOT


def run(name, folder):
    # One thread each: OpenMP's spin while they wait, which slows the tests that run beside this one.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT / "src")}
    script = ROOT / "examples" / f"{name}.py"
    return subprocess.check_output([sys.executable, script], cwd=folder, env=environment, text=True)


def after(words, output):
    """The number that follows these words."""
    return float(re.search(re.escape(words) + r" (\d[\d.e+-]*)", output)[1])


def test_each_example_has_a_test():
    assert all(f"test_{script.stem}" in globals() for script in ROOT.glob("examples/*.py"))


def test_demo(tmp_path):
    assert after("AUC", run("demo", tmp_path)) > 0.7


def test_deepfm(tmp_path):
    output = run("deepfm", tmp_path)
    assert "has the same weights: True" in output
    assert after("New ads:", output) == 20
    assert after("without them,", output) - 0.05 > after("the day after:", output) > 0.75
    best_ads = output.rpartition(":")[2].split()
    assert [int(ad, 16) % 2 for ad in best_ads] == [1] * 5


def test_item_histories(tmp_path):
    output = run("item_histories", tmp_path)
    assert min(after("AUC for clicked:", output), after("AUC for bought:", output)) > 0.75
    assert after("differ by at most", output) < 1e-5


def test_move_to_torch(tmp_path):
    output = run("move_to_torch", tmp_path)
    assert after("differ by at most", output) < 1e-5
    assert after("Accuracy:", output) > 0.85


def test_ranking_trees(tmp_path):
    output = run("ranking_trees", tmp_path)
    for library in "XGBoost", "LightGBM":
        assert f"{library} ranks: brand3" in output
        assert after(library, output) > 0.9
