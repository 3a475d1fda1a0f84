"""Finds every bad line of LIBSVM data."""

import contextlib
from collections.abc import Generator

from sparsefeed.errors import INT64_MAX, ParseError
from sparsefeed.io.progress import Report
from sparsefeed.io.sources import Source, total_size
from sparsefeed.io.splits import Split
from sparsefeed.libsvm.convert.any_form import Reading, read_rows
from sparsefeed.libsvm.dialects import TEXT, form_of
from sparsefeed.libsvm.parsed_blocks import read_blocks
from sparsefeed.libsvm.reader import Reader


class Check:
    """Each file is judged by itself. The counts grow as `errors` is read."""

    def __init__(self, sources: list[Source], form: str | None, limit: int | None, reading: Reading) -> None:
        self.sources = sources
        self.form = form
        self.limit = INT64_MAX if limit is None else limit
        self.reading = reading
        self.good_rows = self.bad_lines = 0
        self.bad_files = 0  # those that could not be read to their end, or that belie their header

    def errors(self, report: Report) -> Generator[list[ParseError], None, None]:
        """A few at a time, in input order: the first `limit` bad lines, and every fault of a whole file."""
        total = total_size(self.sources)
        before = 0

        def report_bytes(done: int, _: int | None) -> None:
            report(before + done, total)

        for source in self.sources:
            try:
                if (self.form or form_of(source.suffix).name) == TEXT.name:
                    yield from self._bad_lines(source, report_bytes)
                else:
                    for rows in read_rows([source], self.form, self.reading):
                        self.good_rows += len(rows.data)
            except ParseError as error:
                self.bad_files += 1
                yield [error]
            before += source.size or 0

    def _bad_lines(self, source: Source, report: Report) -> Generator[list[ParseError], None, None]:
        reader = Reader(**{"dtype": "float64", **self.reading})
        blocks = read_blocks([Split(source)], reader.dialect, reader.encoding, reader.threads, report)
        with contextlib.closing(blocks):
            for block in blocks:
                self.good_rows += len(block.data)
                count = min(len(block.skipped_at), self.limit - self.bad_lines)
                self.bad_lines += len(block.skipped_at)
                for start in range(0, count, 1000):
                    yield list(block.errors(start, min(start + 1000, count)))
