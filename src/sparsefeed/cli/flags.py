"""The library's messages name Python's options and calls. Here they come to name flags and commands."""

import functools
import shlex

from typer import Context

from sparsefeed.remedies import Remedy, spelled

_BESIDE_SPEC = ("threads", "format", "to", "to_index_base")
_CALLS = {
    "fit": "run `sparsefeed fit`, and use the spec that it saves",
    "Spec.fit": "`sparsefeed fit`",
    "Spec": "with `sparsefeed init`, and then `transform` or `inspect --spec`",
    "parse_kv": "such cells from a table, with `sparsefeed init`",
}


def with_flags(message: str, context: Context) -> str:
    """`labels="multi"` becomes `--labels multi`, if the command has that flag."""
    return spelled(message, functools.partial(_spell, context))


def _spell(context: Context, remedy: Remedy) -> str:
    name, value = remedy.option, remedy.value
    if remedy.owner == "sparsefeed":
        return _CALLS.get(name, remedy.python)
    has_value = isinstance(value, str | int | float) and not isinstance(value, bool)
    has_spec = bool(context.params.get("spec"))
    if has_spec and remedy.owner == "Csv":
        key = name
        if isinstance(value, bool):
            key += f" = {str(value).lower()}"
        elif has_value:
            key += f" = '{value}'"  # TOML escapes nothing within single quotes
        return f"{key} in the spec's [csv] table"
    # Beside a spec, other names are its keys. A draft advises `on_error` for the commands that follow.
    if name not in context.params and f"to_{name}" in context.params:
        name = f"to_{name}"
    is_flag = name == "on_error" or (name in context.params and (name in _BESIDE_SPEC or not has_spec))
    if not is_flag:
        return remedy.python
    flag = ("--no-" if value is False else "--") + name.replace("_", "-")
    return f"{flag} {shlex.quote(str(value))}" if has_value else flag
