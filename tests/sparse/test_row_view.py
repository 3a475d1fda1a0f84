import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import sparsefeed as sf
from sparsefeed.sparse.row_view.borrowing import may_borrow
from sparsefeed.sparse.row_view.lowering import ExamplesType


def batch(start=0, stop=None):
    """Columns of mixed types and strides."""
    dense = [np.float32([[1], [2], [3], [4]]), np.arange(8)[::-2], np.array([0.5, 0, 0, 1], ">f2")]
    prices = sf.Sparse([0, 3, 3, 4, 5], [3, 0, 3, 1, 3], [0.5, 0.0, 9.0, 2.0, -1.0], (4, 4))
    wide = sf.Sparse([0, 0, 1, 1, 1], [2**62], None, (4, 2**63 - 1))
    tags = sf.Sparse([0, 0, 3, 3, 4], [7, 2, 7, 1], None, (4, 8))
    counts = sf.Sparse([0, 1, 1, 1, 1], [0], [-(2**40)], (4, 1))
    return sf.Examples(dense, [prices, wide], [tags, counts], start, stop)


ROWS = [
    (0, [1, 7, 0.5], [0.5, 0.0, None], [[], [-(2**40)]]),
    (1, [2, 5, 0], [None, None, 1.0], [[7, 2, 7], []]),
    (2, [3, 3, 0], [None, None, None], [[], []]),
    (3, [4, 1, 1], [-1.0, None, None], [[1], []]),
]


def collect(examples):
    return [example for example in examples]  # noqa: C416 (a loop is what is tested)


def read(example, dense, floats, dimension, ints):
    return (
        example.dense(dense),
        example.sparse_float(floats, dimension),
        example.sparse_int(ints),
        example.sparse_float(0),
    )


def total(examples):
    result = 0.0
    for example in examples:
        price = example.sparse_float(column=0, dimension=3)
        result += example.index + example.dense(1) + example.sparse_int(0).sum()
        if price is not None:
            result += price
    return result


def divided(examples, k):
    return examples.split(k), len(examples)


COMPILED = {function: numba.njit(nogil=True)(function) for function in (collect, read, total, divided)}


@pytest.fixture(params=["python", "compiled"])
def run(request):
    return lambda function, *arguments: (COMPILED[function] if request.param == "compiled" else function)(
        *arguments
    )


@pytest.mark.parametrize(("start", "stop"), [(0, None), (1, 3), (2, 2), (4, None)])
def test_examples_outlive_the_loop_and_the_batch(run, start, stop):
    examples = run(collect, batch(start, stop))
    gc.collect()
    assert [example.index for example in examples] == [row[0] for row in ROWS[start:stop]]
    for example in examples:
        _, dense, floats, ints = ROWS[example.index]
        assert [run(read, example, column, 0, 0, 0)[0] for column in range(3)] == dense
        assert [run(read, example, 0, *place, 0)[1] for place in [(0, 3), (0, 0), (1, 2**62)]] == floats
        assert [run(read, example, 0, 0, 0, column)[2].tolist() for column in range(2)] == ints
        assert run(read, example, 0, 0, 0, 0)[3] == floats[1]
        assert type(run(read, example, 1, 0, 0, 0)[0]) is float


def test_a_rows_array_keeps_the_batch_alive_and_no_longer(run):
    ids = np.int32([5, 6])
    alive, x = weakref.ref(ids), sf.Sparse([0, 2], ids, None, (1, 9))
    row = run(read, run(collect, sf.Examples([[0.0]], [x], [x]))[0], 0, 0, 0, 0)[2]
    assert np.shares_memory(row, ids) and not row.flags.writeable
    del ids, x
    gc.collect()
    assert alive() is not None and row.tolist() == [5, 6]
    del row
    gc.collect()
    assert alive() is None


def returns_a_row(examples, _):
    for example in examples:
        row = example.sparse_int(0)[:]
    return row


def stores_a_row(examples, rows):
    for example in examples:
        rows.append(example.sparse_int(0))


def raises_a_row(examples, _):
    for example in examples:
        raise ValueError(example.sparse_int(0))


STASH = []


@numba.njit
def stash(row):
    with numba.objmode():
        STASH.append(row)


def stashes_a_row(examples, _):
    for example in examples:
        stash(example.sparse_int(0))


