"""A shard reads little more than its own bytes."""

import collections
import http.server
import io
import json
import re
import sys
import threading
from typing import ClassVar

import fsspec
import pytest
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from table_support import cells

import sparsefeed as sf

ROWS = 40_000
NOTE = "x" * 120
LINES = {
    "csv": lambda row: f"{row:05},1,{NOTE}\n",
    "quoted.csv": lambda row: f'{row:05},1,"{NOTE}"\n',
    "jsonl": lambda row: json.dumps({"id": f"{row:05}", "y": 1, "note": NOTE}) + "\n",
    "svm": lambda row: f"{row:05} 1:1 # {NOTE}\n",
    "qid.svm": lambda row: f"{row:05} qid:{row // 7:05} 1:1 # {NOTE}\n",
}


def text(kind, rows):
    return ("id,y,note\n" * kind.endswith("csv") + "".join(map(LINES[kind], rows))).encode()


def ids(kind, source, shard):
    if kind.endswith("svm"):
        return [int(label) for batch in sf.scan_libsvm(source, 2, shard=shard) for label in batch.labels]
    return list(map(int, cells(source, ["id"], ["y"], shard=shard)["id"]))


class Counting(AbstractFileSystem):
    """Its files read ahead, as those of object stores do."""

    protocol = "counting"
    files: ClassVar = collections.defaultdict(bytes)
    fetched: ClassVar = collections.Counter()

    def ls(self, path, detail=True, **_):
        inside = [name for name in self.files if name.startswith(path)]
        return [{"name": name, "size": len(self.files[name]), "type": "file"} for name in inside]

    def cat_file(self, path, start=None, end=None, **_):
        self.fetched[path] += len(data := self.files[path][start:end])
        return data

    def _open(self, path, mode="rb", **_):
        self.fetched[path] += 0
        return AbstractBufferedFile(self, path, mode)


@pytest.fixture
def store():
    fsspec.register_implementation("counting", Counting, clobber=True)
    yield Counting
    Counting.files.clear()
    Counting.fetched.clear()


@pytest.mark.parametrize("kind", LINES)
def test_one_of_eight_shards_fetches_about_an_eighth(store, kind):
    data = store.files[f"data/a.{kind}"] = text(kind, range(ROWS))
    found = []
    for number in range(8):
        store.fetched.clear()
        found += ids(kind, f"counting://data/a.{kind}", (number, 8))
        assert store.fetched.total() < 1.3 * len(data) / 8
    assert found == list(range(ROWS))


def test_so_does_a_shard_of_tfrecord(store):
    file = io.BytesIO()
    sf.write_tfrecord(file, {"id": range(ROWS), "y": [1] * ROWS, "note": [NOTE] * ROWS})
    data = store.files["data/part-0"] = file.getvalue()
    found = []
    for number in range(8):
        store.fetched.clear()
        found += ids("tfrecord", "counting://data/part-0", (number, 8))
        assert store.fetched.total() < 1.3 * len(data) / 8
    assert found == list(range(ROWS))


@pytest.mark.parametrize("kind", ["csv", "jsonl", "svm"])
def test_a_shard_opens_its_own_files_and_at_most_the_start_of_the_first(store, kind):
    for number in range(8):
        store.files[f"data/{number}.{kind}"] = text(kind, range(1000 * number, 1000 * number + 1000))
    assert ids(kind, "counting://data", (5, 8)) == list(range(5000, 6000))
    if kind != "csv":
        assert store.fetched.pop(f"data/0.{kind}") < 40_000
    assert list(store.fetched) == [f"data/5.{kind}"]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "svm"])
def test_the_lines_before_a_shard_are_counted_once(store, kind):
    lines = text(kind, range(ROWS)).splitlines(keepends=True)
    for number in range(ROWS - 4000, ROWS, 100):
        lines[number] = b"?\n"
    data = store.files[f"data/a.{kind}"] = b"".join(lines)
    options = {"shard": (7, 8), "on_error": "skip"}
    if kind == "svm":
        batches = sf.scan_libsvm("counting://data", 2, 500, **options)
    else:
        batches = sf.Spec({"y": sf.Numeric()}).scan("counting://data", 500, **options)
    found = [error.line for batch in batches for error in batch.skipped.errors]
    assert found == list(range(ROWS - 3999, ROWS, 100))
    assert store.fetched.total() < 1.1 * len(data)


@pytest.mark.skipif(sys.platform != "linux", reason="counts the bytes through /proc")
@pytest.mark.parametrize("kind", LINES)
def test_one_of_eight_shards_of_a_local_file(tmp_path, kind):
    def bytes_read():
        with open("/proc/self/io") as counts:
            return int(counts.readline().split()[1])

    size = (tmp_path / f"a.{kind}").write_bytes(text(kind, range(ROWS)))
    ids(kind, tmp_path, (1, 8))  # which loads the kernels
    before = bytes_read()
    assert len(ids(kind, tmp_path, (5, 8))) == pytest.approx(ROWS / 8, abs=8)
    assert bytes_read() - before < 1.3 * size / 8


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "qid.svm"])
def test_a_server_with_or_without_ranges(kind, has_ranges):
    data, sent = text(kind, range(ROWS // 2)), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked = has_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            body = data[int(asked[1]) : int(asked[2]) + 1] if asked else data
            self.send_response(206 if asked else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            body = self.do_HEAD()
            sent.append(len(body))
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/a.{kind}"
            found = [row for number in range(3) for row in ids(kind, url, (number, 3))]
        finally:
            server.shutdown()
    assert sorted(found) == list(range(ROWS // 2))
    assert sum(sent) < 1.3 * len(data) or not has_ranges
