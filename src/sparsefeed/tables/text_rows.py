"""What delimited text and JSON Lines share: chunks of whole lines, and what to do about bad ones."""

import codecs
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.io.lines import MAX_LINE_BYTES, Recoded, whole_lines_end
from sparsefeed.kernels.text.spans import LF, MARGIN
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty
from sparsefeed.tables.table_block import BLOCK_BYTES, TableBlock


class Chunks:
    """A file as UTF-8 lines between margins, without a byte-order mark.

    The reader of a chunk calls `advance`. What it leaves comes again, with more behind it. Shards share
    out the rows of each chunk, so the cuts must depend on nothing but the file.
    """

    def __init__(self, file: Any, name: str, encoding: str = "utf-8") -> None:
        self.stream = file if encoding == "utf-8" else Recoded(file, encoding, name)
        self.name = name
        self.line = 1  # the chunk's first
        self.is_last = False
        self._used = MARGIN

    def advance(self, position: int, lines: int) -> None:
        self._used, self.line = position, self.line + lines

    def __iter__(self) -> Iterator[Array]:
        rest = np.empty(len(codecs.BOM_UTF8), np.uint8)
        rest = rest[: self.stream.readinto(rest)]
        rest = rest[:0] if rest.tobytes() == codecs.BOM_UTF8 else rest
        while not self.is_last:
            if len(rest) > MAX_LINE_BYTES:
                reason = (
                    f"the row is over the limit of {MAX_LINE_BYTES >> 20} MiB; check the file's line ends"
                )
                raise ParseError(reason, source=self.name, line=self.line)
            start = MARGIN + len(rest)
            room = max(BLOCK_BYTES, min(len(rest), MAX_LINE_BYTES + 2 - len(rest)))
            text = empty(start + room + MARGIN, np.uint8)
            text[MARGIN:start] = rest
            filled = start + self.stream.readinto(text[start:-MARGIN])
            self.is_last = filled < start + room
            if self.is_last and filled > MARGIN and text[filled - 1] != LF:
                text[filled], filled = LF, filled + 1
            self._used = MARGIN
            if (stop := whole_lines_end(text, filled)) > MARGIN:
                yield text[: stop + MARGIN]
            rest = text[self._used : filled]


def sound_rows(
    block_of: Callable[[Array], TableBlock], lines: Array, faults: dict[int, ParseError], skip: bool
) -> TableBlock:
    """The block of the rows without a fault or, unless faults are skipped, of those before the first."""
    order = sorted(faults)
    kept = (
        np.delete(np.arange(len(lines)), order)
        if faults and skip
        else np.arange(min(order, default=len(lines)))
    )
    block = block_of(kept)
    block.lines, block.kept, block.errors = lines, kept, [faults[row] for row in order]
    for row, fault in faults.items():
        fault.line, fault.row = int(lines[row]), row
    return block


def shown(data: bytes) -> str:
    return data[:400].decode(errors="backslashreplace")
