"""`.npz`: the CSR matrix that `scipy.sparse.load_npz` reads, with the other parts as further arrays.

A part that holds a list or a text for each row is cut by `NAME_indptr`. Nothing is pickled.
"""

import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from sparsefeed.arguments import check_integer, check_list
from sparsefeed.arrow.buffers import stored_text, validity
from sparsefeed.arrow.building import arrow_texts
from sparsefeed.errors import quoted
from sparsefeed.io.output import Output
from sparsefeed.io.spool import Spool
from sparsefeed.libsvm.convert.file_rows import PARTS, FileRows, Part, Stored, Totals, id_lists
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import index_dtype
from sparsefeed.runtime.row_blocks import block_end
from sparsefeed.sparse.container import Sparse

CONTENTS = ".npz file of a sparse matrix"

_BATCH_ROWS = 1 << 16
_BATCH_ENTRIES = 1 << 18
_KNOWN = {
    *("format", "shape", "data", "indices", "indptr", "coords", "row", "col", "offsets", "_is_array"),
    *("num_labels", "comment_lines"),
    *(part + end for part in PARTS for end in ("", "_indptr", "_indices", "_text", "_present")),
}


def write(batches: Iterator[FileRows], output: Output, totals: Totals, spool: Spool) -> None:
    """Each array waits in a scratch file, since an archive holds them one after the other."""
    arrays: dict[str, _Spooled] = defaultdict(lambda: _Spooled(spool.file()))
    comment_lines = []
    has_comments = False
    for rows in batches:
        comment_lines += [(rows.first_row + row, line) for row, line in rows.comment_lines]
        _add_rows(arrays, rows)
        comments = rows.data.comments
        has_comments |= comments is not None and comments.null_count < len(comments)
    whole = {"format": np.array(b"csr"), "shape": np.array([totals.rows, totals.num_features])}
    if "labels_indices" in arrays:
        whole["num_labels"] = np.array(totals.num_labels)
    if comment_lines:
        whole["comment_lines"] = np.array(json.dumps(comment_lines).encode())
    for name in "indptr", "indices":
        arrays[name].dtype = index_dtype(totals.rows, totals.num_features, totals.entries)

    with zipfile.ZipFile(output, "w") as archive, output.cut_on_error():
        for name, array in whole.items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array(member, array)
        for name, spooled in arrays.items():
            if has_comments or not name.startswith("comments"):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    spooled.store(member)


class _Spooled:
    """A growing array in a scratch file. It is stored in the type that holds all its blocks."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.dtype: np.dtype = np.dtype(bool)
        self.blocks: list[tuple[np.dtype, int]] = []
        self.last_offset = 0

    def add(self, array: Array) -> None:
        self.dtype = np.promote_types(self.dtype, array.dtype)
        self.blocks.append((array.dtype, len(array)))
        self.file.write(np.ascontiguousarray(array).data)

    def add_offsets(self, offsets: Array) -> None:
        moved = offsets.astype(np.int64) + (self.last_offset - int(offsets[0]))
        self.add(moved[1:] if self.blocks else moved)
        self.last_offset = int(moved[-1])

    def store(self, member: IO[bytes]) -> None:
        size = sum(count for _, count in self.blocks)
        header = {"descr": npy.dtype_to_descr(self.dtype), "fortran_order": False, "shape": (size,)}
        npy.write_array_header_1_0(member, header)
        self.file.seek(0)
        for dtype, count in self.blocks:
            member.write(np.frombuffer(self.file.read(count * dtype.itemsize), dtype).astype(self.dtype).data)
        self.file.close()


def _add_rows(arrays: dict[str, _Spooled], rows: FileRows) -> None:
    x = rows.data.features
    arrays["indptr"].add_offsets(x.offsets)
    arrays["indices"].add(x.indices)
    arrays["data"].add(np.ones(x.nnz, np.float32) if x.values is None else x.values)
    for name, part in rows.parts().items():
        if isinstance(part, np.ndarray):
            arrays[name].add(part)
        elif isinstance(part, Sparse):
            arrays[f"{name}_indptr"].add_offsets(part.offsets)
            arrays[f"{name}_indices"].add(part.indices)
        else:
            offsets, text = stored_text(part)
            arrays[f"{name}_indptr"].add_offsets(offsets)
            arrays[f"{name}_text"].add(text)
            arrays[f"{name}_present"].add(validity(part))


def read(file: IO[bytes]) -> Stored:
    """CSR matrices are read in batches. SciPy's other formats can only be read whole."""
    archive = _Archive(file)
    if "format" not in archive.names:
        raise ValueError(f"it holds {', '.join(map(quoted, archive.names[:10]))}; save one with save_npz")
    if archive.whole("format") not in ("csr", b"csr"):
        archive.load_as_csr(file)
    rows, width = (check_integer("shape", size, 0) for size in check_list("shape", archive.whole("shape")))
    comment_lines = archive.whole("comment_lines") or "[]"
    if not isinstance(comment_lines, str | bytes):
        raise ValueError("its comment lines are not JSON")
    unknown = tuple(name for name in archive.names if name not in _KNOWN)
    return Stored(rows, json.loads(comment_lines), unknown, archive.batches(rows, width))


