"""Key-value cells: `3:0.5,17:1`, or maps."""

import itertools
from collections.abc import Callable
from types import NoneType

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from sparsefeed.arguments import check_choice, check_integer, literal, parsed_type
from sparsefeed.arrow.buffers import is_list
from sparsefeed.arrow.unwrapping import list_items, plain
from sparsefeed.columns.cells.blocks import map_blocks
from sparsefeed.columns.cells.containers import ColumnLike, flat_cells
from sparsefeed.columns.cells.faults import INTEGER, faults_by_row, index_fault, number_fault, refusal
from sparsefeed.columns.cells.forms import Cell, Form, map_pairs, type_form
from sparsefeed.columns.cells.integers import stored_integers
from sparsefeed.columns.cells.nesting import Block, all_but, kept_offsets, offsets_of, within
from sparsefeed.columns.cells.numbers import NO_ROWS, cell_numbers, with_points
from sparsefeed.columns.cells.text import cell_spans, item_spans, joined_spans, short_text, single_spans
from sparsefeed.columns.hashing import DEFAULT_HASH, Hasher
from sparsefeed.errors import BadType, quoted
from sparsefeed.kernels.fused.request import short_pairs
from sparsefeed.kernels.fused.token_runs import plain_pairs
from sparsefeed.kernels.numbers.number_parser import read_indices, read_numbers
from sparsefeed.kernels.text.pairs import cut_pairs
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.kernels.text.tokenizer import delimiters, mark, may_hold_blanks
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32_MAX, empty, index_dtype
from sparsefeed.sparse.builder import build, matrix
from sparsefeed.sparse.container import Sparse, assemble, signed

Blank = Callable[[Spans], Spans]  # empties the texts that stand for no value
Listed = Callable[[Block | Spans, Array, Array, str], Array]  # the places of such values: see `Markers`
Entries = tuple[Array, Block, Block]  # of maps: offsets, keys and values
Keys = tuple[Array, Array | None, Array]  # the indices, any signs, and the places of bad keys

_chained = itertools.chain.from_iterable


