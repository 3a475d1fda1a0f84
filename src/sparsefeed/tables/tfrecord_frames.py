"""Which records of a TFRecord file belong to a split, and what their numbers are."""

import io
from collections.abc import Iterator

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.formats import wrapper_of
from sparsefeed.io.compression import codec_of
from sparsefeed.io.lines import Readable
from sparsefeed.io.sources import Source
from sparsefeed.io.splits import WHOLE, Split
from sparsefeed.io.streams import DecompressedStream, StoredStream
from sparsefeed.kernels.formats.tf_records import (
    BROKEN,
    HEADER,
    MAX_RECORD_BYTES,
    TOO_LONG,
    next_header,
    whole_records,
)
from sparsefeed.kernels.text.spans import MARGIN, Spans
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty, readonly
from sparsefeed.tables.table_block import BLOCK_BYTES

HEAD_BYTES = 1 << 18  # the size of the blocks in which a reader looks at others' records
OVER_THE_LIMIT = f"the record is over the limit of {MAX_RECORD_BYTES >> 20} MiB; split it into several"

_BLOCK_BYTES = 2 * BLOCK_BYTES  # over half of a record is names and lengths
_COLUMN_BYTES = 1 << 14
_MOST_BLOCKS = 8
_SEARCH_BYTES = 1 << 12
_TRIAL_BYTES = 1 << 15  # of sound frames that must follow a cut
_FAULTS = {
    BROKEN: "the record's length fails its checksum, so the file is damaged or no TFRecord; fetch it again",
    TOO_LONG: OVER_THE_LIMIT,
}
_CUT_OFF = "the file is cut off in this record; read it again once it is complete"
_NESTED = (
    "the record holds TFRecord data itself, which another reader has taken for the file's; compress the "
    "file, so that each reads it from its start"
)


def block_bytes(columns: int) -> int:
    """More for very many columns, since Python works on each in each block."""
    return _BLOCK_BYTES * min(1 + columns * _COLUMN_BYTES // _BLOCK_BYTES, _MOST_BLOCKS)


def can_skip_to_records(file: Source) -> bool:
    return file.has_ranges() and not wrapper_of(file.read_range(0, HEADER))


class SplitRecords:
    """With `by_bytes`, the records that start in the split's bytes. Else all are read, and some are kept."""

    def __init__(self, split: Split) -> None:
        self.file = split.file
        self.by_bytes = split.portion != WHOLE and can_skip_to_records(split.file)
        self.kept = WHOLE if self.by_bytes else split.portion  # of each block
        self.share = 0.0  # with `by_bytes`, once the last block has been given
        own = split.portion.of(self.file.size or 0)
        self.start = _record_start(self.file, own.start) if self.by_bytes else 0
        self.stop = _record_start(self.file, own.stop) if self.by_bytes else 0

    def read(self, stream: io.BufferedReader, columns: int) -> Iterator[Spans]:
        """Blocks of records. `stream` is the whole file, for a split that must be read from there."""
        if not self.by_bytes:
            yield from _blocks(_unwrapped(self.file, stream), self.file, 0, block_bytes(columns))
            return
        if_cut = _CUT_OFF if self.stop == self.file.size else _NESTED
        with self.file.open_range(self.start, self.stop) as own:
            for records in _blocks(own, self.file, self.start, block_bytes(columns), if_cut):
                self.share = own.position / (self.stop - self.start)
                yield records

    def earlier(self) -> Iterator[Spans]:
        """Small blocks of the records before those that `read` gives."""
        if self.start:
            with self.file.open_range(0, self.start) as stream:
                yield from _blocks(stream, self.file, 0, HEAD_BYTES, _NESTED)


def sampled(file: Source, size: int) -> Iterator[Spans]:
    """Small blocks, for a reader that will soon have seen enough."""
    with file.open_range(0, file.size or 0) if file.has_ranges() else file.open() as stream:
        yield from _blocks(_unwrapped(file, io.BufferedReader(stream)), file, 0, size)


def records_before(file: Source, position: int) -> int:
    """This reads the file up to there, so it is for errors only. What was counted is kept."""
    known = file.lines_before
    if position not in known:
        start = max(earlier for earlier in list(known) if earlier < position)
        with file.open_range(start, position) as stream:
            blocks = _blocks(stream, file, start, _BLOCK_BYTES, _NESTED)
            known[position] = known[start] + sum(records.size for records in blocks)
    return known[position]


def _unwrapped(file: Source, stream: io.BufferedReader) -> Readable:
    """TensorFlow is told of compression by an option, so a file's name need not say it."""
    wrapper = None if file.compressed else wrapper_of(stream.peek()[:HEADER])
    codec = wrapper and codec_of(wrapper)
    return DecompressedStream(StoredStream(stream, file.name, None), codec) if codec else stream


def _blocks(
    stream: Readable, file: Source, position: int, size: int, if_cut: str = _CUT_OFF
) -> Iterator[Spans]:
    """The whole records of a stream that starts at this `position`, and then any fault of the next."""
    rest: Array = np.empty(0, np.uint8)
    count = needed = 0
    while True:
        room = max(size, needed)
        text = empty(room + MARGIN, np.uint8)
        text[: len(rest)] = rest
        before = stream.tell()
        reason = None
        try:
            stream.readinto(text[len(rest) : room].data)
        except ParseError as error:
            reason = error.reason
        filled = len(rest) + stream.tell() - before
        records, stop, needed = whole_records(text, 0, filled)
        if records.size:
            yield records
        count += records.size
        rest = text[stop:filled]
        reason = reason or _FAULTS.get(needed) or (if_cut if len(rest) and filled < room else None)
        if reason:
            raise ParseError(reason, source=file.name, row=records_before(file, position) + count)
        if filled < room:
            return


def _record_start(file: Source, position: int) -> int:
    """Where the first record from `position` on starts, or else the file's size.

    The reader before it must arrive exactly there, so a wrong place is an error.
    """
    size = file.size or 0
    if not position:
        return 0
    start = position
    step = _SEARCH_BYTES
    while start < size:
        if start > position + 2 * MAX_RECORD_BYTES:
            records_before(file, start)  # which raises what is wrong
        text, filled = _window(file, start, step + HEADER - 1)
        at = -1
        while (at := next_header(text, at + 1, filled - HEADER + 1)) <= filled - HEADER:
            if _leads_on(file, start + at):
                return start + at
        start += step
        step = min(2 * step, BLOCK_BYTES)
    return size


def _leads_on(file: Source, start: int) -> bool:
    """Whether frames follow each other for a good way from here, which those within a value do not."""
    text, filled = _window(file, start, _TRIAL_BYTES)
    _, stop, needed = whole_records(text, 0, filled)
    if needed < 0 or start + filled == file.size:
        return stop == filled
    following = start + stop + (needed if needed > HEADER else 0)
    if following >= (file.size or 0):
        return following == file.size
    text, filled = _window(file, following, HEADER)
    return whole_records(text, 0, filled)[2] > HEADER


def _window(file: Source, start: int, size: int) -> tuple[Array, int]:
    data = file.read_range(start, start + size)
    return readonly(np.frombuffer(data + bytes(MARGIN), np.uint8)), len(data)
