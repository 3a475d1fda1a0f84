"""The commands only parse arguments and show results. The work and its messages are the library's."""

import io
import json
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather, orc

import sparsefeed as sf
from sparsefeed.cli import app
from sparsefeed.formats import FORMATS, Format
from sparsefeed.remedies import call, option, remedies

SPEC = 'label = "y"\n[features.x]\nkind = "numeric"\n'
TABLE = {"n": [1.5, None, 3], "city": ["a", None, "b"], "seen": [[1, 2], [], [2]], "y": ["no", "yes", "no"]}


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize(
    "container",
    [
        dict,
        pa.table,
        pl.DataFrame,
        pd.DataFrame,
        lambda table: pa.table(table).to_pylist(),
        lambda table: pa.table(table).to_reader(),
        lambda table: pa.table(table).to_pandas(),
        lambda table: pd.DataFrame(table).convert_dtypes().astype(object),
    ],
)
def test_a_draft_from_any_source(container):
    spec = sf.draft(container(TABLE), label="y")
    number = sf.Numeric(fill_missing="mean", normalize="standard")
    features = {"n": number, "city": sf.Vocabulary(), "seen": sf.Vocabulary()}
    assert spec == sf.Spec(features, label="y", label_values=["no", "yes"])
    assert spec.comments == (
        ("seen", 'Taken for ids; for quantities, pass numeric="seen".'),
        (None, "Spec.fit learns the vocabularies and the statistics."),
    )


def test_remarks_name_options_and_init_spells_them(run):
    draft = run("init a.csv --label y", a_csv="x,y\na,1\nb,\n").out
    assert "pass --on-error skip to" in draft and "# `sparsefeed fit` learns" in draft
    assert "with --label." in run("init a.csv").out
    remarks = [comment.text for comment in sf.draft("a.csv", label="y").comments]
    assert not any("--" in remark or "sparsefeed" in remark for remark in remarks)
    assert [remedy[:2] for remedy in remedies(remarks[0])] == [("on_error", "skip")]


@pytest.mark.parametrize(
    ("remedy", "for_init", "for_fit"),
    [
        (option("decimal", ",", of="Csv"), "--decimal ,", "decimal = ',' in the spec's [csv] table"),
        (option("names", ..., of="Csv"), "--names", "names in the spec's [csv] table"),
        (option("on_error", "skip"), "--on-error skip", "--on-error skip"),
        (option("label"), "--label", "label"),
        (option("dtype", "int64"), 'dtype="int64"', 'dtype="int64"'),
        (call("cross", "with cross"), "with cross", "with cross"),
        ("on_error=", "on_error=", "on_error="),
    ],
)
@pytest.mark.parametrize(("kind", "status"), [(sf.ParseError, 1), (ValueError, 2)])
def test_each_command_spells_remedies(run, monkeypatch, kind, status, remedy, for_init, for_fit):
    for line, expected in ("init a.csv", for_init), ("fit a.toml a.csv -o a.spec", for_fit):
        monkeypatch.setattr("sparsefeed.io.sources.Source.open", failing(kind("use " + remedy)))
        assert run(line, status, a_csv="", a_toml="").err.endswith(f" use {expected}\n")


def test_write_from_memory():
    spec = sf.Spec({"x": sf.Numeric()}, label="y")
    table = {"x": [0.5, "?"], "y": [1, 0]}
    counts = spec.write(table, target := io.BytesIO(), to="libsvm", index_base=1, on_error="skip")
    assert (target.getvalue(), counts.rows, counts.skipped) == (b"1 1:0.5\n", 1, 1)
    with pytest.raises(ValueError, match="to must be one of"):
        spec.write({}, "a.csv", to="csv")
    with pytest.raises(ValueError, match=r"let 'a.csv' end in .parquet, .* or pass to="):
        spec.write({}, "a.csv")


def test_write_is_the_command_and_spares_its_input(run):
    spec = sf.Spec({"x": sf.Numeric()}, label="y")
    spec.save("a.spec")
    run("transform a.spec a.log --format jsonl -o a.parquet", a_log='{"x": 2, "y": 1}\n')
    spec.write("a.log", Path("b.parquet"), format="jsonl")
    assert Path("a.parquet").read_bytes() == Path("b.parquet").read_bytes()
    for source in "*.parquet", Path().glob("*.parquet"):
        with pytest.raises(ValueError, match="is part of the input"):
            spec.write(source, "b.parquet")
    assert "[features.x]" in run("init a.log --format jsonl").out
    assert run("inspect a.log --spec a.spec --format jsonl --json").json()["rows"] == 1
    run("fit a.spec a.log --format jsonl -o b.spec")
    assert sf.Spec.load("b.spec") == spec


