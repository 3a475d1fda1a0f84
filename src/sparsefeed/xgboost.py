"""XGBoost: matrices with their labels, weights and groups, whole or batch by batch."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sparsefeed.arguments import check_flag
from sparsefeed.errors import BadType, require
from sparsefeed.trees import Data, to_csr, with_categories, with_targets

require("xgboost", "xgboost")

import xgboost  # noqa: E402

__all__ = ["DataIter", "dmatrix"]


def dmatrix(data: Data, *, categorical: bool = False, **options: object) -> xgboost.DMatrix:
    """A `DMatrix` of a read file, a batch or a `Sparse`. Absent cells and NaN are missing; zeros are not.

    `options` go to `xgboost.DMatrix`, and win over the data's own `label`, `weight` and `group`. With
    `categorical`, each of a batch's features that has one id a row is one categorical column.

    >>> spec = sf.Spec({"age": sf.Numeric(), "kids": sf.Numeric()}, label="y")
    >>> matrix = dmatrix(spec.transform([{"kids": 0, "y": 1}]), feature_names=spec.feature_names())
    >>> matrix.feature_names, matrix.num_nonmissing(), matrix.get_label().tolist()
    (['age', 'kids'], 1, [1.0])
    """
    options = {"enable_categorical": True} | options if categorical else options
    return xgboost.DMatrix(**_arguments(data, categorical, options))


class DataIter(xgboost.DataIter):
    """Feeds batches to an `ExtMemQuantileDMatrix` or a `QuantileDMatrix`, for data larger than memory.

    XGBoost reads the data several times, so `scan` is a function that starts a pass. External memory needs
    a `cache_prefix`, the start of the paths of its files. `feature_names` name the columns, and
    `categorical` is as for `dmatrix`.

    >>> sf.write_libsvm("train.svm", [[1, 2], [3, 4], [5, 6]], [0, 1, 1])
    >>> batches = DataIter(lambda: sf.scan_libsvm("train.svm", num_features=2, batch_size=2))
    >>> xgboost.QuantileDMatrix(batches).num_row()
    3
    """

    def __init__(
        self,
        scan: Callable[[], Iterable[Data]],
        cache_prefix: str | os.PathLike[str] | None = None,
        *,
        feature_names: Sequence[str] | None = None,
        categorical: bool = False,
    ) -> None:
        super().__init__(None if cache_prefix is None else os.fspath(cache_prefix))
        if not callable(scan):
            raise BadType("scan must be a function that starts a pass, such as lambda: spec.scan(path)")
        self._scan = scan
        self._options = {} if feature_names is None else {"feature_names": feature_names}
        self._categorical = categorical
        self._batches: Iterator[Data] | None = None
        self._rows = 0
        self._total = 0  # of the first pass

    def reset(self) -> None:
        """Start again from the first batch. XGBoost calls this."""
        self._batches = None
        self._rows = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        """Hand over one batch, if there is another. XGBoost calls this."""
        if self._batches is None:
            self._batches = filter(len, self._scan())
        batch = next(self._batches, None)
        if batch is not None:
            self._rows += len(batch)
        elif not self._rows and not self._total:
            raise ValueError("scan gave no rows")
        elif not self._total:
            self._total = self._rows
        has_changed = self._rows != self._total if batch is None else 0 < self._total < self._rows
        if has_changed:
            raise ValueError(
                f"scan gave {self._total:,} rows at first, but now {self._rows:,}; each call must start anew "
                "on the same data, so not on a pipe or an open stream"
            )
        if batch is not None:
            input_data(**_arguments(batch, self._categorical, self._options))
        return batch is not None


def _arguments(data: Data, categorical: bool, options: dict[str, Any]) -> dict[str, Any]:
    if check_flag("categorical", categorical):
        matrix, names, numbers = with_categories(data)
        types = np.full(len(names), "q")
        types[numbers] = "c"
        arguments = {"data": matrix, "feature_names": names, "feature_types": types.tolist()}
    else:
        arguments = {"data": to_csr(data)}
    arguments |= with_targets(data, options)
    weights, sizes = arguments.get("weight"), arguments.get("group")
    if weights is not None and sizes is not None and "weight" not in options:
        arguments["weight"] = weights[np.cumsum(sizes) - sizes]
        odd = np.repeat(arguments["weight"], sizes) != weights
        if odd.any():
            raise ValueError(
                f"XGBoost takes one weight per group, but row {odd.argmax()} differs from its group's first; "
                "make them equal, or pass weight= with one for each group"
            )
    return arguments
