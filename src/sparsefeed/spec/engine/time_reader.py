"""A block of cells as times, whether it holds times, their text or numbers."""

import datetime
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import stored_numbers, validity
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.columns.cells.faults import NUMBER, refusal
from sparsefeed.columns.cells.forms import Cell, is_missing
from sparsefeed.columns.cells.nesting import Block, single_items
from sparsefeed.columns.cells.numbers import cell_floats, cell_numbers, number_spans
from sparsefeed.columns.time_zones import FIRST_SECOND, LAST_SECOND
from sparsefeed.errors import ParseError
from sparsefeed.kernels.numbers.calendar import DAY
from sparsefeed.kernels.numbers.time_parser import (
    BAD,
    CODES,
    DATE,
    DIGITS,
    LOCAL,
    MISSING,
    ZONED,
    format_steps,
    read_formatted,
    read_iso,
)
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT64, INT64, empty
from sparsefeed.spec.engine.markers import Markers
from sparsefeed.spec.engine.rows import WrongType, take

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second

_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S"}
_PIECE = re.compile(r"%.?|.", re.DOTALL)
_TIME_TYPES = (datetime.date, np.datetime64, pa.TimestampScalar, pa.Date32Scalar, pa.Date64Scalar)


class Times(NamedTuple):
    seconds: Array  # since 1970
    sorts: Array  # as in `time_parser`


def format_pieces(format: str) -> list[str]:
    """Its single characters and its codes, such as `%H`."""
    pieces = _PIECE.findall(_PIECE.sub(lambda found: _SHORTHANDS.get(found[0], found[0]), format.strip()))
    for piece in pieces:
        if piece[0] == "%" and piece[1:] not in [*CODES, "%"]:
            known = " ".join([*(f"%{code}" for code in CODES), *_SHORTHANDS, "%%"])
            raise ValueError(option("format") + f" has {piece!r}, which is none of {known}")
    return pieces


class TimeReader:
    """Cells of a type for times are taken as they are. Others are in the `unit`, the `format` or ISO 8601."""

    def __init__(self, missing: Sequence[str], unit: str | None, format: str | None) -> None:
        self.unit = unit
        self.format = format
        pieces = format_pieces(format or "")
        self._steps = format_steps(pieces) if pieces else None
        widths = [DIGITS.get(piece[1:], 0) for piece in pieces]
        self.digits = sum(widths) if all(widths) else 0  # of a format that may be stored as an integer
        self._markers = Markers(missing, strip=True) if missing else None
        if missing:  # a marker also lists its time, however that is stored
            listed = _parsed(number_spans(list(missing)))
            self.listed = listed.seconds[listed.sorts < MISSING]

    def times(self, block: Block, decimal: str, needs_clock: bool) -> Times:
        """New arrays, in which no cell is `BAD`."""
        block = single_items(block, "time")
        times = self._objects(block, decimal) if isinstance(block, list) else self._array(block, decimal)
        if self._markers:
            times.sorts[np.isin(times.seconds, self.listed) & (times.sorts != BAD)] = MISSING
        bad = np.flatnonzero((times.sorts == BAD) | (times.sorts == (DATE if needs_clock else BAD)))
        if len(bad):
            token = _token(take(block, bad[:1]))
            raise refusal(self._fault(token, times.sorts[bad[0]]), token, bad)
        return times

    def _array(self, array: pa.Array, decimal: str) -> Times:
        if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
            return _stored(array)
        try:
            return self._untyped(array, decimal)
        except ParseError as error:
            reason = f"a column of {array.type} holds no times; convert it to timestamps or text"
            raise WrongType(reason, row=error.row, token=error.token) from None

    def _objects(self, cells: list[Cell], decimal: str) -> Times:
        if not any(issubclass(kind, _TIME_TYPES) for kind in set(map(type, cells))):
            return self._untyped(cells, decimal)
        rows = [row for row, cell in enumerate(cells) if isinstance(cell, _TIME_TYPES)]
        times = self._untyped([None if isinstance(cell, _TIME_TYPES) else cell for cell in cells], decimal)
        times.seconds[rows], times.sorts[rows] = _parsed(number_spans([_spelled(cells[row]) for row in rows]))
        return times

    def _untyped(self, block: Block, decimal: str) -> Times:
        if not self.unit and not self.digits:
            texts = number_spans(block)
            texts = self._markers.blank(texts.trimmed()) if self._markers else texts
            return _parsed(texts, self._steps)
        numbers, bad = cell_floats(block, FLOAT64, decimal)
        times = _epochs(block, numbers, UNITS[self.unit]) if self.unit else self._padded(numbers)
        times.sorts[numbers != numbers] = MISSING
        times.sorts[bad] = BAD
        if self._markers:
            times.sorts[self._markers.listed(block, numbers, bad, decimal)] = MISSING
        return times

    def _padded(self, numbers: Array) -> Times:
        """A 1 before each number keeps its leading zeros while it is spelled. A long year has none."""
        least = 10 ** (self.digits - 1) if str(self.format).startswith("%Y") else 0
        fits = (numbers >= least) & (numbers < 10**self.digits) & (numbers == np.floor(numbers))
        texts = number_spans(arrow_numbers(np.where(fits, numbers, 0).astype(INT64) + 10**self.digits))
        times = _parsed(texts._replace(starts=texts.starts + 1), self._steps)
        times.sorts[~fits] = BAD
        return times

    def _fault(self, token: str, sort: int) -> str:
        if sort == DATE:
            return "a date has no time of day; use a column that has one, or the weekday, day or month"
        list_it = ", or list it in " + option("missing")
        if self.unit and NUMBER.fullmatch(token.strip()):
            return "with " + option("unit", self.unit) + " the time is not in the years 1 to 9999" + list_it
        if self.unit:
            return "the time is not a number; for text, leave out " + option("unit") + list_it
        if self.format:
            return "this is no time in " + option("format", self.format) + "; correct it" + list_it
        if NUMBER.fullmatch(token.strip()):
            epoch, digits = option("unit", "s"), option("format", "%Y%m%d")
            return "the time is a number; say how to read it, as with " + epoch + " or " + digits
        return "this is no time like 2024-03-31T01:30:00Z; state its " + option("format") + list_it


