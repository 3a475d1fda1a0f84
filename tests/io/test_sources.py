import bz2
import functools
import gzip
import http.server
import io
import lzma
import os
import pickle
import subprocess
import sys
import threading
import zipfile

import fsspec
import numpy as np
import pyarrow as pa
import pytest

from sparsefeed import ParseError
from sparsefeed.io.sources import find_sources

TEXT = b"".join(b"%d 3:%d\n" % (n % 2, n * n) for n in range(60))
COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": functools.partial(pa.compress, codec="zstd", asbytes=True),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["", "memory://bucket/"])
def root(request, tmp_path):
    yield request.param or f"{tmp_path}/"
    fsspec.filesystem("memory").store.clear()


def put(location, content):
    system, path = fsspec.url_to_fs(location)
    system.makedirs(os.path.dirname(path), exist_ok=True)
    system.pipe_file(path, content)


def read(source):
    contents = []
    for part in find_sources(source):
        with part.open() as stream:
            contents.append(stream.read())
    return contents


def test_a_file_describes_itself_and_can_be_pickled(root):
    stored = gzip.compress(TEXT)
    put(root + "a.b.SVM.Gz", stored)
    [source] = pickle.loads(pickle.dumps(find_sources(root + "a.b.SVM.Gz")))
    assert source.name == root + "a.b.SVM.Gz"
    assert (source.suffix, source.compressed, source.size) == (".svm", True, len(stored))
    with source.open() as stream:
        buffer = np.zeros(len(TEXT) + 5, np.uint8)
        assert stream.readinto(buffer) == len(TEXT)
        assert buffer[:-5].tobytes() == TEXT
        assert stream.stored_position == len(stored)
        assert not stream.seekable()


def test_a_plain_file_is_seekable(root):
    put(root + "a", TEXT)
    with find_sources(root + "a")[0].open() as stream:
        stream.read()
        assert stream.seek(-4, io.SEEK_END) == len(TEXT) - 4
        assert stream.read(10) == TEXT[-4:]
        stream.seek(2)
        assert (stream.read(3), stream.tell()) == (TEXT[2:5], 5)


def test_a_relative_path_outlives_a_change_of_folder(tmp_path):
    put("a", b"1")
    sources = find_sources("a")
    os.chdir(tmp_path.parent)
    assert read(sources) == [b"1"]


@pytest.mark.parametrize("pattern", ["", "/", "/*", "/**"])
def test_folders_give_their_parts_in_name_order(root, pattern):
    parts = ["_day=1/part-0", "day=2/deep/part-0", "part-0", "part-1"]
    for name in [*reversed(parts), "_SUCCESS", ".part-0.crc", "_temporary/part-9", "day=2/_SUCCESS"]:
        put(f"{root}_out/{name}", name.encode())
    assert read(f"{root}_out{pattern}") == [name.encode() for name in parts]


def test_lists_globs_and_names_that_look_like_globs(root):
    for name in "run1.svm", "run2.svm", "run[1].svm", "_run.txt":
        put(root + name, name.encode())
    assert read(root + "run[1].svm") == [b"run[1].svm"]
    assert read([root + "run[2].svm", root + "run?.svm"]) == [b"run2.svm", b"run1.svm", b"run2.svm"]
    assert read(root + "_*") == [b"_run.txt"]


@pytest.mark.parametrize(("name", "message"), [("a", "No such"), ("*.svm", "matches"), ("out", "No part")])
def test_nothing_to_read_is_an_error(root, name, message):
    put(root + "out/_SUCCESS", b"")
    with pytest.raises(FileNotFoundError, match=message) as caught:
        find_sources(root + name)
    assert caught.value.filename == root + name


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ([], ValueError, "empty"),
        (7, TypeError, "got int"),
        (b"1 2:3", TypeError, "BytesIO"),
        (io.StringIO("1"), TypeError, "text mode"),
    ],
)
def test_bad_sources(source, error, message):
    with pytest.raises(error, match=message):
        find_sources(source)


