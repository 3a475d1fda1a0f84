"""Any form of LIBSVM data as one stream of rows."""

import contextlib
from collections.abc import Generator
from importlib import import_module
from typing import Any

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.io.locations import PARQUET_SUFFIXES
from sparsefeed.io.progress import Progress, reporting
from sparsefeed.io.sources import Source
from sparsefeed.libsvm.convert.file_rows import FileRows
from sparsefeed.sparse.checks import fitted
from sparsefeed.sparse.container import assemble

_FORMS = {".npz": "npz", **dict.fromkeys(PARQUET_SUFFIXES, "parquet")}
_TEXT_OPTIONS = ("index_base", "labels", "num_labels", "entries", "encoding", "on_error")


def form_of(suffix: str) -> str:
    """Any extension but those of the other forms may hold text."""
    return _FORMS.get(suffix, "libsvm")


def form_module(form: str) -> Any:
    return import_module(f"sparsefeed.libsvm.convert.{'text' if form == 'libsvm' else form}_form")


def read_rows(
    sources: list[Source],
    form: str | None = None,
    *,
    original: bool = False,
    progress: Progress = False,
    **options: Any,
) -> Generator[FileRows, None, None]:
    """At least one batch. The options are those of `read_libsvm`, but values are float64 by default.

    With `original`, rows of text come with that text.
    """
    forms = {form or form_of(source.suffix) for source in sources}
    if len(forms) > 1:
        raise ValueError(f"the files are of different forms ({', '.join(sorted(forms))}); give one at a time")
    if (form := forms.pop()) == "libsvm":
        batches = form_module(form).read(
            sources, original=original, progress=progress, **{"dtype": "float64", **options}
        )
    elif misplaced := [name for name in _TEXT_OPTIONS if name in options]:
        raise ValueError(f"{misplaced[0]}= tells how to read LIBSVM text, but the input is {form}")
    else:
        batches = _read_stored(sources, form, progress, options)
    done = 0
    with contextlib.closing(batches):
        for rows in batches:
            rows.first_row, done = done, done + len(rows.data)
            yield rows


def _read_stored(
    sources: list[Source], form: str, progress: Progress, options: dict[str, Any]
) -> Generator[FileRows, None, None]:
    first = None
    for source in sources:
        with (
            reporting(progress, source.name) as report,
            contextlib.closing(form_module(form).read(source, report)) as batches,
        ):
            for rows in batches:
                _adapt(rows, source, options)
                contents = _contents(rows) if len(rows.data) else first
                if contents != (first := first or contents):
                    reason = f"this file holds {contents}, but the one before it {first}; give one at a time"
                    raise ParseError(reason, source=source.name)
                yield rows


def _contents(rows: FileRows) -> str:
    parts = {"values": rows.data.features.values, **rows.parts(), "comments": None}
    return (
        ", ".join(
            f"{name} ({getattr(part, 'dtype', None) or getattr(part, 'type', 'lists')})"
            for name, part in parts.items()
            if part is not None
        )
        or "indices alone"
    )


def _adapt(rows: FileRows, source: Source, options: dict[str, Any]) -> None:
    """Apply the options that mean something for numbers that are not text."""
    data, x = rows.data, rows.data.features

    def cast(numbers: Any, option: str) -> Any:
        if option not in options or not isinstance(numbers, np.ndarray):
            return numbers
        with np.errstate(all="ignore"):
            result = numbers.astype(options[option])
        if result.dtype.kind == "i" and (odd := numbers[result != numbers]).size:
            reason = f'this is not a whole number that fits {result.dtype}; pass {option}="float64"'
            raise ParseError(reason, source=source.name, token=str(odd[0]))
        return result

    width = options.get("num_features", x.shape[1])
    if width < x.shape[1] and x.nnz and x.indices.max() >= width:
        reason = f"the index is too high for num_features={width}; raise num_features"
        raise ParseError(reason, source=source.name, token=str(x.indices.max()))
    values = cast(x.values, "dtype")
    data.features = assemble(*fitted(x.offsets, x.indices, values, (len(x), width)))
    data.labels = cast(data.labels, "label_dtype")
    if options.get("qid") is False:
        data.qid = None
