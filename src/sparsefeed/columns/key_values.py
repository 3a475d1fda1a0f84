"""Key-value cells: `3:0.5,17:1`, or maps."""

import itertools
from collections.abc import Callable, Mapping
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from sparsefeed.arguments import check_choice, check_integer, literal, parsed_type
from sparsefeed.arrow.buffers import is_list
from sparsefeed.arrow.unwrapping import list_items, plain
from sparsefeed.columns.cells.blocks import map_blocks
from sparsefeed.columns.cells.containers import flat_cells, is_missing
from sparsefeed.columns.cells.faults import INTEGER, index_fault, number_fault, refusal
from sparsefeed.columns.cells.integers import stored_integers
from sparsefeed.columns.cells.numbers import cell_numbers, with_points
from sparsefeed.columns.cells.text import Block, cell_spans, item_spans, short_text
from sparsefeed.errors import BadType, ParseError, quoted
from sparsefeed.kernels.fused.request import short_pairs
from sparsefeed.kernels.fused.token_runs import plain_pairs
from sparsefeed.kernels.hashing.buckets import buckets, fingerprints
from sparsefeed.kernels.numbers.number_parser import read_indices, read_numbers
from sparsefeed.kernels.text.pairs import cut_pairs
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.kernels.text.tokenizer import delimiters, mark, may_hold_blanks
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32_MAX, empty, index_dtype
from sparsefeed.sparse.builder import build, matrix
from sparsefeed.sparse.checks import row_of
from sparsefeed.sparse.container import Sparse, assemble

Blank = Callable[[Spans], Spans]

_NONE = np.empty(0, int)
_flattened = itertools.chain.from_iterable


def parse_kv(
    column: Any,
    num_features: int,
    pair_delimiter: str | bytes = ",",
    key_value_delimiter: str | bytes = ":",
    *,
    dtype: DTypeLike = "float32",
    keys: str = "index",
    index_base: int = 0,
    threads: int | None = None,
) -> Sparse:
    """Read cells of key-value pairs, or a column of maps or dicts.

    Delimiters are literals of any length. White space around a key or value and empty pairs are ignored.
    With `keys="hash"`, keys are text and are hashed as by `hash_tokens`.

    >>> sf.parse_kv(["0:1.5,3:2", "2:0.25"], num_features=4).to_dense().tolist()
    [[1.5, 0.0, 0.0, 2.0], [0.0, 0.0, 0.25, 0.0]]
    """
    reader = PairReader(num_features, pair_delimiter, key_value_delimiter, dtype, keys, index_base)
    cells, shape = flat_cells(column)
    return build(map_blocks(reader.read, cells, threads), shape)


