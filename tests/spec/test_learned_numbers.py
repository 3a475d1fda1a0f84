"""`normalize`, `fill_missing="mean"`, vectors and `num_bins`, against scikit-learn, NumPy and fractions."""

import io
import pickle
import statistics

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import sparsefeed as sf
from sparsefeed.spec.learn.fitting import Fitting
from sparsefeed.tables.any_table import read_table

ROWS = 400_000
DAY = 86400


def mixed(rng, first, second, share):
    return np.where(rng.random(ROWS) < share, first, second)


SHAPES = {
    "normal": lambda rng: rng.normal(size=ROWS),
    "long tails": lambda rng: rng.lognormal(0, 8, ROWS) * rng.choice([-1, 1], ROWS),
    "epoch seconds": lambda rng: 1.7e9 + rng.integers(0, 30 * DAY, ROWS),
    "nanoseconds": lambda rng: mixed(rng, 1.7e18 + rng.exponential(1e12, ROWS), 0, 0.999),
    "a day among years": lambda rng: (
        1.7e9 + mixed(rng, rng.normal(0, DAY / 4, ROWS), rng.uniform(-6e8, 0, ROWS), 0.9).round()
    ),
    "a city in the world": lambda rng: mixed(
        rng, rng.normal(60, 0.03, ROWS), rng.uniform(-90, 90, ROWS), 0.8
    ).round(5),
    "sorted": lambda rng: np.arange(ROWS) * 60.0,
}


def fitted(feature, column, **options):
    return sf.Spec({"x": feature}).fit({"x": column}, **options).features["x"]


def applied(feature, column):
    return sf.Spec({"x": feature}).fit({"x": column}).transform({"x": column})["x"]


@pytest.mark.parametrize("shape", SHAPES)
def test_boundaries_are_within_half_a_percent(shape):
    values = SHAPES[shape](np.random.default_rng(0))
    boundaries = fitted(sf.Bucketized(num_bins=32), values).boundaries
    shares = np.arange(1, 32) / 32
    assert (np.quantile(values, shares - 0.005) <= boundaries).all()
    assert (np.quantile(values, shares + 0.005) >= boundaries).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_no_order_threads_or_machines_change_what_is_learned(shape):
    values = SHAPES[shape](np.random.default_rng(1))
    values[::7] = np.nan
    features = {"x": sf.Bucketized(num_bins=500), "z": sf.Numeric("mean", None, "standard", column="x")}
    spec = sf.Spec(features | {"m": sf.Numeric(transform="log1p", normalize="minmax", column="x")})
    whole = spec.fit({"x": values}, threads=1)
    assert spec.fit(pl.DataFrame({"x": np.sort(values)[::-1]}).fill_nan(None), threads=3) == whole
    driver = Fitting(spec, "raise")
    for part in np.split(np.sort(values), [0, 10, 20_000, 250_000]):
        task = Fitting(spec, "raise")
        task.read_blocks(read_table({"x": part}, None), 1)
        for name, learner in task.learners.items():
            driver.learners[name].merge(learner.tallies())
    assert driver.finish() == whole


def test_a_bad_label_shows_after_whole_columns_are_learned():
    table = pl.DataFrame({"x": np.arange(ROWS), "y": np.where(np.arange(ROWS) == 300_000, np.nan, 1)})
    with pytest.raises(sf.ParseError) as caught:
        sf.Spec({"x": sf.Bucketized(num_bins=4)}, label="y").fit(table, threads=1)
    assert (caught.value.row, caught.value.column) == (300_000, "y")


def test_ties_give_fewer_bins_and_no_empty_one():
    assert fitted(sf.Bucketized(num_bins=4), range(8)).boundaries == (2, 4, 6)
    assert fitted(sf.Bucketized(num_bins=4), [0] * 99 + [1]).boundaries == (1,)
    assert fitted(sf.Bucketized(num_bins=4), [-np.inf, 7, None, np.inf]).boundaries == (7,)
    assert fitted(sf.Bucketized(num_bins=2, length=2), [[1, 2], [3, 4], []]).boundaries == (3,)
    rng = np.random.default_rng(0)
    for tie in 0, -1, 9.99:
        counts = np.bincount(
            applied(sf.Bucketized(num_bins=10), mixed(rng, tie, rng.normal(tie, 5, ROWS), 0.5)).indices
        )
        assert counts / ROWS == pytest.approx([0.1, 0.1, 0.05, 0.5, 0.05, 0.1, 0.1], abs=0.005)


