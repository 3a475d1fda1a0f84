"""Finds the separator and the header of delimited text."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Csv:
    """What cannot be seen in a CSV file."""

    separator: str | None = None
    names: Sequence[str] | None = None
    decimal: str = "."
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.names is not None:
            object.__setattr__(self, "names", tuple(self.names))
