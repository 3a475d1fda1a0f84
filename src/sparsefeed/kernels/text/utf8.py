"""Checks UTF-8 by table 3-7 of the Unicode Standard, 64 bytes at a time. Arrow's check goes byte by byte."""

import numpy as np

from sparsefeed.runtime.compile import Array, kernel
from sparsefeed.runtime.simd import bits, load_unchecked


@kernel
def is_utf8(text: Array, start: int, end: int) -> bool:
    """Of `text[start:end]`, which has a margin behind it."""
    wrong = owed = np.uint64(0)  # the bytes that the last word's characters still need
    for at in range(start, end, 64):
        byte, inside = load_unchecked(text, at, 64), ~np.uint64(0) >> max(0, at + 64 - end)
        if not bits(byte >= 0x80) | owed:
            continue
        two, three, four = (
            bits(byte >= 0xC0) & inside,
            bits(byte >= 0xE0) & inside,
            bits(byte >= 0xF0) & inside,
        )
        wrong |= (owed | two << 1 | three << 2 | four << 3) ^ bits(byte & 0xC0 == 0x80) & inside
        owed = two >> 63 | three >> 62 | four >> 61
        second = load_unchecked(text, at + 1, 64)
        overlong = (byte & 0xFE == 0xC0) | (byte == 0xE0) & (second < 0xA0) | (byte == 0xF0) & (second < 0x90)
        no_character = (byte == 0xED) & (second > 0x9F) | (byte == 0xF4) & (second > 0x8F) | (byte > 0xF4)
        wrong |= bits(overlong | no_character) & inside
    return not wrong | owed