@pytest.mark.parametrize("scale", [1e-290, 1e-3, 1, 1e150, 1e290])
def test_statistics_are_exact(scale):
    rng = np.random.default_rng(0)
    for values in rng.lognormal(0, 4, 3001) * rng.choice([-1, 1], 3001), 1.7e9 + rng.random(1030) / 1e3:
        values = (values * scale).tolist()
        feature = fitted(sf.Numeric(normalize="standard"), values)
        assert (feature.mean, feature.deviation) == (statistics.mean(values), statistics.pstdev(values))


@pytest.mark.parametrize(("normalize", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)])
def test_scaling_is_that_of_scikit_learn(normalize, scaler):
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.normal(size=999), 1.7e9 + rng.integers(0, 99, 999), np.full(999, 0.1)])
    table[rng.random(table.shape) < 0.2] = np.nan
    expected = scaler().fit_transform(table)
    vectors = applied(sf.Numeric(normalize=normalize, length=3), table)
    np.testing.assert_allclose(vectors, expected, atol=1e-6)
    columns = dict(zip("abc", table.T, strict=True))
    spec = sf.Spec(dict.fromkeys(columns, sf.Numeric(normalize=normalize))).fit(columns)
    assert vectors.dtype == np.float32
    np.testing.assert_array_equal(spec.transform(columns).dense(), vectors)


def test_the_order_is_fill_transform_normalise():
    column = [np.e - 1, None, np.e**3 - 1]
    assert applied(sf.Numeric("mean", "log1p"), column).tolist() == [1, 2, 3]
    assert applied(sf.Numeric("mean", "log1p", "standard"), column).tolist() == [-1, 0, 1]
    assert applied(sf.Numeric("mean", "log1p", "minmax"), column).tolist() == [0, 0.5, 1]
    assert applied(sf.Numeric(0, "log1p", "standard"), column).tolist() == [-1, -2, 1]


def test_infinity_stays_out_of_the_statistics():
    assert applied(sf.Numeric(normalize="standard"), [1, np.inf, 3]).tolist() == [-1, np.inf, 1]
    assert applied(sf.Numeric(normalize="standard"), [-1.7e308, 1.7e308]).tolist() == [-1, 1]


@pytest.mark.parametrize("feature", [sf.Numeric("mean"), sf.Bucketized(num_bins=3)])
def test_faults_in_fitting(feature):
    for column in [None, ""], [np.inf]:
        with pytest.raises(sf.ParseError, match="no finite number to learn from") as caught:
            fitted(feature, column)
        assert caught.value.column == "x"
    with pytest.raises(sf.ParseError, match="not a number") as caught:
        sf.Spec({"x": feature}).fit(io.BytesIO(b"x,n\n1,1\n7kg,2\n"))
    assert (caught.value.line, caught.value.column) == (3, "x")
    assert fitted(feature, [1, "7kg", 5], on_error="skip") == fitted(feature, [1, 5])
    with pytest.raises(ValueError, match="not learned yet"):
        sf.Spec({"x": feature}).transform({"x": [1]})


def test_vectors_from_lists_and_text():
    feature = sf.Numeric(length=2, delimiter="|", missing=["?"])
    lists = [[1, 2.5], None, [None, 4], []]
    texts = ["1|2.5", "?", "?| 4", ""]
    arrays = [cell and np.array(cell, "f4") for cell in lists[:3]] + [np.ones(0, "f4")]
    np.testing.assert_array_equal(applied(feature, arrays), applied(feature, lists))
    for column in (
        lists,
        pa.array(lists),
        pl.Series(pa.array(lists)),
        texts,
        pa.array(texts).dictionary_encode(),
    ):
        np.testing.assert_array_equal(
            applied(feature, column), [[1, 2.5], [np.nan] * 2, [np.nan, 4], [np.nan] * 2]
        )
    spec = sf.Spec({"x": feature.replace({"fill_missing": "mean"}), "y": sf.Numeric(length=1, column="n")})
    table = {"x": texts, "n": [7] * 4}
    spec = spec.fit(table)
    batch = spec.transform(table)
    expected = [[1, 2.5, 7], [1, 3.25, 7], [1, 4, 7], [1, 3.25, 7]]
    assert batch.dense().tolist() == batch.to_scipy().toarray().tolist() == expected
    assert spec.feature_names() == ["x#0", "x#1", "y"] and batch["y"].shape == (4, 1)
    assert batch.to_arrow()["x"].to_pylist() == [row[:2] for row in expected]
    assert spec.transform({"x": [], "n": []})["x"].shape == (0, 2)


