"""The row view of a columnar batch."""

import functools
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, repeat

import numpy as np
from numpy.typing import ArrayLike

from sparsefeed.arguments import check_integer
from sparsefeed.errors import BadType
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import readonly
from sparsefeed.sparse.checks import parts
from sparsefeed.sparse.container import Sparse
from sparsefeed.sparse.row_view.lowering import NO_COLUMN, Directory, ExamplesType, ExampleType
from sparsefeed.sparse.values import ONE, is_text, number_type


class Examples:
    """Rows `[start, stop)` of a batch, one `Example` at a time, in Python or in a `numba.njit` function.

    `dense` lists `[n]` or `[n, 1]` arrays; `sparse_float` and `sparse_int` list `Sparse` columns of `n` rows.

    >>> ages, prices = np.array([31.0, 45.0]), sf.Sparse([0, 1, 1], [3], [0.5], (2, 4))
    >>> [(e.index, e.dense(0), e.sparse_float(0, 3)) for e in sf.Examples([ages], [prices])]
    [(0, 31.0, 0.5), (1, 45.0, None)]
    """

    __slots__ = ("_batch", "_rows")

    def __init__(
        self,
        dense: Iterable[ArrayLike] = (),
        sparse_float: Iterable[Sparse] = (),
        sparse_int: Iterable[Sparse] = (),
        start: int = 0,
        stop: int | None = None,
    ) -> None:
        self._batch = batch = _Batch(
            _columns("dense", dense, _dense_column),
            _columns("sparse_float", sparse_float, _float_column),
            _columns("sparse_int", sparse_int, _int_column),
        )
        start = check_integer("start", start, 0, batch.rows)
        stop = batch.rows if stop is None else check_integer("stop", stop, start, batch.rows)
        self._rows = range(start, stop)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator["Example"]:
        return map(Example, repeat(self._batch), self._rows)

    def __repr__(self) -> str:
        return f"Examples(start={self._rows.start}, stop={self._rows.stop})"

    def split(self, k: int) -> list["Examples"]:
        """`k` consecutive ranges, as even as can be, that share this batch.

        >>> [len(block) for block in sf.Examples([np.zeros(5)]).split(2)]
        [3, 2]
        """
        size, larger = divmod(len(self), check_integer("k", k))
        bounds = [self._rows.start + size * block + min(block, larger) for block in range(k + 1)]
        return [self._batch.examples(start, stop) for start, stop in pairwise(bounds)]

    @property
    def _numba_type_(self) -> ExamplesType:
        return self._batch.directory.examples_type

    def _unboxed(self) -> tuple["_Batch", int, int, int]:
        return self._batch, self._batch.directory.address, self._rows.start, self._rows.stop


class Example:
    """One row of `Examples`. `index` is its number in the batch.

    >>> [example.index for example in sf.Examples([np.zeros(5)], start=3)]
    [3, 4]
    """

    __slots__ = ("_batch", "index")

    def __init__(self, batch: "_Batch", index: int) -> None:
        self._batch = batch
        self.index = index

    def dense(self, column: int) -> float:
        """The row's value in a dense column.

        >>> [example.dense(0) for example in sf.Examples([[7, 8]])]
        [7.0, 8.0]
        """
        try:
            return self._batch.dense[column][self.index] * 1.0
        except KeyError:
            raise IndexError(NO_COLUMN["dense"]) from None

    def sparse_float(self, column: int, dimension: int = 0) -> float | None:
        """The row's first value at this index of a sparse column, or `None` if it has none.

        >>> x = sf.Sparse([0, 2], [3, 3], [0.5, 9.0], (1, 4))
        >>> [(e.sparse_float(0, 3), e.sparse_float(0)) for e in sf.Examples(sparse_float=[x])]
        [(0.5, None)]
        """
        try:
            offsets, indices, values = self._batch.floats[column]
        except KeyError:
            raise IndexError(NO_COLUMN["sparse_float"]) from None
        row = self.index
        begin = offsets[row]
        dimensions = indices[begin : offsets[row + 1]].tolist()
        return values[begin + dimensions.index(dimension)] * 1.0 if dimension in dimensions else None

    def sparse_int(self, column: int) -> Array:
        """The row's values in a sparse column, or its ids if there are none, as a read-only view.

        >>> x = sf.Sparse([0, 2, 2], [3, 1], None, (2, 4))
        >>> [example.sparse_int(0).tolist() for example in sf.Examples(sparse_int=[x])]
        [[3, 1], []]
        """
        try:
            offsets, items = self._batch.ints[column]
        except KeyError:
            raise IndexError(NO_COLUMN["sparse_int"]) from None
        row = self.index
        return items[offsets[row] : offsets[row + 1]]

    def __repr__(self) -> str:
        return f"Example(index={self.index})"

    @property
    def _numba_type_(self) -> ExampleType:
        return self._batch.directory.example_type

    def _unboxed(self) -> tuple["_Batch", int, int, int]:
        row = check_integer("index", self.index, 0, self._batch.rows - 1)
        return self._batch, self._batch.directory.address, row, row + 1


