"""LIBSVM sources as a stream of parsed pieces, with each bad line traced to its file and number."""

import bisect
import contextlib
import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.io.lines import LineBlock, LineTooLong, line_blocks
from sparsefeed.io.progress import Progress, reporting
from sparsefeed.io.sources import Source, total_size
from sparsefeed.kernels.formats.libsvm_parser import HAS_QID
from sparsefeed.kernels.text.spans import BLOCK_BYTES, MARGIN
from sparsefeed.kernels.text.tokenizer import split_lines
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.libsvm.hints import TABLE
from sparsefeed.libsvm.parse import Dialect, ParsedLines
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import readonly
from sparsefeed.runtime.threads import in_order
from sparsefeed.sparse.builder import matrix
from sparsefeed.sparse.container import Sparse

# Extreme-classification files begin with "rows features labels".
_HEADER = re.compile(rb"(?:\s|#[^\r\n]*+)*+(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t]*[\r\n#]")
_NO_ROWS = np.empty(0, int)


class _Header(NamedTuple):
    rows: int
    features: int
    labels: int
    position: int


class _Place(NamedTuple):
    """Where a block, or a file within one, begins."""

    source: str
    lines_before: int
    first_line: int  # counted within the block


class ParsedBlock:
    """The good rows of a block, and its bad lines."""

    def __init__(self, parsed: ParsedLines, places: list[_Place], rows_before: int, share: float) -> None:
        self.parsed, self._places, self._rows_before = parsed, places, rows_before
        self.has_header = False  # whether its file has one
        self.header_at: int | None = None  # where that stands, if in this block
        self.share = share  # how much of the input has come with it, or 0 if unknown
        self._bad = parsed.faults.rows() if parsed.faults else _NO_ROWS
        self.skipped_at: Array = self._bad - np.arange(len(self._bad))  # the good rows before each bad line
        if len(self._bad):  # parsing the good lines alone leaves no trace of the others
            parsed = ParsedLines(
                parsed.lines.take(np.delete(parsed.parts.numbers, self._bad)), parsed.dialect
            )
        self.data = LibsvmData(
            parsed.features, parsed.labels, parsed.qid, parsed.weights, parsed.fields, parsed.comments
        )

    def locate(self, line: int) -> tuple[str, int]:
        """The file and the number of one of the block's lines."""
        return _locate(self._places, line)

    def errors(self, start: int = 0, stop: int | None = None) -> Iterator[ParseError]:
        """Those of the bad lines `start:stop`."""
        for row in self._bad[start:stop]:
            error = self.parsed.faults.error(row)
            error.source, error.line = self.locate(self.parsed.parts.numbers[row])
            error.row = self._rows_before + int(row)
            yield error


def read_blocks(
    sources: list[Source], dialect: Dialect, encoding: str, threads: int | None, progress: Progress
) -> Generator[ParsedBlock, None, None]:
    """At least one piece. A file that cannot be read to its end raises after the pieces before that point."""
    total = total_size(sources)
    text_size = None if any(source.compressed for source in sources) else total
    may_have_headers = dialect.labels == "multi" and dialect.entries != "index"

    def parse(job: tuple[LineBlock, _Header | None]) -> tuple[LineBlock, _Header | None, ParsedLines]:
        return *job, ParsedLines(split_lines(readonly(job[0].text)), _under_header(dialect, job[1]))

    blocks = line_blocks(sources, encoding, mix_files=not may_have_headers)
    jobs = _with_headers(blocks) if may_have_headers else ((block, None) for block in blocks)
    parsing = in_order(parse, jobs, 1 if text_size is not None and text_size < BLOCK_BYTES else threads)
    tally = _Tally()
    with (
        contextlib.closing(blocks),
        contextlib.closing(parsing),
        reporting(progress, sources[0].name) as report,
    ):
        for block, header, parsed in parsing:
            rows_before, places = tally.rows, tally.count(block, header, parsed)
            piece = ParsedBlock(
                parsed, places, rows_before, min(1, block.stored_bytes / text_size) if text_size else 0
            )
            if header:  # a width that was asked for wins
                piece.has_header, piece.header_at = True, header.position if block.files else None
                piece.data.features = _widened(piece.data.features, dialect.num_features)
                piece.data.labels = _widened(piece.data.labels, dialect.num_labels)
            report(block.stored_bytes, total)
            yield piece
            if isinstance(block.failure, LineTooLong):
                raise ParseError(block.failure.reason, source=tally.source, line=tally.lines + 1)
            if block.failure:
                raise block.failure
    tally.end_file()
    if tally.like_table:
        raise tally.like_table