def parse_kv(
    column: ColumnLike,
    num_features: int,
    pair_delimiter: str | bytes = ",",
    key_value_delimiter: str | bytes = ":",
    *,
    dtype: DTypeLike = "float32",
    keys: str = "index",
    index_base: int = 0,
    hash: str = DEFAULT_HASH,
    threads: int | None = None,
) -> Sparse:
    """Read cells of key-value pairs, or a column of maps or dicts.

    Delimiters are literals of any length. White space around a key or value and empty pairs are ignored.
    With `keys="hash"`, keys are text and are hashed as by `hash_tokens`. `hash="sklearn"` gives its signs to
    the values.

    >>> sf.parse_kv(["0:1.5,3:2", "2:0.25"], num_features=4).to_dense().tolist()
    [[1.5, 0.0, 0.0, 2.0], [0.0, 0.0, 0.25, 0.0]]
    """
    reader = PairReader(num_features, pair_delimiter, key_value_delimiter, dtype, keys, index_base, hash)
    cells, shape = flat_cells(column)
    return signed(build(map_blocks(reader.read, cells, threads), shape), reader.hasher.is_signed)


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
        hash: str = DEFAULT_HASH,
    ) -> None:
        self.width = check_integer("num_features", num_features)
        self.between = literal("pair_delimiter", pair_delimiter)
        self.within = literal("key_value_delimiter", key_value_delimiter)
        self.dtype = parsed_type("dtype", dtype)
        self.hashed = check_choice("keys", keys, ("index", "hash")) == "hash"
        self.base = check_integer("index_base", index_base, 0, 1)
        if not self.within or self.between in self.within:
            names = option("pair_delimiter") + " and " + option("key_value_delimiter")
            given = f"got {pair_delimiter!r} and {key_value_delimiter!r}"
            raise ValueError(names + f" must not be empty, nor the first part of the second, {given}")
        if self.hashed and self.base:
            remedy = "leave it out with " + option("keys", "hash")
            raise ValueError(option("index_base") + " applies to indices only; " + remedy)
        self.hasher = Hasher.of(self.width, hash)
        if not (self.hashed or self.hasher.is_plain):
            raise ValueError(option("hash") + " applies to keys that are text; add " + option("keys", "hash"))
        self._at = delimiters(self.between)
        is_plain = len(self.between) == len(self.within) == 1 and self.dtype.kind == "f" and not self.hashed
        self._takes_requests = is_plain and self.width <= INT32_MAX

    def read(
        self, block: Block, decimal: str = ".", blank: Blank | None = None, listed: Listed | None = None
    ) -> Sparse:
        """`blank` finds the cells and pairs that stand for a missing one, and `listed` such values."""
        data = short_text(block) if self._takes_requests and decimal == "." and not blank else None
        form = self._at.ranges, self.within[0], self.width, self.base, self.dtype
        if data and (found := short_pairs(data, len(block), *form)):
            return assemble(*found, (len(block), self.width))
        if isinstance(block, list) and (cells := joined_spans(block)) is not None:
            return self._read_text(None, cells, decimal, blank, listed)
        entries, texts = _python_maps(block) if isinstance(block, list) else _arrow_maps(block)
        if entries is None:
            return self._read_text(*item_spans(block), decimal, blank, listed)
        x = self._read_maps(*entries, listed)
        if texts is None:
            return x
        return _interleaved(x, self._read_text(*item_spans(texts), decimal, blank, listed))

    def _read_text(
        self, lists: Array | None, cells: Spans, decimal: str, blank: Blank | None, listed: Listed | None
    ) -> Sparse:
        offsets, marked = mark(blank(cells.trimmed()) if blank else cells, self._at)
        offsets = within(lists, offsets)
        is_plain = len(self.within) == 1 and decimal == "." and not (self.hashed or blank)
        if is_plain and (found := plain_pairs(marked, self.within[0], self.width, self.base, self.dtype)):
            return matrix(offsets, *found, self.width)
        pairs = marked.spans()
        padded = may_hold_blanks(pairs.text)
        if padded or blank:
            pairs = pairs.trimmed()
            ranks, pairs = (blank(pairs) if blank else pairs).without_empty()
            offsets = ranks.take(offsets)
        keys, texts = cut_pairs(pairs, self.within, last=self.hashed)
        if padded:
            keys, texts = keys.trimmed(), texts.trimmed()
        indices, signs, bad_keys = self._read_keys(keys)
        values, bad_values = read_numbers(with_points(texts, decimal), self.dtype)
        missing = NO_ROWS
        if listed:
            missing = listed(texts, values, bad_values, decimal)
            if len(bad_values):  # a marker in another spelling, in place of a whole pair
                unpaired = np.intersect1d(listed(pairs, values, bad_values, decimal), bad_values)
                bad_keys = np.setdiff1d(bad_keys, unpaired)
                missing = np.union1d(missing, unpaired)
                bad_values = np.setdiff1d(bad_values, missing)
        if len(bad_keys) or len(bad_values):
            bad = np.union1d(bad_keys, bad_values)
            first = bad[0]
            reason: str
            if self.within not in pairs.bytes_at(first):
                absent = quoted(self.within.decode("latin-1"))
                reason = f"the pair has no {absent}; check " + option("key_value_delimiter")
            elif first in bad_keys:
                reason = self._key_fault(keys.text_at(first))
            else:
                reason = number_fault(texts.text_at(first), self.dtype, decimal=decimal)
                if self.within in texts.bytes_at(first):
                    reason += ", or set " + option("pair_delimiter") + " if this is several pairs"
            raise refusal(reason, pairs.text_at(first), bad, offsets)
        return self._without(missing, offsets, indices, _signed(values, signs))

    def _read_maps(self, offsets: Array, keys: Block, items: Block, listed: Listed | None) -> Sparse:
        with faults_by_row(offsets):
            indices, signs, bad_keys = self._stored_keys(keys) or self._read_keys(_key_texts(keys))
            values, missing, bad_values = cell_numbers(items, self.dtype)
        if listed:
            missing = np.append(missing, listed(items, values, bad_values, "."))
            bad_values = np.setdiff1d(bad_values, missing)
        if len(bad_keys) or len(bad_values):
            bad = np.union1d(bad_keys, bad_values)
            key = _key_texts(keys).text_at(bad[0])
            value = str(items[bad[0]])
            reason = self._key_fault(key) if bad[0] in bad_keys else number_fault(value, self.dtype)
            raise refusal(reason, f"{key}:{value}", bad, offsets)
        return self._without(missing, offsets, indices, _signed(values, signs))

    def _without(self, missing: Array, offsets: Array, indices: Array, values: Array) -> Sparse:
        if not len(missing):
            return matrix(offsets, indices, values, self.width)
        kept = all_but(missing, len(values))
        return matrix(kept_offsets(offsets, kept), indices[kept], values[kept], self.width)

    def _stored_keys(self, items: Block) -> Keys | None:
        """As `_read_keys`, for keys that are all good indices already."""
        found = None if self.hashed or not len(items) else stored_integers(items)
        if found is None or found.offsets is not None:
            return None
        if not self.base <= int(found.values.min()) <= int(found.values.max()) < self.width + self.base:
            return None
        indices = empty(len(items), index_dtype(self.width))
        return np.subtract(found.values, self.base, out=indices, casting="unsafe"), None, NO_ROWS

    def _read_keys(self, keys: Spans) -> Keys:
        if self.hashed:
            return *self.hasher.ids(keys), (keys.starts == keys.ends).nonzero()[0]
        indices, bad = read_indices(keys, index_dtype(self.width), self.width, self.base)
        return indices, None, bad

    def _key_fault(self, key: str) -> str:
        if not key:
            return "the key is missing; complete the pair or remove it"
        reason = index_fault(key, self.width, self.base)
        if INTEGER.fullmatch(key):
            return reason
        return reason + ", or pass " + option("keys", "hash") + " if keys are text"


