"""Cells as the items of a sequence, among which a missing one keeps its place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsefeed.arrow.buffers import is_plain_text, is_view, validity
from sparsefeed.arrow.building import arrow_texts
from sparsefeed.arrow.unwrapping import plain
from sparsefeed.columns.cells.faults import faults_by_row, refusal
from sparsefeed.columns.cells.forms import UNORDERED, Form, form_of, type_form, type_forms
from sparsefeed.columns.cells.nesting import Block, cell_items, ranks
from sparsefeed.columns.cells.numbers import number_spans
from sparsefeed.columns.cells.text import cell_spans
from sparsefeed.columns.hashing import as_delimiters
from sparsefeed.errors import ParseError
from sparsefeed.kernels.text.items import split_in_place
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.spec.engine.cell_reader import Delimiter
from sparsefeed.spec.engine.markers import Markers
from sparsefeed.spec.engine.rows import Rows, take

_TEXTS = {Form.TEXT, Form.BYTES}


class Items(NamedTuple):
    """Each item as a row of its own, and the offsets of each real row's items."""

    offsets: Array
    rows: Rows


class ItemReader:
    """A cell is a list, or stands for a list of itself. One that is missing or listed has no items."""

    def __init__(self, column: str, missing: Sequence[str], delimiter: Delimiter) -> None:
        self.column = column
        self.markers = Markers(missing, strip=False) if missing else None
        self.delimiters = [delimiter] if isinstance(delimiter, str) else delimiter or ()
        self.at = as_delimiters(delimiter)
        sizes = {len(one.encode()) for one in self.delimiters}
        if self.at and (len(sizes) != 1 or 0 in sizes):
            reason = f" must be a text that is not empty, or several of one length, got {delimiter!r}"
            raise ValueError(option("delimiter") + reason)
        self.size = max(sizes, default=0)

    def read(self, rows: Rows) -> Items:
        offsets, items = rows.read(self.column, self._items)
        decimal = "." if rows.decimal in self.delimiters else rows.decimal
        return Items(offsets, Rows({self.column: items}, len(items), decimal))

    def _items(self, block: Block) -> tuple[Array, Block]:
        offsets, items = cell_items(self._as_lists(block) if isinstance(block, list) else block)
        if offsets is None:
            held = self._hold_something(items)
            offsets, items = ranks(held), items if held.all() else take(items, np.flatnonzero(held))
        if self.at is None:
            return offsets, items
        with faults_by_row(offsets):
            inner, items = self._split(items)
        return offsets if inner is None else inner[offsets].astype(offsets.dtype), items

    def _as_lists(self, cells: list) -> list:
        """Where some cells are lists, the others must not pass for a list of one missing item."""
        types = set(map(type, cells))
        if types == {list} or Form.LIST not in map(type_form, types):
            return cells
        sets = [row for row, cell in enumerate(cells) if isinstance(cell, UNORDERED) and len(cell) > 1]
        if sets:
            raise refusal("a set has no order, so it is no sequence; make it a list", None, np.array(sets))
        singles = np.flatnonzero([form_of(cell) is not Form.LIST for cell in cells])
        cells = cells.copy()
        for row in singles[~self._hold_something(take(cells, singles))]:
            cells[row] = []
        return cells

    def _hold_something(self, cells: Block) -> Array:
        try:
            texts = number_spans(cells)
        except ParseError:  # a type that has no spelling, such as times
            return validity(cells)
        texts = self.markers.blank(texts) if self.markers else texts
        return texts.starts < texts.ends

    def _split(self, items: Block) -> tuple[Array | None, Block]:
        """Only text is split."""
        assert self.at is not None
        if isinstance(items, list):
            forms = type_forms(items)
            are_texts = forms <= _TEXTS | {Form.MISSING}
            if not are_texts and forms & _TEXTS:
                return cell_items(self._split_among_others(items), arrays=False)
        else:
            items = plain(items)
            are_texts = is_plain_text(items.type) or is_view(items.type)
        if not are_texts:
            return None, items
        offsets, bounds, text = split_in_place(cell_spans(items, "a sequence"), self.at, self.size)
        return offsets, arrow_texts(bounds, text, binary=True)

    def _split_among_others(self, items: list) -> list[list]:
        texts = [item if form_of(item) in _TEXTS else None for item in items]
        offsets, pieces = self._split(texts)
        assert offsets is not None and not isinstance(pieces, list)
        listed = pieces.to_pylist()
        spans = zip(items, texts, offsets, offsets[1:], strict=False)
        return [[item] if text is None else listed[start:end] for item, text, start, end in spans]
