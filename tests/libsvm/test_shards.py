"""Shards of LIBSVM files have their rows between them, with the same errors and lines."""

import gzip
import io
import pickle
import random

import pytest
from support import block_bytes, rows_of

import sparsefeed as sf
from sparsefeed.io.split_lines import cut_text
from sparsefeed.io.splits import find_splits, shared


def outcome(batches):
    """The rows by their one feature, the errors, and the qids."""
    rows, errors, qids = [], [], set()
    for batch in batches:
        labels = rows_of(batch.labels) if isinstance(batch.labels, sf.Sparse) else batch.labels.tolist()
        rows += zip(rows_of(batch.features), labels, strict=True)
        errors += map(str, batch.skipped.errors)
        qids.update([] if batch.qid is None else batch.qid.tolist())
    return rows, errors, qids


@pytest.mark.parametrize("seed", range(150))
def test_random_files(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("sparsefeed.libsvm.line_blocks.SAMPLE_BYTES", rng.choice([20, 1 << 14]))
    has_qids, has_headers = rng.random() < 0.5, rng.random() < 0.3
    encoding = rng.choice(["utf-8"] * 6 + ["utf-8-sig", "utf-16"])
    query_rows, row = rng.choice([1, 5, 90]), 0
    for number in range(rng.randint(1, 4)):
        lines = []
        for _ in range(rng.choice([0, 1, 60] if number else [1, 60])):
            row += 1
            qid = f" qid:{row // query_rows}" if has_qids != (row > 1 and rng.random() < 0.03) else ""
            lines.append("x" if row > 1 and rng.random() < 0.05 else f"{row % 5}{qid} {row}:1")
        lines[:0] = [f"{len(lines)} 500 6"] * has_headers
        for _ in range(rng.randrange(4)):
            lines.insert(rng.choice([0, rng.randint(0, len(lines))]), rng.choice(["", "# a note"]))
        end = rng.choice(["\n", "\r\n", "\r"])
        data = (end.join(lines) + rng.choice(["", end])).encode(encoding)
        is_compressed = rng.random() < 0.1
        path = tmp_path / (f"{number}.gz" if is_compressed else str(number))
        path.write_bytes(gzip.compress(data) if is_compressed else data)
    options = {"on_error": "skip", "encoding": encoding, "labels": "multi" if has_headers else "number"}
    rows, errors, qids = outcome(sf.scan_libsvm(tmp_path, 500, 7, **options))
    count = rng.choice([2, 3, 8, 50])
    with block_bytes(1 << 20 if has_headers else rng.choice([40, 1 << 20])):
        shards = [
            outcome(sf.scan_libsvm(tmp_path, 500, 7, shard=(i, count), **options)) for i in range(count)
        ]
    assert sorted(row for own, _, _ in shards for row in own) == rows
    assert sorted(error for _, own, _ in shards for error in own) == sorted(errors)
    assert sorted(qid for _, _, own in shards for qid in own) == sorted(qids)


def test_splits_are_sources_in_any_order(tmp_path):
    (tmp_path / "a.svm").write_text("".join(f"{row} qid:1 1:1\n" for row in range(10, 99)) + "99 qid:1 xxx\n")
    splits = pickle.loads(pickle.dumps(cut_text(shared(find_splits(tmp_path))[0], 9, "utf-8")))
    data = sf.read_libsvm([splits[8], splits[2]], on_error="skip")
    assert data.labels.tolist() == [*range(90, 99), *range(30, 40)]
    assert [error.line for error in data.skipped.errors] == [90]


def test_a_shard_without_a_good_row_is_no_error():
    def scan(shard):
        return list(sf.scan_libsvm(io.BytesIO(b"1 2:1\nxxxxx\n"), 5, shard=shard, on_error="skip"))

    assert [(len(batch), batch.skipped.count) for batch in scan((1, 2))] == [(0, 1)]
    assert scan((1, 4)) == []


@pytest.mark.parametrize("shard", [(2, 2), (0, 0), (1,), 3, (0.5, 2)])
def test_a_bad_shard_is_named(shard):
    with pytest.raises((ValueError, TypeError), match="shard"):
        sf.scan_libsvm(io.BytesIO(b"1 2:1"), 5, shard=shard)