class _Batch:
    """The columns that all ranges and examples of a batch share."""

    def __init__(
        self, dense: list[Array], floats: list[tuple[Array, ...]], ints: list[tuple[Array, ...]]
    ) -> None:
        counts = {
            "dense": [len(column) for column in dense],
            "sparse_float": [len(offsets) - 1 for offsets, *_ in floats],
            "sparse_int": [len(offsets) - 1 for offsets, _ in ints],
        }
        sizes = {count for kind in counts.values() for count in kind}
        if len(sizes) != 1:
            raise ValueError(
                f"there must be at least one column, and all with as many rows; got rows {counts}"
            )
        self.rows = sizes.pop()
        self.columns = dense, floats, ints
        # Memory views give Python numbers fastest, and dicts refuse negative column numbers.
        self.dense = {number: column.data for number, column in enumerate(dense)}
        self.floats = {number: [array.data for array in column] for number, column in enumerate(floats)}
        self.ints = {number: (offsets.data, items) for number, (offsets, items) in enumerate(ints)}

    def __reduce__(self) -> tuple[object, ...]:
        return _Batch, self.columns

    @functools.cached_property
    def directory(self) -> Directory:
        # `setdefault`, so that threads that get here together all keep the one whose address they use.
        return vars(self).setdefault("directory", Directory(*self.columns))

    def examples(self, start: int, stop: int) -> Examples:
        examples = object.__new__(Examples)
        examples._batch = self
        examples._rows = range(start, stop)
        return examples

    def example(self, index: int, _stop: int) -> Example:
        return Example(self, index)


def _columns(name: str, columns: Iterable, convert: Callable) -> list:
    if hasattr(columns, "shape") or not np.iterable(columns):
        raise BadType(f"{name} must be a list of columns, such as [column], or list(matrix.T) for a matrix")
    return [convert(f"{name}[{number}]", column) for number, column in enumerate(columns)]


def _real(name: str, array: Array) -> Array:
    """A view of real numbers that Python and Numba can both read in place, or failing that a copy."""
    dtype = number_type(name, array.dtype)
    if dtype.kind == "c":
        raise BadType(f"{name} must hold real numbers, got {dtype}")
    dtype = np.dtype(np.float32) if dtype == np.float16 else np.dtype(dtype.name)
    return readonly(np.require(array, dtype, "A")).view(dtype)


def _dense_column(name: str, column: ArrayLike) -> Array:
    array = np.asarray(column)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must have shape [n] or [n, 1], got {array.shape}")
    if np.ma.is_masked(column):
        raise ValueError(f"{name} has masked cells; fill them, or pass from_dense(column) as sparse_float")
    return _real(name, array[:, 0] if array.ndim == 2 else array)


def _sparse_column(name: str, column: Sparse) -> tuple[Array, Array, Array | None]:
    if not isinstance(column, Sparse):
        raise BadType(f"{name} must be a Sparse, got {type(column).__name__}; from_dense converts others")
    offsets, indices, values, shape = parts(column)
    if len(shape) < 2 or len(offsets) - 1 != shape[0]:
        raise ValueError(f"{name} must have shape [n, width], got {shape}")
    if is_text(values):
        raise BadType(f"{name} holds text; turn it into ids with hash_tokens")
    return _real(name, offsets), _real(name, indices), values


def _float_column(name: str, column: Sparse) -> tuple[Array, Array, Array]:
    offsets, indices, values = _sparse_column(name, column)
    return offsets, indices, np.broadcast_to(ONE, len(indices)) if values is None else _real(name, values)


def _int_column(name: str, column: Sparse) -> tuple[Array, Array]:
    offsets, indices, values = _sparse_column(name, column)
    if values is not None and values.dtype.kind not in "iu":
        raise BadType(f"{name} must hold integers or no values, got {values.dtype}; pass it as sparse_float")
    return offsets, indices if values is None else _real(name, values)
