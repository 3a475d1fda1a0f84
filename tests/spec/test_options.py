"""No option is lost between a spec, its copies and what it gives."""

import io
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import rows_of

import sparsefeed as sf
from sparsefeed.sklearn import SpecTransformer


def saved(spec):
    spec.save(file := io.BytesIO())
    return sf.Spec.load(io.BytesIO(file.getvalue()))


COPIES = [
    lambda spec: spec,
    saved,
    lambda spec: pickle.loads(pickle.dumps(spec)),
    lambda spec: sf.Spec.load(io.BytesIO(spec.to_toml().encode())),
    lambda spec: spec.with_features(spec.features),
]


@pytest.mark.parametrize("max_length", [5, None])
def test_padding_keeps_the_end_that_the_feature_keeps(max_length):
    options = {"column": "x", "max_length": max_length, "keep": "last"}
    features = {
        "identity": sf.Identity(99, **options),
        "hashed": sf.Hashed(99, **options),
        "known": sf.Vocabulary(range(9), **options),
        "pairs": sf.KeyValue(9, **options | {"column": "kv"}),
        "both": sf.Crossed(["identity", "known"], 99, **options | {"column": None}),
    }
    batch = sf.Spec(features).transform([{"x": range(1, 9), "kv": "1:1,2:1,3:1"}])
    for name, x in batch.features.items():
        assert batch.to_padded(2)[name].tolist() == [x.indices[-2:].tolist()]


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize(
    "options",
    [{"num_oov_buckets": 4}, {"num_oov_buckets": 0, "default_value": 1}, {"dtype": "int64"}, {"strip": True}],
)
def test_a_shared_vocabulary_is_one_space_of_ids(copy, options):
    inline = sf.Vocabulary(shared_with="item", column="seen")
    features = {"item": sf.Vocabulary(**options), "seen": sf.Vocabulary(shared_with="item")}
    features |= {"named": sf.Crossed(["item"] * 2, 99), "inline": sf.Crossed(["item", inline], 99)}
    spec = copy(sf.Spec(features).fit({"item": ["7", "8"], "seen": [" 7", "08"]}))
    cells = ["7", " 8", "007", "9", "10"]
    batch = spec.transform({"item": cells, "seen": cells})
    assert spec.width("seen") == spec.width("item")
    assert rows_of(batch["seen"]) == rows_of(batch["item"])
    assert rows_of(batch["inline"]) == rows_of(batch["named"])
    assert [getattr(spec.features["seen"], option) for option in options] == [None] * len(options)


@pytest.mark.parametrize("copy", COPIES)
def test_a_sharer_keeps_what_it_states(copy):
    sharers = {
        "same": {"num_oov_buckets": 0},
        "hashes": {"num_oov_buckets": 1},
        "other": {"default_value": 0},
        "states all": {"num_oov_buckets": 0, "strip": False, "dtype": "text"},
    }
    features = {name: sf.Vocabulary(shared_with="x", column="x", **own) for name, own in sharers.items()}
    spec = copy(sf.Spec(features | {"x": sf.Vocabulary(["a", "b"], num_oov_buckets=0, default_value=1)}))
    batch = spec.transform([{"x": "new"}])
    assert [batch[name].indices.tolist() for name in sharers] == [[1], [2], [0], []]


def test_a_sharer_follows_its_owners_new_options():
    spec = sf.Spec({"a": sf.Vocabulary(), "b": sf.Vocabulary(shared_with="a")})
    table = {"a": ["p"], "b": ["q"]}
    step = SpecTransformer(spec.fit(table)).set_params(spec__a__num_oov_buckets=5).fit(table)
    assert step.spec_.width("b") == 7


def test_a_sharer_inside_a_cross_is_learned_from_too():
    inner = sf.Crossed(["a", sf.Vocabulary(shared_with="a", column="b")], 9)
    spec = sf.Spec({"a": sf.Vocabulary(), "both": sf.Crossed(["a", inner], 9)})
    assert spec.fit({"a": ["p"], "b": ["q"]}).features["a"].tokens == ["p", "q"]


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("dtype", [None, "text"])
def test_an_unstated_type_stays_so(copy, dtype):
    column = sf.Column("a", dtype, keep_missing=np.True_)
    features = {"a": sf.Hashed(9, dtype=dtype), "b": sf.Vocabulary(["x"], dtype=dtype)}
    found = copy(sf.Spec(features | {"c": sf.Crossed(["a", column], 9)})).features
    assert [found["a"].dtype, found["b"].dtype, found["c"].inputs[1].dtype] == [dtype] * 3


def test_nan_is_no_token():
    words = ["a", None]
    columns = ["a", np.nan], words, pd.Series(words).unique(), pa.array(words), np.array([7, np.nan])
    for tokens in *columns, pd.Categorical(words):
        with pytest.raises(ValueError, match="if_empty"):
            sf.Vocabulary(tokens)
    with pytest.raises(ValueError, match="must be a token"):
        sf.Hashed(9, if_empty=np.nan)


@pytest.mark.parametrize("copy", COPIES[:4])
def test_an_empty_vocabulary_loads_and_is_learned_anew(copy):
    spec = copy(sf.Spec({"x": sf.Vocabulary(min_count=2)}).fit({"x": ["a"]}))
    assert (spec.width("x"), spec.fit({"x": ["a", "a"]}).width("x")) == (1, 2)
