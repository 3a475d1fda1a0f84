"""Columns of numbers, and whether those are quantities or ids."""

import itertools
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparsefeed.columns.cells.numbers import cell_floats
from sparsefeed.errors import quoted
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT64
from sparsefeed.spec.draft.sample import Sample, is_marker, trimmed

RARE = 0.01  # of the cells: so many may be faults, and leave the column what it is
MANY = 20  # distinct values, from which they show a pattern

_FEW_STRAYS = 3
_TRUTHS = {"false": 0, "true": 1}
_WHOLE = re.compile(r"[+-]?[0-9]+([.,]0)?")  # as pandas saves ids with gaps
_NO_QUANTITY = re.compile(r"0[0-9]+|[+-]?[0-9]{16,}([.,]0)?")
_SENTINEL = re.compile(r"-99+([.,]0+)?")
_WITH_UNIT = re.compile(r"-?[$€£¥₹] ?-?[0-9][0-9.,]*|-?[0-9][0-9.,]* ?[%$€£]")
_AMOUNT = re.compile(r"[-\u2212]?[0-9][0-9.,]*|\([0-9][0-9.,]*\)")
_WITH_WORD = re.compile(r"([A-Z]{3} )?-?[0-9]+[.,][0-9]+ ?[^\W\d]*|-?[0-9]+ [^\W\d]+|[0-9]+(:[0-5][0-9])+")
_ROUNDED = re.compile(r"[0-9]([.,][0-9]{1,5})?E\+[0-9]{2}")  # as spreadsheets show and save long numbers
_GROUPINGS = [
    (".", ","),
    (",", "."),
    (" \xa0\u202f'\u2019", ".,"),
]  # between thousands, and before a fraction
_EXACT = 2**24  # up to here, float32 has every whole number
_YEARS = range(1800, 2100)


class Numbers(NamedTuple):
    """A sample's distinct numbers, and the texts among them that are none."""

    texts: list[str]
    values: Array
    counts: Array
    markers: list[str]
    strays: list[str]
    stray_share: float

    @classmethod
    def of(cls, sample: Sample) -> "Numbers":
        texts = [trimmed(text) for text in sample.texts]
        counts = np.array(list(sample.texts.values()), np.int64)
        values, bad = cell_floats(texts, FLOAT64, sample.decimal)
        values[bad] = [_TRUTHS.get(texts[place].lower(), np.nan) for place in bad]
        others = np.flatnonzero(np.isnan(values)).tolist()
        strays = [place for place in others if not is_marker(texts[place])]
        markers = {texts[place] for place in set(others).difference(strays)} - {""}
        good = np.flatnonzero(np.isfinite(values))
        return cls(
            [texts[place] for place in good],
            values[good],
            counts[good],
            sorted(markers),
            sorted({texts[place] for place in strays}),
            counts[strays].sum() / max(counts.sum(), 1),
        )

    @property
    def fill_the_column(self) -> bool:
        """`0`, `1` and `3+` are categories, however rare the last is."""
        are_strays_faults = len(self.texts) > MANY and self.stray_share <= RARE
        are_measures = len(self.texts) > MANY and self.stray_share < 0.2 and not self.are_whole
        return bool(self.texts) and (not self.strays or are_strays_faults or are_measures)

    @property
    def are_alone(self) -> bool:
        """Whether there is nothing else but a few words."""
        return len(self.strays) <= _FEW_STRAYS and not any(map(str.isdigit, "".join(self.strays)))

    @property
    def rounded(self) -> str | None:
        return next(filter(_ROUNDED.fullmatch, self.texts), None)

    @property
    def may_have_thousands(self) -> bool:
        """As in `487` and `1.250`: fractions would have three digits always, or not only."""
        plain = sum(map(str.isdecimal, self.texts))
        return min(plain, len(self.texts) - plain) > MANY and bool(_grouped(self.texts, ".", ","))

    @property
    def are_whole(self) -> bool:
        return all(map(_WHOLE.fullmatch, self.texts))

    @property
    def are_flags(self) -> bool:
        return bool(np.isin(self.values, (0, 1)).all())

    @property
    def unusual_markers(self) -> list[str]:
        """A few stray words, and a -999 below numbers that are otherwise not negative."""
        negative = [self.texts[place] for place in np.flatnonzero(self.values < 0)[:2]]
        sentinels = negative if len(negative) == 1 and _SENTINEL.fullmatch(negative[0]) else []
        return (self.strays if len(self.strays) <= _FEW_STRAYS else []) + sentinels

    @property
    def has_long_tail(self) -> bool:
        """By the skewness, which is 2 for waiting times and 0 for a bell."""
        values = np.maximum(self.values, 0)
        values = values / max(values.max(initial=0), 1)  # whose powers cannot overflow
        if len(values) < 10:
            return False
        deviations = values - np.average(values, weights=self.counts)
        variance, third = (np.average(deviations**power, weights=self.counts) for power in (2, 3))
        return bool(third > 2 * variance**1.5)

    @property
    def cannot_be_quantities(self) -> bool:
        """Nobody pads a quantity with zeros, or counts to 16 digits."""
        return any(map(_NO_QUANTITY.fullmatch, self.texts))

    @property
    def fall_off(self) -> bool:
        """Whether the least are the commonest, in their order, as with counts."""
        counts = self.counts[self.values.argsort()][:5]
        return len(counts) > 2 and bool((counts[1:] < 0.8 * counts[:-1])[:3].all())

    @property
    def may_be_codes(self) -> bool:
        """They are few, or very many, or spread evenly with no bell or tail."""
        is_mostly_zero = self.counts[self.values == 0].sum() > 0.7 * self.counts.sum()
        if self.fall_off or is_mostly_zero:
            return self.values.max() >= _EXACT
        if len(self.values) <= 12 or self.values.max() >= _EXACT:
            return True
        deviation = np.sqrt(np.cov(self.values, fweights=self.counts))
        return deviation > 0.26 * np.ptp(self.values) or (len(self.values) > 200 and not self.has_long_tail)

    def sign_of_ids(self) -> str | None:
        """Why whole numbers look like ids or codes, if they do."""
        values, merged = np.unique(self.values, return_inverse=True)
        counts = np.bincount(merged, self.counts)
        count_rows = len(values) >= MANY and counts.max() == 1 and _count_rows(self.values)
        if count_rows or (len(values) > 100 and (np.diff(self.values) == 1).all()):  # as each first comes
            return "they count up"
        if len(values) > 2 and values[0] in (-1, 0):  # which stands for none, among ids as among quantities
            if counts[0] == counts.max() and not _are_close(values[1:]):
                return None
            values, counts = values[1:], counts[1:]
        if int(values[0]) in _YEARS and int(values[-1]) in _YEARS:
            return None
        if _are_close(values):
            return "they are large and close together"
        are_round = counts[values % 5 == 0].sum() > 0.6 * counts.sum()
        crowd_low = np.median(abs(values)) < abs(values).max() / 10
        if are_round or crowd_low or counts.mean() < 1.2:
            return None
        if abs(values).max() >= _EXACT:
            return "they are large and recur"
        if values[0] < 0 or counts.mean() < 3 or len(values) < 3:
            return None
        if np.median(np.diff(values)) >= 10:
            return "they are few and far apart"
        # Near quantities are about as common, which puts this at 0.45. Near ids have nothing in common.
        unevenness = np.median(np.diff(counts) ** 2 / (counts[1:] + counts[:-1]))
        are_uneven = len(values) > 100 and unevenness > (0.8 if len(values) > 500 else 1.5)
        return "neighbours differ widely in their counts" if are_uneven else None


