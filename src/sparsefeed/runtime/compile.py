"""How kernels are compiled, and kept on disk for the next process."""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numpy.typing import NDArray

import sparsefeed

Array = NDArray[Any]
Input = Annotated[Array, "read-only"]  # an argument of a kernel that needs no `readonly` around it
F = TypeVar("F", bound=Callable[..., Any])

# Makes an int32 or a literal a plain int64, so that a step is compiled once and not for each kind of integer.
wide: Callable[[Any], int] = np.int64  # type: ignore[assignment]

# All that a kernel can reach. No other layer defines one, and these import no code or constant from another.
COMPILED_LAYERS = ("runtime", "kernels")

# Kernels fill arrays that Python allocated, so they need no reference counts (`_nrt`).
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CHECKSUM_BYTES = 32


def kernel(function: F) -> F:
    """Compile on first call, or load from disk. A kernel releases the GIL, and never allocates or raises."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _DiskCache(f"{function.__module__}.{function.__qualname__}")
    inputs = [parameter.annotation is Input for parameter in inspect.signature(function).parameters.values()]
    if any(inputs):
        dispatcher.compile = functools.partial(_compile_read_only, dispatcher, dispatcher.compile, inputs)
    return dispatcher


@global_compiler_lock
def _compile_read_only(dispatcher: Any, compile: Any, inputs: list[bool], given: tuple[Any, ...]) -> Any:
    """Writable inputs get the code for read-only ones, since making a view costs as much as a call."""
    kinds = tuple(
        kind.copy(readonly=True) if is_input else kind for kind, is_input in zip(given, inputs, strict=True)
    )
    entry = compile(kinds)
    if given not in dispatcher.overloads:
        result = dispatcher.overloads[kinds]
        dispatcher.add_overload(result._replace(signature=result.signature.replace(args=given)))
    return entry


def inline(function: F) -> F:
    """A step of a kernel: compiled into its callers, and not callable from Python."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


class _DiskCache(caching.NullCache):
    """One checksummed file per signature, renamed into place.

    Numba's own cache misses edits to a kernel's callees, fails where nothing is writable, and keeps an
    index that processes compiling at the same time can mix up.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature, context.codegen()):
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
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

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        key = repr((signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK))
        name = f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.kernel"
        return [folder / name for folder in _cache_folders()]


@functools.cache
def _cache_folders() -> list[Path]:
    """Where compiled code may live, best first. The name changes with anything that the code depends on."""
    here = Path(__file__).parent
    versions = sys.version, numba.__version__, np.__version__, sparsefeed.__version__
    digest = hashlib.sha256(repr(versions).encode())
    for layer in COMPILED_LAYERS:
        for source in _files_below(resources.files(sparsefeed) / layer):
            digest.update(source.read_bytes())
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    roots: list[Any] = (
        [numba.config.CACHE_DIR] if numba.config.CACHE_DIR else [here / "__pycache__", user_cache]
    )
    return [Path(root, f"sparsefeed-{digest.hexdigest()[:16]}") for root in roots]


def _files_below(folder: Traversable) -> Iterator[Traversable]:
    """Also where the package is in a zip, as on Spark's executors, or comes as bytecode alone."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _files_below(entry)


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
