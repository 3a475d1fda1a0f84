"""Text files cut into stretches of whole lines, which readers open without a word to each other."""

import re

from sparsefeed.errors import ParseError
from sparsefeed.io.lines import MAX_LINE_BYTES
from sparsefeed.io.locations import is_web
from sparsefeed.io.sources import Source
from sparsefeed.io.streams import Stream

_LINE_END = re.compile(rb"\r|(?<!\r)\n")
_SEARCH_BYTES = 1 << 16
_COUNT_BYTES = 1 << 22


class Stretch(Source):
    """The bytes from the first line end at or after `start`, up to the first at or after `stop`.

    It opens with the end of its neighbour's last line, which reads as a blank one. So its line `n` is
    the file's line `lines_before() + n`, and a byte-order mark counts only at the start of the file.
    """

    def __init__(self, file: Source, start: int, stop: int) -> None:
        super().__init__(file.name, stop - start)
        self.file, self.start, self.stop = file, start, stop

    def open(self) -> Stream:
        stream = self.file.open()
        try:
            size = stream.seek(0, 2)
            if size != self.file.size:
                reason = (
                    f"the file has {size} bytes, but had {self.file.size} when it was shared out; read it "
                    "again once it is complete, and the same on every machine"
                )
                raise ParseError(reason, source=self.name)
            first = self.start and _line_end(stream, self.start, self.stop)
            limit = min(size, self.stop + 2 * MAX_LINE_BYTES)  # a longer line is refused by its reader
            last = _line_end(stream, self.stop, limit) if first < self.stop else first
            stream.seek(first)
            return _Window(stream, last - first)
        except BaseException:
            stream.close()
            raise

    def line_ends(self) -> int:
        count, last = 0, b""
        with self.open() as stream:
            while text := stream.read(_COUNT_BYTES):
                count += text.count(b"\n") - (last + text[:1] == b"\r\n")
                if b"\r" in text:
                    count += text.count(b"\r") - text.count(b"\r\n")
                last = text[-1:]
        return count

    def lines_before(self) -> int:
        """This reads the file up to here, so it is for errors only."""
        return self.start and Stretch(self.file, 0, self.start).line_ends()


def stretches(file: Source, most_bytes: int) -> list[Source]:
    """A UTF-8 file in even parts. One that can only be read from its start stays whole."""
    size = file.size or 0
    if size <= most_bytes or file.compressed or is_web(file.name):
        return [file]
    count = -(-size // most_bytes)
    return [Stretch(file, size * i // count, size * (i + 1) // count) for i in range(count)]


def _line_end(stream: Stream, position: int, limit: int) -> int:
    """Where the first line end from `position` on begins, or else `limit`."""
    for start in range(position, limit, _SEARCH_BYTES):
        stream.seek(start - 1)  # the byte before tells whether an LF is half of a CRLF
        if found := _LINE_END.search(stream.read(1 + min(_SEARCH_BYTES, limit - start)), 1):
            return start - 1 + found.start()
    return limit


class _Window(Stream):
    def __init__(self, stream: Stream, size: int) -> None:
        self.stream, self.size, self.stored_position = stream, size, 0

    def close(self) -> None:
        self.stream.close()
        super().close()

    def tell(self) -> int:
        return self.stored_position

    def _read_some(self, view: memoryview) -> int:
        count = self.stream.readinto(view[: self.size - self.stored_position])
        self.stored_position += count
        return count
