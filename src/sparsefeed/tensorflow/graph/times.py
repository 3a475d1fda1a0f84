"""`Time` in a graph. The calendar repeats after 400 years, so one table of months serves all dates."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from sparsefeed.columns.time_zones import FIRST_SECOND, LAST_SECOND, offset_changes
from sparsefeed.errors import BadType
from sparsefeed.kernels.numbers.calendar import DAY
from sparsefeed.kernels.numbers.time_parser import DIGITS, WORDS
from sparsefeed.spec.engine.markers import Markers
from sparsefeed.spec.engine.time_reader import UNITS, TimeReader, format_pieces
from sparsefeed.spec.kinds import Time
from sparsefeed.tensorflow.graph import reading
from sparsefeed.tensorflow.graph.cells import Cells
from sparsefeed.tensorflow.graph.reading import escaped, is_among, matches

_MONTH_STARTS = (
    np.arange("2000-01", "2400-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
)
_ERA = int(_MONTH_STARTS[-1] - _MONTH_STARTS[0])
# No zone changes before the first, and from the second on each repeats with the calendar.
_FIRST_RULES, _LAST_RULES = np.array(["1800", "2100"], "datetime64[s]").astype(np.int64).tolist()

_BLANKS = r"[\t-\r ]*"
_CLOCK = r"\d\d(?::\d\d(?::\d\d)?|\d\d(?:\d\d)?)?"
_ZONE = rf"z|utc|[+-]{_CLOCK}"
_DATE = r"\d{4}-\d\d-\d\d"
_FRACTION = r"[.,]\d{1,18}"
_ISO = (
    rf"{_DATE}|(?:(?:{_DATE}|\d{{8}})[t ]{_CLOCK}"
    rf"|(?:{_DATE}[t ]\d\d(?::\d\d(?::\d\d)?|\d\d(?:\d\d)?)|\d{{8}}[t ](?:\d{{6}}|\d\d:\d\d:\d\d)){_FRACTION}"
    rf"){_BLANKS}(?:{_ZONE})?"
)
_ISO_PARTS = rf"^(\d{{4}}-?\d\d-?\d\d)[t ]?([\d:]*)(?:{_FRACTION})?{_BLANKS}(.*)$"


class _Times(NamedTuple):
    seconds: tf.Tensor
    good: tf.Tensor
    are_zoned: tf.Tensor | bool
    are_dates: tf.Tensor | bool = False


def time_ids(feature: Time, cells: Cells) -> Cells:
    reader = TimeReader(feature.missing, feature.unit, feature.format)
    markers = Markers(feature.missing, strip=True)
    cells = cells.single("the cell lists several times")
    if cells.dtype == tf.bool:
        raise BadType(f"column {cells.column!r} holds booleans, which are no times")
    if feature.unit or reader.digits:
        cells, numbers = _numbers(cells, markers)
        times = _epochs(cells, numbers, UNITS[feature.unit]) if feature.unit else _padded(numbers, reader)
    else:
        cells = reading.without_empty(reading.blanked(reading.trimmed(reading.texts(cells)), markers))
        times = _formatted(cells.values, feature.format) if feature.format else _iso(cells.values)
    cells.refuse(~times.good, "this is no time, or is in another unit or format")
    listed = is_among(times.seconds, reader.listed) if feature.missing else False
    if feature.part in ("minute", "hour") and times.are_dates is not False:
        cells.refuse(times.are_dates & ~tf.convert_to_tensor(listed), "a date has no time of day")
    seconds = times.seconds
    if feature.time_zone != "UTC" and times.are_zoned is not False:
        seconds = tf.where(times.are_zoned, _on_the_clock(seconds, feature.time_zone), seconds)
    cells = cells.having(_part(seconds, feature.part))
    return cells.where(~listed) if feature.missing else cells


def _numbers(cells: Cells, markers: Markers) -> tuple[Cells, tf.Tensor]:
    """The cells that are not missing, and their float64, which is NaN for other text."""
    if cells.dtype == tf.string:
        cells = reading.trimmed(cells)
        numbers = reading.parse_floats(cells.values, tf.float64).values
        is_missing = reading.matches_any_case(cells.values, "[+-]?nan|")
    else:
        numbers = tf.cast(cells.values, tf.float64)
        is_missing = tf.math.is_nan(numbers)
    kept = ~(is_missing | reading.listed_numbers(cells.values, markers))
    return cells.where(kept), tf.boolean_mask(numbers, kept)


def _epochs(cells: Cells, numbers: tf.Tensor, per_second: int) -> _Times:
    seconds = numbers // per_second  # the optimiser would turn `/` into a product, which rounds otherwise
    good = (seconds >= FIRST_SECOND) & (seconds <= LAST_SECOND)
    seconds = tf.cast(tf.where(good, seconds, tf.zeros_like(seconds)), tf.int64)
    if cells.dtype == tf.string:
        exact, is_exact = reading.parse_integers(cells.values)
    elif cells.dtype == tf.int64:
        exact, is_exact = cells.values, True
    else:
        is_exact = (abs(numbers) >= 2.0**53) & (abs(numbers) < 2.0**63)
        exact = tf.cast(tf.where(is_exact, numbers, tf.zeros_like(numbers)), tf.int64)
    return _Times(tf.where(good & is_exact, exact // per_second, seconds), good, are_zoned=True)


def _padded(numbers: tf.Tensor, reader: TimeReader) -> _Times:
    format = str(reader.format)
    least = 10 ** (reader.digits - 1) if format.startswith("%Y") else 0
    values, is_whole = reading.whole_numbers(numbers)
    texts = tf.as_string(values, width=reader.digits, fill="0")
    return _formatted(tf.where(is_whole & (values >= least), texts, ""), format)


def _iso(texts: tf.Tensor) -> _Times:
    texts = tf.strings.lower(texts)
    good = matches(texts, _ISO)
    texts = tf.where(good, texts, "2000-01-01")
    date, clock, zone = (tf.strings.regex_replace(texts, _ISO_PARTS, f"\\{group}") for group in (1, 2, 3))
    days, is_date = _days(*_pairs(date, 8))
    seconds, is_clock = _clock(*_pairs(clock, 6))
    ahead, is_zone = _ahead(zone)
    return _Times(DAY * days + seconds - ahead, good & is_date & is_clock & is_zone, zone != "", clock == "")


def _pairs(texts: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The digits, filled up with zeros to `count`, as three numbers of which the last two have two each."""
    digits = tf.strings.substr(tf.strings.regex_replace(texts, r"\D", "") + "0" * count, 0, count)
    number = tf.strings.to_number(digits, tf.int64)
    return number // 10_000, number // 100 % 100, number % 100


