"""What Spark writes reads as its frame does, or the error names the option that makes it so."""

import random

import pytest
from csv_frames import assert_reads_as, random_table


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("escape", ["\\", '"'])
def test_what_spark_writes(spark, tmp_path, separator, escape):
    rng = random.Random(separator + escape)
    tables = [random_table(rng, separator, with_blanks=False) for _ in range(90)]  # Spark trims cells
    tables = [table for table in tables if len(table) == 3]
    rows = [(n, *row) for n, table in enumerate(tables) for row in zip(*table.values(), strict=True)]
    frame = spark.createDataFrame(rows, "n int, aa string, bb string, cc string").coalesce(1)
    frame.write.partitionBy("n").csv(str(tmp_path / "out"), sep=separator, header=True, escape=escape)
    for n, table in enumerate(tables):
        (path,) = (tmp_path / "out" / f"n={n}").glob("*.csv")
        assert_reads_as(path, table, separator, escape.strip('"'))
