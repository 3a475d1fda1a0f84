"""Spells `tf.train.Example`s in their frames, a feature at a time. `tf_example_parser.py` draws them."""

from typing import NamedTuple

import numpy as np

from sparsefeed.kernels.formats.tf_records import FRAME, HEADER, seal
from sparsefeed.kernels.formats.tf_wire import FIRST, SECOND, THIRD
from sparsefeed.runtime.compile import Array, inline, kernel, wide
from sparsefeed.runtime.memory import INT64, empty, readonly
from sparsefeed.runtime.simd import leading_zeros, prefetch

_LONGEST = 10  # bytes of a varint
_AHEAD = 16  # rows


class Items(NamedTuple):
    """Values as a list holds them, end to end."""

    tag: int  # of that list in a `Feature`
    text: Array
    offsets: Array


class Feature(NamedTuple):
    """Row `i` has the spelled items from `bounds[i]` to `bounds[i + 1]`, if it has the feature at all."""

    name: Array
    tag: int
    text: Array
    bounds: Array
    present: Array


def float_items(values: Array) -> Items:
    """`values` are float32."""
    return Items(SECOND, readonly(values.view(np.uint8)), np.arange(0, values.nbytes + 1, 4))


def integer_items(values: Array) -> Items:
    text = empty(_LONGEST * len(values), np.uint8)
    offsets = empty(len(values) + 1, INT64)
    _spell_integers(readonly(values), text, offsets)
    return Items(THIRD, readonly(text), offsets)


def bytes_items(bounds: Array, data: Array) -> Items:
    text = empty(len(data) + _LONGEST * len(bounds), np.uint8)
    offsets = empty(len(bounds), INT64)
    _spell_bytes(readonly(data), bounds.astype(INT64), text, offsets)
    return Items(FIRST, readonly(text), offsets)


def framed_examples(features: list[Feature], rows: int) -> tuple[Array, Array]:
    """The rows as a TFRecord file holds them, and the bounds of their frames."""
    places = np.zeros(rows, INT64)
    for feature in features:
        _measure(feature, places)
    bounds = empty(rows + 1, INT64)
    _bound(places, bounds)
    text = empty(bounds[-1] + 8, np.uint8)
    _open_examples(text, bounds, places)
    for feature in features:
        _write(feature, text, places)
    seal(text, bounds)
    return text[:-8], bounds


@inline
def _put_varint(text: Array, at: int, number: int) -> int:
    rest = np.uint64(number)
    while rest > np.uint64(0x7F):
        text[np.uint64(at)] = rest | np.uint64(0x80)
        rest >>= np.uint64(7)
        at += 1
    text[np.uint64(at)] = rest
    return at + 1


@inline
def _open(text: Array, at: int, tag: int, size: int) -> int:
    """Write what comes before a payload of this size."""
    text[np.uint64(at)] = tag
    return _put_varint(text, at + 1, size)


@inline
def _field_bytes(size: int) -> int:
    """With the tag and the length, for a payload of this size."""
    return size + 2 if size < 0x80 else size + 1 + (70 - leading_zeros(size)) // 7


@inline
def _copy(text: Array, at: int, source: Array, start: int, end: int) -> int:
    for done in range(end - start):
        text[np.uint64(at + done)] = source[np.uint64(start + done)]
    return at + end - start


@inline
def _sizes(feature: Feature, row: int) -> tuple[int, int, int]:
    """The payloads of a row's items, list and entry. Numbers, if any, are packed in one field."""
    items = feature.bounds[row + 1] - feature.bounds[row]
    listed = _field_bytes(items) if items and feature.tag != FIRST else items
    return items, listed, _field_bytes(len(feature.name)) + _field_bytes(_field_bytes(listed))


@kernel
def _spell_integers(values: Array, text: Array, offsets: Array) -> None:
    at = offsets[0] = 0
    for i in range(len(values)):
        at = offsets[i + 1] = _put_varint(text, wide(at), values[i])


@kernel
def _spell_bytes(data: Array, bounds: Array, text: Array, offsets: Array) -> None:
    at = offsets[0] = 0
    for i in range(len(bounds) - 1):
        at = _open(text, wide(at), wide(FIRST), bounds[i + 1] - bounds[i])
        at = offsets[i + 1] = _copy(text, at, data, bounds[i], bounds[i + 1])


@kernel
def _measure(feature: Feature, sizes: Array) -> None:
    for row in range(len(sizes)):
        sizes[row] += feature.present[row] * _field_bytes(_sizes(feature, row)[2])


@kernel
def _bound(sizes: Array, bounds: Array) -> None:
    bounds[0] = 0
    for row in range(len(sizes)):
        bounds[row + 1] = bounds[row] + FRAME + _field_bytes(sizes[row])


@kernel
def _open_examples(text: Array, bounds: Array, places: Array) -> None:
    """`places` turn from the size of each row's entries into where they start."""
    for row in range(len(places)):
        places[row] = _open(text, bounds[row] + HEADER, wide(FIRST), places[row])


@kernel
def _write(feature: Feature, text: Array, places: Array) -> None:
    name, tag, spelled, bounds, present = feature
    for row in range(len(places)):
        prefetch(text, places[min(row + _AHEAD, len(places) - 1)] + _LONGEST)  # each is in another cache line
        if not present[row]:
            continue
        items, listed, entry = _sizes(feature, row)
        at = _open(text, places[row], wide(FIRST), entry)
        at = _open(text, at, wide(FIRST), len(name))
        at = _copy(text, at, name, wide(0), len(name))
        at = _open(text, at, wide(SECOND), _field_bytes(listed))
        at = _open(text, at, tag, listed)
        if listed != items:
            at = _open(text, at, wide(FIRST), items)
        places[row] = _copy(text, at, spelled, bounds[row], bounds[row + 1])
