"""Cells read as the fields of a record, which have a type and a default, as in a `tf.train.Example`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import as_texts, check_choice, check_flag
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.columns.cells.containers import LISTS, is_missing
from sparsefeed.columns.cells.integers import Integers
from sparsefeed.columns.cells.text import Block, cell_spans
from sparsefeed.columns.hashing import Delimiter
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array
from sparsefeed.spec.engine.cell_reader import Reader, text_items


def field_options(dtype: Any, if_empty: Any, keep_padding: Any) -> dict[str, Any]:
    """The options of a `FieldReader`, checked. One value stands for a list of it."""
    is_single = isinstance(if_empty, str) or not np.iterable(if_empty)
    return {
        "dtype": check_choice("dtype", dtype, ("text", "int64")),
        "if_empty": None if if_empty is None else as_texts("if_empty", [if_empty] if is_single else if_empty),
        "keep_padding": check_flag("keep_padding", keep_padding),
    }


def reader_for(missing: Sequence[str], delimiter: Delimiter, strip: bool, **options: Any) -> Reader:
    """The plain reader, unless the options ask for more."""
    if options == field_options("text", None, False):
        return Reader(missing, delimiter, strip)
    return FieldReader(missing, delimiter, strip or options["dtype"] == "int64", **options)


class FieldReader(Reader):
    """With `dtype="int64"`, `007` is the token `7`. `if_empty` lists the items of a cell that has none.

    With `keep_padding`, an empty item of a list is a token.
    """

    def __init__(
        self,
        missing: Sequence[str],
        delimiter: Delimiter,
        strip: bool,
        dtype: str,
        if_empty: Sequence[str] | None,
        keep_padding: bool,
    ) -> None:
        super().__init__(missing, delimiter, strip)
        self.is_plain, self.plain = False, Reader(missing, delimiter, strip)
        self.dtype, self.if_empty, self.keep_padding = dtype, if_empty, keep_padding
        if keep_padding and delimiter is not None:
            raise ValueError("keep_padding is for cells that are lists; leave out the delimiter")

    def integers(self, block: Block) -> Integers:
        return self.plain.integers(self._filled(block))

    def tokens(self, block: Block) -> tuple[Array, Spans]:
        if self.dtype == "int64":
            offsets, values = self.integers(block).with_offsets()
            return offsets, cell_spans(arrow_numbers(values), "a feature")
        if not self.keep_padding:
            return self.plain.tokens(self._filled(block))
        offsets, items = self._items(self._filled(block))
        if not self.missing:
            return offsets, items
        kept = Integers(offsets, np.arange(items.size)).where(self.markers.positions(items) < 0)
        return kept.with_offsets()[0], items.take(kept.values)

    def _filled(self, block: Block) -> Block:
        if not self.if_empty:
            return block
        offsets, items = self._items(block)
        empty, count = offsets[1:] == offsets[:-1], len(self.if_empty)
        if not empty.any():
            return block
        both = pa.concat_arrays([items.to_arrow(), cell_spans(list(self.if_empty), "if_empty").to_arrow()])
        fillers = np.tile(np.arange(items.size, len(both)), np.count_nonzero(empty))
        order = np.insert(np.arange(items.size), offsets[:-1][empty].repeat(count), fillers)
        offsets = offsets + count * np.append(0, np.cumsum(empty))
        return pa.LargeListArray.from_arrays(arrow_numbers(offsets), both.take(arrow_numbers(order)))

    def _items(self, block: Block) -> tuple[Array, Spans]:
        """All items of the lists, and the single cells that hold something."""
        if isinstance(block, list) and not set(map(type, block)).isdisjoint(LISTS):
            block = [[] if self._is_blank(cell) else cell for cell in block]  # or it would be an empty item
        offsets, items = text_items(block)
        items = items.trimmed() if self.strip else items
        return items.without_empty() if offsets is None else (offsets, items)

    def _is_blank(self, cell: Any) -> bool:
        if isinstance(cell, str | bytes):
            return not (cell.strip() if self.strip and cell.isascii() else cell)
        return is_missing(cell)
