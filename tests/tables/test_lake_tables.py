"""Partitioned folders, and folders whose log says which of their files count."""

import json
import multiprocessing
import pickle
import shutil
import sys

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from object_store import s3  # noqa: F401
from table_support import cells, written

import sparsefeed as sf
from sparsefeed.tables.any_table import table_splits


def saved(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        return pq.write_table(pa.table(table), path)
    rows = pa.table(table).to_pylist()
    lines = [",".join(row) for row in (table, *(row.values() for row in rows))]
    return written(path, "\n".join(lines if path.suffix == ".csv" else map(json.dumps, rows)))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_only_partitions_below_the_source_count(tmp_path, suffix):
    folder = tmp_path / "w=0.5" / "d"
    saved(folder / "y=0" / f"p{suffix}", {"x": ["a", "b"], "n": ["1", "2"]})
    saved(folder / "y=1" / f"p{suffix}", {"x": ["c"], "n": ["3"]})
    batch = sf.Spec({"x": sf.Hashed(9)}, label="y").transform(folder)
    assert batch.labels.tolist() == [0, 0, 1]
    assert cells(folder, ["y"], ["w"]) == {"y": ["0", "0", "1"]}
    assert list(cells(folder, None)) == ["x", "n", "y"]
    assert [y for n in range(2) for y in cells(folder, ["x", "y"], shard=(n, 2))["y"]] == ["0", "0", "1"]
    assert list(cells(folder / "y=1", ["x"], ["y"])) == ["x"]
    saved(tmp_path / "e" / "y=2" / f"p{suffix}", {"x": ["d"], "y": ["own"]})
    assert cells(tmp_path / "e", ["x", "y"])["y"] == ["own"]


@pytest.mark.parametrize(
    ("name", "text"), [("p.csv", "x,n\n1,1\n2\n3,1\n"), ("p.jsonl", '{"x":1}\n\n{\n{"x":3}')]
)
def test_bad_lines_in_a_partition(tmp_path, name, text):
    (tmp_path / "y=1").mkdir()
    written(tmp_path / "y=1" / name, text)
    spec = sf.Spec({"x": sf.Numeric()}, label="y")
    batch = spec.transform(tmp_path, on_error="skip")
    assert (batch["x"].tolist(), batch.labels.tolist(), batch.skipped.errors[0].line) == ([1, 3], [1, 1], 3)
    with pytest.raises(sf.ParseError, match="line 3"):
        spec.transform(tmp_path)


LIVE = [(1, "a b/c%", None), (3, None, None), (4, "q", 0.5)]


@pytest.fixture(scope="module")
def delta(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake") / "d"
    deltalake.write_deltalake(folder, pa.table({"x": [9], "p": ["q"]}), partition_by=["p"])
    deltalake.write_deltalake(
        folder, pa.table({"x": [1, 2, 3], "p": ["a b/c%"] * 2 + [None]}), mode="overwrite"
    )
    deltalake.DeltaTable(folder).create_checkpoint()
    deltalake.DeltaTable(folder).delete("x = 2")
    added = pa.table({"x": [4], "p": ["q"], "late": [0.5]})
    deltalake.write_deltalake(folder, added, mode="append", schema_mode="merge")
    return folder


def rows(source, **options):
    found = cells(source, ["x", "p", "late"], **options)
    return sorted(zip(found["x"], found["p"], found["late"], strict=True))


def test_a_delta_table_gives_its_live_rows(delta):
    for source in delta, [delta], delta.parent, f"{delta}/**/*.parquet", f"file://{delta}":
        assert rows(source) == LIVE
    assert rows(delta / "p=q") == rows(f"{delta}/p=q/*") == LIVE[2:]
    assert sorted(row for shard in range(2) for row in rows(delta, shard=(shard, 2))) == LIVE
    assert rows(pickle.loads(pickle.dumps(table_splits(delta, 5)))) == LIVE


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_delta_table_after_a_fork(delta):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(rows, (delta,)).get(60) == LIVE


def test_a_delta_table_in_an_object_store(delta, s3):  # noqa: F811
    for path in delta.rglob("*"):
        if path.is_file():
            s3.put(path.relative_to(delta.parent).as_posix(), path.read_bytes())
    assert rows(s3.url + "d") == LIVE
    (added,) = [path for path in deltalake.DeltaTable(delta).file_uris() if "p=q" in path]
    removal = {"remove": {"path": added.removeprefix(f"{delta}/"), "dataChange": True}}
    s3.put(f"d/_delta_log/{4:020}.json", json.dumps(removal))
    assert rows(s3.url + "d") == LIVE[:2]


def test_a_delta_table_without_rows_or_with_a_lost_file(delta, tmp_path):
    folder = shutil.copytree(delta, tmp_path / "d")
    shutil.rmtree(folder / "p=q")
    with pytest.raises(sf.ParseError, match=r"'p=q/.* is not in its folder"):
        rows(folder)
    deltalake.DeltaTable(folder).delete()
    assert rows(folder) == []


def test_a_delta_table_needs_the_extra(delta, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ModuleNotFoundError, match=r"sparsefeed\[delta\]"):
        rows(delta)


def test_mapped_columns_are_refused_with_the_way_in(tmp_path):
    deltalake.write_deltalake(
        tmp_path, pa.table({"x": [1]}), configuration={"delta.columnMapping.mode": "name"}
    )
    with pytest.raises(sf.ParseError, match=r"columnMapping; pass deltalake.DeltaTable\(folder\).scan\(\)"):
        cells(tmp_path, ["x"])
    assert cells(deltalake.DeltaTable(tmp_path).scan(), ["x"]) == {"x": [1]}


def test_deletion_vectors_are_refused_once_there_is_one(tmp_path):
    settings = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(tmp_path, pa.table({"x": [1, 2]}), configuration=settings)
    assert cells(tmp_path, ["x"]) == {"x": [1, 2]}
    (log,) = (tmp_path / "_delta_log").glob("*.json")
    vector = '{"storageType":"u","pathOrInlineDv":"ab^-aqEH.-t@S}K{vb[*k^","sizeInBytes":34,"cardinality":1}'
    written(log, log.read_text().replace('{"add":{', f'{{"add":{{"deletionVector":{vector},'))
    with pytest.raises(sf.ParseError, match="uses deletionVectors"):
        cells(tmp_path, ["x"])
    with pytest.raises(sf.ParseError, match=r"log .* cannot be read"):
        cells(written(log, "{").parent.parent, ["x"])


@pytest.mark.parametrize(
    ("kind", "marker"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
def test_iceberg_and_hudi_are_refused(tmp_path, kind, marker):
    folder = tmp_path / "t"
    saved(folder / "data" / "a.parquet", {"x": [1]})
    (folder / marker).parent.mkdir()
    written(folder / marker, "{}")
    for source in tmp_path, folder, folder / "data", f"{folder}/*/*.parquet":
        with pytest.raises(sf.ParseError, match=f"table of {kind}"):
            cells(source, ["x"])
    assert cells(folder / "data" / "a.parquet", ["x"]) == {"x": [1]}
