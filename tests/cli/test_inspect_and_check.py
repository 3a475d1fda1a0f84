import gzip
import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import block_bytes

from sparsefeed.libsvm.frequencies import Frequencies


@pytest.mark.parametrize("size", [64, 1 << 20])
def test_statistics_match_a_plain_count(run, size):
    rng = random.Random(0)
    rows = [
        [rng.choice([rng.randrange(9), 2**62 + rng.randrange(9)]) for _ in range(i % 4)] for i in range(200)
    ]
    text = "".join(
        f"{i % 3} qid:{i // 30 % 5} {' '.join(f'{j}:{j % 2}' for j in row)}\n" for i, row in enumerate(rows)
    )
    with block_bytes(size):
        facts = run("inspect a.svm --json", a_svm=text).json()
    counts = Counter(index for row in rows for index in row)
    expected = {
        "rows": 200,
        "entries": 300,
        "min_index": min(counts),
        "max_index": max(counts),
        "distinct_features": len(counts),
        "empty_rows": 50,
        "unsorted_rows": sum(row != sorted(row) for row in rows),
        "rows_with_duplicates": sum(len(set(row)) < len(row) for row in rows),
        "queries": {"count": 7, "rows": {"min": 20, "mean": 200 / 7, "max": 30}, "scattered_qids": 2},
        "row_length_histogram": [{"from": n, "to": n, "count": 50} for n in range(4)],
    }
    assert {name: facts[name] for name in expected} == expected
    assert facts["values"]["zeros"] == sum(count for index, count in counts.items() if index % 2 == 0)
    assert [item["rows"] for item in facts["labels"]["commonest"]] == [67, 67, 66]
    for bar in facts["feature_frequency_histogram"]:
        assert bar["count"] == sum(bar["from"] <= count <= bar["to"] for count in counts.values())


def test_frequencies_of_too_many_ids_are_sampled_in_any_order(monkeypatch):
    monkeypatch.setattr("sparsefeed.libsvm.frequencies.MAX_OTHER_IDS", 4096)
    ids, results = np.repeat(np.arange(1, 100_001) << 30, 2), []
    for parts in np.array_split(ids, 50), [np.random.default_rng(0).permutation(ids)]:
        frequencies = Frequencies()
        for part in parts:
            frequencies.add(part)
        results.append(frequencies.by_power().tolist())
        assert len(frequencies.ids) <= 4096
    assert results[0] == results[1] and results[0][2] == sum(results[0]) == pytest.approx(100_000, rel=0.06)


@pytest.mark.parametrize("text", ["", "1\n", "nan 0:inf\n"])
def test_data_with_little_in_it(run, text):
    assert run("inspect a.svm --json", a_svm=text).json()["rows"] == text.count("\n")
    assert "Rows" in run("inspect a.svm --plot a.png").out
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_text_of_a_file_stays_text(run):
    shown = run("inspect a.svm --labels text --plot a.svg", a_svm="[red]a\x1b[2J 0:1\n$\\frac$ 1:1\n").out
    assert "[red]a\\x1b[2J" in shown and "$\\frac$" in Path("a.svg").read_text()
    Path("\x1b[1m.svm").write_text("1 0:\x1b[2J\n1 0:num_features\n")
    for command in "check", "inspect":
        assert "\x1b" not in "".join(run([command, "\x1b[1m.svm"], 1)[1:])
    assert "--num-features" not in run(["check", "\x1b[1m.svm"], 1).out


def test_a_plot_that_cannot_be_made_is_refused_before_reading(run, monkeypatch):
    assert ".png" in run("inspect a.svm --plot a.txt", 2, a_svm="bad").err
    assert "nowhere/a.png" in run("inspect a.svm --plot nowhere/a.png", 2).err
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "sparsefeed[plot]" in run("inspect a.svm --plot a.png", 2).err


def test_check_lists_every_bad_line_of_every_file(run):
    files = {
        "a_svm": "1 0:1\n" + "1 0:x\n" * 2500,
        "b_gz": gzip.compress(b"1 0:1\n")[:-9],
        "c_svm": "\nx y\n",
    }
    *lines, summary = run("check a.svm b.gz c.svm", 1, **files).out.splitlines()
    assert [line.split(": ")[0] for line in lines] == [
        *(f"a.svm:{n + 2}" for n in range(2500)),
        "b.gz",
        "c.svm:2",
    ]
    assert summary.startswith("2,501 bad lines, 1 bad file")
    result = run("check a.svm c.svm --limit 2 --json", 1).json()
    assert [(error["line"], error["token"]) for error in result["errors"]] == [(2, "0:x"), (3, "0:x")]
    assert (result["bad_lines"], result["bad_files"], result["good_rows"]) == (2501, 0, 1)


def test_check_of_a_good_file(run):
    assert run("check a.svm", a_svm="1 0:1\n").out == "0 bad lines, 1 good row in 1 file\n"
    assert run("check a.svm --json").json()["errors"] == []


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("1,2 0:1\n", "", "with --labels multi"),
        ("1 0:1:2\n", "", "with --entries ffm"),
        ("1 qid:1\n1\n", "", "pass --no-qid"),
        ("1 0:1\n", "--index-base 1", "but --index-base 1; pass --index-base 0"),
        ("1 4:1\n", "--num-features 4", "--num-features 4 allows; raise --num-features"),
        ("1 4:1.5\n", "--dtype int32", "pass --dtype float64"),
        ("1 0:1\n".encode("utf-16"), "", "pass --encoding utf-16"),
        ("a,b\n", "", "sparsefeed init"),
    ],
)
def test_messages_name_flags(run, text, flags, message):
    assert message in run(f"check a.svm {flags}", 1, a_svm=text).out
    assert message in run(f"inspect a.svm {flags}", 1).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("b.svm", "b.svm: No such file"),
        ("--encoding klingon", "--encoding must"),
        ("--num-labels 3", "--num-labels applies only with --labels multi"),
        ("--index-base 2", "--index-base"),
    ],
)
def test_bad_usage(run, flags, message):
    for command in "check", "inspect":
        result = run(f"{command} a.svm {flags}", 2, a_svm="1 0:1\n")
        assert message in result.err and not result.out
