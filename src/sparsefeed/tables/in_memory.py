"""Tables in memory: dicts, data frames, Arrow tables, streams and functions, and lists of them."""

import functools
import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.columns.cells.containers import flat_cells, is_from, is_polars_own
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
from sparsefeed.tables.letter_case import check_letter_case, in_other_case
from sparsefeed.tables.nested import field_of, first_step, has_field, only_gaps, paths_in, wanted_columns
from sparsefeed.tables.table_block import TableBlock, Wanted, missing_columns, no_rows

_FEW_RECORDS = 8
_SMALL_FRAME = 4096  # rows

Records: TypeAlias = Sequence[Mapping[str, object]]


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
    if len(splits) == 1 and _is_records(splits[0].table):
        splits = [replace(splits[0], keys=_keys(splits[0].table))]
    return [split for portion in even_portions(count) for split in _dealt(splits, portion)]


def memory_blocks(source: Table, wanted: Wanted, portion: Portion) -> Iterable[TableBlock] | None:
    """The blocks of that portion of a table, or `None` if `source` is not one."""
    if portion == WHOLE and (block := _whole_block(source, wanted)) is not None:
        return [block]
    splits = _as_splits(source)
    return None if splits is None else _split_blocks(_dealt(splits, portion), wanted)


def has_stream(source: Table) -> bool:
    """Whether its rows may come in another order each time."""
    return any(is_stream(split.table) for split in _as_splits(source) or ())


def is_table(source: object) -> bool:
    """Dicts and lists do not count, since in a list they are something else."""
    return is_frame(source) or is_stream(source)


def _is_records(source: object) -> bool:
    return isinstance(source, (list, tuple)) and (not source or isinstance(source[0], (dict, Mapping)))


def _as_splits(source: Table) -> list[MemorySplit] | None:
    if isinstance(source, Mapping) or _is_records(source):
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
            blocks = [_split_block(replace(split, portion=WHOLE if is_first else Portion(0, 0)), wanted)]
        else:
            blocks = [_split_block(split, wanted)]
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
        if isinstance(table, Mapping) and any(map(_is_single, table.values())):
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


def _split_block(split: MemorySplit, wanted: Wanted) -> TableBlock:
    """Only the split's own rows are converted."""
    table = split.table
    if isinstance(table, Mapping):
        return _from_dict(table, wanted, is_whole=False).narrowed(split.portion)
    own = split.portion.of(len(table))
    rows = (table.iloc if is_from(table, "pandas", "DataFrame") else table)[own.start : own.stop]
    if _is_records(table):
        keys = _keys(table) if split.keys is None else split.keys
        names = [*(keys if wanted.required is None else wanted.required)]
        names += [name for name in wanted.optional if name in keys or _has_field(table, name)]
        block = _from_records(rows, wanted._replace(required=names), own.start)
    else:
        block = _from_frame(rows, wanted, is_whole=False)
    block.first_row = own.start
    return block


def _whole_block(source: Table, wanted: Wanted) -> TableBlock | None:
    if _is_records(source):
        return _from_records(source, wanted)
    if isinstance(source, (dict, Mapping)):
        return _from_dict(source, wanted)
    return _from_frame(source, wanted) if is_frame(source) else None


def _keys(records: Records) -> dict[str, None]:
    try:
        return dict.fromkeys(itertools.chain.from_iterable(records))
    except TypeError:
        _check_dicts(records, 0)
        raise


def _check_dicts(records: Sequence[object], first_row: int) -> None:
    for row, record in enumerate(records, first_row):
        if not isinstance(record, Mapping):
            raise ParseError(f"each row must be a dict, got {type(record).__name__}", row=row) from None


def _from_records(records: Records, wanted: Wanted, first_row: int = 0) -> TableBlock:
    if len(records) > _FEW_RECORDS and (block := _from_full_records(records, wanted)) is not None:
        return block
    try:
        names = wanted.required
        if names is None:
            names = list(_keys(records))
        columns: dict[str, Cells] = {name: [record.get(name) for record in records] for name in names}
        keys = records[0].keys() if len(records) == 1 else set().union(*records)
        for name in wanted.optional:
            if name in keys:
                columns[name] = [record.get(name) for record in records]
        for name in _dotted((*(wanted.required or ()), *wanted.optional)):
            if name in columns or (first_step(name, keys) and _has_field(records, name)):
                columns[name] = [field_of(record, name) for record in records]
    except (AttributeError, TypeError):
        _check_dicts(records, first_row)
        raise
    if not keys <= columns.keys():
        check_letter_case(records, (*names, *wanted.expected), keys, first_row)
    return TableBlock(columns, len(records))


@functools.lru_cache(maxsize=64)
def _dotted(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if "." in name]


def _has_field(records: Records, name: str) -> bool:
    return "." in name and any(has_field(record, name) for record in records)


