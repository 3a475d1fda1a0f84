"""Random specs on random tables in any container, checked against one row at a time."""

import contextlib
import copy
import csv
import io
import json
import math
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from support import rows_of

import sparsefeed as sf

SIZES = [1, 2, 8, 64, 128, 256, 512, 1024, 2048, 4096]  # past each, some quicker way starts or ends
MARKERS = ["?", "-1", "7", "7.0", "1", "0.7", "true", "False", " a", "nan"]
SPELLED_NUMBERS = ["7", "007", "7.0", " 3", "+2", "-1", "0", "1", "True", "false", "1e1", "", None]
SINGLES = {
    "ids": (pa.int64(), [0, 1, 3, 7, 7, -1, 12, None]),
    "wide ids": (pa.int64(), [0, 7, -5, 2**24 + 1, 2**53 + 1, -(2**63), None]),
    "small ids": (pa.uint8(), [0, 1, 7, 255]),
    "whole": (pa.float64(), [0.0, 1.0, 7.0, -1.0, math.nan, None]),
    "floats": (pa.float64(), [7.0, 0.7, -1.0, 2.0**60, math.inf, math.nan, None]),
    "narrow": (pa.float32(), [*np.float32([7, 0.7, -1, 2**25, np.nan]), None]),
    "booleans": (pa.bool_(), [True, False, None]),
    "decimals": (pa.decimal128(9, 1), [Decimal("7.0"), Decimal("0.7"), Decimal("-1.0"), None]),
    "numbers": (pa.string(), SPELLED_NUMBERS),
    "odd numbers": (
        pa.string(),
        [*SPELLED_NUMBERS, "0.7", "?", "nan", "1.152921504606847e+18", "3|7", "1-2"],
    ),
    "words": (pa.string(), ["a", " a", "b|a|c", "a||?", "?", "é" * 9, "x" * 70, "7", "-1", " ", "", None]),
    "pairs": (pa.string(), ["1:2", "3:0.5,1:-1", "2:?", "?", "2:7, 4:1", "9", "", None]),
}
ONLY_IN_PYTHON = [b"a", np.int8(3), np.True_, np.float16(2.5), pd.NA, {3, 7, 1}, (1,), {1: 2}, np.arange(2)]


def some(rng, chance, **choices):
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < chance}


def random_feature(rng, column):
    common = {"column": column, "missing": rng.sample(MARKERS, rng.choice([0, 0, 1, 3]))}
    lists = common | some(rng, 0.3, max_length=[1, 2], keep=["last"])
    ids = lists | some(rng, 0.25, if_empty=["3", [1, 7]])
    ids |= rng.choice([{}, {}, {"keep_padding": True}, {"delimiter": rng.choice(["|", "-", [" ", "|"]])}])
    tokens = ids | {"dtype": rng.choice(["text", "int64"])} | some(rng, 0.3, strip=[True])
    unknown = rng.choice([{}, {"num_oov_buckets": 3}, {"num_oov_buckets": 0}])
    if unknown.get("num_oov_buckets") == 0:
        unknown |= some(rng, 0.5, default_value=[-1, 0])
    unknown |= some(rng, 0.3, reserved=[1, 3], oov=["first"])
    hashing = rng.choice(
        [{}, {}, {"salt": (1, 2)}, {"reserved": 2}, {"hash": rng.choice(["sklearn", "spark"])}]
    )
    numbers = common | some(rng, 0.3, fill_missing=[0.7, -2])
    bands = numbers | some(rng, 0.4, length=[2, 3], dtype=["float32", "float64"])
    return rng.choice(
        [
            sf.Hashed(97 if "hash" in hashing else rng.choice([97, 2**40]), **tokens, **hashing),
            sf.Vocabulary(rng.choice([None, ["7", "a", "1"]]), **tokens, **unknown),
            sf.Identity(rng.choice([8, 2**62]), **ids, **some(rng, 0.6, default_value=[0, 5])),
            sf.Numeric(**numbers, **some(rng, 0.3, transform=["log1p"])),
            sf.Bucketized([0, 0.7, 7, 2**24 + 1], **bands),
            sf.KeyValue(9, **lists, **some(rng, 0.3, keys=["hash"], dtype=["float64", "int64"])),
        ]
    )


