"""Columns of times, which the reader of `Time` itself tells."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from sparsefeed.columns.cells.faults import bad_rows
from sparsefeed.errors import ParseError, quoted
from sparsefeed.kernels.numbers.calendar import DAY
from sparsefeed.kernels.numbers.time_parser import DATE
from sparsefeed.remedies import option
from sparsefeed.spec.draft.guess import Guess
from sparsefeed.spec.draft.names import Hint, hint
from sparsefeed.spec.draft.numbers import MANY, RARE, Numbers
from sparsefeed.spec.draft.sample import Sample, markers_among, trimmed
from sparsefeed.spec.engine.time_reader import UNITS, TimeReader, Times
from sparsefeed.spec.kinds.time import Time

_YEAR = 365.25 * DAY
_LOGGED = 25 * _YEAR, 66 * _YEAR  # 1995 to 2035: a number outside is hardly the time of an event
_DIGIT_FORMATS = {8: ["%Y%m%d", "%y%m%d%H"], 10: ["%Y%m%d%H"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}
_DATES = """%Y-%m-%d %Y/%m/%d %Y.%m.%d %m/%d/%Y %d/%m/%Y %m/%d/%y %d/%m/%y %d.%m.%Y %d.%m.%y %d-%m-%Y %m-%d-%Y
    %d-%b-%Y %d-%b-%y %d/%b/%Y""".split()  # noqa: SIM905
_DATES += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%m %d, %Y", "%a, %d %b %Y"]
_CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S %z"]
_FORMATS = [*_DATES, *(f"{date} {clock}" for date in _DATES for clock in _CLOCKS), *_CLOCKS[:-1]]
_FORMATS += ["%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%d/%b/%Y:%H:%M:%S %z"]
_MAY_BE_A_TIME = re.compile(r"(?=.{4,40}$).*[0-9](:[0-9]{2}|[-/. ]\w+,?[-/. ][0-9]{2}|, [0-9]{4})")
_SURELY_A_TIME = re.compile(r"(?=.*\b(19|20)[0-9]{2}\b)[\w ,./+-]*[0-9]:[0-5][0-9][\w :.+-]*")
_ZERO_DATE = re.compile(r"0000-00-00[ T0:]*")  # MySQL's for none


def from_texts(sample: Sample) -> Guess | None:
    usual = [trimmed(text) for text, _ in sample.texts.most_common(4) if not _ZERO_DATE.fullmatch(text)]
    first = next(filter(_MAY_BE_A_TIME.match, usual), None)
    if first is None:
        return None
    zeros = list(filter(_ZERO_DATE.fullmatch, sample.texts))
    missing = markers_among(sample.texts) + zeros
    texts = Counter({text: n for text, n in sample.texts.items() if trimmed(text) not in {"", *missing}})
    formats = [format for format in [None, *_FORMATS] if _read(Counter([first]), None, format)]
    found = [(format, times) for format in formats if (times := _read(texts, None, format))]
    if not found:
        reason = f'the format of times such as {quoted(first)} was not found; state it in a "time" feature.'
        return Guess(None, reason) if _SURELY_A_TIME.fullmatch(first) else None
    found.sort(key=lambda one: -len(one[1].seconds))
    (format, times), *others = found
    rivals = [other for other, own in others if format and len(own.seconds) == len(times.seconds)]
    rivals = [other for other in rivals if other and other.startswith("%d") and "%m" in other]
    doubt = f'If the day comes first, the format is "{rivals[0]}".' if rivals else ""
    return _guess(times, None, format, missing, doubt)


def from_numbers(name: str, numbers: Numbers) -> Guess | None:
    """A name for a time settles it. Without one, it takes many values that all fit."""
    is_named = hint(name) is Hint.TIME
    if not is_named and (hint(name) or len(numbers.texts) <= MANY):
        return None
    zeros = [text for text, value in zip(numbers.texts, numbers.values, strict=True) if value in (0, -1)]
    texts = Counter(dict(zip(numbers.texts, numbers.counts.tolist(), strict=True)))
    texts -= Counter({text: texts[text] for text in zeros})
    for unit, format in _readings(numbers.values.max()):
        if (times := _read(texts, unit, format)) is None:
            continue
        earliest, latest = times.seconds.min(), times.seconds.max()
        lowest = (-70 * _YEAR if format and "%Y" in format else 3 * _YEAR) if is_named else _LOGGED[0]
        if earliest < lowest or latest > _LOGGED[1] or not (is_named or latest - earliest > 3600):
            continue
        reading = "times since 1970, in UTC" if unit else "the digits of dates"
        doubt = f"Taken for {reading}; for a number, pass " + option("numeric", name) + "."
        return _guess(times, unit, format, numbers.markers + zeros, doubt)
    return None


def _readings(largest: float) -> Iterator[tuple[str | None, str | None]]:
    """Units and formats. Epochs seldom pass for the digits of dates, so those come first."""
    for format in _DIGIT_FORMATS.get(len(f"{largest:.0f}"), ()):
        yield None, format
    yield from ((unit, None) for unit, size in UNITS.items() if _LOGGED[0] < largest / size < _LOGGED[1])


def _read(texts: Counter[str], unit: str | None, format: str | None) -> Times | None:
    """The times, unless more than a few cells hold none."""
    reader = TimeReader((), unit, format)
    cells = list(texts)
    try:
        return reader.times(cells, ".", needs_clock=False) if cells else None
    except ParseError as error:
        bad = {cells[row] for row in bad_rows(error)}
    if sum(texts[cell] for cell in bad) <= RARE * texts.total():
        with contextlib.suppress(ParseError):
            return reader.times([cell for cell in cells if cell not in bad], ".", needs_clock=False)
    return None


def _guess(times: Times, unit: str | None, format: str | None, missing: list[str], doubt: str) -> Guess:
    """A part must be there, and the month must come round to mean more than a trend."""
    has_clock = bool((times.seconds % DAY).any()) and not (times.sorts == DATE).any()
    is_daily = len(np.unique(times.seconds // DAY)) > 2 and len(np.unique(times.seconds % DAY)) <= 2
    is_daily &= len(times.seconds) > MANY  # midnights of some zone, in summer and in winter
    has_date = format is None or "%d" in format
    wanted = {
        "hour": (has_clock and not is_daily) or not has_date,
        "weekday": has_date,
        "month": has_date and np.ptp(times.seconds) > _YEAR / 2,
    }
    parts = tuple(part for part, is_wanted in wanted.items() if is_wanted)
    return Guess(Time(parts[0], unit=unit, format=format, missing=missing), doubt, parts=parts)
