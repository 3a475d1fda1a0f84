"""A `Batch` as tensors."""

import dataclasses
import functools
import itertools
import json
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pyarrow as pa
import torch
from torch.utils import _pytree as pytree
from torch.utils.data._utils.collate import default_collate_fn_map

from sparsefeed.arguments import check_choice, check_list
from sparsefeed.errors import BadType, require, suggestion
from sparsefeed.sparse.container import Sparse
from sparsefeed.spec.batch import Batch
from sparsefeed.spec.id_matrix import IdColumn, id_columns
from sparsefeed.spec.outputs import AnyOutput, Ids, WeightedIds, as_weights, refuse_signs
from sparsefeed.spec.steps import Steps
from sparsefeed.spec.training.finite import check_finite, is_finite
from sparsefeed.torch.tensors import COMBINERS, bag_inputs, tensor

if TYPE_CHECKING:
    from torchrec import KeyedJaggedTensor  # type: ignore[import-untyped]

Bag = dict[str, torch.Tensor]  # as `bag_inputs` gives it
Combiners = str | Mapping[str, str]

_Place = tuple[torch.dtype, int, tuple[int, ...]] | int  # of a tensor in its pack, or the size of a range

_PIPED_BYTES = 1 << 20

# All items of a spec have the same outputs, which would add a fifth to the time of sending each.
_pickled = functools.lru_cache(maxsize=8)(pickle.dumps)
_unpickled = functools.lru_cache(maxsize=8)(pickle.loads)


@dataclasses.dataclass(eq=False, repr=False)
class Item:
    """One batch for a model. Parts that the spec does not have are `None`.

    `dense` holds the `Numeric` features, `[rows, features]`, `padded[name]` a sequence's values and weights,
    and `sparse[name]` each other feature's `bag_inputs`. `dense`, `labels` and `weights` are float32, `qid`
    is int64, and `kept` stays Arrow. An item is a pytree, so `torch.compile` and `torch.export` take it.

    >>> spec = sf.Spec({"city": sf.Identity(9), "age": sf.Numeric()}, label="y")
    >>> item = to_item(spec.transform([{"city": 5, "age": 31, "y": 1}])).to("cpu")
    >>> item.dense.tolist(), item.sparse["city"]["input"].tolist(), item.labels.tolist()
    ([[31.0]], [5], [1.0])
    """

    dense: torch.Tensor
    sparse: dict[str, Bag]
    labels: torch.Tensor | None
    weights: torch.Tensor | None
    qid: torch.Tensor | None
    kept: dict[str, pa.ChunkedArray]
    padded: dict[str, tuple[torch.Tensor, torch.Tensor]] = dataclasses.field(default_factory=dict)
    outputs: tuple[tuple[str, Ids], ...] = ()  # what the spec says of each sparse feature

    def __len__(self) -> int:
        return len(self.dense)

    def __repr__(self) -> str:
        return f"<Item of {len(self)} rows: {self.dense.shape[1]} dense, sparse {list(self.sparse)}>"

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Item":
        """The same item on another device."""
        return _mapped(self, lambda part: part.to(device=device, non_blocking=non_blocking))

    def pin_memory(self) -> "Item":
        """The same item in page-locked memory. `DataLoader(pin_memory=True)` calls this."""
        return _mapped(self, torch.Tensor.pin_memory)

    def to_ids(
        self, names: Sequence[str] | None = None, *, pad: int | None = None, shift: bool = False
    ) -> torch.Tensor:
        """As `Batch.to_ids`, on the item's device.

        >>> spec = sf.Spec({"a": sf.Identity(10), "b": sf.Identity(5)})
        >>> to_item(spec.transform([{"a": 7, "b": 4}])).to_ids(shift=True)
        tensor([[ 7, 14]])
        """
        columns = id_columns(dict(self.outputs), names, pad, shift)
        if not columns:
            return self.dense[:, :0].long()
        return _id_tensor([self.sparse[column.name] for column in columns], columns)


def _mapped(item: Item, change: Callable[[Any], object]) -> Item:
    def changed(part: object) -> object:
        return None if part is None else change(part)

    sparse = {name: {key: changed(x) for key, x in bag.items()} for name, bag in item.sparse.items()}
    padded = {name: (change(items), change(weights)) for name, (items, weights) in item.padded.items()}
    labels, weights, qid = map(changed, (item.labels, item.weights, item.qid))
    return Item(change(item.dense), sparse, labels, weights, qid, item.kept, padded, item.outputs)


