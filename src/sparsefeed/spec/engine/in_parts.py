"""Works through a large block a few columns at a time, so that each is used while it is in the cache."""

import dataclasses
from typing import TYPE_CHECKING

from sparsefeed.runtime.threads import in_order
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.engine.passes import Range
from sparsefeed.tables.table_block import TableBlock

if TYPE_CHECKING:
    from sparsefeed.spec.engine.plan import Plan

_CELLS = 1 << 17  # of a part


class InParts:
    """Gives what `plan.batch` gives, for a block that can make `some` of its columns alone."""

    def __init__(self, plan: "Plan") -> None:
        self.plan = plan
        self.parts: dict[int, list[Plan]] = {}  # by how many independent plans each joins

    def __call__(self, block: TableBlock, threads: int | None) -> Batch:
        some, present = block.some, set(block.names)
        assert some

        def run(part: "Plan") -> Batch:
            names = [name for name in (*part.required, *part.optional) if name in present]
            return part.batch(Range(TableBlock(some(names), len(block)), 0, len(block)).rows())

        *batches, whole = in_order(run, self._parts(max(1, _CELLS >> len(block).bit_length() - 1)), threads)
        features = {name: x for batch in batches for name, x in batch.features.items()}
        whole.features = {name: features[name] for name in self.plan.encoders}
        return whole

    def _parts(self, size: int) -> list["Plan"]:
        if size not in self.parts:
            *single, rest = self.plan.independent
            parts = []
            for first in range(0, len(single), size):
                encoders = {
                    name: one for plan in single[first : first + size] for name, one in plan.encoders.items()
                }
                parts.append(dataclasses.replace(single[first], encoders=encoders))
            self.parts[size] = [*parts, rest]
        return self.parts[size]
