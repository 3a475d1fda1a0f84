"""A spec's arguments as TOML, and back."""

import dataclasses
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from sparsefeed.errors import ParseError, nearest, suggestion
from sparsefeed.spec.kinds import KINDS
from sparsefeed.spec.kinds.base import Feature
from sparsefeed.spec.kinds.crossed import Column
from sparsefeed.tables.csv_layout import Csv

SPEC_KEYS = ("label", "weight", "group", "keep", "label_values", "csv", "features")

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_LINE = re.compile(r" \(at line (\d+), column \d+\)")


def parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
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


def to_arguments(document: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Spec`, from parsed TOML."""
    _check_keys("", document, SPEC_KEYS)
    features = document.get("features")
    if not features or not isinstance(features, dict):
        raise ParseError(
            'a spec needs features; add a table such as [features.city] with kind = "vocabulary"'
        )
    arguments = document | {"features": {k: _feature(f"features.{_key(k)}", v) for k, v in features.items()}}
    return arguments | ({"csv": _made("csv", Csv, document["csv"])} if "csv" in document else {})


def _feature(path: str, table: Any) -> Feature:
    kinds = list(KINDS)
    if not isinstance(table, dict):
        raise ParseError(f'{path} must be a table, such as [{path}] with kind = "hashed", got {table!r}')
    options = dict(table)
    kind = options.pop("kind", None)
    if kind is None:
        inner = next((key for key, value in table.items() if isinstance(value, dict)), None)
        remedy = suggestion("", kinds) if inner is None else "put a name that has a dot in quotes"
        near = [key for key in table if nearest(key, ["kind"])]
        raise ParseError(f"{path} has no 'kind'; {f'is {near[0]!r} meant to be it?' if near else remedy}")
    if kind not in kinds:
        raise ParseError(f"{path}.kind: there is no kind {kind!r}; {suggestion(kind, kinds)}")
    if isinstance(options.get("inputs"), list):
        options["inputs"] = [_input(f"{path}.inputs[{i}]", one) for i, one in enumerate(options["inputs"])]
    return _made(path, KINDS[kind], options)


def _input(path: str, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return _feature(path, value) if "kind" in value else _made(path, Column, value)


def _made(path: str, kind: Any, options: Any) -> Any:
    if not isinstance(options, dict):
        raise ParseError(f"{path} must be a table, got {options!r}")
    fields = dataclasses.fields(kind)
    _check_keys(f"{path}.", options, [field.name for field in fields])
    for field in fields:
        if field.default is dataclasses.MISSING and field.name not in options:
            raise ParseError(f"{path} needs the key {field.name!r}")
    try:
        return kind(**options)
    except (TypeError, ValueError) as error:
        raise ParseError(f"{path}: {error}") from None


def _check_keys(prefix: str, table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            misplaced = key in SPEC_KEYS
            remedy = "move it above the first [table]" if misplaced else suggestion(key, known)
            raise ParseError(f"unknown key {prefix}{_key(key)}; {remedy}")


def render(document: Mapping[str, Any], defaults: bool) -> str:
    """Plain values first, then `csv`, then one table for each item of the other mappings."""

    def lines(table: Mapping[str, Any]) -> list[str]:
        return [f"{_key(key)} = {text(value)}" for key, value in table.items() if value is not None]

    def text(value: Any) -> str:
        if dataclasses.is_dataclass(value):
            return f"{{ {', '.join(lines(_table(value, defaults)))} }}"
        return _value(value, text)

    tables = {key: value for key, value in document.items() if isinstance(value, Mapping | Csv)}
    blocks = [lines({key: value for key, value in document.items() if key not in tables})]
    for key, value in tables.items():
        items = (
            [(key, value)] if isinstance(value, Csv) else [(f"{key}.{_key(k)}", v) for k, v in value.items()]
        )
        blocks += [[f"[{path}]", *lines(_table(item, defaults))] for path, item in items]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _table(value: Any, defaults: bool) -> Mapping[str, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, Feature):
        return {"kind": value.kind, **value.options(defaults)}
    options = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
    return {field.name: option for field, option in options if defaults or option != field.default}


def _value(value: Any, text: Callable[[Any], str]) -> str:
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, bytes):
        raise ValueError(f"TOML cannot hold the token {value!r}, which is not UTF-8; save a named Vocabulary")
    if isinstance(value, bool | int | float):
        return repr(value).lower()
    return f"[{', '.join(map(text, value))}]"


def _key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _string(key)


def _string(text: str) -> str:
    """Control characters are spelled out, also for a terminal's sake."""
    text.encode()  # a lone surrogate could not be read back

    def escaped(c: str) -> str:
        code = f"\\u{ord(c):04X}" if ord(c) < 0x10000 else f"\\U{ord(c):08X}"
        return _ESCAPES.get(c) or (c if c.isprintable() else code)

    return f'"{"".join(map(escaped, text))}"'
