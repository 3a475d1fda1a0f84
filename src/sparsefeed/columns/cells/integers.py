"""A block of cells as integer ids, single or in lists, whether it holds integers or their text."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import is_list, stored_numbers, validity, value_type
from sparsefeed.arrow.unwrapping import list_items, plain
from sparsefeed.columns.cells.faults import NUMBER, index_fault, number_fault, refusal
from sparsefeed.columns.cells.number_lists import uniform_numbers
from sparsefeed.columns.cells.text import Block
from sparsefeed.columns.hashing import tokenize
from sparsefeed.kernels.numbers.number_parser import read_numbers
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, INT64


class Integers(NamedTuple):
    offsets: Array | None  # `None` if each row has one
    values: Array  # int64

    def with_offsets(self) -> tuple[Array, Array]:
        return np.arange(
            len(self.values) + 1, dtype=INT32
        ) if self.offsets is None else self.offsets, self.values

    def where(self, kept: Array) -> "Integers":
        ranks = np.zeros(len(kept) + 1, INT64)
        np.cumsum(kept, out=ranks[1:])
        return Integers(ranks if self.offsets is None else ranks.take(self.offsets), self.values[kept])


def integer_items(block: Block, wrap: bool = False) -> Integers:
    """`wrap` lets a uint64 stand for its bits."""
    stored = stored_integers(block, wrap)
    return parsed_integers(*tokenize(block, None, True)) if stored is None else stored


def stored_integers(block: Block, wrap: bool = False) -> Integers | None:
    """The integers of a block that needs no parsing, less nulls."""
    if isinstance(block, list):
        if (numbers := uniform_numbers(block)) is not None:
            return Integers(None, numbers.astype(INT64)) if numbers.dtype.kind == "i" else None
        try:
            return Integers(None, np.array(block, INT64)) if set(map(type, block)) == {int} else None
        except OverflowError:
            return None
    kind = value_type(block.type)
    if not pa.types.is_integer(kind) or (kind == pa.uint64() and not wrap):
        return None
    offsets, array = None, plain(block)
    while is_list(array.type):
        inner, items = list_items(array)
        offsets, array = inner if offsets is None else inner[offsets], plain(items)
    found = Integers(offsets, stored_numbers(array).astype(INT64, copy=False))
    return found.where(validity(array)) if array.null_count else found


def parsed_integers(offsets: Array, tokens: Spans) -> Integers:
    values, bad = read_numbers(tokens, INT64)
    if len(bad):
        token = tokens.text_at(bad[0])
        is_number = not token or NUMBER.fullmatch(token)
        reason = number_fault(token, INT64, "id", None) if is_number else index_fault(token, None, what="id")
        raise refusal(reason, token, bad, offsets)
    return Integers(offsets, values)
