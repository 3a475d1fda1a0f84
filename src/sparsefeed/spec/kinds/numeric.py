"""Numbers that stay numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sparsefeed.arguments import check_choice, check_number
from sparsefeed.columns.cells.blocks import stacked
from sparsefeed.columns.cells.text import Block
from sparsefeed.kernels.numbers.rescaling import rescale
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32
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
        return _Encoder(self)


class _Encoder(Encoder[Array]):
    def __init__(self, feature: Numeric) -> None:
        super().__init__([feature.source_column], self._numbers, strips=True)
        self.reader = Reader(feature.missing)
        self.changes = feature.fill_missing is not None or feature.transform is not None
        self.alike = feature.missing, self.changes
        with np.errstate(over="ignore"):
            fill = np.float32(np.nan if feature.fill_missing is None else feature.fill_missing)
        self.steps = float(fill), float(feature.transform == "log1p")  # as `rescale` takes them

    def compute_alike(
        self, encoders: Sequence[Self], blocks: Sequence[Block], decimal: str
    ) -> Sequence[Array]:
        values = self.reader.numbers(stacked(blocks), FLOAT32, decimal)
        if self.changes:
            rescale(values, np.array([encoder.steps for encoder in encoders]), values)
        return list(values.reshape(len(blocks), -1)) if len(blocks) > 1 else [values]

    def _numbers(self, rows: Rows) -> Array:
        return rows.read(self.columns[0], lambda block: self.compute_alike([self], [block], rows.decimal)[0])
