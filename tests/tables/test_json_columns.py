"""JSON Lines that is read a column at a time gives what it gives line by line."""

import json
import random

import pytest
from table_support import cells, places, use_block_bytes, written

import sparsefeed as sf
from sparsefeed.tables import json_lines
from sparsefeed.tables.any_table import read_table

NAMES = ["a", "b", "é"]
VALUES = [None, "", "x", "é" * 40, 'q"\\', "]},", 7, -0.5, 2**70, True, [1, ["]", None]], {"a": "\\"}]
DAMAGE = [*(bytes([byte]) for byte in b'"\\{}[],: \t\r\n1n\xff\x00'), b"", b'"a":1,', b'"c":', b"\\u0061"]


def outcome(path):
    try:
        errors = [str(error) for block in read_table(path, NAMES, on_error="skip") for error in block.errors]
        return repr(cells(path, NAMES, on_error="skip")), errors
    except sf.ParseError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(4))
def test_sound_and_damaged_lines(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    for _ in range(300):
        values = rng.sample(VALUES, rng.randint(1, 4))
        rows = [{name: rng.choice(values) for name in rng.sample([*NAMES, "c"], size)} for size in (4, 3, 1)]
        marks = rng.choice([(",", ":"), (" , ", " : ")])
        text = rng.choice(["\n", "\r\n"]).join(
            json.dumps(r, ensure_ascii=False, separators=marks) for r in rows
        )
        data = bytearray(text.encode())
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(2)] = rng.choice(DAMAGE)
        path = written(tmp_path / "a.jsonl", bytes(data))
        with monkeypatch.context() as patch:
            patch.setattr(json_lines, "json_columns", lambda *_, **options: None)
            expected = outcome(path)
        assert outcome(path) == expected, data


def test_plain_strings_stay_out_of_python(tmp_path):
    path = written(tmp_path / "a.jsonl", '{"a": "x", "b": [1]}\n{"a": null}\n{"b": 2}\n')
    (block,) = read_table(path, ["a", "b"])
    assert (block.columns["a"].to_pylist(), block.columns["b"]) == (["x", None, None], [[1], None, 2])


def test_numbers_and_lists_stay_out_of_python_in_a_pass(tmp_path):
    text = '{"a": 1, "b": 0.5, "c": ["x\\n"], "d": [[7]]}\n{"b": 2, "c": [], "d": NaN}\n'
    (block,) = read_table(written(tmp_path / "a.jsonl", text), list("abcd"), hasty=True)
    found = [column.to_pylist() for column in block.columns.values()]
    assert found == [[1, None], [0.5, 2.0], [["x\n"], []], [[[7]], None]]


def test_lines_beyond_the_scanner_are_still_read(tmp_path):
    record = {"a": json.loads("[" * 70 + "]" * 70), "b": 10**700}
    for name, value in record.items():
        assert cells(written(tmp_path / "a.jsonl", json.dumps({name: value})), [name]) == {name: [value]}


CELLS = [None, float("nan"), "", "7", "3:1", 0, 7, -1, 2**24 + 1, 2**53 + 1, 2**63, 0.1, 7.0, 1e39, True]
CELLS += [[], [7, -1], [7, None], ["a", ""], ["3:1"], [0.5, 2], [[7], []], {"3": 1}]
ROLES = [
    {"features": {"x": feature}}
    for feature in (
        sf.Hashed(100),
        sf.Hashed(100, dtype="int64", if_empty=[5], missing=["7"]),
        sf.Hashed(100, keep_padding=True),
        sf.Identity(10),
        sf.Numeric(missing=["7"]),
        sf.Bucketized([0.1, 7], length=2),
        sf.KeyValue(10),
        sf.Crossed([sf.Column("x", keep_missing=True), sf.Column("x", "int64")], 100),
    )
] + [{"features": {"n": sf.Numeric()}} | role for role in ({"label": "x"}, {"group": "x"}, {"keep": ["x"]})]


