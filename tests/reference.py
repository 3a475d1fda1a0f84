"""Slow, obvious readers that the real ones must agree with. Each raises `Refused` for bad input."""

import json
import math
import re
from fractions import Fraction

import farmhash
import numpy as np

BLANKS = b" \t\n\v\f\r"
DECIMAL = re.compile(rb"([+-]?)([0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE]([+-]?[0-9]+))?")
SPECIAL = re.compile(rb"[+-]?(inf|infinity|nan)", re.IGNORECASE)
INDEX = re.compile(rb"[+-]?[0-9]+")


class Refused(Exception):
    pass


def number(text, dtype):
    """By exact arithmetic."""
    dtype, match = np.dtype(dtype), DECIMAL.fullmatch(text)
    if dtype.kind == "f" and SPECIAL.fullmatch(text):
        return dtype.type(float(text))
    if not match:
        raise Refused(text)
    sign, bound = -1 if match[1] == b"-" else 1, len(text) + 400
    exact = Fraction(match[2].decode()) * Fraction(10) ** max(-bound, min(bound, int(match[3] or 0)))
    if dtype.kind == "i":
        if exact.denominator != 1 or not np.iinfo(dtype).min <= sign * exact <= np.iinfo(dtype).max:
            raise Refused(text)
        return dtype.type(sign * int(exact))
    info = np.finfo(dtype)
    power = exact.numerator.bit_length() - exact.denominator.bit_length()
    power -= exact < Fraction(2) ** power
    step = Fraction(2) ** (max(power, info.minexp) - info.nmant)
    rounded = round(exact / step) * step  # to even
    return dtype.type(math.copysign(math.inf if rounded >= 2**info.maxexp else float(rounded), sign))


def index(text, width=None, base=0):
    if not INDEX.fullmatch(text) or not 0 <= int(text) - base < (width or 2**63 - 1) or int(text) >= 2**63:
        raise Refused(text)
    return int(text) - base


def tokens(cell, delimiters, strip=False):
    """`delimiters` is a list of bytes, or `None`."""
    if delimiters is None:
        parts = [cell]
    else:
        literals = sorted(filter(None, delimiters), key=len, reverse=True)
        parts = re.split(b"|".join(map(re.escape, literals)), cell) if literals else [cell]
        if b"" in delimiters:
            parts = [bytes([byte]) for part in parts for byte in part]
    return [token for part in parts if (token := part.strip(BLANKS) if strip else part)]


def ids(cell, num_buckets, delimiters, strip=False):
    return [farmhash.fingerprint64(token) % num_buckets for token in tokens(cell, delimiters, strip)]


def key_values(cell, width, between=b",", within=b":", dtype="float32", keys="index", base=0):
    row = []
    for pair in tokens(cell, [between], strip=True):
        key, _, value = pair.rpartition(within) if keys == "hash" else pair.partition(within)
        key = key.strip(BLANKS)
        try:
            if not key:
                raise Refused
            column = farmhash.fingerprint64(key) % width if keys == "hash" else index(key, width, base)
            row.append((column, number(value.strip(BLANKS), dtype)))
        except Refused:
            raise Refused(pair) from None
    return row


def libsvm_line(
    line,
    num_features=None,
    index_base=0,
    dtype="float32",
    label_dtype="float64",
    labels="number",
    entries="pair",
    qid=True,
    comments=False,
):
    """The parts of one line by name, or `None` if it holds no data."""
    data, hash_sign, comment = line.partition(b"#")
    words = data.split()
    if not words:
        return None
    row = dict.fromkeys(["label", "weight", "qid", "comment"])

    head = [] if labels == "none" else words[:1]
    if labels == "multi":
        if entries != "index" and b":" in words[0]:
            head = []
        while head and head[-1].endswith(b",") and len(head) < len(words) and b":" not in words[len(head)]:
            head.append(words[len(head)])
        row["label"] = [index(b"%d" % number(text, "int64")) for text in tokens(b",".join(head), [b","])]
    words = words[len(head) :]
    if hash_sign and not words and data == data.rstrip(BLANKS):
        raise Refused(line)
    if labels == "number":
        row["label"] = number(head[0], label_dtype)
    elif labels == "weighted":
        label, _, weight = head[0].partition(b":")
        row["label"], row["weight"] = number(label, label_dtype), number(weight, "float64")
    elif labels == "text":
        first, last = head[0].split(b":")[0], head[0].split(b":")[-1]
        is_key = first.lower() == b"qid" or _accepts(index, first)
        if b":" in head[0] and is_key and _accepts(number, last, "float64"):
            raise Refused(head[0])
        row["label"] = _text(head[0])

    if words and words[0][:4].lower() == b"qid:":
        text = words.pop(0)[4:]
        row["qid"] = number(text, "int64") if qid else None
    row["entries"], row["fields"] = [], []
    for word in words:
        parts = word.split(b":")
        if len(parts) != {"index": 1, "pair": 2, "ffm": 3}[entries]:
            raise Refused(word)
        if entries == "ffm":
            row["fields"].append(index(parts.pop(0), 2**31 - 1))
        column = index(parts[0], num_features, index_base)
        row["entries"].append(column if entries == "index" else (column, number(parts[1], dtype)))
    if comments and hash_sign:
        row["comment"] = _text(comment.strip(BLANKS))
    return row


def libsvm_file(text, **options):
    """The good rows, and the numbers of the bad lines."""
    rows, bad = [], []
    for line_number, line in enumerate(re.split(rb"\r\n|\n|\r", text.removeprefix(b"\xef\xbb\xbf")), 1):
        try:
            row = libsvm_line(line, **options)
            if row and rows and (row["qid"] is None) != (rows[0]["qid"] is None):
                raise Refused(line)
            rows += [row] if row else []
        except Refused:
            bad.append(line_number)
    return rows, bad


def csv_rows(text, separator, padded, escapes):
    """Each row of lines whose quotes always count: its line from 0, and its cells or `None`."""
    blanks = b" *+" * padded
    ends = rb"%s\r\n" % separator
    escape = rb'\\[\\"%s]' % ends if escapes else b"(?!)"
    quoted = re.compile(rb'%s"((?:%s|[^"]|"")*+)" *(?=[%s])' % (blanks, escape, ends))
    escaped = re.compile(rb'%s(?!")((?:%s|[^\\%s])*+)(?=[%s])' % (blanks, escape, ends, ends))
    bare = re.compile(rb'%s(?!")([^%s]*+)' % (blanks, ends))
    rows, at = [], 0
    while at < len(text):
        line, cells = len(re.findall(rb"\r\n|\r|\n", text[:at])), []
        while match := quoted.match(text, at) or escaped.match(text, at) or bare.match(text, at):
            cell = match[1].rstrip(b" ") if padded and match.re is not quoted else match[1]
            if match.re is not bare:
                pairs = escape + b'|""' * (match.re is quoted)
                cell = re.sub(pairs, lambda pair: pair[0][1:], cell)
            cells.append(cell)
            at = match.end() + (text[match.end()] == separator[0])
            if at == match.end():
                break
        rows.append((line, cells if match else None))
        at = re.compile(rb"\r\n|\r|\n").search(text, at).end()
    return rows


def _text(data):
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Refused(data) from None


def _accepts(reader, *arguments):
    try:
        reader(*arguments)
    except Refused:
        return False
    return True


def json_object(line):
    """As Python's `json` reads a line, or `None` if it is no object."""
    try:
        value = json.loads(line.decode())
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
