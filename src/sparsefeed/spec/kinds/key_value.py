"""Key-value cells."""

from dataclasses import dataclass

from numpy.typing import DTypeLike

from sparsefeed.arguments import check_text
from sparsefeed.columns.key_values import PairReader
from sparsefeed.errors import INT64_MAX
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.cell_reader import Reader
from sparsefeed.spec.engine.encoder import Encoder, Encoders, Survey, cut
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.feature import ListFeature
from sparsefeed.spec.outputs import WeightedIds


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
    dtype: DTypeLike = "float32"
    keys: str = "index"
    index_base: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("pair_delimiter", check_text)
        self._check("key_value_delimiter", check_text)
        pairs = self.pairs(self.num_features)
        vars(self).update(num_features=pairs.width, dtype=pairs.dtype.name, index_base=pairs.base)

    @property
    def output(self) -> WeightedIds:
        return WeightedIds(self.num_features, self.max_length, self.keep)

    def encoder(self, others: Encoders) -> Encoder[Sparse]:
        return _Encoder(self, self.num_features)

    def pairs(self, width: int) -> PairReader:
        delimiters = self.pair_delimiter, self.key_value_delimiter
        return PairReader(width, *delimiters, self.dtype, self.keys, self.index_base)


class _Encoder(Encoder[Sparse]):
    def __init__(self, feature: KeyValue, width: int) -> None:
        super().__init__([feature.source_column], self._entries, strips=True)
        self.feature = feature
        self.pairs = feature.pairs(width)
        self.delimiters = feature.pair_delimiter + feature.key_value_delimiter
        self.reader = Reader(feature.missing, strip=True)

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        if self.feature.keys == "index":
            return Survey(computed)
        return Survey(_Encoder(self.feature, INT64_MAX).compute(rows), computed.indices)

    def _entries(self, rows: Rows) -> Sparse:
        decimal = "." if rows.decimal in self.delimiters else rows.decimal
        entries = rows.read(self.columns[0], self.reader.pairs, self.pairs, decimal)
        return cut(self.feature, entries, rows, self.columns)
