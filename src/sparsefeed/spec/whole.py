"""Quicker ways than a pass for a table that is all in memory, if nothing in it is bad."""

from collections.abc import Sequence
from itertools import pairwise

from sparsefeed.columns.blocks import ROW_BYTES, mean_bytes
from sparsefeed.columns.text import TooMuchText
from sparsefeed.errors import ParseError
from sparsefeed.files.tables import TableBlock
from sparsefeed.kernels.spans import BLOCK_BYTES
from sparsefeed.kernels.threads import in_order, thread_count
from sparsefeed.spec import passes
from sparsefeed.spec.batch import Batch, build
from sparsefeed.spec.plan import Plan

_MIN_ROWS = 4096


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


def _by_column(plan: Plan, block: TableBlock, threads: int | None) -> Batch | None:
    """Each thread takes whole columns, so its blocks are long and their results never leave its cache."""
    sizes = {name: mean_bytes(cells) + ROW_BYTES for name, cells in block.columns.items()}
    work = [(sum(sizes.get(name, 0) for name in names), names, part) for names, part in plan.parts]
    work.sort(key=lambda item: -item[0])
    if work[0][0] > sum(size for size, _, _ in work) / (2 * thread_count(threads) - 1):
        return None

    def run(item: tuple[float, Sequence[str], Plan]) -> Batch:
        _, names, part = item
        if len(part.features) == len(names) == 1 and not isinstance(cells := block.columns[names[0]], list):
            ((name, feature),) = part.features.items()
            if (x := feature.compute_whole(cells)) is not None:
                return Batch(part.layout, {name: x}, {})
        own = TableBlock({name: block.columns[name] for name in names if name in sizes}, block.rows)
        count = min(
            1 + int(block.rows * max((sizes[name] for name in own.columns), default=0) / BLOCK_BYTES),
            block.rows,
        )
        bounds = [block.rows * i // count for i in range(count + 1)]
        return build(
            (part.batch(passes.rows_of(own, start, stop)), stop / block.rows)
            for start, stop in pairwise(bounds)
        )

    whole = Batch(plan.layout, dict.fromkeys(plan.features), {})
    for batch in in_order(run, work, threads):
        whole.features |= batch.features
        if not batch.features:
            whole.labels, whole.weights, whole.qid, whole.kept = (
                batch.labels,
                batch.weights,
                batch.qid,
                batch.kept,
            )
    return whole
