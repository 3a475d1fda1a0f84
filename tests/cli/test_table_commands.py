import datetime
import io
import json
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from support import public_file

import sparsefeed as sf

CLICKS = """id,user_id,zip,city,tags,prices,age,clicked
r1,17,00123,New York,drama | noir,"0:1.5,3:2",31,yes
r2,18,90210,NA,noir,2:0.25,?,no
r3,17,00123,?,,,0,yes
"""


@pytest.fixture
def fitted(run):
    draft = run("init a.csv --label Clicked --keep id", a_csv=CLICKS).out
    assert run("fit a.toml a.csv -o a.spec --json", a_toml=draft).json()["vocabularies"] == {
        "user_id": 2,
        "zip": 2,
        "city": 2,
        "tags": 2,
    }
    return sf.Spec.load("a.spec")


def test_init_recognises_each_kind(run):
    assert run("init a.csv --label clicked --keep id --json", a_csv=CLICKS).json() == {
        "label": "clicked",
        "label_values": ["no", "yes"],
        "keep": ["id"],
        "features": {
            "user_id": {"kind": "vocabulary"},
            "zip": {"kind": "vocabulary"},
            "city": {"kind": "vocabulary", "missing": ["?"]},
            "tags": {"kind": "vocabulary", "delimiter": "|", "strip": True},
            "prices": {"kind": "key_value", "num_features": 4},
            "age": {"kind": "numeric", "missing": ["?"], "fill_missing": "mean", "normalize": "standard"},
        },
    }


def test_the_draft_works_on_rows_beyond_the_sample(run, monkeypatch):
    monkeypatch.setattr("sparsefeed.spec.draft.pieces.SAMPLE_ROWS", 5)
    text = "n,kv,code_name,late,y\n" + "1,1:1,2,,0\n" * 2000 + "NA,900:1,x,3,maybe\n"
    draft = run("init a.csv --label y", a_csv=text).out
    run("fit a.toml a.csv -o a.spec", a_toml=draft)
    batch = sf.Spec.load("a.spec").transform("a.csv")
    assert batch["n"][-1] == 1 and batch["kv"].indices[-1] == 900
    assert "late" in batch.features and batch.labels[-1] == 1


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_init_on_typed_columns(run, name):
    rows = [{"n": 1.5, "flag": True, "item_id": 7, "seen": [1, 2], "vector": [0.5, 1], "y": True}]
    rows.append({"n": 2, "flag": False, "item_id": None, "seen": [], "vector": [1.5], "y": False})
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table = pa.Table.from_pylist([row | {"day": datetime.date(2020, 1, 1)} for row in rows])
    pq.write_table(
        table.append_column("kv", pa.array([[(3, 1.0)], []], pa.map_(pa.int8(), pa.float32()))), "a.parquet"
    )
    draft = run(f"init {name} --label y").out
    run(f"fit a.toml {name} -o a.spec", a_toml=draft)
    spec = sf.Spec.load("a.spec")
    kinds = [feature.kind for feature in spec.features.values()]
    typed = ["time", "key_value"] * (name == "a.parquet")
    assert kinds == ["numeric", "numeric", "vocabulary", "vocabulary", "sequence", *typed]
    assert spec.transform(name).labels.tolist() == [1, 0]


def test_init_states_what_cannot_be_seen(run):
    draft = run("init a.csv --json", a_csv="a;b\n1,5;x\n2;y\n").json()
    assert (draft["csv"], draft["features"]["a"]["kind"]) == ({"decimal": ","}, "numeric")
    draft = run("init a.dat --label column_2 --json", a_dat="1::5\n2::3\n").json()
    assert draft["csv"] == {"separator": "::", "names": ["column_1", "column_2"]}
    assert "--encoding cp1252" in run("init a.csv", 1, a_csv=b"a,b\n\xe9,1\n").err
    assert "did you mean 'clicked'" in run("init a.csv --label click", 1, a_csv=CLICKS).err


@pytest.mark.parametrize(
    ("text", "flags", "key", "stated"),
    [
        ("a,b\nx,y\n,\nz,w\n", "--empty-rows keep", "empty_rows = 'keep'", {"empty_rows": "keep"}),
        ("a,b\nx, y\n", "--no-strip", "strip = false", {"strip": False}),
        ('a\tb\nx\t"y\nz\tw"\n', "--quote ''", "quote = ''", {"quote": ""}),
        ('a,b\nx,"\\"y\\""\n', "--escape '\\'", "escape = '\\'", {"escape": "\\"}),
    ],
)
def test_a_file_that_reads_two_ways_leaves_a_way_on(run, text, flags, key, stated):
    assert flags in run("init a.csv", 1, a_csv=text).err
    words = "=".join(shlex.split(flags))
    assert run(f"init a.csv {words} --json").json()["csv"] == stated
    features = '[features.b]\nkind = "hashed"\nnum_buckets = 9\n'
    assert key in run("transform a.toml a.csv -o a.npz", 1, a_toml=features).err
    run("transform a.toml a.csv -o a.npz", a_toml=f"{features}[csv]\n{key}\n")


