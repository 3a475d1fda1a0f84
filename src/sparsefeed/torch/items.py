"""A `Batch` as tensors."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch.utils.data._utils.collate import default_collate_fn_map

from sparsefeed.arguments import check_choice, check_list
from sparsefeed.errors import BadType, require, suggestion
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.training import refuse_nan
from sparsefeed.torch.tensors import COMBINERS, bag_inputs, tensor

Combiners = str | Mapping[str, str]

_PIPED_BYTES = 1 << 20


@dataclasses.dataclass(eq=False, repr=False)
class Item:
    """One batch for a model. Parts that the spec does not have are `None`.

    `dense` holds the `Numeric` features, `[rows, features]`, and `sparse[name]` each other feature's
    `bag_inputs`. `dense`, `labels` and `weights` are float32, `qid` is int64, and `kept` stays Arrow.

    >>> spec = sf.Spec({"city": sf.Identity(9), "age": sf.Numeric()}, label="y")
    >>> item = to_item(spec.transform([{"city": 5, "age": 31, "y": 1}])).to("cpu")
    >>> item.dense.tolist(), item.sparse["city"]["input"].tolist(), item.labels.tolist()
    ([[31.0]], [5], [1.0])
    """

    dense: torch.Tensor
    sparse: dict[str, dict[str, Any]]
    labels: Any
    weights: Any
    qid: Any
    kept: dict[str, Any]

    def __len__(self) -> int:
        return len(self.dense)

    def __repr__(self) -> str:
        return f"<Item of {len(self)} rows: {self.dense.shape[1]} dense, sparse {list(self.sparse)}>"

    def to(self, device: Any, non_blocking: bool = False) -> "Item":
        """The same item on another device."""
        return self._map(lambda part: part.to(device=device, non_blocking=non_blocking))

    def pin_memory(self) -> "Item":
        """The same item in page-locked memory. `DataLoader(pin_memory=True)` calls this."""
        return self._map(torch.Tensor.pin_memory)

    def _map(self, change: Callable[[Any], Any]) -> "Item":
        def changed(part: Any) -> Any:
            return None if part is None else change(part)

        sparse = {name: {key: changed(x) for key, x in bag.items()} for name, bag in self.sparse.items()}
        labels, weights, qid = map(changed, (self.labels, self.weights, self.qid))
        return Item(changed(self.dense), sparse, labels, weights, qid, self.kept)

    def __reduce__(self) -> tuple[Any, ...]:
        """Each tensor that leaves a worker costs a file of shared memory, so those of a type go as one."""
        groups: dict[Any, list[torch.Tensor]] = {}
        counting = torch.arange(len(self), dtype=torch.int32)

        def place(part: torch.Tensor) -> tuple[Any, ...] | int:
            if part.dtype == torch.int32 and part.is_cpu and part.equal(counting):
                return len(counting)  # the offsets of single ids, which are half of their bytes
            group = groups.setdefault(part.dtype, [])
            group.append(part.reshape(-1) if part.ndim != 1 else part)
            return part.dtype, len(group) - 1, tuple(part.shape)

        places = vars(self._map(place))
        packs = {
            dtype: (_for_sending(torch.cat(parts)), [x.numel() for x in parts])
            for dtype, parts in groups.items()
        }
        return _unpacked, (places, packs)


def _for_sending(pack: torch.Tensor) -> Any:
    """An array goes down the worker's pipe, which for a small one is several times quicker."""
    is_plain = (
        pack.is_cpu and not pack.requires_grad and pack.dtype in (torch.int32, torch.int64, torch.float32)
    )
    return pack.numpy() if is_plain and pack.nbytes < _PIPED_BYTES else pack


def _unpacked(places: dict[str, Any], packs: dict[Any, tuple[Any, list[int]]]) -> Item:
    # After a plain split, autograd would take a change to one part for a change to all.
    groups = {
        dtype: torch.as_tensor(pack).unsafe_split_with_sizes(sizes) for dtype, (pack, sizes) in packs.items()
    }

    def part(place: tuple[Any, ...] | int) -> torch.Tensor:
        if isinstance(place, int):
            return torch.arange(place, dtype=torch.int32)
        dtype, number, shape = place
        return groups[dtype][number] if len(shape) == 1 else groups[dtype][number].view(shape)

    return Item(**places)._map(part)


