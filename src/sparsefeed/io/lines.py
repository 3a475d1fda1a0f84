"""Sources as blocks of whole UTF-8 lines. Small files share a block."""

import codecs
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.io.sources import Source
from sparsefeed.kernels.text.spans import BLOCK_BYTES, LF, MARGIN, SPACE
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty

MAX_LINE_BYTES = 256 << 20


class LineBlock(NamedTuple):
    text: Array  # between margins
    files: list[tuple[str, int]]  # those that begin in this block: the name, and the position in `text`
    stored_bytes: int  # read so far, of all sources
    failure: Exception | None  # what stopped the reading after these lines


class LineTooLong(ParseError):
    """Its reader knows the line's number."""


def line_blocks(
    sources: list[Source], encoding: str, *, mix_files: bool = True
) -> Generator[LineBlock, None, None]:
    """At least one block. A failure to read comes with the last, so that faults in earlier lines go first."""
    buffer, finished = _Buffer(), 0
    try:
        for source in sources:
            with source.open() as stream:
                text = stream if encoding == "utf-8" else Recoded(stream, encoding, source.name)
                buffer.files.append((source.name, buffer.filled))
                while buffer.fill(text):
                    if whole_lines_end(buffer.bytes, buffer.filled) > MARGIN:
                        yield buffer.cut(finished + stream.stored_position)
                    else:
                        buffer.grow(source.name)
                buffer.end_line()
                finished += stream.stored_position
            if not mix_files:
                yield buffer.cut(finished)
    except (ParseError, OSError) as failure:
        yield buffer.cut(finished, failure)
    else:
        yield buffer.cut(finished)


def check_encoding(encoding: str) -> str:
    """The codec's own name, with `"utf-8"` for all that need no recoding."""
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f"encoding must name a text encoding, got {encoding!r}") from None
    name = codecs.lookup(encoding).name
    return "utf-8" if name in ("utf-8-sig", "ascii") else name


def whole_lines_end(text: Array, filled: int) -> int:
    """After the last line end. A CR that is the very last byte does not count: an LF may follow."""
    stop, step = filled, 4096
    while stop > MARGIN:
        start = max(MARGIN, stop - step)
        window = text[start:stop].tobytes()
        found = max(window.rfind(b"\n"), window.rfind(b"\r", 0, filled - 1 - start))
        if found >= 0:
            return start + found + 1
        stop, step = start, min(4 * step, BLOCK_BYTES)
    return MARGIN


class _Buffer:
    def __init__(self) -> None:
        self.files: list[tuple[str, int]] = []
        self._start_with(np.empty(0, np.uint8), BLOCK_BYTES)

    def _start_with(self, rest: Array, room: int) -> None:
        self.bytes = empty(room + 2 * MARGIN, np.uint8)
        self.filled = MARGIN + len(rest)
        self.bytes[MARGIN : self.filled] = rest

    def fill(self, stream: Any) -> bool:
        """Read on, and tell whether the stream may have more."""
        space, before = self.bytes[self.filled : -MARGIN], stream.tell()
        try:
            return bool(stream.readinto(space) == len(space))
        finally:
            self.filled += stream.tell() - before

    def end_line(self) -> None:
        if self.filled > MARGIN and self.bytes[self.filled - 1] != LF:
            self.bytes[self.filled] = LF
            self.filled += 1

    def grow(self, name: str) -> None:
        size = self.filled - MARGIN
        if size > MAX_LINE_BYTES:
            reason = (
                f"the line is over the limit of {MAX_LINE_BYTES >> 20} MiB; check that the file has line ends"
            )
            raise LineTooLong(reason, source=name)
        self._start_with(self.bytes[MARGIN : self.filled], min(2 * size, MAX_LINE_BYTES + 2))

    def cut(self, stored_bytes: int, failure: Exception | None = None) -> LineBlock:
        """Hand over the whole lines, and keep the rest."""
        end = whole_lines_end(self.bytes, self.filled)
        text, files = self.bytes[: end + MARGIN], self.files
        goes_on = end < self.filled and failure is None
        self.files = [(files.pop()[0], MARGIN)] if goes_on and files and files[-1][1] == end else []
        for _, start in files:
            if start + 3 <= end and text[start : start + 3].tobytes() == codecs.BOM_UTF8:
                text[start : start + 3] = SPACE
        rest = self.bytes[end : self.filled if goes_on else end]
        self._start_with(rest, len(rest) + BLOCK_BYTES)
        return LineBlock(text, files, stored_bytes, failure)


class Recoded:
    """A stream of another encoding as UTF-8. Bad bytes stay bad, so they matter only where they are read."""

    def __init__(self, stream: Any, encoding: str, name: str) -> None:
        self.stream, self.encoding, self.name = stream, encoding, name
        self.decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
        self.pending, self.position, self.ended = b"", 0, False

    def tell(self) -> int:
        return self.position

    def readinto(self, space: Array) -> int:
        while len(self.pending) < len(space) and not self.ended:
            stored = self.stream.read(BLOCK_BYTES)
            self.ended = not stored
            try:
                self.pending += self.decoder.decode(stored, self.ended).encode(errors="surrogatepass")
            except UnicodeError:
                reason = (
                    f"the file is cut off, or not {self.encoding}; pass the encoding that it was saved in"
                )
                raise ParseError(reason, source=self.name) from None
        taken, self.pending = self.pending[: len(space)], self.pending[len(space) :]
        space[: len(taken)] = np.frombuffer(taken, np.uint8)
        self.position += len(taken)
        return len(taken)
