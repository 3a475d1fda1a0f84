"""Finds the values in serialised `tf.train.Example`s, in one walk over each.

These are the tags of the nested messages:

    Example    0a Features                       (12: the FeatureLists of a SequenceExample)
    Features   0a entry ...
    entry      0a name, 12 Feature
    Feature    0a BytesList | 12 FloatList | 1a Int64List
    a list     0a bytes or packed numbers, 0d one float, 08 one integer ...

Protobuf lets fields come in any order and more than once: lists of one kind are joined, and else the last
counts. Other fields are passed over, and so are the values of features that are not wanted.

An *item* is an int64: an integer, the bits of a float, or the start and (in the upper half) size of bytes.
"""

from typing import NamedTuple

import numpy as np

from sparsefeed.kernels.formats.name_table import Names, field_of, name_hash, name_table
from sparsefeed.kernels.formats.tf_wire import (
    BAD,
    DELIMITED,
    FIRST,
    FIXED32,
    SECOND,
    THIRD,
    VARINT,
    byte_at,
    field_at,
    varint_at,
)
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT32, INT64, empty
from sparsefeed.runtime.simd import bits, load_unchecked, load_word, scratch, store, trailing_zeros

# The flags of a cell. Those of an absent feature are 0.
BYTES, FLOATS, INTEGERS = 1, 2, 4
KINDS = BYTES | FLOATS | INTEGERS
PRESENT = 8  # also without a kind
LISTED = 16  # it is not just one number or one string with something in it
DAMAGED = 32
SEQUENCE = 64  # it is among the feature lists of a `SequenceExample`

_ONE_INTEGER, _ONE_FLOAT = 8 | VARINT, 8 | FIXED32
_AROUND_NAME = 10  # the bytes of tags and lengths before a single value
_COMPARED = 64  # bytes of an entry, at most
_COPIED = 32  # bytes at once
_TILE = 256  # rows
_SHAPE_BITS = 13
_SHAPES = 1 << _SHAPE_BITS
_ODD_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_LOW_HALF = 0xFFFFFFFF


class Found(NamedTuple):
    """`flags` and `cells` are `[fields, rows]`.

    A cell holds its one item or, if it is `LISTED`, the start and count of its items on the `tape`.
    """

    flags: Array
    cells: Array
    tape: Array
    text_bytes: Array  # of each field, at most
    malformed: Array  # whether each row is no message at all


def find_features(examples: Spans, names: tuple[str, ...]) -> Found:
    return _found(examples, names, list_others=False)[0]


def other_names(examples: Spans, names: tuple[str, ...]) -> Spans:
    """All the names but these, as often as they occur."""
    found, count = _found(examples, names, list_others=True)
    starts, sizes = found.tape[:count].view(INT32).reshape(-1, 2).T
    return Spans(examples.text, starts.copy(), starts + sizes)


def list_items(found: Found, field: int) -> tuple[Array, Array]:
    """The offsets of each row's items, and the items."""
    offsets = empty(len(found.malformed) + 1, INT32)
    _count_items(found.flags[field], found.cells[field], offsets)
    items = empty(offsets[-1], INT64)
    _gather_items(found.flags[field], found.cells[field], found.tape, offsets, items)
    return offsets, items


def item_texts(text: Array, items: Array, fields: list[int], most_bytes: Array) -> tuple[Array, Array]:
    """Of these rows of `items`: the offsets of each one's bytes, and the bytes of all."""
    shape = len(fields), items.shape[1] + 1
    offsets = empty(shape[0] * shape[1], INT32).reshape(shape)
    rooms = most_bytes + _COPIED
    offsets[:, 0] = rooms.cumsum() - rooms
    packed = empty(rooms.sum(), np.uint8)
    _pack(text, items, np.array(fields, INT64), offsets, packed)
    return offsets, packed


def _found(examples: Spans, names: tuple[str, ...], list_others: bool) -> tuple[Found, int]:
    shape = 0 if list_others else len(names), examples.size
    room = int(examples.ends[-1] - examples.starts[0]) // 3 + 1 if examples.size else 1
    while True:
        cells = empty(shape[0] * shape[1], INT64).reshape(shape)
        cells.fill(0)
        flags = np.zeros(shape, np.uint8)
        found = Found(flags, cells, empty(room, INT64), np.zeros(shape[0], INT64), np.zeros(shape[1], bool))
        count = _walk(examples, name_table(names), np.bool_(list_others), found)
        if count < room:
            return found, count
        room = count + 1  # as long lists of small integers need


