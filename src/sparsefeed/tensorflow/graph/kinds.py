"""Each kind's result in a graph: ids as `Cells`, numbers as `[rows, k]`, and the others as `Weighted`."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from sparsefeed.columns.crossing import check_hash_key
from sparsefeed.kernels.numbers.rescaling import ROOT_OF_HALF, log1p_series
from sparsefeed.spec.engine.cell_reader import PADDING
from sparsefeed.spec.engine.field_reader import FieldReader
from sparsefeed.spec.engine.markers import Markers
from sparsefeed.spec.kinds import (
    Bucketized,
    Column,
    Crossed,
    Hashed,
    Identity,
    KeyValue,
    Numeric,
    Sequence,
    Time,
    Vocabulary,
)
from sparsefeed.spec.kinds.bucketized import thresholds
from sparsefeed.spec.kinds.feature import Feature, IdFeature, ListFeature
from sparsefeed.tensorflow.graph import reading, times
from sparsefeed.tensorflow.graph.cells import Cells

_SEVERAL = "the cell lists several items, but must be one value"


class Weighted(NamedTuple):
    items: Cells
    weights: tf.Tensor


class Graph:
    """The features of one call. `tables` gives the positions of tokens, by the `id` of the tokens."""

    def __init__(
        self,
        features: Mapping[str, Feature],
        columns: Mapping[str, Cells],
        tables: Mapping[int, tf.lookup.StaticHashTable],
    ) -> None:
        self.features = features
        self.columns = columns
        self.tables = tables
        self._keys_of: dict[
            int, tuple[Feature, Cells]
        ] = {}  # holds each feature, so that its `id` stays its own

    def result(self, feature: Feature) -> Cells | Weighted | tf.Tensor:
        if isinstance(feature, Crossed):
            return self._crossed(feature)
        if isinstance(feature, Sequence):
            return self._sequence(feature)
        cells = self.columns[feature.source_column]
        if isinstance(feature, KeyValue):
            return _pairs(feature, cells)
        if isinstance(feature, Numeric):
            numbers = _numbers(feature, cells)
            is_bad = ~tf.reduce_all(tf.math.is_finite(numbers), 1)
            cells.refuse_rows(is_bad, "the number is infinite, or is missing and has no fill_missing")
            return numbers
        return _cut(feature, _ids(feature, self._keys(feature)))

    def _keys(self, feature: Feature) -> Cells:
        """A feature and its crosses read the column once."""
        if id(feature) not in self._keys_of:
            self._keys_of[id(feature)] = feature, self._read(feature, self.columns[feature.source_column])
        return self._keys_of[id(feature)][1]

    def _read(self, feature: Feature, cells: Cells) -> Cells:
        """What a cross takes, uncut: the tokens of a `Hashed`, and else ids, with -1 for an unknown token."""
        if isinstance(feature, Hashed):
            return reading.tokens(cells, _reader(feature, feature.strip, feature.dtype), feature.delimiter)
        if isinstance(feature, Vocabulary):
            return _looked_up(feature, cells, self.tables[id(feature.tokens)] if feature.tokens else None)
        if isinstance(feature, Identity):
            return _identity(feature, cells)
        if isinstance(feature, Bucketized):
            return _buckets(feature, cells)
        assert isinstance(feature, Time)
        return times.time_ids(feature, cells)

    def _items(self, feature: Sequence) -> Cells:
        cells = self.columns[feature.source_column]
        return replace(reading.items(cells, feature.core.missing, feature.delimiter), are_lists=True)

    def _sequence(self, feature: Sequence) -> Weighted:
        items, core = self._items(feature), feature.core
        if feature.aligned_with is not None:
            partner = self.features[feature.aligned_with]
            assert isinstance(partner, Sequence)
            differs = items.lengths() != self._items(partner).lengths()
            items.refuse_rows(differs, f"the list has another length than {feature.aligned_with!r}")
        if isinstance(core, Numeric):
            values = _numbers(core, items.as_rows())[:, 0]
            present = ~tf.math.is_nan(values)
            values = tf.where(present, values, 0.0)
        else:
            ids = _ids(core, self._read(core, items.as_rows()))
            values = ids.single("an item of the sequence has several values").grid(1, -1)[:, 0]
            values, present = tf.maximum(values, 0), values >= 0
        return _cut_weighted(feature, items.having(values), tf.cast(present, tf.float32))

    def _crossed(self, feature: Crossed) -> Cells:
        inputs, counted = zip(*self._cross_inputs(feature), strict=True)
        sizes = functools.reduce(tf.multiply, [tf.cast(one.lengths(), tf.float64) for one in counted])
        too_long = sizes > feature.max_row_entries
        if any(one.are_lists for one in counted):
            reason = f"its cross has over max_row_entries={feature.max_row_entries:,} combinations"
            inputs[0].refuse_rows(too_long, reason)
        first = inputs[0].where(~tf.gather(too_long, inputs[0].rows))  # such a row is never made
        lists = [one.ragged() for one in (first, *inputs[1:])]
        ids = tf.ragged.cross_hashed(lists, feature.num_buckets, check_hash_key(feature.hash_key))
        return _cut(feature, Cells.of(first.column, ids))

    def _cross_inputs(self, feature: Crossed) -> Iterator[tuple[Cells, Cells]]:
        """The keys of each input, and those that count towards the limit."""
        for one in feature.inputs:
            if isinstance(one, Column):
                keys = _column_keys(one, feature, self.columns[one.name])
                yield keys, keys
                continue
            one = self.features[one] if isinstance(one, str) else one.bind("", self.features.__getitem__)
            if isinstance(one, Crossed):
                yield from self._cross_inputs(one)
                continue
            keys = _cut(one, self._keys(one))
            drops = isinstance(one, Vocabulary) and one.unknown_id < 0 and one.lookup.default is None
            yield _cut(one, _ids(one, self._keys(one))) if drops else keys, keys


def _reader(feature: IdFeature, strip: bool, dtype: str | None = None) -> FieldReader:
    return FieldReader(feature.missing, None, strip, dtype, feature.if_empty, feature.keep_padding)


def _cut(feature: Feature, cells: Cells) -> Cells:
    return (
        cells.cut(feature.max_length, feature.keep) if isinstance(feature, ListFeature | Sequence) else cells
    )


def _cut_weighted(feature: Sequence | KeyValue, items: Cells, weights: tf.Tensor) -> Weighted:
    kept = _cut(feature, items.having(tf.range(tf.size(weights)))).values
    result = Weighted(items.take(kept), tf.gather(weights, kept))
    numbers = result.weights if isinstance(feature, KeyValue) else result.items.values
    if numbers.dtype.is_floating:
        # Not a negated `<=`, which the optimiser would turn into a `>` that lets NaN pass.
        is_bad = tf.math.is_nan(numbers) | (abs(numbers) > tf.float32.max)
        result.items.having(numbers).refuse(is_bad, "the number is not finite in float32")
    return result


def _ids(feature: Feature, keys: Cells) -> Cells:
    if isinstance(feature, Hashed):
        count = feature.hasher.num_buckets
        if feature.salt is None:
            return keys.having(feature.reserved + tf.strings.to_hash_bucket_fast(keys.values, count))
        return keys.having(
            feature.reserved + tf.strings.to_hash_bucket_strong(keys.values, count, feature.salt)
        )
    return (
        keys.where(keys.values >= 0) if isinstance(feature, Vocabulary) and feature.unknown_id < 0 else keys
    )


def _looked_up(feature: Vocabulary, cells: Cells, table: tf.lookup.StaticHashTable | None) -> Cells:
    lookup = feature.lookup
    tokens = reading.tokens(cells, _reader(feature, lookup.strip, lookup.dtype), feature.delimiter)
    positions = -tf.ones_like(tokens.rows) if table is None else table.lookup(tokens.values)
    if lookup.oov == "error":
        tokens.refuse(positions < 0, "the token is not in the vocabulary")
    unknown = tf.constant(feature.unknown_id, tf.int64)
    if lookup.buckets > 1:
        unknown += tf.strings.to_hash_bucket_fast(tokens.values, lookup.buckets)
    first, fitted, later = feature.token_ids.shifts
    known = tf.where(positions < fitted, positions + first, positions + later)
    return tokens.having(tf.where(positions < 0, unknown, known))


def _identity(feature: Identity, cells: Cells) -> Cells:
    ids = reading.integers(cells, _reader(feature, strip=True), feature.delimiter)
    ids = ids if feature.keep_padding else ids.where(ids.values != PADDING)
    is_outside = (ids.values < 0) | (ids.values >= feature.num_buckets)
    if feature.default_value is None:
        ids.refuse(is_outside, f"the id is not from 0 to {feature.num_buckets - 1}")
    return ids.having(tf.where(is_outside, tf.constant(feature.default_value or 0, tf.int64), ids.values))


def _column_keys(column: Column, cross: Crossed, cells: Cells) -> Cells:
    are_integers = column.dtype == "int64"
    reader = FieldReader(cross.missing, None, are_integers, "text", column.if_empty, column.keep_padding)
    read = reading.integers if are_integers else reading.tokens
    if not column.keep_missing:
        return read(cells, reader)
    found = read(cells.as_rows(), reader).grid(1, PADDING if are_integers else "")
    keys = cells.having(found[:, 0])
    return keys if cells.nulls is None else keys.filled(cells.nulls, [PADDING if are_integers else ""])


def _numbers(feature: Numeric, cells: Cells) -> tf.Tensor:
    """The steps of `rescale`."""
    length = feature.length or 1
    if feature.length is None:
        cells = cells.single(_SEVERAL)
    else:
        cells = reading.items(cells, feature.missing, feature.delimiter)
        cells.refuse_rows((cells.lengths() != 0) & (cells.lengths() != length), f"the length is not {length}")
    dtype = tf.float64 if feature.learns else tf.float32
    x = tf.cast(reading.floats(cells, feature.missing, dtype).grid(length, math.nan), tf.float64)
    fill, _, late_fill, origin, factor = np.array(feature.steps().T, np.float64)
    x = tf.where(tf.math.is_nan(x), fill, x)
    if feature.transform:
        x = tf.where(x < math.inf, _log1p(tf.where(x > 0, x, tf.zeros_like(x))), x)
    if feature.learns:
        x = (tf.where(tf.math.is_nan(x), late_fill, x) - origin) * factor
    return tf.cast(x, tf.float32)


def _log1p(x: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own differs in the last bit, which shows once a mean is subtracted."""
    k = tf.bitwise.right_shift(tf.bitcast(x + 1, tf.int64) - ROOT_OF_HALF, 52)
    scale = tf.bitcast(tf.bitwise.left_shift(1025 - k, 52), tf.float64)  # 4 / 2**k
    return log1p_series.py_func(x, tf.cast(k, tf.float64), scale)  # type: ignore[attr-defined]


