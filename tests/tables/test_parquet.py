"""Parquet files, however their rows are grouped and whichever thread decodes them."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_support import cells, use_block_bytes, written

import sparsefeed as sf
from sparsefeed.runtime.threads import in_order
from sparsefeed.tables.any_table import read_table


def texts(seed, rows=3000):
    rng = random.Random(seed)
    words = ["".join(rng.choices("aé|\0", k=rng.choice([0, 3, 8, 64, 130]))) for _ in range(rows)]
    columns = {
        "full": words,
        "some": [rng.choice([word, None]) for word in words],
        "runs": [word if row // 700 % 2 else None for row, word in enumerate(words)],
        "few": rng.choices(words[:5], k=rows),
        "late": [words[max(row, rows // 2)] for row in range(rows)],
        "none": [None] * rows,
    }
    return pa.table(columns, pa.schema(pa.field(name, pa.large_string(), name != "full") for name in columns))


@pytest.mark.parametrize("group_rows", [7, 400, 1700, 3000])
def test_blocks_in_any_order_and_on_threads(tmp_path, monkeypatch, group_rows):
    use_block_bytes(monkeypatch, 30_000)
    table, path = texts(2).append_column("n", pa.array(range(3000))), tmp_path / "a.parquet"
    pq.write_table(table, path, row_group_size=group_rows)

    def rows(block):
        return pa.table(block.columns).to_pylist()

    backwards = list(map(rows, reversed(list(read_table(path, None)))))
    assert 4 < len(backwards) < 200
    shards = [rows(block) for shard in range(7) for block in read_table(path, None, shard=(shard, 7))]
    for parts in backwards[::-1], shards, in_order(rows, read_table(path, None), 4):
        assert [row for part in parts for row in part] == table.to_pylist()


def test_only_small_dictionaries_are_kept(tmp_path):
    pq.write_table(texts(0), tmp_path / "a.parquet")
    (block,) = read_table(tmp_path, ["few", "full"])
    assert block.columns["few"].type == pa.dictionary(pa.int32(), pa.large_string())
    assert block.columns["full"].type == pa.large_string()


def test_many_columns_in_any_order(tmp_path, monkeypatch):
    use_block_bytes(monkeypatch, 30_000)
    kinds = [
        *texts(1).columns,
        texts(1)["few"].cast(pa.string()),
        [[{"a": n, "b": "x"}] for n in range(3000)],
    ]
    table = pa.table({f"c.{number}": kinds[number % len(kinds)] for number in range(70)})
    pq.write_table(table, tmp_path / "a.parquet")
    names = random.Random(0).sample(table.column_names, 60)
    for shard in range(2):
        found = cells(tmp_path, names, shard=(shard, 2))
        assert list(found.items()) == list(table.slice(1500 * shard, 1500).select(names).to_pydict().items())


def test_a_block_of_many_columns_that_take_no_room_stays_small(tmp_path, monkeypatch):
    monkeypatch.setattr("sparsefeed.tables.parquet._MAX_CELLS", 100_000)
    pq.write_table(pa.table({str(number): [0] * 3000 for number in range(200)}), tmp_path / "a.parquet")
    assert list(map(len, read_table(tmp_path, None))) == [500] * 6


def test_threads_share_the_only_block(tmp_path):
    table, path = pa.table({str(n): range(n, n + 8000) for n in range(40)}), tmp_path / "a.parquet"
    pq.write_table(table, path)
    (block,) = read_table(path, None)
    assert len(block.head_starts) > 4
    spec = sf.Spec(dict.fromkeys(table.column_names, sf.Numeric()))
    assert (spec.transform(path, threads=4).dense() == spec.transform(table).dense()).all()
    written(path, b"PAR1" + bytes(100) + path.read_bytes()[104:])
    with pytest.raises(sf.ParseError, match=r"a.parquet: .*damaged"):
        spec.transform(path, threads=4)


def test_a_damaged_page(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(texts(0), path)
    written(path, b"PAR1" + bytes(100) + path.read_bytes()[104:])
    assert len(cells(path, ["few"])["few"]) == 3000  # other columns are not touched
    with pytest.raises(sf.ParseError, match=r"a.parquet: .*damaged"):
        cells(path, ["full"])


def test_a_page_that_fails_its_checksum_is_refused(tmp_path):
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    pq.write_table(pa.table({"city": ["oslo", "lima"]}), path, **options)
    path.write_bytes(path.read_bytes().replace(b"oslo", b"osla"))
    with pytest.raises(sf.ParseError, match="damaged"):
        cells(path, ["city"])
