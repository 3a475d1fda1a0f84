"""Any form of LIBSVM data as one stream of rows."""

import contextlib
import math
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from importlib import import_module
from typing import IO, Any

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_integer, check_list, check_text
from sparsefeed.errors import BadType, ParseError, quoted
from sparsefeed.formats import FORMATS, Format
from sparsefeed.io.progress import Progress, Report, reporting
from sparsefeed.io.sources import Source
from sparsefeed.io.splits import find_splits
from sparsefeed.io.spool import Spool
from sparsefeed.libsvm.convert.file_rows import CommentLines, FileRows, Part, Stored
from sparsefeed.libsvm.convert.original_text import Original
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.libsvm.dialects import form_of, is_text
from sparsefeed.libsvm.reader import Reader
from sparsefeed.remedies import option
from sparsefeed.sparse.checks import fitted
from sparsefeed.sparse.container import assemble

Reading = dict[str, Any]  # options of `read_libsvm`

_TEXT_OPTIONS = ("index_base", "labels", "num_labels", "entries", "encoding", "on_error")
_DAMAGE = (ValueError, BadType, EOFError, OSError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


def read_rows(
    sources: list[Source],
    form: str | None,
    reading: Reading,
    progress: Progress = False,
    original: bool = False,
) -> Generator[FileRows, None, None]:
    """At least one batch. Values are float64 by default. With `original`, rows of text come with it."""
    forms = sorted({form or form_of(source.suffix).name for source in sources})
    if len(forms) > 1:
        raise ValueError(f"the files are of different forms ({', '.join(forms)}); give one at a time")
    format = FORMATS[forms[0]]
    if is_text(format):
        batches = _read_text(sources, {"dtype": "float64", **reading, "progress": progress}, original)
    elif misplaced := [name for name in _TEXT_OPTIONS if name in reading]:
        reason = f" tells how to read LIBSVM text, but the input is {format.name}"
        raise ValueError(option(misplaced[0], ...) + reason)
    else:
        batches = _read_stored(sources, format, reading, progress)
    done = 0
    with contextlib.closing(batches):
        for rows in batches:
            rows.first_row = done
            done += len(rows.data)
            yield rows


def _read_text(sources: list[Source], reading: Reading, original: bool) -> Generator[FileRows, None, None]:
    with contextlib.closing(Reader(**reading).blocks(find_splits(sources))) as blocks:
        for block in blocks:
            text = Original(block) if original else None
            comment_lines = text.comment_lines() if text and reading.get("comments") else []
            yield FileRows(block.data, comment_lines=comment_lines, skipped=len(block.skipped_at), text=text)


def _read_stored(
    sources: list[Source], format: Format, reading: Reading, progress: Progress
) -> Generator[FileRows, None, None]:
    first = None
    for source in sources:
        with reporting(progress, source.name) as report, Spool() as spool:
            for rows in _file_rows(spool.seekable(source), source.name, format, report):
                _adapt(rows.data, source, reading)
                contents = _contents(rows) if len(rows.data) else first
                first = first or contents
                if contents != first:
                    reason = f"this file holds {contents}, but the one before it {first}; give one at a time"
                    raise ParseError(reason, source=source.name)
                yield rows


def _file_rows(file: IO[bytes], name: str, format: Format, report: Report) -> Iterator[FileRows]:
    module = import_module(format.libsvm)
    start = 0
    try:
        stored: Stored = module.read(file)
        comment_lines = _checked_lines(stored.comment_lines)
        for data in stored.batches:
            stop = start + len(data)
            limit = math.inf if stop == stored.rows else stop
            lines = [(row - start, line) for row, line in comment_lines if start <= row < limit]
            yield FileRows(data, comment_lines=lines, unknown=stored.unknown)
            report(stop, stored.rows)
            start = stop
    except ParseError as error:
        error.source = name
        error.row = None if error.row is None else error.row + start
        raise
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the file's
            raise
        raise ParseError(f"this is no whole {module.CONTENTS} ({str(error).strip()})", source=name) from None


def _checked_lines(comment_lines: object) -> CommentLines:
    """Stored comment lines must not add data once they are written as text."""
    lines = []
    for pair in check_list("comment_lines", comment_lines):
        row, line = check_list("a comment line", pair)
        if not re.fullmatch(r"#[^\r\n]*", check_text("a comment line", line)):
            raise ValueError(f"{quoted(line)} is no comment line")
        lines.append((check_integer("a comment line's row", row, 0), line))
    return sorted(lines, key=lambda pair: pair[0])


def _contents(rows: FileRows) -> str:
    contents = []
    for name, part in {"values": rows.data.features.values, **rows.parts()}.items():
        if part is not None and name != "comments":
            contents.append(f"{name} ({getattr(part, 'dtype', None) or getattr(part, 'type', 'lists')})")
    return ", ".join(contents) or "indices alone"


def _adapt(data: LibsvmData, source: Source, reading: Reading) -> None:
    """Apply the options that mean something for numbers that are not text."""

    def cast(numbers: Part, name: str) -> Part:
        if name not in reading or not isinstance(numbers, np.ndarray):
            return numbers
        with np.errstate(all="ignore"):
            result = numbers.astype(reading[name])
        if result.dtype.kind == "i" and (result != numbers).any():
            reason = f"this is not a whole number that fits {result.dtype}; pass " + option(name, "float64")
            raise ParseError(reason, source=source.name, token=str(numbers[result != numbers][0]))
        return result

    x = data.features
    width = reading.get("num_features", x.shape[1])
    if width < x.shape[1] and x.nnz and x.indices.max() >= width:
        reason = "the index is too high for " + option("num_features", width) + "; raise "
        raise ParseError(reason + option("num_features"), source=source.name, token=str(x.indices.max()))
    data.features = assemble(*fitted(x.offsets, x.indices, cast(x.values, "dtype"), (len(x), width)))
    data.labels = cast(data.labels, "label_dtype")
    if reading.get("qid") is False:
        data.qid = None
