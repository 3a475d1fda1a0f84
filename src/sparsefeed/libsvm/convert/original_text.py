"""The text that parsed rows came from, for what `LibsvmData` leaves out: comment lines and spellings."""

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.kernels.formats.libsvm_parser import cut_lines
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.libsvm.convert.numerals import find_numerals
from sparsefeed.libsvm.parsed_blocks import ParsedBlock


class Original:
    """A piece's block of text. Its lines are numbered within the block."""

    def __init__(self, piece: ParsedBlock) -> None:
        self._lines, self._parts, self.locate = piece.parsed.lines, piece.parsed.parts, piece.locate
        self._header_at = piece.header_at
        bad = piece.skipped_at + np.arange(len(piece.skipped_at))
        self.line_numbers = np.delete(self._parts.numbers, bad)[: len(piece.data)]
        self.dialect, self.has_header = piece.parsed.dialect, piece.has_header
        self.copied = {"labels", "weights", "values"}  # the numbers that are still those of the text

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
