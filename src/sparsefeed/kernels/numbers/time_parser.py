"""Times in text, to seconds since 1970 and the sort of time that each is.

PyArrow's parsers cannot judge a cell alone: one refuses a whole column for a bad cell or for mixed zones,
and the other takes 30 February for a day in March.
"""

import struct

import numpy as np

from sparsefeed.kernels.numbers.calendar import DAY, days_of, is_date
from sparsefeed.kernels.text.spans import is_blank, skip_blanks
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.simd import load_word, scratch

ZONED, LOCAL, DATE, MISSING, BAD = range(5)  # the seconds of the first are UTC's

DIGITS = {"Y": 4, "y": 2, "m": 2, "d": 2, "H": 2, "I": 2, "M": 2, "S": 2}  # of the codes that are numbers
WORDS = {
    "b": "jan feb mar apr may jun jul aug sep oct nov dec",
    "B": "january february march april may june july august september october november december",
    "a": "mon tue wed thu fri sat sun",
    "A": "monday tuesday wednesday thursday friday saturday sunday",
    "p": "am pm",
}
CODES = "".join([*DIGITS, *WORDS, "fz"])

# A step of a format is an action, the field that it fills, and two arguments.
_LITERAL, _NUMBER, _WORD, _FRACTION, _ZONE = range(5)
_YEAR, _SHORT_YEAR, _MONTH, _DAY, _HOUR, _SHORT_HOUR, _MINUTE, _SECOND, _HALF, _UNUSED = range(10)
_FIELDS = dict(zip("YymdHIMSp", range(9), strict=True)) | {"b": _MONTH, "B": _MONTH}
_DEFAULTS = np.array([2000, -1, 1, 1, 0, -1, 0, 0, 1, 0])  # a leap year, so that any day is in it
_LETTERS = np.frombuffer("".join(f"{code}:{words} \n" for code, words in WORDS.items()).encode(), np.uint8)

_RUN = 256
_PATTERNS = struct.unpack("<3q", b"0000-00-00T00:00:00".ljust(24, b"\0"))
_LIMITS = struct.unpack("<3q", bytes(map(int, "999901903902905905900000")))  # of each byte above that
_LOW_BITS = 0x7F7F7F7F7F7F7F7F
_ZERO, _PLUS, _MINUS, _COLON, _POINT, _COMMA, _SPACE, _LF, _T, _Z = b"0+-:., \nTz"
_UTC = int.from_bytes(b"utc", "little")


def format_steps(pieces: list[str]) -> Array:
    """For `read_formatted`, from single characters and `%` with one of the `CODES`."""
    steps = []
    codes = [piece[1:] for piece in pieces]
    for piece, code, before, after in zip(pieces, codes, ["", *codes], [*codes[1:], ""], strict=False):
        field = _FIELDS.get(code, _UNUSED)
        if code in DIGITS:
            may_be_short = code not in "Yy" and before not in DIGITS and after not in DIGITS
            steps.append((_NUMBER, field, 1 if may_be_short else DIGITS[code], DIGITS[code]))
        elif code in WORDS:
            steps.append((_WORD, field, _LETTERS.tobytes().index(f"{code}:".encode()) + 2, 0))
        elif code in ("f", "z"):
            steps.append((_FRACTION if code == "f" else _ZONE, field, 0, 0))
        else:
            steps += [(_LITERAL, field, byte, 0) for byte in piece[0].encode()]
    return np.array(steps, np.int64)


# Each step takes a place in a cell and gives the next. One that fails gives a place past the cell's end.


@inline
def _number(text: Array, at: int, end: int, least: int, most: int) -> tuple[int, int]:
    value = 0
    stop = at
    while stop < min(end, at + most) and np.uint8(text[stop] - _ZERO) < 10:
        value = 10 * value + text[stop] - _ZERO
        stop += 1
    return (stop if stop - at >= least else end + 1), value


@inline
def _past(text: Array, at: int, end: int, byte: int) -> int:
    """Past a byte that may be left out."""
    return at + (at < end and text[at] == byte)


@inline
def _clock(text: Array, at: int, end: int) -> tuple[int, int]:
    """Hours and any minutes and seconds, with or without colons, as seconds."""
    at, hours = _number(text, at, end, 2, 2)
    seconds = 3600 * hours
    has_colons = text[min(at, end)] == _COLON
    for unit in 60, 1:
        if at < end and _ZERO <= text[at] <= _COLON:
            at = at + has_colons if has_colons == (text[at] == _COLON) else end + 1
            at, count = _number(text, at, end, 2, 2)
            seconds += unit * min(count, 59)  # a leap second stays in its minute
            at = at if count < 60 + (unit == 1) else end + 1
    return (at if hours < 24 else end + 1), seconds


@inline
def _zone(text: Array, at: int, end: int) -> tuple[int, int]:
    """`Z`, `UTC` or an offset, as the seconds by which it is ahead."""
    if text[at] == _PLUS or text[at] == _MINUS:
        stop, seconds = _clock(text, at + 1, end)
        return stop, seconds if text[at] == _PLUS else -seconds
    if (wide(load_word(text, at, np.uint32)) | 0x202020) & 0xFFFFFF == _UTC:
        return at + 3, 0
    return (at + 1 if text[at] | 0x20 == _Z else end + 1), 0


@inline
def _word(text: Array, at: int, end: int, letter: int) -> tuple[int, int]:
    """One of the words that start at this place in `_LETTERS`, in any letter case, as its number from 1."""
    number = 1
    while _LETTERS[letter] != _LF:
        size = 0
        is_same = True
        while _LETTERS[letter + size] != _SPACE:
            is_same &= text[at + size] | 0x20 == _LETTERS[letter + size]
            size += 1
        if is_same:
            return at + size, number
        letter += size + 1
        number += 1
    return end + 1, 0


