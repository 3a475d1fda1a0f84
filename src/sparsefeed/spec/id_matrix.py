"""Features with one id a row as the columns of a matrix, which is what DeepFM and DLRM take."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sparsefeed.arguments import check_flag, check_integer, check_list
from sparsefeed.errors import suggestion
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT64, empty
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.outputs import AnyOutput, Ids, refuse_signs
from sparsefeed.spec.side_by_side import Placement, placements

_CACHED_BYTES = 1 << 18


class IdColumn(NamedTuple):
    name: str
    placement: Placement
    filler: int | None  # what a row without an id gets, already in its place

    def several(self, row: int) -> ValueError:
        remedy = "leave it out of " + option("names") + ", or give it " + option("max_length", 1)
        return ValueError(f"feature {self.name!r} has several ids in row {row}; " + remedy)

    def lacking(self, row: int) -> ValueError:
        remedy = "pass " + option("pad") + ", or give the feature " + option("reserved", 1)
        return ValueError(f"feature {self.name!r} has no id in row {row}; " + remedy)


def id_columns(
    outputs: Mapping[str, AnyOutput], names: Sequence[str] | None, pad: int | None, shift: bool
) -> list[IdColumn]:
    """What the arguments of `to_ids` ask for."""
    pad = None if pad is None else check_integer("pad", pad, -(2**63))
    known = [name for name, output in outputs.items() if type(output) is Ids or output.is_signed]
    if not isinstance(names, list | tuple):  # those need no check, which `torch.compile` could not follow
        names = known if names is None else check_list("names", names)
    for name in names:
        if name not in known:
            what = "gives no plain ids" if name in outputs else "is no feature"
            raise ValueError(f"{name!r} {what}; {suggestion(name, known)}")
        refuse_signs(name, outputs[name], "to_ids")
    places = dict.fromkeys(names, Placement([0], [0]))
    if check_flag("shift", shift):
        places, _ = placements({name: outputs[name] for name in names}, share=True)
    return [
        IdColumn(name, places[name], places[name].shifts[0] if outputs[name].reserved else pad)
        for name in names
    ]


def id_matrix(features: Mapping[str, Sparse], columns: list[IdColumn], rows: int) -> Array:
    vectors = []
    for column in columns:
        ids, present, several = single_ids(features[column.name])
        if len(several):
            raise column.several(several[0])
        if column.placement != ([0], [0]):
            ids = column.placement.columns(ids)
        if present is not None:
            if column.filler is None:
                raise column.lacking(int(present.argmin()))
            ids = np.where(present, ids, np.int64(column.filler))
        vectors.append(ids)
    return column_stack(vectors, rows, INT64)


def single_ids(x: Sparse) -> tuple[Array, Array | None, Array]:
    """An id for each row, 0 if it has none; which rows have one, unless all do; and those with several."""
    offsets, ids = x.offsets, x.indices
    present = offsets[1:] > offsets[:-1]
    count = np.count_nonzero(present)
    several = np.flatnonzero(np.diff(offsets) > 1) if len(ids) > count else np.empty(0, INT64)
    if count == len(ids) == len(present):
        return ids, None, several
    return np.append(ids, ids.dtype.type(0)).take(offsets[:-1]) * present, present, several


def column_stack(columns: list[Array], rows: int, dtype: np.dtype) -> Array:
    """As NumPy's, but a few rows at a time, which stay in the cache."""
    matrix = empty(rows * len(columns), dtype).reshape(rows, len(columns))
    step = max(4096, _CACHED_BYTES // (matrix.itemsize * len(columns) or 1))
    for start in range(0, rows, step):
        for number, column in enumerate(columns):
            matrix[start : start + step, number] = column[start : start + step]
    return matrix