def _id_tensor(bags: list[Bag], columns: list[IdColumn]) -> torch.Tensor:
    """No shape or branch depends on the data, so that a compiled model can call this."""
    vectors, counts = [], []
    for bag, column in zip(bags, columns, strict=True):
        given, starts = bag["input"], bag["offsets"]
        count = torch.cat([starts, starts.new_full([1], given.shape[0])])[1:] - starts
        ids = torch.cat([given, given.new_zeros(1)]).index_select(0, starts).long()
        shifted = ids + column.placement.shifts[0]
        for start, shift in zip(column.placement.starts[1:], column.placement.shifts[1:], strict=True):
            shifted = torch.where(ids >= start, ids + shift, shifted)
        vectors.append(shifted if column.filler is None else shifted.masked_fill(count == 0, column.filler))
        counts.append(count if column.filler is None else count.clamp(min=1))
    counted = torch.stack(counts)
    if torch.compiler.is_compiling():
        torch._assert_async((counted == 1).all(), "a row has several ids, or has none and there is no pad")
    elif (counted != 1).any():
        number, row = (counted != 1).nonzero()[0].tolist()
        raise columns[number].several(row) if counted[number, row] else columns[number].lacking(row)
    return torch.stack(vectors, dim=1)


_TENSORS = "dense", "sparse", "labels", "weights", "qid", "padded"


@dataclasses.dataclass(frozen=True)
class _Context:
    """What an item has beside tensors. The kept columns differ in each, so they never enter a graph."""

    outputs: tuple[tuple[str, Ids], ...]
    kept: dict[str, pa.ChunkedArray] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def to_json(self) -> str:
        return json.dumps([(name, type(out) is Ids, vars(out)) for name, out in self.outputs])

    @staticmethod
    def from_json(text: str) -> "_Context":
        outputs = []
        for name, is_plain, fields in json.loads(text):
            fields["earlier_widths"] = tuple(fields["earlier_widths"])
            outputs.append((name, (Ids if is_plain else WeightedIds)(**fields)))
        return _Context(tuple(outputs))


def _flatten(item: Item) -> tuple[list[object], _Context]:
    kept = {} if torch.compiler.is_compiling() else item.kept
    return [getattr(item, name) for name in _TENSORS], _Context(item.outputs, kept)


def _flatten_with_keys(item: Item) -> tuple[list[tuple[Any, object]], _Context]:
    parts, context = _flatten(item)
    return list(zip(map(pytree.GetAttrKey, _TENSORS), parts, strict=True)), context


def _unflatten(parts: Iterable[Any], context: _Context) -> Item:
    return Item(**dict(zip(_TENSORS, parts, strict=True)), kept=context.kept, outputs=context.outputs)


pytree.register_pytree_node(
    Item,
    _flatten,
    _unflatten,
    serialized_type_name="sparsefeed.torch.Item",
    to_dumpable_context=_Context.to_json,
    from_dumpable_context=_Context.from_json,
    flatten_with_keys_fn=_flatten_with_keys,
)


def _packed(item: Item) -> tuple[Callable[..., Item], tuple[object, ...]]:
    """Each tensor that leaves a worker costs a file of shared memory, so those of a type go as one."""
    groups: dict[torch.dtype, list[torch.Tensor]] = {}
    counting = torch.arange(len(item), dtype=torch.int32)

    def place(part: torch.Tensor) -> _Place:
        if part.dtype == torch.int32 and part.is_cpu and part.equal(counting):
            return len(counting)  # the offsets of single ids, which are half of their bytes
        group = groups.setdefault(part.dtype, [])
        group.append(part.reshape(-1) if part.ndim != 1 else part)
        return part.dtype, len(group) - 1, tuple(part.shape)

    places = vars(_mapped(item, place)) | {"outputs": _pickled(item.outputs)}
    packs = {
        dtype: (_for_sending(torch.cat(parts)), [x.numel() for x in parts]) for dtype, parts in groups.items()
    }
    return _unpacked, (places, packs)


def _for_sending(pack: torch.Tensor) -> torch.Tensor | np.ndarray:
    """An array goes down the worker's pipe, which for a small one is several times quicker."""
    is_plain = (
        pack.is_cpu and not pack.requires_grad and pack.dtype in (torch.int32, torch.int64, torch.float32)
    )
    return pack.numpy() if is_plain and pack.nbytes < _PIPED_BYTES else pack


def _unpacked(places: dict[str, Any], packs: dict[torch.dtype, tuple[object, list[int]]]) -> Item:
    # After a plain split, autograd would take a change to one part for a change to all.
    groups = {
        dtype: torch.as_tensor(pack).unsafe_split_with_sizes(sizes) for dtype, (pack, sizes) in packs.items()
    }

    def part(place: _Place) -> torch.Tensor:
        if isinstance(place, int):
            return torch.arange(place, dtype=torch.int32)
        dtype, number, shape = place
        return groups[dtype][number] if len(shape) == 1 else groups[dtype][number].view(shape)

    outputs = _unpickled(places.pop("outputs")) if "outputs" in places else ()
    return _mapped(Item(**places, outputs=outputs), part)


