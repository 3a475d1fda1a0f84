"""Every row comes once, whoever reads it."""

import copy
import gzip
import io
import itertools
import json
import os
import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from torch.utils.data import DataLoader

import sparsefeed as sf
from sparsefeed.torch import Dataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")

ROWS = 1000
FEATURES = {"id": sf.Identity(ROWS, column="y"), "x": sf.Numeric(column="y")}
SPEC, GROUPED = sf.Spec(FEATURES, label="y"), sf.Spec(FEATURES, label="y", group="q")
EVERY_ROW = list(range(ROWS))


def table(start=0, stop=ROWS):
    numbers = np.arange(start, stop)
    return {"y": numbers, "q": np.sqrt(numbers).astype(int)}


def csv(start=0, stop=ROWS):
    """Later rows are longer, so that equal bytes are not equal rows."""
    rows = zip(*table(start, stop).values(), strict=True)
    return "y,q,pad\n" + "".join(f"{y},{q},{'.' * (y // 10)}\n" for y, q in rows)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    (folder / "one.csv").write_text(csv())
    (folder / "one.csv.gz").write_bytes(gzip.compress(csv().encode()))
    for number, bounds in enumerate(itertools.pairwise([0, 700, 700, 703, ROWS])):
        (folder / f"part-{number}.csv").write_text(csv(*bounds))
        pyarrow.parquet.write_table(pa.table(table(*bounds)), folder / f"part-{number}.parquet", 64)
    names = "one.csv", "one.csv.gz", "part-*.csv", "part-*.parquet"
    return {name: str(folder / name) for name in names} | {"table": table()}


@pytest.fixture(params=["one.csv", "one.csv.gz", "part-*.csv", "part-*.parquet", "table"])
def source(request, sources):
    return sources[request.param]


def batches(items):
    """The rows of each item, whose parts must agree."""
    found = []
    for item in items:
        found.append(item.labels.int().tolist())
        assert item.dense[:, 0].tolist() == item.sparse["id"]["input"].tolist() == found[-1]
    return found


def rows(items):
    return [row for batch in batches(items) for row in batch]


def forked(dataset, workers, **options):
    context = "fork" if workers else None
    return DataLoader(
        dataset, batch_size=None, num_workers=workers, multiprocessing_context=context, **options
    )


def test_without_workers_rows_come_in_order(source):
    assert batches(Dataset(SPEC, source, 300)) == [EVERY_ROW[at : at + 300] for at in range(0, ROWS, 300)]


@pytest.mark.parametrize("workers", [1, 3])
def test_forked_workers_give_every_row_once(source, workers):
    assert sorted(rows(forked(Dataset(SPEC, source, 128, shuffle_buffer=200), workers))) == EVERY_ROW


def test_batches_large_enough_for_shared_memory():
    numbers = np.arange(400_000) % ROWS
    assert rows(forked(Dataset(SPEC, {"y": numbers}, 300_000), 1)) == numbers.tolist()


def test_more_workers_than_rows():
    assert sorted(rows(forked(Dataset(SPEC, table(0, 2), 128), 4))) == [0, 1]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_persistent_workers_follow_set_epoch(sources, context):
    dataset = copy.deepcopy(Dataset(SPEC, sources["one.csv"], 128, shuffle_buffer=300))
    loader = DataLoader(
        dataset, None, num_workers=2, multiprocessing_context=context, persistent_workers=True
    )
    orders = []
    for epoch in 0, 1, 0:
        dataset.set_epoch(epoch)
        orders.append(rows(loader))
        assert sorted(orders[-1]) == EVERY_ROW
        next(iter(loader))  # a pass that is broken off leaves nothing behind
    assert orders[0] == orders[2] != orders[1]


def test_shuffling_is_seeded_and_keeps_the_batches_sizes():
    one, again, other = (batches(Dataset(SPEC, table(), 300, shuffle_buffer=500, seed=s)) for s in (1, 1, 2))
    assert one == again != other
    assert list(map(len, one)) == [300, 300, 300, 100] and 300 < max(one[0]) < 600


def test_shuffling_keeps_groups_whole():
    items = list(Dataset(GROUPED, table(), 100, shuffle_buffer=ROWS))
    assert sorted(rows(items)) == EVERY_ROW != rows(items)
    runs = [group for item in items for group in item.qid.unique_consecutive().tolist()]
    assert sorted(runs) == list(range(32)) and len(items) == len(list(GROUPED.scan(table(), 100)))


@pytest.mark.parametrize("spec", [SPEC, GROUPED], ids=["rows", "groups"])
def test_ranks_with_different_workers_give_every_row_once(source, spec):
    datasets = [Dataset(spec, source, 128, even_batches=False, rank=rank, world_size=2) for rank in (0, 1)]
    assert sorted(rows(forked(datasets[0], 0)) + rows(forked(datasets[1], 2))) == EVERY_ROW


