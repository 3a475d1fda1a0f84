"""A hash table of tokens, which numbers and counts them. Tokens are compared in full, so it is exact.

Each token has a record of 64-bit words: its count, its length and number, and its bytes. A slot holds 32
bits of the token's hash above the record's place. Probing starts at the hash's top bits, so that growing
the table reads no record.
"""

import os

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
    load_word,
    multiply_high,
    prefetch,
    store,
    trailing_zeros,
)
from sparsefeed.runtime.threads import in_order

_Table = tuple[Array, Array, Array, int]  # the slots, the records, those as bytes, and the scramble
_Others = tuple[int, int]  # the first number for tokens that are not in the table, and how many there are
_Shifts = tuple[int, int, int]  # the first is added to the numbers below the second, the third to the rest
_State = tuple[int, int, int]  # the next token to add, the count of records, and the words that they take

MAX_TOKENS = 1 << 30
HEAD = 2  # the words of a record before its bytes
_LOW = 0xFFFFFFFF
_SLACK = 8  # words behind the last record, for wide loads and stores to land in
_AHEAD = 16  # tokens between asking memory for a slot, asking for its record, and using both
_MASKS = (np.tri(17, 16, -1, np.uint8) * 255).view(np.uint64)  # of the first 0 to 16 bytes
_CACHED_SLOTS = 1 << 16
_BLOCK = 1 << 17  # the tokens that a thread copies out at a time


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
        done = 0
        weights = np.empty(0, INT64) if weights is None else weights
        while True:
            room = len(self._slots) // (8 if len(self._slots) < _CACHED_SLOTS else 2)
            state = done, self.size, self._used
            done, self.size, self._used = _add(tokens, hashes, weights, self._table(), state, room)
            if done == tokens.size:
                return
            if self.size == room:
                self._grow_slots()
            else:
                self._grow_records(int(tokens.ends[done] - tokens.starts[done]) // 8 + HEAD + 1)

    def find(
        self,
        tokens: Spans,
        hashes: Array,
        dtype: np.dtype,
        unknown: int = -1,
        spread: int = 1,
        shifts: _Shifts = (0, 0, 0),
    ) -> Array:
        """Each token's number after the `shifts`, or else `unknown + hash % spread`."""
        numbers = empty(len(hashes), dtype)
        _find(*tokens, hashes, self._table(), (unknown, spread), shifts, numbers)
        return numbers

    def places(self) -> Array:
        """Where the records start, by number. A place in `records` holds the count."""
        places = empty(self.size, INT64)
        _list_records(self.records, places)
        return places

    def tokens_at(self, places: Array, threads: int | None = 1) -> pa.Array:
        offsets = empty(len(places) + 1, INT64)
        firsts = range(0, len(places), _BLOCK)

        def measure(first: int) -> None:
            _measure(self.records, places[first : first + _BLOCK], offsets[first + 1 :])

        def pack(first: int) -> None:
            own = offsets[first : first + _BLOCK + 1]
            _pack(self.records.view(np.uint8), places[first : first + _BLOCK], own, packed[: own[-1]])

        offsets[0] = 0
        list(in_order(measure, firsts, threads))
        packed = empty(int(np.cumsum(offsets, out=offsets)[-1]), np.uint8)
        list(in_order(pack, firsts, threads))
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(packed)]
        return pa.Array.from_buffers(pa.large_binary(), len(places), buffers)

    def _table(self) -> _Table:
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
        old = self.records
        self.records = empty(min(2 * needed, _LOW), INT64)
        self.records[: self._used] = old[: self._used]


def quick_hashes(tokens: Spans, keys: tuple[np.uint64, np.uint64]) -> Array:
    """Enough for a table that only counts, in a third of the time of fingerprints. `keys` are random."""
    hashes = empty(tokens.size, np.uint64)
    _fill_hashes(*tokens, keys, hashes)
    return hashes


@kernel
def _fill_hashes(
    text: Array, starts: Array, ends: Array, keys: tuple[np.uint64, np.uint64], hashes: Array
) -> None:
    """Each 16 bytes are folded in by one wide product, as in Wang Yi's wyhash."""
    for i in range(len(starts)):
        at, end = wide(starts[i]), wide(ends[i])
        state = keys[1] * np.uint64(2 * (end - at) + 1)
        while end - at > 32:
            a, b = load_word(text, at, np.uint64), load_word(text, at + 8, np.uint64)
            state = _folded(a ^ keys[0], b ^ state)
            at += 16
        a, b, c, d = _short_words(text, at, end - at)
        hashes[i] = _folded(c ^ keys[0], d ^ _folded(a ^ keys[0], b ^ state))


