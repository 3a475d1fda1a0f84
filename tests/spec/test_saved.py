import copy
import hashlib
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import rows_of

import sparsefeed as sf

SAMPLE = Path(__file__).parent.parent / "stored" / "format-1-all-options.spec"
TABLE = {
    "tags": ["drama|noir", " a | ? ", None],
    "city": ["oslo", "são paulo", "oslo"],
    "visited": [[b"\xff", b"oslo"], [], [b"lima"]],
    "size": ["S", "XL", "M"],
    "prices": ["a=1.5;b=2", "", "c=3"],
    "seen": ["1 2 99", "-1", "3"],
    "age": [17, None, 64],
    "user": [7, None, -1],
    "clicked": ["no", "yes", "no"],
    "w": [1, 2, 0.5],
}


def full_spec():
    own = sf.Vocabulary(["M"], num_oov_buckets=0, default_value=-1, column="size", strip=False)
    return sf.Spec(
        {
            "tags": sf.Hashed(1000, ["|", ";"], strip=True, salt=(1, -2), missing=["?"]),
            "city": sf.Vocabulary(max_size=9, num_oov_buckets=2, strip=False),
            "visited": sf.Vocabulary(
                shared_with="city", max_length=5, keep="last", num_oov_buckets=1, strip=False
            ),
            'size "EU".\x1b': sf.Vocabulary(
                ["S", "M"], num_oov_buckets=0, default_value=0, column="size", strip=False
            ),
            "prices": sf.KeyValue(50, ";", "=", dtype="float64", keys="hash"),
            "seen": sf.Identity(10, default_value=0, delimiter=" "),
            "age": sf.Numeric(fill_missing=0, transform="log1p"),
            "band": sf.Bucketized([0.1, 18, float("inf")], "float32", column="age"),
            "both": sf.Crossed(["band", sf.Column("user", "int64", True), own], 2**40, hash_key=2**63),
        },
        label="clicked",
        weight="w",
        group="city",
        keep=["user"],
        label_values=["no", "yes"],
        csv=sf.Csv(separator=";", decimal=","),
    )


def saved(spec):
    spec.save(file := io.BytesIO())
    return file.getvalue()


def load(data):
    return sf.Spec.load(io.BytesIO(data))


def test_the_saved_sample_keeps_opening():
    spec = sf.Spec.load(SAMPLE)
    assert spec == full_spec().fit(TABLE)
    assert spec.features["visited"].tokens == ["oslo", "lima", "são paulo", b"\xff"]
    batch = spec.transform(TABLE)
    assert rows_of(batch["visited"]) == [[3, 0], [], [1]]
    assert rows_of(batch["both"]) == rows_of(
        sf.cross([[1, None, 2], [7, -1, -1], [-1, -1, 0]], 2**40, hash_key=2**63)
    )


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    "copied", [lambda s: load(saved(s)), lambda s: pickle.loads(pickle.dumps(s)), copy.deepcopy]
)
def test_a_copy_is_the_same_spec(copied, fitted):
    spec = full_spec().fit(TABLE) if fitted else full_spec()
    other = copied(spec)
    assert other == spec and saved(other) == saved(spec) and other.learnable == ["city"]
    assert other.fit(TABLE).transform(TABLE).to_arrow() == spec.fit(TABLE).transform(TABLE).to_arrow()


def test_toml_round_trip(tmp_path):
    full_spec().save(tmp_path / "clicks.toml")
    assert (tmp_path / "clicks.toml").read_text() == full_spec().to_toml()
    assert "\x1b" not in full_spec().to_toml()
    assert sf.Spec.load(tmp_path / "clicks.toml") == full_spec()


def test_an_empty_vocabulary_is_saved():
    spec = sf.Spec({"a": sf.Vocabulary(min_count=9)}).fit({"a": ["x"]})
    assert rows_of(load(saved(spec)).transform({"a": ["x"]})["a"]) == [[0]]


