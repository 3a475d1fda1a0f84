"""Items as real models take them: sequences, the id matrix, several labels, compiled and exported."""

import dataclasses
import io
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from torch.utils import _pytree as pytree

import sparsefeed as sf
from sparsefeed.torch import Dataset, bag_inputs, to_item

SPEC = sf.Spec(
    {
        "age": sf.Numeric(),
        "city": sf.Vocabulary(reserved=1),
        "item": sf.Identity(20),
        "tags": sf.Hashed(30, "|"),
        "seen": sf.Sequence(sf.Identity(20), 4),
    },
    label=["clicked", "bought"],
    keep=["city"],
)
_LABELS = {"clicked": [1], "bought": [1]}
SPEC = SPEC.fit({"city": ["oslo"]} | _LABELS).extend({"city": ["lima"]} | _LABELS)


def table(rows):
    random = np.random.default_rng(rows)
    return {
        "age": random.random(rows),
        "city": random.choice(["oslo", "lima", ""], rows),
        "item": random.integers(0, 20, rows),
        "tags": random.choice(["a|b|c", "d", ""], rows),
        "seen": [random.integers(0, 20, row % 7) for row in range(rows)],
        "clicked": random.integers(0, 2, rows),
        "bought": random.integers(0, 2, rows),
    }


def item_of(rows, **changes):
    return to_item(SPEC.transform(table(rows) | changes), "mean")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(30, 2)
        self.tags = torch.nn.EmbeddingBag(30, 2, mode="sum")

    def forward(self, item):
        seen, weights = item.padded["seen"]
        history = (self.table(seen) * weights[..., None]).sum(1)
        fields = self.table(item.to_ids(["city", "item"], shift=True)).sum(1)
        return fields + history + self.tags(**item.sparse["tags"]) + item.dense


def test_a_dataset_gives_sequences_and_labels():
    batch = SPEC.transform(table(9))
    (item,) = pickle.loads(ForkingPickler.dumps(list(Dataset(SPEC, table(9), 9))))
    assert list(item.sparse) == ["city", "item", "tags"] and item.dense.shape == (9, 1)
    assert item.labels.dtype == torch.float32 and item.labels.tolist() == batch.labels.tolist()
    assert [part.tolist() for part in item.to("cpu").padded["seen"]] == [x.tolist() for x in batch["seen"]]


@pytest.mark.parametrize("rows", [0, 1, 50])
@pytest.mark.parametrize("options", [{"pad": -1}, {"pad": 2**40, "shift": True}])
def test_the_ids_are_those_of_the_batch(rows, options):
    batch = SPEC.transform(table(rows) | {"item": np.arange(rows) % 3 - 1})
    for names in ["item", "city"], []:
        ids = pickle.loads(ForkingPickler.dumps(to_item(batch))).to_ids(names, **options)
        assert ids.dtype == torch.int64 and ids.tolist() == batch.to_ids(names, **options).tolist()


def test_rows_that_have_no_single_id():
    with pytest.raises(ValueError, match="'item' has no id in row 1"):
        item_of(2, item=[1, None]).to_ids()
    with pytest.raises(ValueError, match="'item' has several ids in row 1"):
        item_of(2, item=[[], [1, 2]]).to_ids(pad=0)


def test_signs_can_be_summed_but_not_averaged():
    spec = sf.Spec({"tags": sf.Hashed(30, "|", hash="sklearn")})
    batch = spec.transform(table(9))
    assert set(to_item(batch).sparse["tags"]["per_sample_weights"].tolist()) == {-1, 1}
    calls = [
        lambda: to_item(batch, "mean"),
        lambda: bag_inputs(batch["tags"], "sqrtn"),
        to_item(batch).to_ids,
    ]
    for call in *calls, lambda: Dataset(spec, table(9), 3, combiner={"tags": "mean"}):
        with pytest.raises(ValueError, match="sklearn_unsigned"):
            call()


def test_an_item_is_a_pytree():
    item = item_of(5)
    doubled = pytree.tree_map_only(torch.Tensor, lambda x: 2 * x, item)
    assert doubled.padded["seen"][0].equal(2 * item.padded["seen"][0]) and doubled.kept == item.kept
    assert pytree.tree_structure(item) == pytree.tree_structure(item_of(8))


def test_one_compiled_graph_serves_all_batches():
    graphs = []
    model = Model()
    compiled = torch.compile(
        model, fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(1) or graph
    )
    for rows in 41, 57, 64:
        torch.testing.assert_close(compiled(item_of(rows)), model(item_of(rows)))
    assert len(graphs) == 1
    with pytest.raises(RuntimeError, match="several ids"):
        compiled(item_of(41, item=[[1, 2], []] + [[3]] * 39))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_model_takes_other_batches(strict):
    model = Model()
    item = dataclasses.replace(item_of(41), kept={})  # which is saved, and loaded only if it is plain
    shapes = torch.export.ShapesCollection()
    for leaf in pytree.tree_leaves(item):
        if leaf is not None:
            shapes[leaf] = {0: torch.export.Dim.AUTO}
    file = io.BytesIO()
    torch.export.save(torch.export.export(model, (item,), dynamic_shapes=shapes, strict=strict), file)
    file.seek(0)
    loaded = torch.export.load(file).module()
    for rows in 1, 41, 57:
        torch.testing.assert_close(loaded(item_of(rows)), model(item_of(rows)))
