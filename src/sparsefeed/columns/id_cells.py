"""Columns of single text ids, hashed in one pass."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparsefeed.columns.buffers import arrow_offsets, is_plain_text, is_view
from sparsefeed.kernels.id_cells import fill_cell_ids
from sparsefeed.kernels.memory import INT32, empty, index_dtype
from sparsefeed.sparse.container import Sparse, assemble


def cell_ids(chunks: Sequence[pa.Array], num_buckets: int) -> Sparse | None:
    """As `hash_tokens` without a delimiter, or `None` for other columns than plain text."""
    rows = sum(map(len, chunks))
    if not rows or index_dtype(rows, num_buckets) != INT32:
        return None
    if not (is_plain_text(chunks[0].type) or is_view(chunks[0].type)):
        return None
    offsets, ids, row = empty(rows + 1, INT32), empty(rows, INT32), 0
    offsets[0] = 0
    for chunk in filter(len, chunks):
        bitmap, *buffers = chunk.buffers()
        if is_view(chunk.type):
            data = np.frombuffer(buffers[0], np.uint8, 16 * len(chunk), 16 * chunk.offset)
            bounds = data.view(INT32)
        else:
            data, bounds = np.frombuffer(buffers[1] or b"", np.uint8), arrow_offsets(chunk)
        valid = np.frombuffer(bitmap if chunk.null_count else b"", np.uint8)
        if len(valid) and 8 * len(valid) < chunk.offset + len(chunk):
            return None
        if not fill_cell_ids(
            data, bounds, valid, chunk.offset, num_buckets, offsets[row:][: len(chunk) + 1], ids
        ):
            return None
        row += len(chunk)
    return assemble(offsets, ids[: offsets[-1]], None, (rows, num_buckets))
