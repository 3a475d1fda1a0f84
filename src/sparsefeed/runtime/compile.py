"""How kernels are compiled, and kept on disk for the next process.

No other module touches the private parts of Numba's compiler.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import base, caching, codegen, compiler, event, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numpy.typing import NDArray

import sparsefeed

if numba.config.DISABLE_JIT:
    raise ImportError("sparsefeed's kernels only run compiled; unset NUMBA_DISABLE_JIT, or set it to 0")

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., object])

# Makes an int32 or a literal a plain int64, so that a step is compiled once and not for each kind of integer.
wide: Callable[[Any], int] = np.int64  # type: ignore[assignment]

# All that a kernel can reach. No other layer defines one, and these import no code or constant from another.
COMPILED_LAYERS = ("runtime", "kernels")
CPU_FEATURES = numba.config.CPU_FEATURES
if CPU_FEATURES is None:
    CPU_FEATURES = codegen.get_host_cpu_features()

# Kernels fill arrays that Python allocated, so they need no reference counts (`_nrt`).
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CHECKSUM_BYTES = 32


def kernel(function: F) -> F:
    """Compile on first call, or load from disk. A kernel releases the GIL, and never allocates or raises."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _DiskCache(f"{function.__module__}.{function.__qualname__}")
    return dispatcher


def inline(function: F) -> F:
    """A step of a kernel: compiled into its callers, and not callable from Python."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@contextlib.contextmanager
def on_first_compile(tell: Callable[[], object]) -> Iterator[None]:
    """Within this, call `tell` once, when a kernel is not on disk and starts to compile."""
    tell_once = functools.cache(tell)

    class Listener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            tell_once()

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


class _DiskCache(caching.NullCache):
    """One checksummed file per signature, renamed into place.

    Numba's own cache misses edits to a kernel's callees, fails where nothing is writable, and keeps an
    index that processes compiling at the same time can mix up.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def load_overload(self, signature: object, context: base.BaseContext) -> compiler.CompileResult | None:
        for path in self._paths(signature, context.codegen()):
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: object, result: compiler.CompileResult) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses of this process
            return
        payload = serialize.dumps(result._reduce())
        for path in self._paths(signature, result.codegen):
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
                return
            except OSError:
                with contextlib.suppress(OSError):
                    draft.unlink()

    def _paths(self, signature: object, target: codegen.Codegen) -> list[Path]:
        key = repr((signature, target.magic_tuple(), numba.config.BOUNDSCHECK))
        name = f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.kernel"
        return [folder / name for folder in _cache_folders()]


@functools.cache
def _cache_folders() -> list[Path]:
    """Where compiled code may live, best first. The name changes with anything that the code depends on."""
    versions = sys.version, numba.__version__, np.__version__, sparsefeed.__version__, _SOURCES
    name = f"sparsefeed-{hashlib.sha256(repr(versions).encode()).hexdigest()[:16]}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, name)]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(__file__).parent / "__pycache__" / name, Path(user_cache, name)]


def source_digest(*folders: str) -> str:
    """Of all code in these folders of the package, also in a zip, as on Spark, or as bytecode alone."""
    digest = hashlib.sha256()
    for folder in folders:
        for source in _files_below(resources.files(sparsefeed) / folder):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _files_below(folder: Traversable) -> Iterator[Traversable]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _files_below(entry)


_SOURCES = source_digest(*COMPILED_LAYERS)  # now, since an upgrade may replace them under a running process

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
