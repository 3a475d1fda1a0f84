"""scikit-learn's svmlight loaders, on our reader."""

import contextlib
import io
import itertools
import os
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
import sklearn
from numpy.typing import DTypeLike

from sparsefeed.arguments import check_choice, check_integer
from sparsefeed.errors import INT64_MAX, BadType, ParseError
from sparsefeed.io.locations import File, bytes_left, check_binary, file_name, public_url
from sparsefeed.io.sources import find_sources
from sparsefeed.io.splits import find_splits
from sparsefeed.libsvm.data import LibsvmData, join
from sparsefeed.libsvm.parse import Dialect
from sparsefeed.libsvm.parsed_blocks import read_blocks
from sparsefeed.remedies import Remedy, spelled
from sparsefeed.runtime.memory import FLOAT64
from sparsefeed.sparse.checks import fitted
from sparsefeed.sparse.container import assemble

_THEIR_OPTIONS: dict[tuple[str, object], str] = {
    ("labels", "multi"): "multilabel=True",
    ("index_base", 1): "zero_based=False",
    ("index_base", 0): "zero_based=True",
    ("qid", False): "query_id=False",
}
_OUR_OPTIONS = ("labels", "entries", "encoding")


def load_svmlight_file(
    f: File,
    *,
    n_features: int | None = None,
    dtype: DTypeLike = np.float64,
    multilabel: bool = False,
    zero_based: bool | str = "auto",
    query_id: bool = False,
    offset: int = 0,
    length: int = -1,
) -> tuple[Any, ...]:
    """As in `sklearn.datasets`: `(X, y)`, and with `query_id` the qids too. Errors name the line.

    >>> X, y = load_svmlight_file(io.BytesIO(b"1 1:0.5 3:2\\n-1 2:1\\n"))
    >>> X.toarray().tolist(), y.tolist()
    ([[0.5, 0.0, 2.0], [0.0, 1.0, 0.0]], [1.0, -1.0])
    """
    return tuple(
        load_svmlight_files(
            [f],
            n_features=n_features,
            dtype=dtype,
            multilabel=multilabel,
            zero_based=zero_based,
            query_id=query_id,
            offset=offset,
            length=length,
        )
    )


def load_svmlight_files(
    files: File | Iterable[File],
    *,
    n_features: int | None = None,
    dtype: DTypeLike = np.float64,
    multilabel: bool = False,
    zero_based: bool | str = "auto",
    query_id: bool = False,
    offset: int = 0,
    length: int = -1,
) -> list[Any]:
    """As in `sklearn.datasets`: `[X1, y1, X2, y2, ...]`, all with the same width and index base.

    >>> train, _, test, _ = load_svmlight_files([io.BytesIO(b"1 0:1"), io.BytesIO(b"1 4:1")])
    >>> train.shape, test.shape
    ((1, 5), (1, 5))
    """
    n_features = None if n_features is None else check_integer("n_features", n_features)
    offset = check_integer("offset", offset, 0)
    length = check_integer("length", length, -INT64_MAX)
    guess = check_choice("zero_based", zero_based, (True, False, "auto")) == "auto"
    if offset or length > 0:
        guess = False  # the windows of a file might each suggest another base
        if n_features is None:
            raise ValueError("n_features is required with offset or length, so that all are equally wide")
    dialect = Dialect(
        num_features=None,
        dtype=FLOAT64,
        label_dtype=FLOAT64,
        index_base=0 if zero_based else 1,
        labels="numbers" if check_choice("multilabel", multilabel, (True, False)) else "number",
        qid=check_choice("query_id", query_id, (True, False)),
        ordered=True,
    )
    loaded = []
    for file in [files] if _is_file(files) else files:
        with _opened(file, offset, length) as source:
            loaded.append(join(_blocks(source, dialect, np.dtype(dtype))))
    if not loaded:
        raise ValueError("files is empty; name at least one")

    shift = int(guess and all(data.features.nnz and data.features.indices.min() > 0 for data in loaded))
    width = max(1, *(data.features.shape[1] - shift for data in loaded))
    if n_features is not None and n_features < width:
        raise ValueError(f"n_features was set to {n_features}, but the data has {width} features; raise it")
    results = []
    for data in loaded:
        results += [_matrix(data, shift, n_features or width), _tuples(data) if multilabel else data.labels]
        if query_id:
            results.append(np.empty(0, np.int64) if data.qid is None else data.qid)
    return results


