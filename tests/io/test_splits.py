"""Stretches of a file hold each of its lines once, and know their numbers."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsefeed as sf
from sparsefeed.io import splits as module
from sparsefeed.io.sources import find_sources
from sparsefeed.io.splits import stretches


def read(source):
    with source.open() as stream:
        return stream.read()


@given(st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"a", b"bcdefghij"]), min_size=2), st.integers(1, 12))
def test_each_line_comes_once_under_its_own_number(tmp_path_factory, pieces, most_bytes):
    path, text = tmp_path_factory.getbasetemp() / "lines", b"".join(pieces)
    path.write_bytes(text)
    parts = stretches(find_sources(path)[0], min(most_bytes, len(text) - 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_SEARCH_BYTES", 3)
        patch.setattr(module, "_COUNT_BYTES", 3)
        assert b"".join(map(read, parts)) == text
        found, ends = [], 0
        for part in parts:
            lines = read(part).splitlines()
            found += [(part.lines_before() + number, line) for number, line in enumerate(lines) if line]
            assert part.lines_before() == ends
            ends += part.line_ends()
    assert found == [(number, line) for number, line in enumerate(text.splitlines()) if line]


def test_a_byte_order_mark_counts_only_at_the_start_of_the_file(tmp_path):
    (tmp_path / "a.svm").write_text("\ufeff1 0:1\n\ufeff1 0:1\n")
    parts = stretches(find_sources(tmp_path)[0], 6)
    assert len(sf.read_libsvm(parts[0])) == 1
    with pytest.raises(sf.ParseError, match="line 2"):
        sf.read_libsvm(parts[1])


def test_a_compressed_file_stays_whole(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a\nb\n"))
    files = find_sources(tmp_path)
    assert stretches(files[0], 1) == files


def test_a_url_is_split(tmp_path):
    (tmp_path / "a").write_bytes(b"aaaa\nbbbb\ncc")
    parts = stretches(find_sources((tmp_path / "a").as_uri())[0], 4)
    assert list(map(read, parts)) == [b"aaaa", b"\nbbbb", b"\ncc"]


@pytest.mark.parametrize("later", [b"a\nb\n", b"a\nb\nc\ndd\n"])
def test_a_file_of_another_size_than_was_shared_out_is_refused(tmp_path, later):
    (tmp_path / "a").write_bytes(b"a\nb\nc\nd")
    parts = stretches(find_sources(tmp_path)[0], 4)
    (tmp_path / "a").write_bytes(later)
    with pytest.raises(sf.ParseError, match="but had 7"):
        read(parts[-1])
