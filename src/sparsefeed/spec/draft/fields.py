"""A block's columns, with each field of a struct, JSON object or dict as a column of its own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from sparsefeed.arrow.buffers import is_list
from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.columns.cells.forms import Cell, Form, form_of, forms_of, map_pairs, type_forms
from sparsefeed.tables.nested import field_cells, leaf_names, steps

_MOST_FIELDS = 200
_MAP_ROWS = 2000  # that are searched for the keys of an Arrow map
_NUMBERS = {Form.INTEGER, Form.DIGITS, Form.FLOAT, Form.MISSING}


class Fields:
    """Whether a column has fields, or keys with values, is settled by the first block that shows either."""

    def __init__(self) -> None:
        self.has_fields: dict[str, bool] = {}

    def of(self, columns: Mapping[str, Cells]) -> dict[str, Cells]:
        """A column with exactly a field's name comes first, as it does for a spec."""
        found: dict[str, Cells] = {}
        for name, cells in columns.items():
            for path, leaf in self._leaves(name, cells):
                if path == name or path not in columns:
                    found[path] = leaf
        return found

    def holders(self, path: str) -> list[str]:
        return [holder for holder, _ in steps(path) if self.has_fields.get(holder)]

    def _leaves(self, name: str, cells: Cells) -> Iterator[tuple[str, Cells]]:
        keys = self._keys(name, cells) if self.has_fields.get(name, True) else []
        if not self.has_fields.get(name):
            yield name, cells
        for key in keys:
            if (field := field_cells(cells, key)) is not None:
                yield from self._leaves(f"{name}.{key}", field)

    def _keys(self, name: str, cells: Cells) -> list[str]:
        if not isinstance(cells, list):
            if not pa.types.is_map(cells.type):
                has_parts = pa.types.is_struct(cells.type) or is_list(cells.type)
                keys = [path[1:] for path in leaf_names("", cells.type) if path] if has_parts else []
                if keys:
                    self.has_fields[name] = True
                return keys
            cells = cells[:_MAP_ROWS].to_pylist()
        records = list(_records(cells))
        counts = Counter(key for record in records for key, _ in record)
        if counts and name not in self.has_fields:
            self.has_fields[name] = _are_fields(counts, records)
        return [key for key in counts if isinstance(key, str)] if self.has_fields.get(name) else []


def _records(cells: Iterable[Cell]) -> Iterator[list[tuple[Cell, Cell]]]:
    """The entries of each dict or map, also within lists."""
    cells = list(cells)
    if type_forms(cells).isdisjoint({Form.MAP, Form.LIST}):
        return
    for cell in cells:
        if pairs := map_pairs(cell):
            yield pairs
        elif form_of(cell) is Form.LIST:
            yield from _records(cell)


def _are_fields(counts: Counter[Cell], records: list[list[tuple[Cell, Cell]]]) -> bool:
    """Fields are named, and most records have them. The keys of sparse numbers come and go."""
    are_named = all(isinstance(key, str) and not key.isdecimal() for key in counts)
    if not are_named or len(counts) > _MOST_FIELDS:
        return False
    are_numbers = forms_of([value for record in records for _, value in record]) <= _NUMBERS
    return not are_numbers or counts.total() > 0.7 * len(counts) * len(records)
