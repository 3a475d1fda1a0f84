import subprocess
import sys

from support import ROOT

PAGES = ["columns", "operators", "reading", "sources", "sparse", "spec", "tables", "writing"]
PROGRAM = """
import sys, sparsefeed as sf
from sparsefeed.runtime.compile import on_compile
sys.path.insert(0, sys.argv[1] + "/tests")
from test_docs import ROOT, run_examples

sf.warm_up()
sf.runtime.compile._cache_folders = list  # what warm_up left out is compiled, even if it is on disk
missed = []
with on_compile(missed.append):
    for page in sys.argv[2:]:
        run_examples(ROOT / "docs" / f"{page}.md")
print("compiled:", sorted(missed))
"""


def test_the_manual_compiles_nothing_after_warm_up(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, ROOT, *PAGES], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.endswith("compiled: []\n"), done.stdout + done.stderr
