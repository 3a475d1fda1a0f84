"""Python iterators as a `tf.data.Dataset`.

`Dataset.from_generator` would do, but it checks each array in Python, and it retunes `malloc` for the whole
process, after which TensorFlow's own ops take longer.
"""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from sparsefeed.runtime.compile import Array

Arrays = Sequence[Array]

MAX_OPEN = 8  # TensorFlow does not tell when it gives up a pass, so the least recently used must go


def from_passes(begin: Callable[[], Iterator[Arrays]], blanks: Arrays) -> tf.data.Dataset:
    """Each pass gives the arrays from `begin()`, which have the types and ranks of the `blanks`."""
    passes = _Passes(begin)

    def advance(number: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.numpy_function(passes.advance, [number], tf.bool), [])

    def element(number: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tensors = tf.numpy_function(passes.ready.pop, [number], [tf.as_dtype(x.dtype) for x in blanks])
        for tensor, blank in zip(tensors, blanks, strict=True):
            tensor.set_shape([None] * blank.ndim)
        return tuple(tensors)

    def one_pass(_: tf.Tensor) -> tf.data.Dataset:
        number = tf.numpy_function(passes.open, [], tf.int64)
        return tf.data.Dataset.from_tensors(number).repeat()

    return tf.data.Dataset.from_tensors(0).flat_map(one_pass).take_while(advance).map(element)


class _Passes:
    """The graph knows each pass by its number."""

    def __init__(self, begin: Callable[[], Iterator[Arrays]]) -> None:
        self.begin = begin
        self.numbers = itertools.count()
        self.lock = threading.Lock()
        self.waiting: dict[int, Iterator[Arrays]] = {}  # in the order of their last use
        self.ready: dict[int, Arrays] = {}

    def open(self) -> np.int64:
        with self.lock:
            if len(self.waiting) >= MAX_OPEN:
                del self.waiting[next(iter(self.waiting))]
            number = next(self.numbers)
            self.waiting[number] = self.begin()
        return np.int64(number)

    def advance(self, number: int) -> bool:
        with self.lock:
            iterator = self.waiting.pop(number, None)
        if iterator is None:
            raise ValueError(f"this pass has failed, or over {MAX_OPEN} were open at once; start a new one")
        if (arrays := next(iterator, None)) is None:
            return False
        with self.lock:
            self.waiting[number] = iterator
            self.ready[number] = arrays
        return True
