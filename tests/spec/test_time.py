"""`Time` against pandas and `strptime`, from every form that a time comes in."""

import datetime
import io
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import rows_of

import sparsefeed as sf

PARTS = ["minute", "hour", "weekday", "day", "month"]


def ids(feature, column, **options):
    x = sf.Spec({"x": feature}).transform({"x": column}, **options)["x"]
    return [row[0] if row else None for row in rows_of(x)]


def parts_of(times, part):
    return (
        getattr(times, "day_of_week" if part == "weekday" else part) - (part in ("day", "month"))
    ).tolist()


@pytest.mark.parametrize("zone", ["UTC", "Europe/Oslo", "America/Sao_Paulo", "Australia/Lord_Howe", "-03:30"])
def test_parts_are_those_of_pandas_across_changes_of_daylight_saving(zone):
    year = np.arange(1_514_764_800, 1_546_300_800, 1800)
    seconds = np.concatenate([year, year - 1, np.random.default_rng(0).integers(0, 2**31, 2000)])
    times = pd.to_datetime(seconds, unit="s", utc=True)
    for part in PARTS:
        assert ids(sf.Time(part, unit="s", time_zone=zone), seconds) == parts_of(times.tz_convert(zone), part)


def test_summers_go_on_and_the_calendar_holds_in_any_year():
    assert ids(sf.Time("hour", time_zone="Europe/Oslo"), ["2050-07-01T10:00Z", "9999-12-31T23:59Z"]) == [
        12,
        0,
    ]
    days = [datetime.date.fromordinal(day) for day in range(1, 3_652_060, 997)]
    for column in days, pa.array(days), pa.array(days, pa.date64()), list(map(str, days)):
        assert ids(sf.Time("weekday"), column) == [day.weekday() for day in days]
        assert ids(sf.Time("day"), column) == [day.day - 1 for day in days]
        assert ids(sf.Time("month"), column) == [day.month - 1 for day in days]


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_every_source_gives_the_same(zone, tmp_path):
    times = pd.Series(pd.to_datetime([1_711_846_799_999, None, -1, 1_729_990_800_000] * 3, unit="ms"))
    times = times.dt.tz_localize(zone)
    frame = pd.DataFrame({"x": times, "n": 1})
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso")
    texts = pa.array([None if pd.isna(time) else time.isoformat() for time in times])
    columns = [times.tolist(), times.to_numpy(), list(times.to_numpy()), list(pa.array(times)), texts]
    columns += [texts.dictionary_encode(), [[time] for time in times], pl.Series(texts)]
    sources = [frame, pl.from_pandas(frame), *tmp_path.iterdir(), *({"x": column} for column in columns)]
    local = times.dt.tz_convert("Europe/Oslo") if zone else times
    spec = sf.Spec({"x": sf.Time("hour", time_zone="Europe/Oslo")})
    for source in sources:
        assert rows_of(spec.transform(source)["x"]) == [[] if pd.isna(h) else [h] for h in local.dt.hour]


def test_numpy_times_of_any_unit():
    for unit in "D", "h", "m", "ms":
        assert ids(sf.Time("day"), np.array(["2024-01-02T05", "NaT"], f"M8[{unit}]")) == [1, None]