def _buckets(feature: Bucketized, cells: Cells) -> Cells:
    assert feature.boundaries is not None
    if cells.are_lists:
        cells.refuse_rows(cells.lengths() > feature.length, f"the length is over {feature.length}")
    x = reading.floats(cells, feature.missing, tf.float64).grid(feature.length, math.nan)
    if feature.fill_missing is not None:
        x = tf.where(tf.math.is_nan(x), tf.constant(feature.fill_missing, tf.float64), x)
    at = tf.where(~tf.math.is_nan(x))
    limits = thresholds(feature.boundaries, feature.dtype)
    ids = tf.searchsorted(limits, tf.gather_nd(x, at), "right", tf.int64) + at[:, 1] * (len(limits) + 1)
    return replace(cells, values=ids, rows=at[:, 0], are_lists=feature.length > 1)


def _pairs(feature: KeyValue, cells: Cells) -> Weighted:
    """As `PairReader`, for text."""
    markers = Markers(feature.missing, strip=True)
    pairs = reading.split_tokens(cells, feature.pair_delimiter, True, markers)
    within = feature.key_value_delimiter
    before = r"\C*" if feature.keys == "hash" else r"\C*?"  # a key that is text may hold the delimiter
    keys = tf.strings.regex_replace(pairs.values, rf"^({before}){reading.escaped(within)}\C*", r"\1", False)
    start = tf.strings.length(keys) + len(within.encode())
    size = tf.maximum(tf.strings.length(pairs.values) - start, 0)
    keys, texts = (
        tf.strings.strip(keys),
        tf.strings.strip(tf.strings.substr(pairs.values + within, start, size)),
    )
    if feature.keys == "hash":
        ids, has_key = tf.strings.to_hash_bucket_fast(keys, feature.num_features), keys != ""
    else:
        ids, has_key = reading.parse_integers(keys)
        has_key &= (ids >= feature.index_base) & (ids - feature.index_base < feature.num_features)
        ids -= feature.index_base
    values, has_value = reading.parse_floats(texts, tf.as_dtype(feature.dtype))
    is_marker = ~has_value & reading.listed_numbers(pairs.values, markers)
    is_missing = is_marker | reading.listed_numbers(texts, markers)
    pairs.refuse(~(is_marker | (has_key & (has_value | is_missing))), "the pair has a bad key or value")
    return _cut_weighted(feature, pairs.having(ids).where(~is_missing), tf.boolean_mask(values, ~is_missing))
