"""Where data comes from: paths, globs, folders, URLs, pipes and file objects, as a list of sources."""

import errno
import fnmatch
import glob
import io
import os
import stat
from collections.abc import Iterable, Iterator
from typing import Any

from sparsefeed.errors import BadType, ParseError
from sparsefeed.io.compression import split_extension
from sparsefeed.io.locations import (
    PARQUET_SUFFIXES,
    check_binary,
    file_name,
    file_system,
    is_os_file,
    is_url,
    is_web,
    public_url,
)
from sparsefeed.io.streams import DecompressedStream, StoredStream, Stream


class Source:
    """One file. It can be pickled if it is a path or a URL.

    `name` is for messages, `suffix` is the format's lower-case extension (`.csv` for `a.CSV.gz`), and
    `size` counts stored bytes, or is `None` for a pipe.
    """

    def __init__(self, name: str, size: int | None, *, as_stored: bool = True) -> None:
        self.name, self.size = name, size
        self.suffix, codec = split_extension(name)
        self._codec = codec if as_stored else None
        self.compressed = self._codec is not None
        if self.suffix in (".tar", ".tgz"):  # its headers would pass for damaged lines
            raise ParseError("this is a tar archive; unpack it, and read the files in it", source=name)

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    def open(self) -> Stream:
        """The decompressed bytes, for a `with` block. A plain file of known size is seekable."""
        stored = self._open_stored()
        return DecompressedStream(stored, self._codec) if self._codec else stored

    def _open_stored(self) -> StoredStream:
        raise NotImplementedError


def find_sources(source: Any) -> list[Source]:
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
    if found := [part for item in items for part in find_sources(item)]:
        return found
    raise ValueError("source is an empty list; name at least one file")


def total_size(sources: Iterable[Source]) -> int | None:
    """Their stored bytes, unless one's are unknown."""
    sizes = [source.size for source in sources]
    return None if None in sizes else sum(filter(None, sizes))


class _LocalFile(Source):
    def __init__(self, name: str, folder: str) -> None:
        super().__init__(name, _regular_size(os.stat(name)))
        self.path = os.path.join(folder, name) if folder else name  # the working folder may change

    def _open_stored(self) -> StoredStream:
        file = io.FileIO(self.path)
        return StoredStream(file, self.name, _regular_size(os.fstat(file.fileno())), owned=True)


class _RemoteFile(Source):
    def __init__(self, url: str, path: str, name: str, size: int | None) -> None:
        super().__init__(public_url(name), size)
        self.url, self.path = url, path  # not the file system, whose connections do not survive a fork

    def _open_stored(self) -> StoredStream:
        system = file_system(self.url)[0]
        if is_web(self.url) and self.suffix not in PARQUET_SUFFIXES:
            # One request for the whole: many servers cannot give ranges.
            file: Any = _Download(system.open(self.path, "rb", block_size=0))
        else:
            file = system.open(self.path, "rb")
        if isinstance(file, io.BytesIO):  # the memory file system gives all readers the same object
            file = io.BytesIO(file.getvalue())
        stream = StoredStream(file, self.name, self.size, owned=True)
        stream.file_system = system
        return stream


class _Download:
    """An HTTP response, whose broken connection is reported like any other cut-off file."""

    def __init__(self, response: Any) -> None:
        self.response = response

    def seekable(self) -> bool:
        return False

    def close(self) -> None:
        self.response.close()

    def read(self, count: int) -> bytes:
        from aiohttp import ClientPayloadError

        try:
            return self.response.read(count)
        except ClientPayloadError as error:
            reason = "the download was cut off; try again"
            raise ParseError(reason, source=public_url(self.response.url)) from error


class _FileObject(Source):
    def __init__(self, file: Any) -> None:
        check_binary("source", file, "rb")
        self.file = file
        super().__init__(file_name(file), self._bytes_left(), as_stored=is_os_file(file))

    def _open_stored(self) -> StoredStream:
        return StoredStream(self.file, self.name, self._bytes_left(), owned=False)

    def _bytes_left(self) -> int | None:
        if is_os_file(self.file):
            size = _regular_size(os.fstat(self.file.fileno()))
        elif isinstance(self.file, io.BytesIO):
            here, size = self.file.tell(), self.file.seek(0, io.SEEK_END)
            self.file.seek(here)
        else:  # seeking to the end could mean decompressing everything
            size = getattr(self.file, "size", None)
        return max(size - self.file.tell(), 0) if isinstance(size, int) else None


def _regular_size(status: os.stat_result) -> int | None:
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _find_local(location: str) -> list[Source]:
    is_glob = glob.has_magic(location) and not os.path.lexists(location)
    matches = _visible(glob.glob(location, recursive=True), location) if is_glob else [location]
    paths = [path for match in matches for path in _local_parts(match)]
    folder = "" if os.path.isabs(location) else os.getcwd()
    return [_LocalFile(path, folder) for path in _in_name_order(paths, location, is_glob)]


def _local_parts(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    with os.scandir(path) as listing:
        entries = [entry for entry in listing if not _is_hidden(entry.name)]
    for entry in entries:
        yield from _local_parts(entry.path) if entry.is_dir() else [entry.path]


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
    if not is_glob and matches[path]["type"] != "directory":
        name = system.unstrip_protocol(path) if "::" in url else url  # the file inside an archive or cache
        return [_RemoteFile(url, path, name, matches[path].get("size"))]
    sizes: dict[str, int | None] = {}
    for match in _visible(matches, path):
        is_folder = matches[match]["type"] == "directory"
        parts = system.find(match, detail=True) if is_folder else {match: matches[match]}
        sizes |= {part: parts[part].get("size") for part in _visible(parts, glob.escape(match))}
    parts = _in_name_order(sizes, public_url(url), is_glob)
    return [_RemoteFile(url, part, system.unstrip_protocol(part), sizes[part]) for part in parts]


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


def _names(path: str) -> list[str]:
    return path.replace(os.sep, "/").split("/")
