"""Counts tokens on several threads, and chooses vocabularies from the counts."""

import threading
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.arrow.validation import dictionary_codes
from sparsefeed.columns.cells.blocks import map_blocks
from sparsefeed.columns.cells.containers import flat_cells
from sparsefeed.columns.cells.text import Block, cell_spans
from sparsefeed.errors import ParseError
from sparsefeed.kernels.hashing.buckets import fingerprints
from sparsefeed.kernels.hashing.token_order import sort_by_count
from sparsefeed.kernels.hashing.token_table import TokenTable
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT64, taken
from sparsefeed.spec.engine.cell_reader import Reader
from sparsefeed.spec.engine.field_reader import FieldReader
from sparsefeed.spec.kinds.vocabulary import Vocabulary
from sparsefeed.spec.tokens import Tokens

_OWN_TOKENS = 1 << 20


class Counter:
    """Each thread counts in a table of its own. Once one is large, all share it, to hold no token twice."""

    def __init__(self) -> None:
        self._own: dict[int, TokenTable] = {}
        self._shared: TokenTable | None = None
        self._lock = threading.Lock()

    def add(self, tokens: Spans, weights: Array | None = None) -> None:
        hashes, thread = fingerprints(tokens), threading.get_ident()
        if self._shared is not None:
            with self._lock:
                self._shared.add(tokens, hashes, weights)
            return
        table = self._own.get(thread) or self._own.setdefault(thread, TokenTable())
        table.add(tokens, hashes, weights)
        if table.size > _OWN_TOKENS:
            with self._lock:
                if self._shared is None:
                    self._shared = self._own.pop(thread)

    def finish(self) -> TokenTable:
        """All the counts, once the threads are done."""
        tables = sorted([*self._own.values(), self._shared or TokenTable()], key=lambda table: table.size)
        whole, self._own, self._shared = tables.pop(), {}, None
        for table in tables:
            places = table.places()
            _add_counts(whole, table.tokens_at(places), table.records[places])
        return whole


def weighted_tokens(block: Block, reader: Reader) -> tuple[Spans, Array | None]:
    """A block's tokens and, if it is a short dictionary's, how often each is used."""
    if isinstance(block, pa.DictionaryArray) and len(block.dictionary) <= len(block) and not _fills(reader):
        try:
            offsets, tokens = reader.tokens(block.dictionary)
        except ParseError:  # only the rows can tell whether that value is used, and where
            return reader.tokens(block)[1], None
        uses = np.bincount(dictionary_codes(block).astype(INT64), minlength=len(block.dictionary))
        return tokens, np.repeat(uses, np.diff(offsets))
    return reader.tokens(block)[1], None


def as_counts(table: TokenTable) -> pa.Table:
    places = table.places()
    places = places[table.records[places] > 0]
    return pa.Table.from_arrays(
        [table.tokens_at(places), arrow_numbers(table.records[places])], ["token", "count"]
    )


def choose_tokens(feature: Vocabulary, counts: TokenTable | Any, threads: int | None = None) -> Tokens:
    """The vocabulary that `fit` learns from a table of `token` and `count`, in which tokens may repeat."""
    table = counts
    if not isinstance(counts, TokenTable):
        _add_counts(table := TokenTable(), counts["token"], np.array(counts["count"], INT64))
    places = table.places()
    found, least = taken(table.records, places), feature.min_count
    if feature.max_size is not None and feature.max_size < len(found):
        least = max(least, np.partition(found, -feature.max_size)[-feature.max_size])
    if not (kept := found >= least).all():
        places, found = places[kept], found[kept]
    sort_by_count(table, places, found, threads)
    return Tokens(table.tokens_at(places[: feature.max_size], threads))


def _add_counts(table: TokenTable, tokens: Any, counts: Array) -> None:
    done = 0
    for spans, _ in map_blocks(lambda block: cell_spans(block, "counting"), flat_cells(tokens)[0], 1):
        table.add(spans, fingerprints(spans), counts[done : done + spans.size])
        done += spans.size


def _fills(reader: Reader) -> bool:
    """Whether nulls give tokens, which no dictionary holds."""
    return isinstance(reader, FieldReader) and bool(reader.if_empty)
