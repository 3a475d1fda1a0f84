"""`context=` gives what repeating its cells in every row gives."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from spec_fuzzing import random_case, random_source
from support import assert_same_bits

import sparsefeed as sf

WORDS = ["a", "b", "c", "é", "", None]
NUMBERS = [0, 1.5, 7, -2, None]
# Each draws a cell. Lists have two items or none, so that some are aligned and some are not.
CELLS = {
    "word": lambda rng: rng.choice(WORDS),
    "tags": lambda rng: "|".join(rng.choices("abc", k=rng.randint(0, 3))),
    "number": lambda rng: rng.choice(["1", "2.5", "", "7", "30"] * 6 + ["7kg"]),
    "id": lambda rng: rng.choice([0, 3, 8, None] * 8 + [99]),
    "vector": lambda rng: rng.choice([[1.0, 2.0], [0.5, None], None]),
    "pairs": lambda rng: rng.choice(["1:2,3:0.5", "0:-1", ""]),
    "time": lambda rng: rng.choice(["2024-03-01T07:00:00Z", "2025-12-31T23:59:00Z", None]),
    "seen": lambda rng: rng.choices(WORDS, k=rng.choice([2] * 20 + [0])),
    "stars": lambda rng: [rng.choice([1.0, 4.5, None]) for _ in range(rng.choice([2] * 20 + [0]))],
    "user": lambda rng: rng.choice([{"city": "a", "age": 3}, {"city": None, "age": 40}]),
    "clicked": lambda rng: rng.randint(0, 1),
    "bought": lambda rng: rng.randint(0, 1),
    "weight": lambda rng: rng.random(),
    "query": lambda rng: rng.choice("qr"),
}
FEATURES = {
    "word": sf.Vocabulary(["a", "b"], reserved=1),
    "known": sf.Vocabulary(["a"], num_oov_buckets=0, column="word"),
    "tags": sf.Hashed(2**40, "|"),
    "signed": sf.Hashed(8, "|", hash="sklearn", column="tags"),
    "number": sf.Numeric(transform="log1p"),
    "band": sf.Bucketized([2, 10], column="number"),
    "id": sf.Identity(9),
    "vector": sf.Numeric(length=2),
    "pairs": sf.KeyValue(5),
    "time": sf.Time("hour"),
    "seen": sf.Sequence(sf.Vocabulary(shared_with="word"), 3),
    "stars": sf.Sequence(sf.Numeric(), 3, aligned_with="seen"),
    "city": sf.Hashed(100, column="user.city"),
    "age": sf.Numeric(column="user.age"),
    "cross": sf.Crossed(["tags", "known", "band"], 1009),
    "deep": sf.Crossed(["cross", sf.Column("seen"), sf.Identity(9, column="id")], 1009, max_length=3),
    "limited": sf.Crossed(
        ["city", "time", "tags", sf.Column("word", keep_missing=True)], 97, max_row_entries=3
    ),
}
SPEC = sf.Spec(FEATURES, ["clicked", "bought"], "weight", "query", keep=["seen", "id", "user.city"])
SMALL = sf.Spec(
    {
        "age": sf.Numeric(),
        "item": sf.Identity(9),
        "both": sf.Crossed([sf.Column("city", "int64"), "item"], 97),
    },
    label="y",
)
USER = {"age": 31, "city": 4}


def arrays(batch):
    for x in (*batch.features.values(), *batch.targets.values()):
        if isinstance(x, sf.Sparse):
            yield from (np.array(x.shape), x.offsets, x.indices, *([] if x.values is None else [x.values]))
        else:
            yield from getattr(x, "parts", [x])


def assert_same(batch, expected):
    assert repr(batch) == repr(expected) and batch.layout == expected.layout
    for ours, theirs in zip(arrays(batch), arrays(expected), strict=True):
        assert_same_bits(ours, theirs)
    assert [(name, x.to_pylist()) for name, x in batch.kept.items()] == [
        (name, x.to_pylist()) for name, x in expected.kept.items()
    ]
    assert [error.row for error in batch.skipped.errors] == [error.row for error in expected.skipped.errors]


def check(spec, source, rows, context, on_error, threads):
    """Returns whether there was a batch to compare."""
    try:
        expected = spec.transform([row | context for row in rows], on_error=on_error)
    except sf.ParseError:
        with pytest.raises(sf.ParseError):
            spec.transform(source, context=context, on_error=on_error, threads=threads)
        return False
    assert_same(spec.transform(source, context=context, on_error=on_error, threads=threads), expected)
    return True


@pytest.mark.parametrize("seed", range(4))
def test_any_columns_of_all_kinds_may_be_the_context(seed, tmp_path):
    rng = random.Random(seed)
    compared = 0
    for _ in range(25):
        given = rng.sample(list(CELLS), rng.randint(0, len(CELLS) - 1))
        context = {name: CELLS[name](rng) for name in given}
        size = rng.choice([1, 2, 12, 12, 40, 40, 300])
        rows = [{name: draw(rng) for name, draw in CELLS.items() if name not in given} for _ in range(size)]
        table = pa.Table.from_pylist(rows)
        pq.write_table(table, tmp_path / "rows.parquet", row_group_size=100)
        sources = [rows, table, table.to_pydict(), table.to_reader(50), tmp_path / "rows.parquet"]
        on_error = rng.choice(["raise", "skip", "skip"])
        compared += check(SPEC, rng.choice(sources), rows, context, on_error, rng.randint(1, 3))
    assert compared > 8


@pytest.mark.parametrize("seed", range(4))
def test_random_options_and_cells_from_any_source(seed, tmp_path):
    rng = random.Random(seed)
    compared = 0
    for _ in range(30):
        spec, kinds, distinct = random_case(rng)
        spec = spec.with_vocabularies({name: ["7", "a"] for name in spec.learnable})
        given = rng.choice("ab")
        context = {given: rng.choice(distinct)[given]}
        del kinds[given]
        picks = rng.choices(distinct, k=rng.choice([1, 3, 20]))
        rows = [{name: row[name] for name in kinds} for row in picks]
        source, stored = random_source(rng, rows, kinds, tmp_path)
        rows = [{name: stored(cell) for name, cell in row.items()} for row in rows]
        try:
            compared += check(spec, source, rows, context, "skip", 1)
        except sf.ParseError as error:  # which skipping does not mend, where a whole column has one type
            assert "convert the column" in error.reason and error.column != given
    assert compared > 8


@pytest.mark.parametrize("count", [0, 1, 3, 5000])
@pytest.mark.parametrize("form", ["dicts", "lists", "arrow", "pandas", "parquet", "csv", "jsonl", "tfrecord"])
@pytest.mark.parametrize("context", [USER, USER | {"item": 2}], ids=["some", "all"])
def test_the_source_gives_the_rows_even_if_none_of_it_is_read(form, count, context, tmp_path):
    frame = pd.DataFrame({"other" if "item" in context else "item": np.arange(count) % 9})
    path = tmp_path / f"rows.{form}"
    writers = {
        "dicts": lambda: frame.to_dict("records"),
        "lists": lambda: frame.to_dict("list"),
        "arrow": lambda: pa.table(frame),
        "pandas": lambda: frame,
        "parquet": lambda: frame.to_parquet(path) or path,
        "csv": lambda: frame.to_csv(path, index=False) or path,
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True) or path,
        "tfrecord": lambda: (sf.write_tfrecord(path, frame), path)[1],
    }
    batch = SMALL.transform(writers[form](), context=context)
    expected = SMALL.transform(frame.assign(**context))
    assert batch.to_arrow().drop_columns(["y"] * (batch.labels is not None)).equals(expected.to_arrow())


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("column", ["age", "city", "y"])
def test_a_bad_cell_of_the_context_blames_no_candidate(column, on_error, tmp_path):
    (tmp_path / "items.csv").write_text("item\n1\n2\n")
    for source in {"item": [1, 2]}, tmp_path / "items.csv":
        with pytest.raises(sf.ParseError, match=f"^column '{column}': '7kg': in context, ") as caught:
            SMALL.transform(source, context=USER | {column: "7kg"}, on_error=on_error)
        assert (caught.value.source, caught.value.row) == (None, None)


def test_a_bad_candidate_has_its_line(tmp_path):
    (tmp_path / "items.csv").write_text("item\n1\n99\n2\n")
    with pytest.raises(sf.ParseError, match="line 3, column 'item'"):
        SMALL.transform(tmp_path / "items.csv", context=USER)


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_column_in_both_is_refused(on_error, tmp_path):
    table = pa.table({"item": [1, 2], "age": [3, 4]})
    pq.write_table(table, tmp_path / "rows.parquet")
    (tmp_path / "rows.csv").write_text("item,age\n1,3\n")
    (tmp_path / "rows.jsonl").write_text('{"item": 1}\n{"item": 1, "age": 3}\n')
    late = [{"item": 1, "y": 0}] * 20 + [{"item": 1, "y": 0, "age": 3}]
    for source in table, table.to_pydict(), late, *tmp_path.iterdir():
        with pytest.raises(sf.ParseError, match="column 'age': the column is in both the source and context"):
            SMALL.transform(source, context=USER, on_error=on_error)
    nested = sf.Spec({"a": sf.Numeric(), "b": sf.Numeric(), "age": sf.Numeric(column="user.age")})
    for row in {"user": {"age": 2}}, {"user.age": 2}:
        with pytest.raises(sf.ParseError, match="in both"):
            nested.transform([{"a": 1, "b": 2} | row] * 20, context={"user": {"age": 1}}, on_error=on_error)


def test_an_unread_candidate_column_is_no_misspelling_of_the_context(tmp_path):
    table = pa.table({"item": [1, 2] * 10, "Age": [3, 4] * 10})
    pq.write_table(table, tmp_path / "rows.parquet")
    sf.write_tfrecord(tmp_path / "rows.tfrecord", table)
    table.to_pandas().to_csv(tmp_path / "rows.csv", index=False)
    table.to_pandas().to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    expected = SMALL.transform([row | USER for row in table.to_pylist()])
    for source in table, table.to_pydict(), table.to_pylist(), *tmp_path.iterdir():
        assert_same(SMALL.transform(source, context=USER), expected)
    with pytest.raises(sf.ParseError, match="there is no column 'item', but 'Item'"):
        SMALL.transform([{"Item": 1}], context=USER)


def test_keys_of_the_context():
    rows = [{"item": 1, "note": "a"}]
    assert_same(SMALL.transform(rows, context=USER | {"note": "b"}), SMALL.transform([rows[0] | USER]))
    assert_same(SMALL.transform(rows, context={}), SMALL.transform(rows))
    with pytest.raises(sf.ParseError, match="in context, there is no column 'age', but 'Age'"):
        SMALL.transform(rows, context={"Age": 31})
    with pytest.raises(sf.ParseError, match="there is no column 'city'"):
        SMALL.transform({"item": [1]}, context={"age": 31})
    with pytest.raises(TypeError, match="context must be a dict of one row's cells, got list"):
        SMALL.transform(rows, context=[USER])


def test_a_nested_label_may_be_absent():
    spec = sf.Spec({"age": sf.Numeric(column="user.age"), "item": sf.Identity(9)}, label="user.left")
    assert spec.transform({"item": [1, 2]}, context={"user": {}}).labels is None
    assert spec.transform({"item": [1, 2]}, context={"user": {"left": 1}}).labels.tolist() == [1, 1]


def test_much_repetition_goes_in_blocks(monkeypatch):
    monkeypatch.setattr("sparsefeed.spec.engine.context._BLOCK_ITEMS", 10)
    spec = sf.Spec(
        {"seen": sf.Sequence(sf.Identity(9), 4), "tags": sf.Hashed(9, "|"), "item": sf.Identity(9)}
    )
    rows = [{"item": number} for number in range(9)]
    assert check(spec, rows, rows, {"seen": [1, 2], "tags": "a|b|c"}, "raise", 2)


def test_requests_share_nothing():
    def serve(age):
        batch = SMALL.transform({"item": [1, 2]}, context={"age": age, "city": age})
        assert all(part.flags.writeable and part.flags.c_contiguous for part in arrays(batch))
        assert_same(batch, SMALL.transform({"item": [1, 2], "age": [age] * 2, "city": [age] * 2}))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(100)))
    assert pickle.loads(pickle.dumps(SMALL)) == SMALL
