"""A column as floats: one in each cell, or a vector."""

from collections.abc import Sequence
from types import NoneType

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import stored_numbers
from sparsefeed.columns.cells.faults import faults_by_row, refusal
from sparsefeed.columns.cells.nesting import Block
from sparsefeed.errors import ParseError
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, FLOAT64, readonly
from sparsefeed.spec.engine.cell_reader import Delimiter, Reader
from sparsefeed.spec.engine.items import ItemReader
from sparsefeed.spec.engine.rows import Rows


class NumberReader:
    """NaN stands for what is missing. A result that is read-only is the table's own memory."""

    def __init__(
        self, column: str, missing: Sequence[str], length: int | None = None, delimiter: Delimiter = None
    ) -> None:
        self.column = column
        self.length = length
        self.cells = Reader(missing)
        self.items = ItemReader(column, missing, delimiter)

    def read(self, rows: Rows, dtype: np.dtype = FLOAT64) -> Array:
        """`[rows]`, or `[rows, length]`."""
        if self.length is None:
            return rows.read(self.column, self.singles, dtype, rows.decimal)
        cells = Rows({self.column: _as_arrow(rows.columns[self.column])}, rows.size, rows.decimal)
        offsets, items = self.items.read(cells)
        lengths = np.diff(offsets)
        are_full = lengths == self.length
        if len(bad := np.flatnonzero(~are_full & (lengths > 0))):
            raise self._wrong_length(int(lengths[bad[0]]), bad)
        with faults_by_row(offsets):
            values = items.read(self.column, self.singles, dtype, items.decimal).reshape(-1, self.length)
        if len(values) == rows.size:
            return values
        vectors = np.full((rows.size, self.length), np.nan, dtype)
        vectors[are_full] = values
        return vectors

    def singles(self, block: Block, dtype: np.dtype, decimal: str) -> Array:
        is_as_wanted = type(block) is pa.DoubleArray and dtype == FLOAT64 and not self.cells.missing
        if is_as_wanted and not isinstance(block, list) and not block.null_count:
            return readonly(stored_numbers(block))
        return self.cells.numbers(block, dtype, decimal)

    def _wrong_length(self, found: int, bad: Array) -> ParseError:
        reason = f"the cell's length is {found}, but " + option("length", self.length)
        is_unsplit = found == 1 and self.items.at is None
        remedy = (
            "for text, state the " + option("delimiter")
            if is_unsplit
            else "a missing number needs a place too"
        )
        error = refusal(reason + "; " + remedy, None, bad)
        error.column = self.column
        return error


def _as_arrow(block: Block) -> Block:
    """A quicker way for the arrays of floats that pandas reads from Parquet. Other cells stay as they are."""
    if not isinstance(block, list) or set(map(type, block)) - {NoneType} != {np.ndarray}:
        return block
    (dtype, axes), *others = {(cell.dtype, cell.ndim) for cell in block if cell is not None}
    if others or axes != 1 or dtype not in (FLOAT32, FLOAT64):
        return block
    return pa.array(block, pa.large_list(pa.from_numpy_dtype(dtype)))
