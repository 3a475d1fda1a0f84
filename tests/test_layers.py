"""The layers import one way, and importing the package is cheap."""

import ast
import doctest
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sparsefeed as sf
from sparsefeed.runtime.compile import COMPILED_LAYERS

PACKAGE = Path(sf.__file__).parent
# All else stands on top of these.
LAYERS = ["remedies", "errors", "arguments", "formats", "runtime", "kernels", "arrow", "sparse", "columns"]
LAYERS += ["io", "tables", "libsvm", "spec"]


def height(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_nothing_that_stands_on_it(layer):
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        ours = [name.split(".")[1] for name in imported(path) if name.startswith("sparsefeed.")]
        assert all(height(name) <= height(layer) for name in ours), path


def test_the_compile_cache_covers_all_that_kernels_reach():
    for path in PACKAGE.rglob("*.py"):
        names = set(imported(path))
        if path.relative_to(PACKAGE).parts[0] not in COMPILED_LAYERS:
            assert not names & {"sparsefeed.runtime.compile.kernel", "sparsefeed.runtime.compile.inline"}, (
                path
            )
        elif any(name.startswith("sparsefeed.runtime.compile.") for name in names if "Array" not in name):
            assert {name.split(".")[1] for name in names if name.startswith("sparsefeed.")} <= {
                *COMPILED_LAYERS
            }, path


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("pass", {"numba", "numpy", "pyarrow"}),
        ("sf.hash_tokens(['a|b', None, 7], 9)", {"pandas", "fsspec", "pyarrow.compute", "scipy.sparse"}),
        ("sf.read_libsvm(io.BytesIO(b'1 2:3'))", {"pandas", "fsspec", "pyarrow.compute", "scipy.sparse"}),
    ],
)
def test_only_what_is_needed_gets_imported(program, unwanted):
    program = f"import io, sys, sparsefeed as sf; {program}; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


@pytest.mark.parametrize("name", sf.__all__)
def test_every_public_name_has_an_example(name):
    assert doctest.DocTestParser().get_examples(getattr(sf, name).__doc__)


@pytest.mark.parametrize("name", [*sf.__all__, "sklearn.SpecTransformer"])
def test_the_examples_of_classes_that_go_by_their_public_names(name, tmp_path, monkeypatch):
    """Pytest collects only those whose `__module__` is their file."""
    monkeypatch.chdir(tmp_path)
    public = pkgutil.resolve_name(f"sparsefeed.{name}")
    if sys.modules[public.__module__].__file__.endswith("__init__.py"):
        tests = doctest.DocTestFinder().find(
            public, module=False, globs={"sf": sf, "np": np, public.__name__: public}
        )
        results = [doctest.DocTestRunner().run(test) for test in tests]
        assert sum(result.attempted for result in results) and not any(result.failed for result in results)


def test_no_module_reads_the_private_attributes_of_a_spec_or_batch():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "spec" / "spec.py"}:
        assert not re.search(r"\b(spec|batch|feature)\._[a-z]|vars\((spec|fitted)", path.read_text()), path


def test_no_module_imports_the_private_names_of_another():
    for path in PACKAGE.rglob("*.py"):
        ours = [name for name in imported(path) if name.startswith("sparsefeed.")]
        assert not [name for name in ours if "._" in name.removesuffix(".__version__")], path
