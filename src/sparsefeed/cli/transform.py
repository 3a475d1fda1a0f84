"""`sparsefeed transform`."""

from typing import Annotated

from typer import Option

from sparsefeed.cli import options
from sparsefeed.cli.display import counted, either, may_show_progress, show_written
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
    format: options.TableFormat = None,
    on_error: options.OnError = "raise",
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Turn a table into model input, as a spec says.

    Parquet and TFRecord get a column for each feature. LIBSVM, libffm and .npz get the features side by side;
    in libffm each is a field.

    \b
    Examples:
      sparsefeed transform clicks.spec 'train/*.parquet' -o train.svm.gz
      sparsefeed transform clicks.spec test.csv -o test.npz
    """
    from sparsefeed.spec.export import written_format

    form = written_format(output, to or (TEXT.name if output == "-" else None), to_index_base)
    fitted, table = options.spec_and_table(spec, tables, format, output)
    target = options.target_of(output, is_text(form))
    progress = may_show_progress(output)
    counts = fitted.write(
        table,
        target,
        to=form.name,
        index_base=to_index_base,
        on_error=on_error,
        threads=threads,
        progress=progress,
    )
    summary = f"Wrote {counted(counts.rows, 'row')} to {{}}"
    if not form.reader:  # a table has a column for each feature, and no common width
        summary += f", with num_features={counts.num_features}"
    show_written(output, vars(counts), as_json, summary)
