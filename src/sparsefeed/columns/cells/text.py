"""A block of cells as spans of text."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import (
    arrow_offsets,
    has_offsets,
    is_list,
    is_plain_text,
    is_view,
    stored_numbers,
)
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.arrow.unwrapping import list_items, plain
from sparsefeed.arrow.validation import DAMAGED, intact, measured_views
from sparsefeed.columns.cells.containers import from_objects, not_text, objects_as_text
from sparsefeed.columns.cells.number_lists import uniform_numbers
from sparsefeed.errors import BadType, ParseError
from sparsefeed.kernels.fused import request as short
from sparsefeed.kernels.numbers.spelling import LONGEST, integer_spans
from sparsefeed.kernels.text.spans import MARGIN, MAX_SPAN_BYTES, Spans, from_offsets
from sparsefeed.kernels.text.string_views import inline_spans
from sparsefeed.kernels.text.tokenizer import split_lines
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import readonly
from sparsefeed.sparse.checks import row_of

Block: TypeAlias = list[Any] | pa.Array

_PADDING = "\x01" * MARGIN  # neither a blank nor the byte that ends a cell


class TooMuchText(Exception):
    """A block has more text than spans can address, and must be halved."""


def cell_spans(block: Block, operation: str) -> Spans:
    """One span per cell, empty where it is missing, for an operation that takes no lists."""
    offsets, spans = item_spans(block)
    if offsets is not None:
        raise BadType(f"{operation} takes one text per cell, not a list; flatten the column first")
    return spans


def item_spans(block: Block) -> tuple[Array | None, Spans]:
    """A span per cell or, where cells are lists, the offsets of each cell's items and a span per item."""
    if isinstance(block, list):
        if block and type(block[0]) is int and (integers := uniform_numbers(block)) is not None:
            return item_spans(arrow_numbers(integers))
        if (spans := joined_spans(block)) is not None:
            return None, spans
        try:
            return item_spans(_one_array(from_objects(block)))
        except ParseError:  # one float makes Arrow call them all floats, so look at the cells themselves
            return item_spans(_one_array(objects_as_text(block)))
    array = plain(block)
    if not is_list(array.type):
        return None, _text_spans(array)
    offsets, items = list_items(array)
    try:
        inner, spans = item_spans(items)
    except ParseError as error:
        error.row = row_of(offsets, error.row or 0)
        raise
    return offsets if inner is None else inner[offsets], spans


def joined_spans(cells: list[Any], only_strings: bool = False) -> Spans | None:
    """A span for each of the `joined` cells, unless one holds a NUL."""
    if (text := joined(cells, only_strings)) is None:
        return None
    spans = split_lines(np.frombuffer(text, np.uint8), 0, 0)
    return spans if spans.size == len(cells) else None


def joined(cells: list[Any], only_strings: bool = False) -> bytes | None:
    """Python strings and integers between margins, each ended by a NUL: quicker than Arrow. Else `None`."""
    try:
        try:
            text = "\0".join(cells)
        except TypeError:
            if only_strings:
                return None
            if len(cells) > short.MAX_CELLS and next(c for c in cells if type(c) is not str) is not None:
                return None  # for many integers, bytes or NaN, Arrow is the quicker
            text = "\0".join(
                ["" if cell is None else str(cell) if type(cell) is int else cell for cell in cells]
            )
        data = f"{_PADDING}{text}\0{_PADDING}".encode()
    except (TypeError, ValueError):
        return None
    if len(data) > MAX_SPAN_BYTES + 2 * MARGIN + 1:
        raise TooMuchText
    return data


def short_text(block: Block) -> bytes | None:
    """The `joined` cells of a list, if they are few enough for `kernels.short`."""
    try:
        data = joined(block) if type(block) is list and 0 < len(block) <= short.MAX_CELLS else None
    except TooMuchText:
        return None
    return data if data and len(data) <= short.MAX_BYTES else None


def text_bytes(array: pa.Array) -> int:
    """About how much text the array holds."""
    kind = array.type
    if not len(array):
        return 0
    if has_offsets(kind):
        bounds = arrow_offsets(array)
        count = max(0, int(bounds[-1]) - int(bounds[0]))
        return count if is_plain_text(kind) else count * (1 + _mean_text_bytes(array.values))
    if is_view(kind):
        lengths = np.frombuffer(array.buffers()[1], np.int32, 4 * len(array), 16 * array.offset)[::4]
        sample = lengths[:: len(array) // 1000 + 1]
        return len(array) * max(0, int(sample.sum())) // len(sample)
    return len(array) * (_mean_text_bytes(array.dictionary) if isinstance(array, pa.DictionaryArray) else 8)


def _mean_text_bytes(array: pa.Array) -> int:
    return text_bytes(array) // max(1, len(array))


def _text_spans(array: pa.Array) -> Spans:
    kind = array.type
    if array.null_count == len(array):
        nothing = np.full(len(array), MARGIN, np.int32)
        return Spans(readonly(np.ones(2 * MARGIN, np.uint8)), nothing, nothing)
    spans = None
    if is_view(kind) and 16 * len(array) <= MAX_SPAN_BYTES:
        spans = inline_spans(np.frombuffer(array.buffers()[1], np.uint8), array.offset, len(array))
    spans = spans or _stored_spans(array)
    return spans.only(array.buffers()[0], array.offset) if array.null_count else spans


def _stored_spans(array: pa.Array) -> Spans:
    kind = array.type
    if pa.types.is_integer(kind):
        if len(array) > MAX_SPAN_BYTES // LONGEST:
            raise TooMuchText
        return integer_spans(stored_numbers(array))
    if is_view(kind):
        views, size = measured_views(array)
        if size > MAX_SPAN_BYTES:
            raise TooMuchText
        return views.packed(size)
    if pa.types.is_decimal(kind) and kind.scale == 0:
        array = intact(array).cast(pa.large_string())
    elif pa.types.is_fixed_size_binary(kind):
        array = intact(array).cast(pa.large_binary())
    elif not is_plain_text(kind):
        row = int(intact(array).is_null(nan_is_null=True).to_numpy(zero_copy_only=False).argmin())
        if array[row:].is_null(nan_is_null=True)[0].as_py():
            return _text_spans(pa.nulls(len(array)))
        raise ParseError(not_text(kind), row=row, token=str(array[row].as_py()))

    offsets, data = arrow_offsets(array), np.frombuffer(array.buffers()[2] or b"", np.uint8)
    if int(offsets[-1]) - int(offsets[0]) > MAX_SPAN_BYTES:
        raise TooMuchText
    spans = from_offsets(data, offsets)
    if spans is None:
        raise ValueError(DAMAGED)
    return spans


def _one_array(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(array, pa.ChunkedArray):  # Arrow cuts text at 2 GiB
        raise TooMuchText
    return array
