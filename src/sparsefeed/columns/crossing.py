"""Crosses: each row's combinations of values, hashed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_integer
from sparsefeed.arrow.buffers import value_type
from sparsefeed.columns.cells.blocks import Cells, map_blocks
from sparsefeed.columns.cells.containers import ColumnLike, flat_cells
from sparsefeed.columns.cells.dictionaries import by_dictionary
from sparsefeed.columns.cells.forms import Form, form_of, forms_of, type_forms
from sparsefeed.columns.cells.integers import refuse_ids, stored_integers
from sparsefeed.columns.cells.nesting import Block, cell_items
from sparsefeed.columns.hashing import tokenize
from sparsefeed.columns.id_columns import cell_ids
from sparsefeed.errors import INT64_MAX, BadType, ParseError
from sparsefeed.kernels.hashing import crosses
from sparsefeed.kernels.hashing.buckets import UINT64, fill_buckets, fingerprints
from sparsefeed.kernels.numbers.number_parser import read_numbers
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT64, empty, index_dtype, readonly
from sparsefeed.runtime.row_blocks import block_end, cuts, each
from sparsefeed.sparse.builder import build
from sparsefeed.sparse.checks import check_ids, checked
from sparsefeed.sparse.container import Sparse, assemble

MAX_ENTRIES = 2**30
DEFAULT_HASH_KEY = 0xDECAFCAFFE

_BLOCK_ENTRIES = 1 << 17


def cross(
    columns: Sequence[ColumnLike],
    num_buckets: int,
    *,
    hash_key: int | None = None,
    max_entries: int = MAX_ENTRIES,
    threads: int | None = None,
) -> Sparse:
    """Hash each row's Cartesian product, to the ids that `tf.sparse.cross_hashed` gives sparse inputs.

    A column holds text or integers, single or in lists (an array `[n, m]` is `n` lists), or is a `Sparse`
    of ids. The last column varies fastest. As in TensorFlow, `num_buckets=0` means 2**63 - 1. A result of
    over `max_entries` is refused before it is made.

    >>> sf.cross([["paris", "oslo"], [["drama", "noir"], []]], num_buckets=1000).offsets.tolist()
    [0, 2, 2]
    """
    width = check_integer("num_buckets", num_buckets, 0) or INT64_MAX
    key = check_hash_key(hash_key)
    max_entries = check_integer("max_entries", max_entries, 0)
    if not isinstance(columns, list | tuple) or not columns:
        raise BadType(f"columns must be a list of one or more columns, got {type(columns).__name__}")
    inputs = []
    faults = []
    for number, column in enumerate(columns):
        try:
            inputs.append(_whole_keys(column, threads))
        except ParseError as error:
            error.reason = f"in columns[{number}], " + error.reason
            faults.append(error)
    if faults:
        raise min(faults, key=lambda error: error.row or 0)
    shapes = [keys.shape[:-1] for keys in inputs]
    if len(set(shapes)) > 1:
        raise ValueError(f"columns must have the same rows, got {shapes}")
    product = Product.of(inputs)
    product.check(max_entries, "raise " + option("max_entries"))
    x = product.ids(key, width, threads)
    return assemble(x.offsets, x.indices, None, (*shapes[0], width))


def check_hash_key(hash_key: int | None) -> int:
    """The key's 64 bits as a signed integer. As in TensorFlow, 0 means the default."""
    key = 0 if hash_key is None else check_integer("hash_key", hash_key, -(2**63), 2**64 - 1)
    signed = (key + 2**63) % 2**64 - 2**63
    return signed or DEFAULT_HASH_KEY


def as_keys(offsets: Array, keys: Array) -> Sparse:
    """What a cross combines: per row, fingerprints or integers as int64. Unlike ids, they may be negative."""
    keys = keys.view(INT64) if keys.itemsize == 8 else keys.astype(INT64)
    return assemble(offsets.astype(INT64, copy=False), keys, None, (len(offsets) - 1, INT64_MAX))


