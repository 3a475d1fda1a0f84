"""What a path, URL or file object refers to, for reading and writing alike."""

import io
import os
import re
import stat
from typing import Any, TypeAlias

from sparsefeed.errors import BadType

File: TypeAlias = Any  # a binary file object, which may have no more than `read` or `write`
FileSystem: TypeAlias = Any  # one of fsspec's

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_PASSWORD = re.compile(r"(?<=://)([^/:@]*):[^/]*@")
_WEB_TOKEN = re.compile(r"(\bhttps?://)[^/?#]*@", re.I)
_WEB_QUERY = re.compile(r"(\bhttps?://[^?#]*)[?#].*", re.I)
_OTHER_QUERY = re.compile(r"(://[^?]*)\?[\w-]+=[^/]*$")  # any other `?` is a wildcard


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def public_url(url: str) -> str:
    """A URL, or a text that quotes one, without its login and its query, which often holds a signature."""
    url = _PASSWORD.sub(r"\1@", url)
    for secret in _WEB_TOKEN, _WEB_QUERY, _OTHER_QUERY:
        url = secret.sub(r"\1", url)
    return url


def local_path(location: str) -> str:
    """Of what is no URL. Hadoop writes `file:/path`."""
    return os.path.expanduser(location.removeprefix("file:") if location.startswith("file:/") else location)


def local_identity(file: str | int) -> tuple[int, int] | None:
    """Equal for all names and descriptors of one regular file, and `None` for anything else."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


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


def bytes_left(file: File) -> int | None:
    """From where a file object stands, if that is cheap to tell."""
    if is_os_file(file):
        size = regular_size(os.fstat(file.fileno()))
    elif isinstance(file, io.BytesIO):
        here = file.tell()
        size = file.seek(0, io.SEEK_END)
        file.seek(here)
    else:  # seeking to the end could mean decompressing everything
        size = getattr(file, "size", None)
    return max(size - file.tell(), 0) if isinstance(size, int) else None


def regular_size(status: os.stat_result) -> int | None:
    return status.st_size if stat.S_ISREG(status.st_mode) else None
