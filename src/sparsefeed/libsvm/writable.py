"""Checks what is to be written as LIBSVM, so that all of it reads back as it was given."""

from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import is_list
from sparsefeed.arrow.building import TEXT_TYPES
from sparsefeed.arrow.unwrapping import list_items, plain
from sparsefeed.columns.cells.containers import as_arrow
from sparsefeed.columns.cells.grids import as_grid
from sparsefeed.columns.dense import from_dense
from sparsefeed.errors import INT64_MAX, BadType, ParseError
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32_MAX
from sparsefeed.sparse.checks import checked, row_of
from sparsefeed.sparse.container import Sparse, assemble, canonical
from sparsefeed.sparse.imports import is_scipy

Given = Any  # a matrix or a column, in whichever library's container the user has it

_TEXT_TYPES = {*TEXT_TYPES, pa.null()}
_BAD_LABEL = r"(?i)^$|[ \t-\r#]|^\x{feff}|^([+-]?\d+|qid):(.*:)?[+-]?(\.?\d|inf|nan)[^:]*$"
_BAD_COMMENT = r"[\r\n]|^[ \t\v\f]|[ \t\v\f]$"


def refuse(bad: Array, reason: str, offsets: Array | None = None, tokens: Given = None) -> None:
    """Raise for the first true item of `bad`, which has one a row, or with `offsets` one an entry."""
    if bad.any():
        at = int(bad.argmax())
        token = None if tokens is None else str(tokens[at])
        raise ParseError(reason, row=at if offsets is None else row_of(offsets, at), token=token)


def as_matrix(name: str, matrix: Given, threads: int | None) -> Sparse:
    """A `Sparse`, SciPy or dense matrix as a `Sparse` of real numbers, whose contents are yet unchecked."""
    if is_scipy(matrix):
        matrix = Sparse.from_scipy(matrix)
    elif not isinstance(matrix, Sparse):
        if np.ma.is_masked(matrix):
            raise ValueError(f"{name} has masked cells, which would read back as zeros; fill them first")
        if isinstance(matrix, LibsvmData):
            raise BadType(f"{name} must be a matrix; pass data.features, data.labels and its other parts")
        matrix = _table_cells(name, matrix, threads) if hasattr(matrix, "columns") else np.asarray(matrix)
        _check_real(name, matrix)
    if len(matrix.shape) != 2:
        raise ValueError(f"{name} must have two axes, rows and columns, got shape {matrix.shape}")
    if isinstance(matrix, np.ndarray):
        return from_dense(matrix, 0, threads=threads)
    if matrix.values is not None:
        _check_real(name, matrix.values)
    return matrix


def _table_cells(name: str, table: Given, threads: int | None) -> Array:
    """A data frame's numbers in their common type. Nulls become NaN, which models take as missing."""
    cells, present, shape = as_grid(table, threads)
    _check_real(name, cells)
    if present is not None and not present.all():
        cells = np.where(present, cells, np.nan)
    return cells.reshape(shape)


def without_values(x: Sparse) -> Sparse:
    return assemble(x.offsets, x.indices, None, x.shape)


def label_kind(labels: object) -> str:
    """The dialect's `labels` for these."""
    return {NoneType: "none", np.ndarray: "number", Sparse: "multi"}.get(type(labels), "text")


def as_entries(x: Sparse, fields: Given, duplicates: str, threads: int | None) -> tuple[Sparse, Array | None]:
    """`x` and its fields, checked and in the order of writing."""
    if fields is None and duplicates != "keep":
        return canonical(x, duplicates, threads), None
    offsets, indices, values, shape, is_canonical, _ = checked(x, threads)
    if fields is not None:
        fields = as_integers("fields", fields, len(indices), offsets)
        reason = f"a field must be from 0 to {INT32_MAX - 1}"
        refuse((fields < 0) | (fields >= INT32_MAX), reason, offsets, fields)
    if fields is None or is_canonical or duplicates == "keep":
        return assemble(offsets, indices, values, shape), fields

    # The same index in two fields is two entries, so the key to sort and merge by holds both.
    shift = int(fields.max()).bit_length()
    rows, width = shape
    distinct = None
    if width << shift > INT64_MAX:
        distinct, indices = np.unique(indices, return_inverse=True)
        width = len(distinct)
    keyed = Sparse(offsets, indices.astype(np.int64) << shift | fields, values, (rows, width << shift))
    merged = canonical(keyed, "first" if duplicates == "error" else duplicates, threads)
    if duplicates == "error":
        reason = "an index comes twice in one field; choose another `" + option("duplicates") + "`"
        refuse(merged.offsets[1:] != offsets[1:], reason)
    indices = merged.indices >> shift if distinct is None else distinct[merged.indices >> shift]
    return assemble(merged.offsets, indices, merged.values, shape), merged.indices & (1 << shift) - 1


def as_labels(labels: Given, rows: int, threads: int | None) -> Array | Sparse | pa.ChunkedArray:
    """Numbers, a `Sparse` of label ids, or text."""
    has_columns = getattr(labels, "shape", ())[1:] not in [(), (1,)]
    if isinstance(labels, Sparse) or is_scipy(labels) or has_columns:
        return _marked_labels(as_matrix("labels", labels, threads), rows, threads)
    if _holds_numbers(labels):
        return as_numbers("labels", labels, rows)
    cells = _cells("labels", labels, rows)
    refuse(cells.is_null().to_numpy(), "the label is missing; give it one, or leave the row out")
    if is_list(cells.type):
        return _listed_labels(cells.combine_chunks(), threads)
    if cells.type not in _TEXT_TYPES:
        return as_numbers("labels", cells.to_numpy(), rows)
    reason = "a text label must be one word, without a #, that does not read as an entry; rename the class"
    return _texts("labels", cells, _BAD_LABEL, reason)


