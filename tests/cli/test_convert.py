import gzip
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from support import block_bytes

DIALECTS = {
    "": "# title\n1 qid:9007199254740993 7:0.1 3:16777217 7:0 # é 1\n"
    "-0.5 qid:2\n# mid\n0 qid:2 0:nan # \n# end\n",
    "--labels multi": "4,1 2:1\n 0:2\n3\n",
    "--labels weighted": "1:0.25 2:1\n-1:3 9223372036854775806:0.30000000000000004\n",
    "--labels text": "spam 2:1\n[red]ü 0:-inf\n",
    "--labels none": "2:1 5:2\n0:1e-300\n",
    "--entries ffm": "1 2:7:0.5 0:7:1\n0\n",
    "--dtype int64 --label-dtype int64": "9007199254740993 0:-9223372036854775807\n",
}


def text_of(name):
    return Path(name).read_text()


@pytest.mark.parametrize("middle", ["m.svm.gz", "m.npz", "m.parquet", "m.npz.zst"])
@pytest.mark.parametrize("flags", DIALECTS)
def test_a_round_trip_loses_nothing(run, flags, middle):
    run(f"convert a.svm {middle} {flags}", a_svm=DIALECTS[flags])
    run(f"convert {middle} b.svm {flags * ('svm' in middle)}")
    assert text_of("b.svm") == DIALECTS[flags]


@pytest.mark.parametrize("form", ["npz", "parquet"])
@pytest.mark.parametrize("flags", DIALECTS)
def test_files_of_the_first_release_still_open_whole(run, flags, form):
    name = f"{flags.split()[1] if flags else 'plain'}.{form}"
    shutil.copy(Path(__file__).with_name("stored") / name, name)
    run(f"convert {name} b.svm")
    assert text_of("b.svm") == DIALECTS[flags]


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_of_forms_in_small_batches(run, seed, monkeypatch):
    rng, lines = random.Random(seed), []
    for row in range(300):
        entries = "".join(
            f" {rng.randrange(10 ** rng.randrange(1, 18))}:{rng.random() + 1!r}" for _ in range(row % 5)
        )
        lines += ["# note"] * rng.choice([0, 0, 0, 2])
        lines.append(f"{row} qid:{row // 7}{entries}{rng.choice(['', ' # a b'])}")
    text = "# first\n" * 40 + "\n".join(lines) + "\n" + "# last\n" * 40
    monkeypatch.setattr("sparsefeed.libsvm.convert.npz_form._BATCH_ROWS", 17)
    for module in "npz", "parquet":
        monkeypatch.setattr(f"sparsefeed.libsvm.convert.{module}_form._BATCH_ENTRIES", 3 + 9 * seed)
    with block_bytes(128):
        run("convert a.svm b.svm --to-index-base 1", a_svm=text)
        run("convert b.svm c.npz --index-base 1")
        run("convert c.npz d.parquet")
        run("convert d.parquet e.svm")
    assert text_of("e.svm") == text


def test_text_keeps_numbers_as_they_are_spelled(run):
    line = "+9007199254740993:1.50 {}:0.123456789012345678901234567890 {}:1e999\n"
    run("convert a.svm a.svm --labels weighted --index-base 1", a_svm=line.format(1, 5))
    assert text_of("a.svm") == line.format(0, 4)


@pytest.mark.parametrize("number", ["9007199254740993", "1e999", "-1e-999", "0.12345678901234567891"])
@pytest.mark.parametrize("target", ["b.npz", "b.parquet", "b.svm --sort"])
def test_a_number_that_float64_would_round_is_refused(run, number, target):
    error = run(f"convert a.svm {target}", 1, a_svm=f"\n1 0:1\n1 0:1 1:{number}\n").err
    assert f"a.svm, line 3: '{number}'" in error and "--dtype float64" in error
    assert os.listdir() == ["a.svm"]
    run(f"convert a.svm {target} --dtype float64")


def test_long_spellings_of_a_float64_pass(run):
    run(
        "convert a.svm b.npz",
        a_svm=f"1 0:{0.1:.18e} 1:{0.1:.17g} 2:{2**70} 3:0.000000 4:1.{'0' * 30} 5:5e-324\n",
    )
    assert np.load("b.npz")["data"].tolist() == [0.1, 0.1, 2**70, 0, 1, 5e-324]
    assert "--label-dtype int64" in run("convert a.svm b.npz", 1, a_svm="9007199254740993 0:1\n").err


def test_scipy_and_arrow_read_the_output(run):
    run("convert a.svm b.npz --dtype float32 --num-features 5", a_svm="1 qid:3 2:0.5 0:1\n0 qid:3\n")
    matrix = scipy.sparse.load_npz("b.npz")
    assert (matrix.dtype, matrix.toarray().tolist()) == (np.float32, [[1, 0, 0.5, 0, 0], [0] * 5])
    assert np.load("b.npz")["labels"].tolist() == [1, 0]
    run("convert b.npz c.parquet")
    expected = {"label": [1, 0], "qid": [3, 3], "indices": [[2, 0], []], "values": [[0.5, 1], []]}
    assert pq.read_table("c.parquet").to_pydict() == expected
    assert run("inspect c.parquet --json").json()["num_features"] == 5


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
def test_reads_what_scipy_saves(run, form):
    scipy.sparse.save_npz(
        "a.npz", scipy.sparse.coo_array(np.array([[0, 2, 0], [3, 0, 0], [0, 0, 4]])).asformat(form)
    )
    assert run("convert a.npz -").out == "1:2\n0:3\n2:4\n"


