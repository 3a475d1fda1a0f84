"""The three ways that features read a block: as tokens, numbers or integers, each less what is missing."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import is_list, is_plain_text, value_type
from sparsefeed.columns.cells.faults import INTEGER, NUMBER, number_fault, refusal
from sparsefeed.columns.cells.integers import Integers, parsed_integers, stored_integers
from sparsefeed.columns.cells.numbers import cell_floats, python_floats
from sparsefeed.columns.cells.text import Block, cell_spans, item_spans, short_text
from sparsefeed.columns.crossing import as_keys, single_keys
from sparsefeed.columns.hashing import Delimiter, as_delimiters, split_items
from sparsefeed.errors import ParseError
from sparsefeed.kernels.fused.request import short_tokens
from sparsefeed.kernels.hashing.buckets import fingerprints
from sparsefeed.kernels.numbers.number_parser import read_numbers
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.kernels.text.tokenizer import delimiters
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, FLOAT64, INT64
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.rows import WrongType, take
from sparsefeed.spec.tokens import Tokens


class Reader:
    """`missing` lists the cells and tokens that stand for no value. Numbers match it by value."""

    def __init__(self, missing: Sequence[str] = (), delimiter: Delimiter = None, strip: bool = False) -> None:
        self.missing, self.at, self.strip = missing, as_delimiters(delimiter), strip
        at = self.at or delimiters()
        self.is_plain = not (missing or strip)  # whether tokens are taken as they stand
        self._ranges, self._are_bytes = at.ranges, not (at.every_byte or len(at.long))

    @functools.cached_property
    def markers(self) -> Tokens:
        return Tokens.of("missing", sorted(set(self.missing)))

    def tokens(self, block: Block) -> tuple[Array, Spans]:
        """The tokens, and the offsets of each row's."""
        offsets, items = text_items(block)
        if not self.missing:
            return split_items(offsets, items, self.at, self.strip)
        items = self.markers.blank(items.trimmed() if self.strip else items)
        offsets, tokens = split_items(offsets, items, self.at, self.strip)
        return (
            (offsets, tokens) if self.at is None else split_items(offsets, self.markers.blank(tokens), None)
        )

    def hashed_tokens(self, block: Block) -> tuple[Array, Spans, Array]:
        """As `tokens`, with their fingerprints."""
        data = short_text(block) if self.is_plain and self._are_bytes else None
        if data and (found := short_tokens(data, len(block), self._ranges)):
            return found
        offsets, tokens = self.tokens(block)
        return offsets, tokens, fingerprints(tokens)

    def keys(self, block: Block) -> Sparse:
        """The tokens as a cross takes them."""
        if self.is_plain and not self.at and (keys := single_keys(block)) is not None:
            return keys
        offsets, _, hashes = self.hashed_tokens(block)
        return as_keys(offsets, hashes)

    def integers(self, block: Block) -> Integers:
        found = stored_integers(block)
        if found is None:
            found = parsed_integers(*self.tokens(block))
        if self.missing:
            markers = [int(text) for text in self.missing if INTEGER.fullmatch(text) and len(text) <= 20]
            markers = [marker for marker in markers if -(2**63) <= marker < 2**63]
            return found.where(~np.isin(found.values, np.array(markers, INT64)))
        return found

    def numbers(
        self,
        block: Block,
        dtype: np.dtype,
        decimal: str,
        what: str = "value",
        hint: str = ", or list it in missing",
    ) -> Array:
        """A new array with one float per cell, NaN where it is missing."""
        if isinstance(block, list):
            if not self.missing and (floats := python_floats(block, dtype)) is not None:
                return floats
        elif is_list(block.type):
            raise WrongType(f"the cells are lists, but each must be one {what}; give each item a column")
        elif is_plain_text(block.type) and decimal == "." and not self.missing:
            texts = cell_spans(block, what)  # mostly they need no trimming, and only the empty are no numbers
            values, bad = read_numbers(texts, dtype)
            if not len(bad) or (texts.starts[bad] == texts.ends[bad]).all():
                values[bad] = np.nan
                return values
        try:
            values, bad = cell_floats(block, dtype, decimal)
        except ParseError as error:
            reason = f"the {what} is not a number; convert the column to numbers"
            raise WrongType(reason, row=error.row, token=error.token) from None
        if len(bad):
            cells = block if len(bad) == len(block) else take(block, bad)
            texts = cell_spans(
                list(map(_spelled, cells)) if isinstance(cells, list) else cells, what
            ).trimmed()
            truths = truth_values(texts)
            is_marker = self.markers.positions(texts) >= 0 if self.missing else np.zeros(len(bad), bool)
            unlisted = (~is_marker & (truths < 0)).nonzero()[0]
            if len(unlisted):
                token = texts.text_at(unlisted[0])
                reason = number_fault(token, dtype, what, None, decimal) + hint
                if decimal == "." and NUMBER.fullmatch(token.replace(",", ".", 1)):
                    reason = (
                        f"the {what} has a comma; write a point or, for a CSV file, state Csv(decimal=',')"
                    )
                raise refusal(reason, token, bad[unlisted])
            values[bad] = np.where(is_marker, np.nan, truths)
        if self.missing:
            values[self._listed(block, values, decimal)] = np.nan
        return values

    def _listed(self, block: Block, values: Array, decimal: str) -> Array:
        """The rows whose number is a marker of missing values."""
        texts = [text for text in self.missing if NUMBER.fullmatch(text.replace(decimal, "."))]
        if not texts:
            return np.empty(0, INT64)
        markers = cell_spans([text.replace(decimal, ".") for text in texts], "missing")
        if is_float32(block):
            return np.isin(values.astype(FLOAT32), read_numbers(markers, FLOAT32)[0]).nonzero()[0]
        rows = np.isin(values, read_numbers(markers, values.dtype)[0]).nonzero()[0]
        if values.dtype == FLOAT32 and len(rows):  # 99999999 and 100000000 are one float32
            exact, words = cell_floats(take(block, rows), FLOAT64, decimal)
            exact[words] = values[rows[words]]
            return rows[np.isin(exact, read_numbers(markers, FLOAT64)[0])]
        return rows


def text_items(block: Block) -> tuple[Array | None, Spans]:
    """As `item_spans`. An Arrow column has one type, so if that is no text, no row of it is good."""
    try:
        return item_spans(block)
    except ParseError as error:
        if isinstance(block, list):
            raise
        raise WrongType(error.reason, row=error.row, token=error.token) from None


def truth_values(texts: Spans) -> Array:
    """1 for `true` and 0 for `false` in any letter case, and -1 for other text."""
    positions = _truths().positions(texts)
    return np.where(positions < 0, -1, positions < 2 ** len("true"))


@functools.cache
def _truths() -> Tokens:
    cases = (itertools.product(*zip(word, word.upper(), strict=True)) for word in ("true", "false"))
    return Tokens.of("truths", list(map("".join, itertools.chain(*cases))))


def is_float32(block: Block) -> bool:
    if isinstance(block, list):
        return set(map(type, block)) - {type(None)} == {np.float32}
    return value_type(block.type) == pa.float32()


def _spelled(cell: object) -> str | bytes:
    return cell if isinstance(cell, bytes) else str(cell).encode(errors="backslashreplace")
