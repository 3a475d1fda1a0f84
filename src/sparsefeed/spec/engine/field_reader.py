"""Cells read as the fields of a record, which have a type and a default, as in a `tf.train.Example`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.columns.cells.forms import Form, form_of
from sparsefeed.columns.cells.integers import Integers, read_ids
from sparsefeed.columns.cells.nesting import Block, kept_offsets, ranks
from sparsefeed.columns.cells.numbers import with_points
from sparsefeed.columns.cells.text import cell_spans
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.spec.engine.cell_reader import PADDING, Delimiter, Reader
from sparsefeed.spec.engine.markers import emptied, nan_places


class FieldReader(Reader):
    """With `dtype="int64"`, `007` is the token `7`. `if_empty` lists the items of a cell that has none.

    With `keep_padding`, an empty item of a list is a token.
    """

    def __init__(
        self,
        missing: Sequence[str],
        delimiter: Delimiter,
        strip: bool,
        dtype: str | None,
        if_empty: Sequence[str] | None,
        keep_padding: bool,
    ) -> None:
        if keep_padding and delimiter is not None:
            remedy = "leave out the " + option("delimiter")
            raise ValueError(option("keep_padding") + " is for cells that are lists; " + remedy)
        super().__init__(missing, delimiter, strip or dtype == "int64")
        self.is_plain &= if_empty is None and not keep_padding
        self.alike = self.alike and (self.alike, dtype, if_empty and tuple(if_empty), keep_padding)
        self.minds_lists = bool(missing and (if_empty or keep_padding))
        self.dtype = dtype
        self.if_empty = if_empty
        self.keep_padding = keep_padding

    def integers(self, block: Block, decimal: str) -> Integers:
        return super().integers(self._filled(block, decimal, as_integers=True), decimal)

    def tokens(self, block: Block, decimal: str = ".") -> tuple[Array, Spans]:
        if self.dtype == "int64":
            offsets, values = self.integers(block, decimal).with_offsets()
            return offsets, cell_spans(arrow_numbers(values), "a feature")
        block = self._filled(block, decimal)
        return self._given(block, decimal) if self.keep_padding else super().tokens(block)

    def _filled(self, block: Block, decimal: str, as_integers: bool = False) -> Block:
        if not self.if_empty:
            return block
        offsets, items = self._given(block, decimal, as_integers)
        are_empty = offsets[1:] == offsets[:-1]
        if not are_empty.any():
            return block
        count = len(self.if_empty)
        both = pa.concat_arrays([items.to_arrow(), cell_spans(list(self.if_empty), "if_empty").to_arrow()])
        fillers = np.tile(np.arange(items.size, len(both)), np.count_nonzero(are_empty))
        order = np.insert(np.arange(items.size), offsets[:-1][are_empty].repeat(count), fillers)
        offsets = offsets + count * ranks(are_empty)
        return pa.LargeListArray.from_arrays(arrow_numbers(offsets), both.take(arrow_numbers(order)))

    def _given(self, block: Block, decimal: str, as_integers: bool = False) -> tuple[Array, Spans]:
        """All items of the lists, empty where they are listed, and the single cells that hold something."""
        offsets, items = self._spelled(block, as_integers)
        items = items.trimmed() if self.strip else items
        if as_integers:
            items = emptied(items, nan_places(items))
        if self.missing and as_integers:
            values, bad = read_ids(with_points(items, decimal))
            values[bad] = 0
            listed = self.markers.listed(items, values, bad, decimal)
            items = emptied(items, listed[values[listed] != PADDING])  # TensorFlow drops it, unfilled
        elif self.missing:
            items = self.markers.blank(items)
        if offsets is None:
            return items.without_empty()
        if not isinstance(block, list):
            return offsets, items
        are_lists = [type(cell) is list or form_of(cell) is Form.LIST for cell in block]
        kept = np.repeat(are_lists, np.diff(offsets)) | (items.starts < items.ends)
        return kept_offsets(offsets, kept), items.take(kept)
