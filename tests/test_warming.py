import subprocess
import sys

from support import ROOT

PAGES = ["columns", "operators", "reading", "sources", "sparse", "spec", "tables", "writing"]
PROGRAM = """
import sys, sparsefeed as sf
from numba.core.event import install_recorder
sys.path.insert(0, sys.argv[1] + "/tests")
from test_docs import ROOT, run_examples

sf.warm_up()
sf.runtime.compile._cache_folders = list  # what warm_up left out is compiled, even if it is on disk
with install_recorder("numba:compile") as compiles:
    for page in sys.argv[2:]:
        run_examples(ROOT / "docs" / f"{page}.md")
print("compiled:", sorted({event.data["dispatcher"].__name__ for _, event in compiles.buffer}))
"""


def test_the_manual_compiles_nothing_after_warm_up(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, ROOT, *PAGES], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.endswith("compiled: []\n"), done.stdout + done.stderr
