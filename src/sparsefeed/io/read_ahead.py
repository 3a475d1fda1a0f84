"""Lets all threads read a file on disk, though its blocks are taken one at a time."""

import collections
import functools
import io
import os
from collections.abc import Callable, Generator
from typing import TypeVar

from sparsefeed.io.streams import StoredStream, Stream
from sparsefeed.kernels.text.spans import MARGIN
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import empty
from sparsefeed.runtime.threads import Chore, threads_for_chores

Result = TypeVar("Result")

_LEAST_THREADS = 3  # two seldom wait for each other, and gain more from blocks that stay in their own caches


def read_ahead(
    stream: Stream | io.BufferedReader, size: int, overlap: int, finish: Callable[[Array], Result]
) -> Generator[Result | None, None, None]:
    """For each further `size` bytes, `finish` of those and the `overlap` before them, between margins.

    `None` stands for a block that the caller must read from the stream, as must all after the last.
    """
    stored = stream.raw if isinstance(stream, io.BufferedReader) else stream
    if type(stored) is not StoredStream or type(stored.file) is not io.FileIO or not hasattr(os, "preadv"):
        return
    origin = stored.file.tell() - stored.position  # of a range in its file
    starts = collections.deque(range(stream.tell(), (stored.size or 0) - size + 1, size))
    chores: collections.deque[Chore[Result | None]] = collections.deque()

    def read(start: int) -> Result | None:
        text = empty(overlap + size + 2 * MARGIN, "u1")
        count = os.preadv(stored.file.fileno(), [text[MARGIN:-MARGIN].data], origin + start - overlap)
        return finish(text) if count == overlap + size else None  # the stream will tell what is wrong

    try:
        while starts or chores:
            if not chores and threads_for_chores() < _LEAST_THREADS:
                starts.popleft()
                yield None
                continue
            for _ in range(2):  # the lead grows as the threads are started
                if starts and len(chores) <= threads_for_chores() // 2:
                    chores.append(Chore(functools.partial(read, starts.popleft())))
            yield chores.popleft().result()
    finally:
        for chore in chores:  # the file is about to be closed
            chore.cancel()
