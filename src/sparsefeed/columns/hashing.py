"""Tags to hashed ids."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from sparsefeed.arguments import check_choice, check_integer, literal
from sparsefeed.columns.cells.blocks import map_blocks
from sparsefeed.columns.cells.containers import ColumnLike, flat_cells
from sparsefeed.columns.cells.dictionaries import by_dictionary
from sparsefeed.columns.cells.nesting import within
from sparsefeed.columns.cells.text import Block, cell_spans, item_spans, short_text
from sparsefeed.columns.id_columns import cell_ids
from sparsefeed.errors import BadType
from sparsefeed.kernels.fused.request import short_ids
from sparsefeed.kernels.fused.token_runs import hashed_ids
from sparsefeed.kernels.hashing.buckets import buckets, fingerprints
from sparsefeed.kernels.hashing.murmur import sklearn_buckets, spark_buckets
from sparsefeed.kernels.hashing.siphash import salted_hashes
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.kernels.text.tokenizer import Delimiters, delimiters, mark, split
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32_MAX
from sparsefeed.runtime.pile import Pile
from sparsefeed.sparse.builder import build, matrix
from sparsefeed.sparse.container import Sparse, assemble, signed

Delimiter = str | bytes | Sequence[str | bytes] | None
ReadItems = Callable[[Block], tuple[Array | None, Spans]]

DEFAULT_HASH = "tensorflow"
HASHES = (DEFAULT_HASH, "sklearn", "sklearn_unsigned", "spark")


class Hasher(NamedTuple):
    """The way from tokens to buckets."""

    num_buckets: int
    hash: str = DEFAULT_HASH
    salt: tuple[int, int] | None = None

    @classmethod
    def of(cls, num_buckets: int, hash: str, salt: Sequence[int] | None = None) -> Self:
        check_choice("hash", hash, HASHES)
        if hash != DEFAULT_HASH and salt is not None:
            raise ValueError(option("hash", hash) + " takes no " + option("salt") + "; leave out one of them")
        if hash != DEFAULT_HASH and num_buckets > INT32_MAX:
            raise ValueError(option("hash", hash) + f" fills at most {INT32_MAX:,} buckets; use fewer")
        return cls(num_buckets, hash, check_salt(salt))

    @property
    def is_plain(self) -> bool:
        """Whether an id is a fingerprint's remainder, as the fused kernels make it."""
        return self.hash == DEFAULT_HASH and self.salt is None

    @property
    def is_signed(self) -> bool:
        return self.hash == "sklearn"

    def ids(self, tokens: Spans) -> tuple[Array, Array | None]:
        """Each token's bucket, and its sign if the hash gives one."""
        if self.hash == DEFAULT_HASH:
            hashes = fingerprints(tokens) if self.salt is None else salted_hashes(tokens, self.salt)
            return buckets(hashes, self.num_buckets), None
        if self.hash == "spark":
            return spark_buckets(tokens, self.num_buckets), None
        ids, signs = sklearn_buckets(tokens, self.num_buckets)
        return ids, signs if self.is_signed else None

    def rows(self, offsets: Array, tokens: Spans) -> Sparse:
        return matrix(offsets, *self.ids(tokens), self.num_buckets)


def hash_tokens(
    column: ColumnLike,
    num_buckets: int,
    delimiter: Delimiter = "|",
    *,
    strip: bool = False,
    salt: Sequence[int] | None = None,
    hash: str = DEFAULT_HASH,
    threads: int | None = None,
) -> Sparse:
    """Split each cell, and give each token the id that `tf.strings.to_hash_bucket_fast` gives it.

    `delimiter` is a literal of any length, or a list of them; `""` splits into bytes and `None` not at
    all. Empty tokens are skipped, and `strip` trims ASCII white space. A cell may be a list, and integers
    count as their decimal text. `salt=(k0, k1)` gives the ids of `to_hash_bucket_strong` with that key.

    `hash="sklearn"` gives the ids of `FeatureHasher`, with its signs as values, and `"sklearn_unsigned"` the
    ids alone. `"spark"` gives those of `HashingTF`.

    >>> tags = sf.hash_tokens(["drama|comedy", "", "noir"], num_buckets=1000)
    >>> tags.shape, tags.offsets.tolist()
    ((3, 1000), [0, 2, 2, 3])
    """
    num_buckets = check_integer("num_buckets", num_buckets)
    at = as_delimiters(delimiter)
    hasher = Hasher.of(num_buckets, hash, salt)
    is_plain = hasher.is_plain and not strip
    if threads is not None:
        check_integer("threads", threads)
    if is_plain and (x := _request_ids(column, at, num_buckets)) is not None:
        return x

    def hash_block(block: Block) -> Sparse:
        if is_plain:
            return plain_ids(block, at, num_buckets)
        return hasher.rows(*tokenize(block, at, strip))

    cells, shape = flat_cells(column)
    if is_plain and not at and (x := cell_ids(cells, num_buckets, threads)) is not None:
        return build([(x, 1)], shape)
    return signed(build(map_blocks(by_dictionary(hash_block), cells, threads), shape), hasher.is_signed)


