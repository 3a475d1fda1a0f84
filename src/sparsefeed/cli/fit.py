"""`sparsefeed fit`."""

from typing import Annotated

from typer import Option

from sparsefeed.cli.display import beside_output, counted, may_show_progress, show, show_json, show_table
from sparsefeed.cli.options import AsJson, OnError, SpecFile, Tables, Threads, spec_and_sources, target_of
from sparsefeed.errors import printable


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
    from sparsefeed.io.locations import public_url
    from sparsefeed.io.output import open_output

    draft, sources = spec_and_sources(spec, tables)
    with open_output(target_of(output, "spec", sources)) as file:  # a bad path shows before the long work
        fitted = draft.fit(sources, on_error=on_error, threads=threads, progress=may_show_progress())
        file.write(fitted.to_toml().encode()) if output.lower().endswith(".toml") else fitted.save(file)
    sizes = {name: len(fitted.features[name].tokens) for name in fitted.learnable}
    with beside_output(output):
        if as_json:
            widths = {name: fitted.width(name) for name in fitted.features}
            result = {"vocabularies": sizes, "widths": widths, "skipped": fitted.skipped.count}
            return show_json({"output": public_url(output), **result})
        show_table([(name, counted(size, "token")) for name, size in sizes.items()], "<>")
        skipped = f"; skipped {counted(fitted.skipped.count, 'bad row')}" * bool(fitted.skipped)
        learned = counted(len(sizes), "vocabulary", "vocabularies")
        show(f"Wrote {printable(public_url(output))} with {learned}{skipped}")
