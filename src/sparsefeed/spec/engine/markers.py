"""What `missing=` means, for every kind: a listed cell, item, token or value is read as `""` would be.

Text is listed if it is spelled as a marker, once both are trimmed as the kind trims. Where a kind reads
numbers, and for floats and booleans anywhere, the value counts too: `-1` lists `-1.0`, `1` lists true, and
`true` lists true in any spelling, but not 1.
"""

import functools
import itertools
import string
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import value_type
from sparsefeed.columns.cells.forms import Form, form_of
from sparsefeed.columns.cells.nesting import Block, without_items
from sparsefeed.columns.cells.numbers import cell_floats, cell_numbers, number_spans
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, FLOAT64
from sparsefeed.spec.engine.rows import take
from sparsefeed.spec.tokens import Tokens

_TRUTHS = ("false", "true")


class Markers:
    """`strip` says whether the texts that `blank` gets are trimmed."""

    def __init__(self, missing: Sequence[str], strip: bool) -> None:
        self.trimmed = sorted({text.strip(string.whitespace) for text in missing})
        self.spelled = self.trimmed if strip else sorted(set(missing))
        self._longest = max((len(text.encode(errors="replace")) for text in self.spelled), default=0)
        self.truths = [_TRUTHS.index(text.lower()) for text in self.trimmed if text.lower() in _TRUTHS]
        self._numbers: dict[tuple[np.dtype, str], Array] = {}

    @functools.cached_property
    def _tokens(self) -> Tokens:
        return Tokens.of("missing", self.spelled)

    @functools.cached_property
    def _trimmed_tokens(self) -> Tokens:
        return Tokens.of("missing", self.trimmed)

    def blank(self, spans: Spans) -> Spans:
        """The spans, with those that are spelled as a marker made empty."""
        short = np.flatnonzero(spans.ends - spans.starts <= self._longest)
        if not len(short):
            return spans
        return emptied(spans, short[self._tokens.positions(spans.take(short)) >= 0])

    def listed(self, cells: Block | Spans, values: Array, bad: Array, decimal: str = ".") -> Array:
        """The places of the listed cells, given their numbers and the places of those that hold none."""
        found = self.among(values, values.dtype, decimal)
        if values.dtype == FLOAT32 and found.any():  # 99999999 and 100000000 are one float32
            found[bad] = False
            rows = np.flatnonzero(found & ~cells_of_type(cells, np.float32))
            found[rows] = self.among(cell_floats(_take(cells, rows), FLOAT64, decimal)[0], FLOAT64, decimal)
        elif values.dtype == FLOAT64 and (narrow := cells_of_type(cells, np.float32)).any():
            found[narrow] = self.among(values[narrow], FLOAT32, decimal)
        if self.truths:
            found |= cells_of_type(cells, bool, np.bool_) & np.isin(values, self.truths)
        if len(bad):
            found[bad] = self._listed_words(_take(cells, bad), decimal)
        return np.flatnonzero(found)

    def cleared(self, block: Block) -> Block:
        """Without the listed floats and booleans, which have no spelling to be found by."""

        def find(items: Block) -> Array:
            if not isinstance(items, list):
                return self.listed(items, *cell_floats(items, FLOAT64))
            places = np.flatnonzero([form_of(item) in (Form.FLOAT, Form.BOOLEAN) for item in items])
            numbers = take(items, places)
            return places[self.listed(numbers, *cell_floats(numbers, FLOAT64))]

        is_scanned = isinstance(block, list) or _has_no_spelling(value_type(block.type))
        return without_items(block, find) if is_scanned else block

    def _listed_words(self, cells: Block, decimal: str) -> Array:
        """For cells that hold no number of the type that was asked for."""
        texts = number_spans(cells).trimmed()
        found = self._trimmed_tokens.positions(texts) >= 0
        if found.all():
            return found
        truths = truth_values(texts)
        values, bad = cell_floats(texts.to_arrow(), FLOAT64, decimal)
        values[bad] = truths[bad]
        is_number = texts.starts < texts.ends
        is_number[bad] = truths[bad] >= 0
        return found | np.isin(truths, self.truths) | (is_number & self.among(values, FLOAT64, decimal))

    def among(self, values: Array, dtype: np.dtype, decimal: str = ".") -> Array:
        """Which values equal a marker, when that is read as `dtype`."""
        numbers = self.numbers(dtype, decimal)
        found = np.isin(values, numbers)
        return found | (values != values) if (numbers != numbers).any() else found

    def numbers(self, dtype: np.dtype, decimal: str = ".") -> Array:
        """The markers that can be read as `dtype`."""
        if (dtype, decimal) not in self._numbers:
            numbers, blank, bad = cell_numbers([text.replace(decimal, ".") for text in self.trimmed], dtype)
            self._numbers[dtype, decimal] = np.delete(numbers, np.append(blank, bad))
        return self._numbers[dtype, decimal]


def _has_no_spelling(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind)


def emptied(spans: Spans, places: Array) -> Spans:
    ends = spans.ends.copy()
    ends[places] = spans.starts[places]
    return spans._replace(ends=ends)


def cells_of_type(cells: Block | Spans, *types: type) -> Array:
    """Which cells are of these types of Python's or NumPy's, or in a column of the first."""
    if isinstance(cells, Spans):
        return np.zeros(cells.size, bool)
    if not isinstance(cells, list):
        return np.full(len(cells), value_type(cells.type) == pa.from_numpy_dtype(types[0]))
    if set(map(type, cells)).isdisjoint(types):
        return np.zeros(len(cells), bool)
    return np.array([type(cell) in types for cell in cells])


def nan_places(texts: Spans) -> Array:
    """Where a text reads `nan`, as some programs save the gaps in a column of ids."""
    return texts.places_of(b"nan")


def truth_values(texts: Spans) -> Array:
    """1 for `true` and 0 for `false` in any letter case, and -1 for other text."""
    positions = _truth_spellings().positions(texts)
    return np.where(positions < 0, -1, positions >= 2 ** len("false"))


@functools.cache
def _truth_spellings() -> Tokens:
    cases = (itertools.product(*zip(word, word.upper(), strict=True)) for word in _TRUTHS)
    return Tokens.of("truths", list(map("".join, itertools.chain(*cases))))


def _take(cells: Block | Spans, places: Array) -> Block:
    return cells.take(places).to_arrow() if isinstance(cells, Spans) else take(cells, places)
