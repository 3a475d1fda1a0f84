"""Valid JSON in every spelling, and the bytes that are likeliest to spoil it."""

import json

JSON_NAMES = ["a", "b", "", "é😀", 'q"/', "a name of several words", "a name of several wordy", "a\0"]
JSON_DAMAGE = [
    *(bytes([b]) for b in b'"\\{}[],: \t\r\n\x0b\x1f\0-+.eE019nuN\x80\xff'),
    b"",
    b"\\ud83d",
    b'"a":1,',
]


def json_string(rng, text):
    def spelled(letter):
        units = letter.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        coded = "".join(f"\\u{rng.choice([unit, unit.upper()])}" for unit in units)
        as_is = json.dumps(letter, ensure_ascii="\ud800" <= letter <= "\udfff")[1:-1]
        return rng.choice([coded, as_is.replace("/", "\\/")]) if rng.random() < 0.1 else as_is

    return f'"{"".join(map(spelled, text))}"'.encode()


def json_joined(rng, brackets, parts):
    blanks = rng.choice([[b""], [b"", b" "], [b"", b"\t", b"   "]])
    inside = b",".join(rng.choice(blanks) + part + rng.choice(blanks) for part in parts)
    return brackets[:1] + (inside or rng.choice(blanks)) + brackets[1:]


def json_object(rng, styles, depth=0):
    """`styles` has the ways to write each name's value. A name may be absent, or come twice."""
    colon = rng.choice([b":", b": ", b" :\t"])
    names = rng.choices(list(styles), k=rng.randint(0, 2 if depth else 8))
    pairs = (json_string(rng, name) + colon + json_value(rng, styles[name], depth) for name in names)
    return json_joined(rng, b"{}", pairs)


def json_value(rng, styles, depth):
    style = rng.choice(styles)
    if style >= 8 and depth < 4:
        inner = [style - 8] if rng.random() < 0.9 else range(18)
        return json_joined(rng, b"[]", [json_value(rng, inner, depth + 1) for _ in range(rng.randrange(4))])
    letters = [*'a"\\/]},\n\t\b\f\r\0\x7f\x80é\u07ff\u0800東\uffff😀\U0010ffff', "x" * rng.randint(1, 70)]
    whole = rng.choice(["", "-"]) + str(int(digits(rng, rng.choice([1, 6, 15]))))
    return [
        lambda: json_string(rng, "".join(rng.choices(letters, k=rng.randrange(5)))),
        lambda: whole.encode(),
        lambda: (
            whole + rng.choice([f".{digits(rng, 40)}", f"E+{digits(rng, 3)}", f".5e-{digits(rng, 3)}"])
        ).encode(),
        lambda: str(
            rng.choice([1, -1]) * 2 ** rng.choice([53, 62, 63, 64, 200]) + rng.randint(-2, 2)
        ).encode(),
        lambda: rng.choice([b"null", b"NaN"]),
        lambda: rng.choice([b"true", b"false", b"Infinity", b"-Infinity"]),
        lambda: json_string(rng, rng.choices("\ud800\udbff\udc00\udfffa", k=2)),
        lambda: json_object(rng, dict.fromkeys(JSON_NAMES, range(18)), depth + 1),
    ][style % 8]()


def digits(rng, most):
    return "".join(rng.choices("0123456789", k=rng.randint(1, most)))
