"""What the reader of every form gives, and the writer of every form takes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparsefeed.errors import ParseError, quoted
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.runtime.compile import Array
from sparsefeed.sparse.container import Sparse

PARTS = ("labels", "weights", "qid", "fields", "comments")  # those beside the features


@dataclass
class FileRows:
    """Consecutive rows. Batches may differ in width, and one without rows may lack parts."""

    data: LibsvmData
    first_row: int = 0
    comment_lines: list[tuple[int, str]] = field(default_factory=list)  # each after so many of these rows
    skipped: int = 0
    unknown: tuple[str, ...] = ()  # what else the file holds
    text: Any = None  # the `original.Original`, if the rows come from text

    def parts(self) -> dict[str, Any]:
        return {name: part for name in PARTS if (part := getattr(self.data, name)) is not None}

    def locate(self, error: ParseError) -> ParseError:
        """`error`, whose row is counted within these rows, with its place in the input."""
        if error.row is not None:
            if self.text:
                error.source, error.line = self.text.locate(self.text.line_numbers[error.row])
            error.row += self.first_row
        return error


@dataclass
class Totals:
    """What is known only once all rows have passed."""

    rows: int = 0
    entries: int = 0
    num_features: int = 0
    num_labels: int = 0
    skipped: int = 0

    def add(self, rows: FileRows) -> None:
        features, labels = rows.data.features, rows.data.labels
        self.rows += len(features)
        self.entries += features.nnz
        self.skipped += rows.skipped
        self.num_features = max(self.num_features, features.shape[1])
        if isinstance(labels, Sparse):
            self.num_labels = max(self.num_labels, labels.shape[1])


def lines_among(comment_lines: Iterable[Any], start: int, stop: int | None) -> list[tuple[int, str]]:
    """Those of a file's comment lines that stand before the rows `start:stop`, counted from `start`."""
    return [
        (row - start, line) for row, line in comment_lines if start <= row and (stop is None or row < stop)
    ]


def check_comment_lines(comment_lines: Any) -> list[tuple[int, str]]:
    """A stored list of them, which must not add data once it is written as text."""
    for row, line in comment_lines:
        if type(row) is not int or row < 0 or not line.startswith("#") or "\n" in line or "\r" in line:
            raise ValueError(f"{quoted(line)} is no comment line")
    return sorted(map(tuple, comment_lines), key=lambda pair: pair[0])


def id_lists(offsets: Array, ids: Array, values: Array | None, width: int | None) -> Sparse:
    """Stored lists as a checked `Sparse`. Without a width it is just wide enough."""
    width = int(np.max(ids, initial=-1)) + 1 if width is None else width
    return Sparse(offsets, ids, values, (len(offsets) - 1, width))
