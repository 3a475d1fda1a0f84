"""Numbers that stay numbers."""

from dataclasses import dataclass

import numpy as np

from sparsefeed.arguments import check_choice, check_number
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, FLOAT64
from sparsefeed.spec.engine.cell_reader import Reader
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.base import Feature, Survey, without_negative


@dataclass(frozen=True, repr=False)
class Numeric(Feature):
    """A float32 per row. Missing values are NaN, or become `fill_missing` before any `transform`.

    `transform="log1p"` gives `log(1 + max(value, 0))`.

    >>> sf.Spec({"age": sf.Numeric(fill_missing=0)}).transform({"age": ["31", ""]})["age"].tolist()
    [31.0, 0.0]
    """

    kind = "numeric"

    fill_missing: float | None = None
    transform: str | None = None

    is_dense = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("transform", self.transform, (None, "log1p"))
        if self.fill_missing is not None:
            self._set(fill_missing=check_number("fill_missing", self.fill_missing))
        self._set(_reader=Reader(self.missing))

    @property
    def width(self) -> int:
        return 1

    def compute(self, rows: Rows) -> Array:
        values = self.read(rows)
        if self.fill_missing is not None:
            np.putmask(values, values != values, self.fill_missing)
        if self.transform:  # in float32, the last bit would depend on the processor
            return np.log1p(np.maximum(values, 0), dtype=FLOAT64).astype(FLOAT32)
        return values

    def read(self, rows: Rows) -> Array:
        return rows.read(self.column, self._reader.numbers, FLOAT32, rows.decimal)

    def survey(self, rows: Rows, computed: Array) -> Survey:
        return Survey(without_negative(None, -np.isnan(self.read(rows)).astype(np.int32), 1))