def _is_file(file: object) -> bool:
    return isinstance(file, str | os.PathLike | Integral) or hasattr(file, "read")


@contextlib.contextmanager
def _opened(file: File, offset: int, length: int) -> Iterator[object]:
    """A source for our reader."""
    if not _is_file(file):
        raise BadType(f"a file must be a path, a descriptor or a binary file object, got {file!r}")
    with contextlib.ExitStack() as stack:
        if isinstance(file, Integral):
            file = stack.enter_context(open(int(file), "rb", closefd=False))
        if offset or length > 0:
            if not hasattr(file, "read"):
                first, *others = find_sources(file)
                if others:
                    raise ValueError(
                        f"offset and length are for one file, but {public_url(str(file))!r} names several"
                    )
                file = io.BufferedReader(stack.enter_context(first.open()))
            file = _Window(file, offset, length)
        elif isinstance(file, io.BytesIO) and not bytes_left(file):  # scikit-learn's own tests load one
            file = io.BytesIO()
        yield file


class _Window:
    """The lines that start after `offset`, or at 0, and at most `length` bytes on. Windows tile a file.

    It is no split: scikit-learn's offsets count decompressed bytes, and apply to open files too.
    """

    def __init__(self, file: File, offset: int, length: int) -> None:
        check_binary("f", file, "rb")
        self.file = file
        self.name = file_name(file)
        if offset:
            if file.seekable():
                file.seek(offset)
            else:  # compressed
                while file.tell() < offset and file.read(min(offset - file.tell(), 1 << 20)):
                    pass
            file.readline()
            self.name += f" from byte {file.tell()}"  # lines are counted from there
        self.left = offset + length - file.tell() if length > 0 else INT64_MAX

    def read(self, count: int) -> bytes:
        if self.left == 0:
            self.file = io.BytesIO(self.file.readline())
            self.left = INT64_MAX
        block = self.file.read(max(0, min(count, self.left)))
        self.left -= len(block)
        return block


def _blocks(source: object, dialect: Dialect, dtype: np.dtype) -> Iterator[tuple[LibsvmData, float]]:
    """Values go through float64 as scikit-learn's do, so that even their rounding is the same."""
    with contextlib.closing(read_blocks(find_splits(source), dialect, "utf-8", None, False)) as blocks:
        for block in blocks:
            if error := next(block.errors(), None):
                raise _in_their_terms(error)
            with np.errstate(over="ignore"):
                block.data.features.values = block.data.features.values.astype(dtype, copy=False)
            yield block.data, block.share


def _in_their_terms(error: ParseError) -> ParseError:
    def spell(remedy: Remedy) -> str:
        return _THEIR_OPTIONS.get((remedy.option, remedy.value), remedy.python)

    untranslated = [remedy.option for remedy in error.remedies if spell(remedy) == remedy.python]
    error.reason = spelled(error.reason, spell)
    if not set(untranslated).isdisjoint(_OUR_OPTIONS):
        error.reason += " (an option of sparsefeed.read_libsvm)"
    return error


def _matrix(data: LibsvmData, shift: int, width: int) -> scipy.sparse.csr_matrix:
    x = data.features
    if shift:
        x.indices -= 1
    return as_configured(assemble(*fitted(x.offsets, x.indices, x.values, (len(x), width))).to_scipy())


def as_configured(csr: scipy.sparse.csr_matrix) -> scipy.sparse.csr_matrix | scipy.sparse.csr_array:
    """A matrix, or an array if scikit-learn is set to give those."""
    return scipy.sparse.csr_array(csr) if sklearn.get_config().get("sparse_interface") == "sparray" else csr


def _tuples(data: LibsvmData) -> list[tuple[float, ...]]:
    labels = data.labels.values.tolist()
    offsets = data.labels.offsets.tolist()
    return [tuple(sorted(labels[start:stop])) for start, stop in itertools.pairwise(offsets)]
