"""Every example in the README and the docs runs, and every link leads somewhere."""

import doctest
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def examples(page):
    return [block for block in BLOCK.findall(page.read_text()) if block[0] in ("python", "console")]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy("examples/clicks.csv", tmp_path)
    run_examples(page)


def run_examples(page):
    names = {"__name__": "example"}
    for language, example in examples(page):
        if language == "console":
            run_commands(example)
        elif example.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(example, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
            assert runner.run(test, clear_globs=False).failed == 0
            names.update(test.globs)
        else:
            exec(compile(example, page.name, "exec"), names)


def run_commands(session):
    """Each command's output starts with the lines that are shown."""
    for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *shown = step.removesuffix("...\n").splitlines()
        command = command.replace("sparsefeed ", f"{shlex.quote(sys.executable)} -m sparsefeed ", 1)
        output = subprocess.check_output(command, shell=True, text=True)
        assert output.splitlines()[: len(shown)] == shown


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", prose(page))):
        yield (page.parent / target).resolve() if target else page, anchor


def test_links_lead_somewhere():
    broken = [
        (page.name, target.name, anchor)
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_index_lists_every_page_and_program():
    index = ROOT / "docs" / "README.md"
    listed = {target for target, _ in links(index)}
    assert {*(ROOT / "docs").rglob("*.md"), *ROOT.glob("examples/*.py")} - listed == {index}
