"""A column of LIBSVM lines."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from sparsefeed.arguments import check_integer, parsed_type
from sparsefeed.columns.cells.blocks import map_blocks
from sparsefeed.columns.cells.containers import flat_cells, nested_lists_as_axes
from sparsefeed.columns.cells.text import Block, cell_spans
from sparsefeed.errors import ParseError
from sparsefeed.kernels.formats.libsvm_parser import HAS_COMMENT
from sparsefeed.kernels.text.tokenizer import delimiters, split
from sparsefeed.libsvm.hints import SEVERAL_LINES
from sparsefeed.libsvm.parse import Dialect, ParsedLines
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.pile import Pile
from sparsefeed.sparse.builder import build
from sparsefeed.sparse.container import Sparse

_LINE_ENDS = delimiters(b"\n", b"\r")


def decode_libsvm(
    lines: object,
    num_features: int,
    *,
    dtype: DTypeLike = "float32",
    label_dtype: DTypeLike = "int64",
    threads: int | None = None,
) -> tuple[Sparse, Array]:
    """Features and labels from LIBSVM lines of any rank. Labels have the shape of `lines`.

    Indices are used as written. Comments and `qid:` are passed over, and a blank line is an error.

    >>> features, labels = sf.decode_libsvm(["1 0:0.5 7:1", "-1 2:3"], num_features=8)
    >>> features.indices.tolist(), labels.tolist()
    ([0, 7, 2], [1, -1])
    """
    width = check_integer("num_features", num_features)
    dialect = Dialect(width, parsed_type("dtype", dtype), parsed_type("label_dtype", label_dtype))
    single = isinstance(lines, str | bytes)
    cells, shape = flat_cells(np.array(lines, dtype=object) if single else nested_lists_as_axes(lines))
    labels = Pile()

    def features() -> Iterator[tuple[Sparse, float]]:
        for (block, its_labels), share in map_blocks(lambda block: _decode(block, dialect), cells, threads):
            labels.add(its_labels, share)
            yield block, share

    return build(features(), shape), labels.finish().reshape(shape)


def _decode(block: Block, dialect: Dialect) -> tuple[Sparse, Array]:
    lines = cell_spans(block, "decode_libsvm")
    parsed = ParsedLines(lines, dialect)
    numbers = parsed.parts.numbers
    commented = parsed.rows_with(HAS_COMMENT).nonzero()[0]
    if len(commented):  # a comment must not swallow a further line
        comments = parsed.parts.comments.take(commented)
        offsets, _ = split(comments._replace(starts=comments.starts - 1).trimmed(), _LINE_ENDS)
        several = commented[np.diff(offsets) > 1]
        parsed.faults.add(several, parsed.parts.comments, None, lambda _: SEVERAL_LINES)
    if len(numbers) < lines.size:
        blank = int(np.count_nonzero(numbers == np.arange(len(numbers))))
        if not parsed.faults or blank <= parsed.faults.rows()[0]:
            reason = "the line is missing or blank, so it has no label; filter such lines out first"
            raise ParseError(reason, row=blank, token=lines.text_at(blank))
    parsed.faults.raise_first()
    return parsed.features, np.asarray(parsed.labels)
