"""Where data comes from: paths, globs, folders, URLs, pipes and file objects, as a list of sources."""

import bisect
import errno
import fnmatch
import functools
import glob
import io
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol
from urllib.parse import unquote

from sparsefeed.errors import BadType, ParseError, printable
from sparsefeed.formats import FORMATS, by_suffix
from sparsefeed.io.compression import split_extension
from sparsefeed.io.locations import (
    File,
    check_binary,
    file_name,
    file_system,
    is_os_file,
    is_url,
    is_web,
    public_url,
)
from sparsefeed.io.streams import DecompressedStream, StoredStream, Stream

_MOST_FETCHED_BYTES = 32 << 20
_TAR = FORMATS["tar"]
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Source:
    """One file. It can be pickled if it is a path or a URL.

    `name` is for messages, `suffix` is the format's lower-case extension (`.csv` for `a.CSV.gz`), and
    `size` counts stored bytes, or is `None` for a pipe.
    """

    path = ""  # within its file system
    is_local = False
    can_reopen = True  # which a pipe or a file object cannot
    folders: Sequence[str] = ()  # between what the user named and the file

    def __init__(self, name: str, size: int | None, *, as_stored: bool = True) -> None:
        self.name = name
        self.size = size
        self.suffix, codec = split_extension(name)
        self._codec = codec if as_stored else None
        self.compressed = self._codec is not None
        self.lines_before = {0: 0}  # by position, as far as errors have needed them
        if self.suffix in _TAR.suffixes:  # its headers would pass for damaged lines
            raise ParseError(f"this is {_TAR.title}; {_TAR.advice}", source=name)

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    @property
    def partition(self) -> dict[str, str | None]:
        """Hive's `day=3/` folders. Their values stay text, as in a CSV: the path does not tell the type."""
        pairs = (folder.split("=", 1) for folder in self.folders if "=" in folder[1:])
        return {unquote(name): None if text == _NULL_PARTITION else unquote(text) for name, text in pairs}

    def open(self) -> Stream:
        """The decompressed bytes, for a `with` block. A plain file of known size is seekable."""
        stored = self._open_stored()
        return DecompressedStream(stored, self._codec) if self._codec else stored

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
            reason = (
                f"the file has {stream.size} bytes, but had {self.size} when it was shared out; read it "
                "again once it is complete, and the same on every machine"
            )
            raise ParseError(reason, source=self.name)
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


def find_sources(source: object) -> list[Source]:
    """The files that `source` stands for, in reading order. There is at least one."""
    if isinstance(source, Source):
        return [source]
    if hasattr(source, "read"):
        return [_FileObject(source)]
    if isinstance(source, str | os.PathLike):
        location = os.fsdecode(source)
        return _find_remote(location) if is_url(location) else _find_local(os.path.expanduser(location))
    if not isinstance(source, Iterable) or isinstance(source, bytes | bytearray | memoryview | dict):
        raise BadType(
            "source must be a path, a glob, a URL, a binary file object (io.BytesIO for bytes) or a list of "
            f"them, got {type(source).__name__}"
        )
    items = sorted(source, key=str) if isinstance(source, set | frozenset) else source
    if found := [file for item in items for file in find_sources(item)]:
        return found
    raise ValueError("source is an empty list; name at least one file")


class _Sized(Protocol):
    @property
    def size(self) -> int | None: ...


def total_size(sources: Iterable[_Sized]) -> int | None:
    """Their stored bytes, unless one's are unknown."""
    sizes = [source.size for source in sources]
    return None if None in sizes else sum(filter(None, sizes))


class _LocalFile(Source):
    is_local = True

    def __init__(self, name: str, folder: str, depth: int) -> None:
        super().__init__(name, _regular_size(os.stat(name)))
        self.folders = _names(name)[depth:-1]
        self.path = os.path.join(folder, name) if folder else name  # the working folder may change
        self.can_reopen = self.size is not None

    def _open_stored(self) -> StoredStream:
        file = io.FileIO(self.path)
        return StoredStream(file, self.name, _regular_size(os.fstat(file.fileno())), owned=True)


