"""Reads LIBSVM files and their dialects, whole or in batches."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from typing import TypedDict, Unpack

from numpy.typing import DTypeLike

from sparsefeed.arguments import check_choice, check_integer, parsed_type
from sparsefeed.errors import BadType, Skipped
from sparsefeed.io.batching import GoodRows, in_batches, in_turns
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.progress import Progress
from sparsefeed.io.split_lines import can_skip_to_lines
from sparsefeed.io.splits import WHOLE, Portion, Split, deal, find_splits, shard_portion, shared
from sparsefeed.libsvm.data import LibsvmData, join
from sparsefeed.libsvm.dialects import ENTRIES, LABELS
from sparsefeed.libsvm.parse import Dialect
from sparsefeed.libsvm.parsed_blocks import Blocks, ParsedBlock, read_blocks
from sparsefeed.libsvm.shards import starts_with_qid, whole_queries
from sparsefeed.remedies import option
from sparsefeed.runtime.threads import thread_count

Batches = Generator[LibsvmData, None, None]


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


def read_libsvm(source: object, num_features: int | None = None, **options: Unpack[Options]) -> LibsvmData:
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

    def rows(blocks: Blocks) -> Iterator[tuple[LibsvmData, float]]:
        for block in blocks:
            if len(block.skipped_at):
                skipped.add(len(block.skipped_at), block.errors())
            yield block.data, block.share

    with contextlib.closing(Reader(num_features, **options).blocks(find_splits(source))) as blocks:
        data = join(rows(blocks))
    data.skipped = skipped
    return data


def scan_libsvm(
    source: object,
    num_features: int,
    batch_size: int = 65536,
    *,
    shard: tuple[int, int] = (0, 1),
    **options: Unpack[Options],
) -> Generator[LibsvmData, None, None]:
    """Read as `read_libsvm` does, in batches, with memory that stays flat however large the input is.

    Every batch but the last has `batch_size` rows. With qids, a batch runs on to the end of its last
    query. Each batch's `.skipped` tells of its own lines. `shard=(i, n)` gives reader `i` of `n` its own
    rows, with every query whole.

    >>> _ = open("train.svm", "w").write("1 0:0.5\\n-1 2:3\\n1 1:2\\n")
    >>> [len(batch) for batch in sf.scan_libsvm("train.svm", num_features=4, batch_size=2)]
    [2, 1]
    """
    if num_features is None:
        raise BadType("scan_libsvm needs num_features, so that all batches are equally wide")
    reader = Reader(num_features, **options)
    size = check_integer("batch_size", batch_size)
    portion = shard_portion(shard)
    splits = find_splits(source)
    own = reader.own_splits(splits, portion)
    batches = _batches(reader.blocks(own or shared(splits)), size, reader.dialect)
    return batches if own else in_turns(batches, *shard)


class Reader:
    """The options of `read_libsvm`, checked."""

    def __init__(self, num_features: int | None = None, **options: Unpack[Options]) -> None:
        for name in options:
            if name not in Options.__annotations__:
                known = ", ".join(Options.__annotations__)
                raise BadType(f"there is no option {name}; they are num_features, {known}")
        num_labels = options.get("num_labels")
        self.dialect = Dialect(
            num_features=None if num_features is None else check_integer("num_features", num_features),
            dtype=parsed_type("dtype", options.get("dtype", "float32")),
            label_dtype=parsed_type("label_dtype", options.get("label_dtype", "float64")),
            index_base=check_integer("index_base", options.get("index_base", 0), 0, 1),
            labels=check_choice("labels", options.get("labels", "number"), LABELS),
            num_labels=None if num_labels is None else check_integer("num_labels", num_labels),
            entries=check_choice("entries", options.get("entries", "pair"), ENTRIES),
            qid=check_choice("qid", options.get("qid", True), (True, False)),
            comments=check_choice("comments", options.get("comments", False), (True, False)),
        )
        if num_labels is not None and self.dialect.labels != "multi":
            raise ValueError(option("num_labels") + " applies only with " + option("labels", "multi"))
        self.on_error = check_choice("on_error", options.get("on_error", "raise"), ("raise", "skip"))
        self.encoding = check_encoding(options.get("encoding", "utf-8"))
        self.threads = thread_count(options.get("threads"))
        self.progress = options.get("progress", False)

    def own_splits(self, splits: list[Split], portion: Portion) -> list[Split] | None:
        """`None` if there are queries, and no way to go straight to the end of one."""
        if portion == WHOLE:
            return splits
        splits = shared(splits)
        if not starts_with_qid(splits[0].all_files, self.dialect, self.encoding):
            return deal(splits, portion)
        if not all(can_skip_to_lines(split.file, self.encoding) for split in splits):
            return None
        return whole_queries(splits, portion, self.dialect) or [splits[-1].narrowed(Portion(1, 1))]

    def blocks(self, splits: list[Split]) -> Blocks:
        blocks = read_blocks(splits, self.dialect, self.encoding, self.threads, self.progress)
        if self.on_error == "raise":
            return _raising(blocks)
        return blocks if splits[0].all_files else _needing_a_row(blocks)  # others may have the good rows


def _raising(blocks: Blocks) -> Blocks:
    """The rows before the first bad line still come, so that batches do not depend on where blocks end."""
    with contextlib.closing(blocks):
        for block in blocks:
            error = next(block.errors(), None)
            if error:
                block.data = block.data[: block.skipped_at[0]]
                block.skipped_at = block.skipped_at[:0]
            yield block
            if error:
                raise error


def _needing_a_row(blocks: Blocks) -> Blocks:
    first = None
    rows = 0
    with contextlib.closing(blocks):
        for block in blocks:
            first = first or next(block.errors(), None)
            rows += len(block.data)
            yield block
    if first and not rows:
        first.reason += " (and no other line is good)"
        raise first


def _batches(blocks: Blocks, size: int, dialect: Dialect) -> Batches:
    needs_header = dialect.labels == "multi" and dialect.num_labels is None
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
