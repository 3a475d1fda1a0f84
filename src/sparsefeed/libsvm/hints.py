"""Recognises lines of another dialect or format, so that the error can name the option that reads them."""

import codecs
import re

from sparsefeed.columns.cells.faults import INTEGER, NUMBER
from sparsefeed.formats import COMPRESSIONS, Format, by_first_bytes
from sparsefeed.remedies import call, option

_SEEN_CHARACTERS = 1000
_HEADER = re.compile(r"[0-9]{1,19}([ \t]+[0-9]{1,19}){2}")  # rows, features, labels
_WHOLE = re.compile(r"[+-]?[0-9]+(\.0*)?")
_ENTRY = re.compile(r"[0-9]+|\w+:\S+|#.*")
_ESCAPED_BYTE = re.compile(rb"\\x([0-9a-f]{2})")
_WITH_A_SPEC = call("Spec", "with a Spec")
_READ_WITH = "; read such files with "

TABLE = "this looks like a CSV or another table, not LIBSVM text; read tables " + _WITH_A_SPEC
SEVERAL_LINES = "the cell holds several lines; give each a cell of its own"


def label_hint(label: str, line: str, labels: str) -> str | None:
    """What a line whose label was refused under the option `labels` seems to be."""
    label, line = label[:_SEEN_CHARACTERS], line[:_SEEN_CHARACTERS]
    if hint := other_format(line):
        return hint
    ids = [part.strip() for part in label.rstrip(",").split(",")]
    is_list = ":" in line or all(map(_WHOLE.fullmatch, line.replace(",", " ").split()))
    if labels == "number" and "," in label and is_list and all(map(_WHOLE.fullmatch, ids)):
        hint = "this looks like several labels" + _READ_WITH + option("labels", "multi")
        return hint if ":" in line else hint + ", or a CSV " + _WITH_A_SPEC
    if _is_table(line):
        return TABLE
    head, colon, rest = label.partition(":")
    if labels == "weighted" and not colon and NUMBER.fullmatch(label):
        return "the label has no weight; write label:weight, or pass " + option("labels", "number")
    if labels == "number" and colon and (NUMBER.fullmatch(head) or head == "qid") and rest:
        hint = "an entry stands where the label should; add one, or read such files with "
        hint += option("labels", "none") + ", with " + option("labels", "multi") + " if only some lines have "
        return hint + "labels, or with " + option("labels", "weighted") + " if this is label:weight"
    if labels != "text" and not any(map(NUMBER.fullmatch, [head, *ids])):
        if re.fullmatch(r"\w[\w./-]*", label) and all(map(_ENTRY.fullmatch, line.split()[1:2])):
            hint = "the label is not a number; put # before a title, or read such files with "
            return hint + option("labels", "text")
        return "this is not a LIBSVM line, such as 1 3:0.5 17:1; correct it, or put # before a title"
    return None


def entry_hint(entry: str, line: str, entries: str, labels: str) -> str | None:
    """What a line with an entry that was refused under the option `entries` seems to be."""
    entry, line = entry[:_SEEN_CHARACTERS], line[:_SEEN_CHARACTERS]
    if hint := other_format(line):
        return hint
    parts = entry.split(":")
    if labels == "none" and len(parts) == 1 and line.split()[:1] == [entry] and ":" in line:
        return "the line starts with a label; leave out " + option("labels", "none")
    if parts[0].lower() == "qid":
        return "a qid must come once, right after the label; move it there"
    form = {1: "index", 2: "pair", 3: "ffm"}.get(len(parts))
    if form != entries and all(map(INTEGER.fullmatch, parts[:-1])) and NUMBER.fullmatch(parts[-1]):
        remedy = _READ_WITH + option("entries", form)
        if form == "ffm":
            return "this looks like libffm's field:index:value" + remedy
        if form == "pair":
            return "this looks like index:value" + remedy
        if ":" not in line and all(map(INTEGER.fullmatch, line.split()[1:-1] + parts)):
            if _HEADER.fullmatch(line.strip()):
                remedy += ", or with " + option("labels", "multi")
                remedy += ' if this first line is "rows features labels"'
            return "this looks like a bare index" + remedy
    if ":" not in line and (_is_table(line) or (NUMBER.fullmatch(entry) and not INTEGER.fullmatch(entry))):
        return TABLE
    if len(parts) == 1 and entries != "index":
        return "the entry has no colon; write index:value without blanks, and # before a comment"
    if len(parts) > 2 and re.search("[,;]", entry):
        hint = "this looks like several entries; separate them with blanks, or read "
        return hint + call("parse_kv", "cells with parse_kv")
    return None


def other_format(line: str) -> str | None:
    """`line` has the bytes that are not UTF-8 as escapes."""
    start = _ESCAPED_BYTE.sub(lambda escape: bytes.fromhex(escape[1].decode()), line[:64].encode())
    if format := by_first_bytes(start):
        return format_hint(format)
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "this looks like UTF-32; pass " + option("encoding", "utf-32")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "this looks like UTF-16; pass " + option("encoding", "utf-16")
    if line.startswith("\ufeff"):
        return "a byte-order mark stands inside the data, as when files are joined; remove it"
    if "\0" in line[:2] and "\0" in line[2:4]:
        hint = "this looks like UTF-16 or binary data; pass "
        return hint + option("encoding", "utf-16-le") + ' or "utf-16-be" for text'
    if re.search(r"[\r\n]", line.strip()):
        return SEVERAL_LINES
    if "\0\0\0\0" in line or "\\x" in line.partition("#")[0][:100].replace("\\xa0", ""):
        hint = "this looks like binary data, or text in another encoding; unpack it, or pass "
        return hint + option("encoding", ...)
    if "\xa0" in line or r"\xa0" in line:
        return "the line has a no-break space; replace it with a plain one"
    return None


def format_hint(format: Format) -> str:
    seems = f"this looks like {format.title}"
    if format.name in COMPRESSIONS:
        return f"{seems}; decompress it, or give the file a name that ends in {format.suffixes[0]}"
    if format.reader:
        return f"{seems}, not LIBSVM text; read tables " + _WITH_A_SPEC
    return f"{seems}, not LIBSVM text; unpack or convert it first"


def _is_table(line: str) -> bool:
    """Separators, and nothing like an entry."""
    return not re.search(r"[0-9]:[-+.0-9]", line) and any(separator in line.strip() for separator in ",;\t|")
