"""TFRecord files of `tf.train.Example`.

They have no schema. The *head*, which is the input's first records, tells whether there are labels, and the
kind of each feature in it. Any other feature has the kind that it first has in each file. So which records
are bad depends on neither the blocks nor the shards.
"""

import contextlib
import functools
import io
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError
from sparsefeed.formats import FIRST_BYTES, FORMATS, by_first_bytes, by_suffix
from sparsefeed.io.sources import Source
from sparsefeed.io.split_lines import SAMPLE_BYTES
from sparsefeed.io.splits import Split, even_portions
from sparsefeed.kernels.formats.tf_example_parser import PRESENT
from sparsefeed.kernels.formats.tf_records import FOOTER
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.table_block import (
    HastyBlock,
    TableBlock,
    Wanted,
    missing_columns,
    no_rows,
    refuse_other_case,
)
from sparsefeed.tables.table_reader import TableReader
from sparsefeed.tables.text_rows import sound_rows
from sparsefeed.tables.tfrecord_columns import (
    Examples,
    Kinds,
    first_kinds,
    settled,
    stepped,
    with_new_names,
)
from sparsefeed.tables.tfrecord_frames import (
    HEAD_BYTES,
    SplitRecords,
    can_skip_to_records,
    records_before,
    sampled,
)

_TFRECORD = FORMATS["tfrecord"]


class Reader(TableReader):
    """A feature may be absent from whole files, but not from all."""

    def __init__(self, wanted: Wanted, csv: Csv, skip: bool) -> None:
        super().__init__(wanted, csv, skip)
        self.head: Spans | None = None
        self.head_kinds: Kinds = {}
        self.names = list(dict.fromkeys(wanted.required or ()))
        self.seen: set[str] = set()
        self.all_files: Sequence[Source] = ()  # if the input is shared

    def cut(self, split: Split, count: int) -> list[Split]:
        if not can_skip_to_records(split.file):
            return [split]
        return [split.narrowed(portion) for portion in even_portions(count)]

    def split_blocks(self, split: Split, stream: io.BufferedReader) -> Iterator[TableBlock]:
        self.all_files = split.all_files
        if self.head is None:
            self._look_at_start()
        own = SplitRecords(split)
        kinds = self.head_kinds
        rows = 0
        for records in own.read(stream, len(self.wanted.required or ())):
            if self.head is None:
                self._read_head(split.file, records)
                kinds = self.head_kinds
            kinds = self._learned(kinds, records, own)
            kept = own.kept.of(records.size)
            for start, some in stepped(records.take(np.arange(kept.start, kept.stop)), len(self.names)):
                yield self._block(some, kinds, own, rows + kept.start + start)
            rows += records.size
        if split.all_files and self.head is not None and not rows:
            yield no_rows(self.names)

    def finish(self, source: str | None) -> None:
        absent = [name for name in self.wanted.required or () if name not in self.seen]
        for _, records in (
            self._samples(HEAD_BYTES) if absent else ()
        ):  # a rare one may be only in others' records
            found = first_kinds(records, absent, framed=True)
            if not (absent := [name for name in absent if name not in found]):
                return
        if absent and self.head is not None:
            raise missing_columns(absent, _shown_names(self.head), source)

    def _samples(self, size: int) -> Generator[tuple[Source, Spans], None, None]:
        """All of a shared input, from its start."""
        for file in filter(_is_tfrecord, self.all_files):
            for records in sampled(file, size):
                yield file, records

    def _look_at_start(self) -> None:
        """Read the head of a shared input. Its first few records will do if they show all that is wanted."""
        asked = list({*self.names, *self.wanted.optional})
        for size in SAMPLE_BYTES, HEAD_BYTES:
            with contextlib.closing(self._samples(size)) as samples:
                if not (first := next(samples, None)):
                    return
            file, records = first
            kinds = first_kinds(records, asked, framed=True)
            if self.wanted.required is not None and all(map(kinds.get, asked)):
                break
        self._read_head(file, records)

    def _read_head(self, file: Source, records: Spans) -> None:
        count = max(1, int(records.ends.searchsorted(HEAD_BYTES - FOOTER, "right")))
        self.head = head = records.take(np.arange(count))
        optional = [name for name in dict.fromkeys(self.wanted.optional) if name not in self.names]
        if self.wanted.required is None:
            self._learn_names(head, file)
        self.head_kinds = first_kinds(head, self.names + optional, framed=True)
        self.seen.update(self.head_kinds)
        self.names += [name for name in optional if name in self.seen]
        for name in set(self.wanted.expected).difference(self.names):
            refuse_other_case(name, set(_shown_names(head)).difference(self.names), file.name)

    def _learn_names(self, records: Spans, file: Source) -> None:
        try:
            self.names = with_new_names(records, self.names, framed=True)
        except ParseError as error:
            error.source = file.name
            raise

    def _learned(self, kinds: Kinds, records: Spans, own: SplitRecords) -> Kinds:
        """With the kinds that these records, or the file's before them, add."""
        if self.wanted.required is None:
            self._learn_names(records, own.file)
        later = first_kinds(records, [name for name in self.names if not kinds.get(name)], framed=True)
        self.seen.update(later)
        awaited = [name for name in later if later[name]]
        for earlier in own.earlier() if awaited else ():
            kinds = settled(kinds, first_kinds(earlier, awaited, framed=True))
            if all(map(kinds.get, awaited)):
                break
        return settled(kinds, later) if later else kinds

    def _block(self, records: Spans, kinds: Kinds, own: SplitRecords, first_row: int) -> TableBlock:
        absent = [name for name in dict.fromkeys(self.wanted.optional) if name not in self.names]
        lists = {*(self.names if self.wanted.kept is None else self.wanted.kept), *self.wanted.lists}

        def first_record() -> int:
            return records_before(own.file, own.start) + first_row

        some = _Records(records, self.names, absent, kinds, lists, own.file.name, first_record)
        with_care = functools.partial(some.with_care, self.skip)
        block = HastyBlock(some.in_haste, with_care, self.names, records.size)
        block.first_row = first_row
        block.share = own.share
        return block