class _Archive:
    """Arrays that are each read from start to end, a block at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self.zip = zipfile.ZipFile(file)
        self.names = [name.removesuffix(".npy") for name in self.zip.namelist()]
        self.open: dict[str, tuple[IO[bytes], np.dtype]] = {}
        self.loaded: dict[str, Array] = {}
        self.ends: dict[str, Array] = {}

    def member(self, name: str) -> IO[bytes]:
        if f"{name}.npy" not in self.zip.namelist():
            raise ValueError(f"it has no array {quoted(name)}")
        return self.zip.open(f"{name}.npy")

    def whole(self, name: str) -> Any:
        return npy.read_array(self.member(name), allow_pickle=False).tolist() if name in self.names else None

    def load_as_csr(self, file: IO[bytes]) -> None:
        from scipy.sparse import load_npz

        file.seek(0)
        try:
            matrix = load_npz(file)
        except (KeyError, TypeError, AttributeError, NotImplementedError) as error:  # SciPy checks little
            raise ValueError(error) from None
        x = Sparse.from_scipy(matrix)
        self.loaded = {"indptr": x.offsets, "indices": x.indices, "data": np.asarray(x.values)}

    def take(self, name: str, count: int, kinds: str = "biuf") -> Array:
        """The next items of an array, whose type must be of these of NumPy's kinds."""
        if name in self.loaded:
            taken, self.loaded[name] = np.split(self.loaded[name], [count])
            return taken
        if name not in self.open:
            member = self.member(name)
            is_old = npy.read_magic(member) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
            shape, _, dtype = read_header(member)
            if len(shape) != 1 or dtype.kind not in kinds:
                raise ValueError(f"{quoted(name)} must be a flat array of numbers, got {shape} of {dtype}")
            self.open[name] = member, dtype
        file, dtype = self.open[name]
        stored = file.read(count * dtype.itemsize)
        if len(stored) != count * dtype.itemsize:
            raise ValueError(f"{quoted(name)} is too short")
        return np.frombuffer(stored, dtype).astype(dtype.newbyteorder("="), copy=False)

    def offsets(self, name: str, rows: int) -> Array:
        """Those of the next rows, counted from 0."""
        first = self.ends[name] if name in self.ends else self.take(name, 1, "iu")
        offsets = np.concatenate([first, self.take(name, rows)])
        if (name not in self.ends and first[0]) or (offsets[1:] < offsets[:-1]).any():
            raise ValueError(f"{quoted(name)} must rise from 0")
        self.ends[name] = offsets[-1:]
        return offsets - first

    def part(self, name: str, count: int) -> Part:
        if name in self.names:
            items = self.take(name, count, "biufU" if name == "labels" else "biuf")
            return pa.array(items.tolist(), pa.large_string()) if items.dtype.kind == "U" else items
        if f"{name}_indptr" not in self.names:
            return None
        offsets = self.offsets(f"{name}_indptr", count).astype(np.int64)
        if f"{name}_indices" in self.names:
            ids = self.take(f"{name}_indices", int(offsets[-1]))
            return id_lists(offsets, ids, None, self.whole("num_labels"))
        present = self.take(f"{name}_present", count, "biu")
        texts = arrow_texts(offsets, self.take(f"{name}_text", int(offsets[-1])), present)
        texts.validate(full=True)
        return texts

    def batches(self, rows: int, width: int) -> Iterator[LibsvmData]:
        for start in range(0, max(rows, 1), _BATCH_ROWS):
            ahead = self.offsets("indptr", min(_BATCH_ROWS, rows - start))
            while True:
                offsets = ahead[: block_end(ahead, 0, _BATCH_ENTRIES) + 1] - ahead[0]
                entries = int(offsets[-1])
                x = id_lists(offsets, self.take("indices", entries), self.take("data", entries), width)
                parts = {name: self.part(name, entries if name == "fields" else len(x)) for name in PARTS}
                yield LibsvmData(x, **parts)
                ahead = ahead[len(x) :]
                if len(ahead) == 1:
                    break
        for name, (file, _) in self.open.items():  # an array's checksum is tested only at its end
            if file.read(1):
                raise ValueError(f"{quoted(name)} is too long")
