"""Compression formats, chosen by a file's extension. Each library loads on first use."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from sparsefeed.formats import FORMATS, Format, by_suffix
from sparsefeed.io.locations import File

_STORED_BLOCK = 1 << 19
_BY_SUFFIX = {suffix: one for one in FORMATS.values() if one.is_compression for suffix in one.suffixes}


class Damaged(Exception):
    """Compressed data that is cut off or corrupt."""


class Compressor(Protocol):
    def compress(self, data: memoryview, /) -> bytes: ...

    def flush(self) -> bytes: ...


class Codec(NamedTuple):
    name: str  # in the table of formats
    reader: Callable[[File], "_GzipReader | _MemberReader"]
    compressor: Callable[[], Compressor]


def split_extension(name: str) -> tuple[str, Format | None]:
    """The lower-case extension of a file's format, and its compression: `.svm` and gzip for `a.SVM.gz`."""
    base_name = name.replace("\\", "/").rpartition("/")[2]
    extensions = base_name.lower().split(".")[1:]
    compression = _BY_SUFFIX.get(f".{extensions[-1]}") if extensions else None
    if compression:
        extensions.pop()
    suffix = f".{extensions[-1]}" if extensions else ""
    if ".tfrec" in base_name.lower() and not by_suffix(suffix):  # as in `train.tfrecord-00003-of-00100`
        suffix = ".tfrecord"
    return suffix, compression


def codec_of(compression: Format) -> Codec | None:
    """`None` for one that is known only by its name."""
    load = _CODECS.get(compression.name)
    return load() if load else None


class _GzipReader:
    """isal's private reader, used only here.

    It inflates straight into the caller's buffer, across members, without the GIL. The public file
    classes wrap it in a buffer of their own, and leave no say in how much it reads at a time.
    """

    def __init__(self, stored: File) -> None:
        from isal import igzip, isal_zlib

        self.reader = isal_zlib._GzipReader(stored, _STORED_BLOCK)
        self.errors: Any = EOFError, igzip.BadGzipFile, isal_zlib.error  # its stubs mistype the last

    def readinto(self, buffer: memoryview) -> int:
        before = self.reader.tell()
        try:
            return self.reader.readinto(buffer)
        except self.errors as error:
            if isinstance(error, EOFError) and (count := self.reader.tell() - before):
                return count  # what came before a cut is sound, and the next call meets the cut again
            raise Damaged(error) from None


class _MemberReader:
    """Members one after another. Python's own file classes end quietly at a later member that is damaged."""

    def __init__(self, start: Callable[[], Any], error: type[Exception], stored: File) -> None:
        self.stored = stored
        self.start = start  # gives a decompressor for one member
        self.error = error
        self.member = start()

    def readinto(self, buffer: memoryview) -> int:
        while True:
            block = b""
            if self.member.eof:
                block = self.member.unused_data.lstrip(b"\0")  # zeros may pad a member
                while not block:
                    stored = self.stored.read(_STORED_BLOCK)
                    if not stored:
                        return 0
                    block = stored.lstrip(b"\0")
                self.member = self.start()
            elif self.member.needs_input:
                block = self.stored.read(_STORED_BLOCK)
                if not block:
                    raise Damaged("it ends before its end marker")
            try:
                text = self.member.decompress(block, len(buffer))
            except self.error as error:
                raise Damaged(error) from None
            if text:
                buffer[: len(text)] = text
                return len(text)


def _gzip() -> Codec:
    from isal import isal_zlib

    return Codec("gzip", _GzipReader, partial(isal_zlib.compressobj, wbits=31))  # 31 is the gzip wrapper


def _deflate() -> Codec:
    from isal import igzip_lib, isal_zlib

    decompressor = partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_ZLIB)
    error: Any = igzip_lib.IsalError  # which its stubs mistype
    return Codec("deflate", partial(_MemberReader, decompressor, error), isal_zlib.compressobj)


def _bzip2() -> Codec:
    import bz2

    return Codec("bzip2", partial(_MemberReader, bz2.BZ2Decompressor, OSError), bz2.BZ2Compressor)


def _xz() -> Codec:
    import lzma

    decompressor = partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)
    return Codec("xz", partial(_MemberReader, decompressor, lzma.LZMAError), lzma.LZMACompressor)


def _zstd() -> Codec:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    window = zstd.DecompressionParameter.window_log_max  # `zstd --long` needs more than its default
    decompressor = partial(zstd.ZstdDecompressor, options={window: window.bounds()[1]})
    compressor = partial(zstd.ZstdCompressor, options={zstd.CompressionParameter.checksum_flag: 1})
    return Codec("zstd", partial(_MemberReader, decompressor, zstd.ZstdError), compressor)


_CODECS = {"gzip": _gzip, "deflate": _deflate, "bzip2": _bzip2, "xz": _xz, "zstd": _zstd}
