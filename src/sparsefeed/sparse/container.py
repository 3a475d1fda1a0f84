"""The container that every operation returns."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike

from sparsefeed.arguments import check_integer
from sparsefeed.errors import BadType, ParseError
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT64, index_dtype
from sparsefeed.runtime.row_blocks import copied, ones
from sparsefeed.sparse import exports, imports, indexing
from sparsefeed.sparse.canonical_form import canonical_parts
from sparsefeed.sparse.checks import MAX_BYTES, check_ids, checked, converted, fitted, parts, row_of
from sparsefeed.sparse.values import Values, is_text, number_type

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class Sparse:
    """A sparse tensor, in which row `r` owns the entries `offsets[r]:offsets[r + 1]`.

    `shape[-1]` is the width, and the axes before it are flattened into rows. Entries keep their order,
    duplicates and zeros. `values` holds numbers, text as an Arrow array, or is `None` for all ones.
    Arrays that already have the right type are shared, not copied.

    >>> x = sf.Sparse(offsets=[0, 2, 2, 3], indices=[3, 1, 0], values=[0.5, 2.0, 1.0], shape=(3, 4))
    >>> x
    Sparse(shape=(3, 4), nnz=3, values=float64)
    >>> x[[2, 0]].to_dense().tolist()
    [[1.0, 0.0, 0.0, 0.0], [0.0, 2.0, 0.0, 0.5]]
    """

    __module__ = "sparsefeed"  # pickles name this, which will not move
    __slots__ = ("indices", "offsets", "shape", "values")
    offsets: Array
    indices: Array
    values: Values
    shape: tuple[int, ...]

    def __init__(self, offsets: ArrayLike, indices: ArrayLike, values: Values, shape: Iterable[int]) -> None:
        self.offsets, self.indices, self.values, self.shape = converted(offsets, indices, values, shape)

    @staticmethod
    def from_coo(indices: ArrayLike, values: Values, dense_shape: Iterable[int]) -> "Sparse":
        """From coordinates `[nnz, rank]`. Rows may come in any order; the order within a row is kept.

        >>> sf.Sparse.from_coo([[1, 2], [0, 3], [1, 0]], [7, 8, 9], (2, 4)).values.tolist()
        [8, 7, 9]
        """
        return assemble(*imports.from_coo(indices, values, dense_shape))

    @staticmethod
    def from_scipy(matrix: object) -> "Sparse":
        """From a SciPy matrix or array of any format, with its duplicates and stored zeros.

        >>> from scipy.sparse import eye
        >>> sf.Sparse.from_scipy(eye(2)).indices.tolist()
        [0, 1]
        """
        return assemble(*imports.from_scipy(matrix))

    @property
    def nnz(self) -> int:
        """The number of entries.

        >>> sf.Sparse([0, 2], [1, 1], None, (1, 4)).nnz
        2
        """
        return len(self.indices)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: indexing.Key) -> "Sparse":
        return signed(assemble(*indexing.select(parts(self), key)), isinstance(self, Signed))

    def __repr__(self) -> str:
        kind = self.values.type if is_text(self.values) else getattr(self.values, "dtype", None)
        return f"Sparse(shape={self.shape}, nnz={self.nnz}, values={kind})"

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.offsets, self.indices, self.values, self.shape)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise BadType("a Sparse is not a NumPy array; convert it with to_dense() or to_scipy()")

    def astype(self, dtype: DTypeLike) -> "Sparse":
        """With the values cast as NumPy does. A tensor without values gets ones.

        >>> sf.Sparse([0, 2], [3, 1], None, (1, 4)).astype("int8").values
        array([1, 1], dtype=int8)
        """
        offsets, indices, values, shape = parts(self)
        if is_text(values):
            raise BadType("text values cannot be cast; hash text with hash_tokens, or parse it with parse_kv")
        dtype = number_type("dtype", dtype)
        values = ones(len(indices), dtype) if values is None else copied(values, dtype)
        return assemble(offsets, indices, values, shape)

    def as_ids(self, num_buckets: int) -> "Sparse":
        """With the integer values as ids, which must be from 0 to `num_buckets - 1`.

        >>> sf.from_dense([[4, -1], [0, 9]]).as_ids(10).indices.tolist()
        [4, 0, 9]
        """
        num_buckets = check_integer("num_buckets", num_buckets)
        offsets, _, values, shape = parts(self)
        if not offsets[-1]:  # a batch of nothing but padding may have lost its type
            values = np.empty(0, np.int64)
        if values is None or is_text(values) or values.dtype.kind not in "iu":
            raise BadType(
                f"as_ids needs integer values, got {self!r}; convert ids that became floats before "
                "from_dense (in pandas, read them as 'Int64'), since among floats it drops 0"
            )
        if len(values) and not 0 <= int(values.min()) <= int(values.max()) < num_buckets:
            entry = int(np.argmax((values < 0) | (values >= num_buckets)))
            raise ParseError(
                f"an id must be from 0 to {num_buckets - 1}; raise num_buckets, or drop it with ignore_value",
                row=row_of(offsets, entry),
                token=str(values[entry]),
            )
        ids = copied(values, index_dtype(len(offsets) - 1, num_buckets, len(values)))
        return assemble(*fitted(offsets, ids, None, (*shape[:-1], num_buckets)))

    def to_coo(self, *, threads: int | None = None) -> tuple[Array, Values, Array]:
        """TensorFlow's triple, in stored order: int64 coordinates `[nnz, rank]`, values and dense shape.

        >>> [part.tolist() for part in sf.Sparse([0, 0, 2], [3, 1], None, (2, 4)).to_coo()]
        [[[1, 3], [1, 1]], [1.0, 1.0], [2, 4]]
        """
        x = parts(self)
        coordinates, shape = exports.coordinates(x, threads, positions=False)
        return coordinates, ones(len(x.indices), threads=threads) if x.values is None else x.values, shape

    def to_id_coo(self, *, threads: int | None = None) -> tuple[Array, Array, Array]:
        """TensorFlow's triple for id lists: coordinates `[row, position]`, int64 ids and dense shape.

        >>> [part.tolist() for part in sf.Sparse([0, 0, 2], [3, 1], None, (2, 4)).to_id_coo()]
        [[[1, 0], [1, 1]], [3, 1], [2, 2]]
        """
        x = parts(check_unsigned("a tensor of ids", self))
        check_ids("to_id_coo", x.values)
        coordinates, shape = exports.coordinates(x, threads, positions=True)
        return coordinates, copied(x.indices, INT64, threads), shape

    def to_scipy(self, duplicates: str = "sum", *, threads: int | None = None) -> "csr_matrix":
        """A `csr_matrix` of `[rows, width]`, sorted and unique. It shares arrays that are so already.

        `duplicates` is `"sum"`, `"first"`, `"last"` or `"error"`.

        >>> sf.Sparse([0, 3], [3, 1, 3], None, (1, 4)).to_scipy().data.tolist()
        [1.0, 2.0]
        """
        return exports.to_scipy(checked(self, threads), duplicates, threads)

    def to_dense(
        self,
        duplicates: str = "sum",
        fill: object = 0,
        *,
        max_bytes: int = MAX_BYTES,
        threads: int | None = None,
    ) -> Array:
        """A NumPy array of this shape, with `fill` where there is no entry. Ids give a count per bucket.

        >>> sf.Sparse([0, 3], [3, 1, 3], None, (1, 4)).to_dense().tolist()
        [[0.0, 1.0, 0.0, 2.0]]
        """
        return exports.to_dense(parts(self), duplicates, fill, max_bytes, threads)

    def to_padded(
        self,
        length: int | None = None,
        *,
        pad: int = 0,
        keep: str = "first",
        side: str = "right",
        max_bytes: int = MAX_BYTES,
        threads: int | None = None,
    ) -> tuple[Array, Array]:
        """Ids and weights, both `[rows, length]`. Padding goes on one `side`, with id `pad` and weight 0.

        `length` defaults to the longest row's. Longer rows `keep` their `"first"` or `"last"` entries.

        >>> ids, weights = sf.Sparse([0, 1, 3], [2, 3, 1], None, (2, 4)).to_padded()
        >>> ids.tolist(), weights.tolist()
        ([[2, 0], [3, 1]], [[1.0, 0.0], [1.0, 1.0]])
        """
        return exports.to_padded(checked(self, threads), length, pad, keep, side, max_bytes, threads)

    def to_arrow(self) -> pa.Array:
        """One list of indices per row, or with values a struct of the lists `indices` and `values`.

        >>> sf.Sparse([0, 1, 3], [2, 3, 1], None, (2, 4)).to_arrow().to_pylist()
        [[2], [3, 1]]
        """
        return exports.to_arrow(checked(self))


class Signed(Sparse):
    """One whose hash has negated half of the values, which therefore cannot be left out or averaged."""

    __slots__ = ()


def signed(x: Sparse, has_signs: bool) -> Sparse:
    """`x` itself, marked if it `has_signs`."""
    if has_signs:
        x.__class__ = Signed
    return x


def check_unsigned(what: str, x: Sparse) -> Sparse:
    if isinstance(x, Signed):
        reason = option("hash", "sklearn") + f" gives signs, for which {what} has no place; use "
        raise ValueError(reason + option("hash", "sklearn_unsigned"))
    return x


def assemble(offsets: Array, indices: Array, values: Values, shape: tuple[int, ...]) -> Sparse:
    """A `Sparse` of arrays that are right by construction: nothing is checked or converted."""
    x = object.__new__(Sparse)
    x.offsets, x.indices, x.values, x.shape = offsets, indices, values, shape
    return x


def check_sparse(caller: str, x: object) -> Sparse:
    if not isinstance(x, Sparse):
        raise BadType(f"{caller} takes a Sparse, such as batch[name], got {type(x).__name__}")
    return x


def canonical(x: Sparse, duplicates: str = "sum", threads: int | None = None) -> Sparse:
    """`x`, checked, with each row's indices sorted and unique. Zeros stay, and `values` may be `None`."""
    return assemble(*canonical_parts(checked(x, threads), duplicates, threads))


def concatenate(tensors: Iterable[Sparse], *, threads: int | None = None) -> Sparse:
    """Tensors joined along their first axis. The other axes must match.

    >>> x = sf.Sparse([0, 2], [3, 1], None, (1, 4))
    >>> sf.concatenate([x, x])
    Sparse(shape=(2, 4), nnz=4, values=None)
    """
    listed = [] if isinstance(tensors, Sparse) else list(tensors)
    if not listed:
        raise ValueError("tensors must be a list of at least one Sparse")
    for x in listed:
        if not isinstance(x, Sparse):
            raise BadType(f"tensors must all be Sparse, got {type(x).__name__}")
    whole = assemble(*indexing.join([parts(x) for x in listed], threads))
    return signed(whole, any(isinstance(x, Signed) for x in listed))
