"""Two threads against one."""

from functools import partial

import numpy as np

import sparsefeed as sf
from benchmarks import inputs
from benchmarks.harness import compare


def same(ours, theirs):
    assert np.array_equal(*(getattr(x, "features", x).indices for x in (ours, theirs)))


def rows():
    for work in (
        partial(sf.read_libsvm, inputs.libsvm_file("short floats")),
        partial(sf.hash_tokens, inputs.tags(), inputs.WIDTH),
        partial(sf.parse_kv, inputs.key_values(), inputs.WIDTH),
    ):
        name, one = f"`{work.func.__name__}` on two threads", {"`threads=1`": partial(work, threads=1)}
        yield compare(name, partial(work, threads=2), one, check=same, target=1.7)
