"""`python -m benchmarks [GROUP...]`: runs all groups, or those named, and prints one table of ratios."""

import sys
from importlib import import_module

# Each is a module whose `rows()` yields the rows of the table.
GROUPS = [
    "libsvm",
    "dense",
    "examples",
    "conversions",
    "columns",
    "files",
    "writing",
    "frameworks",
    "tensorflow",
    "tfrecord",
    "spark",
    "spec",
    "numbers",
    "criteo",
    "sequences",
    "serving",
    "shapes",
    "containers",
    "threads",
    "startup",
]


def duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def main(groups):
    print("| Work | sparsefeed | Against | Its time | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
    for group in groups:
        for row in import_module(f"benchmarks.{group}").rows():
            target = f"{row.target:g}x{' missed' if row.ratio < row.target else ''}" if row.target else ""
            cells = row.work, duration(row.seconds), row.peer, duration(row.peer_seconds)
            print("|", " | ".join([*cells, f"{row.ratio:.2f}x", target]), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or GROUPS)
