"""Which kind of feature suits a column, judged by its name and some of its cells."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from types import NoneType
from typing import Any

from sparsefeed.columns.cells.faults import NUMBER
from sparsefeed.columns.cells.forms import Form, form_of
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.kinds.hashed import Hashed
from sparsefeed.spec.kinds.key_value import KeyValue
from sparsefeed.spec.kinds.numeric import Numeric
from sparsefeed.spec.kinds.vocabulary import Vocabulary
from sparsefeed.tables.csv_layout import WHOLE_FLOAT

BLANKS = " \t\n\v\f\r"
NO_TEXT = {"?", "\\n", "null", "n/a", "#n/a", "<na>", "nan"}  # in any letter case
NO_NUMBER = NO_TEXT | {"na", "none", "nil", "-", "--", ".", "unknown", "missing"}  # NA is also Namibia
NO_NUMBER |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}  # a spreadsheet's errors

_MAX_VOCABULARY = 1000
_ID_NAME = re.compile(r"(?i:(?<![a-z])(user|item|u|uu|gu)?(ids?|zip|code|hash|sku|token))$|[a-z]I[Dd]s?$")
_LIST_NAME = re.compile(r"(seq|list|ids|tags|tokens|words|genres|history)$", re.I)
_LIKE_AN_ID = re.compile(r"0[0-9]+|[+-]?[0-9]{16,}(\.0)?")
_WHOLE = re.compile(r"[+-]?[0-9]+(\.0)?")  # as pandas saves ids with gaps
_TIME = re.compile(r"[0-9]{1,2}:[0-5][0-9]")


def guess_feature(name: str, cells: list[Any], decimal: str) -> Feature | None:
    """`None` if the column is empty, or of a type that no kind reads."""
    if set(map(type, cells)) <= {str, NoneType}:  # as in a CSV file
        return _from_texts(name, Counter(filter(None, cells)), decimal) if any(cells) else None
    cells = [cell for cell in cells if cell not in (None, "", b"", [], {}) and cell == cell]
    if not cells:
        return None
    if all(map(_is_map, cells)):
        return _key_value({as_text(key) for cell in cells for key in dict(cell)})
    if all(isinstance(cell, list) and len(cell) == 1 for cell in cells):  # as in a `tf.train.Example`
        return guess_feature(name, [item for (item,) in cells], decimal)
    if all(map(_is_vector, cells)) and len(set(map(len, cells))) == 1:
        return Numeric(length=len(cells[0]))
    if any(isinstance(cell, list) for cell in cells):
        lists = (cell if isinstance(cell, list) else [cell] for cell in cells)
        return _tokens(name, Counter(as_text(item) for items in lists for item in items if item is not None))
    if not all(isinstance(cell, str | bytes | int | float | Decimal) for cell in cells):
        return None
    texts = Counter(as_text(cell) for cell in cells if _has_spelling(cell))
    if texts.total() < len(cells):  # floats and booleans have no spelling to hash
        return Numeric(missing=sorted(not_numbers(texts, decimal)))
    return _from_texts(name, texts, decimal)


def _is_map(cell: object) -> bool:
    return isinstance(cell, dict) or (isinstance(cell, list) and isinstance(cell[0], tuple))


def _is_vector(cell: object) -> bool:
    return isinstance(cell, list) and float in map(type, cell)


def _has_spelling(cell: object) -> bool:
    return isinstance(cell, str | bytes) or type(cell) is int or form_of(cell) is Form.DIGITS


def _from_texts(name: str, texts: Counter[str], decimal: str) -> Feature:
    feature = _numbers(name, texts, decimal) or _pairs(texts)
    return feature or _tokens(name, texts, _list_marks(texts) or _delimiter(name, texts))


def as_text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def not_numbers(texts: Iterable[str], decimal: str) -> set[str]:
    swap = str.maketrans({decimal: ".", ".": decimal})
    bare = {text.strip(BLANKS) for text in texts} - {""}
    others = (text for text in bare if not NUMBER.fullmatch(text if decimal == "." else text.translate(swap)))
    return {text for text in others if text.lower() not in ("true", "false")}


def with_thousands(texts: set[str]) -> str | None:
    """An example, if all are numbers and some have separators of thousands. It takes both marks to tell."""
    for between, decimal in ".,", ",.":
        number = re.compile(rf"[+-]?([0-9]{{1,3}}([{between}][0-9]{{3}})+|[0-9]+)([{decimal}][0-9]+)?")
        grouped = [text for text in texts if between in text]
        if grouped and all(map(number.fullmatch, texts)) and any(decimal in text for text in texts):
            return min(grouped)
    return None


def _numbers(name: str, texts: Counter[str], decimal: str) -> Feature | None:
    others = not_numbers(texts, decimal)
    numbers = {text.strip(BLANKS) for text in texts} - others - {""}
    strays = {text for text in others if text.lower() not in NO_NUMBER}
    stray_cells = sum(count for text, count in texts.items() if text.strip(BLANKS) in strays)
    strays_are_rare = len(strays) <= 3 and len(numbers) > 20 and stray_cells <= texts.total() / 100
    if not numbers or (strays and not strays_are_rare):
        return None
    like_ids = _ID_NAME.search(name) or any(map(_LIKE_AN_ID.fullmatch, numbers))
    if like_ids and all(map(_WHOLE.fullmatch, numbers)):
        if any(text.endswith(".0") for text in numbers):
            return _tokens(name, texts, markers=NO_NUMBER | set(map(str.lower, strays)), dtype="int64")
        return _tokens(name, texts, markers=NO_NUMBER)
    return Numeric(missing=sorted(others))


def _pairs(texts: Counter[str]) -> Feature | None:
    markers = sorted(text for text in texts if text.strip(BLANKS).lower() in NO_NUMBER)
    cells = [text for text in texts if text not in markers]
    if all(map(_TIME.fullmatch, cells)):
        return None
    for within in ":=":
        for between in ",;| ":
            rows = _keys(cells, between, within)
            keys = {key for row in rows or () for key in row}
            if rows and keys and (max(map(len, rows)) > 1 or all(map(str.isdecimal, keys))):
                return _key_value(keys, pair_delimiter=between, key_value_delimiter=within, missing=markers)
    return None


def _keys(cells: list[str], between: str, within: str) -> list[list[str]] | None:
    """Each cell's keys, if all cells are pairs with these delimiters."""
    rows = []
    for cell in cells:
        pairs = [pair.partition(within) for pair in cell.split(between) if pair.strip(BLANKS)]
        if not all(key.strip(BLANKS) and NUMBER.fullmatch(value.strip(BLANKS)) for key, _, value in pairs):
            return None
        rows.append([key.strip(BLANKS) for key, _, _ in pairs])
    return rows


