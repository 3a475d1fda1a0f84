"""A key that a row spells in another letter case must not pass for a missing value."""

import functools
from collections.abc import Iterable, Mapping, Sequence

from sparsefeed.tables.table_block import refuse_other_case


def in_other_case(names: tuple[str, ...], keys: Iterable[object]) -> list[tuple[str, str]]:
    """Each name that one of the other keys spells in another letter case, with that key."""
    folded = _folded(names)
    alike = [key for key in keys if isinstance(key, str) and key.casefold() in folded]
    return [
        (name, key) for key in dict.fromkeys(alike) if key not in names for name in folded[key.casefold()]
    ]


def check_letter_case(
    records: Sequence[Mapping[str, object]],
    names: tuple[str, ...],
    keys: Iterable[object],
    first_row: int = 0,
) -> None:
    """`keys` are those of the records that are not read."""
    if alike := in_other_case(names, keys):
        for row, record in enumerate(records, first_row):
            for name, key in alike:
                if key in record and name not in record:
                    refuse_other_case(name, [key], row=row)


@functools.lru_cache(maxsize=64)  # a server asks for the same names again and again
def _folded(names: tuple[str, ...]) -> dict[str, list[str]]:
    folded: dict[str, list[str]] = {}
    for name in names:
        folded.setdefault(name.casefold(), []).append(name)
    return folded
