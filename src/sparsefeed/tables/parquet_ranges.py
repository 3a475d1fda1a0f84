"""A Parquet file in an object store or on the web, of which only the wanted column chunks are fetched."""

import bisect
import io
import math

from sparsefeed.io.sources import Source

_FETCH_BYTES = 32 << 20  # at a time, and about as many are held
_LEAST_BYTES = 1 << 20  # worth a request


class RemoteChunks(io.RawIOBase):
    """Arrow reads each chunk from front to back, a page at a time, and a row group's chunks side by side.

    So chunks are cut into ranges, which are lined up as they will be needed. A read of one that is not here
    fetches it together with the next in line, and a range is dropped once its last byte has been read.
    """

    def __init__(self, file: Source) -> None:
        self.file = file
        self.size = file.size or 0
        self.position = 0
        self.starts: list[int] = []  # of all ranges, in the file's order
        self.waiting: dict[int, int] = {}  # the start and stop of those not yet fetched, in line
        self.held: dict[int, bytes] = {}
        self.tail = b""  # which Arrow reads first, and which may be the whole file

    def expect(self, chunks: list[range], whole: bool) -> None:
        """The chunks of the next row group that will be read, and whether each may be read at once."""
        most = self.size if whole else max(_LEAST_BYTES, _FETCH_BYTES // max(1, len(chunks)))
        ranges = []
        for chunk in filter(None, chunks):
            step = math.ceil(len(chunk) / math.ceil(len(chunk) / most))
            ranges += [
                ((at - chunk.start) / len(chunk), at, min(at + step, chunk.stop)) for at in chunk[::step]
            ]
        for _, start, stop in sorted(ranges):
            self.waiting[start] = stop
            bisect.insort(self.starts, start)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}[whence]
        return self.position

    def read(self, size: int = -1) -> bytes:
        stop = self.size if size < 0 else min(self.position + size, self.size)
        found = []
        while self.position < stop and (data := self._read_some(self.position, stop)):
            found.append(data)
            self.position += len(data)
        return b"".join(found)

    def peek_at(self, size: int, start: int) -> bytes:
        """The first bytes of a chunk, which stay for the read that follows."""
        if start in self.waiting and start < self.size - len(self.tail):
            self._fetch(start)
        return self.held[start][:size] if start in self.held else self._read_some(start, start + size)

    def _read_some(self, start: int, stop: int) -> bytes:
        if (in_tail := start - (self.size - len(self.tail))) >= 0:
            return self.tail[in_tail : in_tail + stop - start]
        first = self.starts[bisect.bisect(self.starts, start) - 1] if self.starts else 0
        if first <= start < self.waiting.get(first, 0):
            self._fetch(first)
        data = self.held.get(first, b"")
        if first <= start < first + len(data):
            if stop >= first + len(data):
                del self.held[first]
            return data[start - first : stop - first]
        data = self.file.read_range(start, stop)
        if stop == self.size:
            self.tail = data
        return data

    def _fetch(self, first: int) -> None:
        ranges = [(first, self.waiting.pop(first))]
        room = _FETCH_BYTES - sum(map(len, self.held.values())) - (ranges[0][1] - first)
        for start, stop in self.waiting.items():
            room -= stop - start
            if room < 0:
                break
            ranges.append((start, stop))
        for (start, _), data in zip(ranges, self.file.read_ranges(ranges), strict=True):
            self.waiting.pop(start, None)
            self.held[start] = data
