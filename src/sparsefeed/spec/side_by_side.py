"""Features as the columns of one matrix, and the names of those columns."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from sparsefeed.errors import INT64_MAX
from sparsefeed.kernels.tensors.feature_ids import place_rows
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, INT64, empty, index_dtype, readonly
from sparsefeed.runtime.row_blocks import cuts, each
from sparsefeed.sparse.container import Sparse, assemble, canonical
from sparsefeed.spec.outputs import AnyOutput, Ids, Numbers

MAX_NAMES = 50_000_000

_BLOCK_ENTRIES = 1 << 16
_MIN_BLOCK_ROWS = 2048
# What XGBoost or LightGBM refuses or changes in a name, and our own marks.
_UNSAFE = re.compile(r'[][<>:"{},%=#\\\s\x00-\x1f\x7f-\x9f\udc80-\udcff]')


class Placement(NamedTuple):
    """Where a feature stands: its ids from each of `starts` on are moved up by that one of the `shifts`."""

    starts: list[int]
    shifts: list[int]

    def columns(self, ids: Array) -> Array:
        """As int64, for ids from 0 up."""
        columns = np.add(ids, self.shifts[0], dtype=INT64)
        if len(self.starts) > 1:
            new = (ids >= self.starts[1]).nonzero()
            stages = np.searchsorted(self.starts, ids[new], side="right") - 1
            columns[new] = ids[new] + np.take(self.shifts, stages)
        return columns


def placements(outputs: Mapping[str, AnyOutput], share: bool = False) -> tuple[dict[str, Placement], int]:
    """Each feature's columns, and the number of all. What an extension added follows all older columns.

    With `share`, a feature has the range of its owner, which is as wide as the widest of them.
    """
    return _placements(tuple(outputs.items()), share)


@functools.lru_cache(16)  # or each request would go through all of a spec's extensions
def _placements(named: tuple[tuple[str, AnyOutput], ...], share: bool) -> tuple[dict[str, Placement], int]:
    outputs = dict(named)
    homes = {name: (share and output.owner) or name for name, output in outputs.items()}
    in_order = sorted(homes, key=lambda name: homes[name] != name)  # a range stands where its owner does
    placed = {homes[name]: Placement([], []) for name in in_order}
    taken = dict.fromkeys(placed, 0)
    total = 0
    extensions = [len(output.earlier_widths) for output in outputs.values()]
    for stage in range(1 + max([0, *extensions])):  # `torch.compile` follows this, but not `default=`
        widths = dict(taken)
        for name, output in outputs.items():
            width = output.earlier_widths[stage] if stage < len(output.earlier_widths) else output.width
            widths[homes[name]] = max(widths[homes[name]], width)
        for home, width in widths.items():
            if width > taken[home] or not stage:
                placed[home].starts.append(taken[home])
                placed[home].shifts.append(total - taken[home])
                total += width - taken[home]
        taken = widths
    if total > INT64_MAX:
        raise ValueError(f"side by side the features are {total:,} wide, over 2**63 - 1; use fewer buckets")
    return {name: placed[home] for name, home in homes.items()}, total


def features_at(outputs: Mapping[str, AnyOutput], columns: Array) -> Array:
    """The number of the feature that each of these columns belongs to."""
    places, _ = placements(outputs)
    ranges = [
        (start + shift, number)
        for number, place in enumerate(places.values())
        for start, shift in zip(*place, strict=True)
    ]
    firsts, numbers = np.array(sorted(ranges)).T
    return numbers[firsts.searchsorted(columns, "right") - 1]


def side_by_side(
    features: Mapping[str, Any], outputs: Mapping[str, AnyOutput], duplicates: str, threads: int | None
) -> Sparse:
    """Sorted and unique, with float32 values unless a feature has wider ones."""
    places, width = placements({name: _without_order(name, outputs[name]) for name in features})
    matrices = []
    layouts: dict[tuple[int, ...], tuple[Array, Array]] = {}  # numbers of one shape share theirs
    for name, x in features.items():
        if isinstance(outputs[name], Ids):
            matrices.append(canonical(x, duplicates, threads))
            continue
        shape = len(x), outputs[name].width
        if shape not in layouts:
            layouts[shape] = _full_layout(*shape)
        matrices.append(assemble(*layouts[shape], x.ravel(), shape))
    for name, x in zip(features, matrices, strict=True):
        if x.shape[-1] != outputs[name].width:
            raise ValueError(f"{name!r} must be {outputs[name].width:,} wide as in its spec, got {x.shape}")
    whole = _joined(matrices, list(places.values()), width, threads)
    is_extended = any(len(place.starts) > 1 for place in places.values())
    return canonical(whole, duplicates, threads) if is_extended else whole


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


def _joined(matrices: list[Sparse], places: list[Placement], width: int, threads: int | None) -> Sparse:
    rows = len(matrices[0])
    if any(x.shape[:-1] != (rows,) or (x.values is not None and len(x.values) != x.nnz) for x in matrices):
        raise ValueError(f"all features must have {rows} rows, got {[x.shape for x in matrices]}")
    entries = sum(x.nnz for x in matrices)
    dtype = index_dtype(rows, width, entries)
    value_type = np.result_type(np.float32, *(x.values.dtype for x in matrices if x.values is not None))
    offsets = empty(rows + 1, dtype)
    indices = empty(entries, dtype)
    values = empty(entries, value_type)
    offsets[rows] = entries
    sources = []
    for x, place in zip(matrices, places, strict=True):
        own_values = np.ascontiguousarray(() if x.values is None else x.values, value_type)
        ids, shift = x.indices, place.shifts[0]
        if len(place.starts) > 1:
            ids, shift = place.columns(ids).astype(np.result_type(ids, dtype)), 0
        sources.append((readonly(x.offsets), readonly(ids), readonly(own_values), shift))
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


def matrix_names(
    outputs: Mapping[str, AnyOutput], known: Mapping[str, Callable[[], Mapping[int, str | bytes]]]
) -> list[str]:
    """A name for each column. `known` gives those of the ids that have better ones than their numbers."""
    places, width = placements(outputs)
    if width > MAX_NAMES:
        raise ValueError(f"there are {width:,} columns, and the limit for naming them is {MAX_NAMES:,}")
    names = np.empty(width, object)
    for name, output in outputs.items():
        own = _column_names(name, output, known.get(name, dict)())
        names[places[name].columns(np.arange(output.width))] = own
    return names.tolist()


def _column_names(name: str, output: AnyOutput, known: Mapping[int, str | bytes]) -> list[str]:
    if isinstance(_without_order(name, output), Numbers) and output.width == 1:
        return [_safe(name)]
    name = _safe(name)
    return [f"{name}={_safe(known[i])}" if i in known else f"{name}#{i}" for i in range(output.width)]


def _safe(text: str | bytes) -> str:
    """With percent escapes as in a URL, which keep distinct names distinct."""
    text = text.decode(errors="surrogateescape") if isinstance(text, bytes) else text
    return _UNSAFE.sub(lambda found: quote(found[0], errors="surrogateescape"), text)
