"""What XGBoost and LightGBM both need of the data."""

from typing import Any

import numpy as np

from sparsefeed.errors import BadType
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.runtime.memory import INT32_MAX
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.batch import Batch

Data = LibsvmData | Batch | Sparse


def to_csr(data: Data) -> Any:
    if not isinstance(data, Data):
        raise BadType(
            f"data must be what read_libsvm or a Spec gives, or a Sparse, got {type(data).__name__}"
        )
    if isinstance(data, Batch):
        data = data.to_sparse()
    x = data.features if isinstance(data, LibsvmData) else data
    if x.shape[-1] > INT32_MAX:
        raise ValueError(f"the data is {x.shape[-1]:,} wide, but tree libraries take {INT32_MAX:,}; hash it")
    matrix = x.to_scipy()
    if matrix.dtype.kind in "biu":
        matrix.data = matrix.data.astype(np.float64)
    return matrix


def with_targets(data: Data, options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the data's `label`, `weight` and `group` where they have none."""
    if isinstance(data, Sparse):
        return options
    found: dict[str, Any] = {"weight": data.weights}
    if data.labels is not None and "label" not in options:
        found["label"] = _numbers(data.labels)
    # As ids, groups would have to be sorted, and would be cut to 32 bits.
    if data.qid is not None and not options.keys() & {"group", "qid"}:
        found["group"] = data.group_sizes()
    return found | options


def _numbers(labels: object) -> np.ndarray:
    if isinstance(labels, Sparse):
        return labels.to_dense("first")
    if not isinstance(labels, np.ndarray):
        raise BadType("the labels are text; pass label=data.labels.dictionary_encode().indices.to_numpy()")
    return labels
