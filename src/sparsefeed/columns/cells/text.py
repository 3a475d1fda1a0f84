"""A block of cells as spans of text."""

import contextlib

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import (
    arrow_offsets,
    has_offsets,
    is_plain_text,
    is_view,
    stored_bytes,
    stored_numbers,
)
from sparsefeed.arrow.validation import DAMAGED, intact, measured_views
from sparsefeed.columns.cells.faults import faults_by_row
from sparsefeed.columns.cells.forms import Cell, Form, arrow_bytes, arrow_integers, form_of, not_text
from sparsefeed.columns.cells.nesting import Block as Block
from sparsefeed.columns.cells.nesting import cell_items
from sparsefeed.errors import BadType, ParseError
from sparsefeed.kernels.fused import request
from sparsefeed.kernels.numbers.spelling import LONGEST, integer_spans
from sparsefeed.kernels.text.spans import MARGIN, MAX_SPAN_BYTES, Spans, from_offsets
from sparsefeed.kernels.text.string_views import inline_spans
from sparsefeed.kernels.text.tokenizer import split_lines
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import readonly

_PADDING = "\x01" * MARGIN  # neither a blank nor the byte that ends a cell


class TooMuchText(Exception):
    """A block has more text than spans can address, and must be halved."""


def cell_spans(block: Block, operation: str) -> Spans:
    """One span per cell, empty where it is missing, for an operation that takes no lists."""
    offsets, spans = item_spans(block)
    if offsets is not None:
        raise BadType(f"{operation} takes one text per cell, not a list; flatten the column first")
    return spans


def item_spans(block: Block, arrays: bool = True) -> tuple[Array | None, Spans]:
    """A span per cell or, where cells are lists, the offsets of each cell's items and a span per item."""
    if isinstance(block, list) and (spans := _uniform_spans(block)) is not None:
        return None, spans
    offsets, items = cell_items(block, arrays)
    if offsets is None:
        return None, _text_spans(arrow_bytes(items) if isinstance(items, list) else items)
    with faults_by_row(offsets):
        inner, spans = item_spans(items, arrays=False)
    return (offsets if inner is None else inner[offsets]), spans


def single_spans(cells: list[Cell]) -> Spans:
    """A span for each cell. A list among them is refused by its row."""
    return _uniform_spans(cells) or _text_spans(arrow_bytes(cells))


def _uniform_spans(cells: list[Cell]) -> Spans | None:
    """Quicker ways to what `text_of` gives, for cells that are all text or all integers."""
    if (spans := joined_spans(cells)) is not None:
        return spans
    array = arrow_integers(cells)
    if array is None and cells and form_of(cells[0]) in (Form.TEXT, Form.BYTES, Form.MISSING):
        with contextlib.suppress(pa.ArrowException, UnicodeError):  # told the type, Arrow judges each alone
            array = pa.array(cells, pa.large_binary(), from_pandas=True)
    return None if array is None else _text_spans(array)


def joined_spans(cells: list[Cell], only_strings: bool = False) -> Spans | None:
    """A span for each of the `joined` cells, unless one holds a NUL."""
    if (text := joined(cells, only_strings)) is None:
        return None
    spans = split_lines(np.frombuffer(text, np.uint8), 0, 0)
    return spans if spans.size == len(cells) else None


def joined(cells: list[Cell], only_strings: bool = False) -> bytes | None:
    """Python strings and integers between margins, each ended by a NUL: quicker than Arrow. Else `None`."""
    try:
        try:
            text = "\0".join(cells)
        except TypeError:
            if only_strings:
                return None
            if len(cells) <= request.MAX_CELLS:
                cells = [str(cell) if type(cell) is int else cell for cell in cells]
            elif next(cell for cell in cells if type(cell) is not str) is not None:
                return None  # for many integers, bytes or NaN, Arrow is the quicker
            text = "\0".join(["" if cell is None else cell for cell in cells])
        data = f"{_PADDING}{text}\0{_PADDING}".encode()
    except (TypeError, ValueError):
        return None
    if len(data) > MAX_SPAN_BYTES + 2 * MARGIN + 1:
        raise TooMuchText
    return data


def short_text(block: Block) -> bytes | None:
    """The `joined` cells of a list, if they are few enough for the kernels of a request."""
    try:
        data = joined(block) if type(block) is list and 0 < len(block) <= request.MAX_CELLS else None
    except TooMuchText:
        return None
    return data if data and len(data) <= request.MAX_BYTES else None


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
        are_null = intact(array).is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        if are_null.all():
            return _text_spans(pa.nulls(len(array)))
        row = int(are_null.argmin())
        raise ParseError(not_text(str(kind)), row=row, token=str(array[row].as_py()))

    offsets = arrow_offsets(array)
    if int(offsets[-1]) - int(offsets[0]) > MAX_SPAN_BYTES:
        raise TooMuchText
    spans = from_offsets(stored_bytes(array), offsets)
    if spans is None:
        raise ValueError(DAMAGED)
    return spans
