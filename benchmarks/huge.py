"""`python -m benchmarks.huge`: right results past 32 bits. It needs 20 GB of memory and 5 GB of disk."""

import tempfile
import time
from pathlib import Path

import farmhash
import numpy as np
import pyarrow as pa

import sparsefeed as sf


def file_of_over_2_to_the_31_entries():
    """Over 4 GB, too."""
    line, rows = b"1" + b" 1 2 3 4 5 6 7 8" * 125 + b"\n", 2_200_000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "huge.svm")
        with open(path, "wb") as file:
            file.writelines([line * 1000] * (rows // 1000))
            file.write(b"0 9\nbad\n")
        data = sf.read_libsvm(path, entries="index", on_error="skip")
    x = data.features
    assert x.nnz == 1000 * rows + 1 > 2**31 and x.shape == (rows + 1, 10)
    assert np.array_equal(x.offsets[:-1], 1000 * np.arange(rows + 1)) and x.indices.sum() == 4500 * rows + 9
    assert x[-2:].to_dense().tolist() == [[0, *[125] * 8, 0], [0] * 9 + [1]]
    assert data.skipped.errors[0].line == rows + 2


def column_of_over_2_gb():
    tokens, rows = [b"%099d" % number for number in range(10)], 2_500_000
    cell = b"|".join(tokens) + b"|"
    buffers = [None, pa.py_buffer(len(cell) * np.arange(rows + 1)), pa.py_buffer(cell * rows)]
    x = sf.hash_tokens(pa.Array.from_buffers(pa.large_string(), rows, buffers), 10**9)
    assert np.array_equal(x.offsets, 10 * np.arange(rows + 1))
    assert (x.indices.reshape(rows, 10) == [farmhash.fingerprint64(token) % 10**9 for token in tokens]).all()


if __name__ == "__main__":
    for check in column_of_over_2_gb, file_of_over_2_to_the_31_entries:
        start = time.perf_counter()
        check()
        print(f"{check.__name__}: right, in {time.perf_counter() - start:.0f} s")
        pa.default_memory_pool().release_unused()
