"""Where data comes from: paths, globs, folders, URLs, pipes and file objects, as a list of sources."""

import copy
import functools
import glob
import io
import os
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote

from sparsefeed.errors import BadType, ParseError, printable
from sparsefeed.formats import FORMATS, Format
from sparsefeed.io.compression import codec_of, split_extension
from sparsefeed.io.listing import in_name_order, is_hidden, named_depth, names_in, visible
from sparsefeed.io.locations import (
    File,
    bytes_left,
    check_binary,
    file_name,
    is_os_file,
    is_url,
    local_identity,
    local_path,
    regular_size,
)
from sparsefeed.io.streams import BorrowedStream, DecompressedStream, PipeStream, StoredStream, Stream

if TYPE_CHECKING:
    from sparsefeed.io.splits import Split

_TAR = FORMATS["tar"]
_PARQUET = FORMATS["parquet"]
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Source:
    """One file. It can be pickled if it is a path or a URL.

    `name` is for messages, `suffix` is the format's lower-case extension (`.csv` for `a.CSV.gz`), and
    `size` counts stored bytes, or is `None` for a pipe.
    """

    path = ""  # within its file system
    is_local = False
    can_reopen = True  # which a pipe or a file object cannot
    depth = 0  # how many of the names in `path` the user spelled out

    def __init__(self, name: str, size: int | None, *, as_stored: bool = True) -> None:
        self.name = name
        self.size = size
        self.suffix, compression = split_extension(name)
        self._compression = compression if as_stored else None
        self.lines_before = {0: 0}  # by position, as far as errors have needed them
        if self.suffix in _TAR.suffixes:  # its headers would pass for damaged lines
            raise self._refusal(_TAR)

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    @property
    def partition(self) -> dict[str, str | None]:
        """Hive's `day=3/` folders. Their values stay text, as in a CSV: the path does not tell the type."""
        folders = names_in(self.path)[self.depth : -1]
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
        return {unquote(name): None if text == _NULL_PARTITION else unquote(text) for name, text in pairs}

    @property
    def compressed(self) -> bool:
        return self._compression is not None and not self._is_plain_parquet

    @functools.cached_property
    def _is_plain_parquet(self) -> bool:
        """Parquet compresses its own pages, and is often named after their codec: `t.parquet.gzip`."""
        if self.suffix not in _PARQUET.suffixes or not self.size:
            return False
        with self._open_stored() as stream:
            start = stream.read(3)
            if stream.seekable():  # a file object is only lent
                stream.seek(0)
        return start == b"PAR"

    def with_suffix(self, suffix: str) -> "Source":
        """The same file, to be read as the format of this suffix."""
        file = copy.copy(self)
        file.suffix = suffix
        return file

    def identity(self) -> Hashable:
        """Equal for all spellings of one file, and `None` for what no output could replace."""
        return None

    def open(self) -> Stream:
        """The decompressed bytes, for a `with` block. A plain file of known size is seekable."""
        if not self._compression or self._is_plain_parquet:
            return self._open_stored()
        if not (codec := codec_of(self._compression)):
            raise self._refusal(self._compression)
        return DecompressedStream(self._open_stored(), codec)

    def shared(self) -> "Source":
        """The file as several readers can open it, each by itself and as often as they like."""
        if not self.can_reopen:
            name = printable(self.name)
            raise ValueError(f"{name} is a pipe or open file, which shards cannot share; pass a path")
        return self

    def has_ranges(self) -> bool:
        """Whether a `shared` file can be read from any byte on."""
        return self.size is not None and not self.compressed

    def open_range(self, start: int, stop: int) -> Stream:
        stream = self._open_stored()
        if stream.size != self.size:
            stream.close()
            raise self._resized(stream.size)
        stream.file.seek(start)
        stream.size = stream.limit = stop - start
        return stream

    def read_range(self, start: int, stop: int) -> bytes:
        """Fewer bytes where the file ends."""
        stop = min(stop, self.size or 0)
        with self.open_range(start, stop) as stream:
            return stream.read(stop - start)

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """`read_range` for each start and stop. A store gets one request for those that touch."""
        return [self.read_range(start, stop) for start, stop in ranges]

    def _open_stored(self) -> StoredStream:
        raise NotImplementedError

    def _resized(self, size: int | None) -> ParseError:
        reason = (
            f"the file has {size} bytes, but had {self.size} when it was shared out; read it "
            "again once it is complete, and the same on every machine"
        )
        return ParseError(reason, source=self.name)

    def _refusal(self, format: Format) -> ParseError:
        return ParseError(f"this is {format.title}; {format.advice}", source=self.name)


