"""What is made of a column."""

from typing import NamedTuple

from sparsefeed.spec.kinds.feature import Feature


class Guess(NamedTuple):
    """How to read a column. The trial on all rows adds what depends on counts: widths, fills and scales.

    Without a `feature` the column is left out, and `comment` is the reason. Else that is the doubt, if any.
    """

    feature: Feature | None
    comment: str = ""
    has_long_tail: bool = False  # of numbers
    is_list: bool = False  # of tokens
    parts: tuple[str, ...] = ()  # of a time, each of which becomes a feature
