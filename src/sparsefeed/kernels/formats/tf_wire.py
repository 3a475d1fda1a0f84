"""Protobuf's wire format: a message is a run of fields, each a tag and a payload.

Text must have 32 bytes to spare at its end.
"""

import numpy as np

from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import load_word, scratch, trailing_zeros

VARINT, _FIXED64, DELIMITED, _GROUP, _GROUP_END, FIXED32 = range(6)  # the low bits of a tag
FIRST, SECOND, THIRD = 0x0A, 0x12, 0x1A  # the tags of fields 1 to 3, with a length
BAD = 0  # which is no tag

_DEEPEST = 100  # groups within groups, as in protobuf
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F


@inline
def byte_at(text: Array, at: int) -> int:
    return wide(load_word(text, at, np.uint8))


@inline
def _joined(word: int) -> int:
    """The low seven bits of each byte, side by side."""
    word = word & 0x007F007F007F007F | (word & 0x7F007F007F007F00) >> 1
    word = word & 0x00003FFF00003FFF | (word & 0x3FFF00003FFF0000) >> 2
    return word & 0x0FFFFFFF | (word & 0x0FFFFFFF00000000) >> 4


@inline
def varint_at(text: Array, at: int) -> tuple[int, int]:
    """Its value and its bytes, which are more than ten if it is malformed."""
    word = load_word(text, at, np.int64)
    stops = ~word & _HIGH_BITS
    if stops:
        return _joined(word & (stops ^ stops - 1)), (trailing_zeros(stops) + 1) >> 3
    goes_on = byte_at(text, at + 8) >> 7
    last = byte_at(text, at + 9) * goes_on
    return _joined(word) | (byte_at(text, at + 8) & 0x7F) << 56 | last << 63, 9 + goes_on + (last >> 7)


@inline
def _payload(text: Array, at: int, end: int) -> tuple[int, int, int]:
    """A field's tag or `BAD`, and where its payload starts and stops. A group's two marks have none."""
    tag, size = varint_at(text, at)
    is_bad = size > 5 or not 8 <= tag <= 0xFFFFFFFF
    start = at + size
    wire = tag & 7
    if wire == DELIMITED:
        length, size = varint_at(text, start)
        is_bad |= size > 5
        start += size
    elif wire == VARINT:
        length = varint_at(text, start)[1]
        is_bad |= length > 10
    else:
        length = 8 * (wire == _FIXED64) + 4 * (wire == FIXED32)
        is_bad |= wire > FIXED32
    return BAD if is_bad or start + length > end else tag, start, start + length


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
        elif tag == BAD or tag & 7 in (_GROUP, _GROUP_END):
            return BAD, end, end
        if not depth:
            return tag, start, at


@inline
def field_at(text: Array, at: int, end: int) -> tuple[int, int, int]:
    """As `_any_field`, and quicker for a short tag with a length of one or two bytes."""
    tag = byte_at(text, at)
    start = at + 2
    length = byte_at(text, at + 1)
    if length > 0x7F:
        start += 1
        length = length & 0x7F | byte_at(text, at + 2) << 7
    if tag & 0x87 == DELIMITED and tag >= FIRST and length < 1 << 14 and start + length <= end:
        return tag, start, start + length
    return _any_field(text, at, end)
