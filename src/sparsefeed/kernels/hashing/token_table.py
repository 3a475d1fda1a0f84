"""A hash table of tokens, which numbers and counts them. Tokens are compared in full, so it is exact.

Each token has a record of 64-bit words: its count, its length and number, and its bytes. A slot holds 32
bits of the token's hash above the record's place. Probing starts at the hash's top bits, so that growing
the table reads no record.
"""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT64, empty
from sparsefeed.runtime.simd import (
    LANES,
    bits,
    leading_zeros,
    load_unchecked,
    prefetch,
    store,
    trailing_zeros,
)
from sparsefeed.runtime.threads import in_order

MAX_TOKENS = 1 << 30
HEAD = 2  # the words of a record before its bytes
_LOW = 0xFFFFFFFF
_SLACK = 8  # words behind the last record, for wide loads and stores to land in
_AHEAD = 16  # tokens between asking memory for a slot, asking for its record, and using both
_CACHED_SLOTS = 1 << 16
_PART = 1 << 17  # the tokens that a thread copies out at a time


class TokenTable:
    def __init__(self) -> None:
        self.size = 0
        self.records = np.zeros(256, INT64)
        self._used = 1  # so that no slot in use is 0
        self._slots = np.zeros(64, np.uint64)
        # Without it, tokens that were made to share their hashes' top bits would form one long chain.
        self._scramble = int.from_bytes(os.urandom(8), signed=True) | 1

    def add(self, tokens: Spans, hashes: Array, weights: Array | None = None) -> None:
        """Count each token, once or by its weight. New ones are numbered as they come."""
        done, weights = 0, np.empty(0, INT64) if weights is None else weights
        while True:
            room = len(self._slots) // (8 if len(self._slots) < _CACHED_SLOTS else 2)
            done, self.size, self._used = _add(
                *tokens, hashes, weights, *self._arrays(), done, self.size, self._used, room
            )
            if done == tokens.size:
                return
            if self.size == room:
                self._grow_slots()
            else:
                self._grow_records(int(tokens.ends[done] - tokens.starts[done]) // 8 + HEAD + 1)

    def find(
        self, tokens: Spans, hashes: Array, dtype: np.dtype, unknown: int = -1, spread: int = 1
    ) -> Array:
        """Each token's number, or else `unknown + hash % spread`."""
        numbers = empty(len(hashes), dtype)
        _find(*tokens, hashes, *self._arrays(), unknown, spread, numbers)
        return numbers

    def places(self) -> Array:
        """Where the records start, by number. A place in `records` holds the count."""
        places = empty(self.size, INT64)
        _list_records(self.records, places)
        return places

    def tokens_at(self, places: Array, threads: int | None = 1) -> pa.Array:
        offsets, parts = empty(len(places) + 1, INT64), range(0, len(places), _PART)

        def measure(first: int) -> None:
            _measure(self.records, places[first : first + _PART], offsets[first + 1 :])

        def pack(first: int) -> None:
            own = offsets[first : first + _PART + 1]
            _pack(self.records.view(np.uint8), places[first : first + _PART], own, packed[: own[-1]])

        offsets[0] = 0
        list(in_order(measure, parts, threads))
        packed = empty(int(np.cumsum(offsets, out=offsets)[-1]), np.uint8)
        list(in_order(pack, parts, threads))
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(packed)]
        return pa.Array.from_buffers(pa.large_binary(), len(places), buffers)

    def _arrays(self) -> tuple[Any, Any, Any, Any]:
        return self._slots, self.records, self.records.view(np.uint8), self._scramble

    def _grow_slots(self) -> None:
        if self.size >= MAX_TOKENS:
            raise ValueError(f"there are over {MAX_TOKENS:,} distinct tokens; use Hashed for this column")
        old = self._slots
        self._slots = empty(len(old) * (4 if len(old) < _CACHED_SLOTS else 2), np.uint64)
        self._slots.fill(0)
        _move_slots(old, self._slots)

    def _grow_records(self, more: int) -> None:
        needed = self._used + more + _SLACK
        if needed > _LOW:
            raise ValueError("the distinct tokens take over 32 GiB; use Hashed for this column")
        old, self.records = self.records, empty(min(2 * needed, _LOW), INT64)
        self.records[: self._used] = old[: self._used]


@inline
def _tag(hashes: Array, i: int, scramble: int) -> np.uint64:
    return hashes[np.uint64(i)] * np.uint64(scramble) & ~np.uint64(_LOW)


@inline
def _home(slots: Array, tag: np.uint64) -> np.uint64:
    return tag >> np.uint64(leading_zeros(np.uint64(len(slots))) + 1)


@inline
def _same(text: Array, at: int, stored: Array, other: int, length: int) -> bool:
    while True:
        differences = bits(load_unchecked(text, at, 32) != load_unchecked(stored, other, 32))
        if length <= 32 or differences:
            return trailing_zeros(differences) >= length
        at, other, length = at + 32, other + 32, length - 32


