import gzip
import http.server
import io
import re
import threading
import traceback

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparsefeed as sf
from sparsefeed.io import stores
from sparsefeed.io.locations import public_url
from sparsefeed.io.sources import find_sources

TEXT = b"".join(b"%d 3:1\n" % n for n in range(500))
ZIPPED = gzip.compress(TEXT)
SECRET = "hush"


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        server = self.server
        server.seen.append(self.headers)
        if self.command in server.failing and server.failures:
            if status := server.failures.pop():  # else the connection just closes
                self.send_error(status)
            return b""
        body, encoding = server.answer("gzip" in self.headers.get("Accept-Encoding", ""))
        asked = server.has_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        body = body[int(asked[1]) : int(asked[2]) + 1] if asked else body
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(len(body)))
        if encoding:
            self.send_header("Content-Encoding", encoding)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(stores, "_PAUSES", (0, 0, 0, 0))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/"
        server.answer = lambda takes_gzip: (TEXT, None)
        server.has_ranges = True
        server.failing = ["GET"]
        server.failures = []
        server.seen = []
        server.handle_error = lambda *_: None  # a client may hang up
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def read(url):
    with find_sources(url)[0].open() as stream:
        return stream.read()


def read_shards(url):
    return sum(len(batch) for number in range(2) for batch in sf.scan_libsvm(url, 4, shard=(number, 2)))


@pytest.mark.parametrize("failing", [["GET"], ["HEAD", "GET"]])
@pytest.mark.parametrize("status", [429, 503, None])
def test_passing_failures_are_tried_again(server, status, failing):
    server.failing = failing
    server.failures = [status] * 3
    assert read(server.url + "a.svm") == TEXT
    server.failures = [status] * 3
    assert read_shards(server.url + "a.svm") == 500


@pytest.mark.parametrize("failing", [["GET"], ["HEAD", "GET"]])
@pytest.mark.parametrize("reader", [read, read_shards])
@pytest.mark.parametrize("chain", ["", "simplecache::", "zip://a.svm::"])
@pytest.mark.parametrize(
    ("status", "kind"), [(503, OSError), (403, PermissionError), (404, FileNotFoundError)]
)
def test_no_failure_shows_a_secret(server, failing, reader, chain, status, kind):
    server.failing = failing
    server.failures = [status] * 100
    url = chain + server.url.replace("//", f"//me:{SECRET}@") + f"a.svm?signature={SECRET}"
    with pytest.raises(Exception, match=r"a\.svm") as caught:
        reader(url)
    error = caught.value
    assert type(error) is kind or chain
    assert SECRET not in repr(error) + "".join(traceback.format_exception(error))
    assert error.__context__ is None and error.__cause__ is None


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://token@host/a?b=c#d", "https://host/a"),
        ("ftp://me:pass#word@host/a", "ftp://me@host/a"),
        ("abfs://box@account/a.csv?sv=1&sig=2", "abfs://box@account/a.csv"),
        ("s3://bucket/da?=1/part-?.csv", "s3://bucket/da?=1/part-?.csv"),
    ],
)
def test_urls_as_messages_show_them(url, shown):
    assert public_url(url) == shown


def test_the_users_settings_are_kept(server, monkeypatch):
    settings = {"client_kwargs": {"headers": {"X-Session": "1"}}, "headers": {"X-Request": "1"}}
    monkeypatch.setitem(fsspec.config.conf, "http", settings)
    assert (read(server.url + "a.svm"), read_shards(server.url + "a.svm")) == (TEXT, 500)
    assert all(headers["X-Session"] and headers["X-Request"] for headers in server.seen)


@pytest.mark.parametrize(
    ("name", "if_taken", "otherwise"),
    [
        ("a.svm.gz", (ZIPPED, "gzip"), (ZIPPED, "gzip")),
        ("a.svm.gz", (ZIPPED, "x-gzip"), (ZIPPED, None)),
        ("a.svm.gz", (gzip.compress(ZIPPED), "gzip"), (ZIPPED, None)),
        ("a.svm", (ZIPPED, "gzip"), (TEXT, None)),
        ("a.svm", (gzip.compress(TEXT[:99]) + gzip.compress(TEXT[99:]), "gzip"), (ZIPPED, "gzip")),
        ("a.svm", (TEXT, "UTF-8"), (TEXT, "UTF-8")),
    ],
    ids=range(6),
)
def test_content_encodings(server, name, if_taken, otherwise):
    server.answer = lambda takes_gzip: if_taken if takes_gzip else otherwise
    assert (read(server.url + name), read_shards(server.url + name)) == (TEXT, 500)


@pytest.mark.parametrize(("answer", "words"), [((ZIPPED[:-20], "gzip"), "cut off"), ((b"?", "lz4"), "LZ4")])
def test_an_encoding_that_cannot_be_undone(server, answer, words):
    server.answer = lambda _: answer
    with pytest.raises(sf.ParseError, match=words):
        read(server.url + "a.svm")


@pytest.mark.parametrize("name", ["t.parquet", "t.parquet.gzip", "part-0"])
@pytest.mark.parametrize("has_ranges", [True, False])
def test_parquet_with_or_without_ranges(server, name, has_ranges):
    pq.write_table(pa.table({"x": range(50_000)}), file := io.BytesIO(), row_group_size=10_000)
    server.answer = lambda _: (file.getvalue(), None)
    server.has_ranges = has_ranges
    assert find_sources(server.url + name)[0].has_ranges() == has_ranges
    spec = sf.Spec({"x": sf.Numeric()})
    batches = [batch for number in range(2) for batch in spec.scan(server.url + name, shard=(number, 2))]
    assert [x for batch in batches for x in batch["x"].tolist()] == list(range(50_000))