def test_unknown_columns_go_only_when_named(run):
    pq.write_table(pa.table({"id": ["x"], "label": [True], "indices": [[4]], "values": [[2]]}), "a.parquet")
    assert "'id'" in (error := run("convert a.parquet -", 1).err) and "--drop" in error
    assert run("convert a.parquet - --drop id").out == "1 4:2\n"
    assert "--drop must be one of" in run("convert a.parquet - --drop id --drop qids", 2).err


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--duplicates sum", "1 qid:2 1:1 3:6 # c\n"),
        ("--duplicates last --drop qid", "1 1:1 3:4 # c\n"),
        ("--drop comments --drop labels --to-index-base 1", "qid:2 4:2 2:1 4:4\n"),
        ("--drop values", "1 qid:2 3 1 3 # c\n"),
        ("--drop values --to-entries pair", "1 qid:2 3:1 1:1 3:1 # c\n"),
    ],
)
def test_changes_that_are_asked_for(run, flags, expected):
    assert run(f"convert a.svm - {flags}", a_svm="1 qid:2 3:2 1:1 3:4 # c\n").out == expected


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("b.svm --sort", 1, "line 2: an index comes twice; merge them with --duplicates sum"),
        ("b.svm --to-entries index", 1, "use --to-entries pair"),
        ("b.ffm", 2, "needs fields"),
        ("b.csv", 2, "not .csv"),
        ("b.npz --to-index-base 1", 2, "--to-index-base tells how"),
        ("b.svm --header", 2, "--header is for multi-label"),
        ("nowhere/b.npz", 2, "nowhere/b.npz: No such file"),
    ],
)
def test_refusals(run, flags, status, message):
    assert message in run(f"convert a.svm {flags}", status, a_svm="1 0:1\n1 3:2 3:4\n").err
    assert os.listdir() == ["a.svm"]


def test_a_header_is_kept_or_made(run):
    text = "2 10 7\n1,2 3:1\n0 4:2\n"
    assert run("convert a.svm - --labels multi", a_svm=text).out == text
    assert run("convert a.svm - --labels multi --no-header").out == text[7:]
    for middle in "m.npz", "m.parquet":
        run(f"convert a.svm {middle} --labels multi")
        assert run(f"convert {middle} - --header").out == text


def test_skipped_lines_are_counted(run):
    result = run("convert a.svm b.svm --on-error skip --json", a_svm="1 0:1.0\nbad\n# c\n2 1:2.0\n").json()
    assert (result["rows"], result["skipped"], text_of("b.svm")) == (2, 1, "1 0:1.0\n# c\n2 1:2.0\n")


@pytest.mark.parametrize("middle", ["m.npz", "m.parquet"])
@pytest.mark.parametrize("text", ["", "# only\n"])
def test_no_rows(run, middle, text):
    run(f"convert a.svm {middle}", a_svm=text)
    assert run(f"convert {middle} -").out == text


@pytest.mark.parametrize("name", ["m.npz", "m.parquet"])
def test_damage_never_gives_other_data(run, name):
    run(f"convert a.svm {name}", a_svm=DIALECTS[""])
    whole = Path(name).read_bytes()
    for cut in 0, 3, len(whole) // 2, len(whole) - 1:
        Path(name).write_bytes(whole[:cut])
        assert name in run(f"convert {name} b.svm", 1).err
    at = whole.index(np.float64(16777217).tobytes()[3:])
    Path(name).write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
    assert name in run(f"convert {name} b.svm", 1).err
    assert not Path("b.svm").exists()


def test_a_bad_line_leaves_the_input_whole_when_it_is_the_output(run):
    run("convert a.svm a.svm --index-base 1", 1, a_svm="1 1:1\n1 0:1\n")
    assert (os.listdir(), text_of("a.svm")) == (["a.svm"], "1 1:1\n1 0:1\n")


@pytest.mark.parametrize("size", [16, 100, 1 << 20])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("labels", ["number", "multi"])
def test_spellings_stay_with_their_rows_across_files_and_blocks(run, size, encoding, labels):
    parts = ["".join(f"{n} {row}:{n}.{row}0 # é\n# {row}\n" for row in range(n * 7 % 20)) for n in range(6)]
    for n, part in enumerate(parts):
        stored = part.replace("\n", ["\n", "\r\n", "\r"][n % 3]).rstrip().encode(encoding)
        Path(f"part{n}" + ".gz" * (n % 2)).write_bytes(gzip.compress(stored) if n % 2 else stored)
    with block_bytes(size):
        assert run(f"convert part* - --encoding {encoding} --labels {labels}").out == "".join(parts)
        Path("part5.gz").write_bytes(Path("part5.gz").read_bytes()[:-20])
        assert "part5.gz" in run(f"convert part* b.svm --encoding {encoding} --labels {labels}", 1).err
