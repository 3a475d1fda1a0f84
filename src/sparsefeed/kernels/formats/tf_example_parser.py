"""Finds the values in serialised `tf.train.Example`s, in one walk over each.

A message is a run of fields, each a tag and a payload. These are the tags of the nested messages:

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
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT32, INT64, empty
from sparsefeed.runtime.simd import load_unchecked, load_word, scratch, store, trailing_zeros

# The flags of a cell. Those of an absent feature are 0.
BYTES, FLOATS, INTEGERS = 1, 2, 4
KINDS = BYTES | FLOATS | INTEGERS
PRESENT = 8  # also without a kind
LISTED = 16  # it is not just one number or one string with something in it
DAMAGED = 32
SEQUENCE = 64  # it is among the feature lists of a `SequenceExample`

FIRST, SECOND, THIRD = 0x0A, 0x12, 0x1A  # the tags of fields 1 to 3, with a length

_VARINT, _FIXED64, _DELIMITED, _GROUP, _GROUP_END, _FIXED32 = range(6)  # the low bits of a tag
_ONE_INTEGER, _ONE_FLOAT = 8 | _VARINT, 8 | _FIXED32
_BAD = 0  # which is no tag
_DEEPEST = 100  # groups within groups, as in protobuf
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F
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


def item_texts(text: Array, items: Array, most_bytes: int) -> tuple[Array, Array]:
    """The offsets of these items' bytes, and the bytes."""
    offsets = empty(len(items) + 1, INT32)
    packed = empty(most_bytes, np.uint8)
    _pack(text, items, offsets, packed)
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
def _byte(text: Array, at: int) -> int:
    return wide(load_word(text, at, np.uint8))


@inline
def _joined(word: int) -> int:
    """The low seven bits of each byte, side by side."""
    word = word & 0x007F007F007F007F | (word & 0x7F007F007F007F00) >> 1
    word = word & 0x00003FFF00003FFF | (word & 0x3FFF00003FFF0000) >> 2
    return word & 0x0FFFFFFF | (word & 0x0FFFFFFF00000000) >> 4


@inline
def _varint(text: Array, at: int) -> tuple[int, int]:
    """Its value and its bytes, which are more than ten if it is malformed."""
    word = load_word(text, at, np.int64)
    stops = ~word & _HIGH_BITS
    if stops:
        return _joined(word & (stops ^ stops - 1)), (trailing_zeros(stops) + 1) >> 3
    goes_on = _byte(text, at + 8) >> 7
    last = _byte(text, at + 9) * goes_on
    return _joined(word) | (_byte(text, at + 8) & 0x7F) << 56 | last << 63, 9 + goes_on + (last >> 7)


@inline
def _payload(text: Array, at: int, end: int) -> tuple[int, int, int]:
    """A field's tag or `_BAD`, and where its payload starts and stops. A group's two marks have none."""
    tag, size = _varint(text, at)
    is_bad = size > 5 or not 8 <= tag <= _LOW_HALF
    start = at + size
    wire = tag & 7
    if wire == _DELIMITED:
        length, size = _varint(text, start)
        is_bad |= size > 5
        start += size
    elif wire == _VARINT:
        length = _varint(text, start)[1]
        is_bad |= length > 10
    else:
        length = 8 * (wire == _FIXED64) + 4 * (wire == _FIXED32)
        is_bad |= wire > _FIXED32
    return _BAD if is_bad or start + length > end else tag, start, start + length


@kernel
def _any_field(text: Array, at: int, end: int) -> tuple[int, int, int]:
    """As `_payload`, with a group taken whole. A bad field stops at `end`."""
    groups = scratch(_DEEPEST, np.int64)
    depth = 0
    while True:
        tag, start, at = _payload(text, at, end)
        if tag & 7 == _GROUP and depth < _DEEPEST:
            groups[depth] = tag
            depth += 1
        elif tag & 7 == _GROUP_END and depth and groups[depth - 1] == tag - 1:
            depth -= 1
        elif tag == _BAD or tag & 7 in (_GROUP, _GROUP_END):
            return _BAD, end, end
        if not depth:
            return tag, start, at


@inline
def _field(text: Array, at: int, end: int) -> tuple[int, int, int]:
    """As `_any_field`, and quicker for a short tag with a length of one or two bytes."""
    tag = _byte(text, at)
    start = at + 2
    length = _byte(text, at + 1)
    if length > 0x7F:
        start += 1
        length = length & 0x7F | _byte(text, at + 2) << 7
    if tag & 0x87 == _DELIMITED and tag >= FIRST and length < 1 << 14 and start + length <= end:
        return tag, start, start + length
    return _any_field(text, at, end)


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
        tag, start, at = _field(text, at, end)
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
                item, length = _varint(text, start)
                start += length
                if length > 10 or start > at:
                    return count, -1
                count = _note(tape, count, item)
        elif tag == _BAD:
            return count, -1
    return count, size


