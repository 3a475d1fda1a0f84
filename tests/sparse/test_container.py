import math
import pickle

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from support import assert_same_bits, fenced, rows_of

import sparsefeed as sf
from sparsefeed.runtime import row_blocks as work
from sparsefeed.sparse.container import canonical

MERGES = {"sum": lambda old, new: old + new, "first": lambda old, new: old, "last": lambda old, new: new}


@pytest.fixture(params=["inline", "threaded"])
def blocks(request, monkeypatch):
    if request.param == "threaded":
        monkeypatch.setattr(work, "THREAD_BYTES", 16)


def random_sparse(seed, shape=(40, 30), dtype="float32", longest=40):
    """Unsorted rows, some empty, whose arrays end at an unreadable page."""
    rng = np.random.default_rng(seed)
    rows = math.prod(shape[:-1])
    offsets = np.append(0, np.cumsum(rng.integers(0, longest + 1, rows) * (rng.random(rows) < 0.8)))
    indices = rng.choice(rng.integers(0, shape[-1], 4 * longest), offsets[-1])
    values = dtype and rng.integers(0, 4, offsets[-1]).astype(dtype)
    x = sf.Sparse(offsets, indices, values, shape)
    for name in ("offsets", "indices", "values")[: 3 if dtype else 2]:
        setattr(x, name, fenced(getattr(x, name).tobytes()).view(getattr(x, name).dtype))
    return x


def merged_rows(x, duplicates):
    values = np.ones(x.nnz, np.float32) if x.values is None else x.values
    for begin, end in zip(x.offsets[:-1], x.offsets[1:], strict=True):
        row = {}
        for index, value in zip(x.indices[begin:end].tolist(), values[begin:end], strict=True):
            row[index] = MERGES[duplicates](row[index], value) if index in row else value
        yield sorted(row.items())


@pytest.mark.parametrize("duplicates", MERGES)
@pytest.mark.parametrize(
    ("width", "longest"), [(5, 3), (30, 40), (2**20, 300), (2**31 - 1, 900), (2**63 - 1, 400)]
)
@pytest.mark.parametrize("dtype", ["float32", None])
def test_to_scipy_is_canonical(duplicates, width, longest, dtype, blocks):
    x = random_sparse(longest, (25, width), dtype, longest)
    matrix = x.to_scipy(duplicates, threads=3)
    assert type(matrix) is scipy.sparse.csr_matrix and matrix.shape == x.shape and matrix.dtype == np.float32
    matrix.check_format()
    assert rows_of(sf.Sparse.from_scipy(matrix)) == list(merged_rows(x, duplicates))


@pytest.mark.parametrize("duplicates", MERGES)
@pytest.mark.parametrize("dtype", [None, "float16", "float64", "int64", "uint8", "bool", "complex128"])
def test_to_dense(duplicates, dtype, blocks):
    x = random_sparse(1, (7, 5, 30), dtype)
    expected = np.ones((35, 30), dtype or "float32")
    for number, row in enumerate(merged_rows(x, duplicates)):
        for index, value in row:
            expected[number, index] = value
    assert_same_bits(x.to_dense(duplicates, fill=1, threads=3), expected.reshape(x.shape))


@pytest.mark.parametrize("duplicates", MERGES)
def test_rows_of_thousands_of_entries(duplicates):
    x = random_sparse(14, (6, 700), longest=6000)
    x.values *= -1  # so that some sums are -0.0
    expected = np.zeros(x.shape, np.float32)
    for number, row in enumerate(merged_rows(x, duplicates)):
        expected[number, [index for index, _ in row]] = [value for _, value in row]
    assert_same_bits(x.to_dense(duplicates), expected)
    assert x.to_id_coo()[0].tolist() == [
        [r, at] for r, row in enumerate(rows_of(x)) for at in range(len(row))
    ]


