"""Tensors for PyTorch and TorchRec."""

import pickle
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from support import recorded_array, recorded_tensor, vectors

import sparsefeed as sf
from sparsefeed.ops import categorical_column_with_array_input
from sparsefeed.torch import bag_inputs, to_item, to_keyed_jagged, to_sparse_tensor

SPEC = sf.Spec(
    {
        "tags": sf.Hashed(7, delimiter="|"),
        "age": sf.Numeric(),
        "prices": sf.KeyValue(5),
        "id": sf.Identity(9),
    },
    label="y",
    weight="w",
    group="q",
    keep=["id"],
)
TABLE = {
    "tags": ["a|b|a", "", "c"],
    "age": [1, 2, 3],
    "prices": ["", "4:2,0:0.5", ""],
    "id": [8, 0, None],
    "y": [1, 0, 1],
    "w": [1, 2, 3],
    "q": [2**40, 2**40, 5],
}


def recorded_ids(args):
    column = categorical_column_with_array_input("x", args["num_buckets"], args["delimiter"])
    x = column({"x": recorded_tensor(args["input"])})
    if (weights := args.get("weights")) is None:
        return x
    if "data" in weights:  # zeros are padding
        return sf.Sparse(x.offsets, x.indices, sf.from_dense(recorded_tensor(weights)).values, x.shape)
    return sf.Sparse(x.offsets, x.indices, recorded_array(weights["values"], weights["dtype"]), x.shape)


def outputs(op):
    return [case for case in vectors("array_column", op) if "expect" in case.values[0]]


