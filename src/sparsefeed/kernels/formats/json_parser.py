"""Checks JSON, and finds the values of an object's members or the items of a list.

What passes here passes Python's `json` too, if it is UTF-8. The little that passes only there, such as very
deep nesting, is left to the caller.
"""

import functools
from typing import NamedTuple

import numpy as np

from sparsefeed.kernels.formats.json_values import (
    LIST,
    OTHER,
    QUOTE,
    STRING,
    scalar_end,
    string_end,
    unescape,
)
from sparsefeed.kernels.text.spans import CR, LF, SPACE, TAB, Spans
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT32, empty, readonly
from sparsefeed.runtime.simd import bits, load_unchecked, load_word, scratch, trailing_zeros

COLON, COMMA, OPEN_OBJECT, OPEN_LIST, CLOSE_LIST = b":,{[]"

_DEEPEST = 62  # a word holds a bit for each open bracket
_RECALLED = 1024  # names of the line before
_ODD_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Values(NamedTuple):
    """JSON values as they are written. An absent one has an empty span and the kind 0."""

    spans: Spans
    kinds: Array
    seen: int  # the bits of all kinds among them


def members(lines: Spans, names: tuple[str, ...]) -> list[Values] | None:
    """For each name its value in each line, or `None` unless every line is one object."""
    if not lines.bytes_at(0).rstrip().endswith(b"}"):  # as in pretty-printed JSON, whose many lines are short
        return None
    table = empty(3 * len(names) * lines.size, INT32).reshape(len(names), 3, lines.size)
    table.fill(0)
    if not _walk(*lines, *_name_table(names), *_room(lines), table, np.empty(0, INT32)):
        return None
    return _as_values(lines.text, table)


def items(lists: Spans) -> tuple[Array, Values]:
    """The offsets of each list's items, and the items. A span that is no list has none."""
    most = int((lists.ends - lists.starts).sum()) // len("0,")
    table, offsets = empty(3 * most, INT32).reshape(1, 3, most), empty(lists.size + 1, INT32)
    _walk(*lists, *_name_table(()), *_room(lists), table, offsets)
    return offsets, _as_values(lists.text, table[:, :, : offsets[-1]])[0]


def _as_values(text: Array, table: Array) -> list[Values]:
    seen = np.bitwise_or.reduce(table[:, 2], axis=1).tolist()
    return [Values(Spans(text, *own[:2]), own[2], bits) for own, bits in zip(table, seen, strict=True)]


def _room(spans: Spans) -> tuple[Array, Array]:
    """For a name without its escapes: to write it, and to read it as the kind of array that text is."""
    room = empty(int((spans.ends - spans.starts).max(initial=0)) + 8, np.uint8)
    return room, readonly(room)


@functools.lru_cache(maxsize=16)
def _name_table(names: tuple[str, ...]) -> tuple[Array, Array, Array]:
    """The names end to end, their offsets, and a hash table of their numbers."""
    encoded = [name.encode(errors="surrogatepass") for name in names]
    known, bounds = np.frombuffer(b"".join(encoded) + bytes(8), np.uint8), np.cumsum([0, *map(len, encoded)])
    slots = np.full(64 << len(names).bit_length(), -1, INT32)  # so sparse that a second try is rare
    _enter_names(known, bounds, slots)
    return known, bounds, slots


@kernel
def _enter_names(known: Array, bounds: Array, slots: Array) -> None:
    for name in range(len(bounds) - 1):
        slots[_slot(known, bounds[name], bounds[name + 1] - bounds[name], known, bounds, slots)] = name


@inline
def _word(text: Array, at: int, left: int) -> np.uint64:
    """The next eight bytes, or the fewer that are left."""
    return load_word(text, at, np.uint64) << np.uint64(max(0, 64 - 8 * left))


@inline
def _slot(text: Array, start: int, size: int, known: Array, bounds: Array, slots: Array) -> np.uint64:
    """The slot that holds this name's number, or else a free one."""
    mixed, done = np.uint64(0), 0
    while done < size:
        mixed = (mixed ^ mixed >> np.uint64(32) ^ _word(text, start + done, size - done)) * _ODD_FACTOR
        done += 8
    slot = (mixed >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32)
    while slots[slot] >= 0:
        name = np.uint64(slots[slot])
        other, done = bounds[name], 0
        if bounds[name + np.uint64(1)] - other == size:
            while done < size and _word(text, start + done, size - done) == _word(
                known, other + done, size - done
            ):
                done += 8
            if done >= size:
                break
        slot = slot + np.uint64(1) & np.uint64(len(slots) - 1)
    return slot


