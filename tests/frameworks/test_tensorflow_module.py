"""`to_module` against `transform` and `dataset`, and its SavedModel in a process without sparsefeed."""

import dataclasses
import json
import math
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import sparsefeed as sf
from sparsefeed.spec.training.finite import check_finite
from sparsefeed.tensorflow import dataset, to_id_tensor, to_module, to_sparse_tensor
from sparsefeed.tensorflow.graph.support import HANDLED

ROWS = 40
WORDS = [
    "a",
    "b",
    "c",
    "são",
    " a",
    "b\t",
    "",
    " ",
    "?",
    " ? ",
    "7",
    "007",
    "-1",
    "nan",
    "a:b",
    "x\0",
    b"\xff",
]
IDS = [
    "0",
    "3",
    "7",
    "007",
    "+2",
    " 4 ",
    "7.0",
    "1e1",
    "30e-1",
    "-1",
    "-1.0",
    "1",
    "",
    "NaN",
    "TRUE",
    "false",
]
IDS += ["?", "2.5", "0x3", "99", str(2**63 - 1), str(2**63), str(-(2**63)), "9007199254740993.0", "inf"]
NUMBERS = [
    "0",
    "1",
    "-1",
    "-1.0",
    "0.7",
    " 2.5 ",
    ".5",
    "5.",
    "1e3",
    "16777217",
    "1700000001",
    "",
    " ",
    "nan",
]
NUMBERS += ["True", "?", "0x10", "-inf", "1e39", "1.00000005960464477539062500000001", "1,5"]
STORED = {
    pa.int64(): [0, 1, 3, 7, -1, 99, 2**24 + 1, 2**60 + 2**36 + 1],
    pa.int32(): [0, 1, 3, 7, -1, 99],
    pa.float32(): [0, 1, 3, 7, -1, 0.7, 2.5, math.nan, 2**24, math.inf],
    pa.float64(): [0, 1, 3, 7, -1, 0.7, 2.5, math.nan, 2**24 + 1, 1e39],
    pa.bool_(): [True, False],
}
TEXT_TYPES = [pa.binary(), pa.binary(), pa.binary(), pa.int64()]
ANY_TYPES = [*[pa.binary()] * 4, *STORED]
MARKERS = [(), (), ("?",), ("-1", "?"), ("1", " a"), ("true", "7", "2.5"), ("0.7", "inf", "nan")]
DELIMITERS = [None, None, "|", "::", ["|", ";"], [", ", ","], "", "-"]
FORMATS = [
    "%y%m%d%H%M",
    "%Y%m%d%H%M",
    "%d/%b/%Y:%T %z",
    "%A, %d %B %y %I.%M %p",
    "%F %T.%f",
    "%m/%d/%Y %H%%%M",
]


