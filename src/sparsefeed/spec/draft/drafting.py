"""A first spec for a table: guessed from a sample, then tried on the rows after it and mended."""

import contextlib
import dataclasses
import itertools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells, cut_block
from sparsefeed.columns.cells.nesting import single_items
from sparsefeed.errors import ParseError, quoted
from sparsefeed.io.progress import Progress
from sparsefeed.remedies import call, option
from sparsefeed.spec.draft import guessing
from sparsefeed.spec.draft.guessing import BLANKS, NO_NUMBER, NO_TEXT, as_text, not_numbers
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.engine.targets import Columns, check_label, column_list
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.kinds.hashed import Hashed
from sparsefeed.spec.kinds.numeric import Numeric
from sparsefeed.spec.kinds.vocabulary import Vocabulary
from sparsefeed.spec.spec import Spec
from sparsefeed.tables.any_table import read_table
from sparsefeed.tables.csv_layout import Csv, CsvLayout
from sparsefeed.tables.table_block import TableBlock, Wanted, missing_columns

SAMPLE_ROWS = 20_000
SAMPLE_CELLS = 1_000_000
MAX_LABEL_VALUES = 10_000

_FURTHER_CELLS = 1000  # that join a column's sample for each new guess
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?")
_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.[0-9]+)?|__index_level_0__")


def draft_spec(
    source: object,
    label: str | Sequence[str] | None = None,
    weight: str | None = None,
    group: str | None = None,
    keep: Sequence[str] = (),
    csv: Csv | None = None,
    rows: int = 5_000_000,
    progress: Progress = False,
) -> tuple[Spec, list[str]]:
    """A spec for any table that holds for about so many `rows`, and remarks on it for the user."""
    roles = {"label": check_label(label), "weight": weight, "group": group}
    first_label = next(iter(column_list(roles["label"])), None)
    blocks = read_table(source, Wanted(None, (), first_label), csv=csv, progress=progress)
    with contextlib.closing(blocks):
        draft = _Draft(blocks, roles, keep, csv or Csv())
        done = 0
        for block in itertools.chain(draft.sampled, blocks):
            if done >= rows:
                remedy = option("rows") + " reads more."
                draft.remarks.append(f"Only the first {done:,} rows were read; " + remedy)
                break
            draft.mend(block)
            done += len(block)
    return draft.spec(), draft.remarks