class PairReader:
    """The checked arguments of `parse_kv`, and the reading of one block."""

    def __init__(
        self,
        num_features: int,
        pair_delimiter: str | bytes,
        key_value_delimiter: str | bytes,
        dtype: DTypeLike,
        keys: str,
        index_base: int,
    ) -> None:
        self.width = check_integer("num_features", num_features)
        self.between = literal("pair_delimiter", pair_delimiter)
        self.within = literal("key_value_delimiter", key_value_delimiter)
        self.dtype = parsed_type("dtype", dtype)
        self.hashed = check_choice("keys", keys, ("index", "hash")) == "hash"
        self.base = check_integer("index_base", index_base, 0, 1)
        if not self.within or self.between in self.within:
            raise ValueError(
                "pair_delimiter and key_value_delimiter must not be empty, nor the first part of the second, "
                f"got {pair_delimiter!r} and {key_value_delimiter!r}"
            )
        if self.hashed and self.base:
            raise ValueError('index_base applies to indices only; leave it out with keys="hash"')
        self.short: Any = None  # the arguments of `short_pairs`, if it can do the work
        is_plain = len(self.between) == len(self.within) == 1 and self.dtype.kind == "f" and not self.hashed
        if is_plain and self.width <= INT32_MAX:
            self.short = delimiters(self.between).ranges, self.within[0], self.width, self.base, self.dtype

    def read(self, block: Block, decimal: str = ".", blank: Blank | None = None) -> Sparse:
        """`blank` empties the cells and pairs that stand for a missing one."""
        data = short_text(block) if self.short and decimal == "." and not blank else None
        if data and (found := short_pairs(data, len(block), *self.short)):
            return assemble(*found, (len(block), self.width))
        entries = _map_entries(block)
        return self._read_text(block, decimal, blank) if entries is None else self._read_maps(*entries)

    def _read_text(self, block: Block, decimal: str, blank: Blank | None) -> Sparse:
        lists, cells = item_spans(block)
        offsets, marked = mark(blank(cells.trimmed()) if blank else cells, delimiters(self.between))
        if lists is not None:
            offsets = offsets.take(lists)
        is_plain = len(self.within) == 1 and decimal == "." and not (self.hashed or blank)
        if is_plain and (found := plain_pairs(marked, self.within[0], self.width, self.base, self.dtype)):
            return matrix(offsets, *found, self.width)
        pairs = marked.spans()
        padded = may_hold_blanks(pairs.text)
        if padded or blank:
            ranks, pairs = (blank(pairs.trimmed()) if blank else pairs.trimmed()).without_empty()
            offsets = ranks.take(offsets)
        keys, texts = cut_pairs(pairs, self.within, last=self.hashed)
        if padded:
            keys, texts = keys.trimmed(), texts.trimmed()
        indices, bad_keys = self._read_keys(keys)
        values, bad_values = read_numbers(with_points(texts, decimal), self.dtype)
        if len(bad_keys) or len(bad_values):
            first = min([*bad_keys[:1], *bad_values[:1]])
            if self.within not in pairs.bytes_at(first):
                reason = f"the pair has no {quoted(self.within.decode('latin-1'))}; check key_value_delimiter"
            elif first in bad_keys[:1]:
                reason = self._key_fault(keys.text_at(first))
            else:
                reason = number_fault(texts.text_at(first), self.dtype, decimal=decimal)
                if self.within in texts.bytes_at(first):
                    reason += ", or set pair_delimiter if this is several pairs"
            raise refusal(reason, pairs.text_at(first), np.union1d(bad_keys, bad_values), offsets)
        return matrix(offsets, indices, values, self.width)

    def _read_maps(self, offsets: Array, key_items: Block, value_items: Block) -> Sparse:
        indices, bad_keys = self._stored_keys(key_items), _NONE
        try:
            if indices is None:
                indices, bad_keys = self._read_keys(_key_texts(key_items))
            values, present, bad_values = cell_numbers(value_items, self.dtype)
        except ParseError as error:
            error.row = row_of(offsets, error.row or 0)
            raise
        if len(bad_keys) or len(bad_values):
            first = min([*bad_keys[:1], *bad_values[:1]])
            key, value = _key_texts(key_items).text_at(first), str(value_items[first])
            reason = self._key_fault(key) if first in bad_keys[:1] else number_fault(value, self.dtype)
            raise refusal(reason, f"{key}:{value}", np.union1d(bad_keys, bad_values), offsets)
        if present is not None:
            offsets = np.concatenate([[0], np.cumsum(present)])[offsets]
            indices, values = indices[present], values[present]
        return matrix(offsets, indices, values, self.width)

    def _stored_keys(self, items: Block) -> Array | None:
        """Keys that are good indices already."""
        found = None if self.hashed or not len(items) else stored_integers(items)
        if found is None or found.offsets is not None:
            return None
        if not self.base <= int(found.values.min()) <= int(found.values.max()) < self.width + self.base:
            return None
        indices = empty(len(items), index_dtype(self.width))
        return np.subtract(found.values, self.base, out=indices, casting="unsafe")

    def _read_keys(self, keys: Spans) -> tuple[Array, Array]:
        if self.hashed:
            return buckets(fingerprints(keys), self.width), (keys.starts == keys.ends).nonzero()[0]
        return read_indices(keys, index_dtype(self.width), self.width, self.base)

    def _key_fault(self, key: str) -> str:
        if not key:
            return "the key is missing; complete the pair or remove it"
        reason = index_fault(key, self.width, self.base)
        return reason if INTEGER.fullmatch(key) else f'{reason}, or pass keys="hash" if keys are text'


def _key_texts(items: Block) -> Spans:
    return cell_spans(items, "a map's key").trimmed()


def _map_entries(block: Block) -> tuple[Array, Block, Block] | None:
    """Offsets, keys and values, if the cells are maps: dicts, or lists of pairs as in pandas and Polars."""
    if isinstance(block, list):
        first = next((cell for cell in block if not is_missing(cell) and not _is_empty(cell)), None)
        if not _is_map(first) and not (first is None and any(isinstance(cell, Mapping) for cell in block)):
            return None
        if set(map(type, block)) <= {dict, NoneType}:
            maps = [cell or {} for cell in block]
            keys, values = list(_flattened(maps)), list(_flattened(map(dict.values, maps)))
        else:
            maps = [_pairs_of(cell, row) for row, cell in enumerate(block)]
            keys, values = [key for key, _ in _flattened(maps)], [value for _, value in _flattened(maps)]
        return np.cumsum([0, *map(len, maps)]), keys, values
    array = plain(block) if isinstance(block, pa.ExtensionArray) else block
    if is_list(array.type) and pa.types.is_struct(array.values.type) and array.values.type.num_fields == 2:
        offsets, items = list_items(array)
        keys, values = items.flatten()
        return offsets, keys, values
    if pa.types.is_struct(array.type):
        raise BadType(
            "the cells are structs, whose fields are fixed; make the column a map or a list of dicts, or "
            "give each field a column of its own"
        )
    return None


def _is_empty(cell: Any) -> bool:
    return hasattr(cell, "__len__") and not len(cell)


def _is_map(cell: Any) -> bool:
    return isinstance(cell, Mapping) or (isinstance(cell, list | np.ndarray) and isinstance(cell[0], tuple))


def _pairs_of(cell: Any, row: int) -> list[tuple[Any, Any]]:
    if is_missing(cell) or _is_empty(cell):
        return []
    pairs: list[Any] = list(cell.items() if isinstance(cell, Mapping) else cell) if _is_map(cell) else [None]
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ParseError(
            "other cells are maps, and this one is not; give all one form", row=row, token=str(cell)
        )
    return pairs
