"""Key-value cells."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from sparsefeed.arguments import check_text
from sparsefeed.columns.key_values import PairReader
from sparsefeed.errors import INT64_MAX
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.cell_reader import Reader
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.base import ListFeature, Survey


@dataclass(frozen=True, repr=False)
class KeyValue(ListFeature):
    """Cells such as `3:0.5,17:1`, or maps, as `parse_kv` reads them.

    >>> sf.Spec({"prices": sf.KeyValue(3)}).transform([{"prices": "2:1.5"}])["prices"].to_dense().tolist()
    [[0.0, 0.0, 1.5]]
    """

    kind = "key_value"

    num_features: int
    pair_delimiter: str = ","
    key_value_delimiter: str = ":"
    dtype: Any = "float32"
    keys: str = "index"
    index_base: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        between = check_text("pair_delimiter", self.pair_delimiter)
        within = check_text("key_value_delimiter", self.key_value_delimiter)
        pairs = PairReader(self.num_features, between, within, self.dtype, self.keys, self.index_base)
        self._set(num_features=pairs.width, dtype=pairs.dtype.name, index_base=pairs.base)
        self._set(_pairs=pairs, _reader=Reader(self.missing))

    @property
    def width(self) -> int:
        return self.num_features

    def compute(self, rows: Rows) -> Sparse:
        decimal = "." if rows.decimal in self.pair_delimiter + self.key_value_delimiter else rows.decimal
        blank = self._reader.markers.blank if self.missing else None
        return self.cut(rows.read(self.column, self._pairs.read, decimal, blank))

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        if self.keys == "index":
            return Survey(computed)
        return Survey(dataclasses.replace(self, num_features=INT64_MAX).compute(rows), computed.indices)