@pytest.mark.parametrize("values", [None, [0.5, 2.0, 3.0]])
def test_single_ids(values):
    x = sf.Sparse([0, 1, 2, 3], [7, 8, 9], values, (3, 10))
    ids, weights = x.to_padded()
    assert ids.tolist() == [[7], [8], [9]] and weights.ravel().tolist() == (values or [1, 1, 1])
    assert not np.shares_memory(ids, x.indices) and not np.shares_memory(weights, x.values)
    assert rows_of(x[[2, 0, 2]]) == [rows_of(x)[row] for row in (2, 0, 2)]


@pytest.mark.parametrize("side", ["left", "right"])
def test_rows_of_one_id_or_none(side, blocks):
    x = random_sparse(5, (700, 9), longest=1)
    rows = np.flatnonzero(np.diff(x.offsets))
    assert x.to_coo(threads=3)[0].tolist() == np.column_stack([rows, x.indices]).tolist()
    assert x.to_id_coo(threads=3)[0].tolist() == [[row, 0] for row in rows]
    ids, weights = x.to_padded(pad=-1, side=side, threads=3)
    padded = list(zip(ids.ravel().tolist(), weights.ravel().tolist(), strict=True))
    assert padded == [row[0] if row else (-1, 0) for row in rows_of(x)]


def test_any_one_disorder_is_noticed(blocks):
    x = canonical(random_sparse(2, (300, 50), longest=4))
    assert np.shares_memory(x[5:9].to_scipy().data, x.values)
    assert np.shares_memory(x.to_scipy("error").indices, x.indices)
    for entry in sorted(set(range(x.nnz)) - set(x.offsets.tolist())):
        indices = x.indices.copy()
        indices[entry] = indices[entry - 1]
        with pytest.raises(
            ValueError, match=f"row {x.offsets.searchsorted(entry) - 1} has index {indices[entry]} "
        ):
            sf.Sparse(x.offsets, indices, x.values, x.shape).to_scipy("error")


def test_scipy_matrices_work_and_are_independent():
    a, b = random_sparse(3), random_sparse(4, (30, 9))
    product = a.to_scipy() @ pickle.loads(pickle.dumps(b.to_scipy()))
    assert_same_bits(product.toarray(), a.to_dense() @ b.to_dense())


def test_pickles_name_the_public_class():
    stored = pickle.dumps(sf.Sparse([0, 1], [2], None, (1, 4)), protocol=0)
    assert stored.startswith(b"csparsefeed\nSparse\n")
    for pickled in stored, stored.replace(b"csparsefeed\n", b"csparsefeed.sparse.container\n"):
        assert rows_of(pickle.loads(pickled)) == [[2]]


def test_zeros_stay_with_their_sign():
    x = sf.Sparse([0, 4], [2, 0, 1, 1], [-0.0, 0.0, 1.0, -1.0], (1, 4))
    assert_same_bits(x.to_scipy().data, np.array([0.0, 0.0, -0.0]))
    assert_same_bits(x.to_dense(fill=7), np.array([[0.0, 0.0, -0.0, 7]]))


