"""Tables as TFRecord files of `tf.train.Example`."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import is_plain_text, stored_numbers, stored_text, validity
from sparsefeed.arrow.unwrapping import plain, without_views
from sparsefeed.arrow.validation import intact
from sparsefeed.columns.cells.blocks import cut_block, mean_bytes
from sparsefeed.columns.cells.containers import from_objects
from sparsefeed.columns.cells.faults import faults_by_row
from sparsefeed.columns.cells.forms import Cell, Form, form_of, forms_of, text_of
from sparsefeed.columns.cells.nesting import cell_items
from sparsefeed.errors import INT64_MAX, ParseError, quoted
from sparsefeed.io.output import Output, open_output
from sparsefeed.kernels.formats import tf_example_writer as spelling
from sparsefeed.kernels.formats.tf_example_writer import Feature, Items
from sparsefeed.kernels.formats.tf_records import FRAME, MAX_RECORD_BYTES
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT32, INT64, readonly
from sparsefeed.runtime.threads import in_order
from sparsefeed.tables.any_table import read_table
from sparsefeed.tables.nested import field_cells, leaf_names
from sparsefeed.tables.table_block import TableBlock
from sparsefeed.tables.tfrecord_frames import OVER_THE_LIMIT, block_bytes

_ENTRY_BYTES = 16  # about what a feature takes beside its name and its text


def write_tfrecord(target: object, table: object, *, threads: int | None = None) -> None:
    """Write each row of a table as a `tf.train.Example`. A name that ends in `.gz` or `.zlib` compresses.

    Integers and booleans become an `int64_list`, floats a `float_list`, and text a `bytes_list`. A cell may
    be one value or a list of them, and a missing one, be it null, NaN or `""`, is left out of its record.

    >>> sf.write_tfrecord("clicks.tfrecord", {"city": ["oslo", None], "seen": [[3, 5], []]})
    >>> sf.read_tfrecord("clicks.tfrecord").to_pydict()
    {'city': [[b'oslo'], None], 'seen': [[3, 5], []]}
    """
    with contextlib.closing(read_table(table, None)) as blocks, open_output(target) as output:
        write_blocks(blocks, output, threads)


def write_blocks(blocks: Iterable[TableBlock], output: Output, threads: int | None) -> None:
    tags: dict[str, int] = {}
    with contextlib.closing(in_order(_spelled, _cut(blocks), threads)) as results:
        for text, own_tags, first_row in results:
            for name, tag in own_tags.items():
                if tags.setdefault(name, tag) != tag:
                    reason = "the column has another type here than in earlier rows; give it one type"
                    raise ParseError(reason, row=first_row, column=name)
            output.write(text.data)


def _cut(blocks: Iterable[TableBlock]) -> Iterator[TableBlock]:
    """Blocks of Arrow's columns, for a thread each. A struct gives a column for each field."""
    rows = 0
    for block in filter(len, blocks):
        columns: dict[str, pa.ChunkedArray] = {}
        for name, cells in zip(map(str, block.columns), block.columns.values(), strict=True):
            with _placed(name, rows):
                column = _from_python(cells) if isinstance(cells, list) else cells
            for leaf in leaf_names(name, column.type):
                if leaf in columns:
                    raise ParseError(f"two columns or fields are called {quoted(leaf)}; rename one")
                columns[leaf] = column if leaf == name else field_cells(column, leaf[len(name) + 1 :])
        row_bytes = FRAME + sum(len(name) + _ENTRY_BYTES + mean_bytes(one) for name, one in columns.items())
        step = max(1, int(block_bytes(len(columns)) / row_bytes))
        for start in range(0, len(block), step):
            size = min(step, len(block) - start)
            piece = TableBlock({name: column.slice(start, size) for name, column in columns.items()}, size)
            piece.first_row = rows + start
            yield piece
        rows += len(block)


def _from_python(cells: list[Cell]) -> pa.ChunkedArray:
    if Form.LIST in forms_of(cells):
        cells = list(map(_as_list, cells))
    return from_objects(cells, _only_text)