def as_comments(comments: Given, rows: int) -> pa.ChunkedArray:
    cells = _cells("comments", comments, rows)
    if cells.null_count == rows:
        cells = pa.chunked_array([pa.nulls(rows)])
    if cells.type not in _TEXT_TYPES:
        raise BadType(f"comments must be text, with None for a row that has none, got {cells.type}")
    reason = "a comment with a line break, or a blank at either end, would not read back; remove those"
    return _texts("comments", cells, _BAD_COMMENT, reason)


def as_numbers(name: str, numbers: Given, count: int, offsets: Array | None = None) -> Array:
    """One number a row, or with `offsets` one an entry."""
    if np.ma.is_masked(numbers) or (isinstance(numbers, pa.Array | pa.ChunkedArray) and numbers.null_count):
        raise ValueError(f"{name} has missing values; fill them first")
    array = np.asarray(numbers)
    if array.shape not in [(count,), (count, 1)]:
        each = "row" if offsets is None else "entry"
        raise ValueError(f"{name} must be {count} numbers, one for each {each}, got shape {array.shape}")
    _check_real(name, array)
    if isinstance(numbers, list | tuple) and array.ndim == 1 and array.dtype.kind == "f":
        for at in np.flatnonzero(abs(array) >= np.float64(2**53)):
            if isinstance(numbers[at], int | np.integer) and int(numbers[at]) != int(array[at]):
                raise ValueError(f"{name} holds {numbers[at]}, which is exact only among 64-bit integers")
    return array.reshape(count)


def as_integers(name: str, numbers: Given, count: int, offsets: Array | None = None) -> Array:
    array = as_numbers(name, numbers, count, offsets)
    if array.dtype.kind == "f":
        exact = (np.floor(array) == array) & (abs(array) <= 2.0 ** (np.finfo(array.dtype).nmant + 1))
        refuse(~exact, f"{name} must be exact whole numbers; pass them as integers", offsets, array)
    return array if array.dtype == np.int32 else array.astype(np.int64, copy=False)


def _check_real(name: str, values: Given) -> None:
    kind = getattr(values, "dtype", None)
    if kind is None or kind.kind not in "biuf" or kind.itemsize > 8:
        raise BadType(f"{name} must hold integers or floats of up to 64 bits, got {kind or 'text'}")
    if kind.kind == "u" and int(values.max(initial=0)) > INT64_MAX:
        raise ValueError(f"{name} holds {values.max()}, but integers above {INT64_MAX} cannot be read back")


def _holds_numbers(column: Given) -> bool:
    if isinstance(column, list | tuple):
        return all(issubclass(kind, int | float | np.number | np.bool_) for kind in set(map(type, column)))
    if hasattr(column, "isna") and column.isna().any():  # in pandas, NaN is a missing label
        return False
    return isinstance(getattr(column, "dtype", None), np.dtype) and column.dtype.kind in "biuf"


def _cells(name: str, column: Given, rows: int) -> pa.ChunkedArray:
    if isinstance(column, str | bytes) or not hasattr(column, "__len__"):
        raise BadType(f"{name} must hold one item for each row, got {column!r}")
    cells, _ = as_arrow(column)
    if len(cells) != rows:
        raise ValueError(f"{name} must hold one item for each of the {rows} rows, got {len(cells)}")
    cells.validate(full=True)  # Arrow and the kernels trust its offsets
    return pa.chunked_array([plain(chunk) for chunk in cells.chunks or [pa.nulls(0, cells.type)]])


def _texts(name: str, cells: pa.ChunkedArray, bad: str, reason: str) -> pa.ChunkedArray:
    import pyarrow.compute as pc

    try:
        cells = cells.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise ValueError(f"{name} must be text, but some are bytes that are not UTF-8; decode them") from None
    found = pc.match_substring_regex(cells, bad)
    if pc.any(found).as_py():
        refuse(found.fill_null(False).to_numpy(), reason, tokens=cells)
    return cells


def _listed_labels(lists: pa.Array, threads: int | None) -> Sparse:
    offsets, items = list_items(lists)
    numbers = items.to_numpy(zero_copy_only=False) if len(items) else np.empty(0, np.int64)
    ids = as_integers("labels", numbers, len(items), offsets)
    lengths = np.diff(offsets)
    if len(ids) and lengths.min() == lengths.max() > 1 and not (ids >> 1).any():  # a matrix of 0 and 1
        return _marked_labels(from_dense(ids.reshape(len(lists), -1), 0), len(lists), threads)
    refuse((ids < 0) | (ids == INT64_MAX), "a row's labels must be ids, counted from 0", offsets, ids)
    return Sparse(offsets, ids, None, (len(lists), int(ids.max(initial=-1)) + 1))


def _marked_labels(marks: Sparse, rows: int, threads: int | None) -> Sparse:
    """The ids of a matrix with a column for each label."""
    offsets, ids, values, shape, *_ = checked(marks, threads)
    if shape[0] != rows:
        raise ValueError(f"labels has {shape[0]} rows, but features has {rows}")
    if values is not None:
        reason = "a matrix of labels must hold only 0 and 1; pass label ids as a list for each row"
        refuse((values != 0) & (values != 1), reason, offsets, values)
        kept = np.flatnonzero(values)
        offsets = kept.searchsorted(offsets)
        ids = ids[kept]
    return Sparse(offsets, ids, None, shape)
