"""`sparsefeed fit`."""

from typing import Annotated

from typer import Option

from sparsefeed.cli.display import beside_output, counted, may_show_progress, show_table, show_written
from sparsefeed.cli.options import (
    AsJson,
    OnError,
    SpecFile,
    TableFormat,
    Tables,
    Threads,
    spec_and_table,
    target_of,
)


def fit(
    spec: SpecFile,
    tables: Tables,
    output: Annotated[
        str, Option("--output", "-o", metavar="FITTED", help="Where to save it; as TOML if it ends in .toml.")
    ],
    extend: Annotated[
        bool, Option("--extend", help="Add new tokens to a fitted spec's vocabularies, and move no id.")
    ] = False,
    format: TableFormat = None,
    on_error: OnError = "raise",
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Learn a spec's vocabularies from a table.

    \b
    Examples:
      sparsefeed fit clicks.toml 'train/*.parquet' -o clicks.spec
      zcat clicks.csv.gz | sparsefeed fit clicks.toml - -o clicks.spec --on-error skip
      sparsefeed fit clicks.spec monday.parquet --extend -o monday.spec
    """
    from sparsefeed.io.output import open_output
    from sparsefeed.spec.learn.extending import extendable

    draft, table = spec_and_table(spec, tables, format, output)
    learn = draft.extend if extend else draft.fit
    target = target_of(output, is_text=False)
    with open_output(target, sync=True) as file:  # a bad path shows before the long work
        fitted = learn(table, on_error=on_error, threads=threads, progress=may_show_progress())
        if output.lower().endswith(".toml"):
            file.write(fitted.to_toml().encode())
        else:
            fitted.save(file)
    learned = {name: fitted.features[name] for name in fitted.learnable}
    if not as_json:
        with beside_output(output):
            show_table([(name, feature.summary()) for name, feature in learned.items()], "<>")
    sizes = {name: len(learned[name].core.tokens) for name in extendable(fitted)}
    widths = {name: fitted.width(name) for name in fitted.features}
    facts = {"vocabularies": sizes, "widths": widths, "skipped": fitted.skipped.count}
    show_written(output, facts, as_json, "Wrote {} with " + counted(len(sizes), "vocabulary", "vocabularies"))
