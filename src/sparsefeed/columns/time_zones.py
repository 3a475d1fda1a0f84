"""From UTC to the clocks of a zone, by Python's rules. PyArrow's are slower, and end with 2037."""

import bisect
import datetime
import functools
import re
import zoneinfo

import numpy as np

from sparsefeed.arguments import check_text
from sparsefeed.errors import nearest
from sparsefeed.kernels.numbers.calendar import DAY
from sparsefeed.kernels.tensors.feature_ids import bucketize
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT64, INT32, empty, readonly

FIRST_SECOND, LAST_SECOND = -62135596800, 253402300799  # of the years 1 to 9999

_PERIOD_BITS = 25  # a zone's changes are looked up for about a year at a time
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def check_time_zone(name: str, value: object) -> str:
    zone = check_text(name, value)
    try:
        _rules(zone)
    except (KeyError, OSError, ValueError):
        known = zoneinfo.available_timezones()
        near = nearest(zone, known)
        hint = f"; did you mean {near!r}?" if near else "" if known else "; install the package tzdata"
        raise ValueError(
            option(name) + f' must be like "Europe/Oslo" or "+01:00", got {zone!r}{hint}'
        ) from None
    return zone


def on_the_clock(seconds: Array, zone: str) -> Array:
    """What the zone's clocks show at these times, of which there is at least one."""
    first, last = int(seconds.min()) >> _PERIOD_BITS, int(seconds.max()) >> _PERIOD_BITS
    periods = range(first, last + 1) if last - first < 16 else np.unique(seconds >> _PERIOD_BITS).tolist()
    starts, offsets = np.concatenate([_changes(zone, period) for period in periods], axis=1)
    boundaries = np.full(1 << len(starts).bit_length(), np.nan)
    boundaries[: len(starts)] = starts
    reached = empty(len(seconds), INT32)
    bucketize(readonly(seconds.astype(FLOAT64)), boundaries, reached)
    return seconds + offsets.take(reached - 1)


def offset_changes(zone: str, first: int, last: int) -> Array:
    """Two rows: the times from which the zone has another offset, and those, from about `first` to `last`."""
    periods = range(first >> _PERIOD_BITS, (last >> _PERIOD_BITS) + 1)
    changes = np.concatenate([_changes(zone, period) for period in periods], axis=1)
    return changes[:, np.append(True, np.diff(changes[1]) != 0)]


def _rules(zone: str) -> datetime.tzinfo:
    if re.fullmatch(r"[+-]\d\d:\d\d", zone):
        return datetime.datetime.strptime(zone, "%z").tzinfo or datetime.UTC
    return datetime.UTC if zone == "UTC" else zoneinfo.ZoneInfo(zone)


@functools.cache
def _changes(zone: str, period: int) -> Array:
    """The times from which each of the period's offsets holds, and those. No zone changes twice in a day."""
    rules = _rules(zone)

    def offset(second: int) -> int:
        since = datetime.timedelta(seconds=min(max(second, FIRST_SECOND + DAY), LAST_SECOND - DAY))
        return int(((_EPOCH + since).astimezone(rules).utcoffset() or datetime.timedelta()).total_seconds())

    start = period << _PERIOD_BITS
    stop = start + (1 << _PERIOD_BITS)
    changes = [(start, offset(start))]
    for day in range(start, stop, DAY):
        seconds = range(day, min(day + DAY, stop))
        if (new := offset(seconds[-1])) != changes[-1][1]:
            changes.append((day + bisect.bisect_left(seconds, True, key=lambda at: offset(at) == new), new))
    return np.array(changes, np.int64).T
