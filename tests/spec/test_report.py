"""The numbers and the commonest tokens of a report."""

import json

import numpy as np
from typer.testing import CliRunner

import sparsefeed as sf
from sparsefeed.cli import app


def test_numbers_are_reported_as_the_table_has_them():
    features = {
        "x": sf.Numeric("mean", "log1p", "standard"),
        "band": sf.Bucketized(num_bins=2, fill_missing=0, column="x"),
        "vector": sf.Numeric(0, length=2),
        "steps": sf.Sequence(sf.Numeric(0), 1, column="vector"),
    }
    table = {
        "x": [2**31 + 1, None, -1, np.inf],
        "vector": [[-1, None], None, [2**31 + 1, None], [np.inf] * 2],
    }
    for spec in sf.Spec(features), sf.Spec(features).fit(table):
        for report in spec.report(table).values():
            assert (report.missing, report.minimum, report.mean, report.maximum) == (
                0.25,
                -1,
                2**30,
                2**31 + 1,
            )
    assert sf.Spec({"x": sf.Numeric()}).report({"x": [None]})["x"].mean is None


def test_the_commonest_tokens():
    numbers = np.random.default_rng(0).zipf(1.5, 300_000) % 1000
    counts = np.bincount(numbers)
    top = [(int(number), counts[number]) for number in np.argsort(-counts)[:10]]
    kinds = {
        "a": sf.Identity(1000),
        "b": sf.Hashed(3),
        "c": sf.Vocabulary(["1"]),
        "d": sf.Crossed(["a", "b"], 9),
    }
    reports = sf.Spec(kinds).report(dict.fromkeys("abc", numbers), threads=2)
    assert list(reports["a"].top) == top and reports["d"].top is None
    assert list(reports["b"].top) == list(reports["c"].top) == [(str(token), count) for token, count in top]


def test_the_command_line_learns_and_shows_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("at,city\n1700000001,oslo\n1700003605,\x1b[2J\n,oslo\n")
    features = {"at": sf.Numeric(normalize="minmax"), "band": sf.Bucketized(num_bins=2, column="at")}
    sf.Spec(features | {"hour": sf.Time("hour", unit="s", column="at"), "city": sf.Hashed(9)}).save("s.toml")

    def run(line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout

    learned = run("fit s.toml t.csv -o s.spec")
    assert "minimum 1.7e+09" in learned and "2 bins" in learned
    shown = run("inspect t.csv --spec s.spec")
    assert "1,700,001,803" in shown and "oslo (2), \\x1b[2J (1)" in shown
    facts = json.loads(run("inspect t.csv --spec s.spec --json"))["features"]
    assert facts["at"]["maximum"] == 1700003605 and facts["hour"]["top"] == [[22, 1], [23, 1]]
    run("transform s.spec t.csv -o out.parquet")
    assert sf.Spec({"at": sf.Numeric(-1)}).transform("out.parquet")["at"].tolist() == [0, 1, -1]
