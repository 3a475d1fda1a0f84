"""An output loses no input, and no kept value."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from object_store import s3  # noqa: F401

from sparsefeed.cli import app

SPEC = 'keep = ["id"]\n[features.a]\nkind = "hashed"\nnum_buckets = 9\n'


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("d", "d/all.svm"),
        ("d/*.svm", "./d/all.svm"),
        ("file://{}/d", "d/all.svm"),
        ("d", "file:{}/d/all.svm"),
    ],
)
def test_the_output_is_never_among_the_input(run, tmp_path, source, target):
    Path("d").mkdir()
    Path("d/a.svm").write_text("1 1:1\n")
    words = ["convert", source.format(tmp_path), target.format(tmp_path)]
    run(words)
    assert "part of the input" in run(words, 2).err
    run("convert d/all.svm d/all.svm --to-index-base 1")
    assert Path("d/all.svm").read_text() == "1 2:1\n"


def test_nor_in_a_store(run, s3):  # noqa: F811
    s3.put("d/a.svm", b"1 1:1\n")
    run("convert s3://bucket/d s3://bucket/d/all.svm")
    for source in "s3://bucket/d", "s3a://bucket/d/*.svm", "simplecache::s3://bucket/d":
        assert "part of the input" in run(f"convert {source} s3://bucket/d/all.svm", 2).err
    run("convert s3://bucket/d/all.svm s3://bucket/d/all.svm")
    assert s3.contents() == {"d/a.svm": b"1 1:1\n", "d/all.svm": b"1 1:1\n"}


def test_nor_through_the_shell():
    Path("a.svm").write_text("1 1:1\n")
    with open("all.svm", "wb") as output:
        command = [sys.executable, "-m", "sparsefeed", "convert", ".", "-"]
        assert subprocess.run(command, stdout=output, stderr=subprocess.DEVNULL).returncode == 2


@pytest.mark.parametrize(
    "line",
    [
        "transform s.toml a.csv -o s.toml --to libsvm",
        "fit s.toml a.csv -o ./s.toml",
        "inspect a.png --plot a.png",
        "inspect a.csv --spec a.png --plot a.png",
    ],
)
def test_specs_and_inputs_are_spared(run, line):
    assert "would be lost" in run(line, 2, s_toml=SPEC, a_png=SPEC, a_csv="a,id\nx,1\n").err
    assert Path("s.toml").read_text() == Path("a.png").read_text() == SPEC


@pytest.mark.parametrize(
    ("ids", "kept"),
    [
        ([7, "007"], ["7", "007"]),
        (["007", 7], ["007", "7"]),
        ([None, 7, 0.5], [None, 7, 0.5]),
        ([True, 7], ["true", "7"]),
        ([[7], ["007"]], None),
    ],
)
def test_a_kept_column_whose_type_changes(run, monkeypatch, ids, kept):
    monkeypatch.setattr("sparsefeed.spec.export._BATCH_ROWS", 1)
    Path("d").mkdir()
    for number, cell in enumerate(ids):
        Path(f"d/{number}.jsonl").write_text(json.dumps({"a": "x", "id": cell}) + "\n")
    result = run("transform s.toml d -o k.parquet", 0 if kept else 1, s_toml=SPEC)
    if kept:
        assert pq.read_table("k.parquet")["id"].to_pylist() == kept
    else:
        assert "changes its type" in result.err


@pytest.mark.parametrize("files", [1, 2])
@pytest.mark.parametrize("ids", [[2**53 + 1, 0.5], [0.5, 2**53 + 1], [-(2**63) + 1, 0.5], [2**64 - 1, 0.5]])
@pytest.mark.parametrize("batch_rows", [1, 100])
def test_a_kept_integer_is_never_rounded(run, monkeypatch, ids, files, batch_rows):
    monkeypatch.setattr("sparsefeed.spec.export._BATCH_ROWS", batch_rows)
    Path("d").mkdir()
    for number, cell in enumerate(ids):
        with open(f"d/{number % files}.jsonl", "a") as file:
            print(json.dumps({"a": "x", "id": cell}), file=file)
    Path("s.toml").write_text(SPEC)
    with pytest.raises(SystemExit) as stop:
        app(["transform", "s.toml", "d", "-o", "k.parquet"])
    if stop.value.code:
        assert stop.value.code == 1 and not Path("k.parquet").exists()
    else:
        assert list(map(str, pq.read_table("k.parquet")["id"].to_pylist())) == list(map(str, ids))


def test_bad_usage_shows_no_secret(run):
    url = "memory://bucket/a.svm?signature=hush"
    for line in f"convert a b {url}", f"inspect a --plot {url}", f"transform a b -o {url}":
        assert "hush" not in run(line, 2).err