@inline
def _trimmed(text: Array, start: int, end: int) -> tuple[int, int]:
    start = skip_blanks(text, start, end)
    while start < end and is_blank(text[end - 1]):
        end -= 1
    return start, end


@inline
def _pairs(word: int, pattern: int, limits: int) -> tuple[int, bool]:
    """In each byte the number of two digits that starts there, and whether none is over its limit."""
    digits = word ^ pattern
    return 10 * digits + (digits >> 8), (digits | digits + (_LOW_BITS - limits)) & ~_LOW_BITS == 0


@inline
def _read_usual(text: Array, starts: Array, seconds: Array, sorts: Array) -> None:
    """A run of cells, as if all began like `2024-03-31T01:30:00`. The compiler makes vectors of this."""
    first, second, third = scratch(_RUN, np.int64), scratch(_RUN, np.int64), scratch(_RUN, np.int64)
    for i in range(len(starts)):
        first[i] = load_word(text, starts[i], np.int64)
        second[i] = load_word(text, starts[i] + 8, np.int64)
        third[i] = load_word(text, starts[i] + 16, np.int64) & 0xFFFFFF
    for i in range(len(starts)):
        mark = _T ^ _SPACE if second[i] >> 16 & 0xFF == _SPACE else 0
        date, has_date = _pairs(first[i], _PATTERNS[0], _LIMITS[0])
        time, has_time = _pairs(second[i] ^ mark << 16, _PATTERNS[1], _LIMITS[1])
        rest, has_rest = _pairs(third[i], _PATTERNS[2], _LIMITS[2])
        year, month, day = 100 * (date & 0xFF) + (date >> 16 & 0xFF), date >> 40 & 0xFF, time & 0xFF
        clock = 3600 * (time >> 24 & 0xFF) + 60 * (time >> 48 & 0xFF) + (rest >> 8 & 0xFF)
        is_good = has_date & has_time & has_rest & (clock < DAY) & is_date(year, month, day)
        seconds[i] = DAY * days_of(year, month, day) + clock
        sorts[i] = LOCAL if is_good else BAD


@kernel
def read_iso(text: Array, starts: Array, ends: Array, seconds: Array, sorts: Array) -> None:
    for first in range(0, len(starts), _RUN):
        _read_usual(text, starts[first : first + _RUN], seconds[first:], sorts[first:])
    for i in range(len(starts)):
        at, end = wide(starts[i]), wide(ends[i])
        sort = LOCAL
        if sorts[i] == LOCAL and at + 19 <= end:
            at += 19
        else:
            start, end = _trimmed(text, at, end)
            at, year = _number(text, start, end, 4, 4)
            at, month = _number(text, _past(text, at, end, _MINUS), end, 2, 2)
            at, day = _number(text, _past(text, at, end, _MINUS), end, 2, 2)
            clock = 0
            if at < end and at != start + 9 and (text[at] | 0x20 == _T | 0x20 or text[at] == _SPACE):
                at, clock = _clock(text, at + 1, end)
            else:  # digits alone could be an epoch
                sort = MISSING if start == end else DATE if at == end == start + 10 else BAD
            seconds[i] = DAY * days_of(year, month, day) + clock
            at = at if is_date(year, month, day) else end + 1
        if at < end:
            if (text[at] == _POINT or text[at] == _COMMA) and at - starts[i] >= 15:  # not of an hour
                at, _ = _number(text, at + 1, end, 1, 18)
            at = skip_blanks(text, at, end)
            if at < end and sort == LOCAL:
                at, ahead = _zone(text, at, end)
                at = skip_blanks(text, at, end)
                seconds[i] -= ahead
                sort = ZONED
        sorts[i] = sort if at == end or sort == MISSING else BAD


@kernel
def read_formatted(
    text: Array, starts: Array, ends: Array, steps: Array, seconds: Array, sorts: Array
) -> None:
    fields = scratch(10, np.int64)
    for i in range(len(starts)):
        start, end = _trimmed(text, wide(starts[i]), wide(ends[i]))
        at, ahead, sort = start, 0, LOCAL
        for field in range(len(fields)):
            fields[field] = _DEFAULTS[field]
        for step in range(len(steps)):
            action, field, first, second = steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3]
            if at >= end:
                at = end + 1
            elif action == _NUMBER:
                at, fields[field] = _number(text, at, end, first, second)
            elif action == _LITERAL:
                at = end + 1 if text[at] != first else at + 1
                at = skip_blanks(text, at, end) if first == _SPACE else at
            elif action == _WORD:
                at, fields[field] = _word(text, at, end, first)
            elif action == _FRACTION:
                at, _ = _number(text, at, end, 1, 18)
            else:
                at, ahead = _zone(text, at, end)
                sort = ZONED
        year, month, day, hour = fields[_YEAR], fields[_MONTH], fields[_DAY], fields[_HOUR]
        if fields[_SHORT_YEAR] >= 0:
            year = 1969 + (fields[_SHORT_YEAR] + 31) % 100  # as in POSIX
        if fields[_SHORT_HOUR] >= 0:
            hour = (
                fields[_SHORT_HOUR] % 12 + 12 * (fields[_HALF] - 1) if 0 < fields[_SHORT_HOUR] <= 12 else 24
            )
        clock = 3600 * hour + 60 * fields[_MINUTE] + min(fields[_SECOND], 59)
        is_clock = hour < 24 and fields[_MINUTE] < 60 and fields[_SECOND] <= 60
        is_good = at == end and is_clock and is_date(year, month, day)
        seconds[i] = DAY * days_of(year, month, day) + clock - ahead
        sorts[i] = sort if is_good else MISSING if start == end else BAD
