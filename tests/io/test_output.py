import bz2
import errno
import gzip
import io
import lzma
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparsefeed.io.output import open_output
from sparsefeed.io.sources import find_sources

DECOMPRESS = {
    "svm": bytes,
    "GZ": gzip.decompress,
    "bz2": bz2.decompress,
    "xz": lzma.decompress,
    "zst": lambda stored: pa.input_stream(pa.py_buffer(stored), "zstd").read(),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["{}/", "file://{}/", "memory://bucket/"])
def root(request, tmp_path):
    yield request.param.format(tmp_path)
    fsspec.filesystem("memory").store.clear()


def write(target, content=b"new"):
    with open_output(target) as output:
        output.write(content)


def contents(root):
    system, path = fsspec.url_to_fs(root)
    return {os.path.basename(name): system.cat_file(name) for name in system.find(path)}


def run(script, **options):
    start = "import os, resource, signal\nfrom sparsefeed.io.output import open_output\n"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run([sys.executable, "-c", start + script], env=environment, **options)


@pytest.mark.parametrize("content", [b"", b"1 2:3\n" * 1000], ids=len)
@pytest.mark.parametrize("extension", DECOMPRESS)
def test_compression_goes_by_extension(root, extension, content):
    write(f"{root}a.{extension}", content)
    assert DECOMPRESS[extension](contents(root)[f"a.{extension}"]) == content
    with find_sources(root)[0].open() as stream:
        assert stream.read() == content


def test_the_old_file_stays_until_the_new_one_is_whole(root):
    write(root + "a", b"old")
    with pytest.raises(KeyboardInterrupt), open_output(root + "a") as output:
        output.write(b"new")
        assert contents(root)["a"] == b"old"
        raise KeyboardInterrupt
    assert contents(root) == {"a": b"old"}
    write(root + "a")
    assert contents(root) == {"a": b"new"}


def test_a_kill_leaves_the_old_file_and_no_part_file():
    write("a", b"old")
    done = run("with open_output('a') as output: output.write(b'new'); os.kill(os.getpid(), signal.SIGKILL)")
    assert done.returncode == -signal.SIGKILL
    assert Path("a").read_bytes() == b"old"
    assert len(find_sources(".")) == 1


def test_running_out_of_room_leaves_the_old_file():
    write("a", b"old")
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    done = run(limit + "with open_output('a') as output: output.write(bytes(101))", stderr=subprocess.PIPE)
    assert os.strerror(errno.EFBIG).encode() in done.stderr
    assert contents(".") == {"a": b"old"}


def test_links_and_permissions_stay():
    write("real", b"old")
    os.chmod("real", 0o640)
    os.symlink("real", "link")
    write(Path("link"))
    assert os.readlink("link") == "real"
    assert Path("real").read_bytes() == b"new"
    assert os.stat("real").st_mode & 0o777 == 0o640


def test_a_new_file_gets_the_usual_permissions_whatever_the_length_of_its_name():
    Path("usual").touch()
    write("a" * 255)
    assert os.stat("a" * 255).st_mode == os.stat("usual").st_mode


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anything")
def test_a_read_only_file_is_not_replaced():
    write("a", b"old")
    os.chmod("a", 0o444)
    with pytest.raises(PermissionError):
        write("a")


def test_a_pipe_is_written_in_place():
    os.mkfifo("pipe")
    writer = threading.Thread(target=write, args=("pipe", bytes(300_000)))
    writer.start()
    assert Path("pipe").read_bytes() == bytes(300_000)
    writer.join()
    assert Path("pipe").is_fifo()


def test_redirected_standard_output_is_appended_to():
    write("log", b"old ")
    with open("log", "ab") as log:
        run("with open_output('/dev/stdout') as output: output.write(b'new')", stdout=log, check=True)
    assert Path("log").read_bytes() == b"old new"


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_a_file_object_is_compressed_exactly_once_and_left_open(opener):
    with opener("a.gz", "wb") as file:
        write(file)
        write(file)
    assert gzip.decompress(Path("a.gz").read_bytes()) == b"newnew"


def test_a_failed_compressed_stream_does_not_look_complete():
    with open("a.gz", "wb") as file, pytest.raises(ZeroDivisionError), open_output(file) as output:
        output.write(os.urandom(300_000))
        raise ZeroDivisionError
    with pytest.raises(EOFError):
        gzip.decompress(Path("a.gz").read_bytes())


def test_parquet_can_be_written_to_it():
    table = pa.table({"a": [1, 2]})
    with open_output("a.parquet") as output:
        pq.write_table(table, output)
    assert pq.read_table("a.parquet") == table


@pytest.mark.parametrize(
    ("target", "error", "message"),
    [
        (io.StringIO(), TypeError, "text mode"),
        (None, TypeError, "target must"),
        ("missing/a.svm", FileNotFoundError, "missing/a.svm"),
        ("missing/", FileNotFoundError, "missing/"),
        (".", IsADirectoryError, "directory"),
    ],
)
def test_bad_targets(target, error, message):
    with pytest.raises(error, match=message):
        write(target)
    assert os.listdir() == []


@pytest.mark.parametrize(
    "url", ["memory://{}/a[1]/b.svm", "memory://{}/b[1].svm", "filecache::memory://{}/b.svm"]
)
def test_a_url_is_written_just_where_it_says(tmp_path, url):
    url, store = url.format(tmp_path), fsspec.filesystem("memory").store
    store.clear()
    write(url)
    assert {name: file.getvalue() for name, file in store.items()} == {url.partition("://")[2]: b"new"}
    assert not list(tmp_path.iterdir())
    store.clear()
