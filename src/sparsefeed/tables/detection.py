"""Which format a table's file has: as stated, by its name, or by its first bytes."""

import codecs
import io
import re
from dataclasses import dataclass

from sparsefeed.arguments import check_choice
from sparsefeed.errors import ParseError
from sparsefeed.formats import (
    COMPRESSIONS,
    FIRST_BYTES,
    FORMATS,
    Format,
    by_binary_start,
    by_first_bytes,
    by_suffix,
)
from sparsefeed.io.splits import WHOLE, Split
from sparsefeed.remedies import option
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.in_memory import memory_splits

_CONTROL = re.compile(rb"[\x00\x04-\x08\x0e-\x19]")  # less those that separate cells
_WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


@dataclass(frozen=True)
class Stated:
    """Files that are read as if their names had this suffix."""

    source: object
    suffix: str


def with_format(source: object, format: str | None) -> object:
    """The source, as the argument `format=` makes it."""
    if format is None:
        return source
    suffixes = {name: one.suffixes[0] for name, one in FORMATS.items() if one.reader}
    suffixes |= {suffix[1:]: suffix for one in FORMATS.values() if one.reader for suffix in one.suffixes}
    check_choice("format", format, list(suffixes))
    if memory_splits(source, 1) is not None:
        raise ValueError(option("format") + " is for files, but the source is none; leave it out")
    return Stated(source, suffixes[format])


def file_format(split: Split, stream: io.BufferedReader, csv: Csv) -> Format:
    """By the extension or, for pipes and Hive's part files, by the first bytes."""
    file = split.file
    named = by_suffix(file.suffix)
    if named and named.reader and not named.is_text:
        return named
    is_sparing = split.portion != WHOLE or (file.can_reopen and not named)
    if is_sparing and file.has_ranges():  # the stream might fetch megabytes
        start = file.read_range(0, FIRST_BYTES)
    else:
        start = stream.peek()[:FIRST_BYTES]
    marked = by_first_bytes(start)
    if (not marked or marked.is_text) and csv.encoding == Csv().encoding and _is_binary(start):
        marked = _binary_format(start, named)
    if marked and not marked.is_text:
        if marked.reader:
            return marked
        raise ParseError(_refusal(marked), source=file.name)
    if named and named.reader:
        return named
    marked = by_first_bytes(start.removeprefix(codecs.BOM_UTF8).lstrip())
    if marked and marked.is_text and not file.suffix and not csv.names:
        return marked
    return FORMATS["csv"]


def _is_binary(start: bytes) -> bool:
    """Text may hold a stray control character, and UTF-16 holds many."""
    if len(_CONTROL.findall(start)) < 3:
        return False
    for encoding in "utf-8", *_WIDE_ENCODINGS:
        text = codecs.getincrementaldecoder(encoding)("replace").decode(start).removeprefix("\ufeff")
        odd = sum(not (letter.isprintable() or letter.isspace()) or letter == "\ufffd" for letter in text)
        if odd <= (len(text) // 10 if encoding == "utf-8" else 0):
            return False
    return True


def _binary_format(start: bytes, named: Format | None) -> Format:
    if marked := by_binary_start(start):
        return marked
    if named and not named.is_text and named.libsvm != FORMATS["libsvm"].libsvm:
        return named
    titles = ", ".join(one.title for one in FORMATS.values() if one.reader)
    advice = f"those that are read are {titles}. If it is one of them, state " + option("format", ...)
    return Format("", "a binary file in an unknown format", (), advice=advice)


def _refusal(format: Format) -> str:
    if format.name in COMPRESSIONS:
        return f"this is compressed with {format.title}; let its name end in {format.suffixes[0]}"
    return f"this is {format.title}; " + format.advice