@pytest.mark.parametrize("case", outputs("array_column_embedding"))
def test_recorded_embeddings(case):
    args = case["args"]
    table = torch.from_numpy(recorded_tensor(args["table"]))
    bag = torch.nn.EmbeddingBag.from_pretrained(table, mode="sum", max_norm=args.get("max_norm"))
    result = bag(**bag_inputs(recorded_ids(args), args["combiner"]))
    np.testing.assert_allclose(result, recorded_tensor(case["expect"]), rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("case", outputs("array_column_indicator"))
def test_recorded_indicators(case):
    result = to_sparse_tensor(recorded_ids(case["args"])).to_dense()
    np.testing.assert_allclose(result, recorded_tensor(case["expect"]), rtol=1e-5, atol=1e-6, strict=True)


def test_weights_are_normalised_without_overflow_and_the_input_stays():
    values = np.float32([3e30, 4e30, -1, np.nan, 3e-40, 4e-40, 0])
    x = sf.Sparse([0, 4, 4, 6, 7], [0] * 7, values.copy(), (4, 1))
    weights = bag_inputs(x, "sqrtn")["per_sample_weights"]
    np.testing.assert_allclose(weights, [0.6, 0.8, 0, 0, 0.6, 0.8, 0], rtol=1e-4)
    np.testing.assert_array_equal(x.values, values)


@pytest.mark.filterwarnings("error")
def test_read_only_arrays_are_copied():
    indices = np.frombuffer(bytes(8), np.int32)
    bag_inputs(sf.Sparse([0, 2], indices, None, (1, 4)))["input"].add_(1)
    assert not indices.any()


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize("shape", [(6,), (0, 3), (4, 5), (2, 3, 4)])
def test_sparse_tensors_keep_pytorchs_invariants(shape):
    rng, rows = np.random.default_rng(0), int(np.prod(shape[:-1]))
    x = sf.Sparse(np.arange(rows + 1) * 7, rng.integers(shape[-1], size=7 * rows), np.arange(7 * rows), shape)
    coo = to_sparse_tensor(x, "last")
    torch.sparse_coo_tensor(coo.indices(), coo.values(), shape, is_coalesced=True, check_invariants=True)
    np.testing.assert_array_equal(coo.to_dense(), x.to_dense("last"), strict=True)
    if len(shape) == 2:
        csr = to_sparse_tensor(x, layout=torch.sparse_csr)
        torch.sparse_csr_tensor(
            csr.crow_indices(), csr.col_indices(), csr.values(), shape, check_invariants=True
        )
        np.testing.assert_array_equal(csr.to_dense(), x.to_dense(), strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bag_inputs(sf.from_dense([[4, -1]])), "as_ids"),
        (lambda: bag_inputs(np.ones(3)), "takes a Sparse"),
        (lambda: bag_inputs(sf.hash_tokens(["a"], 3), "max"), "combiner must be"),
        (lambda: to_sparse_tensor(sf.from_dense([["a"]])), "text"),
        (lambda: to_item(SPEC.transform(TABLE), {"tag": "mean"}), "no sparse feature 'tag'"),
        (lambda: to_item(SPEC.transform(TABLE | {"age": [1, None, 3]})), "'age' .*fill_missing"),
        (lambda: to_item(SPEC.transform(TABLE | {"prices": ["", "1:nan", ""]})), "'prices' .*NaN"),
        (lambda: to_keyed_jagged(SPEC.transform(TABLE), ["age"]), "no sparse feature 'age'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_single_ids_keep_offsets_of_their_own():
    spec = sf.Spec({"a": sf.Identity(9), "b": sf.Identity(9)})
    item = pickle.loads(
        ForkingPickler.dumps(to_item(spec.transform({"a": [0, 1, 2], "b": [5, 6, 7]}), "mean"))
    )
    item.sparse["a"]["offsets"].zero_()
    assert item.sparse["a"]["input"].tolist() == [0, 1, 2]
    assert [x.tolist() for x in item.sparse["b"].values()] == [[5, 6, 7], [0, 1, 2], [1, 1, 1]]


def test_an_item_survives_pickling_and_moves_whole():
    batch = SPEC.transform(TABLE)
    item = pickle.loads(ForkingPickler.dumps(to_item(batch, {"tags": "mean"})))
    torch.testing.assert_close(item.sparse["tags"], bag_inputs(batch["tags"], "mean"))
    torch.testing.assert_close(item.sparse["prices"], bag_inputs(batch["prices"]))
    parts = item.dense, item.labels, item.weights, item.qid
    assert [x.tolist() for x in parts] == [[[1], [2], [3]], TABLE["y"], TABLE["w"], TABLE["q"]]
    assert item.kept == batch.kept

    output = torch.nn.EmbeddingBag(7, 2, mode="sum")(**item.sparse["tags"])
    item.dense.mul_(2)  # shares memory with the weights that autograd has saved
    output.sum().backward()

    moved = item.to("meta")
    assert all(x.is_meta for x in (moved.dense, moved.labels, moved.qid, *moved.sparse["tags"].values()))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("names", [None, ["id", "tags"]])
@pytest.mark.parametrize("form", [lambda batch: batch, to_item], ids=["batch", "item"])
def test_torchrec_pools_as_the_dense_product_does(names, form):
    import torchrec
    from torchrec.sparse.jagged_tensor_validator import validate_keyed_jagged_tensor

    batch = SPEC.transform(TABLE)
    jagged = to_keyed_jagged(form(batch), names)
    validate_keyed_jagged_tensor(jagged)
    assert jagged.keys() == (names or ["tags", "prices", "id"]) and jagged.lengths().dtype == torch.int32
    assert (jagged.weights_or_none() is None) == bool(names)
    tables = [
        torchrec.EmbeddingBagConfig(SPEC.width(name), 4, name, feature_names=[name])
        for name in jagged.keys()  # noqa: SIM118
    ]
    bags = torchrec.EmbeddingBagCollection(tables, is_weighted=not names)
    for name, pooled in bags(jagged).to_dict().items():
        expected = torch.from_numpy(batch[name].to_dense()) @ bags.embedding_bags[name].weight
        torch.testing.assert_close(pooled, expected)


@pytest.mark.parametrize("name", ["torch", "sklearn", "xgboost", "lightgbm"])
def test_an_absent_framework_names_its_extra(name):
    program = f"import sys; sys.modules[{name!r}] = None; import sparsefeed.{name}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"pip install 'sparsefeed[{name}]'" in result.stderr.splitlines()[-1]
