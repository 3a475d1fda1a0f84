"""The library's messages name Python's options. Here they come to name flags."""

import functools
import re
from typing import Any

_PHRASES = {
    "use the spec that fit returns": "run `sparsefeed fit`, and use the spec that it saves",
    "with a Spec": "with `sparsefeed init` and `sparsefeed transform`",
    "cells with parse_kv": "such cells from a table, with `sparsefeed init`",
}
_USERS_TEXT = r"""(?<![\w=])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_VALUE = r""""(?P<word>[^"]*)"|'(?P<quoted>[^']*)'|(?P<plain>\w*)"""
_OPTION = rf"\b(?P<name>[a-z]+(?:_[a-z]+)*)(?P<equals>=(?:{_VALUE}))?"
_PARTS = re.compile("|".join([_USERS_TEXT, r"Csv\((?P<csv>[^)]*)\)", *_PHRASES, _OPTION]))


def with_flags(message: str, context: Any) -> str:
    """`labels="multi"` becomes `--labels multi`, if the command has that flag. Quoted text stays as it is."""
    return _translated(message, context.command, bool(context.params.get("spec")))


@functools.lru_cache(maxsize=256)
def _translated(message: str, command: Any, has_spec: bool) -> str:
    options = {option.name: option for option in command.params if option.opts[0].startswith("--")}
    if has_spec:  # other names are keys of the spec
        options = {name: options[name] for name in ("on_error", "threads") if name in options}

    def translate(match: re.Match[str]) -> str:
        if match["csv"] is not None:
            arguments = match["csv"].replace("=[...]", "=")
            if has_spec:
                keys = re.sub(r"=(?!')", "", arguments).replace("=", " = ")
                return f"{keys} in the spec's [csv] table"
            return _PARTS.sub(translate, arguments)
        name, value = match["name"], match["word"] or match["quoted"] or match["plain"]
        if name not in options:
            return _PHRASES.get(match[0], match[0])
        if not match["equals"] and "_" not in name and not message.startswith(f"{name} must"):
            return name  # an ordinary word, such as "labels"
        if value in ("True", "False"):
            return [*options[name].opts, *options[name].secondary_opts][-(value == "False")]
        return f"{options[name].opts[0]} {value or ''}".rstrip()

    return _PARTS.sub(translate, message)
