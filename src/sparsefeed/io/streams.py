"""Streams of a source's bytes that end in an error, never early."""

import contextlib
import errno
import io
import os
import weakref
from collections.abc import MutableMapping
from typing import TYPE_CHECKING, ClassVar

from sparsefeed.errors import ParseError, printable
from sparsefeed.io.compression import Codec, Damaged
from sparsefeed.io.locations import File, bytes_left

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class Stream(io.RawIOBase):
    """A binary stream whose `read` and `readinto` give all that is asked for, unless the data ends."""

    position = 0

    @property
    def stored_position(self) -> int:
        """The stored bytes consumed so far."""
        return self.position

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        filled = 0
        while filled < len(view) and (count := self._read_some(view[filled:])):
            filled += count
            self.position += count
        return filled

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(1 << 20), b""))

    def _read_some(self, view: memoryview) -> int:
        raise NotImplementedError


class StoredStream(Stream):
    """The bytes of `file` from where it stands, of which there must be at least `size`."""

    limit: int | None = None  # the most bytes to give

    def __init__(self, file: File, name: str, size: int | None) -> None:
        self.file = file
        self.name = name
        self.size = size
        self.ended = False  # a terminal would wait for a second end of input

    def close(self) -> None:
        self.file.close()
        super().close()

    def seekable(self) -> bool:
        return self.size is not None and self.file.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if self.size is None or not self.seekable():
            raise io.UnsupportedOperation(f"{self.name} can only be read from start to end")
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "seek to before the start", self.name)
        self.file.seek(position - self.position, io.SEEK_CUR)
        self.position = position
        self.ended = False
        return position

    def _read_some(self, view: memoryview) -> int:
        if self.ended or self.position == self.limit:
            return 0
        if self.limit is not None:
            view = view[: self.limit - self.position]
        if hasattr(self.file, "readinto"):
            count = self.file.readinto(view)
        else:
            data = self.file.read(len(view))
            count = len(data)
            view[:count] = data
        if count is None:
            reason = "no data is ready; open the source in blocking mode"
            raise BlockingIOError(errno.EAGAIN, reason, self.name)
        if not count and self.position < (self.size or 0):
            raise ParseError(
                f"the file shrank or was cut off while it was read: it ends after {self.position} of "
                f"{self.size} bytes; read it again once it is complete",
                source=self.name,
            )
        self.ended = not count
        return count


class BorrowedStream(StoredStream):
    """The rest of the user's file object, which must not be used up."""

    # Where each was left. That need not be its end, and a pipe cannot tell its position at all.
    _left: ClassVar[MutableMapping[File, tuple[int | None, int | None]]] = weakref.WeakKeyDictionary()

    def __init__(self, file: File, name: str) -> None:
        super().__init__(file, name, bytes_left(file))
        self.start = _position(file)
        with contextlib.suppress(TypeError):  # not every object can be a weak key
            if self._left.get(file) == (self.start, self.size):
                raise self._used_up()
        if self.start and self.size == 0:
            raise self._used_up()

    def close(self) -> None:
        Stream.close(self)  # the file stays open

    def _read_some(self, view: memoryview) -> int:
        count = super()._read_some(view)
        if count:
            place = _position(self.file), bytes_left(self.file)
            with contextlib.suppress(TypeError):
                self._left[self.file] = place
        elif self.start and not self.position:
            raise self._used_up()
        return count

    def _used_up(self) -> ValueError:
        reason = "is used up; go back with seek(0), open it again, or pass a path"
        return ValueError(f"{printable(self.name)} {reason}")


class PipeStream(StoredStream):
    """A pipe that was named by its path. Once it has given bytes, it must not pass for an empty file."""

    _have_given: ClassVar[set[tuple[str, int]]] = set()  # by name and inode

    def _read_some(self, view: memoryview) -> int:
        count = super()._read_some(view)
        if not self.position:
            pipe = self.name, os.fstat(self.file.fileno()).st_ino
            if count:
                self._have_given.add(pipe)
            elif pipe in self._have_given:
                raise ValueError(
                    f"{printable(self.name)} is used up; to read a pipe twice, save it as a file"
                )
        return count


def _position(file: File) -> int | None:
    try:
        return file.tell()
    except (AttributeError, OSError):
        return None


class DecompressedStream(Stream):
    def __init__(self, stored: StoredStream, codec: Codec) -> None:
        self.stored = stored
        self.codec = codec
        self.name = stored.name
        self.reader = codec.reader(stored)

    @property
    def stored_position(self) -> int:
        return self.stored.position

    def close(self) -> None:
        self.stored.close()
        super().close()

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
        return count
