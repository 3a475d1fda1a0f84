"""A pass that is resumed gives the batches that were still to come."""

import gzip
import io
import itertools
import json
import shutil
import threading

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet
import pytest
import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import sparsefeed as sf
from sparsefeed.spec.training import dealing, rounds
from sparsefeed.spec.training.finite import FinitePlan
from sparsefeed.torch import Dataset, to_item

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.*use of fork", "ignore:bad rows", "ignore:.*set_vital"
)

ROWS = 600
FEATURES = {"x": sf.Numeric(column="y")}
SPEC, GROUPED = sf.Spec(FEATURES, label="y"), sf.Spec(FEATURES, label="y", group="q")
TABLE = pa.table({"y": np.arange(ROWS), "q": np.sqrt(4 * np.arange(ROWS)).astype(int)})
FILES = "a.csv", "a.csv.gz", "a.jsonl", "a.parquet", "a.arrow", "a.orc", "a.tfrecord", "part-*.csv"


@pytest.fixture(autouse=True)
def small_rounds_and_splits(monkeypatch):
    monkeypatch.setattr(rounds, "LEAST_ROWS", 1)
    monkeypatch.setattr(dealing, "SPLIT_BYTES", 500)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    frame = pl.DataFrame(TABLE)
    frame.write_csv(folder / "a.csv")
    frame.write_ndjson(folder / "a.jsonl")
    (folder / "a.csv.gz").write_bytes(gzip.compress(frame.write_csv().encode()))
    pyarrow.parquet.write_table(TABLE, folder / "a.parquet", 50)
    pyarrow.feather.write_feather(TABLE, folder / "a.arrow", chunksize=70)
    pyarrow.orc.write_table(TABLE, folder / "a.orc")
    sf.write_tfrecord(folder / "a.tfrecord", TABLE)
    for number, (start, stop) in enumerate(itertools.pairwise([0, 400, 400, 403, ROWS])):
        frame[start:stop].write_csv(folder / f"part-{number}.csv")
    lines = frame.write_csv().splitlines()
    bad = [line + "\nbad,0\n1,2,3" * (number % 9 == 5) + "\n" for number, line in enumerate(lines)]
    (folder / "bad.csv").write_text("".join(bad))
    tables = {"table": TABLE, "tables": TABLE.to_batches(50), "function": lambda: TABLE.to_batches(70)}
    return {name: str(folder / name) for name in (*FILES, "bad.csv")} | tables


def batches(items):
    return [item.labels.int().tolist() for item in items]


