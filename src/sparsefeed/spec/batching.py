"""Cuts the pieces of a pass into batches of one size."""

from collections.abc import Iterable, Iterator

from sparsefeed.files.batch_ends import BatchEnds
from sparsefeed.files.libsvm_data import Skipped
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.passes import Piece, nothing_left


def in_batches(pieces: Iterable[Piece], size: int, is_whole: bool) -> Iterator[Batch]:
    """A piece's bad rows go with the batch that is open when it comes, so the last takes the last errors.

    Only if the pieces are the whole input is it an error that they have no good row.
    """
    held: list[Batch] = []
    ends, skipped = BatchEnds(size), Skipped()

    def finish(parts: list[Batch]) -> Batch:
        batch = parts[0] if len(parts) == 1 else Batch.concatenate(parts)
        batch.skipped = skipped
        return batch

    for piece in pieces:
        batch = piece.result
        skipped.add(piece.skipped, piece.errors)
        for start, stop in ends.cut(piece.rows, batch.qid):
            if start < stop:
                held.append(batch if stop - start == piece.rows else batch[start:stop])
            if stop < piece.rows:
                yield finish(held)
                held, skipped = [], Skipped()
    if skipped and not held and is_whole:
        raise nothing_left(skipped)
    if held or skipped:
        yield finish(held or [batch])
