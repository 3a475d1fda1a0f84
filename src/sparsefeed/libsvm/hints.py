"""Recognises lines of another dialect or format, so that the error can name the option that reads them."""

import re

from sparsefeed.columns.cells.faults import INTEGER, NUMBER

HEADER = r"[ \t]*([0-9]{1,19})[ \t]+([0-9]{1,19})[ \t]+([0-9]{1,19})[ \t]*"  # rows, features, labels

_SEEN_CHARACTERS = 1000
_WHOLE = re.compile(r"[+-]?[0-9]+(\.0*)?")
_ENTRY = re.compile(r"[0-9]+|\w+:\S+|#.*")
TABLE = "this looks like a CSV or another table, not LIBSVM text; read tables with a Spec"
SEVERAL_LINES = "the cell holds several lines; give each a cell of its own"
_OTHER_FILES = {
    (r"\xff\xfe" "\0\0", "\0\0" r"\xfe\xff"): 'this looks like UTF-32; pass encoding="utf-32"',
    (r"\xff\xfe", r"\xfe\xff"): 'this looks like UTF-16; pass encoding="utf-16"',
    ("\x1f" r"\x8b",): "this looks like gzip; decompress it, or give the file a name that ends in .gz",
    ("BZh9",): "this looks like bzip2; decompress it, or give the file a name that ends in .bz2",
    (r"\xfd7zXZ",): "this looks like xz; decompress it, or give the file a name that ends in .xz",
    (r"(\xb5/\xfd",): "this looks like zstd; decompress it, or give the file a name that ends in .zst",
    ("PK\3\4",): "this looks like a zip or .npz archive, not LIBSVM text; unpack it first",
    ("PAR1", '{"'): "this looks like Parquet or JSON, not LIBSVM text; read tables with a Spec",
    ("\ufeff",): "a byte-order mark stands inside the data, as when files are joined; remove it",
}


def label_hint(label: str, line: str, labels: str) -> str | None:
    """What a line whose label was refused under the option `labels` seems to be."""
    label, line = label[:_SEEN_CHARACTERS], line[:_SEEN_CHARACTERS]
    if hint := other_format(line):
        return hint
    ids = [part.strip() for part in label.rstrip(",").split(",")]
    is_list = ":" in line or all(map(_WHOLE.fullmatch, line.replace(",", " ").split()))
    if labels == "number" and "," in label and is_list and all(map(_WHOLE.fullmatch, ids)):
        hint = 'this looks like several labels; read such files with labels="multi"'
        return hint if ":" in line else f"{hint}, or a CSV with a Spec"
    if _is_table(line):
        return TABLE
    head, colon, rest = label.partition(":")
    if labels == "weighted" and not colon and NUMBER.fullmatch(label):
        return 'the label has no weight; write label:weight, or pass labels="number"'
    if labels == "number" and colon and (NUMBER.fullmatch(head) or head == "qid") and rest:
        return (
            'an entry stands where the label should; add one, or read such files with labels="none", with '
            'labels="multi" if only some lines have labels, or with labels="weighted" if this is label:weight'
        )
    if labels != "text" and not any(map(NUMBER.fullmatch, [head, *ids])):
        if re.fullmatch(r"\w[\w./-]*", label) and all(map(_ENTRY.fullmatch, line.split()[1:2])):
            return 'the label is not a number; put # before a title, or read such files with labels="text"'
        return "this is not a LIBSVM line, such as 1 3:0.5 17:1; correct it, or put # before a title"
    return None


def entry_hint(entry: str, line: str, entries: str, labels: str) -> str | None:
    """What a line with an entry that was refused under the option `entries` seems to be."""
    entry, line = entry[:_SEEN_CHARACTERS], line[:_SEEN_CHARACTERS]
    if hint := other_format(line):
        return hint
    parts = entry.split(":")
    if labels == "none" and len(parts) == 1 and line.split()[:1] == [entry] and ":" in line:
        return 'the line starts with a label; leave out labels="none"'
    if parts[0].lower() == "qid":
        return "a qid must come once, right after the label; move it there"
    form = {1: "index", 2: "pair", 3: "ffm"}.get(len(parts))
    if form != entries and all(map(INTEGER.fullmatch, parts[:-1])) and NUMBER.fullmatch(parts[-1]):
        if form == "ffm":
            return 'this looks like libffm\'s field:index:value; read such files with entries="ffm"'
        if form == "pair":
            return 'this looks like index:value; read such files with entries="pair"'
        if ":" not in line and all(map(INTEGER.fullmatch, line.split()[1:-1] + parts)):
            hint = 'this looks like a bare index; read such files with entries="index"'
            header = ', or with labels="multi" if this first line is "rows features labels"'
            return hint + header * bool(re.fullmatch(HEADER, line.strip()))
    if ":" not in line and (_is_table(line) or (NUMBER.fullmatch(entry) and not INTEGER.fullmatch(entry))):
        return TABLE
    if len(parts) == 1 and entries != "index":
        return "the entry has no colon; write index:value without blanks, and # before a comment"
    if len(parts) > 2 and re.search("[,;]", entry):
        return "this looks like several entries; separate them with blanks, or read cells with parse_kv"
    return None


def other_format(line: str) -> str | None:
    """`line` has the bytes that are not UTF-8 as escapes."""
    for starts, hint in _OTHER_FILES.items():
        if line.startswith(starts):
            return hint
    if "\0" in line[:2] and "\0" in line[2:4]:
        return 'this looks like UTF-16 or binary data; pass encoding="utf-16-le" or "utf-16-be" for text'
    if re.search(r"[\r\n]", line.strip()):
        return SEVERAL_LINES
    if "\0\0\0\0" in line or "\\x" in line.partition("#")[0][:100].replace("\\xa0", ""):
        return "this looks like binary data, or text in another encoding; unpack it, or pass encoding="
    if "\xa0" in line or r"\xa0" in line:
        return "the line has a no-break space; replace it with a plain one"
    return None


def _is_table(line: str) -> bool:
    """Separators, and nothing like an entry."""
    return not re.search(r"[0-9]:[-+.0-9]", line) and any(separator in line.strip() for separator in ",;\t|")
