"""One pass over a table: its rows in blocks, on threads, with bad rows refused or left out."""

import contextlib
import heapq
import itertools
import operator
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sparsefeed.columns.cells.blocks import ROW_BYTES, cut_block, mean_bytes
from sparsefeed.columns.cells.text import TooMuchText
from sparsefeed.errors import ParseError, Skipped
from sparsefeed.kernels.text.spans import BLOCK_BYTES, MAX_SPAN_BYTES
from sparsefeed.runtime.threads import in_order
from sparsefeed.spec.engine.rows import Rows, WrongType
from sparsefeed.tables.table_block import HastyBlock, TableBlock

Work = Callable[[Rows], Any]

FEW_ROWS = 256
_ALL_COLUMNS = 16  # blocks' worth of bytes in all the columns of a range


class Piece(NamedTuple):
    """The result for some rows, and what was left out among them. The errors are made when they are taken."""

    result: Any
    rows: int
    share: float
    skipped: int = 0
    errors: Iterable[ParseError] = ()


class _Range(NamedTuple):
    block: TableBlock
    start: int
    stop: int


def run(
    work: Work, blocks: Iterable[TableBlock], decimal: str, on_error: str, threads: int | None
) -> Generator[Piece, None, None]:
    """At least one piece. `work` must leave no trace when it raises, since it is then tried on fewer."""
    blocks = iter(blocks)
    first = next(blocks)
    if first.head_starts and first.share == 1:  # with no other block to take, threads share this one
        list(in_order(operator.call, first.head_starts, threads))
    ranges = itertools.chain.from_iterable(map(_ranges, itertools.chain([first], blocks)))
    results = in_order(
        lambda part: _pieces(work, part, decimal, on_error == "skip"),
        list(ranges) if is_whole(first) else ranges,  # one item in a list starts no thread
        threads,
    )
    with contextlib.closing(results):
        for pieces in results:
            yield from pieces


def is_whole(block: TableBlock) -> bool:
    """Whether a first block is a table in memory, which comes as one."""
    return block.source is None and block.share == 1 and not block.errors and not block.layout


def rows_of(block: TableBlock, start: int, stop: int, decimal: str = ".") -> Rows:
    columns, whole = {}, stop - start == block.rows
    for name, cells in block.columns.items():
        columns[name] = cells if whole and type(cells) is list else cut_block(cells, start, stop)
    return Rows(columns, stop - start, decimal if block.layout else ".")


def tally(pieces: Iterable[Piece], skipped: Skipped) -> Iterator[Piece]:
    """The pieces, with what they left out added to `skipped`. If that is every row, it is an error."""
    rows = 0
    for piece in pieces:
        rows += piece.rows
        if piece.skipped:
            skipped.add(piece.skipped, piece.errors)
        yield piece
    if not rows and skipped:
        raise nothing_left(skipped)


def nothing_left(skipped: Skipped) -> ParseError:
    error = skipped.errors[0]
    error.reason += f" (no row is good; all {skipped.count:,} were skipped)"
    return error


def together(errors: list[ParseError]) -> ParseError:
    """The first of several features' errors, which also stands for the bad rows of the others."""
    first = min(errors, key=lambda error: (not isinstance(error, WrongType), error.row or 0))
    if len(errors) > 1:
        first.bad_rows = np.concatenate([_known_rows(error) for error in errors])
    return first


def _known_rows(error: ParseError) -> Any:
    return [error.row or 0] if error.bad_rows is None else error.bad_rows


def _ranges(block: TableBlock) -> list[_Range]:
    """A file's blocks have the right size already, and only the thread that works on one may decode it."""
    rows, count = len(block), 1
    if block.source is None and rows > FEW_ROWS:
        sizes = [rows * (mean_bytes(cells) + ROW_BYTES) / BLOCK_BYTES for cells in block.columns.values()]
        if sum(sizes) > 0.5:
            count = min(rows, 2 * (1 + int(max(*sizes, sum(sizes) / _ALL_COLUMNS) / 2)))
    return [_Range(block, rows * i // count, rows * (i + 1) // count) for i in range(count)]


def _pieces(work: Work, part: _Range, decimal: str, skip: bool) -> Iterable[Piece]:
    block, start, stop = part
    share = block.share * stop / len(block) if block.source is None and not block.first_row and stop else 0
    share, unread = share or block.share * (stop == len(block)), block.errors if start == 0 else ()
    rows = None
    try:
        rows = rows_of(block, start, stop, decimal)
        return [Piece(work(rows), stop - start, share, len(unread), unread)]
    except ParseError as error:
        if isinstance(block, HastyBlock):
            parts = (_Range(sound, 0, len(sound)) for sound in block.checked(skip))
            again = (piece for part in parts for piece in _pieces(work, part, decimal, skip))
            return list(again) if skip else again  # which gives the rows before a malformed line first
        if rows is None:
            raise
        if not skip or isinstance(error, WrongType):
            raise _placed(_first_fault(work, rows, error), block, start) from None
        return _skipping(work, rows, error, part, share)
    except TooMuchText:
        if stop - start == 1:
            reason = f"a cell is over the limit of {MAX_SPAN_BYTES >> 20} MiB; split it into rows"
            raise _placed(ParseError(reason, row=0), block, start) from None
    halves = _Range(block, start, (start + stop) // 2), _Range(block, (start + stop) // 2, stop)
    return [piece for half in halves for piece in _pieces(work, half, decimal, skip)]


def _first_fault(work: Work, rows: Rows, error: ParseError) -> ParseError:
    """A check may fail before the next has seen an earlier row, so the rows before a fault are tried."""
    while error.row and not isinstance(error, WrongType):
        try:
            work(rows[: error.row])
            break
        except ParseError as earlier:
            error = earlier
    return error


def _skipping(work: Work, rows: Rows, error: ParseError, part: _Range, share: float) -> list[Piece]:
    block, start, _ = part
    pieces, bad = [], []
    waiting: list[tuple[Any, ParseError | None]] = [(np.arange(rows.size), error)]
    while waiting:
        numbers, fault = waiting.pop()
        try:
            if fault is None:
                pieces.append(Piece(work(rows.take(numbers)), len(numbers), 0))
                continue
        except WrongType as wrong:
            wrong.row = None if wrong.row is None else int(numbers[wrong.row])
            raise _placed(wrong, block, start) from None
        except ParseError as found:
            fault = found
        bad.append(numbers[_known_rows(fault)])
        rest = np.delete(numbers, _known_rows(fault))
        # Where faults show one at a time, halving keeps the work near linear.
        parts = np.array_split(rest, 2) if len(bad) > 2 and len(rest) > 1 else [rest]
        waiting += [(numbers, None) for numbers in reversed(parts) if len(numbers) or not pieces]
    skipped = np.unique(np.concatenate(bad))

    def errors() -> Iterator[ParseError]:
        for row in map(int, skipped):
            try:
                work(rows[row : row + 1])
            except ParseError as fault:
                yield _placed(fault, block, start + row)

    unread = block.errors if start == 0 else ()
    merged = heapq.merge(unread, errors(), key=lambda fault: fault.line or 0)
    pieces[0] = pieces[0]._replace(skipped=len(unread) + len(skipped), errors=merged)
    pieces[-1] = pieces[-1]._replace(share=share)
    return pieces


def _placed(error: ParseError, block: TableBlock, start: int) -> ParseError:
    source, line, row = (block.source, None, None) if error.row is None else block.locate(start + error.row)
    return ParseError(error.reason, source=source, line=line, row=row, column=error.column, token=error.token)
