"""Weights that turn a sum of embeddings into their mean."""

import math

from sparsefeed.runtime.compile import Array, kernel


@kernel
def normalise(start: int, stop: int, offsets: Array, weights: Array, root: bool) -> None:
    """Divide each row by its sum, or by the `root` of its squares. Weights not above 0 become 0 first."""
    for row in range(start, stop):
        bag = weights[offsets[row] : offsets[row + 1]]
        total = 0.0
        for entry in range(len(bag)):
            weight = 1.0 * bag[entry] if bag[entry] > 0 else 0.0
            total += weight * weight if root else weight
        scale = 1 / (math.sqrt(total) if root else total)
        for entry in range(len(bag)):
            bag[entry] = bag[entry] * scale if bag[entry] > 0 else 0.0