class _RemoteFile(Source):
    def __init__(self, url: str, path: str, name: str, size: int | None, depth: int) -> None:
        super().__init__(public_url(name), size)
        self.folders = _names(path)[depth:-1]
        self.url = url  # not the file system, whose connections do not survive a fork
        self.path = path

    def has_ranges(self) -> bool:
        return super().has_ranges() and (not is_web(self.url) or self._server_gives_ranges)

    @functools.cached_property
    def _server_gives_ranges(self) -> bool:
        """Asked for one byte, a server without them sends all."""
        system, _ = file_system(self.url)
        headers = {**system.kwargs.get("headers", {}), "Range": "bytes=0-0"}
        with system.open(self.path, "rb", block_size=0, size=self.size, headers=headers) as response:
            return len(response.read(1) + response.read(1)) == 1

    def open_range(self, start: int, stop: int) -> Stream:
        return StoredStream(_Ranges(self, start, stop), self.name, stop - start, owned=False)

    def read_range(self, start: int, stop: int) -> bytes:
        system, _ = file_system(self.url)
        stop = min(stop, self.size or 0)
        return system.cat_file(self.path, start=start, end=stop) if start < stop else b""

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        ranges = [(start, min(stop, self.size or 0)) for start, stop in ranges]
        starts: list[int] = []
        stops: list[int] = []
        for start, stop in sorted(ranges):
            if stops and start <= stops[-1]:
                stops[-1] = max(stops[-1], stop)
            elif start < stop:
                starts.append(start)
                stops.append(stop)
        system, _ = file_system(self.url)
        fetched = system.cat_ranges([self.path] * len(starts), starts, stops)
        for data in fetched:
            if isinstance(data, Exception):  # not all file systems heed `on_error`
                raise data
        results = []
        for start, stop in ranges:
            at = bisect.bisect(starts, start) - 1
            results.append(fetched[at][start - starts[at] : stop - starts[at]] if start < stop else b"")
        return results

    def _open_stored(self) -> StoredStream:
        system, _ = file_system(self.url)
        format = by_suffix(self.suffix)
        if is_web(self.url) and not (format and format.random_access):
            # One request for the whole: many servers cannot give ranges.
            file: File = _Download(functools.partial(system.open, self.path, "rb", block_size=0))
        else:
            file = system.open(self.path, "rb")
        if isinstance(file, io.BytesIO):  # the memory file system gives all readers the same object
            file = io.BytesIO(file.getvalue())
        stream = StoredStream(file, self.name, self.size, owned=True)
        stream.file_system = system
        return stream


class _Ranges:
    """Requests grow with what has been read. fsspec's own files would fetch far beyond a short read."""

    def __init__(self, file: Source, start: int, stop: int) -> None:
        self.file = file
        self.start = self.position = start
        self.stop = stop
        self.fetched = io.BytesIO()

    def readinto(self, view: memoryview) -> int:
        if count := self.fetched.readinto(view):
            return count
        size = max(len(view), min(self.position - self.start, _MOST_FETCHED_BYTES))
        data = self.file.read_range(self.position, min(self.position + size, self.stop))
        self.position += len(data)
        self.fetched = io.BytesIO(data)
        return self.fetched.readinto(view)


class _Download:
    """A request that the first read sends. A broken connection is reported like any other cut-off file."""

    def __init__(self, request: Callable[[], File]) -> None:
        self.request = request
        self.response: File = None

    def seekable(self) -> bool:
        return False

    def close(self) -> None:
        if self.response is not None:
            self.response.close()

    def read(self, count: int) -> bytes:
        from aiohttp import ClientPayloadError

        if self.response is None:
            self.response = self.request()
        try:
            return self.response.read(count)
        except ClientPayloadError as error:
            reason = "the download was cut off; try again"
            raise ParseError(reason, source=public_url(self.response.url)) from error


class _FileObject(Source):
    can_reopen = False

    def __init__(self, file: File) -> None:
        check_binary("source", file, "rb")
        self.file = file
        super().__init__(file_name(file), self._bytes_left(), as_stored=is_os_file(file))

    def shared(self) -> Source:
        if not isinstance(self.file, io.BytesIO):
            return super().shared()
        return _Bytes(self.name, self.file.getvalue()[self.file.tell() :])

    def _open_stored(self) -> StoredStream:
        return StoredStream(self.file, self.name, self._bytes_left(), owned=False)

    def _bytes_left(self) -> int | None:
        if is_os_file(self.file):
            size = _regular_size(os.fstat(self.file.fileno()))
        elif isinstance(self.file, io.BytesIO):
            here = self.file.tell()
            size = self.file.seek(0, io.SEEK_END)
            self.file.seek(here)
        else:  # seeking to the end could mean decompressing everything
            size = getattr(self.file, "size", None)
        return max(size - self.file.tell(), 0) if isinstance(size, int) else None


