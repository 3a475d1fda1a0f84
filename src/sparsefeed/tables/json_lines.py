"""JSON Lines. A field's type may change from line to line."""

import contextlib
import functools
import io
import json
import operator
import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError, quoted
from sparsefeed.formats import by_suffix
from sparsefeed.io.sources import Source
from sparsefeed.io.split_lines import SplitLines, cut_text
from sparsefeed.io.splits import Split
from sparsefeed.kernels.text.spans import CR, MARGIN, Spans
from sparsefeed.kernels.text.tokenizer import split_lines
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import readonly
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.json_columns import json_columns
from sparsefeed.tables.table_block import (
    HastyBlock,
    TableBlock,
    Wanted,
    missing_columns,
    no_rows,
    refuse_other_case,
)
from sparsefeed.tables.table_reader import TableReader
from sparsefeed.tables.text_rows import TextBlocks, shown, sound_rows

_HEAD_ROWS = 1000  # an optional field that none of these has counts as absent
_PLAIN = re.compile(r"[\w .:-]*", re.ASCII)  # names that no writer escapes
_IF_WIDE = "save it with that encoding"
_ONE_PER_LINE = "JSON Lines holds one whole object per line, as pandas writes with lines=True"


class Reader(TableReader):
    """A field may be absent from whole files, but not from all."""

    def __init__(self, wanted: Wanted, csv: Csv, skip: bool) -> None:
        super().__init__(wanted, csv, skip)
        self.seen: dict[str, None] = {}
        self.names: list[str] | None = None  # settled by the input's first rows
        self.all_files: list[Source] = []  # of this format, if the input is shared

    def cut(self, split: Split, count: int) -> list[Split]:
        return cut_text(split, count, "utf-8")

    def split_blocks(self, split: Split, stream: io.BufferedReader) -> Iterator[TableBlock]:
        if split.all_files and not self.all_files:
            format = by_suffix(split.file.suffix)
            self.all_files = [file for file in split.all_files if by_suffix(file.suffix) is format]
            self._look_at_start()
        texts = TextBlocks(SplitLines(split, "utf-8"), _IF_WIDE)
        for text in texts.read(stream):
            spans, lines = _filled_lines(texts, text)
            own = texts.take_rows(len(lines))
            if not len(lines):
                if split.all_files and self.names is not None:
                    yield texts.placed(no_rows(self.names))
                continue
            if self.names is None or self.wanted.required is None:
                self._learn_fields(spans, spans.size if self.wanted.required is None else _HEAD_ROWS)
                self.names = self._settled_names(split.file.name)
            for name, row in self._new_fields(spans):
                if name not in self.names:
                    reason = (
                        f"{quoted(name)} is here, but not in the first rows; give it in all rows or in none"
                    )
                    line = texts.lines.lines_before() + int(lines[row])
                    raise ParseError(reason, source=split.file.name, line=line)
            spans = spans.take(np.arange(own.start, own.stop))
            in_haste = functools.partial(_in_haste, spans, self.names)
            with_care = functools.partial(_with_care, spans, self.names, lines[own], self.skip)
            yield texts.placed(HastyBlock(in_haste, with_care, self.names, spans.size))

    def finish(self, source: str | None) -> None:
        if self.names is None:
            return
        absent = dict.fromkeys(name for name in self.wanted.required or () if name not in self.seen)
        has_rows = not self.all_files
        for file in self.all_files if absent else ():  # a rare field may be only in other readers' rows
            for spans in _sampled(file):
                if not has_rows:
                    self._learn_fields(spans, _HEAD_ROWS)  # for the message
                    has_rows = True
                self._new_fields(spans)
                if self.seen.keys() >= absent.keys():
                    return
        if absent and has_rows:
            raise missing_columns([name for name in absent if name not in self.seen], self.seen, source)

    def _look_at_start(self) -> None:
        """Settle the names as a reader of the whole input does."""
        if self.wanted.required is not None and not self.wanted.optional:
            self.names = self._settled_names(None)
            return
        for file in self.all_files:
            rows = 0
            for spans in _sampled(file):
                has_all = self._learn_fields(spans, _HEAD_ROWS - rows)
                rows += spans.size
                if has_all or rows >= _HEAD_ROWS:
                    break
            if rows:
                self.names = self._settled_names(file.name)
                return

    def _learn_fields(self, spans: Spans, most_rows: int) -> bool:
        """Note the fields of the first rows, and tell whether all that are wanted have been seen."""
        asked = {*(self.wanted.required or ()), *self.wanted.optional}
        for row in range(min(spans.size, most_rows)):
            self.seen |= _fields(spans.bytes_at(row))
            if self.wanted.required is not None and self.seen.keys() >= asked:
                return True
        return False

    def _settled_names(self, source: str | None) -> list[str]:
        required = self.wanted.required
        optional = self.wanted.optional
        present = [name for name in optional if name in self.seen]
        names = list(dict.fromkeys([*(self.seen if required is None else required), *present]))
        for name in set(optional).difference(names):
            refuse_other_case(name, self.seen.keys() - names, source)
        return names

    def _new_fields(self, spans: Spans) -> list[tuple[str, int]]:
        """Note the wanted fields that no earlier row had. Gives each with its first row."""
        awaited = {*(self.wanted.required or ()), *self.wanted.optional}.difference(self.seen)
        data = spans.text[MARGIN:-MARGIN].tobytes() if awaited else b""
        awaited = {name for name in awaited if not _PLAIN.fullmatch(name) or f'"{name}"'.encode() in data}
        found = []
        for row, line in enumerate(_texts(spans) if awaited else ()):
            for name in awaited.intersection(_fields(line)):
                awaited.remove(name)
                self.seen[name] = None
                found.append((name, row))
            if not awaited:
                break
        return found


