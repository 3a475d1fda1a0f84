"""Splits of LIBSVM text as blocks of lines, each with the header that it stands under."""

import functools
import re
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import NamedTuple

from sparsefeed.errors import ParseError
from sparsefeed.io.lines import LineBuffer
from sparsefeed.io.sources import Source
from sparsefeed.io.split_lines import SAMPLE_BYTES, SplitLines, line_start
from sparsefeed.io.splits import WHOLE, Portion, Split
from sparsefeed.kernels.text.spans import BLOCK_BYTES, MARGIN
from sparsefeed.kernels.text.tokenizer import split_lines
from sparsefeed.libsvm.parse import Dialect, ParsedLines
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT64, readonly

_WITHOUT_HEADERS = Dialect(None, FLOAT64, FLOAT64)
_NO_DATA = re.compile(rb"(?:\s|#[^\r\n]*+)*+")
# Extreme-classification files begin with "rows features labels".
_HEADER = re.compile(_NO_DATA.pattern + rb"(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t]*[\r\n#]")


class Header(NamedTuple):
    rows: int
    features: int
    labels: int
    position: int  # in the text that holds it


class LineBlock(NamedTuple):
    text: Array  # between margins
    splits: list[tuple[SplitLines, int]]  # those that begin in this block, with their positions in `text`
    kept: Portion  # of the lines; the rest are other readers'
    header: Header | None
    stored_bytes: int  # read so far, of all splits
    failure: Exception | None  # what stopped the reading after these lines

    def parse(self, dialect: Dialect) -> ParsedLines:
        lines = split_lines(readonly(self.text))
        if self.kept != WHOLE:  # others' lines become blank, so that all keep their numbers
            own = self.kept.of(lines.size)
            lines.ends[: own.start] = lines.starts[: own.start]
            lines.ends[own.stop :] = lines.starts[own.stop :]
        return ParsedLines(lines, _under_header(dialect, self.header))


def line_blocks(
    splits: list[Split], dialect: Dialect, encoding: str, *, is_sample: bool = False
) -> Generator[LineBlock, None, None]:
    """At least one block. A failure to read comes with the last, so that faults in earlier lines go first.

    Small files share a block, unless each may have its own header.
    """
    may_have_headers = dialect.labels == "multi" and dialect.entries != "index"
    buffer = LineBuffer(SAMPLE_BYTES if is_sample else BLOCK_BYTES)
    begun: list[tuple[SplitLines, int]] = []
    kept = WHOLE
    header = None
    finished = 0

    def block(text: Array, stored_bytes: int, failure: Exception | None = None) -> LineBlock:
        nonlocal begun, header
        if may_have_headers and begun and not lines.by_bytes:
            header = _header_in(text)
            if header:
                text[header.position] = ord("#")
        made = LineBlock(text, begun, kept, header, stored_bytes, failure)
        begun = []
        return made

    try:
        for split in splits:
            lines = SplitLines(split, encoding, is_sample=is_sample)
            stands_alone = may_have_headers or split.portion != WHOLE
            if stands_alone and (begun or buffer.waiting):
                yield block(buffer.cut(), finished)
            kept = lines.kept
            find_cut: Callable[[Source, int], int] = line_start
            if may_have_headers and lines.by_bytes:
                header, first_row = _header_of(split.file)
                find_cut = functools.partial(_line_start_from, first_row)
            with lines.open(find_cut) as stream:
                begun.append((lines, MARGIN + buffer.waiting))
                for text in buffer.read(stream, split.file.name, encoding, is_start=not lines.by_bytes):
                    yield block(text, finished + lines.bytes_done(stream.stored_position))
                finished += lines.bytes_done(stream.stored_position)
            if stands_alone:
                yield block(buffer.cut(), finished)
                kept = WHOLE
    except (ParseError, OSError) as failure:
        yield block(buffer.cut(), finished, failure)
    else:
        yield block(buffer.cut(), finished)


def _line_start_from(first_row: int, file: Source, position: int) -> int:
    return max(first_row, line_start(file, position))


def _header_in(text: Array) -> Header | None:
    match = _HEADER.match(text.data, MARGIN, len(text) - MARGIN)
    return match and Header(int(match[1]), int(match[2]), int(match[3]), match.start(1))


def _header_of(file: Source) -> tuple[Header | None, int]:
    """A file's header, and the position of the line below it."""
    position = line_start(file, 0)
    for block in line_blocks([Split(file)], _WITHOUT_HEADERS, "utf-8", is_sample=True):
        if header := _header_in(block.text):
            return header, line_start(file, position + header.position - MARGIN + 1)
        if not _NO_DATA.fullmatch(block.text.data, MARGIN, len(block.text) - MARGIN):
            break
        position += len(block.text) - 2 * MARGIN
    return None, 0


def _under_header(dialect: Dialect, header: Header | None) -> Dialect:
    """The dialect with the narrower of each width."""
    if header is None:
        return dialect
    features_name, labels_name = dialect.width_names
    if dialect.num_features is None or header.features < dialect.num_features:
        dialect = replace(dialect, num_features=header.features)
        features_name = "the header's features"
    if dialect.num_labels is None or header.labels < dialect.num_labels:
        dialect = replace(dialect, num_labels=header.labels)
        labels_name = "the header's labels"
    return replace(dialect, width_names=(features_name, labels_name))
