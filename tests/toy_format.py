"""A whole table format: after the line `TOY`, each line is a column, as in `city=oslo lima`."""

from sparsefeed.formats import Format
from sparsefeed.tables.table_block import TableBlock
from sparsefeed.tables.table_reader import TableReader

TOY = Format("toy", "a toy table", (".toy",), (b"TOY\n",), reader=__name__)


class Reader(TableReader):
    def file_blocks(self, file, stream):
        _, *lines = stream.read().decode().splitlines()
        table = {name: cells.split() for name, cells in (line.split("=") for line in lines)}
        columns = {name: table[name] for name in self.wanted.among(list(table), file.name)}
        yield TableBlock(columns, max(map(len, table.values())))


def toy_bytes(table):
    lines = (f"{name}={' '.join(map(str, cells))}" for name, cells in table.items())
    return "\n".join(["TOY", *lines]).encode()
