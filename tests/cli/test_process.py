"""What only a real process shows: pipes, signals, terminals and imports."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import ROOT

COMMAND = [sys.executable, "-m", "sparsefeed"]
LINES = b"1 0:0.5 7:1\n" * 400_000


@pytest.fixture(autouse=True)
def _find_the_package(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "src"))


def start(line, **streams):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *line.split()], **pipes | streams)


def test_help_has_examples_and_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True)
    imported = {line.split()[-1].decode() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "numba", "pyarrow", "rich", "matplotlib"}
    assert b"Examples:" in done.stdout


@pytest.mark.parametrize("form", ["libsvm", "npz", "parquet"])
def test_pipes(form):
    stored, quiet = start(f"convert - - --to {form}").communicate(LINES)
    assert start(f"convert - - --from {form}").communicate(stored) == (LINES, b"") and not quiet


def test_a_closed_pipe_ends_quietly_but_is_no_success():
    Path("a.svm").write_bytes(LINES)
    with start("convert a.svm -") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(
    "line", ["inspect -", "convert - -", "convert - - --to npz", "convert - - --to parquet"]
)
def test_a_full_disk(line):
    with open("/dev/full", "wb") as full, start(line, stdout=full) as process:
        assert process.communicate(b"1 0:1\n")[1] == b"error: No space left on device\n"
    assert process.returncode == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_work_that_waits_on_a_silent_pipe(number):
    Path("b.svm").write_text("old")
    with start(
        "convert - b.svm --threads 2", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        process.stdin.write(LINES)
        process.stdin.flush()
        time.sleep(0.3)
        process.send_signal(number)
        assert (process.wait(10), process.stderr.read()) == (128 + number, b"")
    assert (os.listdir(), Path("b.svm").read_text()) == (["b.svm"], "old")


def test_only_the_first_run_tells_a_terminal_that_it_compiles(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    for first in True, False:
        screen, terminal = pty.openpty()
        start("check -", stderr=terminal).communicate(b"1 0:1\n")
        os.write(terminal, b".")
        assert (b"Compiling" in os.read(screen, 1 << 16)) == first
        os.close(screen), os.close(terminal)
