"""What several test files share."""

import contextlib
import ctypes
import json
import mmap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent


def public_file(name):
    """A file of the public collection beside the checkout. The test is skipped without it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip("the public data files are not beside this checkout")
    return path


def vectors(name, *ops):
    """The recorded cases of one file as pytest parameters, all or those of some operations."""
    cases = map(json.loads, (ROOT / "tests" / "vectors" / f"{name}.jsonl").read_text().splitlines())
    return [pytest.param(c, id=c.get("id") or c["name"]) for c in cases if not ops or c["op"] in ops]


def recorded_bytes(text):
    return bytes.fromhex(text["hex"]) if isinstance(text, dict) else text.encode()


def recorded_array(data, dtype):
    """Recorded items as a flat array. Strings become objects that hold bytes."""
    if dtype == "string":
        return np.array([recorded_bytes(text) for text in data], dtype=object)
    return np.array([(float if dtype.startswith("float") else int)(item) for item in data], dtype)


def recorded_tensor(tensor):
    return recorded_array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])


def assert_same_bits(actual, expected):
    """Equal in type, shape and value, with the sign of zero; any NaN equals any other."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    if expected.dtype.kind == "f":
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def assert_recorded_triple(triple, recorded):
    """Compare `(indices, values, dense_shape)` with a recorded sparse tensor."""
    indices, values, shape = triple
    assert list(shape) == [int(size) for size in recorded["dense_shape"]]
    assert indices.tolist() == [[int(i) for i in place] for place in recorded["indices"]]
    expected = recorded_array(recorded["values"], recorded["dtype"])
    if recorded["dtype"] == "string":
        assert [v.encode() if isinstance(v, str) else v for v in values.tolist()] == expected.tolist()
    else:
        assert_same_bits(values, expected)


def rows_of(x):
    """Each row of a `Sparse` as a list of ids, or of `(index, value)` if it has values."""
    entries = x.indices.tolist()
    if x.values is not None:
        entries = list(zip(entries, x.values.tolist(), strict=True))
    return [entries[start:stop] for start, stop in zip(x.offsets[:-1], x.offsets[1:], strict=True)]


def fenced(data, side="end"):
    """A copy of these bytes that ends, or starts, at an unreadable page."""
    page = mmap.PAGESIZE
    room = -(-len(data) // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in 0, page + room:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
    start = page + (room - len(data) if side == "end" else 0)
    copy = memory[start : start + len(data)]
    copy[:] = np.frombuffer(data, np.uint8)
    return copy


@contextlib.contextmanager
def block_bytes(size):
    """Cut columns and files into blocks of this size, so that small inputs cross many boundaries."""
    with pytest.MonkeyPatch.context() as patch:
        for module in "columns.cells.blocks", "io.lines", "libsvm.line_blocks", "libsvm.parsed_blocks":
            patch.setattr(f"sparsefeed.{module}.BLOCK_BYTES", size)
        yield