def _as_list(cell: Cell) -> Cell:
    form = form_of(cell)
    if form in (Form.TEXT, Form.BYTES) and not text_of(cell):
        return None
    return cell if form in (Form.LIST, Form.MISSING) else [cell]


def _only_text(item: Cell) -> bytes | None:
    """Where no type holds a column's items, numbers must not turn into text unasked."""
    if form_of(item) not in (Form.TEXT, Form.BYTES, Form.MISSING):
        reason = "the column's values are not all int64, all floats or all text; give it one of these types"
        raise ParseError(reason, token=str(item))
    return text_of(item)


@contextlib.contextmanager
def _placed(name: str, first_row: int) -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        error.column = name
        error.row = None if error.row is None else first_row + error.row
        raise


def _spelled(block: TableBlock) -> tuple[Array, dict[str, int], int]:
    """The records, the tag of each feature's list, and the first row."""
    features = {}
    for name, cells in block.columns.items():
        with _placed(name, block.first_row):
            array = plain(without_views(intact(cut_block(cells, 0, len(block)))))
            if array.null_count < len(array):
                features[name] = _feature(name, array)
    text, bounds = spelling.framed_examples(list(features.values()), len(block))
    for row in np.flatnonzero(np.diff(bounds) > MAX_RECORD_BYTES + FRAME):
        raise ParseError(OVER_THE_LIMIT, row=block.first_row + int(row))
    return text, {name: one.tag for name, one in features.items() if one.present.any()}, block.first_row


def _feature(name: str, array: pa.Array) -> Feature:
    present = validity(array)
    offsets, values = cell_items(array)
    values = plain(values)
    if pa.types.is_null(values.type) and not len(values):  # empty lists of no type, which no kind holds
        present = np.zeros_like(present)
        values = values.cast(pa.int64())
    elif pa.types.is_null(values.type):  # only a list of floats has a place for missing items
        values = values.cast(pa.float32())
    if offsets is None and pa.types.is_floating(values.type):
        present = present & ~np.isnan(stored_numbers(values))
    elif offsets is None and is_plain_text(values.type):  # in a list, `""` would be no missing cell
        present = present & (np.diff(stored_text(values)[0]) > 0)
    with faults_by_row(offsets):
        items = _items(values)
        if offsets is not None and values.null_count and not pa.types.is_floating(values.type):
            reason = "the list has a missing item, for which a tf.train.Example has no place; drop or fill it"
            raise ParseError(reason, row=int(validity(values).argmin()))
    bounds = items.offsets if offsets is None else items.offsets[offsets]
    return Feature(np.frombuffer(name.encode(), np.uint8), items.tag, items.text, bounds, present)


def _items(values: pa.Array) -> Items:
    kind = values.type
    if pa.types.is_boolean(kind):
        return _items(values.cast(pa.int64()))
    if pa.types.is_fixed_size_binary(kind):
        return _items(values.cast(pa.large_binary()))
    if is_plain_text(kind):
        return spelling.bytes_items(*stored_text(values))
    if not pa.types.is_integer(kind) and not pa.types.is_floating(kind):
        raise ParseError(
            f"a tf.train.Example holds integers, floats and bytes, not {kind}; convert the column"
        )
    stored = stored_numbers(values)
    if pa.types.is_integer(kind):
        if kind == pa.uint64():
            _refuse(values, stored > INT64_MAX, "int64")
        return spelling.integer_items(readonly(stored.astype(INT64, copy=False)))
    with np.errstate(all="ignore"):
        floats = stored.astype(FLOAT32)
    _refuse(values, np.isinf(floats) & np.isfinite(stored), "float32")
    if values.null_count:
        floats[~validity(values)] = np.nan
    return spelling.float_items(floats)


def _refuse(values: pa.Array, too_large: Array, dtype: str) -> None:
    for row in np.flatnonzero(too_large & validity(values)).tolist():
        reason = (
            f"the number is too large for {dtype}, in which a tf.train.Example holds it; write it as text"
        )
        raise ParseError(reason, row=row, token=str(values[row]))