def test_init_passes_over_empty_rows_among_labelled_ones(run):
    assert "csv" not in run("init a.csv --label y --json", a_csv="a,y\nx,1\n,\nz,0\n").json()


def test_init_on_ids_saved_as_floats(run):
    draft = run("init a.csv --json", a_csv="user_id,n\n7.0,1\n,2\n8.0,3\n").json()
    assert draft["features"]["user_id"]["dtype"] == "int64"


def test_init_with_several_labels(run):
    draft = run("init a.csv --label a --label B --json", a_csv="a,b,c\n1,2,3\n").json()
    assert draft["label"] == ["a", "b"] and list(draft["features"]) == ["c"]


def test_init_takes_names_and_patterns(run):
    text = "K1,K2,K3,city,user,n\n" + "1,2,3,a,4,5\n2,3,4,b,5,6\n"
    draft = run("init a.csv --categorical K* --numeric K3,user --drop city --json", a_csv=text).json()
    kinds = {name: feature["kind"][0] for name, feature in draft["features"].items()}
    assert kinds == {"K1": "v", "K2": "v", "K3": "n", "user": "n", "n": "n"}
    assert "for codes, pass --categorical K1.\n[features.K1]" in run("init a.csv").out
    assert "there is no column 'X*'" in run("init a.csv --drop X*", 1).err


@pytest.mark.parametrize("flag", ["--weight", "--group"])
def test_a_second_target_is_refused(run, flag):
    assert f"{flag} takes one column" in run(f"init a.csv {flag} a {flag} b", 2, a_csv="a,b,c\n1,2,3\n").err


def test_names_stay_text(run):
    draft = run("init a.csv", a_csv='"[b]\x1b[2J","x\nlabel = 1"\n1,\n').out
    shown = run("inspect a.csv --spec a.toml", a_toml=draft).out
    assert "\x1b" not in draft + shown and "[b]\\x1b[2J" in shown and sf.Spec.load("a.toml").label is None


def test_every_output_holds_the_batch(run, fitted):
    batch = fitted.transform("a.csv")
    expected = batch.to_scipy().toarray()
    for name in "b.svm.gz", "b.ffm", "b.npz", "b.parquet":
        assert run(f"transform a.spec a.csv -o {name} --json").json()["rows"] == 3
    np.testing.assert_array_equal(scipy.sparse.load_npz("b.npz").toarray(), expected)
    np.testing.assert_equal(pq.read_table("b.parquet").to_pydict(), batch.to_arrow().to_pydict())
    for name, entries in ("b.svm.gz", "pair"), ("b.ffm", "ffm"):
        data = sf.read_libsvm(name, expected.shape[1], entries=entries, comments=True)
        np.testing.assert_array_equal(data.features.to_dense(), expected)
        assert (data.labels.tolist(), data.comments[1].as_py()) == ([1, 0, 1], '{"id": "r2"}')
    assert data[:1].fields.tolist() == [0, 1, 2, 3, 3, 4, 4, 5]


def test_weights_groups_and_skipped_rows(run):
    spec = 'label = "y"\nweight = "w"\ngroup = "q"\n[features.x]\nkind = "numeric"\n'
    line = "transform a.toml a.csv -o - --to-index-base 1"
    assert "line 3, column 'x'" in run(line, 1, a_toml=spec, a_csv="y,w,q,x\n1,2,7,0.1\n0,1,7,x\n").err
    result = run(f"{line} --on-error skip")
    assert result.out == "1:2 qid:7 1:0.1\n" and "skipped 1" in result.err


@pytest.mark.parametrize("name", ["b.svm", "b.npz", "b.parquet"])
def test_a_table_without_rows(run, fitted, name):
    run(f"transform a.spec b.csv -o {name}", b_csv=CLICKS.splitlines()[0])
    assert (
        pq.read_table(name).num_rows if "parquet" in name else run(f"inspect {name} --json").json()["rows"]
    ) == 0


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("transform a.toml a.csv -o b.svm", 2, "run `sparsefeed fit`"),
        ("transform a.spec a.csv -o b.csv", 2, ".parquet, .svm"),
        ("fit a.toml a.csv -o ./a.csv", 2, "would be lost"),
        ("fit a.toml b.csv -o b.spec", 2, "b.csv: No such file"),
        ("fit a.csv a.toml -o b.spec", 1, "not TOML"),
        ("transform a.spec a.toml -o b.svm", 1, "in the spec's [csv] table"),
        ("inspect a.csv --spec a.spec --labels text", 2, "leave out"),
    ],
)
def test_refusals(run, fitted, line, status, message):
    assert message in run(line, status).err
    assert sorted(os.listdir()) == ["a.csv", "a.spec", "a.toml"]


