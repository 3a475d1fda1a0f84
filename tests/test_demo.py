"""`make demo FILE=...` takes a table or a LIBSVM file."""

import runpy
import sys

import pandas as pd
import pytest
from support import ROOT

import sparsefeed as sf

LOG = pd.read_csv(ROOT / "examples" / "clicks.csv")


@pytest.fixture
def demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["demo.py", *arguments])
        runpy.run_path(str(ROOT / "examples" / "demo.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def score(output):
    return float(output.split()[-1])


def test_a_table_gets_a_draft_a_model_and_a_request(demo):
    LOG.to_csv("log.csv", sep=";", decimal=",", index=False)
    output = demo("log.csv")
    assert "Predicting the column 'clicked'" in output and "'price': '4.49'" in output
    assert score(output) > 0.65


def test_a_label_can_be_named_and_bad_rows_are_counted(demo):
    LOG.assign(price=LOG.price.where(LOG.index > 2)).to_parquet("log.parquet")
    output = demo("log.parquet", "--label", "price")
    assert "Bad rows left out: 3" in output and "Ridge" in output
    assert score(output) > 0.9


def test_a_libsvm_file_is_known_without_its_extension(demo):
    sf.write_libsvm("train", [[1, 0], [0, 1]] * 20, [1, -1] * 20)
    assert score(demo("train")) == 1


def test_a_bad_line_is_named(demo, tmp_path):
    (tmp_path / "bad.svm").write_text("1 0:7kg\n")
    with pytest.raises(SystemExit, match="line 1: '0:7kg'"):
        demo("bad.svm")