def test_a_format_to_write_is_one_module_and_one_line(run, monkeypatch):
    def write(batches, output, job):
        output.write(json.dumps([batch["x"].tolist() for batch in batches]).encode())

    monkeypatch.setitem(sys.modules, "toy", types.SimpleNamespace(write=write))
    monkeypatch.setitem(FORMATS, "toy", Format("toy", "a toy", (".toy",), (b"TOY1",), writer="toy"))
    run("transform a.toml a.csv -o b.toy", a_toml=SPEC, a_csv="x,y\n2,1\n")
    assert Path("b.toy").read_text() == "[[2.0]]"
    assert "looks like a toy" in run("check a.svm", 1, a_svm="TOY1 1").out
    assert "not .toy" in run("convert a.svm c.toy", 2).err
    with pytest.raises(ValueError, match="other than text"):
        sf.write_libsvm("c.toy.gz", [[1]])


@pytest.mark.parametrize(
    ("line", "place"),
    [
        ("inspect a.svm", "statistics._spread"),
        ("convert a.npz b.svm", "convert.npz_form.id_lists"),
        ("check a.parquet", "convert.parquet_form.id_lists"),
    ],
)
@pytest.mark.parametrize("fault", [TypeError, AttributeError, KeyError])
def test_a_fault_in_our_code_ends_in_a_traceback(run, monkeypatch, line, place, fault):
    run("convert a.svm a.npz", a_svm="1 0:1\n")
    run("convert a.svm a.parquet")
    monkeypatch.setattr(f"sparsefeed.libsvm.{place}", failing(fault("ours")))
    with pytest.raises(fault, match="ours"):
        run(line)


@pytest.mark.parametrize(
    "facts",
    [
        [],
        {"num_features": "9"},
        {"num_features": 9.5},
        {"num_labels": [1]},
        *({"comment_lines": lines} for lines in (7, [7], [[0, 7]], [["0", "#"]], [[0, "#\n1 0:1"]], [[0]])),
    ],
)
def test_odd_metadata_in_parquet_is_bad_data(run, facts):
    table = pa.table({"label": [[1]], "indices": [[4]]}, metadata={"sparsefeed": json.dumps(facts)})
    pq.write_table(table, "a.parquet")
    assert "a.parquet: this is no whole Parquet" in run("convert a.parquet -", 1).err


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_odd_arrays_in_npz_are_bad_data(run, format):
    run("convert a.svm a.npz --labels multi", a_svm="# c\n1,2 0:1 # d\n")
    arrays = {**np.load("a.npz"), "format": np.array(format)}
    for name, array in arrays.items():
        others = {other: arrays[other] for other in arrays if other != name}
        for odd in None, 7, "x", 0.5, [[1]], np.full(array.shape, 0.5), np.ones(array.shape, bool):
            np.savez("b.npz", **others, **({} if odd is None else {name: odd}))
            with pytest.raises(SystemExit) as stop:
                app(["convert", "b.npz", "b.svm"])
            assert stop.value.code in (0, 1), (name, odd)


def test_dictionaries_and_null_lists_in_parquet(run):
    labels = pa.array(["a", "b"]).dictionary_encode()
    pq.write_table(pa.table({"label": labels, "indices": [None, [3]]}), "a.parquet")
    assert run("convert a.parquet -").out == "a\nb 3\n"


@pytest.mark.parametrize("flags", ["", "--labels text", "--on-error skip"])
def test_a_table_without_a_spec_is_named_for_what_it_is(run, flags):
    table = pa.table(TABLE)
    orc.write_table(table, "a.orc")
    orc.write_table(table, "part-0", compression="zlib")
    feather.write_feather(table, "a.feather")
    sf.write_tfrecord("a.tfrecord", table)
    for name, title in {
        "a.orc": "ORC",
        "part-0": "ORC",
        "a.feather": "Arrow",
        "a.tfrecord": "TFRecord",
    }.items():
        message = run(f"inspect {name} {flags}", 1).err
        assert f"this looks like {title}" in message and "inspect --spec" in message
    run("inspect a.svm --labels text", a_svm="ORCA 1:2\n")
