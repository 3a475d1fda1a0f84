"""LIBSVM text, with what `LibsvmData` leaves out: comment lines, and numbers as they were spelled."""

import contextlib
import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.files.forms.numerals import find_numerals, replace_spans
from sparsefeed.files.forms.rows import Rows, Totals
from sparsefeed.files.libsvm_pieces import Piece, _locate
from sparsefeed.files.libsvm_reader import open_libsvm
from sparsefeed.files.libsvm_writer import format_libsvm
from sparsefeed.files.output import Output
from sparsefeed.files.sources import Source
from sparsefeed.files.spool import Spool
from sparsefeed.kernels.compile import Array
from sparsefeed.kernels.lines import cut_lines
from sparsefeed.kernels.memory import readonly
from sparsefeed.kernels.spans import MARGIN, Spans
from sparsefeed.kernels.threads import in_order
from sparsefeed.kernels.tokens import split_lines
from sparsefeed.sparse.container import Sparse, assemble

_FORMER_HEADER = re.compile(rb"#\d*[ \t]+\d+[ \t]+\d+[ \t]*")  # the reader turns it into a comment


class Original:
    """The text that a piece's rows came from. Its lines are numbered within the block."""

    def __init__(self, piece: Piece) -> None:
        self._piece, self._parsed = piece, piece._parsed
        self.dialect = self._parsed.dialect
        self.line_numbers = np.delete(self._parsed.parts.numbers, piece._bad)[: len(piece.data)]
        self.copied = {"labels", "weights", "values"}  # the numbers that are still those of the text

    @property
    def has_header(self) -> bool:
        return any("header" in name for name in self.dialect.width_names)

    def locate(self, line: int) -> tuple[str, int]:
        return _locate(self._piece._places, line)

    def numerals(self) -> dict[str, Spans]:
        parts = self._parsed.parts
        if len(self.line_numbers) < len(parts.numbers):
            parts = cut_lines(self._parsed.lines.take(self.line_numbers), self.dialect.label_form)
        return find_numerals(parts, self.dialect)

    def comment_lines(self) -> list[tuple[int, str]]:
        lines = self._parsed.lines
        if lines.size == len(self._parsed.parts.numbers):
            return []
        others = np.delete(np.arange(lines.size), self._parsed.parts.numbers)
        _, comments = (trimmed := lines.take(others).trimmed()).without_empty()
        numbers = others[trimmed.ends > trimmed.starts]
        header_due, found = self.has_header and len(self._piece._places) > 1, []
        for at, row in enumerate(self.line_numbers.searchsorted(numbers).tolist()):
            comment = comments.bytes_at(at)
            if header_due and (header := _FORMER_HEADER.match(comment)):
                header_due, comment = False, comment[header.end() :]
            try:
                found += [(row, comment.decode())] if comment else []
            except UnicodeDecodeError:
                source, line = self.locate(numbers[at])
                reason = 'the comment is not UTF-8; name the file\'s encoding, such as encoding="latin-1"'
                raise ParseError(reason, source=source, line=line) from None
        return found


def read(sources: list[Source], **options: Any) -> Generator[Rows, None, None]:
    """The options are those of `read_libsvm`."""
    with contextlib.closing(open_libsvm(sources, **options)) as pieces:
        for piece in pieces:
            text = Original(piece)
            comment_lines = text.comment_lines() if options.get("comments") else []
            yield Rows(piece.data, comment_lines=comment_lines, skipped=len(piece.skipped_at), text=text)


def write(
    batches: Iterator[Rows],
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


def _format(rows: Rows, index_base: int = 0, entries: str | None = None) -> Array:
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
