"""Times sparsefeed beside its peers."""

import gc
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MEGABYTES = 100  # the size of a large case


@dataclass
class Row:
    """One line of the final table."""

    work: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def best_time(function, budget=1.0):
    """The best seconds per call within about `budget` seconds. Short calls are timed in batches."""
    gc.collect()
    best, calls, runs, began = float("inf"), 1, 0, time.perf_counter()
    while runs < 2 or time.perf_counter() - began < budget:
        start = time.perf_counter()
        for _ in range(calls):
            function()
        taken = time.perf_counter() - start
        best, runs = min(best, taken / calls), runs + 1
        if taken < 0.002:
            calls *= 4
    return best


def compare(work, ours, peers, *, check, target=None):
    """Time `ours` against the fastest of `peers`, a dict of functions by name.

    `check(our_result, peer_result)` asserts that each peer agrees with us. These first calls also warm up.
    """
    result = ours()
    for peer in peers.values():
        check(result, peer())
    del result
    times = {name: best_time(peer) for name, peer in peers.items()}
    fastest = min(times, key=times.get)
    return Row(work, best_time(ours), fastest, times[fastest], target)


def generated(name, write):
    """The path of an input that `write(path)` makes once; later runs find it in the temporary folder."""
    path = Path(tempfile.gettempdir(), "sparsefeed-benchmarks", name)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name(f"draft-{name}")
        write(draft)
        draft.rename(path)
    return path
