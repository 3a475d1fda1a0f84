"""Key-value cells."""

from dataclasses import dataclass

from numpy.typing import DTypeLike

from sparsefeed.arguments import check_text
from sparsefeed.columns.hashing import DEFAULT_HASH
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
    hash: str = DEFAULT_HASH

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("pair_delimiter", check_text)
        self._check("key_value_delimiter", check_text)
        pairs = self.pairs()
        vars(self).update(num_features=pairs.width, dtype=pairs.dtype.name, index_base=pairs.base)

    @property
    def output(self) -> WeightedIds:
        is_signed = self.pairs().hasher.is_signed
        return WeightedIds(self.num_features, self.max_length, self.keep, is_signed=is_signed)

    def encoder(self, others: Encoders) -> Encoder[Sparse]:
        return _Encoder(self)

    def examples(self) -> list[str]:
        pairs = [
            f"{self.index_base}{self.key_value_delimiter}{value}" for value in ("1", " 0.5", "-1e-7", "nan")
        ]
        return [pairs[0], *(self.pair_delimiter.join([pair, pairs[0]]) for pair in pairs)]

    def pairs(self) -> PairReader:
        delimiters = self.pair_delimiter, self.key_value_delimiter
        return PairReader(self.num_features, *delimiters, self.dtype, self.keys, self.index_base, self.hash)


class _Encoder(Encoder[Sparse]):
    def __init__(self, feature: KeyValue) -> None:
        super().__init__([feature.source_column], self._entries, strips=True)
        self.feature = feature
        self.pairs = feature.pairs()
        self.delimiters = feature.pair_delimiter + feature.key_value_delimiter
        self.reader = Reader(feature.missing, strip=True)

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        if self.feature.keys == "index":
            return Survey(computed)
        distinct = self.feature.replace({"num_features": INT64_MAX, "hash": DEFAULT_HASH})
        return Survey(_Encoder(distinct).compute(rows), computed.indices)

    def _entries(self, rows: Rows) -> Sparse:
        decimal = "." if rows.decimal in self.delimiters else rows.decimal
        entries = rows.read(self.columns[0], self.reader.pairs, self.pairs, decimal)
        return cut(self.feature, entries, rows, self.columns)
