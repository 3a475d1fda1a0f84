"""Columns of single text ids, hashed in one pass."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import arrow_offsets, is_plain_text, is_view, stored_bytes
from sparsefeed.columns.cells.containers import Cells
from sparsefeed.columns.cells.nesting import Block
from sparsefeed.errors import INT64_MAX
from sparsefeed.kernels.fused.single_ids import fill_cell_ids
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, INT64, empty, index_dtype
from sparsefeed.runtime.row_blocks import close_gaps, cuts, each
from sparsefeed.sparse.container import Sparse, assemble

_SMALL_CHUNK = 2048  # rows; such chunks are better joined first
_ROW_BYTES = 32  # that take as long to move as a row takes to hash


def cell_ids(cells: Block | Cells, num_buckets: int | None, threads: int | None = 1) -> Sparse | None:
    """As `hash_tokens` without a delimiter, or `None` for other columns than Arrow's text.

    Without `num_buckets` the indices are the whole fingerprints, as int64.
    """
    if isinstance(cells, list) or not (is_plain_text(cells.type) or is_view(cells.type)):
        return None
    rows = len(cells)
    if not rows or index_dtype(rows, num_buckets or 0) != INT32:
        return None
    if getattr(cells, "num_chunks", 1) > 1 + rows // _SMALL_CHUNK:
        return None
    ids = empty(rows, INT32 if num_buckets else INT64)
    offsets = empty(rows + 1, INT32)
    offsets[0] = 0

    def fill(start: int, stop: int) -> bool:
        block = cells if stop - start == rows else cells[start:stop]
        return _fill(getattr(block, "chunks", [block]), num_buckets or 0, start, offsets[start + 1 :], ids)

    bounds = [0, rows] if threads == 1 else cuts(rows, _ROW_BYTES * rows, threads)
    if not all(each(fill, bounds, threads)):
        return None
    close_gaps(offsets, bounds, range(rows), ids)  # each block began as if no row before it were empty
    return assemble(offsets, ids[: offsets[-1]], None, (rows, num_buckets or INT64_MAX))


def _fill(chunks: Sequence[pa.Array], num_buckets: int, first: int, row_ends: Array, ids: Array) -> bool:
    for chunk in filter(len, chunks):
        bitmap, *buffers = chunk.buffers()
        if is_view(chunk.type):
            data = np.frombuffer(buffers[0], np.uint8, 16 * len(chunk), 16 * chunk.offset)
            bounds = data.view(INT32)
        else:
            data, bounds = stored_bytes(chunk), arrow_offsets(chunk)
        valid = np.frombuffer(bitmap if chunk.null_count else b"", np.uint8)
        if len(valid) and 8 * len(valid) < chunk.offset + len(chunk):
            return False
        own, row_ends = row_ends[: len(chunk)], row_ends[len(chunk) :]
        if not fill_cell_ids(data, bounds, valid, chunk.offset, num_buckets, first, own, ids):
            return False
        first = own.item(-1)
    return True
