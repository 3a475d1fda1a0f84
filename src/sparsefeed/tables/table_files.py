"""Table files one after another: which format each has, and which reader gets which rows."""

import codecs
import io
from collections.abc import Iterator
from numbers import Number
from typing import Any

from sparsefeed.columns.cells.containers import is_from
from sparsefeed.errors import BadType, ParseError, printable, quoted
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.locations import PARQUET_SUFFIXES, is_os_file, is_url
from sparsefeed.io.progress import Progress, reporting
from sparsefeed.io.sources import Source, find_sources, total_size
from sparsefeed.tables.csv import delimited_blocks
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.json_lines import JsonLines
from sparsefeed.tables.parquet import count_rows, parquet_blocks
from sparsefeed.tables.table_block import HastyBlock, TableBlock, Wanted

_JSON_LINES = (".jsonl", ".ndjson", ".json")
_UNREADABLE = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "this is a spreadsheet or a zip archive; save the table as CSV",
    (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY"): (
        "this is compressed; let its name end in .gz, .zst, .xz or .bz2"
    ),
    (b"ARROW1", b"ORC\n", b"Obj\x01"): "this is Feather, ORC or Avro; load it, and pass the table",
}


def file_blocks(
    source: Any, wanted: Wanted, csv: Csv, progress: Progress, skip: bool, hasty: bool
) -> Iterator[TableBlock]:
    sources = _find(source)
    parts = _deal(sources, wanted)
    files = _Files(wanted, csv, skip)
    total, done = total_size(source for source, part, _ in parts if part.start < part.stop), 0
    first: TableBlock | None = None
    with reporting(progress, sources[0].name) as report:
        for source, part, rows in parts:
            if part.start == part.stop:
                files.rows += rows
                continue
            for block, position in files.read(source, part):
                if first is None:
                    first = TableBlock({name: [] for name in block.names}, 0)
                    first.source = block.source
                elif wanted.required is not None:
                    _check_same_columns(first, block)
                block.share = min(1, (done + position) / total) if total else 0
                report(done + position, total)
                yield from [block] if hasty and isinstance(block, HastyBlock) else block.checked(skip)
            done += source.size or 0
    for source, part, _ in parts:  # a rare field may be only in other readers' files
        if part.start == part.stop and files.json.unseen():
            any(not files.json.unseen() for _ in files.read(source, part))
    files.json.check_all_seen(sources[0].name if len(sources) == 1 else None)
    if first is None:
        yield TableBlock({name: [] for name in (*(wanted.required or ()), *wanted.optional)}, 0)


class _Files:
    def __init__(self, wanted: Wanted, csv: Csv, skip: bool) -> None:
        self.csv, self.skip, self.json = csv, skip, JsonLines(wanted)
        self.rows = 0  # of the files so far

    def read(self, source: Source, wanted: Wanted) -> Iterator[tuple[TableBlock, int]]:
        """Each block, and how many of the file's stored bytes are done."""
        passed = 0
        with source.open() as stream:
            file = io.BufferedReader(stream)
            kind = self._format(source, file)
            if kind == "parquet":
                blocks = parquet_blocks(file, source, wanted)
            elif kind == "json":
                blocks = self.json.blocks(file, source.name, wanted, self.skip)
            else:
                blocks = delimited_blocks(file, source, wanted, self.csv, self.skip)
            for block, passed in blocks:  # noqa: B007
                block.source, block.first_row = source.name, self.rows + block.first_row
                yield (
                    block,
                    int(block.share * (source.size or 0)) if kind == "parquet" else stream.stored_position,
                )
        self.rows += passed

    def _format(self, source: Source, file: Any) -> str:
        """By the extension or, for pipes and Hive's part files, by the first bytes."""
        if source.suffix in PARQUET_SUFFIXES:
            return "parquet"
        start = file.peek()[:64]
        if start.startswith(b"PAR1\x15"):
            return "parquet"
        for marks, reason in _UNREADABLE.items():
            if start.startswith(marks):
                raise ParseError(reason, source=source.name)
        is_object = start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b'{"')
        is_json = source.suffix in _JSON_LINES or (is_object and not (source.suffix or self.csv.names))
        is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or start[:6].count(0) > 2
        if is_wide and (is_json or check_encoding(self.csv.encoding) == "utf-8"):
            remedy = "save it with that encoding" if is_json else "for UTF-16, state Csv(encoding='utf-16')"
            raise ParseError(f"this is not UTF-8; {remedy}", source=source.name, line=1)
        return "json" if is_json else "delimited"


def _find(source: Any) -> list[Source]:
    if is_from(source, "pandas.io.parsers", "TextFileReader"):
        raise BadType("source is pandas' reader of chunks; pass the file's path, or each chunk by itself")
    is_labelled = is_from(source, "pandas", "Series") and any(
        isinstance(key, str) for key in source.index[:1]
    )
    if is_labelled or (isinstance(source, list | tuple) and not all(map(_names_files, source))):
        raise BadType(
            "source holds cells, not paths; give each row as a dict, as in [{'city': 'oslo'}] or "
            "[row.to_dict()], or pass the whole frame"
        )
    try:
        return find_sources(source)
    except TypeError as error:
        if hasattr(source, "read"):
            raise
        raise BadType(
            "source must be one or more files (paths, globs, URLs), a data frame, an Arrow table or stream, "
            f"a dict of columns or a list of dicts, got {type(source).__name__}"
        ) from error


def _names_files(item: Any) -> bool:
    if isinstance(item, list):
        return all(map(_names_files, item))
    return not isinstance(item, tuple | Number | None) and not is_from(item, "pandas", "Series")


def _deal(sources: list[Source], wanted: Wanted) -> list[tuple[Source, Wanted, int]]:
    """Each file, this reader's part of it, and its rows if known. Readers get equal runs of the whole."""
    if wanted.whole == 1:
        return [(source, wanted, 0) for source in sources]
    for source in sources:
        if (source.size is None and not is_url(source.name)) or is_os_file(getattr(source, "file", None)):
            raise ValueError(
                f"{printable(source.name)} is a pipe or open file, which shards cannot share; pass a path"
            )
    counted = all(source.suffix in PARQUET_SUFFIXES for source in sources)
    rows = [count_rows(source) if counted else 0 for source in sources]
    sizes = [
        max(1, count if counted else source.size or 0) for source, count in zip(sources, rows, strict=True)
    ]
    start, stop, parts = sum(sizes) * wanted.start, sum(sizes) * wanted.stop, []
    for source, size, count in zip(sources, sizes, rows, strict=True):
        whole = size * wanted.whole
        part = wanted._replace(start=min(max(start, 0), whole), stop=min(max(stop, 0), whole), whole=whole)
        parts.append((source, part, count))
        start, stop = start - whole, stop - whole
    return parts


def _check_same_columns(first: TableBlock, block: TableBlock) -> None:
    for name in set(first.names).symmetric_difference(block.names):
        having, lacking = (first, block) if name in first.names else (block, first)
        raise ParseError(
            f"there is no column {quoted(name)}, but {printable(having.source or '')} has one; give it in "
            "all files or in none",
            source=lacking.source,
        )
