"""The codes of a dictionary array, looked up by kernels that check them on the way."""

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import stored_numbers, validity
from sparsefeed.arrow.validation import dictionary_codes
from sparsefeed.kernels.tensors.coded_rows import fill_coded_numbers, fill_coded_rows, fill_id_table
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, empty, readonly

NUMBER_TYPES = {pa.int32(), pa.int64(), pa.uint32(), pa.uint64(), pa.float32(), pa.float64()}
_NO_NULLS = readonly(np.empty(0, np.uint8))


def numbers_at(table: Array, cells: pa.DictionaryArray) -> Array:
    """A number for each cell, from a `table` with one for each entry and a last one for null."""
    out = empty(len(cells), table.dtype)
    bits = f"i{table.itemsize}"
    if not fill_coded_numbers(table.view(bits), *_codes(cells), out.view(bits)):
        dictionary_codes(cells)  # which refuses them
    return out


def id_table(offsets: Array, ids: Array) -> Array | None:
    """For `ids_at`, if no entry's row has several ids."""
    if len(ids) >= len(offsets):
        return None
    offsets = offsets.astype(INT32, copy=False)
    table = empty(len(offsets), ids.dtype)
    none = -1 << 8 * ids.itemsize - 1
    return table if fill_id_table(readonly(offsets), readonly(ids), none, table) else None


def ids_at(table: Array, cells: pa.DictionaryArray) -> tuple[Array, Array]:
    """As `numbers_at`, less those that equal the last; and before them the offsets of each cell's."""
    offsets, ids = empty(len(cells) + 1, INT32), empty(len(cells), table.dtype)
    if not fill_coded_rows(table, *_codes(cells), offsets, ids):
        dictionary_codes(cells)
    return offsets, ids[: offsets[-1]]


def _codes(cells: pa.DictionaryArray) -> tuple[Array, Array]:
    """As uint32, and their bitmap."""
    indices = cells.indices
    codes = stored_numbers(indices)
    if codes.itemsize == 8:
        dictionary_codes(cells)  # since narrowing may bring one inside
    codes = readonly(codes.astype(INT32, copy=False)).view(np.uint32)
    if not indices.null_count:
        return codes, _NO_NULLS
    first, skipped = divmod(indices.offset, 8)
    if skipped:
        return codes, readonly(np.packbits(validity(indices), bitorder="little"))
    return codes, readonly(np.frombuffer(indices.buffers()[0], np.uint8, (len(codes) + 7) // 8, first))