@dataclass
class _Records:
    """A block's records. `absent` are the optional names that the head lacks."""

    spans: Spans
    names: list[str]
    absent: list[str]
    kinds: Kinds
    lists: set[str]  # the columns whose type must not depend on the block
    source: str
    first_record: Callable[[], int]

    def in_haste(self) -> dict[str, Cells]:
        examples = self._examples()
        if len(examples.bad_rows(self.kinds)):
            raise ParseError("some record needs more care")
        return examples.columns(self.names, self.kinds, self.lists)

    def with_care(self, skip: bool) -> TableBlock:
        examples = self._examples()

        def block_of(kept: Array) -> TableBlock:
            is_all = len(kept) == self.spans.size
            good = examples if is_all else Examples(self.spans.take(kept), self.names, framed=False)
            return TableBlock(good.columns(self.names, self.kinds, self.lists), len(kept))

        fault = functools.partial(examples.fault, self.kinds)
        block = sound_rows(block_of, np.arange(self.spans.size), examples.bad_rows(self.kinds), fault, skip)
        block.lines = None
        block.first_record = self.first_record
        return block

    def _examples(self) -> Examples:
        examples = Examples(self.spans, self.names + self.absent, framed=True)
        try:
            examples.refuse_sequences()
            for field, name in enumerate(self.absent, len(self.names)):
                if examples.seen[field]:
                    reason = "the feature is here, but not in the first records; give it in all or in none"
                    raise ParseError(reason, row=examples.first_row(field, PRESENT), column=name)
        except ParseError as error:
            error.source = self.source
            error.row = self.first_record() + (error.row or 0)
            raise
        return examples


def _is_tfrecord(file: Source) -> bool:
    if by_suffix(file.suffix) is _TFRECORD:
        return True
    if file.has_ranges():
        return by_first_bytes(file.read_range(0, FIRST_BYTES)) is _TFRECORD
    with file.open() as stream:
        return by_first_bytes(stream.read(FIRST_BYTES)) is _TFRECORD


def _shown_names(records: Spans) -> list[str]:
    """For a message, which names that cannot be listed must not prevent."""
    with contextlib.suppress(ParseError):
        return with_new_names(records, (), framed=True)
    return []
