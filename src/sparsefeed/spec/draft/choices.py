"""Which columns the user's names and patterns stand for."""

import fnmatch
from collections.abc import Collection, Mapping, Sequence

from sparsefeed.arguments import check_list, check_text
from sparsefeed.errors import quoted
from sparsefeed.remedies import option
from sparsefeed.spec.draft.names import bare
from sparsefeed.tables.nested import steps
from sparsefeed.tables.table_block import missing_columns


def as_names(argument: str, given: str | Sequence[str]) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else check_list(argument, given)
    return tuple(check_text(f"each of {argument}", name) for name in listed)


def column_named(name: str, columns: Collection[str], source: str | None) -> str:
    """It may be in another letter case, and lack a stated type."""
    alike = [column for column in columns if name.casefold() in (column.casefold(), bare(column).casefold())]
    if name not in columns and len(alike) != 1:
        raise missing_columns([name], columns, source)
    return name if name in columns else alike[0]


class Choices:
    """The names and patterns of each option. A name goes before a pattern, and a field before its struct."""

    def __init__(self, given: Mapping[str, str | Sequence[str]]) -> None:
        self.given = [(choice, name) for choice, names in given.items() for name in as_names(choice, names)]

    @property
    def names(self) -> list[str]:
        return [name for _, name in self.given]

    def settle(self, columns: Collection[str], source: str | None) -> None:
        """Each must stand for some column. What has commas and names no column is a list."""
        paths = {path for column in columns for path in _paths(column)}
        settled = []
        for choice, whole in self.given:
            for name in [whole] if whole in paths else whole.split(","):
                is_found = name in paths or fnmatch.filter(paths, name)
                settled.append((choice, name if is_found else column_named(name, columns, source)))
        self.given = settled

    def of(self, column: str) -> str | None:
        for path in _paths(column):
            named = {choice for choice, name in self.given if name == path}
            matched = {choice for choice, name in self.given if fnmatch.fnmatchcase(path, name)}
            choices = sorted(named or matched)
            if len(choices) > 1 and (named or "drop" not in choices):
                both = option(choices[0]) + " and " + option(choices[1])
                raise ValueError(both + f" both take the column {quoted(column)}; name it in only one")
            if choices:
                return "drop" if "drop" in choices else choices[0]
        return None


def _paths(column: str) -> list[str]:
    return [column, bare(column), *(holder for holder, _ in steps(column))]
