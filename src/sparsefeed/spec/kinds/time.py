"""Times to their place in the hour, the day, the week, the month or the year."""

from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_choice, check_text
from sparsefeed.columns.cells.dictionaries import by_dictionary
from sparsefeed.columns.cells.text import Block
from sparsefeed.columns.time_zones import check_time_zone, on_the_clock
from sparsefeed.kernels.numbers.calendar import PARTS, find_parts
from sparsefeed.kernels.numbers.time_parser import MISSING, ZONED
from sparsefeed.remedies import option
from sparsefeed.runtime.memory import INT32, empty
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.encoder import Encoder, Encoders, without_negative
from sparsefeed.spec.engine.time_reader import UNITS, TimeReader, format_pieces
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.outputs import Ids

# A format needs one of each group of codes.
_NEEDS = {"minute": ["M"], "hour": ["HI"], "weekday": ["Yy", "mbB", "d"], "day": ["d"], "month": ["mbB"]}


@dataclass(frozen=True, repr=False)
class Time(Feature):
    """A time's `minute`, `hour`, `weekday`, `day` or `month` as an id from 0. Weeks start on Monday.

    It reads timestamps, dates and ISO 8601 text, or text and integers in a `format`, or numbers in a `unit`
    since 1970. Such a number, or a time with a zone, is moved to `time_zone`. Others are taken as they stand.

    >>> spec = sf.Spec({"at": sf.Time("hour", time_zone="Europe/Oslo")})
    >>> spec.transform({"at": ["2024-07-01T10:30:00Z", "2024-07-01 10:30"]})["at"].indices.tolist()
    [12, 10]
    """

    kind = "time"

    part: str
    _: KW_ONLY
    unit: str | None = None
    format: str | None = None
    time_zone: str = "UTC"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("part", check_choice, PARTS)
        self._check_if_given("unit", check_choice, UNITS)
        self._check_if_given("format", check_text)
        self._check("time_zone", check_time_zone)
        if self.format is None:
            return
        if self.unit is not None:
            raise ValueError("a time has a " + option("unit") + " or a " + option("format") + ", not both")
        codes = {piece[1:] for piece in format_pieces(self.format)}
        needs = _NEEDS[self.part] + ["p"] * ("I" in codes)
        if "z" in codes:  # the zone's rules go by the date
            needs += _NEEDS["weekday"] + _NEEDS["hour"]
        for group in needs:
            if codes.isdisjoint(group):
                raise ValueError(
                    option("format", self.format) + f" needs %{group[0]} to give the {self.part}"
                )

    @property
    def output(self) -> Ids:
        return Ids(PARTS[self.part], 1)

    def examples(self) -> list[object]:
        moment = datetime(2024, 11, 22, 10, 30, tzinfo=UTC)
        text = moment.strftime(self.format or "%Y-%m-%dT%H:%M:%SZ")
        return [1, "1"] if self.unit else [text, moment, *([int(text)] if text.isdigit() else [])]

    def encoder(self, others: Encoders) -> Encoder[Sparse]:
        return _Encoder(self)


class _Encoder(Encoder[Sparse]):
    def __init__(self, feature: Time) -> None:
        column = feature.source_column
        super().__init__([column], lambda rows: rows.read(column, self._read, rows.decimal), strips=True)
        self.feature = feature
        self.reader = TimeReader(feature.missing, feature.unit, feature.format)
        self.coded_ids = by_dictionary(self._ids)

    def _read(self, block: Block, decimal: str) -> Sparse:
        """Lists stay away from `by_dictionary`, which would let them have several items."""
        return (self.coded_ids if isinstance(block, pa.DictionaryArray) else self._ids)(block, decimal)

    def _ids(self, block: Block, decimal: str) -> Sparse:
        part, zone = self.feature.part, self.feature.time_zone
        seconds, sorts = self.reader.times(block, decimal, needs_clock=part in ("minute", "hour"))
        if zone != "UTC" and (moves := sorts == ZONED).any():
            moves = slice(None) if moves.all() else moves
            seconds[moves] = on_the_clock(seconds[moves], zone)
        ids = empty(len(seconds), INT32)
        find_parts(seconds, list(PARTS).index(part), ids)
        if sorts.max(initial=0) == MISSING:
            ids |= -(sorts == MISSING).view(np.int8)
        return without_negative(None, ids, PARTS[part])
