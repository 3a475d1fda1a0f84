"""What a sequence gives: its items in their places, padded to one length."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.columns.cells.nesting import ranks
from sparsefeed.kernels.tensors.row_layouts import pad_rows
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, INT32, INT32_MAX, INT64, empty, index_dtype, readonly
from sparsefeed.sparse.checks import check_size
from sparsefeed.spec.outputs import Builder, Numbers, Output

_ONE = np.ones(1, FLOAT32)
_LOWER_IT = "lower " + option("max_length")


class Padded(tuple[Array, Array]):
    """`(values, weights)`, both `[rows, length]`. `lengths` counts each row's items, missing ones too."""

    lengths: Array

    def __new__(cls, values: Array, weights: Array, lengths: Array) -> Self:
        padded = super().__new__(cls, (values, weights))
        padded.lengths = lengths
        return padded

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        return *self, self.lengths

    def __reduce__(self) -> tuple[object, ...]:
        return Padded, self.parts


@dataclass(frozen=True)
class Steps(Output[Padded]):
    """A sequence, in which every item keeps its place. One that is missing or padding has the weight 0."""

    keep: str = "last"

    def count(self, x: Padded) -> int:
        return len(x.lengths)

    def take(self, x: Padded, rows: slice | Array) -> Padded:
        return Padded(*(part[rows] for part in x.parts))

    def join(self, blocks: list[Padded]) -> Padded:
        return Padded(*map(np.concatenate, zip(*(block.parts for block in blocks), strict=True)))

    def builder(self) -> Builder[Padded]:
        return _PaddedBuilder()

    def to_arrow(self, x: Padded) -> pa.Array:
        offsets, values, weights = _unpadded(x)
        lists = pa.ListArray if offsets.dtype == INT32 else pa.LargeListArray
        return lists.from_arrays(arrow_numbers(offsets), arrow_numbers(values, weights != 0))

    def to_padded(self, x: Padded, length: int | None, pad: int, side: str) -> tuple[Array, Array]:
        values, weights = x
        length = values.shape[1] if length is None else check_integer("length", length, 0)
        pad = 0 if values.dtype.kind == "f" else check_integer("pad", pad, -(2**63))
        if (length, pad, check_choice("side", side, ("right", "left"))) != (values.shape[1], 0, "right"):
            offsets, values, weights = _unpadded(x)
            values = values if abs(pad) <= INT32_MAX else values.astype(INT64)
            values, weights = lay_out(offsets, values, weights, length, self.keep, pad, side)
        return values, weights

    def floats(self, x: Padded) -> Array:
        return x[0]


def lay_out(
    offsets: Array,
    values: Array,
    weights: Array | None,
    length: int,
    keep: str,
    pad: int = 0,
    side: str = "right",
) -> Padded:
    """The items between the offsets, cut or padded to `length`. Without `weights`, each has the weight 1."""
    shape = len(offsets) - 1, length
    check_size("a sequence", shape, values.itemsize + FLOAT32.itemsize, _LOWER_IT)
    bounds = readonly(offsets.astype(index_dtype(len(values)), copy=False))

    def grid(items: Array, blank: int) -> Array:
        out = empty(shape[0] * length, items.dtype)
        items = items if len(items) else np.zeros(1, items.dtype)  # the kernel reads one
        pad_rows(bounds, readonly(items), length, blank, keep == "last", side == "left", out)
        return out.reshape(shape)

    weights = _ONE if weights is None else weights.astype(FLOAT32, copy=False)
    lengths = np.minimum(bounds[1:] - bounds[:-1], length, dtype=bounds.dtype).astype(INT32, copy=False)
    return Padded(grid(values, pad), grid(weights, 0), lengths)


def _unpadded(x: Padded) -> tuple[Array, Array, Array]:
    """The offsets of each row's items, and their values and weights."""
    values, weights = x
    are_items = np.arange(values.shape[1], dtype=INT32) < x.lengths[:, None]
    offsets = ranks(x.lengths)
    return offsets.astype(index_dtype(offsets[-1])), values[are_items], weights[are_items]


class _PaddedBuilder:
    def __init__(self) -> None:
        self.parts = [Numbers(1).builder() for _ in range(3)]

    def add(self, block: Padded, share: float) -> None:
        for builder, part in zip(self.parts, block.parts, strict=True):
            builder.add(part, share)

    def finish(self) -> Padded:
        return Padded(*(builder.finish() for builder in self.parts))
