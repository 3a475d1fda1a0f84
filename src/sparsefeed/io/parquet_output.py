"""Writes tables that come one after the other as one Parquet file."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from sparsefeed.io.output import Output

_GROUP_BYTES = 16 << 20


def write_parquet(
    tables: Iterable[pa.Table], output: Output, metadata: Callable[[], dict[str, str]] = dict
) -> None:
    """There must be a table. The first with rows decides the columns, and `metadata` is asked for last."""
    groups = _row_groups(tables)
    first = next(groups)
    with pq.ParquetWriter(output, first.schema, write_page_checksum=True) as writer, output.cut_on_error():
        for group in itertools.chain([first], groups):
            writer.write_table(group)
        writer.add_key_value_metadata(metadata())


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    held_bytes = 0
    for table in tables:
        if not len(table):
            continue
        if held_bytes >= _GROUP_BYTES:
            yield pa.concat_tables(held)
            held = []
            held_bytes = 0
        held.append(table)
        held_bytes += table.nbytes
    yield pa.concat_tables(held or [table])