def plain_ids(
    block: Block, at: Delimiters | None, num_buckets: int, read_items: ReadItems = item_spans
) -> Sparse:
    """The ids of tokens that need no trimming or salt, by the quickest way that takes this block."""
    if (x := _request_ids(block, at, num_buckets)) is not None:
        return x
    if not at and (x := cell_ids(block, num_buckets)) is not None:
        return x
    lists, items = read_items(block)
    if at is None:
        return Hasher(num_buckets).rows(*split_items(lists, items, None))
    offsets, marked = mark(items, at)
    return matrix(within(lists, offsets), hashed_ids(marked, num_buckets), None, num_buckets)


def _request_ids(block: Block, at: Delimiters | None, num_buckets: int) -> Sparse | None:
    """All stages in one call, for the few cells of a request. Else `None`."""
    at = at or delimiters()
    if at.every_byte or len(at.long) or num_buckets > INT32_MAX:
        return None
    data = short_text(block)
    found = data and short_ids(data, len(block), at.ranges, num_buckets)
    if not found:
        return None
    offsets, ids = found
    return assemble(offsets, ids, None, (len(block), num_buckets))


def fingerprint64(column: ColumnLike, *, threads: int | None = None) -> Array:
    """FarmHash's Fingerprint64 of each whole cell, as uint64 in the column's shape. Missing counts as `""`.

    >>> sf.fingerprint64([""]).tolist()
    [11160318154034397263]
    """
    cells, shape = flat_cells(column)
    blocks = map_blocks(lambda block: fingerprints(cell_spans(block, "fingerprint64")), cells, threads)
    pile = Pile()
    for hashes, share in blocks:
        pile.add(hashes, share)
    return pile.finish().reshape(shape)


def check_salt(salt: Sequence[int] | None) -> tuple[int, int] | None:
    """SipHash's key as two signed integers, as TensorFlow takes it."""
    if salt is None:
        return None
    if not isinstance(salt, list | tuple | np.ndarray) or len(salt) != 2:
        raise BadType(option("salt") + f" must be two integers (k0, k1), got {salt!r}")
    return check_integer("salt", salt[0], -(2**63)), check_integer("salt", salt[1], -(2**63))


def as_delimiters(delimiter: Delimiter) -> Delimiters | None:
    if delimiter is None:
        return None
    if type(delimiter) is str:
        return delimiters(delimiter.encode())
    several = delimiter if isinstance(delimiter, list | tuple | set | frozenset) else [delimiter]
    return delimiters(*[literal("delimiter", one) for one in several])


def tokenize(block: Block, at: Delimiters | None, strip: bool = False) -> tuple[Array, Spans]:
    """The tokens of a block, less empty ones, and the offsets of each row's."""
    return split_items(*item_spans(block), at, strip)


def split_items(
    offsets: Array | None, tokens: Spans, at: Delimiters | None, strip: bool = False
) -> tuple[Array, Spans]:
    """As `tokenize`, from what `item_spans` gives."""
    if at is not None:
        inner, tokens = split(tokens, at)
        offsets = within(offsets, inner)
    if strip or at is None:
        inner, tokens = (tokens.trimmed() if strip else tokens).without_empty()
        offsets = within(offsets, inner)
    assert offsets is not None
    return offsets, tokens
