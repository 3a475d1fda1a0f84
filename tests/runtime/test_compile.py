"""The cache of compiled kernels, tried in fresh processes on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sparsefeed
from sparsefeed.runtime.compile import Input, kernel
from sparsefeed.runtime.memory import readonly

PROGRAM = """
import numpy as np
from sparsefeed.kernels.hashing.buckets import buckets, fill_buckets
assert buckets(np.array([12], np.uint64), 5).tolist() == [2]
print("compiled" if fill_buckets.stats.cache_misses else "loaded")
"""


@pytest.fixture
def install(tmp_path):
    source = Path(sparsefeed.__file__).parent
    return shutil.copytree(source, tmp_path / "sparsefeed", ignore=shutil.ignore_patterns("__pycache__"))


def run(install, processes=1, path=None):
    settings = {"PYTHONPATH": str(path or install.parent), "XDG_CACHE_HOME": str(install.parent / "home")}
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", PROGRAM]
    started = [
        subprocess.Popen(command, env=inherited | settings, stdout=subprocess.PIPE) for _ in range(processes)
    ]
    outputs = {process.communicate()[0].decode().strip() for process in started}
    assert [process.returncode for process in started] == [0] * processes
    return outputs


def test_simultaneous_first_runs_a_damaged_cache_and_an_upgrade(install):
    assert "compiled" in run(install, processes=3)
    assert run(install) == {"loaded"}
    (stored,) = install.rglob("*.kernel")
    stored.write_bytes(stored.read_bytes()[:-100] + bytes(100))
    assert [run(install), run(install)] == [{"compiled"}, {"loaded"}]
    with open(install / "runtime" / "simd.py", "a") as callee:
        callee.write("# changed\n")
    assert run(install) == {"compiled"}


def test_a_release_in_a_zip_runs_its_own_code(install, tmp_path_factory):
    def zipped():
        return shutil.make_archive(
            tmp_path_factory.mktemp("zip") / "release", "zip", install.parent, "sparsefeed"
        )

    assert [run(install, path=zipped()), run(install, path=zipped())] == [{"compiled"}, {"loaded"}]
    with open(install / "kernels" / "hashing" / "farmhash.py", "a") as callee:
        callee.write("# changed\n")
    assert run(install, path=zipped()) == {"compiled"}


def test_an_input_is_compiled_once_whether_writable_or_not(monkeypatch):
    monkeypatch.setattr(sparsefeed.runtime.compile, "_cache_folders", list)

    @kernel
    def first(items: Input):
        return items[0]

    items = np.array([7])
    assert [first(given) for given in (items, readonly(items), items)] == [7, 7, 7]
    assert first.stats.cache_misses.total() == 1


def test_an_install_and_a_home_that_cannot_be_written(install):
    (install / "runtime" / "__pycache__").touch()  # a file in the way stops even root
    assert [run(install), run(install)] == [{"compiled"}, {"loaded"}]
    shutil.rmtree(install.parent / "home")
    (install.parent / "home").touch()
    assert run(install) == {"compiled"}