def stored(state):
    file = io.BytesIO()
    torch.save(state, file)
    assert len(file.getvalue()) < 5000
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def check_resuming(make):
    """From the start, the end and places between, and again from a pass that was itself resumed."""
    dataset = make()
    dataset.set_epoch(3)
    states, whole = [dataset.state_dict()], []
    for item in dataset:
        whole += batches([item])
        states.append(dataset.state_dict())
    for done in sorted({0, len(whole) // 3, len(whole) - 2, len(whole)}):
        dataset = make(threads=2)
        dataset.load_state_dict(stored(states[done]))
        some = batches(itertools.islice(dataset, 3))
        dataset.load_state_dict(json.loads(json.dumps(dataset.state_dict())))
        assert some + batches(dataset) == whole[done:]
    return list(itertools.chain(*whole))


@pytest.mark.parametrize("shuffle_buffer", [0, 100])
@pytest.mark.parametrize("name", [*FILES, "table", "tables", "function"])
def test_every_source(sources, name, shuffle_buffer):
    def make(threads=1):
        return Dataset(SPEC, sources[name], 32, shuffle_buffer=shuffle_buffer, threads=threads)

    rows = check_resuming(make)
    assert sorted(rows) == list(range(ROWS)) and (rows == sorted(rows)) == (not shuffle_buffer)


@pytest.mark.parametrize("shuffle_buffer", [0, 60])
@pytest.mark.parametrize("even", [False, True])
@pytest.mark.parametrize("spec", [SPEC, GROUPED], ids=["rows", "groups"])
@pytest.mark.parametrize(("name", "on_error"), [("a.parquet", "raise"), ("bad.csv", "skip")])
def test_ranks_groups_and_skipped_rows(sources, monkeypatch, name, on_error, spec, even, shuffle_buffer):
    monkeypatch.setattr(dealing, "SPLIT_BYTES", 1000)
    monkeypatch.setattr(dealing, "_FEWEST_SPLITS", 3)
    options = {"shuffle_buffer": shuffle_buffer, "even_batches": even, "on_error": on_error, "world_size": 2}

    def make(threads=1, rank=1):
        return Dataset(spec, sources[name], 17, rank=rank, threads=threads, **options)

    first = make(rank=0)
    first.set_epoch(3)
    rows = [*itertools.chain(*batches(first)), *check_resuming(make)]
    assert len(set(rows)) == len(rows) >= (ROWS - 42 if even and spec.group else ROWS)


@pytest.mark.parametrize("shuffle_buffer", [0, 32])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.tfrecord", "a.parquet", "tables"])
def test_what_was_done_is_not_decoded_again(sources, monkeypatch, name, shuffle_buffer):
    monkeypatch.setattr(dealing, "_FEWEST_SPLITS", 64)
    monkeypatch.setattr(dealing, "AT_ONCE", 2)
    dataset = Dataset(SPEC, sources[name], 16, shuffle_buffer=shuffle_buffer)
    batches(itertools.islice(dataset, ROWS // 16 - 1))
    dataset.load_state_dict(dataset.state_dict())
    rest, decoded, decode = iter(dataset), [], FinitePlan.batch
    monkeypatch.setattr(
        FinitePlan, "batch", lambda plan, rows: decoded.append(rows.size) or decode(plan, rows)
    )
    assert sum(map(len, rest)) == 24 <= sum(decoded) <= ROWS // 2


@pytest.mark.parametrize(("spec", "workers"), [(SPEC, 0), (SPEC, 2), (GROUPED, 2)])
def test_under_the_stateful_loader(sources, spec, workers):
    def make(epoch):
        dataset = Dataset(spec, sources["part-*.csv"], 32, shuffle_buffer=64)
        dataset.set_epoch(epoch)
        options = {"multiprocessing_context": "fork", "persistent_workers": True} if workers else {}
        return StatefulDataLoader(dataset, batch_size=None, num_workers=workers, **options)

    loader, whole, states = make(1), [], []
    for item in loader:
        whole += batches([item])
        states.append(loader.state_dict())
    ended = loader.state_dict()
    loader.dataset.set_epoch(2)
    following = batches(loader)
    for done in 5, len(whole) - 1:
        loader = make(1)
        loader.load_state_dict(stored(states[done - 1]))
        assert batches(loader) == whole[done:]
    loader.dataset.set_epoch(2)
    assert batches(loader) == following != whole
    loader = make(2)
    loader.load_state_dict(ended)
    assert batches(loader) == following


def test_another_epoch_begins_at_its_start():
    dataset = Dataset(SPEC, TABLE, 100, shuffle_buffer=200)
    next(iter(dataset))
    state = dataset.state_dict()
    for epoch, count in (0, 5), (1, 6):
        dataset.load_state_dict(state)
        dataset.set_epoch(epoch)
        assert [len(list(dataset)), len(list(dataset))] == [count, 6]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"spec": sf.Spec({"x": sf.Numeric(column="q")}, label="y")}, "another spec"),
        ({"source": TABLE[1:]}, "another source"),
        ({"source": TABLE.take(np.arange(ROWS)[::-1])}, "another source"),
        ({"batch_size": 8}, "batch_size=16, but this is 8"),
        ({"seed": 1}, "seed=0"),
        ({"shuffle_buffer": 9}, "shuffle_buffer=0"),
        ({"rank": 0, "world_size": 2, "even_batches": False}, "world_size=1"),
    ],
)
def test_a_state_of_another_setting_is_refused(change, message):
    setting = {"spec": SPEC, "source": TABLE, "batch_size": 16}
    with pytest.raises(ValueError, match=message):
        Dataset(**setting | change).load_state_dict(Dataset(**setting).state_dict())


