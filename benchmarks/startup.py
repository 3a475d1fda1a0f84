"""Whole processes: reading a small file, the first run ever, and the command's help."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import sparsefeed as sf
from benchmarks.harness import compare, generated

OURS = "import sys, sparsefeed as sf; print(sf.read_libsvm(sys.argv[1]).features.to_scipy().nnz)"
THEIRS = "import sys; from sklearn.datasets import load_svmlight_file as f; print(f(sys.argv[1])[0].nnz)"


def python(*arguments, **settings):
    return subprocess.check_output([sys.executable, *arguments], env=os.environ | settings)


def rows():
    compileall.compile_dir(Path(sf.__file__).parent, quiet=1)  # as an install does
    path = generated("small.svm", lambda path: path.write_text("1 1:0.5 7:-1.25\n-1 3:2\n" * 500))
    peers = {"scikit-learn": lambda: python("-c", THEIRS, path)}

    def same(ours, theirs):
        assert ours == theirs

    def first_run():
        with tempfile.TemporaryDirectory() as cache:
            return python("-c", OURS, path, NUMBA_CACHE_DIR=cache)

    def helps(ours, _):
        assert b"inspect" in ours

    yield compare(
        "A process that reads a small file", lambda: python("-c", OURS, path), peers, check=same, target=1.5
    )
    yield compare("The same, the first time ever", first_run, peers, check=same, target=0.2)
    peers = {"importing Typer": lambda: python("-c", "import typer")}
    yield compare("`sparsefeed --help`", lambda: python("-m", "sparsefeed", "--help"), peers, check=helps)
