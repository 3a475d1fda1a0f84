"""The files behind a URL: in an object store, in an archive, or on a web server."""

import bisect
import functools
import glob
import io
from collections.abc import Hashable, Sequence

from sparsefeed.formats import by_suffix
from sparsefeed.io.listing import in_name_order, named_depth, visible
from sparsefeed.io.locations import File, FileSystem, is_web, public_url
from sparsefeed.io.sources import Source
from sparsefeed.io.stores import GuardedFile, attempt, file_system, url_identity
from sparsefeed.io.streams import StoredStream, Stream
from sparsefeed.io.web import Download, fetch_ranges, gives_ranges

_MOST_FETCHED_BYTES = 32 << 20

Sizes = dict[str, int | None]  # by path


def find_remote(url: str) -> list[Source]:
    system, path = file_system(url)
    system.invalidate_cache()  # fsspec keeps listings for the life of the process
    kind = _WebFile if is_web(url) else _StoreFile
    try:
        details = attempt(url, lambda: system.info(path))
    except (FileNotFoundError, PermissionError):
        if not glob.has_magic(public_url(path)):
            raise
        is_glob = True
        sizes = attempt(url, lambda: _matches(system, path))
    else:
        is_glob = False
        sizes = attempt(url, lambda: _files_at(system, path, details["type"], details.get("size")))
    depth = named_depth(path, is_glob)
    if path in sizes and "::" not in url:  # else the name is that of the file inside an archive or cache
        return [kind(url, path, url, sizes[path], depth)]
    paths = in_name_order(sizes, public_url(url), is_glob)
    return [kind(url, path, system.unstrip_protocol(path), sizes[path], depth) for path in paths]


def _matches(system: FileSystem, pattern: str) -> Sizes:
    matches = system.glob(pattern, detail=True)
    sizes: Sizes = {}
    for match in visible(matches, pattern, lambda path: matches[path]["type"] == "directory"):
        sizes |= _files_at(system, match, matches[match]["type"], matches[match].get("size"))
    return sizes


def _files_at(system: FileSystem, path: str, kind: str, size: int | None) -> Sizes:
    """Stores have no folders, so programs mark one with an empty object named `x/` or `x`."""
    if kind != "directory" and (size != 0 or is_web(path)):
        return {path: size}
    found = system.find(path, detail=True)
    if kind != "directory" and found.keys() <= {path}:
        return {} if path.endswith("/") else {path: size}
    folders = {inner[:at] for inner in found for at, character in enumerate(inner) if character == "/"}
    files = [inner for inner in visible(found, glob.escape(path)) if not inner.endswith("/")]
    return {
        inner: found[inner].get("size") for inner in files if inner not in folders or found[inner]["size"]
    }


class _StoreFile(Source):
    def __init__(self, url: str, path: str, name: str, size: int | None, depth: int) -> None:
        super().__init__(public_url(name), size)
        self.url = url  # not the file system, whose connections do not survive a fork
        self.path = path
        self.depth = depth

    def identity(self) -> Hashable:
        return url_identity(self.url, self.path)

    def open_range(self, start: int, stop: int) -> Stream:
        system, _ = file_system(self.url)
        system.invalidate_cache(self.path)
        size = attempt(self.url, lambda: system.size(self.path))
        if size != self.size:
            raise self._resized(size)
        return StoredStream(_Ranges(self, start, stop), self.name, stop - start)

    def read_range(self, start: int, stop: int) -> bytes:
        return self.read_ranges([(start, stop)])[0]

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
        fetched = attempt(self.url, lambda: self._fetch(starts, stops)) if starts else []
        results = []
        for start, stop in ranges:
            at = bisect.bisect(starts, start) - 1
            results.append(fetched[at][start - starts[at] : stop - starts[at]] if start < stop else b"")
        return results

    def _fetch(self, starts: list[int], stops: list[int]) -> list[bytes]:
        system, _ = file_system(self.url)
        fetched = system.cat_ranges([self.path] * len(starts), starts, stops)
        for data in fetched:
            if isinstance(data, Exception):  # not all file systems heed `on_error`
                raise data
        return fetched

    def _open_stored(self) -> StoredStream:
        system, _ = file_system(self.url)
        file = attempt(self.url, lambda: system.open(self.path, "rb"))
        if isinstance(file, io.BytesIO):  # the memory file system gives all readers the same object
            file = io.BytesIO(file.getvalue())
        return StoredStream(GuardedFile(self.url, system, file), self.name, self.size)


class _WebFile(_StoreFile):
    @functools.cached_property
    def _server_gives_ranges(self) -> bool:
        return bool(self.size) and gives_ranges(self.path)

    def has_ranges(self) -> bool:
        return super().has_ranges() and self._server_gives_ranges

    def _fetch(self, starts: list[int], stops: list[int]) -> list[bytes]:
        return fetch_ranges(self.path, starts, stops)

    def _open_stored(self) -> StoredStream:
        format = by_suffix(self.suffix)
        file: File = Download(self.path)
        if format and format.random_access and self._server_gives_ranges:
            file = _Ranges(self, 0, self.size or 0)
        return StoredStream(file, self.name, self.size)


class _Ranges(Stream):
    """Requests grow with what has been read. fsspec's own files would fetch far beyond a short read."""

    def __init__(self, file: Source, start: int, stop: int) -> None:
        self.file = file
        self.stop = stop
        self.seek(start)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self.position}[whence]
        self.start = self.position
        self.fetched = io.BytesIO()
        return self.position

    def _read_some(self, view: memoryview) -> int:
        if count := self.fetched.readinto(view):
            return count
        size = max(len(view), min(self.position - self.start, _MOST_FETCHED_BYTES))
        self.fetched = io.BytesIO(self.file.read_range(self.position, min(self.position + size, self.stop)))
        return self.fetched.readinto(view)
