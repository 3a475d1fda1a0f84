"""Output that appears whole or not at all."""

import contextlib
import errno
import glob
import io
import os
import re
import stat
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

from sparsefeed.errors import BadType, printable
from sparsefeed.io.compression import Compressor, codec_of, split_extension
from sparsefeed.io.locations import (
    File,
    check_binary,
    file_name,
    is_os_file,
    is_url,
    is_web,
    local_identity,
    local_path,
    public_url,
)

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+")


class Output(io.RawIOBase):
    """A binary stream that takes all it is given, and cannot seek."""

    def __init__(self, file: File, compressor: Compressor | None) -> None:
        self.file = file
        self.compressor = compressor
        self.position = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def write(self, data: "ReadableBuffer") -> int:
        view = memoryview(data).cast("B")
        self._store(self.compressor.compress(view) if self.compressor else view)
        self.position += len(view)
        return len(view)

    @contextlib.contextmanager
    def cut_on_error(self) -> Iterator[None]:
        """A library that closes after an error adds its footer, which would make the fragment look whole."""
        try:
            yield
        except BaseException:
            self.file = io.BytesIO()
            raise

    def finish(self) -> None:
        if self.compressor:
            self._store(self.compressor.flush())
        if hasattr(self.file, "flush"):
            self.file.flush()

    def _store(self, data: bytes | memoryview) -> None:
        if not isinstance(self.file, io.RawIOBase):
            self.file.write(data if isinstance(self.file, io.BufferedIOBase) else bytes(data))
            return
        while data:  # an unbuffered file may take only some
            count = self.file.write(data)
            if count is None:
                raise BlockingIOError(errno.EAGAIN, "the target is full; open it in blocking mode")
            data = data[count:]


@contextlib.contextmanager
def open_output(target: object, *, sync: bool = False) -> Iterator[Output]:
    """A stream to a path, URL, pipe or binary file object, compressed as its extension says.

    A path or URL changes only when the block ends without an error. Pipes and file objects get the bytes as
    they come, but after an error never a compressed stream's end marker. A file object stays open.

    A local file reaches the disk before it takes its name if it replaces another, or with `sync`.
    """
    opened: contextlib.AbstractContextManager[File]
    if hasattr(target, "write"):
        check_binary("target", target, "wb")
        name = file_name(target) if is_os_file(target) else ""
        opened = contextlib.nullcontext(target)
    elif not isinstance(target, str | os.PathLike):
        raise BadType(f"target must be a path, a URL or a binary file object, got {type(target).__name__}")
    elif is_url(name := os.fsdecode(target)):
        opened = _remote(name, sync)
        name = public_url(name)
    else:
        opened = _local(local_path(name), sync)
    _, compression = split_extension(name)
    codec = compression and codec_of(compression)
    if compression and not codec:
        reason = f"names {compression.title}, which is not written; let it end in .gz, .bz2, .xz or .zst"
        raise ValueError(f"{printable(name)} {reason}")
    with opened as file:
        output = Output(file, codec.compressor() if codec else None)
        yield output
        output.finish()


def target_identity(name: str) -> Hashable:
    """What `Source.identity` gives for the file that this target would replace."""
    if not is_url(name):
        return local_identity(local_path(name))
    from sparsefeed.io.stores import url_identity

    return url_identity(name)


@contextlib.contextmanager
def _local(name: str, sync: bool) -> Iterator[File]:
    try:
        old = os.stat(name)
    except FileNotFoundError:
        if not os.path.basename(name):
            raise
        old = None
    if old and (not stat.S_ISREG(old.st_mode) or _DESCRIPTOR.fullmatch(name)):
        with io.FileIO(name, "a") as file:  # appending respects a shell's `>>`
            yield file
        return
    if old and not os.access(name, os.W_OK):  # a rename would not ask
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)

    path = os.path.realpath(name)
    draft = os.path.join(os.path.dirname(path), _draft_name())
    mode = 0o600 if old else 0o666
    try:
        with open(draft, "xb", 0, opener=lambda at, flags: os.open(at, flags, mode)) as file:
            if old:
                _copy_access(old, draft)
            yield file
            sync = sync or os.path.exists(path)
            if sync:  # or a power cut could keep the new name without its data, and lose both versions
                os.fsync(file.fileno())
        os.replace(draft, path)
        if sync:
            _sync_folder(os.path.dirname(path))
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and (error.filename == draft or error.errno == errno.ENOSPC):
            raise OSError(error.errno, error.strerror, name) from None
        raise


def _sync_folder(path: str) -> None:
    with contextlib.suppress(OSError):  # not every system can
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _copy_access(old: os.stat_result, path: str) -> None:
    mode = stat.S_IMODE(old.st_mode)
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(path, old.st_uid, -1)
        try:
            os.chown(path, -1, old.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG | mode << 3  # our own group gets no more than everyone had
    with contextlib.suppress(PermissionError):  # some file systems have no modes
        os.chmod(path, mode)


@contextlib.contextmanager
def _remote(url: str, sync: bool) -> Iterator[File]:
    if is_web(url):
        raise ValueError(f"cannot write to {public_url(url)}: HTTP is for reading only")
    from fsspec import AbstractFileSystem
    from fsspec.implementations.local import LocalFileSystem

    from sparsefeed.io.stores import GuardedFile, attempt, file_system

    system, path = file_system(url)
    if isinstance(system, LocalFileSystem):
        with _local(path, sync) as file:
            yield file
        return
    system.invalidate_cache()
    if attempt(url, lambda: system.isdir(path)):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), public_url(url))
    # Not every file system can discard an upload, but all can move a finished one.
    folder, slash, _ = path.rpartition("/")
    draft = folder + slash + _draft_name()

    def move() -> None:
        if glob.has_magic(path) and type(system).mv is AbstractFileSystem.mv:  # which takes it for a glob
            system.cp_file(draft, path)
            system.rm_file(draft)
        else:
            system.mv(draft, path)

    file = GuardedFile(url, system, attempt(url, lambda: system.open(draft, "wb")))
    try:
        yield file
        file.close()
        attempt(url, move)
    except BaseException:
        # A store keeps the parts of an unfinished upload, unseen, until they are discarded.
        for tidy in (lambda: file.discard(), file.close, lambda: system.rm_file(draft)):
            with contextlib.suppress(Exception):
                tidy()
        raise


def _draft_name() -> str:
    """Hidden, so that readers of the folder pass over one that a killed process left."""
    return f".sparsefeed-{os.urandom(8).hex()}.tmp"
