"""What each feature finds in a table."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsefeed.kernels.hashing.token_table import HEAD
from sparsefeed.kernels.text.spans import MARGIN, Spans
from sparsefeed.runtime.memory import INT32, INT64, readonly
from sparsefeed.spec.engine.encoder import Encoders
from sparsefeed.spec.engine.rows import Rows
from sparsefeed.spec.learn.counting import Counter
from sparsefeed.spec.outputs import Ids

_BUCKETS_PER_TOKEN = 10  # then under a tenth of the tokens collide
_STEP = 1 << 20
_CHANGING = {"if_empty", "max_length"}  # the options that hide what the table holds


@dataclass(frozen=True)
class FeatureReport:
    """One feature's part of `Spec.report`. What does not apply to its kind is `None`.

    `missing` is the share of rows without a value, `colliding` that of distinct tokens whose id another
    one has too, and `unknown` that of all tokens which are not in the vocabulary.

    >>> sf.Spec({"tags": sf.Hashed(1000, "|")}).report({"tags": ["a|b|a", ""]})["tags"].tokens_per_row
    1.5
    """

    kind: str
    rows: int
    missing: float
    tokens_per_row: float | None = None
    longest_row: int | None = None
    distinct: int | None = None
    colliding: float | None = None
    unknown: float | None = None
    suggested_buckets: int | None = None


class Surveys:
    """Adds up those of one feature, from any thread."""

    def __init__(self, name: str, others: Encoders) -> None:
        feature = others.features[name]
        self.changes = _CHANGING.intersection(feature.core.options(defaults=False))
        as_found = feature.replace(dict.fromkeys(self.changes)).bind(name, others.features.__getitem__)
        self.encoder = as_found.encoder(others)
        self.kind = feature.kind
        self.has_tokens = isinstance(feature.core.output, Ids)
        self.counter = Counter()
        self.lock = threading.Lock()
        self.rows = self.empty = self.tokens = self.longest = 0
        self.unknown: int | None = None
        self.is_hashed = False

    def add(self, rows: Rows, computed: Any) -> None:
        """`computed` is what the feature gives for these rows, which will do unless it fills or cuts them."""
        tokens, ids, unknown = self.encoder.survey(
            rows, self.encoder.compute(rows) if self.changes else computed
        )
        lengths = np.diff(tokens.offsets)
        for start in range(0, tokens.nnz if self.has_tokens else 0, _STEP):
            some = slice(start, start + _STEP)
            self.counter.add(_as_spans(tokens.indices[some], 0 if ids is None else ids[some]))
        with self.lock:
            self.rows += len(lengths)
            self.tokens += tokens.nnz
            self.empty += int(np.count_nonzero(lengths == 0))
            self.longest = max(self.longest, int(lengths.max(initial=0)))
            self.is_hashed = ids is not None
            if unknown is not None:
                self.unknown = unknown + (self.unknown or 0)

    def finish(self) -> FeatureReport:
        common = self.kind, self.rows, self.empty / max(self.rows, 1)
        if not self.has_tokens:
            return FeatureReport(*common)
        table = self.counter.finish()
        colliding = suggested = None
        if self.is_hashed:
            _, sharing = np.unique(table.records[table.places() + HEAD + 1], return_counts=True)
            colliding = int(sharing[sharing > 1].sum()) / max(table.size, 1)
            suggested = 1 << max(_BUCKETS_PER_TOKEN * table.size - 1, 1).bit_length()
        unknown = None if self.unknown is None else self.unknown / max(self.tokens, 1)
        per_row = self.tokens / max(self.rows, 1)
        return FeatureReport(*common, per_row, self.longest, table.size, colliding, unknown, suggested)


def _as_spans(tokens: np.ndarray, ids: np.ndarray | int) -> Spans:
    """Each token with its id as 16 bytes, so that a token table can count the distinct pairs."""
    margin = MARGIN // 16
    pairs = np.zeros((len(tokens) + 2 * margin, 2), INT64)
    pairs[margin:-margin, 0] = tokens
    pairs[margin:-margin, 1] = ids
    bounds = np.arange(MARGIN, MARGIN + 16 * len(tokens) + 1, 16, dtype=INT32)
    return Spans(readonly(pairs.view(np.uint8).ravel()), bounds[:-1], bounds[1:])
