"""Combinations of other features."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from sparsefeed.arguments import check_choice, check_flag, check_integer, check_list, check_text
from sparsefeed.columns.cells.faults import refusal
from sparsefeed.columns.crossing import MAX_ENTRIES, Product, check_hash_key
from sparsefeed.errors import INT64_MAX, ParseError
from sparsefeed.remedies import option
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.encoder import Encoder, Encoders, Keys, Survey, column_reader, cut
from sparsefeed.spec.engine.field_reader import FieldReader
from sparsefeed.spec.engine.rows import Rows, WrongType
from sparsefeed.spec.kinds.feature import TOKEN_TYPES, Feature, ListFeature, Resolve, check_if_empty
from sparsefeed.spec.kinds.hashed import Hashed
from sparsefeed.spec.outputs import Ids

_CUT_THEM = "give the crossed features a " + option("max_length")


@dataclass(frozen=True)
class Column:
    """A table's column as an input of `Crossed`: its cells as `"text"`, or as `"int64"` integers.

    A missing cell leaves the row's cross empty. With `keep_missing` it is crossed as `""` or -1, as
    TensorFlow does with dense inputs. `if_empty` and `keep_padding` are as for `Hashed`.

    >>> pair = sf.Crossed([sf.Column("user", "int64"), sf.Column("city")], num_buckets=100)
    >>> sf.Spec({"pair": pair}).transform([{"user": 7, "city": "oslo"}])["pair"].nnz
    1
    """

    __module__ = "sparsefeed"

    name: str
    dtype: str | None = None
    keep_missing: bool = False
    if_empty: Sequence[str] | None = None
    keep_padding: bool = False

    def __post_init__(self) -> None:
        check_text("name", self.name)
        check_choice("dtype", self.dtype, (None, *TOKEN_TYPES))
        vars(self)["keep_missing"] = check_flag("keep_missing", self.keep_missing)
        vars(self)["keep_padding"] = check_flag("keep_padding", self.keep_padding)
        if self.if_empty is not None:
            vars(self)["if_empty"] = check_if_empty("if_empty", self.if_empty)
        if self.keep_missing and (self.if_empty or self.keep_padding):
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

    inputs: Sequence[str | Column | Feature]
    num_buckets: int
    hash_key: int | None = None
    max_row_entries: int = 1_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("inputs", check_list)
        self._check("num_buckets", check_integer)
        self._check_if_given("hash_key", lambda _, key: check_hash_key(key))
        self._check("max_row_entries", check_integer, 1, MAX_ENTRIES)
        if len(self.inputs) < 2 or not all(isinstance(one, str | Column | Feature) for one in self.inputs):
            raise ValueError(f"inputs must be two or more features' names or Columns, got {self.inputs!r}")
        if self.column is not None:
            raise ValueError("a cross reads no column of its own; put Column(name) among its inputs")
        if self.missing and not any(isinstance(one, Column) for one in self.inputs):
            raise ValueError("missing applies to the Columns among inputs; give it to the crossed features")

    @property
    def output(self) -> Ids:
        return Ids(self.num_buckets, self.max_length, self.keep, is_cross=True)

    def bind(self, name: str, resolve: Resolve) -> Self:
        for one in self.inputs:
            if isinstance(one, Column):
                continue
            feature = resolve(one) if isinstance(one, str) else _bound_input(one, resolve)
            if type(feature.output) is not Ids and not isinstance(feature, Hashed):  # tokens have no sign
                what = type(feature).__name__
                raise ValueError(f"a {what} has no ids to cross; cross a Bucketized or Hashed instead")
        return self

    def gives_lists(self, resolve: Resolve) -> bool:
        if self.max_length is not None:
            return self.max_length > 1
        inputs = [resolve(one) if isinstance(one, str) else one for one in self.inputs]
        return any(isinstance(one, Feature) and one.gives_lists(resolve) for one in inputs)

    def inner(self, resolve: Resolve) -> list[Feature]:
        own = [_bound_input(one, resolve) for one in self.inputs if isinstance(one, Feature)]
        return own + [deeper for one in own for deeper in one.inner(resolve)]

    def encoder(self, others: Encoders) -> Encoder[Sparse]:
        inputs = []
        for one in self.inputs:
            if isinstance(one, str):
                inputs.append(others[one])
            elif isinstance(one, Column):
                inputs.append(_column_encoder(one, self.missing))
            else:
                inputs.append(_bound_input(one, others.features.__getitem__).check_fitted().encoder(others))
        return _Encoder(self, inputs)


def _bound_input(feature: Feature, resolve: Resolve) -> Feature:
    if feature.column is None and not isinstance(feature, Crossed):
        raise ValueError(f"{feature!r} has no name, so it needs a column")
    if not feature.is_fitted and feature.owner is None:
        raise ValueError(
            f"a {type(feature).__name__} is learned only under a name of its own; cross that name"
        )
    return feature.bind("", resolve)


@dataclass(frozen=True)
class _Input:
    """`Keys` that tell the rows which columns they read."""

    columns: tuple[str, ...]
    keys: Keys

    def __call__(self, rows: Rows) -> Sparse:
        return rows.keys(self.columns, self.keys)


class _Encoder(Encoder[Sparse]):
    def __init__(self, feature: Crossed, inputs: list[Encoder[Sparse]]) -> None:
        columns = [column for one in inputs for column in one.columns]
        super().__init__(columns, functools.partial(self._ids, feature.num_buckets))
        self.feature = feature
        self.hash_key = check_hash_key(feature.hash_key)
        self.keys: list[Keys] = [
            _Input(tuple(one.columns), keys) for one in inputs for keys in one.cross_keys()
        ]
        self.counted: list[Keys] = [
            _Input(tuple(one.columns), keys) for one in inputs for keys in one.counted_keys()
        ]
        self.unstripped = [column for one in inputs for column in one.unstripped]
        self.ids = [column for one in inputs for column in one.ids]
        self.lists = [column for one in inputs for column in one.lists]

    def cross_keys(self) -> list[Keys]:
        return self.keys

    def counted_keys(self) -> list[Keys]:
        return self.counted

    def survey(self, rows: Rows, computed: Sparse) -> Survey:
        return Survey(self._ids(INT64_MAX, rows), computed.indices)

    def _ids(self, width: int, rows: Rows) -> Sparse:
        product = Product.of([keys(rows) for keys in self.keys])
        counted = product if self.counted == self.keys else Product.of([keys(rows) for keys in self.counted])
        limit = self.feature.max_row_entries
        if counted.largest > limit:
            bad = (counted.sizes > limit).nonzero()[0]
            reason = f"the cross of {', '.join(map(repr, self.columns))} has {counted.describe(bad[0])}, "
            reason += f"over the limit of {limit:,}; give inputs a " + option("max_length")
            reason += ", or raise " + option("max_row_entries")
            raise refusal(reason, None, bad)
        try:
            product.check(MAX_ENTRIES, _CUT_THEM)
        except ParseError as error:
            raise WrongType(error.reason, row=error.row) from None
        return cut(self.feature, product.ids(self.hash_key, width, 1), rows, self.columns, counted.sizes)


def _column_encoder(column: Column, missing: Sequence[str]) -> Encoder[Sparse]:
    """Its ids are the keys of the cells."""
    dtype = column.dtype or "text"
    reader = FieldReader(missing, None, dtype == "int64", "text", column.if_empty, column.keep_padding)

    def with_missing(rows: Rows) -> Sparse:
        return rows.read(column.name, reader.keys_with_missing, rows.decimal, dtype)

    present = column_reader(column.name, reader, functools.partial(reader.keys, dtype=dtype))
    compute = with_missing if column.keep_missing else present
    encoder = Encoder([column.name], compute, reader.strip, column.dtype is None)
    encoder.lists = encoder.columns if reader.minds_lists else ()
    return encoder
