"""Labels, weights and group ids."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from sparsefeed.arguments import check_list, check_text
from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.columns.cells.faults import NUMBER, refusal
from sparsefeed.columns.cells.forms import Form, form_of, type_forms
from sparsefeed.columns.cells.integers import stored_integers
from sparsefeed.columns.cells.nesting import single_items
from sparsefeed.columns.cells.text import Block, cell_spans
from sparsefeed.errors import BadType, ParseError
from sparsefeed.kernels.hashing.buckets import fingerprints
from sparsefeed.kernels.numbers.number_parser import read_numbers
from sparsefeed.kernels.text.spans import Spans
from sparsefeed.remedies import option
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import FLOAT64, INT64
from sparsefeed.spec.engine.cell_reader import Reader
from sparsefeed.spec.engine.markers import truth_values
from sparsefeed.spec.engine.rows import Rows, WrongType
from sparsefeed.spec.tokens import Tokens

_READER = Reader(strip=True)
_HINTS = {"label": ", or list the texts in " + option("label_values"), "weight": ""}


Columns = str | tuple[str, ...]  # of one target; only labels may have several


def check_label(label: object) -> Columns | None:
    if label is None or isinstance(label, str):
        return label and str(label)
    if isinstance(label, set | frozenset) or not np.iterable(label):
        raise BadType(option("label") + f" must be a string, or a list of them, got {label!r}")
    names = tuple(check_text("each label", name) for name in check_list("label", label))
    if not names or len(set(names)) < len(names):
        raise ValueError(option("label") + f" must list one or more columns, each once, got {label!r}")
    return names


def column_list(columns: Columns | None) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else columns or ()


def read_target(
    part: str, targets: Mapping[str, Columns], label_values: Tokens | None, rows: Rows
) -> Array | None:
    """The "labels", "weights" or "qid". Rows that have no label need none of them."""
    columns = targets[part]
    absent = [name for name in column_list(columns) if name not in rows.columns]
    if absent:
        if any(name in rows.columns for name in column_list(targets.get("labels"))):
            raise WrongType(
                f"there is no column {absent[0]!r}, which rows with a label need for their {part}"
            )
        return None
    if not isinstance(columns, str):
        return np.column_stack([rows.read(name, required_numbers, "label", rows.decimal) for name in columns])
    if part == "qid":
        return rows.read(columns, group_ids)
    if part == "labels" and label_values is not None:
        return rows.read(columns, label_positions, label_values)
    return rows.read(columns, required_numbers, part.removesuffix("s"), rows.decimal)


def required_numbers(block: Block, what: str, decimal: str) -> Array:
    values = _READER.numbers(block, FLOAT64, decimal, what, _HINTS[what])
    if not np.isfinite(values).all():
        _refuse_missing(values != values, what)
        bad = np.flatnonzero(np.isinf(values))
        remedy = "correct it, or pass " + option("on_error", "skip")
        raise refusal(f"the {what} is not finite; " + remedy, str(values[bad[0]]), bad)
    return values


def label_positions(block: Block, label_values: Tokens) -> Array:
    texts = _required_texts(block, "label")
    positions = label_values.positions(texts)
    if (positions < 0).any():  # each program spells booleans in its own way
        listed = {str(text).lower(): position for position, text in enumerate(label_values)}
        false = listed.get("false", listed.get("0", -1))
        true = listed.get("true", listed.get("1", -1))
        positions = np.where(positions < 0, np.array([false, true, -1])[truth_values(texts)], positions)
    bad = np.flatnonzero(positions < 0)
    if len(bad):
        reason = "the label is not in " + option("label_values") + f", {label_values!r}"
        raise refusal(reason, texts.text_at(bad[0]), bad)
    return positions.astype(FLOAT64)


def group_ids(block: Block) -> Array:
    """Whole numbers as they are, also if written `7` or `7.0`, and any other text as its fingerprint."""
    stored = stored_integers(block)
    if stored is not None and stored.offsets is None:
        return stored.values.copy()
    texts = _required_texts(block, "group", as_integers=True)
    numbers, _ = read_numbers(texts, INT64)
    spelled = fingerprints(cell_spans(arrow_numbers(numbers), "a group"))
    hashes = fingerprints(texts)
    is_number = spelled == hashes
    if not is_number.all():
        floats = np.flatnonzero((texts.text[texts.ends - 2] == ord(".")) & (texts.ends - texts.starts > 2))
        wholes = texts.take(floats)
        are_whole = fingerprints(wholes._replace(ends=wholes.ends - 2)) == spelled[floats]
        is_number[floats] = are_whole & (wholes.text[wholes.ends - 1] == ord("0"))
    return np.where(is_number, numbers, hashes.view(INT64))


def _required_texts(block: Block, what: str, as_integers: bool = False) -> Spans:
    block = single_items(block, what)
    if isinstance(block, pa.BooleanArray):
        block = block.cast(pa.string())
    elif isinstance(block, list) and Form.BOOLEAN in type_forms(block):
        block = [str(cell).lower() if form_of(cell) is Form.BOOLEAN else cell for cell in block]
    try:
        offsets, texts = _READER.split(block, as_integers)
    except ParseError as error:
        if NUMBER.fullmatch(error.token or ""):
            error.reason = (
                f"the {what} is a float, which has no one spelling; convert the column to integers or text "
                "(pandas makes floats of integers with gaps, unless it reads them as 'Int64')"
            )
        raise
    _refuse_missing(offsets[1:] == offsets[:-1], what)
    return texts


def _refuse_missing(missing: Array, what: str) -> None:
    if missing.any():
        remedy = "fill it in, or pass " + option("on_error", "skip")
        remedy += "; to score rows, leave out the whole column or key"
        raise refusal(f"the {what} is missing; " + remedy, None, np.flatnonzero(missing))
