"""Any table source, as blocks."""

import json
from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa

from sparsefeed.files.progress import Progress
from sparsefeed.files.sources import find_sources
from sparsefeed.files.tables.block import TableBlock, Wanted
from sparsefeed.files.tables.csv_layout import Csv
from sparsefeed.files.tables.memory import memory_blocks


def read_table(
    source: Any,
    columns: Sequence[str] | None,
    optional: Sequence[str] = (),
    *,
    csv: Csv | None = None,
    threads: int | None = None,
    progress: Progress = False,
    shard: tuple[int, int] = (0, 1),
    on_error: str = "raise",
) -> Generator[TableBlock, None, None]:
    """At least one block, with `columns` (`None` for all) and those of `optional` that the table has."""
    wanted = Wanted(columns, optional, shard)
    blocks = memory_blocks(source, wanted)
    if blocks is not None:
        yield from blocks
        return
    from pyarrow import csv as arrow_csv
    from pyarrow import parquet

    csv, rows = csv or Csv(), 0
    for file in find_sources(source):
        with file.open() as stream:
            data = stream.read()
        if file.suffix == ".parquet":
            table = parquet.read_table(pa.BufferReader(data))
        elif file.suffix == ".jsonl":
            table = [json.loads(line) for line in data.splitlines()]
        else:
            separator = csv.separator or ("\t" if b"\t" in data[:1000] else ",")
            names = csv.names or data[: data.index(b"\n")].decode().replace('"', "").split(separator)
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=csv.names),
                arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        for block in memory_blocks(table, wanted) or ():
            block.source, block.first_row = file.name, rows
            rows += len(block)
            yield block