def test_files_may_move_but_not_change(sources, tmp_path):
    state = Dataset(SPEC, sources["a.csv"], 16).state_dict()
    moved = Dataset(SPEC, shutil.copy(sources["a.csv"], tmp_path), 16)
    moved.load_state_dict(state)
    (tmp_path / "a.csv").write_text((tmp_path / "a.csv").read_text().replace("\n7,", "\n8,"))
    with pytest.raises(ValueError, match="another source"):
        moved.load_state_dict(state)


@pytest.mark.parametrize("changed", [TABLE.take(np.arange(ROWS)[::-1]), TABLE[:20]])
def test_a_query_that_gives_other_rows_is_refused(changed):
    dataset, other = (Dataset(SPEC, lambda table=table: table, 16) for table in (TABLE, changed))
    batches(itertools.islice(dataset, 5))
    other.load_state_dict(dataset.state_dict())
    with pytest.raises(ValueError, match="other rows"):
        list(other)


def test_workers_of_a_plain_loader_are_refused():
    dataset = Dataset(SPEC, TABLE, 300)
    state = dataset.state_dict()
    loader = DataLoader(dataset, None, num_workers=1, multiprocessing_context="fork")
    list(loader)
    with pytest.raises(ValueError, match="StatefulDataLoader"):
        dataset.state_dict()
    dataset.load_state_dict(state)
    with pytest.raises(ValueError, match="num_workers=0, but this is 1"):
        list(loader)


@pytest.mark.parametrize("state", [None, {}, {"epoch": 0, "position": {"round": "one"}}])
def test_what_is_no_state_is_refused(state):
    with pytest.raises((TypeError, ValueError), match="state_dict"):
        Dataset(SPEC, TABLE, 16).load_state_dict(state)


def test_shuffling_leaves_functions_on_their_thread():
    threads = set()

    def tables():
        for table in TABLE.to_batches(20):
            threads.add(threading.get_ident())
            yield table

    items = list(Dataset(SPEC, [tables, tables], 16, shuffle_buffer=32, threads=4))
    assert sum(map(len, items)) == 2 * ROWS and threads == {threading.get_ident()}


def test_items_that_are_cut_from_a_round_equal_those_made_alone():
    features = {
        "tags": sf.Hashed(50, delimiter="|"),
        "city": sf.Hashed(50),
        "steps": sf.Sequence(sf.Hashed(9), 3, column="tags", delimiter="|"),
    }
    spec = sf.Spec(features | FEATURES, label="y", weight="y", keep=["city"])
    cells = [
        {"y": y, "tags": "|".join("abcd"[: y % 5]), "city": str(y) if y % 3 else None} for y in range(99)
    ]
    whole = spec.transform(cells)
    for item in Dataset(spec, cells, 10, shuffle_buffer=40, combiner="mean"):
        alone = to_item(whole[item.labels.int().tolist()], "mean")
        torch.testing.assert_close(tree_leaves(item), tree_leaves(alone), rtol=0, atol=0)
        assert item.kept["city"].to_pylist() == alone.kept["city"].to_pylist()


@pytest.mark.parametrize("shuffle_buffer", [0, 32])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_an_error_has_its_line_after_resuming(tmp_path, suffix, shuffle_buffer):
    for name in "abc":
        lines = [str(n) if suffix == "csv" else f'{{"y": {n}}}' for n in range(ROWS)]
        lines = ["y", *lines] if suffix == "csv" else lines
        (tmp_path / f"{name}.{suffix}").write_text("\n".join(lines) + "\n")
    dataset = Dataset(SPEC, tmp_path, 16, shuffle_buffer=shuffle_buffer)
    states = [dataset.state_dict() for _ in dataset]
    path = tmp_path / f"c.{suffix}"
    good = path.read_text()
    errors = 0
    for row in 130, 340, 590:
        path.write_text(good.replace(str(row), '"x"'))  # of the same size
        for state in states[20], states[80]:
            dataset.load_state_dict(state)
            try:
                list(dataset)
            except sf.ParseError as error:
                assert (error.source, error.line) == (str(path), row + 1 + (suffix == "csv"))
                errors += 1
    assert errors >= 3
