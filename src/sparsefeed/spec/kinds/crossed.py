"""Combinations of other features."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sparsefeed.arguments import check_flag, check_integer, check_list, check_text
from sparsefeed.arrow.buffers import is_list, validity
from sparsefeed.columns.cells.containers import is_missing
from sparsefeed.columns.cells.faults import refusal
from sparsefeed.columns.cells.text import Block, item_spans
from sparsefeed.columns.crossing import MAX_ENTRIES, Product, as_keys, check_hash_key
from sparsefeed.errors import INT64_MAX, ParseError
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.field_reader import field_options
from sparsefeed.spec.engine.rows import Rows, WrongType
from sparsefeed.spec.kinds.base import Feature, IdFeature, ListFeature, Resolve, Survey

_EMPTY_FINGERPRINT = 0x9AE16A3B2F90404F - 2**64


@dataclass(frozen=True)
class Column:
    """A table's column as an input of `Crossed`: its cells as `"text"`, or as `"int64"` integers.

    A missing cell leaves the row's cross empty. With `keep_missing` it is crossed as `""` or -1, as
    TensorFlow does with dense inputs. `if_empty` and `keep_padding` are as for `Hashed`.

    >>> pair = sf.Crossed([sf.Column("user", "int64"), sf.Column("city")], num_buckets=100)
    >>> sf.Spec({"pair": pair}).transform([{"user": 7, "city": "oslo"}])["pair"].nnz
    1
    """

    name: str
    dtype: str = "text"
    keep_missing: bool = False
    if_empty: Any = None
    keep_padding: bool = False

    def __post_init__(self) -> None:
        check_text("name", self.name)
        vars(self).update(field_options(self.dtype, self.if_empty, self.keep_padding))
        if check_flag("keep_missing", self.keep_missing) and (self.if_empty or self.keep_padding):
            raise ValueError("keep_missing says what empty cells and items are; leave out the other options")


@dataclass(frozen=True, repr=False)
class Crossed(ListFeature):
    """Each row's combinations of the `inputs`, hashed as by `cross`.

    An input is a feature's name, a `Column`, or a feature that only the cross uses. `Hashed` gives its
    tokens, `Crossed` its inputs, and other kinds their ids. `missing` applies to the `Column`s. A row of
    over `max_row_entries` combinations is an error.

    >>> features = {"city": sf.Hashed(100), "tags": sf.Hashed(100, "|")}
    >>> features["both"] = sf.Crossed(["city", "tags"], num_buckets=1000)
    >>> sf.Spec(features).transform([{"city": "oslo", "tags": "a|b"}])["both"].nnz
    2
    """

    kind = "crossed"

    inputs: Any
    num_buckets: int
    hash_key: int | None = None
    max_row_entries: int = 1_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            inputs=check_list("inputs", self.inputs),
            num_buckets=check_integer("num_buckets", self.num_buckets),
            max_row_entries=check_integer("max_row_entries", self.max_row_entries, 1, MAX_ENTRIES),
            hash_key=None if self.hash_key is None else check_hash_key(self.hash_key),
            _key=check_hash_key(self.hash_key),
        )
        if len(self.inputs) < 2 or not all(isinstance(one, str | Column | Feature) for one in self.inputs):
            raise ValueError(f"inputs must be two or more features' names or Columns, got {self.inputs!r}")
        if self.column is not None:
            raise ValueError("a cross reads no column of its own; put Column(name) among its inputs")
        if self.missing and not any(isinstance(one, Column) for one in self.inputs):
            raise ValueError("missing applies to the Columns among inputs; give it to the crossed features")

    def bind(self, name: str, resolve: Resolve) -> Self:
        def part(one: str | Column | Feature) -> Feature:
            if isinstance(one, str):
                return resolve(one)
            if isinstance(one, Column):
                options = dataclasses.asdict(one)
                return _Raw(column=options.pop("name"), missing=self.missing, **options)
            if one.column is None and not isinstance(one, Crossed):
                raise ValueError(f"{one!r} has no name, so it needs a column")
            if getattr(one, "tokens", ()) is None and one.shared_with is None:
                raise ValueError("a Vocabulary is learned only under a name of its own; cross that name")
            return one.bind(name, resolve)

        bound, parts = dataclasses.replace(self), list(map(part, self.inputs))
        bound._set(_parts=parts, _sources=[source for part in parts for source in part.cross_inputs()])
        return bound

    def columns(self) -> list[str]:
        return [column for part in self._parts for column in part.columns()]

    def prepare(self) -> None:
        for part in self._parts:
            part.prepare()

    @property
    def width(self) -> int:
        return self.num_buckets

    def compute(self, rows: Rows) -> Sparse:
        return self.cut(self._product(rows).ids(self._key, self.num_buckets, 1))

    def cross_inputs(self) -> list[Callable[[Rows], Sparse]]:
        return self._sources

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        return Survey(self.cut(self._product(rows).ids(self._key, INT64_MAX, 1)), computed.indices)

    def _product(self, rows: Rows) -> Product:
        product = Product.of([source(rows) for source in self._sources])
        if product.largest > self.max_row_entries:
            bad = (product.sizes > self.max_row_entries).nonzero()[0]
            reason = (
                f"the cross of {', '.join(map(repr, self.columns()))} has {product.describe(bad[0])}, over "
                f"the limit of {self.max_row_entries:,}; give inputs a max_length, or raise max_row_entries"
            )
            raise refusal(reason, None, bad)
        try:
            product.check(MAX_ENTRIES, "give the crossed features a max_length")
        except ParseError as error:
            raise WrongType(error.reason, row=error.row) from None
        return product


@dataclass(frozen=True, repr=False)
class _Raw(IdFeature):
    """A `Column`, at work."""

    dtype: str
    keep_missing: bool

    def cross_inputs(self) -> list[Callable[[Rows], Sparse]]:
        self._set(_reader=self._new_reader(None, self.dtype == "int64"))
        read = self._with_missing if self.keep_missing else self._by_dictionary(self._keys)
        return [lambda rows: rows.read(self.column, read)]

    def _keys(self, block: Block) -> Sparse:
        if self.dtype == "int64":
            return as_keys(*self._reader.integers(block).with_offsets())
        return self._reader.keys(block)

    def _with_missing(self, block: Block) -> Sparse:
        """One key for each single cell, each item of a list, and each list that is missing."""
        found, filler = self._keys(block), -1 if self.dtype == "int64" else _EMPTY_FINGERPRINT
        if isinstance(block, list) or is_list(block.type):
            offsets, items = item_spans(block)
        else:
            offsets = None
        if offsets is not None:
            found = self._keys(items.to_arrow())
        keys = np.full(len(found), filler)
        keys[found.offsets[1:] > found.offsets[:-1]] = found.indices
        if offsets is None:
            return as_keys(np.arange(len(keys) + 1), keys)
        lost = (offsets[1:] == offsets[:-1]) & _missing_cells(block)
        return as_keys(offsets + np.append(0, np.cumsum(lost)), np.insert(keys, offsets[:-1][lost], filler))


def _missing_cells(block: Block) -> Any:
    if isinstance(block, list):
        return np.fromiter(map(is_missing, block), bool, len(block))
    return ~validity(block)
