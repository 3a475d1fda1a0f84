"""LightGBM: datasets with their labels, weights and groups."""

from sparsefeed.arguments import check_flag
from sparsefeed.errors import require
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.batch import Batch
from sparsefeed.trees import Data, to_csr, with_categories, with_targets

require("lightgbm", "lightgbm")

import lightgbm  # noqa: E402
from scipy.sparse import csr_matrix  # noqa: E402

__all__ = ["dataset", "matrix"]


def dataset(data: Data, *, categorical: bool = False, **options: object) -> lightgbm.Dataset:
    """A `Dataset` of a read file, a batch or a `Sparse`. NaN is missing; to LightGBM an absent cell is 0.

    `options` go to `lightgbm.Dataset`, and win over the data's own `label`, `weight` and `group`. With
    `categorical`, each of a batch's features that has one id a row is one categorical column.

    >>> spec = sf.Spec({"age": sf.Numeric()}, label="y", group="query")
    >>> batch = spec.transform({"age": [31, 45, 28], "y": [0, 1, 1], "query": ["a", "a", "b"]})
    >>> dataset(batch, feature_name=spec.feature_names()).get_group().tolist()
    [2, 1]
    """
    if isinstance(getattr(data, "labels", None), Sparse) and "label" not in options:
        raise ValueError(
            "LightGBM takes one label a row; choose one, as in label=data.labels.to_dense()[:, 0]"
        )
    if isinstance(data, Batch) and "label" not in options:
        options["label"] = data.single_labels("LightGBM", "choose one, as in label=batch.labels[:, 0]")
    options = with_targets(data, options)
    if not check_flag("categorical", categorical):
        return lightgbm.Dataset(to_csr(data), **options)
    columns = with_categories(data)
    options = {"feature_name": columns.names, "categorical_feature": columns.categorical} | options
    return lightgbm.Dataset(columns.matrix, **options)


def matrix(data: Data, *, categorical: bool = False) -> csr_matrix:
    """The features as `dataset` lays them, for a model's `predict`.

    >>> batch = sf.Spec({"city": sf.Identity(9), "age": sf.Numeric()}).transform([{"city": 5, "age": 31}])
    >>> matrix(batch, categorical=True).toarray().tolist()
    [[5.0, 31.0]]
    """
    return with_categories(data).matrix if check_flag("categorical", categorical) else to_csr(data)
