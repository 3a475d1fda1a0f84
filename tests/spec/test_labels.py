"""Several labels."""

import io
import pickle

import numpy as np
import pyarrow.parquet as pq
import pytest

import sparsefeed as sf
from sparsefeed.spec.export import export

SPEC = sf.Spec({"city": sf.Vocabulary(["oslo"])}, label=["clicked", "bought"], weight="w")
TABLE = {"city": ["oslo", "lima"], "clicked": [1, 0], "bought": [0.5, True], "w": [2, 3]}
LABELS = [[1, 0.5], [0, 1]]


def test_a_column_for_each(tmp_path):
    text = b"bought,city,w,clicked\n0.5,oslo,2,1\ntrue,lima,3,0\n,,,\n"
    copies = [SPEC, pickle.loads(pickle.dumps(SPEC)), SPEC.fit(TABLE)]
    for name in "x.spec", "x.toml":
        SPEC.save(tmp_path / name)
        copies.append(sf.Spec.load(tmp_path / name))
    for spec in copies:
        assert spec == SPEC
        for source in TABLE, io.BytesIO(text):
            assert spec.transform(source).labels.tolist() == LABELS
    batch = SPEC.transform(TABLE)
    assert sf.Batch.concatenate([batch[[1]], batch[:1]]).labels.tolist() == LABELS[::-1]
    assert batch[:1].to_arrow().to_pylist() == [{"clicked": 1, "bought": 0.5, "w": 2, "city": [0]}]
    assert sf.Spec(SPEC.features, ["clicked"]).transform(TABLE).labels.tolist() == [[1], [0]]


def test_many_blocks(monkeypatch):
    monkeypatch.setattr("sparsefeed.spec.engine.by_column.BLOCK_BYTES", 10_000)
    numbers = np.arange(9000)
    table = {"city": numbers, "clicked": numbers, "bought": -numbers, "w": numbers}
    for batch in SPEC.transform(table), sf.Batch.concatenate(SPEC.scan(table, 1000)):
        assert np.array_equal(batch.labels, np.column_stack([numbers, -numbers]))


def test_all_or_none_must_be_there():
    assert SPEC.transform({"city": ["oslo"]}).labels is None
    for absent in "clicked", "bought", "w":
        with pytest.raises(sf.ParseError, match=f"no column '{absent}'"):
            SPEC.transform({name: cells for name, cells in TABLE.items() if name != absent})


def test_a_bad_label():
    table = TABLE | {"bought": [None, 1]}
    with pytest.raises(sf.ParseError, match="label is missing") as caught:
        SPEC.transform(table)
    assert (caught.value.row, caught.value.column) == (0, "bought")
    assert SPEC.transform(table, on_error="skip").labels.tolist() == LABELS[1:]


@pytest.mark.parametrize(
    "options",
    [
        {"label": []},
        {"label": ["a", "a"]},
        {"label": ["a", 1]},
        {"label": {"a", "b"}},
        {"label": ["a"], "label_values": ["x"]},
    ],
)
def test_arguments_that_are_refused(options):
    with pytest.raises((ValueError, TypeError), match="label"):
        sf.Spec(SPEC.features, **options)


def test_files(tmp_path):
    export(SPEC, TABLE, tmp_path / "x.parquet", "parquet")
    assert pq.read_table(tmp_path / "x.parquet") == SPEC.transform(TABLE).to_arrow()
    with pytest.raises(ValueError, match="takes one label a row"):
        export(SPEC, TABLE, tmp_path / "x.svm", "libsvm")
    assert not (tmp_path / "x.svm").exists()
    export(sf.Spec(SPEC.features, ["clicked"]), TABLE, tmp_path / "x.svm", "libsvm")
    assert (tmp_path / "x.svm").read_text() == "1 0:1\n0 1:1\n"
