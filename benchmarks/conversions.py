"""The container's conversions against SciPy and NumPy."""

import numpy as np
import scipy.sparse

import sparsefeed as sf
from benchmarks.harness import compare


def random_sparse(rng, rows, mean_length, width):
    """Unsorted rows with duplicates. The values are small integers, so any order of summing agrees."""
    lengths = rng.integers(0, 2 * mean_length + 1, rows) if rows > 1 else [mean_length]
    offsets = np.append(0, np.cumsum(lengths))
    values = rng.integers(1, 9, offsets[-1], np.int8).astype(np.float32)
    return sf.Sparse(offsets, rng.integers(0, width, offsets[-1], np.int32), values, (rows, width))


def as_csr(x, copy=False):
    return scipy.sparse.csr_matrix((x.values, x.indices, x.offsets), x.shape, copy=copy)


def summed(x, copy):
    matrix = as_csr(x, copy)
    matrix.sum_duplicates()
    return matrix


def numpy_coordinates(x):
    coordinates = np.empty((x.nnz, 2), np.int64)
    coordinates[:, 0], coordinates[:, 1] = np.repeat(np.arange(len(x)), np.diff(x.offsets)), x.indices
    return coordinates, x.values, np.array(x.shape)


def numpy_padded(x):
    lengths = np.diff(x.offsets)
    used = np.arange(lengths.max(), dtype=np.int32) < lengths[:, None]
    ids, weights = np.zeros(used.shape, np.int32), np.zeros(used.shape, np.float32)
    ids[used], weights[used] = x.indices, x.values
    return ids, weights


def arrays(result):
    if isinstance(result, sf.Sparse):
        return result.offsets, result.indices, result.values
    if scipy.sparse.issparse(result):
        return result.indptr, result.indices, result.data
    return result if isinstance(result, tuple) else (result,)


def check(ours, theirs):
    assert all(map(np.array_equal, arrays(ours), arrays(theirs)))


def cases(rng, count):
    x, narrow = random_sparse(rng, count, 40, 2**16), random_sparse(rng, count, 10, 100)
    matrix, narrow_matrix, chosen = as_csr(x), as_csr(narrow), rng.permutation(count)
    ordered = sf.Sparse.from_scipy(x.to_scipy())
    yield "to_scipy, already canonical", ordered.to_scipy, {"SciPy": lambda: summed(ordered, False)}
    yield "to_scipy, unsorted", x.to_scipy, {"SciPy": lambda: summed(x, True)}
    yield "to_dense", narrow.to_dense, {"SciPy": narrow_matrix.toarray}
    yield "to_padded", x.to_padded, {"NumPy": lambda: numpy_padded(x)}
    yield "to_coo", x.to_coo, {"NumPy": lambda: numpy_coordinates(x)}
    yield "shuffle rows", lambda: x[chosen], {"SciPy": lambda: matrix[chosen]}
    yield "concatenate", lambda: sf.concatenate([x, x]), {"SciPy": lambda: scipy.sparse.vstack([matrix] * 2)}


def rows():
    rng = np.random.default_rng(0)
    for count in 250_000, 32:
        for work, ours, peers in cases(rng, count):
            yield compare(f"{work}, {count:,} rows", ours, peers, check=check, target=2)
    count = 2_000_000
    ids = sf.Sparse(
        np.arange(count + 1), rng.integers(0, 2**20, count), np.ones(count, np.float32), (count, 2**20)
    )
    matrix, chosen = as_csr(ids), rng.permutation(count)
    yield compare(
        "to_coo, one id a row", ids.to_coo, {"NumPy": lambda: numpy_coordinates(ids)}, check=check, target=2
    )
    yield compare(
        "to_padded, one id a row", ids.to_padded, {"NumPy": lambda: numpy_padded(ids)}, check=check, target=2
    )
    peers = {"SciPy": lambda: matrix[chosen]}
    yield compare("shuffle rows, one id a row", lambda: ids[chosen], peers, check=check, target=2)
    row = random_sparse(rng, 1, 4_000_000, 2**24)
    yield compare(
        "to_scipy, one huge row", row.to_scipy, {"SciPy": lambda: summed(row, True)}, check=check, target=2
    )
