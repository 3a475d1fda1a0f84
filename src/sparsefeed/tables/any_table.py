"""Any table source, as blocks."""

from collections.abc import Callable, Generator, Sequence

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.io.progress import Progress, reporting
from sparsefeed.io.sources import Source
from sparsefeed.io.splits import WHOLE, Split, shard_portion
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.in_memory import MemorySplit, memory_blocks, memory_splits
from sparsefeed.tables.table_block import TableBlock, Wanted
from sparsefeed.tables.table_files import TableFiles


def read_table(
    source: object,
    columns: Wanted | Sequence[str] | None,
    *,
    csv: Csv | None = None,
    progress: Progress = False,
    shard: tuple[int, int] = (0, 1),
    on_error: str = "raise",
    hasty: bool = False,
) -> Generator[TableBlock, None, None]:
    """At least one block, with these `columns`, or with `None` all of them.

    With `shard=(i, n)`, readers 0 to `n - 1` get every row once between them. Malformed lines are in the
    blocks' `errors` if `on_error="skip"`; else the first is raised after the rows before it.

    Reading starts no threads: the slow part is done by whoever first uses a block's `columns`. With
    `hasty`, that includes finding the malformed lines of a `HastyBlock`.
    """
    if on_error != "raise":
        check_choice("on_error", on_error, ("raise", "skip"))
    portion = WHOLE if shard == (0, 1) else shard_portion(shard)
    wanted = columns if isinstance(columns, Wanted) else Wanted(columns, ())
    blocks = memory_blocks(source, wanted, portion)
    if blocks is None:
        files = TableFiles(source, wanted, csv or Csv(), on_error == "skip")
        yield from files.blocks(portion, progress, hasty)
    elif not progress:
        yield from blocks
    else:
        with reporting(progress, "table") as report:
            for block in blocks:
                rows = block.first_row + len(block)
                report(rows, rows if block.share else None)
                yield block


def table_splits(source: object, count: int, csv: Csv | None = None) -> Sequence[Split | MemorySplit]:
    """About `count` splits of like size, in order. Any list of them is a source for `read_table`.

    No split spans two files or cuts a row group, and what can only be read from its start stays whole.
    """
    count = check_integer("count", count)
    return memory_splits(source, count) or TableFiles(source, Wanted((), ()), csv or Csv(), False).cut(count)


def shard_splits(
    source: object, shard: tuple[int, int], count_for: Callable[[list[Source]], int], csv: Csv | None
) -> list[Split]:
    """A shard's files, the large ones cut as for `count_for(files)` splits. A table in memory has none."""
    if memory_splits(source, 1) is not None:
        return []
    return TableFiles(source, Wanted((), ()), csv or Csv(), False).cut_shard(shard_portion(shard), count_for)


def named_files(source: object) -> list[Source]:
    """The files of a source, of which a table in memory has none."""
    if memory_splits(source, 1) is not None:
        return []
    return [split.file for split in TableFiles(source, Wanted((), ()), Csv(), False).splits]
