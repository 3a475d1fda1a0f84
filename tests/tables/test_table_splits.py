"""Shards and splits of a table have its rows between them, with the same errors and lines."""

import gzip
import io
import json
import multiprocessing
import pickle
import random

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_support import cells, places, use_block_bytes, written
from toy_format import TOY, toy_bytes

import sparsefeed as sf
from sparsefeed.formats import FORMATS
from sparsefeed.tables import csv_cuts
from sparsefeed.tables.any_table import read_table, table_splits
from sparsefeed.tables.table_block import Wanted


def outcome(source, columns, optional=(), **options):
    """Each row and each error, with its file and line."""
    found = []
    for block in read_table(source, Wanted(columns, optional), on_error="skip", **options):
        table = {name: x if isinstance(x, list) else x.to_pylist() for name, x in block.columns.items()}
        for row in range(len(block)):
            found.append((*block.locate(row)[:2], repr({name: table[name][row] for name in table})))
        found += [(error.source, error.line, str(error)) for error in block.errors]
    return sorted(found)


def assert_shards_agree(rng, source, columns, optional=(), **options):
    """Where the whole is refused, its splits in order give the same error."""
    count = rng.choice([2, 3, 8, 31])
    shards = (outcome(source, columns, optional, shard=(i, count), **options) for i in range(count))
    try:
        whole = outcome(source, columns, optional, **options)
    except sf.ParseError as error:
        if not error.remedies:
            raise
        with pytest.raises(sf.ParseError) as caught:
            outcome(table_splits(source, count, **options), columns, optional, **options)
        assert (caught.value.source, caught.value.line) == (error.source, error.line)
        assert caught.value.reason == error.reason
        return
    assert sorted(row for shard in shards for row in shard) == whole
    splits = list(table_splits(source, count, **options))
    rng.shuffle(splits)
    assert outcome(splits, columns, optional, **options) == whole


def any_options(rng):
    return {
        "quote": rng.choice([None, None, '"', ""]),
        "escape": rng.choice([None, "", "\\"]),
        "empty_rows": rng.choice([None, "keep", "keep", "skip"]),
    }


def store(rng, path, lines):
    end = rng.choice(["\n", "\r\n", "\r"] if "csv" in path.name else ["\n", "\r\n"])
    data = (rng.choice(["", "\ufeff"]) + end.join(lines) + rng.choice(["", end])).encode()
    if rng.random() < 0.15:
        return written(path.with_name(path.name + ".gz"), gzip.compress(data))
    return written(path, data)


