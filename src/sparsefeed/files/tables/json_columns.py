"""JSON Lines a column at a time, so that plain strings never become Python objects."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from sparsefeed.columns.blocks import Cells
from sparsefeed.columns.text import cell_spans
from sparsefeed.kernels.compile import Array
from sparsefeed.kernels.hashes import fingerprints
from sparsefeed.kernels.members import COMMA, split_members
from sparsefeed.kernels.memory import INT32, empty, taken
from sparsefeed.kernels.spans import Spans
from sparsefeed.kernels.token_table import TokenTable


def json_columns(lines: Spans, names: list[str]) -> dict[str, Cells] | None:
    """These fields of each line, or `None` if some line needs more care."""
    members = split_members(lines)
    if members is None:
        return None
    known, listed = TokenTable(), cell_spans(names, "names")
    known.add(listed, fingerprints(listed))
    fields = known.find(members.names, fingerprints(members.names), INT32, len(names))
    grid = empty((len(names) + 1) * lines.size, INT32).reshape(-1, lines.size)  # the last row takes the rest
    grid.fill(-1)
    grid.ravel()[fields * np.int64(lines.size) + members.lines] = np.arange(len(fields), dtype=INT32)
    is_other = fields == len(names)
    if np.count_nonzero(grid[:-1] >= 0) + np.count_nonzero(is_other) < len(fields):  # a name comes twice
        return None
    try:
        _decoded(members.values.take(np.flatnonzero(is_other & (members.is_plain == 0))), msgspec.Raw)
        return {
            name: _column(members.values, members.is_plain, own)
            for name, own in zip(names, grid[:-1], strict=True)
        }
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def _column(values: Spans, is_plain: Array, numbers: Array) -> Cells:
    """The values with these numbers. -1 stands for a line without one."""
    present = numbers >= 0
    given = numbers if present.all() else numbers[present]
    own = Spans(values.text, taken(values.starts, given), taken(values.ends, given))
    plain = taken(is_plain, given) != 0
    if plain.any() and all(cell is None for cell in _decoded(own.take(np.flatnonzero(~plain)))):
        starts, ends = own.starts + 1, own.ends - 1
        if np.count_nonzero(plain) < len(numbers):
            present[present.nonzero()] = plain
            bounds = np.zeros((2, len(numbers)), INT32)
            bounds[:, present] = starts[plain], ends[plain]
            starts, ends = bounds
        valid, offsets, data = Spans(values.text, starts, ends).to_arrow(present).buffers()
        narrow = pa.py_buffer(np.frombuffer(offsets, np.int64).astype(INT32))
        strings = pa.Array.from_buffers(pa.string(), len(numbers), [valid, narrow, data])
        strings.validate(full=True)
        return pa.chunked_array([strings])
    cells = _decoded(own)
    if len(cells) == len(numbers):
        return cells
    following = iter(cells)
    return [next(following) if there else None for there in present.tolist()]


def _decoded(values: Spans, kind: Any = Any) -> list[Any]:
    """All in one call, as the items of a JSON array."""
    if not values.size:
        return []
    _, offsets, data = values._replace(ends=values.ends + 1).to_arrow().buffers()
    text = np.frombuffer(data, np.uint8)
    text[np.frombuffer(offsets, np.int64)[1:] - 1] = COMMA
    items = msgspec.json.decode(b"".join([b"[", text[:-1].data, b"]"]), type=list[kind])
    if len(items) != values.size:
        raise ValueError("a value is blank")
    return items
