import io
import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

import sparsefeed as sf

LAYOUTS = [
    {},
    {"reserved": 2, "num_oov_buckets": 3},
    {"reserved": 1, "oov": "first", "num_oov_buckets": 2},
    {"num_oov_buckets": 0},
    {"num_oov_buckets": 0, "default_value": 40},
]


def day(number, rows=30):
    """`early` stops growing, and `late` and `item` pause."""
    chance = random.Random(number)

    def tokens(count):
        return [f"t{chance.randrange(count)}" for _ in range(rows)]

    return {
        "early": tokens(3 + 2 * min(number, 1)),
        "late": tokens(2 + 4 * (number > 1)),
        "item": tokens([3, 3, 9, 15][number]),
        "seen": ["|".join(pair) for pair in zip(tokens(3), tokens([3, 3, 12, 20][number]), strict=True)],
        "age": [chance.random() for _ in range(rows)],
    }


def draft(layout):
    wider = sf.Vocabulary(shared_with="item", delimiter="|", num_oov_buckets=5)
    return sf.Spec(
        {
            "item": sf.Vocabulary(**layout),
            "early": sf.Vocabulary(),
            "age": sf.Numeric(),
            "seen": wider,
            "late": sf.Vocabulary(reserved=1),
            "both": sf.Crossed(
                ["item", sf.Vocabulary(shared_with="early", column="late", num_oov_buckets=2)], 50
            ),
            "given": sf.Vocabulary(["t0"], column="item"),
        }
    )


def copies(spec):
    spec.save(file := io.BytesIO())
    yield sf.Spec.load(io.BytesIO(file.getvalue()))
    yield pickle.loads(pickle.dumps(spec))
    yield sf.Spec.load(io.BytesIO(spec.to_toml().encode()))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_id_and_no_column_moves(layout):
    spec = draft(layout).fit(day(0))
    table = {name: [*cells, 0.5 if name == "age" else "never"] for name, cells in day(0).items()}
    for number in 1, 2, 3:
        old, spec = spec, spec.extend(day(number))
        before, after = old.transform(table), spec.transform(table)
        assert after.to_arrow() == before.to_arrow()
        names = old.feature_names()
        assert spec.feature_names()[: len(names)] == names
        matrix = after.to_scipy()
        assert matrix[:, len(names) :].nnz == 0 and (matrix[:, : len(names)] != before.to_scipy()).nnz == 0
        table = {name: cells + day(number)[name] for name, cells in table.items()}
        for copy in copies(spec):
            assert copy.feature_names() == spec.feature_names()
            assert (copy.transform(table).to_scipy() != spec.transform(table).to_scipy()).nnz == 0
        spec = next(copies(spec))
    assert spec.features["given"].tokens == ["t0"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_new_tokens_are_found_in_their_columns(layout):
    spec = draft(layout).fit(day(0)).extend(day(1)).extend(day(2)).extend(day(3))
    table = day(3)
    batch = spec.transform(table)
    assert spec.decode("item", batch["item"].indices).to_pylist() == table["item"]
    assert spec.decode("seen", batch["seen"]).to_pylist() == [cell.split("|") for cell in table["seen"]]
    matrix, names = batch.to_scipy(), np.array(spec.feature_names())
    for row in range(len(batch)):
        columns = matrix[row].indices
        assert (np.diff(columns) > 0).all()
        expected = {
            f"{name}={token}"
            for name in ("item", "early", "late", "seen")
            for token in table[name][row].split("|")
        }
        assert {name for name in names[columns] if "=" in name} - {"given=t0"} == expected


def test_a_new_token_is_in_the_field_of_its_feature(tmp_path):
    spec = sf.Spec({"a": sf.Vocabulary(), "b": sf.Vocabulary()}, label="y")
    table = {"a": ["old", "new"], "b": ["old", "old"], "y": [0, 1]}
    spec = spec.fit({name: cells[:1] for name, cells in table.items()}).extend(table)
    spec.write(table, tmp_path / "a.ffm")
    assert (tmp_path / "a.ffm").read_text() == "0 0:0:1 1:2:1\n1 1:2:1 0:4:1\n"


def test_sharers_agree_on_the_new_ids():
    features = {
        "steps": sf.Sequence(sf.Vocabulary(reserved=1), 2, delimiter="|"),
        "item": sf.Vocabulary(shared_with="steps", num_oov_buckets=3),
    }
    spec = sf.Spec(features).fit({"steps": ["a"], "item": ["a"]})
    table = {"steps": [b"\xff|b"], "item": ["b"]}
    spec = spec.extend(table)
    spec.save(file := io.BytesIO())
    spec = sf.Spec.load(io.BytesIO(file.getvalue()))
    assert spec.learnable == ["steps"]
    batch = spec.transform(table)
    assert (batch["steps"][0].tolist(), batch["item"].indices.tolist()) == ([[6, 5]], [5])


def test_one_table_of_embeddings_only_grows():
    features = {
        "again": sf.Vocabulary(shared_with="item", column="item", num_oov_buckets=3),
        "item": sf.Vocabulary(),
        "early": sf.Vocabulary(),
    }
    old = sf.Spec(features).fit(day(0))
    spec = old.extend(day(1)).extend(day(3))
    before = old.transform(day(0)).to_ids(shift=True)
    np.testing.assert_array_equal(spec.transform(day(0)).to_ids(shift=True), before)
    table = day(3)
    ids = spec.transform(table).to_ids(shift=True)
    np.testing.assert_array_equal(ids[:, 0], ids[:, 1])
    assert len(np.unique(ids)) == len(set(table["item"])) + len(set(table["early"]))


@pytest.mark.parametrize("column", [list, lambda cells: pa.array(cells).dictionary_encode()])
def test_the_limits_choose_among_the_new_tokens(column):
    spec = sf.Spec({"x": sf.Vocabulary(min_count=2, max_size=3)}).fit({"x": list("aab")})
    spec = spec.extend({"x": column(list("aaaabcc"))})
    assert spec.features["x"].tokens == ["a", "c"]
    spec = spec.extend({"x": column(list("ccccddffeee"))})
    assert spec.features["x"].tokens == ["a", "c", "e"]
    assert spec.extend({"x": list("gggg")}) == spec


def test_fit_starts_afresh():
    fresh = draft({}).fit(day(3))
    extended = draft({}).fit(day(0)).extend(day(2))
    assert extended.fit(day(3)) == fresh
    assert extended.with_vocabularies({"item": ["x"]}).width("item") == 2


def test_what_cannot_be_extended():
    with pytest.raises(ValueError, match="not learned yet"):
        draft({}).extend(day(0))
    spec = sf.Spec({"item": sf.Vocabulary()}).fit(day(0)).extend(day(3))
    with pytest.raises(ValueError, match="no learned vocabulary"):
        sf.Spec(spec.features).extend(day(3))
    with pytest.raises(ValueError, match="'wider': the ids that extend added must follow all others"):
        sf.Spec({**spec.features, "wider": sf.Vocabulary(shared_with="item", num_oov_buckets=2)})


def test_learned_numbers_stay(tmp_path):
    features = {
        "item": sf.Vocabulary(),
        "age": sf.Numeric(normalize="standard"),
        "band": sf.Bucketized(num_bins=3, column="age"),
    }
    old = sf.Spec(features).fit(day(0))
    (tmp_path / "monday").write_text('{"item": "new"}\n')
    spec = old.extend(tmp_path / "monday", format="jsonl")
    assert spec.features["item"].tokens[-1] == "new" and spec.learnable == old.learnable
    assert (spec.features["age"], spec.features["band"]) == (old.features["age"], old.features["band"])
