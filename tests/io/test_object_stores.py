# ruff: noqa: F811
import gzip
import io
import traceback
import zipfile

import pytest
from object_store import s3  # noqa: F401

import sparsefeed as sf
from sparsefeed.io.output import open_output
from sparsefeed.io.sources import find_sources
from sparsefeed.io.splits import find_splits, shared


def labels(source):
    return sf.read_libsvm(source).labels.tolist()


@pytest.mark.parametrize("pattern", ["d", "d/", "d/*", "d/*.svm", "**/*.svm"])
def test_each_call_sees_the_store_as_it_is(s3, pattern):
    s3.put("d/a.svm", b"1 0:1\n")
    assert labels(s3.url + pattern) == [1]
    s3.put("d/a.svm", b"2 0:1\n3 0:1\n")
    new = s3.put("d/b.svm", b"4 0:1\n")
    assert labels(new) == [4]
    assert labels(s3.url + pattern) == [2, 3, 4]


@pytest.mark.parametrize("marker", ["{}/", "{}_$folder$", "{}"])
@pytest.mark.parametrize("pattern", ["d", "d/", "d/*", "d/**", "d*"])
def test_folder_markers_are_no_files(s3, marker, pattern):
    for folder in "d", "d/day=1":
        s3.put(marker.format(folder), b"")
    files = [s3.put("d/day=1/a.svm", b"1 0:1\n"), s3.put("d/day=1/empty.svm", b"")]
    assert [file.name for file in find_sources(s3.url + pattern)] == files


@pytest.mark.parametrize("pattern", ["d", "d/", "d/*", "d/**"])
def test_a_folder_of_markers_alone_is_an_error(s3, pattern):
    for key in "d/", "d/a/", "d/b_$folder$":
        s3.put(key, b"")
    with pytest.raises(FileNotFoundError):
        find_sources(s3.url + pattern)


def test_an_empty_object_is_an_empty_file(s3):
    assert labels(s3.put("a.svm", b"")) == []


def test_a_gzipped_object_that_states_its_encoding(s3):
    assert labels(s3.put("a.svm.gz", gzip.compress(b"1 0:1\n"), ContentEncoding="gzip")) == [1]


def test_a_passing_failure_is_tried_again(s3):
    url = s3.put("a.svm", b"1 0:1\n")
    s3.fail("GET")
    assert labels(url) == [1]
    assert not s3.failures


def test_a_refusal_names_the_object(s3):
    url = s3.put("a.svm", b"1 0:1\n")
    s3.fail("GET", status="403 Forbidden", code="AccessDenied")
    with pytest.raises(PermissionError) as caught:
        labels(url)
    assert caught.value.filename == url


def test_a_signed_url(s3):
    s3.put("a.svm", b"1 0:1\n")
    url = s3.client.generate_presigned_url("get_object", {"Bucket": "bucket", "Key": "a.svm"})
    assert labels(url) == [1]
    s3.fail("GET", status="403 Forbidden", code="AccessDenied")
    with pytest.raises(PermissionError) as caught:
        labels(url)
    assert "Signature" not in "".join(traceback.format_exception(caught.value))


def test_an_object_that_grew_after_it_was_shared_out(s3):
    splits = shared(find_splits(s3.put("a.svm", b"1 0:1\n2 0:1")))
    s3.put("a.svm", b"1 0:1\n2 0:1.5\n")
    with pytest.raises(sf.ParseError, match="but had 11"):
        list(sf.scan_libsvm(splits, 1, shard=(1, 2)))


@pytest.mark.parametrize("size", [10, 51 << 20])
@pytest.mark.parametrize("failure", ["own", "upload", "none"])
def test_an_object_appears_whole_or_not_at_all(s3, size, failure):
    url = s3.put("a[1].svm", b"old")

    def write():
        with open_output(url) as output:
            output.write(bytes(size))
            output.write(b"new")
            if failure == "own":
                raise KeyboardInterrupt
            if failure == "upload":
                s3.fail("PUT", status="403 Forbidden", code="AccessDenied")

    if failure == "none":
        write()
    else:
        with pytest.raises((KeyboardInterrupt, PermissionError)):
            write()
    sizes = {key: len(content) for key, content in s3.contents().items()}
    assert sizes == {"a[1].svm": size + 3 if failure == "none" else 3}
    assert not s3.client.list_multipart_uploads(Bucket="bucket").get("Uploads")


@pytest.mark.parametrize("chain", ["simplecache::", "filecache::", "zip://a.svm::"])
def test_shards_through_a_cache_or_archive(s3, chain):
    content = b"".join(b"%d 0:1\n" % n for n in range(99))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.svm", content)
    url = chain + s3.put("a", file.getvalue() if "zip" in chain else content)
    batches = [batch for number in range(3) for batch in sf.scan_libsvm(url, 1, shard=(number, 3))]
    assert [label for batch in batches for label in batch.labels] == labels(url) == list(range(99))
