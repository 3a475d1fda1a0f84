"""`python -m benchmarks.memory`: peak memory of fresh processes on 100 MB and on ten times that (Linux)."""

import subprocess
import sys

from benchmarks import inputs
from benchmarks.harness import generated

MEASURE = """
import io, re, sys, sparsefeed as sf
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
def size(data):
    x = data.features
    return sum(part.nbytes for part in (x.offsets, x.indices, x.values, data.labels))
sf.read_libsvm(io.BytesIO(b"1 2:0.5"))
path, before = sys.argv[1], peak()
result = {}
print(f"| {{(peak() - before) / 1e6:.0f}} MB" + f" for {{result / 1e6:.0f}} MB" * bool(result), end=" ")
"""
WORK = {
    "`read_libsvm`": "size(sf.read_libsvm(path))",
    "`read_libsvm` from a pipe": "size(sf.read_libsvm(__import__('os').popen(f'cat {path}').buffer))",
    "`scan_libsvm`": "0 * sum(map(len, sf.scan_libsvm(path, 2**20, 8192)))",
}


def main():
    small = inputs.libsvm_file("short floats")
    large = generated("tenfold.svm", lambda path: path.write_bytes(small.read_bytes() * 10))
    print("| Growth of peak memory | 100 MB | 1 GB |\n|---|--:|--:|")
    for name, work in WORK.items():
        print("|", name, end=" ", flush=True)
        for path in small, large:
            subprocess.run([sys.executable, "-c", MEASURE.format(work), path], check=True)
        print("|")


if __name__ == "__main__":
    main()
