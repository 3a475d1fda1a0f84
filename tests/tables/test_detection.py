import contextlib
import io
import pickle
import random
import sqlite3

import duckdb
import numpy as np
import pytest

import sparsefeed as sf

SPEC = sf.Spec({"n": sf.Numeric()})


def sqlite_file(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("create table t (n)")


def numpy_file(path):
    with open(path, "wb") as file:
        np.save(file, np.arange(99))


@pytest.mark.parametrize(
    ("name", "write", "title"),
    [
        ("t.db", sqlite_file, "an SQLite database"),
        ("t.duckdb", lambda path: duckdb.connect(path).close(), "a DuckDB database"),
        ("t.feather", lambda path: path.write_bytes(b"FEA1" + bytes(60) + b"FEA1"), "Feather of version 1"),
        ("t.csv", numpy_file, "a NumPy array"),
        ("t", lambda path: path.write_bytes(pickle.dumps({"n": [1] * 9})), "a pickle"),
        ("t.pkl", lambda path: path.write_bytes(pickle.dumps(np.arange(99), 2)), "a pickle"),
        ("t.bin", lambda path: np.arange(999).tofile(path), "a binary file"),
        ("t.txt", lambda path: np.linspace(1, 2, 999).tofile(path), "a binary file"),
        ("t.jsonl", lambda path: path.write_bytes(random.Random(0).randbytes(999)), "a binary file"),
    ],
)
def test_a_binary_file_is_named_for_what_it_is(name, write, title, tmp_path):
    write(tmp_path / name)
    with pytest.raises(sf.ParseError, match=f"this is {title}") as caught:
        SPEC.transform(tmp_path / name, on_error="skip")
    assert "encoding" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_wide_text_is_not_binary(encoding):
    with pytest.raises(sf.ParseError, match="encoding"):
        SPEC.transform(io.BytesIO(("n,city\n" + "1,Осло\n" * 99).encode(encoding)))


def test_a_stated_format_overrules_the_name(tmp_path):
    path = tmp_path / "events.log"
    path.write_text('{"n": 1}\n{"n": 2}\n')
    with pytest.raises(sf.ParseError):
        SPEC.transform(path)
    assert SPEC.transform(path, format="jsonl")["n"].tolist() == [1, 2]
    assert [len(batch) for n in (0, 1) for batch in SPEC.scan(path, shard=(n, 2), format="json")] == [1, 1]
    assert SPEC.report(path, format="json")["n"].rows == 2
    assert sf.Spec({"n": sf.Vocabulary()}).fit(path, format="json").features["n"].tokens == ["1", "2"]
    with pytest.raises(ValueError, match="format must be"):
        SPEC.transform(path, format="xml")
    with pytest.raises(ValueError, match="format is for files"):
        SPEC.transform({"n": [1]}, format="csv")
