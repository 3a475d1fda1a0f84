"""LIBSVM text, in which comment lines and the spelling of numbers are kept."""

import contextlib
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.io.output import Output
from sparsefeed.io.sources import Source
from sparsefeed.io.spool import Spool
from sparsefeed.kernels.formats.libsvm_parser import cut_lines
from sparsefeed.kernels.text.spans import MARGIN, Spans
from sparsefeed.kernels.text.tokenizer import split_lines
from sparsefeed.libsvm.convert.file_rows import FileRows, Totals
from sparsefeed.libsvm.convert.numerals import find_numerals, replace_spans
from sparsefeed.libsvm.convert.original_text import Original
from sparsefeed.libsvm.reader import open_libsvm
from sparsefeed.libsvm.writer import format_libsvm
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import readonly
from sparsefeed.runtime.threads import in_order
from sparsefeed.sparse.container import Sparse, assemble


def read(sources: list[Source], *, original: bool, **options: Any) -> Generator[FileRows, None, None]:
    """The options are those of `read_libsvm`."""
    with contextlib.closing(open_libsvm(sources, **options)) as pieces:
        for piece in pieces:
            text = Original(piece) if original else None
            comment_lines = text.comment_lines() if text and options.get("comments") else []
            yield FileRows(piece.data, comment_lines=comment_lines, skipped=len(piece.skipped_at), text=text)


def write(
    batches: Iterator[FileRows],
    output: Output,
    totals: Totals,
    spool: Spool,
    *,
    header: bool = False,
    threads: int | None = None,
    **options: Any,
) -> None:
    """Entries are written as they are stored. The options are `index_base` and `entries`."""
    body: Any = spool.file() if header else output  # a header's numbers are known only at the end
    with contextlib.closing(in_order(lambda rows: _format(rows, **options), batches, threads)) as texts:
        for text in texts:
            body.write(text)
    if header:
        output.write(b"%d %d %d\n" % (totals.rows, totals.num_features, totals.num_labels))
        spool.copy(body, output)


def _format(rows: FileRows, index_base: int = 0, entries: str | None = None) -> Array:
    features, parts = rows.data.features, rows.parts()
    entries = entries or ("ffm" if "fields" in parts else "index" if features.values is None else "pair")
    numerals = rows.text.numerals() if rows.text else {}
    numerals = {name: spans for name, spans in numerals.items() if name in rows.text.copied}
    if entries == "index":
        numerals.pop("values", None)
    if "values" in numerals:  # nothing need be spelled that is about to be replaced
        features = assemble(features.offsets, features.indices, None, features.shape)
    if "comments" in parts and parts["comments"].null_count == len(features):
        del parts["comments"]
    chunks: Any = ()
    try:
        if len(features):
            options: Any = {"index_base": index_base, "entries": entries, "duplicates": "keep", "threads": 1}
            chunks = format_libsvm(features, **parts, **options)
    except ParseError as error:
        error.reason = error.reason.replace("entries=", "to_entries=")
        raise rows.locate(error) from None

    text = _padded(*chunks)
    if numerals and len(features):
        labels = "weighted" if "weights" in parts else _label_kind(parts.get("labels"))
        dialect = replace(rows.text.dialect, labels=labels, entries=entries)
        places = find_numerals(cut_lines(split_lines(text), dialect.label_form), dialect)
        old, new = (_together([found[name] for name in numerals]) for found in (places, numerals))
        text = replace_spans(old, new, MARGIN, len(text) - MARGIN)
        if not rows.comment_lines:
            return text
        text = _padded(text)
    return _with_comment_lines(text, rows.comment_lines) if rows.comment_lines else text[MARGIN:-MARGIN]


def _label_kind(labels: Any) -> str:
    return {type(None): "none", np.ndarray: "number", Sparse: "multi"}.get(type(labels), "text")


def _padded(*chunks: Any) -> Array:
    return np.frombuffer(b"".join([bytes(MARGIN), *chunks, bytes(MARGIN)]), np.uint8)


def _together(groups: list[Spans]) -> Spans:
    """Spans of one text, in its order. Each group rises already, which a stable sort makes use of."""
    starts = np.sort(np.concatenate([spans.starts for spans in groups]), kind="stable")
    ends = np.sort(np.concatenate([spans.ends for spans in groups]), kind="stable")
    return Spans(groups[0].text, starts, ends)


def _with_comment_lines(text: Array, comment_lines: list[tuple[int, str]]) -> Array:
    end = len(text) - MARGIN
    places = np.append(split_lines(text).starts, end)[[row for row, _ in comment_lines]]
    lines = [line.encode() + b"\n" for _, line in comment_lines]
    bounds = np.cumsum([MARGIN, *map(len, lines)])
    new = Spans(readonly(_padded(*lines)), bounds[:-1], bounds[1:])
    return replace_spans(Spans(text, places, places), new, MARGIN, end)
