"""The text that parsed rows came from, for what `LibsvmData` leaves out: comment lines and spellings."""

import contextlib
from collections import deque
from collections.abc import Generator
from typing import Any

import numpy as np

from sparsefeed.columns.libsvm_lines import FLOAT64, Dialect
from sparsefeed.errors import ParseError
from sparsefeed.files.forms.numerals import find_numerals
from sparsefeed.files.libsvm_pieces import Piece, _locate, _with_headers
from sparsefeed.files.libsvm_reader import open_libsvm
from sparsefeed.files.line_blocks import check_encoding, line_blocks
from sparsefeed.files.sources import Source
from sparsefeed.files.streams import StoredStream
from sparsefeed.kernels.compile import Array
from sparsefeed.kernels.lines import cut_lines
from sparsefeed.kernels.memory import readonly
from sparsefeed.kernels.spans import Spans
from sparsefeed.kernels.tokens import split_lines


class Original:
    """A piece's block of text. Its lines are numbered within the block."""

    def __init__(self, piece: Piece, text: Array, dialect: Dialect, header_at: int | None) -> None:
        self._piece, self._lines, self._header_at = piece, split_lines(readonly(text)), header_at
        self._parts = cut_lines(self._lines, dialect.label_form)
        bad = piece.skipped_at + np.arange(len(piece.skipped_at))
        self.line_numbers = np.delete(self._parts.numbers, bad)[: len(piece.data)]
        self.dialect, self.has_header = dialect, header_at is not None
        self.copied = {"labels", "weights", "values"}  # the numbers that are still those of the text

    def locate(self, line: int) -> tuple[str, int]:
        return _locate(self._piece._places, line)

    def numerals(self) -> dict[str, Spans]:
        parts = self._parts
        if len(self.line_numbers) < len(parts.numbers):
            parts = cut_lines(self._lines.take(self.line_numbers), self.dialect.label_form)
        return find_numerals(parts, self.dialect)

    def comment_lines(self) -> list[tuple[int, str]]:
        if self._lines.size == len(self._parts.numbers):
            return []
        numbers = np.delete(np.arange(self._lines.size), self._parts.numbers)
        lines, found = self._lines.take(numbers).trimmed(), []
        for at in np.flatnonzero(lines.ends > lines.starts).tolist():
            comment = lines.bytes_at(at)
            if lines.starts[at] == self._header_at:  # the reader turns a header into a comment
                comment = comment[1:].lstrip(b"0123456789 \t")
            try:
                found += [(numbers[at], comment.decode())] if comment else []
            except UnicodeDecodeError:
                source, line = self.locate(numbers[at])
                reason = 'the comment is not UTF-8; name the file\'s encoding, such as encoding="latin-1"'
                raise ParseError(reason, source=source, line=line) from None
        rows = self.line_numbers.searchsorted([number for number, _ in found]).tolist()
        return [(row, comment) for row, (_, comment) in zip(rows, found, strict=True)]


def with_originals(sources: list[Source], **options: Any) -> Generator[tuple[Piece, Original], None, None]:
    """A piece does not hold on to its text, so the bytes read are cut into the same blocks again."""
    form = {name: options[name] for name in ("labels", "entries") if name in options}
    dialect, recorded = Dialect(None, FLOAT64, FLOAT64, **form), [_Recorded(source) for source in sources]
    pieces = open_libsvm(recorded, **options)
    may_have_headers = dialect.labels == "multi" and dialect.entries != "index"
    replays: list[Source] = [_Replay(source) for source in recorded]
    blocks = line_blocks(
        replays, check_encoding(options.get("encoding", "utf-8")), mix_files=not may_have_headers
    )
    jobs = _with_headers(blocks) if may_have_headers else ((block, None) for block in blocks)
    with contextlib.closing(pieces), contextlib.closing(blocks):
        for piece, (block, header) in zip(pieces, jobs, strict=False):
            header_at = header and (header.position if block.files else -1)
            yield piece, Original(piece, block.text, dialect, header_at)


class _Recorded(Source):
    def __init__(self, source: Source) -> None:
        super().__init__(source.name, source.size)
        self.source, self.compressed = source, source.compressed
        self.reads: deque[bytes] = deque()

    def open(self) -> Any:
        stream: Any = self.source.open()
        read_some = stream._read_some

        def record(view: memoryview) -> int:
            count = read_some(view)
            self.reads.append(bytes(view[:count]))
            return count

        stream._read_some = record
        return stream


class _Replay(Source):
    """It is asked for the same amounts as the first time."""

    def __init__(self, recorded: _Recorded) -> None:
        super().__init__(recorded.name, None)
        self.reads = recorded.reads

    def open(self) -> Any:
        return StoredStream(self, self.name, None, owned=False)

    def readinto(self, view: Any) -> int:
        data = self.reads.popleft() if self.reads else b""
        view[: len(data)] = data
        return len(data)
