"""Lists whose order counts. The kind within sees each item as a row, so it knows nothing of sequences."""

import dataclasses
import functools
from collections import abc
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_choice, check_delimiter, check_integer, check_text
from sparsefeed.columns.cells.faults import faults_by_row, refusal
from sparsefeed.columns.cells.text import TooMuchText
from sparsefeed.columns.crossing import as_keys
from sparsefeed.errors import BadType, ParseError
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.engine.encoder import Encoder, Encoders, Survey
from sparsefeed.spec.engine.items import ItemReader, Items
from sparsefeed.spec.engine.rows import Rows, shared
from sparsefeed.spec.id_matrix import single_ids
from sparsefeed.spec.kinds.feature import Feature, Resolve
from sparsefeed.spec.learn.learner import Learner, Seen
from sparsefeed.spec.outputs import Ids, Numbers
from sparsefeed.spec.steps import Padded, Steps, lay_out

MAX_LENGTH = 1 << 20
_BLOCK_CELLS = 1 << 24


@dataclass(frozen=True, repr=False)
class Sequence(Feature):
    """The kind `of` for each item of a list, as `(values, weights)`, both `[rows, max_length]`.

    Every item keeps its place: one that is missing or dropped is 0, with the weight 0, as is the padding.
    Of a longer list the `"last"` items stay, or the `"first"`. `aligned_with` names a sequence that must
    have as many items in each row.

    >>> spec = sf.Spec({"seen": sf.Sequence(sf.Identity(10), max_length=4, delimiter="^")})
    >>> values, weights = spec.transform({"seen": ["7^^2"]})["seen"]
    >>> values.tolist(), weights.tolist()
    ([[7, 0, 2, 0]], [[1.0, 0.0, 1.0, 0.0]])
    """

    kind = "sequence"

    of: Feature
    max_length: int
    _: dataclasses.KW_ONLY
    keep: str = "last"
    delimiter: str | abc.Sequence[str] | None = None
    aligned_with: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("of", _check_single_valued)
        self._check("max_length", check_integer, 1, MAX_LENGTH)
        self._check("keep", check_choice, ("first", "last"))
        self._check("delimiter", lambda _, delimiter: check_delimiter(delimiter))
        self._check_if_given("aligned_with", check_text)
        ItemReader("", (), self.delimiter)  # which refuses what it cannot split at

    @functools.cached_property
    def core(self) -> Feature:
        """`bind` ties it to its owner, which no copy keeps."""
        return self.of.replace({"column": self.column, "missing": (*self.of.missing, *self.missing)})

    @property
    def output(self) -> Steps:
        each = self.core.output
        ids = {name: getattr(each, name) for name in ("reserved", "owner", "earlier_widths")}
        return Steps(each.width, self.max_length, self.keep, **ids)

    def encoder(self, others: Encoders) -> Encoder[Padded]:
        partner = None if self.aligned_with is None else others[self.aligned_with]
        assert partner is None or isinstance(partner, _Encoder)
        return _Encoder(self, self._reader(), self.core.encoder(others), partner)

    def _reader(self) -> ItemReader:
        return ItemReader(self.source_column, self.core.missing, self.delimiter)

    def bind(self, name: str, resolve: Resolve) -> Self:
        if self.aligned_with is not None:
            self._check_partner(self.aligned_with, resolve)
        bound = super().bind(name, resolve)
        core = bound.core.bind(name, resolve)
        if core.owner:
            bound = bound.replace(core.learned())
        vars(bound)["core"] = _check_single_valued("of", core, is_bound=True)
        return bound

    def _check_partner(self, name: str, resolve: Resolve) -> None:
        other = resolve(name)
        if not isinstance(other, Sequence):
            raise ValueError(option("aligned_with") + f" must name a Sequence, got {other!r}")
        if self.keep != other.keep or (self.keep == "last" and self.max_length != other.max_length):
            remedy = "give both the same " + option("max_length") + " and " + option("keep")
            raise ValueError(f"a long row would be cut at another item than in {name!r}; " + remedy)

    def replace(self, options: abc.Mapping[str, Any]) -> Self:
        """Options that a sequence does not have are those of the kind within."""
        own = {name: value for name, value in options.items() if name in self.options()}
        others = {name: value for name, value in options.items() if name not in own}
        return super().replace(own | {"of": own.get("of", self.of).replace(others)} if others else own)

    @property
    def learns(self) -> tuple[str, ...]:
        return self.of.learns

    @property
    def owner(self) -> str | None:
        return self.of.owner

    def learner(self) -> Learner[Any]:
        return _Learner(self._reader(), self.core.learner())

    def learned(self) -> dict[str, object]:
        return self.of.learned()

    def summary(self) -> str:
        return self.core.summary()


