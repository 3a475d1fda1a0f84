"""A block of cells as integer ids, single or in lists, whether it holds integers or their text."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import stored_numbers, validity, value_type
from sparsefeed.columns.cells.faults import NUMBER, index_fault, number_fault, refusal
from sparsefeed.columns.cells.forms import arrow_integers, python_integers
from sparsefeed.columns.cells.nesting import Block, flattened, kept_offsets
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, INT64


class Integers(NamedTuple):
    offsets: Array | None  # `None` if each row has one
    values: Array  # int64

    def with_offsets(self) -> tuple[Array, Array]:
        if self.offsets is None:
            return np.arange(len(self.values) + 1, dtype=INT32), self.values
        return self.offsets, self.values

    def where(self, kept: Array) -> "Integers":
        return Integers(kept_offsets(self.offsets, kept), self.values[kept])


def stored_integers(block: Block, wrap: bool = False) -> Integers | None:
    """The integers of a block that needs no parsing, less nulls. `wrap` lets a uint64 stand for its bits."""
    if not isinstance(block, list):
        kind = value_type(block.type)
        if not pa.types.is_integer(kind) or (kind == pa.uint64() and not wrap):
            return None
    elif (integers := python_integers(block)) is not None:
        return Integers(None, integers.astype(INT64, copy=False))
    offsets, items = flattened(block)
    array = arrow_integers(items) if isinstance(items, list) else items
    if array is None:
        return None
    found = Integers(offsets, stored_numbers(array).astype(INT64, copy=False))
    return found.where(validity(array)) if array.null_count else found


def refuse_ids(tokens: Spans, bad: Array, offsets: Array) -> None:
    """Raise for the `bad` tokens, if there are any: they are no integers."""
    if len(bad):
        token = tokens.text_at(bad[0])
        is_number = not token or NUMBER.fullmatch(token)
        reason = number_fault(token, INT64, "id", None) if is_number else index_fault(token, None, what="id")
        raise refusal(reason, token, bad, offsets)
