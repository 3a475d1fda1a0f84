"""Calls to fsspec's file systems. Their errors quote whole URLs, secrets and all, so none gets past here."""

import errno
import functools
import sys
import time
from collections.abc import Callable, Hashable
from typing import TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from sparsefeed.errors import ParseError
from sparsefeed.io.locations import File, FileSystem, is_url, is_web, local_identity, public_url

Result = TypeVar("Result")

_PAUSES = (0.1, 0.4, 1.5, 4)  # seconds before each further try
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_ERRNO_BY_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}


def file_system(url: str) -> tuple[FileSystem, str]:
    """fsspec's file system for a URL, with the user's settings, and the path within it."""
    if not is_web(url):
        return attempt(url, lambda: fsspec.url_to_fs(url))
    kind = fsspec.get_filesystem_class("http")  # says what to install
    from aiohttp import ClientTimeout

    # The default gives a whole download five minutes; limit only silences.
    timeout = ClientTimeout(total=None, sock_connect=60, sock_read=300)
    stated = fsspec.config.apply_config(kind, {}).get("client_kwargs") or {}
    return kind(client_kwargs={"timeout": timeout, **stated}), url


def url_identity(url: str, path: str | None = None) -> Hashable:
    """Equal for all spellings of one file. `path` is one found under `url`; an archive stands for its own."""
    caches_or_archives, _, stored = url.rpartition("::")
    if not is_url(stored):
        return local_identity(stored)
    system, named = file_system(stored)
    if path is None or "://" in caches_or_archives:
        path = named
    return local_identity(path) if isinstance(system, LocalFileSystem) else (system, path)


def attempt(url: str, call: Callable[[], Result], *, may_repeat: bool = True) -> Result:
    """What `call` gives. A web server gets several tries; the libraries of stores repeat by themselves."""
    pauses = list(_PAUSES) if may_repeat else []
    while True:
        try:
            return call()
        except (ParseError, ImportError, MemoryError):
            raise
        except Exception as error:
            failure, may_pass = _translated(error, public_url(url))
        if not (may_pass and pauses):
            raise failure  # out here, it has no link to the original
        time.sleep(pauses.pop(0))


def _translated(error: BaseException, name: str) -> tuple[Exception, bool]:
    """Our error for a library's, and whether the failure may pass."""
    may_pass = False
    if aiohttp := sys.modules.get("aiohttp"):
        if isinstance(error, FileNotFoundError):  # as fsspec calls any failure to learn a size over HTTP
            error = error.__cause__ if isinstance(error.__cause__, aiohttp.ClientError) else error
        if isinstance(error, aiohttp.ClientPayloadError):
            return ParseError("the download was cut off; try again", source=name), True
        if isinstance(error, aiohttp.ClientResponseError):
            reason = f"the server answered {error.status} {public_url(error.message)}"
            code = _ERRNO_BY_STATUS.get(error.status, errno.EIO)
            return OSError(code, reason, name), error.status in _PASSING_STATUSES
        is_unreachable = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ServerTimeoutError)
        may_pass = isinstance(error, aiohttp.ClientConnectionError) and not is_unreachable
    reason = public_url(getattr(error, "strerror", None) or str(error) or type(error).__name__)
    if isinstance(error, FileNotFoundError):
        return OSError(errno.ENOENT, "No such file", name), False
    if isinstance(error, ValueError):
        return ValueError(f"{name}: {reason}"), False
    return OSError(errno.EACCES if isinstance(error, PermissionError) else errno.EIO, reason, name), may_pass


class GuardedFile:
    """An open file of fsspec's, each of whose methods is an `attempt`."""

    def __init__(self, url: str, system: FileSystem, file: File) -> None:
        self.url = url
        self.system = system  # an archive's closes its files once nothing refers to it
        self.file = file

    def __getattr__(self, name: str) -> Callable[..., object]:
        method = getattr(self.file, name)
        return lambda *arguments: attempt(self.url, functools.partial(method, *arguments), may_repeat=False)
