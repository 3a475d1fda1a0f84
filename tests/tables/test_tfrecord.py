"""Reading TFRecord. The records are spelled by hand here; `tests/frameworks` has TensorFlow's own."""

import gzip
import io
import json
import pickle
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from tf_example_fuzzing import field, framed, header, varint
from typer.testing import CliRunner

import sparsefeed as sf
from sparsefeed.cli import app
from sparsefeed.tables import tfrecord_columns, tfrecord_frames
from sparsefeed.tables.any_table import table_splits

SPEC = sf.Spec({"n": sf.Identity(10**6), "city": sf.Hashed(1000)}, label="y")


@pytest.fixture(autouse=True)
def _small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tfrecord_frames, "_BLOCK_BYTES", tfrecord_frames.HEAD_BYTES)


def feature(cell):
    items = cell if isinstance(cell, list) else [cell]
    if items and isinstance(items[0], bytes):
        return field(1, b"".join(field(1, item) for item in items))
    if items and isinstance(items[0], float):
        return field(2, field(1, struct.pack(f"<{len(items)}f", *items)))
    return field(3, field(1, b"".join(map(varint, items))))


def entries(cells):
    return b"".join(field(1, field(1, name.encode()) + field(2, value)) for name, value in cells.items())


def example(**cells):
    return field(1, entries({name: feature(cell) for name, cell in cells.items()}))


def clicks(count, first=0):
    return [example(n=n, city=b"c%d" % (n % 7), y=n % 2) for n in range(first, first + count)]


def put(name, data):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(data)
    return name


def numbers(batches):
    return [n for batch in batches for n in batch["n"].indices.tolist()]


def sharded(spec, source, count, **options):
    return [batch for i in range(count) for batch in spec.scan(source, 999, shard=(i, count), **options)]


def failure(call, *arguments, **options):
    with pytest.raises(sf.ParseError) as caught:
        call(*arguments, **options)
    return caught.value


FILLER = framed(example(n=0, y=0, city=b"x", unread=bytes(1000))) * 300  # more than a head
DATA = framed(*clicks(300))
WRAPPED = {
    "plain": DATA,
    "gzip": gzip.compress(DATA),
    "zlib": zlib.compress(DATA),
    "1": zlib.compress(DATA, 1),
}


@pytest.mark.parametrize("wrapping", WRAPPED)
@pytest.mark.parametrize("name", ["a.tfrecord", "a.TFRecords-00003-of-00100", "part-0", "a.bin", "a.csv"])
def test_any_name_and_unnamed_compression(name, wrapping):
    data = WRAPPED[wrapping]
    for source in put(name, data), io.BytesIO(data):
        assert numbers([SPEC.transform(source)]) == list(range(300))
    assert sorted(numbers(sharded(SPEC, name, 3))) == list(range(300))


@pytest.mark.parametrize(("name", "wrapping"), [("a.gz", "gzip"), ("a.tfrecord.zlib", "zlib")])
def test_named_compression(name, wrapping):
    assert len(sf.read_tfrecord(put(name, WRAPPED[wrapping]))) == len(SPEC.transform(name)) == 300


@pytest.mark.parametrize("length", [0x8B1F, 0x9C78, 0x227B, 0x3031])
def test_a_first_length_that_looks_like_another_format(length):
    sizes = range(length - 80, length)
    record = next(one for size in sizes if len(one := example(n=1, city=bytes(size))) == length)
    assert len(SPEC.transform(put("part-0", framed(record)))) == 1


def test_empty_files_and_records():
    files = [put("a.tfrecord", b""), put("b.tfrecord", gzip.compress(b"")), put("c", gzip.compress(b""))]
    assert len(SPEC.transform(files)) == len(sf.read_tfrecord(files)) == 0
    assert sorted(numbers(sharded(SPEC, [*files, put("d", DATA)], 2))) == list(range(300))
    assert len(sf.read_tfrecord(put("e", framed(b"", b"")))) == 2