@inline
def _read_feature(text: Array, at: int, end: int, tape: Array, first: int) -> tuple[int, int, int]:
    """Put an entry's items on the tape from `first` on. Gives its flags, the new count and their bytes."""
    kind = size = 0
    count = first
    while at < end:
        tag, inner, at = _field(text, at, end)
        while tag == SECOND and inner < at:
            inner_tag, start, inner = _field(text, inner, at)
            if inner_tag == _BAD:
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
        tag, start, at = _field(text, at, end)
        if tag == _BAD:
            return at, -1
        if tag == FIRST:
            name = start, at - start
    return name


@inline
def _single(text: Array, at: int, end: int) -> tuple[int, int, int]:
    """Of a short entry of one value, as writers spell it: its kind or else 0, its item and its name's size.

    0a 03 a g e   12 05   1a 03   0a 01   1f
    the name      Feature list    payload
    """
    name_size = _byte(text, at + 1)
    start = at + name_size + 8
    size = end - start
    if end - at > 0x7F or size < 1 or _byte(text, at) != FIRST:
        return 0, 0, 0
    marks = load_word(text, start - 6, np.int64) & 0xFFFFFFFFFFFF
    number = marks >> 19 & 3
    expected = SECOND | (size + 4) << 8 | (number << 3 | _DELIMITED) << 16 | (size + 2) << 24
    kind = 1 << number >> 1 if marks == expected | FIRST << 32 | size << 40 else 0
    if kind == INTEGERS:
        item, length = _varint(text, start)
        return kind if length == size <= 10 else 0, item, name_size
    if kind == FLOATS:
        return kind if size == 4 else 0, wide(load_word(text, start, np.uint32)), name_size
    return kind, start | size << 32, name_size


@kernel
def _walk(examples: Spans, names: Names, list_others: bool, found: Found) -> int:
    """Gives the count of items on the tape. With `list_others`, those are the names that are not wanted."""
    text, starts, ends = examples
    flags, cells, tape, text_bytes, malformed = found
    count = 0
    for row in range(np.uint64(len(starts))):
        end = wide(starts[row])
        first = count
        is_malformed = False
        while end < ends[row]:
            outer_tag, at, end = _field(text, end, wide(ends[row]))
            is_malformed |= outer_tag == _BAD
            while outer_tag in (FIRST, SECOND) and at < end:
                tag, start, at = _field(text, at, end)
                if tag != FIRST:
                    is_malformed |= tag == _BAD and outer_tag == FIRST
                    continue
                flag, cell, name_size = _single(text, start, at)
                name = start + 2
                size = at - name - name_size - 6
                if not flag:
                    name, name_size = _name(text, start, at)
                    if name_size < 0:
                        is_malformed |= outer_tag == FIRST
                        continue
                field = field_of(text, name, name_size, name_hash(text, name, name_size), names)
                if list_others or field < 0:
                    if list_others and field < 0:
                        count = _note(tape, count, name | name_size << 32)
                    continue
                if outer_tag == SECOND:
                    flag = SEQUENCE
                elif not flag:
                    flag, stop, size = _read_feature(text, start, at, tape, count)
                    if stop == count + 1 and (flag != BYTES or tape[min(count, len(tape) - 1)] >> 32):
                        cell = tape[min(count, len(tape) - 1)]
                    elif flag & KINDS:
                        flag |= LISTED
                        cell = count | (stop - count) << 32
                        count = stop
                    else:
                        cell = 0
                own = np.uint64(field)
                flags[own, row] = flags[own, row] & (DAMAGED | SEQUENCE) | flag | PRESENT
                cells[own, row] = cell
                text_bytes[own] += size
        malformed[row] = is_malformed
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
def _pack(text: Array, items: Array, offsets: Array, packed: Array) -> None:
    at = offsets[0] = 0
    for i in range(len(items)):
        start = items[i] & _LOW_HALF
        size = items[i] >> 32
        store(packed, at, load_unchecked(text, start, 32))  # the next item overwrites the excess
        for done in range(32, size, 32):
            store(packed, at + done, load_unchecked(text, start + done, 32))
        at += size
        offsets[i + 1] = at
