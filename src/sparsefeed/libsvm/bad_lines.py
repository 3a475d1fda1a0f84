"""Finds every bad line of LIBSVM data."""

import contextlib
from collections.abc import Generator
from typing import Any

from sparsefeed.errors import ParseError
from sparsefeed.io.progress import Report
from sparsefeed.io.sources import Source, total_size
from sparsefeed.libsvm.convert.any_form import form_of, read_rows
from sparsefeed.libsvm.reader import open_libsvm


class Check:
    """Each file is judged by itself. The counts grow as `errors` is read."""

    def __init__(self, sources: list[Source], form: str | None, limit: int | None, **options: Any) -> None:
        self.sources, self.form, self.limit, self.options = sources, form, limit, options
        self.good_rows = self.bad_lines = self.listed = 0
        self.bad_files = 0  # those that could not be read to their end, or that belie their header

    def errors(self, report: Report) -> Generator[list[ParseError], None, None]:
        """A few at a time, in input order: the first `limit` bad lines, and every fault of a whole file."""
        total, before = total_size(self.sources), 0

        def report_bytes(done: int, _: int | None) -> None:
            report(before + done, total)

        for source in self.sources:
            try:
                if (self.form or form_of(source.suffix)) == "libsvm":
                    yield from self._bad_lines(source, report_bytes)
                else:
                    for rows in read_rows([source], self.form, **self.options):
                        self.good_rows += len(rows.data)
            except ParseError as error:
                self.bad_files += 1
                yield [error]
            before += source.size or 0

    def _bad_lines(self, source: Source, report: Report) -> Generator[list[ParseError], None, None]:
        options = {"dtype": "float64", **self.options, "on_error": "skip", "progress": report}
        first = None
        with contextlib.closing(open_libsvm(source, **options)) as pieces:
            try:
                for piece in pieces:
                    self.good_rows += len(piece.data)
                    self.bad_lines += (count := len(piece.skipped_at))
                    first = first or next(piece.errors(), None)
                    count = count if self.limit is None else min(count, self.limit - self.listed)
                    for start in range(0, count, 1000):
                        yield list(piece.errors(start, min(start + 1000, count)))
                    self.listed += count
            except ParseError as error:  # the reader repeats the first error if no line is good
                if not first or (error.line, error.token) != (first.line, first.token):
                    raise
