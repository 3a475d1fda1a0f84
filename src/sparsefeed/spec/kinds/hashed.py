"""Tokens to hashed ids."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparsefeed.arguments import check_delimiter, check_flag, check_integer
from sparsefeed.columns.cells.text import Block
from sparsefeed.columns.hashing import check_salt, hash_spans, plain_ids
from sparsefeed.columns.id_columns import cell_ids
from sparsefeed.kernels.hashing.buckets import UINT64, buckets
from sparsefeed.sparse.builder import matrix
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.cell_reader import text_items
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.base import IdFeature, Survey, shared


@dataclass(frozen=True, repr=False)
class Hashed(IdFeature):
    """Text or integers to the ids of `hash_tokens`. Cells are split only if there is a `delimiter`.

    With `dtype="int64"`, tokens are read as integers, so `007` gets the id of `7`.

    >>> spec = sf.Spec({"tags": sf.Hashed(1000, delimiter="|")})
    >>> spec.transform([{"tags": "drama|comedy"}])["tags"].nnz
    2
    """

    kind = "hashed"

    num_buckets: int
    delimiter: Any = None
    strip: bool = False
    salt: Any = None
    dtype: str = "text"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            num_buckets=check_integer("num_buckets", self.num_buckets),
            delimiter=check_delimiter(self.delimiter),
            strip=check_flag("strip", self.strip),
            salt=check_salt(self.salt),
        )
        self._set(_reader=self._new_reader(self.delimiter, self.strip, self.dtype), _is_crossed=False)
        self._set(_read_ids=self._by_dictionary(self._ids), _read_keys=self._by_dictionary(self._reader.keys))
        self._set(_is_plain=self._reader.is_plain and self.salt is None)

    @property
    def width(self) -> int:
        return self.num_buckets

    def compute(self, rows: Rows) -> Sparse:
        if self._is_crossed and self.salt is None:
            keys = shared(self._crossed)(rows)
            return matrix(keys.offsets, buckets(keys.indices.view(UINT64), self.width), None, self.width)
        return self.cut(rows.read(self.column, self._read_ids))

    def compute_whole(self, cells: pa.ChunkedArray, threads: int | None) -> Sparse | None:
        are_ids = self._is_plain and self.delimiter is None
        return cell_ids(cells, self.num_buckets, threads) if are_ids else None

    def cross_inputs(self) -> list[Callable[[Rows], Sparse]]:
        self._set(_is_crossed=True)
        return [shared(self._crossed)]

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        return Survey(shared(self._crossed)(rows), computed.indices)

    def _crossed(self, rows: Rows) -> Sparse:
        return self.cut(rows.read(self.column, self._read_keys))

    def _ids(self, block: Block) -> Sparse:
        width = self.num_buckets
        if self._is_plain:
            return plain_ids(block, self._reader.at, width, text_items)
        offsets, tokens = self._reader.tokens(block)
        return matrix(offsets, buckets(hash_spans(tokens, self.salt), width), None, width)