def _refuse_to_collate(*_: object, **__: object) -> NoReturn:
    raise BadType("each item is a whole batch already; pass batch_size=None to the DataLoader")


default_collate_fn_map[Item] = _refuse_to_collate  # PyTorch's documented hook
ForkingPickler.register(Item, _packed)
torch.serialization.add_safe_globals([Item, Ids, WeightedIds])  # an exported model is saved with its example


def to_item(batch: Batch, combiner: Combiners = "sum") -> Item:
    """What a `Dataset` makes of a batch, for serving. `combiner` is one name, or a dict of them by feature.

    >>> to_item(sf.Spec({"tags": sf.Hashed(9, delimiter="|")}).transform([{"tags": "a|b"}]), "mean")
    <Item of 1 rows: 0 dense, sparse ['tags']>
    """
    features = _id_features("to_item", batch)
    outputs = {name: output for name, output in batch.outputs.items() if isinstance(output, Ids)}
    combiners = combiners_by_name(combiner, outputs)
    dense = batch.dense()
    steps = batch.of_output(Steps)
    floats = [dense, batch.labels, batch.weights, *(x.values for x in features.values())]
    if steps or not all(map(is_finite, floats)):  # all numbers at once is the quicker test
        check_finite(batch)
    sparse = {name: bag_inputs(as_weights(x), combiners[name]) for name, x in features.items()}
    padded = {name: (tensor(items), tensor(weights)) for name, (items, weights) in steps.items()}
    labels, weights = (None if x is None else x.astype(np.float32) for x in (batch.labels, batch.weights))
    targets = tensor(labels), tensor(weights), tensor(batch.qid)
    return Item(tensor(dense), sparse, *targets, batch.kept, padded, tuple(outputs.items()))


def to_keyed_jagged(batch: Batch | Item, names: Sequence[str] | None = None) -> "KeyedJaggedTensor":
    """TorchRec's `KeyedJaggedTensor` of the sparse features in a `Batch` or `Item`, or of those named.

    If any of them has weights, the others get ones.

    >>> spec = sf.Spec({"a": sf.Identity(9), "b": sf.Identity(9)})
    >>> jagged = to_keyed_jagged(spec.transform({"a": [[1, 2], []], "b": [3, 4]}))
    >>> jagged.values().tolist(), jagged.lengths().tolist()
    ([1, 2, 3, 4], [2, 0, 1, 1])
    """
    torchrec = require("torchrec", "torchrec")
    features = batch.sparse if isinstance(batch, Item) else _id_features("to_keyed_jagged", batch)
    keys = list(features if names is None else check_list("names", names))
    _check_names(keys, list(features))
    if not keys:
        raise ValueError("a KeyedJaggedTensor needs at least one sparse feature")
    chosen = [features[key] for key in keys]
    bags = [bag_inputs(as_weights(x)) if isinstance(x, Sparse) else x for x in chosen]
    sizes = [len(bag["input"]) for bag in bags]
    bounds = torch.tensor([0, *itertools.accumulate(sizes)], device=bags[0]["input"].device)
    starts = torch.stack([bag["offsets"] for bag in bags]) + bounds[:-1, None]
    given = [bag["per_sample_weights"] for bag in bags]
    weights = None
    if any(x is not None for x in given):
        one = torch.ones(1, device=bounds.device)
        weights = torch.cat(
            [one.expand(size) if x is None else x for x, size in zip(given, sizes, strict=True)]
        )
    return torchrec.KeyedJaggedTensor(
        keys=keys,
        values=torch.cat([bag["input"] for bag in bags]).long(),
        weights=weights,
        lengths=starts.view(-1).diff(append=bounds[-1:]).int(),
        stride=len(batch),
        length_per_key=sizes,
    )


def combiners_by_name(combiner: Combiners, outputs: Mapping[str, AnyOutput]) -> dict[str, str]:
    """A checked combiner for each of these sparse features."""
    if isinstance(combiner, Mapping):
        _check_names(list(combiner), list(outputs))
        combiners = {name: check_choice("combiner", combiner.get(name, "sum"), COMBINERS) for name in outputs}
    else:
        combiners = dict.fromkeys(outputs, check_choice("combiner", combiner, COMBINERS))
    for name, output in outputs.items():
        if combiners[name] != "sum":
            refuse_signs(name, output, f"the combiner {combiners[name]!r}")
    return combiners


def _check_names(asked: list[str], names: list[str]) -> None:
    for name in asked:
        if name not in names:
            raise ValueError(f"there is no sparse feature {name!r}; {suggestion(name, names)}")


def _id_features(caller: str, batch: Batch) -> dict[str, Sparse]:
    if not isinstance(batch, Batch):
        raise BadType(f"{caller} takes a Batch, as from spec.transform, got {type(batch).__name__}")
    return batch.of_output(Ids)
