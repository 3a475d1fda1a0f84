"""One table in every container, bad cells, and whole passes."""

import csv
import gzip
import json
import pickle
import threading

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import public_file, rows_of

import sparsefeed as sf
from sparsefeed.spec.learn import fitting
from sparsefeed.tables.any_table import read_table

TABLE = {
    "zip": ["00123", "NA", None, "123", "são"],
    "user": [2**53 + 1, None, -1, 7, 2**63 - 1],
    "tags": ['a,b|"c"', "line\nbreak|tab\there", "", "日本|?|a,b", None],
    "prices": ["0:1.5,3:2", None, "2:0.1", "?", "1:1e-3"],
    "slot": [3, 0, None, -1, 9],
    "age": [17.5, None, 30.0, -1.0, 0.1],
    "query": ["7", "7", "007", "q", "-5"],
    "y": [1, 0, 0, 1, 0],
}
SPEC = sf.Spec(
    {
        "zip": sf.Vocabulary(),
        "user": sf.Hashed(2**40),
        "tags": sf.Hashed(1000, "|", missing=["?"]),
        "prices": sf.KeyValue(4, missing=["?"]),
        "slot": sf.Identity(10),
        "age": sf.Numeric(missing=[-1]),
        "band": sf.Bucketized([0.1, 30], column="age"),
        "cross": sf.Crossed(["tags", "zip", sf.Column("user", "int64", keep_missing=True)], 2**20),
    },
    label="y",
    group="query",
)


