"""Every script in examples/ runs, and its last line has scores that chance would not reach."""

import os
import re
import subprocess
import sys

import pytest
from support import ROOT

LEAST_SCORES = {
    "criteo_torch": 0.75,
    "demo": 0.7,
    "keras_history": 0.75,
    "move_to_torch": 0.8,
    "ranking_trees": 0.9,
}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.stem)
def test_example_reaches_its_score(script, tmp_path):
    # One thread each: OpenMP's spin while they wait, which slows the tests that run beside this one.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT / "src")}
    output = subprocess.check_output([sys.executable, script], cwd=tmp_path, env=environment, text=True)
    scores = re.findall(r"\b[01]\.\d+", output.splitlines()[-1])
    assert scores and min(map(float, scores)) >= LEAST_SCORES[script.stem], output