def random_spec(rng):
    features = {f"f{number}": random_feature(rng, rng.choice("ab")) for number in range(rng.randint(1, 2))}
    first = features["f0"]
    if isinstance(first, sf.Vocabulary) and rng.random() < 0.3:
        features["sharer"] = sf.Vocabulary(shared_with="f0", column="b")
    if not isinstance(first, sf.Numeric | sf.KeyValue) and rng.random() < 0.3:
        options = rng.choice([{}, {"keep_missing": True}, {"if_empty": "3"}, {"keep_padding": True}])
        column = sf.Column(rng.choice("ab"), rng.choice(["text", "int64"]), **options)
        limits = some(rng, 0.3, max_length=[2], max_row_entries=[2], missing=[MARKERS[:3]])
        features["cross"] = sf.Crossed(["f0", column], 1009, **limits)
    return sf.Spec(features, keep=["n"], **some(rng, 0.1, label="ab", weight="ab", group="ab"))


def random_cells(rng):
    """An Arrow type, or `None` if there is none, and a few cells."""
    kind, cells = rng.choice(list(SINGLES.values()))
    if rng.random() < 0.2:
        kind = None
        cells = [*cells, *rng.choice(list(SINGLES.values()))[1], *ONLY_IN_PYTHON]
    cells = rng.choices(cells, k=rng.randint(1, 5))
    if rng.random() < 0.25:
        lists = [rng.choices(cells, k=rng.choice([0, 1, 1, 2, 3])) for _ in range(4)]
        return kind and pa.list_(kind), [*lists, None] if kind else [*lists, *cells]
    return kind, cells


def arrow_column(rng, cells, kind):
    lead = rng.choice([0, 3])
    array = pa.array([*cells[:1] * lead, *cells], kind)
    if kind == pa.string():
        array = array.cast(rng.choice([kind, pa.large_string(), pa.string_view(), pa.binary()]))
    if not pa.types.is_list(kind) and rng.random() < 0.3:
        array = array.dictionary_encode()
    cuts = sorted(rng.choices(range(len(cells) + 1), k=rng.choice([0, 0, 3])))
    array = array[lead:]
    return pa.chunked_array([array[a:b] for a, b in zip([0, *cuts], [*cuts, len(cells)], strict=True)])


def numpy_column(cells, kind):
    if kind is not None and (pa.types.is_primitive(kind) or kind == pa.string()) and None not in cells:
        return np.array(cells, str if kind == pa.string() else kind.to_pandas_dtype())
    return np.fromiter(cells, object, len(cells))


def as_text(cell):
    return "" if cell is None or cell != cell else str(cell)


def as_json(cell):
    if isinstance(cell, list):
        return list(map(as_json, cell))
    if cell is None or cell != cell:
        return None
    return float(cell) if isinstance(cell, Decimal | np.floating) else cell


def random_source(rng, rows, kinds, folder):
    """The rows in some container, and what that makes of a cell."""
    columns = {name: [row[name] for row in rows] for name in kinds}
    ways = ["dicts", "lists", "numpy", "objects"]
    if None not in kinds.values():
        ways += ["arrow", "arrow", "stream", "polars", "pandas", "parquet", "jsonl"]
        ways += ["csv"] * 2 * (not any(map(pa.types.is_list, kinds.values())))
    way = rng.choice(ways)
    path = folder / f"table.{way}"
    if way == "csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            lines = [list(kinds), *(map(as_text, row.values()) for row in rows)]
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(lines)
        return path, as_text
    if way == "jsonl":
        lines = (json.dumps({name: as_json(cell) for name, cell in row.items()}) + "\n" for row in rows)
        path.write_text("".join(lines))
        return path, as_json

    def table():
        return pa.table({name: pa.array(cells, kinds[name]) for name, cells in columns.items()})

    def parquet():
        pq.write_table(
            table(), path, row_group_size=rng.choice([100, 10**6]), use_dictionary=rng.random() < 0.5
        )
        return path

    def stream():
        return ds.dataset(table().to_batches(rng.choice([3, 1000])))

    makers = {
        "dicts": lambda: rows,
        "lists": lambda: columns,
        "numpy": lambda: {name: numpy_column(cells, kinds[name]) for name, cells in columns.items()},
        "objects": lambda: pd.DataFrame(
            {name: pd.Series(cells, dtype=object) for name, cells in columns.items()}
        ),
        "arrow": lambda: pa.table(
            {name: arrow_column(rng, cells, kinds[name]) for name, cells in columns.items()}
        ),
        "stream": stream,
        "polars": lambda: pl.from_arrow(table()),
        "pandas": lambda: table().to_pandas(types_mapper=pd.ArrowDtype),
        "parquet": parquet,
    }
    return makers[way](), lambda cell: cell


