"""The original operators under their own names, defaults and layouts.

`docs/operators.md` lists where these differ from the originals on purpose.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sparsefeed.arguments import check_choice, check_integer, literal, parsed_type
from sparsefeed.columns.cells.containers import ColumnLike, flat_cells, nested_lists_as_axes
from sparsefeed.columns.dense import from_dense
from sparsefeed.columns.hashing import hash_tokens
from sparsefeed.columns.key_values import parse_kv
from sparsefeed.libsvm import decode as libsvm
from sparsefeed.runtime.compile import Array
from sparsefeed.sparse.container import Sparse, assemble
from sparsefeed.sparse.row_view.examples import Examples

__all__ = [
    "ExamplesIterable",
    "Kv2Tensor",
    "categorical_column_with_array_input",
    "decode_libsvm",
    "to_sparse_input_and_drop_ignore_values",
]


@dataclass(frozen=True)
class ArrayInputColumn:
    """What `categorical_column_with_array_input` returns."""

    name: str
    num_buckets: int
    category_delimiter: str | bytes

    def __call__(self, features: Mapping[str, ColumnLike]) -> Sparse:
        try:
            column = features[self.name]
        except KeyError:
            raise KeyError(f"there is no column {self.name!r} among the features") from None
        cells, shape = flat_cells(nested_lists_as_axes(column))
        if not shape:
            raise ValueError(f"column {self.name!r} has rank 0; put a single cell in a list")
        text = self.category_delimiter
        characters = [text[i : i + 1] for i in range(len(text))]
        return hash_tokens(cells, self.num_buckets, characters or text)


def categorical_column_with_array_input(
    key: str, num_buckets: int, category_delimiter: str | bytes = "|"
) -> ArrayInputColumn:
    """A column of `a|b|c` cells. Called on a mapping of columns, it gives the ids of its own, flattened.

    It splits at each character of the delimiter.

    >>> from sparsefeed import ops
    >>> column = ops.categorical_column_with_array_input("tags", num_buckets=100)
    >>> indices, ids, shape = column({"tags": ["nez|nez", ""]}).to_id_coo()
    >>> indices.tolist(), ids.tolist(), shape.tolist()
    ([[0, 0], [0, 1]], [72, 72], [2, 2])
    """
    literal("category_delimiter", category_delimiter)
    return ArrayInputColumn(key, check_integer("num_buckets", num_buckets), category_delimiter)


def to_sparse_input_and_drop_ignore_values(input_tensor: ColumnLike, ignore_value: object = None) -> Sparse:
    """`from_dense`, under TensorFlow's name.

    >>> from sparsefeed import ops
    >>> ops.to_sparse_input_and_drop_ignore_values([[4, -1], [0, 9]]).values.tolist()
    [4, 0, 9]
    """
    return from_dense(input_tensor, ignore_value)


def decode_libsvm(
    content: ColumnLike,
    num_features: int,
    dtype: DTypeLike | None = None,
    label_dtype: DTypeLike | None = None,
) -> tuple[Sparse, Array]:
    """Features and labels, by default as float32 and int64.

    >>> from sparsefeed import ops
    >>> ops.decode_libsvm(["1 0:0.5", "-1 2:3"], 4, "float64", "int32")[1]
    array([ 1, -1], dtype=int32)
    """
    dtype = "float32" if dtype is None else dtype
    label_dtype = "int64" if label_dtype is None else label_dtype
    return libsvm.decode_libsvm(content, num_features, dtype=dtype, label_dtype=label_dtype)


@dataclass(frozen=True)
class Kv2Tensor:
    """BigDL's layer: `kv_delimiter` stands between pairs, and `item_delimiter` between a key and its value.

    `[n, 1]` cells give `[n, fea_len]`: a `Sparse` if `trans_type` is 1, and if it is 0 an array in which
    the first of repeated keys counts.

    >>> from sparsefeed import ops
    >>> ops.Kv2Tensor()([["0:1.5,2:2,0:9"], ["1:3"]], 3).tolist()
    [[1.5, 0.0, 2.0], [0.0, 3.0, 0.0]]
    """

    kv_delimiter: str | bytes = ","
    item_delimiter: str | bytes = ":"
    trans_type: int = 0
    dtype: DTypeLike = "float32"

    def __post_init__(self) -> None:
        check_choice("trans_type", self.trans_type, (0, 1))
        check_choice("dtype", parsed_type("dtype", self.dtype).name, ("float32", "float64"))

    def __call__(self, column: ColumnLike, fea_len: int) -> Sparse | Array:
        width = check_integer("fea_len", fea_len)
        cells = nested_lists_as_axes(column)
        x = parse_kv(cells, width, self.kv_delimiter, self.item_delimiter, dtype=self.dtype)
        if x.shape[1:-1] == (1,):
            x = assemble(x.offsets, x.indices, x.values, (len(x), width))
        return x if self.trans_type else x.to_dense(duplicates="first")


def ExamplesIterable(
    dense_float_columns: Sequence[ColumnLike],
    sparse_float_columns: Sequence[ColumnLike],
    sparse_int_columns: Sequence[ColumnLike],
    example_start: int,
    example_end: int,
) -> Examples:
    """`Examples`, whose sparse columns may also be triples `(indices, values, dense_shape)`.

    >>> from sparsefeed import ops
    >>> ids = [[1, 0], [1, 1]], [7, 9], [2, 2]
    >>> [example.sparse_int(0).tolist() for example in ops.ExamplesIterable([], [], [ids], 0, 2)]
    [[], [7, 9]]
    """
    floats = [_as_sparse(column, np.float32) for column in sparse_float_columns]
    integers = [_as_sparse(column, np.int64) for column in sparse_int_columns]
    return Examples(dense_float_columns, floats, integers, example_start, example_end)


def _as_sparse(column: ColumnLike, dtype: type) -> Sparse:
    if not isinstance(column, tuple | list):
        return column
    indices, values, dense_shape = column
    return Sparse.from_coo(indices, values if len(values) else np.empty(0, dtype), dense_shape)
