"""Compiling on several cores. Numba compiles one function at a time, so that takes several processes.

Only a call shows which kernels it needs. So each helper makes all the calls, and claims a kernel before it
compiles it. At another's claim, it leaves that call for later. The caller then finds the kernels on disk,
and compiles what is not there, so a helper that fails costs only time.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numba

from sparsefeed.runtime.compile import eagerly, on_compile, on_first_compile, spare_cache
from sparsefeed.runtime.threads import thread_count

Call = Callable[[], object]

_MOST_HELPERS = 8  # more would mostly compile the same steps
_HELPER_BYTES = 400 << 20
_MEMORY_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_PAUSE = 0.05  # seconds
_MOST_PAUSES = 2400  # so that no helper waits for ever for one that was killed
_PROGRAM = f"import sys, {__name__} as module; module.help_out(*sys.argv[1:])"


def make_calls(calls: Sequence[Call], threads: int | None) -> None:
    """These calls have no effect but to compile. Helpers start only if a kernel is not on disk."""
    cores = min(thread_count(threads), len(calls), _MOST_HELPERS)
    with contextlib.ExitStack() as stack:

        def get_help() -> None:
            with contextlib.suppress(OSError):
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
                stack.enter_context(spare_cache(folder))
                _run_helpers(calls, cores, folder)

        stack.enter_context(eagerly())
        if cores > 1 and _can_start_python():
            stack.enter_context(on_first_compile(get_help))
        for call in calls:
            call()


def _can_start_python() -> bool:
    """Where Python is frozen or embedded, `sys.executable` is some other program."""
    return not getattr(sys, "frozen", False) and Path(sys.executable or "").name.lower().startswith("python")


def _run_helpers(calls: Sequence[Call], cores: int, folder: Path) -> None:
    """By `subprocess`, since `multiprocessing` imports the user's script again, and fails in a daemon."""
    try:
        size = (folder / "calls").write_bytes(pickle.dumps(calls))
    except (pickle.PicklingError, AttributeError, TypeError):
        return
    count = min([cores, *(limit // 2 // (_HELPER_BYTES + 3 * size) for limit in _memory_limits())])
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": str(numba.config.CACHE_DIR)}
    quiet = subprocess.DEVNULL
    with contextlib.ExitStack() as stack:
        helpers = []
        for number in range(count if count > 1 else 0):
            command = [sys.executable, "-P", "-c", _PROGRAM, str(folder), str(len(calls) * number // count)]
            helper = subprocess.Popen(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet)
            helpers.append(stack.enter_context(helper))
            stack.callback(helper.kill)
        while {helper.poll() for helper in helpers} in ({None}, {None, 0}):  # until all end, or one fails
            time.sleep(_PAUSE)


def _memory_limits() -> list[int]:
    """The machine's, and the container's."""
    limits = []
    with contextlib.suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _MEMORY_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # "max" is no limit
            limits.append(int(Path(path).read_text()))
    return limits


class _Claimed(BaseException):
    """Another helper is compiling a kernel that this call needs."""


def help_out(folder: str, first: str) -> None:
    """A helper's whole work. Each starts at another call."""
    calls = pickle.loads(Path(folder, "calls").read_bytes())
    calls = calls[int(first) :] + calls[: int(first)]
    with eagerly(), spare_cache(Path(folder)):
        for _ in range(_MOST_PAUSES):
            calls = [call for call in calls if not _completes(call, Path(folder))]
            if not calls:
                break
            time.sleep(_PAUSE)
    os._exit(0)  # the kernels are on disk, and the caller need not wait while all memory is freed


def _completes(call: Call, folder: Path) -> bool:
    claims: set[Path] = set()

    def claim(kernel: str) -> None:
        try:
            (folder / kernel).touch(exist_ok=folder / kernel in claims)
        except FileExistsError:
            raise _Claimed from None
        claims.add(folder / kernel)

    try:
        with on_compile(claim):
            call()
    except _Claimed:
        return False
    finally:
        for path in claims:
            path.unlink()
    return True
