"""What a path, URL or file object refers to, for reading and writing alike."""

import io
import os
import re
from typing import Any, TypeAlias

from sparsefeed.errors import BadType

File: TypeAlias = Any  # a binary file object, which may have no more than `read` or `write`
FileSystem: TypeAlias = Any  # one of fsspec's

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_WEB_QUERY = re.compile(r"(\bhttps?://[^?#]*)[?#].*")
_LOGIN = re.compile(r"(?<=://)([^/:@]*):[^/]*@")


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def public_url(url: str) -> str:
    """The URL as messages show it: without a password or a query, which often holds a signature."""
    return _LOGIN.sub(r"\1@", _WEB_QUERY.sub(r"\1", url))


def file_system(url: str) -> tuple[FileSystem, str]:
    """fsspec's file system for a URL, and the path within it."""
    import fsspec

    if not is_web(url):
        return fsspec.url_to_fs(url)
    fsspec.get_filesystem_class("http")  # says what to install
    from aiohttp import ClientTimeout

    # The default gives a whole download five minutes; limit only silences.
    timeout = ClientTimeout(total=None, sock_connect=60, sock_read=300)
    return fsspec.filesystem("http", client_kwargs={"timeout": timeout}), url


def check_binary(argument: str, file: object, mode: str) -> None:
    if isinstance(file, io.TextIOBase) or isinstance(getattr(file, "encoding", None), str):
        raise BadType(f"{argument} is open in text mode; open it with {mode!r}, or pass its `.buffer`")


def file_name(file: object) -> str:
    """What to call a file object."""
    name = getattr(file, "name", None)
    if name and isinstance(name, str | bytes | os.PathLike):
        return public_url(os.fsdecode(name))
    return f"<{type(file).__name__}>"


def is_os_file(file: object) -> bool:
    """Whether it came from `open`. The names of others, such as `gzip.open`'s, may not tell their format."""
    return isinstance(getattr(file, "raw", file), io.FileIO)
