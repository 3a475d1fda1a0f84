"""Reads LIBSVM files and their dialects, whole or in batches."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from typing import Any, TypedDict, Unpack

from numpy.typing import DTypeLike

from sparsefeed.arguments import check_choice, check_integer, parsed_type
from sparsefeed.errors import BadType, Skipped
from sparsefeed.io.batching import GoodRows, in_batches
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.progress import Progress
from sparsefeed.io.sources import find_sources
from sparsefeed.libsvm.data import LibsvmData, join
from sparsefeed.libsvm.dialects import ENTRIES, LABELS
from sparsefeed.libsvm.parse import Dialect
from sparsefeed.libsvm.parsed_blocks import ParsedBlock, read_blocks
from sparsefeed.runtime.threads import thread_count


class Options(TypedDict, total=False):
    """The options of `read_libsvm`."""

    index_base: int
    dtype: DTypeLike
    label_dtype: DTypeLike
    labels: str
    num_labels: int | None
    entries: str
    qid: bool
    comments: bool
    on_error: str
    encoding: str
    threads: int | None
    progress: Progress


def read_libsvm(source: Any, num_features: int | None = None, **options: Unpack[Options]) -> LibsvmData:
    """Read LIBSVM text from a path, glob, folder, URL, pipe or binary file object, or a list of them.

    | Option | Meaning |
    |---|---|
    | `num_features=None` | The width; by default the largest index plus one |
    | `index_base=0` | With 1, indices shift down. It is never guessed |
    | `dtype="float32"`, `label_dtype="float64"` | Or `"int32"`, `"int64"` |
    | `labels="number"` | Or `"multi"` (with `num_labels=`), `"weighted"`, `"text"`, `"none"` |
    | `entries="pair"` | Or `"index"` for bare indices, `"ffm"` for `field:index:value` |
    | `qid=True`, `comments=False` | Whether to keep query ids and the text after `#` |
    | `on_error="raise"` | `"skip"` leaves bad lines out, and counts them in `.skipped` |
    | `encoding="utf-8"`, `threads=None` | |
    | `progress=False` | `True` for a bar on a terminal, or a function of bytes `(done, total)` |

    >>> _ = open("train.svm", "w").write("1 0:0.5 7:1\\n-1 2:3\\n")
    >>> data = sf.read_libsvm("train.svm")
    >>> data.features.shape, data.labels.tolist()
    ((2, 8), [1.0, -1.0])
    """
    skipped = Skipped()

    def rows(pieces: Iterator[ParsedBlock]) -> Iterator[tuple[LibsvmData, float]]:
        for piece in pieces:
            if len(piece.skipped_at):
                skipped.add(len(piece.skipped_at), piece.errors())
            yield piece.data, piece.share

    with contextlib.closing(open_libsvm(source, num_features, **options)) as pieces:
        data = join(rows(pieces))
    data.skipped = skipped
    return data


def scan_libsvm(
    source: Any, num_features: int, batch_size: int = 65536, **options: Unpack[Options]
) -> Generator[LibsvmData, None, None]:
    """Read as `read_libsvm` does, in batches, with memory that stays flat however large the input is.

    Every batch but the last has `batch_size` rows. With qids, a batch runs on to the end of its last
    query. Each batch's `.skipped` tells of its own stretch of the input.

    >>> _ = open("train.svm", "w").write("1 0:0.5\\n-1 2:3\\n1 1:2\\n")
    >>> [len(batch) for batch in sf.scan_libsvm("train.svm", num_features=4, batch_size=2)]
    [2, 1]
    """
    if num_features is None:
        raise BadType("scan_libsvm needs num_features, so that all batches are equally wide")
    pieces = open_libsvm(source, num_features, **options)
    needs_header = options.get("labels") == "multi" and options.get("num_labels") is None
    return _batches(pieces, check_integer("batch_size", batch_size), needs_header)


def open_libsvm(
    source: Any,
    num_features: int | None = None,
    *,
    index_base: int = 0,
    dtype: DTypeLike = "float32",
    label_dtype: DTypeLike = "float64",
    labels: str = "number",
    num_labels: int | None = None,
    entries: str = "pair",
    qid: bool = True,
    comments: bool = False,
    on_error: str = "raise",
    encoding: str = "utf-8",
    threads: int | None = None,
    progress: Progress = False,
    **unknown: Any,
) -> Generator[ParsedBlock, None, None]:
    """Check the options and find the files now; the pieces are read as they are asked for."""
    for name in unknown:
        raise BadType(
            f"there is no option {name}; they are num_features, {', '.join(Options.__annotations__)}"
        )
    dialect = Dialect(
        num_features=None if num_features is None else check_integer("num_features", num_features),
        dtype=parsed_type("dtype", dtype),
        label_dtype=parsed_type("label_dtype", label_dtype),
        index_base=check_integer("index_base", index_base, 0, 1),
        labels=check_choice("labels", labels, LABELS),
        num_labels=None if num_labels is None else check_integer("num_labels", num_labels),
        entries=check_choice("entries", entries, ENTRIES),
        qid=check_choice("qid", qid, (True, False)),
        comments=check_choice("comments", comments, (True, False)),
    )
    if num_labels is not None and labels != "multi":
        raise ValueError('num_labels applies only with labels="multi"')
    policy = _raising if check_choice("on_error", on_error, ("raise", "skip")) == "raise" else _skipping
    return policy(
        read_blocks(find_sources(source), dialect, check_encoding(encoding), thread_count(threads), progress)
    )


def _raising(pieces: Generator[ParsedBlock, None, None]) -> Generator[ParsedBlock, None, None]:
    """The rows before the first bad line still come, so that batches do not depend on where blocks end."""
    with contextlib.closing(pieces):
        for piece in pieces:
            error = next(piece.errors(), None)
            if error:
                piece.data, piece.skipped_at = piece.data[: piece.skipped_at[0]], piece.skipped_at[:0]
            yield piece
            if error:
                raise error


def _skipping(pieces: Generator[ParsedBlock, None, None]) -> Generator[ParsedBlock, None, None]:
    first, rows = None, 0
    with contextlib.closing(pieces):
        for piece in pieces:
            first, rows = first or next(piece.errors(), None), rows + len(piece.data)
            yield piece
    if first and not rows:
        first.reason += " (and no other line is good)"
        raise first


def _batches(
    blocks: Generator[ParsedBlock, None, None], size: int, needs_header: bool
) -> Generator[LibsvmData, None, None]:
    label_widths = set()

    def good_rows(block: ParsedBlock) -> GoodRows[LibsvmData]:
        if needs_header and len(block.data):
            label_widths.add(block.parsed.dialect.num_labels)
            if None in label_widths or len(label_widths) > 1:
                raise ValueError("scan_libsvm needs num_labels, unless a header in each file gives the same")
        return GoodRows(block.data, block.skipped_at, block.errors)

    with contextlib.closing(blocks):
        yield from in_batches(map(good_rows, blocks), size, _joined)


def _joined(blocks: list[LibsvmData]) -> LibsvmData:
    done = list(itertools.accumulate(map(len, blocks)))
    return join((block, rows / done[-1]) for block, rows in zip(blocks, done, strict=True))