def test_the_report(run, fitted):
    assert run("inspect a.csv --spec a.spec --json").json()["features"]["tags"]["tokens_per_row"] == 1
    assert "33.3%" in run("inspect a.csv --spec a.toml --plot a.png").out and Path("a.png").exists()


@pytest.mark.parametrize(
    ("name", "flags", "rows"),
    [
        ("uci-adult/adult.test", "--label column_15", 16281),
        ("recbole/remap_id.inter", "", 4),
        ("recbole/ui_feat_preparation_and_fill_nan.inter", "", 4),
        ("ytk-learn/machine.train.ytklearn", "--label column_2 --weight column_1", 169),
    ],
)
def test_public_tables(run, name, flags, rows):
    table = public_file(name)
    run(f"fit a.toml {table} -o a.spec", a_toml=run(f"init {table} {flags}").out)
    assert run(f"transform a.spec {table} -o a.parquet --json").json()["rows"] == rows


def drafted(run, flags="", **files):
    run("fit a.toml a.csv -o a.spec", a_toml=run(f"init a.csv {flags}", **files).out)
    return sf.Spec.load("a.spec")


@pytest.mark.parametrize(("name", "first"), [("user_id", 7), ("account", 10**15 + 7)])
def test_ids_that_pandas_saved_as_floats_are_those_of_a_request(run, name, first):
    spec = drafted(run, a_csv=pd.DataFrame({name: [first, None, 8, first], "n": 1}).to_csv(index=False))
    asked = spec.transform([{name: first}, {name: "8"}, {name: first}])[name]
    assert spec.transform("a.csv")[name].indices.tolist() == asked.indices.tolist()


def test_init_tells_of_commas_in_numbers(run):
    draft = run("init a.csv", a_csv="price;n\n1,5;1\n1.234,50;2\n2,25;3\n").out
    assert "Left out 'price': numbers such as '1.234,50'" in draft and "features.price" not in draft
    assert "thousands" in run("init a.csv --label n", 1).err
    assert "pass --decimal ," in run("init a.tsv", a_tsv="price\tn\n1,5\t1\n2,25\t2\n").out


def test_init_leaves_out_the_index_of_pandas(run):
    frame = pd.DataFrame({"Unnamed: 0": [0, 1, 2], "n": [5, 6, 7]})
    assert list(drafted(run, a_csv=frame.to_csv()).features) == ["n"]
    assert "Left out 'column_1'" in run("init a.csv").out


def test_a_draft_from_booleans_in_csv_takes_the_frame(run):
    frame = pd.DataFrame({"flag": [True, False, True], "y": [False, True, True]})
    spec = drafted(run, "--label y", a_csv=frame.to_csv(index=False))
    for source in "a.csv", frame, frame.to_dict("records"):
        batch = spec.transform(source)
        assert (batch["flag"].tolist(), batch.labels.tolist()) == ([1, 0, 1], [0, 1, 1])


def test_an_empty_row_without_a_label(run):
    spec = '[features.x]\nkind = "identity"\nnum_buckets = 9\n'
    assert "write .npz" in run("transform a.toml a.csv -o b.svm", 1, a_toml=spec, a_csv="x,n\n,1\n").err
    assert run("transform a.toml a.csv -o b.npz --json").json()["rows"] == 1


@pytest.mark.parametrize("spell", [list, np.array, json.dumps])
@pytest.mark.parametrize("items", [["new york", "b", "c"], [17, 5, 300]])
def test_init_reads_lists_that_pandas_saved_as_their_items(run, spell, items):
    lists = [items[:2], items[1:2], items[::-1], []]
    pd.DataFrame({"seen": list(map(spell, lists))}).to_csv("a.csv", index=False)
    spec = sf.Spec.load(io.BytesIO(run("init a.csv").out.encode())).fit("a.csv")
    assert sorted(spec.features["seen"].tokens) == sorted(map(str, items))
    assert spec.transform("a.csv").to_arrow() == spec.transform({"seen": lists}).to_arrow()


def test_transform_tells_the_width_that_text_does_not_store(run, fitted):
    result = run("transform a.spec a.csv -o a.svm")
    assert f"num_features={fitted.transform('a.csv').to_scipy().shape[1]}\n" in result.out + result.err


def test_every_command_goes_by_the_log_of_a_delta_table(run):
    import deltalake

    deltalake.write_deltalake("lake", pa.table({"city": ["gone", "oslo"], "y": [0, 1]}))
    deltalake.DeltaTable("lake").delete("y = 0")
    Path("a.toml").write_text(run("init lake --label y").out)
    assert run("fit a.toml lake -o a.spec --json").json()["vocabularies"] == {"city": 1}
    assert run("transform a.spec lake -o -").out == "1 0:1\n"
    assert run("inspect lake --spec a.spec --json").json()["rows"] == 1
    Path("hudi/.hoodie").mkdir(parents=True)
    shutil.copy(next(Path("lake").glob("*.parquet")), "hudi")
    assert "Hudi" in run("init hudi", 1).err