def test_int96_is_utc(tmp_path):
    table = pa.table({"x": [datetime.datetime(2024, 7, 1, 10)]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    spec = sf.Spec({"x": sf.Time("hour", time_zone="Europe/Oslo")})
    assert rows_of(spec.transform(tmp_path / "t.parquet")["x"]) == [[12]]


def test_damaged_iso_text_is_refused_or_read_as_python_reads_it():
    rng = random.Random(0)
    good = [
        "2024-02-29T23:59:58",
        "1999-12-31 00:07:09.123456+05:30",
        "20240331T013000Z",
        "2024-10-27T01-0800",
    ]
    good += ["2024-03-31T01:30", "2024-03-31T01:30:00,5Z", "2023-02-28T19:00:00-03"]
    texts = list(good)
    for text in good * 300:
        at = rng.randrange(len(text))
        texts.append(text[:at] + rng.choice(["", *"0123456789:-+.TZ x"]) + text[at + rng.randrange(2) :])
    spec = sf.Spec({part: sf.Time(part, column="x") for part in PARTS}, keep=["x"])
    batch = spec.transform({"x": texts}, on_error="skip")
    kept = batch.kept["x"].to_pylist()
    assert kept[: len(good)] == good and batch.skipped.count > 1000
    for text, found in zip(kept, batch.to_ids().tolist(), strict=True):
        text = text.replace(" ", "T", text[8:11].count(" ")).replace(" ", "").replace(":60", ":59")
        time = datetime.datetime.fromisoformat(text)
        time = time.astimezone(datetime.UTC) if time.tzinfo else time
        assert found == [time.minute, time.hour, time.weekday(), time.day - 1, time.month - 1], text


@pytest.mark.parametrize(
    "form",
    ["%y%m%d%H%M", "%d/%b/%Y:%H:%M:%S %z", "%A, %d %B %Y %I:%M %p", "%a %F %T.%f", "%Y年%m月%d日 %H%%%M"],
)
def test_formats_read_what_strftime_writes(form):
    times = pd.to_datetime(np.random.default_rng(0).integers(0, 3 * 10**9, 300), unit="s", utc=True)
    texts = (times.tz_convert("America/St_Johns") if "%z" in form else times).strftime(form)
    for part in PARTS:
        assert ids(sf.Time(part, format=form), texts) == parts_of(times, part)


def test_numbers_between_separators_may_be_short():
    assert ids(sf.Time("day", format="%m/%d/%Y %H:%M"), [" 1/2/2024  3:04 ", "12/31/2024 23:59"]) == [1, 30]


def test_an_integer_gets_its_leading_zeros_back():
    feature = sf.Time("weekday", format="%y%m%d%H")
    for column in [9102100, 10100, None], ["09102100", "10100", ""], np.array([9102100, 10100, np.nan]):
        assert ids(feature, column) == [2, 5, None]


def test_epochs_are_never_rounded_up():
    for unit, per_second in ("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9):
        numbers = [1_700_002_800 * per_second - 1, 1_700_002_800 * per_second, -1, None]
        for column in numbers, pa.array(numbers), [None if n is None else str(n) for n in numbers]:
            assert ids(sf.Time("hour", unit=unit), column) == [22, 23, 23, None]
    assert ids(sf.Time("minute", unit="s"), [59.9, -0.1, datetime.datetime(2024, 1, 1, 0, 7)]) == [0, 59, 7]


@pytest.mark.parametrize(
    ("feature", "good", "bad", "message"),
    [
        (sf.Time("hour"), "2024-01-01T01", "2023-02-29T10:00:00", "no time like"),
        (sf.Time("hour"), "2024-01-01T01", "2024-01-01T24:00:00", "no time like"),
        (sf.Time("hour"), "2024-01-01T01", "2024-01-01", "a date has no time of day"),
        (sf.Time("day"), "2024-01-02", "20240101", "say how to read it"),
        (sf.Time("hour", unit="s"), "3600", "1700000000000", "years 1 to 9999"),
        (sf.Time("hour", unit="s"), "3600", "inf", "years 1 to 9999"),
        (sf.Time("hour", unit="s"), "3600", "2024-01-01T01", "leave out unit"),
        (sf.Time("hour", format="%y%m%d%H"), "14102101", "14023000", "no time in format"),
        (sf.Time("day", format="%Y%m%d"), "20240102", "240101", "no time in format"),
        (sf.Time("hour", format="%I %p"), "1 AM", "13 PM", "no time in format"),
    ],
)
def test_a_bad_cell_has_its_place_and_can_be_skipped_or_listed(feature, good, bad, message):
    with pytest.raises(sf.ParseError, match=message) as caught:
        sf.Spec({"x": feature}).transform(io.BytesIO(f"x,n\n{good},1\n{bad},2\n".encode()))
    assert (caught.value.line, caught.value.column, caught.value.token) == (3, "x", bad)
    assert ids(feature, [bad, good, bad], on_error="skip") == [1]
    assert ids(feature.replace({"missing": [bad]}), [bad, good]) == [None, 1]


def test_a_marker_lists_its_time_in_any_container():
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(2024, 1, 1, 5)]
    for column in times, pa.array(times), list(map(str, times)):
        assert ids(sf.Time("hour", missing=["9999-12-31"]), column) == [None, 5]


def test_what_is_no_time_is_refused():
    dates = pa.array([datetime.date(2024, 1, 1)])
    pairs = pa.ListArray.from_arrays([0, 2], pa.array(["2024-01-01T01"] * 2).dictionary_encode())
    for column in dates, pa.array([datetime.time(1)]), [datetime.time(1)], pa.array([True]), [{}], pairs:
        with pytest.raises(sf.ParseError):
            ids(sf.Time("hour"), column)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"part": "year"}, "part must be one of"),
        ({"unit": "s", "format": "%H"}, "not both"),
        ({"format": "%Y-%m-%d"}, "needs %H"),
        ({"format": "%I"}, "needs %p"),
        ({"format": "%H%z"}, "needs %Y"),
        ({"format": "%H %Q"}, "'%Q', which is none of"),
        ({"time_zone": "Europe/Olso"}, "did you mean 'Europe/Oslo'"),
        ({"time_zone": "Europe"}, "must be like"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        sf.Time(**{"part": "hour"} | options)


def test_it_is_saved_crossed_and_put_in_sequences(tmp_path):
    hour = sf.Time("hour", unit="ms", time_zone="Asia/Tokyo")
    features = {"x": hour, "xx": sf.Crossed(["x", "x"], 1000), "past": sf.Sequence(hour, 2, delimiter="^")}
    spec = sf.Spec(features)
    for name in "s.spec", "s.toml":
        spec.save(tmp_path / name)
        assert sf.Spec.load(tmp_path / name) == spec == pickle.loads(pickle.dumps(spec))
    batch = spec.transform([{"x": 0, "past": "3600000^"}])
    assert rows_of(batch["xx"]) == rows_of(sf.cross([[9], [9]], 1000))
    assert [part.tolist() for part in batch["past"]] == [[[10, 0]], [[1, 0]]]