@inline
def _folded(a: np.uint64, b: np.uint64) -> np.uint64:
    return a * b ^ multiply_high(a, b)


@inline
def _tag(hashes: Array, i: int, scramble: int) -> np.uint64:
    return hashes[np.uint64(i)] * np.uint64(scramble) & ~np.uint64(_LOW)


@inline
def _home(slots: Array, tag: np.uint64) -> np.uint64:
    return tag >> np.uint64(leading_zeros(np.uint64(len(slots))) + 1)


@inline
def _next_slot(slots: Array, at: np.uint64) -> np.uint64:
    return at + np.uint64(1) & np.uint64(len(slots) - 1)


@inline
def _short_words(text: Array, at: int, length: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    """The first and the last 16 of up to 32 bytes, filled up with zeros. No branch depends on the length."""
    size = min(length, 16)
    masks = _MASKS[np.uint64(size)]
    last = at + length - size
    return (
        load_word(text, at, np.uint64) & masks[0],
        load_word(text, at + 8, np.uint64) & masks[1],
        load_word(text, last, np.uint64) & masks[0],
        load_word(text, last + 8, np.uint64) & masks[1],
    )


@inline
def _same(text: Array, at: int, stored: Array, other: int, length: int) -> bool:
    while True:
        differences = bits(load_unchecked(text, at, 32) != load_unchecked(stored, other, 32))
        if length <= 32 or differences:
            return trailing_zeros(differences) >= length
        at, other = at + 32, other + 32
        length -= 32


@inline
def _probe(
    table: _Table, text: Array, start: int, length: int, tag: np.uint64
) -> tuple[np.uint64, np.uint64]:
    """The token's slot and its record's place, or the free slot where it belongs and 0."""
    slots, records, stored, _ = table
    at = _home(slots, tag)
    while slots[at]:
        place = slots[at] ^ tag  # which has no high bits left if the tags agree
        is_alike = place <= np.uint64(_LOW) and records[place + np.uint64(1)] & _LOW == length
        if is_alike and _same(text, start, stored, 8 * (wide(place) + HEAD), length):
            return at, place
        at = _next_slot(slots, at)
    return at, np.uint64(0)


@inline
def _look_ahead(table: _Table, hashes: Array, i: int) -> None:
    slots, records, _, scramble = table
    if len(slots) > _CACHED_SLOTS and i + 2 * _AHEAD < len(hashes):
        prefetch(slots, _home(slots, _tag(hashes, i + 2 * _AHEAD, scramble)))
        tag = _tag(hashes, i + _AHEAD, scramble)
        at = _home(slots, tag)
        place = min(slots[at] ^ tag, slots[_next_slot(slots, at)] ^ tag)
        likely = wide(place) if place <= np.uint64(_LOW) else 0
        prefetch(records, likely)
        prefetch(records, likely + HEAD + 3)


@kernel
def _add(tokens: Spans, hashes: Array, weights: Array, table: _Table, state: _State, room: int) -> _State:
    """Go on until the end, or until a new token finds no room."""
    text, starts, ends = tokens
    slots, records, stored, scramble = table
    first, size, used = state
    for i in range(first, len(starts)):
        _look_ahead(table, hashes, i)
        start = wide(starts[np.uint64(i)])
        tag = _tag(hashes, i, scramble)
        length = ends[np.uint64(i)] - start
        weight = weights[i] if len(weights) else 1
        at, place = _probe(table, text, start, length, tag)
        if place:
            records[place] += weight
            continue
        words = HEAD + (length + 7) // 8
        if size == room or used + words + _SLACK > len(records):
            return i, size, used
        slots[at] = tag | np.uint64(used)
        records[used], records[used + 1] = weight, size << 32 | length
        for done in range(0, length, 32):
            store(stored, 8 * (used + HEAD) + done, load_unchecked(text, start + done, 32))
        size += 1
        used += words
    return len(starts), size, used


@kernel
def _find(
    text: Array,
    starts: Array,
    ends: Array,
    hashes: Array,
    table: _Table,
    others: _Others,
    shifts: _Shifts,
    numbers: Array,
) -> None:
    unknown, spread = others
    low_shift, split, high_shift = shifts
    _, records, _, scramble = table
    for i in range(len(starts)):
        _look_ahead(table, hashes, i)
        start = wide(starts[i])
        _, place = _probe(table, text, start, ends[i] - start, _tag(hashes, i, scramble))
        if place:
            number = records[place + np.uint64(1)] >> 32
            numbers[i] = number + (low_shift if number < split else high_shift)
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
            at = _next_slot(new, at)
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
