"""A Python cell gives among any neighbours what it gives alone, or is refused alone with its own row."""

import datetime
import enum
import random
import types
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import rows_of

import sparsefeed as sf


class Colour(str, enum.Enum):  # noqa: UP042
    RED = "3"


class Size(int, enum.Enum):
    LARGE = 5


MISSING = [None, float("nan"), np.float16("nan"), np.float32("nan"), Decimal("NaN"), pd.NA, pd.NaT]
MISSING += [np.datetime64("NaT"), np.ma.masked, pa.scalar(None, pa.int8()), ""]
TEXTS = ["a", "a|b", " 4 ", "7", "-1", "?", "2:1.5", "1:2,3:4", "true", "a\0b", "é", "\ud800", Colour.RED]
TEXTS += [np.str_("6"), b"7", b"\xff", bytearray(b"8"), memoryview(b"2"), np.bytes_(b"1:1"), pa.scalar("a")]
TEXTS += [Decimal(7), Decimal("7E+1"), Decimal(10**20)]
INTEGERS = [0, 7, -1, 2**31, 2**53 + 1, 2**63, 10**30, Size.LARGE, np.int8(-1), np.uint8(200), np.int64(3)]
INTEGERS += [np.uint64(2**64 - 1), np.uint64(4), pa.scalar(3)]
OTHERS = [2.5, 7.0, -1.0, 0.7, 1e300, np.float16(2.5), np.float32(0.7), np.float64(7), np.longdouble(2)]
OTHERS += [Decimal("2.5"), True, False, np.True_, 1j, uuid.UUID(int=7), np.array(7)]
OTHERS += [datetime.date(2020, 1, 1), np.timedelta64(1, "s"), object()]
MAPS = [{}, {1: 2.0}, {"3": "4"}, {1: None, 2: True}, {(1, 2): 3}, {1.5: 1}, {1: "x"}, {2: [1]}, {1: "?"}]
MAPS += [[(1, 2.5)], [(1, 2.5), 3], types.MappingProxyType({0: 1}), {np.int8(2): np.float16(2.5)}]
ARRAYS = [np.array([[1], [2]]), np.array([5]), [None, np.array([1])], pa.array([1, None])]
ARRAYS += [np.array([1, 2]), np.int8([3]), np.uint64([2**63]), np.array([]), np.float32([0.7]), range(2)]

CROSS = [sf.Column("x"), sf.Column("x", keep_missing=True)]
FEATURES = [
    sf.Hashed(1000),
    sf.Hashed(1000, "|", strip=True, missing=["?", -1]),
    sf.Hashed(1000, dtype="int64", if_empty=3, missing=["?"]),
    sf.Vocabulary(["a", "7", ""], keep_padding=True),
    sf.Vocabulary(["a", "7"], if_empty="a", missing=["?"]),
    sf.Identity(9, 0, missing=[7]),
    sf.Numeric(),
    sf.Numeric(missing=["?", 0.7, "false"]),
    sf.Bucketized([0.7, 5], length=2),
    sf.Bucketized([0.7, 5], length=2, fill_missing=1, missing=[0.7]),
    sf.KeyValue(9, missing=["?"]),
    sf.KeyValue(9, dtype="int64", keys="hash"),
    sf.Crossed(CROSS, 1000),
    sf.Crossed([sf.Column("x", "int64"), sf.Column("x", "int64", keep_missing=True)], 1000, missing=["?"]),
]


def transformed(feature):
    spec = sf.Spec({"x": feature})

    def read(cells):
        x = spec.transform({"x": cells})["x"]
        return x.tolist() if isinstance(feature, sf.Numeric) else rows_of(x)

    return read


def target(part, **options):
    spec = sf.Spec({"n": sf.Numeric()}, **options)
    return lambda cells: getattr(spec.transform({"n": [0] * len(cells), "x": cells}), part).tolist()


