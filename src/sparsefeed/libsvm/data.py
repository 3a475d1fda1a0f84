"""What a LIBSVM file holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import stored_text, validity
from sparsefeed.arrow.building import arrow_texts
from sparsefeed.errors import BadType, Skipped
from sparsefeed.io.batching import group_sizes
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.pile import Pile
from sparsefeed.sparse.builder import SparseBuilder
from sparsefeed.sparse.container import Sparse

_PARTS = ("features", "labels", "qid", "weights", "fields", "comments")


@dataclass(eq=False, repr=False)
class LibsvmData:
    """Rows of a LIBSVM file. Parts that the file does not have are `None`.

    `labels` is an array of numbers, an Arrow array of text or a `Sparse` of label ids. `fields` has one
    item per entry and the others one per row; `comments` is Arrow text, null where a row has none.

    >>> import io
    >>> data = sf.read_libsvm(io.BytesIO(b"2 qid:7 0:1\\n0 qid:7 1:3\\n1 qid:9 1:2\\n"))
    >>> data.group_sizes().tolist(), data[1:].labels.tolist()
    ([2, 1], [0.0, 1.0])
    """

    features: Sparse
    labels: Any = None
    qid: Array | None = None
    weights: Array | None = None
    fields: Array | None = None
    comments: pa.Array | None = None
    skipped: Skipped = field(default_factory=Skipped)

    def __len__(self) -> int:
        return self.features.shape[0]

    def __repr__(self) -> str:
        parts = "".join(f", {name}" for name in self._parts() if name != "features")
        skipped = f", {self.skipped.count} skipped" if self.skipped else ""
        return f"<LibsvmData: {self.features.shape} with {self.features.nnz} entries{parts}{skipped}>"

    def __iter__(self) -> Iterator[object]:
        raise BadType("LibsvmData does not unpack; take X, y = data.features.to_scipy(), data.labels")

    def __getitem__(self, rows: slice) -> "LibsvmData":
        """Consecutive rows, which share this one's memory."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise BadType(f"LibsvmData takes a slice of rows, as in data[10:20], got {rows!r}")
        parts = {name: part[rows] for name, part in self._parts().items()}
        if self.fields is not None:
            first = self.features.offsets[range(len(self))[rows].start]
            parts["fields"] = self.fields[first : first + parts["features"].nnz]
        return LibsvmData(**parts)

    def group_sizes(self) -> Array:
        """The number of rows in each query, as ranking libraries want them."""
        if self.qid is None:
            raise ValueError("the data has no qids; they stand after the label, as in '1 qid:7 3:0.5'")
        return group_sizes(self.qid)

    def _parts(self) -> dict[str, Any]:
        return {name: part for name in _PARTS if (part := getattr(self, name)) is not None}


def join(blocks: Iterable[tuple[LibsvmData, float]]) -> LibsvmData:
    """The rows of one or more blocks, each given with the share of the whole that has come with it."""
    builders: dict[str, Any] = {}
    for block, share in blocks:
        for name, part in block._parts().items():
            if name not in builders:
                builders[name] = _BUILDERS.get(type(part), _TextBuilder)()
            builders[name].add(part, share)
    return LibsvmData(**{name: builder.finish() for name, builder in builders.items()})


class _TextBuilder:
    def __init__(self) -> None:
        self.offsets = Pile()
        self.bytes = Pile()
        self.valid = Pile()

    def add(self, texts: pa.Array, share: float) -> None:
        offsets, data = stored_text(texts)
        self.offsets.add(offsets[1:] if self.offsets.size else offsets, share, self.bytes.size)
        self.bytes.add(data, share)
        self.valid.add(validity(texts), share)

    def finish(self) -> pa.Array:
        return arrow_texts(self.offsets.finish(), self.bytes.finish(), self.valid.finish())


_BUILDERS: dict[type, type] = {Sparse: SparseBuilder, np.ndarray: Pile}
