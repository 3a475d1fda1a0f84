"""Labels, weights and group ids."""

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.columns.cells.faults import refusal
from sparsefeed.columns.cells.integers import stored_integers
from sparsefeed.columns.cells.text import Block, cell_spans
from sparsefeed.kernels.hashing.buckets import fingerprints
from sparsefeed.kernels.numbers.number_parser import read_numbers
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT64, INT64
from sparsefeed.spec.engine.cell_reader import Reader, truth_values
from sparsefeed.spec.tokens import Tokens

_READER = Reader(strip=True)
_HINTS = {"label": ", or list the texts in label_values", "weight": ""}


def required_numbers(block: Block, what: str, decimal: str) -> Array:
    values = _READER.numbers(block, FLOAT64, decimal, what, _HINTS[what])
    _refuse_missing(values != values, what)
    return values


def label_positions(block: Block, label_values: Tokens) -> Array:
    texts = _required_texts(block, "label")
    positions = label_values.positions(texts)
    if (positions < 0).any():  # each program spells booleans in its own way
        listed = {str(text).lower(): position for position, text in enumerate(label_values)}
        false, true = (
            listed.get(word, listed.get(digit, -1)) for word, digit in (("false", "0"), ("true", "1"))
        )
        positions = np.where(positions < 0, np.array([false, true, -1])[truth_values(texts)], positions)
    if len(bad := (positions < 0).nonzero()[0]):
        raise refusal(f"the label is not in label_values, {label_values!r}", texts.text_at(bad[0]), bad)
    return positions.astype(FLOAT64)


def group_ids(block: Block) -> Array:
    """Integers and their plain decimal text as they are, and any other text as its fingerprint."""
    stored = stored_integers(block)
    if stored is not None and stored.offsets is None:
        return stored.values.copy()
    texts = _required_texts(block, "group")
    hashes, numbers = fingerprints(texts), read_numbers(texts, INT64)[0]
    spelled = fingerprints(cell_spans(arrow_numbers(numbers), "a group"))
    return np.where(spelled == hashes, numbers, hashes.view(INT64))


def _required_texts(block: Block, what: str) -> Spans:
    if isinstance(block, pa.BooleanArray) or (
        isinstance(block, list) and {bool, np.bool_} & set(map(type, block))
    ):
        cells = block if isinstance(block, list) else block.to_pylist()
        block = [str(cell).lower() if isinstance(cell, bool | np.bool_) else cell for cell in cells]
    offsets, texts = _READER.tokens(block)
    counts = np.diff(offsets)
    if len(several := (counts > 1).nonzero()[0]):
        raise refusal(f"the cell is a list, but a row has one {what}", None, several)
    _refuse_missing(counts == 0, what)
    return texts


def _refuse_missing(missing: Array, what: str) -> None:
    if len(bad := missing.nonzero()[0]):
        remedy = 'fill it in, or pass on_error="skip"; to score rows, leave out the whole column or key'
        raise refusal(f"the {what} is missing; {remedy}", None, bad)
