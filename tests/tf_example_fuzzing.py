"""Random `tf.train.Example`s, spelled in every legal way and then damaged, against `protobuf`."""

import io
import struct

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

import sparsefeed as sf

NAMES = [
    b"",
    b"a",
    b"b",
    b"age",
    b"12345678",
    b"123456789",
    "caf\u00e9".encode(),
    b"w" * 54,
    b"x" * 55,
    b"x" * 119,
    b"y" * 300,
]
KINDS = ["bytes_list", "float_list", "int64_list"]
DAMAGE = [*(bytes([byte]) for byte in b"\0\1\2\4\x08\x0a\x0b\x0c\x0d\x12\x1a\x7f\x80\xff"), b"\x80" * 9, b""]


def _example_class():
    """A map is a list of entries on the wire. Python's maps would drop entries with unknown fields."""
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    messages = {
        "BytesList": [("value", many, field.TYPE_BYTES)],
        "FloatList": [("value", many, field.TYPE_FLOAT)],
        "Int64List": [("value", many, field.TYPE_INT64)],
        "Feature": [(kind, one, kind.title().replace("_", "")) for kind in KINDS],
        "Entry": [("key", one, field.TYPE_BYTES), ("value", one, "Feature")],
        "Features": [("feature", many, "Entry")],
        "Example": [("features", one, "Features")],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for title, fields in messages.items():
        message = file.message_type.add(name=title)
        choice = {"oneof_index": 0} if title == "Feature" else {}
        if choice:
            message.oneof_decl.add(name="kind")
        for number, (name, label, kind) in enumerate(fields, 1):
            typed = {"type": field.TYPE_MESSAGE, "type_name": kind} if kind in messages else {"type": kind}
            message.field.add(name=name, number=number, label=label, **typed, **choice)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


Example = _example_class()


def varint(number, padding=0):
    number %= 2**64
    groups = [number >> shift & 0x7F for shift in range(0, max(1, number.bit_length()), 7)] + [0] * padding
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def checksum(data):
    state = 0xFFFFFFFF
    for byte in data:
        state ^= byte
        for _ in range(8):
            state = state >> 1 ^ (state & 1) * 0x82F63B78
    state ^= 0xFFFFFFFF
    return struct.pack("<I", ((state >> 15 | state << 17) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def framed(*records):
    return b"".join(header(len(record)) + record + checksum(record) for record in records)


class Speller:
    """`oddness` is the chance of each unusual spelling."""

    def __init__(self, rng, oddness):
        self.rng = rng
        self.oddness = oddness

    def odd(self):
        return self.rng.random() < self.oddness

    def varint(self, number, longest):
        return varint(number, self.rng.randint(0, longest - len(varint(number))) if self.odd() else 0)

    def field(self, number, wire, payload):
        length = self.varint(len(payload), 5) if wire == 2 else b""
        return self.varint(number << 3 | wire, 5) + length + payload

    def unknown(self, depth=0):
        rng = self.rng
        number = rng.choice([4, 15, 16, 2**29 - 1])
        wire = rng.choice([0, 1, 2, 3, 5])
        if wire == 3:
            inner = b"".join(self.unknown(depth + 1) for _ in range(rng.randrange(3 - depth)))
            return self.field(number, 3, inner) + self.field(number, 4, b"")
        payloads = {0: varint(self.integer()), 1: rng.randbytes(8), 2: self.text(), 5: rng.randbytes(4)}
        return self.field(rng.randint(1, 4) if wire == 1 else number, wire, payloads[wire])

    def message(self, fields):
        while self.odd():
            fields.insert(self.rng.randint(0, len(fields)), self.unknown())
        return b"".join(fields)

    def nested(self, number, fields):
        """A message as a field, or as two that a reader must merge."""
        cut = self.rng.randint(0, len(fields))
        parts = [fields[:cut], fields[cut:]] if self.odd() else [fields]
        return [self.field(number, 2, self.message(part)) for part in parts]

    def integer(self):
        return self.rng.getrandbits(self.rng.choice([1, 7, 8, 14, 21, 35, 49, 56, 57, 63, 64]))

    def text(self):
        return self.rng.randbytes(self.rng.choice([0, 1, 4, 8, 8, 32, 33, self.rng.randrange(140)]))

    def values(self, kind):
        rng = self.rng
        count = rng.choice([0, 1, 1, 1, 1, 2, 3, rng.randrange(70)])
        if kind == 0:
            return [self.field(1, 2, self.text()) for _ in range(count)]
        items = [rng.randbytes(4) if kind == 1 else self.varint(self.integer(), 10) for _ in range(count)]
        if self.odd():
            wires = [rng.choice([2, 5 if kind == 1 else 0]) for _ in items]
            return [self.field(1, wire, item) for wire, item in zip(wires, items, strict=True)]
        return [self.field(1, 2, b"".join(items))] if items or self.odd() else []

    def entry(self, name, kind):
        lists = self.nested(kind + 1, self.values(kind))
        if self.odd():  # a list that the later one replaces, or no kind at all
            other = self.rng.randrange(3)
            lists = self.rng.choice([self.nested(other + 1, self.values(other)) + lists, []])
        fields = self.nested(2, lists)
        if name or not self.odd():
            fields.insert(self.rng.randint(0, len(fields)) if self.odd() else 0, self.field(1, 2, name))
            if self.odd():
                fields.insert(0, self.field(1, 2, b"overruled"))
        return self.field(1, 2, self.message(fields))

    def example(self, kinds):
        names = self.rng.choices(list(kinds), k=self.rng.randrange(len(kinds) + 2))
        changes = self.rng.random() < 0.02
        entries = [self.entry(name, self.rng.randrange(3) if changes else kinds[name]) for name in names]
        return self.message(self.nested(1, entries))


def damaged(rng, record):
    for _ in range(rng.randint(1, 2)):
        at = rng.randint(0, min(len(record), rng.choice([24, 10**6])))
        record = record[:at] + rng.choice(DAMAGE) + record[at + rng.choice([0, 1, 1, 1, 1]) :]
    return record


def parsed(record):
    """Each feature's kind and values, or `None` if protobuf refuses the record."""
    try:
        entries = Example.FromString(record).features.feature
    except DecodeError:
        return None
    kinds = {entry.key: (entry.value.WhichOneof("kind"), entry.value) for entry in entries}
    return {key: (kind, kind and list(getattr(value, kind).value)) for key, (kind, value) in kinds.items()}


def spelled(table):
    """NaN equals itself here, and 0 differs from -0."""
    return repr(table)


def check_tf_examples(rng):
    kinds = {name: rng.randrange(3) for name in rng.sample(NAMES, rng.randint(1, 5))}
    speller = Speller(rng, rng.choice([0, 0.03, 0.3]))
    records = [speller.example(kinds) for _ in range(rng.randint(1, 8))]
    check_records(rng, records, [name.decode() for name in kinds])
    for record in records:
        check_damaged(record, damaged(rng, record))


def check_records(rng, records, names):
    names = rng.sample(names, rng.randint(1, len(names)))
    rows = list(map(parsed, records))
    cells = {name: [row.get(name.encode(), (None, None)) for row in rows] for name in names}
    firsts = {name: next((kind for kind, _ in column if kind), None) for name, column in cells.items()}
    changed = [
        i for name in names for i, (kind, _) in enumerate(cells[name]) if kind not in (None, firsts[name])
    ]
    if changed:
        with pytest.raises(sf.ParseError, match="one type") as caught:
            sf.decode_tf_examples(records, names)
        assert caught.value.row == min(changed)
        return
    expected = {name: [values for _, values in column] for name, column in cells.items()}
    table = sf.decode_tf_examples(records, names)
    table.validate(full=True)
    assert spelled(table.to_pydict()) == spelled(expected)
    if rng.random() < 0.1 and all(any(name.encode() in row for row in rows) for name in names):
        check_file(rng, records, names, expected)
    if rng.random() < 0.1:
        check_written(table, expected)


def check_written(table, expected):
    file = io.BytesIO()
    sf.write_tfrecord(file, table)
    rest = file.getvalue()
    for row in range(len(table)):
        record = rest[12 : 12 + struct.unpack("<Q", rest[:8])[0]]
        assert rest.startswith(framed(record))
        found = {key.decode(): values for key, (_, values) in parsed(record).items()}
        assert spelled(found) == spelled({name: x[row] for name, x in expected.items() if x[row] is not None})
        rest = rest[len(record) + 16 :]
    assert not rest


def check_damaged(sound, record):
    """A record is refused just where protobuf refuses it, also after one that it looks like."""
    rows = [parsed(sound), parsed(record)]
    try:
        table = sf.decode_tf_examples([sound, record])
    except sf.ParseError as error:
        if "one type" in error.reason and rows[1] is not None:
            before, after = (row[error.column.encode()][0] for row in rows)
            assert before and after and before != after
        elif "SequenceExample" not in error.reason and "not UTF-8" not in error.reason:
            assert rows[1] is None and error.row == 1
        return
    assert rows[1] is not None
    names = sorted({*rows[0], *rows[1]})
    expected = {name.decode(): [row.get(name, (None, None))[1] for row in rows] for name in names}
    assert spelled(table.to_pydict()) == spelled(expected)


def check_file(rng, records, names, expected):
    """No change to a file goes unnoticed."""
    data = framed(*records)
    assert spelled(sf.read_tfrecord(io.BytesIO(data), names).to_pydict()) == spelled(expected)
    at = rng.randrange(len(data))
    with pytest.raises(sf.ParseError, match=r"checksum|damaged"):
        sf.read_tfrecord(
            io.BytesIO(data[:at] + bytes([data[at] ^ rng.randint(1, 255)]) + data[at + 1 :]), names
        )