class Product(NamedTuple):
    """A cross that has been measured, but not yet made."""

    inputs: Sequence[Sparse]
    sizes: Array
    total: float
    largest: float

    @staticmethod
    def of(inputs: Sequence[Sparse]) -> "Product":
        sizes = empty(len(inputs[0].offsets) - 1, np.float64)
        for number, keys in enumerate(inputs):
            total, largest = crosses.multiply_lengths(keys.offsets, sizes, not number)
        return Product(inputs, sizes, total, largest)

    def describe(self, row: int) -> str:
        lengths = " x ".join(str(keys.offsets[row + 1] - keys.offsets[row]) for keys in self.inputs)
        return f"{lengths} = {self.sizes[row]:,.0f} combinations"

    def check(self, max_entries: int, remedy: str) -> None:
        if self.total > max_entries:
            row = int(self.sizes.argmax())
            raise ParseError(
                f"the cross would have {self.total:,.0f} entries, over the limit of {max_entries:,}, and "
                f"this row has the most: {self.describe(row)}; shorten the lists, or " + remedy,
                row=row,
            )

    def ids(self, hash_key: int, width: int, threads: int | None) -> Sparse:
        rows = len(self.sizes)
        total = int(self.total)
        dtype = index_dtype(rows, width, total)
        ids = empty(total, dtype)
        are_single = total == rows and self.largest == 1  # each input has one key in each row
        if total <= _BLOCK_ENTRIES:
            offsets = _fill(self.inputs, self.sizes, hash_key, width, ids, are_single)
            return assemble(offsets.astype(dtype, copy=False), ids, None, (rows, width))

        offsets = empty(rows + 1, dtype)
        offsets[0] = 0
        offsets[1:] = self.sizes
        np.cumsum(offsets, out=offsets)

        def fill(start: int, stop: int) -> None:
            while start < stop:  # in blocks, whose hashes stay in the cache
                end = min(block_end(offsets, start, _BLOCK_ENTRIES), stop)
                inputs = [_rows(keys, start, end) for keys in self.inputs]
                own = ids[offsets[start] : offsets[end]]
                _fill(inputs, self.sizes[start:end], hash_key, width, own, are_single)
                start = end

        each(fill, cuts(rows, 32 * total, threads, offsets), threads)
        return assemble(offsets, ids, None, (rows, width))


def _rows(keys: Sparse, start: int, stop: int) -> Sparse:
    offsets = keys.offsets[start : stop + 1]
    return as_keys(offsets - offsets[0], keys.indices[offsets[0] : offsets[-1]])


def _fill(
    inputs: Sequence[Sparse], sizes: Array, hash_key: int, width: int, ids: Array, are_single: bool
) -> Array:
    """Fill in all the ids, and return their offsets."""
    offsets = inputs[0].offsets
    hashes = empty(len(inputs[0].indices), UINT64)
    hashes.fill(hash_key % 2**64)
    crosses.fold_each(readonly(inputs[0].indices), hashes)
    for keys in inputs[1:]:
        if are_single:
            crosses.fold_each(readonly(keys.indices), hashes)
            continue
        folded = empty(len(offsets), INT64), empty(len(ids), UINT64)
        scratch = empty(len(keys.indices), UINT64)
        crosses.fold(offsets, hashes, keys.offsets, readonly(keys.indices), sizes, scratch, *folded)
        offsets, hashes = folded
    fill_buckets(hashes, width, ids)
    return offsets


def _text_keys(block: Block) -> Sparse:
    """The fingerprints of whole cells and items."""
    if (x := cell_ids(block, None)) is not None:
        return as_keys(x.offsets, x.indices)
    offsets, tokens = tokenize(block, None)
    return as_keys(offsets, fingerprints(tokens))


def _integer_keys(block: Block) -> Sparse:
    if (stored := stored_integers(block, wrap=True)) is not None:
        return as_keys(*stored.with_offsets())
    offsets, tokens = tokenize(block, None, strip=True)
    values, bad = read_numbers(tokens, INT64)
    refuse_ids(tokens, bad, offsets)
    return as_keys(offsets, values)


def _whole_keys(column: ColumnLike, threads: int | None) -> Sparse:
    if isinstance(column, Sparse):
        x = checked(column, threads)
        check_ids("cross", x.values)
        return assemble(x.offsets.astype(INT64), x.indices.astype(INT64, copy=False), None, x.shape)
    cells, shape = flat_cells(column)
    if not shape:
        raise BadType("each of columns needs one cell per row; put a single cell in a list")
    inner = int(np.prod(shape[1:]))
    try:
        work = by_dictionary(_integer_keys if _holds_integers(cells) else _text_keys)
        keys = build(map_blocks(work, cells, threads), (len(cells),))
    except ParseError as error:
        error.row = (error.row or 0) // inner
        raise
    return keys if inner == 1 else as_keys(keys.offsets[np.arange(shape[0] + 1) * inner], keys.indices)


def _holds_integers(cells: Cells) -> bool:
    """Whether the column holds integers, which a cross takes as they are and not as text."""
    if not isinstance(cells, list):
        return pa.types.is_integer(value_type(cells.type))
    forms = type_forms(cells)
    if Form.LIST in forms:
        offsets, items = cell_items(cells)
        if offsets is not None:
            return _holds_integers(items)
    if Form.UNREADABLE in forms or {Form.INTEGER, Form.FLOAT} <= forms:
        forms = forms_of(cells)
    if Form.INTEGER not in forms:
        return False
    texts = (item for item in cells if form_of(item) in (Form.TEXT, Form.BYTES))
    if Form.DIGITS in forms or (forms & {Form.TEXT, Form.BYTES} and any(texts)):
        raise BadType("a column mixes text and integers, which cross differently; convert it to one of them")
    return True