@dataclasses.dataclass
class Case:
    """Random features, and a table with missing and bad cells for them."""

    rng: random.Random
    table: dict = dataclasses.field(default_factory=dict)

    def pick(self, *choices):
        return self.rng.choice(choices)

    def column(self, kind, texts, delimiter=None, lengths=(0, 1, 1, 2, 3, 5), lists=0.4):
        pool = STORED.get(kind) or [one if isinstance(one, bytes) else one.encode() for one in texts]
        usual = pool[: len(pool) // 2]

        def items():
            return self.rng.choices(self.pick(pool, usual), k=self.pick(*lengths))

        def cell():
            if kind != pa.binary() or delimiter is None:
                return self.pick(*pool)
            return self.pick(*[delimiter] if isinstance(delimiter, str) else delimiter).encode().join(items())

        name = f"c{len(self.table)}"
        if self.rng.random() < lists:
            cells = [[cell() for _ in items()] for _ in range(ROWS)]
            self.table[name] = pa.array(cells, pa.list_(kind))
        else:
            self.table[name] = pa.array([cell() for _ in range(ROWS)], kind)
        return name

    def cut(self):
        return {"max_length": self.pick(None, 1, 2), "keep": self.pick("first", "last")}

    def id_options(self, are_integers, alone):
        delimiter = self.pick(*DELIMITERS) if alone else None
        fillers = ["3", "-1", ["1", "7"]] if are_integers else ["none", "", ["a", "?"]]
        options = {"missing": self.pick(*MARKERS), "if_empty": self.pick(None, None, None, *fillers)}
        options["keep_padding"] = delimiter is None and self.pick(False, False, True)
        source = self.pick(*ANY_TYPES if are_integers else TEXT_TYPES), IDS if are_integers else WORDS
        if alone:
            options |= self.cut() | {"delimiter": delimiter, "column": self.column(*source, delimiter)}
        return options, source

    def hashed(self, alone=True):
        dtype = self.pick(None, "text", "int64")
        options, source = self.id_options(dtype == "int64", alone)
        options |= {"strip": self.pick(False, True), "salt": self.pick(None, (3, -5)), "dtype": dtype}
        return sf.Hashed(self.pick(50, 2**40), reserved=self.pick(0, 2), **options), source

    def vocabulary(self, alone=True):
        dtype = self.pick(None, "int64")
        options, source = self.id_options(dtype == "int64", alone)
        options |= self.pick(
            {},
            {"num_oov_buckets": 5, "oov": self.pick("first", "last")},
            {"num_oov_buckets": 0, "default_value": self.pick(None, -1, 1)},
            {"oov": "error"},
        )
        options |= {"strip": self.pick(None, True), "reserved": self.pick(None, 2), "dtype": dtype}
        return sf.Vocabulary(["7", "a", "", "3", b"\xff", "-1", "são", "0", "x\0"], **options), source

    def identity(self, alone=True):
        options, source = self.id_options(True, alone)
        return sf.Identity(11, self.pick(None, 5), **options), source

    def numeric(self, alone=True):
        length = self.pick(None, None, 1, 2) if alone else None
        delimiter = self.pick(None, "|", [" ", ";"]) if length else None
        normalize, fill = self.pick(None, "standard", "minmax"), self.pick(None, 0.1, -3, "mean")
        feature = sf.Numeric(fill, self.pick(None, "log1p"), normalize, length, delimiter)
        statistics = {"mean": 1.1, "deviation": self.pick(0, 2.3), "minimum": -0.4, "maximum": 7.7}
        given = {name: statistics[name] for name in feature.learns}
        given = {name: [x, 2 * x][:length] for name, x in given.items()} if length else given
        source = self.pick(*ANY_TYPES), NUMBERS
        lengths = 0, length or 1, length or 1, length or 1, 3
        is_spelled = source[0] in TEXT_TYPES
        lists = 0.4 if is_spelled or not length else 1
        column = self.column(*source, delimiter, lengths, lists) if alone else None
        return feature.replace(given | {"missing": self.pick(*MARKERS), "column": column}), source

    def bucketized(self, alone=True):
        source = self.pick(*ANY_TYPES), NUMBERS
        options = {"fill_missing": self.pick(None, 2, math.inf), "missing": self.pick(*MARKERS)}
        if alone:
            options |= {"length": self.pick(1, 3), "column": self.column(*source)}
        boundaries = [-1, 0, 0.7, 2.5, 2**24 + 1, 1700000001.5]
        return sf.Bucketized(boundaries, self.pick(None, "float32", "float64"), **options), source

    def moment(self):
        start = self.pick(
            *(datetime(year, 3, 25, tzinfo=UTC) for year in (1001, 1916, 2024, 2024, 2511, 9998))
        )
        return start + timedelta(seconds=self.rng.randrange(self.pick(10, 400) * 86400))

    def spoiled(self, text):
        at = self.rng.randrange(len(text))
        return self.pick(text, text, text, text[:at] + self.pick("", *"0369:-T ") + text[at + 1 :], text[:at])

    def time(self, alone=True):
        way = self.pick({}, {}, {"unit": self.pick("s", "ms", "ns")}, *[{"format": self.pick(*FORMATS)}] * 2)
        moments = [self.moment() for _ in range(ROWS)]
        kind = pa.binary()
        if "unit" in way:
            scale = {"s": 1, "ms": 10**3, "ns": 10**9}[way["unit"]]
            moments = [one.replace(minute=0, second=0) for one in moments]
            counts = [int(one.timestamp()) * scale - self.pick(0, 1) for one in moments]
            texts = [str(count) for count in counts if abs(count) < 2**62] + ["-0.5", "1e30", "nan"]
            kind = self.pick(kind, pa.int64(), pa.float64())
        elif "format" in way:
            texts = [
                one.strftime(way["format"]).replace("+0000", self.pick("Z", "-03:30")) for one in moments
            ]
            texts = [self.spoiled(self.pick(text, text.replace("/0", "/"))) for text in texts]
        else:
            forms = "%F", "%F %H", "%FT%H:%M", "%FT%T", "%Ft%T.%f", "%Y%m%dT%H%M%S,5", "%FT%H:%M:60"
            zones = "", "Z", " UTC", "+02:00", "-0330", " +01"
            texts = [self.spoiled(one.strftime(self.pick(*forms)) + self.pick(*zones)) for one in moments]
        source = kind, [*texts, "", " ", "?", "-1", "1970-01-01T00:00:00Z", "0"]
        options = {
            "time_zone": self.pick("UTC", "Europe/Oslo", "-09:30"),
            "missing": self.pick((), ("?", "-1", "1970-01-01")),
            "column": self.column(*source, lengths=(0, 1, 1, 1, 2)) if alone else None,
        }
        return sf.Time(self.pick("minute", "hour", "weekday", "day", "month"), **way, **options), source

    def key_value(self):
        between, within = self.pick((",", ":"), ("; ", "=>"), (" ", "é"))
        keys = self.rng.choices(["1", "2", "3", "+2", "0", "9", "2.0", "", "a", f"a{within}b"], k=10)
        values = self.rng.choices(["0.1", "1e3", "-1", "7", "", "?", "nan", "true", "1e39"], k=10)
        pairs = [f"{key}{within}{value}" for key, value in zip(keys, values, strict=True)]
        pairs += [f"3\t{within}\t0.3", "", "?", "-1.0"]
        usual = [f"{self.pick(1, 2, 3)}{within}{self.rng.random()}" for _ in pairs]
        options = self.pick({"keys": "hash"}, {"index_base": 1}, {}) | self.cut()
        options |= {
            "missing": self.pick(*MARKERS),
            "column": self.column(pa.binary(), usual + pairs, between),
        }
        return sf.KeyValue(9, between, within, self.pick("float32", "float64"), **options), None

    def sequence(self):
        each = self.pick(
            self.hashed, self.vocabulary, self.identity, self.numeric, self.bucketized, self.time
        )
        of, source = each(alone=False)
        delimiter = self.pick(None, "^", ["^^", "||"], ["^", "[", "]"])
        column = self.column(*source, delimiter, lists=0.5 if source[0] in TEXT_TYPES else 1)
        options = {"keep": self.pick("first", "last"), "missing": self.pick((), ("?",))}
        return sf.Sequence(of, self.pick(1, 3), delimiter=delimiter, column=column, **options), None

    def raw(self):
        dtype = self.pick(None, "int64")
        options, source = self.id_options(dtype == "int64", alone=False)
        del options["missing"]
        return sf.Column(self.column(*source), dtype, **self.pick(options, {"keep_missing": True})), None

    def crossed(self):
        kinds = self.hashed, self.vocabulary, self.identity, self.bucketized, self.raw, self.raw
        inputs = [self.pick(*kinds)()[0] for _ in range(2)]
        if self.pick(False, False, True):
            inputs[0] = sf.Crossed([inputs[0], self.raw()[0]], 7, max_length=1)
        options = {"hash_key": self.pick(None, 7, 2**64 - 3), "max_row_entries": self.pick(4, 1000)}
        if any(isinstance(one, sf.Column) for one in inputs):
            options["missing"] = self.pick(*MARKERS)
        return sf.Crossed(inputs, self.pick(100, 2**40), **options, **self.cut()), None


def tensors_of(table):
    def flat(array):
        values = array.to_numpy(zero_copy_only=False)
        return tf.constant(values, tf.string if values.dtype == object else None)

    def tensor(array):
        if not pa.types.is_list(array.type):
            return flat(array)
        return tf.RaggedTensor.from_row_lengths(
            flat(array.flatten()), np.diff(array.offsets).astype(np.int64)
        )

    return {name: tensor(table[name].combine_chunks()) for name in table.column_names}


def spec_of(tensor):
    if isinstance(tensor, tf.RaggedTensor):
        return tf.RaggedTensorSpec([None, None], tensor.dtype)
    return tf.TensorSpec([None], tensor.dtype)


def expected_of(batch, padded):
    expected = batch.to_padded()
    for name, x in batch.features.items():
        if isinstance(x, sf.Sparse) and not padded:
            expected[name] = to_id_tensor(x) if x.values is None else to_sparse_tensor(x)
            del expected[f"{name}_weights"]
    return expected


def assert_same(found, expected, context=""):
    assert found.keys() == expected.keys()
    for name, x in expected.items():
        parts = (tf.nest.flatten(one, expand_composites=True) for one in (found[name], x))
        for part, other in zip(*parts, strict=True):
            np.testing.assert_array_equal(part, np.asarray(other), f"{name} {context}", strict=True)


def is_refused(spec, row):
    try:
        check_finite(spec.transform(row))
    except (sf.ParseError, ValueError):
        return True
    return False


def check_case(kind, seed):
    case = Case(random.Random(f"{kind} {seed}"))
    spec = sf.Spec({"x": getattr(case, kind)()[0]})
    table = pa.table(case.table)
    padded = case.pick(False, True)
    module = to_module(spec, padded=padded, inputs={n: spec_of(x) for n, x in tensors_of(table).items()})
    bad = [row for row in range(ROWS) if is_refused(spec, table.take([row]))]
    good = table.filter([row not in bad for row in range(ROWS)])
    for rows in good, good.slice(0, 0):
        context = f"{spec.features} {rows.to_pydict()}"
        assert_same(module(tensors_of(rows)), expected_of(spec.transform(rows), padded), context)
    for row in bad:
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"column \W+c\d.*rows:\] \[0"):
            module(tensors_of(table.take([row])))
            pytest.fail(f"{spec.features} takes {table.take([row]).to_pydict()}")
    return len(good)


