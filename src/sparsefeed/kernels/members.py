"""Cuts lines of JSON objects into the names and values of their members.

Only the object's own syntax and strings without escapes are checked. Of any other value just the end is
found, so a parser still has to read it.
"""

from typing import NamedTuple

import numpy as np

from sparsefeed.kernels.compile import Array, inline, kernel, wide
from sparsefeed.kernels.memory import INT32, empty
from sparsefeed.kernels.spans import CR, LF, SPACE, Spans
from sparsefeed.kernels.vectors import bits, load_unchecked, trailing_zeros

QUOTE, BACKSLASH, COLON, COMMA, OPEN, CLOSE = b'"\\:,{}'
_SHORTEST = len('"":0,')


class Members(NamedTuple):
    names: Spans  # within their quotes
    values: Spans  # as written
    is_plain: Array  # whether the value is a string without escapes
    lines: Array


def split_members(lines: Spans) -> Members | None:
    """`None` unless each line is one object with members, unescaped names and no blanks but spaces."""
    table = [empty(len(lines.text) // _SHORTEST, INT32) for _ in range(6)]
    count = _split(*lines, *table)
    if count < 0:
        return None
    parts = [part[:count] for part in table]
    return Members(Spans(lines.text, *parts[:2]), Spans(lines.text, *parts[2:4]), *parts[4:])


@inline
def _skip_spaces(text: Array, at: int) -> int:
    while text[np.uint64(at)] == SPACE:
        at += 1
    return at


@inline
def _plain_end(text: Array, at: int) -> int:
    """The next quote, backslash or control character. The line's end is one."""
    while True:
        chunk = load_unchecked(text, at, 32)
        marks = bits((chunk == QUOTE) | (chunk == BACKSLASH) | (chunk < SPACE))
        if marks:
            return at + trailing_zeros(marks)
        at += 32


@inline
def _value_end(text: Array, at: int, end: int) -> int:
    """The first comma or closing bracket that is in no string or bracket, or else `end` or more."""
    depth = 0
    while at < end:
        chunk = load_unchecked(text, at, 32)
        folded = chunk | 0x20  # which makes square brackets curly
        marks = bits((chunk == QUOTE) | (folded == OPEN) | (folded == CLOSE))
        marks |= np.uint64(0) if depth else bits(chunk == COMMA)
        if not marks:
            at += 32
            continue
        at += trailing_zeros(marks)
        if at >= end:
            break
        if text[at] == QUOTE:
            at = _plain_end(text, at + 1)
            while text[at] == BACKSLASH and at + 1 < end:
                at = _plain_end(text, at + 2)
            if text[at] != QUOTE:
                return end
        elif text[at] | 0x20 == OPEN:
            depth += 1
        elif depth:
            depth -= 1
        else:
            break
        at += 1
    return at


@kernel
def _split(
    text: Array,
    starts: Array,
    ends: Array,
    name_starts: Array,
    name_ends: Array,
    value_starts: Array,
    value_ends: Array,
    is_plain: Array,
    lines: Array,
) -> int:
    count = 0
    for line in range(len(starts)):
        at, end, opener = _skip_spaces(text, wide(starts[line])), wide(ends[line]), wide(OPEN)
        while text[np.uint64(at)] == opener:
            name = _skip_spaces(text, at + 1) + 1
            if text[np.uint64(name - 1)] != QUOTE:
                return -1
            name_end = _plain_end(text, name)
            if text[np.uint64(name_end)] != QUOTE:
                return -1
            at = _skip_spaces(text, name_end + 1)
            if text[np.uint64(at)] != COLON:
                return -1
            value = _skip_spaces(text, at + 1)
            plain = text[np.uint64(value)] == QUOTE
            if plain:
                at = _plain_end(text, value + 1)
                plain = text[np.uint64(at)] == QUOTE
            value_end = at + 1 if plain else _value_end(text, value, end)
            if not value < value_end < end:
                return -1
            i = np.uint64(count)
            name_starts[i], name_ends[i], value_starts[i], value_ends[i] = name, name_end, value, value_end
            is_plain[i], lines[i] = plain, line
            at, count, opener = _skip_spaces(text, value_end), count + 1, wide(COMMA)
        if opener == OPEN or text[at] != CLOSE or text[_skip_spaces(text, at + 1)] not in (CR, LF):
            return -1
    return count
