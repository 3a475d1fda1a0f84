"""Any table source, as blocks."""

from collections.abc import Generator, Sequence
from typing import Any

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.io.progress import Progress, reporting
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.in_memory import memory_blocks
from sparsefeed.tables.table_block import TableBlock, Wanted
from sparsefeed.tables.table_files import file_blocks


def read_table(
    source: Any,
    columns: Sequence[str] | None,
    optional: Sequence[str] = (),
    *,
    csv: Csv | None = None,
    progress: Progress = False,
    shard: tuple[int, int] = (0, 1),
    on_error: str = "raise",
    hasty: bool = False,
) -> Generator[TableBlock, None, None]:
    """At least one block, with `columns` (`None` for all) and those of `optional` that the table has.

    With `shard=(i, n)`, readers 0 to `n - 1` get every row once between them. Malformed lines are in the
    blocks' `errors` if `on_error="skip"`; else the first is raised after the rows before it.

    Reading starts no threads: the slow part is done by whoever first uses a block's `columns`. With
    `hasty`, that includes finding the malformed lines of a `HastyBlock`.
    """
    if on_error != "raise":
        check_choice("on_error", on_error, ("raise", "skip"))
    number, count = shard
    if shard != (0, 1):
        count = check_integer("the number of shards", count)
        number = check_integer("shard", number, 0, count - 1)
    wanted = Wanted(columns, optional, number, number + 1, count)
    blocks = memory_blocks(source, wanted)
    if blocks is None:
        yield from file_blocks(source, wanted, csv or Csv(), progress, on_error == "skip", hasty)
    elif not progress:
        yield from blocks
    else:
        with reporting(progress, "table") as report:
            for block in blocks:
                report(rows := block.first_row + len(block), rows if block.share else None)
                yield block
