"""What a shard must learn from others' lines: whether rows have qids, and where queries end."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from sparsefeed.io.sources import Source
from sparsefeed.io.splits import Portion, Split, deal
from sparsefeed.kernels.formats.libsvm_parser import HAS_QID
from sparsefeed.kernels.text.spans import MARGIN
from sparsefeed.libsvm.line_blocks import sample_blocks
from sparsefeed.libsvm.parse import Dialect, ParsedLines


def sampled(files: Sequence[Source], dialect: Dialect, encoding: str) -> Iterator[ParsedLines]:
    """The input from its start, in small blocks."""
    for file in files:
        for block in sample_blocks(Split(file), dialect, encoding):
            yield block.parse(dialect)


def starts_with_qid(files: Sequence[Source], dialect: Dialect, encoding: str) -> bool:
    """Whether the first good row has one."""
    for parsed in sampled(files, dialect, encoding) if dialect.qid else ():
        good = parsed.good_rows()
        if good.any():
            return bool(parsed.rows_with(HAS_QID)[good.argmax()])
    return False


def whole_queries(splits: list[Split], portion: Portion, dialect: Dialect) -> list[Split]:
    """That portion of plain files, with both its ends moved on to where a query ends."""
    rest = _after_query(splits, portion.start, dialect) if portion.start else splits
    beyond = _after_query(splits, portion.stop, dialect)
    own = rest[: len(rest) - len(beyond)]
    if beyond:
        last = rest[len(own)]
        own.append(replace(last, portion=Portion(last.portion.start, beyond[0].portion.start)))
    return own


def _after_query(splits: list[Split], start: Fraction | int, dialect: Dialect) -> list[Split]:
    """All that follows the query of the first good row from `start` on."""
    rest = deal(splits, Portion(start, 1))
    qid = None
    for number, split in enumerate(rest):
        position = 0
        for block in sample_blocks(split, dialect, "utf-8"):
            for lines, _ in block.splits:
                position = lines.start
            parsed = block.parse(dialect)
            rows = np.flatnonzero(parsed.good_rows() & parsed.rows_with(HAS_QID))
            if parsed.qid is not None and len(rows):
                qid = parsed.qid[rows[0]] if qid is None else qid
                others = rows[parsed.qid[rows] != qid]
                if len(others):
                    position += int(parsed.lines.starts[parsed.parts.numbers[others[0]]]) - MARGIN
                    cut = max(Fraction(position, split.file.size), split.portion.start)
                    return [replace(split, portion=Portion(cut, split.portion.stop)), *rest[number + 1 :]]
            position += len(block.text) - 2 * MARGIN
    return []
