"""What libraries write reads as their frame does, or the error names the option that makes it so."""

import csv
import random

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from csv_frames import assert_reads_as, random_table
from table_support import cells, use_block_bytes

import sparsefeed as sf


def by_pandas(table, path, separator):
    pd.DataFrame(table).to_csv(path, sep=separator, index=False)


def by_polars(table, path, separator):
    pl.DataFrame(table).write_csv(path, separator=separator)


def by_duckdb(table, path, separator):
    duckdb.from_arrow(pa.table(table)).write_csv(str(path), sep=separator, header=True)


def by_python(table, path, separator, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, **dialect).writerows(
            [table, *zip(*table.values(), strict=True)]
        )


def all_quoted(table, path, separator):
    by_python(table, path, separator, quoting=csv.QUOTE_ALL)


@pytest.mark.parametrize("write", [by_pandas, by_polars, by_duckdb, by_python, all_quoted])
@pytest.mark.parametrize("separator", ",;\t|")
def test_what_a_library_writes(tmp_path, monkeypatch, write, separator):
    for seed in range(100):
        rng = random.Random(f"{seed}{separator}{write.__name__}")
        use_block_bytes(monkeypatch, rng.choice([16, 1 << 20]))
        table = random_table(rng, separator)
        path = tmp_path / ("a.tsv" if separator == "\t" else "a.csv")
        write(table, path, separator)
        assert_reads_as(path, table, separator)


@pytest.mark.parametrize("dialect", [{}, {"doublequote": False}, {"quoting": csv.QUOTE_NONE}])
def test_pythons_escapes(tmp_path, dialect):
    stated = sf.Csv(escape="\\", strip=False, empty_rows="keep")
    for seed in range(100):
        table = random_table(random.Random(seed), ",")
        table["id"] = ["x"] * len(table["aa"])
        by_python(table, tmp_path / "a.csv", ",", escapechar="\\", **dialect)
        expected = {name: [cell or "" for cell in column] for name, column in table.items()}
        assert cells(tmp_path / "a.csv", list(table), csv=stated) == expected
