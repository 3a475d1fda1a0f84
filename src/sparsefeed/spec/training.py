"""Neural networks cannot take NaN, so their datasets refuse it."""

import copy

import numpy as np

from sparsefeed.sparse.checks import row_of
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.engine.rows import Rows, WrongType
from sparsefeed.spec.spec import Spec


def refuse_nan(batch: Batch) -> Batch:
    """The batch, if no feature has NaN. The spec is at fault as much as the row, so no row is skipped."""
    for name, x in batch.features.items():
        values = x.values if isinstance(x, Sparse) else x
        if values is not None and (nan := np.isnan(values)).any():
            row, remedy = int(nan.argmax()), "say what stands in for it, as in Numeric(fill_missing=0)"
            if isinstance(x, Sparse):
                row, remedy = row_of(x.offsets, row), "remove that entry from the data"
            raise WrongType(
                f"feature {name!r} has NaN, which would spread through the model; {remedy}", row=row
            )
    return batch


def refusing_nan(spec: Spec) -> Spec:
    """A copy that refuses NaN within the pass, where a row's file and line are still known."""
    strict = copy.copy(spec)
    vars(strict)["_plan"] = _RefusingPlan(strict.features, *spec._plan._rest)
    return strict


class _RefusingPlan(Plan):
    def batch(self, rows: Rows) -> Batch:
        return refuse_nan(super().batch(rows))
