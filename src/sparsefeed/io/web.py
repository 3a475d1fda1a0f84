"""GET requests. fsspec's own hide the status and the headers, which tell what the bytes are."""

import asyncio
import functools
import io
import zlib
from typing import TYPE_CHECKING

from fsspec.asyn import get_loop, sync

from sparsefeed.errors import ParseError
from sparsefeed.formats import FORMATS, by_suffix
from sparsefeed.io.compression import codec_of, split_extension
from sparsefeed.io.locations import File, public_url
from sparsefeed.io.stores import attempt, file_system
from sparsefeed.io.streams import DecompressedStream, StoredStream

if TYPE_CHECKING:
    from aiohttp import ClientResponse

_PARTIAL_CONTENT = 206
_GZIP = FORMATS["gzip"]


async def _get(url: str, headers: dict[str, str]) -> "ClientResponse":
    """With the bytes as they are sent. Our own codecs notice a cut, and read on past the first member."""
    system, _ = file_system(url)
    session = await system.set_session()
    headers = {**system.kwargs.get("headers", {}), **headers}
    options = {**system.kwargs, "headers": headers, "auto_decompress": False}
    response = await session.get(system.encode_url(url), **options)
    response.raise_for_status()
    return response


async def _range(url: str, start: int, stop: int) -> bytes | None:
    """`None` if the server would send the whole file instead."""
    headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    async with await _get(url, headers) as response:
        return await response.read() if response.status == _PARTIAL_CONTENT else None


def gives_ranges(url: str) -> bool:
    return attempt(url, lambda: sync(get_loop(), _range, url, 0, 1)) is not None


def fetch_ranges(url: str, starts: list[int], stops: list[int]) -> list[bytes]:
    async def fetch_all() -> list[bytes | None]:
        return await asyncio.gather(*map(functools.partial(_range, url), starts, stops))

    fetched = sync(get_loop(), fetch_all)
    if None in fetched:
        raise OSError("the server gives no ranges of the file; download it first")
    return fetched


class Download:
    """A whole file in one request, which the first read sends."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.name = public_url(url)
        self.file: File = None

    def seekable(self) -> bool:
        return False

    def close(self) -> None:
        if self.file is not None:
            self.file.close()

    def readinto(self, view: memoryview) -> int:
        if self.file is None:
            self._request()
        return self.file.readinto(view)

    def _request(self) -> None:
        response = attempt(self.url, lambda: sync(get_loop(), _get, self.url, {"Accept-Encoding": "gzip"}))
        self.file = io.BufferedReader(StoredStream(_Body(self.url, response), self.name, None))
        coding = response.headers.get("Content-Encoding", "").lower().partition(",")[0].removeprefix("x-")
        format = by_suffix("." + coding)
        if not (format and format.is_compression):
            return
        # Servers say it of a stored `.gz` as well, and only some of them have compressed that once more.
        if format is not split_extension(self.name)[1] or _is_gzipped_twice(self.file.peek()):
            if not (codec := codec_of(format)):
                raise ParseError(f"the server sends {format.title}; {format.advice}", source=self.name)
            self.file = DecompressedStream(StoredStream(self.file, self.name, None), codec)


def _is_gzipped_twice(start: bytes) -> bool:
    try:
        return zlib.decompressobj(wbits=31).decompress(start, 2).startswith(_GZIP.first_bytes)
    except zlib.error:
        return False


class _Body:
    def __init__(self, url: str, response: "ClientResponse") -> None:
        self.url = url
        self.response = response

    def read(self, count: int) -> bytes:
        return attempt(
            self.url, lambda: sync(get_loop(), self.response.content.read, count), may_repeat=False
        )

    def close(self) -> None:
        get_loop().call_soon_threadsafe(self.response.close)
