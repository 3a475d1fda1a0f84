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
from sparsefeed.spec.training import rounds
from sparsefeed.torch import Dataset, to_item

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")

ROWS = 1000
FEATURES = {"id": sf.Identity(ROWS, column="y"), "x": sf.Numeric(column="y")}
SPEC, GROUPED = sf.Spec(FEATURES, label="y"), sf.Spec(FEATURES, label="y", group="q")
EVERY_ROW = list(range(ROWS))


@pytest.fixture(autouse=True)
def small_rounds(monkeypatch):
    monkeypatch.setattr(rounds, "LEAST_ROWS", 1)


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
    assert list(map(len, one)) == [300, 300, 300, 100] and np.ptp(one[0]) > 600


def test_shuffling_keeps_groups_whole():
    items = list(Dataset(GROUPED, table(), 100, shuffle_buffer=ROWS))
    assert sorted(rows(items)) == EVERY_ROW != rows(items)
    runs = [group for item in items for group in item.qid.unique_consecutive().tolist()]
    assert sorted(runs) == list(range(32)) and sum(len(item) < 100 for item in items) < len(items)


@pytest.mark.parametrize("spec", [SPEC, GROUPED], ids=["rows", "groups"])
def test_ranks_with_different_workers_give_every_row_once(source, spec):
    datasets = [Dataset(spec, source, 128, even_batches=False, rank=rank, world_size=2) for rank in (0, 1)]
    assert sorted(rows(forked(datasets[0], 0)) + rows(forked(datasets[1], 2))) == EVERY_ROW


@pytest.mark.parametrize("options", [{}, {"shuffle_buffer": 50}, {"on_error": "skip"}])
def test_even_batches_leave_out_less_than_a_row_for_each_reader(source, options):
    ranks = [
        batches(Dataset(SPEC, source, 37, rank=r, world_size=3, even_batches=True, **options))
        for r in range(3)
    ]
    assert [list(map(len, own)) for own in ranks] == [[37] * 9] * 3
    assert len({row for own in ranks for batch in own for row in batch}) == ROWS - 1


def test_even_batches_with_workers_and_bad_rows(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        csv(0, 400) + "bad,0,\n" * 3000 + csv(400, ROWS).partition("\n")[2]
    )
    options = {"world_size": 2, "even_batches": True, "on_error": "skip", "shuffle_buffer": 64}
    first, second = (batches(forked(Dataset(SPEC, path, 32, rank=rank, **options), 2)) for rank in (0, 1))
    assert len(first) == len(second) and sorted(itertools.chain(*first, *second)) == EVERY_ROW


@pytest.mark.parametrize("spec", [SPEC, GROUPED], ids=["rows", "groups"])
def test_even_batches_leave_out_other_rows_each_epoch(sources, spec):
    options = {"world_size": 7, "even_batches": True, "shuffle_buffer": 100}
    datasets = [Dataset(spec, sources["part-*.csv"], 20, rank=rank, **options) for rank in range(7)]
    left_out = []
    for epoch in range(6):
        for dataset in datasets:
            dataset.set_epoch(epoch)
        ranks = [batches(dataset) for dataset in datasets]
        seen = [row for own in ranks for batch in own for row in batch]
        assert len(set(map(len, ranks))) == 1 and len(set(seen)) == len(seen) > ROWS - 7 * 63
        left_out.append(set(EVERY_ROW) - set(seen))
    assert not set.intersection(*left_out)


def test_even_batches_of_groups_drop_only_the_surplus(source):
    every, even = (
        [
            batches(Dataset(GROUPED, source, 37, rank=rank, world_size=3, even_batches=even))
            for rank in range(3)
        ]
        for even in (False, True)
    )
    assert even == [own[: min(map(len, every))] for own in every]


@pytest.mark.parametrize("spec", [SPEC, GROUPED], ids=["rows", "groups"])
def test_shuffled_ranks_with_different_workers_give_every_row_once(source, spec):
    options = {"even_batches": False, "world_size": 2, "shuffle_buffer": 100}
    items = [
        *Dataset(spec, source, 50, rank=0, **options),
        *forked(Dataset(spec, source, 50, rank=1, **options), 2),
    ]
    assert sorted(rows(items)) == EVERY_ROW
    if spec.group:
        assert sorted(group for item in items for group in item.qid.unique_consecutive().tolist()) == [
            *range(32)
        ]


