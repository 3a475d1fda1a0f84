"""PyTorch: inputs for embedding bags, sparse tensors, TorchRec, and a streaming dataset."""

from sparsefeed.errors import require

require("torch", "torch")

from sparsefeed.torch.dataset import Dataset  # noqa: E402
from sparsefeed.torch.items import Item, to_item, to_keyed_jagged  # noqa: E402
from sparsefeed.torch.tensors import bag_inputs, to_sparse_tensor  # noqa: E402

__all__ = ["Dataset", "Item", "bag_inputs", "to_item", "to_keyed_jagged", "to_sparse_tensor"]
