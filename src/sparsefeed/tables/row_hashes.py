"""A hash of what each row of an Arrow table holds, however it is stored."""

import enum
import math
import zlib

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import is_list, stored_booleans, stored_numbers, stored_text, validity
from sparsefeed.arrow.building import TEXT_TYPES
from sparsefeed.arrow.unwrapping import list_items, plain, without_views
from sparsefeed.arrow.validation import intact
from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.columns.cells.forms import Cell, Form, arrow_bytes, form_of, number_text
from sparsefeed.kernels.hashing.buckets import fingerprints
from sparsefeed.kernels.text.spans import from_offsets
from sparsefeed.runtime.compile import Array

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # its multiples are spread as evenly as any
_NUMBERS = (Form.INTEGER, Form.DIGITS, Form.FLOAT, Form.BOOLEAN)


class Detail(enum.Enum):
    """Two runs of a query may differ in the last digits of a sum, and in the order of a gathered list."""

    NO_FLOATS = enum.auto()  # and no order of items
    ROUNDED = enum.auto()  # nor here
    EXACT = enum.auto()


def row_hashes(table: pa.Table, detail: Detail) -> Array:
    hashes = np.zeros(len(table), np.uint64)
    for column in table.columns if len(table) else ():
        hashes = _joined(hashes, np.concatenate([_hashes(chunk, detail) for chunk in column.chunks]))
    return hashes


def whatever_the_types(columns: dict[str, Cells]) -> pa.Table:
    """Each column as its numbers and its other cells, for tables whose types depend on the rows in them.

    So pandas reads integers as floats, or as objects, in just those chunks that have a gap.
    """
    arrays = [array for cells in columns.values() for array in _numbers_and_others(cells)]
    return pa.table(arrays, names=list(map(str, range(len(arrays)))))


def _numbers_and_others(cells: Cells) -> tuple[pa.Array | pa.ChunkedArray, pa.Array | pa.ChunkedArray]:
    if isinstance(cells, list):
        are_numbers = [form_of(cell) in _NUMBERS and not isinstance(cell, pa.Scalar) for cell in cells]
        pairs = list(zip(cells, are_numbers, strict=True))
        numbers = pa.array([float(cell) if is_number else None for cell, is_number in pairs], pa.float64())
        return numbers, arrow_bytes([None if is_number else cell for cell, is_number in pairs], _spelled)
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return cells.cast(pa.float64(), safe=False), pa.nulls(len(cells))
    return pa.nulls(len(cells)), cells


def _spelled(cell: Cell) -> bytes | None:
    """The same in every process, whatever the order of items."""
    form = form_of(cell)
    if form in (Form.LIST, Form.MAP):
        items = cell.items() if form is Form.MAP else cell
        return b",".join(sorted(_spelled(item) or b"" for item in items))
    return number_text(cell)


def _hashes(array: pa.Array, detail: Detail) -> Array:
    """A number for each cell, which does not depend on how it is stored. A null's is 0."""
    array = intact(array)
    if array.null_count == len(array):
        return np.zeros(len(array), np.uint64)
    if isinstance(array, pa.ExtensionArray):
        return _hashes(array.storage, detail)
    if isinstance(array, pa.RunEndEncodedArray):
        return _hashes(plain(array), detail)
    if isinstance(array, pa.DictionaryArray):
        codes = stored_numbers(array.indices).astype(np.int64)
        hashes = _hashes(array.dictionary, detail).take(codes, mode="clip")
        return hashes * validity(array.indices)
    return _mixed(_words(array, detail)) * validity(array)


def _words(array: pa.Array, detail: Detail) -> Array:
    kind = array.type
    words = np.zeros(len(array), np.uint64)
    if kind in TEXT_TYPES:
        offsets, data = stored_text(without_views(array))
        spans = from_offsets(data, offsets)
        return words if spans is None else fingerprints(spans)
    if is_list(kind):
        offsets, items = list_items(array)
        hashes = _hashes(items, detail)
        if detail is Detail.EXACT:
            places = np.arange(len(items)) - np.repeat(offsets[:-1], np.diff(offsets))
            hashes = _joined(hashes, places.astype(np.uint64))
        sums = np.zeros(len(items) + 1, np.uint64)
        np.cumsum(_mixed(hashes), out=sums[1:])
        return np.diff(sums[offsets])
    if pa.types.is_struct(kind):
        for field in array.flatten():
            words = _joined(words, _hashes(field, detail))
        return words
    if pa.types.is_floating(kind) and detail is not Detail.EXACT:
        return _rounded(stored_numbers(array)) if detail is Detail.ROUNDED else words
    if pa.types.is_boolean(kind):
        return stored_booleans(array).astype(np.uint64)
    if pa.types.is_union(kind):
        return np.array([zlib.crc32(ascii(cell).encode()) for cell in array.to_pylist()], np.uint64)
    size = kind.byte_width
    cells = np.frombuffer(array.buffers()[1], np.uint8, len(array) * size, array.offset * size)
    for word in cells.view(f"u{math.gcd(size, 8)}").reshape(len(array), -1).T:
        words = _joined(words, word)
    return words


def _rounded(numbers: Array) -> Array:
    """So coarsely that the last digits do not count. No round number lies near the edge of a step."""
    fineness = 4**numbers.itemsize  # the steps from one power of e to the next
    with np.errstate(invalid="ignore"):
        steps = np.floor(np.arcsinh(numbers.astype(np.float64)) * fineness + math.pi)
    return np.nan_to_num(steps, posinf=0, neginf=0).astype(np.int64).view(np.uint64)


def _joined(first: Array, second: Array) -> Array:
    return _mixed((first ^ first >> 31) * GOLDEN + second)


def _mixed(words: Array) -> Array:
    words = (words + 1) * GOLDEN
    words = (words ^ words >> 32) * GOLDEN
    return words ^ words >> 29