def _refuse_to_collate(*_: Any, **__: Any) -> NoReturn:
    raise BadType("each item is a whole batch already; pass batch_size=None to the DataLoader")


default_collate_fn_map[Item] = _refuse_to_collate  # PyTorch's documented hook


def to_item(batch: Batch, combiner: Combiners = "sum") -> Item:
    """What a `Dataset` makes of a batch, for serving. `combiner` is one name, or a dict of them by feature.

    >>> to_item(sf.Spec({"tags": sf.Hashed(9, delimiter="|")}).transform([{"tags": "a|b"}]), "mean")
    <Item of 1 rows: 0 dense, sparse ['tags']>
    """
    features, dense = _sparse_features("to_item", batch), batch.dense()
    combiners = combiners_by_name(combiner, list(features))
    if np.isnan(dense).any() or any(
        x.values is not None and np.isnan(x.values).any() for x in features.values()
    ):
        refuse_nan(batch)
    sparse = {name: bag_inputs(_weighted(x), combiners[name]) for name, x in features.items()}
    labels, weights = (None if x is None else x.astype(np.float32) for x in (batch.labels, batch.weights))
    return Item(tensor(dense), sparse, tensor(labels), tensor(weights), tensor(batch.qid), batch.kept)


def to_keyed_jagged(batch: Batch | Item, names: Sequence[str] | None = None) -> Any:
    """TorchRec's `KeyedJaggedTensor` of the sparse features in a `Batch` or `Item`, or of those named.

    If any of them has weights, the others get ones.

    >>> spec = sf.Spec({"a": sf.Identity(9), "b": sf.Identity(9)})
    >>> jagged = to_keyed_jagged(spec.transform({"a": [[1, 2], []], "b": [3, 4]}))
    >>> jagged.values().tolist(), jagged.lengths().tolist()
    ([1, 2, 3, 4], [2, 0, 1, 1])
    """
    torchrec = require("torchrec", "torchrec")
    features: dict[str, Any] = (
        batch.sparse if isinstance(batch, Item) else _sparse_features("to_keyed_jagged", batch)
    )
    keys = list(features if names is None else check_list("names", names))
    _check_names(keys, list(features))
    if not keys:
        raise ValueError("a KeyedJaggedTensor needs at least one sparse feature")
    bags = [
        features[key] if isinstance(batch, Item) else bag_inputs(_weighted(features[key])) for key in keys
    ]
    sizes = [len(bag["input"]) for bag in bags]
    bounds = torch.tensor([0, *itertools.accumulate(sizes)], device=bags[0]["input"].device)
    starts = torch.stack([bag["offsets"] for bag in bags]) + bounds[:-1, None]
    weights = [bag["per_sample_weights"] for bag in bags]
    ones = torch.ones(1, device=bounds.device)
    return torchrec.KeyedJaggedTensor(
        keys=keys,
        values=torch.cat([bag["input"] for bag in bags]).long(),
        weights=None
        if all(x is None for x in weights)
        else torch.cat(
            [ones.expand(size) if x is None else x for x, size in zip(weights, sizes, strict=True)]
        ),
        lengths=starts.view(-1).diff(append=bounds[-1:]).int(),
        stride=len(batch),
        length_per_key=sizes,
    )


def combiners_by_name(combiner: Combiners, names: list[str]) -> dict[str, str]:
    """A checked combiner for each of these sparse features."""
    if not isinstance(combiner, Mapping):
        return dict.fromkeys(names, check_choice("combiner", combiner, COMBINERS))
    _check_names(list(combiner), names)
    return {name: check_choice("combiner", combiner.get(name, "sum"), COMBINERS) for name in names}


def _check_names(asked: list[str], names: list[str]) -> None:
    for name in asked:
        if name not in names:
            raise ValueError(f"there is no sparse feature {name!r}; {suggestion(name, names)}")


def _sparse_features(caller: str, batch: Batch) -> dict[str, Sparse]:
    if not isinstance(batch, Batch):
        raise BadType(f"{caller} takes a Batch, as from spec.transform, got {type(batch).__name__}")
    return {name: x for name, x in batch.features.items() if isinstance(x, Sparse)}


def _weighted(x: Sparse) -> Sparse:
    """In a batch even integer values are weights."""
    return x if x.values is None or x.values.dtype.kind == "f" else x.astype(np.float32)
