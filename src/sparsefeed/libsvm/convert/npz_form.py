"""`.npz`: the CSR matrix that `scipy.sparse.load_npz` reads, with the other parts as further arrays.

A part that holds a list or a text for each row is cut by `NAME_indptr`. Nothing is pickled.
"""

import json
import zipfile
import zlib
from collections.abc import Generator, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from sparsefeed.arrow.buffers import stored_text, validity
from sparsefeed.errors import ParseError, quoted
from sparsefeed.io.output import Output
from sparsefeed.io.progress import Report
from sparsefeed.io.sources import Source
from sparsefeed.io.spool import Spool
from sparsefeed.libsvm.convert.file_rows import (
    PARTS,
    FileRows,
    Totals,
    check_comment_lines,
    id_lists,
    lines_among,
)
from sparsefeed.libsvm.data import LibsvmData
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import index_dtype
from sparsefeed.runtime.row_blocks import block_end
from sparsefeed.sparse.container import Sparse

DAMAGE = (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error, pa.ArrowException)

_BATCH_ROWS, _BATCH_ENTRIES = 1 << 16, 1 << 18
_KNOWN = {
    *("format", "shape", "data", "indices", "indptr", "coords", "row", "col", "offsets", "_is_array"),
    *("num_labels", "comment_lines"),
    *(part + end for part in PARTS for end in ("", "_indptr", "_indices", "_text", "_present")),
}


def write(batches: Iterator[FileRows], output: Output, totals: Totals, spool: Spool) -> None:
    """Each array waits in a scratch file, since an archive holds them one after the other."""
    arrays, comment_lines = _Arrays(spool), []
    for rows in batches:
        comment_lines += [(rows.first_row + row, line) for row, line in rows.comment_lines]
        arrays.add_rows(rows)
    whole = {"format": np.array(b"csr"), "shape": np.array([totals.rows, totals.num_features])}
    if "labels_indices" in arrays.files:
        whole["num_labels"] = np.array(totals.num_labels)
    if comment_lines:
        whole["comment_lines"] = np.array(json.dumps(comment_lines).encode())
    if not arrays.has_comments:
        arrays.files = {name: file for name, file in arrays.files.items() if not name.startswith("comments")}
    narrow = index_dtype(totals.rows, totals.num_features, totals.entries)
    arrays.dtypes |= {"indptr": narrow, "indices": narrow}

    archive = zipfile.ZipFile(output, "w")
    try:
        for name, array in whole.items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array(member, array)
        for name in arrays.files:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                arrays.store(name, member)
    except BaseException:
        archive.fp = None  # closing would add the directory, and make the fragment look whole
        raise
    archive.close()


class _Arrays:
    def __init__(self, spool: Spool) -> None:
        self.spool, self.has_comments = spool, False
        self.files: dict[str, IO[bytes]] = {}
        self.dtypes: dict[str, np.dtype] = {}
        self.chunks: dict[str, list[tuple[np.dtype, int]]] = {}
        self.ends: dict[str, int] = {}

    def add_rows(self, rows: FileRows) -> None:
        x = rows.data.features
        self._add_offsets("indptr", x.offsets)
        self._add("indices", x.indices)
        self._add("data", np.ones(x.nnz, np.float32) if x.values is None else x.values)
        for name, part in rows.parts().items():
            if isinstance(part, np.ndarray):
                self._add(name, part)
            elif isinstance(part, Sparse):
                self._add_offsets(f"{name}_indptr", part.offsets)
                self._add(f"{name}_indices", part.indices)
            else:
                offsets, text = stored_text(part)
                self._add_offsets(f"{name}_indptr", offsets)
                self._add(f"{name}_text", text)
                self._add(f"{name}_present", validity(part))
                self.has_comments |= name == "comments" and part.null_count < len(part)

    def store(self, name: str, member: IO[bytes]) -> None:
        file, dtype, size = self.files[name], self.dtypes[name], sum(size for _, size in self.chunks[name])
        header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": (size,)}
        npy.write_array_header_1_0(member, header)
        file.seek(0)
        for stored, count in self.chunks[name]:
            member.write(np.frombuffer(file.read(count * stored.itemsize), stored).astype(dtype).data)
        file.close()

    def _add_offsets(self, name: str, offsets: Array) -> None:
        moved = offsets.astype(np.int64) + (self.ends.get(name, 0) - int(offsets[0]))
        self._add(name, moved[1:] if name in self.ends else moved)
        self.ends[name] = int(moved[-1])

    def _add(self, name: str, array: Array) -> None:
        if name not in self.files:
            self.files[name], self.dtypes[name], self.chunks[name] = self.spool.file(), array.dtype, []
        self.dtypes[name] = np.promote_types(self.dtypes[name], array.dtype)
        self.chunks[name].append((array.dtype, len(array)))
        self.files[name].write(np.ascontiguousarray(array).data)