def test_every_cut_and_every_changed_byte_is_refused():
    data = saved(sf.Spec({"a": sf.Vocabulary(["x", "yz"])}))
    for size in range(1, len(data)):
        with pytest.raises(sf.ParseError, match="cut off"):
            load(data[:size])
    for at in range(len(data)):
        with pytest.raises(sf.ParseError):
            load(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    for damaged in data + b"\n", data.replace(b"\n", b"\r\n"), data.replace(b"xyz", b"xyy"):
        with pytest.raises(sf.ParseError, match="damaged"):
            load(damaged)


@pytest.mark.parametrize(
    "change", [(b"size = 2", b"size = 9"), (b"bytes = 3", b"bytes = 2"), (b"\0xyz", b"\7xyz")]
)
def test_parts_that_do_not_fit_are_refused(change):
    body = saved(sf.Spec({"a": sf.Vocabulary(["x", "yz"])}))[:-32]
    body = body.replace(*change)
    with pytest.raises(sf.ParseError, match="do not fit"):
        load(body + hashlib.sha256(body).digest())


def test_a_newer_file_says_to_upgrade(tmp_path):
    (path := tmp_path / "new.spec").write_bytes(b"sparsefeed spec 2\nanything")
    with pytest.raises(sf.ParseError, match=r"new\.spec: .*format 2.*upgrade"):
        sf.Spec.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    (path := tmp_path / "clicks.toml").write_text("old")
    with pytest.raises(ValueError, match="not UTF-8"):
        full_spec().fit(TABLE).save(path)
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 1


HASHED = '[features.a]\nkind = "hashed"\nnum_buckets = 9\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HASHED + 'delimeter = "|"', "unknown key features.a.delimeter; did you mean 'delimiter'?"),
        ('lable = "y"\n' + HASHED, "unknown key lable; did you mean 'label'?"),
        (HASHED + 'label = "y"', "features.a.label; move it above the first [table]"),
        (HASHED.replace("features", "feature"), "did you mean 'features'?"),
        (
            HASHED.replace("hashed", "Hash"),
            "features.a.kind: there is no kind 'Hash'; did you mean 'hashed'?",
        ),
        (HASHED.replace("kind", "Kind"), "features.a has no 'kind'; is 'Kind' meant"),
        (HASHED.replace(".a", ".a.b"), "a name that has a dot in quotes"),
        ('[features.a]\nkind = "hashed"', "features.a needs the key 'num_buckets'"),
        (HASHED.replace("9", '"9"'), "features.a: num_buckets must be an integer, got '9'"),
        (HASHED + 'strip = "false"', "features.a: strip must be true or false"),
        (HASHED + 'missing = "?"', "features.a: missing must be a list"),
        (HASHED + "strip = True", "line 4: 'strip = True': this is not TOML"),
        (HASHED + '[csv]\nseperator = ";"', "csv.seperator; did you mean 'separator'?"),
        (
            HASHED + '[features.b]\nkind = "crossed"\nnum_buckets = 9\ninputs = ["a", "A"]',
            "did you mean 'a'?",
        ),
        (
            HASHED + '[features.b]\nkind = "crossed"\nnum_buckets = 9\ninputs = ["a", { nam = "x" }]',
            "features.b.inputs[1].nam; did you mean 'name'?",
        ),
        ("label = 3\n" + HASHED, "label must be a string"),
        ("", "a spec needs features"),
    ],
)
def test_toml_errors_name_the_key(text, message, tmp_path):
    (path := tmp_path / "s.toml").write_text(text)
    with pytest.raises(sf.ParseError) as caught:
        sf.Spec.load(path)
    assert message in str(caught.value) and caught.value.source == str(path)


def test_toml_of_numpy_options():
    numeric = sf.Numeric(fill_missing=np.float32(0.1))
    spec = sf.Spec(
        {"n": numeric, "b": sf.Bucketized(np.array([0.1, 2], np.float32)), "h": sf.Hashed(np.int8(9))}
    )
    assert sf.Spec.load(io.BytesIO(spec.to_toml().encode())) == spec


def test_toml_as_windows_saves_it():
    assert load(HASHED.replace("\n", "\r\n").encode("utf-8-sig")) == load(HASHED.encode())
    assert load(HASHED.replace("\n", "\r").encode()) == load(HASHED.encode())
    with pytest.raises(sf.ParseError, match="no-break space"):
        load(HASHED.replace("= 9", "=\xa09").encode())
    with pytest.raises(sf.ParseError, match="UTF-8"):
        load(HASHED.encode("utf-16"))