def _ahead(zones: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    seconds, good = _clock(*_pairs(zones, 6))
    return tf.where(matches(zones, "-.*"), -seconds, seconds), good


def _clock(hour: tf.Tensor, minute: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A leap second stays in its minute."""
    return 3600 * hour + 60 * minute + tf.minimum(second, 59), (hour < 24) & (minute < 60) & (second <= 60)


def _days(year: tf.Tensor, month: tf.Tensor, day: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    place = year % 400 * 12 + (month - 1) % 12
    start, end = tf.gather(_MONTH_STARTS, place), tf.gather(_MONTH_STARTS, place + 1)
    good = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return (year - 2000) // 400 * _ERA + start + day - 1, good


def _formatted(rest: tf.Tensor, format: str) -> _Times:
    """Each piece of the format takes what it can off the front, as in `read_formatted`."""
    pieces = format_pieces(format)
    codes = [piece[1:] for piece in pieces]
    zero = tf.zeros(tf.shape(rest), tf.int64)
    fields = {"Y": zero + 2000, "m": zero + 1, "d": zero + 1, "H": zero, "M": zero, "S": zero, "z": zero}
    good = rest != ""
    for piece, code, before, after in zip(pieces, codes, ["", *codes], [*codes[1:], ""], strict=False):
        pattern = _pattern(piece, may_be_short=before not in DIGITS and after not in DIGITS)
        text = tf.strings.lower(rest) if code in (*WORDS, "z") else rest
        head = tf.strings.regex_replace(text, rf"^({pattern})?\C*", r"\1", replace_global=False)
        rest = tf.strings.substr(rest, tf.strings.length(head), tf.strings.length(rest))
        good &= head != ""
        if code in DIGITS:
            fields[code] = tf.strings.to_number("0" + head, tf.int64)
        elif code in WORDS:
            fields["m" if code in "bB" else code] = 1 + tf.argmax(head[:, None] == WORDS[code].split(), 1)
        elif code == "z":
            fields[code], is_zone = _ahead(head)
            is_cut_short = matches(head, r"[+-]\d\d(:?\d\d)?") & matches(rest, r"[\d:]\C*")
            good &= is_zone & ~is_cut_short
    if "y" in fields:
        fields["Y"] = 1969 + (fields["y"] + 31) % 100
    if "I" in fields:
        good &= (fields["I"] > 0) & (fields["I"] <= 12)
        fields["H"] = fields["I"] % 12 + 12 * (fields["p"] - 1)
    days, is_date = _days(fields["Y"], fields["m"], fields["d"])
    seconds, is_clock = _clock(fields["H"], fields["M"], fields["S"])
    return _Times(DAY * days + seconds - fields["z"], good & (rest == "") & is_date & is_clock, "z" in codes)


def _pattern(piece: str, may_be_short: bool) -> str:
    code = piece[1:]
    if code in DIGITS:
        return rf"\d{{{1 if may_be_short and code not in 'Yy' else DIGITS[code]},{DIGITS[code]}}}"
    if code in WORDS:
        return WORDS[code].replace(" ", "|")
    return {"%f": r"\d{1,18}", "%z": _ZONE, " ": " " + _BLANKS}.get(piece, escaped(piece[0]))


def _on_the_clock(seconds: tf.Tensor, zone: str) -> tf.Tensor:
    starts, offsets = offset_changes(zone, _FIRST_RULES, _LAST_RULES + _ERA * DAY)
    folded = tf.minimum(seconds, _LAST_RULES + (seconds - _LAST_RULES) % (_ERA * DAY))
    return seconds + tf.gather(offsets, tf.searchsorted(starts[1:], folded, "right"))


def _part(seconds: tf.Tensor, part: str) -> tf.Tensor:
    if part in ("minute", "hour"):
        return seconds // 60 % 60 if part == "minute" else seconds // 3600 % 24
    days = seconds // DAY
    if part == "weekday":
        return (days + 3) % 7  # 1970 began on a Thursday
    days = _MONTH_STARTS[0] + (days - _MONTH_STARTS[0]) % _ERA
    months = tf.searchsorted(_MONTH_STARTS[1:], days, "right", tf.int64)
    return months % 12 if part == "month" else days - tf.gather(_MONTH_STARTS, months)
