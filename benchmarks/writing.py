"""Writing LIBSVM files, against Polars building the same text, and scikit-learn."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from sklearn.datasets import dump_svmlight_file

import sparsefeed as sf
from benchmarks.harness import MEGABYTES, compare

ROW_ENTRIES = 40
WIDTH = 1_000_000
# What makes the values, and the bytes of text for each entry.
SHAPES = {
    "short floats": (lambda rng, count: np.float32(rng.integers(1, 10_000, count) / 1000), 13),
    "all ones": (lambda rng, count: None, 9),
    "17-digit floats": (lambda rng, count: rng.normal(size=count), 27),
}


def matrix(shape, megabytes):
    """Labels, and rows of differing lengths with sorted indices."""
    make_values, entry_bytes = SHAPES[shape]
    rng, rows = np.random.default_rng(0), int(megabytes * 1e6) // entry_bytes // ROW_ENTRIES
    most = 2 * ROW_ENTRIES
    kept = rng.random((rows, most)) < 0.5
    indices = rng.integers(1, 2 * WIDTH // most, (rows, most), np.int32).cumsum(axis=1, dtype=np.int32)[kept]
    offsets = np.concatenate([[0], kept.sum(axis=1).cumsum()])
    features = sf.Sparse(offsets, indices, make_values(rng, len(indices)), (rows, 2 * WIDTH))
    return features, rng.integers(2, size=rows)


def polars_writer(features, labels):
    """The table is built beforehand, and not timed."""
    item = pl.element()
    if features.values is None:
        items, entry = pa.array(features.indices), pl.concat_str(item, pl.lit(":1"))
    else:
        items = pa.StructArray.from_arrays([features.indices, features.values], ["index", "value"])
        entry = pl.concat_str(item.struct["index"], item.struct["value"], separator=":")
    entries = pl.Series(pa.LargeListArray.from_arrays(features.offsets, items))
    table = pl.LazyFrame({"label": labels, "entries": entries})
    lines = table.select("label", pl.col("entries").list.eval(entry).list.join(" "))
    return lambda path: lines.sink_csv(path, include_header=False, separator=" ", quote_style="never")


def same_data(ours, theirs, rtol=0):
    """Polars writes `1.0` where we write `1`, so the files are compared as read."""
    a, b = (sf.read_libsvm(path, dtype="float64") for path in (ours, theirs))
    assert np.array_equal(a.labels, b.labels)
    assert np.array_equal(a.features.offsets, b.features.offsets)
    assert np.array_equal(a.features.indices, b.features.indices)
    assert np.allclose(a.features.values, b.features.values, rtol=rtol, atol=0)


def to_new_file(path, write):
    """A timed call. It removes the last call's file, so that no writer waits for the disk to replace one."""

    def call():
        path.unlink(missing_ok=True)
        write(str(path))
        return path

    return call


def against_polars(shape, folder):
    features, labels = matrix(shape, MEGABYTES)
    ours = to_new_file(folder / "ours.svm", lambda path: sf.write_libsvm(path, features, labels))
    peer = to_new_file(folder / "peer.svm", polars_writer(features, labels))
    return compare(f"Write LIBSVM, {shape}", ours, {"Polars": peer}, check=same_data, target=2.5)


def against_scikit_learn(shape, folder):
    features, labels = matrix(shape, MEGABYTES / 10)
    csr = features.to_scipy()
    ours = to_new_file(folder / "ours.svm", lambda path: sf.write_libsvm(path, csr, labels))
    peer = to_new_file(folder / "peer.svm", lambda path: dump_svmlight_file(csr, labels, path))
    work = f"Write LIBSVM, {shape}, a tenth as much"
    # scikit-learn always writes 16 digits, which are not our shortest ones.
    return compare(work, ours, {"scikit-learn": peer}, check=lambda a, b: same_data(a, b, rtol=1e-7))


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for against in against_polars, against_scikit_learn:
            for shape in SHAPES:
                yield against(shape, Path(folder))
