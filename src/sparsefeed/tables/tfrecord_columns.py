"""Serialised `tf.train.Example`s as columns, and what can be wrong with one."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers, arrow_texts
from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError
from sparsefeed.kernels.formats import tf_example_parser as parser
from sparsefeed.kernels.formats.tf_example_parser import (
    BYTES,
    DAMAGED,
    FLOATS,
    INTEGERS,
    KINDS,
    LISTED,
    SEQUENCE,
)
from sparsefeed.kernels.formats.tf_records import failed_checksums
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array

Kinds: TypeAlias = dict[str, int]  # of the features that were met; 0 for one that has shown none yet

MAX_FEATURES = 10_000  # where all are read

_MAX_CELLS = 1 << 21  # an absent feature takes no room in a record, but does in its column
_TITLES = {BYTES: "a bytes_list", FLOATS: "a float_list", INTEGERS: "an int64_list"}
_SEQUENCE = (
    "this is among the feature_lists of a tf.train.SequenceExample, of which only the context is read; name "
    "only features of the context, or write this one there as a list"
)


class Examples:
    """Some features of some records. Those from a file are `framed`: a checksum follows each."""

    def __init__(self, records: Spans, names: Sequence[str], *, framed: bool) -> None:
        self.records = records
        self.names = names
        self.failed = failed_checksums(records) if framed else np.zeros(records.size, bool)
        self.found = parser.find_features(records, tuple(names))
        self.unread = self.failed | self.found.malformed
        self.found.flags[:, self.unread] = 0
        self.seen = np.bitwise_or.reduce(self.found.flags, axis=1)  # of each feature

    def first_row(self, field: int, flags: int) -> int:
        return int(np.flatnonzero(self.found.flags[field] & flags)[0])

    def kinds(self) -> Kinds:
        """Of each feature that is here, in the first record that gives it one."""
        firsts = {}
        for field in np.flatnonzero(self.seen).tolist():
            has_kind = self.seen[field] & KINDS
            flags = self.found.flags[field, self.first_row(field, KINDS)] if has_kind else 0
            firsts[self.names[field]] = int(flags) & KINDS
        return firsts

    def refuse_sequences(self) -> None:
        """No record is at fault, so skipping is no remedy."""
        for field in np.flatnonzero(self.seen & SEQUENCE).tolist():
            raise ParseError(_SEQUENCE, row=self.first_row(field, SEQUENCE), column=self.names[field])

    def check(self, kinds: Kinds, first_row: int) -> None:
        """Raise the first fault, if there is any."""
        try:
            self.refuse_sequences()
            for row in self.bad_rows(kinds).tolist():
                error = self.fault(kinds, row)
                error.row = row
                raise error
        except ParseError as error:
            error.row = first_row + (error.row or 0)
            raise

    def bad_rows(self, kinds: Kinds) -> Array:
        bad = self.unread
        wrong = self._wrong(kinds)
        for field in np.flatnonzero(self.seen & wrong):
            bad = bad | (self.found.flags[field] & wrong[field] != 0)
        return np.flatnonzero(bad)

    def fault(self, kinds: Kinds, row: int) -> ParseError:
        """The error of a bad row, without its place."""
        if self.failed[row]:
            return ParseError("the record fails its checksum; fetch the file again")
        if self.unread[row]:
            return ParseError("the record is not a tf.train.Example; write it as one")
        flags = self.found.flags[:, row] & self._wrong(kinds)
        field = int(np.flatnonzero(flags)[0])
        name = self.names[field]
        if flags[field] & DAMAGED:
            return ParseError("the value is not a tf.train.Feature; write it as one", column=name)
        now, before = _TITLES[flags[field]], _TITLES[kinds[name]]
        reason = f"the feature is {now} here, but {before} in earlier records; give it one type"
        return ParseError(reason, column=name)

    def columns(self, names: Sequence[str], kinds: Kinds, lists: Set[str]) -> dict[str, Cells]:
        """Of the first `names`. Single values stand for themselves, except in the columns of `lists`."""
        own = [kinds.get(name, 0) for name in names]
        listed = [name in lists or bool(seen & LISTED) for name, seen in zip(names, self.seen, strict=False)]
        texts = [field for field, kind in enumerate(own) if kind == BYTES and not listed[field]]
        found = self.found
        offsets, data = parser.item_texts(self.records.text, found.cells, texts, found.text_bytes[texts])
        text_offsets = dict(zip(texts, offsets, strict=True))
        present = found.flags & KINDS != 0

        def column(field: int) -> pa.Array:
            valid = None if present[field].all() else present[field]
            if not own[field]:
                return pa.nulls(self.records.size)
            if listed[field]:
                return self._lists(field, own[field], valid)
            if own[field] == BYTES:
                return arrow_texts(text_offsets[field], data, valid, binary=True)
            return _numbers(found.cells[field], own[field], valid)

        return {name: pa.chunked_array([column(field)]) for field, name in enumerate(names)}

    def _lists(self, field: int, kind: int, valid: Array | None) -> pa.Array:
        offsets, items = parser.list_items(self.found, field)
        if kind == BYTES:
            sizes = self.found.text_bytes[[field]]
            (bounds,), data = parser.item_texts(self.records.text, items[None], [0], sizes)
            values = arrow_texts(bounds, data, binary=True)
        else:
            values = _numbers(items, kind, None)
        nulls = None if valid is None else arrow_numbers(~valid)
        return pa.ListArray.from_arrays(arrow_numbers(offsets), values, mask=nulls)

    def _wrong(self, kinds: Kinds) -> Array:
        """The flags that spoil a row, for each feature."""
        return np.array([DAMAGED | KINDS & ~kinds.get(name, 0) for name in self.names], np.uint8)


def _numbers(items: Array, kind: int, valid: Array | None) -> pa.Array:
    return arrow_numbers(items.astype(np.uint32).view(np.float32) if kind == FLOATS else items, valid)


def stepped(records: Spans, columns: int) -> Iterator[tuple[int, Spans]]:
    """As many records at a time as that many columns may have, each with the number of its first."""
    step = max(1, _MAX_CELLS // max(1, columns))
    for start in range(0, records.size, step):
        yield start, records.take(np.arange(start, min(start + step, records.size)))


def first_kinds(records: Spans, names: Sequence[str], *, framed: bool) -> Kinds:
    """As `Examples.kinds`, for any number of records. Checksums matter only where something is found."""
    kinds: Kinds = {}
    for _, some in stepped(records, len(names)) if names else ():
        if Examples(some, names, framed=False).seen.any():
            kinds = settled(kinds, Examples(some, names, framed=framed).kinds())
    return kinds


def settled(earlier: Mapping[str, int], later: Mapping[str, int]) -> Kinds:
    return {name: earlier.get(name) or later.get(name, 0) for name in {**earlier, **later}}


def with_new_names(records: Spans, known: Sequence[str], *, framed: bool) -> list[str]:
    """These names and those of all other features in the records, sorted: a writer's order means nothing."""
    others = parser.other_names(records, tuple(known))
    if others.size and framed and (failed := failed_checksums(records)).any():
        others = parser.other_names(records.take(~failed), tuple(known))
    if not others.size:
        return list(known)
    distinct = others.to_arrow().unique()
    if len(known) + len(distinct) > MAX_FEATURES:
        raise ParseError(f"there are over {MAX_FEATURES:,} features; name those that you need")
    try:
        return sorted([*known, *map(bytes.decode, distinct.to_pylist())])
    except UnicodeDecodeError as error:
        token = error.object.decode(errors="backslashreplace")
        raise ParseError("a feature's name is not UTF-8; name those that you need", token=token) from None
