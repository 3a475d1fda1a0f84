"""What one column becomes. Each draft must also fit and read the rows that it was made from."""

import datetime
import json
import random

import numpy as np
import pyarrow as pa
import pytest

import sparsefeed as sf

ROWS = range(400)
RANDOM = random.Random(3)
WORDS = [
    f"{a}{b}" for a in ("har", "lan", "em", "qua", "sil", "nor") for b in ("bour", "tern", "ber", "y", "ver")
]
POPULARITY = [RANDOM.paretovariate(1) for _ in range(300)]


def drafted(cells, name="x", **options):
    table = {name: cells, "other": [0.5] * len(cells)}
    spec = sf.draft(table, **options)
    assert len(spec.fit(table).transform(table)) == len(cells)
    return spec


def feature(cells, name="x", **options):
    return drafted(cells, name, **options).features[name].replace({"column": None})


def comments(spec):
    return " ".join(comment.text for comment in spec.comments)


def some(pool, most, between):
    return [between.join(RANDOM.sample(pool, RANDOM.randint(1, most))) for _ in ROWS]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Portland, OR", "Salem, OR", "Reno, NV"], sf.Vocabulary()),
        (["0", "1", "3+"], sf.Vocabulary()),
        (["007", "12", "NA"], sf.Vocabulary(missing=["NA"])),
        (["NA", "NO", "?"], sf.Vocabulary(missing=["?"])),
        (["a,b", "c"], sf.Vocabulary(delimiter=",")),
        (["a | b", "c"], sf.Vocabulary(delimiter="|", strip=True)),
        (["['a b', 'c']", "[]"], sf.Vocabulary(delimiter=["[", "]", ",", "'", '"'], strip=True)),
        (["1", "0", "#DIV/0!"], sf.Numeric("mean", missing=["#DIV/0!"])),
        (["True", "False"], sf.Numeric()),
        (["-1.5e3", " 2 ", "—"], sf.Numeric("mean", normalize="standard", missing=["—"])),
        (["0.5", "inf"], sf.Numeric("mean", missing=["inf", "-inf"])),
        (["0.5", "-999"], sf.Numeric("mean", missing=["-999"])),
        (["1:2 7:1", "NULL"], sf.KeyValue(8, " ", missing=["NULL"])),
        (["a=1,b=2"], sf.KeyValue(32, key_value_delimiter="=", keys="hash")),
        (["0.1,-0.2,0.3", "1e-3,0,1"], sf.Numeric(length=3, delimiter=",")),
        (["[0.1, 0.2]", "[0.3, 0.4]", "[]"], sf.Numeric("mean", length=2, delimiter=["[", "]", ","])),
        (["[ 0.1  -0.2 ]", "[0.3 0.4]"], sf.Numeric(length=2, delimiter=["[", "]", ",", " "])),
        (["(0.1, 0.2)", "(0.3, 0.4)"], sf.Numeric(length=2, delimiter=["(", ")", ","])),
        (["http://a.b/?x=1,y=2"], sf.Vocabulary()),
        (["+", "-"], sf.Vocabulary()),
        ([[0.1, 0.2], [0.3, 1.0]], sf.Numeric(length=2)),
        (["0.1 0.2", "0.3"], sf.Sequence(sf.Numeric(), 2, delimiter=" ")),
    ],
)
def test_cells_that_look_alike(cells, expected):
    assert feature(cells) == expected


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [
        ([f"{i % 40}^{i % 7}^{i % 9}" for i in ROWS], "^"),
        (some([f"N{i}" for i in range(10**5)], 6, " "), " "),
        (some(WORDS, 3, ", "), ","),
        (some(WORDS, 3, ";"), ";"),
        (some(WORDS, 12, " "), " "),
        ([f"{WORDS[i % 30]}{i % 90}" + ", The (1980)" * (i % 3 == 0) for i in ROWS], None),
        (["lives alone in a small flat", "lives with a partner", "shares a big house"] * 50, None),
        ([f"{WORDS[i % 30]} {WORDS[i % 7]}" for i in ROWS], None),
    ],
)
def test_cells_are_split_where_their_pieces_recur(cells, delimiter):
    assert feature(cells).delimiter == delimiter


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, [i % 50 for i in ROWS]) for name in ("user", "movieId", "adid", "categorical_1", "C7")),
        ("x", [300_000_000 + i % 99 for i in ROWS]),
        ("x", [(3, 157, 1203, 998, 2741)[i % 5] for i in ROWS]),
        ("x", [random.Random(i % 200).getrandbits(31) for i in ROWS]),
        ("x", RANDOM.choices(range(1, 301), POPULARITY, k=8000)),
        ("x", [i // 2 for i in ROWS]),
        ("x", [f"0{i % 50}" for i in ROWS]),
    ],
)
def test_ids_are_no_quantities(name, cells):
    assert feature(cells, name) == sf.Vocabulary()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *(
            (name, [(199, 1203, 2741)[i % 3] for i in ROWS])
            for name in ("item_price", "num_users", "userAge")
        ),
        ("paid", [i % 50 for i in ROWS]),
        ("x", [round(RANDOM.gauss(400, 60)) for _ in range(8000)]),
        ("x", [1950 + i % 60 for i in ROWS]),
        ("x", [i % 20 * 50 for i in ROWS]),
    ],
)
def test_quantities_are_no_ids(name, cells):
    assert feature(cells, name) == sf.Numeric(normalize="standard")


