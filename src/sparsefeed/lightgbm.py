"""LightGBM: datasets with their labels, weights and groups."""

from sparsefeed.errors import require
from sparsefeed.sparse.container import Sparse
from sparsefeed.trees import Data, to_csr, with_targets

require("lightgbm", "lightgbm")

import lightgbm  # noqa: E402

__all__ = ["dataset"]


def dataset(data: Data, **options: object) -> lightgbm.Dataset:
    """A `Dataset` of a read file, a batch or a `Sparse`. NaN is missing; to LightGBM an absent cell is 0.

    `options` go to `lightgbm.Dataset`, and win over the data's own `label`, `weight` and `group`.

    >>> spec = sf.Spec({"age": sf.Numeric()}, label="y", group="query")
    >>> batch = spec.transform({"age": [31, 45, 28], "y": [0, 1, 1], "query": ["a", "a", "b"]})
    >>> dataset(batch, feature_name=spec.feature_names()).get_group().tolist()
    [2, 1]
    """
    if isinstance(getattr(data, "labels", None), Sparse) and "label" not in options:
        raise ValueError(
            "LightGBM takes one label a row; choose one, as in label=data.labels.to_dense()[:, 0]"
        )
    return lightgbm.Dataset(to_csr(data), **with_targets(data, options))
