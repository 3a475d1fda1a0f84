"""Features as the columns of one matrix, and the names of those columns."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsefeed.errors import INT64_MAX
from sparsefeed.kernels.tensors.feature_ids import place_rows
from sparsefeed.runtime.memory import INT32, empty, index_dtype, readonly
from sparsefeed.runtime.row_blocks import cuts, each
from sparsefeed.sparse.container import Sparse, assemble, canonical
from sparsefeed.spec.kinds.base import Feature

MAX_NAMES = 50_000_000

_BLOCK_ENTRIES = 1 << 16
_MIN_BLOCK_ROWS = 2048
# What XGBoost or LightGBM refuses or changes in a name, and our own marks.
_UNSAFE = re.compile(r'[][<>:"{},%=#\s\x00-\x1f\x7f-\x9f\udc80-\udcff]')


def side_by_side(features: list[Any], duplicates: str, threads: int | None) -> Sparse:
    """Sorted and unique, with float32 values unless a feature has wider ones."""
    rows = len(features[0])
    if not all(isinstance(x, Sparse) for x in features):
        every_row, first_column = np.arange(rows + 1, dtype=index_dtype(rows)), np.zeros(rows, INT32)
    parts = [
        canonical(x, duplicates, threads)
        if isinstance(x, Sparse)
        else assemble(every_row, first_column, x, (len(x), 1))
        for x in features
    ]
    if any(
        x.shape[:-1] != (rows,) or (x.values is not None and x.values.shape != x.indices.shape) for x in parts
    ):
        raise ValueError(f"all features must have {rows} rows, got {[x.shape for x in parts]}")
    *shifts, width = itertools.accumulate((x.shape[1] for x in parts), initial=0)
    if width > INT64_MAX:
        raise ValueError(f"side by side the features are {width:,} wide, over 2**63 - 1; use fewer buckets")
    entries = sum(x.nnz for x in parts)
    dtype = index_dtype(rows, width, entries)
    value_type = np.result_type(np.float32, *(x.values.dtype for x in parts if x.values is not None))
    offsets, indices, values = empty(rows + 1, dtype), empty(entries, dtype), empty(entries, value_type)
    offsets[rows] = entries
    sources = [
        (
            readonly(x.offsets),
            readonly(x.indices),
            readonly(np.ascontiguousarray(() if x.values is None else x.values, value_type)),
        )
        for x in parts
    ]
    step = max(_MIN_BLOCK_ROWS, _BLOCK_ENTRIES * rows // max(entries, 1))

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            block = slice(first, min(first + step, stop))
            ends = np.zeros(block.stop - first, dtype)
            for x in parts:
                ends += x.offsets[block]
            offsets[block] = ends
            for (own_offsets, *own), shift in zip(sources, shifts, strict=True):
                place_rows(own_offsets[first:], own[0], own[1], shift, ends, indices, values)

    each(fill, cuts(rows, 24 * entries, threads), threads)
    return assemble(offsets, indices, values, (rows, width))


def column_names(features: Mapping[str, Feature]) -> list[str]:
    if (width := sum(feature.width for feature in features.values())) > MAX_NAMES:
        raise ValueError(f"there are {width:,} columns, and the limit for naming them is {MAX_NAMES:,}")
    names = []
    for name, feature in features.items():
        name, known = _safe(name), feature.names()
        names += [f"{name}={_safe(token)}" for token in known]
        names += [name] if feature.is_dense else [f"{name}#{i}" for i in range(len(known), feature.width)]
    return names


def _safe(text: str | bytes) -> str:
    """With percent escapes as in a URL, which keep distinct names distinct."""
    text = text.decode(errors="surrogateescape") if isinstance(text, bytes) else text
    return _UNSAFE.sub(
        lambda found: "".join(f"%{b:02X}" for b in found[0].encode(errors="surrogateescape")), text
    )