class _Tally:
    """What only the blocks in order can tell: line numbers, row counts, and whether rows have qids."""

    def __init__(self) -> None:
        self.source, self.lines, self.rows = "", 0, 0
        self.has_qids: bool | None = None
        self.like_table: ParseError | None = None  # while every line has been a text label alone
        self.promised: tuple[int, int, int] | None = None  # a header's line, the rows before it, its rows

    def count(self, block: LineBlock, header: _Header | None, parsed: ParsedLines) -> list[_Place]:
        places, starts = [_Place(self.source, self.lines, 0)], parsed.lines.starts
        if block.files:
            self.end_file()
            firsts = starts.searchsorted(np.array([start for _, start in block.files], starts.dtype))
            places += [
                _Place(name, 0, int(first)) for (name, _), first in zip(block.files, firsts, strict=True)
            ]
            if header:
                self.promised = (
                    int(starts.searchsorted(header.position, side="right")),
                    self.rows,
                    header.rows,
                )
        self.source, self.lines = _locate(places, parsed.lines.size)
        self.lines -= 1
        if parsed.features.nnz:
            self.like_table = None
        elif not self.rows and len(parsed.parts.numbers) and parsed.dialect.labels == "text":
            label, (source, line) = parsed.parts.labels.text_at(0), _locate(places, parsed.parts.numbers[0])
            if label.count(",") + label.count(";") > 1:
                self.like_table = ParseError(TABLE, source=source, line=line, row=0, token=label)
        self.rows += len(parsed.parts.numbers)
        if parsed.dialect.qid:
            self._refuse_mixed_qids(parsed)
        return places

    def end_file(self) -> None:
        if self.promised:
            (line, before, rows), self.promised = self.promised, None
            if self.rows - before != rows:
                reason = (
                    f"the header promises {rows} rows, but the file has {self.rows - before}; fetch it again "
                    "if it is cut off, or else correct or remove the header"
                )
                raise ParseError(reason, source=self.source, line=line)

    def _refuse_mixed_qids(self, parsed: ParsedLines) -> None:
        """The first good row decides."""
        if self.has_qids is False and parsed.qid is None:
            return
        present, good = parsed.rows_with(HAS_QID), np.ones(len(parsed.parts.numbers), bool)
        if parsed.faults:
            good[parsed.faults.rows()] = False
        if self.has_qids is None and good.any():
            self.has_qids = bool(present[good.argmax()])
        if len(odd := (good & (present != self.has_qids)).nonzero()[0]):
            which = (
                "earlier lines have a qid, but this one has none"
                if self.has_qids
                else "earlier lines have no qid"
            )
            reason = f"{which}; give every line one, or pass qid=False to pass over them"
            parsed.faults.add(odd, parsed.qid_tokens(), None, lambda _: reason)


def _locate(places: list[_Place], line: int) -> tuple[str, int]:
    """The file and the number of one of a block's lines."""
    place = places[bisect.bisect_right(places, line, key=lambda place: place.first_line) - 1]
    return place.source, place.lines_before + int(line) - place.first_line + 1


def _with_headers(blocks: Iterator[LineBlock]) -> Iterator[tuple[LineBlock, _Header | None]]:
    """Each block with its file's header. The header's own line becomes a comment."""
    header = None
    for block in blocks:
        if block.files:
            match = _HEADER.match(block.text.data, MARGIN, len(block.text) - MARGIN)
            header = match and _Header(int(match[1]), int(match[2]), int(match[3]), match.start(1))
            if header:
                block.text[header.position] = ord("#")
        yield block, header


def _under_header(dialect: Dialect, header: _Header | None) -> Dialect:
    """The dialect with the narrower of each width."""
    if header is None:
        return dialect
    names = list(dialect.width_names)
    if dialect.num_features is None or header.features < dialect.num_features:
        dialect, names[0] = replace(dialect, num_features=header.features), "the header's features"
    if dialect.num_labels is None or header.labels < dialect.num_labels:
        dialect, names[1] = replace(dialect, num_labels=header.labels), "the header's labels"
    return replace(dialect, width_names=(names[0], names[1]))


def _widened(x: Sparse, width: int | None) -> Sparse:
    return x if width is None else matrix(x.offsets, x.indices, x.values, width)