@pytest.mark.parametrize("kind", [kind.kind for kind in HANDLED if kind is not sf.Column])
def test_random_features_give_and_refuse_what_transform_does(kind):
    assert sum(check_case(kind, seed) for seed in range(8)) > ROWS


LOG = {
    "item": ["pen", "ink", "pen", "", "map"],
    "seen": ["ink^pen", "", "map^^cup^pen", "?", "pen"],
    "stars": [[5.0, 3.0], [], [1.0, math.nan, 2.0, 4.0], [], [2.0]],
    "tags": ["a|b", "", "c", "a|a|d", "b"],
    "price": [10.0, math.nan, 0.5, 300.0, 7.0],
    "count": [3, 0, -1, 12, 5],
    "at": [1711846800, 1711843199, 0, 1720000000, 1730000000],
    "terms": ["2:0.5,1:1,2:1", "", "0:3", "", "4:1"],
}
FEATURES = {
    "item": sf.Vocabulary(reserved=1, num_oov_buckets=2),
    "seen": sf.Sequence(sf.Vocabulary(shared_with="item"), 3, delimiter="^", missing=["?"]),
    "stars": sf.Sequence(sf.Numeric(normalize="minmax"), 3, aligned_with="seen"),
    "rare": sf.Vocabulary(min_count=9, column="item"),
    "tags": sf.Hashed(100, "|"),
    "price": sf.Numeric("mean", "log1p", "standard"),
    "band": sf.Bucketized(num_bins=3, column="price"),
    "count": sf.Numeric(0, missing=["-1"]),
    "hour": sf.Time("hour", unit="s", time_zone="Europe/Oslo", column="at"),
    "terms": sf.KeyValue(5),
    "cross": sf.Crossed(["item", "tags", "hour"], 1000),
}


