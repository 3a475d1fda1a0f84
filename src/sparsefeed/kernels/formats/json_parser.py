"""Checks JSON, and finds the values of an object's members or the items of a list.

What passes here passes Python's `json` too, if it is UTF-8. The little that passes only there, such as very
deep nesting, is left to the caller.
"""

from typing import NamedTuple

import numpy as np

from sparsefeed.kernels.formats import json_values
from sparsefeed.kernels.formats.json_values import LIST, OTHER, QUOTE, STRING
from sparsefeed.kernels.formats.name_table import Names, field_of, name_hash, name_table
from sparsefeed.kernels.text.spans import CR, LF, SPACE, TAB, Spans
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT32, empty, readonly
from sparsefeed.runtime.simd import bits, load_unchecked, scratch, trailing_zeros

_Room = tuple[Array, Array]  # for a name without its escapes: to write it, and read-only as text is

COLON, COMMA, OPEN_OBJECT, OPEN_LIST, CLOSE_LIST = b":,{[]"

_TO_CLOSING = CLOSE_LIST - OPEN_LIST  # in ASCII, for both kinds of bracket
_DEEPEST = 62  # a word holds a bit for each open bracket
_RECALLED = 1024  # names of the line before
_COMPARED = 32  # bytes of each of them, at most
_NOTED_BITS = 14  # a table of so many bits keeps most unwanted names from being noted twice


class Values(NamedTuple):
    """JSON values as they are written. An absent one has an empty span and the kind 0."""

    spans: Spans
    kinds: Array
    seen: int  # the bits of all kinds among them


class _Others(NamedTuple):
    """The names that were met and are not wanted, each at least once."""

    hashes: Array  # of those last noted
    bounds: Array  # a start and an end for each, with its quotes
    noted: Array  # how many, as its one item


