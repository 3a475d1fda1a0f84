"""Between dates and the seconds since 1970, by Howard Hinnant's algorithms for the Gregorian calendar.

Their years start in March, which leaves the leap day to the end.
"""

import numpy as np

from sparsefeed.runtime.compile import Array, inline, kernel

PARTS = {"minute": 60, "hour": 24, "weekday": 7, "day": 31, "month": 12}  # each with its number of ids
_MINUTE, _HOUR, _WEEKDAY, _DAY = range(4)

DAY = 86400
_ERA = 146097  # the days of 400 years
_EPOCH = 719468  # the days from 1 March of the year 0 to 1970
_EXTRA_DAYS = 0x3BBEECC  # two bits for each month: its days after the 28th


@inline
def is_date(year: int, month: int, day: int) -> bool:
    centuries = _over(year, 100)
    is_leap = (centuries if year == 100 * centuries else year) & 3 == 0
    days = 28 + (_EXTRA_DAYS >> 2 * (month & 15) & 3) + ((month == 2) & is_leap)
    return (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= days)


@inline
def days_of(year: int, month: int, day: int) -> int:
    is_early = month <= 2
    years = _over(year - is_early, 1)
    centuries = _over(years, 100)
    in_year = _over(153 * (month - 3 + 12 * is_early) + 2, 5) + day - 1
    return 365 * years + (years >> 2) - centuries + (centuries >> 2) + in_year - _EPOCH


@inline
def _over(number: int, divisor: int) -> int:
    """`//` for a number of 32 bits without a sign, which takes one multiplication."""
    return int(np.int64(np.uint32(number) // np.uint32(divisor)))


@inline
def _rest(number: int, divisor: int) -> int:
    return number - divisor * _over(number, divisor)


@inline
def _day_and_month(days: int) -> tuple[int, int]:
    in_era = _rest(days, _ERA)
    years = _over(in_era - _over(in_era, 1460) + _over(in_era, 36524) - _over(in_era, _ERA - 1), 365)
    in_year = in_era - (365 * years + (years >> 2) - _over(years, 100))
    months = _over(5 * in_year + 2, 153)
    return in_year - _over(153 * months + 2, 5), _rest(months + 2, 12)


@kernel
def find_parts(seconds: Array, part: int, ids: Array) -> None:
    """The `part`, as its place in `PARTS`, of times in the years 0 to 9999."""
    for i in range(len(seconds)):
        since_march = seconds[i] + _EPOCH * DAY
        days = _over(since_march >> 7, DAY >> 7)
        ids[i] = _over(since_march - days * DAY, 60) if part <= _HOUR else days
    if part < _DAY:
        for i in range(len(ids)):
            in_clock = _rest(ids[i], 60) if part == _MINUTE else _over(ids[i], 60)
            ids[i] = _rest(ids[i] + 2, 7) if part == _WEEKDAY else in_clock
    else:
        for i in range(len(ids)):
            day, month = _day_and_month(ids[i])
            ids[i] = day if part == _DAY else month
