"""`sparsefeed transform`."""

from typing import Annotated

from typer import Option

from sparsefeed.cli import options
from sparsefeed.cli.display import counted, either, may_show_progress, show_written
from sparsefeed.formats import FORMATS, by_suffix
from sparsefeed.io.locations import public_url
from sparsefeed.libsvm.dialects import TEXT, is_text

_SUFFIXES = either([format.suffixes[0] for format in options.WRITTEN])


def transform(
    spec: options.SpecFile,
    tables: options.Tables,
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help=f"Ends in {_SUFFIXES}; - is a pipe.")
    ],
    to: Annotated[
        options.Written | None, Option(help="The output's form.  [default: by extension; libsvm for a pipe]")
    ] = None,
    to_index_base: options.ToIndexBase = 0,
    on_error: options.OnError = "raise",
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Turn a table into model input, as a spec says.

    Parquet gets a column for each feature. LIBSVM, libffm and .npz get the features side by side; in libffm
    each is a field.

    \b
    Examples:
      sparsefeed transform clicks.spec 'train/*.parquet' -o train.svm.gz
      sparsefeed transform clicks.spec test.csv -o test.npz
    """
    from sparsefeed.io.compression import split_extension
    from sparsefeed.spec.export import export

    name = public_url(output)
    format = TEXT if output == "-" else by_suffix(split_extension(name)[0])
    if to:
        format = FORMATS[to]
    if format is None or not format.writer:
        raise ValueError(f"let {name!r} end in {_SUFFIXES}, or pass --to")
    if to_index_base and not is_text(format):
        raise ValueError(f"--to-index-base tells how to write text, but the output is {format.name}")
    fitted, table = options.spec_and_table(spec, tables, output)
    target = options.target_of(output, is_text(format))
    progress = may_show_progress(output)
    counts = export(fitted, table, target, format.name, to_index_base, on_error, threads, progress)
    summary = f"Wrote {counted(counts.rows, 'row')} to {{}}"
    if not format.reader:  # a table has a column for each feature, and no common width
        summary += f", with num_features={counts.num_features}"
    show_written(output, vars(counts), as_json, summary)
