"""JSON Lines. A field's type may change from line to line."""

import contextlib
import functools
import json
import operator
import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np

from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.errors import ParseError, quoted
from sparsefeed.kernels.text.spans import CR, MARGIN, Spans
from sparsefeed.kernels.text.tokenizer import split_lines
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import readonly
from sparsefeed.tables.json_columns import json_columns
from sparsefeed.tables.table_block import HastyBlock, TableBlock, Wanted, missing_columns, refuse_other_case
from sparsefeed.tables.text_rows import Chunks, shown, sound_rows

_HEAD_ROWS = 1000  # an optional field that none of these has counts as absent
_PLAIN = re.compile(r"[\w .:-]*", re.ASCII)  # names that no writer escapes
_ONE_PER_LINE = "JSON Lines holds one whole object per line, as pandas writes with lines=True"


class JsonLines:
    """Reads the files of one input. A field may be absent from whole files, but not from all."""

    def __init__(self, wanted: Wanted) -> None:
        self.required, self.optional = wanted.required, wanted.optional
        self.seen: dict[str, None] = {}
        self.names: list[str] | None = None

    def unseen(self) -> list[str]:
        return [] if self.names is None else [name for name in self.required or () if name not in self.seen]

    def check_all_seen(self, source: str | None) -> None:
        if absent := self.unseen():
            raise missing_columns(absent, self.seen, source)

    def blocks(self, file: Any, source: str, wanted: Wanted, skip: bool) -> Iterator[tuple[TableBlock, int]]:
        """Each block, and how many rows of the file have been passed."""
        chunks, passed = Chunks(file, source), 0
        for text in chunks:
            spans = split_lines(readonly(text))
            trimmed = spans.trimmed()
            filled = np.flatnonzero(trimmed.starts < trimmed.ends)
            lines = chunks.line + filled
            chunks.advance(len(text) - MARGIN, spans.size)
            if not len(lines):
                continue
            spans, own = spans.take(filled), wanted.part(len(lines))
            names = self._learn_fields(spans, source, lines)
            spans = spans.take(np.arange(own.start, own.stop))
            again = functools.partial(_with_care, spans, names, lines[own.start : own.stop], skip)
            block = HastyBlock(functools.partial(_in_haste, spans, names), again, names, len(own))
            block.first_row = passed + own.start
            passed += len(lines)
            yield block, passed

    def _learn_fields(self, spans: Spans, source: str, lines: Array) -> list[str]:
        if self.names is None or self.required is None:
            asked = {*(self.required or ()), *self.optional}
            for row in range(spans.size if self.required is None else min(spans.size, _HEAD_ROWS)):
                self.seen |= _fields(spans.bytes_at(row))
                if self.required is not None and self.seen.keys() >= asked:
                    break
            present = filter(self.seen.__contains__, self.optional)
            self.names = list(
                dict.fromkeys([*(self.seen if self.required is None else self.required), *present])
            )
            for name in set(self.optional).difference(self.names):
                refuse_other_case(name, self.seen.keys() - self.names, source)
        awaited = {name for name in (*self.unseen(), *self.optional) if name not in self.seen}
        data = spans.text[MARGIN:-MARGIN].tobytes() if awaited else b""
        awaited = {name for name in awaited if not _PLAIN.fullmatch(name) or f'"{name}"'.encode() in data}
        for row, line in enumerate(_texts(spans) if awaited else ()):
            if not awaited:
                break
            fields = _fields(line)
            for name in awaited.intersection(fields):
                if name not in self.names:
                    reason = (
                        f"{quoted(name)} is here, but not in the first rows; give it in all rows or in none"
                    )
                    raise ParseError(reason, source=source, line=int(lines[row]))
                awaited.remove(name)
                self.seen[name] = None
        return self.names


def _in_haste(spans: Spans, names: list[str]) -> dict[str, Cells]:
    if (columns := json_columns(spans, names, typed=True)) is None:
        raise ParseError("some line needs more care")
    return columns


def _with_care(spans: Spans, names: list[str], lines: Array, skip: bool) -> TableBlock:
    """Numbers and lists are Python objects here, so that a cell of the wrong type spoils only its own row."""
    if (columns := json_columns(spans, names, typed=False)) is not None:
        return sound_rows(lambda kept: TableBlock(columns, len(kept)), lines, {}, skip)
    records, faults = _decode(_texts(spans), tuple(names))
    return sound_rows(functools.partial(_block, names, records), lines, faults, skip)


def _texts(lines: Spans) -> Iterator[bytes]:
    data = lines.text.tobytes()
    ends = lines.ends - (lines.text[lines.ends - 1] == CR)
    return (data[start:end] for start, end in zip(lines.starts.tolist(), ends.tolist(), strict=True))


def _block(names: list[str], records: list[Any], kept: Array) -> TableBlock:
    records = records[: len(kept)]
    fields = (operator.attrgetter(f"f{number}") for number in range(len(names)))
    columns: dict[str, Any] = {
        name: list(map(field, records)) for name, field in zip(names, fields, strict=True)
    }
    return TableBlock(columns, len(records))


@functools.lru_cache(maxsize=16)
def _decoder(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """It passes over the other fields without making objects of them."""
    renamed = {f"f{number}": name for number, name in enumerate(names)}
    record = msgspec.defstruct("Record", [(field, Any, None) for field in renamed], rename=renamed, gc=False)
    return msgspec.json.Decoder(record)


def _decode(texts: Iterator[bytes], names: tuple[str, ...]) -> tuple[list[Any], dict[int, ParseError]]:
    """The records of the good lines, and the others' faults."""
    try:
        decode: Any = _decoder(names).decode
    except ValueError:  # msgspec takes no name with a quote or backslash in it
        decode = _refuse
    records, faults = [], {}
    for row, line in enumerate(texts):
        try:
            records.append(decode(line))
        except (ValueError, msgspec.DecodeError, RecursionError):
            try:
                found = _loads(line)
                records.append(SimpleNamespace(**{f"f{i}": found.get(name) for i, name in enumerate(names)}))
            except ParseError as fault:
                faults[row] = fault.with_traceback(None)
    return records, faults


def _refuse(line: bytes) -> Any:
    raise ValueError


def _fields(line: bytes) -> dict[str, None]:
    with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
        return dict.fromkeys(msgspec.json.decode(line, type=dict[str, msgspec.Raw]))
    with contextlib.suppress(ParseError):
        return dict.fromkeys(_loads(line))
    return {}


def _loads(line: bytes) -> dict[str, Any]:
    """Python's own parser is slower, but takes the `NaN` that Python writes, and says where a fault is."""
    try:
        if isinstance(value := json.loads(line.decode("utf-8-sig")), dict):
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
