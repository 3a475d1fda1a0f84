"""TensorFlow and Keras: tensors, a dataset, a spec for serving, and the move from their own preprocessing."""

from importlib.util import find_spec

if find_spec("tensorflow") is None:  # two packages provide it and overwrite each other, so no extra picks one
    raise ModuleNotFoundError(
        "this needs tensorflow; install it with: pip install tensorflow (or tensorflow-cpu)",
        name="tensorflow",
    )

from sparsefeed.tensorflow.array_column import categorical_column_with_array_input
from sparsefeed.tensorflow.feature_columns import spec_from_columns
from sparsefeed.tensorflow.graph.module import to_module
from sparsefeed.tensorflow.keras_layers import spec_from_keras
from sparsefeed.tensorflow.sparse_tensors import to_id_tensor, to_sparse_tensor
from sparsefeed.tensorflow.tf_dataset import dataset

__all__ = [
    "categorical_column_with_array_input",
    "dataset",
    "spec_from_columns",
    "spec_from_keras",
    "to_id_tensor",
    "to_module",
    "to_sparse_tensor",
]
