"""JSON Lines that is read a column at a time gives what it gives line by line."""

import json
import random

import pytest
from table_support import cells, written

import sparsefeed as sf
from sparsefeed.files.tables import json_lines, read_table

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
            patch.setattr(json_lines, "json_columns", lambda *_: None)
            expected = outcome(path)
        assert outcome(path) == expected, data


def test_plain_strings_stay_out_of_python(tmp_path):
    path = written(tmp_path / "a.jsonl", '{"a": "x", "b": [1]}\n{"a": null}\n{"b": 2}\n')
    (block,) = read_table(path, ["a", "b"])
    assert (block.columns["a"].to_pylist(), block.columns["b"]) == (["x", None, None], [[1], None, 2])