READERS = {
    "hash_tokens": lambda cells: rows_of(sf.hash_tokens(cells, 1000)),
    "parse_kv": lambda cells: rows_of(sf.parse_kv(cells, 9)),
    "cross of texts": lambda cells: rows_of(sf.cross([cells], 1000)),
    "cross of integers": lambda cells: rows_of(sf.cross([cells], 1000)),
    "label": target("labels", label="x"),
    "label_values": target("labels", label="x", label_values=["7", "true", "a"]),
    "group": target("qid", group="x"),
} | {repr(feature): transformed(feature) for feature in FEATURES}


def random_cell(rng, singles, depth=0):
    if depth > 1 or rng.random() < 0.7:
        return rng.choice(singles)
    items = [random_cell(rng, singles, depth + 1) for _ in range(rng.randrange(3))]
    return rng.choice([list, list, tuple, lambda items: np.fromiter(items, object)])(items)


def outcome(read, cells):
    """The rows, as text so that NaN equals itself, or the row that is refused."""
    try:
        return list(map(str, read(cells)))
    except sf.ParseError as error:
        return error.row


@pytest.mark.parametrize("name", READERS)
def test_a_cell_gives_in_any_company_what_it_gives_alone(name):
    rng, read = random.Random(name), READERS[name]
    singles = [*MISSING, *OTHERS]
    if name != "cross of integers":  # a cross refuses a column that has both
        singles += [*TEXTS, {"a"}]
    if name != "cross of texts":
        singles += [*INTEGERS, *ARRAYS, *MAPS, {7}]
    cells = singles + [random_cell(rng, singles) for _ in range(150)]
    alone = [outcome(read, [cell]) for cell in cells]
    good = [place for place, result in enumerate(alone) if result != 0]
    assert all(isinstance(alone[place], list) for place in good)
    for place in range(len(cells)):
        company = rng.sample(good, rng.choice([1, 1, 2, 5]))
        places = rng.choices(company, k=rng.choice([1, 1, 2, 3, 3, 70, 140, 600]))
        for odd in place, rng.choice([place, rng.randrange(len(cells))]):
            places.insert(rng.randrange(len(places) + 1), odd)
        bad_rows = [row for row, chosen in enumerate(places) if alone[chosen] == 0]
        expected = bad_rows[0] if bad_rows else [alone[chosen][0] for chosen in places]
        assert outcome(read, [cells[chosen] for chosen in places]) == expected, [
            cells[p] for p in set(places)
        ]


@pytest.mark.parametrize("cells", [[[7, np.float16(2.5)]], [[7, True]], [[np.int8(7)], [np.True_]]])
def test_a_list_with_other_numbers_is_no_list_of_ids(cells):
    with pytest.raises(sf.ParseError, match="no one spelling") as caught:
        sf.hash_tokens(cells, 9)
    assert caught.value.row == len(cells) - 1


def test_a_text_among_dicts_spoils_at_most_its_own_row():
    batch = sf.Spec({"x": sf.KeyValue(4)}).transform({"x": ["oops", {1: 2}, "3:4", {0: 1}]}, on_error="skip")
    assert rows_of(batch["x"]) == [[(1, 2)], [(3, 4)], [(0, 1)]]
    assert [error.row for error in batch.skipped.errors] == [0]


@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        ([7, np.float16(2.5)], [7, 2.5]),
        ([[7, np.float16(2.5)], None], [[7, 2.5], None]),
        ([np.float32(0.5), 0.1, float("nan")], [0.5, 0.1, None]),
        ([True, 2.5, "a"], ["true", "2.5", "a"]),
        ([datetime.date(2020, 1, 1), 5], ["2020-01-01", "5"]),
        ([["a"], "bc"], [["a"], ["bc"]]),
    ],
)
def test_kept_cells_keep_their_values(cells, kept):
    spec = sf.Spec({"x": sf.Numeric()}, keep=["k"])
    batches = [spec.transform([{"k": cell}]) for cell in cells]
    assert spec.transform([{"k": cell} for cell in cells]).kept["k"].to_pylist() == kept
    assert sf.Batch.concatenate(batches).kept["k"].to_pylist() == kept
