"""Random tables of awkward text, and a reader that follows the advice of its errors."""

import dataclasses

from table_support import cells

import sparsefeed as sf


def random_table(rng, separator, *, with_blanks=True):
    """Columns of text and `None`. The last row is full, as empty rows at the end are passed over."""
    words = ["x", "y z", "é", "7", separator, ",", '"', "\n", "\r\n", "\\", "'", "#", *[" "] * with_blanks]
    words = rng.sample(words, rng.randint(2, len(words)))
    count = rng.choice([1, 3, 30])

    def cell():
        text = "".join(rng.choices(words, k=rng.randrange(4)))
        text = text.replace(" 7", " x")  # blanks before numbers in the first row are padding
        return (text if with_blanks else text.strip()) or None

    return {
        name: [*(cell() for _ in range(count)), "end"] for name in ["aa", "bb", "cc"][: rng.randint(1, 3)]
    }


def as_advised(path, names, choices, csv=None):
    """The cells, once each option that an error names is stated as in `choices`."""
    csv = csv or sf.Csv()
    try:
        return cells(path, list(names), csv=csv)
    except sf.ParseError as error:
        named = {remedy.option for remedy in error.remedies}
        advised = dataclasses.replace(csv, **{name: choices[name] for name in named & choices.keys()})
        if advised == csv:
            raise
    return as_advised(path, names, choices, advised)


def assert_reads_as(path, table, separator, escape=""):
    choices = {"separator": separator, "quote": '"', "escape": escape, "strip": False, "empty_rows": "keep"}
    expected = {name: [cell or "" for cell in column] for name, column in table.items()}
    assert as_advised(path, table, choices) == expected
