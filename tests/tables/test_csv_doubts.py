"""Delimited text that could be read in two ways, and small files that could take much memory."""

import gzip
import pickle
import time

import pytest
from table_support import cells, use_block_bytes, written

import sparsefeed as sf
from sparsefeed.kernels.formats.csv_parser import BLOCK_CELLS
from sparsefeed.tables.any_table import read_table, table_splits
from sparsefeed.tables.table_block import Wanted

AB = Wanted(["a", "b"], ())


@pytest.fixture(params=["whole", "small blocks", "splits"])
def rows(request, tmp_path, monkeypatch):
    """Reads the rows of a text, in a way that must not matter."""
    if request.param == "small blocks":
        use_block_bytes(monkeypatch, 8)

    def read(text, wanted=AB, name="a.csv", on_error="raise", **options):
        source = written(tmp_path / name, text)
        if request.param == "splits":
            source = table_splits(source, 7)
        found = cells(source, wanted.required, wanted=wanted, csv=sf.Csv(**options), on_error=on_error)
        return list(zip(*found.values(), strict=True))

    return read


def refused(message):
    return pytest.raises(sf.ParseError, match=message)


def test_empty_rows(rows):
    text = "a,b\np,q\n" + ",\n" * 200 + "r,s\n"
    for on_error in "raise", "skip":
        with refused("line 3: .*empty_rows"):
            rows(text, on_error=on_error)
    assert len(rows(text + ",\n", empty_rows="keep")) == 203
    assert rows(text, empty_rows="skip") == [("p", "q"), ("r", "s")]
    assert rows(text, Wanted(["a"], (), label="B")) == [("p",), ("r",)]
    with refused("empty_rows"):
        rows(text, Wanted(["a"], ["y"], label="y"))
    assert rows("a,b\np,q\n" + ',\n\n"",""\n' * 200) == [("p", "q")]
    with refused("empty_rows"):
        rows("a,b\np,q\n ,\n")
    assert rows("a\np\n\nq\n", Wanted(["a"], ()), empty_rows="skip") == [("p",), ("q",)]


def test_the_start_decides_on_blanks(rows):
    assert rows("n,a,b\nred, 30, x\nblue,41, y\n") == [("30", "x"), ("41", "y")]
    assert rows("a,b\n1,x\n" + "2, 3\n" * 30)[-1] == ("2", " 3")
    assert rows('a,b\n1,"' + "Hello, 7\n" * 120 + '"\n2, indented \n')[1] == ("2", " indented ")
    with refused("line 2: .*strip"):
        rows("a,b\n1, x\n")
    assert rows("a,b\n1, x\n", AB._replace(stripped={"a", "b"})) == [("1", "x")]
    assert rows("a,b\n1,x \n", strip=True) == [("1", "x")]
    assert rows("a, b\n1, 2\n", strip=False) == [("1", " 2")]


def test_quotes_around_line_breaks(rows):
    text = 'a\tb\n1\t"if x:\n\treturn"\n2\tb\n'
    with refused("line 2: .*quote="):
        rows(text, on_error="skip")
    assert rows(text, quote='"') == [("1", "if x:\n\treturn"), ("2", "b")]
    assert rows(text, quote="") == [("1", '"if x:'), ("", 'return"'), ("2", "b")]
    assert rows('a\tb\n1\t"x\ny"\n') == [("1", "x\ny")]
    assert rows('a\tb\n1\t"x\n5"\ty\n') == [("1", '"x'), ('5"', "y")]
    with refused("quote=''"):
        rows('a,b\n1,"Up" live\n')


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("cell", ['say "hi"', '"', 'x"\ny', 'x",y'])
def test_escaped_quotes(rows, separator, cell):
    text = f'a{separator}b\n1{separator}"' + cell.replace('"', '\\"') + '"\n'
    with refused("line 2: .*escape="):
        rows(text, on_error="skip")
    assert rows(text, escape="\\") == [("1", cell)]


def test_backslashes(rows):
    text = 'a,b\nred\\, dry,"C:\\\\d, x"\nC:\\d\\\\e,\\N\nends\\,1\ntwo\\\nlines,2\n'
    expected = [("red, dry", "C:\\d, x"), ("C:\\d\\\\e", "\\N"), ("ends\\", "1"), ("two\nlines", "2")]
    assert rows(text, escape="\\") == expected
    with refused("line 2: .*escape="):
        rows(text)
    assert rows('a,b\n"C:\\d\\","{""k"": ""\\"""", 1}"\n') == [("C:\\d\\", '{"k": "\\"", 1}')]
    assert rows('a,b\n1,"x\\\\y"\n') == [("1", "x\\\\y")]
    with refused("escape="):
        rows('a,b\n1,"x\\\\y"\n', name="part-00000-1f2e-c000.csv")


def test_the_header(rows):
    with refused("no column 'a'"):
        rows("en,fr\ncat,chat\nsun,soleil\na,b\ndog,chien\n")
    with refused("no column 'a'"):
        rows("word\nthe\na\ncat\n", Wanted(["a"], ()))
    assert rows("a,Oslo\n\na,b\nx,1\n", Wanted(["a"], (), others=["b", "absent"])) == [("x",)]
    assert rows("a,n\nx,1\n", Wanted(["a"], (), others=["b"])) == [("x",)]
    assert rows("B,a\n1,2\n", names=["a", "b"]) == [("2", "1")]
    assert rows("b,n,a\n1,0,2\n", names=["a", "b"]) == [("2", "1")]


