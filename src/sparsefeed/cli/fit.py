"""`sparsefeed fit`."""

from typing import Annotated

from typer import Option

from sparsefeed.cli.display import beside_output, counted, may_show_progress, show_table, show_written
from sparsefeed.cli.options import AsJson, OnError, SpecFile, Tables, Threads, spec_and_table, target_of


def fit(
    spec: SpecFile,
    tables: Tables,
    output: Annotated[
        str, Option("--output", "-o", metavar="FITTED", help="Where to save it; as TOML if it ends in .toml.")
    ],
    on_error: OnError = "raise",
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Learn a spec's vocabularies from a table.

    \b
    Examples:
      sparsefeed fit clicks.toml 'train/*.parquet' -o clicks.spec
      zcat clicks.csv.gz | sparsefeed fit clicks.toml - -o clicks.spec --on-error skip
    """
    from sparsefeed.io.output import open_output

    draft, table = spec_and_table(spec, tables, output)
    target = target_of(output, is_text=False)
    with open_output(target, sync=True) as file:  # a bad path shows before the long work
        fitted = draft.fit(table, on_error=on_error, threads=threads, progress=may_show_progress())
        if output.lower().endswith(".toml"):
            file.write(fitted.to_toml().encode())
        else:
            fitted.save(file)
    learned = {name: fitted.features[name] for name in fitted.learnable}
    if not as_json:
        with beside_output(output):
            show_table([(name, feature.summary()) for name, feature in learned.items()], "<>")
    sizes = {name: len(feature.names()) for name, feature in learned.items() if "tokens" in feature.learns}
    widths = {name: fitted.width(name) for name in fitted.features}
    facts = {"vocabularies": sizes, "widths": widths, "skipped": fitted.skipped.count}
    show_written(output, facts, as_json, "Wrote {} with " + counted(len(sizes), "vocabulary", "vocabularies"))
