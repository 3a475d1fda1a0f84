"""A key that a row spells in another letter case must not pass for a missing value."""

import functools
from collections.abc import Iterable, Mapping, Sequence

from sparsefeed.tables.table_block import refuse_other_case


def in_other_case(names: tuple[str, ...], keys: Iterable[object]) -> list[tuple[str, str]]:
    """Each name that one of the other keys spells in another letter case, with that key."""
    folded = set(map(str.casefold, names))
    alike = {key for key in keys if isinstance(key, str) and key.casefold() in folded}.difference(names)
    return [(name, key) for key in sorted(alike) for name in names if name.casefold() == key.casefold()]


_remembered = functools.lru_cache(maxsize=64)(in_other_case)  # a server sees the same keys again and again


def check_letter_case(
    records: Sequence[Mapping[str, object]],
    names: tuple[str, ...],
    keys: Iterable[object],
    first_row: int = 0,
) -> None:
    """`keys` are those of the records that may be at fault."""
    if alike := _remembered(names, tuple(keys)):
        for row, record in enumerate(records, first_row):
            for name, key in alike:
                if key in record and name not in record:
                    refuse_other_case(name, [key], row=row)
