"""The one way that work is split across threads."""

import contextlib
import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

from sparsefeed.arguments import check_integer

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_AHEAD = 32  # items that are in work or wait for the caller, which bounds memory on any machine

_END: Any = object()


def thread_count(threads: int | None) -> int:
    """`threads`, or by default the cores that this process may use, capped by `OMP_NUM_THREADS`."""
    if threads is not None:
        return check_integer("threads", threads)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min([cores, *_cgroup_quotas()])
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) else cores


@functools.cache
def _cgroup_quotas(root: Path = Path("/")) -> list[int]:
    """The cores' worth of time that a container may use: this process's cgroups, and those above them."""
    quotas = []
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # versions 1 and 2
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:  # in a container, only the top one may be there
            folder = root / "sys/fs/cgroup" / controllers / group
            with contextlib.suppress(OSError, ValueError):  # "max" is no quota
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Generator[Result, None, None]:
    """`map(work, items)` on up to `threads` threads, the caller's included.

    Results and exceptions come in input order, and the threads run only a few items ahead. A single
    item runs inline. Threads end with the iteration, so there is no pool for a fork to break.
    """
    count = thread_count(threads)
    if count == 1 or (isinstance(items, list | range) and len(items) < 2):
        yield from map(work, items)
    else:
        yield from _Crew(work, iter(items), count).results()


class _Crew(Generic[Item, Result]):
    """Threads that each take the next item, so that reading it leaves it in the cache that needs it."""

    def __init__(self, work: Callable[[Item], Result], items: Iterator[Item], size: int) -> None:
        self.work = work
        self.items = items
        self.size = min(size, MAX_AHEAD)
        self.helpers: list[threading.Thread] = []
        self.taking = threading.Lock()
        self.taken = 0
        self.closed = False
        self.changed = threading.Condition()
        self.room = min(2 * size, MAX_AHEAD)  # items that may yet start before the caller takes a result
        self.outcomes: dict[int, tuple[Result, BaseException | None]] = {}

    def results(self) -> Iterator[Result]:
        process = os.getpid()
        try:
            for number in itertools.count():
                while self._claim_room(unless_done=number):
                    self._do_next()
                with self.changed:
                    self.changed.wait_for(lambda: number in self.outcomes)  # noqa: B023
                    result, error = self.outcomes.pop(number)
                    self.room += 1
                    self.changed.notify_all()
                if error is not None:
                    raise error
                if result is _END:
                    return
                yield result
                if os.getpid() != process:
                    raise RuntimeError("this iteration began before a fork; start it in the child process")
        finally:
            if os.getpid() == process:
                with self.changed:
                    self.closed = True
                    self.changed.notify_all()
                for helper in self.helpers:
                    if helper is not threading.current_thread():  # the garbage collector may run anywhere
                        helper.join()

    def _help(self) -> None:
        while self._claim_room():
            self._do_next()

    def _claim_room(self, unless_done: int | None = None) -> bool:
        with self.changed:
            self.changed.wait_for(lambda: self.room or self.closed or unless_done in self.outcomes)
            if self.closed or unless_done in self.outcomes:
                return False
            self.room -= 1
            return True

    def _do_next(self) -> None:
        result, error = _END, None
        try:
            with self.taking:
                number = self.taken
                self.taken += 1
                item = _END if self.closed else next(self.items, _END)
                if item is not _END and len(self.helpers) < self.size - 1:
                    helper = threading.Thread(target=self._help, name="sparsefeed", daemon=True)
                    helper.start()
                    self.helpers.append(helper)
            if item is not _END:
                result = self.work(item)
        except KeyboardInterrupt:
            raise
        except BaseException as caught:
            error = caught
        with self.changed:
            self.outcomes[number] = result, error
            self.closed |= result is _END
            self.changed.notify_all()