def test_joined_files_with_byte_order_marks(rows):
    assert rows("\ufeffa,b\n1,2\n" * 2) == [("1", "2")] * 2
    assert rows("\ufeffa\n1\n" * 2, Wanted(["a"], ())) == [("1",)] * 2
    assert rows('\ufeff"1",2\n' * 2, names=["a", "b"]) == [("1", "2")] * 2


@pytest.mark.parametrize("header", ["b,n,a", '"n","a","b"', "\ufeffa,n,b", "b,a,n\r", "A,B,N"])
def test_joined_files_with_columns_in_another_order(rows, header):
    with refused("line 32: .*another order"):
        rows("a,b,n\n" + "1,2,3\n" * 30 + header + "\n4,5,6\n", on_error="skip")


def test_joined_files_that_quote_the_header_differently(rows):
    assert rows(",a\n0,x\n" * 2, Wanted(["a"], ())) == [("x",)] * 2
    assert rows('a,b\n1,2\n"a","b"\n3,4\n') == [("1", "2"), ("3", "4")]


def test_stated_names_below_a_title(rows):
    assert rows("Clicks,\nMay,\nb,a\n1,2\n", names=["a", "b"]) == [("2", "1")]
    assert rows("x,\n1,2\n", names=["a", "b"]) == [("x", ""), ("1", "2")]


@pytest.mark.parametrize("cell", ["7.0", '"1.2E7"'])
def test_float_ids_in_a_column_that_starts_out_empty(rows, cell):
    wanted = AB._replace(ids=["b"])
    top = "a,b\n" + "1,\n" * 150
    with refused("line 153.*written as floats"):
        rows(f"{top}2,1.5\n3,{cell}\n", wanted, on_error="skip")
    assert rows(f"{top}7.0,1.5\n", wanted)[-1] == ("7.0", "1.5")


def test_rows_that_only_resemble_the_header(rows):
    assert rows("a,b\na,a\nb,b\n") == [("a", "a"), ("b", "b")]
    assert rows("0,1\n1,0\n0,1\n", Wanted(["0"], ())) == [("1",), ("0",)]


@pytest.mark.parametrize(("last", "count"), [("", 200_000), ("\\d\n", 200_001), ("x,y\n", 200_000)])
def test_a_backslash_at_the_end_of_every_line(tmp_path, last, count):
    """Each line may start a cell that takes all the others, which must not be read again for each."""
    options = {"csv": sf.Csv(",", escape="\\"), "on_error": "skip"}
    cells(written(tmp_path / "a.csv", "a\nx\n"), ["a"], **options)  # compiles
    path = written(tmp_path / "a.csv", "a\n" + "xyz\\\n" * 200_000 + last)
    start = time.process_time()
    assert len(cells(path, ["a"], **options)["a"]) == count
    assert time.process_time() - start < 5


def test_ids_saved_as_floats(rows):
    ids = AB._replace(ids={"a"})
    with refused('line 3, column \'a\'.*dtype="int64".*dtype="text"'):
        rows("a,b\n,1\n7.0,2\n1e+16,3\n", ids, on_error="skip")
    assert len(rows("a,b\n7.0,1.0\n7.1,2.0\n", ids)) == len(rows("a,b\n7.0,1\n8.0,2\n")) == 2
    assert len(rows("a,b\n" + "7,1\n" * 100 + "7.0,1\n" * 900, ids)) == 1000


def test_options_stay_unstated_through_saving(tmp_path):
    for csv in sf.Csv(";"), sf.Csv(quote="", escape="\\", strip=False, empty_rows="keep"):
        spec = sf.Spec({"a": sf.Hashed(9)}, csv=csv)
        for name in "a.toml", "a.spec":
            spec.save(tmp_path / name)
            assert sf.Spec.load(tmp_path / name).csv == csv
    older = sf.Csv(";")
    for name in "quote", "escape", "strip", "empty_rows":
        del vars(older)[name]
    assert pickle.loads(pickle.dumps(older)) == sf.Csv(";")


def test_only_the_errors_that_are_kept_are_made(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr("sparsefeed.tables.csv_faults.shown", lambda raw: made.append(raw))
    path = written(tmp_path / "a.csv.gz", gzip.compress(b"a,n,y\n1,1,1\n" + b"x\n" * 2**21))
    spec = sf.Spec({"a": sf.Hashed(9)})
    with refused("line 3"):
        spec.transform(path)
    assert len(made) == 1
    assert spec.transform(path, on_error="skip").skipped.count == 2**21 and len(made) == 101


def test_a_block_has_few_enough_cells(tmp_path):
    names = [f"c{number}" for number in range(100)]
    path = written(tmp_path / "a.csv", ",".join(names) + "\n" + ("1" + "," * 99 + "\n") * 50_000)
    sizes = list(map(len, read_table(path, names)))
    assert sum(sizes) == 50_000 and max(sizes) * 100 < BLOCK_CELLS


def test_a_row_of_millions_of_cells(rows):
    text = "a,b\n" + "1,2\n" * 100 + "," * 3_000_000 + "x\n3,4\n"
    with refused("line 102: .*3000001 cells"):
        rows(text)
    assert rows(text, on_error="skip")[99:] == [("1", "2"), ("3", "4")]
