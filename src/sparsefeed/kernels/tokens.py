"""The tokenizer: cuts a block into lines, and cells into tokens.

As in simdjson (Langdale and Lemire, 2019), vector compares mark the bytes of interest in bitmaps, and the
positions are then read off the bits, so that no branch depends on a token's length.
"""

import functools
from typing import NamedTuple

import numpy as np

from sparsefeed.kernels.compile import Array, inline, kernel, wide
from sparsefeed.kernels.memory import INT32, empty, readonly
from sparsefeed.kernels.spans import CR, LF, MARGIN, Spans
from sparsefeed.kernels.vectors import (
    CAN_COMPRESS_BYTES,
    bits,
    convert,
    count_ones,
    first_lanes,
    load_unchecked,
    set_bit_places,
    store,
    trailing_zeros,
)

ONE = np.uint64(1)
SLACK = 64  # spare items that `list_bits` may write behind its result
# The bitmaps of a block. FIRSTS and LASTS first hold where cells begin and where their edges are.
SEPARATORS, FIRSTS, LASTS, RANKS = range(4)


class Delimiters(NamedTuple):
    ranges: Array  # of single bytes: the lowest, and how many follow it
    long: Array  # the others, longest first, end to end
    long_ends: Array
    every_byte: bool


@functools.lru_cache(maxsize=256)
def delimiters(*literals: bytes) -> Delimiters:
    """Any of these literals. The leftmost match wins, then the longest; `b""` matches always."""
    ranges: list[list[int]] = []
    for (byte,) in sorted({literal for literal in literals if len(literal) == 1}):
        if ranges and sum(ranges[-1]) + 1 == byte:
            ranges[-1][1] += 1
        else:
            ranges.append([byte, 0])
    long = sorted((literal for literal in literals if len(literal) > 1), key=len, reverse=True)
    return Delimiters(
        np.array(ranges, np.uint8).reshape(-1, 2),
        readonly(np.frombuffer(b"".join(long), np.uint8)),
        np.cumsum([0, *map(len, long)]),
        b"" in literals,
    )


BLANKS = delimiters(b" ", b"\t", b"\n", b"\v", b"\f", b"\r")


def split(cells: Spans, at: Delimiters) -> tuple[Array, Spans]:
    """The tokens of cells that are in text order, less empty ones, and the offsets of each cell's."""
    marks = _bitmaps(cells.text, 4)
    if at.every_byte:
        marks[FIRSTS] = ~np.uint64(0)
    if len(at.long):
        _mark_long_delimiters(*cells, at.long, at.long_ends, marks[SEPARATORS])
    offsets = empty(cells.size + 1, INT32)
    count = mark_tokens(*cells, at.ranges, marks, offsets)
    return offsets, Spans(cells.text, _positions(marks[FIRSTS], count), _positions(marks[LASTS], count))


def split_lines(text: Array, end: int = LF, other_end: int = CR) -> Spans:
    """The lines between the margins, empty ones too. Each ends in `end`, or in an `other_end` without one."""
    marks = _bitmaps(text, 1)[0]
    ends = _positions(marks, mark_line_ends(text, end, other_end, marks))
    starts = empty(len(ends), INT32)
    starts[:1] = MARGIN
    np.add(ends[:-1], 1, out=starts[1:])
    return Spans(text, starts, ends)


def contains(text: Array, any_of: Delimiters) -> bool:
    """Whether one of these single bytes is in the block, or near it."""
    marks = _bitmaps(text, 1)[0]
    _mark_bytes(text, any_of.ranges, marks)
    return bool(np.count_nonzero(marks))


