"""Compression formats, chosen by a file's extension. Each library loads on first use."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

_STORED_BLOCK = 1 << 19


class Damaged(Exception):
    """Compressed data that is cut off or corrupt."""


class Codec(NamedTuple):
    name: str
    reader: Callable[[Any], Any]  # from a stream of stored bytes to an object with `readinto`
    compressor: Callable[[], Any]  # gives an object with `compress` and `flush`


def split_extension(name: str) -> tuple[str, Codec | None]:
    """The lower-case extension of a file's format, and its compression: `.svm` and gzip for `a.SVM.gz`."""
    extensions = name.replace("\\", "/").rpartition("/")[2].lower().split(".")[1:]
    codec = _CODECS[extensions.pop()] if extensions and extensions[-1] in _CODECS else None
    return f".{extensions[-1]}" if extensions else "", codec


class _GzipReader:
    """isal's reader inflates straight into the caller's buffer, across members, without the GIL."""

    def __init__(self, stored: Any) -> None:
        from isal import igzip, isal_zlib

        self.reader = isal_zlib._GzipReader(stored, _STORED_BLOCK)
        self.errors: Any = EOFError, igzip.BadGzipFile, isal_zlib.error

    def readinto(self, buffer: memoryview) -> int:
        try:
            return self.reader.readinto(buffer)
        except self.errors as error:
            raise Damaged(error) from None


class _MemberReader:
    """Members one after another. Python's own file classes end quietly at a later member that is damaged."""

    def __init__(self, stored: Any, start: Callable[[], Any], error: type[Exception]) -> None:
        self.stored, self.start, self.error = stored, start, error
        self.member = start()

    def readinto(self, buffer: memoryview) -> int:
        while True:
            block = b""
            if self.member.eof:
                block = self.member.unused_data
                while not (block := block.lstrip(b"\0")):  # zeros may pad a member
                    if not (block := self.stored.read(_STORED_BLOCK)):
                        return 0
                self.member = self.start()
            elif self.member.needs_input and not (block := self.stored.read(_STORED_BLOCK)):
                raise Damaged("it ends before its end marker")
            try:
                text = self.member.decompress(block, len(buffer))
            except self.error as error:
                raise Damaged(error) from None
            if text:
                buffer[: len(text)] = text
                return len(text)


def _gzip_compressor() -> Any:
    from isal import isal_zlib

    return isal_zlib.compressobj(wbits=31)  # 31 asks for the gzip wrapper


def _bzip2_reader(stored: Any) -> _MemberReader:
    import bz2

    return _MemberReader(stored, bz2.BZ2Decompressor, OSError)


def _bzip2_compressor() -> Any:
    import bz2

    return bz2.BZ2Compressor()


def _xz_reader(stored: Any) -> _MemberReader:
    import lzma

    return _MemberReader(stored, lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), lzma.LZMAError)


def _xz_compressor() -> Any:
    import lzma

    return lzma.LZMACompressor()


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _zstd_reader(stored: Any) -> _MemberReader:
    zstd = _zstd()
    window = zstd.DecompressionParameter.window_log_max
    options = {window: window.bounds()[1]}  # files made with `zstd --long` need more than the default
    return _MemberReader(stored, lambda: zstd.ZstdDecompressor(options=options), zstd.ZstdError)


def _zstd_compressor() -> Any:
    zstd = _zstd()
    return zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})


_CODECS = {
    **dict.fromkeys(["gz", "gzip"], Codec("gzip", _GzipReader, _gzip_compressor)),
    **dict.fromkeys(["bz2", "bzip2"], Codec("bzip2", _bzip2_reader, _bzip2_compressor)),
    **dict.fromkeys(["xz"], Codec("xz", _xz_reader, _xz_compressor)),
    **dict.fromkeys(["zst", "zstd"], Codec("zstd", _zstd_reader, _zstd_compressor)),
}
