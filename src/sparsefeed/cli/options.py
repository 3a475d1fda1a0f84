"""Arguments and options that several commands share."""

import functools
import inspect
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from typer import Argument, Option

from sparsefeed.libsvm.dialects import Entries, Labels

Form = Literal["libsvm", "npz", "parquet"]
NumberType = Literal["float32", "float64", "int32", "int64"]

Files = Annotated[list[str], Argument(metavar="FILE...", help="Paths, globs, folders or URLs; - is a pipe.")]
Tables = Annotated[
    list[str], Argument(metavar="SOURCE...", help="CSV, TSV, Parquet or JSON Lines files; - is a pipe.")
]
SpecFile = Annotated[str, Argument(metavar="SPEC", help="A TOML file, or a spec that fit saved.")]
ToIndexBase = Annotated[int, Option(min=0, max=1, metavar="0|1", help="The first index of the text written.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
From = Annotated[Form | None, Option("--from", help="The input's form.  [default: by extension]")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Threads to use.  [default: all cores]")]
OnError = Annotated[
    Literal["raise", "skip"], Option(help="Stop at the first bad line, or leave bad lines out.")
]

# The options of `read_libsvm`, each with its default.
_READING: dict[str, tuple[Any, Any]] = {
    "labels": (
        Annotated[
            Labels,
            Option(help="How lines start: 1, or 1,4, or 1:0.5, or spam, or with no label."),
        ],
        "number",
    ),
    "entries": (
        Annotated[Entries, Option(help="Entries are 7:0.5, or 7, or 2:7:0.5.")],
        "pair",
    ),
    "index_base": (
        Annotated[
            int, Option(min=0, max=1, metavar="0|1", help="With 1, indices shift down. Never guessed.")
        ],
        0,
    ),
    "num_features": (
        Annotated[int | None, Option(min=1, metavar="N", help="The width; a higher index is an error.")],
        None,
    ),
    "num_labels": (
        Annotated[int | None, Option(min=1, metavar="N", help="Likewise for the ids of --labels multi.")],
        None,
    ),
    "qid": (Annotated[bool, Option(help="Read qids, or pass over them.")], True),
    "dtype": (Annotated[NumberType | None, Option(help="Round values to this type, or demand it.")], None),
    "label_dtype": (Annotated[NumberType | None, Option(help="Likewise for labels.")], None),
    "encoding": (Annotated[str, Option(metavar="NAME", help="The input's encoding.")], "utf-8"),
    "threads": (Threads, None),
}


def reads_libsvm(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's options. Its `**reading` gets those that differ from their default."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        defaults = {name for name, (_, default) in _READING.items() if given[name] == default}
        command(**{name: value for name, value in given.items() if name not in defaults})

    *own, _ = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
        for name, (annotation, default) in _READING.items()
    ]
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *shared]}
    return run


def sources_of(names: list[str]) -> list[Any]:
    """The files that the arguments stand for."""
    from sparsefeed.io.sources import find_sources

    if names.count("-") > 1:
        raise ValueError("- can be read only once")
    return find_sources([_standard_input() if name == "-" else name for name in names])


def spec_and_sources(spec: str, names: list[str]) -> tuple[Any, list[Any]]:
    from sparsefeed.spec.spec import Spec

    if spec == "-" and "-" in names:
        raise ValueError("- can be read only once")
    return Spec.load(_standard_input() if spec == "-" else spec), sources_of(names)


def _standard_input() -> Any:
    # Unbuffered, since Python cannot exit while a thread waits in a buffered read.
    pipe: Any = io.FileIO(0, closefd=False)
    pipe.name = "<stdin>"
    return pipe


def target_of(name: str, form: str, spared: Sequence[Any] = ()) -> Any:
    """Where to write, unless that would replace one of the sources `spared`."""
    if name == "-":
        if form not in ("libsvm", "ffm") and sys.stdout.isatty():
            raise ValueError("this output is not text; redirect it, or name a file")
        return sys.stdout.buffer
    paths = (getattr(source, "path", "") for source in spared)
    if os.path.isfile(name) and any(os.path.isfile(path) and os.path.samefile(path, name) for path in paths):
        raise ValueError(f"{name!r} is part of the input, and would be lost; name another output")
    return name