@pytest.mark.parametrize("function", [returns_a_row, stores_a_row, raises_a_row, stashes_a_row])
def test_no_way_out_of_a_compiled_loop_dangles(function):
    ids = np.int32([5, 6])
    alive, examples = weakref.ref(ids), sf.Examples(sparse_int=[sf.Sparse([0, 2], ids, None, (1, 9))])
    rows = numba.typed.List.empty_list(numba.types.Array(numba.int32, 1, "C", readonly=True))
    try:
        found = [numba.njit(function)(examples, rows if function is stores_a_row else 0)]
    except ValueError as error:
        found = list(error.args)
    del ids, examples
    gc.collect()
    assert alive() is not None
    assert [row.tolist() for row in (*found, *rows, *STASH) if row is not None] == [[5, 6]]
    STASH.clear()


def test_an_ordinary_loop_counts_no_references():
    @numba.njit
    def first_tag(example):
        return example.sparse_int(0)[0] if example.dense(0) == 2 else 0

    @numba.njit
    def rule(examples):
        out = np.zeros(len(examples))
        for example in examples:
            if example.dense(0) > 1:
                for tag in example.sparse_int(0):
                    out[example.index] += tag + first_tag(example)
        return out

    assert rule(batch()).tolist() == [0, 37, 0, 1]
    assert may_borrow(rule.overloads[rule.signatures[0]].fndesc, ExamplesType)


def test_split_across_threads(run):
    blocks, length = run(divided, batch(1), 5)
    assert length == 3 and [len(block) for block in blocks] == [1, 1, 1, 0, 0]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda block: run(total, block), blocks)) == [22, 5, 4, 0, 0]
    with pytest.raises(ValueError, match="k must"):
        run(divided, batch(), 0)


def test_bad_columns_and_dimensions(run):
    example = next(iter(batch()))
    for columns in (
        (3, 0, 0, 0),
        (-1, 0, 0, 0),
        (0, 2, 0, 0),
        (0, -1, 0, 0),
        (0, 0, 0, 2),
        (0, 0, 0, -(2**62)),
    ):
        with pytest.raises(IndexError, match="column of that number"):
            run(read, example, *columns)
    for dimension in -1, 4, 2**32 + 3:
        assert run(read, example, 0, 0, dimension, 0)[1] is None
    example.index = 4
    with pytest.raises((IndexError, ValueError)):
        run(read, example, 0, 0, 0, 0)


@pytest.mark.parametrize("offset", [2**31 - 1, -(2**31)])
def test_changed_offsets_stay_inside_the_arrays(offset):
    x = sf.Sparse([0, 1, 2], [5, 6], None, (2, 9))
    examples = sf.Examples([[0.0, 0.0]], [x], [x])
    x.offsets[1] = offset
    for example in examples:
        assert set(example.sparse_int(0).tolist()) <= {5, 6}
        with pytest.raises(ValueError, match="offsets"):
            COMPILED[read](example, 0, 0, 8, 0)


def test_bad_batches():
    one = sf.Sparse([0, 1], [0], [0.5], (1, 2))
    for arguments, message in [
        ({"dense": [[1, 2]], "sparse_float": [one]}, "as many rows"),
        ({}, "at least one column"),
        ({"dense": [[1]], "start": 2}, "start"),
        ({"dense": [[1]], "stop": 2}, "stop"),
        ({"dense": [[1]], "start": 1, "stop": 0}, "stop"),
        ({"dense": [[[1, 2]]]}, r"dense\[0\] must have shape"),
        ({"dense": np.zeros((2, 2))}, "list of columns"),
        ({"sparse_int": [one]}, "integers"),
        ({"sparse_float": [np.zeros(2)]}, "must be a Sparse"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            sf.Examples(**arguments)


def test_pickling(run):
    examples = batch(1)
    assert run(total, examples) == run(total, pickle.loads(pickle.dumps(examples))) == 31


def test_a_users_cache(tmp_path):
    script = tmp_path / "score.py"
    script.write_text(
        "import numba, sparsefeed as sf\n"
        "@numba.njit(cache=True)\n"
        "def score(examples):\n"
        "    return sum([example.dense(0) for example in examples])\n"
        "print(score(sf.Examples([[1.0, 2.0]])), len(score.stats.cache_hits))\n"
    )
    assert [subprocess.check_output([sys.executable, script]).split() for _ in range(2)] == [
        [b"3.0", b"0"],
        [b"3.0", b"1"],
    ]