@inline
def _note(tape: Array, count: int, item: int) -> int:
    """What finds no room is only counted, and the walk is then made again."""
    tape[np.uint64(min(count, len(tape) - 1))] = item
    return count + 1


@inline
def _read_list(text: Array, at: int, end: int, kind: int, tape: Array, count: int) -> tuple[int, int]:
    """Put a list's items on the tape. Gives its new count, and their bytes, or -1 for damage."""
    size = 0
    while at < end:
        tag, start, at = field_at(text, at, end)
        if kind == BYTES and tag == FIRST:
            count = _note(tape, count, start | (at - start) << 32)
            size += at - start
        elif kind == FLOATS and tag in (FIRST, _ONE_FLOAT):
            if (at - start) & 3:
                return count, -1
            for place in range(start, at, 4):
                count = _note(tape, count, wide(load_word(text, place, np.uint32)))
        elif kind == INTEGERS and tag in (FIRST, _ONE_INTEGER):
            while start < at:
                item, length = varint_at(text, start)
                start += length
                if length > 10 or start > at:
                    return count, -1
                count = _note(tape, count, item)
        elif tag == BAD:
            return count, -1
    return count, size


@inline
def _read_feature(text: Array, at: int, end: int, tape: Array, first: int) -> tuple[int, int, int]:
    """Put an entry's items on the tape from `first` on. Gives its flags, the new count and their bytes."""
    kind = size = 0
    count = first
    while at < end:
        tag, inner, at = field_at(text, at, end)
        while tag == SECOND and inner < at:
            inner_tag, start, inner = field_at(text, inner, at)
            if inner_tag == BAD:
                return DAMAGED, first, 0
            if inner_tag not in (FIRST, SECOND, THIRD):
                continue
            if kind != 1 << (inner_tag >> 3) - 1:
                kind = 1 << (inner_tag >> 3) - 1
                count = first
            count, more = _read_list(text, start, inner, kind, tape, count)
            if more < 0:
                return DAMAGED, first, 0
            size += more
    return kind, count, size


@inline
def _name(text: Array, at: int, end: int) -> tuple[int, int]:
    """The start and size of an entry's name. The size is -1 if the entry is malformed."""
    name = at, 0
    while at < end:
        tag, start, at = field_at(text, at, end)
        if tag == BAD:
            return at, -1
        if tag == FIRST:
            name = start, at - start
    return name


@inline
def _shape(text: Array, at: int) -> np.uint64:
    """A hash of what a short entry of one value has before that value, as writers spell it.

    0a 0c   0a 03 a g e   12 05     1a 03   0a 01   1f
    entry   name          Feature   list    packed  the value
    """
    name_size = byte_at(text, at + 3) & _COMPARED - 1
    mixed = load_word(text, at, np.uint64) * _ODD_FACTOR + load_word(text, at + name_size + 2, np.uint64)
    mixed = mixed * _ODD_FACTOR + load_word(text, at + max(0, name_size - 6), np.uint64)
    return mixed * _ODD_FACTOR >> np.uint64(64 - _SHAPE_BITS)


@inline
def _single_kind(text: Array, at: int, end: int) -> int:
    """Of an entry that is spelled as `_shape` shows, and else 0."""
    start = at + byte_at(text, at + 3) + _AROUND_NAME
    size = end - start
    if size < 1 or end - at - 2 != byte_at(text, at + 1) or end - at > 0x81 or byte_at(text, at + 2) != FIRST:
        return 0
    marks = load_word(text, start - 6, np.int64) & 0xFFFFFFFFFFFF
    number = marks >> 19 & 3
    expected = SECOND | (size + 4) << 8 | (number << 3 | DELIMITED) << 16 | (size + 2) << 24
    kind = 1 << number >> 1 if marks == expected | FIRST << 32 | size << 40 else 0
    return 0 if (kind == FLOATS and size != 4) or (kind == INTEGERS and size > 10) else kind


@inline
def _put(found: Found, field: int, row: int, flags: int, cell: int, size: int) -> None:
    own = np.uint64(field)
    found.flags[own, row] = found.flags[own, row] & (DAMAGED | SEQUENCE) | flags | PRESENT
    found.cells[own, row] = cell
    found.text_bytes[own] += size