@pytest.mark.parametrize("role", ROLES, ids=str)
def test_typed_columns_give_what_python_objects_give(tmp_path, monkeypatch, role):
    spec, rng, columns_of = sf.Spec(**role), random.Random(0), json_lines.json_columns

    def result(path, on_error):
        try:
            batch = spec.transform(path, on_error=on_error, threads=1)
        except sf.ParseError as error:
            return str(error)
        table = batch.to_arrow()
        return table.schema, repr(table.to_pylist()), list(map(str, batch.skipped.errors))

    for _ in range(300):
        rows = [json.dumps({"x": cell, "n": 1}) for cell in rng.choices(CELLS, k=rng.randint(1, 3))]
        path, on_error = written(tmp_path / "a.jsonl", "\n".join(rows)), rng.choice(["raise", "skip"])
        with monkeypatch.context() as patch:
            patch.setattr(json_lines, "json_columns", lambda *given, **_: columns_of(*given, typed=False))
            expected = result(path, on_error)
        assert result(path, on_error) == expected, rows


@pytest.mark.parametrize("threads", [1, 3])
def test_a_scan_gives_the_rows_before_a_malformed_line(tmp_path, monkeypatch, threads):
    use_block_bytes(monkeypatch, 300)
    lines = [json.dumps({"x": row}) if row != 75 else '{"x": 75' for row in range(200)]
    path, spec, seen = written(tmp_path / "a.jsonl", "\n".join(lines)), sf.Spec({"x": sf.Numeric()}), []
    with pytest.raises(sf.ParseError, match="line 76"):
        for batch in spec.scan(path, 1, threads=threads):
            seen += batch["x"].tolist()
    assert seen == list(range(74))  # a batch waits for the row after it
    batch = spec.transform(path, on_error="skip", threads=threads)
    assert batch["x"].tolist() == [*range(75), *range(76, 200)]
    assert [(error.source, error.line, error.row) for error in batch.skipped.errors] == [(str(path), 76, 75)]


@pytest.mark.parametrize(("name", "key"), [("city", "City"), ("y", "Y"), ("été", "ÉTÉ"), ("late", "LATE")])
@pytest.mark.parametrize("neighbour", ['{"city": "a"}', "{"])
def test_a_key_in_another_letter_case(tmp_path, name, key, neighbour):
    lines = [json.dumps({"city": "a", "été": "b", "y": 1, "CITY": 0})] * 3000
    lines[2500:2502] = neighbour, json.dumps({key: 1})
    path = written(tmp_path / "a.jsonl", "\n".join(lines))
    for shard in (0, 1), (1, 2):
        with pytest.raises(
            sf.ParseError, match=f"a.jsonl, line 2502: there is no column '{name}', but '{key}'"
        ):
            cells(path, ["city", "été"], ["y", "late"], shard=shard, on_error="skip")
    with pytest.raises(sf.ParseError, match=r"line 2502: .*'City'" if name == "city" else "no column 'z'"):
        sf.Spec({"city": sf.Hashed(9), "z": sf.Hashed(9)}).transform(path, on_error="skip")


def test_keys_that_differ_in_case_may_both_be_read(tmp_path):
    path = written(tmp_path / "a.jsonl", '{"id": 1}\n{"ID": 2}\n')
    assert cells(path, ["id", "ID"]) == {"id": [1, None], "ID": [None, 2]}


LINES = [json.dumps({"x": cell, "n": 1}) for cell in CELLS]
LINES += ['{"x": 1, "x": "7", "n": 1}', '{"x": 3, "x": null, "n": 1}', '{"x": {"3": 1, "3": 2}, "n": 1}']
LINES += [
    '{"x": -0, "n": 1}',
    '{"x": 1e999, "n": 1}',
    '{"x": [7, "a"], "n": 1}',
    '{"x": "null", "n": 1}',
    "{",
]


@pytest.mark.parametrize("role", ROLES[:-1], ids=str)
def test_a_line_fares_as_it_does_alone(tmp_path, role):
    spec = sf.Spec(**role)
    rng = random.Random(0)

    def result(lines):
        path = written(tmp_path / "a.jsonl", "\n".join(lines))
        try:
            return list(map(repr, spec.transform(path, on_error="skip", threads=1).to_arrow().to_pylist()))
        except sf.ParseError:
            return []

    alone = {line: result([line]) for line in LINES}
    for _ in range(300):
        lines = rng.choices(LINES, k=rng.randint(2, 3))
        assert result(lines) == [row for line in lines for row in alone[line]], lines


def test_rare_fields_make_short_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_MAX_CELLS", 1000)
    path = written(tmp_path / "a.jsonl", "".join(f'{{"c{row % 100}": {row}}}\n' for row in range(205)))
    names = [f"c{number}" for number in range(100)]
    assert list(map(len, read_table(path, names))) == [10] * 20 + [5]
    assert places(path, names) == [(str(path), row + 1, row) for row in range(205)]
