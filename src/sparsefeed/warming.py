"""Compiles ahead of the first real call, by making small ones of every kind."""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import sparsefeed as sf
from sparsefeed.kernels.fused.token_runs import FEW_PAIRS
from sparsefeed.kernels.tensors import batch_layouts as batches
from sparsefeed.kernels.tensors.bag_weights import normalise
from sparsefeed.libsvm.reader import Options
from sparsefeed.libsvm.writer import format_libsvm
from sparsefeed.runtime.memory import readonly
from sparsefeed.sparse.container import Sparse

_MANY = 1200  # rows, which is more than the quick ways for requests take
_NUMBERS = ["0.5", "-1e-7", "nan", "12345678901234567890123456"]  # the last two are not read in lanes


def warm_up() -> None:
    """Compile, or load from disk, all that calls with the default types need.

    Call it while building a container image, and when a server starts or before it forks. It takes about
    half a minute the first time, and under a second after that.

    >>> sf.warm_up()
    """
    for x in _columns():
        _conversions(x)
    _libsvm_files()
    _tables()
    _parquet_file()
    _tfrecord_file()
    _frameworks()


def _columns() -> list[Sparse]:
    tags = ["b|a|a| c", None, "x" * 40]
    pairs = [",".join(f"{3 - index}: {number}" for index, number in enumerate(_NUMBERS)) + ",0:1", None]
    for kind in pa.string(), pa.large_string(), pa.string_view():
        for cells in tags, ["a", None]:
            sf.fingerprint64(pa.array(cells, kind))
            sf.hash_tokens(pa.array(cells, kind), 10, None)
    for numbers in np.array([7, -(10**9)]), np.array([7, -1], np.int32):
        sf.hash_tokens(numbers, 10)
    sf.hash_tokens(tags, 10, "||", strip=True, salt=(1, 2))
    sf.hash_tokens(tags, 10, None)
    sf.hash_tokens(tags, 10, hash="sklearn")
    sf.hash_tokens(tags, 10, "||")
    sf.parse_kv(["x" * 40 + "=>1"], 10, ",", "=>", keys="hash")
    sf.decode_libsvm(["1.0 -0:1 # note"], 10)
    sf.parse_kv(["0:1," * FEW_PAIRS, "0:1"] * 4, 10)
    ids = sf.hash_tokens(tags, 10)
    sf.cross([tags, [[1], [2, 3], []], ids], 10)
    padded = [
        sf.from_dense(np.array([[1, 0, 1], [0, 1, 1]], dtype)) for dtype in ("i4", "i8", "f4", "f8", "?")
    ]
    for texts in [["a", ""]], np.array(["a"]), np.array([b"a"]):
        sf.from_dense(texts)
    Sparse.from_coo([[1, 0], [0, 1]], [1.0, 2.0], (2, 2))
    return [ids, sf.parse_kv(pairs, 10), *padded]


def _conversions(x: Sparse) -> None:
    disordered = Sparse([0, 2, 402], [1, 1, *range(400, 0, -1)], None, (2, 500))
    if x.values is not None:
        disordered.values = np.zeros(disordered.nnz, x.values.dtype)
    for y in x, disordered:
        for convert in y.to_scipy, y.to_dense, y.to_coo, y.to_arrow:
            convert()
        sf.concatenate([y, y[[1, 0]]])
        if y.values is None or y.values.dtype.kind == "f":
            y.to_id_coo()
            y.to_padded()


def _libsvm_files() -> None:
    entries = " ".join(f"{index}:{number}" for index, number in enumerate(_NUMBERS))
    files: list[tuple[str, Options]] = [
        (f"0.5 qid:-7 {entries} # note\nnan qid:1.0 -0:1\n", {"comments": True}),
        ("1 3:1 9999999999:1 -0:1\n", {}),
        ("1,2 0:1:1\n", {"labels": "multi", "entries": "ffm"}),
        ("a:1 3\n", {"labels": "text", "entries": "index"}),
    ]
    for text, options in files:
        data = sf.read_libsvm(io.BytesIO(text.encode()), **options)
        data.features.to_scipy()
        parts: dict = {"qid": data.qid, "fields": data.fields, "comments": data.comments}
        sf.write_libsvm(io.BytesIO(), data.features, data.labels, **parts)
    sf.write_libsvm(io.BytesIO(), np.array([[0.5, 1e-7]]), [1], weights=[0.5])
    list(sf.scan_libsvm(io.BytesIO(b"1 0:1\n" * 3), 10, 2))