@pytest.mark.parametrize("seed", range(120))
def test_random_delimited_text(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    use_block_bytes(monkeypatch, rng.choice([3000, 1 << 20]))
    monkeypatch.setattr(csv_cuts, "_PAGE_BYTES", rng.choice([200, 1 << 15]))
    separator, names = rng.choice([",", ";", "\t", "::", ", "]), list("abc"[: rng.choice([1, 3, 3])])
    header = separator.join(names)
    row_like = separator.join("xyz"[: len(names)])
    odd_cells = ['"a\nb"', f'"\n{row_like}\r\n{row_like}\n"', f'"x{separator}"', '""', '"""a"""', '5"', ""]
    odd_lines = ["", header, separator * 2, "short", separator.join("12345"), '"open', '"a"b']
    rate = rng.choice([0, 0.01, 0.3])
    for number in range(rng.randint(1, 3)):
        lines = [*rng.choice([[], ["A title", ""]]), header, *[row_like] * rng.choice([25, 150])]
        for row in range(rng.choice([0, 5, 400])):
            row_cells = [rng.choice(odd_cells) if rng.random() < rate else f"é{row}" for _ in names]
            lines.append(rng.choice(odd_lines) if rng.random() < rate / 3 else separator.join(row_cells))
        store(rng, tmp_path / f"{number}.csv", lines)
    stated = sf.Csv(rng.choice([None, separator.strip(" ")]), **any_options(rng))
    assert_shards_agree(rng, tmp_path, names, csv=stated)


@pytest.mark.parametrize("seed", range(60))
def test_garbage_is_cut_right_or_refused(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(csv_cuts, "_PAGE_BYTES", 300)
    separator = rng.choice([",", "\t", "::", " "])
    words = ["a", ":", " ", "\n", "\r", "x" * 30, separator, separator] * rng.choice([1, 20]) + ['"', "\\"]
    top = rng.choice(["a%sb\n", "a%s b\n"]) % separator + f"1{separator}2\n" * 120
    path = written(tmp_path / "a.csv", top + "".join(rng.choices(words, k=3000)))
    assert_shards_agree(rng, path, ["a", "b"], csv=sf.Csv(separator, **any_options(rng)))


@pytest.mark.parametrize("seed", range(40))
def test_random_json_lines(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    use_block_bytes(monkeypatch, rng.choice([3000, 1 << 20]))
    has_labels = rng.random() < 0.5
    for number in range(rng.randint(1, 3)):
        lines = []
        for row in range(rng.choice([1, 5, 300])):
            record = {"a": row} | ({"y": 1} if has_labels and row == 0 else {})
            is_odd = row and rng.random() < 0.1
            lines.append(rng.choice(["", " ", "{", "[1]"]) if is_odd else json.dumps(record))
        lines += ['{"rare": "x"}'] * (number == 0)
        store(rng, tmp_path / f"{number}.jsonl", lines)
    assert_shards_agree(rng, tmp_path, ["a", "rare"], ["y"])


def test_a_label_that_comes_late_is_refused_by_its_shard(tmp_path):
    path = written(tmp_path / "a.jsonl", '{"a": 1}\n' * 1500 + '{"a": 1, "y": 1}\n' * 500)
    assert list(cells(path, ["a"], ["y"], shard=(0, 2))) == ["a"]
    with pytest.raises(sf.ParseError, match="line 1501: 'y' is here, but not in the first rows"):
        cells(path, ["a"], ["y"], shard=(1, 2))
    with pytest.raises(sf.ParseError, match=r"no column 'b'.*found 'a'"):
        cells(path, ["b"], shard=(1, 2))


def test_a_cut_inside_a_long_cell(tmp_path):
    top = "a,b\n" + "1,2\n" * 10_000
    prose = written(tmp_path / "a.csv", top + '3,"' + "some words\n" * 30_000 + '"\n4,5\n')
    assert_shards_agree(random.Random(0), prose, ["a", "b"])
    like_rows = '3,"' + "6,7\n" * 90_000 + '"\n4,5\n'
    with pytest.raises(sf.ParseError, match=r"line 10002: .*cannot be cut here"):
        cells(written(tmp_path / "b.csv", top + like_rows), ["a"], shard=(0, 2))
    shown = written(tmp_path / "c.csv", 'a,b\n1,"two\nlines"\n' + "1,2\n" * 10_000 + like_rows)
    assert_shards_agree(random.Random(0), shown, ["a", "b"])


TABLE = {"id": list(range(1000)), "city": [f"c{row % 7}" for row in range(1000)]}
SPEC = sf.Spec({"id": sf.Identity(1000)})


def ids(source):
    return SPEC.transform(source)["id"].indices.tolist()


@pytest.fixture
def sources(tmp_path):
    frame = pd.DataFrame(TABLE)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    pq.write_table(pa.table(TABLE), tmp_path / "a.parquet", row_group_size=50)
    in_memory = [TABLE, frame, pa.table(TABLE), frame.to_dict("records")]
    return [*in_memory, *tmp_path.iterdir(), io.BytesIO((tmp_path / "a.csv").read_bytes())]


def test_splits_are_sources_in_any_order(sources):
    for source in sources:
        splits = pickle.loads(pickle.dumps(table_splits(source, 8)))
        each = list(map(ids, splits))
        assert len(each) == 8 and all(90 < len(own) < 160 for own in each)
        assert [row for own in each for row in own] == TABLE["id"]
        assert ids(splits[::-3]) == each[7] + each[4] + each[1]
        shards = [batch for i in range(3) for batch in SPEC.scan(splits[2:5], shard=(i, 3))]
        assert sorted(row for x in shards for row in x["id"].indices) == each[2] + each[3] + each[4]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_splits_in_another_process(sources):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for source in sources:
            split = table_splits(source, 4)[2]
            assert pool.apply_async(cells, (split, ["city"])).get(30) == cells(split, ["city"])


def test_rows_keep_their_numbers_in_parquet_and_in_memory(tmp_path):
    for number in range(2):
        pq.write_table(
            pa.table(TABLE).slice(500 * number, 500), tmp_path / f"{number}.pq", row_group_size=100
        )
    for source in tmp_path, TABLE:
        splits = table_splits(source, 10)[::-1]
        assert [row for _, _, row in places(splits, ["id"])] == cells(splits, ["id"])["id"]
        with pytest.raises(sf.ParseError, match="row 900"):
            sf.Spec({"id": sf.Identity(900)}).transform(splits[0])


def test_what_is_read_from_its_start_stays_whole(tmp_path):
    pq.write_table(pa.table(TABLE), tmp_path / "a.parquet")
    pd.DataFrame(TABLE).to_csv(tmp_path / "a.csv.gz")
    for source in *tmp_path.iterdir(), duckdb.from_arrow(pa.table(TABLE)):
        (split,) = table_splits(source, 8)
        assert ids(split) == TABLE["id"]


@pytest.mark.parametrize("name", ["a.toy", "a.toy.gz", "part-0"])
def test_a_new_format_takes_one_module_and_one_line(tmp_path, monkeypatch, name):
    monkeypatch.setitem(FORMATS, "toy", TOY)
    data = toy_bytes(TABLE)
    path = written(tmp_path / name, gzip.compress(data) if name.endswith("gz") else data)
    spec = sf.Spec({"city": sf.Vocabulary()})
    assert spec.fit(path) == spec.fit(TABLE)
    assert ids(table_splits(path, 3)) == TABLE["id"]
    assert [row for i in range(3) for x in SPEC.scan(path, shard=(i, 3)) for row in x["id"].indices] == ids(
        path
    )
    with pytest.raises(sf.ParseError, match="did you mean 'city'"):
        cells(path, ["ctiy"])
