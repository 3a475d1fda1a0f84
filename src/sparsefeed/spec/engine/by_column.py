"""Quicker ways than a pass for a table that is all in memory, if nothing in it is bad."""

import contextlib
from collections.abc import Sequence

from sparsefeed.columns.cells.blocks import ROW_BYTES, mean_bytes
from sparsefeed.columns.cells.text import TooMuchText
from sparsefeed.errors import ParseError
from sparsefeed.kernels.text.spans import BLOCK_BYTES
from sparsefeed.runtime.threads import in_order, thread_count
from sparsefeed.spec.batch import Batch, build
from sparsefeed.spec.engine import passes
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.tables.table_block import TableBlock

_MIN_ROWS = 4096
_SMALL_OBJECT = 32  # bytes; the work on such Python objects holds the GIL, so threads only slow it


def whole_batch(plan: Plan, block: TableBlock, threads: int | None) -> Batch | None:
    """`None` leaves the table to a pass, which also finds the first fault or skips rows."""
    if threads is not None:
        thread_count(threads)
    if not passes.is_whole(block):
        return None
    try:
        if block.rows <= passes.FEW_ROWS:
            return plan.batch(passes.rows_of(block, 0, block.rows))
        return _by_column(plan, block, threads) if block.rows >= _MIN_ROWS else None
    except (ParseError, TooMuchText):
        return None


def _by_column(plan: Plan, block: TableBlock, threads: int | None) -> Batch:
    """Each thread takes whole columns, so its blocks are long and their results never leave its cache."""
    sizes = {name: mean_bytes(cells) + ROW_BYTES for name, cells in block.columns.items()}
    if all(isinstance(cells, list) and sizes[name] < _SMALL_OBJECT for name, cells in block.columns.items()):
        threads = 1

    def run(part: Plan, names: Sequence[str], threads: int | None = 1) -> Batch:
        if len(part.features) == len(names) == 1 and not isinstance(cells := block.columns[names[0]], list):
            ((name, feature),) = part.features.items()
            if (x := feature.compute_whole(cells, threads)) is not None:
                return Batch(part.layout, {name: x}, {})
        own = TableBlock({name: block.columns[name] for name in names if name in sizes}, block.rows)
        longest = max((sizes[name] for name in own.columns), default=0)
        count = min(1 + int(block.rows * longest / BLOCK_BYTES), block.rows)

        def compute(number: int) -> tuple[Batch, float]:
            start, stop = block.rows * number // count, block.rows * (number + 1) // count
            return part.batch(passes.rows_of(own, start, stop)), stop / block.rows

        with contextlib.closing(in_order(compute, range(count), threads)) as batches:
            return build(batches)

    work = [(sum(sizes.get(name, 0) for name in names), part, names) for names, part in plan.parts]
    work.sort(key=lambda item: -item[0])
    batches, left = [], sum(size for size, _, _ in work)
    while work and work[0][0] > max(left / (2 * thread_count(threads) - 1), 1):  # too much for one thread
        size, part, names = work.pop(0)
        batches.append(run(part, names, threads))
        left -= size
    batches += in_order(lambda item: run(*item[1:]), work, threads)

    whole = next(batch for batch in batches if not batch.features)  # the labels and the like
    features = {name: x for batch in batches for name, x in batch.features.items()}
    ordered = {name: features[name] for name in plan.features}
    return Batch(plan.layout, ordered, whole.kept, whole.labels, whole.weights, whole.qid)