def read(source: Source, report: Report) -> Generator[FileRows, None, None]:
    """CSR matrices are read in batches. SciPy's other formats can only be read whole."""
    with Spool() as spool:
        file = spool.seekable(source)
        try:
            yield from _batches(_Archive(file), report)
        except DAMAGE as error:
            if getattr(error, "source", None):
                raise
            reason = f"this is no whole .npz file of a sparse matrix ({error})"
            raise ParseError(reason, source=source.name) from None


class _Archive:
    """Arrays that are each read from start to end, a part at a time."""

    def __init__(self, file: Any) -> None:
        self.file, self.zip = file, zipfile.ZipFile(file)
        self.names = [name.removesuffix(".npy") for name in self.zip.namelist()]
        self.open: dict[str, tuple[IO[bytes], np.dtype]] = {}
        self.loaded: dict[str, Array] = {}
        self.ends: dict[str, Array] = {}

    def whole(self, name: str, default: Any = KeyError) -> Any:
        if name not in self.names and default is not KeyError:
            return default
        return npy.read_array(self.zip.open(f"{name}.npy"), allow_pickle=False).tolist()

    def load_as_csr(self) -> None:
        from scipy.sparse import load_npz

        self.file.seek(0)
        x = Sparse.from_scipy(load_npz(self.file))
        self.loaded = {"indptr": x.offsets, "indices": x.indices, "data": np.asarray(x.values)}

    def take(self, name: str, count: int) -> Array:
        if name in self.loaded:
            taken, self.loaded[name] = np.split(self.loaded[name], [count])
            return taken
        if name not in self.open:
            member = self.zip.open(f"{name}.npy")
            old = npy.read_magic(member) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(member)
            if len(shape) != 1 or dtype.kind not in ("biufU" if name == "labels" else "biuf"):
                raise ValueError(f"{quoted(name)} must be a flat array of real numbers")
            self.open[name] = member, dtype
        file, dtype = self.open[name]
        stored = file.read(count * dtype.itemsize)
        if len(stored) != count * dtype.itemsize:
            raise ValueError(f"{quoted(name)} is too short")
        return np.frombuffer(stored, dtype).astype(dtype.newbyteorder("="), copy=False)

    def offsets(self, name: str, rows: int) -> Array:
        """Those of the next rows, counted from 0."""
        first = self.ends[name] if name in self.ends else self.take(name, 1)
        offsets = np.concatenate([first, self.take(name, rows)])
        if (name not in self.ends and first[0]) or (offsets[1:] < offsets[:-1]).any():
            raise ValueError(f"{quoted(name)} must rise from 0")
        self.ends[name] = offsets[-1:]
        return offsets - first

    def part(self, name: str, count: int) -> Any:
        if name in self.names:
            items = self.take(name, count)
            return pa.array(items.tolist(), pa.large_string()) if items.dtype.kind == "U" else items
        if f"{name}_indptr" not in self.names:
            return None
        offsets = self.offsets(f"{name}_indptr", count).astype(np.int64)
        if f"{name}_indices" in self.names:
            ids = self.take(f"{name}_indices", int(offsets[-1]))
            return id_lists(offsets, ids, None, self.whole("num_labels", None))
        present = np.packbits(self.take(f"{name}_present", count), bitorder="little")
        buffers = present, offsets, self.take(f"{name}_text", int(offsets[-1]))
        texts = pa.Array.from_buffers(pa.large_string(), count, list(map(pa.py_buffer, buffers)))
        texts.validate(full=True)
        return texts

    def finish(self) -> None:
        """An array's checksum is tested only at its end."""
        for name, (file, _) in self.open.items():
            if file.read(1):
                raise ValueError(f"{quoted(name)} is too long")


def _batches(archive: _Archive, report: Report) -> Iterator[FileRows]:
    if "format" not in archive.names:
        raise ValueError(f"it holds {', '.join(map(quoted, archive.names[:10]))}; save one with save_npz")
    if archive.whole("format") not in ("csr", b"csr"):
        archive.load_as_csr()
    total, width = archive.whole("shape")
    comment_lines = check_comment_lines(json.loads(archive.whole("comment_lines", "[]")))
    unknown, done = tuple(name for name in archive.names if name not in _KNOWN), 0
    for start in range(0, max(total, 1), _BATCH_ROWS):
        ahead = archive.offsets("indptr", min(_BATCH_ROWS, total - start))
        while True:
            offsets = ahead[: block_end(ahead, 0, _BATCH_ENTRIES) + 1] - ahead[0]
            count, entries = len(offsets) - 1, int(offsets[-1])
            x = id_lists(offsets, archive.take("indices", entries), archive.take("data", entries), width)
            parts = {name: archive.part(name, entries if name == "fields" else count) for name in PARTS}
            lines = lines_among(comment_lines, done, None if done + count == total else done + count)
            yield FileRows(LibsvmData(x, **parts), comment_lines=lines, unknown=unknown)
            done, ahead = done + count, ahead[count:]
            report(done, total)
            if len(ahead) == 1:
                break
    archive.finish()
