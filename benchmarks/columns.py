"""Tags and key-value cells in memory."""

import io

import duckdb
import farmhash
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.feature_extraction import FeatureHasher

import sparsefeed as sf
from benchmarks import inputs
from benchmarks.harness import compare

BUCKETS = 1_000_003


def farmhash_loop(cells, delimiter="|"):
    lists = [cell.split(delimiter) for cell in cells]
    tokens = [token for tokens in lists for token in tokens]
    ids = np.fromiter(map(farmhash.fingerprint64, tokens), np.uint64, len(tokens)) % np.uint64(BUCKETS)
    return np.fromiter(map(len, lists), np.int64, len(lists)), ids


def same_ids(ours, theirs):
    assert np.array_equal(np.diff(ours.offsets), theirs[0]) and np.array_equal(ours.indices, theirs[1])


def hashing_row(name, cells, delimiter="|", target=2, column=None):
    frame = pl.DataFrame({"cells": cells})
    database = duckdb.connect()
    database.execute("create table tags as select * from frame")
    query = f"select list_transform(string_split(cells, $1), lambda t: hash(t) % {BUCKETS}) ids from tags"
    hashed = pl.col("cells").str.split(delimiter).list.eval(pl.element().hash()) % BUCKETS
    peers = {
        "Polars": lambda: frame.lazy().select(hashed).collect(engine="streaming").to_series(),
        "DuckDB": lambda: database.sql(query, params=[delimiter]).to_arrow_table()["ids"],
    }

    def check(ours, theirs):  # their hashes are others, so ours are checked against pyfarmhash
        assert np.array_equal(np.diff(ours.offsets), pl.Series(theirs).list.len())
        same_ids(ours[-1000:], farmhash_loop(cells[-1000:].to_pylist(), delimiter))

    column = cells if column is None else column
    return compare(
        f"`hash_tokens`, {name}",
        lambda: sf.hash_tokens(column, BUCKETS, delimiter),
        peers,
        check=check,
        target=target,
    )


def key_value_row(values, dtype="float32", target=9):
    cells = inputs.key_values(values)
    frame = pl.DataFrame({"cells": cells})
    schema = {"key": pl.Int32, "value": pl.Float32 if dtype == "float32" else pl.Float64}

    def through_csv():
        text = io.BytesIO()
        frame.write_csv(text, include_header=False, quote_style="never", line_terminator=",")
        pairs = pl.read_csv(
            text.getvalue(), has_header=False, separator=":", eol_char=",", quote_char=None, schema=schema
        )
        return frame["cells"].str.count_matches(",", literal=True) + 1, pairs

    def check(ours, theirs):
        same_ids(ours, (theirs[0], theirs[1]["key"]))
        assert np.array_equal(ours.values, theirs[1]["value"])

    def ours():
        return sf.parse_kv(cells, inputs.WIDTH, dtype=dtype)

    return compare(
        f"`parse_kv`, {values} as {dtype}", ours, {"Polars": through_csv}, check=check, target=target
    )


def feature_hasher_row(cells):
    lists = [cell.split("|") for cell in cells.to_pylist()]  # the peer is spared the splitting
    hasher = FeatureHasher(input_type="string", dtype=np.float32)

    def check(ours, theirs):
        assert ours.shape == theirs.shape and (ours != theirs).nnz == 0

    return compare(
        '`hash_tokens`, `hash="sklearn"` to a SciPy matrix',
        lambda: sf.hash_tokens(cells, hasher.n_features, hash="sklearn").to_scipy(),
        {"FeatureHasher": lambda: hasher.transform(lists)},
        check=check,
        target=12,
    )


def rows():
    tags = inputs.tags()
    yield hashing_row("tags of 2 to 24 bytes", tags, target=4.2)
    yield hashing_row("tags of 1 to 10 bytes", inputs.tags(1, 10))
    yield hashing_row("ids of 36 bytes", inputs.tags(36, 36))
    yield hashing_row("URLs of 30 to 150 bytes", inputs.tags(30, 150))
    yield hashing_row("non-ASCII tags, 3-byte delimiter", inputs.tags(1, 6, "、", "あいうえお漢字"), "、")
    yield hashing_row("a Polars series", tags, column=pl.Series(tags))
    yield hashing_row("a pandas series", tags, column=pd.Series(tags, dtype=pd.ArrowDtype(tags.type)))
    chunks = pa.chunked_array([tags[start : start + 100] for start in range(0, len(tags), 100)])
    yield hashing_row("chunks of 100 cells", tags, column=chunks)
    for count, target in (32, 4), (10_000, 2), (300_000, 2):
        cells = tags[:count].to_pylist()
        yield compare(
            f"`hash_tokens`, a Python list of {count:,}",
            lambda cells=cells: sf.hash_tokens(cells, BUCKETS),
            {"pyfarmhash": lambda cells=cells: farmhash_loop(cells)},
            check=same_ids,
            target=target,
        )
    yield feature_hasher_row(tags)
    yield key_value_row("short floats")
    yield key_value_row("signed decimals")
    yield key_value_row("17-digit floats", "float64", 2)
