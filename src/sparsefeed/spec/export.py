"""Writes a table's features to a file, in any format that names a `writer`.

That module has `write(batches, output, job)`. This one is the writer of Parquet and the forms of LIBSVM data.
"""

import contextlib
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from types import NoneType
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.errors import ParseError
from sparsefeed.formats import FORMATS, Format, by_suffix
from sparsefeed.io.compression import split_extension
from sparsefeed.io.locations import file_name, public_url
from sparsefeed.io.output import Output, open_output, target_identity
from sparsefeed.io.parquet_output import write_parquet
from sparsefeed.io.progress import Progress
from sparsefeed.io.sources import spare
from sparsefeed.io.spool import Spool
from sparsefeed.libsvm.convert.file_rows import FileRows, Totals
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.libsvm.dialects import is_text
from sparsefeed.remedies import option
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.side_by_side import features_at
from sparsefeed.spec.spec import Spec
from sparsefeed.tables.any_table import named_files
from sparsefeed.tables.in_memory import is_table

_BATCH_ROWS = 16384


class Job(NamedTuple):
    """What a writer may need beside the batches, of which there is at least one."""

    spec: Spec
    format: Format
    spool: Spool
    index_base: int
    threads: int | None


@dataclass
class Counts:
    """Of what was written."""

    rows: int
    skipped: int
    num_features: int  # of all features side by side


def written_format(target: object, to: str | None, index_base: int) -> Format:
    """The one that `to` names, or else the target's extension."""
    written = [format for format in FORMATS.values() if format.writer]
    if to is not None:
        format: Format | None = FORMATS[check_choice("to", to, [format.name for format in written])]
    else:
        name = public_url(os.fsdecode(target)) if isinstance(target, str | os.PathLike) else file_name(target)
        format = by_suffix(split_extension(name)[0])
    if format is None or not format.writer:
        *others, last = (format.suffixes[0] for format in written)
        raise ValueError(f"let {name!r} end in {', '.join(others)} or {last}, or pass " + option("to", ...))
    if check_integer("index_base", index_base, 0, 1) and not is_text(format):
        raise ValueError(option("index_base") + f" tells how to write text, but the output is {format.name}")
    return format


def export(
    spec: Spec,
    source: object,
    target: object,
    to: str | None = None,
    index_base: int = 0,
    on_error: str = "raise",
    threads: int | None = None,
    progress: Progress = False,
) -> Counts:
    """What `Spec.write` does."""
    written = written_format(target, to, index_base)
    if isinstance(source, Iterator) and not hasattr(source, "read") and not is_table(source):
        source = list(source)  # paths, which are gone through twice
    if isinstance(target, str | os.PathLike) and (identity := target_identity(os.fsdecode(target))):
        spare(named_files(source), {identity})
    counts = Counts(rows=0, skipped=0, num_features=sum(map(spec.width, spec.features)))
    scan = spec.scan(source, _BATCH_ROWS, on_error=on_error, threads=threads, progress=progress)

    def batches() -> Iterator[Batch]:
        for batch in scan:
            counts.rows += len(batch)
            counts.skipped += batch.skipped.count
            yield batch
        if not counts.rows:
            yield Plan.of(spec).no_rows()

    with contextlib.closing(scan), open_output(target) as output, Spool(target) as spool:
        import_module(written.writer).write(batches(), output, Job(spec, written, spool, index_base, threads))
    return counts


def write(batches: Iterator[Batch], output: Output, job: Job) -> None:
    """Parquet has a column for each feature. The forms of LIBSVM data have the features side by side."""
    if job.format.name == "parquet":
        tables = (batch.to_arrow() for batch in batches)
        if job.spec.keep:
            job.spool.copy(_widening_draft(tables, job.spool), output)
        else:
            write_parquet(tables, output)
        return
    totals = Totals()

    def side_by_side(batch: Batch) -> FileRows:
        x = batch.to_sparse(threads=job.threads)
        fields = features_at(batch.outputs, x.indices) if job.format.name == "ffm" else None
        labels = batch.single_labels(job.format.name, "write Parquet, or name one label")
        data = LibsvmData(x, labels, batch.qid, batch.weights, fields, _kept(batch))
        return totals.add(FileRows(data))

    options = {"index_base": job.index_base, "threads": job.threads} if is_text(job.format) else {}
    import_module(job.format.libsvm).write(map(side_by_side, batches), output, totals, job.spool, **options)


def _kept(batch: Batch) -> pa.Array | None:
    """The kept columns as each row's comment, in JSON."""
    if not batch.kept:
        return None
    template = "{" + ", ".join(json.dumps(name).replace("%", "%%") + ": %s" for name in batch.kept) + "}"
    rows = zip(*map(_json_cells, batch.kept.values()), strict=True)
    return pa.array([template % row for row in rows], pa.large_string())


def _json_cells(column: pa.Array) -> list[str]:
    cells = column.to_pylist()
    if set(map(type, cells)) <= {str, int, float, bool, NoneType}:  # all at once is far quicker
        return json.dumps(cells, separators=("\n", ""))[1:-1].splitlines()
    return list(map(json.JSONEncoder(default=_as_text).encode, cells))


def _as_text(cell: object) -> str:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def _widening_draft(tables: Iterator[pa.Table], spool: Spool) -> IO[bytes]:
    """A kept column's type may change along the input, as in JSON Lines, but not along a Parquet file.

    So the file is written anew whenever a column needs a wider type.
    """
    widest = None

    def widest_so_far(table: pa.Table) -> pa.Schema:
        nonlocal widest
        widest = _wider(widest or table.schema, table.schema)
        return widest

    written: Iterable[pa.Table] = ()
    for schema, further in itertools.groupby(tables, widest_so_far):
        stored = pa.schema([f.with_type(pa.large_string()) if f.type == pa.null() else f for f in schema])
        draft = spool.file()
        cast = (_cast(table, stored) for table in itertools.chain(written, further))
        write_parquet(cast, Output(draft, None))
        written = _read_back(draft)
    return draft


def _read_back(draft: IO[bytes]) -> Iterator[pa.Table]:
    with draft:
        yield from map(pa.table, pq.ParquetFile(draft).iter_batches(_BATCH_ROWS))


def _wider(schema: pa.Schema, other: pa.Schema) -> pa.Schema:
    """Types that hold the values of both. Where no other does, that is text."""
    if other == schema:
        return schema
    fields = []
    for pair in zip(schema, other, strict=True):
        try:
            fields += pa.unify_schemas([pa.schema([field]) for field in pair], promote_options="permissive")
        except pa.ArrowException:
            fields.append(pair[0].with_type(pa.large_string()))
    return pa.schema(fields)


def _cast(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table
    columns = []
    for column, field in zip(table.columns, schema, strict=True):
        try:
            is_empty = column.null_count == len(column)
            columns.append(pa.nulls(len(column), field.type) if is_empty else column.cast(field.type))
        except pa.ArrowException as error:
            reason = f"a kept column changes its type ({error}); give it one type throughout"
            raise ParseError(reason, column=field.name) from None
    return pa.table(columns, schema=schema)
