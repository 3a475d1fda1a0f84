"""Columns such as `user.address.city`: a field of a struct, a map, a JSON object or a dict.

A column or key with exactly the name comes first. The field of a list is the list of its items' fields.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from sparsefeed.arrow.buffers import is_list, validity
from sparsefeed.arrow.building import TEXT_TYPES, arrow_numbers
from sparsefeed.arrow.unwrapping import list_items, plain, without_views
from sparsefeed.arrow.validation import intact
from sparsefeed.columns.cells.blocks import Cells
from sparsefeed.columns.cells.forms import Cell, Fieldless, Form, form_of, is_missing, map_pairs
from sparsefeed.tables.table_block import Wanted


def steps(path: str) -> Iterator[tuple[str, str]]:
    """Each way to cut a path into a name and the rest, the longest name first."""
    dot = len(path)
    while (dot := path.rfind(".", 0, dot)) > 0:
        yield path[:dot], path[dot + 1 :]


def first_step(path: str, names: Collection[object]) -> tuple[str, str | None] | None:
    """Which of the names the path starts with, and what is left of it."""
    if path in names:
        return path, None
    return next((step for step in steps(path) if step[0] in names), None)


def holders(wanted: Wanted, found: Sequence[str]) -> list[str]:
    """The columns to load of a table that has these, for `wanted_columns`."""
    if wanted.required is None:
        return wanted.among(found)
    present = set(found)

    def holder(name: str) -> str:
        step = first_step(name, present)
        return step[0] if step else name

    required = list(map(holder, wanted.required))
    return wanted._replace(required=required, optional=list(map(holder, wanted.optional))).among(found)


def wanted_columns(
    wanted: Wanted, found: Sequence[str], cells_of: Callable[[str], Cells], is_whole: bool = True
) -> dict[str, Cells]:
    """Dicts have no schema, so only a table that `is_whole` can show that they lack a field."""
    present = set(found)
    fields: dict[str, Cells] = {}
    offered: list[str] = []
    for name in (*(wanted.required or ()), *wanted.optional):
        if "." not in name or name in present or not (step := first_step(name, present)):
            continue
        cells = cells_of(step[0])
        if (field := field_cells(cells, step[1])) is not None:
            fields[name] = field
        elif not isinstance(cells, list):
            offered += (leaf for leaf in leaf_names(step[0], cells.type) if leaf not in present)
        elif not is_whole and name in (wanted.required or ()):
            fields[name] = [field_of(cell, step[1]) for cell in cells]
    names = wanted.among([*found, *dict.fromkeys([*fields, *offered])])
    return {name: fields[name] if name in fields else cells_of(name) for name in names}


def field_cells(cells: Cells, path: str | None) -> Cells | None:
    """`None` if the type has no such field or, of Python objects, none has and some could have."""
    if isinstance(cells, list):
        is_absent = not any(has_field(cell, path) for cell in cells)
        if is_absent and not all(_ends_early(cell, path) for cell in cells):
            return None
        return [field_of(cell, path) for cell in cells]
    if path is not None and pa.types.is_floating(cells.type):  # the type of pandas' column of no values
        return field_cells(cells.to_pylist(), path)
    chunks = [_arrow_field(chunk, path) for chunk in cells.chunks or [pa.nulls(0, cells.type)]]
    return None if chunks[0] is None else pa.chunked_array(chunks)


def field_of(cell: Cell, path: str | None) -> Cell:
    """`None` if it is not there, or something on the way is missing."""
    if path is None:
        return cell
    if isinstance(cell, dict | Mapping):
        step = first_step(path, cell)
        return field_of(cell[step[0]], step[1]) if step else None
    if isinstance(cell, pa.Scalar):
        return field_of(cell.as_py(), path)
    form = form_of(cell)
    if form is Form.MISSING:
        return None
    if form is not Form.LIST:
        return Fieldless(cell, path)
    if pairs := map_pairs(cell):
        return field_of(dict(pairs), path)
    return [field_of(item, path) for item in cell]


def has_field(cell: Cell, path: str | None) -> bool:
    """Whether it is there, be its value missing or not."""
    if path is None:
        return True
    if isinstance(cell, dict | Mapping):
        step = first_step(path, cell)
        return step is not None and has_field(cell[step[0]], step[1])
    if form_of(cell) is not Form.LIST:
        return False
    pairs = map_pairs(cell)
    return has_field(dict(pairs), path) if pairs else any(has_field(item, path) for item in cell)


def only_gaps(records: Iterable[Mapping[str, Cell]], path: str) -> bool | None:
    """Whether the records that have the field's column hold only gaps there. `None` if none has it."""
    verdict = None
    for record in records:
        if first_step(path, record):
            if not _ends_early(record, path):
                return False
            verdict = True
    return verdict


def _ends_early(cell: Cell, path: str | None) -> bool:
    """Whether only missing values and empty lists are on the way, which cannot show that a name is wrong."""
    if isinstance(cell, dict | Mapping) and path is not None:
        step = first_step(path, cell)
        return step is not None and _ends_early(cell[step[0]], step[1])
    if form_of(cell) is Form.LIST:
        return all(_ends_early(item, path) for item in cell)
    return is_missing(cell)


def paths_in(record: Mapping[str, Cell]) -> Iterator[str]:
    """Its keys, and those of the dicts in it, for a message."""
    for key, cell in record.items():
        yield key
        if isinstance(cell, Mapping):
            yield from (f"{key}.{path}" for path in paths_in(cell))


def leaf_names(name: str, kind: pa.DataType) -> list[str]:
    """The paths of all fields below a column, or else its own name."""
    if pa.types.is_struct(kind):
        return [leaf for field in kind for leaf in leaf_names(f"{name}.{field.name}", field.type)]
    if is_list(kind) and not pa.types.is_map(kind):
        return leaf_names(name, kind.value_type)
    return [name]


def _arrow_field(array: pa.Array, path: str | None) -> pa.Array | None:
    if path is None or pa.types.is_null(array.type):
        return array
    array = plain(array)
    if isinstance(array, pa.StructArray):
        names = [field.name for field in array.type]
        step = first_step(path, names)
        return _arrow_field(array.flatten()[names.index(step[0])], step[1]) if step else None
    if isinstance(array, pa.MapArray):
        return _map_field(array, path)
    if not is_list(array.type):
        return None
    offsets, items = list_items(array)
    if (fields := _arrow_field(items, path)) is None:
        return None
    nulls = arrow_numbers(~validity(array)) if array.null_count else None
    return pa.LargeListArray.from_arrays(arrow_numbers(offsets.astype("int64")), fields, mask=nulls)


def _map_field(array: pa.MapArray, path: str) -> pa.Array | None:
    """The type does not tell the keys, so the longest key is taken whose rest the values' type has."""
    from pyarrow.compute import map_lookup

    array = without_views(intact(array))
    if array.type.key_type not in TEXT_TYPES:
        return None

    def values_at(key: str) -> pa.Array:
        return map_lookup(array, pa.scalar(key, array.type.key_type), "last")

    has_fields = leaf_names("", array.type.item_type) != [""] or pa.types.is_map(array.type.item_type)
    for key, rest in steps(path) if has_fields else ():
        if (fields := _arrow_field(values_at(key), rest)) is not None:
            return fields
    return values_at(path)