def test_the_table_has_lists_of_three_types():
    kindless = field(1, entries({"none": b"", "i": b""}))
    records = [kindless, example(s=[b"", b"\xff"], i=[-1, 2**63 - 1], f=0.5), example(i=[])]
    for table in sf.read_tfrecord(put("a", framed(*records))), sf.decode_tf_examples(records):
        assert table.column_names == ["f", "i", "none", "s"]
        assert [one.value_type for one in table.schema.types] == ["float32", "int64", "null", "binary"]
        assert table["i"].to_pylist() == [None, [-1, 2**63 - 1], []]
        assert table["s"].to_pylist() == [None, [b"", b"\xff"], None]


def test_examples_in_any_column():
    records = [example(a=1), None, example(a=[1] * 5000)]
    for column in records, np.array(records, object), pa.chunked_array([records[:1], records[1:]]):
        table = sf.decode_tf_examples(column, ["a", "b"])
        assert table.to_pydict() == {"a": [[1], None, [1] * 5000], "b": [None] * 3}
    assert sf.decode_tf_examples([], ["a"]).shape == (0, 1)
    assert failure(sf.decode_tf_examples, [example(a=1)] * 200_000 + [example(a=0.5)]).row == 200_000
    with pytest.raises(TypeError, match="must be a list"):
        sf.decode_tf_examples(records, "a")


def test_a_feature_that_comes_late_and_one_that_never_does():
    name = put("a", FILLER * 2 + framed(example(n=1, y=1, late=b"x")))
    assert sf.read_tfrecord(name)["late"].to_pylist() == [None] * 600 + [[b"x"]]
    spec = sf.Spec({"late": sf.Hashed(9)}, keep=["n"])
    assert sum(batch["late"].nnz for batch in sharded(spec, name, 4)) == 1
    assert spec.transform(name).kept["n"].to_pylist() == [[0]] * 600 + [[1]]
    spec = sf.Spec({"citty": sf.Hashed(9)})
    for error in failure(spec.transform, name), failure(sharded, spec, name, 2):
        assert "did you mean 'city'" in str(error)


def test_labels_are_in_the_first_records_or_in_none():
    spec = sf.Spec({"n": sf.Identity(9)}, label="clicked")
    assert spec.transform(put("a", FILLER)).labels is None
    name = put("b", FILLER + framed(example(n=1, clicked=1)))
    for error in failure(spec.transform, name, on_error="skip"), failure(sharded, spec, name, 3):
        assert (error.source, error.row, error.column) == ("b", 300, "clicked")
    assert "letter case" in str(failure(spec.transform, put("c", framed(example(n=1, Clicked=1)))))


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


BAD_RECORDS = {
    "fails its checksum": flipped(framed(*clicks(1)), 20),
    "not a tf.train.Example": framed(b"city,n\n"),
    "not a tf.train.Feature": framed(field(1, entries({"n": field(3, field(1, b"\x80"))}))),
    "a float_list here, but an int64_list": framed(example(n=0.5, y=1)),
    "label is missing": framed(example(n=1)),
}


