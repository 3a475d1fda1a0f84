"""A column in a graph: its values, each with the number of its row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import tensorflow as tf

from sparsefeed.errors import BadType

_SHOWN = 3


@dataclass(frozen=True)
class Cells:
    column: str
    values: tf.Tensor
    rows: tf.Tensor  # in rising order
    count: tf.Tensor  # of rows, those without a value too
    are_lists: bool  # if not, no row has several values
    nulls: tf.Tensor | None = None  # the rows that have no list at all, as opposed to an empty one
    origins: tf.Tensor | None = None  # where items stand in for rows, the table's row of each

    @classmethod
    def of(cls, column: str, x: tf.Tensor | tf.RaggedTensor | tf.SparseTensor) -> Self:
        """`[rows]` is a cell for each row. `[rows, k]`, a ragged and a sparse tensor are lists."""
        if not tf.is_tensor(x):
            raise BadType(f"column {column!r} must be a tensor, got a {type(x).__name__}; use tf.constant")
        if x.shape.rank not in (1, 2) or (isinstance(x, tf.SparseTensor) and x.shape.rank == 1):
            raise ValueError(f"column {column!r} must be [rows], or [rows, items] for lists, got {x.shape}")
        if x.shape.rank == 1:
            count = tf.size(x, tf.int64)
            return cls(column, _widened(column, x), tf.range(count), count, are_lists=False)
        if isinstance(x, tf.SparseTensor):
            x = tf.sparse.reorder(x)
            return cls(column, _widened(column, x.values), x.indices[:, 0], x.dense_shape[0], are_lists=True)
        x = tf.RaggedTensor.from_tensor(x) if isinstance(x, tf.Tensor) else x.with_row_splits_dtype(tf.int64)
        return cls(column, _widened(column, x.values), x.value_rowids(), x.nrows(), are_lists=True)

    @property
    def dtype(self) -> tf.DType:
        return self.values.dtype

    def having(self, values: tf.Tensor) -> Self:
        return replace(self, values=values)

    def take(self, places: tf.Tensor) -> Self:
        return replace(self, values=tf.gather(self.values, places), rows=tf.gather(self.rows, places))

    def where(self, kept: tf.Tensor) -> Self:
        return self.take(tf.reshape(tf.where(kept), [-1]))

    def lengths(self) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(tf.ones_like(self.rows), self.rows, self.count)

    def places(self) -> tf.Tensor:
        """Of each value in its row."""
        if not self.are_lists:
            return tf.zeros_like(self.rows)
        starts = tf.cumsum(self.lengths(), exclusive=True)
        return tf.range(tf.size(self.rows, tf.int64)) - tf.gather(starts, self.rows)

    def cut(self, length: int | None, keep: str) -> Self:
        if length is None or not self.are_lists:
            return self
        if keep == "first":
            return self.where(self.places() < length)
        return self.where(tf.gather(self.lengths(), self.rows) - self.places() <= length)

    def expanded(self, pieces: tf.RaggedTensor) -> Self:
        """With a row of `pieces` in the place of each value."""
        rows = tf.gather(self.rows, pieces.value_rowids())
        return replace(self, values=pieces.values, rows=rows, are_lists=True)

    def filled(self, are_empty: tf.Tensor, items: Sequence[str | int]) -> Self:
        """These rows, which have no values, get the items."""
        empty = tf.reshape(tf.where(are_empty), [-1])
        values = tf.concat([self.values, tf.tile(tf.constant(items, self.dtype), tf.shape(empty))], 0)
        rows = tf.concat([self.rows, tf.repeat(empty, len(items))], 0)
        both = replace(self, values=values, rows=rows, are_lists=self.are_lists or len(items) > 1)
        return both.take(tf.argsort(rows, stable=True))

    def as_rows(self) -> Self:
        """Each value as a row of its own."""
        origins = self.rows if self.origins is None else tf.gather(self.origins, self.rows)
        return replace(self.of(self.column, self.values), origins=origins)

    def single(self, reason: str) -> Self:
        if self.are_lists:
            self.refuse_rows(self.lengths() > 1, reason)
        return replace(self, are_lists=False)

    def grid(self, length: int | tf.Tensor, blank: float | str = 0) -> tf.Tensor:
        """`[rows, length]`, with the first values of each row."""
        shape = tf.stack([self.count, tf.cast(length, tf.int64)])
        grid = self.ragged().to_tensor(tf.constant(blank, self.dtype), shape=shape)
        return tf.ensure_shape(grid, [None, length if isinstance(length, int) else None])

    def ragged(self) -> tf.RaggedTensor:
        return tf.RaggedTensor.from_row_lengths(self.values, self.lengths(), validate=False)

    def refuse(self, bad: tf.Tensor, reason: str) -> None:
        """The call fails if any of the values is `bad`."""
        found = self.where(bad)
        shown = found.values
        if self.dtype == tf.string:  # Python cannot raise a message that is not UTF-8
            shown = tf.strings.unicode_transcode(shown, "UTF-8", "UTF-8")
        self._fail_at(found.rows, reason, "cells:", shown)

    def refuse_rows(self, bad: tf.Tensor, reason: str) -> None:
        self._fail_at(tf.reshape(tf.where(bad), [-1]), reason)

    def _fail_at(self, rows: tf.Tensor, reason: str, *details: object) -> None:
        """A `tf.function` runs each assertion, though no result depends on it."""
        rows = rows if self.origins is None else tf.gather(self.origins, rows)
        data = [f"column {self.column!r}: {reason}; rows:", rows, *details]
        tf.raw_ops.Assert(condition=tf.size(rows) == 0, data=data, summarize=_SHOWN)


def _widened(column: str, values: tf.Tensor) -> tf.Tensor:
    if values.dtype in (tf.string, tf.bool, tf.float32, tf.float64):
        return values
    if not values.dtype.is_integer or values.dtype == tf.uint64:
        raise BadType(f"column {column!r} is {values.dtype.name}; cast it to int64, float32 or float64")
    return tf.cast(values, tf.int64)
