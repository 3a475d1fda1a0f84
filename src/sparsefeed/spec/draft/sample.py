"""Some cells of a column, as the text that a CSV file would hold, so that every source drafts alike."""

import datetime
import string
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from types import NoneType

import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.columns.cells.forms import Cell, Form, form_of, map_pairs

NO_TEXT = {"?", "\\n", "null", "n/a", "#n/a", "<na>", "nan"}  # in any letter case
_NO_VALUE = NO_TEXT | {"na", "n.a.", "nat", "none", "nil", "unknown", "missing"}  # NA is also Namibia
_NO_VALUE |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}  # a spreadsheet's errors


@dataclass
class Sample:
    """The cells that are not missing, in the order in which they first came. A list of one is its item."""

    name: str
    decimal: str = "."
    texts: Counter[str] = field(default_factory=Counter)
    lists: Counter[tuple[str, ...]] = field(default_factory=Counter)
    keys: set[str] = field(default_factory=set)  # of maps
    has_spelling: bool = True  # which floats and booleans lack
    unreadable: str | None = None  # the name of such a type

    def add(self, cells: Cells) -> None:
        listed = python_cells(cells)
        if set(map(type, listed)) <= {str, int, NoneType}:
            self.texts.update([str(cell) for cell in listed if cell is not None and cell != ""])
            return
        for cell in listed:
            if (pairs := map_pairs(cell)) is not None:
                self.keys.update(self._texts(key for key, _ in pairs))
                continue
            items = tuple(self._texts([cell]))
            if len(items) > 1:
                self.lists[items] += 1
            elif any(items):
                self.texts[items[0]] += 1

    def __copy__(self) -> "Sample":
        return replace(self, texts=self.texts.copy(), lists=self.lists.copy(), keys=self.keys.copy())

    @property
    def variety(self) -> int:
        return len(self.texts) + len(self.lists) + len(self.keys)

    def of_items(self, lists: Counter[tuple[str, ...]]) -> "Sample":
        items: Counter[str] = Counter()
        for row in lists:
            items.update(filter(None, row))
        return Sample(self.name, texts=items, has_spelling=self.has_spelling)

    def _texts(self, cells: Iterable[Cell]) -> Iterator[str]:
        for cell in cells:
            cell = cell.as_py() if isinstance(cell, pa.Scalar) else cell
            form = form_of(cell)
            if form is Form.LIST:
                yield from self._texts(cell)
            elif form is Form.MISSING:
                yield ""
            elif form is Form.BYTES:
                yield bytes(cell).decode(errors="replace")
            elif form in (Form.MAP, Form.UNREADABLE) and not isinstance(cell, datetime.date | np.datetime64):
                self.unreadable = type(cell).__name__
            else:
                self.has_spelling &= form not in (Form.FLOAT, Form.BOOLEAN)
                yield str(cell)


def python_cells(cells: Cells) -> list[Cell]:
    """Times come as text, since not all have a Python value."""
    if isinstance(cells, list):
        return cells
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        cells = cells.cast(pa.string())
    return cells.to_pylist()


def trimmed(text: str) -> str:
    return text.strip(string.whitespace)


def is_marker(text: str) -> bool:
    """Whether it stands for no value among numbers, times or pairs: a known word, or just a dash or such."""
    return trimmed(text).lower() in _NO_VALUE or not any(map(str.isalnum, text))


def markers_among(texts: Iterable[str]) -> list[str]:
    return sorted({trimmed(text) for text in texts if is_marker(text)} - {""})
