"""From one form or dialect of LIBSVM data to another, losing nothing unless asked."""

import contextlib
import itertools
from collections.abc import Collection, Iterator
from importlib import import_module

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_choice
from sparsefeed.errors import ParseError, quoted
from sparsefeed.formats import Format, by_suffix
from sparsefeed.io.compression import split_extension
from sparsefeed.io.locations import public_url
from sparsefeed.io.output import open_output
from sparsefeed.io.progress import Progress
from sparsefeed.io.sources import Source
from sparsefeed.io.spool import Spool
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.libsvm.convert.any_form import Reading, read_rows
from sparsefeed.libsvm.convert.file_rows import PARTS, FileRows, Totals
from sparsefeed.libsvm.convert.numerals import first_rounded
from sparsefeed.libsvm.convert.text_form import entries_of
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.libsvm.dialects import FORMS, TEXT, is_text
from sparsefeed.libsvm.writable import as_entries, without_values
from sparsefeed.remedies import option
from sparsefeed.sparse.checks import row_of
from sparsefeed.sparse.container import Sparse

_TYPE_OPTIONS = {"values": "dtype", "labels": "label_dtype"}


def target_format(name: str) -> Format:
    """By its suffix. One that names no format stands for text."""
    suffix = split_extension(public_url(name))[0]
    format = by_suffix(suffix) or TEXT
    if not format.libsvm:
        raise ValueError(f"convert writes the forms {', '.join(FORMS)}, not {suffix}")
    return format


def convert(
    sources: list[Source],
    target: object,
    to: Format,
    reading: Reading,
    *,
    form: str | None = None,
    to_index_base: int = 0,
    to_entries: str | None = None,
    header: bool | None = None,
    duplicates: str = "keep",
    drop: Collection[str] = (),
    progress: Progress = False,
) -> Totals:
    """Write `sources` to `target` in the form `to`.

    Entries stay as they are stored, unless `duplicates` names a rule to sort and merge them by. Numbers go
    from text to text as they are spelled. Where they pass through float64, one that it would round is
    refused, unless `dtype` or `label_dtype` asks for that. `header=None` keeps the input's header.
    """
    for name, value in ("to_index_base", to_index_base), ("to_entries", to_entries), ("header", header):
        if value and not is_text(to):
            reason = f" tells how to write LIBSVM text, but the output is {to.name}"
            raise ValueError(option(name, ...) + reason)
    if to.name == "ffm":
        to_entries = to_entries or "ffm"
    drop = {*drop, "fields"} if to_entries in ("pair", "index") else set(drop)
    reading = {**reading, "comments": "comments" not in drop}
    if "qid" in drop:
        reading["qid"] = False
    may_change = drop | {part for part, name in _TYPE_OPTIONS.items() if name in reading}
    exact = {"labels", "weights", "values"} - may_change
    copied = exact if is_text(to) else set()  # as they are spelled; the others pass through float64
    if duplicates != "keep":
        copied = copied - {"values"}
    totals = Totals()

    def prepare(rows: FileRows) -> FileRows:
        _drop(rows, drop, needs_comments=len(sources) > 1)
        try:
            if rows.text:
                rows.text.copied = copied
                _refuse_rounding(rows.data, rows.text.numerals(exact - copied))
            if duplicates != "keep":
                _sort(rows.data, duplicates)
        except ParseError as error:
            raise rows.locate(error) from None
        return totals.add(rows)

    with (
        contextlib.closing(read_rows(sources, form, reading, progress, original=True)) as read,
        open_output(target) as output,
        Spool(target) as spool,
    ):
        first, batches = _from_first_row(map(prepare, read))
        for name in drop:
            check_choice("drop", name, ("values", *PARTS, *first.unknown))
        write = import_module(to.libsvm).write
        if is_text(to):
            if header is None:
                header = bool(first.text and first.text.block.has_header and "labels" not in drop)
            _check_dialect(first.data, to_entries, header)
            write(batches, output, totals, spool, to_index_base, to_entries, header, reading.get("threads"))
        else:
            write(batches, output, totals, spool)
    return totals


def _from_first_row(batches: Iterator[FileRows]) -> tuple[FileRows, Iterator[FileRows]]:
    """The first batch with rows, which shows what parts there are, and all batches from there on."""
    comment_lines = []
    for first in batches:
        comment_lines += first.comment_lines
        if len(first.data):
            break
    first.comment_lines = comment_lines
    return first, itertools.chain([first], batches)


def _drop(rows: FileRows, drop: set[str], needs_comments: bool) -> None:
    data = rows.data
    if others := [name for name in rows.unknown if name not in drop]:
        reason = f"the input also holds {quoted(others[0])}, which LIBSVM data has no place for"
        raise ParseError(f"{reason}; to go on without it, pass " + option("drop", ...) + " with its name")
    if data.comments is None and needs_comments:  # another file may have some
        data.comments = pa.nulls(len(data), pa.large_string())
    for name in drop & set(PARTS):
        setattr(data, name, None)
    if "values" in drop:
        data.features = without_values(data.features)
    if "comments" in drop:
        rows.comment_lines = []


def _refuse_rounding(data: LibsvmData, spelled: dict[str, Spans]) -> None:
    faults = []
    for part, numerals in spelled.items():
        numbers = getattr(data.features if part == "values" else data, part)
        at = first_rounded(numerals, numbers)
        if at is None:
            continue
        reason = f"float64 would round this to {float(numbers[at])!r}; "
        if name := _TYPE_OPTIONS.get(part):
            reason += "pass " + option(name, "int64") + f" if all {part} are whole, "
            reason += "or " + option(name, "float64") + " to allow that"
        else:
            reason += "shorten it, or pass " + option("drop", part)
        row = row_of(data.features.offsets, at) if part == "values" else at
        faults.append(ParseError(reason, row=row, token=numerals.text_at(at)))
    if faults:
        raise min(faults, key=lambda fault: fault.row or 0)


def _sort(data: LibsvmData, duplicates: str) -> None:
    old = data.features
    new, data.fields = as_entries(old, data.fields, "first" if duplicates == "error" else duplicates, 1)
    if duplicates == "error" and new.nnz < old.nnz:
        remedy = "merge them with " + option("duplicates", "sum") + ', or keep the "first" or the "last"'
        raise ParseError(
            "an index comes twice; " + remedy, row=int(np.argmax(new.offsets != old.offsets)) - 1
        )
    if duplicates == "sum" and old.values is None:  # all batches must have values if one needs them
        new = new.astype("float32")
    data.features = new


def _check_dialect(data: LibsvmData, entries: str | None, header: bool) -> None:
    if entries == "ffm" and data.fields is None and len(data):
        raise ValueError(option("to_entries", "ffm") + " needs fields, and the input has none")
    if header and ((entries or entries_of(data)) == "index" or not isinstance(data.labels, Sparse)):
        reason = " is for multi-label data with index:value entries; pass "
        raise ValueError(option("header", ...) + reason + option("header", False))
