"""Cells as tokens, integers, numbers or the items of a sequence, as the readers of `spec/engine` give them.

TensorFlow's own parser takes more than ours, such as `0x10`, and fails without saying where. So a pattern
judges each text first.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from sparsefeed.columns.cells.faults import INTEGER, NUMBER
from sparsefeed.errors import BadType
from sparsefeed.runtime.memory import INT64
from sparsefeed.spec.engine.cell_reader import PADDING, Delimiter
from sparsefeed.spec.engine.field_reader import FieldReader
from sparsefeed.spec.engine.items import is_printed
from sparsefeed.spec.engine.markers import Markers
from sparsefeed.tensorflow.graph.cells import Cells

# With up to 15 digits, a float64 is whole only if the text is.
_SHORT_FLOAT = r"[+-]?(\d+\.0*|[\d.]{1,15}0*([eE][+-]?0*\d\d?)?)"
_TRUTHS = "false", "true"


class Parsed(NamedTuple):
    values: tf.Tensor  # NaN or 0 where they are not `good`
    good: tf.Tensor


def matches(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_full_match(texts, pattern)


def matches_any_case(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    """In ASCII only: `(?i)s` would also match a long s."""
    return matches(tf.strings.lower(texts), pattern)


def escaped(literal: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in literal)


def is_among(values: tf.Tensor, listed: Sequence[object] | np.ndarray) -> tf.Tensor:
    if not len(listed):
        return tf.zeros(tf.shape(values), tf.bool)
    return tf.reduce_any(values[:, None] == tf.constant(listed, values.dtype), 1)


def parse_floats(texts: tf.Tensor, dtype: tf.DType) -> Parsed:
    good = matches_any_case(texts, NUMBER.pattern)
    return Parsed(tf.strings.to_number(tf.where(good, texts, "nan"), dtype), good)


def parse_integers(texts: tf.Tensor) -> Parsed:
    """Digits with any sign, that fit an int64."""
    digits = tf.strings.regex_replace(texts, "^[+-]?0*", "", replace_global=False)
    # Nineteen digits may be too many, so the last is judged apart.
    is_short = matches(texts, INTEGER.pattern) & (tf.strings.length(digits) <= 19)
    head = tf.strings.substr(tf.where(is_short, "0" + digits, "0"), 0, 19)
    first = tf.strings.to_number(head, tf.int64)
    at_limit = tf.where(matches(texts, "-.*"), matches(texts, ".*[0-8]"), matches(texts, ".*[0-7]"))
    fits = (tf.strings.length(digits) < 19) | (first < 2**63 // 10) | ((first == 2**63 // 10) & at_limit)
    good = is_short & fits
    return Parsed(tf.strings.to_number(tf.where(good, texts, "0"), tf.int64), good)


def whole_numbers(floats: tf.Tensor) -> Parsed:
    """Those that their type tells from the next."""
    good = (floats == tf.floor(floats)) & (abs(floats) < (2.0**24 if floats.dtype == tf.float32 else 2.0**53))
    return Parsed(tf.cast(tf.where(good, floats, tf.zeros_like(floats)), tf.int64), good)


def _or_truths(found: Parsed, texts: tf.Tensor) -> Parsed:
    is_false, is_true = (matches_any_case(texts, word) for word in _TRUTHS)
    is_truth = is_false | is_true
    values = tf.where(is_truth, tf.cast(is_true, found.values.dtype), found.values)
    return Parsed(values, found.good | is_truth)


def listed_numbers(values: tf.Tensor, markers: Markers) -> tf.Tensor:
    """As `Markers.listed`. Texts are trimmed."""
    if not markers.trimmed:
        return is_among(values, [])
    if values.dtype == tf.string:
        found = _or_truths(parse_floats(values, tf.float64), values)
        words = is_among(tf.strings.lower(values), [_TRUTHS[truth] for truth in markers.truths])
        by_value = found.good & listed_numbers(found.values, markers)
        return is_among(values, markers.trimmed) | words | by_value
    floats = values if values.dtype.is_floating else tf.cast(values, tf.float64)
    numbers = markers.numbers(np.dtype(floats.dtype.name))
    found = is_among(floats, [*numbers, *markers.truths] if values.dtype == tf.bool else numbers)
    return found | tf.math.is_nan(floats) if np.isnan(numbers).any() else found


def floats(cells: Cells, missing: Sequence[str], dtype: tf.DType) -> Cells:
    """As `Reader.numbers`: NaN where a value is missing."""
    given = tf.strings.strip(cells.values) if cells.dtype == tf.string else cells.values
    listed = listed_numbers(given, Markers(missing, strip=True))
    if cells.dtype == tf.string:
        values, good = _or_truths(parse_floats(given, dtype), given)
        cells.refuse(~(good | listed | (given == "")), "the value is not a number")
    else:
        values = tf.cast(given, dtype)
    return cells.having(tf.where(listed, tf.constant(math.nan, dtype), values) if missing else values)


def texts(cells: Cells) -> Cells:
    if cells.dtype not in (tf.string, tf.int64):
        reason = f"column {cells.column!r} is {cells.dtype.name}, but is read as text"
        raise BadType(f"{reason}; pass strings or integers")
    return cells if cells.dtype == tf.string else cells.having(tf.as_string(cells.values))


def trimmed(cells: Cells, strip: bool = True) -> Cells:
    return cells.having(tf.strings.strip(cells.values)) if strip else cells


def without_empty(cells: Cells) -> Cells:
    return cells.where(cells.values != "")


def blanked(cells: Cells, markers: Markers) -> Cells:
    if not markers.spelled:
        return cells
    return cells.having(tf.where(is_among(cells.values, markers.spelled), "", cells.values))


def literals(delimiter: Delimiter) -> list[str]:
    """The longest first."""
    return [delimiter] if isinstance(delimiter, str) else sorted(delimiter or (), key=len, reverse=True)


def split(cells: Cells, delimiter: Delimiter) -> Cells:
    """Empty pieces stay. One delimiter after the other gives the same as all at once, unless they overlap."""
    for literal in literals(delimiter):
        cut = functools.partial(tf.strings.split, sep=literal) if literal else tf.strings.bytes_split
        cells = cells.expanded(cut(cells.values))
    return cells


def split_tokens(cells: Cells, delimiter: Delimiter, strip: bool, markers: Markers) -> Cells:
    """As `Reader.split`."""
    cells = blanked(trimmed(texts(cells), strip), markers) if markers.spelled else texts(cells)
    cells = trimmed(split(cells, delimiter), strip)
    return without_empty(cells if delimiter is None else blanked(cells, markers))


def tokens(cells: Cells, reader: FieldReader, delimiter: Delimiter = None) -> Cells:
    """As `FieldReader.tokens`."""
    if reader.dtype == "int64":
        return texts(integers(cells, reader, delimiter))
    if reader.if_empty or reader.keep_padding:
        cells = _filled(blanked(trimmed(texts(cells), reader.strip), reader.markers), reader)
    if reader.keep_padding:
        return blanked(trimmed(cells, reader.strip), reader.markers) if reader.if_empty else cells
    return split_tokens(cells, delimiter, reader.strip, reader.markers)


def _filled(cells: Cells, reader: FieldReader) -> Cells:
    """An empty item of a list stays, but an empty cell has no items."""
    cells = cells if cells.are_lists else without_empty(cells)
    return cells.filled(cells.lengths() == 0, reader.if_empty) if reader.if_empty else cells


def integers(cells: Cells, reader: FieldReader, delimiter: Delimiter = None) -> Cells:
    """As `FieldReader.integers`."""
    markers = reader.markers
    splits_integers = any(not one.strip("-0123456789") for one in literals(delimiter))
    if cells.dtype == tf.int64 and not (reader.if_empty or splits_integers):
        return cells.where(~is_among(cells.values, markers.numbers(INT64))) if reader.missing else cells
    cells = _spelled_integers(cells, markers)
    if reader.if_empty:
        cells = trimmed(cells)
        found, is_missing = _ids(cells.values, markers)
        stays = found.values == PADDING  # TensorFlow drops it, unfilled
        cells = _filled(cells.having(tf.where(is_missing & ~stays, "", cells.values)), reader)
    cells = split_tokens(cells, delimiter, True, markers)
    found, is_missing = _ids(cells.values, markers)
    cells.refuse(~(found.good | is_missing), "the id is not an integer")
    return cells.having(found.values).where(~is_missing)


def _spelled_integers(cells: Cells, markers: Markers) -> Cells:
    if cells.dtype == tf.bool:
        return cells.having(tf.where(cells.values, "true", "false"))
    if not cells.dtype.is_floating:
        return texts(cells)
    values, good = whole_numbers(cells.values)
    is_missing = tf.math.is_nan(cells.values) | listed_numbers(cells.values, markers)
    cells.refuse(~(good | is_missing), "the id is not an integer, or too long for its type of float")
    return cells.having(tf.where(good, tf.as_string(values), ""))


def _ids(words: tf.Tensor, markers: Markers) -> tuple[Parsed, tf.Tensor]:
    """The integers, and which words are missing."""
    exact = parse_integers(words)
    whole = whole_numbers(parse_floats(tf.where(matches(words, _SHORT_FLOAT), words, ""), tf.float64).values)
    found = Parsed(tf.where(exact.good, exact.values, whole.values), exact.good | whole.good)
    is_missing = matches_any_case(words, "nan")
    if markers.trimmed:
        by_value = is_among(found.values, markers.numbers(INT64))
        is_missing |= tf.where(found.good, by_value, listed_numbers(words, markers))
    return _or_truths(found, words), is_missing


def items(cells: Cells, missing: Sequence[str], delimiter: Delimiter) -> Cells:
    """As `ItemReader`: a missing item keeps its place, and a missing cell has no items."""
    if cells.dtype == tf.string and delimiter is not None:
        have_neighbours = tf.gather(cells.lengths(), cells.rows) > 1
        are_texts = blanked(cells, Markers(missing, strip=False)).values != ""
        cells = split(cells.where(have_neighbours | are_texts), delimiter)
        return without_empty(trimmed(cells, True)) if is_printed(literals(delimiter)) else cells
    if not cells.are_lists and cells.dtype in (tf.string, tf.int64):
        cells = cells.where(blanked(texts(cells), Markers(missing, strip=False)).values != "")
    elif not cells.are_lists and missing:  # a marker goes by the spelling, which TensorFlow's differs from
        raise BadType(f"column {cells.column!r} must be text or lists, got single {cells.dtype.name} values")
    elif not cells.are_lists and cells.dtype.is_floating:
        cells = cells.where(~tf.math.is_nan(cells.values))
    return cells