def _tables() -> None:
    spec = sf.Spec(
        {
            "tags": sf.Hashed(10, delimiter="|", max_length=1, missing=["?"]),
            "id": sf.Hashed(10),
            "city": sf.Hashed(10),
            "words": sf.Vocabulary(column="tags", delimiter="|"),
            "prices": sf.KeyValue(10),
            "seen": sf.Identity(10, column="id"),
            "age": sf.Numeric(transform="log1p"),
            "band": sf.Bucketized([1, 2], column="age"),
            "both": sf.Crossed(["tags", "words", "seen", "band"], 10),
        },
        label="age",
    )
    row = {"tags": "a|" + "b" * 40, "id": 7, "city": "c", "prices": "1:0.5", "age": 1.5}
    rows = [row | {"tags": f"a|{'b' * 40}{number}"} for number in range(_MANY)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_text("\n".join(",".join(map(str, line)) for line in [row, *map(dict.values, rows)]))
        spec = spec.fit(path)
        table = pa.Table.from_pylist(rows)
        texts = (pa.large_string(), pa.string_view())
        others = [table.set_column(2, "city", table["city"].cast(kind)) for kind in texts]
        others.append(table.set_column(2, "city", table["city"].dictionary_encode()))
        for source in [row], [row, row], rows, table, *others, path:
            batch = spec.transform(source)
            batch.to_scipy()
            batch.to_padded()
            batch[[0]].dense()
        spec.report(path)
        sf.Spec({"tags": sf.Sequence(sf.Hashed(10), 2, delimiter="|")}).transform(path)
        path.with_suffix(".jsonl").write_text(json.dumps(row))
        spec.transform(path.with_suffix(".jsonl"))


def _parquet_file() -> None:
    """Large enough for our own kernels to decode it."""
    import pyarrow.parquet as pq

    cells = pa.table({"id": [7, None], "kept": [0.5, None], "seen": [["a"], None], "y": [0, 1]})
    file = io.BytesIO()
    pq.write_table(cells.take(np.arange(1 << 15) % 2), file)
    features = {"id": sf.Numeric(), "seen": sf.Hashed(10), "both": sf.Crossed([sf.Column("id"), "seen"], 10)}
    sf.Spec(features, "y", keep=["kept"]).transform(io.BytesIO(file.getvalue()))


def _tfrecord_file() -> None:
    file = io.BytesIO()
    sf.write_tfrecord(file, {"id": [7, None], "tags": [["a"], []]})
    sf.read_tfrecord(io.BytesIO(file.getvalue()))
    list(sf.Spec({"tags": sf.Hashed(10)}).scan(io.BytesIO(file.getvalue()), 1, shard=(1, 2)))


def _frameworks() -> None:
    """What PyTorch's bags, TensorFlow's batches and scikit-learn's dumper add, without importing any."""
    offsets = readonly(np.array([0, 1], np.int32))
    ids = offsets[:1]
    floats = np.ones(1, np.float32)
    bounds = np.array([0, 1])
    places = np.zeros(1, np.int64)
    batches.find_longest(offsets, bounds, places.copy())
    batches.place_coordinates(offsets, ids, np.array([1, 1]), True, bounds, places, np.empty(2, np.int64))
    for items, out in (ids, places), (places, places), (floats, floats):
        batches.place_items(readonly(items), bounds, places, out.copy())
    for items in ids, floats:
        batches.place_padded(offsets, readonly(items), bounds[1:], bounds, places, items.copy())
    normalise(0, 1, offsets, floats, True)
    list(format_libsvm(np.array([[0.1, 1e-7, 1 / 3]]), [1], printf=True))
