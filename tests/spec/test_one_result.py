"""A row gives the same in any container, among any neighbours and after any earlier call."""

import datetime
import io
import random
import re
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from spec_fuzzing import check_spec
from support import rows_of

import sparsefeed as sf
from sparsefeed.spec.engine.plan import Plan
from sparsefeed.spec.learn import fitting

INTEGER_KINDS = [
    sf.Identity(2**62),
    sf.Identity(2**62, if_empty=3),
    sf.Hashed(1000, dtype="int64"),
    sf.Vocabulary([0, 1, 7], dtype="int64"),
    sf.Crossed([sf.Column("x", "int64", keep_missing=True)] * 2, 1009),
]


def ids(feature, column):
    return rows_of(sf.Spec({"x": feature}).transform({"x": column})["x"])


def csv_file(text):
    return io.BytesIO(text.encode())


@pytest.mark.parametrize("seed", range(4))
def test_random_specs_agree_with_one_row_at_a_time(seed):
    for number in range(25):
        check_spec(random.Random(100 * seed + number))


@pytest.mark.parametrize("feature", INTEGER_KINDS)
def test_whole_floats_and_booleans_are_integer_ids(feature):
    floats = [1.0, None, 0.0]
    flags = [True, None, False]
    columns = [floats, flags, ["1.0", "", "0e0"], ["TRUE", "", " false"], [Decimal("1.0"), pd.NA, np.False_]]
    columns += [np.array(floats, dtype) for dtype in (np.float16, np.float32, np.float64)]
    columns += [pl.Series(flags), pa.array(floats).dictionary_encode(), pa.array([[1.0], [None], [0.0]])[::2]]
    for column in columns[:-1]:
        assert ids(feature, column) == ids(feature, [1, None, 0])
    assert ids(feature, columns[-1]) == ids(feature, [1, 0])


@pytest.mark.parametrize("feature", INTEGER_KINDS)
@pytest.mark.parametrize("cell", [2.0**60, np.float32(2**24), "1.152921504606847e+18", "9007199254740992.0"])
def test_floats_that_have_lost_digits_are_no_ids(feature, cell):
    for column in [cell], pa.array([cell]), [[1, cell]]:
        with pytest.raises(sf.ParseError, match="lost digits"):
            ids(feature, column)
    assert ids(feature, [2.0**53 - 1, str(2**60), "1.0"]) == ids(feature, [2**53 - 1, 2**60, 1])


@pytest.mark.parametrize("feature", INTEGER_KINDS)
def test_ids_follow_the_decimal_mark_of_a_file(feature):
    spec = sf.Spec({"x": feature.replace({"missing": ["-9,0"]})}, csv=sf.Csv(decimal=","))
    assert rows_of(spec.transform(csv_file("x;n\n7,0;1\n-9;2\n"))["x"]) == ids(feature, [7, None])
    with pytest.raises(sf.ParseError, match="thousands"):
        spec.transform(csv_file("x;n\n7.000;1\n"))


def test_a_fraction_in_a_list_is_no_id():
    with pytest.raises(sf.ParseError, match="not a whole number"):
        ids(sf.Identity(10), [[7, np.float16(2.5)]])


def test_a_bucket_does_not_depend_on_the_container():
    frame = pl.DataFrame({"x": pl.Series([0.7], dtype=pl.Float32), "n": [1]})
    for source in frame, frame.to_dicts(), csv_file(frame.write_csv()):
        assert rows_of(sf.Spec({"x": sf.Bucketized([0.7])}).transform(source)["x"]) == [[1]]
    assert ids(sf.Bucketized([1_700_000_002]), [1_700_000_001, 1_700_000_002]) == [[0], [1]]


@pytest.mark.parametrize("make", [list, np.array, pa.array, pl.Series, lambda cells: list(np.array(cells))])
@pytest.mark.parametrize("cells", [[[1], [0]], [[True], [False]], [["1"], ["0"]]])
def test_a_list_of_one_is_its_item(make, cells):
    spec = sf.Spec({"x": sf.Numeric()}, label="x", weight="x", group="x")
    batch = spec.transform({"x": make(cells)})
    assert batch["x"].tolist() == batch.labels.tolist() == batch.weights.tolist() == [1, 0]
    assert batch.qid.tolist() == spec.transform({"x": [item for (item,) in cells]}).qid.tolist()


@pytest.mark.parametrize("make", [list, pa.array])
def test_other_lists_are_missing_or_bad(make):
    spec = sf.Spec({"x": sf.Numeric(9)})
    batch = spec.transform({"x": make([[], [1, 2], None, [3], [None]])}, on_error="skip")
    assert (batch["x"].tolist(), batch.skipped.errors[0].row) == ([9, 9, 3, 9], 1)


