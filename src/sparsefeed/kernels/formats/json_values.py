"""JSON's strings, numbers and words: where each ends, of what kind it is, and a string's text.

A value lies within a line, and the line's end stops every scan.
"""

import numpy as np

from sparsefeed.kernels.numbers.number_grammar import DOT, LETTER_E, MINUS, PLUS, ZERO
from sparsefeed.kernels.text.spans import MARGIN, SPACE, Spans
from sparsefeed.kernels.text.utf8 import is_surrogate, write_utf8
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT32, empty
from sparsefeed.runtime.simd import bits, load_unchecked, load_word, store, trailing_zeros

# A bit for each kind of value; 0 is no JSON. Python's float of a `WHOLE` may not be the float of its text.
NULL, NAN, STRING, ESCAPED, INTEGER, WHOLE, FLOAT, BOOLEAN, LIST, OTHER = (1 << bit for bit in range(10))
QUOTE, BACKSLASH, LETTER_U = b'"\\u'

_EXACT_DIGITS, _MOST_DIGITS = 15, 640  # Python may be set to refuse longer integers
_WORDS = {b"null": NULL, b"true": BOOLEAN, b"false": BOOLEAN, b"NaN": NAN, b"Infinity": OTHER}
_SPELLINGS = np.array([(int.from_bytes(word, "little"), len(word), kind) for word, kind in _WORDS.items()])
_HEX = np.array([b"0123456789abcdef".find(bytes([byte]).lower()) for byte in range(256)], np.int8)
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


def string_texts(values: Spans) -> tuple[Array, Array]:
    """The offsets and UTF-8 bytes of checked strings, between margins. Other values give no text."""
    offsets = empty(values.size + 1, INT32)
    packed = empty(int((values.ends - values.starts).sum()) + 2 * MARGIN, np.uint8)
    _pack(*values, offsets, packed)
    return offsets, packed


@kernel
def _pack(text: Array, starts: Array, ends: Array, offsets: Array, packed: Array) -> None:
    offsets[0] = to = wide(MARGIN)
    for i in range(len(starts)):
        if starts[i] < ends[i] and text[np.uint64(starts[i])] == QUOTE:
            to = unescape(text, wide(starts[i]), packed, to)
        offsets[i + 1] = to


@inline
def _marks(text: Array, at: int) -> np.uint64:
    """A bit for each quote, backslash or control character among the next 32 bytes."""
    window = load_unchecked(text, at, 32)
    return bits((window == QUOTE) | (window == BACKSLASH) | (window < SPACE))


@inline
def _code_unit(text: Array, at: int) -> int:
    """The number of a `\\uXXXX`, or a negative one."""
    word = load_word(text, at, np.uint64)
    unit = wide(_HEX[word >> 16 & 255]) << 12 | wide(_HEX[word >> 24 & 255]) << 8
    unit |= wide(_HEX[word >> 32 & 255]) << 4 | wide(_HEX[word >> 40 & 255])
    return unit if word & 0xFFFF == BACKSLASH | LETTER_U << 8 else -1


@inline
def _escape(text: Array, at: int) -> tuple[int, int]:
    """The end of an escape and its code point, which is negative if it is none."""
    plain = wide(_UNESCAPED[text[np.uint64(at + 1)]])
    if plain:
        return at + 2, plain
    unit = _code_unit(text, at)
    if unit >> 10 == 0xD800 >> 10:
        low = _code_unit(text, at + 6)
        if low >> 10 == 0xDC00 >> 10:
            return at + 12, 0x10000 + ((unit & 0x3FF) << 10 | low & 0x3FF)
    return at + 6, unit


@inline
def string_end(text: Array, at: int) -> tuple[int, int]:
    """Where the string that opens here ends, and its kind. With a lone surrogate it is no text."""
    at += 1
    kind = wide(STRING)
    while True:
        base, marks = at, _marks(text, at)
        while marks:
            at = base + trailing_zeros(marks)
            if text[np.uint64(at)] != BACKSLASH:
                return at + 1, kind if text[np.uint64(at)] == QUOTE else 0
            while text[np.uint64(at)] == BACKSLASH:
                at, point = _escape(text, at)
                if point < 0:
                    return at, 0
                kind = OTHER if kind == OTHER or is_surrogate(point) else ESCAPED
            marks &= ~np.uint64(0) << min(at - base, 32)
        at = max(at, base + 32)


@inline
def unescape(text: Array, at: int, out: Array, to: int) -> int:
    """Write the text of the checked string that opens here, and return where that ends."""
    at += 1
    while True:
        base, marks = at, _marks(text, at)
        store(out, to, load_unchecked(text, at, 32))
        while marks:
            mark = base + trailing_zeros(marks)
            at, to = mark, to + mark - at
            while text[np.uint64(at)] == BACKSLASH:
                at, point = _escape(text, at)
                to = write_utf8(out, to, point)
            if text[np.uint64(at)] == QUOTE:
                return to
            store(out, to, load_unchecked(text, at, 32))
            marks &= ~np.uint64(0) << min(at - base, 32)
        at, to = max(at, base + 32), to + max(0, base + 32 - at)


@inline
def _digits(text: Array, at: int) -> int:
    count = 0
    while True:
        others = bits(load_unchecked(text, at + count, 32) - ZERO > 9)
        if others:
            return count + trailing_zeros(others)
        count += 32


@inline
def scalar_end(text: Array, at: int) -> tuple[int, int]:
    """Where the string, number or word that starts here ends, and its kind."""
    if text[np.uint64(at)] == QUOTE:
        return string_end(text, at)
    is_negative = text[np.uint64(at)] == MINUS
    at += is_negative
    count = _digits(text, at)
    if not count:
        for word in range(len(_SPELLINGS)):
            spelling, size, kind = _SPELLINGS[word, 0], _SPELLINGS[word, 1], _SPELLINGS[word, 2]
            if (load_word(text, at, np.int64) ^ spelling) << 64 - 8 * size == 0:
                return at + size, 0 if is_negative and size != len("Infinity") else kind
        return at, 0
    is_zero = text[np.uint64(at)] == ZERO
    if (is_zero & (count > 1)) | (count > _MOST_DIGITS):
        return at, 0
    at += count
    kind = WHOLE if (is_zero & is_negative) | (count > _EXACT_DIGITS) else INTEGER
    if text[np.uint64(at)] == DOT:
        count = _digits(text, at + 1)
        at += 1 + count
        kind = FLOAT
    if count and text[np.uint64(at)] | 0x20 == LETTER_E:
        at += 1 + (text[at + 1] in (PLUS, MINUS))
        count = _digits(text, at)
        at += count
        kind = FLOAT
    return at, kind if count else 0
