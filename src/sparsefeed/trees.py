"""What XGBoost and LightGBM both need of the data."""

from typing import Any, NamedTuple

import numpy as np

from sparsefeed.errors import BadType
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.remedies import option
from sparsefeed.runtime.memory import INT32_MAX
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.id_matrix import single_ids
from sparsefeed.spec.outputs import Ids, Numbers
from sparsefeed.spec.side_by_side import matrix_names, placements, side_by_side

Data = LibsvmData | Batch | Sparse

_MAX_CATEGORIES = 2**24  # which float32 tells apart


class Columns(NamedTuple):
    """A batch in which each feature with one id a row is one column, with NaN for a row without."""

    matrix: Any
    names: list[str]
    categorical: list[int]


def with_categories(data: Data) -> Columns:
    """The options decide which features those are, so that all batches of a spec have the same columns."""
    if not isinstance(data, Batch):
        raise BadType(option("categorical", True) + f" needs what a Spec gives, got {type(data).__name__}")
    singles = [
        name for name, out in data.outputs.items() if type(out) is Ids and name not in data.layout.lists
    ]
    features = data.features | {name: _categories(name, data[name]) for name in singles}
    outputs = data.outputs | dict.fromkeys(singles, Numbers(1))
    matrix = to_csr(side_by_side(features, outputs, "sum", None))
    places, _ = placements(outputs)
    return Columns(matrix, matrix_names(outputs, {}), [places[name].shifts[0] for name in singles])


def _categories(name: str, x: Sparse) -> np.ndarray:
    if x.shape[-1] > _MAX_CATEGORIES:
        reason = (
            f"feature {name!r} has {x.shape[-1]:,} ids, and the limit for categories is {_MAX_CATEGORIES:,}"
        )
        raise ValueError(reason + "; use fewer buckets")
    ids, present, several = single_ids(x)
    if len(several):
        remedy = "give it a " + option("max_length") + " over 1, and it has a column for each id"
        raise ValueError(
            f"feature {name!r} has several ids in row {several[0]}, so it is no category; " + remedy
        )
    numbers = ids.astype(np.float32)
    return numbers if present is None else np.where(present, numbers, np.float32("nan"))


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
