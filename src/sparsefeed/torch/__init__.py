"""PyTorch: inputs for embedding bags, sparse tensors, TorchRec, and a streaming dataset."""

from sparsefeed.errors import require

require("torch", "torch")

from sparsefeed.torch.tensors import bag_inputs, to_sparse_tensor  # noqa: E402

__all__ = ["bag_inputs", "to_sparse_tensor"]
