"""A column's guess is tried on all rows, and mended where cells are refused."""

import contextlib
import copy
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.columns.cells.blocks import Cells, cut_block
from sparsefeed.errors import ParseError
from sparsefeed.runtime.compile import Array
from sparsefeed.spec.draft.guess import Guess
from sparsefeed.spec.draft.guessing import guess_column
from sparsefeed.spec.draft.numbers import RARE, Numbers
from sparsefeed.spec.draft.pieces import Piece
from sparsefeed.spec.draft.sample import NO_TEXT, Sample, trimmed
from sparsefeed.spec.draft.tallies import tally_for
from sparsefeed.spec.engine.passes import Pass, Range
from sparsefeed.spec.engine.rows import Rows, take
from sparsefeed.spec.engine.targets import read_target
from sparsefeed.spec.tokens import Tokens
from sparsefeed.tables.table_block import TableBlock

MAX_LABEL_VALUES = 10_000

_FURTHER_CELLS = 20_000  # of some rows, that join the sample for a new guess


class Trial:
    """Of one column. `bad` has the numbers of the rows that it still refuses, and `error` says why."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.has_run = False
        self.start_over()

    def start_over(self) -> None:
        self.bad: list[Array] = []
        self.error: ParseError | None = None
        self.is_partial = False  # whether earlier rows were read by an earlier guess

    def guess_again(self) -> bool:
        """Whether the sample now gives another guess."""
        raise NotImplementedError

    def read(self, rows: Rows) -> Any:
        """What `add` takes. It leaves no trace."""
        raise NotImplementedError

    def add(self, seen: Any) -> None:
        pass

    def run(self, cells: Cells, piece: Piece) -> None:
        """Cells that are refused join the sample, until the guess stays as it is."""
        if not piece.is_sampled and self.sample.variety <= 1:
            self._look_for_news(cells)
        seen, refused, error = self._attempt(cells, piece.own)
        while len(refused) and not piece.is_sampled and self._mends(cells, refused):
            seen, refused, error = self._attempt(cells, piece.own)
        for one in seen:
            self.add(one)
        if error:
            self.bad.append(piece.first_row + refused)
            self.error = self.error or error
        self.has_run = True

    def _look_for_news(self, cells: Cells) -> None:
        """A sorted table may start with nothing but one value, or none."""
        distinct = cells
        with contextlib.suppress(AttributeError, pa.ArrowException):  # lists have no such shortcut
            distinct = cells.unique()  # type: ignore[union-attr]
        variety = self.sample.variety
        self.sample.add(distinct)
        if self.sample.variety > variety:
            self.sample.add(cells[:_FURTHER_CELLS])
            self.guess_again()

    def _mends(self, cells: Cells, refused: Array) -> bool:
        """Faults that mend nothing are forgotten, or over many rows they would outweigh the sample."""
        earlier = self.sample
        self.sample = copy.copy(earlier)
        self.sample.add(take(cut_block(cells, 0, len(cells)), refused[:_FURTHER_CELLS]))
        if self.guess_again():
            return True
        self.sample = earlier
        return False

    def _attempt(self, cells: Cells, own: Range) -> tuple[list[Any], Array, ParseError | None]:
        column = TableBlock({self.sample.name: cells}, len(cells))
        column.layout = own.block.layout  # a decimal comma is not read from columns in memory
        seen: list[Any] = []
        good_before = []
        error = None
        good = 0
        try:
            for outcome in Pass(self.read, self.sample.decimal, skip=True).over([column], 1):
                seen.append(outcome.result)
                good_before.append(good + outcome.skipped_at)
                good += outcome.rows
                error = error or next(iter(outcome.errors), None)
        except ParseError as fault:  # of the column's type
            seen, good_before, error = [], [np.zeros(len(cells), np.int64)], fault
        refused = np.concatenate(good_before)
        return seen, refused + np.arange(len(refused)), error and own.placed(error)


class FeatureTrial(Trial):
    def __init__(self, sample: Sample, stated: str | None) -> None:
        self.stated = stated
        self.guess: Guess = guess_column(sample, stated)
        super().__init__(sample)

    def start_over(self) -> None:
        super().start_over()
        self.tally = tally_for(self.guess, self.sample.name)

    def guess_again(self) -> bool:
        earlier, guess = self.guess, guess_column(self.sample, self.stated)
        self.guess = guess
        if guess.feature == earlier.feature:
            return False
        is_partial = self.is_partial or (self.has_run and earlier.feature is not None)
        self.start_over()
        self.is_partial = is_partial
        return True

    def read(self, rows: Rows) -> Any:
        return self.tally.read(rows)

    def add(self, seen: Any) -> None:
        self.tally.add(seen)


class TargetTrial(Trial):
    """Of the "labels", "weights" or "qid". `values` are those of a label that is text."""

    def __init__(self, sample: Sample, part: str, may_be_text: bool) -> None:
        super().__init__(sample)
        self.part = part
        self.may_be_text = may_be_text
        self.values: Tokens | None = None
        self.guess_again()

    def guess_again(self) -> bool:
        if self.part != "labels":
            return False
        numbers = Numbers.of(self.sample)
        texts = set(map(trimmed, self.sample.texts))
        values = sorted(text for text in texts if text and text.lower() not in NO_TEXT)
        are_faults = not numbers.strays or (len(numbers.texts) > 1 and numbers.stray_share <= RARE)
        if not values or (self.values is None and numbers.texts and are_faults):
            return False
        if not self.may_be_text:
            reason = "several labels must be numbers; convert this one, or draft it as the only label"
            raise ParseError(reason, column=self.sample.name, token=(numbers.strays or values)[0])
        if len(values) > MAX_LABEL_VALUES:
            reason = f"the label is text with over {MAX_LABEL_VALUES:,} values; name another column"
            raise ParseError(reason, column=self.sample.name)
        earlier, self.values = self.values, Tokens.of("label_values", values)
        self.is_partial |= self.has_run and earlier is None
        return earlier is None or len(earlier) < len(values)

    def read(self, rows: Rows) -> Any:
        return read_target(self.part, {self.part: self.sample.name}, self.values, rows)
