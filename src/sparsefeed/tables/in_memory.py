"""Sources in memory as splits and their blocks: tables, streams and functions, and lists of them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import pyarrow as pa

from sparsefeed.errors import BadType, ParseError, quoted
from sparsefeed.io.splits import WHOLE, Portion, even_portions, overlaps
from sparsefeed.tables.arrow_streams import (
    Table,
    is_frame,
    is_stream,
    note_rows,
    refuse_used_up,
    stream_blocks,
)
from sparsefeed.tables.frames import is_records, is_single, portion_block, record_keys, whole_block
from sparsefeed.tables.table_block import TableBlock, Wanted, no_rows


@dataclass(frozen=True, eq=False)
class MemorySplit:
    """A portion of the rows of a table or a stream."""

    table: Table
    portion: Portion = WHOLE
    rows_before: int = 0  # in the tables before it in a list
    keys: Collection[str] | None = None  # of all rows in a list of dicts, once they are known

    @property
    def size(self) -> None:
        """It has no stored bytes, so all count alike."""
        return None

    def narrowed(self, portion: Portion) -> "MemorySplit":
        return replace(self, portion=portion.within(self.portion))


def memory_splits(source: Table, count: int) -> list[MemorySplit] | None:
    """`None` if `source` is no table in memory. A stream stays whole, since it is read from its start."""
    splits = _as_splits(source)
    if splits is None or any(split.portion != WHOLE or is_stream(split.table) for split in splits):
        return splits
    if len(splits) == 1 and is_records(splits[0].table):
        splits = [replace(splits[0], keys=record_keys(splits[0].table))]
    return [split for portion in even_portions(count) for split in _dealt(splits, portion)]


def memory_blocks(source: Table, wanted: Wanted, portion: Portion) -> Iterable[TableBlock] | None:
    """The blocks of that portion of a table, or `None` if `source` is not one."""
    if portion == WHOLE and (block := whole_block(source, wanted)) is not None:
        return [block]
    splits = _as_splits(source)
    return None if splits is None else _split_blocks(_dealt(splits, portion), wanted)


def has_stream(source: Table) -> bool:
    """Whether its rows may come in another order each time."""
    return any(is_stream(split.table) for split in _as_splits(source) or ())


def is_table(source: object) -> bool:
    """Dicts and lists do not count, since in a list they are something else."""
    return is_frame(source) or is_stream(source)


def _as_splits(source: Table) -> list[MemorySplit] | None:
    if isinstance(source, Mapping) or is_records(source):
        return [MemorySplit(source)]
    items = source if isinstance(source, list | tuple) else [source]
    splits = []
    rows = 0
    for item in items:
        if isinstance(item, MemorySplit):
            splits.append(item)
        elif is_table(item):
            splits.append(MemorySplit(item, rows_before=rows))
            rows += 0 if is_stream(item) else len(item)
        else:
            return None
    return splits


def _dealt(splits: list[MemorySplit], portion: Portion) -> list[MemorySplit]:
    """That portion of the tables' rows, laid end to end, and of each stream's. There is at least one."""
    if portion == WHOLE:
        return splits
    if len(splits) == 1 or any(
        is_stream(split.table) or isinstance(split.table, Mapping) for split in splits
    ):
        return [split.narrowed(portion) for split in splits]
    rows = [split.portion.of(len(split.table)) for split in splits]
    counts = list(map(len, rows))
    own = portion.of(sum(counts))
    dealt = []
    for number, start, stop in overlaps(counts, own.start, own.stop):
        size = len(splits[number].table)
        first = rows[number].start
        inside = Portion(Fraction(first + start, size), Fraction(first + stop, size))
        dealt.append(replace(splits[number], portion=inside))
    return dealt or [replace(splits[0], portion=Portion(0, 0))]


def _split_blocks(splits: list[MemorySplit], wanted: Wanted) -> Iterator[TableBlock]:
    names = None
    # A stream is dealt group by group, so nobody mends a group that is cut in a frame beside it.
    keeps_frames_whole = wanted.group is not None and has_stream(splits)
    for split in splits:
        if is_stream(split.table):
            blocks: Iterable[TableBlock] = _stream_blocks(split, wanted)
        elif keeps_frames_whole:
            is_first = split.portion.start == 0 < split.portion.stop
            blocks = [portion_block(split.table, WHOLE if is_first else Portion(0, 0), wanted, split.keys)]
        else:
            blocks = [portion_block(split.table, split.portion, wanted, split.keys)]
        for block in blocks:
            names = set(block.names) if names is None else names
            if wanted.required is not None and (odd := names.symmetric_difference(block.names)):
                reason = f"only some tables have a column {quoted(min(odd))}; give it in all or in none"
                raise ParseError(reason, row=split.rows_before)
            block.first_row += split.rows_before
            if len(splits) > 1:
                block.share = 0  # or the first would pass for the whole table
            yield block


def _stream_blocks(split: MemorySplit, wanted: Wanted) -> Iterator[TableBlock]:
    is_function = not hasattr(split.table, "__arrow_c_stream__") and callable(split.table)
    blocks = _numbered((_function_blocks if is_function else stream_blocks)(split.table, wanted))
    if split.portion != WHOLE:
        from sparsefeed.tables.row_hashes import whatever_the_types
        from sparsefeed.tables.stream_shards import own_blocks

        compared = whatever_the_types if is_function else pa.table
        blocks = own_blocks(blocks, split.portion, wanted.group, compared)
    for block in blocks:
        block.share = 0
        block.keeps_thread = is_function  # as a connection to SQLite demands
        yield block


def _numbered(blocks: Iterable[TableBlock]) -> Iterator[TableBlock]:
    rows = 0
    for block in blocks:
        block.first_row = rows
        rows += len(block)
        yield block


def _function_blocks(function: Callable[[], Table], wanted: Wanted) -> Iterator[TableBlock]:
    """At least one. An empty table may lack columns, as an empty list of dicts does."""
    result = function()
    is_one = is_table(result) or isinstance(result, Mapping | str | bytes) or not isinstance(result, Iterable)
    has_rows = False
    for table in [result] if is_one else result:
        if isinstance(table, Mapping) and any(map(is_single, table.values())):
            raise BadType(
                "a function's dicts are tables, so each value must be a column; give rows as lists of dicts"
            )
        splits = _as_splits(table)
        if splits is None:
            raise BadType(f"a function as source must give tables, got {type(table).__name__}")
        for block in _split_blocks(splits, wanted):
            if len(block):
                has_rows = True
                note_rows(result)
                yield block
    if not has_rows:
        refuse_used_up(result)
        yield no_rows([*(wanted.required or ()), *wanted.optional])