class _Bytes(Source):
    def __init__(self, name: str, data: bytes) -> None:
        super().__init__(name, len(data), as_stored=False)
        self.data = data

    def _open_stored(self) -> StoredStream:
        return StoredStream(io.BytesIO(self.data), self.name, self.size, owned=True)


def _regular_size(status: os.stat_result) -> int | None:
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _find_local(location: str) -> list[Source]:
    is_glob = glob.has_magic(location) and not os.path.lexists(location)
    matches = _visible(glob.glob(location, recursive=True), location) if is_glob else [location]
    paths = [path for match in matches for path in _local_paths(match)]
    folder = "" if os.path.isabs(location) else os.getcwd()
    depth = _named_depth(location, is_glob)
    return [_LocalFile(path, folder, depth) for path in _in_name_order(paths, location, is_glob)]


def _local_paths(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    with os.scandir(path) as listing:
        entries = [entry for entry in listing if not _is_hidden(entry.name)]
    for entry in entries:
        yield from _local_paths(entry.path) if entry.is_dir() else [entry.path]


def _find_remote(url: str) -> list[Source]:
    system, path = file_system(url)
    is_glob = False
    try:
        matches = {path: system.info(path)}
    except FileNotFoundError as error:
        is_glob = glob.has_magic(public_url(path))
        if not is_glob:
            cause = getattr(error.__cause__, "message", None) or getattr(error.__cause__, "strerror", None)
            raise FileNotFoundError(errno.ENOENT, cause or "No such file", public_url(url)) from None
        matches = system.glob(path, detail=True)
    depth = _named_depth(path, is_glob)
    if not is_glob and matches[path]["type"] != "directory":
        name = system.unstrip_protocol(path) if "::" in url else url  # the file inside an archive or cache
        return [_RemoteFile(url, path, name, matches[path].get("size"), depth)]
    sizes: dict[str, int | None] = {}
    for match in _visible(matches, path):
        is_folder = matches[match]["type"] == "directory"
        found = system.find(match, detail=True) if is_folder else {match: matches[match]}
        sizes |= {inner: found[inner].get("size") for inner in _visible(found, glob.escape(match))}
    paths = _in_name_order(sizes, public_url(url), is_glob)
    return [_RemoteFile(url, path, system.unstrip_protocol(path), sizes[path], depth) for path in paths]


def _is_hidden(name: str) -> bool:
    """As in Hadoop and Spark: `_SUCCESS` and `.part-0.crc` are no data, but a partition `_day=1` is."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _visible(paths: Iterable[str], pattern: str) -> list[str]:
    """The paths without a hidden name, other than those that the pattern spells out as hidden."""
    asked = [name for name in _names(pattern) if _is_hidden(name)]

    def is_shown(name: str) -> bool:
        return not _is_hidden(name) or any(fnmatch.fnmatchcase(name, other) for other in asked)

    return [path for path in paths if all(map(is_shown, _names(path)))]


def _in_name_order(paths: Iterable[str], location: str, is_glob: bool) -> list[str]:
    distinct = dict.fromkeys(paths)  # `**` finds a file once for each folder above it
    if ordered := sorted(distinct, key=lambda path: path.replace(os.sep, "\0").replace("/", "\0")):
        return ordered
    reason = "No file matches" if is_glob else "No part files (names with _ or . first do not count) in"
    raise FileNotFoundError(errno.ENOENT, reason, location)


def _named_depth(location: str, is_glob: bool) -> int:
    """How many names the user spelled out, up to a glob's first wildcard."""
    names = _names(location)
    return list(map(glob.has_magic, names)).index(True) if is_glob else len(names)


def _names(path: str) -> list[str]:
    return list(filter(None, path.replace(os.sep, "/").split("/")))
