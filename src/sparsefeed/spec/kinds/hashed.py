"""Tokens to hashed ids."""

from collections.abc import Sequence
from dataclasses import dataclass

from sparsefeed.arguments import check_choice, check_flag, check_integer
from sparsefeed.columns.cells.containers import Cells
from sparsefeed.columns.cells.text import Block
from sparsefeed.columns.hashing import check_salt, hash_spans, plain_ids
from sparsefeed.columns.id_columns import cell_ids
from sparsefeed.kernels.hashing.buckets import UINT64, buckets
from sparsefeed.sparse.builder import matrix
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.cell_reader import Reader, text_items
from sparsefeed.spec.engine.encoder import Encoder, Encoders, Keys, Survey, column_reader, cut
from sparsefeed.spec.engine.rows import Rows, shared
from sparsefeed.spec.kinds.feature import TOKEN_TYPES, IdFeature
from sparsefeed.spec.outputs import Ids


@dataclass(frozen=True, repr=False)
class Hashed(IdFeature):
    """Text or integers to the ids of `hash_tokens`. Cells are split only if there is a `delimiter`.

    With `dtype="int64"`, tokens are read as integers, so `007` gets the id of `7`, and so does `7.0`.

    >>> spec = sf.Spec({"tags": sf.Hashed(1000, delimiter="|")})
    >>> spec.transform([{"tags": "drama|comedy"}])["tags"].nnz
    2
    """

    kind = "hashed"

    num_buckets: int
    delimiter: str | Sequence[str] | None = None
    strip: bool = False
    salt: tuple[int, int] | None = None
    dtype: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("num_buckets", check_integer)
        self._check("strip", check_flag)
        self._check("salt", lambda _, salt: check_salt(salt))
        self._check_if_given("dtype", check_choice, TOKEN_TYPES)
        self._check_delimiter(self.delimiter)

    @property
    def output(self) -> Ids:
        return Ids(self.num_buckets, self.max_length, self.keep)

    def encoder(self, others: Encoders) -> Encoder[Sparse]:
        return _Encoder(self, self._reader(self.delimiter, self.strip, self.dtype))


class _Encoder(Encoder[Sparse]):
    def __init__(self, feature: Hashed, reader: Reader) -> None:
        super().__init__([feature.source_column], self._ids, reader.strip, feature.dtype is None)
        self.feature = feature
        self.reader = reader
        self.is_plain = reader.is_plain and feature.salt is None
        self.is_crossed = False
        self.read_ids = column_reader(feature.source_column, reader, self._hash)
        self.read_keys = column_reader(feature.source_column, reader, reader.keys)

    def compute_whole(self, cells: Cells, threads: int | None) -> Sparse | None:
        are_single_ids = self.is_plain and self.feature.delimiter is None
        return cell_ids(cells, self.feature.num_buckets, threads) if are_single_ids else None

    def cross_keys(self) -> list[Keys]:
        self.is_crossed = True
        return [self._keys]

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        return Survey(self._keys(rows), computed.indices)

    def _ids(self, rows: Rows) -> Sparse:
        if not self.is_crossed or self.feature.salt is not None:
            return cut(self.feature, self.read_ids(rows), rows, self.columns)
        keys = self._keys(rows)  # the cross needs the same fingerprints
        width = self.feature.num_buckets
        return matrix(keys.offsets, buckets(keys.indices.view(UINT64), width), None, width)

    @shared
    def _keys(self, rows: Rows) -> Sparse:
        return cut(self.feature, self.read_keys(rows), rows, self.columns)

    def _hash(self, block: Block, decimal: str) -> Sparse:
        width = self.feature.num_buckets
        if self.is_plain:
            return plain_ids(block, self.reader.at, width, text_items)
        offsets, tokens = self.reader.tokens(block, decimal)
        return matrix(offsets, buckets(hash_spans(tokens, self.feature.salt), width), None, width)
