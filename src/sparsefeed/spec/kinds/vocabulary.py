"""Tokens to their positions in a list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_choice, check_flag, check_integer, check_text
from sparsefeed.columns.cells.text import Block
from sparsefeed.columns.crossing import as_keys
from sparsefeed.errors import INT64_MAX
from sparsefeed.kernels.hashing.token_table import MAX_TOKENS
from sparsefeed.runtime.memory import INT32, index_dtype
from sparsefeed.sparse.builder import matrix
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.cell_reader import Reader
from sparsefeed.spec.engine.encoder import (
    Encoder,
    Encoders,
    Keys,
    Survey,
    column_reader,
    cut,
    ids_as_keys,
    without_negative,
)
from sparsefeed.spec.engine.rows import Rows, shared
from sparsefeed.spec.kinds.feature import IdFeature, Resolve
from sparsefeed.spec.learn.counting import TokenCounts
from sparsefeed.spec.outputs import Ids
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

    tokens: Sequence[str | bytes | int] | None = None
    min_count: int = 1
    max_size: int | None = None
    num_oov_buckets: int = 1
    default_value: int | None = None
    delimiter: str | Sequence[str] | None = None
    strip: bool = False
    shared_with: str | None = None
    dtype: str = "text"

    def __post_init__(self) -> None:
        super().__post_init__()
        is_given = self.tokens is not None and not isinstance(self.tokens, Tokens)
        self._check_if_given("tokens", Tokens.of)
        self._check("min_count", check_integer)
        self._check_if_given("max_size", check_integer)
        self._check("num_oov_buckets", check_integer, 0, INT64_MAX - MAX_TOKENS)
        self._check_if_given("default_value", check_integer, -1, INT64_MAX - 1)
        self._check("strip", check_flag)
        self._check_if_given("shared_with", check_text)
        self._check("dtype", check_choice, ("text", "int64"))
        self._check_delimiter(self.delimiter)
        if is_given and not self.tokens:
            raise ValueError("tokens is empty; leave it out to learn the tokens with fit")
        if self.default_value is not None and self.num_oov_buckets:
            raise ValueError("default_value takes the place of OOV buckets; add num_oov_buckets=0")
        if self.owner is not None and (self.min_count > 1 or self.max_size is not None):
            raise ValueError(f"min_count and max_size belong on {self.owner!r}, which shared_with names")

    @property
    def output(self) -> Ids:
        width = max(len(self.tokens or ()) + self.num_oov_buckets, 1 + (self.default_value or 0))
        return Ids(width, self.max_length)

    def encoder(self, others: Encoders) -> Encoder[Sparse]:
        return _Encoder(self, self._reader(self.delimiter, self.strip, self.dtype))

    def names(self) -> Tokens:
        return Tokens.of("tokens", self.tokens)

    def bind(self, name: str, resolve: Resolve) -> Self:
        bound = super().bind(name, resolve)
        if self.owner is None:
            return bound
        owner = resolve(self.owner)
        if not isinstance(owner, Vocabulary) or owner.owner is not None:
            reason = "shared_with must name a Vocabulary with no shared_with of its own"
            raise ValueError(f"{reason}, got {owner!r}")
        if self.tokens is not None and self.tokens != owner.tokens:
            raise ValueError(f"tokens belong on {self.owner!r}, which shared_with names")
        return bound.replace(owner.learned())

    @property
    def learns(self) -> tuple[str, ...]:
        return ("tokens",)

    @property
    def owner(self) -> str | None:
        return self.shared_with

    def learner(self) -> TokenCounts:
        reader = self._reader(self.delimiter, self.strip, self.dtype)
        return TokenCounts(self.source_column, reader, self.min_count, self.max_size)

    def summary(self) -> str:
        size = len(self.tokens or ())
        return "1 token" if size == 1 else f"{size:,} tokens"

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"tokens": self.tokens.array if isinstance(self.tokens, Tokens) else None}

    def __setstate__(self, options: dict[str, object]) -> None:
        tokens = options["tokens"]
        super().__setstate__(options | {"tokens": Tokens(tokens) if isinstance(tokens, pa.Array) else tokens})


class _Encoder(Encoder[Sparse]):
    def __init__(self, feature: Vocabulary, reader: Reader) -> None:
        super().__init__([feature.source_column], self._ids)
        self.feature = feature
        self.reader = reader
        self.width = feature.output.width
        self.table = Tokens.of("tokens", feature.tokens).table
        self.read = column_reader(feature.source_column, reader, self._look_up)

    def cross_keys(self) -> list[Keys]:
        return [lambda rows: ids_as_keys(cut(self.feature, self._with_defaults(rows)))]

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        offsets, tokens, hashes = rows.read(self.columns[0], self.reader.hashed_tokens)
        unknown = np.count_nonzero(self.table.find(tokens, hashes, INT32) < 0)
        return Survey(as_keys(offsets, hashes), unknown=int(unknown))

    def _ids(self, rows: Rows) -> Sparse:
        x = self._with_defaults(rows)
        if self.feature.default_value == -1:
            x = without_negative(x.offsets, x.indices.copy(), self.width)
        return cut(self.feature, x)

    @shared
    def _with_defaults(self, rows: Rows) -> Sparse:
        """A default of -1 is still there, since TensorFlow's crosses see it."""
        return self.read(rows)

    def _look_up(self, block: Block) -> Sparse:
        offsets, tokens, hashes = self.reader.hashed_tokens(block)
        spread = self.feature.num_oov_buckets
        unknown = self.table.size if spread else self.feature.default_value
        ids = self.table.find(
            tokens, hashes, index_dtype(self.width), -1 if unknown is None else unknown, spread
        )
        if unknown is None:
            return without_negative(offsets, ids, self.width)
        return matrix(offsets, ids, None, self.width)
