"""From one form or dialect of LIBSVM data to another, losing nothing unless asked."""

import contextlib
import itertools
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_choice
from sparsefeed.errors import ParseError, quoted
from sparsefeed.io.output import open_output
from sparsefeed.io.sources import find_sources
from sparsefeed.io.spool import Spool
from sparsefeed.libsvm.convert.any_form import form_module, read_rows
from sparsefeed.libsvm.convert.file_rows import PARTS, FileRows, Totals
from sparsefeed.libsvm.convert.numerals import first_rounded
from sparsefeed.libsvm.writable import as_entries
from sparsefeed.sparse.checks import row_of
from sparsefeed.sparse.container import Sparse, assemble

_TYPE_OPTIONS = {"values": "dtype", "labels": "label_dtype"}


def convert(
    source: Any,
    target: Any,
    to: str,
    *,
    form: str | None = None,
    to_index_base: int = 0,
    to_entries: str | None = None,
    header: bool | None = None,
    duplicates: str = "keep",
    drop: Collection[str] = (),
    **reading: Any,
) -> Totals:
    """Write `source` to `target` in the form `to`. `reading` has options of `read_libsvm`.

    Entries stay as they are stored, unless `duplicates` names a rule to sort and merge them by. Numbers go
    from text to text as they are spelled. Where they pass through float64, one that it would round is
    refused, unless `dtype` or `label_dtype` asks for that. `header=None` keeps the input's header.
    """
    if to != "libsvm" and (to_index_base or to_entries or header):
        option = "to_index_base" if to_index_base else "to_entries" if to_entries else "header"
        raise ValueError(f"{option}= tells how to write LIBSVM text, but the output is {to}")
    drop = {*drop, *(["fields"] if to_entries in ("pair", "index") else [])}
    reading |= {"comments": "comments" not in drop} | ({"qid": False} if "qid" in drop else {})
    rounded = {name for name, option in _TYPE_OPTIONS.items() if option in reading}
    changed = rounded | drop | ({"values"} if duplicates != "keep" else set())
    totals, sources = Totals(), find_sources(source)

    def prepare(rows: FileRows) -> FileRows:
        _drop(rows, drop, needs_comments=len(sources) > 1)
        try:
            if rows.text:
                rows.text.copied = rows.text.copied - changed if to == "libsvm" else set()
                _refuse_rounding(rows, {"labels", "weights", "values"} - rows.text.copied - rounded - drop)
            if duplicates != "keep":
                _sort(rows, duplicates)
        except ParseError as error:
            raise rows.locate(error) from None
        totals.add(rows)
        return rows

    with (
        contextlib.closing(read_rows(sources, form, original=True, **reading)) as read,
        open_output(target) as output,
        Spool(target) as spool,
    ):
        first, batches = _from_first_row(map(prepare, read))
        for name in drop:
            check_choice("drop", name, ("values", *PARTS, *first.unknown))
        options = {}
        if to == "libsvm":
            if header is None:
                header = bool(first.text and first.text.has_header and "labels" not in drop)
            _check_dialect(first, to_entries, header)
            options = {"index_base": to_index_base, "entries": to_entries}
            options |= {"header": header, "threads": reading.get("threads")}
        form_module(to).write(batches, output, totals, spool, **options)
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
        raise ParseError(f"{reason}; to go on without it, pass drop= with its name")
    if data.comments is None and needs_comments:  # another file may have some
        data.comments = pa.nulls(len(data), pa.large_string())
    for name in drop & set(PARTS):
        setattr(data, name, None)
    if "values" in drop:
        data.features = assemble(data.features.offsets, data.features.indices, None, data.features.shape)
    if "comments" in drop:
        rows.comment_lines = []


def _refuse_rounding(rows: FileRows, names: set[str]) -> None:
    faults = []
    for name, numerals in (rows.text.numerals() if names else {}).items():
        numbers = rows.data.features.values if name == "values" else getattr(rows.data, name)
        if name in names and (at := first_rounded(numerals, numbers)) is not None:
            option = _TYPE_OPTIONS.get(name)
            remedy = (
                f'pass {option}="int64" if all {name} are whole, or {option}="float64" to allow that'
                if option
                else 'shorten it, or pass drop="weights"'
            )
            row = row_of(rows.data.features.offsets, at) if name == "values" else at
            reason = f"float64 would round this to {float(numbers[at])!r}; {remedy}"
            faults.append(ParseError(reason, row=row, token=numerals.text_at(at)))
    if faults:
        raise min(faults, key=lambda fault: fault.row or 0)


def _sort(rows: FileRows, duplicates: str) -> None:
    old = rows.data.features
    new, fields = as_entries(old, rows.data.fields, "first" if duplicates == "error" else duplicates, 1)
    if duplicates == "error" and new.nnz < old.nnz:
        reason = 'an index comes twice; merge them with duplicates="sum", or keep the "first" or the "last"'
        raise ParseError(reason, row=int(np.argmax(new.offsets != old.offsets)) - 1)
    if duplicates == "sum" and old.values is None:  # all batches must have values if one needs them
        new = new.astype("float32")
    rows.data.features, rows.data.fields = new, fields


def _check_dialect(first: FileRows, entries: str | None, header: bool) -> None:
    data = first.data
    if entries == "ffm" and data.fields is None and len(data):
        raise ValueError('to_entries="ffm" needs fields, and the input has none')
    bare = entries == "index" or (not entries and data.features.values is None and data.fields is None)
    if header and (bare or not isinstance(data.labels, Sparse)):
        raise ValueError("header= is for multi-label data with index:value entries; pass header=False")
