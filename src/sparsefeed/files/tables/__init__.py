"""Tables from files and from memory, as blocks of the columns that are asked for. One module per format."""

from sparsefeed.files.tables.block import HastyBlock, TableBlock
from sparsefeed.files.tables.csv_layout import Csv
from sparsefeed.files.tables.reader import read_table

__all__ = ["Csv", "HastyBlock", "TableBlock", "read_table"]