def test_counts_with_a_long_tail():
    counts = [int(RANDOM.paretovariate(0.9)) - 1 for _ in ROWS]
    assert feature([None, *counts]) == sf.Numeric("mean", "log1p", "standard")


@pytest.mark.parametrize("container", [list, pa.array, np.array])
def test_ids_that_became_floats_are_those_of_a_request(container):
    table = {"item_id": container([20_000_001.0, float("nan"), 20_000_002.0])}
    spec = sf.draft(table).fit(table)
    assert spec.transform({"item_id": [20_000_002, "20000001"]})["item_id"].indices.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "cell", "options"),
    [
        ("x", lambda time: time, {}),
        ("x", lambda time: f"{time:%F %T}", {}),
        ("x", lambda time: f"{time:%d/%m/%Y %H:%M}", {"format": "%d/%m/%Y %H:%M"}),
        ("hour", lambda time: int(f"{time:%y%m%d%H}"), {"format": "%y%m%d%H"}),
        ("x", lambda time: int(time.timestamp()), {"unit": "s"}),
        ("ts", lambda time: time.timestamp() * 1000, {"unit": "ms"}),
    ],
)
def test_times(name, cell, options):
    start = datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)
    spec = drafted([cell(start + datetime.timedelta(hours=i)) for i in ROWS], name)
    assert dict(spec.features) == {
        f"{name}_hour": sf.Time("hour", column=name, **options),
        f"{name}_weekday": sf.Time("weekday", column=name, **options),
        "other": spec.features["other"],
    }


def test_a_time_has_the_parts_that_it_shows():
    days = [datetime.date(2023, 1, 1) + datetime.timedelta(i) for i in ROWS]
    assert list(drafted(pa.array(days)).features) == ["x_weekday", "x_month", "other"]
    assert list(drafted(["10:30", "9:05"]).features) == ["x_hour", "other"]
    assert '"%d/%m/%Y"' in comments(drafted(["01/02/2024", "03/04/2024"]))


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("id", list(ROWS), "row id"),
        ("x", [7 * i + 3 for i in ROWS], "row id"),
        ("x", [f"r{i:x}" for i in ROWS], "row id"),
        ("x", [f'[{{"id": {i % 4}, "name": "Jazz"}}]' for i in ROWS], "JSON"),
        ("x", [f"${i}.50" for i in ROWS], "have a unit"),
        ("x", [f"{i * 37:,}" for i in ROWS], "thousands"),
        *(("x", [f"{i * 37:,}".replace(",", mark) for i in ROWS], "thousands") for mark in " \u202f'"),
        ("x", [f"{i * 37.5:,}".replace(",", " ").replace(".", ",") for i in ROWS], "thousands"),
        ("x", [f"({i}.5)" if i % 3 else f"{i}.5" for i in ROWS], "a sign"),
        ("x", [f"\u2212{i}.5" if i % 3 else f"{i}.5" for i in ROWS], "a sign"),
        ("x", [f"{i}.5 kg" for i in ROWS], "plain number"),
        ("user_id", ["1.23457E+11", "9.8E+11", "12345"], "lost digits"),
        ("x", [None, ""], "empty"),
        ("x", ["NULL", ""], "only 'NULL'"),
        ("x", [datetime.timedelta(1)], "timedelta"),
        ("x", ["March 3rd 2020 at 9:10"], "format"),
        ("x", [[[0.1, 0.2], [0.3, 0.4]]], "refused"),
        ("item_id", [2.0**60, 2.0**61], "digits"),
    ],
)
def test_what_is_left_out_gets_its_reason(name, cells, reason):
    spec = drafted(cells, name)
    assert list(spec.features) == ["other"] and reason in spec.comments[0].text


