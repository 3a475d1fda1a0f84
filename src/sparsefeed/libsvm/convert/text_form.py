"""LIBSVM text, in which comment lines and the spelling of numbers are kept."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.io.output import Output
from sparsefeed.io.spool import Spool
from sparsefeed.kernels.formats.libsvm_parser import cut_lines
from sparsefeed.kernels.text.spans import MARGIN, Spans
from sparsefeed.kernels.text.tokenizer import split_lines
from sparsefeed.libsvm.convert.file_rows import CommentLines, FileRows, Totals
from sparsefeed.libsvm.convert.numerals import find_numerals, replace_spans
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.libsvm.writable import label_kind, without_values
from sparsefeed.libsvm.writer import format_libsvm
from sparsefeed.remedies import Message, Remedy, option, spelled
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import readonly
from sparsefeed.runtime.threads import in_order


def write(
    batches: Iterator[FileRows],
    output: Output,
    totals: Totals,
    spool: Spool,
    index_base: int = 0,
    entries: str | None = None,
    header: bool = False,
    threads: int | None = None,
) -> None:
    """Entries are written as they are stored."""
    body = spool.file() if header else None  # a header's numbers are known only at the end
    texts = in_order(lambda rows: _format(rows, index_base, entries), batches, threads)
    with contextlib.closing(texts):
        for text in texts:
            (body or output).write(text.data)
    if body:
        output.write(b"%d %d %d\n" % (totals.rows, totals.num_features, totals.num_labels))
        spool.copy(body, output)


def entries_of(data: LibsvmData) -> str:
    """The form of entries that holds all of the data."""
    if data.fields is not None:
        return "ffm"
    return "index" if data.features.values is None else "pair"


def _format(rows: FileRows, index_base: int, entries: str | None) -> Array:
    x = rows.data.features
    entries = entries or entries_of(rows.data)
    if not len(x):
        return _with_comment_lines(_padded([]), rows.comment_lines)
    parts = rows.parts()
    if "comments" in parts and parts["comments"].null_count == len(x):
        del parts["comments"]
    numerals = rows.text.numerals(rows.text.copied) if rows.text else {}
    if entries == "index":
        numerals.pop("values", None)
    if "values" in numerals:  # nothing need be spelled that is about to be replaced
        x = without_values(x)
    try:
        blocks = format_libsvm(
            x, **parts, index_base=index_base, entries=entries, duplicates="keep", threads=1
        )
    except ParseError as error:
        error.reason = spelled(error.reason, _as_output_option)
        raise rows.locate(error) from None

    text = _padded(blocks)
    if rows.text and numerals:
        labels = "weighted" if "weights" in parts else label_kind(rows.data.labels)
        dialect = replace(rows.text.block.parsed.dialect, labels=labels, entries=entries)
        places = find_numerals(cut_lines(split_lines(text), dialect.label_form), dialect)
        old = _together([places[name] for name in numerals])
        text = replace_spans(old, _together(list(numerals.values())), MARGIN, len(text) - MARGIN)
        if not rows.comment_lines:
            return text
        text = _padded([text.data])
    return _with_comment_lines(text, rows.comment_lines)


def _as_output_option(remedy: Remedy) -> str:
    """In a conversion, `entries` is the input's."""
    return option("to_entries", remedy.value) if remedy.option == "entries" else Message(remedy)


def _padded(blocks: Iterable[bytes | memoryview]) -> Array:
    return np.frombuffer(b"".join([bytes(MARGIN), *blocks, bytes(MARGIN)]), np.uint8)


def _together(groups: list[Spans]) -> Spans:
    """Spans of one text, in its order. Each group rises already, which a stable sort makes use of."""
    starts = np.sort(np.concatenate([spans.starts for spans in groups]), kind="stable")
    ends = np.sort(np.concatenate([spans.ends for spans in groups]), kind="stable")
    return Spans(groups[0].text, starts, ends)


def _with_comment_lines(text: Array, comment_lines: CommentLines) -> Array:
    """The result is without the margins of `text`."""
    end = len(text) - MARGIN
    if not comment_lines:
        return text[MARGIN:end]
    places = np.append(split_lines(text).starts, end)[[row for row, _ in comment_lines]]
    lines = [line.encode() + b"\n" for _, line in comment_lines]
    bounds = np.cumsum([MARGIN, *map(len, lines)])
    new = Spans(readonly(_padded(lines)), bounds[:-1], bounds[1:])
    return replace_spans(Spans(text, places, places), new, MARGIN, end)
