"""The frames of a TFRecord file. Numbers are little-endian, and a checksum is a masked CRC32C.

    | length (8) | its checksum (4) | data (length) | its checksum (4) |

Text must have eight bytes to spare at its end.
"""

import numpy as np

from sparsefeed.kernels.hashing.crc32c import crc32c
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT32, empty, readonly
from sparsefeed.runtime.simd import load_word, prefetch

HEADER, FOOTER = 12, 4
FRAME = HEADER + FOOTER
MAX_RECORD_BYTES = 256 << 20
BROKEN, TOO_LONG = -1, -2

_AHEAD = 4096  # bytes
_MASK_SHIFT = np.uint64(0xA282EAD8)


def whole_records(text: Array, start: int, end: int) -> tuple[Spans, int, int]:
    """The data of the records in this range, where they stop, and the bytes that the next one needs.

    The last is `BROKEN` or `TOO_LONG` if its header is.
    """
    text = readonly(text)
    bounds = empty((end - start) // FRAME + 1, INT32)
    count, needed = _follow(text, start, end, bounds)
    return Spans(text, bounds[:count] + HEADER, bounds[1 : count + 1] - FOOTER), int(bounds[count]), needed


def failed_checksums(records: Spans) -> Array:
    failed = np.empty(records.size, bool)
    _verify(*records, failed)
    return failed


@inline
def _checksum(text: Array, start: int, end: int) -> np.uint32:
    crc = crc32c(text, start, end)
    return np.uint32((crc >> np.uint64(15) | crc << np.uint64(17)) + _MASK_SHIFT)


@inline
def _frame_bytes(text: Array, at: int) -> int:
    """Of the record with this header."""
    if _checksum(text, at, at + 8) != load_word(text, at + 8, np.uint32):
        return BROKEN
    length = load_word(text, at, np.uint64)
    return TOO_LONG if length > np.uint64(MAX_RECORD_BYTES) else wide(length) + FRAME


@kernel
def _follow(text: Array, at: int, end: int, bounds: Array) -> tuple[int, int]:
    count = 0
    while True:
        bounds[count] = at
        needed = _frame_bytes(text, at) if at + HEADER <= end else HEADER
        if needed < 0 or at + needed > end:
            return count, needed
        for place in range(at + _AHEAD, at + _AHEAD + needed * (needed < _AHEAD), 64):
            prefetch(text, place)  # or each header would be awaited from memory
        at += needed
        count += 1


@kernel
def next_header(text: Array, at: int, end: int) -> int:
    """The first place from `at` on with a length and its checksum, or else `end`."""
    while at < end and _frame_bytes(text, at) < 0:
        at += 1
    return at


@kernel
def _verify(text: Array, starts: Array, ends: Array, failed: Array) -> None:
    for i in range(len(starts)):
        end = wide(ends[i])
        failed[i] = _checksum(text, wide(starts[i]), end) != load_word(text, end, np.uint32)


@inline
def _put(text: Array, at: int, number: int, size: int) -> None:
    for byte in range(size):
        text[np.uint64(at + byte)] = number >> 8 * byte


@kernel
def seal(text: Array, bounds: Array) -> None:
    """Fill in the frames between these bounds, whose data is in place."""
    for i in range(len(bounds) - 1):
        at = bounds[i]
        end = bounds[i + 1] - FOOTER
        _put(text, at, end - at - HEADER, wide(8))
        _put(text, at + 8, wide(_checksum(text, at, at + 8)), wide(4))
        _put(text, end, wide(_checksum(text, at + HEADER, end)), wide(4))