def test_a_file_object_is_read_from_where_it_stands_and_left_open():
    put("a.svm", TEXT)
    with open("a.svm", "rb") as real:
        for file in real, io.BytesIO(TEXT):
            file.read(7)
            [source] = find_sources(file)
            assert source.size == len(TEXT) - 7
            with source.open() as stream:
                assert stream.read() == TEXT[7:]
                stream.seek(0)
                assert stream.read(3) == TEXT[7:10]
            assert not file.closed


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_a_file_object_is_decompressed_exactly_once(opener):
    put("a.svm.gz", gzip.compress(TEXT))
    with opener("a.svm.gz", "rb") as file:
        assert read(file) == [TEXT]


def test_a_file_inside_an_archive():
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("a.svm.gz", gzip.compress(TEXT))
    assert read("zip://a.svm.gz::all.zip") == [TEXT]


def test_a_pipe_fills_the_whole_buffer():
    os.mkfifo("pipe")
    [source] = find_sources("pipe")
    feeder = threading.Thread(target=put, args=("pipe", TEXT * 1000))
    feeder.start()
    with source.open() as stream:
        assert stream.read(len(TEXT) * 2000) == TEXT * 1000
        assert source.size is None and not stream.seekable()
    feeder.join()


def test_standard_input_needs_no_fsspec():
    script = """if True:
        import sys
        from sparsefeed.io.sources import find_sources
        with find_sources("/dev/stdin")[0].open() as stream:
            print(stream.read(), "fsspec" in sys.modules)"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], input=b"1", capture_output=True, env=environment)
    assert done.stdout.split() == [b"b'1'", b"False"]


@pytest.mark.parametrize("extension", COMPRESS)
def test_several_members(extension):
    noise = np.random.default_rng(0).bytes(700_000)
    put(f"a.{extension.upper()}", b"".join(map(COMPRESS[extension], [TEXT, b"", noise, TEXT * 3000])))
    assert read(f"a.{extension.upper()}") == [TEXT + noise + TEXT * 3000]


@pytest.mark.parametrize("extension", COMPRESS)
def test_a_cut_anywhere_inside_a_member_is_an_error(extension):
    member, name = COMPRESS[extension](TEXT), f"a.{extension}"
    for length in set(range(2 * len(member))) - {len(member)}:
        put(name, (member * 2)[:length])
        with pytest.raises(ParseError, match="cut off") as caught:
            read(name)
        assert caught.value.source == name


@pytest.mark.parametrize("extension", COMPRESS)
def test_damage_is_an_error_in_later_members_too(extension):
    member = COMPRESS[extension](TEXT)
    for stored in TEXT, bytes(100), member + b"?" + member[1:], member + member[:20] + bytes(len(member)):
        put(f"a.{extension}", stored)
        with pytest.raises(ParseError, match="damaged"):
            read(f"a.{extension}")


def test_a_file_that_shrinks_is_an_error():
    put("a.svm", TEXT)
    with find_sources("a.svm")[0].open() as stream:
        stream.read(10)
        os.truncate("a.svm", 50)
        with pytest.raises(ParseError, match=r"a\.svm: the file shrank"):
            stream.read()


@pytest.fixture
def server(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):  # it gives no ranges
        def copyfile(self, source, target):
            target.write(source.read(100 if "cut" in self.path else -1))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{running.server_port}/"
        running.shutdown()


def test_http(server):
    put("large.svm", TEXT * 12_000)
    put("a.svm.gz", gzip.compress(TEXT))
    assert read([server + "large.svm", server + "a.svm.gz?signature=1"]) == [TEXT * 12_000, TEXT]


def test_http_errors_name_the_file_without_its_secrets(server):
    put("cut.svm", TEXT)
    with pytest.raises(ParseError, match="cut off") as caught:
        read(server + "cut.svm?signature=secret")
    assert caught.value.source == server + "cut.svm"
    with pytest.raises(FileNotFoundError, match=r"gone\.svm") as caught:
        read(server.replace("//", "//me:secret@") + "gone.svm?signature=secret")
    assert "secret" not in str(caught.value)


def test_two_streams_of_one_file_do_not_share_a_position(root):
    put(root + "a", TEXT)
    [source] = find_sources(root + "a")
    with source.open() as first, source.open() as second:
        assert first.read(5) + second.read() + first.read() == TEXT[:5] + TEXT + TEXT[5:]