@pytest.fixture(scope="module")
def spec():
    first_day = {name: cells[:2] for name, cells in LOG.items()}
    return sf.Spec(FEATURES).fit(first_day).extend({name: cells[4:] for name, cells in LOG.items()})


@pytest.fixture(scope="module")
def module(spec):
    return to_module(spec, inputs={"count": tf.int64})


def columns_of(**changed):
    types = {"stars": pa.list_(pa.float32()), "price": pa.float32()}
    return pa.table({name: pa.array(cells, types.get(name)) for name, cells in (LOG | changed).items()})


def examples_of(table, path):
    sf.write_tfrecord(path, table)
    return next(iter(tf.data.TFRecordDataset(str(path)).batch(100)))


def test_it_gives_what_the_dataset_gives(spec, module, tmp_path):
    batches = dataset(spec, columns_of(), 5)
    found = module(tensors_of(columns_of()))
    assert_same(found, next(iter(batches)))
    outputs = module.from_columns.get_concrete_function(module.input_spec).structured_outputs
    assert {n: x.shape for n, x in outputs.items()} == {n: x.shape for n, x in batches.element_spec.items()}

    path = tmp_path / "log.tfrecord"
    gaps = {"item": ["pen", None, "cup", "", "map"], "seen": ["a^pen", None, "map^^^?", "", "cup"]}
    examples = examples_of(columns_of(**gaps), path)
    assert_same(module.from_examples(examples), next(iter(dataset(spec, path, 5))))
    assert_same(module.serve(examples), next(iter(dataset(spec, path, 5, padded=True))))


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (
            {"seen": ["ink^pen", "", "map", "", "pen"]},
            r"stars.* another length than \W+seen\W+ rows:\] \[2\]",
        ),
        ({"terms": [b"", b"\xc3", b"", b"", b""]}, r"terms.* rows:\] \[1\]"),
        ({"terms": ["", "", "", "1:x", ""]}, r"terms.* rows:\] \[3\] \[cells:\] \[\"?1:x"),
    ],
)
def test_a_bad_cell_is_named(module, changed, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        module(tensors_of(columns_of(**changed)))


@pytest.mark.parametrize("count", [10, 1523, 2792])
def test_log1p_has_the_same_last_bit(count):
    """A constant column shows it, since it must give 0."""
    spec = sf.Spec({"x": sf.Numeric(transform="log1p", normalize="standard")}).fit({"x": [count]})
    assert not to_module(spec)({"x": tf.fill([50], float(count))})["x"].numpy().any()


@pytest.mark.parametrize("delimiter", [",", [",", "[", "]"]])
def test_a_sequence_in_text_is_the_same_in_an_example(delimiter, tmp_path):
    spec = sf.Spec({"x": sf.Sequence(sf.Hashed(99, if_empty="gap"), 3, delimiter=delimiter, missing=["?"])})
    table = {"x": ["", "[a, b]", "?", "[]", "a,,b"]}
    found = to_module(spec).from_examples(examples_of(table, tmp_path / "a.tfrecord"))
    assert_same(found, spec.transform(table).to_padded())


def test_an_example_that_lacks_a_feature_differs_from_one_that_lists_nothing(tmp_path):
    inputs = [sf.Column("a", keep_missing=True), sf.Column("b", "int64", keep_missing=True)]
    spec = sf.Spec({"x": sf.Crossed(inputs, 1000)})
    table = {"a": [["p"], None, [], ["p", ""]], "b": [None, [3], [3], [4]]}
    found = to_module(spec).from_examples(examples_of(table, tmp_path / "a.tfrecord"))
    assert_same(found, expected_of(spec.transform(tmp_path / "a.tfrecord"), padded=False))


def test_lists_may_be_dense_or_sparse_and_the_module_runs_in_a_pipeline():
    spec = sf.Spec({"x": sf.Identity(9)})
    module = to_module(spec)
    expected = expected_of(spec.transform({"x": [[4], [2, 8]]}), padded=False)
    assert_same(module({"x": tf.sparse.from_dense([[0, 4], [2, 8]])}), expected)
    batches = tf.data.Dataset.from_tensors({"x": [[4, -1], [2, 8]], "other": 1}).map(module)
    assert_same(next(iter(batches)), expected)


SERVER = """
import json, sys
sys.modules["sparsefeed"] = None
import tensorflow as tf

path, records = sys.argv[1:]
examples = next(iter(tf.data.TFRecordDataset(records).batch(100))).numpy()
loaded = tf.saved_model.load(path)
types = dict.fromkeys(["item", "seen", "tags", "terms"], tf.string)
types |= {"price": tf.float32, "count": tf.int64, "at": tf.int64}
parsers = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in types.items()}
parsers["stars"] = tf.io.RaggedFeature(tf.float32, row_splits_dtype=tf.int64)
results = loaded(tf.io.parse_example(examples, parsers)), loaded.from_examples(examples)
crosses = [found["cross"].values.numpy().tolist() for found in results]

with tf.compat.v1.Session(graph=tf.Graph()) as session:  # as TensorFlow Serving runs it
    signature = tf.compat.v1.saved_model.load(session, ["serve"], path).signature_def["serving_default"]
    outputs = {name: tensor.name for name, tensor in signature.outputs.items()}
    feed = signature.inputs["examples"].name
    served = {name: x.tolist() for name, x in session.run(outputs, {feed: examples[:2]}).items()}
    try:
        session.run(outputs["tags"], {feed: [examples[0].replace(b"2:0.5", b"2:0x5")]})
    except tf.errors.InvalidArgumentError as error:
        print(json.dumps([crosses, served, error.message]))
"""


def test_the_saved_model_runs_without_sparsefeed(spec, module, tmp_path):
    table = columns_of(price=[1, 2, 3, 4, 5]).take([0, 2, 4])
    sf.write_tfrecord(tmp_path / "log.tfrecord", table)
    tf.saved_model.save(module, tmp_path / "model")
    command = [sys.executable, "-c", SERVER, tmp_path / "model", tmp_path / "log.tfrecord"]
    crosses, served, message = json.loads(subprocess.check_output(command))
    assert crosses == 2 * [spec.transform(table)["cross"].indices.tolist()]
    assert served == {name: x.tolist() for name, x in spec.transform(table[:2]).to_padded().items()}
    assert "terms" in message and "2:0x5" in message


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (sf.Hashed(9, hash="spark"), 'hash="spark"'),
        (sf.Hashed(9, ["ab", "bc"]), "delimiter="),
        (sf.KeyValue(9, dtype="int64"), 'dtype="int64"'),
        (sf.Sequence(sf.Hashed(9, hash="spark"), 3), 'hash="spark"'),
        (sf.Crossed([sf.Column("a"), sf.Hashed(9, hash="spark", column="b")], 9), 'hash="spark"'),
        (type("Mine", (sf.Hashed,), {})(9), "nothing like a Mine"),
    ],
)
def test_what_the_ops_cannot_reproduce_is_refused_by_name(feature, message):
    with pytest.raises(ValueError, match=f"feature 'x': .*{message}"):
        to_module(sf.Spec({"x": feature}))


