"""Arguments and options that several commands share."""

import functools
import inspect
import io
import sys
from collections.abc import Callable, Hashable
from typing import IO, TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from sparsefeed.cli.display import either
from sparsefeed.formats import FORMATS
from sparsefeed.libsvm.dialects import FORMS, Entries, Labels

WRITTEN = [format for format in FORMATS.values() if format.writer]
TABLE_HELP = either([format.title for format in FORMATS.values() if format.reader]) + "; - is a pipe."

if TYPE_CHECKING:
    from sparsefeed.io.sources import Source
    from sparsefeed.spec.spec import Spec

    Form = str
    Written = str
else:
    Form = Literal[FORMS]
    Written = Literal[tuple(format.name for format in WRITTEN)]

NumberType = Literal["float32", "float64", "int32", "int64"]
Files = Annotated[list[str], Argument(metavar="FILE...", help="Paths, globs, folders or URLs; - is a pipe.")]
Tables = Annotated[list[str], Argument(metavar="SOURCE...", help=TABLE_HELP)]
SpecFile = Annotated[str, Argument(metavar="SPEC", help="A TOML file, or a spec that fit saved.")]
ToIndexBase = Annotated[int, Option(min=0, max=1, metavar="0|1", help="The first index of the text written.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
From = Annotated[Form | None, Option("--from", help="The input's form.  [default: by extension]")]
TableFormat = Annotated[
    str | None,
    Option(metavar="NAME", help="Such as tsv or jsonl.  [default: by name or first bytes]"),
]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Threads to use.  [default: all cores]")]
OnError = Annotated[
    Literal["raise", "skip"], Option(help="Stop at the first bad line, or leave bad lines out.")
]


def _reading(
    *,
    labels: Annotated[
        Labels, Option(help="How lines start: 1, or 1,4, or 1:0.5, or spam, or with no label.")
    ] = "number",
    entries: Annotated[Entries, Option(help="Entries are 7:0.5, or 7, or 2:7:0.5.")] = "pair",
    index_base: Annotated[
        int, Option(min=0, max=1, metavar="0|1", help="With 1, indices shift down. Never guessed.")
    ] = 0,
    num_features: Annotated[
        int | None, Option(min=1, metavar="N", help="The width; a higher index is an error.")
    ] = None,
    num_labels: Annotated[
        int | None, Option(min=1, metavar="N", help="Likewise for the ids of --labels multi.")
    ] = None,
    qid: Annotated[bool, Option(help="Read qids, or pass over them.")] = True,
    dtype: Annotated[NumberType | None, Option(help="Round values to this type, or demand it.")] = None,
    label_dtype: Annotated[NumberType | None, Option(help="Likewise for labels.")] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The input's encoding.")] = "utf-8",
    threads: Threads = None,
) -> None:
    """Only the signature counts: the options of `read_libsvm` as flags."""


def reads_libsvm(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's options. Its `**reading` gets those that differ from their default."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = inspect.signature(_reading).parameters.values()

    @functools.wraps(command)
    def run(**given: object) -> None:
        for parameter in shared:
            if given[parameter.name] == parameter.default:
                del given[parameter.name]
        command(**given)

    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *shared]}
    return run


def sources_of(names: list[str], output: str | None = None, *, in_place: bool = False) -> "list[Source]":
    """The files that the arguments stand for. With `in_place`, a single one may be the `output`."""
    from sparsefeed.io.sources import find_sources

    sources = find_sources(_with_pipe(names))
    _spare(sources, None if in_place and len(sources) == 1 else output)
    return sources


def table_of(names: list[str], format: str | None, output: str | None = None) -> object:
    """The names themselves, since which files of a folder hold a table's rows is for its reader to say."""
    from sparsefeed.tables.detection import with_format

    sources_of(names, output)
    return with_format(_with_pipe(names), format)


def spec_and_table(
    spec: str, names: list[str], format: str | None, output: str | None = None
) -> "tuple[Spec, object]":
    from sparsefeed.io.sources import find_sources
    from sparsefeed.spec.spec import Spec

    spec_file, *_ = _with_pipe([spec, *names])
    _spare(find_sources(spec_file), output)
    return Spec.load(spec_file), table_of(names, format, output)


def _spare(sources: "list[Source]", output: str | None) -> None:
    """Refuse to read what is written: the output, or a file that the shell has made standard output."""
    from sparsefeed.io.locations import local_identity
    from sparsefeed.io.output import target_identity
    from sparsefeed.io.sources import spare

    written: set[Hashable] = {local_identity(1)}
    if output and output != "-":
        written.add(target_identity(output))
    written.discard(None)
    spare(sources, written)


def _with_pipe(names: list[str]) -> list[str | io.FileIO]:
    """The names, with standard input for `-`."""
    if names.count("-") > 1:
        raise ValueError("- can be read only once")
    files: list[str | io.FileIO] = list(names)
    if "-" in names:
        pipe = io.FileIO(0, closefd=False)  # Python cannot exit while a thread waits in a buffered read
        pipe.name = "<stdin>"
        files[names.index("-")] = pipe
    return files


def target_of(name: str, is_text: bool) -> str | IO[bytes]:
    if name != "-":
        return name
    if not is_text and sys.stdout.isatty():
        raise ValueError("this output is not text; redirect it, or name a file")
    return sys.stdout.buffer