@pytest.mark.parametrize("dtype", ["int64", "uint8"])
def test_integer_sums_do_not_wrap(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert sf.Sparse([0, 2], [1, 1], np.array([high - 1, 1], dtype), (1, 2)).to_dense()[0, 1] == high
    for pair in [high, 1], [low, -1] if low else [high, high]:
        with pytest.raises(ValueError, match=f"row 1: the sum at index 1 overflows {dtype}"):
            sf.Sparse([0, 0, 2], [1, 1], np.array(pair, dtype), (2, 2)).to_dense()


def test_counts_go_past_float32s_last_odd_number():
    count = 2**24 + 2
    assert sf.Sparse([0, count], np.zeros(count, np.int32), None, (1, 1)).to_dense().item() == count


@pytest.mark.parametrize("shape", [(9,), (20, 9), (4, 3, 2, 9), (0, 9), (3, 0, 9), (6, 2**63 - 1)])
def test_coordinates(shape, blocks):
    x = random_sparse(5, shape)
    coordinates, values, dense_shape = x.to_coo()
    entries = [
        (place, at, i)
        for place, row in zip(np.ndindex(shape[:-1]), rows_of(x), strict=True)
        for at, (i, _) in enumerate(row)
    ]
    assert coordinates.dtype == np.int64 and tuple(dense_shape) == shape
    assert coordinates.tolist() == [[*place, index] for place, _, index in entries]
    assert rows_of(sf.Sparse.from_coo(coordinates, values, dense_shape)) == rows_of(x)
    order = np.argsort([at for _, at, _ in entries], kind="stable")
    assert rows_of(sf.Sparse.from_coo(coordinates[order], values[order], shape)) == rows_of(x)
    coordinates, ids, dense_shape = x.to_id_coo()
    assert coordinates.tolist() == [[*place, at] for place, at, _ in entries]
    assert_same_bits(ids, x.indices.astype(np.int64))
    assert tuple(dense_shape) == (*shape[:-1], np.diff(x.offsets).max(initial=0))


@pytest.mark.parametrize("length", [None, 0, 1, 17, 70])
@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("dtype", "pad"), [(None, -1), ("float64", 2**40)])
def test_to_padded(length, keep, side, dtype, pad, blocks):
    x = random_sparse(6, dtype=dtype)
    ids, weights = x.to_padded(length, pad=pad, keep=keep, side=side)
    length = np.diff(x.offsets).max() if length is None else length
    assert ids.shape == weights.shape == (len(x), length) and weights.dtype == (dtype or "float32")
    for number, row in enumerate(rows_of(x.astype(weights.dtype))):
        row = row[:length] if keep == "first" else row[::-1][:length][::-1]
        padding = [(pad, 0)] * (length - len(row))
        assert list(zip(ids[number], weights[number], strict=True)) == (
            padding + row if side == "left" else row + padding
        )


@pytest.mark.parametrize("shape", [(12,), (12, 9), (12, 3, 9)])
@pytest.mark.parametrize(
    "key",
    [
        np.s_[2:7],
        np.s_[7:2],
        np.s_[-3:99],
        np.s_[::-2],
        [],
        [11, -12, 3, 3],
        np.uint8([4, 1]),
        np.arange(12) % 3 > 0,
    ],
)
def test_indexing_is_numpys(shape, key, blocks):
    x = random_sparse(7, shape)
    assert_same_bits(x[key].to_dense(), x.to_dense()[key])
    assert_same_bits(
        sf.concatenate([x[key], x, x[:0], x]).to_dense(),
        np.concatenate([x.to_dense()[key], *[x.to_dense()] * 2]),
    )
    assert x[key].offsets.dtype == x[key].indices.dtype == np.int32


def test_single_rows_and_bad_keys():
    x = random_sparse(8)
    assert [rows_of(row)[0] for row in x] == rows_of(x[:, ...])
    for key in 40, -41, [0, 40], [-41], np.uint64([2**64 - 1]), [0.5], [[0]], (0, 1), [True], "a", None:
        with pytest.raises(IndexError):
            x[key]


def test_concatenate_promotes_and_refuses():
    ids, numbers = sf.Sparse([0, 1], [2], None, (1, 4)), sf.Sparse([0, 1], [1], [0.5], (1, 4))
    assert rows_of(sf.concatenate(iter([ids, numbers]))) == [[(2, 1.0)], [(1, 0.5)]]
    assert sf.concatenate([ids, ids]).values is None
    with pytest.raises(ValueError, match="first axis"):
        sf.concatenate([ids, sf.Sparse([0, 0], [], None, (1, 5))])
    with pytest.raises(TypeError, match="text"):
        sf.concatenate([ids, sf.Sparse([0, 1], [1], ["a"], (1, 4))])


