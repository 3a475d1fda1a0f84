"""What a table format's module supplies: a subclass of `TableReader` that is called `Reader`."""

import io
from collections.abc import Iterator

from sparsefeed.io.sources import Source
from sparsefeed.io.splits import Split
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.table_block import TableBlock, Wanted


class TableReader:
    """Reads all the files of its format in one input, so it may keep what it learns from them.

    Only `file_blocks` is needed. A format that can go straight to some of a file's rows overrides
    `split_blocks` and `cut` instead.
    """

    def __init__(self, wanted: Wanted, csv: Csv, skip: bool) -> None:
        self.wanted = wanted
        self.csv = csv
        self.skip = skip

    def file_blocks(self, file: Source, stream: io.BufferedReader) -> Iterator[TableBlock]:
        """All the rows, with the columns `self.wanted.among(...)`. Every call must give the same blocks."""
        raise NotImplementedError

    def split_blocks(self, split: Split, stream: io.BufferedReader) -> Iterator[TableBlock]:
        """`first_row` counts in the file. `share` is of the split, or 0 to go by where `stream` stands."""
        rows = 0
        for whole in self.file_blocks(split.file, stream):
            whole.first_row = rows
            rows += len(whole)
            block = whole.narrowed(split.portion)
            block.share = 0
            yield block

    def cut(self, split: Split, count: int) -> list[Split]:
        """A whole file as up to `count` splits, each of which is read without the others' rows."""
        return [split]

    def count_rows(self, file: Source) -> int | None:
        """If the file tells without being read. Shards then get equal rows, and not equal bytes."""
        return None

    def finish(self, source: str | None) -> None:
        """Raise what only the end of the input shows. `source` names the input if it is one file."""
