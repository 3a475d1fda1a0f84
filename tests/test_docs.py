"""Every example in the README and the docs runs."""

import doctest
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def run_examples(page):
    names = {"__name__": "example"}
    for example in examples(page):
        if example.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(example, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
            assert runner.run(test, clear_globs=False).failed == 0
            names = test.globs
        else:
            exec(compile(example, page.name, "exec"), names)


def test_commands_run_and_print_what_is_shown(tmp_path):
    shutil.copy(ROOT / "examples" / "clicks.csv", tmp_path)
    blocks = re.findall(
        r"^```console\n(.*?)^```", (ROOT / "docs" / "command-line.md").read_text(), re.S | re.M
    )
    for step in "".join(blocks).split("$ ")[1:]:
        command, *shown = step.removesuffix("...\n").splitlines()
        command = command.replace("sparsefeed ", f"{shlex.quote(sys.executable)} -m sparsefeed ", 1)
        output = subprocess.check_output(command, shell=True, cwd=tmp_path, text=True)
        assert output.splitlines()[: len(shown)] == shown
