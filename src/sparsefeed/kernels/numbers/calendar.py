"""Between dates and the seconds since 1970, by Howard Hinnant's algorithms for the Gregorian calendar.

Their years start in March, which leaves the leap day to the end.
"""

import numpy as np

from sparsefeed.runtime.compile import Array, inline, kernel

PARTS = {"minute": 60, "hour": 24, "weekday": 7, "day": 31, "month": 12}  # each with its number of ids
_MINUTE, _HOUR, _WEEKDAY, _DAY, _MONTH = range(len(PARTS))

DAY = 86400
_ERA = 146097  # the days of 400 years
_EPOCH = 719468  # the days from 1 March of the year 0 to 1970
_MONTH_DAYS = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0, 0, 0], np.uint8)


@inline
def is_date(year: int, month: int, day: int) -> bool:
    if (year >= 1) & (month <= 12) & (day >= 1) & (day <= _MONTH_DAYS[month & 15]):
        return True
    return year >= 1 and month == 2 and day == 29 and year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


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


@kernel
def find_parts(seconds: Array, part: int, ids: Array) -> None:
    """The `part`, as its place in `PARTS`, of times in the years 0 to 9999."""
    for i in range(len(seconds)):
        since_march = seconds[i] + _EPOCH * DAY
        days = _over(since_march >> 7, DAY >> 7)
        minutes = _over(since_march - days * DAY, 60)
        in_era = _rest(days, _ERA)
        years = _over(in_era - _over(in_era, 1460) + _over(in_era, 36524) - _over(in_era, _ERA - 1), 365)
        in_year = in_era - (365 * years + (years >> 2) - _over(years, 100))
        months = _over(5 * in_year + 2, 153)
        if part == _MINUTE:
            ids[i] = _rest(minutes, 60)
        elif part == _HOUR:
            ids[i] = _over(minutes, 60)
        elif part == _WEEKDAY:
            ids[i] = _rest(days + 2, 7)
        elif part == _DAY:
            ids[i] = in_year - _over(153 * months + 2, 5)
        else:
            ids[i] = _rest(months + 2, 12)