@pytest.mark.parametrize(
    ("name", "cells", "kind", "doubt"),
    [
        ("x", [f"{i % 90},5 kg" for i in ROWS], "vocabulary", "plain number"),
        ("x", [f"EUR {i % 90}.50" for i in ROWS], "vocabulary", "plain number"),
        ("x", [f"{i % 90}:05" for i in ROWS], "vocabulary", "plain number"),
        ("x", [f"{i % 90}.99" if i % 3 else "Free" for i in ROWS], "vocabulary", 'numeric="x"'),
        ("x", [f"{i * 37:,}".replace(",", ".") for i in ROWS], "numeric", "thousands"),
        ("app_version", ["1.1", "1.10", "2.3"], "numeric", 'categorical="app_version"'),
    ],
)
def test_numbers_that_may_be_something_else_get_the_other_reading(name, cells, kind, doubt):
    spec = drafted(cells, name)
    assert spec.features[name].kind == kind and doubt in comments(spec)


def test_a_printed_list_has_the_ids_of_the_list_itself_and_of_its_json():
    lists = [["Drama", "Children's"], ["Noir", "Drama"]]
    table = {"x": list(map(str, lists))}
    spec = sf.draft(table).fit(table)
    forms = [table, {"x": lists}, {"x": list(map(json.dumps, lists))}]
    trained, *served = (spec.transform(form).to_arrow() for form in forms)
    assert served == [trained, trained]


def test_decimal_commas_are_found_beside_a_word_and_separators_of_thousands(tmp_path):
    rows = [f"{f'{i},25' if i % 50 else 'k.A.'};{i * 37:_}".replace("_", ".") for i in ROWS]
    (tmp_path / "t.csv").write_text("\n".join(["price;views", *rows]))
    spec = sf.draft(tmp_path / "t.csv")
    assert spec.csv.decimal == "," and spec.features["price"].missing == ("k.A.",)
    assert list(spec.features) == ["price"] and "thousands" in comments(spec)


def test_only_doubts_get_a_comment():
    falling = [1] * 80 + [2] * 40 + [3] * 20 + [4] * 10
    assert 'categorical="x"' in comments(drafted([1, 2, 3] * 50))
    assert 'numeric="campaign"' in comments(drafted(falling, "campaign"))
    assert "Taken" not in comments(drafted(falling))


def test_printed_lists_give_their_numbers():
    cells = ["[1.5, 2.5]", "[ 3.5  nan ]", "[]", [4.5, 5.5], None]
    spec = sf.Spec({"x": sf.Numeric(0, length=2, delimiter=["[", "]", ",", " "])})
    expected = [[1.5, 2.5], [3.5, 0], [0, 0], [4.5, 5.5], [0, 0]]
    assert spec.transform({"x": cells})["x"].tolist() == expected
    assert spec.transform({"x": cells[:3]})["x"].tolist() == expected[:3]


def test_the_user_overrules_the_guess():
    assert feature(list(ROWS), "id", categorical="id") == sf.Vocabulary()
    assert feature(["2024-03-01 10:00", "2024-03-02 10:00"], categorical="x") == sf.Vocabulary()
    epochs = [1_700_000_000 + 999 * i for i in ROWS]
    assert feature(epochs, numeric="x") == sf.Numeric(normalize="standard")
    assert feature([[1, 0], [0, 2]], numeric="x") == sf.Numeric(length=2)


def test_stated_types_are_believed():
    assert feature(["1", "2"], "age:token") == sf.Vocabulary()
    assert feature(["a,b c", "d"], "title:token_seq") == sf.Vocabulary(delimiter=" ")
    assert feature(["7", "8"], "user_id:float") == sf.Numeric(normalize="standard")
    assert feature(["1 0", "0 1"], "v:float_seq") == sf.Numeric(length=2, delimiter=" ")
    assert sf.draft({"a:token": ["x"], "rating:float": [1]}, "rating").label == "rating:float"
