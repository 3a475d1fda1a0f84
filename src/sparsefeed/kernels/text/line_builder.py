"""Builds lines of text in passes, each of which adds one part to the end of every line."""

import numpy as np

from sparsefeed.kernels.numbers.spelling import LONGEST, WIDE, Spelled
from sparsefeed.runtime.compile import Array, inline, kernel
from sparsefeed.runtime.memory import empty, readonly
from sparsefeed.runtime.simd import Vector, load, load_unchecked, store

_Text = tuple[Array, Array]  # bytes, and where each line or string starts in them
_Entries = tuple[Spelled, Spelled, Spelled]  # fields, indices and values
_Style = tuple[int, bool, bool, int]  # the separator, whether there are fields and values, the size of `:1`

_NEWLINE, _COLON, _ONE = b"\n:1"


class Lines:
    """Line `r` is `text[starts[r] : starts[r + 1]]`, newline included. All are empty at first."""

    def __init__(self, count: int) -> None:
        self.text = np.full(count + WIDE, _NEWLINE, np.uint8)
        self.starts = np.arange(count + 1)

    def finished(self) -> memoryview:
        return self.text[: self.starts[-1]].data

    def add_numbers(self, prefix: bytes, numbers: Spelled) -> None:
        """One number a line."""
        self.add_entries(prefix, b" ", np.arange(len(self.starts)), numbers)

    def add_entries(
        self,
        prefix: bytes,
        separator: bytes,
        offsets: Array,
        indices: Spelled,
        values: Spelled | None = None,
        fields: Spelled | None = None,
        ones: bool = False,
    ) -> None:
        """Each line's `[field:]index[:value]`s, if any, after a prefix. `ones` writes `:1` for no value."""
        parts = 1 + (values is not None) + (fields is not None)
        one_size = len(":1") if ones else 0
        _, spans = indices
        room = len(prefix) * len(offsets) + (parts * (LONGEST + 1) + one_size) * len(spans)
        style = separator[0], fields is not None, values is not None, one_size
        entries = fields or indices, indices, values or indices
        _add_entries(*self._grow(room), np.frombuffer(prefix, np.uint8), offsets, entries, style)

    def add_texts(self, prefix: bytes, present: Array, offsets: Array, characters: Array) -> None:
        """One string of an Arrow array a line, after a prefix, where `present`."""
        lines = self._grow(len(prefix) * len(offsets) + int(offsets[-1] - offsets[0]))
        strings = readonly(characters), readonly(offsets)
        _add_texts(*lines, np.frombuffer(prefix, np.uint8), readonly(present), strings)

    def _grow(self, room: int) -> tuple[_Text, _Text]:
        """The lines so far, and the larger ones that are to be filled."""
        old = self.text, self.starts
        self.text = empty(int(self.starts[-1]) + room + WIDE, np.uint8)
        self.starts = np.zeros_like(self.starts)
        return old, (self.text, self.starts)


@kernel
def _add_entries(
    old: _Text, new: _Text, prefix: Array, offsets: Array, entries: _Entries, style: _Style
) -> None:
    old_text, old_starts = old
    text, starts = new
    fields, indices, values = entries
    separator, has_fields, has_values, one_size = style
    at = 0
    for row in range(len(offsets) - 1):
        at = _copy(old_text, old_starts[row], old_starts[row + 1] - 1, text, at)
        first, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        if first < stop:
            for byte in prefix:
                at = _put(text, at, byte)
            for entry in range(first, stop):
                # Loads come first: some processors hold them back until earlier stores know their place.
                index, value = _fetch(indices, entry), _fetch(values, entry)
                if has_fields:
                    at = _put_number(text, at, _fetch(fields, entry))
                    at = _put(text, at, _COLON)
                at = _put_number(text, at, index)
                _put(text, at, _COLON)
                if has_values:
                    at = _put_number(text, at + 1, value)
                else:
                    _put(text, at + 1, _ONE)
                    at += one_size
                at = _put(text, at, separator)
            at -= 1
        starts[row + 1] = at = _put(text, at, _NEWLINE)


@kernel
def _add_texts(old: _Text, new: _Text, prefix: Array, present: Array, strings: _Text) -> None:
    old_text, old_starts = old
    text, starts = new
    characters, offsets = strings
    at = 0
    for row in range(len(offsets) - 1):
        at = _copy(old_text, old_starts[row], old_starts[row + 1] - 1, text, at)
        if present[row]:
            for byte in prefix:
                at = _put(text, at, byte)
            at = _copy(characters, offsets[row], offsets[row + 1], text, at)
        starts[row + 1] = at = _put(text, at, _NEWLINE)


@inline
def _fetch(numbers: Spelled, entry: int) -> tuple[Vector, int]:
    text, spans = numbers
    return load_unchecked(text, spans[entry] >> 8, 32), spans[entry] & 255


@inline
def _put_number(text: Array, at: int, number: tuple[Vector, int]) -> int:
    characters, size = number
    store(text, at, characters)
    return at + size


@inline
def _put(text: Array, at: int, byte: int) -> int:
    text[np.uint64(at)] = byte
    return at + 1


@inline
def _copy(source: Array, start: int, stop: int, text: Array, at: int) -> int:
    done = 0
    while done < stop - start:
        store(text, at + done, load(source, start + done, 32))
        done += 32
    return at + stop - start