@pytest.mark.parametrize("target", ["label", "weight"])
@pytest.mark.parametrize("cell", ["inf", -np.inf, "1e999"])
def test_labels_and_weights_are_finite(target, cell):
    with pytest.raises(sf.ParseError, match=f"row 1, column 'y'.*{target} is not finite"):
        sf.Spec({"x": sf.Numeric()}, **{target: "y"}).transform({"x": [1, 2], "y": [1, cell]})


def test_a_dictionary_that_was_refilled():
    words = np.array([11, 22])
    column = pa.DictionaryArray.from_arrays(pa.array(np.arange(6000) % 2), pa.array(words))
    spec = sf.Spec({"x": sf.Hashed(1000)})
    spec.transform({"x": column})
    words[:] = 33, 44
    assert rows_of(spec.transform({"x": column})["x"])[:2] == ids(sf.Hashed(1000), [33, 44])


def test_integers_are_split_as_their_text_is():
    for column in [-5], [-5, "1-2"], pa.array([-5]), ["-5"]:
        assert ids(sf.Identity(9, delimiter="-"), column)[0] == [5]


@pytest.mark.parametrize("kind", [partial(sf.Hashed, 9), partial(sf.Identity, 9), partial(sf.KeyValue, 9)])
def test_a_column_of_any_type_may_be_all_missing_or_listed(kind):
    for cells in [np.nan, None], [-0.5, np.nan], [False, None], [[-0.5], None]:
        for column in cells, pa.array(cells):
            assert ids(kind(missing=[-0.5, "false"]), column) == [[], []]


def test_kept_times_lose_nothing_to_their_neighbours():
    spec = sf.Spec({"x": sf.Numeric()}, keep=["at"])
    day = datetime.date(2020, 1, 2)
    time = datetime.datetime(2020, 1, 2, 10, 30)
    zoned = time.replace(tzinfo=datetime.UTC)
    elsewhere = time.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=2)))
    for cells in [day, time], [time, day], [zoned, time], [zoned, elsewhere]:
        rows = [{"at": cell} for cell in cells]
        kept = spec.transform(rows).kept["at"]
        assert kept == sf.Batch.concatenate(spec.transform([row]) for row in rows).kept["at"]
        assert kept[0] != kept[1]
    for cells in [time, pd.NaT, pd.Timestamp(time)], [datetime.timedelta(1), pd.Timedelta(days=2)]:
        assert pa.types.is_temporal(spec.transform([{"at": cell} for cell in cells]).kept["at"].type)


def test_a_set_is_sorted_and_cannot_be_cut():
    words = [f"w{number}" for number in range(10)]
    spec = sf.Spec({"x": sf.Vocabulary(words, max_length=10)}, keep=["x"])
    batch = spec.transform({"x": [set(words), frozenset()]})
    assert rows_of(batch["x"]) == [list(range(10)), []]
    assert batch.kept["x"].to_pylist() == [words, []]
    assert sf.Spec(spec.features, "y", label_values=set(words)).label_values == tuple(words)
    cross = sf.Crossed([sf.Column("x")] * 2, 99, max_length=3)
    for feature in sf.Hashed(9, max_length=1), sf.Identity(9, max_length=1), cross:
        with pytest.raises(sf.ParseError, match=r"row 1, column 'x'.*no order"):
            ids(feature, [{1}, {1, 2}])


def test_fit_skips_the_rows_that_transform_does():
    features = {"x": sf.Vocabulary(num_oov_buckets=0), "both": sf.Crossed(["x", "x"], 9, max_row_entries=3)}
    table = {"x": [["a"], ["a", "a"], ["b", "c"]]}
    for spec in sf.Spec(features), sf.Spec(features | {"x": sf.Hashed(9)}):
        fitted = spec.fit(table, on_error="skip")
        assert fitted.skipped.count == fitted.transform(table, on_error="skip").skipped.count == 2


def test_a_batch_tells_of_its_own_bad_rows():
    lines = ["x,n", "?,0", "1,1", "short", "2,2", "?,3", "3,4", "4,5", "5,6", "?,7", "short"]
    batches = sf.Spec({"x": sf.Numeric(), "n": sf.Numeric()}).scan(
        csv_file("\n".join(lines)), 2, on_error="skip"
    )
    assert [[error.line for error in batch.skipped.errors] for batch in batches] == [[2, 4, 6], [], [10, 11]]


@pytest.mark.parametrize("options", [{}, {"max_length": 1}, {"if_empty": 3}])
def test_reports_agree_between_kinds(options):
    table = {"x": [[1, 2, 50, 60], [], [1], None], "n": [1, None, 2, None]}
    features = {
        "hashed": sf.Hashed(999, column="x", **options),
        "known": sf.Vocabulary([1, 2], num_oov_buckets=0, column="x", **options),
        "sharer": sf.Vocabulary(shared_with="known", column="x", **options),
        "identity": sf.Identity(9, 0, column="x", **options),
    }
    numbers = {"n": sf.Numeric(0), "band": sf.Bucketized([1], column="n", fill_missing=0)}
    report = sf.Spec(features | numbers).report(table)
    assert {own.missing for own in report.values()} == {0.5}
    for own in map(report.get, features):
        assert (own.tokens_per_row, own.longest_row, own.distinct) == (1.25, 4, 4)
    assert report["known"].unknown == report["sharer"].unknown == 0.4