def _bitmaps(text: Array, count: int) -> Array:
    """A bit for each position up to the end of the last span, so 64-byte loads stay inside the margin."""
    return np.zeros((count, (len(text) - MARGIN) // 64 + 1), np.uint64)


def _positions(marks: Array, count: int) -> Array:
    positions = empty(count + SLACK, INT32)
    list_bits(marks, count, positions)
    return positions[:count]


@inline
def _bit(position: int) -> np.uint64:
    return ONE << np.uint64(position & 63)


@inline
def matches_at(text: Array, at: int, literals: Array, start: int, end: int) -> bool:
    """Whether `literals[start:end]` stands at `text[at]`."""
    while start < end and text[at] == literals[start]:
        at, start = at + 1, start + 1
    return start == end


@kernel
def list_bits(marks: Array, count: int, positions: Array) -> None:
    """Write the positions of the `count` set bits."""
    usual = min(count // len(marks) + 2, 60)  # listing this many for every word makes the loop predictable
    listed = 0
    for word in range(len(marks)):
        left = marks[word]
        found = count_ones(left)
        if CAN_COMPRESS_BYTES:
            places = set_bit_places(left)
            store(positions, listed, convert(first_lanes(places, 16), np.int32) + 64 * word)
            if max(found, usual) > 16:
                store(positions, listed, convert(places, np.int32) + 64 * word)
        else:
            for group in range(listed, listed + max(found, usual), 4):
                for i in range(4):
                    positions[np.uint64(group + i)] = 64 * word + trailing_zeros(left)
                    left &= left - ONE
        listed += found


@kernel
def mark_line_ends(text: Array, end: int, other_end: int, marks: Array) -> int:
    count = 0
    for word in range(MARGIN // 64, len(marks)):
        chunk, following = load_unchecked(text, 64 * word, 64), load_unchecked(text, 64 * word + 1, 64)
        marks[word] = bits((chunk == end) | ((chunk == other_end) & (following != end)))
        if word == len(marks) - 1:
            marks[word] &= _bit(len(text) - MARGIN) - ONE
        count += count_ones(marks[word])
    return count


@kernel
def _mark_bytes(text: Array, ranges: Array, marks: Array) -> None:
    for i in range(len(ranges)):
        lowest, more = ranges[i, 0], ranges[i, 1]
        for word in range(len(marks)):
            marks[word] |= bits(load_unchecked(text, 64 * word, 64) - lowest <= more)


@kernel
def _mark_long_delimiters(
    text: Array, starts: Array, ends: Array, literals: Array, literal_ends: Array, marks: Array
) -> None:
    cell, free = 0, 0  # a match lies within one cell, and after the match before it
    for word in range(len(marks)):
        chunk, following = load_unchecked(text, 64 * word, 64), load_unchecked(text, 64 * word + 1, 64)
        likely = np.uint64(0)
        for start in literal_ends[:-1]:
            likely |= bits((chunk == literals[start]) & (following == literals[start + 1]))
        while likely:
            at = 64 * word + trailing_zeros(likely)
            likely &= likely - ONE
            while cell < len(ends) and ends[cell] <= at:
                cell += 1
            if cell == len(ends) or at < max(free, starts[cell]):
                continue
            for i in range(len(literal_ends) - 1):
                start, end = literal_ends[i], literal_ends[i + 1]
                if at + end - start <= ends[cell] and matches_at(text, at, literals, start, end):
                    free = at + end - start
                    for position in range(at, free):
                        marks[np.uint64(position >> 6)] |= _bit(position)
                    break


@kernel
def mark_tokens(text: Array, starts: Array, ends: Array, ranges: Array, marks: Array, offsets: Array) -> int:
    """Mark where tokens start and end, fill `offsets`, and return the number of tokens."""
    separators, firsts, lasts, ranks = marks[SEPARATORS], marks[FIRSTS], marks[LASTS], marks[RANKS]
    _mark_bytes(text, ranges, separators)
    for cell in range(len(starts)):
        start, end = wide(starts[cell]), wide(ends[cell])
        firsts[np.uint64(start >> 6)] |= _bit(start)
        lasts[np.uint64(start >> 6)] -= _bit(start)
        lasts[np.uint64(end >> 6)] += _bit(end)

    count = 0
    in_cell = in_token = np.uint64(0)
    for word in range(len(firsts)):
        in_cell = lasts[word] - (in_cell >> 63)  # 2**end - 2**start has the bits between them set
        after_token = in_token >> 63
        in_token = in_cell & ~separators[word]
        after_token |= in_token << 1
        goes_on = in_token & after_token & ~firsts[word]
        firsts[word], lasts[word], ranks[word] = in_token ^ goes_on, after_token ^ goes_on, count
        count += count_ones(in_token ^ goes_on)

    for cell in range(len(starts)):
        start = wide(starts[cell])
        at = np.uint64(start >> 6)
        offsets[cell] = wide(ranks[at]) + count_ones(firsts[at] & (_bit(start) - ONE))
    offsets[len(starts)] = count
    return count
