"""Checks UTF-8, and writes it."""

import numpy as np

from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import bits, load_unchecked


@kernel
def is_utf8(text: Array, start: int, end: int) -> bool:
    """By table 3-7 of the Unicode Standard, 64 bytes at a time (Arrow takes one). Needs a margin behind."""
    wrong = owed = np.uint64(0)  # the bytes that the last word's characters still need
    for at in range(start, end, 64):
        byte = load_unchecked(text, at, 64)
        inside = ~np.uint64(0) >> max(0, at + 64 - end)
        if not bits(byte >= 0x80) | owed:
            continue
        two = bits(byte >= 0xC0) & inside  # the starts of characters of at least so many bytes
        three = bits(byte >= 0xE0) & inside
        four = bits(byte >= 0xF0) & inside
        wrong |= (owed | two << 1 | three << 2 | four << 3) ^ bits(byte & 0xC0 == 0x80) & inside
        owed = two >> 63 | three >> 62 | four >> 61
        second = load_unchecked(text, at + 1, 64)
        overlong = (byte & 0xFE == 0xC0) | (byte == 0xE0) & (second < 0xA0) | (byte == 0xF0) & (second < 0x90)
        no_character = (byte == 0xED) & (second > 0x9F) | (byte == 0xF4) & (second > 0x8F) | (byte > 0xF4)
        wrong |= bits(overlong | no_character) & inside
    return not wrong | owed


@inline
def _write_bytes(out: Array, to: int, point: int, more: int) -> int:
    """`more` is a constant, so its loop unrolls."""
    out[np.uint64(to)] = 0xF0E0C000 >> 8 * more | point >> 6 * more
    for place in range(more):
        out[np.uint64(to + more - place)] = 0x80 | point >> 6 * place & 0x3F
    return to + 1 + more


@inline
def write_utf8(out: Array, to: int, point: int) -> int:
    if point < 0x80:
        return _write_bytes(out, to, point, wide(0))
    if point < 0x800:
        return _write_bytes(out, to, point, wide(1))
    return _write_bytes(out, to, point, wide(2)) if point < 0x10000 else _write_bytes(out, to, point, wide(3))


@inline
def is_surrogate(point: int) -> bool:
    return point >> 11 == 0xD800 >> 11