def _parsed(texts: Spans, steps: Array | None = None) -> Times:
    times = Times(empty(texts.size, INT64), empty(texts.size, np.uint8))
    if steps is None:
        read_iso(*texts, *times)
    else:
        read_formatted(*texts, steps, *times)
    return times


def _within_years(seconds: Array, sort: int) -> Times:
    fits = (seconds >= FIRST_SECOND) & (seconds <= LAST_SECOND)
    return Times(
        (seconds if fits.all() else np.where(fits, seconds, 0)).astype(INT64, copy=False),
        np.where(fits, np.uint8(sort), BAD),
    )


def _stored(array: pa.Array) -> Times:
    counts = stored_numbers(array.view(pa.int32() if array.type == pa.date32() else pa.int64()))
    if pa.types.is_timestamp(array.type):
        times = _within_years(counts // UNITS[array.type.unit], ZONED if array.type.tz else LOCAL)
    else:
        times = _within_years(counts.astype(INT64) * DAY if counts.itemsize == 4 else counts // 1000, DATE)
    if array.null_count:
        times.sorts[~validity(array)] = MISSING
    return times


def _epochs(block: Block, numbers: Array, per_second: int) -> Times:
    seconds = np.floor(numbers / per_second)
    with np.errstate(invalid="ignore"):  # as floats, long integers may have been rounded up to these seconds
        rows = np.flatnonzero((abs(numbers) >= 2**53) & (numbers / per_second - seconds < 1e-4))
    if len(rows):
        whole, _, others = cell_numbers(take(block, rows), INT64)
        seconds[np.delete(rows, others)] = np.delete(whole, others) // per_second
    return _within_years(seconds, ZONED)


def _spelled(time: Cell) -> str | None:
    time = time.as_py() if isinstance(time, pa.Scalar) else time
    return None if is_missing(time) else time.isoformat() if isinstance(time, datetime.date) else str(time)


def _token(cell: Block) -> str:
    if not isinstance(cell, list) and pa.types.is_temporal(cell.type):
        cell = cell.cast(pa.string())
    return number_spans(cell).text_at(0)
