"""All stages after marking in one call, a run of tokens at a time.

What the stages hand on then stays in the core's own cache, and Python has less to do for each block. Both
count most on several threads, which would pass buffers and the interpreter from core to core.
"""

from typing import NamedTuple

import numpy as np

from sparsefeed.kernels.hashing.buckets import buckets, fill_buckets, fill_fingerprints, fingerprints
from sparsefeed.kernels.numbers.float_lanes import floats_in_lanes
from sparsefeed.kernels.numbers.integer_lanes import integers_in_lanes, short_indices
from sparsefeed.kernels.numbers.number_parser import read_numbers
from sparsefeed.kernels.text.pairs import AT_FIRST_DELIMITER, cut_nearby
from sparsefeed.kernels.text.spans import Spans, is_blank
from sparsefeed.kernels.text.tokenizer import SLACK, Marked, bitmaps_in, list_bits
from sparsefeed.runtime.compile import Array, inline, kernel, pays_off, wide
from sparsefeed.runtime.memory import INT32, empty, index_dtype
from sparsefeed.runtime.simd import load, scratch, store

FEW_PAIRS = 4096  # a program that reads no more than this should not wait for another kernel to compile

_TOKENS = 1024  # in a run, and up to a step more
_STEP_WORDS = 8
_WHOLE = 64  # runs are multiples of this, so that the stages have no half-filled vectors
_ROOM = _TOKENS + 64 * _STEP_WORDS + _WHOLE + SLACK


def hashed_ids(tokens: Marked, num_buckets: int) -> Array:
    if not pays_off(fill_ids, tokens.size):
        return buckets(fingerprints(tokens.spans()), num_buckets)
    ids = empty(tokens.size, index_dtype(num_buckets))
    fill_ids(tokens.text, tokens.marks, num_buckets, ids)
    return ids


def plain_pairs(
    pairs: Marked, within: int, width: int, base: int, dtype: np.dtype
) -> tuple[Array, Array] | None:
    """The indices and values of many good pairs of digits, the byte `within`, and a float. Else `None`."""
    if pairs.size < FEW_PAIRS or dtype.kind != "f":
        return None
    indices, values = empty(pairs.size, index_dtype(width)), empty(pairs.size, dtype)
    left = empty(3 * pairs.size, INT32)
    count = fill_pairs(pairs.text, pairs.marks, within, width, base, indices, values, left)
    if count > 0:
        places, starts, ends = left[: 3 * count].reshape(-1, 3).T.copy()
        values[places], bad = read_numbers(Spans(pairs.text, starts, ends), dtype)
        return None if len(bad) else (indices, values)
    return None if count else (indices, values)


class _Run(NamedTuple):
    first: int  # the number of its first token
    size: int
    words: int  # of the marks, listed so far
    ended: int  # how many tokens' ends those hold


_BEFORE_ALL = _Run(first=0, size=0, words=0, ended=0)


@inline
def _next_run(last: _Run, marks: Array, total: int, starts: Array, ends: Array) -> _Run:
    """List more tokens, behind those that the last run left over."""
    _, firsts, lasts, ranks = bitmaps_in(marks)
    store(starts, 0, load(starts, last.size, _WHOLE))
    store(ends, 0, load(ends, last.size, _WHOLE))
    first = last.first + last.size
    start = stop = last.words
    begun = wide(ranks[start])
    while stop < len(ranks) and wide(ranks[stop]) < begun + _TOKENS:
        stop += _STEP_WORDS
    count = (wide(ranks[stop]) if stop < len(ranks) else total) - begun
    list_bits(firsts[start:stop], count, 64 * start, starts[begun - first :])
    ended = last.ended + list_bits(lasts[start:stop], count, 64 * start, ends[last.ended - first :])
    size = ended - first if ended == total else (ended - first) & -_WHOLE
    return _Run(first, size, stop, ended)


@kernel
def fill_ids(text: Array, marks: Array, num_buckets: int, ids: Array) -> None:
    starts, ends = scratch(_ROOM, np.int32), scratch(_ROOM, np.int32)
    hashes = scratch(_ROOM, np.uint64)
    run = _BEFORE_ALL
    while run.ended < len(ids):
        run = _next_run(run, marks, len(ids), starts, ends)
        fill_fingerprints(text, starts[: run.size], ends[: run.size], hashes[: run.size])
        fill_buckets(hashes[: run.size], num_buckets, ids[run.first :])


@kernel
def fill_pairs(
    text: Array, marks: Array, within: int, width: int, base: int, indices: Array, values: Array, left: Array
) -> int:
    """How many values are left to read, or -1 to give up. `left` gets the number, start and end of each."""
    all_starts, all_ends = scratch(_ROOM, np.int32), scratch(_ROOM, np.int32)
    odd = scratch(_ROOM, np.int32)
    all_key_ends, all_value_starts = scratch(_ROOM, np.int32), scratch(_ROOM, np.int32)
    run = _BEFORE_ALL
    count = 0
    while run.ended < len(indices):
        run = _next_run(run, marks, len(indices), all_starts, all_ends)
        starts, key_ends = all_starts[: run.size], all_key_ends[: run.size]
        value_starts, ends = all_value_starts[: run.size], all_ends[: run.size]
        own = indices[run.first :]
        if not short_indices(text, starts, ends, within, width, base, own, value_starts):
            if not cut_nearby(text, starts, ends, within, AT_FIRST_DELIMITER, key_ends, value_starts):
                return -1
            if integers_in_lanes(text, starts, key_ends, base, width - 1 + base, base, own, odd):
                return -1
        for i in odd[: floats_in_lanes(text, value_starts, ends, values[run.first :], odd)]:
            if 3 * count == len(left) or is_blank(text[value_starts[i]]) or is_blank(text[ends[i] - 1]):
                return -1
            left[3 * count] = run.first + i
            left[3 * count + 1], left[3 * count + 2] = value_starts[i], ends[i]
            count += 1
    return count
