"""A spec's arguments as TOML, and back."""

import dataclasses
import io
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sparsefeed.errors import BadType, ParseError, nearest, suggestion
from sparsefeed.spec.kinds.crossed import Column
from sparsefeed.spec.kinds.feature import KINDS, Feature
from sparsefeed.spec.tokens import Tokens
from sparsefeed.tables.csv_layout import Csv

Table = dict[str, Any]
Options = Feature | Column | Csv  # each is a dataclass, and a table in TOML

SPEC_KEYS = ("label", "weight", "group", "keep", "label_values", "csv", "features")

# The defaults that a saved spec states. This never grows: a later option is written only where it is used, so
# a spec that needs nothing new still opens in earlier releases.
_FIRST_DEFAULTS = {
    "Bucketized": {"missing", "length"},
    "Column": {"keep_missing", "keep_padding"},
    "Crossed": {"missing", "keep", "max_row_entries"},
    "Csv": {"decimal", "encoding"},
    "Hashed": {"missing", "keep", "keep_padding", "strip"},
    "Identity": {"missing", "keep", "keep_padding"},
    "KeyValue": {"missing", "keep", "pair_delimiter", "key_value_delimiter", "dtype", "keys", "index_base"},
    "Numeric": {"missing"},
    "Vocabulary": {"missing", "keep", "keep_padding", "min_count"},
}
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_LINE = re.compile(r" \(at line (\d+), column \d+\)")


def parse(data: bytes) -> Table:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise ParseError("this is neither a saved spec nor TOML in UTF-8; save TOML as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        found = _LINE.search(str(error))
        line = int(found[1]) if found else None
        token = text.split("\n")[line - 1].strip() if line else None
        reason = f"this is not TOML: {_LINE.sub('', str(error))}"
        if token and "\xa0" in token:
            reason += "; replace the no-break space with a plain one"
        elif "Invalid value" in reason:
            reason += '; write text in straight quotes, as in "city", and true and false in lower case'
        raise ParseError(reason, line=line, token=token) from None


def to_arguments(document: Table) -> Table:
    """The arguments of `Spec`, from parsed TOML."""
    _check_keys("", document, SPEC_KEYS)
    features = document.get("features")
    if not features or not isinstance(features, dict):
        raise ParseError(
            'a spec needs features; add a table such as [features.city] with kind = "vocabulary"'
        )
    features = {name: _feature(f"features.{_key(name)}", table) for name, table in features.items()}
    csv = _made("csv", Csv, document["csv"]) if "csv" in document else None
    return document | {"features": features, "csv": csv}


def _feature(path: str, table: object) -> Options:
    if not isinstance(table, dict):
        raise ParseError(f'{path} must be a table, such as [{path}] with kind = "hashed", got {table!r}')
    options = dict(table)
    kind = options.pop("kind", None)
    if kind is None:
        raise ParseError(f"{path} has no 'kind'; {_without_kind(table)}")
    if not isinstance(kind, str) or kind not in KINDS:
        raise ParseError(f"{path}.kind: there is no kind {kind!r}; {suggestion(kind, sorted(KINDS))}")
    if options.get("tokens") == []:  # what `fit` found, since given tokens cannot be none
        options["tokens"] = Tokens.of("tokens", [])
    return _made(path, KINDS[kind], {key: _option(f"{path}.{key}", value) for key, value in options.items()})


def core(table: Table) -> Table:
    """As `Feature.core`: of a feature's table, that which has any tokens."""
    inner = table.get("of")
    return inner if isinstance(inner, dict) else table


def _without_kind(table: Table) -> str:
    for key in table:
        if nearest(key, ["kind"]):
            return f"is {key!r} meant to be it?"
    if any(isinstance(value, dict) for value in table.values()):
        return "put a name that has a dot in quotes"
    return suggestion("", sorted(KINDS))


def _option(path: str, value: object) -> object:
    """A table among a feature's options is another feature, or a `Column`."""
    if isinstance(value, list) and dict in map(type, value):
        return [_option(f"{path}[{number}]", item) for number, item in enumerate(value)]
    if isinstance(value, dict):
        return _feature(path, value) if "kind" in value else _made(path, Column, value)
    return value


def _made(path: str, kind: type[Options], options: object) -> Options:
    if not isinstance(options, dict):
        raise ParseError(f"{path} must be a table, got {options!r}")
    fields = dataclasses.fields(kind)
    _check_keys(f"{path}.", options, [field.name for field in fields])
    for field in fields:
        if field.default is dataclasses.MISSING and field.name not in options:
            raise ParseError(f"{path} needs the key {field.name!r}")
    try:
        return kind(**options)
    except (BadType, ValueError) as error:
        raise ParseError(f"{path}: " + error.args[0]) from None


def _check_keys(prefix: str, table: Table, known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            misplaced = key in SPEC_KEYS
            remedy = "move it above the first [table]" if misplaced else suggestion(key, known)
            raise ParseError(f"unknown key {prefix}{_key(key)}; {remedy}")


def render(document: Mapping[str, object], defaults: bool) -> str:
    """Plain values first, then `csv`, then one table for each item of the other mappings."""
    plain = {}
    tables: dict[str, Options | Table] = {}
    for key, value in document.items():
        if isinstance(value, Csv):
            tables[key] = value
        elif isinstance(value, Mapping):
            tables |= {f"{key}.{_key(name)}": item for name, item in value.items()}
        else:
            plain[key] = value
    paragraphs = [_lines(plain, defaults)]
    paragraphs += [[f"[{path}]", *_lines(table, defaults)] for path, table in tables.items()]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _lines(table: Options | Table, defaults: bool) -> list[str]:
    if not isinstance(table, dict):
        table = _written(table, _FIRST_DEFAULTS.get(type(table).__name__, ()) if defaults else ())
    return [f"{_key(key)} = {_value(value, defaults)}" for key, value in table.items() if value is not None]


def _written(table: Options, defaults: Collection[str]) -> Table:
    """The options that are not at their defaults, and these `defaults`."""
    if isinstance(table, Feature):
        wanted = {*table.options(defaults=False), *defaults}
        return {"kind": table.kind} | {key: value for key, value in table.options().items() if key in wanted}
    options = [(field, getattr(table, field.name)) for field in dataclasses.fields(table)]
    return {field.name: value for field, value in options if field.name in defaults or value != field.default}


def _value(value: object, defaults: bool) -> str:
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, bytes):
        raise ValueError(f"TOML cannot hold the token {value!r}, which is not UTF-8; save a named Vocabulary")
    if isinstance(value, Options):
        return f"{{ {', '.join(_lines(value, defaults))} }}"
    if isinstance(value, Iterable):
        return f"[{', '.join(_value(item, defaults) for item in value)}]"
    return str(value).lower()


def _key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _string(key)


def _string(text: str) -> str:
    """Control characters are spelled out, also for a terminal's sake."""
    text.encode()  # a lone surrogate could not be read back

    def escaped(c: str) -> str:
        code = f"\\u{ord(c):04X}" if ord(c) < 0x10000 else f"\\U{ord(c):08X}"
        return _ESCAPES.get(c) or (c if c.isprintable() else code)

    return f'"{"".join(map(escaped, text))}"'
