"""Whatever the writer accepts, the reader gives back."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import assert_same_bits, rows_of

import sparsefeed as sf

DTYPES = st.sampled_from(["int32", "int64", "float32", "float64"])
AWKWARD = st.lists(st.sampled_from([*"ab1:#,.- \t\r\n\v\0é\x85\u2028\ufeff", "qid:", "nan"])).map("".join)
WORDS = st.text(st.characters(categories=["L", "N"]), min_size=1)


def written(*arguments, **options):
    file = io.BytesIO()
    sf.write_libsvm(file, *arguments, **options)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("entries", ["pair", "index", "ffm"])
@pytest.mark.parametrize("labels", ["number", "multi", "weighted", "text", "none"])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(data=st.data())
def test_every_dialect(labels, entries, data):
    draw = data.draw
    width = draw(st.sampled_from([5, 10**6, 2**31, 2**63 - 1]))
    row = st.sets(st.integers(0, width - 1), min_size=labels in ("none", "multi"), max_size=5).map(sorted)
    rows = draw(st.lists(row, min_size=1, max_size=6))
    indices, dtype, label_dtype = [index for row in rows for index in row], draw(DTYPES), draw(DTYPES)
    values = None if entries == "index" else draw(arrays(dtype, len(indices)))
    x = sf.Sparse(np.cumsum([0, *map(len, rows)]), np.array(indices, int), values, (len(rows), width))

    def each_row(item):
        return st.lists(item, min_size=len(rows), max_size=len(rows))

    given_labels = {
        "multi": each_row(st.lists(st.integers(0, 10**12), min_size=entries == "index", max_size=3)),
        "text": each_row(WORDS),
        "none": st.none(),
    }.get(labels, arrays(label_dtype, len(rows)))
    y = draw(given_labels)
    numbers = {
        "qid": draw(st.none() | arrays("int64", len(rows))),
        "weights": draw(arrays("float64", len(rows))) if labels == "weighted" else None,
        "fields": draw(arrays("int32", x.nnz, elements=st.integers(0, 2**31 - 2)))
        if entries == "ffm"
        else None,
    }
    comments = draw(each_row(st.none() | WORDS))
    shared = {"entries": entries, "index_base": draw(st.integers(0, 1))}
    shared["encoding"] = draw(st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))

    file = written(x, y, comments=comments, **numbers, **shared)
    read = sf.read_libsvm(
        file, width, labels=labels, comments=True, dtype=dtype, label_dtype=label_dtype, **shared
    )

    assert (read.features.offsets.tolist(), read.features.indices.tolist()) == (x.offsets.tolist(), indices)
    assert read.comments.to_pylist() == comments
    pairs = [(read.features.values, values), *((getattr(read, name), numbers[name]) for name in numbers)]
    if labels in ("multi", "text"):
        assert (rows_of(read.labels) if labels == "multi" else read.labels.to_pylist()) == y
    else:
        pairs.append((read.labels, y))
    for actual, expected in pairs:
        if expected is None:
            assert actual is None
        else:
            assert_same_bits(actual, expected)


@pytest.mark.parametrize("part", ["labels", "comments"])
@settings(derandomize=True, deadline=None, max_examples=400)
@given(text=AWKWARD)
def test_text_is_refused_or_reads_back(part, text):
    texts = {"labels": ["a", "b"], "comments": ["c", "d"], part: [text, text]}
    try:
        file = written([[2], [0]], **texts)
    except sf.ParseError as error:
        assert (error.row, error.token) == (0, text)
        return
    read = sf.read_libsvm(file, labels="text", comments=True)
    assert rows_of(read.features) == [[(0, 2)], []]
    assert {"labels": read.labels.to_pylist(), "comments": read.comments.to_pylist()} == texts


@pytest.mark.parametrize("index_base", [0, 1])
def test_a_header_keeps_both_widths(index_base):
    labels = sf.Sparse([0, 1, 1], [3], None, (2, 9))
    file = written(np.eye(2, 30, 28), labels, header=True, index_base=index_base)
    read = sf.read_libsvm(file, labels="multi", index_base=index_base)
    assert (read.features.shape, read.labels.shape) == ((2, 30), (2, 9))
    assert (rows_of(read.features), rows_of(read.labels)) == ([[(28, 1)], [(29, 1)]], [[3], []])
