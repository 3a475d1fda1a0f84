"""Splits of a file hold each of its lines once, and know their numbers."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsefeed as sf
from sparsefeed.io import split_lines as module
from sparsefeed.io.split_lines import SplitLines, cut_text
from sparsefeed.io.splits import find_splits


def cut(source, count):
    return cut_text(find_splits(source)[0], count, "utf-8")


def read(split):
    lines = SplitLines(split, "utf-8")
    with lines.open() as stream:
        return stream.read(), lines.lines_before


@given(st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"a", b"bcdefghij"]), min_size=2), st.integers(2, 40))
def test_each_line_comes_once_under_its_own_number(tmp_path_factory, words, count):
    path, text = tmp_path_factory.getbasetemp() / "lines", b"".join(words)
    path.write_bytes(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_SEARCH_BYTES", 3)
        patch.setattr(module, "_COUNT_BYTES", 3)
        texts = list(map(read, cut(path, count)))
        found = [line for own, before in texts for line in enumerate(own.splitlines(), before())]
    assert b"".join(own for own, _ in texts) == text
    assert found == list(enumerate(text.splitlines()))


def test_a_byte_order_mark_counts_only_at_the_start_of_the_file(tmp_path):
    (tmp_path / "a.svm").write_text("\ufeff1 0:1\n\ufeff1 0:1\n")
    splits = cut(tmp_path, 2)
    assert len(sf.read_libsvm(splits[0])) == 1
    with pytest.raises(sf.ParseError, match="line 2"):
        sf.read_libsvm(splits[1])


def test_a_compressed_file_stays_whole(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a\nb\n"))
    files = find_splits(tmp_path)
    assert cut(files, 9) == files


def test_a_url_is_split(tmp_path):
    (tmp_path / "a").write_bytes(b"aaaa\nbbbb\ncc")
    splits = cut((tmp_path / "a").as_uri(), 3)
    assert [read(split)[0] for split in splits] == [b"aaaa\n", b"bbbb\n", b"cc"]


@pytest.mark.parametrize("later", [b"a\nb\n", b"a\nb\nc\ndd\n"])
def test_a_file_of_another_size_than_was_shared_out_is_refused(tmp_path, later):
    (tmp_path / "a").write_bytes(b"a\nb\nc\nd")
    splits = cut(tmp_path, 2)
    (tmp_path / "a").write_bytes(later)
    with pytest.raises(sf.ParseError, match="but had 7"):
        read(splits[-1])
