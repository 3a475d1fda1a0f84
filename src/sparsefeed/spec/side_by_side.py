"""Features as the columns of one matrix, and the names of those columns."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from sparsefeed.errors import INT64_MAX
from sparsefeed.kernels.tensors.feature_ids import place_rows
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, empty, index_dtype, readonly
from sparsefeed.runtime.row_blocks import cuts, each
from sparsefeed.sparse.container import Sparse, assemble, canonical
from sparsefeed.spec.outputs import AnyOutput, Ids, Numbers

_BLOCK_ENTRIES = 1 << 16
_MIN_BLOCK_ROWS = 2048
# What XGBoost or LightGBM refuses or changes in a name, and our own marks.
_UNSAFE = re.compile(r'[][<>:"{},%=#\\\s\x00-\x1f\x7f-\x9f\udc80-\udcff]')


def side_by_side(
    features: Mapping[str, Any], outputs: Mapping[str, AnyOutput], duplicates: str, threads: int | None
) -> Sparse:
    """Sorted and unique, with float32 values unless a feature has wider ones."""
    matrices = []
    layouts: dict[tuple[int, ...], tuple[Array, Array]] = {}  # numbers of one shape share theirs
    for name, x in features.items():
        if isinstance(_without_order(name, outputs[name]), Ids):
            matrices.append(canonical(x, duplicates, threads))
            continue
        shape = len(x), outputs[name].width
        if shape not in layouts:
            layouts[shape] = _full_layout(*shape)
        matrices.append(assemble(*layouts[shape], x.ravel(), shape))
    return _joined(matrices, threads)


def _without_order(name: str, output: AnyOutput) -> AnyOutput:
    if not isinstance(output, Ids | Numbers):
        raise ValueError(
            f"{name!r} is a sequence, and a matrix has no place for its order; use a list feature"
        )
    return output


def _full_layout(rows: int, width: int) -> tuple[Array, Array]:
    """The offsets and indices of a matrix that stores every cell."""
    offsets = np.arange(0, (rows + 1) * width, width, dtype=index_dtype(rows * width))
    return offsets, np.zeros(rows, INT32) if width == 1 else np.tile(np.arange(width, dtype=INT32), rows)


def _joined(matrices: list[Sparse], threads: int | None) -> Sparse:
    rows = len(matrices[0])
    if any(x.shape[:-1] != (rows,) or (x.values is not None and len(x.values) != x.nnz) for x in matrices):
        raise ValueError(f"all features must have {rows} rows, got {[x.shape for x in matrices]}")
    *shifts, width = itertools.accumulate((x.shape[1] for x in matrices), initial=0)
    if width > INT64_MAX:
        raise ValueError(f"side by side the features are {width:,} wide, over 2**63 - 1; use fewer buckets")
    entries = sum(x.nnz for x in matrices)
    dtype = index_dtype(rows, width, entries)
    value_type = np.result_type(np.float32, *(x.values.dtype for x in matrices if x.values is not None))
    offsets = empty(rows + 1, dtype)
    indices = empty(entries, dtype)
    values = empty(entries, value_type)
    offsets[rows] = entries
    sources = []
    for x, shift in zip(matrices, shifts, strict=True):
        own_values = np.ascontiguousarray(() if x.values is None else x.values, value_type)
        sources.append((readonly(x.offsets), readonly(x.indices), readonly(own_values), shift))
    step = max(_MIN_BLOCK_ROWS, _BLOCK_ENTRIES * rows // max(entries, 1))

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            block = slice(first, min(first + step, stop))
            ends = np.zeros(block.stop - first, dtype)
            for x in matrices:
                ends += x.offsets[block]
            offsets[block] = ends
            for own_offsets, own_indices, own_values, shift in sources:
                place_rows(own_offsets[first:], own_indices, own_values, shift, ends, indices, values)

    each(fill, cuts(rows, 24 * entries, threads), threads)
    return assemble(offsets, indices, values, (rows, width))


def column_names(name: str, output: AnyOutput, known: Sequence[str | bytes]) -> list[str]:
    """Those of one feature, whose first ids have the `known` names."""
    if isinstance(_without_order(name, output), Numbers) and output.width == 1:
        return [_safe(name)]
    name = _safe(name)
    named = [f"{name}={_safe(token)}" for token in known]
    return named + [f"{name}#{i}" for i in range(len(known), output.width)]


def _safe(text: str | bytes) -> str:
    """With percent escapes as in a URL, which keep distinct names distinct."""
    text = text.decode(errors="surrogateescape") if isinstance(text, bytes) else text
    return _UNSAFE.sub(lambda found: quote(found[0], errors="surrogateescape"), text)
