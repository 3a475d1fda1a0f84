"""What the reader of every form gives, and the writer of every form takes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparsefeed.errors import ParseError
from sparsefeed.libsvm.convert.original_text import Original
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.runtime.compile import Array
from sparsefeed.sparse.container import Sparse

PARTS = ("labels", "weights", "qid", "fields", "comments")  # those beside the features

Part = Any  # a NumPy array of numbers, an Arrow array of text, or a `Sparse` of ids
CommentLines = list[tuple[int, str]]  # each after so many rows


@dataclass
class FileRows:
    """Consecutive rows. Batches may differ in width, and one without rows may lack parts."""

    data: LibsvmData
    first_row: int = 0
    comment_lines: CommentLines = field(default_factory=list)
    skipped: int = 0
    unknown: tuple[str, ...] = ()  # what else the file holds
    text: Original | None = None

    def parts(self) -> dict[str, Part]:
        return {name: getattr(self.data, name) for name in PARTS if getattr(self.data, name) is not None}

    def locate(self, error: ParseError) -> ParseError:
        """`error`, whose row is counted within these rows, with its place in the input."""
        if error.row is not None:
            if self.text:
                error.source, error.line = self.text.block.locate(self.text.line_numbers[error.row])
            error.row += self.first_row
        return error


class Stored(NamedTuple):
    """An open file of a form that is not text."""

    rows: int
    comment_lines: object  # as JSON gave them
    unknown: tuple[str, ...]
    batches: Iterator[LibsvmData]  # at least one


@dataclass
class Totals:
    """What is known only once all rows have passed."""

    rows: int = 0
    entries: int = 0
    num_features: int = 0
    num_labels: int = 0
    skipped: int = 0

    def add(self, rows: FileRows) -> FileRows:
        data = rows.data
        self.rows += len(data)
        self.entries += data.features.nnz
        self.skipped += rows.skipped
        self.num_features = max(self.num_features, data.features.shape[1])
        if isinstance(data.labels, Sparse):
            self.num_labels = max(self.num_labels, data.labels.shape[1])
        return rows


def id_lists(offsets: Array, ids: Array, values: Array | None, width: int | None) -> Sparse:
    """Stored lists as a checked `Sparse`. Without a width it is just wide enough."""
    width = int(np.max(ids, initial=-1)) + 1 if width is None else width
    return Sparse(offsets, ids, values, (len(offsets) - 1, width))
