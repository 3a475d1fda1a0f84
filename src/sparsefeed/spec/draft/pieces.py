"""The rows that a draft is tried on, cut where its sample ends."""

import contextlib
import dataclasses
from collections.abc import Generator, Iterator
from typing import NamedTuple

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError
from sparsefeed.io.progress import Progress
from sparsefeed.spec.draft.fields import Fields
from sparsefeed.spec.engine.passes import Range
from sparsefeed.tables.any_table import named_files, read_table
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.in_memory import has_stream
from sparsefeed.tables.table_block import TableBlock, Wanted

SAMPLE_ROWS = 20_000
SAMPLE_CELLS = 400_000

_STEP = 100_000  # rows that are tried at once


class Piece(NamedTuple):
    """Consecutive rows, with each field as a column."""

    own: Range
    columns: dict[str, Cells]
    first_row: int
    is_sampled: bool


@dataclasses.dataclass
class Table:
    """The rows to try, and what a pass over them has found."""

    source: object
    csv: Csv
    limit: int
    progress: Progress
    fields: Fields = dataclasses.field(default_factory=Fields)
    name: str | None = None  # of its first file
    rows: int = 0
    is_whole: bool = True
    malformed: int = 0
    error: ParseError | None = None  # of the first malformed row

    def pieces(self, wanted: Wanted) -> Generator[Piece, None, None]:
        self.rows = self.malformed = sample_rows = 0
        blocks = read_table(self.source, wanted, csv=self.csv, progress=self.progress, on_error="skip")
        with contextlib.closing(blocks):
            for block in blocks:
                self.name = self.name or block.source
                self.malformed += len(block.bad_rows)
                self.error = self.error or next(block.errors, None)
                if not self.rows:
                    sample_rows = min(SAMPLE_ROWS, max(200, SAMPLE_CELLS // max(len(block.names), 1)))
                yield from self._cut(block, sample_rows)
                if not self.is_whole:
                    return

    def _cut(self, block: TableBlock, sample_rows: int) -> Iterator[Piece]:
        start = 0
        while start < len(block) and self.rows < self.limit:
            is_sampled = self.rows < sample_rows
            step = sample_rows - self.rows if is_sampled else _STEP
            size = min(step, len(block) - start, self.limit - self.rows)
            columns = {name: cells[start : start + size] for name, cells in block.columns.items()}
            yield Piece(Range(block, start, start + size), self.fields.of(columns), self.rows, is_sampled)
            start += size
            self.rows += size
        self.is_whole = start == len(block)

    @property
    def can_read_again(self) -> bool:
        return not has_stream(self.source) and all(file.can_reopen for file in named_files(self.source))

    def no_rows(self) -> ParseError:
        if self.error and "  " in (self.error.token or ""):
            self.error.reason += "; if runs of blanks align the columns, put one separator in place of each"
        return self.error or ParseError("the table has no rows to draft a spec from", source=self.name)
