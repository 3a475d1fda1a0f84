"""Reads whole tables, for the tests of their sources."""

from sparsefeed.tables import parquet
from sparsefeed.tables import text_rows as text
from sparsefeed.tables.any_table import read_table
from sparsefeed.tables.table_block import Wanted


def cells(source, columns, optional=(), **options):
    found = {}
    for block in read_table(source, options.pop("wanted", Wanted(columns, optional)), **options):
        for name, column in block.columns.items():
            assert len(column) == len(block)
            found.setdefault(name, []).extend(column if isinstance(column, list) else column.to_pylist())
    return found


def places(source, columns, **options):
    return [
        block.locate(row) for block in read_table(source, columns, **options) for row in range(len(block))
    ]


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def use_block_bytes(monkeypatch, count):
    for module in text, parquet:
        monkeypatch.setattr(module, "BLOCK_BYTES", count)
