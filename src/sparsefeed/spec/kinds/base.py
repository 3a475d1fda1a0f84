"""What all kinds of feature share."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import as_texts, check_choice, check_integer, check_text
from sparsefeed.columns.cells.blocks import by_dictionary
from sparsefeed.columns.cells.text import Block
from sparsefeed.columns.crossing import as_keys
from sparsefeed.columns.hashing import Delimiter
from sparsefeed.errors import BadType, suggestion
from sparsefeed.kernels.tensors.feature_ids import drop_negative
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, empty
from sparsefeed.sparse.builder import matrix
from sparsefeed.sparse.container import Sparse, assemble
from sparsefeed.spec.engine.cell_reader import Reader
from sparsefeed.spec.engine.field_reader import field_options, reader_for
from sparsefeed.spec.engine.rows import Rows

Resolve = Callable[[str], "Feature"]  # gives a spec's other features by name


class Survey(NamedTuple):
    """What a report counts. `tokens` has an int64 that tells each token from the others."""

    tokens: Sparse
    ids: Array | None = None  # of each token, where several may share one
    unknown: int | None = None


@dataclass(frozen=True, repr=False, kw_only=True)
class Feature:
    """A kind is a frozen dataclass whose fields are its options, in Python and in TOML alike."""

    column: str | None = None
    missing: Any = ()

    kind: ClassVar[str]  # its name in TOML and in saved specs, which must never change
    is_dense: ClassVar[bool] = False

    def __post_init__(self) -> None:
        """Check the options, and prepare what `compute` needs."""
        column = None if self.column is None else check_text("column", self.column)
        self._set(column=column, missing=as_texts("missing", self.missing))

    def bind(self, name: str, resolve: Resolve) -> Self:
        """A spec's own copy of this feature."""
        return dataclasses.replace(self, column=name if self.column is None else self.column)

    def columns(self) -> list[str]:
        return [] if self.column is None else [self.column]

    def prepare(self) -> None:
        """Do any slow work that must not wait for the threads."""

    @property
    def width(self) -> int:
        raise NotImplementedError

    def compute(self, rows: Rows) -> Any:
        """A `Sparse`, or for a dense kind a float32 array."""
        raise NotImplementedError

    def compute_whole(self, cells: pa.ChunkedArray, threads: int | None) -> Any:
        """The result for a whole column, if this kind has a quicker way than blocks. Else `None`."""
        return None

    def cross_inputs(self) -> list[Callable[[Rows], Sparse]]:
        """The functions that give what a cross combines. A cross calls this once, when it is bound."""
        raise ValueError(f"a {type(self).__name__} has no ids to cross; cross a Bucketized or Hashed instead")

    def survey(self, rows: Rows, computed: Any) -> Survey:
        return Survey(computed)

    def names(self) -> list[str]:
        """Of the first columns, if they have better ones than their numbers."""
        return []

    def options(self, defaults: bool = True) -> dict[str, Any]:
        """The arguments that make this feature, if `defaults` is false only those that had to be given."""
        fields = sorted(dataclasses.fields(self), key=lambda field: bool(field.kw_only))
        values = ((field, getattr(self, field.name)) for field in fields)
        return {
            field.name: value
            for field, value in values
            if defaults or type(value) is not type(field.default) or value != field.default
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.options(False).items())})"

    def __getstate__(self) -> dict[str, Any]:
        return self.options()

    def __setstate__(self, options: dict[str, Any]) -> None:
        self._set(**options)
        self.__post_init__()

    def _set(self, **values: Any) -> None:
        vars(self).update(values)

    def _crossed_ids(self, rows: Rows) -> Sparse:
        x = self.compute(rows)
        return as_keys(x.offsets, x.indices)

    if TYPE_CHECKING:  # what `_set` adds

        def __getattr__(self, name: str) -> Any: ...


@dataclass(frozen=True, repr=False, kw_only=True)
class ListFeature(Feature):
    """A kind whose rows may have any number of entries."""

    max_length: int | None = None
    keep: str = "first"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("keep", self.keep, ("first", "last"))
        if self.max_length is not None:
            self._set(max_length=check_integer("max_length", self.max_length))

    def cut(self, x: Sparse) -> Sparse:
        """`x` with at most `max_length` entries a row."""
        if self.max_length is None or len(x.indices) <= self.max_length:
            return x
        starts, ends, first = x.offsets[:-1], x.offsets[1:], self.keep == "first"
        kept = np.minimum(ends - starts, self.max_length)
        if kept.sum() == len(x.indices):
            return x
        halves = np.empty(2 * len(x) + 1, x.offsets.dtype)  # each row as two, of which one goes
        halves[::2], halves[1::2] = x.offsets, starts + kept if first else ends - kept
        return assemble(halves, x.indices, x.values, (2 * len(x), x.shape[1]))[int(not first) :: 2]


@dataclass(frozen=True, repr=False, kw_only=True)
class IdFeature(ListFeature):
    """A kind that gives an id for each item of a cell.

    A cell that is null, `""` or an empty list is read as `if_empty`. With `keep_padding`, a `""` in a list
    and an id of -1 are values like any other, as in TensorFlow's sparse input.
    """

    if_empty: Any = None
    keep_padding: bool = False

    def _new_reader(self, delimiter: Delimiter, strip: bool, dtype: str = "text") -> Reader:
        options = field_options(dtype, self.if_empty, self.keep_padding)
        self._set(if_empty=options["if_empty"], keep_padding=options["keep_padding"])
        return reader_for(self.missing, delimiter, strip, **options)

    def _by_dictionary(self, work: Callable[[Block], Sparse]) -> Callable[[Block], Sparse]:
        return work if self.if_empty else by_dictionary(work)  # a dictionary has no value for its nulls


def bind_all(features: Mapping[str, Feature]) -> dict[str, Feature]:
    """A spec's own copies of its features, each tied to the others that it names."""
    if not isinstance(features, Mapping) or not features:
        raise BadType(f"features must be a dict such as {{'city': Hashed(1000)}}, got {features!r}")
    bound: dict[str, Feature] = {}
    path: list[str] = []

    def resolve(name: str) -> Feature:
        if name not in features:
            hint = "a table's own column is crossed as Column(name)"
            raise ValueError(f"there is no feature {name!r} ({hint}); {suggestion(name, map(str, features))}")
        if name in path:
            raise ValueError(f"{name!r} depends on itself")
        if name not in bound:
            if not isinstance(features[check_text("a feature's name", name)], Feature):
                raise BadType(f"feature {name!r} must be a kind such as Hashed(1000), got {features[name]!r}")
            path.append(name)
            bound[name] = features[name].bind(name, resolve)
            path.pop()
        return bound[name]

    try:
        return {name: resolve(name) for name in features}
    except ValueError as error:
        raise ValueError(f"feature {path[-1]!r}: {error}") from None


def without_negative(offsets: Array | None, ids: Array, width: int) -> Sparse:
    """Rows of the ids from 0 up, in the memory of `ids`. Without offsets, each row had one."""
    ranks = empty(len(ids) + 1, INT32)
    count = drop_negative(ids, ranks)
    return matrix(ranks if offsets is None else ranks.take(offsets), ids[:count], None, width)


def shared(work: Callable[[Rows], Sparse]) -> Callable[[Rows], Sparse]:
    """`work`, done once for some rows however many features ask."""

    def once(rows: Rows) -> Sparse:
        if work not in rows.shared:
            rows.shared[work] = work(rows)
        return rows.shared[work]

    return once