@inline
def _read_alike(text: Array, at: int, end: int, shapes: Array, found: Found, row: int) -> int:
    """Read on while entries differ from an earlier one only in their value, and give where that ends.

    `shapes` holds the start, kind and field of earlier ones. So one comparison spares checks and look-ups.
    """
    while at < end:
        start = at + byte_at(text, at + 3) + _AROUND_NAME
        stop = at + byte_at(text, at + 1) + 2
        shape = shapes[_shape(text, at)]
        same = load_unchecked(text, at, _COMPARED) == load_unchecked(text, shape & 0x7FFFFFFF, _COMPARED)
        kind = shape >> 32 & KINDS
        if not kind or trailing_zeros(~bits(same)) < start - at or stop > end:
            break
        field = shape >> 35
        if field >= 0:
            if kind == BYTES:
                item = start | (stop - start) << 32
            elif kind == FLOATS:
                item = wide(load_word(text, start, np.uint32))
            else:
                item, length = varint_at(text, start)
                if length != stop - start:
                    break
            _put(found, field, row, kind, item, stop - start)
        at = stop
    return at


@inline
def _read_entry(text: Array, at: int, end: int, found: Found, field: int, row: int, count: int) -> int:
    """Gives the new count of items on the tape."""
    tape = found.tape
    flags, stop, size = _read_feature(text, at, end, tape, count)
    item = tape[min(count, len(tape) - 1)]
    if stop == count + 1 and (flags != BYTES or item >> 32):
        _put(found, field, row, flags, item, size)
        return count
    if flags & KINDS:
        _put(found, field, row, flags | LISTED, count | (stop - count) << 32, size)
    else:
        _put(found, field, row, flags, 0, 0)
    return stop


@kernel
def _walk(examples: Spans, names: Names, list_others: np.bool_, found: Found) -> int:
    """Gives the count of items on the tape. With `list_others`, those are the names that are not wanted."""
    text, starts, ends = examples
    shapes = scratch(_SHAPES, np.int64)
    for slot in range(len(shapes)):
        shapes[slot] = 0
    count = 0
    for row in range(np.uint64(len(starts))):
        end = wide(starts[row])
        first = count
        is_malformed = False
        while end < ends[row]:
            outer_tag, at, end = field_at(text, end, wide(ends[row]))
            is_malformed |= outer_tag == BAD
            are_features = outer_tag == FIRST
            while outer_tag in (FIRST, SECOND):
                entry = _read_alike(text, at, end, shapes, found, row) if are_features else at
                if entry == end:
                    break
                tag, start, at = field_at(text, entry, end)
                name, name_size = _name(text, start, at) if tag == FIRST else (at, -1)
                if name_size < 0:
                    is_malformed |= are_features and tag in (FIRST, BAD)
                    continue
                field = field_of(text, name, name_size, name_hash(text, name, name_size), names)
                if list_others and field < 0:
                    count = _note(found.tape, count, name | name_size << 32)
                    continue
                field = -1 if list_others else field
                kind = _single_kind(text, entry, at)
                if are_features and kind:
                    shapes[_shape(text, entry)] = entry | kind << 32 | field << 35
                if field >= 0 and are_features:
                    count = _read_entry(text, start, at, found, field, row, count)
                elif field >= 0:
                    _put(found, field, row, SEQUENCE, 0, 0)
        found.malformed[row] = is_malformed
        count = first if is_malformed and list_others else count
    return count


@kernel
def _count_items(flags: Array, cells: Array, offsets: Array) -> None:
    count = offsets[0] = 0
    for row in range(len(flags)):
        count += cells[row] >> 32 if flags[row] & LISTED else wide(flags[row] & KINDS != 0)
        offsets[row + 1] = count


@kernel
def _gather_items(flags: Array, cells: Array, tape: Array, offsets: Array, items: Array) -> None:
    for row in range(len(flags)):
        if flags[row] & LISTED:
            first = cells[row] & _LOW_HALF
            for done in range(cells[row] >> 32):
                items[np.uint64(offsets[row] + done)] = tape[np.uint64(first + done)]
        elif flags[row] & KINDS:
            items[np.uint64(offsets[row])] = cells[row]


@kernel
def _pack(text: Array, items: Array, fields: Array, offsets: Array, packed: Array) -> None:
    """All fields of a few records at a time, so that their text comes from memory only once."""
    count = items.shape[1]
    for first in range(0, count, _TILE):
        for column in range(len(fields)):
            own = items[fields[column]]
            ends = offsets[column, 1:]
            at = wide(offsets[column, first])
            for i in range(np.uint64(first), np.uint64(min(first + _TILE, count))):
                start = own[i] & _LOW_HALF
                size = own[i] >> 32
                store(packed, at, load_unchecked(text, start, _COPIED))  # the next item overwrites the excess
                done = _COPIED
                while done < size:
                    store(packed, at + done, load_unchecked(text, start + done, _COPIED))
                    done += _COPIED
                at += size
                ends[i] = at
