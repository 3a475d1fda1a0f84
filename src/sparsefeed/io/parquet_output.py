"""Writes tables that come one after the other as one Parquet file."""

import contextlib
import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from sparsefeed.io.output import Output

_GROUP_BYTES = 16 << 20


class ParquetOutput(io.RawIOBase):
    """The first table with rows decides the columns. `metadata` goes into the file's footer."""

    def __init__(self, output: Output) -> None:
        self.output: Output | None = output
        self.metadata: dict[str, str] = {}
        self.writer: pq.ParquetWriter = None
        self.held: list[pa.Table] = []
        self.held_bytes = 0

    def writable(self) -> bool:
        return True

    def write(self, data: pa.Buffer) -> int:
        return self.output.write(data) if self.output else len(data)

    def add(self, table: pa.Table) -> None:
        if self.writer is None and not any(map(len, self.held)):
            self.held = [table]
        elif len(table):
            self.held.append(table)
        self.held_bytes += table.nbytes
        if self.held_bytes >= _GROUP_BYTES:
            self.store()

    def store(self) -> None:
        if self.held:
            table = pa.concat_tables(self.held)
            self.writer = self.writer or pq.ParquetWriter(self, table.schema, write_page_checksum=True)
            self.writer.write_table(table)
        self.held = []
        self.held_bytes = 0


@contextlib.contextmanager
def parquet_output(output: Output) -> Iterator[ParquetOutput]:
    """It needs at least one table. After an error no footer follows, so a pipe's reader sees the cut."""
    file = ParquetOutput(output)
    try:
        yield file
        file.store()
        file.writer.add_key_value_metadata(file.metadata)
    except BaseException:
        file.output = None
        raise
    finally:
        if file.writer:
            file.writer.close()
