"""Like columns are computed together, and give what each gives alone."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import sparsefeed as sf

KINDS = {
    "hashed": lambda i: sf.Hashed(1000 + i, reserved=i % 2),
    "markers": lambda i: sf.Hashed(1000 + i, missing=[str(i % 2)]),
    "integers": lambda i: sf.Hashed(1000 + i, dtype="int64"),
    "vocabulary": lambda i: sf.Vocabulary(["0", "1", str(i + 2)], num_oov_buckets=i % 3),
    "numeric": lambda i: sf.Numeric(fill_missing=i if i % 3 else None, transform="log1p" if i % 2 else None),
}
CONTAINERS = {"Arrow": lambda table: table, "Polars": pl.DataFrame, "lists": pa.Table.to_pydict}


def table_with_gaps(rows):
    """Two columns of each type, with numbers of 1 to 18 digits, or of 8. Nulls keep their bytes."""
    rng = np.random.default_rng(rows)
    columns = {}
    for i, kind in enumerate([pa.string(), pa.large_string(), pa.string_view(), pa.int64()] * 2):
        numbers = (
            rng.integers(10**7, 10**8, rows + 3)
            if i < 4
            else rng.integers(0, 10 ** rng.integers(1, 19, rows + 3))
        )
        full = pa.array(numbers).cast(pa.string()).cast(kind)
        bitmap = pa.py_buffer(np.packbits(rng.random(rows + 3) > 0.2))
        columns[f"c{i}"] = pa.Array.from_buffers(kind, rows, [bitmap, *full.buffers()[1:]], offset=3)
    return pa.table(columns)


def parts(x):
    return (x.offsets.tolist(), x.indices.tolist(), x.shape) if isinstance(x, sf.Sparse) else x.tobytes()


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [1, 13, 1100, 10_000])
def test_together_as_alone(rows, kind, container):
    table = table_with_gaps(rows)
    features = {name: KINDS[kind](i) for i, name in enumerate(table.column_names)}
    batch = sf.Spec(features).transform(CONTAINERS[container](table))
    assert list(batch.features) == list(features)
    for name, feature in features.items():
        alone = sf.Spec({name: feature}).transform({name: table[name].to_pylist()})
        assert parts(batch[name]) == parts(alone[name])


def test_a_fault_names_its_own_column_and_row():
    table = pa.table({"a": ["1", "2", "3"], "b": ["4", "x", "6"]})
    spec = sf.Spec(dict.fromkeys("ab", sf.Numeric()))
    with pytest.raises(sf.ParseError) as caught:
        spec.transform(table)
    assert (caught.value.column, caught.value.row) == ("b", 1)
    assert spec.transform(table, on_error="skip")["a"].tolist() == [1, 3]


@pytest.mark.parametrize("threads", [1, 2])
def test_many_vocabularies_are_learned_by_column_as_in_a_pass(threads, monkeypatch):
    table = table_with_gaps(3000)
    features = dict.fromkeys(table.column_names, sf.Vocabulary())
    spec = sf.Spec(features | {"again": sf.Vocabulary(column="c1", shared_with="c0")})
    expected = spec.fit(table)
    monkeypatch.setattr("sparsefeed.spec.learn.fitting._LONG_COLUMN", 1)
    found = spec.fit(table, threads=threads)
    for name in features:
        assert list(found.features[name].tokens) == list(expected.features[name].tokens)