class _Draft:
    def __init__(
        self, blocks: Iterator[TableBlock], roles: Mapping[str, Columns | None], keep: Sequence[str], csv: Csv
    ) -> None:
        self.remarks: list[str] = []
        self.sampled, self.cells = _sample(blocks)
        self.source = self.sampled[0].source
        layout = self.sampled[0].layout
        if not any(self.cells.values()):
            raise ParseError("the table has no rows to draft a spec from", source=self.source)
        self.csv = _completed(csv, layout, self.cells) if layout else csv
        self.roles: dict[str, Any] = {
            role: self._column(names) if isinstance(names, str) else tuple(map(self._column, names))
            for role, names in roles.items()
            if names is not None
        }
        targets = {name for names in self.roles.values() for name in column_list(names)}
        self.keep = [self._column(name) for name in keep]
        self.features: dict[str, Feature | None] = {}
        for name, cells in self.cells.items():
            if name in self.keep or name in targets:
                continue
            is_unnamed = name == "column_1" and layout and not layout.names[0]
            if is_unnamed or _PANDAS_INDEX.fullmatch(name):
                self._leave_out(name, "it has no name of its own, like pandas' index.")
            else:
                self.features[name] = guessing.guess_feature(name, cells, self.csv.decimal)
        self.label_texts: set[str] = set()  # those that are numbers too, as long as they are few
        self.label_strays: set[str] = set()

    def _leave_out(self, name: str, reason: str) -> None:
        self.remarks.append(f"Left out {quoted(name)}: " + reason)
        self.features.pop(name, None)

    def _column(self, name: str) -> str:
        alike = [other for other in self.cells if other.casefold() == name.casefold()]
        if name not in self.cells and len(alike) != 1:
            raise missing_columns([name], list(self.cells), self.source)
        return name if name in self.cells else alike[0]

    def mend(self, block: TableBlock) -> None:
        """A cell that its feature refuses joins the sample, and the guess is made again."""
        for name, cells in block.columns.items():
            if name == self.roles.get("label"):
                self._add_labels(cells)
            elif name in self.features and self.features[name] is None and not any(self.cells[name]):
                self._guess_again(name, cells)
            while feature := self.features.get(name):
                error = self._refusal(name, feature, block)
                if error is None:
                    break
                row = error.row or 0
                self._guess_again(name, cells[row : row + _FURTHER_CELLS])
                if self.features[name] == feature:
                    self._leave_out(name, error.detail)

    def _guess_again(self, name: str, cells: Cells) -> None:
        filled = (cell for cell in _listed(cells) if cell not in (None, ""))
        self.cells[name] += itertools.islice(filled, _FURTHER_CELLS)
        self.features[name] = guessing.guess_feature(name, self.cells[name], self.csv.decimal)

    def _refusal(self, name: str, feature: Feature, block: TableBlock) -> ParseError | None:
        if isinstance(feature, Vocabulary):  # this reads alike, and needs no fit
            feature = Hashed(1, dtype=feature.dtype, missing=feature.missing)
        plan = Plan.of(Spec({name: feature}, csv=self.csv))
        column = TableBlock({name: block.columns[name]}, len(block))
        column.layout = block.layout  # `transform` would not read a decimal comma from columns in memory
        try:
            list(plan.run(plan.batch, [column], "raise", None))
        except ParseError as error:
            return error
        return None

    def _add_labels(self, cells: Cells) -> None:
        try:
            labels = single_items(cut_block(cells, 0, len(cells)), "label")
        except ParseError as error:
            raise ParseError(error.reason, source=self.source) from None
        distinct = labels if isinstance(labels, list) else labels.unique().to_pylist()
        texts = {"" if cell is None else as_text(cell).strip(BLANKS) for cell in distinct}
        spelled = (as_text(cell) for cell in distinct if isinstance(cell, str | bytes))
        self.label_strays |= not_numbers(spelled, self.csv.decimal)
        self.label_texts |= texts if len(self.label_texts) <= MAX_LABEL_VALUES else texts & {""}
        if len(self.label_strays) > MAX_LABEL_VALUES:
            raise self._too_many_labels()

    def _too_many_labels(self) -> ParseError:
        reason = f"the label is text with over {MAX_LABEL_VALUES:,} values; name another column"
        return ParseError(reason, source=self.source, column=self.roles["label"])

    def _label_values(self) -> list[str] | None:
        is_text = any(text.lower() not in NO_NUMBER for text in self.label_strays)
        if is_text and len(self.label_texts) > MAX_LABEL_VALUES:
            raise self._too_many_labels()
        markers = {"", *(NO_TEXT if is_text else NO_NUMBER)}
        if absent := {text for text in self.label_texts | self.label_strays if text.lower() in markers}:
            remedy = "pass " + option("on_error", "skip") + " to leave them out."
            self.remarks.append("Some rows have no label; " + remedy)
        return sorted(self.label_texts - absent) if is_text else None

    def _mind_commas(self) -> None:
        """Numbers that the spec cannot read would pass for lists, tokens or markers of missing values."""
        for name, feature in list(self.features.items()):
            cells = [cell for cell in self.cells[name] if isinstance(cell, str)]
            if "," not in "".join(cells):
                continue
            texts = {cell.strip(BLANKS) for cell in cells}
            texts = {text for text in texts if text and text.lower() not in NO_NUMBER}
            if example := guessing.with_thousands(texts):
                reason = f"numbers such as {quoted(example)} have separators of thousands; save them without."
                self._leave_out(name, reason)
            elif getattr(feature, "delimiter", None) == "," and not not_numbers(texts, ","):
                comma = option("decimal", ",", of="Csv")
                self.remarks.append(f"If {quoted(name)} holds numbers and not lists, pass " + comma)

    def _remark_on(self, names: list[str], remark: str) -> None:
        if names:
            self.remarks.append(f"{remark}: {', '.join(map(quoted, names))}")

    def spec(self) -> Spec:
        self._mind_commas()
        features = {name: feature for name, feature in self.features.items() if feature}
        if not features:
            reason = "no column is left to make a feature of"
            for remark in self.remarks:
                reason += ". " + remark
            raise ParseError(reason, source=self.source)
        unread = [name for name in self.features if name not in features]
        self._remark_on(unread, "Left out, as empty or of a type that no kind reads")
        has_empty = {name for name, cells in self.cells.items() if None in cells or "" in cells}
        numeric = {name: feature for name, feature in features.items() if isinstance(feature, Numeric)}
        gaps = [name for name in numeric if numeric[name].missing or name in has_empty]
        self._remark_on(gaps, "Missing numbers are NaN, unless you add fill_missing")
        if any(isinstance(feature, Vocabulary) for feature in features.values()):
            self.remarks.append(call("Spec.fit", "Spec.fit") + " learns the vocabularies.")
        if "label" not in self.roles:
            self.remarks.append("There is no label; name its column with " + option("label", ...) + ".")
        csv = None if self.csv == Csv() else self.csv
        return Spec(features, **self.roles, keep=self.keep, label_values=self._label_values(), csv=csv)


