"""Which lines of a text file belong to a split, and what their numbers are."""

import codecs
import re
import threading
from collections.abc import Callable

from sparsefeed.io.lines import MAX_LINE_BYTES, LineTooLong
from sparsefeed.io.sources import Source
from sparsefeed.io.splits import WHOLE, Split, even_portions
from sparsefeed.io.streams import Stream

SAMPLE_BYTES = 1 << 14  # the size of the blocks in which a reader looks at others' lines

LINE_END = re.compile(rb"\r\n?|\n")
_SEARCH_BYTES = 1 << 12
_COUNT_BYTES = 1 << 22


def can_skip_to_lines(file: Source, encoding: str) -> bool:
    return encoding == "utf-8" and file.has_ranges()


def cut_text(split: Split, count: int, encoding: str) -> list[Split]:
    """So many even splits. A file that can only be read from its start stays whole."""
    if count < 2 or not can_skip_to_lines(split.file, encoding):
        return [split]
    return [split.narrowed(portion) for portion in even_portions(count)]


def line_start(file: Source, position: int) -> int:
    """Where the first line from `position` on starts, or else the file's size."""
    if not position:
        return len(codecs.BOM_UTF8) if file.read_range(0, 3) == codecs.BOM_UTF8 else 0
    start = position - 1
    step = _SEARCH_BYTES
    while start < position + MAX_LINE_BYTES:
        text = file.read_range(start, start + step + 1)  # one more, which may be the LF of a CRLF
        found = LINE_END.search(text)
        if found and found.start() < step:
            return start + found.end()
        if len(text) <= step:
            return start + len(text)
        start += step
        step = min(2 * step, _COUNT_BYTES)
    raise LineTooLong(file.name).at(None)


class SplitLines:
    """With `by_bytes`, the lines that start in the split's bytes. Else all are read, and some are kept.

    Of a sample, only the first lines are likely to be read.
    """

    def __init__(self, split: Split, encoding: str, *, is_sample: bool = False) -> None:
        self.file = split.file
        self.encoding = encoding
        self.portion = split.portion
        self.by_bytes = (is_sample or split.portion != WHOLE) and can_skip_to_lines(split.file, encoding)
        self.kept = WHOLE if self.by_bytes else split.portion  # of each block
        self.start = 0
        self.stop = self.file.size or 0
        self._counting = threading.Lock()

    def open(self, find_cut: Callable[[Source, int], int] = line_start) -> Stream:
        """`find_cut` moves a position on to the start of a row. It must keep positions in their order."""
        if not self.by_bytes:
            return self.file.open()
        own = self.portion.of(self.file.size or 0)
        self.start = find_cut(self.file, own.start)
        if own.stop != self.file.size:
            self.stop = find_cut(self.file, own.stop)
        return self.file.open_range(self.start, self.stop)

    def bytes_done(self, stored_position: int) -> int:
        """How much of the split's size is done once its stream has come so far."""
        if not self.by_bytes:
            return len(self.portion.of(stored_position))
        size = len(self.portion.of(self.file.size or 0))
        return size * (stored_position + 1) // (self.stop - self.start + 1)

    def lines_before(self) -> int:
        """This reads the file up to here, so it is for errors only. No bytes are counted twice."""
        known = self.file.lines_before
        with self._counting:
            if self.start not in known:
                nearest = max(position for position in list(known) if position < self.start)
                known[self.start] = known[nearest] + _count_lines(self.file, nearest, self.start)
        return known[self.start]


def _count_lines(file: Source, start: int, stop: int) -> int:
    count = 0
    follows_cr = False
    with file.open_range(start, stop) as stream:
        while text := stream.read(_COUNT_BYTES):
            count += text.count(b"\n")
            if b"\r" in text:
                count += text.count(b"\r") - text.count(b"\r\n")
            if follows_cr and text.startswith(b"\n"):
                count -= 1
            follows_cr = text.endswith(b"\r")
    return count