def test_a_new_option_is_refused_until_it_is_handled(monkeypatch):
    newer = dataclasses.make_dataclass("Newer", [("lower", bool, False)], bases=(sf.Hashed,), frozen=True)
    monkeypatch.setitem(HANDLED, newer, HANDLED[sf.Hashed])
    assert to_module(sf.Spec({"x": newer(9)})).input_spec == {"x": tf.TensorSpec([None], tf.string, "x")}
    with pytest.raises(ValueError, match=r"feature 'x': .*lower=True"):
        to_module(sf.Spec({"x": newer(9, lower=True)}))


def test_bad_arguments():
    spec = sf.Spec({"city": sf.Hashed(9), "age": sf.Numeric()})
    module = to_module(spec)
    city, age = tf.constant(["oslo"]), tf.constant([31.0])
    for error, message, call in [
        (ValueError, "not learned yet", lambda: to_module(sf.Spec({"city": sf.Vocabulary()}))),
        (ValueError, "'aeg', which no feature reads", lambda: to_module(spec, inputs={"aeg": tf.int64})),
        (TypeError, "must be a tf.DType", lambda: to_module(spec, inputs={"age": "int"})),
        (ValueError, "no column 'age'", lambda: module({"city": city})),
        (TypeError, "'city' must be a tensor", lambda: module({"city": ["oslo"], "age": age})),
        (TypeError, "'city' is float32", lambda: module({"city": age, "age": age})),
        (ValueError, r"'age' must be \[rows\]", lambda: module({"city": city, "age": age[0]})),
        (tf.errors.InvalidArgumentError, "numbers of rows", lambda: module({"city": city, "age": age[:0]})),
    ]:
        with pytest.raises(error, match=message):
            call()