def _filled_lines(texts: TextBlocks, text: Array) -> tuple[Spans, Array]:
    """The lines that are not blank, and their numbers."""
    spans = split_lines(readonly(text))
    trimmed = spans.trimmed()
    filled = np.flatnonzero(trimmed.starts < trimmed.ends)
    lines = texts.line + filled
    texts.advance(len(text) - 2 * MARGIN, spans.size)
    return spans.take(filled), lines


def _sampled(file: Source) -> Iterator[Spans]:
    texts = TextBlocks(SplitLines(Split(file), "utf-8", is_sample=True), _IF_WIDE)
    for text in texts.sample():
        spans, _ = _filled_lines(texts, text)
        if spans.size:
            yield spans


def _in_haste(spans: Spans, names: list[str]) -> dict[str, Cells]:
    if (columns := json_columns(spans, names, typed=True)) is None:
        raise ParseError("some line needs more care")
    return columns


def _with_care(spans: Spans, names: list[str], lines: Array, skip: bool) -> TableBlock:
    """Numbers and lists are Python objects here, so that a cell of the wrong type spoils only its own row."""
    fault = functools.partial(_fault, spans)
    if (columns := json_columns(spans, names, typed=False)) is not None:
        return sound_rows(lambda kept: TableBlock(columns, len(kept)), lines, np.empty(0, int), fault, skip)
    records, bad_rows = _decode(_texts(spans), tuple(names))
    return sound_rows(functools.partial(_block, names, records), lines, bad_rows, fault, skip)


def _fault(spans: Spans, row: int) -> ParseError:
    try:
        _loads(spans.bytes_at(row).removesuffix(b"\r"))
    except ParseError as fault:
        return fault.with_traceback(None)
    raise AssertionError("the line was refused before")


def _texts(lines: Spans) -> Iterator[bytes]:
    data = lines.text.tobytes()
    ends = lines.ends - (lines.text[lines.ends - 1] == CR)
    return (data[start:end] for start, end in zip(lines.starts.tolist(), ends.tolist(), strict=True))


def _block(names: list[str], records: list[object], kept: Array) -> TableBlock:
    records = records[: len(kept)]
    fields = (operator.attrgetter(f"f{number}") for number in range(len(names)))
    columns: dict[str, Cells] = {
        name: list(map(field, records)) for name, field in zip(names, fields, strict=True)
    }
    return TableBlock(columns, len(records))


@functools.lru_cache(maxsize=16)
def _decoder(names: tuple[str, ...]) -> Callable[[bytes], object]:
    """It passes over the other fields without making objects of them."""
    renamed = {f"f{number}": name for number, name in enumerate(names)}
    record = msgspec.defstruct("Record", [(field, Any, None) for field in renamed], rename=renamed, gc=False)
    return msgspec.json.Decoder(record).decode


def _decode(texts: Iterator[bytes], names: tuple[str, ...]) -> tuple[list[object], Array]:
    """The records of the good lines, and the numbers of the others."""
    try:
        decode = _decoder(names)
    except ValueError:  # msgspec takes no name with a quote or backslash in it
        decode = _refuse
    records = []
    bad_rows = []
    for row, line in enumerate(texts):
        try:
            records.append(decode(line))
        except (ValueError, msgspec.DecodeError, RecursionError):
            try:
                found = _loads(line)
                records.append(SimpleNamespace(**{f"f{i}": found.get(name) for i, name in enumerate(names)}))
            except ParseError:
                bad_rows.append(row)
    return records, np.array(bad_rows, int)


def _refuse(line: bytes) -> object:
    raise ValueError


def _fields(line: bytes) -> dict[str, None]:
    with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
        return dict.fromkeys(msgspec.json.decode(line, type=dict[str, msgspec.Raw]))
    with contextlib.suppress(ParseError):
        return dict.fromkeys(_loads(line))
    return {}


def _loads(line: bytes) -> dict[str, object]:
    """Python's own parser is slower, but takes the `NaN` that Python writes, and says where a fault is."""
    try:
        value = json.loads(line.decode("utf-8-sig"))
        if isinstance(value, dict):
            return value
        reason = f"this is not a JSON object; {_ONE_PER_LINE}"
    except UnicodeDecodeError:
        reason = "this is not UTF-8, the only encoding of JSON; save the file as UTF-8"
    except json.JSONDecodeError as error:
        reason = (
            f"this is not JSON ({error.msg.removesuffix(' at')} at character {error.colno}); {_ONE_PER_LINE}"
        )
    except (ValueError, RecursionError):
        reason = "this holds a number too long or lists nested too deep to read"
    raise ParseError(reason, token=shown(line))
