"""Cells as the items of a sequence, among which a missing one keeps its place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import is_plain_text, is_view, validity
from sparsefeed.arrow.building import arrow_texts
from sparsefeed.columns.cells.faults import faults_by_row, refusal
from sparsefeed.columns.cells.forms import UNORDERED, Form, form_of, type_form, type_forms
from sparsefeed.columns.cells.nesting import Block, cell_items, ranks
from sparsefeed.columns.cells.numbers import number_spans
from sparsefeed.columns.cells.text import cell_spans
from sparsefeed.columns.hashing import as_delimiters, split_items
from sparsefeed.errors import ParseError
from sparsefeed.kernels.text.items import split_in_place
from sparsefeed.kernels.text.spans import Spans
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
        self.delimiters = [delimiter] if isinstance(delimiter, str) else delimiter or ()
        self.is_printed = is_printed(self.delimiters)
        self.markers = Markers(missing, strip=False) if missing else None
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
        if offsets is None and self.at and _are_texts(items):  # the usual case needs no copy of the cells
            offsets, texts = self._unlisted(cell_spans(items, "a sequence")).without_empty()
            return self._split(offsets, texts)
        if offsets is None:
            held = self._hold_something(items)
            offsets, items = ranks(held), items if held.all() else take(items, np.flatnonzero(held))
        elif self.at:
            offsets, items = self._without_lone_blanks(offsets, items)
        with faults_by_row(offsets):
            if self.at and _are_texts(items):
                return self._split(offsets, cell_spans(items, "a sequence"))
            if self.at and isinstance(items, list) and type_forms(items) & _TEXTS:
                return self._split_among_others(offsets, items)
        return offsets, items

    def _without_lone_blanks(self, offsets: Array, items: Block) -> tuple[Array, Block]:
        """A list of one text is that text, since a `tf.train.Example` has no other way to hold one."""
        lone = offsets[:-1][np.diff(offsets) == 1]
        if isinstance(items, list):
            lone = lone[[form_of(items[place]) in _TEXTS for place in lone.tolist()]]
        else:
            lone = lone[validity(items)[lone]] if _are_texts(items) else lone[:0]
        blanks = lone[~self._hold_something(take(items, lone))] if len(lone) else lone
        if not len(blanks):
            return offsets, items
        kept = np.delete(np.arange(len(items)), blanks)
        return offsets - np.searchsorted(blanks, offsets), take(items, kept)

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
            texts = self._unlisted(number_spans(cells))
        except ParseError:  # a type that has no spelling, such as times
            return validity(cells)
        return texts.starts < texts.ends

    def _unlisted(self, texts: Spans) -> Spans:
        return self.markers.blank(texts) if self.markers else texts

    def _split(self, offsets: Array, texts: Spans) -> tuple[Array, pa.Array]:
        assert self.at is not None
        if self.is_printed:
            offsets, items = split_items(offsets, texts, self.at, strip=True)
            return offsets, items.to_arrow()
        inner, bounds, text = split_in_place(texts, self.at, self.size)
        return inner[offsets], arrow_texts(bounds, text, binary=True)

    def _split_among_others(self, offsets: Array, items: list) -> tuple[Array, list]:
        """Only text is split. Anything else stays as it is, in the place of a filler."""
        are_texts = np.array([form_of(item) in _TEXTS for item in items])
        filler = "x" if self.is_printed else None
        texts = [item if is_text else filler for item, is_text in zip(items, are_texts, strict=True)]
        inner, pieces = self._split(np.arange(len(items) + 1), cell_spans(texts, "a sequence"))
        split = pieces.to_pylist()
        for number in np.flatnonzero(~are_texts).tolist():
            split[inner[number]] = items[number]
        return inner[offsets], split


def is_printed(delimiters: Sequence[str]) -> bool:
    """In a list as a program prints it, brackets, commas and blanks meet with no item between them."""
    return any(set(pair) <= set(delimiters) for pair in ("[]", "()", "{}"))


def _are_texts(items: Block) -> bool:
    if isinstance(items, list):
        return type_forms(items) <= _TEXTS | {Form.MISSING}
    kind = items.type.value_type if isinstance(items, pa.DictionaryArray) else items.type
    return is_plain_text(kind) or is_view(kind)
