"""What the layers for PyTorch, scikit-learn and XGBoost cost, or gain."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import sklearn.datasets
import xgboost
from torch.utils.data import DataLoader

import sparsefeed as sf
import sparsefeed.sklearn
import sparsefeed.torch
from benchmarks import criteo, inputs, writing
from benchmarks.harness import MEGABYTES, compare, generated
from benchmarks.libsvm import same_matrix
from sparsefeed.xgboost import dmatrix

BATCH_SIZE = 4096
COUNTS, IDS = [f"count_{i}" for i in range(13)], [f"id_{i}" for i in range(26)]


def criteo_log():
    def write(path):
        rng, rows = np.random.default_rng(0), MEGABYTES * 10**6 // 280
        ids = pl.Series([rng.bytes(4).hex() for _ in range(10**5)])
        columns = {"y": rng.integers(2, size=rows)} | {name: rng.geometric(0.02, rows) for name in COUNTS}
        columns |= {name: ids.gather(rng.integers(len(ids), size=rows)) for name in IDS}
        pl.DataFrame(columns).write_csv(path)

    features = {name: sf.Numeric() for name in COUNTS} | {name: sf.Hashed(inputs.WIDTH) for name in IDS}
    return sf.Spec(features, label="y"), generated("criteo.csv", write)


def list_log():
    def write(path):
        tags = pl.Series(inputs.tags())
        pl.DataFrame({"tags": tags, "y": np.arange(len(tags)) % 2}).write_csv(path)

    return sf.Spec({"tags": sf.Hashed(inputs.WIDTH, delimiter="|")}, label="y"), generated("lists.csv", write)


def dataset_rows(name, spec, path):
    def clicks(batches):
        return sum(int(np.asarray(batch.labels).sum()) for batch in batches)

    def row(how, target, workers=0, **options):
        dataset = sparsefeed.torch.Dataset(spec, path, BATCH_SIZE, **options)
        loader = DataLoader(dataset, batch_size=None, num_workers=workers, persistent_workers=workers > 0)
        peers = {"`Spec.scan`": lambda: clicks(spec.scan(path, BATCH_SIZE))}
        work = f"PyTorch `Dataset`, {name}{how}"
        return compare(work, lambda: clicks(loader), peers, check=np.testing.assert_equal, target=target)

    yield row("", 0.7)
    yield row(", shuffled", None, shuffle_buffer=65536)
    yield row(", 2 workers", None, workers=2)


def shuffled_row():
    """Polars does not shuffle, and makes neither batches nor tensors."""
    dataset = sparsefeed.torch.Dataset(criteo.spec(), criteo.parquet_file(), BATCH_SIZE, shuffle_buffer=65536)

    def ours():
        return np.concatenate([item.labels.numpy() for item in dataset])

    def check(labels, result):
        assert np.array_equal(np.sort(labels), result["y"].sort())

    peers = criteo.polars_jobs(pl.scan_parquet(criteo.parquet_file()))
    return compare(
        "Shuffled PyTorch batches, the Criteo shape in Parquet", ours, peers, check=check, target=1
    )


def resume_row(suffix):
    """With a hundredth of the epoch to go. The file repeats the Criteo shape's rows."""

    def write(path):
        once = criteo.tsv_file() if suffix == "tsv" else criteo.parquet_file()
        times = -(-(10**9) // once.stat().st_size)
        if suffix == "tsv":
            pl.concat([criteo.frame()] * times).write_csv(path, separator="\t")
        else:
            pq.write_table(
                pa.concat_tables([criteo.as_arrow(criteo.frame())] * times), path, criteo.ROWS // 8
            )

    path = generated(f"criteo-1GB.{suffix}", write)
    dataset = sparsefeed.torch.Dataset(criteo.spec(), path, BATCH_SIZE, shuffle_buffer=65536)
    seen = [(dataset.state_dict(), item.labels.clone()) for item in dataset]
    (state, _), (_, labels) = seen[len(seen) * 99 // 100 :][:2]

    def resume():
        dataset.load_state_dict(state)
        return next(iter(dataset)).labels

    def check(first, count):
        assert first.equal(labels) and count == len(seen)

    work = f"First batch of a shuffled epoch that is resumed near its end, 1 GB of {suffix}"
    return compare(work, resume, {"The epoch": lambda: sum(1 for _ in dataset)}, check=check, target=10)


def loader_row(values):
    path = inputs.libsvm_file(values, values=values)

    def check(ours, theirs):
        assert (ours[0] != theirs[0]).nnz == 0 and np.array_equal(ours[1], theirs[1])

    def load(module):
        return lambda: module.load_svmlight_file(path)

    peers = {"scikit-learn": load(sklearn.datasets)}
    return compare(f"`load_svmlight_file`, {values}", load(sparsefeed.sklearn), peers, check=check, target=15)


def dumper_row(values):
    features, labels = writing.matrix(values, MEGABYTES / 10)
    csr = features.to_scipy()

    def check(ours, theirs):
        assert ours.read_bytes() == theirs.read_bytes()

    with tempfile.TemporaryDirectory() as folder:

        def dump(module):
            target = Path(folder, module.__name__)
            return writing.to_new_file(target, lambda path: module.dump_svmlight_file(csr, labels, path))

        work, peers = f"`dump_svmlight_file`, {values}", {"scikit-learn": dump(sklearn.datasets)}
        return compare(work, dump(sparsefeed.sklearn), peers, check=check, target=8)


def dmatrix_row(values):
    path = inputs.libsvm_file(values, values=values)

    def check(ours, theirs):
        same_matrix(ours.get_data(), theirs)
        assert np.array_equal(ours.get_label(), theirs.get_label())

    work, peers = (
        f"File to `DMatrix`, {values}",
        {"XGBoost": lambda: xgboost.DMatrix(f"{path}?format=libsvm")},
    )
    return compare(work, lambda: dmatrix(sf.read_libsvm(path)), peers, check=check, target=2)


def rows():
    yield from dataset_rows("39 columns", *criteo_log())
    yield from dataset_rows("lists of tags", *list_log())
    yield shuffled_row()
    yield from map(resume_row, ["tsv", "parquet"])
    for row in loader_row, dumper_row, dmatrix_row:
        yield from map(row, writing.SHAPES)