def members(lines: Spans, names: tuple[str, ...]) -> tuple[list[Values], Spans] | None:
    """For each name its value in each line, and the other names. `None` unless every line is one object.

    The values that were found can be passed as lines in their turn.
    """
    if not lines.bytes_at(0).rstrip().endswith(b"}"):  # as in pretty-printed JSON, whose many lines are short
        return None
    table = empty(3 * len(names) * lines.size, INT32).reshape(len(names), 3, lines.size)
    table.fill(0)
    others = _no_others(int(lines.ends[-1] - lines.starts[0]) // len('"":0') + 1)
    if not _walk(lines, name_table(names), _room(lines), table, np.empty(0, INT32), others):
        return None
    starts, ends = others.bounds[: others.noted[0]].T.copy()
    return _as_values(lines.text, table), Spans(lines.text, starts, ends)


def items(lists: Spans) -> tuple[Array, Values]:
    """The offsets of each list's items, and the items. A span that is no list has none."""
    most = int((lists.ends - lists.starts).sum()) // len("0,")
    table = empty(3 * most, INT32).reshape(1, 3, most)
    offsets = empty(lists.size + 1, INT32)
    _walk(lists, name_table(()), _room(lists), table, offsets, _no_others(0))
    return offsets, _as_values(lists.text, table[:, :, : offsets[-1]])[0]


def _as_values(text: Array, table: Array) -> list[Values]:
    starts, ends, kinds = table.swapaxes(0, 1)
    seen = np.bitwise_or.reduce(kinds, axis=1).tolist()
    return [Values(Spans(text, starts[i], ends[i]), kinds[i], seen[i]) for i in range(len(table))]


def _no_others(most: int) -> _Others:
    hashes = np.zeros(1 << _NOTED_BITS if most else 0, np.uint64)
    return _Others(hashes, np.empty((most, 2), INT32), np.zeros(1, np.int64))


def _room(spans: Spans) -> _Room:
    room = empty(int((spans.ends - spans.starts).max(initial=0)) + 8, np.uint8)
    return room, readonly(room)


@inline
def _skip_blanks(text: Array, at: int) -> int:
    while text[np.uint64(at)] <= SPACE and text[np.uint64(at)] in (SPACE, TAB):
        at += 1
    return at


@inline
def _common_bytes(text: Array, at: int, other: int) -> int:
    """How many are the same in both places, up to `_COMPARED`."""
    same = load_unchecked(text, at, _COMPARED) == load_unchecked(text, other, _COMPARED)
    return trailing_zeros(~bits(same))


@inline
def _read_name(text: Array, at: int) -> tuple[int, int, int]:
    """Of `"name": value`: where the name ends, its kind (0 if this is no member), and the value's start."""
    if text[np.uint64(at)] != QUOTE:
        return at, 0, at
    end, kind = json_values.string_end(text, at)
    colon = _skip_blanks(text, end) if kind else at
    if text[np.uint64(colon)] != COLON:
        return at, 0, at
    return end, kind, _skip_blanks(text, colon + 1)


@inline
def _field(text: Array, at: int, end: int, kind: int, names: Names, room: _Room, others: _Others) -> int:
    """Of the name with these quotes and this kind, or -1 if it is not wanted."""
    start, size = at + 1, end - at - 2
    if kind != STRING:
        writable, readable = room
        start, size = 0, json_values.unescape(text, at, writable, wide(0))
        text = readable
    mixed = name_hash(text, start, size)
    field = field_of(text, start, size, mixed, names)
    hashes, bounds, count = others
    place = mixed >> np.uint64(64 - _NOTED_BITS)
    if field < 0 and hashes[place] != mixed:
        hashes[place] = mixed
        bounds[count[0], 0] = at
        bounds[count[0], 1] = end
        count[0] += 1
    return field


@kernel
def _walk(spans: Spans, names: Names, room: _Room, table: Array, offsets: Array, others: _Others) -> bool:
    """Note the start, end and kind of each outermost value: in lists if given `offsets`, else in lines.

    A turn of the inner loop takes three steps: `v` a value or an opening bracket, `c` closing brackets up
    to a comma, and `n` a name. `objects` is the stack of open brackets, with a 1 bit for each brace.

        {"a": [1, {"b": 2}], "c": 3}
        vnnnnnvvccvnnnnnvccccnnnnnvc
    """
    text, starts, ends = spans
    are_lists = len(offsets) > 0
    count = 0
    # Most lines have the names of the one before, which then need neither a check nor a look-up.
    name_starts = scratch(_RECALLED, np.int32)
    name_sizes = scratch(_RECALLED, np.int32)  # up to the value
    name_fields = scratch(_RECALLED, np.int32)
    for member in range(_RECALLED):
        name_starts[member], name_sizes[member] = 0, _COMPARED + 1  # which nothing matches

    for row in range(len(starts)):
        at = wide(starts[row]) if are_lists else _skip_blanks(text, wide(starts[row]))
        if are_lists:
            offsets[row] = count
            if at == ends[row] or text[at] != OPEN_LIST:
                continue
        elif text[at] != OPEN_OBJECT:
            return False
        depth = objects = field = start = member = 0
        while True:
            # A value, or the bracket that opens one.
            start = at if depth == 1 else start
            byte = text[np.uint64(at)]
            if byte in (OPEN_OBJECT, OPEN_LIST):
                depth += 1
                objects = 2 * objects + (byte == OPEN_OBJECT)
                kind = 0
                at = _skip_blanks(text, at + 1)
                value_follows = text[np.uint64(at)] != byte + _TO_CLOSING
                if depth > _DEEPEST:
                    return False
            else:
                at, kind = json_values.scalar_end(text, at)
                value_follows = False
                if not kind:
                    return False

            # Up to a comma. Each closing bracket ends a further value.
            while depth and not value_follows:
                if depth == 1 and kind and field >= 0:
                    own, place = np.uint64(field), np.uint64(count if are_lists else row)
                    table[own, 0, place], table[own, 1, place], table[own, 2, place] = start, at, kind
                    count += 1
                at = _skip_blanks(text, at)
                if text[np.uint64(at)] == COMMA:
                    at = _skip_blanks(text, at + 1)
                    value_follows = True
                elif text[np.uint64(at)] == CLOSE_LIST + (objects & 1) * (OPEN_OBJECT - OPEN_LIST):
                    kind = OTHER if objects & 1 else LIST
                    at += 1
                    depth -= 1
                    objects >>= 1
                else:
                    return False
            if not depth:
                break
            if not objects & 1:
                continue

            # In an object, the next value's name.
            recalled = np.uint64(member % _RECALLED)
            member += depth == 1
            if depth == 1 and _common_bytes(text, at, wide(name_starts[recalled])) >= name_sizes[recalled]:
                at = _skip_blanks(text, at + name_sizes[recalled])
                field = wide(name_fields[recalled])
                continue
            end, kind, value = _read_name(text, at)
            if not kind:
                return False
            if depth == 1:
                field = _field(text, at, end, kind, names, room, others)
                name_starts[recalled], name_sizes[recalled], name_fields[recalled] = at, value - at, field
            at = value
        if not are_lists and at != ends[row] and text[_skip_blanks(text, at)] not in (CR, LF):
            return False
    if are_lists:
        offsets[len(starts)] = count
    return True
