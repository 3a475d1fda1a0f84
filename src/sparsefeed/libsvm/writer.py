"""Writes LIBSVM text in every dialect that the reader knows."""

import codecs
import contextlib
import functools
import os
from collections.abc import Generator, Iterator

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.arrow.buffers import stored_text, validity
from sparsefeed.errors import BadType, quoted
from sparsefeed.formats import by_suffix
from sparsefeed.io.compression import split_extension
from sparsefeed.io.lines import check_encoding
from sparsefeed.io.locations import public_url
from sparsefeed.io.output import open_output
from sparsefeed.io.progress import Progress, reporting
from sparsefeed.kernels.numbers.printf import spell_printf
from sparsefeed.kernels.numbers.spelling import spell
from sparsefeed.kernels.text.line_builder import Lines
from sparsefeed.libsvm import writable
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.libsvm.dialects import ENTRIES, is_text
from sparsefeed.libsvm.writable import Given, refuse
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.row_blocks import block_end
from sparsefeed.runtime.threads import in_order, thread_count
from sparsefeed.sparse.container import Sparse

_BLOCK_ENTRIES = 1 << 17
_BLOCK_ROWS = 1 << 16
_USE_PAIRS = "; use " + option("entries", "pair")


def write_libsvm(
    target: object,
    features: Given,
    labels: Given = None,
    *,
    qid: Given = None,
    weights: Given = None,
    fields: Given = None,
    comments: Given = None,
    index_base: int = 0,
    entries: str | None = None,
    duplicates: str = "sum",
    header: bool = False,
    encoding: str = "utf-8",
    threads: int | None = None,
    progress: Progress = False,
) -> None:
    """Write a `Sparse`, SciPy or NumPy matrix as LIBSVM text, in the fewest digits that read back exactly.

    `target` is a path, an fsspec URL, a pipe or a binary file object. Its extension chooses the compression,
    and a file appears whole or not at all.

    `labels` are numbers, text, or several ids a row (lists, a `Sparse`, or a matrix of 0 and 1). `qid`,
    `weights` and `comments` have one item a row, and libffm's `fields` one an entry. `entries="index"` leaves
    out the values, which must be 1. Indices are sorted, and repeated ones merged by `duplicates`: `"sum"`,
    `"first"`, `"last"` or `"error"`; `"keep"` writes entries as stored. `header=True` starts a multi-label
    file with `rows features labels`. `progress` is `True` for a bar, or a function of rows `(done, total)`.

    >>> sf.write_libsvm("out.svm", [[0.1, 0, 3], [0, 1e-7, 0]], [1, -1], qid=[7, 7])
    >>> print(open("out.svm").read(), end="")
    1 qid:7 0:0.1 2:3
    -1 qid:7 1:1e-7
    """
    if hasattr(target, "shape"):
        raise BadType("the target comes first: write_libsvm(target, features, labels)")
    if isinstance(target, str | os.PathLike) and _names_other_format(os.fsdecode(target)):
        remedy = "use .svm, perhaps with .gz, .bz2, .xz or .zst"
        raise ValueError(f"{public_url(os.fsdecode(target))} names a format other than text; {remedy}")
    check_encoding(encoding)
    blocks = format_libsvm(
        features,
        labels,
        qid=qid,
        weights=weights,
        fields=fields,
        comments=comments,
        index_base=index_base,
        entries=entries,
        duplicates=duplicates,
        header=header,
        threads=threads,
        progress=progress,
    )
    with contextlib.closing(blocks), open_output(target) as output:
        output.writelines(_encoded(blocks, encoding))


def _names_other_format(name: str) -> bool:
    """The suffix of a table of text, such as `.csv`, is taken for the user's own choice of name."""
    format = by_suffix(split_extension(public_url(name))[0])
    return format is not None and not is_text(format) and bool(format.libsvm or not format.reader)


def format_libsvm(
    features: Given,
    labels: Given = None,
    *,
    qid: Given = None,
    weights: Given = None,
    fields: Given = None,
    comments: Given = None,
    index_base: int = 0,
    entries: str | None = None,
    duplicates: str = "sum",
    header: bool = False,
    printf: bool = False,
    threads: int | None = None,
    progress: Progress = False,
) -> Generator[memoryview, None, None]:
    """One batch as blocks of whole lines in UTF-8. All is checked at the call, before the first block.

    The options are those of `write_libsvm`.
    `printf` writes as scikit-learn does: finite floats as `%.16g`, and a blank even before no entries.
    """
    check_choice("duplicates", duplicates, ("sum", "first", "last", "error", "keep"))
    entries = check_choice("entries", entries or ("pair" if fields is None else "ffm"), ENTRIES)
    if (entries == "ffm") != (fields is not None):
        raise ValueError(option("entries", "ffm") + " needs fields, and no other entries can hold them")
    index_base = check_integer("index_base", index_base, 0, 1)
    bare = entries == "index"
    x = writable.as_matrix("features", features, threads)
    x, fields = writable.as_entries(x, fields, duplicates, threads)
    data = LibsvmData(x, fields=fields)
    data.labels = None if labels is None else writable.as_labels(labels, len(x), threads)
    data.weights = None if weights is None else writable.as_numbers("weights", weights, len(x))
    data.qid = None if qid is None else writable.as_integers("qid", qid, len(x))
    data.comments = None if comments is None else writable.as_comments(comments, len(x))
    _check_together(data, bare)
    if header and (bare or not isinstance(data.labels, Sparse)):
        raise ValueError("a header is for multi-label files with values; pass a list of label ids a row")
    threads = thread_count(threads)

    def blocks() -> Generator[memoryview, None, None]:
        slices = list(_block_rows(x))
        texts = in_order(functools.partial(_format, data, index_base, bare, printf), slices, threads)
        with contextlib.closing(texts), reporting(progress, "writing") as report:
            if header:
                yield memoryview(b"%d %d %d\n" % (*x.shape, data.labels.shape[1]))
            for rows, text in zip(slices, texts, strict=True):
                yield text
                report(rows.stop, len(x))

    return blocks()


