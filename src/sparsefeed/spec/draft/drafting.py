"""A first spec for a table: guessed from a sample, then tried on the rows after it and mended."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sparsefeed.errors import ParseError, printable, quoted
from sparsefeed.io.progress import Progress
from sparsefeed.spec.draft.guessing import (
    BLANKS,
    NO_NUMBER,
    NO_TEXT,
    as_text,
    guess_feature,
    not_numbers,
    with_thousands,
)
from sparsefeed.spec.engine.cell_reader import is_float32
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.kinds.feature import Feature
from sparsefeed.spec.kinds.hashed import Hashed
from sparsefeed.spec.kinds.numeric import Numeric
from sparsefeed.spec.kinds.vocabulary import Vocabulary
from sparsefeed.spec.spec import Spec
from sparsefeed.tables.any_table import read_table
from sparsefeed.tables.csv_layout import Csv
from sparsefeed.tables.table_block import TableBlock, missing_columns

SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 1_000_000
MAX_LABEL_VALUES = 10_000

_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?")
_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.[0-9]+)?|__index_level_0__")


def draft_toml(
    source: Any, roles: dict[str, str], keep: list[str], csv: Csv, max_rows: int, progress: Progress
) -> str:
    """`roles` names the columns of the label, the weight and the group. Remarks come as comments."""
    with contextlib.closing(read_table(source, None, csv=csv, progress=progress)) as blocks:
        draft, rows = _Draft(blocks, roles, keep, csv), 0
        for block in itertools.chain(draft.sampled, blocks):
            if rows >= max_rows:
                draft.remarks.append(f"Only the first {rows:,} rows were read; --rows reads more.")
                break
            draft.mend(block)
            rows += len(block)
    spec = draft.spec()
    return "".join(f"# {printable(remark)}\n" for remark in draft.remarks) + "\n" + spec.to_toml().lstrip()


class _Draft:
    def __init__(
        self, blocks: Iterator[TableBlock], roles: dict[str, str], keep: list[str], csv: Csv
    ) -> None:
        self.remarks = ["A draft: check each feature's kind, and remove those that you do not want."]
        self.sampled, self.cells = _sample(blocks)
        self.source = self.sampled[0].source
        if not any(self.cells.values()):
            raise ParseError("the table has no rows to draft a spec from", source=self.source)
        self.csv = _completed(csv, self.sampled[0].layout, self.cells)
        self.roles = {role: self._column(name) for role, name in roles.items()}
        self.keep = [self._column(name) for name in keep]
        others = [name for name in self.cells if name not in (*self.roles.values(), *self.keep)]
        for name in [name for name in others if _is_index(name, self.sampled[0].layout)]:
            self.remarks.append(f"Left out {quoted(name)}: it has no name of its own, like pandas' index.")
            others.remove(name)
        self.features = {name: guess_feature(name, self.cells[name], self.csv.decimal) for name in others}
        self.label_texts: set[str] = set()  # those that are numbers too, as long as they are few
        self.label_strays: set[str] = set()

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
                self._guess_again(name, _listed(cells))
            while (feature := self.features.get(name)) and (error := self._refusal(name, feature, block)):
                row = error.row or 0
                self._guess_again(name, _listed(cells[row : row + 1000]))
                if self.features[name] == feature:
                    self.remarks.append(f"Left out {quoted(name)}: {error.detail}")
                    del self.features[name]

    def _guess_again(self, name: str, cells: list[Any]) -> None:
        self.cells[name] += itertools.islice((cell for cell in cells if cell not in (None, "")), 1000)
        self.features[name] = guess_feature(name, self.cells[name], self.csv.decimal)

    def _refusal(self, name: str, feature: Feature, block: TableBlock) -> ParseError | None:
        if isinstance(feature, Vocabulary):  # this reads alike, and needs no fit
            feature = Hashed(1, dtype=feature.dtype, missing=feature.missing)
        plan = Plan.of(Spec({name: feature}, csv=self.csv))
        column = TableBlock({name: block.columns[name]}, len(block))
        column.layout = block.layout
        try:
            list(plan.run(plan.batch, [column], "raise", None))
        except ParseError as error:
            return error
        return None

    def _add_labels(self, cells: Any) -> None:
        distinct = cells.unique().to_pylist() if isinstance(cells, pa.Array | pa.ChunkedArray) else cells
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
            self.remarks.append("Some rows have no label; pass --on-error skip to leave them out.")
        return sorted(self.label_texts - absent) if is_text else None

    def _mind_commas(self) -> None:
        """Numbers that the spec cannot read would pass for lists, tokens or markers of missing values."""
        for name, feature in list(self.features.items()):
            cells = [cell for cell in self.cells[name] if isinstance(cell, str)]
            if "," not in "".join(cells):
                continue
            texts = {cell.strip(BLANKS) for cell in cells}
            texts = {text for text in texts if text and text.lower() not in NO_NUMBER}
            if example := with_thousands(texts):
                reason = f"numbers such as {quoted(example)} have separators of thousands; save them without"
                self.remarks.append(f"Left out {quoted(name)}: {reason}.")
                del self.features[name]
            elif getattr(feature, "delimiter", None) == "," and not not_numbers(texts, ","):
                self.remarks.append(f"If {quoted(name)} holds numbers and not lists, pass --decimal ,")

    def spec(self) -> Spec:
        self._mind_commas()
        features = {name: feature for name, feature in self.features.items() if feature}
        if not features:
            reason = ". ".join(["no column is left to make a feature of", *self.remarks[1:]])
            raise ParseError(reason, source=self.source)
        if unread := [quoted(name) for name in self.features if name not in features]:
            self.remarks.append(f"Left out, as empty or of a type that no kind reads: {', '.join(unread)}")
        gaps = [
            quoted(name)
            for name, feature in features.items()
            if isinstance(feature, Numeric) and (feature.missing or {None, ""} & set(self.cells[name]))
        ]
        if gaps:
            self.remarks.append(f"Missing numbers are NaN, unless you add fill_missing: {', '.join(gaps)}")
        if narrow := [quoted(name) for name in features if is_float32(self.sampled[0].columns.get(name, []))]:
            self.remarks.append(f'If you make these bucketized, add dtype = "float32": {", ".join(narrow)}')
        if any(isinstance(feature, Vocabulary) for feature in features.values()):
            self.remarks.append("`sparsefeed fit` learns the vocabularies.")
        if "label" not in self.roles:
            self.remarks.append("There is no label; name its column with --label.")
        csv = None if self.csv == Csv() else self.csv
        return Spec(features, **self.roles, keep=self.keep, label_values=self._label_values(), csv=csv)


def _sample(blocks: Iterator[TableBlock]) -> tuple[list[TableBlock], dict[str, list[Any]]]:
    """The first blocks, and each column's cells among their first rows."""
    sampled, rows = [], 0
    cells: dict[str, list[Any]] = {}
    for block in blocks:
        wanted = min(SAMPLE_ROWS, max(100, SAMPLE_CELLS // max(len(block.names), 1))) - rows
        for name, column in block.columns.items():
            cells.setdefault(name, []).extend(_listed(column[: max(wanted, 0)]))
        sampled.append(block)
        rows += len(block)
        if len(block) >= wanted:
            break
    return sampled, cells


def _is_index(name: str, layout: Any) -> bool:
    is_unnamed = name == "column_1" and layout is not None and not layout.names[0]
    return is_unnamed or bool(_PANDAS_INDEX.fullmatch(name))


def _listed(cells: Any) -> list[Any]:
    if isinstance(cells, list):
        return cells
    if cells.null_count == len(cells):
        return [None] * len(cells)
    if pa.types.is_temporal(cells.type):  # no kind reads them, and not all have a Python value
        return [object()] * len(cells)
    return cells.to_pylist()


def _completed(csv: Csv, layout: Any, cells: dict[str, list[Any]]) -> Csv:
    """With what a later reader could not see: the names if there is no header, and a decimal comma."""
    if layout is None:
        return csv
    if layout.header_line is None:
        csv = dataclasses.replace(csv, separator=layout.separator, names=list(cells))
    if layout.separator != ";":
        return csv
    columns = [{as_text(cell).strip(BLANKS) for cell in column if cell} for column in cells.values()]

    def numbers(decimal: str) -> list[set[str]]:
        return [
            texts
            for texts in columns
            if all(text.lower() in NO_NUMBER for text in not_numbers(texts, decimal))
        ]

    has_commas = any(_DECIMAL_COMMA.fullmatch(text) for texts in numbers(",") for text in texts)
    has_points = any(re.search(r"\.[0-9]", text) for texts in numbers(".") for text in texts)
    return dataclasses.replace(csv, decimal=",") if has_commas and not has_points else csv
