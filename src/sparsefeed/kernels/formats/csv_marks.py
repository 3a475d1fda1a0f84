"""Finds what shapes delimited text: separators, line ends, quotes and backslashes."""

import numpy as np

from sparsefeed.kernels.text.spans import CR, LF, SPACE, stands_at
from sparsefeed.kernels.text.tokenizer import ONE
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import bits, load_unchecked, trailing_zeros

MAX_QUOTED_BYTES = 64 << 20  # a quote that is still open after this much counts as unclosed
QUOTE = ord('"')
BACKSLASH = ord("\\")
LINE_BREAK, DOUBLED_QUOTE, ESCAPE = 1, 2, 4  # bits for what a cell holds


@inline
def marks_at(text: Array, at: int, byte: int) -> np.uint64:
    """A bit for each line end or `byte` among the next 64."""
    window = load_unchecked(text, at, 64)
    return bits((window == byte) | (window == LF) | (window == CR))


@inline
def take_mark(text: Array, base: int, marks: np.uint64, byte: int) -> tuple[int, int, np.uint64]:
    """The next mark, given the `marks` from `base` on that are still ahead. Gives those two anew."""
    while marks == 0:
        base += 64
        marks = marks_at(text, base, byte)
    return base + trailing_zeros(marks), base, marks & marks - ONE


@inline
def next_mark(text: Array, at: int, byte: int) -> int:
    mark, _, _ = take_mark(text, at, marks_at(text, at, byte), byte)
    return mark


@inline
def after_line_end(text: Array, at: int) -> int:
    return at + 1 + ((text[at] == CR) & (text[at + 1] == LF))


@inline
def skip_spaces(text: Array, at: int) -> int:
    while text[at] == SPACE:
        at += 1
    return at


@inline
def count_breaks(text: Array, at: int, line_end: int) -> int:
    breaks = 0
    while True:
        at = after_line_end(text, next_mark(text, at, wide(LF)))
        if at > line_end:
            return breaks
        breaks += 1


@inline
def is_escapable(byte: int, separator: int) -> bool:
    return byte in (BACKSLASH, QUOTE, LF, CR) or byte == separator


@inline
def closing_quote(text: Array, opening: int, stop: int, escapes: bool) -> tuple[int, int]:
    """Where it is (`stop` if nowhere within the limit), and what the cell holds.

    Without `escapes`, `ESCAPE` tells of a backslash before a quote, the closing one included.
    """
    holds = 0
    at = opening + 1
    last = min(stop - 1, opening + MAX_QUOTED_BYTES)
    other = BACKSLASH if escapes else QUOTE
    while at <= last:
        window = load_unchecked(text, at, 64)
        stops = bits((window == QUOTE) | (window == other))
        if bits((window == LF) | (window == CR)) & (stops - ONE) & ~stops:
            holds |= LINE_BREAK
        if not stops:
            at += 64
            continue
        at += trailing_zeros(stops)
        if at > last:
            break
        if text[at] == BACKSLASH:
            holds |= ESCAPE
            at += 2 if text[at + 1] in (QUOTE, BACKSLASH) else 1
            continue
        if text[at - 1] == BACKSLASH:
            holds |= ESCAPE
        if text[at + 1] != QUOTE:
            return at, holds
        holds |= DOUBLED_QUOTE
        at += 2
    return stop, holds


@inline
def after_quote(text: Array, closing: int, stop: int, separator: Array) -> int:
    """Where the separator or line end behind a quoted cell is, or 0 if the cell does not end so."""
    if closing == stop:
        return 0
    at = closing + 1 if separator[0] == SPACE else skip_spaces(text, closing + 1)
    return at if text[at] in (LF, CR) or stands_at(text, at, separator) else 0


@kernel
def holds_two_backslashes(text: Array, start: int, end: int) -> bool:
    while start < end and not (text[start] == BACKSLASH and text[start + 1] == BACKSLASH):
        start += 1
    return start < end


@kernel
def escaped_end(text: Array, at: int, stop: int, separator: Array) -> tuple[int, int]:
    """The end of a cell without quotes, or `stop` if it goes on. And its last backslash, or 0.

    The end is 0 if the cell is meant as written. That is so without a backslash, and with one that escapes
    nothing: Spark escapes only within quotes.
    """
    backslash = 0
    while at < stop:
        if text[at] == BACKSLASH:
            backslash = at
            if not is_escapable(wide(text[at + 1]), wide(separator[0])):
                return 0, backslash
            at += 2
        elif text[at] in (LF, CR) or stands_at(text, at, separator):
            return at if backslash else 0, backslash
        else:
            at += 1
    return stop, backslash


@kernel
def are_whole_rows(text: Array, at: int, last: int, separator: Array, fewest: int, most: int) -> bool:
    """Whether each line from `at` to the one that holds `last` is empty or has so many cells."""
    start = at
    cells = 1
    while start <= last:
        at = next_mark(text, at, wide(separator[0]))
        if text[at] != separator[0]:
            if at > start and not fewest <= cells <= most:
                return False
            start = at = at + 1
            cells = 1
        elif stands_at(text, at, separator):
            at += len(separator)
            cells += 1
        else:
            at += 1
    return True
