"""Numbers that stay numbers."""

from dataclasses import dataclass

import numpy as np

from sparsefeed.arguments import check_choice, check_number
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, FLOAT64
from sparsefeed.spec.engine.cell_reader import Reader
from sparsefeed.spec.engine.encoder import Encoder, Encoders
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.outputs import Numbers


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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("transform", check_choice, (None, "log1p"))
        self._check_if_given("fill_missing", check_number)

    @property
    def output(self) -> Numbers:
        return Numbers(1)

    def encoder(self, others: Encoders) -> Encoder[Array]:
        column = self.source_column
        reader = Reader(self.missing)

        def numbers(rows: Rows) -> Array:
            values = rows.read(column, reader.numbers, FLOAT32, rows.decimal)
            if self.fill_missing is not None:
                np.putmask(values, values != values, self.fill_missing)
            if self.transform:  # in float32, the last bit would depend on the processor
                return np.log1p(np.maximum(values, 0), dtype=FLOAT64).astype(FLOAT32)
            return values

        return Encoder([column], numbers, strips=True)
