"""Builds one `Sparse` from blocks of rows, as they come."""

from collections.abc import Iterable

from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import index_dtype
from sparsefeed.runtime.pile import Pile
from sparsefeed.sparse.container import Sparse, assemble


class SparseBuilder:
    """Takes matrices with numeric values or none. The result is as wide as the widest."""

    def __init__(self) -> None:
        self.offsets, self.indices, self.values = Pile(), Pile(), Pile()
        self.width = 0
        self.has_values = False

    def add(self, block: Sparse, share: float = 0) -> None:
        """`share` is how much of the input has come so far, or 0 if unknown."""
        self.width = max(self.width, block.shape[-1])
        offsets = block.offsets[1:] if self.offsets.size else block.offsets
        expected_entries = (self.indices.size + len(block.indices)) / (share or 1)  # widening later is costly
        dtype = index_dtype(self.width, int(expected_entries))
        self.offsets.add(offsets, share, self.indices.size, dtype)
        self.indices.add(block.indices, share, 0, dtype)
        self.has_values = block.values is not None
        if self.has_values:
            self.values.add(block.values, share)

    def finish(self) -> Sparse:
        shape = self.offsets.size - 1, self.width
        dtype = index_dtype(*shape, self.indices.size)
        offsets, indices = self.offsets.finish(dtype), self.indices.finish(dtype)
        return assemble(offsets, indices, self.values.finish() if self.has_values else None, shape)


def matrix(offsets: Array, indices: Array, values: Array | None, width: int) -> Sparse:
    """A block's arrays as a `Sparse`, with offsets and indices in the type that its width needs."""
    dtype = index_dtype(width)
    offsets, indices = offsets.astype(dtype, copy=False), indices.astype(dtype, copy=False)
    return assemble(offsets, indices, values, (len(offsets) - 1, width))


def build(blocks: Iterable[tuple[Sparse, float]], shape: tuple[int, ...]) -> Sparse:
    """The rows of all blocks, each given with its share, under the leading axes `shape`."""
    builder = None
    for block, share in blocks:
        if builder is None and share == 1:
            break
        builder = builder or SparseBuilder()
        builder.add(block, share)
    whole = builder.finish() if builder else block
    return assemble(whole.offsets, whole.indices, whole.values, (*shape, whole.shape[-1]))