@inline
def _probe(
    text: Array, start: int, length: int, tag: np.uint64, slots: Array, records: Array, stored: Array
) -> tuple[np.uint64, np.uint64]:
    """The token's slot and its record's place, or the free slot where it belongs and 0."""
    at = _home(slots, tag)
    while slots[at]:
        place = slots[at] ^ tag
        if (
            place <= np.uint64(_LOW)
            and records[place + np.uint64(1)] & _LOW == length
            and _same(text, start, stored, 8 * (wide(place) + HEAD), length)
        ):
            return at, place
        at = at + np.uint64(1) & np.uint64(len(slots) - 1)
    return at, np.uint64(0)


@inline
def _look_ahead(hashes: Array, i: int, slots: Array, records: Array, scramble: int) -> None:
    if len(slots) > _CACHED_SLOTS and i + 2 * _AHEAD < len(hashes):
        prefetch(slots, _home(slots, _tag(hashes, i + 2 * _AHEAD, scramble)))
        tag = _tag(hashes, i + _AHEAD, scramble)
        at = _home(slots, tag)
        place = min(slots[at] ^ tag, slots[at + np.uint64(1) & np.uint64(len(slots) - 1)] ^ tag)
        likely = wide(place) if place <= np.uint64(_LOW) else 0
        prefetch(records, likely)
        prefetch(records, likely + HEAD + 3)


@kernel
def _add(
    text: Array,
    starts: Array,
    ends: Array,
    hashes: Array,
    weights: Array,
    slots: Array,
    records: Array,
    stored: Array,
    scramble: int,
    first: int,
    size: int,
    used: int,
    room: int,
) -> tuple[int, int, int]:
    """Go on from token `first` until the end, or until a new token finds no room."""
    for i in range(first, len(starts)):
        _look_ahead(hashes, i, slots, records, scramble)
        start, tag = wide(starts[np.uint64(i)]), _tag(hashes, i, scramble)
        length, weight = ends[np.uint64(i)] - start, weights[i] if len(weights) else 1
        at, place = _probe(text, start, length, tag, slots, records, stored)
        if place:
            records[place] += weight
            continue
        words = HEAD + (length + 7) // 8
        if size == room or used + words + _SLACK > len(records):
            return i, size, used
        slots[at], records[used], records[used + 1] = tag | np.uint64(used), weight, size << 32 | length
        for done in range(0, length, 32):
            store(stored, 8 * (used + HEAD) + done, load_unchecked(text, start + done, 32))
        size, used = size + 1, used + words
    return len(starts), size, used


@kernel
def _find(
    text: Array,
    starts: Array,
    ends: Array,
    hashes: Array,
    slots: Array,
    records: Array,
    stored: Array,
    scramble: int,
    unknown: int,
    spread: int,
    numbers: Array,
) -> None:
    for i in range(len(starts)):
        _look_ahead(hashes, i, slots, records, scramble)
        start = wide(starts[i])
        place = _probe(text, start, ends[i] - start, _tag(hashes, i, scramble), slots, records, stored)[1]
        if place:
            numbers[i] = records[place + np.uint64(1)] >> 32
        else:
            numbers[i] = unknown + (wide(hashes[i] % np.uint64(spread)) if spread > 1 else 0)


@kernel
def _move_slots(old: Array, new: Array) -> None:
    """`old` is used up: its slots are first moved together, since no branch could guess which are in use."""
    count = np.uint64(0)
    for first in range(0, len(old), LANES):
        used = bits(load_unchecked(old, first, LANES) != 0)
        for lane in range(LANES):
            old[count] = old[first + lane]
            count += used >> np.uint64(lane) & np.uint64(1)
    for slot in old[:count]:
        at = _home(new, slot)
        while new[at]:
            at = at + np.uint64(1) & np.uint64(len(new) - 1)
        new[at] = slot


@inline
def length_at(records: Array, place: int) -> int:
    return records[place + 1] & _LOW


@kernel
def _list_records(records: Array, places: Array) -> None:
    place = 1
    for number in range(len(places)):
        places[number] = place
        place += HEAD + (length_at(records, place) + 7) // 8


@kernel
def _measure(records: Array, places: Array, lengths: Array) -> None:
    for i in range(len(places)):
        prefetch(records, places[min(i + 4 * _AHEAD, len(places) - 1)] + 1)
        lengths[i] = length_at(records, places[i])


@kernel
def _pack(stored: Array, places: Array, offsets: Array, packed: Array) -> None:
    for i in range(len(places)):
        prefetch(stored, 8 * (places[min(i + 4 * _AHEAD, len(places) - 1)] + HEAD))
        for done in range(0, offsets[i + 1] - offsets[i], 32):  # the next token overwrites the excess
            store(packed, offsets[i] + done, load_unchecked(stored, 8 * (places[i] + HEAD) + done, 32))