def _signed(values: Array, signs: Array | None) -> Array:
    return values if signs is None else values * signs.astype(values.dtype, copy=False)


def _key_texts(keys: Block) -> Spans:
    return (single_spans(keys) if isinstance(keys, list) else cell_spans(keys, "a map's key")).trimmed()


def _python_maps(cells: list[Cell]) -> tuple[Entries | None, list[Cell] | None]:
    """The entries of the cells that are maps, and all other cells. Either is `None` if there are none."""
    types = set(map(type, cells))
    if {Form.MAP, Form.LIST}.isdisjoint(map(type_form, types)):
        return None, cells
    if types <= {dict, NoneType}:
        dicts = [cell or {} for cell in cells]
        return (offsets_of(dicts), list(_chained(dicts)), list(_chained(map(dict.values, dicts)))), None
    found = list(map(map_pairs, cells))
    if found.count(None) == len(cells):
        return None, cells
    maps = [pairs or () for pairs in found]
    keys = [key for key, _ in _chained(maps)]
    values = [value for _, value in _chained(maps)]
    others = [cell if pairs is None else None for cell, pairs in zip(cells, found, strict=True)]
    return (offsets_of(maps), keys, values), others


def _arrow_maps(block: pa.Array) -> tuple[Entries | None, pa.Array | None]:
    """As `_python_maps`. Polars gives maps as lists of structs."""
    array = plain(block) if isinstance(block, pa.ExtensionArray) else block
    if is_list(array.type) and pa.types.is_struct(array.values.type) and array.values.type.num_fields == 2:
        offsets, items = list_items(array)
        keys, values = items.flatten()
        return (offsets, keys, values), None
    if pa.types.is_struct(array.type):
        raise BadType(
            "the cells are structs, whose fields are fixed; make the column a map or a list of dicts, or "
            "give each field a column of its own"
        )
    return None, block


def _interleaved(x: Sparse, y: Sparse) -> Sparse:
    """Each row from the one of the two that has entries in it."""
    places = np.repeat(x.offsets[:-1], np.diff(y.offsets))
    indices = np.insert(x.indices, places, y.indices)
    values = np.insert(x.values, places, y.values)
    return matrix(x.offsets + y.offsets, indices, values, x.shape[1])
