"""`missing=` means the same for every kind: what is listed is read as `""` would be."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from support import rows_of

import sparsefeed as sf


def crossed(missing, **options):
    return sf.Crossed([sf.Column("x", **options)] * 2, 1009, missing=missing)


TEXT_KINDS = [
    partial(sf.Hashed, 99),
    partial(sf.Hashed, 99, "|", if_empty="a|b"),
    partial(sf.Vocabulary, ["", "2"], keep_padding=True),
    partial(sf.Vocabulary, ["", "2"], keep_padding=True, if_empty="2"),
    crossed,
    partial(crossed, keep_missing=True),
    partial(crossed, if_empty="a"),
]
INTEGER_KINDS = [
    partial(sf.Identity, 9),
    partial(sf.Identity, 9, if_empty=4),
    partial(sf.Hashed, 99, dtype="int64"),
    partial(sf.Vocabulary, [4], dtype="int64", if_empty=4),
    partial(crossed, dtype="int64"),
    partial(crossed, dtype="int64", keep_missing=True),
]
FLOAT_KINDS = [sf.Numeric, partial(sf.Numeric, 3), partial(sf.Bucketized, [1], length=2, fill_missing=0)]

# A marker, and a cell that it lists.
EVERYWHERE = [("?", "?"), ("?", b"?"), (-5, -5), (-5, "-5"), ("false", "false")]
WITHOUT_SPELLING = [(-5, -5.0), (0.7, np.float32(0.7)), ("False", False), (1, True)]
BY_VALUE = [("?", " ? "), (" ?", "?"), (-5, "-5.0"), (-5.0, -5), (5, "+5"), ("+5", 5), ("1.50", "1.5")]
BY_VALUE += [("1e2", 100), ("false", "FALSE")]


def read(feature, column):
    x = sf.Spec({"x": feature}).transform({"x": column})["x"]
    return str(x.tolist()) if isinstance(feature, sf.Numeric) else rows_of(x)


def assert_reads_as_empty(kind, marker, cell):
    feature, other = kind(missing=[marker]), 2 if type(cell) is int else "2"
    shapes = [lambda cell: [cell], lambda cell: [other, cell, None] * 200]
    if not isinstance(feature, sf.Numeric):
        shapes.append(lambda cell: [[cell, other], [cell], None])
    for shape in shapes:
        columns = [shape(cell)]
        if type(cell) in (str, int):
            columns.append(pa.array(shape(cell)))
            if pa.types.is_string(columns[-1].type):
                columns.append(columns[-1].dictionary_encode())
        for column in columns:
            assert read(feature, column) == read(kind(missing=[]), shape("")), (marker, column)


@pytest.mark.parametrize("kind", TEXT_KINDS + INTEGER_KINDS + FLOAT_KINDS)
def test_a_listed_cell_or_item_is_an_empty_one(kind):
    for marker, cell in EVERYWHERE + WITHOUT_SPELLING + ([] if kind in TEXT_KINDS else BY_VALUE):
        assert_reads_as_empty(kind, marker, cell)


def test_text_is_listed_by_its_spelling_as_it_is_trimmed():
    cells = ["-1", "-1.0", " -1", "?", " ?"]
    assert list(map(len, read(sf.Hashed(9, missing=[-1, " ?"]), cells))) == [0, 1, 1, 1, 0]
    assert list(map(len, read(sf.Hashed(9, strip=True, missing=[-1, " ?"]), cells))) == [0, 1, 0, 0, 0]


def test_a_listed_truth_is_no_listed_number():
    feature = sf.Numeric(9, missing=["false"])
    assert read(feature, [0, "0", False, "False", True]) == str([0.0, 0.0, 9.0, 9.0, 1.0])
    assert read(feature, np.array([False, True])) == str([9.0, 1.0])


def test_close_numbers_are_not_listed():
    assert read(sf.Identity(2**62, missing=[2**60]), [2**60, 2**60 + 1]) == [[], [2**60 + 1]]
    assert read(sf.Identity(2**62, missing=[2**60]), [str(2**60), str(2**60 + 1)]) == [[], [2**60 + 1]]