def _check_together(data: LibsvmData, bare: bool) -> None:
    """Refuse what the parts cannot say together."""
    x = data.features
    several = isinstance(data.labels, Sparse)
    if data.weights is not None and not isinstance(data.labels, np.ndarray):
        raise ValueError("weights are written as label:weight, so they need one number a row as labels")
    if bare and x.values is not None:
        reason = " can only say 1, even once duplicates are summed"
        refuse(x.values != 1, option("entries", "index") + reason + _USE_PAIRS, x.offsets, x.values)
    unlabelled = np.diff(data.labels.offsets) == 0 if several else np.array(data.labels is None)
    if data.qid is None and unlabelled.any():
        reason = (
            "a row with no label and no entry would be a blank line, which readers skip; "
            "give the rows labels (zeros will do), or write .npz or Parquet"
        )
        refuse(unlabelled & (np.diff(x.offsets) == 0), reason)
    if bare and several:
        refuse(unlabelled, "without a label, a bare index would read as one" + _USE_PAIRS)


def _block_rows(x: Sparse) -> Iterator[slice]:
    start = 0
    while start < len(x):
        stop = min(block_end(x.offsets, start, _BLOCK_ENTRIES), start + _BLOCK_ROWS)
        yield slice(start, stop)
        start = stop


def _format(data: LibsvmData, index_base: int, bare: bool, printf: bool, rows: slice) -> memoryview:
    lines = Lines(rows.stop - rows.start)
    spell_floats = spell_printf if printf else spell
    if isinstance(data.labels, Sparse):
        offsets, entries = _entries(data.labels, rows)
        lines.add_entries(b"", b",", offsets, spell(data.labels.indices[entries]))
    elif isinstance(data.labels, np.ndarray):
        lines.add_numbers(b"", spell_floats(data.labels[rows]))
    elif data.labels is not None:
        _add_texts(lines, b"", data.labels[rows])
    if data.weights is not None:
        lines.add_numbers(b":", spell(data.weights[rows]))
    blank = b"" if data.labels is None else b" "
    if data.qid is not None:
        lines.add_numbers(blank + b"qid:", spell(data.qid[rows]))
        blank = b" "

    offsets, entries = _entries(data.features, rows)
    indices = spell(data.features.indices[entries], index_base)
    fields = None if data.fields is None else spell(data.fields[entries])
    values = None if data.features.values is None else data.features.values[entries]
    if values is None or bare or ((values[:8] == 1).all() and (values == 1).all()):  # most fail early
        lines.add_entries(blank, b" ", offsets, indices, None, fields, ones=not bare)
    else:
        lines.add_entries(blank, b" ", offsets, indices, spell_floats(values), fields)
    empty = offsets[1:] == offsets[:-1]
    if printf and empty.any():
        lines.add_texts(blank, empty.view(np.uint8), np.zeros_like(offsets), np.empty(0, np.uint8))

    if data.comments is not None:
        _add_texts(lines, b" # ", data.comments[rows])
    return lines.finished()


def _entries(x: Sparse, rows: slice) -> tuple[Array, slice]:
    """The offsets of some rows, from 0, and where their entries are."""
    offsets = x.offsets[rows.start : rows.stop + 1].astype(np.int64)
    return offsets - offsets[0], slice(offsets[0], offsets[-1])


def _add_texts(lines: Lines, prefix: bytes, texts: pa.ChunkedArray) -> None:
    array = pa.concat_arrays(texts.chunks)
    lines.add_texts(prefix, validity(array).view(np.uint8), *stored_text(array))


def _encoded(blocks: Iterator[memoryview], encoding: str) -> Iterator[bytes | memoryview]:
    """Blocks of UTF-8 in another encoding."""
    if codecs.lookup(encoding).name == "utf-8":
        yield from blocks
        return
    try:
        yield from codecs.iterencode((str(block, "utf-8") for block in blocks), encoding)
    except UnicodeEncodeError as error:
        character = quoted(error.object[error.start : error.end])
        raise ValueError(f'encoding={encoding!r} cannot write {character}; use "utf-8"') from None
