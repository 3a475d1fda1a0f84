"""JSON Lines a column at a time, so that few values become Python objects."""

import functools
import json
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers, arrow_texts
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
    OTHER,
    STRING,
    WHOLE,
    string_texts,
)
from sparsefeed.kernels.numbers.number_parser import read_numbers
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.kernels.text.utf8 import is_utf8
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT64, INT32, INT64
from sparsefeed.tables.letter_case import in_other_case
from sparsefeed.tables.nested import field_of, steps

_TEXT = STRING | ESCAPED


def json_columns(
    lines: Spans, names: list[str], *, typed: bool, absent: Sequence[str] = ()
) -> dict[str, Cells] | None:
    """These fields of each line, or `None` if some line needs more care.

    So does one that has one of the `names`, or of those that are `absent`, only in another letter case.

    A column of strings is an Arrow array. With `typed`, so is one of any other type, where NaN is null
    and integers among floats are floats.
    """
    if not lines.size or not is_utf8(lines.text, int(lines.starts[0]), int(lines.ends[-1])):
        return None
    keys = _keys(names)
    if (found := members(lines, keys)) is None:
        return None
    fields, others = found
    if any(_has_only(lines, key, name) for name, key in in_other_case((*names, *absent), _decoded(others))):
        return None
    records = functools.cache(lambda: _decoded(lines))
    columns: dict[str, Cells] = {}
    for name, values in _leaves(dict(zip(keys, fields, strict=True)), names).items():
        if values is None:
            columns[name] = [field_of(record, name) for record in records()]
            continue
        array = _array(values) if typed or not values.seen & ~(_TEXT | NULL) else None
        columns[name] = _objects(values) if array is None else pa.chunked_array([array])
    return columns


def _keys(paths: Iterable[str]) -> tuple[str, ...]:
    """Those that may be the first step of one of the paths."""
    return tuple(dict.fromkeys(key for path in paths for key in (path, *dict(steps(path)))))


def _leaves(found: dict[str, Values], paths: list[str]) -> dict[str, Values | None]:
    """The values at each path, or `None` unless all rows that reach it go the same way through objects."""
    used = {key for key, values in found.items() if values.seen}
    leaves: dict[str, Values | None] = dict.fromkeys(paths)
    below: dict[str, dict[str, str]] = {}  # by key, the paths by what is left of them
    for path in paths:
        ways = [(key, rest) for key, rest in steps(path) if key in used]
        if not ways:
            leaves[path] = found[path]
        elif len(ways) == 1 and path not in used:
            key, rest = ways[0]
            below.setdefault(key, {})[rest] = path
    for key, rests in below.items():
        if (inner := _inner(found[key], _keys(rests))) is not None:
            leaves |= {rests[rest]: values for rest, values in _leaves(inner, list(rests)).items()}
    return leaves


def _inner(objects: Values, keys: tuple[str, ...]) -> dict[str, Values] | None:
    """The members of objects, among which some may be null or absent."""
    rows = np.flatnonzero(objects.kinds > NAN)
    if not len(rows):
        return dict.fromkeys(keys, objects)
    if objects.seen & ~(NULL | NAN | OTHER) or (found := members(objects.spans.take(rows), keys)) is None:
        return None
    inner = {}
    for key, values in zip(keys, found[0], strict=True):
        starts, ends, kinds = table = np.zeros((3, objects.spans.size), INT32)
        table[:, rows] = values.spans.starts, values.spans.ends, values.kinds
        inner[key] = Values(Spans(values.spans.text, starts, ends), kinds, values.seen)
    return inner


def _has_only(lines: Spans, key: str, name: str) -> bool:
    """Whether a line has the key without the name."""
    found = members(lines, (key, name))
    assert found is not None
    with_key, with_name = found[0]
    return bool(with_key.kinds[with_name.kinds == 0].any())


def _array(values: Values) -> pa.Array | None:
    """`None` unless there are values, and one type holds them all."""
    spans = values.spans
    kinds = values.kinds
    seen = values.seen & ~(NULL | NAN)
    if not seen:
        return None
    present = None if kinds.min() > NAN else kinds > NAN
    if not seen & ~_TEXT:
        return arrow_texts(*string_texts(spans), present)
    if seen == BOOLEAN:
        return arrow_numbers(spans.ends - spans.starts == len("true"), present)
    if seen == LIST:
        offsets, inner = items(spans)
        if (child := _array(inner)) is None:
            return None
        nulls = None if present is None else arrow_numbers(~present)
        return pa.ListArray.from_arrays(arrow_numbers(offsets), child, mask=nulls)
    for allowed, dtype in (INTEGER | WHOLE, INT64), (INTEGER | FLOAT, FLOAT64):
        numbers = None if seen & ~allowed else _numbers(spans, present, dtype)
        if numbers is not None:
            return arrow_numbers(numbers, present)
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
    rows = np.flatnonzero(values.kinds > NULL)
    cells = _decoded(values.spans.take(rows))
    if len(cells) == values.spans.size:
        return cells
    spread = np.full(values.spans.size, None)
    spread[rows] = np.fromiter(cells, object, len(cells))
    return spread.tolist()


def _decoded(values: Spans) -> list[object]:
    """All are decoded in one call, as the items of a JSON array."""
    if not values.size:
        return []
    _, offsets, data = values._replace(ends=values.ends + 1).to_arrow().buffers()
    text = np.frombuffer(data, np.uint8)
    text[np.frombuffer(offsets, np.int64)[1:] - 1] = COMMA
    array = b"".join([b"[", text[:-1].data, b"]"])
    try:
        return msgspec.json.decode(array)
    except msgspec.DecodeError:  # it takes no NaN or lone surrogate
        return json.loads(array)
