"""Tokens to their positions in a list."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sparsefeed.arguments import check_delimiter, check_flag, check_integer, check_text
from sparsefeed.columns.cells.text import Block
from sparsefeed.columns.crossing import as_keys
from sparsefeed.errors import INT64_MAX
from sparsefeed.kernels.hashing.token_table import MAX_TOKENS
from sparsefeed.runtime.memory import INT32, index_dtype
from sparsefeed.sparse.builder import matrix
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.kinds.base import IdFeature, Resolve, Survey, shared, without_negative
from sparsefeed.spec.tokens import Tokens


@dataclass(frozen=True, repr=False)
class Vocabulary(IdFeature):
    """The position of each token in `tokens`, which `Spec.fit` learns if they are not given.

    Unknown tokens are hashed into `num_oov_buckets` further ids. With none, they get `default_value` or
    are dropped. `shared_with` names a feature with which this one learns and uses one vocabulary. With
    `dtype="int64"`, cells are read as integers, so `007` is the token `7`.

    >>> spec = sf.Spec({"city": sf.Vocabulary()}).fit({"city": ["oslo", "lima", "oslo"]})
    >>> spec.features["city"].tokens, spec.transform({"city": ["lima", "rome"]})["city"].indices.tolist()
    (['oslo', 'lima'], [1, 2])
    """

    kind = "vocabulary"

    tokens: Any = None
    min_count: int = 1
    max_size: int | None = None
    num_oov_buckets: int = 1
    default_value: int | None = None
    delimiter: Any = None
    strip: bool = False
    shared_with: str | None = None
    dtype: str = "text"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            min_count=check_integer("min_count", self.min_count),
            num_oov_buckets=check_integer("num_oov_buckets", self.num_oov_buckets, 0, INT64_MAX - MAX_TOKENS),
            delimiter=check_delimiter(self.delimiter),
            strip=check_flag("strip", self.strip),
        )
        if self.tokens is not None and not isinstance(self.tokens, Tokens):
            self._set(tokens=Tokens.of("tokens", self.tokens))
            if not self.tokens:
                raise ValueError("tokens is empty; leave it out to learn the tokens with fit")
        if self.max_size is not None:
            self._set(max_size=check_integer("max_size", self.max_size))
        if self.default_value is not None:
            self._set(default_value=check_integer("default_value", self.default_value, -1, INT64_MAX - 1))
            if self.num_oov_buckets:
                raise ValueError("default_value takes the place of OOV buckets; add num_oov_buckets=0")
        if self.shared_with is not None:
            check_text("shared_with", self.shared_with)
            if self.min_count > 1 or self.max_size is not None:
                raise ValueError(
                    f"min_count and max_size belong on {self.shared_with!r}, which shared_with names"
                )
        self._set(reader=self._new_reader(self.delimiter, self.strip, self.dtype))
        self._set(_read=self._by_dictionary(self._look_up))

    def bind(self, name: str, resolve: Resolve) -> Self:
        bound = super().bind(name, resolve)
        if self.shared_with is None:
            return bound
        owner = resolve(self.shared_with)
        if not isinstance(owner, Vocabulary) or owner.shared_with is not None:
            raise ValueError(
                f"shared_with must name a Vocabulary with no shared_with of its own, got {owner!r}"
            )
        if self.tokens is not None and self.tokens != owner.tokens:
            raise ValueError(f"tokens belong on {self.shared_with!r}, which shared_with names")
        return dataclasses.replace(bound, tokens=owner.tokens)

    def prepare(self) -> None:
        self._size()
        self.tokens.table  # noqa: B018

    @functools.cached_property
    def width(self) -> int:
        return max(self._size() + self.num_oov_buckets, 1 + (self.default_value or 0))

    def compute(self, rows: Rows) -> Sparse:
        x = shared(self._ids)(rows)
        if self.default_value == -1:
            x = without_negative(x.offsets, x.indices.copy(), x.shape[1])  # a cross may still need them all
        return self.cut(x)

    def cross_inputs(self) -> list[Callable[[Rows], Sparse]]:
        def keys(rows: Rows) -> Sparse:
            x = self.cut(shared(self._ids)(rows))  # with TensorFlow's -1, if that is the default
            return as_keys(x.offsets, x.indices)

        return [keys]

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        offsets, tokens, hashes = rows.read(self.column, self.reader.hashed_tokens)
        unknown = np.count_nonzero(self.tokens.table.find(tokens, hashes, INT32) < 0)
        return Survey(as_keys(offsets, hashes), unknown=int(unknown))

    def names(self) -> list[str]:
        return list(self.tokens)

    def _size(self) -> int:
        if self.tokens is None:
            raise ValueError(
                f"the vocabulary of column {self.column!r} is not learned yet; use the spec that fit returns"
            )
        return len(self.tokens.array)

    def _ids(self, rows: Rows) -> Sparse:
        return rows.read(self.column, self._read)

    def _look_up(self, block: Block) -> Sparse:
        offsets, tokens, hashes = self.reader.hashed_tokens(block)
        table, width, default = self.tokens.table, self.width, self.default_value
        unknown = table.size if self.num_oov_buckets else -1 if default is None else default
        ids = table.find(tokens, hashes, index_dtype(width), unknown, self.num_oov_buckets)
        if not self.num_oov_buckets and default is None:
            return without_negative(offsets, ids, width)
        return matrix(offsets, ids, None, width)
