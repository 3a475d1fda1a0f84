"""`sparsefeed init`."""

import sys
from typing import Annotated, Literal

from typer import Argument, Context, Option

from sparsefeed.cli.display import may_show_progress, show_json
from sparsefeed.cli.flags import with_flags
from sparsefeed.cli.options import TABLE_HELP, AsJson, TableFormat, Threads, table_of

_SPELLED: dict[str | None, str] = {r"\t": "\t", r"\x01": "\x01", r"\001": "\x01"}  # separators hard to type


def init(
    context: Context,
    table: Annotated[str, Argument(metavar="TABLE", help=TABLE_HELP)],
    label: Annotated[list[str] | None, Option(metavar="NAME", help="A column to predict.")] = None,
    weight: Annotated[
        list[str] | None, Option(metavar="NAME", help="The column of each row's weight.")
    ] = None,
    group: Annotated[list[str] | None, Option(metavar="NAME", help="The column of each row's query.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="NAME", help="A column that rides along as it is. May repeat.")
    ] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="NAME", help="A column of ids or codes, or a pattern such as 'C*'.")
    ] = None,
    numeric: Annotated[list[str] | None, Option(metavar="NAME", help="Likewise, of quantities.")] = None,
    drop: Annotated[list[str] | None, Option(metavar="NAME", help="Likewise, to leave out.")] = None,
    format: TableFormat = None,
    separator: Annotated[str | None, Option(metavar="TEXT", help="A CSV's, if it is not found.")] = None,
    names: Annotated[
        str | None, Option(metavar="A,B,...", help="The columns of a CSV with no header.")
    ] = None,
    decimal: Annotated[Literal[".", ","], Option(help="A CSV's decimal mark.")] = ".",
    encoding: Annotated[str, Option(metavar="NAME", help="A CSV's encoding.")] = "utf-8",
    quote: Annotated[str | None, Option(metavar="CHAR", help="A CSV's: '\"', or '' for none.")] = None,
    escape: Annotated[str | None, Option(metavar="CHAR", help="A CSV's: '\\', or '' for none.")] = None,
    strip: Annotated[bool | None, Option(help="Drop the spaces around a CSV's cells, or keep them.")] = None,
    empty_rows: Annotated[
        Literal["keep", "skip"] | None, Option(help="What to do with a CSV's rows of empty cells.")
    ] = None,
    rows: Annotated[int, Option(min=1, metavar="N", help="Try the draft on so many rows.")] = 5_000_000,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Print a draft spec for a table.

    It recognises numbers, ids, times, vectors, lists, key-value cells and nested fields. Comments tell what
    is in doubt and what was left out. The columns of a CSV with no header are column_1, column_2 and so on.

    \b
    Examples:
      sparsefeed init clicks.csv --label clicked > clicks.toml
      sparsefeed init ratings.dat --names user,movie,rating,time --label rating
      sparsefeed init ads.parquet --label click --categorical 'slot_*' --drop request
    """
    import tomllib

    from sparsefeed.spec.draft.drafting import draft
    from sparsefeed.tables.csv_layout import Csv

    listed = None if names is None else [name.strip() for name in names.split(",")]
    separator = _SPELLED.get(separator, separator)
    csv = Csv(separator, listed, decimal, encoding, quote, escape, strip, empty_rows)
    labels = list(dict.fromkeys(label or ()))
    spec = draft(
        table_of([table], format),
        labels if len(labels) > 1 else _single("label", label),
        weight=_single("weight", weight),
        group=_single("group", group),
        keep=keep or (),
        categorical=categorical or (),
        numeric=numeric or (),
        drop=drop or (),
        csv=csv,
        rows=rows,
        threads=threads,
        progress=may_show_progress(),
    )
    text = spec.to_toml(lambda comment: with_flags(comment, context))
    if as_json:
        return show_json(tomllib.loads(text))
    sys.stdout.buffer.write(text.encode())  # TOML is UTF-8 in any locale


def _single(flag: str, names: list[str] | None) -> str | None:
    """If the last simply won, the first would become a feature."""
    if names and len(set(names)) > 1:
        raise ValueError(f"--{flag} takes one column, got {len(names)}; name the others with --keep")
    return names[0] if names else None
