"""Cuts the pieces of a pass into batches of one size."""

from collections.abc import Iterable, Iterator

import numpy as np

from sparsefeed.files.libsvm_data import Skipped, group_starts
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.passes import Piece, nothing_left


def in_batches(pieces: Iterable[Piece], size: int, is_whole: bool) -> Iterator[Batch]:
    """Batches end only between groups, and only once the next row is seen: the last takes the last errors.

    Only if the pieces are the whole input is it an error that they have no good row.
    """
    held: list[Batch] = []
    rows, skipped = 0, Skipped()

    def finish(parts: list[Batch]) -> Batch:
        batch = parts[0] if len(parts) == 1 else Batch.concatenate(parts)
        batch.skipped = skipped
        return batch

    for piece in pieces:
        batch, start = piece.result, 0
        skipped.add(piece.skipped, piece.errors)
        if not piece.rows:
            continue
        if batch.qid is not None:
            cuts = np.append(group_starts(batch.qid, held[-1].qid if held else None), piece.rows)
        while True:
            end = min(start + max(0, size - rows), piece.rows)
            if batch.qid is not None:
                end = int(cuts[cuts.searchsorted(end)])
            if start < end:
                held.append(batch if end - start == piece.rows else batch[start:end])
                rows += end - start
            if end == piece.rows:
                break
            yield finish(held)
            held, rows, skipped, start = [], 0, Skipped(), end
    if skipped and not held and is_whole:
        raise nothing_left(skipped)
    if held or skipped:
        yield finish(held or [batch])