def test_text_values():
    x = sf.Sparse.from_coo([[1, 2], [0, 1], [1, 2], [1, 0]], ["b", "a\0", "c", "é"], (2, 3))
    assert isinstance(x.values, pa.Array)
    assert x.to_dense("last").tolist() == [["", "a\0", ""], ["é", "", "c"]]
    assert rows_of(canonical(x, "first")) == [[(1, "a\0")], [(0, "é"), (2, "b")]]
    assert rows_of(sf.concatenate([x[1:], x[[0]]])) == rows_of(pickle.loads(pickle.dumps(x)))[::-1]
    assert x.to_arrow().to_pylist()[1] == {"indices": [2, 2, 0], "values": ["b", "c", "é"]}
    with pytest.raises(ValueError, match="more than once"):
        x.to_dense()
    with pytest.raises(TypeError, match="text"):
        x.to_scipy()


@pytest.mark.parametrize(("kind", "dtype"), [(pa.string(), np.int32), (pa.large_binary(), np.int64)])
def test_a_few_rows_of_text_are_checked(kind, dtype):
    bounds = np.arange(102, dtype=dtype)
    texts = pa.Array.from_buffers(kind, 101, [None, pa.py_buffer(bounds), pa.py_buffer(bytes(range(101)))])[
        1:
    ]
    x = sf.Sparse(np.arange(101), np.zeros(100, int), texts, (100, 1))
    assert x[[70, 3]].values.to_pylist() == texts.take([70, 3]).to_pylist()
    bounds[50] = 10**9
    for row in 48, 49:
        with pytest.raises(ValueError):
            x[[row]]


@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_to_arrow(dtype):
    x = random_sparse(9, (9, 2**40), dtype)[2:]
    x.to_arrow().validate(full=True)
    assert [list(zip(*row.values(), strict=True)) for row in x.to_arrow().to_pylist()] == rows_of(x)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_from_scipy(layout):
    dense = random_sparse(10, (8, 6)).to_dense()
    assert_same_bits(sf.Sparse.from_scipy(scipy.sparse.csr_array(dense).asformat(layout)).to_dense(), dense)


def test_from_scipy_drops_nothing():
    matrix = scipy.sparse.coo_matrix(([1.0, 0.0, 2.0], ([1, 0, 1], [2, 1, 2])))
    assert rows_of(sf.Sparse.from_scipy(matrix)) == [[(1, 0.0)], [(2, 1.0), (2, 2.0)]]


def test_ids():
    x = sf.Sparse([0, 1, 3], [0, 0, 1], [4, 0, 9], (2, 2))
    assert rows_of(x.as_ids(10)) == [[4], [0, 9]] and x.as_ids(2**63 - 1).offsets.dtype == np.int64
    with pytest.raises(sf.ParseError) as caught:
        x.as_ids(9)
    assert (caught.value.row, caught.value.token) == (1, "9")
    for call in x.to_padded, x.to_id_coo:
        with pytest.raises(TypeError, match=r"as_ids.*astype"):
            call()


