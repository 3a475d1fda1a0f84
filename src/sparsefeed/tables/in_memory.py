"""Tables in memory: dicts, data frames, and Arrow tables and streams."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.columns.cells.containers import flat_cells, is_from
from sparsefeed.errors import BadType, ParseError
from sparsefeed.io.splits import WHOLE, Portion, even_portions
from sparsefeed.tables.table_block import TableBlock, Wanted, missing_columns, refuse_other_case

STREAM_ROWS = 1 << 16
_FEW_RECORDS = 8

Table: TypeAlias = Any  # a table or a stream of any library, none of which is imported just to ask
Records: TypeAlias = Sequence[Mapping[str, object]]


@dataclass(frozen=True, eq=False)
class MemorySplit:
    """A portion of the rows of a table, or of each block of a stream."""

    table: Table
    portion: Portion = WHOLE


def memory_splits(source: Table, count: int) -> list[MemorySplit] | None:
    """`None` if `source` is no table in memory. A stream stays whole, since it is read from its start."""
    if splits := _as_splits(source):
        return splits
    if _block_maker(source):
        return [MemorySplit(source, portion) for portion in even_portions(count)]
    return [MemorySplit(source)] if _is_stream(source) else None


def memory_blocks(source: Table, wanted: Wanted, portion: Portion) -> Iterable[TableBlock] | None:
    """The blocks of that portion of a table, or `None` if `source` is not one."""
    if make_block := _block_maker(source):
        return [make_block(source, wanted).narrowed(portion)]
    if splits := _as_splits(source):
        return _split_blocks(splits, wanted, portion)
    return _stream_blocks(source, wanted, portion) if _is_stream(source) else None


def _as_splits(source: Table) -> list[MemorySplit]:
    items = source if isinstance(source, list | tuple) else [source]
    return list(items) if all(isinstance(item, MemorySplit) for item in items) else []


def _split_blocks(splits: list[MemorySplit], wanted: Wanted, portion: Portion) -> Iterator[TableBlock]:
    for split in splits:
        for block in memory_blocks(split.table, wanted, portion.within(split.portion)) or ():
            if len(splits) > 1:
                block.share = 0  # or the first would pass for the whole table
            yield block


def _block_maker(source: Table) -> Callable[[Table, Wanted], TableBlock] | None:
    if isinstance(source, list | tuple):
        return _from_records if not source or isinstance(source[0], dict | Mapping) else None
    if isinstance(source, dict | Mapping):
        return _from_dict
    if isinstance(source, pa.Table | pa.RecordBatch):
        return lambda table, wanted: _from_frame(table, table.schema.names, wanted)
    if is_from(source, "polars", "DataFrame"):
        return lambda frame, wanted: _from_frame(frame, frame.columns, wanted)
    if is_from(source, "pandas", "DataFrame"):
        return _from_pandas
    if isinstance(source, np.ndarray) and source.dtype.names:
        return lambda array, wanted: _from_frame(array, array.dtype.names, wanted)
    return None


def _from_records(records: Records, wanted: Wanted) -> TableBlock:
    if len(records) > _FEW_RECORDS and (block := _from_full_records(records, wanted)) is not None:
        return block
    try:
        names = wanted.required
        if names is None:
            names = list({name: None for record in records for name in record})
        columns: dict[str, Cells] = {name: [record.get(name) for record in records] for name in names}
        keys = records[0].keys() if len(records) == 1 else set().union(*records)
        for name in wanted.optional:
            if name in keys:
                columns[name] = [record.get(name) for record in records]
    except (AttributeError, TypeError):
        for row, record in enumerate(records):
            if not isinstance(record, Mapping):
                raise ParseError(f"each row must be a dict, got {type(record).__name__}", row=row) from None
        raise
    if not keys <= columns.keys():
        for name, key in _alike((*names, *wanted.optional), tuple(keys)):
            for row, record in enumerate(records):
                if key in record and name not in record:
                    refuse_other_case(name, [key], row=row)
    return TableBlock(columns, len(records))


def _from_full_records(records: Records, wanted: Wanted) -> TableBlock | None:
    """Dicts that have every wanted key are visited once, and not once for each column."""
    names = [*(wanted.required or ()), *wanted.optional]
    if wanted.required is None or len(names) < 2 or set(map(type, records)) != {dict}:
        return None
    try:
        cells = list(itertools.chain.from_iterable(map(operator.itemgetter(*names), records)))
    except KeyError:
        return None
    return TableBlock({name: cells[number :: len(names)] for number, name in enumerate(names)}, len(records))


@functools.lru_cache(maxsize=64)  # a server sees the same keys again and again
def _alike(names: tuple[str, ...], keys: tuple[object, ...]) -> list[tuple[str, str]]:
    """Each name that one of the other keys spells in another letter case, with that key."""
    folded = {name.casefold(): name for name in names}
    others = (key for key in set(keys).difference(names) if isinstance(key, str))
    return [(folded[key.casefold()], key) for key in others if key.casefold() in folded]


def check_keys(source: object, names: Sequence[str]) -> None:
    """If `source` is rows as dicts, each name must be in one of them."""
    records = [source] if isinstance(source, Mapping) else source
    if isinstance(records, list | tuple) and records and isinstance(records[0], Mapping):
        dicts = functools.partial(filter, lambda record: isinstance(record, Mapping), records)
        absent = [name for name in names if not any(name in record for record in dicts())]
        if absent:
            raise missing_columns(absent, {key: None for record in dicts() for key in record}, None)


def _from_dict(table: Mapping[str, object], wanted: Wanted) -> TableBlock:
    used = [table[name] for name in (*(wanted.required or table), *wanted.optional) if name in table]
    if table and all(map(_is_single, used or table.values())):
        return _from_records([table], wanted)
    names = wanted.among(list(table))
    for name in names:
        if _is_single(table[name]) or isinstance(table[name], Mapping):
            raise BadType(
                f"source[{name!r}] is a {type(table[name]).__name__}, so this could be one row or columns; "
                f"write one row as [{{...}}], or give every column as a list"
            )
    return _from_columns({name: table[name] for name in names}, 0)


def _is_single(value: object) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _from_frame(frame: Table, found: Sequence[str], wanted: Wanted) -> TableBlock:
    return _from_columns({name: frame[name] for name in wanted.among(found)}, len(frame))


def _from_pandas(frame: Table, wanted: Wanted) -> TableBlock:
    """A named index counts as a column, as it does once the frame is saved."""
    labels = frame.columns.tolist()
    found = [str(label) for label in labels]
    levels = [name for name in frame.index.names if isinstance(name, str) and name not in found]
    by_name = dict(zip(found, labels, strict=True))
    columns = {
        name: frame[by_name[name]] if name in by_name else frame.index.get_level_values(name)
        for name in wanted.among(found + levels)
    }
    return _from_columns(columns, len(frame))


def _from_columns(columns: Mapping[str, object], rows: int) -> TableBlock:
    cells = {name: _cells(column) for name, column in columns.items()}
    first = next(iter(cells), None)
    rows = rows if first is None else len(cells[first])
    for name, column in cells.items():
        if len(column) != rows:
            raise ValueError(f"column {name!r} has {len(column)} rows, but {first!r} has {rows}")
    return TableBlock(cells, rows)


def _cells(column: object) -> Cells:
    """One cell per row: the further axes of an array become a list."""
    if type(column) is list:
        return column
    cells, shape = flat_cells(column)
    if len(shape) < 2:
        return cells
    size = len(cells) // max(shape[0], 1)
    if isinstance(cells, list) or not size:
        return [cells[row * size : (row + 1) * size] if size else [] for row in range(shape[0])]
    return pa.chunked_array([pa.FixedSizeListArray.from_arrays(cells.chunk(0), size)])


def _is_stream(source: object) -> bool:
    if is_from(source, "polars", "LazyFrame") or is_from(source, "pyarrow.dataset", "Dataset", "Scanner"):
        return True
    return hasattr(source, "__arrow_c_stream__") and not is_from(source, "pandas", "Series")


def _stream_blocks(source: Table, wanted: Wanted, portion: Portion) -> Iterator[TableBlock]:
    if is_from(source, "polars", "LazyFrame"):
        source = source.select(wanted.among(source.collect_schema().names()))
        source = source.collect_batches() if hasattr(source, "collect_batches") else source.collect()
    elif is_from(source, "duckdb", "DuckDBPyRelation"):
        escaped = (name.replace('"', '""') for name in wanted.among(source.columns))
        source = source.select(", ".join(f'"{name}"' for name in escaped))
    elif is_from(source, "pyarrow.dataset", "Dataset"):
        source = source.scanner(columns=wanted.among(source.schema.names)).to_reader()
    elif is_from(source, "pyarrow.dataset", "Scanner"):
        source = source.to_reader()
    if not isinstance(source, pa.RecordBatchReader):
        source = pa.RecordBatchReader.from_stream(source)
    names = wanted.among(source.schema.names)
    for number, table in enumerate(_even_tables(source, names)):
        block = _from_frame(table, names, wanted).narrowed(portion)
        block.first_row += number * STREAM_ROWS
        block.share = 0
        yield block


def _even_tables(stream: pa.RecordBatchReader, names: list[str]) -> Iterator[pa.Table]:
    """The same cuts for every reader, wherever the producer cuts. The last table may be empty."""
    schema = pa.schema([stream.schema.field(name) for name in names])
    waiting = []
    rows = 0
    for batch in stream:
        waiting.append(batch.select(names))
        rows += len(batch)
        while rows >= STREAM_ROWS:
            table = pa.Table.from_batches(waiting, schema)
            yield table.slice(0, STREAM_ROWS)
            waiting = table.slice(STREAM_ROWS).to_batches()
            rows -= STREAM_ROWS
    yield pa.Table.from_batches(waiting, schema)
