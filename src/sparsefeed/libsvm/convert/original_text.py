"""The text that parsed rows came from, for what `LibsvmData` leaves out: comment lines and spellings."""

from collections.abc import Collection

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.kernels.formats.libsvm_parser import cut_lines
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.libsvm.convert.numerals import find_numerals
from sparsefeed.libsvm.parsed_blocks import ParsedBlock
from sparsefeed.remedies import option


class Original:
    """A block of text. Its lines are numbered within the block."""

    def __init__(self, block: ParsedBlock) -> None:
        self.block = block
        self.line_numbers = block.parsed.parts.numbers[block.parsed.good_rows()][: len(block.data)]
        self.copied: Collection[str] = ()  # the parts whose numbers are to be written as they are spelled

    def numerals(self, names: Collection[str]) -> dict[str, Spans]:
        """Those of the parts of these names."""
        if not names:
            return {}
        parsed = self.block.parsed
        parts = parsed.parts
        if len(self.line_numbers) < len(parts.numbers):
            parts = cut_lines(parsed.lines.take(self.line_numbers), parsed.dialect.label_form)
        return {name: spans for name, spans in find_numerals(parts, parsed.dialect).items() if name in names}

    def comment_lines(self) -> list[tuple[int, str]]:
        parsed = self.block.parsed
        numbers = np.delete(np.arange(parsed.lines.size), parsed.parts.numbers)
        if not len(numbers):
            return []
        lines = parsed.lines.take(numbers).trimmed()
        rows = self.line_numbers.searchsorted(numbers).tolist()
        found = []
        for at in np.flatnonzero(lines.ends > lines.starts).tolist():
            comment = lines.bytes_at(at)
            if lines.starts[at] == self.block.header_at:  # the reader turns a header into a comment
                comment = comment[1:].lstrip(b"0123456789 \t")
            try:
                if comment:
                    found.append((rows[at], comment.decode()))
            except UnicodeDecodeError:
                source, line = self.block.locate(numbers[at])
                reason = "the comment is not UTF-8; name the file's encoding, such as "
                raise ParseError(reason + option("encoding", "latin-1"), source=source, line=line) from None
        return found