def test_huge_output_is_refused():
    with pytest.raises(ValueError, match="max_bytes"):
        sf.Sparse([0, 0], [], None, (1, 2**63 - 1)).to_dense()
    with pytest.raises(ValueError, match="max_bytes"):
        random_sparse(11).to_padded(2**40)
    with pytest.raises(ValueError, match="offsets"):
        sf.Sparse.from_coo([], [], (2**40, 2**40, 3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [4], None, (1, 4)), "row 0 has index 4"),
        (([0, 0, 1], [-1], None, (2, 4)), "row 1 has index -1"),
        (([0, 1], [2**32], None, (1, 4)), "has index 4294967296"),
        (([0, 2**32 + 1, 1], [0], None, (2, 4)), "row 1 runs"),
        (([1, 1], [0], None, (1, 4)), "from 0"),
        (([0, 1], [0], None, (2, 4)), "needs 3 offsets"),
        (([0, 1], [0], [1, 2], (1, 4)), "2 values"),
        (([0, 1], [0.5], None, (1, 4)), "must be integers"),
        (([0, 1], [0], pa.array([None], pa.int8()), (1, 4)), "null"),
        (([0, 0], [], None, ()), "one axis"),
    ],
)
def test_constructor_checks(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sf.Sparse(*arguments)


@pytest.mark.parametrize("place", [[2, 0], [0, 4], [-1, 0], [0, -1]])
def test_from_coo_checks(place):
    with pytest.raises(ValueError, match="entry 1 is at"):
        sf.Sparse.from_coo([[0, 0], place], None, (2, 4))


DAMAGE = {
    "high index": lambda x: x.indices.put(50, 2**31 - 1),
    "negative index": lambda x: x.indices.put(-1, -(2**31)),
    "high offset": lambda x: x.offsets.put(20, 2**31 - 1),
    "negative offset": lambda x: x.offsets.put(20, -(2**31)),
    "last offset": lambda x: x.offsets.put(-1, 10**6),
    "short values": lambda x: setattr(x, "values", x.values[-3:]),
    "short indices": lambda x: setattr(x, "indices", x.indices[-3:]),
    "more rows": lambda x: setattr(x, "shape", (10**6, 30)),
    "narrower": lambda x: setattr(x, "shape", (40, 1)),
    "negative sizes": lambda x: setattr(x, "shape", (-40, -1, 30)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_later_changes_are_noticed(damage, blocks):
    x = random_sparse(12)
    DAMAGE[damage](x)
    calls = x.to_scipy, x.to_dense, x.to_coo, x.to_id_coo, x.to_padded, x.to_arrow
    for call in (
        *calls,
        lambda: x[np.arange(40)].to_dense(),
        lambda: sf.concatenate([x[:20], x[20:]]).to_dense(),
    ):
        with pytest.raises(ValueError):
            call()


def test_harmless_changes_work():
    x = random_sparse(13)
    expected = x.to_dense()
    x.offsets, x.indices, x.shape = x.offsets.tolist(), np.repeat(x.indices, 2).astype(">u2")[::2], [40, 30]
    assert_same_bits(x.to_dense(), expected)


@pytest.mark.parametrize("cells", [[[4, -1]], [["a", ""]]])
def test_a_batch_of_nothing_but_nulls_has_no_say_in_the_type(cells):
    nothing, x = sf.from_dense([[None, None]]), sf.from_dense(cells)
    assert nothing.as_ids(10).nnz == 0
    assert repr(sf.concatenate([nothing, x]).values.tolist()) == repr(cells[0][:1])


@pytest.mark.parametrize("offset_type", ["int32", "int64"])
@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_damage_in_any_bits_of_any_type_is_refused(offset_type, index_type):
    rng = np.random.default_rng(0)
    uses = [
        sf.Sparse.to_dense,
        sf.Sparse.to_coo,
        sf.Sparse.to_scipy,
        sf.Sparse.to_padded,
        sf.Sparse.to_id_coo,
    ]
    for _ in range(150):
        offsets = np.append(0, rng.integers(0, 3, 600).cumsum()).astype(offset_type)
        indices = rng.integers(0, 9, offsets[-1]).astype(index_type)
        x = sf.Sparse(offsets.copy(), indices.copy(), None, (600, 9))
        x.offsets, x.indices = offsets, indices
        array = [offsets, indices][rng.integers(2)]
        first, top = rng.choice([0, 1, 511, 512, rng.integers(500)]), 8 * array.itemsize - 1
        array[first : first + rng.integers(1, 3)] += rng.choice([-1, 1]) << rng.integers(top - 20, top)
        with pytest.raises(ValueError):
            sf.Sparse(offsets, indices, None, (600, 9))
        for use in uses:
            with pytest.raises(ValueError):
                use(x)