def _check_single_valued(name: str, feature: object, is_bound: bool = False) -> Feature:
    if not isinstance(feature, Feature):
        raise BadType(option(name) + f" must be a kind such as Hashed(1000), got {feature!r}")
    for own in "column", "delimiter", "max_length":
        if not is_bound and getattr(feature, own, None) is not None and not isinstance(feature, Sequence):
            raise ValueError(option(own) + f" belongs on the Sequence, not on the {type(feature).__name__}")
    output = feature.output
    gives_an_id = type(output) is Ids and not output.is_cross and output.length in (None, 1)
    if not gives_an_id and not (isinstance(output, Numbers) and output.width == 1):
        raise ValueError(option(name) + f" must give one id or one number for an item, unlike {feature!r}")
    return feature


class _Encoder(Encoder[Padded]):
    def __init__(
        self, feature: Sequence, reader: ItemReader, each: Encoder[Any], partner: "_Encoder | None"
    ) -> None:
        super().__init__([reader.column, *(partner.columns if partner else ())], self._steps)
        self.unstripped = each.unstripped
        self.ids = each.ids
        self.lists = self.columns
        self.feature = feature
        self.reader = reader
        self.each = each
        self.partner = partner

    @shared
    def items(self, rows: Rows) -> Items:
        return self.reader.read(rows)

    def survey(self, rows: Rows, computed: Padded) -> Survey:
        offsets, items = self.items(rows)
        survey = self.each.survey(items, self.each.compute(items))
        return survey._replace(tokens=as_keys(survey.tokens.offsets[offsets], survey.tokens.indices))

    def _steps(self, rows: Rows) -> Padded:
        if rows.size * self.feature.max_length > _BLOCK_CELLS:  # blocks are sized by input, not by padding
            raise TooMuchText
        offsets, items = self.items(rows)
        if self.partner is not None:
            self._check_aligned(offsets, self.partner.items(rows).offsets)
        with faults_by_row(offsets):
            x = self.each.compute(items)
            values, present = self._single_ids(x) if isinstance(x, Sparse) else _numbers(x.ravel())
        return lay_out(offsets, values, present, self.feature.max_length, self.feature.keep)

    def _check_aligned(self, offsets: Array, others: Array) -> None:
        if np.array_equal(offsets, others):
            return
        own, other = np.diff(offsets), np.diff(others)
        bad = np.flatnonzero(own != other)
        reason = f"the cell's length is {own[bad[0]]}, but {other[bad[0]]} in {self.feature.aligned_with!r}, "
        reason += "which " + option("aligned_with") + " names; give a missing item an empty place"
        raise self._refusal(reason, bad)

    def _single_ids(self, x: Sparse) -> tuple[Array, Array | None]:
        """An id for each item, and which are real if not all are."""
        ids, present, several = single_ids(x)
        if len(several):
            raise self._refusal("an item of the sequence has several values; make the list flat", several)
        return ids, present

    def _refusal(self, reason: str, bad: Array) -> ParseError:
        error = refusal(reason, None, bad)
        error.column = self.reader.column
        return error


def _numbers(values: Array) -> tuple[Array, Array | None]:
    present = values == values
    if present.all():
        return values, None
    return (values.view(INT32) * present).view(values.dtype), present  # no branch, and no NaN survives


class _Learner(Learner[Seen]):
    def __init__(self, reader: ItemReader, each: Learner[Seen]) -> None:
        self.reader = reader
        self.each = each
        self.min_count = each.min_count
        self.max_size = each.max_size
        self.is_bounded = each.is_bounded

    def read(self, rows: Rows) -> Seen:
        offsets, items = self.reader.read(rows)
        with faults_by_row(offsets):
            return self.each.read(items)

    def add(self, seen: Seen) -> None:
        self.each.add(seen)

    def tallies(self) -> pa.Table:
        return self.each.tallies()

    def merge(self, tallies: pa.Table) -> None:
        self.each.merge(tallies)

    def finish(self, threads: int | None) -> abc.Mapping[str, object]:
        return self.each.finish(threads)
