"""Input past a limit is refused before it costs much memory, and Ctrl-C stops long work."""

import gzip
import signal
import subprocess
import sys

import pytest

MEASURED = """
import sparsefeed as sf
try:
    {}
except ValueError as error:
    print(error)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
SPEC = "sf.Spec({'a': sf.Hashed(9)})"


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize(
    ("call", "start"),
    [
        ("sf.read_libsvm('endless.gz', on_error='skip')", b"1 1:1\n1 "),
        (f"{SPEC}.transform('endless.gz')", b"a,b\n1,2\n"),
        (f"{SPEC}.transform('endless.gz')", b'{"a": 1}\n{"a": "'),
        ("sf.cross([[list(range(10**5))]] * 3, 10)", b""),
        ("sf.hash_tokens(['a'] * 1000, 2**40).to_dense()", b""),
        ("sf.hash_tokens(['a|' * 10**6] + [''] * 10**6, 9).to_padded()", b""),
    ],
)
def test_refusal_is_cheap(call, start, tmp_path):
    (tmp_path / "endless.gz").write_bytes(gzip.compress(start) + gzip.compress(b"1" * 2**20) * 20_000)
    program = MEASURED.format(call)
    *message, kilobytes = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).splitlines()
    assert any(word in b"".join(message) for word in (b"limit", b"max_")), message
    assert int(kilobytes) < 1.2e6


def test_ctrl_c_stops_a_read_that_would_never_end():
    program = """
import io, signal, threading, sparsefeed as sf
signal.signal(signal.SIGINT, signal.default_int_handler)
class Endless(io.RawIOBase):
    def readinto(self, buffer):
        buffer[:] = b"\\n" * len(buffer)
        return len(buffer)
try:
    sf.read_libsvm(Endless(), threads=3, progress=lambda done, total: print(flush=True))
except KeyboardInterrupt:
    print("threads:", threading.active_count())
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[0].endswith(b"threads: 1\n")