@pytest.mark.parametrize("reason", BAD_RECORDS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_bad_record_is_named_or_skipped(reason, pack):
    files = [put("a", DATA), put("day=1/b", pack(FILLER + BAD_RECORDS[reason] + DATA))]
    errors = [failure(SPEC.transform, files), failure(sharded, SPEC, files, 5)]
    with_day = sf.Spec(dict(SPEC.features) | {"day": sf.Hashed(9)}, label="y")
    errors.append(failure(with_day.transform, "*/b"))
    for batches in [SPEC.transform(files, on_error="skip")], sharded(SPEC, files, 5, on_error="skip"):
        assert sorted(numbers(batches)) == sorted([*range(300)] * 2 + [0] * 300)
        (skipped,) = (error for batch in batches for error in batch.skipped.errors)
        errors.append(skipped)
    for error in errors:
        assert (error.source, error.line, error.row) == ("day=1/b", None, 300) and reason in str(error)


def test_a_bad_record_sets_no_type():
    name = put("a.tfrecord", flipped(framed(example(n=b"text", y=1)), 20) + DATA)
    assert numbers([SPEC.transform(name, on_error="skip")]) == list(range(300))


def test_which_type_is_the_wrong_one_does_not_depend_on_the_shards():
    name = put("a", FILLER + framed(example(late=1)) + FILLER * 2 + framed(example(late=b"x")) * 3)
    spec = sf.Spec({"late": sf.Hashed(9)})
    for count in 1, 2, 5:
        batches = sharded(spec, name, count, on_error="skip")
        assert [error.row for batch in batches for error in batch.skipped.errors] == [901, 902, 903]


def test_a_type_that_changes_between_files():
    for before in b"", FILLER:
        files = [put("a", before + framed(example(x=1))), put("b", framed(example(n=1), example(x=0.5)))]
        error = failure(sf.read_tfrecord, files)
        assert (error.source, error.row, error.column) == ("b", 1, "x")


BROKEN_FRAMES = {
    "length fails its checksum": flipped(DATA, 0),
    "limit of 256 MiB": header(2**63) + DATA,
    "cut off in": DATA[:5],
    "cut off in this": DATA[:30],
    "cut off in this record": header(200 << 20),
}


@pytest.mark.parametrize("reason", BROKEN_FRAMES)
def test_a_broken_frame_is_always_an_error(reason):
    name = put("a", FILLER + BROKEN_FRAMES[reason])
    errors = [failure(sf.read_tfrecord, name), failure(SPEC.transform, name, on_error="skip")]
    errors += [failure(sharded, SPEC, name, count, on_error="skip") for count in (2, 7, 40)]
    for error in errors:
        assert (error.source, error.row) == ("a", 300) and reason in str(error)


@pytest.mark.parametrize(("name", "wbits"), [("a.tfrecord", 31), ("a.gz", 31), ("a", 15)])
def test_compressed_data_that_is_cut_off(name, wbits):
    compressor = zlib.compressobj(wbits=wbits)
    data = compressor.compress(FILLER + DATA[:20]) + compressor.flush(zlib.Z_SYNC_FLUSH)
    error = failure(SPEC.transform, put(name, data), on_error="skip")
    assert (error.source, error.row) == (name, 300) and "cut off" in str(error)


def test_a_sequence_example_gives_its_context_and_never_drops_its_lists():
    steps = field(2, entries({"steps": field(1, feature(1)) + field(1, feature(2))}))
    records = [example(n=1), example(n=2) + steps]
    name = put("a", framed(*records))
    assert sf.read_tfrecord(name, ["n"]).to_pydict() == {"n": [[1], [2]]}
    errors = [failure(sf.read_tfrecord, name), failure(sf.decode_tf_examples, records, ["steps"])]
    errors.append(failure(sf.Spec({"steps": sf.Hashed(9)}).transform, name, on_error="skip"))
    for error in errors:
        assert (error.row, error.column) == (1, "steps") and "SequenceExample" in str(error)


def test_too_many_features_to_read_all(monkeypatch):
    monkeypatch.setattr(tfrecord_columns, "MAX_FEATURES", 2)
    assert "name those" in str(failure(sf.read_tfrecord, put("a", DATA)))
    assert len(sf.read_tfrecord("a", ["n", "y", "city"])) == 300


def test_splits_give_each_record_once(monkeypatch):
    monkeypatch.setattr(tfrecord_frames, "_TRIAL_BYTES", 512)
    monkeypatch.setattr(tfrecord_columns, "_MAX_CELLS", 30)
    rng = random.Random(0)
    values = [b"", bytes(1500), framed(b"a", b"b"), header(7), framed(*clicks(3)), b"x" * 100]
    name = put("a", framed(*(example(n=n, y=0, city=rng.choice(values)) for n in range(60))))
    for count in 2, 3, 17, 150:
        splits = pickle.loads(pickle.dumps(table_splits(name, count)))
        assert len(splits) == count
        assert numbers([SPEC.transform(splits)]) == numbers(sharded(SPEC, name, count)) == list(range(60))


def test_a_cut_in_a_long_nested_file_is_an_error(monkeypatch):
    monkeypatch.setattr(tfrecord_frames, "_TRIAL_BYTES", 512)
    name = put("a", framed(example(n=1, y=0, city=DATA)))
    assert len(SPEC.transform(name)) == 1
    assert "holds TFRecord data itself" in str(failure(sharded, SPEC, name, 2))


def test_a_record_that_is_larger_than_a_block(monkeypatch):
    monkeypatch.setattr(tfrecord_frames, "_BLOCK_BYTES", 100)
    name = put("a", framed(*clicks(2), example(n=2, y=0, city=bytes(999)), *clicks(2, 3)))
    assert numbers([SPEC.transform(name)]) == list(range(5))


def test_no_cell_depends_on_whether_its_neighbours_are_lists():
    features = {
        "s": sf.Hashed(99, delimiter="|"),
        "padded": sf.Hashed(99, column="s", keep_padding=True, if_empty=["none"]),
        "words": sf.Vocabulary(["a|b"], column="s"),
        "pairs": sf.KeyValue(9),
        "i": sf.Identity(9),
        "f": sf.Numeric(),
        "band": sf.Bucketized([1], column="f"),
        "steps": sf.Sequence(sf.Hashed(99), 3, delimiter="|", column="s"),
        "both": sf.Crossed(["s", "i"], 99),
    }
    spec = sf.Spec(features, group="i", label="i", keep=["s"])
    records = [example(s=b"a|b", pairs=b"1:2,3:4", i=3, f=1.5), example(i=4)]
    other = field(1, entries({"s": feature([b"", b"c"]), "pairs": field(1, b""), "f": field(2, b"")}))
    alone = spec.transform(put("a", framed(*records))).to_arrow()
    beside = spec.transform(put("b", framed(*records, other + example(i=5)))).to_arrow()
    assert repr(alone.to_pylist()) == repr(beside.to_pylist()[:2])


def test_a_draft_takes_an_empty_list_for_a_missing_label():
    name = put("a", framed(example(y=1, x=0.5), example(y=[], x=1.5)))
    result = CliRunner().invoke(app, ["init", name, "--label", "y"])
    assert result.exit_code == 0 and "the label is missing" in result.output


def test_the_commands():
    rows = [example(y=n % 2, city=b"c%d" % (n % 3), price=n / 4, age=n or [], tags=[n, 1]) for n in range(50)]
    rows = [row + example(picture=[0.5, 1.0]) for row in rows]
    name = put("train.tfrecord-00000-of-00001", gzip.compress(framed(*rows)))

    def run(*arguments):
        result = CliRunner().invoke(app, arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    Path("a.toml").write_text(run("init", name, "--label", "y"))
    run("fit", "a.toml", name, "-o", "a.spec")
    kinds = {name: type(one).__name__ for name, one in sf.Spec.load("a.spec").features.items()}
    assert kinds.pop("picture") == "Numeric"
    assert kinds == {"age": "Numeric", "city": "Vocabulary", "price": "Numeric", "tags": "Vocabulary"}
    assert json.loads(run("inspect", name, "--spec", "a.spec", "--json"))["rows"] == 50
    run("transform", "a.spec", name, "-o", "out.tfrecord-00000-of-00001")
    prices = sf.Spec.load("a.spec").transform(name)["price"].tolist()
    assert sf.read_tfrecord("out.*")["price"].to_pylist() == [[price] for price in prices]
    assert "TFRecord" in str(failure(sf.read_libsvm, put("b", DATA)))


@pytest.mark.parametrize("options", [{"if_empty": "1"}, {"keep_padding": True}])
def test_a_lone_marker_is_read_alike_whatever_its_neighbours(options, tmp_path):
    kinds = [sf.Hashed(9, **options), sf.Vocabulary(["1"], **options), sf.Identity(9, 0, **options)]
    for kind in *kinds, sf.Crossed([sf.Column("x", **options), sf.Column("y")], 9):
        spec = sf.Spec({"x": kind.replace({"missing": ["?"]})})
        rows = [{"x": ["?"], "y": ["a"]}, {"x": ["1", "2"], "y": ["b"]}]
        for some in rows[:1], rows:
            sf.write_tfrecord(tmp_path / "a.tfrecord", some)
            assert spec.transform(tmp_path / "a.tfrecord").to_arrow() == spec.transform(some).to_arrow()
