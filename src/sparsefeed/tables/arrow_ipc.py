"""Arrow IPC, as a file (which is Feather) or as a stream."""

import io
from collections.abc import Iterator

import pyarrow as pa

from sparsefeed.errors import ParseError
from sparsefeed.formats import FORMATS
from sparsefeed.io.sources import Source
from sparsefeed.io.splits import Split
from sparsefeed.tables.nested import holders
from sparsefeed.tables.segments import SegmentReader, Segments, checked, damage_named
from sparsefeed.tables.table_block import TableBlock
from sparsefeed.tables.table_reader import TableReader

_FILE_MARK = b"ARROW1"
_OLD = FORMATS["feather1"]  # which has the same extension


class Reader(SegmentReader):
    title = "Arrow IPC"

    def segments(self, file: pa.NativeFile) -> Segments:
        schema = pa.ipc.open_file(file).schema
        fields = sorted(map(schema.get_field_index, holders(self.wanted, schema.names)))
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        reader = pa.ipc.open_file(file, options=options)
        return Segments(schema, reader.num_record_batches, reader.get_batch)

    def cut(self, split: Split, count: int) -> list[Split]:
        is_file = split.file.has_ranges() and split.file.read_range(0, len(_FILE_MARK)) == _FILE_MARK
        return super().cut(split, count) if is_file else [split]

    def split_blocks(self, split: Split, stream: io.BufferedReader) -> Iterator[TableBlock]:
        if stream.peek().startswith(_FILE_MARK):
            return super().split_blocks(split, stream)
        if stream.peek().startswith(_OLD.binary_starts):
            raise ParseError(f"this is {_OLD.title}; {_OLD.advice}", source=split.file.name)
        return TableReader.split_blocks(self, split, stream)

    def file_blocks(self, file: Source, stream: io.BufferedReader) -> Iterator[TableBlock]:
        """A stream has no list of its batches, and is read from its start."""
        with damage_named(file, self.title):
            reader = pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
            yield from self.blocks(map(checked, reader), reader.schema)
