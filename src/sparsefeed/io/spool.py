"""Scratch files, for formats that cannot be read or written in one pass."""

import contextlib
import os
import shutil
import tempfile
from typing import IO

from sparsefeed.io.locations import File, local_path
from sparsefeed.io.sources import Source

_COPY_BYTES = 1 << 20


class Spool(contextlib.ExitStack):
    """Its files have no name, and vanish with it.

    They lie beside `target` if that is a local file: its disk has room, and `/tmp` may be memory.
    """

    def __init__(self, target: object = None) -> None:
        super().__init__()
        self.folder = None
        path = local_path(os.fsdecode(target)) if isinstance(target, str | os.PathLike) else None
        if path and (os.path.isfile(path) or not os.path.exists(path)):
            folder = os.path.dirname(os.path.realpath(path))
            self.folder = folder if os.access(folder, os.W_OK) else None

    def file(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile(dir=self.folder))

    def seekable(self, source: Source) -> File:
        """The source opened for reading anywhere, as archives need. A pipe is copied first."""
        stream = self.enter_context(source.open())
        if stream.seekable():
            return stream
        copy = self.file()
        shutil.copyfileobj(stream, copy, _COPY_BYTES)
        copy.seek(0)
        return copy

    @staticmethod
    def copy(file: IO[bytes], output: File) -> None:
        file.seek(0)
        shutil.copyfileobj(file, output, _COPY_BYTES)
