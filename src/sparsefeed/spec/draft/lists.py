"""Text that holds several things: lists, pairs of a key and a value, or JSON."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sparsefeed.columns.cells.faults import NUMBER
from sparsefeed.spec.draft.names import names_a_list
from sparsefeed.spec.draft.numbers import MANY, RARE
from sparsefeed.spec.draft.sample import Sample, is_marker, trimmed

Lists = Counter[tuple[str, ...]]

_DELIMITERS = "\x01\x02|^\t;, "  # the later, the more often part of a name or a sentence
_IN_PROSE = ";, "
_CHARACTERS = 400_000  # of a column, that are enough to judge by
_JSON = re.compile(r"""\s*\[?\s*\{\s*(["'].*)?\}\s*\]?\s*""", re.DOTALL)
_CODE = re.compile(r"[\w.+:=-]*[0-9][\w.+:=-]*")


class Pairs(NamedTuple):
    between: str
    within: str
    keys: set[str]


def some_cells(sample: Sample) -> list[str]:
    """Distinct ones, without markers."""
    sizes = itertools.accumulate(map(len, sample.texts), initial=0)
    texts = (text for text, size in zip(sample.texts, sizes, strict=False) if size < _CHARACTERS)
    return [trimmed(text) for text in texts if not is_marker(text)]


def are_json(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(_JSON.fullmatch(cell)) for cell in cells) > len(cells)


def find_pairs(cells: Sequence[str]) -> Pairs | None:
    for within, between in itertools.product(":=", ",;|\x01 "):
        rows = _keys(cells, between, within)
        keys = {key for row in rows for key in row}
        if keys and max(map(len, rows)) > 1:
            return Pairs(between, within, keys)
    keys = {key for row in _keys(cells, ",", ":") for key in row}
    return Pairs(",", ":", keys) if keys and all(map(str.isdecimal, keys)) else None


def _keys(cells: Sequence[str], between: str, within: str) -> list[list[str]]:
    """Each cell's keys, if all but a few are pairs with these delimiters."""
    rows = []
    for tried, cell in enumerate(cells):
        pairs = [pair.partition(within) for pair in cell.split(between) if trimmed(pair)]
        is_no_url = "://" not in cell
        if is_no_url and all(trimmed(key) and NUMBER.fullmatch(trimmed(value)) for key, _, value in pairs):
            rows.append([trimmed(key) for key, _, _ in pairs])
        elif tried + 1 - len(rows) > RARE * len(cells):
            return []
    return rows


def brackets(cells: Sequence[str]) -> list[str] | None:
    """What stands around the items, if the cells are lists as Python, NumPy, JSON or Postgres print them."""
    for start, end in "[]", "{}", "()":
        if cells and all(cell.startswith(start) and cell.endswith(end) for cell in cells):
            everything = "".join(cells)
            quotes = [quote for quote in "'\"" if start + quote in everything]
            if "'" in quotes:  # Python turns to the other for an item with an apostrophe
                quotes = ["'", '"']
            blanks = [] if quotes or "," in everything else [" ", *"\n" * ("\n" in everything)]
            return [start, end, ",", *quotes, *blanks]
    return None


def find_delimiter(sample: Sample, cells: Sequence[str]) -> str | None:
    everything = "".join(cells)
    present = (delimiter for delimiter in _DELIMITERS if delimiter in everything)
    return next((delimiter for delimiter in present if _separates(delimiter, sample, cells)), None)


def _separates(delimiter: str, sample: Sample, cells: Sequence[str]) -> bool:
    """Above all: do the pieces of a cell recur in other cells?"""
    rows = [[piece for piece in map(trimmed, cell.split(delimiter)) if piece] for cell in cells]
    cut = [row for row in rows if len(row) > 1]
    if not cut:
        return False
    cells_with = Counter(piece for row in rows for piece in set(row))
    pieces = [piece for row in cut for piece in row]
    recurring = sum(cells_with[piece] > 1 for piece in pieces) / len(pieces)
    share = len(cut) / len(rows)
    lengths_vary = len(set(map(len, rows))) > 1
    are_codes = all(map(_CODE.fullmatch, pieces))
    if are_codes or (names_a_list(sample.name) and (delimiter != " " or len(cells) > MANY)):
        return share > RARE or recurring > 0.5
    if delimiter == " ":
        are_recombined = lengths_vary and share > 0.5 and len(cells_with) < len(rows) and recurring > 0.8
        are_own = len(sample.texts) > 0.5 * sample.texts.total()  # as titles and reviews are
        is_prose = are_own and share > 0.5 and recurring > 0.3 and len(pieces) > 2.5 * len(cut)
        return len(cells) > MANY and (are_recombined or is_prose)
    is_tight = not any(f"{delimiter} " in cell or "://" in cell for cell in cells)
    if delimiter not in _IN_PROSE or is_tight:
        return share > 0.2 or recurring > 0.7
    stand_alone = {row[0] for row in rows if len(row) == 1}
    are_interchangeable = {row[0] for row in cut} & {piece for row in cut for piece in row[1:]}
    return recurring > 0.7 and bool(are_interchangeable or stand_alone.intersection(pieces))


def split(sample: Sample, delimiter: str | Sequence[str]) -> Lists:
    """Each delimiter is one character."""
    between = re.compile("|".join(map(re.escape, delimiter)))
    lists: Lists = Counter()
    size = 0
    for text in reversed(sample.texts):  # the last are those that an earlier guess refused
        if size < _CHARACTERS and not is_marker(text):
            pieces = between.split(text)
            if not isinstance(delimiter, str):  # around brackets and quotes, there are no items
                pieces = [piece for piece in pieces if piece]
            lists[tuple(pieces)] += sample.texts[text]
            size += len(text)
    del lists[()]
    return lists