def write(table, path):
    rows = pa.table(table).to_pylist()
    if path.suffix == ".parquet":
        pq.write_table(pa.table(table), path, row_group_size=len(rows) // 2)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",")
            writer.writerows([list(table), *(row.values() for row in rows)])
    return path


def coded(table):
    return pa.table({name: pa.array(cells).dictionary_encode() for name, cells in table.items()})


CONTAINERS = {
    **{
        suffix: lambda table, folder, suffix=suffix: write(table, folder / f"table.{suffix}")
        for suffix in ("csv", "tsv", "csv.gz", "parquet", "jsonl")
    },
    "dict": lambda table, _: table,
    "records": lambda table, _: [
        {k: v for k, v in r.items() if v is not None} for r in pa.table(table).to_pylist()
    ],
    "arrow": lambda table, _: pa.table(table),
    "chunks": lambda table, _: pa.Table.from_batches(pa.table(table).to_batches(len(table["y"]) // 4)),
    "dictionaries": lambda table, _: coded(table),
    "pandas": lambda table, _: pa.table(table).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    "polars": lambda table, _: pl.DataFrame(table),
    "duckdb": lambda table, _: duckdb.connect().from_arrow(pa.table(table)),
}


def contents(batch):
    return repr(batch.to_arrow().to_pydict())  # in which NaN equals NaN


def test_the_table_by_hand():
    batch = SPEC.fit(TABLE).transform(TABLE)
    assert rows_of(batch["zip"]) == [[0], [2], [], [1], [3]]
    assert rows_of(batch["user"]) == rows_of(sf.hash_tokens([str(u or "") for u in TABLE["user"]], 2**40))
    assert rows_of(batch["tags"])[3] == rows_of(sf.hash_tokens(["日本|a,b"], 1000))[0]
    assert rows_of(batch["prices"])[:2] == [[(0, 1.5), (3, 2)], []] and rows_of(batch["prices"])[3] == []
    assert rows_of(batch["slot"]) == [[3], [0], [], [], [9]]
    np.testing.assert_array_equal(batch["age"], np.float32([17.5, np.nan, 30, np.nan, 0.1]), strict=True)
    assert rows_of(batch["band"]) == [[1], [], [2], [0], [1]]
    assert (
        rows_of(batch["cross"])[1] == rows_of(sf.cross([[["line\nbreak", "tab\there"]], [2], [-1]], 2**20))[0]
    )
    assert batch.group_sizes().tolist() == [2, 1, 1, 1] and batch.qid[[0, 4]].tolist() == [7, -5]


@pytest.mark.parametrize("copies", [1, 100, 3000])
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_batch(container, copies, tmp_path):
    table = {name: cells * copies for name, cells in TABLE.items()}
    fitted = SPEC.fit(CONTAINERS[container](table, tmp_path))
    assert fitted == SPEC.fit(TABLE)
    expected = contents(sf.Batch.concatenate([fitted.transform(TABLE)] * copies))
    for threads in 1, 2:
        assert contents(fitted.transform(CONTAINERS[container](table, tmp_path), threads=threads)) == expected
    batches = fitted.scan(CONTAINERS[container](table, tmp_path), 64)
    assert contents(sf.Batch.concatenate(batches)) == expected


@pytest.mark.parametrize("container", ["dict", "arrow", "polars", "parquet", "csv"])
def test_no_rows(container, tmp_path):
    path = tmp_path / f"table.{container}"
    source = {
        "dict": {name: [] for name in TABLE},
        "arrow": pa.table(TABLE)[:0],
        "polars": pl.DataFrame(TABLE)[:0],
    }
    pq.write_table(source["arrow"], path) if container == "parquet" else path.write_text(",".join(TABLE))
    source = source.get(container, path)
    with pytest.raises(sf.ParseError, match="no rows to learn 'zip' from"):
        SPEC.fit(source)
    fitted = SPEC.fit(TABLE)
    batch = fitted.transform(source)
    assert batch.to_scipy().shape[0] == len(batch.to_arrow()) == len(batch.dense()) == len(batch.labels) == 0
    assert list(fitted.scan(source)) == [] and fitted.report(source)["zip"].rows == 0


def dirty(rows=5000):
    table = {"a": [f"t{i % 7}" for i in range(rows)], "n": ["1"] * rows, "kv": ["1:2"] * rows}
    table |= {"id": ["3"] * rows, "y": ["0"] * rows}
    faults = {4000: ("n", "7kg"), 300: ("id", "99"), 301: ("id", "x"), 1500: ("kv", "9:1"), 4999: ("y", "")}
    faults |= dict.fromkeys(range(2000, 3000, 3), ("n", "-"))
    for row, (column, cell) in faults.items():
        table[column][row], table["a"][row] = cell, "only in bad rows"
    spec = sf.Spec({"a": sf.Vocabulary(), "n": sf.Numeric(), "kv": sf.KeyValue(4), "id": sf.Identity(5)}, "y")
    return spec, table, dict(sorted(faults.items()))


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_first_bad_cell_is_named(container, tmp_path):
    spec, table, _ = dirty()
    source = CONTAINERS[container](table, tmp_path)
    with pytest.raises(sf.ParseError) as caught:
        spec.with_vocabularies({"a": ["t0"]}).transform(source)
    error, line = (
        pickle.loads(pickle.dumps(caught.value)),
        {"csv": 302, "tsv": 302, "csv.gz": 302, "jsonl": 301},
    )
    assert (error.row, error.line, error.column, error.token) == (300, line.get(container), "id", "99")
    assert error.source == (str(source) if container in [*line, "parquet"] else None)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_skipped_row_leaves_no_trace(container, tmp_path):
    spec, table, faults = dirty()
    clean = {name: [c for row, c in enumerate(cells) if row not in faults] for name, cells in table.items()}
    fitted = spec.fit(CONTAINERS[container](table, tmp_path), on_error="skip")
    assert fitted == spec.fit(clean)
    batch = fitted.transform(CONTAINERS[container](table, tmp_path), on_error="skip")
    scanned = sf.Batch.concatenate(fitted.scan(CONTAINERS[container](table, tmp_path), 999, on_error="skip"))
    assert contents(batch) == contents(scanned) == contents(fitted.transform(clean))
    for skipped in fitted.skipped, batch.skipped, scanned.skipped:
        assert skipped.count == len(faults)
        assert [(e.row, (e.column, e.token)) for e in skipped.errors] == list(faults.items())[:100]


def test_stray_objects_and_malformed_lines_are_skipped(tmp_path):
    spec = sf.Spec({"a": sf.Hashed(9)}, keep=["k"])
    batch = spec.transform({"a": ["x", 0.5, 7] * 200, "k": list(range(600))}, on_error="skip")
    assert batch.kept["k"].to_pylist() == [k for k in range(600) if k % 3 != 1]
    (path := tmp_path / "t.csv").write_text("a,b\n1,2\nx,2\n1,2,3\n1,2\ny,2\n")
    batch = sf.Spec({"a": sf.Numeric(), "b": sf.Numeric()}).transform(path, on_error="skip")
    assert len(batch) == 2 and [error.line for error in batch.skipped.errors] == [3, 4, 6]


def test_skipping_every_row_is_an_error():
    spec, table = sf.Spec({"a": sf.Numeric(), "v": sf.Vocabulary()}), {"a": ["x", "y"], "v": ["p", "q"]}
    fitted = spec.with_vocabularies({"v": ["p"]})
    for call in spec.fit, fitted.transform, lambda *a, **k: list(fitted.scan(*a, **k)), fitted.report:
        with pytest.raises(sf.ParseError, match="no row is good"):
            call(table, on_error="skip")
    some = fitting.Fitting(spec, "skip")  # as a task on a cluster, which has only some of the rows
    assert some.read_blocks(read_table(table, some.columns), 1) == len(some.learners["v"].tallies()) == 0


@pytest.mark.parametrize("kind", [sf.Hashed(9), sf.Hashed(9, dtype="text"), sf.Vocabulary(["7"])])
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_ids_that_became_floats_are_refused(kind, on_error):
    with pytest.raises(sf.ParseError, match=r"column 'a'.*Int64"):
        sf.Spec({"a": kind}).transform(pd.DataFrame({"a": [None, 7]}), on_error=on_error)


def test_text_that_is_not_utf8_is_not_hashed(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("a,b\nsão,1\n".encode("latin-1"))
    with pytest.raises(sf.ParseError, match="encoding"):
        sf.Spec({"a": sf.Hashed(999)}).transform(path)
    batch = sf.Spec({"a": sf.Hashed(999)}, csv=sf.Csv(encoding="latin-1")).transform(path)
    assert rows_of(batch["a"]) == rows_of(sf.hash_tokens(["são"], 999))


def test_a_decimal_comma_holds_only_in_csv(tmp_path):
    spec = sf.Spec({"n": sf.Numeric(), "kv": sf.KeyValue(3, " ")}, "y", csv=sf.Csv(decimal=","))
    (path := tmp_path / "t.csv").write_text("n;kv;y\n1,5;0:0,25 1:2;0,5\n")
    assert contents(spec.transform(path)) == contents(
        spec.transform([{"n": "1.5", "kv": "0:.25 1:2", "y": 0.5}])
    )
    path.write_text("n;kv;y\n1.234;;0\n")
    with pytest.raises(sf.ParseError, match=r"line 2, column 'n': '1\.234'.*thousands"):
        spec.transform(path)


def test_labels_weights_and_serving():
    spec = sf.Spec({"a": sf.Numeric()}, "y", "w", label_values=["false", "true"])
    for labels in [" true", "false"], [True, False], pa.array([True, False]):
        batch = spec.transform({"a": [1, 2], "y": labels, "w": [2, "0.5"]})
        assert batch.labels.tolist() == [1, 0] and batch.weights.tolist() == [2, 0.5]
    assert spec.transform([{"a": 1}]).labels is None
    for call, table, message in [
        (spec.fit, {"a": [1], "w": [1]}, "no column 'y'"),
        (spec.transform, {"a": [1], "y": ["true"]}, "no column 'w'"),
        (spec.transform, {"a": [1], "y": ["maybe"], "w": [1]}, "not in label_values"),
        (spec.transform, {"a": [1], "y": ["true"], "w": [None]}, "weight is missing"),
        (sf.Spec({"a": sf.Numeric()}, "y").transform, {"a": [1], "y": ["yes"]}, "label_values"),
    ]:
        with pytest.raises(sf.ParseError, match=message):
            call(table)
    with pytest.raises(sf.ParseError, match="'y'"):
        sf.Spec({"a": sf.Vocabulary()}, "y").fit([{"a": "x"}])


@pytest.mark.parametrize("container", ["csv", "parquet", "arrow"])
@pytest.mark.parametrize("group", [None, "g"])
def test_shards_have_every_row_once_and_groups_stay_whole(container, group, tmp_path):
    table = {"y": list(range(3000)), "g": [i // 7 for i in range(3000)]}
    spec, source = sf.Spec({"y": sf.Numeric()}, group=group), CONTAINERS[container](table, tmp_path)
    batches = [batch for i in range(3) for batch in spec.scan(source, 100, shard=(i, 3))]
    assert sorted(np.concatenate([batch["y"] for batch in batches])) == table["y"]
    sizes = [len(batch) for batch in spec.scan(source, 100)]
    assert sizes == ([105] * 28 + [60] if group else [100] * 30)
    assert not group or sum(len(batch.group_sizes()) for batch in batches) == 429


def test_a_scan_that_is_left_ends_its_threads():
    before = threading.active_count()
    batches = sf.Spec({"a": sf.Numeric()}).scan({"a": np.zeros(10**7)}, 10, threads=2)
    next(batches)
    batches.close()
    assert threading.active_count() == before


def test_adult_to_a_scored_model():
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    names = "age work fnlwgt school years marital job role race sex gain loss hours country income".split()  # noqa: SIM905
    features = {name: sf.Vocabulary(missing=["?"]) for name in ("work", "school", "marital", "job", "role")}
    features |= {name: sf.Numeric(transform="log1p") for name in ("gain", "loss", "hours")}
    features |= {"age": sf.Bucketized([25, 35, 45, 55, 65]), "pair": sf.Crossed(["age", "job"], 512)}
    path = public_file("uci-adult/adult.test")
    spec = sf.Spec(features, "income", label_values=["<=50K.", ">50K."], csv=sf.Csv(names=names)).fit(path)
    assert spec.features["work"].tokens[0] == "Private" and "?" not in spec.features["work"].tokens
    batch = spec.transform(path)
    train, test = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    model = LogisticRegression(solver="liblinear").fit(train.to_scipy(), train.labels)
    assert roc_auc_score(test.labels, model.decision_function(test.to_scipy())) > 0.88


def test_recbole_and_ytk_learn_to_a_batch():
    user = sf.Vocabulary(column="user_id:token")
    friends = sf.Vocabulary(delimiter=" ", shared_with="user", column="user_list:token_seq")
    path = public_file("recbole/remap_id.inter")
    spec = sf.Spec({"user": user, "friends": friends}).fit(path)
    found = rows_of(spec.transform(path)["friends"])
    assert [[spec.features["user"].tokens[i] for i in row] for row in found[:2]] == [["uc", "ue"], []]

    times = sf.Bucketized([2], column="rating:float")
    path = public_file("recbole/ui_feat_preparation_and_fill_nan.inter")
    assert rows_of(sf.Spec({"rating": times}).transform(path)["rating"])[:2] == [[0], [0]]

    spec = sf.Spec({"x": sf.KeyValue(64)}, "y", "w", csv=sf.Csv(separator="###", names=["w", "y", "x"]))
    batch = spec.transform(public_file("ytk-learn/machine.train.ytklearn"))
    assert (batch.labels[0], batch.weights[0], rows_of(batch["x"])[0][:2]) == (198, 1, [(0, 125), (1, 256)])
