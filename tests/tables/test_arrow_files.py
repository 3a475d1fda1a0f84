import datetime
import gzip
import io

import polars as pl
import pyarrow as pa
import pytest
from pyarrow import orc

import sparsefeed as sf
from sparsefeed.tables.any_table import table_splits

ROWS = 3000
TABLE = pa.table(
    {
        "n": [str(n) for n in range(ROWS)],
        "unused": [0.5] * ROWS,
        "a.b": [None if n % 7 == 0 else f"c{n % 9}" for n in range(ROWS)],
        "user": [{"tags": [n, n + 1][: n % 3]} for n in range(ROWS)],
    }
)
SPEC = sf.Spec({"n": sf.Numeric(), "a.b": sf.Hashed(99), "user.tags": sf.Hashed(99)})


def ipc(new, compression=None):
    def write(table, sink):
        with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
            writer.write_table(table, 400)

    return write


WRITERS = {
    "t.feather": ipc(pa.ipc.new_file, "lz4"),
    "t.arrow": ipc(pa.ipc.new_stream),
    "t.ipc": lambda table, sink: pl.from_arrow(table).write_ipc(sink),
    "t.orc": lambda table, sink: orc.write_table(table, sink, stripe_size=1000, batch_size=400),
    "t.ORC": lambda table, sink: orc.write_table(table, sink, compression="zlib"),
}


def stored(name, table=TABLE):
    sink = io.BytesIO()
    WRITERS[name](table, sink)
    return sink.getvalue()


def joined(batches):
    return pa.concat_tables(batch.to_arrow() for batch in batches)


@pytest.mark.parametrize("name", WRITERS)
def test_files_give_the_tables_rows(name, tmp_path):
    expected = SPEC.transform(TABLE).to_arrow()
    for called, data in (
        (name, stored(name)),
        ("000000_0", stored(name)),
        ("t.gz", gzip.compress(stored(name))),
    ):
        path = tmp_path / called
        path.write_bytes(data)
        assert SPEC.transform(path).to_arrow() == expected
        assert joined(batch for n in range(5) for batch in SPEC.scan(path, shard=(n, 5))) == expected
        assert joined(map(SPEC.transform, table_splits(path, 4))) == expected
    assert SPEC.transform(io.BytesIO(stored(name))).to_arrow() == expected
    assert sf.Spec({"n": sf.Numeric()}).transform(tmp_path / name)["n"].tolist() == list(range(ROWS))
    assert len(SPEC.transform(io.BytesIO(stored(name, TABLE[:0])), format=name[2:].lower())) == 0


@pytest.mark.parametrize("name", ["t.feather", "t.orc"])
def test_segments_are_splits(name, tmp_path):
    (tmp_path / name).write_bytes(stored(name))
    assert len(table_splits(tmp_path / name, 4)) == 4


@pytest.mark.parametrize("name", WRITERS)
def test_errors_give_the_file_and_the_row(name, tmp_path):
    path = tmp_path / name
    path.write_bytes(stored(name, TABLE.set_column(0, "n", [["1"] * 2999 + ["x"]])))
    for shard in (0, 1), (2, 3):
        with pytest.raises(sf.ParseError) as caught:
            list(SPEC.scan(path, shard=shard))
        assert (caught.value.source, caught.value.row) == (str(path), 2999)
    with pytest.raises(sf.ParseError, match=f"{name}.*there is no column 'm'"):
        sf.Spec({"m": sf.Numeric()}).transform(path)
    path.write_bytes(stored(name)[:-200])
    with pytest.raises(sf.ParseError, match=f"{name}.*cut off or damaged"):
        SPEC.transform(path)


def test_a_time_that_orc_cannot_give_is_no_damage(tmp_path):
    path = tmp_path / "t.orc"
    orc.write_table(pa.table({"n": [1], "until": [datetime.datetime(9999, 12, 31)]}), path)
    assert sf.Spec({"n": sf.Numeric()}).transform(path)["n"].tolist() == [1]
    with pytest.raises(sf.ParseError, match=r"t\.orc, column 'until': a timestamp is outside the years"):
        sf.Spec({"n": sf.Numeric(), "until": sf.Time("month")}).transform(path)