def find_sources(source: object) -> list[Source]:
    """The files that `source` stands for, in reading order. There is at least one."""
    if isinstance(source, Source):
        return [source]
    if hasattr(source, "read"):
        return [_FileObject(source)]
    if isinstance(source, str | os.PathLike):
        location = os.fsdecode(source)
        if not is_url(location):
            return _find_local(local_path(location))
        from sparsefeed.io.remote_files import find_remote  # which loads fsspec

        return find_remote(location)
    if not isinstance(source, Iterable) or isinstance(source, bytes | bytearray | memoryview | dict):
        raise BadType(
            "source must be a path, a glob, a URL, a binary file object (io.BytesIO for bytes) or a list of "
            f"them, got {type(source).__name__}"
        )
    items = sorted(source, key=str) if isinstance(source, set | frozenset) else source
    if found := [file for item in items for file in find_sources(item)]:
        return found
    raise ValueError("source is an empty list; name at least one file")


def spare(sources: Iterable[Source], written: Collection[Hashable]) -> None:
    """Refuse to read a file that has the identity of one that is written."""
    for source in sources if written else ():
        if source.identity() in written:
            reason = "is part of the input, and would be lost; name another output, or remove that file first"
            raise ValueError(f"{source.name!r} {reason}")


def total_size(sources: "Iterable[Source | Split]") -> int | None:
    """Their stored bytes, unless one's are unknown."""
    sizes = [source.size for source in sources]
    return None if None in sizes else sum(filter(None, sizes))


class _LocalFile(Source):
    is_local = True

    def __init__(self, name: str, folder: str, depth: int) -> None:
        super().__init__(name, regular_size(os.stat(name)))
        self.path = folder + name  # the working folder may change
        self.depth = depth
        self.can_reopen = self.size is not None

    def identity(self) -> Hashable:
        return local_identity(self.path)

    def _open_stored(self) -> StoredStream:
        file = io.FileIO(self.path)
        kind = StoredStream if self.can_reopen else PipeStream
        return kind(file, self.name, regular_size(os.fstat(file.fileno())))


class _FileObject(Source):
    can_reopen = False

    def __init__(self, file: File) -> None:
        check_binary("source", file, "rb")
        self.file = file
        super().__init__(file_name(file), bytes_left(file), as_stored=is_os_file(file))

    def identity(self) -> Hashable:
        return local_identity(self.file.fileno()) if is_os_file(self.file) else None

    def shared(self) -> Source:
        """A `BytesIO` is left where it stands, for the next shard."""
        if not isinstance(self.file, io.BytesIO):
            return super().shared()
        with self._open_stored():  # which refuses one that is used up
            return _Bytes(self.name, self.file.getvalue()[self.file.tell() :]).with_suffix(self.suffix)

    def _open_stored(self) -> StoredStream:
        return BorrowedStream(self.file, self.name)


class _Bytes(Source):
    def __init__(self, name: str, data: bytes) -> None:
        super().__init__(name, len(data), as_stored=False)
        self.data = data

    def _open_stored(self) -> StoredStream:
        return StoredStream(io.BytesIO(self.data), self.name, self.size)


def _find_local(location: str) -> list[Source]:
    is_glob = glob.has_magic(location) and not os.path.lexists(location)
    matches = visible(glob.glob(location, recursive=True), location, os.path.isdir) if is_glob else [location]
    paths = [path for match in matches for path in _local_paths(match)]
    folder = "" if os.path.isabs(location) else os.path.join(os.getcwd(), "")
    depth = len(names_in(folder)) + named_depth(location, is_glob)
    return [_LocalFile(path, folder, depth) for path in in_name_order(paths, location, is_glob)]


def _local_paths(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    with os.scandir(path) as listing:
        entries = [entry for entry in listing if not is_hidden(entry.name)]
    for entry in entries:
        yield from _local_paths(entry.path) if entry.is_dir() else [entry.path]