@pytest.mark.parametrize("group", [None, "q"])
@pytest.mark.parametrize("layout", ["{}.csv", "{}.csv.gz", "{}.parquet", "all.csv", "all.parquet"])
def test_shuffling_mixes_rows_that_are_sorted_by_label(tmp_path, layout, group):
    frame = pl.DataFrame({"y": np.arange(40_000) // 20_000, "q": np.arange(40_000) // 7})
    for number, own in enumerate(frame.iter_slices(4000 if "{}" in layout else len(frame))):
        path = tmp_path / layout.format(number)
        getattr(own.to_pandas(), "to_csv" if "csv" in layout else "to_parquet")(path, index=False)
    spec = sf.Spec({"y": sf.Numeric()}, label="y", group=group)
    means = [item.labels.mean() for item in Dataset(spec, tmp_path, 200, shuffle_buffer=2000)]
    assert np.mean([0.05 < mean < 0.95 for mean in means]) > 0.7


def test_a_source_that_shrinks_is_an_error_not_a_hang(tmp_path):
    (path := tmp_path / "a.csv").write_text(csv())
    dataset = Dataset(SPEC, path, 100, even_batches=True, rank=0, world_size=2)
    assert len(list(dataset)) == 5
    path.write_text(csv(0, 300))
    with pytest.raises(RuntimeError, match="has changed"):
        list(dataset)


def test_even_batches_do_not_pass_over_a_new_file(tmp_path):
    (tmp_path / "a.csv").write_text(csv(0, 500))
    dataset = Dataset(SPEC, tmp_path, 100, even_batches=True, rank=0, world_size=2)
    (tmp_path / "b.csv").write_text(csv(500))
    with pytest.raises(RuntimeError, match="has changed"):
        list(dataset)


def test_even_batches_tell_of_bad_rows_that_no_reader_gets(tmp_path):
    (tmp_path / "a.csv").write_text(csv())
    (tmp_path / "b.csv").write_text("y\n" + "bad\n" * 700)
    with pytest.warns(UserWarning, match="skipped: 700"):
        list(Dataset(SPEC, tmp_path, 100, even_batches=True, on_error="skip", rank=0, world_size=2))


def test_even_batches_refuse_a_query_that_cannot_be_shared_evenly():
    numbers = np.arange(60_000)
    query = pl.LazyFrame({"id": numbers * (numbers % 2), "x": numbers / 7})
    spec = sf.Spec({"id": sf.Hashed(9), "x": sf.Numeric()})
    with pytest.raises(ValueError, match=r"would leave out .* of 60,000 rows"):
        list(Dataset(spec, query, 100, even_batches=True, rank=0, world_size=4))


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
for name, stated in ("sent", {}), ("sent with its rank", {"rank": 0, "world_size": 2}):
    sent = [None if rank else Dataset(spec, source, 32, even_batches=False, **stated)]
    torch.distributed.broadcast_object_list(sent)
    result[name] = [item.labels.int().tolist() for item in sent[0]]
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
    for name in "all", "sent", "sent with its rank":
        assert sorted(itertools.chain(*first[name], *second[name])) == EVERY_ROW
    trained = list(itertools.chain(*first["even"], *second["even"]))
    assert sorted(trained) == EVERY_ROW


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


@pytest.mark.parametrize(
    ("feature", "cells"),
    [
        (sf.Numeric(), ["1", "-inf"]),
        (sf.Numeric(fill_missing=0), [1, 1e39]),
        (sf.KeyValue(2), ["0:1", "1:inf"]),
        (sf.KeyValue(2, dtype="float64"), ["0:1", "1:1e300"]),
    ],
)
def test_infinity_is_refused(feature, cells):
    spec = sf.Spec({"x": feature})
    with pytest.raises(sf.ParseError, match="row 1: feature 'x' has infinity"):
        list(Dataset(spec, {"x": cells}, 2))
    with pytest.raises(sf.ParseError, match="infinity"):
        to_item(spec.transform({"x": cells}))


def test_a_label_too_large_for_float32_is_refused():
    with pytest.raises(sf.ParseError, match="row 0: the labels have infinity"):
        list(Dataset(sf.Spec({"x": sf.Numeric()}, "y"), {"x": [1], "y": [1e300]}, 2))


@pytest.mark.parametrize("shuffle_buffer", [0, 100])
def test_ranks_share_a_query_without_an_order(shuffle_buffer):
    query = pl.LazyFrame(table()).group_by("y", "q").len()

    def ranks(spec, even):
        options = {"world_size": 3, "even_batches": even, "shuffle_buffer": shuffle_buffer}
        return [list(Dataset(spec, query, 16, rank=rank, **options)) for rank in range(3)]

    for spec in SPEC, GROUPED:
        assert sorted(row for items in ranks(spec, False) for row in rows(items)) == EVERY_ROW
    even = ranks(SPEC, True)
    seen = [row for items in even for row in rows(items)]
    assert len(set(map(len, even))) == 1 and len(set(seen)) == len(seen) > 0.9 * ROWS
    with pytest.raises(ValueError, match="groups in one order"):
        ranks(GROUPED, True)


def test_shards_of_a_query_keep_its_groups_together():
    query = pl.LazyFrame(table()).group_by("y", "q").len()
    shards = [sf.Batch.concatenate(GROUPED.scan(query, shard=(number, 3))) for number in range(3)]
    assert sorted(np.concatenate([shard.labels for shard in shards])) == EVERY_ROW
    assert sum(len(set(shard.qid.tolist())) for shard in shards) == 32