def _count_rows(values: Array) -> bool:
    return bool((np.diff(values) > 0).all() or np.ptp(values) < len(values))


def _are_close(values: Array) -> bool:
    return bool(values[0] >= 1000 and np.ptp(values) < values[0] / (50 if values[0] < 10**4 else 10))


def has_decimal_commas(samples: Iterable[Sample]) -> bool:
    """Whether some column's numbers have a comma, and none's a point."""
    marks = set()
    for sample, mark in itertools.product(samples, ",."):
        if any(mark in text for text in sample.texts):
            numbers = Numbers.of(replace(sample, decimal=mark))
            has_mark = any(mark in text for text in numbers.texts)
            if has_mark and numbers.are_alone and not numbers.may_have_thousands:
                marks.add(mark)
    return marks == {","}


def decorated(texts: Collection[str]) -> str | None:
    """What keeps these from being read as the numbers that they are, if anything."""
    bare = [trimmed(text) for text in texts if not is_marker(text)]
    if len(bare) > MANY and all(map(_WITH_UNIT.fullmatch, bare)):
        return f"numbers such as {quoted(bare[0])} have a unit; save them without."
    negative = [text for text in bare if text[0] in "(\u2212"]
    if negative and len(bare) > max(MANY, len(negative)) and all(map(_AMOUNT.fullmatch, bare)):
        return f"numbers such as {quoted(negative[0])} have a sign that is not read; save them with '-'."
    for between, decimal in _GROUPINGS:
        grouped = _grouped(bare, between, decimal)
        are_no_lists = len(grouped) > MANY and not all(text[:3].isdecimal() for text in grouped)
        if grouped and (are_no_lists or not set(decimal).isdisjoint("".join(bare))):
            return f"numbers such as {quoted(min(grouped))} have separators of thousands; save them without."
    return None


def _grouped(texts: Collection[str], between: str, decimal: str) -> list[str]:
    """Those with one of `between` after their thousands, if all can be read so."""
    number = re.compile(rf"[+-]?([1-9][0-9]{{0,2}}([{between}][0-9]{{3}})+|[0-9]+)([{decimal}][0-9]+)?")
    if not all(map(number.fullmatch, texts)):
        return []
    return [text for text in texts if not set(between).isdisjoint(text)]


def may_be_measures(cells: Collection[str]) -> bool:
    """As `12.5 kg`, `EUR 3.20` and `93:05` are. Sizes and versions look the same, and are tokens."""
    marked = sum(not _AMOUNT.fullmatch(cell) for cell in cells)
    return marked > MANY and all(map(_WITH_WORD.fullmatch, cells))