def test_a_reader_is_told_how_the_columns_are_used():
    features = {
        "word": sf.Vocabulary(),
        "text": sf.Hashed(9, dtype="text"),
        "tag": sf.Hashed(9, strip=True),
        "age": sf.Numeric(),
        "n": sf.Identity(9),
        "both": sf.Crossed([sf.Column("user", "int64"), sf.Column("age")], 9),
    }
    spec = sf.Spec(features, label="y", keep=["n"])
    wanted = Plan.of(fitting.with_stand_ins(spec, ["word"])).wanted
    assert (wanted.label, wanted.stripped, wanted.ids) == ("y", {"tag", "user", "y"}, {"word", "tag", "age"})


def test_fit_and_transform_take_the_same_header():
    spec = sf.Spec({"city": sf.Vocabulary(), "age": sf.Numeric()})
    assert spec.fit(csv_file("city,Oslo\n\ncity,age\nlima,31\nlima,45\n")).features["city"].tokens == ["lima"]


def test_ids_that_pandas_saved_as_floats():
    text = "x,n\n7.0,1\n,2\n8.0,3\n"

    def first(dtype, source):
        return rows_of(sf.Spec({"x": sf.Hashed(1000, dtype=dtype)}).transform(source)["x"])[0]

    assert first("text", csv_file(text)) == [949]
    assert first("int64", csv_file(text)) == first("int64", pd.read_csv(csv_file(text))) == [88]
    with pytest.raises(sf.ParseError, match="int64"):
        first(None, csv_file(text))


def test_a_set_in_a_list_cannot_be_cut():
    cells = [[{"a"}, "b", "c"], [{"a", "b"}], [{"a", "b", "c"}]]
    for feature in sf.Hashed(9, max_length=2), sf.Vocabulary(num_oov_buckets=0, max_length=2):
        spec = sf.Spec({"x": feature}).fit({"x": cells}, on_error="skip")
        assert spec.skipped.count == 1
        with pytest.raises(sf.ParseError, match=r"row 2, column 'x'.*no order"):
            spec.transform({"x": cells})


@pytest.mark.parametrize(
    ("values", "detail"),
    [
        ([datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 47)], "47"),
        ([7, np.float16(2.5)], "2.5"),
        ([2.5, True], "(?i)true"),
        ([None, pd.Timestamp(1_234_567_891)], "234567891"),
        ([pd.Timedelta(0), pd.Timedelta(1001)], "1001"),
        ([datetime.time(1), datetime.time(1, tzinfo=datetime.UTC)], r"\+00|utc"),
    ],
)
def test_a_kept_value_loses_nothing(values, detail):
    spec = sf.Spec({"n": sf.Numeric()}, keep=["k"])
    for cells in values, [{"a": value} for value in values], [{"a": {"b": [value]}} for value in values]:
        rows = [{"n": 1, "k": cell} for cell in cells]
        for batch in spec.transform(rows), sf.Batch.concatenate(spec.transform([row]) for row in rows):
            assert re.search(detail, str(batch.kept["k"].to_pylist()[1]))


def test_whole_floats_are_group_numbers():
    spec = sf.Spec({"n": sf.Numeric()}, group="q")
    for cells in [7, -30], [7.0, -30.0], np.array([7, -30], np.float32), ["7.0", "-30.0"], ["7", -30.0]:
        assert spec.transform({"n": [1, 2], "q": cells}).qid.tolist() == [7, -30]
    texts = ["7", "7.5", "07.0", "a.0", ".0", "0", "0.5"]
    assert len(set(spec.transform({"n": [1] * 7, "q": texts}).qid)) == 7


@pytest.mark.parametrize("feature", INTEGER_KINDS)
def test_nan_as_text_is_a_missing_id(feature):
    assert ids(feature, ["1.0", "NaN", "nan", "0"]) == ids(feature, [1, None, None, 0])


@pytest.mark.parametrize("cells", [[1.5], np.full(1, 1.5)])
def test_floats_as_groups_or_listed_labels_name_the_remedy(cells):
    for what, options in ("group", {"group": "y"}), ("label", {"label": "y", "label_values": [1, 2]}):
        with pytest.raises(sf.ParseError, match=f"the {what} is a float.*to integers or text.*'Int64'"):
            sf.Spec({"n": sf.Numeric()}, **options).transform({"n": [1], "y": cells})
