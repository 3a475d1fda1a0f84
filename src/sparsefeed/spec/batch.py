"""The features of some rows."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.columns.crossing import MAX_ENTRIES
from sparsefeed.errors import BadType, Skipped, suggestion
from sparsefeed.io.batching import group_sizes
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT64, empty
from sparsefeed.runtime.pile import Pile
from sparsefeed.sparse.builder import SparseBuilder
from sparsefeed.sparse.container import Sparse, concatenate
from sparsefeed.spec.engine.kept import joined
from sparsefeed.spec.side_by_side import side_by_side

_TARGETS = {"labels": "label", "weights": "weight", "qid": "qid"}


class Layout(NamedTuple):
    """The little that a batch knows of its spec, so that pickling one does not take vocabularies along."""

    lengths: dict[str, int | None]  # the most entries in a row of each feature, if that is fixed
    targets: dict[str, str | None]  # the columns of the labels, weights and qid
    crosses: frozenset[str] = frozenset()  # the features that can be far larger than their columns


class Batch:
    """What a `Spec` makes of rows. `batch[name]` is a `Sparse`, or for `Numeric` a float32 array.

    `features` holds them all, in the spec's order. `labels` and `weights` are float64, `qid` is int64, and
    each is `None` if there is no such column. `kept` has the kept columns as Arrow arrays, and `skipped`
    tells what `on_error="skip"` left out. A slice, a mask or a list of row numbers gives another batch.

    >>> spec = sf.Spec({"city": sf.Hashed(100), "age": sf.Numeric()}, label="y")
    >>> batch = spec.transform({"city": ["oslo", "lima"], "age": [31, 45], "y": [0, 1]})
    >>> len(batch), batch["age"].tolist(), batch[[1]].labels.tolist()
    (2, [31.0, 45.0], [1.0])
    """

    __slots__ = ("_layout", "features", "kept", "labels", "qid", "skipped", "weights")

    def __init__(
        self,
        layout: Layout,
        features: dict[str, Any],
        kept: dict[str, pa.Array],
        labels: Array | None = None,
        weights: Array | None = None,
        qid: Array | None = None,
    ) -> None:
        self._layout, self.features, self.kept = layout, features, kept
        self.labels, self.weights, self.qid = labels, weights, qid
        self.skipped = Skipped()

    def __len__(self) -> int:
        return len(next(iter(self.features.values())))

    def __contains__(self, name: object) -> bool:
        return name in self.features

    def __iter__(self) -> Iterator[Any]:
        raise BadType("a Batch is not iterable; loop over batch.features.items(), or slice its rows")

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.features:
                raise KeyError(f"there is no feature {key!r}; {suggestion(key, self.features)}")
            return self.features[key]
        if isinstance(key, slice) and key.step in (None, 1):
            kept = {name: column[key] for name, column in self.kept.items()}
        else:
            key = self._row_numbers(key)
            kept = {
                name: column.take(arrow_numbers(key % max(len(self), 1)))
                for name, column in self.kept.items()
            }
        features = {name: feature[key] for name, feature in self.features.items()}
        return Batch(self._layout, features, kept, **{name: x[key] for name, x in self._targets().items()})

    def __repr__(self) -> str:
        parts = [
            *map(repr, self.features),
            *self._targets(),
            *(f"{self.skipped.count} skipped",) * bool(self.skipped),
        ]
        return f"<Batch of {len(self)} rows: {', '.join(parts)}>"

    @staticmethod
    def concatenate(batches: Iterable["Batch"]) -> "Batch":
        """Batches of one spec, one after another.

        >>> batch = sf.Spec({"age": sf.Numeric()}).transform({"age": [31]})
        >>> len(sf.Batch.concatenate([batch, batch]))
        2
        """
        listed = list(batches)
        if not listed:
            raise ValueError("batches must hold at least one Batch")
        first = listed[0]
        for batch in listed:
            _check_alike(first, batch)

        def join(parts: list[Any]) -> Any:
            return concatenate(parts) if isinstance(parts[0], Sparse) else np.concatenate(parts)

        whole = Batch(
            first._layout,
            {name: join([batch.features[name] for batch in listed]) for name in first.features},
            {name: joined([batch.kept[name] for batch in listed]) for name in first.kept},
            **{name: join([getattr(batch, name) for batch in listed]) for name in first._targets()},
        )
        for batch in listed:
            whole.skipped.add(batch.skipped.count, batch.skipped.errors)
        return whole

    def group_sizes(self) -> Array:
        """The number of rows in each group, as ranking libraries want them.

        >>> spec = sf.Spec({"age": sf.Numeric()}, group="query")
        >>> spec.transform({"age": [1, 2, 3], "query": ["a", "a", "b"]}).group_sizes().tolist()
        [2, 1]
        """
        if self.qid is None:
            raise ValueError("the batch has no groups; name their column with Spec(group=...)")
        return group_sizes(self.qid)

    def dense(self) -> Array:
        """The `Numeric` features as one float32 array, `[rows, features]`.

        >>> sf.Spec({"a": sf.Numeric(), "b": sf.Numeric()}).transform([{"a": 1, "b": 2}]).dense().tolist()
        [[1.0, 2.0]]
        """
        columns = [x for x in self.features.values() if not isinstance(x, Sparse)]
        block = empty(len(self) * len(columns), np.float32).reshape(len(self), len(columns))
        step = max(4096, (1 << 16) // (len(columns) or 1))  # rows that stay in the cache
        for start in range(0, len(self), step):
            for number, column in enumerate(columns):
                block[start : start + step, number] = column[start : start + step]
        return block

    def to_sparse(self, duplicates: str = "sum", *, threads: int | None = None) -> Sparse:
        """All features side by side, as `to_scipy` lays them.

        >>> sf.Spec({"a": sf.Identity(3), "b": sf.Numeric()}).transform([{"a": 1, "b": 0}]).to_sparse()
        Sparse(shape=(1, 4), nnz=2, values=float32)
        """
        return side_by_side(list(self.features.values()), duplicates, threads)

    def to_scipy(self, duplicates: str = "sum", *, threads: int | None = None) -> Any:
        """All features side by side in a `csr_matrix`. Every numeric cell is stored, zeros and NaN too.

        >>> spec = sf.Spec({"a": sf.Identity(3), "b": sf.Numeric()})
        >>> spec.transform([{"a": 1, "b": 7}]).to_scipy().toarray().tolist()
        [[0.0, 1.0, 0.0, 7.0]]
        """
        return self.to_sparse(duplicates, threads=threads).to_scipy(threads=threads)

    def to_padded(
        self, length: int | Mapping[str, int] | None = None, *, pad: int = 0, side: str = "right"
    ) -> dict[str, Array]:
        """Keras inputs: numbers as `[rows, 1]`, and for other features ids and `NAME_weights`.

        Those are `[rows, length]`, with weight 0 for padding. `length` is one number or one per name, by
        default the feature's `max_length`, or else its longest row.

        >>> batch = sf.Spec({"a": sf.Identity(9, max_length=2)}).transform({"a": [[5]]})
        >>> batch.to_padded()["a_weights"].tolist()
        [[1.0, 0.0]]
        """
        for name in length if isinstance(length, Mapping) else ():
            self[name]
        inputs = {}
        for name, x in self.features.items():
            if not isinstance(x, Sparse):
                inputs[name] = x.reshape(-1, 1)
                continue
            if f"{name}_weights" in self.features:
                raise ValueError(
                    f"the weights of {name!r} need the name '{name}_weights'; rename that feature"
                )
            size = length.get(name) if isinstance(length, Mapping) else length
            x = x if x.values is None or x.values.dtype.kind == "f" else x.astype(np.float32)
            size = self._layout.lengths[name] if size is None else size
            inputs[name], inputs[f"{name}_weights"] = x.to_padded(size, pad=pad, side=side)
        return inputs

    def to_arrow(self) -> pa.Table:
        """A table of the label, weight and group, the kept columns and the features, each under its name.

        Where a feature or an earlier column has the name, `_label`, `_weight`, `_qid` or `_kept` is added.

        >>> sf.Spec({"a": sf.Identity(9)}, label="y").transform([{"a": 5, "y": 1}]).to_arrow().to_pylist()
        [{'y': 1.0, 'a': [5]}]
        """
        columns: dict[str, Any] = {}
        others = [(self._layout.targets[k], _TARGETS[k], x) for k, x in self._targets().items()]
        for name, suffix, column in [*others, *((name, "kept", x) for name, x in self.kept.items())]:
            assert name is not None
            while name in columns or name in self.features:
                name = f"{name}_{suffix}"
            columns[name] = column
        return pa.Table.from_arrays(
            list(map(_as_arrow, (columns | self.features).values())), [*columns, *self.features]
        )

    def _targets(self) -> dict[str, Array]:
        return {name: x for name in _TARGETS if (x := getattr(self, name)) is not None}

    def _row_numbers(self, key: Any) -> Array:
        if isinstance(key, slice):
            return np.arange(*key.indices(len(self)))
        numbers = np.asarray(key)
        if numbers.dtype == bool and numbers.shape == (len(self),):
            return np.flatnonzero(numbers)
        if numbers.ndim != 1 or (numbers.dtype.kind not in "iu" and numbers.size):
            raise BadType(f"a Batch takes a feature's name, a slice, a mask or a list of rows, got {key!r}")
        if numbers.size and not -len(self) <= int(numbers.min()) <= int(numbers.max()) < len(self):
            raise IndexError(f"a row number is out of range for {len(self)} rows")
        return numbers.astype(INT64)


def _as_arrow(column: Any) -> pa.Array:
    if isinstance(column, np.ndarray):
        return arrow_numbers(np.ascontiguousarray(column))
    return column.to_arrow() if isinstance(column, Sparse) else column


def _check_alike(first: Batch, other: Batch) -> None:
    one, two = ([*batch.features, *batch._targets(), *batch.kept] for batch in (first, other))
    if one != two:
        parts = ", ".join(sorted(set(one) ^ set(two))) or "the same order"
        raise ValueError(f"only some of the rows have {parts}; all need the same columns and one spec")


def _share_of_cross(name: str, entries: int, share: float) -> float:
    """Refuses a cross that is over the limit, or large already and bound for several times the limit."""
    expected = entries / (share or 1)
    if entries > MAX_ENTRIES or (entries > MAX_ENTRIES / 16 and expected > 4 * MAX_ENTRIES):
        raise ValueError(
            f"the cross {name!r} is heading for {expected:,.0f} entries, and the limit of one batch is "
            f"{MAX_ENTRIES:,}; use scan, or give it or its inputs a max_length"
        )
    return share if expected <= MAX_ENTRIES else 0  # so that no room is set aside for that


def build(batches: Iterable[tuple[Batch, float]]) -> Batch:
    """As `Batch.concatenate`, in little more memory than the result, given the share done with each batch."""
    stream = iter(batches)
    first, share = next(stream)
    second = next(stream, None)
    if second is None:
        return first
    features: dict[str, Any] = {
        name: SparseBuilder() if isinstance(x, Sparse) else Pile() for name, x in first.features.items()
    }
    targets = {name: Pile() for name in first._targets()}
    kept: dict[str, list[pa.Array]] = {name: [] for name in first.kept}
    for batch, done in itertools.chain([(first, share), second], stream):
        _check_alike(first, batch)
        for name, builder in features.items():
            x = batch.features[name]
            is_cross = name in first._layout.crosses
            builder.add(x, _share_of_cross(name, builder.indices.size + x.nnz, done) if is_cross else done)
        for name, pile in targets.items():
            pile.add(getattr(batch, name), done)
        for name, parts in kept.items():
            parts.append(batch.kept[name])
    return Batch(
        first._layout,
        {name: builder.finish() for name, builder in features.items()},
        {name: joined(parts) for name, parts in kept.items()},
        **{name: pile.finish() for name, pile in targets.items()},
    )