@pytest.mark.parametrize("options", [{}, {"shuffle_buffer": 50}, {"on_error": "skip"}, {"spec": GROUPED}])
def test_even_batches_drops_only_the_surplus(source, options):
    options = {"spec": SPEC, "source": source, "batch_size": 37, "world_size": 3} | options
    every, even = (
        [batches(Dataset(**options, rank=rank, even_batches=even)) for rank in range(3)]
        for even in (False, True)
    )
    assert even == [own[: min(map(len, every))] for own in every]


def test_a_source_that_shrinks_is_an_error_not_a_hang(tmp_path):
    (path := tmp_path / "a.csv").write_text(csv())
    dataset = Dataset(SPEC, path, 100, even_batches=True, rank=0, world_size=2)
    assert len(list(dataset)) >= 4
    path.write_text(csv(0, 300))
    with pytest.raises(RuntimeError, match="shrunk"):
        list(dataset)


TRAINING = """
import datetime, json, sys, torch, sparsefeed as sf
from sparsefeed.torch import Dataset

source, store, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
timeout = datetime.timedelta(seconds=90)
torch.distributed.init_process_group("gloo", f"file://{store}", timeout, world_size=2, rank=rank)
spec = sf.Spec({"id": sf.Identity(1000, column="y")}, label="y")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.EmbeddingBag(1000, 1, mode="sum"))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
try:
    Dataset(spec, source, 32)
except ValueError as error:
    result = {"refusal": str(error)}
for name, even, workers, context in ("even", True, 2, "fork"), ("all", False, 1, ["fork", "spawn"][rank]):
    dataset = Dataset(spec, source, 32, even_batches=even)
    loader = torch.utils.data.DataLoader(dataset, None, num_workers=workers, multiprocessing_context=context)
    for epoch in range(1 + even):
        result[name] = []
        for item in loader:
            result[name].append(item.labels.int().tolist())
            if even:
                optimizer.zero_grad()
                (model(**item.sparse["id"])[:, 0] - item.labels).square().mean().backward()
                optimizer.step()
print(json.dumps(result | {"weights": model.module.weight.tolist()}))
torch.distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_real_ranks_train_to_the_end(sources, tmp_path):
    command = [sys.executable, "-c", TRAINING, sources["part-*.csv"], tmp_path / "store"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE, env=environment) for rank in "01"]
    try:
        first, second = (json.loads(rank.communicate(timeout=180)[0]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert "state even_batches" in first["refusal"] and first["weights"] == second["weights"]
    assert len(first["all"]) > len(second["all"]) and len(first["even"]) == len(second["even"]) > 5
    assert sorted(itertools.chain(*first["all"], *second["all"])) == EVERY_ROW
    trained = list(itertools.chain(*first["even"], *second["even"]))
    assert len(set(trained)) == len(trained)


def test_a_workers_error_names_the_line(tmp_path):
    (path := tmp_path / "a.csv").write_text("y\n1\nseven\n3\n")
    with pytest.raises(sf.ParseError, match=r"a\.csv, line 3"):
        list(forked(Dataset(SPEC, path, 2), 1))
    with pytest.warns(UserWarning, match="skipped: 1.*line 3"):
        assert rows(Dataset(SPEC, path, 2, on_error="skip")) == [1, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Dataset(SPEC, table(), 2, rank=0, world_size=2), "state even_batches"),
        (lambda: Dataset(SPEC, table(), 2, rank=2, world_size=2), "rank must be"),
        (lambda: Dataset(SPEC, io.BytesIO(b"y\n1\n"), 2), "only once"),
        (lambda: Dataset(sf.Spec({"y": sf.Vocabulary()}), table(), 2), "fit"),
        (lambda: list(Dataset(sf.Spec(FEATURES, label="z"), table(), 2)), "no column 'z'"),
        (lambda: list(DataLoader(Dataset(SPEC, table(), 2))), "batch_size=None"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("query", [pl.LazyFrame, lambda columns: duckdb.from_arrow(pa.table(columns))])
def test_a_query_is_refused_in_a_forked_worker(query):
    dataset = Dataset(SPEC, query(table()), 64)
    assert rows(dataset) == EVERY_ROW
    with pytest.raises(ValueError, match="num_workers=0"):
        list(DataLoader(dataset, None, num_workers=1, multiprocessing_context="fork", timeout=30))


@pytest.mark.parametrize("rank", range(3))
def test_even_batches_that_would_drop_every_row(rank):
    source = {"y": np.arange(100), "q": np.arange(100) // 10}
    with pytest.raises(ValueError, match="lower batch_size"):
        list(Dataset(GROUPED, source, 64, even_batches=True, rank=rank, world_size=3))


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_nan_is_refused_with_its_line(tmp_path, on_error):
    (path := tmp_path / "a.csv").write_text("x,y\n1,0\n2,0\n,1\n")
    dataset = Dataset(sf.Spec({"x": sf.Numeric()}, "y"), path, 2, shuffle_buffer=9, on_error=on_error)
    with pytest.raises(sf.ParseError, match=r"a\.csv, line 4: feature 'x' has NaN.*fill_missing"):
        list(dataset)
