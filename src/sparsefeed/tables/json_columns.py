"""JSON Lines a column at a time, so that few values become Python objects."""

import json

import msgspec
import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.kernels.formats.json_parser import COMMA, Values, items, members
from sparsefeed.kernels.formats.json_values import (
    BOOLEAN,
    ESCAPED,
    FLOAT,
    INTEGER,
    LIST,
    NAN,
    NULL,
    STRING,
    WHOLE,
    string_texts,
)
from sparsefeed.kernels.numbers.number_parser import read_numbers
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.kernels.text.utf8 import is_utf8
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT64, INT64

_TEXT = STRING | ESCAPED


def json_columns(lines: Spans, names: list[str], *, typed: bool) -> dict[str, Cells] | None:
    """These fields of each line, or `None` if some line needs more care.

    A column of strings is an Arrow array. With `typed`, so is one of any other type, where NaN is null
    and integers among floats are floats.
    """
    if not lines.size or not is_utf8(lines.text, int(lines.starts[0]), int(lines.ends[-1])):
        return None
    if (found := members(lines, tuple(names))) is None:
        return None
    columns: dict[str, Cells] = {}
    for name, values in zip(names, found, strict=True):
        array = _array(values) if typed or not values.seen & ~(_TEXT | NULL) else None
        columns[name] = _objects(values) if array is None else pa.chunked_array([array])
    return columns


def _array(values: Values) -> pa.Array | None:
    """`None` unless there are values, and one type holds them all."""
    spans = values.spans
    kinds = values.kinds
    seen = values.seen & ~(NULL | NAN)
    if not seen:
        return None
    present = None if kinds.min() > NAN else kinds > NAN
    valid = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    if not seen & ~_TEXT:
        buffers = [valid, *map(pa.py_buffer, string_texts(spans))]
        return pa.Array.from_buffers(pa.string(), spans.size, buffers)
    if seen == BOOLEAN:
        truths = np.packbits(spans.ends - spans.starts == len("true"), bitorder="little")
        return pa.Array.from_buffers(pa.bool_(), spans.size, [valid, pa.py_buffer(truths)])
    if seen == LIST:
        offsets, inner = items(spans)
        if (child := _array(inner)) is None:
            return None
        buffers = [valid, pa.py_buffer(offsets)]
        return pa.Array.from_buffers(pa.list_(child.type), spans.size, buffers, children=[child])
    for allowed, dtype in (INTEGER | WHOLE, INT64), (INTEGER | FLOAT, FLOAT64):
        numbers = None if seen & ~allowed else _numbers(spans, present, dtype)
        if numbers is not None:
            buffers = [valid, pa.py_buffer(numbers)]
            return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), spans.size, buffers)
    return None


def _numbers(spans: Spans, present: Array | None, dtype: np.dtype) -> Array | None:
    rows = None if present is None else present.nonzero()[0]
    numbers, too_large = read_numbers(spans if rows is None else spans.take(rows), dtype)
    if len(too_large):
        return None
    if rows is None:
        return numbers
    spread = np.zeros(spans.size, dtype)
    spread[rows] = numbers
    return spread


def _objects(values: Values) -> list[object]:
    """All are decoded in one call, as the items of a JSON array."""
    rows = np.flatnonzero(values.kinds > NULL)
    given = values.spans.take(rows)
    _, offsets, data = given._replace(ends=given.ends + 1).to_arrow().buffers()
    text = np.frombuffer(data, np.uint8)
    text[np.frombuffer(offsets, np.int64)[1:] - 1] = COMMA
    array = b"".join([b"[", text[:-1].data, b"]"])
    try:
        cells = msgspec.json.decode(array)
    except msgspec.DecodeError:  # it takes no NaN or lone surrogate
        cells = json.loads(array)
    if len(cells) == values.spans.size:
        return cells
    spread = np.full(values.spans.size, None)
    spread[rows] = np.fromiter(cells, object, len(cells))
    return spread.tolist()