def _sample(blocks: Iterator[TableBlock]) -> tuple[list[TableBlock], dict[str, list[object]]]:
    """The first blocks, and each column's cells among their first rows."""
    sampled = []
    rows = 0
    cells: dict[str, list[object]] = {}
    for block in blocks:
        wanted = min(SAMPLE_ROWS, max(100, SAMPLE_CELLS // max(len(block.names), 1))) - rows
        for name, column in block.columns.items():
            cells.setdefault(name, []).extend(_listed(column[: max(wanted, 0)]))
        sampled.append(block)
        rows += len(block)
        if len(block) >= wanted:
            break
    return sampled, cells


def _listed(cells: Cells) -> list[object]:
    if isinstance(cells, list):
        return list(map(_plain_cell, cells))
    if cells.null_count == len(cells):
        return [None] * len(cells)
    if pa.types.is_temporal(cells.type):  # no kind reads them, and not all have a Python value
        return [object()] * len(cells)
    return cells.to_pylist()


def _plain_cell(cell: object) -> object:
    """A Python object as Arrow would give it."""
    if isinstance(cell, np.ndarray | np.generic):
        return cell.tolist()
    if cell is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    return list(cell) if isinstance(cell, tuple | set | frozenset) else cell


def _completed(csv: Csv, layout: CsvLayout, cells: dict[str, list[object]]) -> Csv:
    """With what a later reader could not see: the names if there is no header, and a decimal comma."""
    if layout.header_line is None:
        csv = dataclasses.replace(csv, separator=layout.separator, names=list(cells))
    if layout.separator != ";":
        return csv
    columns = [{as_text(cell).strip(BLANKS) for cell in column if cell} for column in cells.values()]

    def numbers(decimal: str) -> Iterator[str]:
        """The cells of the columns that hold only numbers with this mark."""
        for texts in columns:
            if all(text.lower() in NO_NUMBER for text in not_numbers(texts, decimal)):
                yield from texts

    has_commas = any(map(_DECIMAL_COMMA.fullmatch, numbers(",")))
    has_points = any(re.search(r"\.[0-9]", text) for text in numbers("."))
    return dataclasses.replace(csv, decimal=",") if has_commas and not has_points else csv