@inline
def _skip_blanks(text: Array, at: int) -> int:
    while text[np.uint64(at)] <= SPACE and text[np.uint64(at)] in (SPACE, TAB):
        at += 1
    return at


@inline
def _common_bytes(text: Array, at: int, other: int) -> int:
    """How many of the next 32 are the same in both places."""
    return trailing_zeros(~bits(load_unchecked(text, at, 32) == load_unchecked(text, other, 32)))


@kernel
def _walk(
    text: Array,
    starts: Array,
    ends: Array,
    known: Array,
    bounds: Array,
    slots: Array,
    room: Array,
    room_text: Array,
    table: Array,
    offsets: Array,
) -> bool:
    """Note the start, end and kind of each outermost value: in lists if given `offsets`, else in lines."""
    are_lists, count = len(offsets) > 0, 0
    # Most lines have the names of the one before: where each was, its size up to the value, and its field.
    places, sizes, fields = (
        scratch(_RECALLED, np.int32),
        scratch(_RECALLED, np.int32),
        scratch(_RECALLED, np.int32),
    )
    for number in range(_RECALLED):
        places[number], sizes[number] = 0, 33  # which nothing matches
    for row in range(len(starts)):
        at = wide(starts[row]) if are_lists else _skip_blanks(text, wide(starts[row]))
        if are_lists:
            offsets[row] = count
            if at == ends[row] or text[at] != OPEN_LIST:
                continue
        elif text[at] != OPEN_OBJECT:
            return False
        depth = objects = field = start = number = 0
        while True:
            start, byte = at if depth == 1 else start, text[np.uint64(at)]
            if byte in (OPEN_OBJECT, OPEN_LIST):
                depth, objects, kind = depth + 1, 2 * objects + (byte == OPEN_OBJECT), 0
                at = _skip_blanks(text, at + 1)
                goes_on = text[np.uint64(at)] != byte + (CLOSE_LIST - OPEN_LIST)
                if depth > _DEEPEST:
                    return False
            else:
                (at, kind), goes_on = scalar_end(text, at), False
                if not kind:
                    return False

            while depth and not goes_on:
                if depth == 1 and kind and field >= 0:
                    own, place = np.uint64(field), np.uint64(count if are_lists else row)
                    table[own, 0, place], table[own, 1, place], table[own, 2, place] = start, at, kind
                    count += 1
                at = _skip_blanks(text, at)
                if text[np.uint64(at)] == COMMA:
                    at, goes_on = _skip_blanks(text, at + 1), True
                elif text[np.uint64(at)] == CLOSE_LIST + (objects & 1) * (OPEN_OBJECT - OPEN_LIST):
                    at, depth, objects, kind = at + 1, depth - 1, objects >> 1, OTHER if objects & 1 else LIST
                else:
                    return False
            if not depth:
                break

            if not objects & 1:
                continue
            own, number = np.uint64(number % _RECALLED), number + (depth == 1)
            if depth == 1 and _common_bytes(text, at, wide(places[own])) >= sizes[own]:
                at, field = _skip_blanks(text, at + sizes[own]), wide(fields[own])
                continue
            end, kind = string_end(text, at) if text[np.uint64(at)] == QUOTE else (at, 0)
            colon = _skip_blanks(text, end) if kind else at
            if not kind or text[np.uint64(colon)] != COLON:
                return False
            value = _skip_blanks(text, colon + 1)
            if depth == 1:
                name, first, size = text, at + 1, end - at - 2
                if kind != STRING:
                    name, first, size = room_text, 0, unescape(text, at, room, wide(0))
                field = wide(slots[_slot(name, first, size, known, bounds, slots)])
                places[own], sizes[own], fields[own] = at, value - at, field
            at = value
        if not are_lists and text[_skip_blanks(text, at)] not in (CR, LF):
            return False
    if are_lists:
        offsets[len(starts)] = count
    return True