def test_bad_vectors():
    spec = sf.Spec({"x": sf.Numeric(length=2)})
    for bad, message in (
        ([1, 2, 3], "length is 3"),
        ("1 2", "state the delimiter"),
        ([1, "a"], "not a number"),
    ):
        with pytest.raises(sf.ParseError, match=message) as caught:
            spec.transform({"x": [[1, 2], bad]})
        assert (caught.value.row, caught.value.column) == (1, "x")
        assert spec.transform({"x": [bad, [1, 2]]}, on_error="skip")["x"].tolist() == [[1, 2]]
    with pytest.raises(sf.ParseError, match="at place 1"):
        fitted(sf.Numeric("mean", length=2), [[1, None]])


def test_what_is_learned_is_saved_and_learned_anew(tmp_path):
    features = {
        "x": sf.Numeric("mean", normalize="minmax"),
        "v": sf.Numeric(normalize="standard", length=2),
        "band": sf.Bucketized(num_bins=2, column="x"),
        "both": sf.Crossed(["band", "band"], 10),
        "steps": sf.Sequence(sf.Numeric(normalize="standard"), 2, column="v"),
        "bands": sf.Sequence(sf.Bucketized(num_bins=2), 2, column="v"),
    }
    table, other = {"x": [0.1, 1e22], "v": [[1, 1], [3, 3]]}, {"x": [1, 2], "v": [[5, 6], [7, 9]]}
    spec = sf.Spec(features).fit(table)
    batch = spec.transform(table)
    assert batch["steps"][0].tolist() == [[-1, -1], [1, 1]] and batch["bands"][0].tolist() == [[0, 0], [1, 1]]
    spec.save(tmp_path / "s.spec")
    for copy in sf.Spec.load(tmp_path / "s.spec"), pickle.loads(pickle.dumps(spec)):
        assert copy == spec and copy.fit(other) == sf.Spec(features).fit(other) != spec
    spec.save(tmp_path / "s.toml")
    assert sf.Spec.load(tmp_path / "s.toml").fit(other).features == spec.features


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.Bucketized(), "give boundaries, or num_bins"),
        (lambda: sf.Bucketized(num_bins=1), "from 2 to"),
        (lambda: sf.Bucketized([1, 2], num_bins=2), "too few"),
        (lambda: sf.Numeric("median"), 'a number or "mean"'),
        (lambda: sf.Numeric(delimiter=","), "state its length"),
        (lambda: sf.Numeric(mean=1), "use no statistics, not mean"),
        (lambda: sf.Numeric(normalize="standard", mean=1), "use mean and deviation"),
        (lambda: sf.Numeric(normalize="standard", mean=np.nan, deviation=1), "finite"),
        (lambda: sf.Numeric(normalize="minmax", minimum=1, maximum=0), "below minimum"),
        (lambda: sf.Numeric("mean", length=2, mean=[1]), "2 finite numbers"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_whole_columns_give_what_a_file_gives(tmp_path):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: make(rng) for name, make in list(SHAPES.items())[:3]})
    table = table.with_columns(few=pl.Series(rng.integers(0, 50, ROWS)).replace(7, None))
    table.write_parquet(tmp_path / "t.parquet")
    features = {f"{name} band": sf.Bucketized(num_bins=9, column=name) for name in table.columns}
    spec = sf.Spec(features | dict.fromkeys(table.columns, sf.Numeric("mean", "log1p", "standard")))
    spec, other = spec.fit(table, threads=2), spec.fit(tmp_path / "t.parquet")
    assert spec == other and spec.transform(table).to_arrow() == spec.transform(tmp_path).to_arrow()


def test_scikit_learn_and_pytorch_take_them():
    from sparsefeed.sklearn import SpecTransformer
    from sparsefeed.torch import Dataset

    spec = sf.Spec({"v": sf.Numeric(normalize="minmax", length=2), "at": sf.Time("weekday")})
    table = pa.table({"v": [[1, 5], [3, 4]], "at": ["2024-01-01", "2024-01-07"]})
    transformer = SpecTransformer(spec)
    assert transformer.fit_transform(table)[:, [0, 1, 2, 8]].toarray().tolist() == [
        [0, 1, 1, 0],
        [1, 0, 0, 1],
    ]
    assert transformer.get_feature_names_out()[:3].tolist() == ["v#0", "v#1", "at#0"]
    (item,) = Dataset(transformer.spec_, table, batch_size=2)
    assert item.dense.tolist() == [[0, 1], [1, 0]] and item.to_ids().tolist() == [[0], [6]]
