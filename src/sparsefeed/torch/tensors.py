"""A `Sparse` as PyTorch takes it."""

from typing import Any

import numpy as np
import torch

from sparsefeed.arguments import check_choice
from sparsefeed.errors import BadType
from sparsefeed.kernels.tensors.bag_weights import normalise
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import readonly
from sparsefeed.runtime.row_blocks import copied, cuts, each, ones
from sparsefeed.sparse.checks import Checked, check_ids, checked
from sparsefeed.sparse.container import Sparse, canonical, check_sparse, check_unsigned
from sparsefeed.sparse.values import is_text

COMBINERS = "sum", "mean", "sqrtn"


def bag_inputs(x: Sparse, combiner: str = "sum") -> dict[str, torch.Tensor]:
    """Keyword arguments for a `torch.nn.EmbeddingBag(mode="sum")`, which then gives one vector per row.

    `"mean"` and `"sqrtn"` are folded into the float32 weights. As in TensorFlow, they divide by the sum of
    a row's weights or by the root of their squares, and discard weights that are not positive.

    >>> bag = torch.nn.EmbeddingBag(num_embeddings=100, embedding_dim=8, mode="sum")
    >>> bag(**bag_inputs(sf.hash_tokens(["drama|comedy", "", "noir"], 100), "mean")).shape
    torch.Size([3, 8])
    """
    check_choice("combiner", combiner, COMBINERS)
    rows = checked(check_sparse("bag_inputs", x))
    if combiner != "sum":
        check_unsigned(f"the combiner {combiner!r}", x)
    check_ids("bag_inputs", rows.values)
    weights = tensor(_bag_weights(rows, combiner))
    ids = tensor(rows.indices)
    return {"input": ids, "offsets": tensor(rows.offsets[:-1]), "per_sample_weights": weights}


def to_sparse_tensor(
    x: Sparse, duplicates: str = "sum", *, layout: torch.layout = torch.sparse_coo
) -> torch.Tensor:
    """A coalesced sparse tensor of the same shape, or for a matrix one with `layout=torch.sparse_csr`.

    >>> to_sparse_tensor(sf.parse_kv(["2:1.5,0:1,2:1"], 3)).to_dense()
    tensor([[1.0000, 0.0000, 2.5000]])
    """
    check_choice("layout", layout, (torch.sparse_coo, torch.sparse_csr))
    if is_text(check_sparse("to_sparse_tensor", x).values):
        raise BadType("PyTorch cannot hold text; hash it with hash_tokens")
    x = canonical(x, duplicates)
    values = tensor(ones(x.nnz) if x.values is None else x.values)
    if layout == torch.sparse_csr:
        if len(x.shape) != 2:
            raise ValueError(f"layout=torch.sparse_csr needs a matrix, got shape {x.shape}")
        offsets, indices = tensor(x.offsets), tensor(x.indices)
        if not x.nnz:  # NumPy's empty arrays have a stride of 0, which PyTorch 2.4 takes for damage
            indices, values = indices.new_empty(0), values.new_empty(0)
        return torch.sparse_csr_tensor(offsets, indices, values, x.shape, check_invariants=False)
    coordinates, _, _ = x.to_coo()
    places = tensor(copied(coordinates.T, np.int64))
    return torch.sparse_coo_tensor(places, values, x.shape, is_coalesced=True, check_invariants=False)


def _bag_weights(x: Checked, combiner: str) -> Array | None:
    """The float32 weights under which a sum is the `combiner`, or `None` if they are all 1."""
    if combiner == "sum":
        return x.values if x.values is None or x.values.dtype == np.float32 else copied(x.values, np.float32)
    weights = ones(len(x.indices)) if x.values is None else copied(x.values, np.float32)
    if x.values is not None or x.longest > 1:  # a single id is its own mean
        bounds = cuts(len(x.offsets) - 1, 8 * weights.nbytes, None, x.offsets)
        each(normalise, bounds, None, readonly(x.offsets), weights, combiner == "sqrtn")
    return weights


def tensor(array: Array | None) -> Any:
    """A tensor that shares the array, unless that is read-only: PyTorch has no such tensors."""
    if array is None:
        return None
    return torch.from_numpy(array if array.flags.writeable else array.copy())
