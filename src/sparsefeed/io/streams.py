"""Streams of a source's bytes that end in an error, never early."""

import errno
import io
from typing import Any

from sparsefeed.errors import ParseError
from sparsefeed.io.compression import Codec, Damaged


class Stream(io.RawIOBase):
    """A binary stream whose `read` and `readinto` give all that is asked for, unless the data ends."""

    stored_position: int  # the stored bytes consumed so far

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        filled = 0
        while filled < len(view) and (count := self._read_some(view[filled:])):
            filled += count
        return filled

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(1 << 20), b""))

    def _read_some(self, view: memoryview) -> int:
        raise NotImplementedError


class StoredStream(Stream):
    """The bytes of `file` from where it stands, of which there must be at least `size`."""

    file_system: Any = None  # an archive's closes its files once nothing refers to it

    def __init__(self, file: Any, name: str, size: int | None, *, owned: bool) -> None:
        self.file, self.name, self.size, self.owned = file, name, size, owned
        self.stored_position = 0
        self.ended = False  # a terminal would wait for a second end of input

    def close(self) -> None:
        if self.owned:
            self.file.close()
        super().close()

    def seekable(self) -> bool:
        return self.size is not None and self.file.seekable()

    def tell(self) -> int:
        return self.stored_position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if self.size is None or not self.seekable():
            raise io.UnsupportedOperation(f"{self.name} can only be read from start to end")
        position = offset + (0, self.stored_position, self.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "seek to before the start", self.name)
        self.file.seek(position - self.stored_position, io.SEEK_CUR)
        self.stored_position, self.ended = position, False
        return position

    def _read_some(self, view: memoryview) -> int:
        if self.ended:
            return 0
        if hasattr(self.file, "readinto"):
            count = self.file.readinto(view)
        else:
            block = self.file.read(len(view))
            view[: (count := len(block))] = block
        if count is None:
            raise BlockingIOError(
                errno.EAGAIN, "no data is ready; open the source in blocking mode", self.name
            )
        self.stored_position += count
        if not count and self.stored_position < (self.size or 0):
            raise ParseError(
                f"the file shrank or was cut off while it was read: it ends after {self.stored_position} of "
                f"{self.size} bytes; read it again once it is complete",
                source=self.name,
            )
        self.ended = not count
        return count


class DecompressedStream(Stream):
    def __init__(self, stored: StoredStream, codec: Codec) -> None:
        self.stored, self.codec, self.name = stored, codec, stored.name
        self.reader = codec.reader(stored)
        self.position = 0

    @property
    def stored_position(self) -> int:  # type: ignore[override]
        return self.stored.stored_position

    def close(self) -> None:
        self.stored.close()
        super().close()

    def tell(self) -> int:
        return self.position

    def _read_some(self, view: memoryview) -> int:
        try:
            count = self.reader.readinto(view)
            if not self.stored_position:
                raise Damaged("it is empty")
        except Damaged as error:
            raise ParseError(
                f"the {self.codec.name} data is cut off or damaged ({error}); fetch the file again, or "
                f"rename it if it is not {self.codec.name}",
                source=self.name,
            ) from None
        self.position += count
        return count