def _key_value(keys: set[str], **options: Any) -> Feature:
    if all(re.fullmatch("[0-9]{1,9}", key) for key in keys):  # with room for keys that were not seen
        return KeyValue(1 << max(map(int, keys)).bit_length(), **options)
    return KeyValue(_buckets(len(keys)), keys="hash", **options)


def _list_marks(texts: Counter[str]) -> list[str] | None:
    """What stands around the items, if the cells are lists as Python, NumPy or JSON prints them."""
    cells = [text.strip(BLANKS) for text in texts if text.strip(BLANKS).lower() not in NO_TEXT]
    if not cells or not all(cell.startswith("[") and cell.endswith("]") for cell in cells):
        return None
    quotes = [quote for quote in "'\"" if any(quote in cell for cell in cells)]
    return ["[", "]", ",", *(quotes or " ")]


def _delimiter(name: str, texts: Counter[str]) -> str | None:
    """A comma or a blank is often part of one name, so it takes more to split there than at a bar."""
    everything = "".join([text.strip(BLANKS) for text in texts])
    for delimiter in "|;\x01, ":
        if delimiter not in everything:
            continue
        rows = [[token for token in map(str.strip, text.split(delimiter)) if token] for text in texts]
        lengths = [len(row) for row in rows if row]
        tokens = {token for row in rows for token in row}
        several = sum(length > 1 for length in lengths) / max(len(lengths), 1)
        recombined = len(set(lengths)) > 1 and len(tokens) < len(lengths)
        if delimiter == " ":
            is_list = (recombined and several > 0.5) or sum(lengths) >= 5 * len(lengths)
        elif delimiter == ",":
            like_names = max(lengths, default=0) <= 2 and any(", " in text for text in texts)  # "Reno, NV"
            is_list = recombined or (several > 0.2 and not like_names)
        else:
            is_list = several > 0.01
        if is_list or _LIST_NAME.search(name):
            return delimiter
    return None


def _tokens(
    name: str,
    texts: Counter[str],
    delimiter: str | list[str] | None = None,
    markers: set[str] = NO_TEXT,
    dtype: str | None = None,
) -> Feature:
    between = re.compile("|".join(map(re.escape, delimiter or ())))  # each is one character
    spelled = {token for text in texts for token in (between.split(text) if delimiter else [text])}
    tokens = {token.strip(BLANKS) for token in spelled}
    missing = sorted(token for token in tokens if token.lower() in markers)
    options: dict[str, Any] = {"delimiter": delimiter, "missing": missing}
    if tokens != spelled:
        options["strip"] = True
    if dtype or any(map(WHOLE_FLOAT.fullmatch, map(str.strip, texts))):  # else `7.0` may be refused as an id
        options["dtype"] = dtype or "text"
    if len(tokens) > _MAX_VOCABULARY or _ID_NAME.search(name):
        return Hashed(_buckets(len(tokens)), **options)
    return Vocabulary(**options)


def _buckets(distinct: int) -> int:
    """Ten or more for each token seen."""
    return max(1024, 1 << (10 * distinct).bit_length())