def _from_full_records(records: Records, wanted: Wanted) -> TableBlock | None:
    """Dicts that all have the same wanted keys are visited once, and not once for each column."""
    if wanted.required is None or set(map(type, records)) != {dict}:
        return None
    names = [*wanted.required, *(name for name in wanted.optional if name in records[0])]
    if len(names) < 2:
        return None
    try:
        cells: list[object] = functools.reduce(operator.iadd, map(operator.itemgetter(*names), records), [])
    except KeyError:
        return None
    absent = tuple(name for name in wanted.optional if name not in records[0])
    if absent:  # a later row may have one after all, be it nested or in another letter case
        keys = set().union(*records) if sum(map(len, records)) > len(cells) else set(names)
        if any(first_step(name, keys) for name in absent) or in_other_case(absent, keys.difference(names)):
            return None
    return TableBlock({name: cells[number :: len(names)] for number, name in enumerate(names)}, len(records))


def check_keys(source: object, names: Sequence[str]) -> None:
    """If `source` is rows as dicts, each name must be in one of them."""
    records = source
    if isinstance(source, Mapping):  # a row, or columns, whose fields are checked as they are read
        records = [source]
        names = [name for name in names if not first_step(name, source)]
    if isinstance(records, list | tuple) and records and isinstance(records[0], Mapping):
        dicts = functools.partial(filter, lambda record: isinstance(record, Mapping), records)
        absent = [name for name in names if not any(has_field(record, name) for record in dicts())]
        if absent := [name for name in absent if not only_gaps(dicts(), name)]:
            raise missing_columns(absent, {key: None for record in dicts() for key in paths_in(record)}, None)


def _from_dict(table: Mapping[str, object], wanted: Wanted, is_whole: bool = True) -> TableBlock:
    used = [table[name] for name in (*(wanted.required or table), *wanted.optional) if name in table]
    if table and all(map(_is_single, used or table.values())):
        return _from_records([table], wanted)

    def column(name: str) -> object:
        if _is_single(table[name]) or isinstance(table[name], Mapping):
            raise BadType(
                f"source[{name!r}] is a {type(table[name]).__name__}, so this could be one row or columns; "
                f"write one row as [{{...}}], or give every column as a list"
            )
        return table[name]

    # Only if no column is wanted do the others have to tell how many rows there are.
    others = () if wanted.required else table.values()
    rows = next((len(cells) for cells in others if isinstance(cells, Sized) and not _is_single(cells)), 0)
    return _from_columns(wanted, list(table), column, rows, is_whole)


def _is_single(value: object) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _from_frame(frame: Table, wanted: Wanted, is_whole: bool = True) -> TableBlock:
    if isinstance(frame, pa.Table | pa.RecordBatch):
        found = frame.schema.names
    elif isinstance(frame, np.ndarray):
        found = frame.dtype.names
    elif is_from(frame, "pandas", "DataFrame"):
        return _from_pandas(frame, wanted, is_whole)
    else:
        return _from_polars(frame, wanted, is_whole)
    return _from_columns(wanted, found, frame.__getitem__, len(frame), is_whole)


def _from_polars(frame: Table, wanted: Wanted, is_whole: bool) -> TableBlock:
    """A small frame's wanted columns become Arrow's in one call. That may copy them, to join their chunks."""
    found = frame.columns
    asked = {*(wanted.required or found), *wanted.optional}
    names = list(filter(asked.__contains__, found))
    ready = {}
    if names and len(frame) <= _SMALL_FRAME:
        own = frame if names == found else frame[names]
        if not any(map(is_polars_own, own.dtypes)):
            ready = dict(zip(names, pa.chunked_array(own).flatten(), strict=True))
    return _from_columns(wanted, found, lambda name: ready.get(name) or frame[name], len(frame), is_whole)


def _from_pandas(frame: Table, wanted: Wanted, is_whole: bool) -> TableBlock:
    """A named index counts as a column, as it does once the frame is saved."""
    labels = frame.columns.tolist()
    found = [str(label) for label in labels]
    levels = [name for name in frame.index.names if isinstance(name, str) and name not in found]
    by_name = dict(zip(found, labels, strict=True))

    def column(name: str) -> object:
        return frame[by_name[name]] if name in by_name else frame.index.get_level_values(name)

    return _from_columns(wanted, found + levels, column, len(frame), is_whole)


def _from_columns(
    wanted: Wanted, found: Sequence[str], column_of: Callable[[str], object], rows: int, is_whole: bool
) -> TableBlock:
    cells = wanted_columns(wanted, found, lambda name: _cells(column_of(name)), is_whole)
    first = next(iter(cells), None)
    rows = rows if first is None else len(cells[first])
    for name, column in cells.items():
        if len(column) != rows:
            raise ValueError(f"column {name!r} has {len(column)} rows, but {first!r} has {rows}")
    return TableBlock(cells, rows)


def _cells(column: object) -> Cells:
    """One cell per row: the further axes of an array become a list."""
    if type(column) in (list, pa.ChunkedArray):
        return column
    cells, shape = flat_cells(column)
    if len(shape) < 2:
        return cells
    size = len(cells) // max(shape[0], 1)
    if isinstance(cells, list) or not size:
        return [cells[row * size : (row + 1) * size] if size else [] for row in range(shape[0])]
    return pa.chunked_array([pa.FixedSizeListArray.from_arrays(cells.chunk(0), size)])