def contents(batch):
    """Each row as text, in which NaN equals NaN."""
    parts = [*batch.features.values(), *batch.targets.values()]
    columns = [rows_of(part) if isinstance(part, sf.Sparse) else part.tolist() for part in parts]
    return list(map(repr, zip(*columns, strict=True)))


def reloaded(spec):
    assert sf.Spec.load(io.BytesIO(spec.to_toml().encode())).features == spec.features
    spec.save(file := io.BytesIO())
    return sf.Spec.load(io.BytesIO(file.getvalue()))


def alone(spec, row):
    with contextlib.suppress(sf.ParseError):
        return contents(spec.transform([row]))[0]
    return None


def random_case(rng):
    """A spec, the columns' types and a few rows. Most pairs refuse every row, so those are drawn again."""
    while True:
        spec = random_spec(rng)
        kind_a, cells_a = random_cells(rng)
        kind_b, cells_b = random_cells(rng)
        rows = [
            {"n": 0, "a": rng.choice(cells_a), "b": rng.choice(cells_b)} for _ in range(rng.randint(1, 6))
        ]
        unlearned = spec.with_vocabularies(dict.fromkeys(spec.learnable, ()))
        good = sum(alone(unlearned, row) is not None for row in rows)
        if 0 < good < len(rows) or rng.random() < (0.3 if good else 0.03):
            return spec, {"n": pa.int64(), "a": kind_a, "b": kind_b}, rows


def check_spec(rng):
    spec, kinds, distinct = random_case(rng)
    size = rng.choices(SIZES, [size**-0.5 for size in SIZES])[0] + rng.randint(0, 1)
    picks = rng.choices(range(len(distinct)), [20 ** rng.uniform(-1, 1) for _ in distinct], k=size)
    rows = [distinct[pick] | {"n": number} for number, pick in enumerate(picks)]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for module in "spec.engine.passes", "spec.engine.by_column", "tables.text_rows":
            patch.setattr(f"sparsefeed.{module}.BLOCK_BYTES", rng.choice([2000, 1 << 20]))
        source, stored = random_source(rng, rows, kinds, Path(folder))
        distinct = [{name: stored(cell) for name, cell in row.items()} for row in distinct]
        try:
            fitted = spec.fit([distinct[pick] for pick in picks], on_error="skip")
        except sf.ParseError:
            fitted = spec.with_vocabularies(dict.fromkeys(spec.learnable, ()))
        fitted = rng.choice([copy.deepcopy, reloaded])(fitted)
        results = [alone(fitted, row) for row in distinct]
        expected = [results[pick] for pick in picks]
        check_rows(rng, spec, fitted, source, expected)
        if any(expected) and rng.random() < 0.2:
            good = [distinct[pick] for pick in picks if results[pick]]
            with only_wrong_types(expected):
                assert fitted.report(source, on_error="skip") == fitted.report(good)


@contextlib.contextmanager
def only_wrong_types(expected):
    """Skipping ends in an error only if no row is good, or a whole column has a type that is refused."""
    try:
        yield
    except sf.ParseError as error:
        is_wrong_type = "convert the column" in error.reason and "no row is good" not in error.reason
        if any(expected) and not (is_wrong_type and expected[error.row] is None):
            raise


def check_rows(rng, spec, fitted, source, expected):
    bad = [number for number, row in enumerate(expected) if row is None]
    good = [row for row in expected if row is not None]
    run = {"threads": rng.randint(1, 4), "on_error": "skip"}
    if bad:
        with pytest.raises(sf.ParseError) as caught:
            fitted.transform(source, threads=run["threads"])
        assert caught.value.row == bad[0] or "convert the column" in caught.value.reason
    with only_wrong_types(expected):
        batch = fitted.transform(source, **run)
        assert contents(batch) == good
        assert (batch.skipped.count, [error.row for error in batch.skipped.errors]) == (len(bad), bad[:100])
        again = spec.fit(source, **run)
        assert (again, again.skipped.count) == (fitted, len(bad))
        batches = list(fitted.scan(source, rng.randint(1, 9) + len(expected) // 9, **run))
        assert [row for batch in batches for row in contents(batch)] == good
        firsts = [int(batch.kept["n"][0].as_py()) for batch in batches[1:]]
        for batch, start, stop in zip(batches, [0, *firsts], [*firsts, len(expected)], strict=True):
            own = [number for number in bad if start <= number < stop]
            assert (batch.skipped.count, [error.row for error in batch.skipped.errors]) == (
                len(own),
                own[:100],
            )
