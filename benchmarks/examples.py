"""`Examples` against a hand-written compiled loop, and in Python against slicing SciPy rows."""

import math

import numba
import numpy as np
from scipy.sparse import csr_matrix

import sparsefeed as sf
from benchmarks.harness import compare

ROWS, PYTHON_ROWS = 2_000_000, 5_000


def score(examples):
    total = 0.0
    for example in examples:
        total += example.dense(0)
        price = example.sparse_float(0, 3)
        if price is not None:
            total += price
        total += len(example.sparse_int(0))
    return total


@numba.njit
def sum_ids(examples):
    total = 0
    for example in examples:
        if example.dense(0) > 0.01:
            for tag in example.sparse_int(0):
                total += tag
    return total


@numba.njit
def score_by_hand(ages, offsets, indices, values, tag_offsets):
    total = 0.0
    for row in range(len(ages)):
        total += ages[row]
        for entry in range(np.uint32(offsets[row]), np.uint32(offsets[row + 1])):
            if indices[entry] == 3:
                total += values[entry]
                break
        total += tag_offsets[row + 1] - tag_offsets[row]
    return total


@numba.njit
def sum_ids_by_hand(ages, offsets, tags):
    total = 0
    for row in range(len(ages)):
        if ages[row] > 0.01:
            for entry in range(np.uint32(offsets[row]), np.uint32(offsets[row + 1])):
                total += tags[entry]
    return total


def score_with_scipy(ages, prices, tags):
    total = 0.0
    for row, age in enumerate(ages.tolist()):
        entries = prices[row]
        dimensions = entries.indices.tolist()
        total += age + (float(entries.data[dimensions.index(3)]) if 3 in dimensions else 0)
        total += len(tags[row].indices)
    return total


def check(ours, theirs):
    assert math.isclose(ours, theirs)


def rows():
    rng = np.random.default_rng(0)
    ages = rng.random(ROWS, np.float32)
    prices = sf.from_dense(rng.random((ROWS, 8), np.float32) * (rng.random((ROWS, 8), np.float32) < 0.4))
    tags = sf.from_dense(rng.integers(-1000, 1000, (ROWS, 8), np.int32).clip(-1)).as_ids(1000)
    examples, compiled = sf.Examples([ages], [prices], [tags]), numba.njit(score)
    arrays = ages, prices.offsets, prices.indices, prices.values, tags.offsets
    yield compare(
        "Examples compiled, three kinds of column",
        lambda: compiled(examples),
        {"a hand-written compiled loop": lambda: score_by_hand(*arrays)},
        check=check,
        target=0.8,
    )
    yield compare(
        "Examples compiled, a loop over each row's ids",
        lambda: sum_ids(examples),
        {"a hand-written compiled loop": lambda: sum_ids_by_hand(ages, tags.offsets, tags.indices)},
        check=check,
        target=0.8,
    )
    matrices = [csr_matrix((x.astype("f").values, x.indices, x.offsets), x.shape) for x in (prices, tags)]
    yield compare(
        "Examples in Python",
        lambda: score(sf.Examples([ages], [prices], [tags], stop=PYTHON_ROWS)),
        {"slicing SciPy rows": lambda: score_with_scipy(ages[:PYTHON_ROWS], *matrices)},
        check=check,
        target=10,
    )
