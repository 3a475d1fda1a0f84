"""JSON Lines. A field's type may change from line to line."""

import contextlib
import functools
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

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
from sparsefeed.tables.letter_case import check_letter_case
from sparsefeed.tables.nested import field_of, has_field, only_gaps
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
_MAX_ROWS = 1 << 17  # of a block, however short its lines are
_MAX_CELLS = 1 << 21  # an absent field takes no room in the text, but does in its column
_PLAIN = re.compile(r"[\w .:-]*", re.ASCII)  # names that no writer escapes
_DECODER = msgspec.json.Decoder(dict)
_IF_WIDE = "save it with that encoding"
_ONE_PER_LINE = "JSON Lines holds one whole object per line, as pandas writes with lines=True"


class Reader(TableReader):
    """A field may be absent from whole files, but not from all."""

    def __init__(self, wanted: Wanted, csv: Csv, skip: bool) -> None:
        super().__init__(wanted, csv, skip)
        self.seen: dict[str, None] = {}
        self.only_gaps: dict[str, bool] = {}  # of unseen fields: whether all on their way is null or empty
        self.names: list[str] | None = None  # settled by the input's first rows
        self.all_files: list[Source] = []  # of this format, if the input is shared

    def cut(self, split: Split, count: int) -> list[Split]:
        return cut_text(split, count, "utf-8")

    def split_blocks(self, split: Split, stream: io.BufferedReader) -> Iterator[TableBlock]:
        if split.all_files and not self.all_files:
            format = by_suffix(split.file.suffix)
            self.all_files = [file for file in split.all_files if by_suffix(file.suffix) is format]
            self._look_at_start()
        texts: TextBlocks[None] = TextBlocks(SplitLines(split, "utf-8"), _IF_WIDE)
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
            self._note_gaps(spans)
            absent = [name for name in self.wanted.expected if name not in self.names]
            step = max(1, min(_MAX_ROWS, _MAX_CELLS // (len(self.names) or 1)))
            for start in range(own.start, own.stop, step) or [own.start]:
                rows = np.arange(start, min(start + step, own.stop))
                some = _Lines(spans.take(rows), lines[rows], self.names, absent, texts.lines)
                with_care = functools.partial(some.with_care, self.skip)
                block = texts.placed(HastyBlock(some.in_haste, with_care, self.names, len(rows)))
                block.first_row += start - own.start
                yield block

    def finish(self, source: str | None) -> None:
        if self.names is None:
            return
        has_rows = not self.all_files
        for file in self.all_files if self._lacking() else ():  # a rare field may be only in others' rows
            for spans in _sampled(file):
                if not has_rows:
                    self._learn_fields(spans, _HEAD_ROWS)  # for the message
                    has_rows = True
                self._new_fields(spans)
                self._note_gaps(spans)
                if not self._lacking():
                    return
        if has_rows and (lacking := self._lacking()):
            raise missing_columns(lacking, self.seen, source)

    def _unseen(self) -> list[str]:
        return [name for name in dict.fromkeys(self.wanted.required or ()) if name not in self.seen]

    def _lacking(self) -> list[str]:
        return [name for name in self._unseen() if not self.only_gaps.get(name)]

    def _note_gaps(self, spans: Spans) -> None:
        """Lines are decoded only until one shows the field, or something else in its place."""
        for name in self._unseen():
            if "." not in name or self.only_gaps.get(name) is False:
                continue
            start = f'"{name.partition(".")[0]}'.encode() if _PLAIN.fullmatch(name) else b""
            if start in spans.text[MARGIN:-MARGIN].tobytes():
                records = (_record(line) or {} for line in _texts(spans) if start in line)
                if (verdict := only_gaps(records, name)) is not None:
                    self.only_gaps[name] = verdict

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
            self.seen |= _fields(spans.bytes_at(row), asked)
            if self.wanted.required is not None and self.seen.keys() >= asked:
                return True
        return False

    def _settled_names(self, source: str | None) -> list[str]:
        required = self.wanted.required
        present = [name for name in self.wanted.optional if name in self.seen]
        names = list(dict.fromkeys([*(self.seen if required is None else required), *present]))
        for name in set(self.wanted.expected).difference(names):
            refuse_other_case(name, self.seen.keys() - names, source)
        return names

    def _new_fields(self, spans: Spans) -> list[tuple[str, int]]:
        """Note the wanted fields that no earlier row had. Gives each with its first row."""
        awaited = {*(self.wanted.required or ()), *self.wanted.optional}.difference(self.seen)
        data = spans.text[MARGIN:-MARGIN].tobytes() if awaited else b""
        awaited = {name for name in awaited if not _PLAIN.fullmatch(name) or _last_word(name) in data}
        found = []
        for row, line in enumerate(_texts(spans) if awaited else ()):
            for name in awaited.intersection(_fields(line, awaited)):
                awaited.remove(name)
                self.seen[name] = None
                found.append((name, row))
            if not awaited:
                break
        return found


def _filled_lines(texts: TextBlocks[None], text: Array) -> tuple[Spans, Array]:
    """The lines that are not blank, and their numbers."""
    spans = split_lines(readonly(text))
    trimmed = spans.trimmed()
    filled = np.flatnonzero(trimmed.starts < trimmed.ends)
    lines = texts.line + filled
    texts.advance(len(text) - 2 * MARGIN, spans.size)
    return spans.take(filled), lines


def _sampled(file: Source) -> Iterator[Spans]:
    texts: TextBlocks[None] = TextBlocks(SplitLines(Split(file), "utf-8", is_sample=True), _IF_WIDE)
    for text in texts.sample():
        spans, _ = _filled_lines(texts, text)
        if spans.size:
            yield spans


@dataclass
class _Lines:
    """A block's lines and their numbers. `absent` are the optional names that the input's first rows lack."""

    spans: Spans
    numbers: Array
    names: list[str]
    absent: list[str]
    split: SplitLines

    def in_haste(self) -> dict[str, Cells]:
        if (columns := json_columns(self.spans, self.names, typed=True, absent=self.absent)) is None:
            raise ParseError("some line needs more care")
        return columns

    def with_care(self, skip: bool) -> TableBlock:
        """Numbers and lists are Python objects here, so that a cell of the wrong type spoils only its row."""
        columns = json_columns(self.spans, self.names, typed=False, absent=self.absent)
        bad_rows: list[int] = []
        if columns is None:
            columns, bad_rows = self._line_by_line(skip)
        fault = functools.partial(_fault, self.spans)
        return sound_rows(
            lambda kept: TableBlock(columns, len(kept)), self.numbers, np.array(bad_rows, int), fault, skip
        )

    def _line_by_line(self, skip: bool) -> tuple[dict[str, Cells], list[int]]:
        """The columns of the good lines, and the others' rows. Unless they are skipped, the first ends it."""
        asked = (*self.names, *self.absent)
        harmless = set(asked)
        folded = set(map(str.casefold, asked))
        is_nested = any("." in name for name in self.names)
        cells: list[object] = []
        bad_rows = []
        for row, line in enumerate(_texts(self.spans)):
            record = _record(line)
            if record is None:
                bad_rows.append(row)
                if skip:
                    continue
                break
            if not harmless.issuperset(record):
                harmless.update(key for key in record if key.casefold() not in folded)
                self._check_letter_case(record, record.keys() - harmless, row)
            cells += map(functools.partial(field_of, record) if is_nested else record.get, self.names)
        return {name: cells[i :: len(self.names)] for i, name in enumerate(self.names)}, bad_rows

    def _check_letter_case(self, record: dict[str, object], keys: set[str], row: int) -> None:
        try:
            check_letter_case([record], (*self.names, *self.absent), keys)
        except ParseError as error:
            line = self.split.lines_before() + int(self.numbers[row])
            raise ParseError(error.reason, source=self.split.file.name, line=line) from None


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


def _record(line: bytes) -> dict[str, object] | None:
    """`None` for a malformed line."""
    if b"}" not in line:  # errors are slow, and a file may have millions of such lines
        return None
    try:
        return _DECODER.decode(line)
    except (ValueError, msgspec.DecodeError, RecursionError):
        with contextlib.suppress(ParseError):
            return _loads(line)
    return None


def _fields(line: bytes, asked: set[str]) -> dict[str, None]:
    """The line's keys, and which of the asked fields it has further down."""
    record = _record(line) or {}
    return dict.fromkeys([*record, *(name for name in asked if "." in name and has_field(record, name))])


def _last_word(name: str) -> bytes:
    """What stands in a line that has this field, at any depth."""
    return f'{name.rpartition(".")[2]}"'.encode() if "." in name else f'"{name}"'.encode()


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
