"""`tf.train.Example`s as Arrow tables, from files and from memory."""

import contextlib
from collections.abc import Iterable, Sequence

import pyarrow as pa

from sparsefeed.arguments import check_list
from sparsefeed.arrow.buffers import validity
from sparsefeed.columns.cells.blocks import cut_block, map_blocks
from sparsefeed.columns.cells.containers import ColumnLike, flat_cells
from sparsefeed.columns.cells.text import Block, cell_spans
from sparsefeed.errors import BadType, ParseError
from sparsefeed.io.splits import WHOLE
from sparsefeed.runtime.threads import in_order
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.detection import Stated
from sparsefeed.tables.table_block import TableBlock, Wanted
from sparsefeed.tables.table_files import TableFiles
from sparsefeed.tables.tfrecord_columns import Examples, first_kinds, settled, stepped, with_new_names


def read_tfrecord(
    source: object, columns: Sequence[str] | None = None, *, threads: int | None = None
) -> pa.Table:
    """TFRecord files of `tf.train.Example` as a table, with a column of lists for each feature.

    The items are binary, int64 or float32, and a cell is null where its record lacks the feature. Without
    `columns`, all features are read, sorted by name.

    >>> sf.write_tfrecord("clicks.tfrecord", [{"age": 31, "tags": ["a", "b"]}, {"age": 7}])
    >>> sf.read_tfrecord("clicks.tfrecord").to_pylist()
    [{'age': [31], 'tags': [b'a', b'b']}, {'age': [7], 'tags': None}]
    """
    names = _checked(columns)
    files = TableFiles(Stated(source, ".tfrecord"), Wanted(names, (), kept=None), Csv(), False)
    with contextlib.closing(in_order(_decoded, files.blocks(WHOLE, False, hasty=True), threads)) as blocks:
        return _joined(blocks, names)


def decode_tf_examples(column: ColumnLike, columns: Sequence[str] | None = None) -> pa.Table:
    r"""As `read_tfrecord`, for a column of serialised examples. A missing cell has no features.

    >>> example = b"\n\x10\n\x0e\n\x03age\x12\x07\x1a\x05\n\x03\x01\x02\x03"
    >>> sf.decode_tf_examples([example, None]).to_pylist()
    [{'age': [1, 2, 3]}, {'age': None}]
    """
    asked = _checked(columns)
    cells, shape = flat_cells(column)
    if len(shape) != 1:
        raise BadType("column must hold one serialised example in each row; flatten it first")
    kinds: dict[str, int] = {}

    def decode(block: Block) -> list[TableBlock]:
        nonlocal kinds
        records = cell_spans(block, "decode_tf_examples")
        names = with_new_names(records, list(kinds), framed=False) if asked is None else asked
        unsettled = [name for name in names if not kinds.get(name)]
        kinds = settled(kinds, first_kinds(records, unsettled, framed=False))
        blocks = []
        for start, some in stepped(records, len(names)):
            examples = Examples(some, names, framed=False)
            examples.check(kinds, start)
            blocks.append(TableBlock(examples.columns(names, kinds, set(names)), some.size))
        return blocks

    results = map_blocks(decode, cells, threads=1)  # each block needs the kinds of those before it
    return _joined((block for blocks, _ in results for block in blocks), asked)


def _checked(columns: Sequence[str] | None) -> list[str] | None:
    if columns is None:
        return None
    names = check_list("columns", columns)
    if not all(isinstance(name, str) for name in names):
        raise BadType(f"columns must be a list of names, got {columns!r}")
    return list(dict.fromkeys(names))


def _decoded(hasty: TableBlock) -> TableBlock:
    (block,) = hasty.checked(skip=False)
    return block


def _joined(blocks: Iterable[TableBlock], names: list[str] | None) -> pa.Table:
    """A feature that never shows a kind is a list of nulls."""
    read = []
    types: dict[str, pa.DataType] = {}
    for block in filter(len, blocks):
        arrays = {name: cut_block(cells, 0, len(block)) for name, cells in block.columns.items()}
        for name, array in arrays.items():
            _note_type(types, name, array, block)
        read.append((len(block), arrays))
    columns = {}
    for name in sorted({name for _, arrays in read for name in arrays}) if names is None else names:
        kind = types.get(name, pa.list_(pa.null()))
        columns[name] = pa.chunked_array(
            [_typed(arrays.get(name), rows, kind) for rows, arrays in read], kind
        )
    if not columns:  # Arrow can keep a count of rows without any column
        return pa.table({"": pa.nulls(sum(rows for rows, _ in read))}).select([])
    return pa.table(columns)


def _note_type(types: dict[str, pa.DataType], name: str, array: pa.Array, block: TableBlock) -> None:
    if array.null_count < len(array) and types.setdefault(name, array.type) != array.type:
        source, _, row = block.locate(int(validity(array).argmax()))
        reason = f"the feature is a {array.type} here, but a {types[name]} in earlier files; give it one type"
        raise ParseError(reason, source=source, row=row, column=name)


def _typed(array: pa.Array | None, rows: int, kind: pa.DataType) -> pa.Array:
    return array if array is not None and array.type == kind else pa.nulls(rows, kind)
